package images

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/koloni-dev/koloni/internal/fault"
)

const javaGet = `echo 'class A { public static void main(String[] a) throws Exception { java.net.URI.create("https://localhost/ok").toURL().openStream(); } }' > A.java; `

// httpsClients are scripts, each after the program that it needs. Those that
// get /ok must print nothing.
var httpsClients = []string{
	"curl: curl -sS https://localhost/ok",
	"curl: env -i curl -sS https://localhost/ok",
	"wget: wget -q https://localhost/ok",
	"git: git ls-remote https://localhost/repository",
	"git: env -i git ls-remote https://localhost/repository",
	"go: GOPROXY=https://localhost go list -m example.com/a@latest",
	`node: node -e 'https.get("https://localhost/ok", r => r.resume())'`,
	`node: node -e 'fetch("https://localhost/ok")'`,
	`node: NODE_OPTIONS=--no-warnings node -e 'fetch("https://localhost/ok")'`,
	"npm: npm view a --registry https://localhost",
	`python3: python3 -c 'import urllib.request as r; r.urlopen("https://localhost/ok")'`,
	"pip: pip download a --index-url https://localhost --disable-pip-version-check",
	"uv: echo a | uv pip compile - --index-url https://localhost",
	"cargo: " + allowSparse + "cargo install a --index sparse+https://localhost/",
	`ruby: ruby -rnet/http -e 'Net::HTTP.get(URI("https://localhost/ok"))'`,
	`deno: deno eval 'await fetch("https://localhost/ok")'`,
	"java: " + javaGet + "java A.java",
}

// Before 1.68, as in Debian 12, cargo takes a sparse index only with these.
const allowSparse = "RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_SPARSE_REGISTRY=true "

func (l *lab) expectToConnect(t *testing.T, mounts []specs.Mount, env []string, script string) {
	t.Helper()
	if output, asked := l.run(t, mounts, env, script); len(asked) == 0 || asked[0] == "/ok" && output != "" {
		t.Errorf("%s\nasked for %q and printed %s", script, asked, output)
	}
}

func TestRealProgramsTrustTheAuthority(t *testing.T) {
	l := newLab(t)
	mounts, env := l.trust(false)
	for _, client := range httpsClients {
		program, script, _ := strings.Cut(client, ": ")
		t.Run(program, func(t *testing.T) {
			needProgram(t, program)
			l.expectToConnect(t, mounts, env, script)
		})
	}
	for _, module := range []string{"requests", "httpx"} {
		t.Run(module, func(t *testing.T) {
			pythons := slices.DeleteFunc([]string{"python3", "/usr/bin/python3"}, func(python string) bool {
				return exec.Command(python, "-s", "-c", "import "+module).Run() != nil
			})
			if len(pythons) == 0 {
				t.Skipf("no Python has %s", module)
			}
			l.expectToConnect(t, mounts, env, pythons[0]+` -c 'import `+module+` as m; m.get("https://localhost/ok")'`)
		})
	}
	t.Run("without it", func(t *testing.T) {
		needProgram(t, "curl")
		if output, asked := l.run(t, nil, nil, "curl -sS https://localhost/ok"); asked != nil || !strings.Contains(output, "certificate") {
			t.Errorf("asked for %q and printed %s", asked, output)
		}
	})
}

func TestJavaTrustsTheAuthorityAmongThePublicRoots(t *testing.T) {
	needProgram(t, "java")
	l := newLab(t)
	mounts, env := l.trust(true)
	l.expectToConnect(t, mounts, env, javaGet+"java A.java && keytool -list -cacerts -storepass changeit 2>&1 | grep -q koloni-0 || echo no")
}

