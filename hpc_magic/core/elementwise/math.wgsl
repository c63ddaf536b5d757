// IEEE 754 arithmetic and C's math library for the float type $T, whose bits are a $U. WGSL's own functions have
// no 64-bit form, loose error bounds, or open edge cases. Declarations are apart by blank lines, and only the used
// ones are compiled.

// Hides a value from the optimiser, which would fuse and reorder operations.
fn keep_$T(a: $T) -> $T { return from_bits_$T(bitcast<$U>(a)); }

// Hides that it is the same as another, or x - x would be 0 and x / x would be 1, whatever x is.
fn apart_$T(a: $T) -> $T { return bitcast<$T>(bitcast<$U>(a) | $U(other_zero)); }

fn from_bits_$T(bits: $U) -> $T { return bitcast<$T>(bits | $U(unseen_zero)); }

fn magnitude_$T(a: $T) -> $U { return bitcast<$U>(a) & ~$SIGN; }

fn is_negative_$T(a: $T) -> bool { return bitcast<$U>(a) >= $SIGN; }

fn fabs_$T(a: $T) -> $T { return from_bits_$T(magnitude_$T(a)); }

fn copysign_$T(a: $T, b: $T) -> $T { return from_bits_$T(magnitude_$T(a) | (bitcast<$U>(b) & $SIGN)); }

fn isnan_$T(a: $T) -> bool { return magnitude_$T(a) > $INF; }

fn isinf_$T(a: $T) -> bool { return magnitude_$T(a) == $INF; }

// An integer that sorts as the float does, with both zeros alike.
fn rank_$T(a: $T) -> $U { return select($SIGN + magnitude_$T(a), $SIGN - magnitude_$T(a), is_negative_$T(a)); }

fn less_$T(a: $T, b: $T) -> bool { return !isnan_$T(a) & !isnan_$T(b) & (rank_$T(a) < rank_$T(b)); }

fn at_most_$T(a: $T, b: $T) -> bool { return !isnan_$T(a) & !isnan_$T(b) & (rank_$T(a) <= rank_$T(b)); }

fn equal_$T(a: $T, b: $T) -> bool { return !isnan_$T(a) & (rank_$T(a) == rank_$T(b)); }

fn add_$T(a: $T, b: $T) -> $T { return keep_$T(a + b); }

fn sub_$T(a: $T, b: $T) -> $T { return keep_$T(a - apart_$T(b)); }

fn mul_$T(a: $T, b: $T) -> $T { return keep_$T(a * b); }

// $W is the widest float that the adapter has. Through it, the result is the correctly rounded one.
fn div_$T(a: $T, b: $T) -> $T { return keep_$T($T(keep_$W(keep_$W($W(a)) / apart_$W($W(b))))); }

fn sqrt_$T(a: $T) -> $T {
    if less_$T(a, 0) { return from_bits_$T($NAN); }
    if magnitude_$T(a) == 0 || magnitude_$T(a) >= $INF { return a; }
    return keep_$T($T(keep_$W(sqrt(keep_$W($W(a))))));
}

fn exponent_$T(a: $T) -> i32 { return i32(magnitude_$T(a) >> $FRACTION) - $BIAS; }

fn power_of_two_$T(n: i32) -> $T { return from_bits_$T($U(n + $BIAS) << $FRACTION); }

fn trunc_$T(a: $T) -> $T {
    let e = exponent_$T(a);
    if e >= $FRACTION { return a; }
    return from_bits_$T(bitcast<$U>(a) & select(~($MANTISSA >> u32(e)), $SIGN, e < 0));
}

fn floor_$T(a: $T) -> $T { return select(trunc_$T(a), sub_$T(trunc_$T(a), 1), less_$T(a, trunc_$T(a))); }

fn ceil_$T(a: $T) -> $T { return select(trunc_$T(a), add_$T(trunc_$T(a), 1), less_$T(trunc_$T(a), a)); }

fn rint_$T(a: $T) -> $T {
    let big = power_of_two_$T($FRACTION);
    return select(copysign_$T(sub_$T(add_$T(fabs_$T(a), big), big), a), a, exponent_$T(a) >= $FRACTION);
}

