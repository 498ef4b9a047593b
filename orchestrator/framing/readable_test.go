package framing

import (
	"strings"
	"testing"
)

func TestReadable(t *testing.T) {
	for _, c := range []struct{ kind, body, want string }{
		{"text/html", `<!doctype html><title>A &amp; B</title><style>p{}</style><script>if (a<b) "</p>"</script><!-- unseen -->
			<h2>Use   <code>go</code></h2><p>See <a href="../b?x=1&amp;y">the
			guide </a>or <a href="#top">this</a>.<br><img alt="a cat" src="c.png"><svg><text>x</text></svg>
			<ul><li><p>one</p><li>two</ul><pre><code>if a &lt; b {
	<b>c</b>()
}</code></pre><table><tr><th>k<td>v</table><noscript><p>Plain</p></noscript><a href="javascript:x()">no</a>`,
			"A & B\n\n## Use `go`\n\nSee [the guide](https://example.com/b?x=1&y) or this.\n(image: a cat)\n- one\n\n- two\n```\nif a < b {\n\tc()\n}\n```\n\n| k | v\n\nPlain\n\nno"},
		{"", `<html><base href="/c/"><a href=d><h1>e</h1></a>`, "# [e](https://example.com/c/d)"},
		{"text/html", "<meta charset=shift_jis>\x93\xfa\x96\x7b", "日本"},
		{"text/plain; charset=iso-8859-1", "caf\xe9 <b>", "café <b>"},
		{"text/plain", "\xff\xfeh\x00i\x00", "hi"},
		{"text/html", strings.Repeat(" ", 2000) + "é", "é"},
		{"application/json", `{"a": "<b>"}`, `{"a": "<b>"}`},
		{"text/html", strings.Repeat("<div><b><a href=x>", 1e5) + "<a>deep", "deep"},
	} {
		if _, got, isText := Readable([]byte(c.body), c.kind, "https://example.com/a/page"); !isText || got != c.want {
			t.Errorf("%.60q became %.300q", c.body, got)
		}
	}
	for _, kind := range []string{"image/png", "application/octet-stream", "text/plain", ""} {
		if _, _, isText := Readable([]byte("\x89PNG\r\n\x1a\n\x00\x00"), kind, ""); isText {
			t.Errorf("an image called %q is text", kind)
		}
	}
}

func TestLinksCannotMultiplyAPage(t *testing.T) {
	body := strings.Repeat("<a href=?>x", 10_000)
	if _, got, _ := Readable([]byte(body), "text/html", "https://example.com/"+strings.Repeat("a", 1900)); len(got) > 3*len(body) {
		t.Errorf("%d bytes became %d", len(body), len(got))
	}
}
