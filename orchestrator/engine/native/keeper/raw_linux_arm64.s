#include "textflag.h"

#define SYS_clone 220
#define VFORK_FLAGS 0x4111 // CLONE_VFORK | CLONE_VM | SIGCHLD

// func callWith(number, a0, a1, a2, a3, a4, a5 uintptr) int
TEXT ·callWith(SB), NOSPLIT|NOFRAME, $0-64
	MOVD number+0(FP), R8
	MOVD a0+8(FP), R0
	MOVD a1+16(FP), R1
	MOVD a2+24(FP), R2
	MOVD a3+32(FP), R3
	MOVD a4+40(FP), R4
	MOVD a5+48(FP), R5
	SVC
	MOVD R0, ret+56(FP)
	RET

// func vfork() int
TEXT ·vfork(SB), NOSPLIT|NOFRAME, $0-8
	MOVD $SYS_clone, R8
	MOVD $VFORK_FLAGS, R0
	MOVD ZR, R1
	SVC
	MOVD R0, ret+0(FP)
	RET
