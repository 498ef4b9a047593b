package reader

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// redirected reads a command with its redirects.
func (r *reader) redirected(redirects []*syntax.Redirect, read func()) {
	if len(redirects) == 0 {
		read()
		return
	}
	stdin, stdout, before := r.stdin, r.stdout, r.state
	mayFail := false
	for _, redirect := range redirects {
		mayFail = r.redirect(redirect) || mayFail
	}
	r.state = join(before, r.state)
	before = r.state
	read()
	// If a file cannot be opened, the command is skipped.
	if mayFail {
		r.state = join(before, r.state)
	}
	r.stdin, r.stdout = stdin, stdout
}

// redirect applies one redirect, and reports whether it may fail.
func (r *reader) redirect(redirect *syntax.Redirect) (mayFail bool) {
	op, descriptor := redirect.Op, "1"
	switch op {
	case syntax.RdrIn, syntax.RdrInOut, syntax.DplIn, syntax.Hdoc, syntax.DashHdoc, syntax.WordHdoc:
		descriptor = "0"
	case syntax.RdrAll, syntax.AppAll:
		r.bashOnly(redirect)
	}
	if redirect.N != nil {
		if descriptor = strings.TrimLeft(redirect.N.Value, "0"); descriptor == "" {
			descriptor = "0"
		}
		if name, named := strings.CutPrefix(descriptor, "{"); named {
			r.assign(strings.TrimSuffix(name, "}"), argv.Word{Text: numberMark}, false, r.source(redirect))
		} else if len(descriptor) > maxDescriptorDigits {
			r.doubt(r.source(redirect), "bash may take this number for an argument")
		}
	}
	if end := int(redirect.Word.End().Offset()); op != syntax.DplIn && op != syntax.DplOut && end < len(r.text) && (r.text[end] == '<' || r.text[end] == '>') {
		if word := redirect.Word.Lit(); word != "" && (isNumber(word) || word[0] == '{') {
			r.doubt(r.source(redirect), "bash takes its word for the descriptor of the next redirect")
		}
	}
	input := unknownWord()
	sub, isProcess := redirect.Word.Parts[0].(*syntax.ProcSubst)
	switch {
	case op == syntax.Hdoc || op == syntax.DashHdoc:
		input = inputOf(r.document(redirect))
	case op == syntax.WordHdoc:
		text := r.unsplit(redirect.Word)
		text.Text += "\n"
		input = inputOf(text)
	case isProcess && len(redirect.Word.Parts) == 1:
		input = r.processSubstitution(sub)
	default:
		mayFail = r.open(redirect)
	}
	if descriptor == "0" {
		r.stdin = input
	}
	// Any descriptor may be made a copy of the output.
	if descriptor != "0" && (op == syntax.DplOut || op == syntax.DplIn || descriptor == "1") {
		r.stdout.blur()
	}
	if descriptor == "1" {
		r.stdout = nil
	}
	return mayFail
}

const maxDescriptorDigits = 9

// open records the file that a redirect opens, if any, and reports whether that may fail.
func (r *reader) open(redirect *syntax.Redirect) (mayFail bool) {
	op, source := redirect.Op, r.source(redirect)
	paths := settleAll(r.fields([]*syntax.Word{redirect.Word}))
	for _, path := range paths {
		if op == syntax.DplIn || op == syntax.DplOut {
			if op == syntax.DplIn || isNumber(strings.TrimSuffix(path.Text, "-")) {
				// Bash takes the "-" of >&-x alone, and the rest for an argument.
				if strings.HasPrefix(path.Text, "-") && path.Text != "-" {
					r.doubt(source, "bash may take part of this for an argument")
				}
				continue
			}
			// For >&word, bash expands the word once more.
			if strings.ContainsAny(path.Text, "$`<>{~*?[\\'\""+argv.Hole) || strings.HasPrefix(path.Text, "-") {
				r.unsure(source, "bash expands this word twice")
			}
		}
		r.line.Known = r.line.Known && path.Known()
		r.line.Redirects = append(r.line.Redirects, Redirect{Path: path, Write: op != syntax.RdrIn, Source: source, Dir: r.dir, Remote: r.remote})
	}
	return len(paths) != 1 || paths[0].Text != "/dev/null" && (op != syntax.DplOut || paths[0].Text != "1" && paths[0].Text != "2")
}

func inputOf(value argv.Word) *argv.Word {
	// A pattern stands for a file's name, which is not known.
	if value.Glob != "" {
		value.Text += argv.Hole
	}
	return &argv.Word{Text: unmark(value.Text)}
}

// document returns the text of a here-document.
func (r *reader) document(redirect *syntax.Redirect) (text argv.Word) {
	written := r.between(redirect.Word.Pos(), redirect.Word.End())
	quoted := strings.ContainsAny(strings.ReplaceAll(written, "\\\n", ""), `'"\`)
	body := r.documentBody(redirect, quoted)
	switch {
	case quoted:
		text.Text = strings.ToValidUTF8(body, argv.Hole)
	case redirect.Hdoc != nil:
		outer := r.inDocument
		r.inDocument = true
		text = single(r.doubleQuoted(nil, redirect.Hdoc.Parts, "$`\\"))
		r.inDocument = outer
	}
	if redirect.Op == syntax.DashHdoc {
		var stripped strings.Builder
		for line := range strings.Lines(text.Text) {
			stripped.WriteString(strings.TrimLeft(line, "\t"))
		}
		text.Text = stripped.String()
	}
	return text
}

// documentBody finds a here-document's end as bash does, line by line and
// before it reads any expansion. The parser must have found the same.
func (r *reader) documentBody(redirect *syntax.Redirect, quoted bool) string {
	source := r.origin
	if source == "" {
		source = r.between(redirect.Pos(), redirect.Word.End())
	}
	if !redirect.ClosePos.IsValid() {
		r.doubt(source, "the here-document has no closing line")
	}
	closing := int(redirect.ClosePos.Offset())
	start := closing
	if redirect.Hdoc != nil {
		start = int(redirect.Hdoc.Pos().Offset())
	} else if !redirect.ClosePos.IsValid() {
		return ""
	}
	start = strings.LastIndexByte(r.text[:min(start, len(r.text))], '\n') + 1
	for !quoted && strings.HasSuffix(r.text[:start], "\n\\\n") {
		start -= len("\\\n")
	}
	delimiter := single(r.pieces(append([]syntax.WordPart{&syntax.Lit{}}, redirect.Word.Parts...), true)).Text
	var continued []byte
	end, lineStart := start, start
	for line := range strings.Lines(r.text[start:]) {
		end += len(line)
		line = strings.TrimSuffix(line, "\n")
		if backslashes := len(line) - len(strings.TrimRight(line, `\`)); !quoted && backslashes%2 == 1 {
			continued = append(continued, line[:len(line)-1]...)
			continue
		}
		if continued != nil {
			line, continued = string(continued)+line, nil
		}
		if redirect.Op == syntax.DashHdoc {
			line = strings.TrimLeft(line, "\t")
		}
		// In a substitution, "EOF)" closes it too.
		rest, starts := strings.CutPrefix(line, delimiter)
		if starts && (rest == "" || r.inSubstitution && strings.Contains(rest, ")")) {
			if rest == "" && lineStart <= closing && closing < end {
				return r.text[start:lineStart]
			}
			break
		}
		lineStart = end
	}
	r.spend(end - start)
	if redirect.ClosePos.IsValid() {
		r.doubt(source, "bash ends this here-document at another line than the parser")
	}
	return r.text[start:lineStart]
}
