package reader

import (
	"math"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/koloni-dev/koloni/orchestrator/policy/argv"
)

func (r *reader) stmts(stmts []*syntax.Stmt) {
	for _, stmt := range stmts {
		r.stmt(stmt)
	}
}

func (r *reader) stmt(stmt *syntax.Stmt) {
	switch {
	case stmt == nil || r.err != nil:
	case stmt.Background:
		r.unsure(r.source(stmt), "it runs in the background")
		r.stdout.blur()
		r.subshell(func() { r.foreground(stmt) })
	default:
		r.foreground(stmt)
	}
}

func (r *reader) foreground(stmt *syntax.Stmt) {
	switch cmd := stmt.Cmd.(type) {
	case *syntax.CallExpr:
		r.simple(cmd, stmt.Redirs)
	case *syntax.DeclClause:
		r.redirected(stmt.Redirs, func() { r.declaration(cmd) })
	case *syntax.BinaryCmd:
		if isPipe(cmd) {
			r.pipeline(cmd)
		} else {
			r.chain(cmd)
		}
	case nil:
		r.redirected(stmt.Redirs, r.stdout.blur)
	default:
		r.checkEnding(stmt)
		r.redirected(stmt.Redirs, func() { r.nested(func() { r.compound(cmd) }) })
	}
}

// checkEnding looks for the likes of "{ a; } >f fi". Bash sees no keyword after a redirect.
func (r *reader) checkEnding(stmt *syntax.Stmt) {
	if len(stmt.Redirs) == 0 {
		return
	}
	end := min(int(stmt.Redirs[len(stmt.Redirs)-1].Word.End().Offset()), len(r.text))
	if rest := strings.TrimLeft(r.text[end:], " \t"); rest != "" && (rest[0] == '}' || syntax.ValidName(rest[:1])) {
		r.doubt(r.source(stmt), "a redirect must be followed by a semicolon or a new line")
	}
}

func (r *reader) compound(cmd syntax.Command) {
	switch cmd := cmd.(type) {
	case *syntax.Block:
		r.stmts(cmd.Stmts)
		return
	case *syntax.Subshell:
		r.subshell(func() { r.stmts(cmd.Stmts) })
		return
	case *syntax.IfClause:
		r.ifClause(cmd)
	case *syntax.CaseClause:
		r.caseClause(cmd)
	case *syntax.WhileClause:
		r.whileLoop(cmd)
	case *syntax.ForClause:
		r.forLoop(cmd)
	case *syntax.FuncDecl:
		r.define(cmd)
	case *syntax.TimeClause:
		r.timed(cmd)
	case *syntax.TestClause:
		r.bashOnly(cmd)
		r.perhaps(func() { r.test(cmd.X, r.source(cmd)) })
	case *syntax.ArithmCmd:
		r.bashOnly(cmd)
		r.arithmetic(cmd, cmd.X)
	case *syntax.LetClause:
		r.let(cmd)
	case *syntax.CoprocClause:
		r.unsure(r.source(cmd), "it starts a coprocess")
		r.subshell(func() {
			r.unsplit(cmd.Name)
			r.stdin = unknownWord()
			r.stmt(cmd.Stmt)
		})
		r.forget()
	default:
		r.doubt(r.source(cmd), "it is not bash's syntax")
	}
	r.stdout.blur()
}

func isPipe(cmd *syntax.BinaryCmd) bool { return cmd.Op == syntax.Pipe || cmd.Op == syntax.PipeAll }

// unchain returns the links of a chain or a pipeline in order. The parser
// nests them to the left, as deep as the chain is long.
func unchain(cmd *syntax.BinaryCmd) []*syntax.BinaryCmd {
	links := make([]*syntax.BinaryCmd, 0, 4)
	for next, ok := cmd, true; ok && isPipe(next) == isPipe(cmd); next, ok = next.X.Cmd.(*syntax.BinaryCmd) {
		links = append(links, next)
	}
	slices.Reverse(links)
	return links
}

// chain follows && and ||, with one state for success so far and one for failure.
func (r *reader) chain(cmd *syntax.BinaryCmd) {
	r.stdout.blur()
	links := unchain(cmd)
	passed, failed := r.tested(links[0].X, links[0].Op == syntax.OrStmt)
	for i, link := range links {
		handled := i+1 < len(links) && links[i+1].Op == syntax.OrStmt
		if link.Op == syntax.AndStmt {
			r.state = passed
			yes, no := r.tested(link.Y, handled)
			passed, failed = yes, join(failed, no)
		} else {
			r.state = failed
			yes, no := r.tested(link.Y, handled)
			passed, failed = join(passed, yes), no
		}
	}
	r.state = join(passed, failed)
}