func TestTheStoreOfEveryJDKIsCovered(t *testing.T) {
	m := newMachine(t)
	stores := []string{
		"~/.sdkman/candidates/java/21/lib/security/cacerts", "~/.sdkman/candidates/java/8/jre/lib/security/cacerts",
		"~/.local/share/mise/installs/java/17/lib/security/jssecacerts", "~/jdk/lib/security/cacerts",
	}
	m.create(stores...)
	m.create("~/jdk/lib/jrt-fs.jar", "~/.sdkman/candidates/java/21/bin/java", "~/.sdkman/candidates/java/current -> 21",
		"@/jdk/lib/security/cacerts", "@/jdk/bin/java", "~/unshown/lib/security/cacerts", "~/jdk/lib/security/jssecacerts -> ~/unshown/lib/security/cacerts")
	image := m.image("PATH=@/jdk/bin:~/.sdkman/candidates/java/current/bin", "JAVA_HOME=~/jdk")
	mounts, _, err := image.Trust(m.cache, newAuthority(t).Certificate(), false, nil)
	must(t, err)
	var got []string
	for _, mount := range mounts {
		if strings.HasPrefix(mount.Destination, m.home) && filepath.Base(mount.Source) == keystoreName {
			got = append(got, mount.Destination)
		}
	}
	if want := m.env(stores...); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestTrustInEachDistributionsLayout(t *testing.T) {
	for name, c := range map[string]struct {
		entries []string
		want    string
	}{
		"Debian": {[]string{"ssl/certs/ca-certificates.crt", "ssl/certs/java/cacerts"}, "/etc/ssl/certs"},
		"Arch": {
			[]string{"ca-certificates/extracted/tls.pem", "ssl/cert.pem -> ../ca-certificates/extracted/tls.pem", "ssl/certs/ca-certificates.crt -> ../cert.pem"},
			"/etc/ssl/certs /etc/ca-certificates/extracted/tls.pem",
		},
		"Fedora": {
			[]string{"pki/extracted/tls.pem", "pki/tls/certs/ca-bundle.crt -> /etc/pki/extracted/tls.pem", "ssl/certs -> ../pki/tls/certs"},
			spareTrustFolder + " /etc/pki/extracted/tls.pem",
		},
		"none": {nil, spareTrustFolder},
	} {
		m := newMachine(t)
		for _, entry := range c.entries {
			m.create("~/etc/" + entry)
		}
		image := &Image{Rootfs: m.home, visible: func(string) bool { return false }}
		mounts, _, err := image.Trust(m.cache, newAuthority(t).Certificate(), true, nil)
		must(t, err)
		var got []string
		for _, mount := range mounts {
			got = append(got, mount.Destination)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestWhatTheBundleHolds(t *testing.T) {
	m := newMachine(t)
	ours, company, public := newAuthority(t).Certificate(), newAuthority(t).Certificate(), newAuthority(t).Certificate()
	text := func(certificates ...*x509.Certificate) (all string) {
		for _, certificate := range certificates {
			all += string(encodePEM([][]byte{certificate.Raw}))
		}
		return all
	}
	m.write("~/etc/ssl/certs/ca-certificates.crt", text(public))
	m.write("~/ca.pem", "a note\n"+string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("made-up")}))+text(company))
	image := &Image{Rootfs: m.home, visible: func(string) bool { return false }}
	expect := func(withPublicRoots bool, want string) {
		t.Helper()
		mounts, _, err := image.Trust(m.cache, ours, withPublicRoots, m.env("~/ca.pem"))
		must(t, err)
		if got, _ := os.ReadFile(mounts[0].Source + "/" + bundleName); string(got) != want {
			t.Errorf("got\n%swant\n%s", got, want)
		}
	}
	expect(false, text(ours))
	expect(true, text(ours, company, public))
	m.write("~/ca.pem", text(company, company))
	expect(true, text(ours, company, company, public))
	m.write("~/ca.pem", string(company.Raw))
	expect(true, text(ours, company, public))
	if _, _, err := image.Trust(m.cache, ours, true, m.env("~/missing.pem")); !errors.Is(err, fault.Invalid) {
		t.Errorf("got %v", err)
	}
}

func TestTrustGivesRacersTheSameMounts(t *testing.T) {
	m := newMachine(t)
	image, certificate := m.image(), newAuthority(t).Certificate()
	results := make([][]specs.Mount, 4)
	var racers sync.WaitGroup
	for i := range results {
		racers.Go(func() {
			var err error
			if results[i], _, err = image.Trust(m.cache+"/trust", certificate, false, nil); err != nil {
				t.Error(err)
			}
		})
	}
	racers.Wait()
	if made := listDir(m.cache + "/trust"); len(made) != 1 || !reflect.DeepEqual(results[0], results[3]) {
		t.Errorf("made %v and got %v", made, results)
	}
	for _, mount := range results[0] {
		if !reachable(image.onHost(mount.Destination)) {
			t.Errorf("the image has no %s", mount.Destination)
		}
	}
}

func BenchmarkTrust(b *testing.B) {
	m := newMachine(b)
	image, err := Host(HostOptions{Env: FilterEnv(os.Environ()), Home: os.Getenv("HOME"), Project: m.project, CacheDir: m.cache})
	must(b, err)
	certificate := newAuthority(b).Certificate()
	for _, name := range []string{"first", "again", "first public", "again public"} {
		b.Run(name, func(b *testing.B) {
			dir := b.TempDir()
			for b.Loop() {
				if strings.HasPrefix(name, "first") {
					b.StopTimer()
					dir = b.TempDir()
					image.planOnce = sync.Once{}
					b.StartTimer()
				}
				_, _, err := image.Trust(dir, certificate, strings.HasSuffix(name, "public"), nil)
				must(b, err)
			}
		})
	}
}
