// The packed dot products as inline PTX. NVRTC 13.5 cannot compile its own in a debug build.
#pragma once
#define HPC_MAGIC_DOT(name, instruction, Word, A, B)                                \
    __device__ __forceinline__ Word name(Word a, Word b, Word c) {                  \
        Word sum;                                                                   \
        asm(instruction " %0, %1, %2, %3;" : "=r"(sum) : "r"(a), "r"(b), "r"(c));   \
        return sum;                                                                 \
    }                                                                               \
    __device__ __forceinline__ Word name(A a, B b, Word c) { return name(*(Word*)&a, *(Word*)&b, c); }
HPC_MAGIC_DOT(hpc_magic_dp4a, "dp4a.s32.s32", int, char4, char4)
HPC_MAGIC_DOT(hpc_magic_dp4a, "dp4a.u32.u32", unsigned, uchar4, uchar4)
HPC_MAGIC_DOT(hpc_magic_dp2a_lo, "dp2a.lo.s32.s32", int, short2, char4)
HPC_MAGIC_DOT(hpc_magic_dp2a_lo, "dp2a.lo.u32.u32", unsigned, ushort2, uchar4)
HPC_MAGIC_DOT(hpc_magic_dp2a_hi, "dp2a.hi.s32.s32", int, short2, char4)
HPC_MAGIC_DOT(hpc_magic_dp2a_hi, "dp2a.hi.u32.u32", unsigned, ushort2, uchar4)
#define __dp4a hpc_magic_dp4a
#define __dp2a_lo hpc_magic_dp2a_lo
#define __dp2a_hi hpc_magic_dp2a_hi
