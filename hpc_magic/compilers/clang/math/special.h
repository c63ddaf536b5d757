// Error functions and gamma functions.
#define TWO_OVER_SQRT_PI 1.1283791670955126

// For |x| <= 1.
HELPER double small_erf(double x) {
    double z = x * x;
    double series = POLYNOMIAL(z, -1 / 3., 1 / (2. * 5), -1 / (6. * 7), 1 / (24. * 9), -1 / (120. * 11),
        1 / (720. * 13), -1 / (5040. * 15), 1 / (40320. * 17), -1 / (362880. * 19), 1 / (3628800. * 21),
        -1 / (39916800. * 23), 1 / (479001600. * 25), -1 / (6227020800. * 27), 1 / (87178291200. * 29),
        -1 / (1307674368000. * 31), 1 / (20922789888000. * 33), -1 / (355687428096000. * 35));
    return x * fma(z * series, TWO_OVER_SQRT_PI, TWO_OVER_SQRT_PI);
}

// e^(x^2) erfc(x) for x >= 0. The polynomial interpolates (1 + 2x) times that at 24 Chebyshev nodes in t.
HELPER double scaled_erfc(double x) {
    double t = x == INF ? 1 : (x - 4) / (x + 4);
    double fitted = POLYNOMIAL(t, 1.2329951186255526, -0.1396211168405625, 0.015379652102610162,
        0.0680970542546862, -0.10103906603585294, 0.09373283499865172, -0.06633036582050367, 0.0371675155318432,
        -0.01619773397992426, 0.005031970032548695, -0.0007577737141838885, -0.00019925700412184815,
        0.0001506231178516207, -2.439811794207995e-05, -1.1225140354449658e-05, 5.707239573693257e-06,
        2.980596055322769e-07, -8.218020654813044e-07, 7.111912428010423e-08, 1.0683442926744586e-07,
        -1.6357383982124768e-08, -1.2544825403855518e-08, 1.5712153638319064e-09, 9.655408225482863e-10);
    return 0.5 * fitted / (0.5 + x);
}

// erfc(|x|). The square comes apart from x, since the exponential magnifies its rounding.
HELPER double erfc_tail(double x, pair square) { return scaled_erfc(fabs(x)) * exp_of_pair(negated(square), 0); }

HELPER double erfc_given_square(double x, pair square) {
    if (fabs(x) < 0.5) return 1 - small_erf(x);
    double tail = erfc_tail(x, square);
    return x < 0 ? 2 - tail : tail;
}

double __hpc_erf(double x) { return fabs(x) < 1 ? small_erf(x) : copysign(1 - erfc_tail(x, exact_product(x, x)), x); }
double __hpc_erfc(double x) { return erfc_given_square(x, exact_product(x, x)); }
double __hpc_normcdf(double x) { return 0.5 * erfc_given_square(-x / SQRT2, exact_product(x, 0.5 * x)); }

double __hpc_erfcx(double x) {
    double positive = scaled_erfc(fabs(x));
    return x == 0 ? 1 : x < 0 ? exp_of_pair(exact_product(x, x), 1) - positive : positive;
}

// The x with erf(x) = p, by Newton's method. `rest` is 1 - |p|, which in the tails is the more exact.
HELPER double inverse_erf(double p, double rest) {
    if (p == 0) return p;
    if (!(rest > 0)) return rest == 0 ? copysign(INF, p) : NAN;
    if (rest > 0.5) {
        double x = p / TWO_OVER_SQRT_PI;
#pragma nounroll
        for (int round = 0; round < 5; round++) x -= (small_erf(x) - p) * __hpc_exp(x * x) / TWO_OVER_SQRT_PI;
        return x;
    }
    // The logarithm of erfc is concave and nearly a parabola, so this converges from any start.
    double x = sqrt(-log_as_pair(rest).hi);
    pair wanted = log_as_pair(rest);
#pragma nounroll
    for (int round = 0; round < 6; round++) {
        double scaled_value = scaled_erfc(x);
        pair excess = plus(log_as_pair(scaled_value), negated(plus(exact_product(x, x), wanted)));
        x = fma(excess.hi, scaled_value / TWO_OVER_SQRT_PI, x);
    }
    return copysign(x, p);
}

double __hpc_erfinv(double x) { return inverse_erf(x, 1 - fabs(x)); }
double __hpc_erfcinv(double x) { return inverse_erf(1 - x, x > 1 ? 2 - x : x); }
double __hpc_normcdfinv(double x) { return 0 - SQRT2 * __hpc_erfcinv(2 * x); }

HELPER int is_gamma_pole(double x) { return x <= 0 && trunc(x) == x; }

int __hpc_gamma_sign(double x) { return is_gamma_pole(x) || isnan(x) ? 0 : x > 0 || is_odd(trunc(x)) ? 1 : -1; }

// Below this, gamma(x) is 1 / x.
#define TINY_ARGUMENT 0x1p-60

// log |gamma(x)| by Stirling's series, after gamma(x + 1) = x gamma(x) has raised the argument to 10.
HELPER pair log_gamma(double x) {
    pair y = widened(fabs(x)), divisor = widened(1);
#pragma nounroll
    for (; y.hi < 10; y = plus(y, widened(1))) divisor = times(divisor, y);
    if (x < 0) divisor = over(times(divisor, PI), exact_product(-x, fabs(__hpc_sinpi(x))));
    double inverse = 1 / y.hi;
    double series = inverse * POLYNOMIAL(inverse * inverse, 1 / 12., -1 / 360., 1 / 1260., -1 / 1680., 1 / 1188.,
        -691 / 360360., 1 / 156., -3617 / 122400., 43867 / 244188.);
    pair half_log_two_pi = {0x1.d67f1c864beb5p-1, -0x1.65b5a1b7ff5dfp-55};
    pair sum = times(plus(y, widened(-0.5)), log_of_pair(y));
    sum = plus(plus(sum, negated(plus(y, log_of_pair(divisor)))), plus(half_log_two_pi, widened(series)));
    return x < 0 ? negated(sum) : sum;
}

double __hpc_tgamma(double x) {
    if (fabs(x) < TINY_ARGUMENT) return 1 / x;
    if (is_gamma_pole(x)) return NAN;
    return x > 172 ? INF : copysign(exp_of_pair(log_gamma(x), 0), __hpc_gamma_sign(x));
}

// Near its roots at 1 and 2, where Stirling's terms cancel. The constants are Euler's, and zeta(2) to zeta(12).
HELPER double log_gamma_near_root(double x) {
    double two = x > 1.5, t = 1 + two - x;
    return t * POLYNOMIAL(t, 0.5772156649015329 - two,
        (1.6449340668482264 - two) / 2, (1.2020569031595942 - two) / 3, (1.0823232337111381 - two) / 4,
        (1.03692775514337 - two) / 5, (1.0173430619844492 - two) / 6, (1.008349277381923 - two) / 7,
        (1.0040773561979444 - two) / 8, (1.0020083928260821 - two) / 9, (1.000994575127818 - two) / 10,
        (1.0004941886041194 - two) / 11, (1.000246086553308 - two) / 12) + 0.0;
}

double __hpc_lgamma(double x) {
    if (is_gamma_pole(x)) return INF;
    if (fabs(fabs(x - 1.5) - 0.5) < 1 / 32.) return log_gamma_near_root(x);
    if (fabs(x) >= TINY_ARGUMENT && x < HUGE_ARGUMENT) return log_gamma(x).hi;
    double logarithm = __hpc_log(fabs(x));
    return x < 1 ? -logarithm : x * (logarithm - 1);
}
