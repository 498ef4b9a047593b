package reader

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/koloni-dev/koloni/internal/fault"
	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

// The limits past which a line is refused.
const (
	// MaxDepth limits nesting: of compound commands, substitutions, expansions,
	// wrappers and scripts, all counted together.
	MaxDepth = 100
	// MaxLinks is about how many links a chain may have inside a compound
	// command or an expression, or beside a here-document. Others have no limit.
	MaxLinks = 10_000
	// MaxGrowth limits the words of all Parts plus the bytes of all scripts, as
	// a multiple of the input's size. A short line counts as 64 KiB.
	MaxGrowth = 8
	// MaxParts limits the simple commands.
	MaxParts = 200_000
)

// The limits past which a value becomes a Hole.
const (
	maxBraceWords = 1024
	maxVariables  = 32
	// baseBytes, plus twice the input's size, may be spent on copying values and
	// on reading loops and functions more than once.
	baseBytes = 64 << 10
)

// Read reads a line, which is fed stdin. It fails only past a limit.
func Read(line, stdin string) (*Line, error) {
	r := newReader(len(line) + len(stdin))
	if stdin != "" {
		r.stdin = &argv.Word{Text: stdin}
	}
	if strings.Contains(line, argv.Hole) {
		r.doubt(line, "it holds a NUL byte, which no command can")
	}
	stmts := r.script(line, "")
	if r.err != nil {
		return nil, r.err
	}
	return r.finish(len(stmts) == 1 && isSimple(stmts[0])), nil
}

// ReadArgs reads a program that is run with no shell. Going past a limit is a Doubt.
func ReadArgs(args []string) *Line {
	source := strings.Join(args, " ")
	r := newReader(len(source))
	words := argv.Words(args...)
	for i := range words {
		words[i].Text = guardTilde(words[i].Text)
	}
	if len(words) == 0 {
		r.doubt(source, "it names no program")
	}
	r.run(Part{Call: argv.Call{Words: words}, Source: source}, false)
	if r.err != nil {
		r.doubt(source, r.err.Error())
	}
	return r.finish(true)
}

// A reader walks a line once, in the order in which bash would run it.
type reader struct {
	line Line
	state
	scope
	exits
	functions map[string]function
	// substitutes says that the line has a command or process substitution.
	substitutes bool
	// extendedGlobs says that the line may have turned them on.
	extendedGlobs bool
	depth         int
	// work is what MaxGrowth still allows, and spare what is left for precision.
	work, spare int
	err         error
}

// A scope is what a command inherits from the text around it.
type scope struct {
	// text is the script being read. Where origin is set, it is shown instead.
	text, origin string
	// ownStdin equals stdin where no other command can have read from it.
	stdin, ownStdin *argv.Word
	// stdout is nil unless what is printed matters.
	stdout *output
	env    []argv.Assignment
	remote bool
	// otherShell says that the text is for a shell that may not be bash.
	otherShell bool
	// inDocument is for a here-document, and inTest for a pattern of [[ ]].
	inFunction, inSubstitution, inDocument, inTest bool
}

func newReader(size int) *reader {
	return &reader{
		line: Line{Known: true}, state: state{variables: startingVariables},
		work: MaxGrowth * max(size, baseBytes), spare: baseBytes + 2*size,
	}
}

func (r *reader) finish(simple bool) *Line {
	line := r.line
	line.Known = line.Known && len(line.Doubts) == 0
	line.Plain = simple && line.Known && !r.substitutes && len(line.Parts) == 1 && line.Parts[0].Role == Program
	return &line
}

func isSimple(stmt *syntax.Stmt) bool {
	_, isCall := stmt.Cmd.(*syntax.CallExpr)
	return isCall && len(stmt.Redirs) == 0 && !stmt.Negated && !stmt.Background
}

// nested runs read one level deeper, unless a limit has been passed.
func (r *reader) nested(read func()) {
	if r.depth >= MaxDepth {
		r.refuse("it is nested more than %d levels deep", MaxDepth)
	}
	if r.err == nil {
		r.depth++
		read()
		r.depth--
	}
}

// spend counts work that has to be done, and reports whether to go on.
func (r *reader) spend(work int) bool {
	if r.work -= work; r.work < 0 {
		r.refuse("it unfolds to more than %d times its size", MaxGrowth)
	}
	return r.err == nil
}

// afford reports whether work that only adds precision may be done.
func (r *reader) afford(bytes int) bool {
	if bytes > r.spare || r.err != nil {
		return false
	}
	r.spare -= bytes
	return true
}

func (r *reader) refuse(format string, limits ...any) {
	if r.err == nil {
		r.err = fault.TooLarge.Errorf("the command cannot be read, since "+format+": split it up, or put it in a script file", limits...)
	}
}

func (r *reader) doubt(source, why string) {
	r.line.Doubts = append(r.line.Doubts, Note{source, why})
}

func (r *reader) unsure(source, why string) {
	r.line.Unsure = append(r.line.Unsure, Note{source, why})
}

// mention takes values, which may have marks.
func (r *reader) mention(values ...argv.Word) {
	for _, value := range values {
		r.line.Mentions = append(r.line.Mentions, Mention{settle(value), r.dir})
	}
}

// bashOnly notes syntax that another shell would read in another way.
func (r *reader) bashOnly(node syntax.Node) {
	if r.otherShell {
		r.unsure(r.source(node), "only bash is known to read this as it seems")
	}
}

// source returns the text to show for a node.
func (r *reader) source(node syntax.Node) string {
	if r.origin != "" {
		return r.origin
	}
	return r.between(node.Pos(), node.End())
}

func (r *reader) between(from, to syntax.Pos) string {
	end := min(int(to.Offset()), len(r.text))
	return r.text[min(int(from.Offset()), end):end]
}

func (r *reader) size(node syntax.Node) int { return len(r.between(node.Pos(), node.End())) }
