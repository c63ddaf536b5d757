// The float functions compute in double and round once. The common ones use shorter series, good to 32 bits.

HELPER double short_exp2(double x) {
    double t = clamped(x, -200, 200), k = rint(t), r = (t - k) * LN2.hi;
    double series = POLYNOMIAL(r, 1, 1, 1 / 2., 1 / 6., 1 / 24., 1 / 120., 1 / 720., 1 / 5040., 1 / 40320.);
    return series * power_of_two(whole(k));
}

// For a finite float above zero, which as a double is never subnormal.
HELPER double short_log2(double x) {
    int exponent = (int)((int64)(bits_of(x) - bits_of(0.5 * SQRT2)) >> 52);
    double m = from_bits(bits_of(x) - ((uint64)exponent << 52)), s = (m - 1) / (m + 1);
    double series = POLYNOMIAL(s * s, 2, 2 / 3., 2 / 5., 2 / 7., 2 / 9., 2 / 11., 2 / 13.);
    return fma(s * series, LOG2E.hi, exponent);
}

HELPER angle short_reduced(double x) {
    if (__builtin_expect(is_huge_angle(x), 0)) return reduced_huge(x);
    double k = rint(x * (1 / HALF_PI.hi));
    return (angle){whole(k), widened(fma(-k, HALF_PI.lo, fma(-k, HALF_PI.hi, x)))};
}

HELPER double short_sine(angle a, int quadrants_ahead) {
    double r = a.rest.hi, z = r * r;
    double sine = r * POLYNOMIAL(z, 1, -1 / 6., 1 / 120., -1 / 5040., 1 / 362880., -1 / 39916800.);
    double cosine = POLYNOMIAL(z, 1, -1 / 2., 1 / 24., -1 / 720., 1 / 40320., -1 / 3628800.);
    return sine_in_quadrant(a.quadrant + quadrants_ahead, sine, cosine);
}

float __hpc_expf(float x) { return short_exp2(x * LOG2E.hi); }
float __hpc_exp2f(float x) { return short_exp2(x); }
float __hpc_exp10f(float x) { return short_exp2(x * (LN10.hi * LOG2E.hi)); }
float __hpc_logf(float x) { return with_log_limits(x, short_log2(x) * LN2.hi); }
float __hpc_log2f(float x) { return with_log_limits(x, short_log2(x)); }
float __hpc_log10f(float x) { return with_log_limits(x, short_log2(x) * (LN2.hi * LOG10E.hi)); }
float __hpc_powf(float x, float y) { return with_pow_limits(x, y, short_exp2(y * short_log2(fabs(x)))); }
float __hpc_powrf(float x, float y) { return is_outside_powr(x, y) ? NAN : __hpc_powf(fabs(x), y); }
float __hpc_pownf(float x, int n) { return with_pow_limits(x, n, short_exp2(n * short_log2(fabs(x)))); }
float __hpc_sinf(float x) { return x == 0 ? x : short_sine(short_reduced(x), 0); }
float __hpc_cosf(float x) { return short_sine(short_reduced(x), 1); }

float __hpc_tanf(float x) {
    angle a = short_reduced(x);
    return x == 0 ? x : short_sine(a, 0) / short_sine(a, 1);
}

float __hpc_nextafterf(float x, float y) {
    if (isnan(x) || isnan(y)) return NAN;
    if (x == y) return y;
    if (x == 0) return copysign(0x1p-149, y);
    union { float number; int bits; } next = {x};
    next.bits += (x < y) == (x > 0) ? 1 : -1;
    return next.number;
}

#define UNARY(name) float __hpc_##name##f(float x) { return __hpc_##name(x); }
UNARY(expm1) UNARY(log1p) UNARY(logb) UNARY(cbrt) UNARY(rcbrt) UNARY(frexp_fraction)
UNARY(sinpi) UNARY(cospi) UNARY(tanpi) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(asinpi) UNARY(acospi) UNARY(atanpi)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh)
UNARY(erf) UNARY(erfc) UNARY(erfcx) UNARY(erfinv) UNARY(erfcinv) UNARY(normcdf) UNARY(normcdfinv)
UNARY(tgamma) UNARY(lgamma)

#define BINARY(name) float __hpc_##name##f(float x, float y) { return __hpc_##name(x, y); }
BINARY(atan2) BINARY(atan2pi) BINARY(hypot) BINARY(fmod) BINARY(remainder)

float __hpc_ldexpf(float x, int n) { return __hpc_ldexp(x, n); }
float __hpc_rootnf(float x, int n) { return __hpc_rootn(x, n); }
int __hpc_frexp_exponentf(float x) { return __hpc_frexp_exponent(x); }
int __hpc_ilogbf(float x) { return __hpc_ilogb(x); }
int __hpc_gamma_signf(float x) { return __hpc_gamma_sign(x); }
int __hpc_remquo_quotientf(float x, float y) { return __hpc_remquo_quotient(x, y); }