// tested reads a statement, and returns the states after its success and its
// failure. They differ for a cd whose failure the line handles.
func (r *reader) tested(stmt *syntax.Stmt, handled bool) (passed, failed state) {
	before := r.state
	r.stmt(stmt)
	if _, isCall := stmt.Cmd.(*syntax.CallExpr); !isCall || !handled || r.dir == before.dir {
		return r.state, r.state
	}
	stayed := join(before, r.state)
	stayed.dir = before.dir
	if stmt.Negated {
		return stayed, r.state
	}
	return r.state, stayed
}

func (r *reader) pipeline(cmd *syntax.BinaryCmd) {
	stdin := r.stdin
	stage := func(stmt *syntax.Stmt, stdout *output) {
		r.subshell(func() {
			if stdin != r.stdin && isSimple(stmt) {
				r.ownStdin = stdin
			}
			r.stdin, r.stdout = stdin, stdout
			r.stmt(stmt)
		})
	}
	links := unchain(cmd)
	writer := links[0].X
	for _, link := range links {
		pipe := &output{blurred: link.Op == syntax.PipeAll}
		stage(writer, pipe)
		stdin, writer = pipe.asInput(), link.Y
	}
	stage(writer, r.stdout)
}

func (r *reader) ifClause(clause *syntax.IfClause) {
	var after *state
	for ; clause != nil && len(clause.Cond) > 0; clause = clause.Else {
		last := len(clause.Cond) - 1
		r.stmts(clause.Cond[:last])
		passed, failed := r.tested(clause.Cond[last], true)
		r.state = passed
		r.stmts(clause.Then)
		after, r.state = joined(after, r.state), failed
	}
	if clause != nil {
		r.stmts(clause.Then)
	}
	r.state = *joined(after, r.state)
}

func (r *reader) caseClause(clause *syntax.CaseClause) {
	r.unsplit(clause.Word)
	var after *state
	for _, item := range clause.Items {
		for _, pattern := range item.Patterns {
			r.perhaps(func() { r.unsplit(pattern) })
		}
		unmatched := r.state
		r.stmts(item.Stmts)
		after = joined(after, r.state)
		if item.Op == syntax.Break {
			r.state = unmatched
		} else {
			r.state = join(unmatched, r.state)
		}
	}
	r.state = *joined(after, r.state)
}

func (r *reader) whileLoop(loop *syntax.WhileClause) {
	if loop.Braces {
		r.doubt(r.source(loop), "it is not bash's syntax")
	}
	var last state
	r.repeat(loop, func() {
		r.round(loop.Cond)
		last = r.state
		r.round(loop.Do)
	})
	r.state = join(r.state, last)
}

func (r *reader) forLoop(loop *syntax.ForClause) {
	switch head := loop.Loop.(type) {
	case *syntax.WordIter:
		r.forEach(loop, head)
	case *syntax.CStyleLoop:
		r.arithmetic(head, head.Init)
		r.repeat(loop, func() {
			r.arithmetic(head, head.Cond)
			r.perhaps(func() {
				r.round(loop.Do)
				r.arithmetic(head, head.Post)
			})
		})
	}
}

// forEach reads a loop's body once for each word, if that can be afforded.
func (r *reader) forEach(loop *syntax.ForClause, head *syntax.WordIter) {
	if head.Name == nil {
		return
	}
	items := r.fields(head.Items)
	if !head.InPos.IsValid() {
		items = r.allArguments()
	}
	if len(items) == 0 || loop.Select || !r.afford((len(items)-1)*r.size(loop)) {
		items = []argv.Word{{Text: argv.Hole, Splits: true}}
	}
	source := r.source(head)
	var left *state
	for _, item := range items {
		once := func() {
			r.assign(head.Name.Value, item, false, source)
			if r.round(loop.Do) {
				left = joined(left, r.state)
			}
		}
		if item.Splits {
			item = argv.Word{Text: argv.Hole, Splits: true}
		}
		if item.Splits || item.Glob != "" {
			r.repeat(loop, once)
		} else {
			once()
		}
	}
	r.state = *joined(left, r.state)
}

