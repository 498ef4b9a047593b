package hosts

import (
	"errors"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/koloni-dev/koloni/internal/fault"
)

func TestNameHasOneSpelling(t *testing.T) {
	for want, spellings := range map[string][]string{
		"example.com":           {"example.com", "Example.COM.", "ｅxample。com", "exam\u00adple.com"},
		"xn--bcher-kva.example": {"Bücher.example", "XN--BCHER-KVA.example"},
		"xn--fa-hia.de":         {"faß.de"},
		"r3---a_b.example":      {"r3---a_b.example", "ｒ3---a_b.example"},
		"1e100.net":             {"1e100.net"},
		"127.0.0.1": {
			"127.0.0.1", "127.0.0.1.", "127.1", "127.0.1", "2130706433", "0x7F000001", "017700000001", "0177.0.0.01",
			"0x7f.0x.0.1", "１２７。０。０。１", "::ffff:127.0.0.1", "[::FFFF:7f00:1]",
		},
		"0.0.0.0":     {"0", "0x", "00.0"},
		"2001:db8::1": {"2001:DB8:0:0::1", "[2001:db8::0.0.0.1]"},
	} {
		for _, s := range spellings {
			if got, err := Name(s); got != want || err != nil {
				t.Errorf("Name(%q) = %q, %v; want %q", s, got, err, want)
			}
		}
	}
}

func TestNameRefuses(t *testing.T) {
	for _, s := range []string{
		"", ".", "a..b", ".a", "a.b..", "a b", "a/b", "a\x00.com", "a\n", "*.a.com", "a@b", "a:80", "a%2eb", "a\xff.com", "a／b.com", "\u00ad",
		"256.1.1.1", "1.2.3.4.5", "1.2.65536", "4294967296", "08.1.1.1", "a.1", "1_0.1", "0b1.1", "fe80::1%eth0", "[1.2.3.4]", "[::1", "[a.com]",
		strings.Repeat("a", 64) + ".com", strings.Repeat("a.", 127) + "a", strings.Repeat("ü", 1<<20),
	} {
		if got, err := Name(s); !errors.Is(err, fault.Invalid) || len(err.Error()) > 400 {
			t.Errorf("Name(%.40q) = %q, %.400v", s, got, err)
		}
	}
}

func TestIsLocalhost(t *testing.T) {
	for host, want := range map[string]bool{
		"localhost": true, "LOCALHOST.": true, "app.localhost": true, "127.9.9.9": true, "127.1": true, "::1": true, "::ffff:127.0.0.1": true,
		"": false, "notlocalhost": false, "localhost.example": false, "127.0.0.1.example": false, "10.0.0.1": false,
	} {
		if IsLocalhost(host) != want {
			t.Errorf("IsLocalhost(%q) is not %v", host, want)
		}
	}
}

func TestParsePattern(t *testing.T) {
	for s, want := range map[string]string{
		"Example.COM\r\n":           "example.com",
		"example.com.:8443":         "example.com:8443",
		"*.Example.com:22":          "*.example.com:22",
		"*.example.co.uk":           "*.example.co.uk",
		"*.github.io":               "*.github.io",
		"HTTPS://example.com/":      "example.com",
		"http://example.com:8080":   "example.com:8080",
		"wss://*.example.com":       "*.example.com",
		"example.com/":              "example.com",
		"0x08080808:53":             "8.8.8.8:53",
		"[2606:4700::1111]:443":     "[2606:4700::1111]:443",
		"2606:4700::1111":           "[2606:4700::1111]",
		"https://[2606:4700::1:2]/": "[2606:4700::1:2]",
	} {
		if got, err := ParsePattern(s); err != nil || got.String() != want {
			t.Errorf("ParsePattern(%q) = %v, %v; want %s", s, got, err, want)
		}
	}
}

func checkRefusals[T any](t *testing.T, parse func(string) (T, error), form string, causes map[string]string) {
	t.Helper()
	for s, cause := range causes {
		_, err := parse(s)
		if !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), form) ||
			strings.Contains(err.Error(), "hunter2") || len(err.Error()) > 400 {
			t.Errorf("%.40q: got %.400v; want %q", s, err, cause)
		}
	}
}

func TestParsePatternSaysWhatIsWrong(t *testing.T) {
	checkRefusals(t, ParsePattern, "HOST:PORT", map[string]string{
		"":                               "the name is missing",
		"https://":                       "the name is missing",
		"*":                              "no pattern for all hosts",
		"*:443":                          "no pattern for all hosts",
		"*.com":                          "all of .com is too wide",
		"*.co.uk":                        "all of .co.uk is too wide",
		"*example.com":                   "a * can only come first",
		"a.*.example.com":                "a * can only come first",
		".example.com":                   "need a * before the dot",
		"*.8.8.8.8":                      "no names below it",
		"a.com, b.com":                   "it is a list",
		"a.com 443":                      "a space",
		"5432":                           "a port needs a host",
		":5432":                          "a port needs a host",
		"a.com:":                         "from 1 to 65535",
		"a.com:0":                        "from 1 to 65535",
		"a.com:65536":                    "from 1 to 65535",
		"a.com:80-90":                    "from 1 to 65535",
		"a.com:https":                    "from 1 to 65535",
		"::1:5432":                       "as in [::1]:5432",
		"10.0.0.0/8":                     "a range",
		"@npm":                           "a preset",
		"https://Registry.com/@scope/x":  "only the whole of registry.com",
		"https://a.com?token=hunter2":    "only the whole of a.com",
		"https://me:hunter2@a.com/":      "a user's name",
		"git@github.com:me/repo.git":     "a user's name",
		"postgres://db.example.com:5432": "only the host and its port",
		"1.2.3.999":                      "no IPv4 address",
		strings.Repeat("a", 1<<20):       "longer than",
	})
}