// Long division, in which every subtraction is exact.
fn fmod_$T(a: $T, b: $T) -> $T {
    if magnitude_$T(a) >= $INF || isnan_$T(b) || magnitude_$T(b) <= $MANTISSA { return from_bits_$T($NAN); }
    var rest = fabs_$T(a);
    for (var shift = exponent_$T(a) - exponent_$T(b); shift >= 0; shift--) {
        let step = from_bits_$T(magnitude_$T(b) + ($U(shift) << $FRACTION));
        rest = select(rest, sub_$T(rest, step), at_most_$T(step, rest));
    }
    return copysign_$T(rest, a);
}

// For |r| up to ln(2) / 2.
fn expm1_near_zero_$T(r: $T) -> $T { return add_$T(r, mul_$T(r * r, $EXP_SERIES)); }

fn exp_$T(a: $T) -> $T {
    if isnan_$T(a) { return a; }
    if less_$T($EXP_LIMIT, fabs_$T(a)) { return select(from_bits_$T($INF), 0, is_negative_$T(a)); }
    let k = rint_$T(a * $LOG2_E);
    let r = sub_$T(sub_$T(a, k * $LN2_HIGH), k * $LN2_LOW);
    // In two steps, since 2^k alone may not fit.
    let half = i32(k) / 2;
    return mul_$T(mul_$T(add_$T(expm1_near_zero_$T(r), 1), power_of_two_$T(half)), power_of_two_$T(i32(k) - half));
}

fn log_$T(a: $T) -> $T {
    if magnitude_$T(a) == 0 { return from_bits_$T($INF | $SIGN); }
    if is_negative_$T(a) { return from_bits_$T($NAN); }
    if magnitude_$T(a) >= $INF { return a; }
    // A subnormal's bits count multiples of the smallest one.
    let is_subnormal = magnitude_$T(a) <= $MANTISSA;
    let normal = select(a, keep_$T($T(magnitude_$T(a))), is_subnormal);
    var e = exponent_$T(normal) - select(0, $BIAS + $FRACTION - 1, is_subnormal);
    var m = from_bits_$T((bitcast<$U>(normal) & $MANTISSA) | $ONE);
    if m > $SQRT_2 { m *= 0.5; e++; }
    // log(1 + f) = 2 atanh(s), arranged so that the rounding of s hardly matters.
    let f = sub_$T(m, 1);
    let s = keep_$T(f / (2 + f));
    let r = s * s;
    let correction = keep_$T(s * (f - r * $LOG_SERIES) - $T(e) * $LN2_LOW);
    return add_$T(mul_$T($T(e), $LN2_HIGH), sub_$T(f, correction));
}

fn tanh_$T(a: $T) -> $T {
    if isnan_$T(a) || less_$T(fabs_$T(a), 1e-9) { return a; }
    if less_$T(20, fabs_$T(a)) { return copysign_$T(1, a); }
    let twice = fabs_$T(a) * 2;
    let t = select(sub_$T(exp_$T(twice), 1), expm1_near_zero_$T(twice), twice < 0.34);
    return copysign_$T(div_$T(t, add_$T(t, 2)), a);
}

struct Angle_$T { quadrant: u32, rest: $T }

