package framing

import (
	"bytes"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
	"golang.org/x/net/html/charset"
)

// maxLinkBytes leaves out addresses that are data themselves.
const maxLinkBytes = 2000

// Readable returns a web reply's body in UTF-8, and as a model should read it,
// which differs for HTML. If it is not text, isText is false.
func Readable(body []byte, contentType, address string) (decoded, readable string, isText bool) {
	kind, parameters, _ := mime.ParseMediaType(contentType)
	if kind == "" {
		kind, _, _ = mime.ParseMediaType(http.DetectContentType(body))
	}
	// The library guesses from the first 1,024 bytes, and so takes late UTF-8 for Latin-1.
	decoded = string(body)
	if parameters["charset"] != "" || !utf8.Valid(body) {
		if !strings.HasPrefix(kind, "text/") && !strings.HasSuffix(kind, "xml") && parameters["charset"] == "" {
			return "", "", false
		}
		encoding, _, _ := charset.DetermineEncoding(body, contentType)
		decoded, _ = encoding.NewDecoder().String(decoded) // It replaces what it cannot read.
	}
	decoded = strings.TrimPrefix(decoded, "\ufeff")
	if kind == "text/html" || kind == "application/xhtml+xml" {
		return decoded, fromHTML(strings.ReplaceAll(decoded, "\x00", ""), address), true
	}
	return decoded, decoded, !strings.Contains(decoded, "\x00")
}

// A page is HTML on its way to Markdown. It builds no tree, so nesting costs nothing.
type page struct {
	out  []byte
	base *url.URL
	// linkRoom is how many more bytes of addresses may be written, since a long base multiplies them.
	linkRoom int
	// link is the address of the one that is open, whose text starts at linkStart.
	link      string
	linkStart int
	// unread is the element whose content is being passed over.
	unread   atom.Atom
	preDepth int
}

func fromHTML(source, address string) string {
	p := page{linkRoom: 2*len(source) + 10*maxLinkBytes}
	if p.base, _ = url.Parse(address); p.base == nil || len(address) > maxLinkBytes {
		p.base = &url.URL{}
	}
	for tokens := html.NewTokenizer(strings.NewReader(source)); ; {
		switch kind := tokens.Next(); kind {
		case html.ErrorToken:
			// A link that is still open stays text, so that a page that was cut ends as its text does.
			return string(bytes.TrimSpace(p.out))
		case html.TextToken:
			p.text(tokens.Text())
		case html.StartTagToken, html.SelfClosingTagToken, html.EndTagToken:
			name, _ := tokens.TagName()
			element := atom.Lookup(name)
			if element == atom.Noscript {
				tokens.NextIsNotRawText() // No script runs here.
			}
			if p.unread == 0 {
				p.tag(element, kind, tokens)
			} else if kind == html.EndTagToken && element == p.unread {
				p.unread = 0
			}
		default: // a comment or the doctype
		}
	}
}

func (p *page) text(text []byte) {
	switch {
	case p.unread != 0:
	case p.preDepth > 0:
		p.out = append(p.out, text...)
	default:
		for _, c := range text {
			if c > ' ' {
				p.out = append(p.out, c)
			} else if n := len(p.out); n > 0 && p.out[n-1] > ' ' {
				p.out = append(p.out, ' ')
			}
		}
	}
}

func (p *page) tag(element atom.Atom, kind html.TokenType, tokens *html.Tokenizer) {
	opens := kind != html.EndTagToken
	switch {
	case element == atom.Script || element == atom.Style || element == atom.Template || element == atom.Svg || element == atom.Iframe:
		if kind == html.StartTagToken {
			p.unread = element
		}
	case element == atom.Pre:
		p.pre(opens)
	case element == atom.Br:
		p.out = append(p.out, '\n')
	case p.preDepth > 0:
	case element == atom.A:
		if p.endLink(); opens {
			p.link, p.linkStart = p.resolve(attribute(tokens, "href")), len(p.out)
		}
	case element == atom.Base && opens:
		if base, err := url.Parse(p.resolve(attribute(tokens, "href"))); err == nil && base.IsAbs() {
			p.base = base
		}
	case element == atom.Img:
		if alt := attribute(tokens, "alt"); alt != "" {
			p.text([]byte("(image: " + alt + ")"))
		}
	default:
		p.layOut(element, opens)
	}
}

func (p *page) layOut(element atom.Atom, opens bool) {
	var lead string
	switch element {
	case atom.Code:
		p.out = append(p.out, '`')
	case atom.Td, atom.Th:
		p.text([]byte(" "))
		lead = "| "
	case atom.H1, atom.H2, atom.H3, atom.H4, atom.H5, atom.H6:
		p.breakLines(2)
		lead = strings.Repeat("#", int(element.String()[1]-'0')) + " "
	case atom.Li:
		p.breakLines(1)
		lead = "- "
	case atom.P, atom.Title, atom.Table, atom.Blockquote, atom.Hr, atom.Dl:
		p.breakLines(2)
	case atom.Div, atom.Tr, atom.Ul, atom.Ol, atom.Dt, atom.Dd, atom.Section, atom.Article, atom.Main, atom.Nav, atom.Aside, atom.Header,
		atom.Footer, atom.Form, atom.Figure, atom.Figcaption, atom.Caption, atom.Details, atom.Summary, atom.Option, atom.Button:
		p.breakLines(1)
	default:
	}
	if opens {
		p.out = append(p.out, lead...)
	}
}

// breakLines ends the text with at least n line breaks, unless a list's item has only just begun.
func (p *page) breakLines(n int) {
	if bytes.HasSuffix(p.out, []byte("\n- ")) {
		return
	}
	p.out = bytes.TrimRight(p.out, " ")
	for !bytes.HasSuffix(p.out, []byte("\n\n")[:n]) {
		p.out = append(p.out, '\n')
	}
}

func (p *page) pre(opens bool) {
	before := p.preDepth
	if p.preDepth = max(0, before-1); opens {
		p.endLink()
		p.preDepth = before + 1
	}
	if before+p.preDepth == 1 {
		p.breakLines(1)
		p.out = append(p.out, "```\n"...)
	}
}

func (p *page) endLink() {
	if start := min(p.linkStart, len(p.out)); p.link != "" {
		lead := len(p.out[start:]) - len(bytes.TrimLeft(p.out[start:], " \n#"))
		if label := string(p.out[start+lead:]); label != "" {
			words := strings.TrimRight(label, " \n")
			p.out = append(p.out[:start+lead], "["+words+"]("+p.link+")"+label[len(words):]...)
		}
	}
	p.link = ""
}

// resolve returns "" for an address that leads to no other page.
func (p *page) resolve(reference string) string {
	reference = strings.TrimSpace(reference)
	if reference == "" || reference[0] == '#' || len(reference) > maxLinkBytes || p.linkRoom <= 0 {
		return ""
	}
	target, err := p.base.Parse(reference)
	if err != nil {
		return ""
	}
	address := target.String()
	if p.linkRoom -= len(address); target.Scheme == "javascript" || target.Scheme == "data" {
		return ""
	}
	return address
}

func attribute(tokens *html.Tokenizer, name string) string {
	for more := true; more; {
		var key, value []byte
		if key, value, more = tokens.TagAttr(); string(key) == name {
			return string(value)
		}
	}
	return ""
}
