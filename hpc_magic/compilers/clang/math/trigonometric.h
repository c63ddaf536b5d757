// Sines, cosines, tangents and their inverses.

// quadrant * pi / 2 + rest, with |rest| up to about pi / 4.
typedef struct { int quadrant; pair rest; } angle;

// The bits of 2 / pi, after one word of zeros.
static const uint64 __hpc_two_over_pi[] = {
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
    0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41,
    0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d, 0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab,
};

HELPER uint64 bits_of_two_over_pi(unsigned first) {
    const uint64* word = __hpc_two_over_pi + first / 64;
    return word[0] << first % 64 | word[1] >> 1 >> (63 - first % 64);
}

HELPER uint64 high_product(uint64 a, uint64 b) { return (unsigned __int128)a * b >> 64; }

// Payne and Hanek's reduction: only 192 bits of 2 / pi affect x * 2 / pi modulo 4.
HELPER angle reduced_huge(double x) {
    uint64 mantissa = (bits_of(x) & ((1ULL << 52) - 1)) | 1ULL << 52;
    unsigned first = (bits_of(x) >> 52 & 0x7ff) - 1075 + 62;
    uint64 middle_bits = bits_of_two_over_pi(first + 64);
    uint64 carried = high_product(mantissa, bits_of_two_over_pi(first + 128));
    uint64 middle = mantissa * middle_bits + carried;
    uint64 top = mantissa * bits_of_two_over_pi(first) + high_product(mantissa, middle_bits) + (middle < carried);
    // As a signed number, a fraction past one half already counts back from the next quadrant.
    int64 high = top << 2 | middle >> 62;
    uint64 low = middle << 2;
    pair fraction = plus(exact_sum(high & ~2047LL, high & 2047), widened((low >> 11) * 0x1p-53));
    fraction = plus(fraction, widened((low & 2047) * 0x1p-64));
    pair rest = times(fraction, (pair){HALF_PI.hi * 0x1p-64, HALF_PI.lo * 0x1p-64});
    int quadrant = (top >> 62) + (high < 0);
    return x < 0 ? (angle){-quadrant, negated(rest)} : (angle){quadrant, rest};
}

HELPER int is_huge_angle(double x) { return fabs(x) > 0x1p30 && isfinite(x); }

HELPER angle reduced(double x) {
    if (__builtin_expect(is_huge_angle(x), 0)) return reduced_huge(x);
    double k = rint(x * (1 / HALF_PI.hi));
    pair rest_of_half_pi = {HALF_PI.lo, -0x1.f1976b7ed8fbcp-110};
    return (angle){whole(k), plus(widened(fma(-k, HALF_PI.hi, x)), times(widened(-k), rest_of_half_pi))};
}

HELPER angle reduced_half_turns(double x) {
    double turn = x - 2 * trunc(0.5 * x), k = rint(2 * turn);
    return (angle){whole(k), times(widened(fma(-0.5, k, turn)), PI)};
}

HELPER double small_sine(pair r) {
    double z = r.hi * r.hi;
    double series = POLYNOMIAL(z, -1 / 6., 1 / 120., -1 / 5040., 1 / 362880., -1 / 39916800., 1 / 6227020800.,
        -1 / 1307674368000., 1 / 355687428096000.);
    return r.hi + fma(r.hi * z, series, fma(-0.5 * z, r.lo, r.lo));
}

HELPER double small_cosine(pair r) {
    double z = r.hi * r.hi;
    double series = POLYNOMIAL(z, 1 / 24., -1 / 720., 1 / 40320., -1 / 3628800., 1 / 479001600.,
        -1 / 87178291200., 1 / 20922789888000.);
    pair start = ordered_sum(1, -0.5 * z);
    return start.hi + (start.lo + fma(z * z, series, -r.hi * r.lo));
}

HELPER double sine_in_quadrant(int quadrant, double sine, double cosine) {
    double value = quadrant & 1 ? cosine : sine;
    return quadrant & 2 ? -value : value;
}

HELPER double sine_of(angle a) { return sine_in_quadrant(a.quadrant, small_sine(a.rest), small_cosine(a.rest)); }
HELPER double cosine_of(angle a) { return sine_of((angle){a.quadrant + 1, a.rest}); }

double __hpc_sin(double x) { return x == 0 ? x : sine_of(reduced(x)); }
double __hpc_cos(double x) { return cosine_of(reduced(x)); }

double __hpc_tan(double x) {
    angle a = reduced(x);
    return x == 0 ? x : sine_of(a) / cosine_of(a);
}

double __hpc_sinpi(double x) {
    double sine = sine_of(reduced_half_turns(x));
    return sine == 0 ? copysign(0, x) : sine;
}

// Adding zero makes -0 positive.
double __hpc_cospi(double x) { return cosine_of(reduced_half_turns(x)) + 0.0; }
double __hpc_tanpi(double x) { return __hpc_sinpi(x) / __hpc_cospi(x); }

// For t in [0, 1]: the arctangent of the nearest quarter, plus that of a number below 1/8.
HELPER pair small_arctangent(double t) {
    double quarter = 0.25 * rint(4 * t), u = (t - quarter) / fma(t, quarter, 1), z = u * u;
    pair known = quarter == 0 ? widened(0)
        : quarter == 0.25 ? (pair){0x1.f5b75f92c80ddp-3, 0x1.8ab6e3cf7afbdp-57}
        : quarter == 0.5 ? (pair){0x1.dac670561bb4fp-2, 0x1.a2b7f222f65e2p-56}
        : quarter == 0.75 ? (pair){0x1.4978fa3269ee1p-1, 0x1.2419a87f2a458p-56}
        : (pair){0.25 * PI.hi, 0.25 * PI.lo};
    double tail = u * z * POLYNOMIAL(z, -1 / 3., 1 / 5., -1 / 7., 1 / 9., -1 / 11., 1 / 13., -1 / 15., 1 / 17.);
    return plus(known, (pair){u, tail});
}

double __hpc_atan2(double y, double x) {
    int steep = fabs(y) > fabs(x);
    double smaller = fabs(steep ? x : y), larger = fabs(steep ? y : x);
    pair result = small_arctangent(smaller != larger ? smaller / larger : larger == 0 ? 0 : 1);
    pair start = steep ? HALF_PI : signbit(x) ? PI : widened(0);
    return copysign(plus(start, steep == !signbit(x) ? negated(result) : result).hi, y);
}

double __hpc_atan(double x) { return __hpc_atan2(x, 1); }
double __hpc_asin(double x) { return __hpc_atan2(x, sqrt(fma(-x, x, 1))); }
double __hpc_acos(double x) { return __hpc_atan2(sqrt(fma(-x, x, 1)), x); }
double __hpc_atan2pi(double y, double x) { return __hpc_atan2(y, x) / PI.hi; }
double __hpc_atanpi(double x) { return __hpc_atan(x) / PI.hi; }
double __hpc_asinpi(double x) { return __hpc_asin(x) / PI.hi; }
double __hpc_acospi(double x) { return __hpc_acos(x) / PI.hi; }