// Payne and Hanek's reduction of |a|, in limbs of 16 bits: of |a| * 2 / pi, only the last two whole bits and the
// fraction matter, and those come from a short window of the bits of 2 / pi.
fn reduce_$T(a: $T) -> Angle_$T {
    if less_$T(fabs_$T(a), 0.785) { return Angle_$T(0, fabs_$T(a)); }
    let mantissa = (bitcast<$U>(a) & $MANTISSA) | ($MANTISSA + 1);
    let first_bit = u32(exponent_$T(a) - $FRACTION - 2 + $TABLE_PADDING);
    var table = $TWO_OVER_PI;
    var product: array<u32, $LIMBS>;
    for (var j = 0u; j < $LIMBS; j++) {
        let at = first_bit / 16 + $LIMBS - 1 - j;
        let limb = (((table[at] << 16) | table[at + 1]) >> (16 - first_bit % 16)) & 0xffff;
        var carry = 0u;
        for (var i = 0u; i + j < $LIMBS; i++) {
            let digit = select(0u, u32(mantissa >> (i * 16 % $BITS)) & 0xffff, i * 16 < $BITS);
            let sum = product[i + j] + digit * limb + carry;
            product[i + j] = sum & 0xffff;
            carry = sum >> 16;
        }
    }
    // From half a quadrant on, it is measured back from the next one.
    let top = product[$LIMBS - 1];
    let flip = select(0u, 0xffff, (top & 0x2000) != 0);
    var fraction = $T(0);
    for (var j = 0u; j < $LIMBS - 1; j++) { fraction = keep_$T((fraction + $T(product[j] ^ flip)) * 0x1p-16); }
    let rest = keep_$T(fraction + $T((top ^ flip) & 0x3fff)) * ($HALF_PI * 0x1p-14);
    return Angle_$T((top + 0x2000) >> 14, select(rest, -rest, flip != 0));
}

fn sine_$T(quadrant: u32, x: $T) -> $T {
    let r = x * x;
    let value = select(add_$T(x, keep_$T(x * r * $SIN_SERIES)), add_$T(1, keep_$T(r * $COS_SERIES)), quadrant % 2 == 1);
    return select(value, -value, quadrant % 4 >= 2);
}

fn sin_$T(a: $T) -> $T {
    if magnitude_$T(a) >= $INF { return from_bits_$T($NAN); }
    if less_$T(fabs_$T(a), 1e-9) { return a; }
    let angle = reduce_$T(a);
    return sine_$T(angle.quadrant + select(0u, 2u, is_negative_$T(a)), angle.rest);
}

fn cos_$T(a: $T) -> $T {
    if magnitude_$T(a) >= $INF { return from_bits_$T($NAN); }
    let angle = reduce_$T(a);
    return sine_$T(angle.quadrant + 1, angle.rest);
}

fn tan_$T(a: $T) -> $T {
    if magnitude_$T(a) >= $INF { return from_bits_$T($NAN); }
    if less_$T(fabs_$T(a), 1e-9) { return a; }
    let angle = reduce_$T(a);
    let sine = sine_$T(angle.quadrant + select(0u, 2u, is_negative_$T(a)), angle.rest);
    return div_$T(sine, sine_$T(angle.quadrant + 1, angle.rest));
}

// For a finite base above zero. Small whole powers are multiplied out, so that 2 ** 3 is exactly 8.
fn positive_pow_$T(base: $T, b: $T) -> $T {
    if !equal_$T(trunc_$T(b), b) || less_$T(64, fabs_$T(b)) { return exp_$T(mul_$T(b, log_$T(base))); }
    var product = $T(1);
    var square = base;
    for (var n = u32(abs(b)); n != 0; n /= 2) {
        product = select(product, mul_$T(product, square), n % 2 == 1);
        square = mul_$T(square, square);
    }
    return select(product, div_$T(1, product), is_negative_$T(b));
}

fn pow_$T(a: $T, b: $T) -> $T {
    if magnitude_$T(b) == 0 || equal_$T(a, 1) { return 1; }
    if isnan_$T(a) || isnan_$T(b) { return from_bits_$T($NAN); }
    let is_whole = equal_$T(trunc_$T(b), b);
    let is_odd = is_whole && !equal_$T(trunc_$T(b * 0.5), b * 0.5);
    var size = $T(1);
    if magnitude_$T(a) == 0 || isinf_$T(a) || (isinf_$T(b) && magnitude_$T(a) != $ONE) {
        size = select(from_bits_$T($INF), 0, (magnitude_$T(a) < $ONE) != is_negative_$T(b));
    } else if is_negative_$T(a) && !is_whole {
        return from_bits_$T($NAN);
    } else if magnitude_$T(a) != $ONE {
        size = keep_$T($T(positive_pow_$W($W(fabs_$T(a)), $W(b))));
    }
    return select(size, copysign_$T(size, a), is_odd);
}
