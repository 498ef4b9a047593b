package grep

import (
	"context"
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"unicode"
	"unicode/utf8"
)

// maxCacheBytes is about how much one automaton keeps before it starts afresh.
const maxCacheBytes = 2 << 20

// An alphabet puts the characters that a program cannot tell apart in one class.
type alphabet struct {
	// starts holds each class's first character, in order.
	starts []rune
	// ofByte gives an ASCII character's class. Other bytes, and a carriage
	// return, get one past the last, for which no step is ever stored.
	ofByte [256]int32
}

func newAlphabet(program *syntax.Prog) *alphabet {
	starts := []rune{0, '\n', '\n' + 1, '0', '9' + 1, 'A', 'Z' + 1, '_', '_' + 1, 'a', 'z' + 1}
	seen := map[*rune]bool{} // a repeat shares its class
	for _, inst := range program.Inst {
		if len(inst.Rune) == 0 || seen[&inst.Rune[0]] {
			continue
		}
		seen[&inst.Rune[0]] = true
		for i, r := range inst.Rune {
			starts = append(starts, r+rune(i%2))
		}
		if r := inst.Rune[0]; len(inst.Rune) == 1 {
			starts = append(starts, r+1)
			for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
				starts = append(starts, other, other+1)
			}
		}
	}
	slices.Sort(starts)
	a := &alphabet{starts: slices.Compact(starts)}
	for b := range a.ofByte {
		if a.ofByte[b] = a.of(rune(b)); b >= utf8.RuneSelf || b == '\r' {
			a.ofByte[b] = int32(len(a.starts))
		}
	}
	return a
}

func (a *alphabet) of(r rune) int32 {
	i, found := slices.BinarySearch(a.starts, r)
	if !found {
		i--
	}
	return int32(i)
}

// The steps that lead to no state.
const (
	unknown int32 = -1
	matched int32 = -2
)

// An automaton is a deterministic one, built as the text asks for its states.
// A state is named by where its row starts in steps. A line starts in state 0.
type automaton struct {
	ctx     context.Context
	program *syntax.Prog
	*alphabet
	steps []int32
	// A state's key is the kind of character before it, then the instructions that wait there.
	keys   []string
	states map[string]int32
	bytes  int

	visited        []bool
	stack, waiting []uint32
}

// The kinds of character that assertions tell apart.
const (
	lineStart = "\n"
	word      = "a"
	notWord   = " "
)

func newAutomaton(ctx context.Context, p *Pattern) *automaton {
	a := &automaton{ctx: ctx, program: p.program, alphabet: p.alphabet, visited: make([]bool, len(p.program.Inst))}
	a.reset()
	return a
}

func (a *automaton) reset() {
	a.steps, a.keys, a.states, a.bytes = a.steps[:0], a.keys[:0], map[string]int32{}, 0
	a.state(lineStart)
}

func (a *automaton) width() int { return len(a.starts) + 1 }

func (a *automaton) state(key string) int32 {
	state, known := a.states[key]
	if !known {
		state = int32(len(a.steps))
		a.states[key], a.keys = state, append(a.keys, key)
		for range a.width() {
			a.steps = append(a.steps, unknown)
		}
		a.bytes += 4*a.width() + len(key) + 64
	}
	return state
}

// find returns where the first match in some whole lines ends, or -1. That is
// within the line, or at its line break. It gives up when the context ends.
func (a *automaton) find(text []byte) int {
	var state int32
	for at := 0; at < len(text); {
		if state, at = run(a.steps, &a.ofByte, text, state, at); at == len(text) {
			break
		}
		r, size := utf8.DecodeRune(text[at:])
		if r == '\r' && at+1 < len(text) && text[at+1] == '\n' {
			r, size = '\n', 2
		}
		if state = a.step(state, r); state == matched {
			return at
		} else if state == unknown {
			return -1
		}
		at += size
	}
	if len(text) > 0 && text[len(text)-1] != '\n' && a.step(state, '\n') == matched {
		return len(text)
	}
	return -1
}

// run takes the steps that are stored.
//
//go:noinline
func run(steps []int32, classes *[256]int32, text []byte, state int32, at int) (int32, int) {
	for ; at < len(text); at++ {
		next := steps[state+classes[text[at]]]
		if next < 0 {
			break
		}
		state = next
	}
	return state, at
}

func (a *automaton) step(state int32, r rune) int32 {
	class := a.of(r)
	if next := a.steps[state+class]; next != unknown || a.ctx.Err() != nil {
		return next
	}
	key := a.keys[int(state)/a.width()]
	if a.bytes > maxCacheBytes {
		a.reset()
		state = a.state(key)
	}
	next := a.follow(key, r)
	a.steps[state+class] = next
	return next
}

// follow works out a step from the program. A match may start at any place.
func (a *automaton) follow(key string, r rune) int32 {
	before, after := rune(key[0]), r
	if before == '\n' {
		before = -1
	}
	if after == '\n' {
		after = -1
	}
	holds := syntax.EmptyOpContext(before, after)
	clear(a.visited)
	a.stack, a.waiting = append(a.stack[:0], uint32(a.program.Start)), a.waiting[:0]
	for i := 1; i < len(key); i += 2 {
		a.stack = append(a.stack, uint32(key[i])<<8|uint32(key[i+1]))
	}
	for len(a.stack) > 0 {
		at := a.stack[len(a.stack)-1]
		if a.stack = a.stack[:len(a.stack)-1]; a.visited[at] {
			continue
		}
		a.visited[at] = true
		switch inst := &a.program.Inst[at]; inst.Op {
		case syntax.InstMatch:
			return matched
		case syntax.InstFail:
		case syntax.InstAlt, syntax.InstAltMatch:
			a.stack = append(a.stack, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			a.stack = append(a.stack, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^holds == 0 {
				a.stack = append(a.stack, inst.Out)
			}
		default:
			if inst.MatchRune(r) {
				a.waiting = append(a.waiting, inst.Out)
			}
		}
	}
	if r == '\n' {
		return 0
	}
	next := []byte(notWord)
	if syntax.IsWordChar(r) {
		next = []byte(word)
	}
	slices.Sort(a.waiting)
	for _, at := range slices.Compact(a.waiting) {
		next = binary.BigEndian.AppendUint16(next, uint16(at))
	}
	return a.state(string(next))
}
