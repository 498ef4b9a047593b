package stdio

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func shown(pieces ...string) string {
	var out strings.Builder
	s := &screen{to: &out}
	for _, piece := range pieces {
		_, _ = s.Write([]byte(piece)) // a Builder takes all
	}
	return out.String()
}

func TestAScreenKeepsWhatDraws(t *testing.T) {
	for _, text := range []string{
		"plain\r\n\t\a\b é © 日本 \xff", "\x1b[1;38;2;1;2;3mbold\x1b[m", "\x1b[?1049h\x1b[2J\x1b[6n\x1b[2 q\x1b[18t\x1b[22;0t", "\x1b(B\x1b7\x1b=\x1bM\x1bc\x1b%G",
		"\x1b]0;a title ©\a", "\x1b]8;;https://example.test/\x1b\\link\x1b]8;;\x1b\\", "\x1b]11;?\a", "\x1b]9;4;1;50\a",
	} {
		for cut := range len(text) {
			if got := shown(text[:cut], text[cut:]); got != text {
				t.Errorf("%q, cut at %d, shows as %q", text, cut, got)
			}
		}
	}
}

func TestAScreenDropsWhatReachesFurther(t *testing.T) {
	for text, want := range map[string]string{
		"\x1b]52;c;aGk=\a": "", "\x1b]052;c;?\x1b\\": "", "\x1b]1337;File=:aGk=\a": "", "\x1b]7;file:///elsewhere\a": "", "\x1b]9;9;dir\a": "",
		"\x1b%@": "", "\x1b%/G": "", "\x1b[21t": "", "\x1b[020;0t": "", "\x1b[5i": "", "\x05": "", "\x1bP$qm\x1b\\": "", "\x1b_Gt=f;aGk=\x1b\\": "",
		"\x1bPtmux;\x1b\x1b]52;c;aGk=\a\x1b\\": "", "\x1b]0;title\x1b]52;c;aGk=\a": "", "\x1b]0;\xc2\x9c\xc2\x9d52;c;aGk=\a": "",
		"\x1b]0;" + strings.Repeat("x", longestSequence) + "\a": "",
		"\xc2\x9b21t": "21t", "\xc2\x1b[5i\x9b21t": "\x9b21t", "\x1b\x1b[5i[21t": "[21t", "\x1b[2\n1t": "\n1t", "\x1bPstray\nnext": "\nnext",
	} {
		for cut := range min(len(text), 50) {
			if got := shown("<"+text[:cut], text[cut:]+">"); got != "<"+want+">" {
				t.Errorf("%.50q, cut at %d, shows as %q", text, cut, got)
			}
		}
	}
}

func TestNoPiecesJoinIntoWhatAScreenDrops(t *testing.T) {
	pieces := []string{"\x1b", "\x1b", "[", "]", "P", "\\", "52;", "0;", "21", "t", "i", "m", "\a", "\n", "\x7f", "\xc2", "\x9d", "\xa9", "\x05", " "}
	// A terminal reads on over most control characters in a sequence.
	const over = `[\x00-\x06\x08-\x17\x7f]*`
	dropped := regexp.MustCompile(`\x1b` + over + `(P|\]` + over + `52|\[` + over + `21` + over + `t)|\x{9d}`)
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		var text []string
		for range 12 {
			text = append(text, pieces[random.IntN(len(pieces))])
		}
		if got := shown(text...); dropped.MatchString(got) || shown(got) != got {
			t.Fatalf("%q shows as %q", text, got)
		}
	}
}