// round reads one pass through a loop's body, and reports whether it may jump.
func (r *reader) round(body []*syntax.Stmt) bool {
	outer := r.jumped
	r.jumped = nil
	r.stmts(body)
	if r.jumped == nil {
		r.jumped = outer
		return false
	}
	// The jump may be out of an outer loop too.
	r.state, r.jumped = join(r.state, *r.jumped), joined(outer, *r.jumped)
	return true
}

// repeat reads what may run any number of times. It starts again with less
// certainty until one pass holds for all.
func (r *reader) repeat(loop syntax.Node, read func()) {
	line := r.line
	for {
		// Each try is paid for first, so that nested loops cannot multiply.
		final := !r.afford(r.size(loop))
		if final {
			r.lose()
		}
		before := r.state
		r.perhaps(read)
		if final || r.equal(before) {
			return
		}
		r.line = line
	}
}

// timed reads the keyword time. With options it is meant as the program.
func (r *reader) timed(clause *syntax.TimeClause) {
	first := clause.Stmt
	if first == nil {
		return
	}
	if pipe, ok := first.Cmd.(*syntax.BinaryCmd); ok {
		first = unchain(pipe)[0].X
	}
	if call, ok := first.Cmd.(*syntax.CallExpr); ok && len(call.Args) > 0 && strings.HasPrefix(call.Args[0].Lit(), "-") {
		if call.Args[0].Lit() == "--" {
			r.doubt(r.source(clause), `the parser does not know "time --"`)
		}
		name := &syntax.Lit{ValuePos: clause.Time, ValueEnd: clause.Time, Value: "time"}
		written := call.Args
		call.Args = slices.Concat([]*syntax.Word{{Parts: []syntax.WordPart{name}}}, written)
		defer func() { call.Args = written }()
	}
	r.stmt(clause.Stmt)
}

// A function is kept with the script that defines it.
type function struct {
	body         *syntax.Stmt
	text, origin string
	size         int
	// doubts are put off until a call is met whose arguments cannot be followed.
	doubts []Note
}

func (r *reader) define(decl *syntax.FuncDecl) {
	source := r.source(decl)
	r.unsure(source, "it defines a function")
	switch decl.Body.Cmd.(type) {
	case *syntax.CallExpr, *syntax.DeclClause, *syntax.LetClause, *syntax.FuncDecl, *syntax.TimeClause, *syntax.CoprocClause, nil:
		r.doubt(source, "a function's body must be a compound command")
	case *syntax.BinaryCmd:
		// The parser takes the rest of a chain for part of the body.
		r.perhaps(func() { r.stmt(decl.Body) })
	}
	before := len(r.line.Doubts)
	r.later(func() {
		r.inFunction = true
		r.stmt(decl.Body)
	})
	// Each call tells which program "$@" is.
	var doubts []Note
	if found := r.line.Doubts[before:]; !slices.ContainsFunc(found, func(n Note) bool { return n.Why != untoldProgram || !strings.Contains(n.Source, "$@") }) {
		doubts, r.line.Doubts = slices.Clone(found[:min(1, len(found))]), r.line.Doubts[:before]
	}
	if decl.Name == nil {
		r.doubt(source, "a function must have a name")
		return
	}
	if r.functions == nil {
		r.functions = map[string]function{}
	}
	r.functions[decl.Name.Value] = function{decl.Body, r.text, r.origin, r.size(decl.Body), doubts}
}

// later reads code that runs at some other time, if at all.
func (r *reader) later(read func()) {
	r.subshell(func() {
		r.forget()
		r.dir, r.stdout = argv.Hole, nil
		read()
	})
}

// invoke reads a function's body again, now that its arguments are known.
func (r *reader) invoke(f function, part Part) {
	if r.afford(f.size) {
		scope, jumped, name := r.scope, r.jumped, part.Words[0].Text
		r.functions[name] = function{size: math.MaxInt, doubts: f.doubts} // so that recursion ends
		r.text, r.origin, r.env, r.ownStdin, r.inFunction = f.text, f.origin, part.Env, nil, true
		r.arguments = new(slices.Concat([]argv.Word{{Text: argv.Hole}}, part.Args()))
		r.perhaps(func() { r.nested(func() { r.round([]*syntax.Stmt{f.body}) }) })
		r.scope, r.jumped, r.functions[name] = scope, jumped, f
	} else {
		r.dir, r.line.Doubts = argv.Hole, append(r.line.Doubts, f.doubts...)
	}
	r.forget()
	r.stdout.blur()
}
