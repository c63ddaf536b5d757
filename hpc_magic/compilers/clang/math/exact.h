// Exponents and remainders, whose results are exact, and hypot.
HELPER int is_ordinary(double x) { return x != 0 && isfinite(x); }
HELPER uint64 normalized_bits(double x) { return bits_of(fabs(x) < 0x1p-1022 ? x * 0x1p54 : x); }

// For finite x but zero.
HELPER int exponent_of(double x) {
    return (int)(normalized_bits(x) >> 52 & 0x7ff) - (fabs(x) < 0x1p-1022 ? 1023 + 54 : 1023);
}
HELPER double mantissa_of(double x) { return from_bits((normalized_bits(x) & ~(0x7ffULL << 52)) | 1023ULL << 52); }

int __hpc_frexp_exponent(double x) { return is_ordinary(x) ? exponent_of(x) + 1 : 0; }
double __hpc_frexp_fraction(double x) { return is_ordinary(x) ? 0.5 * mantissa_of(x) : x; }
int __hpc_ilogb(double x) { return is_ordinary(x) ? exponent_of(x) : x == 0 ? -__INT_MAX__ - 1 : __INT_MAX__; }
double __hpc_logb(double x) { return is_ordinary(x) ? exponent_of(x) : x == 0 ? -INF : fabs(x); }

double __hpc_ldexp(double x, int n) {
    int64 exponent = (int64)n + exponent_of(x);
    return is_ordinary(x) ? scaled(mantissa_of(x), exponent < -1100 ? -1100 : exponent > 1100 ? 1100 : exponent) : x;
}

double __hpc_nextafter(double x, double y) {
    if (isnan(x) || isnan(y)) return NAN;
    if (x == y) return y;
    if (x == 0) return copysign(0x1p-1074, y);
    return from_bits(bits_of(x) + ((x < y) == (x > 0) ? 1 : -1));
}

double __hpc_fmod(double x, double y) {
    double rest = fabs(x), divisor = fabs(y);
    if (!isfinite(x) || !(divisor > 0)) return NAN;
    // Each round takes off up to 50 bits of the quotient, few enough for the fma to be exact.
    while (rest >= divisor) {
        int gap = exponent_of(rest) - exponent_of(divisor) - 50;
        double step = gap > 0 ? scaled(mantissa_of(divisor), exponent_of(divisor) + gap) : divisor;
        rest = fma(-trunc(rest / step), step, rest);
        if (rest < 0) rest += step;
    }
    return copysign(rest, x);
}

typedef struct { double remainder; int quotient; } division;

// The quotient is rounded to even, and keeps its sign and its low seven bits.
HELPER division nearest_division(double x, double y) {
    double divisor = fabs(y), part = __hpc_fmod(fabs(x), 128 * divisor);
    if (isnan(part)) return (division){NAN, 0};
    double rest = __hpc_fmod(part, divisor);
    int quotient = whole(rint((part - rest) / divisor));
    if (rest > divisor - rest || (rest == divisor - rest && quotient & 1)) {
        rest -= divisor;
        quotient = (quotient + 1) & 127;
    }
    return (division){signbit(x) ? -rest : rest, !signbit(x) == !signbit(y) ? quotient : -quotient};
}

double __hpc_remainder(double x, double y) { return nearest_division(x, y).remainder; }
int __hpc_remquo_quotient(double x, double y) { return nearest_division(x, y).quotient; }

double __hpc_hypot(double x, double y) {
    double larger = __builtin_fmax(fabs(x), fabs(y));
    double scale = larger > 0x1p500 ? 0x1p-600 : larger < 0x1p-400 ? 0x1p600 : 1;
    double a = x * scale, b = y * scale;
    return larger == INF ? INF : sqrt(fma(a, a, b * b)) / scale;
}
