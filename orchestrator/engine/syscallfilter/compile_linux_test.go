package syscallfilter

import (
	"encoding/binary"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/elastic/go-seccomp-bpf/arch"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/koloni-dev/koloni/orchestrator/engine"
	"github.com/koloni-dev/koloni/orchestrator/engine/native/keeper"
)

// allows reads the profile rule by rule, as the OCI spec defines it.
func allows(profile *specs.LinuxSeccomp, name string, args [6]uint64) bool {
	return slices.ContainsFunc(profile.Syscalls, func(rule specs.LinuxSyscall) bool {
		return rule.Action == specs.ActAllow && slices.Contains(rule.Names, name) && !slices.ContainsFunc(rule.Args, func(arg specs.LinuxSeccompArg) bool {
			if arg.Op == specs.OpMaskedEqual {
				return args[arg.Index]&arg.Value != arg.ValueTwo
			}
			return args[arg.Index] != arg.Value
		})
	})
}

func TestCompiledFilterAgreesWithTheProfile(t *testing.T) {
	t.Run("ordinary", func(t *testing.T) { compareWithProfile(t, engine.Sandbox{}) })
	t.Run("aloof", func(t *testing.T) { compareWithProfile(t, engine.Sandbox{Aloof: true}) })
}

func compareWithProfile(t *testing.T, sandbox engine.Sandbox) {
	spec, err := sandbox.Spec(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	const pass = 0x0123456789abcdef
	compiled, err := Compile(spec.Linux.Seccomp, runtime.GOARCH, Pass{keeper.SetupCalls, pass})
	if err != nil {
		t.Fatal(err)
	}
	raw := make([]bpf.RawInstruction, len(compiled)/unix.SizeofSockFilter)
	if _, err := binary.Decode(compiled, binary.NativeEndian, raw); err != nil {
		t.Fatal(err)
	}
	instructions, _ := bpf.Disassemble(raw)
	vm, err := bpf.NewVM(instructions)
	if err != nil {
		t.Fatal(err)
	}
	verdict := func(number, machine uint32, args [6]uint64) int {
		// This machine loads words in network order.
		words := []uint32{number, machine, 0, 0}
		for _, arg := range args {
			words = append(words, uint32(arg), uint32(arg>>32))
		}
		data, _ := binary.Append(nil, binary.BigEndian, words)
		result, err := vm.Run(data)
		if err != nil {
			t.Fatal(err)
		}
		return result
	}

	machine, _ := arch.GetInfo("")
	random := rand.New(rand.NewPCG(1, 2))
	notable := []uint64{0, unix.AF_UNIX, unix.AF_INET6, unix.AF_VSOCK, unix.SOCK_SEQPACKET, unix.F_SETLEASE, unix.TIOCSTI, unix.CLONE_NEWUSER, 0xffffffff, pass}
	for number := range 600 {
		for range 100 {
			var args [6]uint64
			for i := range args {
				args[i] = notable[random.IntN(len(notable))] ^ uint64(random.IntN(2))<<random.IntN(64)
			}
			name := machine.SyscallNumbers[number]
			if number == unix.SYS_NEWFSTATAT {
				name = "newfstatat"
			}
			want := allows(spec.Linux.Seccomp, name, args) || args[5] == pass && slices.Contains(keeper.SetupCalls, number)
			if got := verdict(uint32(number), uint32(machine.ID), args) == unix.SECCOMP_RET_ALLOW; got != want {
				t.Fatalf("%s (%d) with %x: allowed is %v, want %v", name, number, args, got, want)
			}
		}
	}
	const x32 = 0x40000000
	if verdict(x32|unix.SYS_READ, uint32(machine.ID), [6]uint64{}) == unix.SECCOMP_RET_ALLOW || verdict(unix.SYS_READ, unix.AUDIT_ARCH_I386, [6]uint64{}) == unix.SECCOMP_RET_ALLOW {
		t.Error("another calling convention is allowed")
	}
}

func TestArm64HasTheCallsThatEveryProgramMakes(t *testing.T) {
	for name, want := range map[string]int{"newfstatat": 79, "fstat": 80, "openat": 56, "execve": 221, "ppoll": 73, "close_range": 436} {
		if number, known := syscallNumber(arch.AARCH64, name); !known || number != want {
			t.Errorf("%s is %d, want %d", name, number, want)
		}
	}
}