func TestPatternCovers(t *testing.T) {
	for _, c := range []struct {
		pattern string
		target  Target
		want    bool
	}{
		{"a.com", Target{"a.com", 443}, true},
		{"a.com", Target{"a.com", 80}, true},
		{"a.com", Target{"a.com", 22}, false},
		{"a.com", Target{"a.com", 0}, false},
		{"a.com", Target{"x.a.com", 443}, false},
		{"a.com:22", Target{"a.com", 22}, true},
		{"a.com:22", Target{"a.com", 443}, false},
		{"a.com:22", Target{"b.com", 22}, false},
		{"*.a.com", Target{"x.a.com", 443}, true},
		{"*.a.com", Target{"y.x.a.com", 443}, true},
		{"*.a.com", Target{"a.com", 443}, false},
		{"*.a.com", Target{"evila.com", 443}, false},
		{"*.a.com", Target{"x.a.com.evil.org", 443}, false},
	} {
		if p, err := ParsePattern(c.pattern); err != nil || p.Covers(c.target) != c.want {
			t.Errorf("%s covers %s: want %v (%v)", c.pattern, c.target, c.want, err)
		}
	}
}

func TestParseService(t *testing.T) {
	for s, want := range map[string]string{
		"DB:5432=localhost:15432":       "db:5432=localhost:15432",
		"127.0.0.1:80=127.1:8080":       "localhost:80=127.0.0.1:8080",
		"[::1]:80=[::1]:81":             "localhost:80=[::1]:81",
		"10.0.0.5:5432=db.example:5432": "10.0.0.5:5432=db.example:5432",
	} {
		if got, err := ParseService(s); err != nil || got.String() != want {
			t.Errorf("ParseService(%q) = %v, %v; want %s", s, got, err, want)
		}
	}
}

func TestParseServiceSaysWhatIsWrong(t *testing.T) {
	checkRefusals(t, ParseService, "NAME:PORT=ADDRESS:PORT", map[string]string{
		"6379":                             "such as localhost:6379=127.0.0.1:6379",
		"localhost:3000":                   "such as localhost:3000=127.0.0.1:3000",
		"db.corp:3306":                     "such as db.corp:3306=db.corp:3306",
		"5432:5432":                        "such as localhost:5432=127.0.0.1:5432",
		"a:1=b:2=c:3":                      "it needs one =",
		"db=127.0.0.1:5432":                "before the =, the port is missing",
		"db:5432=127.0.0.1":                "after the =, the port is missing",
		"db:5432=5432":                     "after the =, a port needs a host",
		"db:5432=::1:5432":                 "as in [::1]:5432",
		"db:5432 = 127.0.0.1:5432":         "a space",
		"a:1=b:1,c:2=d:2":                  "a list",
		"db:1=postgres://me:hunter2@db:1/": "not a URL",
		"db:1=/run/postgresql":             "not a URL or a path",
		"*.db.example:1=a:1":               "cannot hold '*'",
		"0.0.0.0:1=a:1":                    "give it a name",
		"127.0.0.2:1=a:1":                  "give it a name",
		"198.18.0.1:1=a:1":                 "give it a name",
	})
}

func FuzzWhatIsReadReadsAgain(f *testing.F) {
	for _, s := range []string{"*.bücher.example:1", "0x7f.1", "::1", "http://[::ffff:1.2.3.4]:1/", "a:1=[::1]:2", "０"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		checkReadsAgain(t, s, Name, func(name string) string { return name })
		checkReadsAgain(t, s, ParsePattern, Pattern.String)
		checkReadsAgain(t, s, ParseService, Service.String)
	})
}

func checkReadsAgain[T comparable](t *testing.T, s string, parse func(string) (T, error), write func(T) string) {
	if first, err := parse(s); err == nil {
		if again, err := parse(write(first)); err != nil || again != first {
			t.Errorf("%q was read as %v, and that as %v, %v", s, first, again, err)
		}
	}
}

// A pattern covers by whole labels, and no name that passes for one could be read as an address or hold more than a host.
func FuzzWhatAPatternCovers(f *testing.F) {
	for _, name := range []string{"a.example.com", "aexample.com", "example.com.", "example.com.a", "A。ｅxample.com", "1.0x2", "a／.example.com"} {
		f.Add("*.example.com", name)
		f.Add("https://example.com:8443/", name)
	}
	f.Fuzz(func(t *testing.T, pattern, name string) {
		p, patternErr := ParsePattern(pattern)
		host, err := Name(name)
		if _, notAddress := netip.ParseAddr(host); err == nil && notAddress != nil {
			if u, err := url.Parse("http://" + host); err != nil || u.Hostname() != host || strings.Trim(host, "0123456789.") == "" {
				t.Errorf("%+q is taken for the name %q", name, host)
			}
		}
		if patternErr != nil || err != nil {
			return
		}
		labels, domain := strings.Split(host, "."), strings.Split(p.Host, ".")
		extra := len(labels) - len(domain)
		if want := extra >= 0 && p.Below == (extra > 0) && slices.Equal(labels[extra:], domain); p.Names(host) != want {
			t.Errorf("%s names %s: %t", p, host, !want)
		}
	})
}
