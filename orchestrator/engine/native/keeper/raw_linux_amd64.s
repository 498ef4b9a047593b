#include "textflag.h"

#define SYS_clone 56
#define VFORK_FLAGS 0x4111 // CLONE_VFORK | CLONE_VM | SIGCHLD

// func callWith(number, a0, a1, a2, a3, a4, a5 uintptr) int
TEXT ·callWith(SB), NOSPLIT|NOFRAME, $0-64
	MOVQ number+0(FP), AX
	MOVQ a0+8(FP), DI
	MOVQ a1+16(FP), SI
	MOVQ a2+24(FP), DX
	MOVQ a3+32(FP), R10
	MOVQ a4+40(FP), R8
	MOVQ a5+48(FP), R9
	SYSCALL
	MOVQ AX, ret+56(FP)
	RET

// func vfork() int
TEXT ·vfork(SB), NOSPLIT|NOFRAME, $0-8
	MOVQ  $SYS_clone, AX
	MOVQ  $VFORK_FLAGS, DI
	XORQ  SI, SI
	XORQ  R9, R9
	POPQ  R12                // the child would overwrite the return address
	SYSCALL
	PUSHQ R12
	MOVQ  AX, ret+0(FP)
	RET
