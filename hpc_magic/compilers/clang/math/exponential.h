// Exponentials, logarithms, powers and hyperbolic functions.

// e^x = 2^exponent * (1 + head + tail)
typedef struct { int exponent; double head, tail; } exp_parts;

HELPER exp_parts split_exp(pair x) {
    double k = rint(x.hi * LOG2E.hi), r = fma(-k, LN2.hi, x.hi), correction = fma(-k, LN2.lo, x.lo);
    double tail = r * r * POLYNOMIAL(r, 1 / 2., 1 / 6., 1 / 24., 1 / 120., 1 / 720., 1 / 5040., 1 / 40320.,
        1 / 362880., 1 / 3628800., 1 / 39916800., 1 / 479001600., 1 / 6227020800.);
    return (exp_parts){whole(k), r, fma(correction, 1 + (r + tail), tail)};
}

// e^x * 2^bias. It errs by under half a unit before its last rounding, so pow(10, 3) and the like are exact.
HELPER double exp_of_pair(pair x, int bias) {
    exp_parts parts = split_exp(fabs(x.hi) > 800 ? widened(copysign(800, x.hi)) : x);
    pair sum = ordered_sum(1, parts.head);
    return scaled(sum.hi + (sum.lo + parts.tail), parts.exponent + bias);
}

double __hpc_exp(double x) { return exp_of_pair(widened(x), 0); }
double __hpc_exp2(double x) { return exp_of_pair(times(widened(x), LN2), 0); }
double __hpc_exp10(double x) { return exp_of_pair(times(widened(x), LN10), 0); }

double __hpc_expm1(double x) {
    exp_parts parts = split_exp(widened(clamped(x, -40, 710)));
    double half_power = power_of_two(parts.exponent - 1), rest = parts.head + parts.tail;
    return x == 0 ? x : parts.exponent == 0 ? rest : 2 * fma(half_power, rest, half_power - 0.5);
}

// For finite x > 0, to about 64 bits: 2 atanh(s), with s = (m - 1) / (m + 1) and m near 1.
HELPER pair log_as_pair(double x) {
    double mantissa = mantissa_of(x), m = mantissa > SQRT2 ? 0.5 * mantissa : mantissa;
    int exponent = exponent_of(x) + (mantissa > SQRT2);
    pair s = over(widened(m - 1), exact_sum(m, 1)), square = times(s, s);
    double tail = square.hi * POLYNOMIAL(square.hi, 2 / 5., 2 / 7., 2 / 9., 2 / 11., 2 / 13., 2 / 15., 2 / 17.,
        2 / 19., 2 / 21., 2 / 23., 2 / 25.);
    pair series = ordered_sum(2 / 3., tail);
    series.lo += 0x1.5555555555555p-55;  // What 2 / 3. lacks.
    pair of_mantissa = plus((pair){2 * s.hi, 2 * s.lo}, times(times(square, s), series));
    return plus(times(widened(exponent), LN2), of_mantissa);
}

HELPER pair log_of_pair(pair x) { return plus(log_as_pair(x.hi), widened(x.lo / x.hi)); }
HELPER double with_log_limits(double x, double result) { return x == 0 ? -INF : x < 0 ? NAN : x < INF ? result : x; }

double __hpc_log(double x) { return with_log_limits(x, log_as_pair(x).hi); }
double __hpc_log2(double x) { return with_log_limits(x, rounded(times(log_as_pair(x), LOG2E))); }
double __hpc_log10(double x) { return with_log_limits(x, rounded(times(log_as_pair(x), LOG10E))); }
double __hpc_log1p(double x) { return x == 0 ? x : with_log_limits(1 + x, log_of_pair(exact_sum(1, x)).hi); }

// C's special cases of pow, given |x|^y for ordinary x.
HELPER double with_pow_limits(double x, double y, double magnitude) {
    if (y == 0 || x == 1) return 1;
    if (isnan(x) || isnan(y) || (x < 0 && isfinite(x) && trunc(y) != y)) return NAN;
    if (!is_ordinary(x)) magnitude = (x == 0) == (y < 0) ? INF : 0;
    if (x == -1) magnitude = 1;
    return is_odd(y) ? copysign(magnitude, x) : magnitude;
}

double __hpc_pow(double x, double y) {
    return with_pow_limits(x, y, exp_of_pair(times(log_as_pair(fabs(x)), widened(y)), 0));
}

HELPER int is_outside_powr(double x, double y) {
    return !(x >= 0) || isnan(y) || (y == 0 && !is_ordinary(x)) || (x == 1 && !isfinite(y));
}

double __hpc_powr(double x, double y) { return is_outside_powr(x, y) ? NAN : __hpc_pow(fabs(x), y); }
double __hpc_pown(double x, int n) { return __hpc_pow(x, n); }

double __hpc_rootn(double x, int n) {
    if (n == 0 || isnan(x) || (x < 0 && !(n & 1))) return NAN;
    double magnitude = exp_of_pair(over(log_as_pair(fabs(x)), widened(n)), 0);
    if (!is_ordinary(x)) magnitude = (x == 0) == (n < 0) ? INF : 0;
    return n & 1 ? copysign(magnitude, x) : magnitude;
}

double __hpc_cbrt(double x) { return __hpc_rootn(x, 3); }
double __hpc_rcbrt(double x) { return __hpc_rootn(x, -3); }

double __hpc_cosh(double x) {
    double half = exp_of_pair(widened(fabs(x)), -1);
    return half + 0.25 / half;
}

double __hpc_sinh(double x) {
    double z = x * x, half = exp_of_pair(widened(fabs(x)), -1);
    double series = fma(x * z, POLYNOMIAL(z, 1 / 6., 1 / 120., 1 / 5040., 1 / 362880., 1 / 39916800.,
        1 / 6227020800., 1 / 1307674368000., 1 / 355687428096000.), x);
    return z < 1 ? series : copysign(half - 0.25 / half, x);
}

double __hpc_tanh(double x) {
    double t = __hpc_expm1(2 * clamped(fabs(x), 0, 20));
    return copysign(t / (t + 2), x);
}

// Past this, a square root of x^2 + 1 or x^2 - 1 is x, and x^2 may overflow.
#define HUGE_ARGUMENT 0x1p60

double __hpc_asinh(double x) {
    double a = fabs(x);
    int huge = a > HUGE_ARGUMENT;
    return copysign(__hpc_log1p(huge ? a : a + a * a / (1 + sqrt(fma(a, a, 1)))) + (huge ? LN2.hi : 0), x);
}

double __hpc_acosh(double x) {
    double t = x - 1;
    int huge = x > HUGE_ARGUMENT;
    return x < 1 ? NAN : __hpc_log1p(huge ? x : t + sqrt(fma(t, t, 2 * t))) + (huge ? LN2.hi : 0);
}

double __hpc_atanh(double x) {
    double a = fabs(x);
    return a > 1 ? NAN : copysign(0.5 * __hpc_log1p(2 * a / (1 - a)), x);
}
