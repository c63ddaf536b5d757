// The math library's functions, as OpenCL C, CUDA and the library itself declare them.
// The includer defines __HPC_EXTERN. The float version of __hpc_sin is __hpc_sinf.
#define __HPC_MATH_UNARY(X) \
    X(exp) X(exp2) X(exp10) X(expm1) X(log) X(log2) X(log10) X(log1p) X(logb) X(cbrt) X(rcbrt) \
    X(sin) X(cos) X(tan) X(sinpi) X(cospi) X(tanpi) X(asin) X(acos) X(atan) X(asinpi) X(acospi) X(atanpi) \
    X(sinh) X(cosh) X(tanh) X(asinh) X(acosh) X(atanh) \
    X(erf) X(erfc) X(erfcx) X(erfinv) X(erfcinv) X(normcdf) X(normcdfinv) X(tgamma) X(lgamma)
#define __HPC_MATH_BINARY(X) X(pow) X(powr) X(atan2) X(atan2pi) X(hypot) X(fmod) X(remainder) X(nextafter)

#define __HPC_DECLARE(name, result, ...) \
    __HPC_EXTERN __attribute__((const)) result __hpc_##name(__VA_ARGS__);
#define __HPC_DECLARE_UNARY(name) __HPC_DECLARE(name, double, double) __HPC_DECLARE(name##f, float, float)
#define __HPC_DECLARE_BINARY(name) \
    __HPC_DECLARE(name, double, double, double) __HPC_DECLARE(name##f, float, float, float)
#define __HPC_DECLARE_OTHERS(real, f) \
    __HPC_DECLARE(ldexp##f, real, real, int) \
    __HPC_DECLARE(pown##f, real, real, int) \
    __HPC_DECLARE(rootn##f, real, real, int) \
    __HPC_DECLARE(frexp_fraction##f, real, real) \
    __HPC_DECLARE(frexp_exponent##f, int, real) \
    __HPC_DECLARE(ilogb##f, int, real) \
    __HPC_DECLARE(gamma_sign##f, int, real) \
    __HPC_DECLARE(remquo_quotient##f, int, real, real)

__HPC_MATH_UNARY(__HPC_DECLARE_UNARY)
__HPC_MATH_BINARY(__HPC_DECLARE_BINARY)
__HPC_DECLARE_OTHERS(double, )
__HPC_DECLARE_OTHERS(float, f)
