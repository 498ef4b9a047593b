// Package syscallfilter compiles a spec's seccomp profile to classic BPF.
package syscallfilter

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/elastic/go-seccomp-bpf/arch"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/net/bpf"

	"github.com/koloni-dev/koloni/internal/fault"
)

// Offsets in the kernel's struct seccomp_data, on a little-endian machine.
const (
	numberOffset = 0
	archOffset   = 4
	argsOffset   = 16
)

// These are Linux's numbers, whatever system koloni itself runs on.
const (
	eperm, enosys = 1, 38

	retKillProcess, retAllow, retErrno, retData = 0x80000000, 0x7fff0000, 0x50000, 0xffff
)

type program = []bpf.Instruction

// A span gives one verdict to the system calls from first up to the next span.
type span struct {
	first   uint32
	verdict program
}

// A Pass lets some calls through a filter that would refuse them: those among
// Calls whose sixth argument is Number.
type Pass struct {
	Calls  []int
	Number uint64
}

func unsupported(what string) error {
	return fault.Unavailable.Errorf("koloni does not implement %s: leave it out of the container's spec", what)
}

// Compile turns an allow-list into a binary search over ranges of system calls.
func Compile(profile *specs.LinuxSeccomp, goarch string, pass Pass) ([]byte, error) {
	machine, err := arch.GetInfo(goarch)
	if err != nil {
		return nil, err
	}
	if profile.DefaultAction != specs.ActErrno {
		return nil, unsupported("Linux.Seccomp.DefaultAction other than " + string(specs.ActErrno))
	}
	refuse := returnErrno(profile.DefaultErrnoRet)

	rules := make([][]specs.LinuxSyscall, slices.Max(append([]int{0}, pass.Calls...))+1) // by system call
	for _, rule := range profile.Syscalls {
		for _, name := range rule.Names {
			// The list also names calls of other machines.
			if number, known := syscallNumber(machine, name); known {
				rules = append(rules, make([][]specs.LinuxSyscall, max(0, number+1-len(rules)))...)
				rules[number] = append(rules[number], rule)
			}
		}
	}
	var spans []span
	for number := range rules {
		verdict, err := compileVerdict(rules[number], refuse)
		if err != nil {
			return nil, err
		}
		if slices.Contains(pass.Calls, number) {
			verdict = append(allowWithPass(pass.Number), verdict...)
		}
		if number == 0 || !slices.Equal(verdict, spans[len(spans)-1].verdict) {
			spans = append(spans, span{uint32(number), verdict})
		}
	}
	// A call newer than the list, x32's among them, seems not to exist, so
	// that programs fall back to an older one.
	spans = append(spans, span{uint32(len(rules)), program{returnErrno(new(uint(enosys)))}})

	filter, err := bpf.Assemble(append(program{
		bpf.LoadAbsolute{Off: archOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(machine.ID), SkipTrue: 1},
		bpf.RetConstant{Val: retKillProcess},
		bpf.LoadAbsolute{Off: numberOffset, Size: 4},
	}, search(spans)...))
	if err != nil {
		return nil, err
	}
	return binary.Append(nil, binary.NativeEndian, filter)
}

func syscallNumber(machine *arch.Info, name string) (number int, known bool) {
	if machine == arch.AARCH64 && name == "newfstatat" {
		name = "fstatat" // as this table has it, unlike the kernel's and libseccomp's
	}
	number, known = machine.SyscallNames[name]
	return number, known
}

func search(spans []span) program {
	if len(spans) == 1 {
		return spans[0].verdict
	}
	middle := len(spans) / 2
	below := search(spans[:middle])
	test := program{bpf.JumpIf{Cond: bpf.JumpGreaterOrEqual, Val: spans[middle].first, SkipTrue: uint8(len(below))}}
	if len(below) > 255 {
		test = program{bpf.JumpIf{Cond: bpf.JumpGreaterOrEqual, Val: spans[middle].first, SkipFalse: 1}, bpf.Jump{Skip: uint32(len(below))}}
	}
	return slices.Concat(test, below, search(spans[middle:]))
}

var allow = bpf.RetConstant{Val: retAllow}

