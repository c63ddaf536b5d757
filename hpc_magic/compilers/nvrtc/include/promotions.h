// C++ computes sqrt(2) and fmax(1.0f, 2.0) in double. NVRTC alone calls them ambiguous.
#pragma once
namespace hpc_magic {
template <class T> struct number {};
template <> struct number<bool> { typedef double promoted; };
template <> struct number<char> { typedef double promoted; };
template <> struct number<signed char> { typedef double promoted; };
template <> struct number<unsigned char> { typedef double promoted; };
template <> struct number<short> { typedef double promoted; };
template <> struct number<unsigned short> { typedef double promoted; };
template <> struct number<int> { typedef double promoted; };
template <> struct number<unsigned> { typedef double promoted; };
template <> struct number<long> { typedef double promoted; };
template <> struct number<unsigned long> { typedef double promoted; };
template <> struct number<long long> { typedef double promoted; };
template <> struct number<unsigned long long> { typedef double promoted; };
template <> struct number<float> { typedef double promoted; };
template <> struct number<double> { typedef double promoted; };
}

// An exact built-in overload beats these templates, so float arguments stay float.
#define HPC_MAGIC_PROMOTE_1(name) \
    template <class T> __device__ typename hpc_magic::number<T>::promoted name(T x) { return ::name((double)x); }
#define HPC_MAGIC_PROMOTE_2(name)                                                \
    template <class A, class B, class = typename hpc_magic::number<B>::promoted> \
    __device__ typename hpc_magic::number<A>::promoted name(A a, B b) { return ::name((double)a, (double)b); }
HPC_MAGIC_PROMOTE_1(sqrt)
HPC_MAGIC_PROMOTE_1(rsqrt)
HPC_MAGIC_PROMOTE_1(cbrt)
HPC_MAGIC_PROMOTE_1(exp)
HPC_MAGIC_PROMOTE_1(exp2)
HPC_MAGIC_PROMOTE_1(exp10)
HPC_MAGIC_PROMOTE_1(expm1)
HPC_MAGIC_PROMOTE_1(log)
HPC_MAGIC_PROMOTE_1(log2)
HPC_MAGIC_PROMOTE_1(log10)
HPC_MAGIC_PROMOTE_1(log1p)
HPC_MAGIC_PROMOTE_1(sin)
HPC_MAGIC_PROMOTE_1(cos)
HPC_MAGIC_PROMOTE_1(tan)
HPC_MAGIC_PROMOTE_1(asin)
HPC_MAGIC_PROMOTE_1(acos)
HPC_MAGIC_PROMOTE_1(atan)
HPC_MAGIC_PROMOTE_1(sinh)
HPC_MAGIC_PROMOTE_1(cosh)
HPC_MAGIC_PROMOTE_1(tanh)
HPC_MAGIC_PROMOTE_1(floor)
HPC_MAGIC_PROMOTE_1(ceil)
HPC_MAGIC_PROMOTE_1(trunc)
HPC_MAGIC_PROMOTE_1(round)
HPC_MAGIC_PROMOTE_1(fabs)
HPC_MAGIC_PROMOTE_1(erf)
HPC_MAGIC_PROMOTE_2(pow)
HPC_MAGIC_PROMOTE_2(atan2)
HPC_MAGIC_PROMOTE_2(fmod)
HPC_MAGIC_PROMOTE_2(fmin)
HPC_MAGIC_PROMOTE_2(fmax)
HPC_MAGIC_PROMOTE_2(hypot)
HPC_MAGIC_PROMOTE_2(copysign)
