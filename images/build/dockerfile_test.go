package build

import (
	"fmt"
	"strings"
	"testing"
)

// outlines has the bases and the number of fetches of each Dockerfile, or a part of its error.
var outlines = map[string]string{
	"FROM a\nRUN echo $((1<<2)) $(( 1 << 2 )) <<<b\nADD --chown=1:1 c.tar /":        "[a] 0",
	"\uFEFFfrom\ta:1 as b\r\nFROM b\nCOPY --from=0 / /\nFROM scratch":               "[a:1] 0",
	"FR\\\n# comment\n\nOM a\\ \t\nb":                                               "[ab] 0",
	"FROM a\nRUN true \\\nFROM b":                                                   "[a] 0",
	"ARG A=a B\nARG C=\"$A/c\"\nFROM ${C}:${B:-1}\nARG A=no\nFROM $A":               "[a/c:1 a] 0",
	"ARG GIVEN=no\nARG ODD=$(true)\nFROM $GIVEN":                                    "[given] 0",
	"FROM a\nCOPY --chown=\"x y\" --fr\"om\"=b / /\nFROM c AS b":                    "[a b c] 0",
	"FROM a\nONBUILD COPY --from=b / /":                                             "[a b] 0",
	"FROM --platform=$BUILDPLATFORM a":                                              "[a] 1",
	"FROM a\nADD http://h.test/f /\nadd git@h.test:r /\nADD $URL /":                 "[a] 3",
	"FROM a\nADD [\"http\\u003a//h.test\", \"/\"]\nONBUILD ADD ht\\\ntp://h.test /": "[a] 2",

	"":                                       "no FROM",
	"FROM $UNSET":                            "line 1: FROM",
	"ARG ODD=$(true)\nFROM $ODD":             "not the name",
	"FROM a{1..999999999}":                   "cannot work out",
	"FROM docker-archive:image.tar":          "not the name",
	"FROM dir:folder":                        "not the name",
	"FROM a\nCOPY --from=$B / /":             "not the name",
	"FROM a\n\nRUN --network=host true":      `line 3: RUN "--network=host"`,
	"FROM a\nRUN \\\n --mount=type=ssh true": "--mount",
	"FROM a\nONBUILD run --security=x true":  "--security",
	"FROM a\nRUN <<EOF\nFROM a AS b\nEOF":    "here-document",
	"FROM a\nRUN cat << 'EOF'":               "here-document",
	"FROM a\nRUN echo \\\\\nADD b /":         "builders disagree",
	"# Escape = `\nFROM a":                   "escape character",
	"ARG A=aa\n" + strings.Repeat("ARG A=$A$A$A$A\n", 99) + "FROM $A$A$A$A$A$A$A$A$A$A": "line 101",
}

func TestOutline(t *testing.T) {
	for text, want := range outlines {
		o, err := outlineOf(text, "", map[string]string{"GIVEN": "given"})
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(o.bases, len(o.fetches))
		}
		if !strings.Contains(got, want) {
			t.Errorf("%.200q: got %.200s, want %s", text, got, want)
		}
	}
	if _, err := outlineOf("FROM a AS b", "c", nil); err == nil {
		t.Error("a target that is no stage was accepted")
	}
}

func TestAnOnbuildStepCannotHideItsKeyword(t *testing.T) {
	for _, start := range []string{"#\nADD", "A\\\nDD", "\uFEFFADD", "ADD"} {
		var o outline
		if err := o.trigger(start + " http://h.test/f /"); err == nil && len(o.fetches) == 0 {
			t.Errorf("%q was taken to fetch nothing", start)
		}
	}
}