// allowWithPass has one branch, so that its timing does not give away half of pass.
func allowWithPass(pass uint64) program {
	const sixthArgument = argsOffset + 5*8
	return program{
		bpf.LoadAbsolute{Off: sixthArgument, Size: 4}, bpf.ALUOpConstant{Op: bpf.ALUOpXor, Val: uint32(pass)}, bpf.TAX{},
		bpf.LoadAbsolute{Off: sixthArgument + 4, Size: 4}, bpf.ALUOpConstant{Op: bpf.ALUOpXor, Val: uint32(pass >> 32)},
		bpf.ALUOpX{Op: bpf.ALUOpOr}, bpf.JumpIf{Cond: bpf.JumpEqual, Val: 0, SkipFalse: 1}, allow,
	}
}

func returnErrno(errno *uint) bpf.RetConstant {
	if errno == nil {
		return bpf.RetConstant{Val: retErrno | eperm}
	}
	return bpf.RetConstant{Val: retErrno | uint32(*errno)&retData}
}

// compileVerdict takes either one plain rule, or rules with conditions. Those
// that differ in their action must not overlap.
func compileVerdict(rules []specs.LinuxSyscall, refuse bpf.RetConstant) (program, error) {
	var verdict program
	// Conditions on single bits of an argument fold into one comparison:
	// refused holds the value of each bit in mask that meets none of them.
	var singleBits [6]struct{ mask, refused uint32 }
	for _, rule := range rules {
		test, err := compileRule(rule)
		switch {
		case err != nil:
			return nil, err
		case len(rule.Args) == 0 && len(rules) == 1:
			return test, nil
		case len(rule.Args) == 0:
			return nil, unsupported("more than one Linux.Seccomp rule for " + rule.Names[0])
		}
		arg := rule.Args[0]
		folded, bit := &singleBits[arg.Index], uint32(arg.Value)
		if rule.Action == specs.ActAllow && len(rule.Args) == 1 && arg.Op == specs.OpMaskedEqual && bits.OnesCount64(arg.Value) == 1 && bit&^folded.mask != 0 {
			folded.mask |= bit
			folded.refused |= ^uint32(arg.ValueTwo) & bit
		} else {
			verdict = append(verdict, test...)
		}
	}
	for index, folded := range singleBits {
		if folded.mask != 0 {
			verdict = append(append(verdict, loadWord(argsOffset+8*uint32(index), folded.mask)...),
				bpf.JumpIf{Cond: bpf.JumpEqual, Val: folded.refused, SkipTrue: 1}, allow)
		}
	}
	return append(verdict, refuse), nil
}

// compileRule takes the rule's action if all of its conditions hold.
func compileRule(rule specs.LinuxSyscall) (program, error) {
	test := program{allow}
	if rule.Action == specs.ActErrno {
		test = program{returnErrno(rule.ErrnoRet)}
	} else if rule.Action != specs.ActAllow {
		return nil, unsupported("the Linux.Seccomp action " + string(rule.Action))
	}
	for i, arg := range rule.Args {
		switch {
		// Runtimes disagree on what two conditions on one argument mean.
		case arg.Index > 5 || i > 0 && arg.Index <= rule.Args[i-1].Index:
			return nil, unsupported("these Linux.Seccomp conditions for " + rule.Names[0])
		case arg.Op == specs.OpEqualTo:
			test = ifEqual(arg.Index, ^uint64(0), arg.Value, test)
		case arg.Op == specs.OpMaskedEqual:
			test = ifEqual(arg.Index, arg.Value, arg.ValueTwo&arg.Value, test)
		default:
			return nil, unsupported("the Linux.Seccomp operator " + string(arg.Op))
		}
	}
	return test, nil
}

// ifEqual skips test unless the argument's bits in mask equal value.
func ifEqual(index uint, mask, value uint64, test program) program {
	for half := range uint32(2) {
		if wordMask := uint32(mask >> (32 * half)); wordMask != 0 {
			test = slices.Concat(loadWord(argsOffset+8*uint32(index)+4*half, wordMask),
				program{bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(value >> (32 * half)), SkipFalse: uint8(len(test))}}, test)
		}
	}
	return test
}

func loadWord(offset, mask uint32) program {
	load := program{bpf.LoadAbsolute{Off: offset, Size: 4}}
	if mask == ^uint32(0) {
		return load
	}
	return append(load, bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: mask})
}
