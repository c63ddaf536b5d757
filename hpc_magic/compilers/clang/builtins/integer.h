// Integer functions.

//! integers, lane by lane
T min(T x, T y) { return __builtin_elementwise_min(x, y); }
T max(T x, T y) { return __builtin_elementwise_max(x, y); }
UT abs(T x) { return x > 0 ? (UT)x : -(UT)x; }
UT abs_diff(T x, T y) { return (UT)max(x, y) - (UT)min(x, y); }
T hadd(T x, T y) { return (x >> 1) + (y >> 1) + (x & y & 1); }
T rhadd(T x, T y) { return (x >> 1) + (y >> 1) + ((x | y) & 1); }
T mul_hi(T x, T y) { return (Wide)x * y >> BITS; }
T mad_hi(T x, T y, T z) { return (UT)mul_hi(x, y) + (UT)z; }
T clz(T x) { return __builtin_clzg((UT)x, BITS); }
T popcount(T x) { return __builtin_popcountg((UT)x); }
T rotate(T x, T count) { return __builtin_rotateleftBITS(x, count); }
T sub_sat(T x, T y) {
    T difference;
    return !__builtin_sub_overflow(x, y, &difference) ? difference : y < 0 ? T_MAX : T_MIN;
}
T add_sat(T x, T y) {
    T sum;
    return !__builtin_add_overflow(x, y, &sum) ? sum : y < 0 ? T_MIN : T_MAX;
}
T mad_sat(T x, T y, T z) {
    Wide exact = (Wide)x * y + z;
    return exact < (Wide)T_MIN ? T_MIN : exact > (Wide)T_MAX ? T_MAX : exact;
}

//! char uchar short ushort int uint, lane by lane
Wide upsample(T high, UT low) { return (ulong)high << BITS | low; }

//! int uint, any width
T mul24(T x, T y) { return __builtin_astype(__builtin_astype(x, UT) * __builtin_astype(y, UT), T); }
T mad24(T x, T y, T z) { return mul24(x, y) + z; }

//! integers, vectors
T {min,max}(T x, Lane y) { return NAME(x, (T)y); }

//! integers, any width
T clamp(T x, T low, T high) { return min(max(x, low), high); }

//! integers, vectors
T clamp(T x, Lane low, Lane high) { return clamp(x, (T)low, (T)high); }
