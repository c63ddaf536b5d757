// Bits, polynomials, and numbers of twice a double's precision.
#define HELPER static inline __attribute__((always_inline))

typedef long long int64;
typedef unsigned long long uint64;

#define INF __builtin_inf()
#define NAN __builtin_nan("")
#define fma __builtin_fma
#define fabs __builtin_fabs
#define rint __builtin_rint
#define trunc __builtin_trunc
#define sqrt __builtin_sqrt
#define copysign __builtin_copysign
#define signbit __builtin_signbit
#define isnan __builtin_isnan
#define isfinite __builtin_isfinite

HELPER uint64 bits_of(double x) { return (union { double number; uint64 bits; }){.number = x}.bits; }
HELPER double from_bits(uint64 bits) { return (union { double number; uint64 bits; }){.bits = bits}.number; }

// For exponents of normal numbers.
HELPER double power_of_two(int exponent) { return from_bits((uint64)(exponent + 1023) << 52); }

// For x near 1 and |exponent| < 2000. The first product is exact, so a subnormal result is rounded once.
HELPER double scaled(double x, int exponent) {
    int half = exponent >> 1;
    return x * power_of_two(half) * power_of_two(exponent - half);
}

// NaN stays NaN.
HELPER double clamped(double x, double low, double high) { return x < low ? low : x > high ? high : x; }

// A whole number below 2^31 as an int; a cast of NaN would be undefined.
HELPER int whole(double x) { return (int)bits_of(x + 0x1.8p52); }

HELPER int is_odd(double x) { return trunc(x) == x && trunc(0.5 * x) != 0.5 * x; }

HELPER double horner(double x, const double* coefficients, int count) {
    double sum = coefficients[count - 1];
#pragma unroll
    for (int i = count - 2; i >= 0; i--) sum = fma(sum, x, coefficients[i]);
    return sum;
}
// Coefficients rise in degree.
#define POLYNOMIAL(x, ...) horner(x, (const double[]){__VA_ARGS__}, sizeof((double[]){__VA_ARGS__}) / sizeof(double))

typedef struct { double hi, lo; } pair;

#define PI ((pair){0x1.921fb54442d18p+1, 0x1.1a62633145c07p-53})
#define HALF_PI ((pair){0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54})
#define LN2 ((pair){0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56})
#define LN10 ((pair){0x1.26bb1bbb55516p+1, -0x1.f48ad494ea3e9p-53})
#define LOG2E ((pair){0x1.71547652b82fep+0, 0x1.777d0ffda0d24p-56})
#define LOG10E ((pair){0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57})
#define SQRT2 0x1.6a09e667f3bcdp+0

HELPER pair widened(double x) { return (pair){x, 0.0}; }
HELPER pair negated(pair x) { return (pair){-x.hi, -x.lo}; }

// Exact where |large| >= |small|.
HELPER pair ordered_sum(double large, double small) {
    double sum = large + small;
    return (pair){sum, small - (sum - large)};
}

HELPER pair exact_sum(double a, double b) {
    double sum = a + b, from_b = sum - a;
    return (pair){sum, (a - (sum - from_b)) + (b - from_b)};
}

HELPER pair exact_product(double a, double b) { return (pair){a * b, fma(a, b, -(a * b))}; }

HELPER pair plus(pair a, pair b) {
    pair sum = exact_sum(a.hi, b.hi);
    return ordered_sum(sum.hi, sum.lo + (a.lo + b.lo));
}

// `hi` is the plain product, so it is right even where it overflows.
HELPER pair times(pair a, pair b) {
    pair product = exact_product(a.hi, b.hi);
    return (pair){product.hi, fma(a.hi, b.lo, fma(a.lo, b.hi, product.lo))};
}

HELPER pair over(pair a, pair b) {
    double quotient = a.hi / b.hi;
    return (pair){quotient, (fma(-quotient, b.hi, a.hi) + fma(-quotient, b.lo, a.lo)) / b.hi};
}

HELPER double rounded(pair x) { return x.hi + x.lo; }
