// The math library: plain C, compiled once to bitcode and linked into the kernels that call it.
// Polynomials are Taylor series unless a comment says otherwise. Nothing is fused but by an explicit fma.
#define __HPC_EXTERN __attribute__((always_inline))
#include "../include/hpc_math.h"

#include "basics.h"
#include "exact.h"
#include "exponential.h"
#include "trigonometric.h"
#include "special.h"
#include "single.h"
