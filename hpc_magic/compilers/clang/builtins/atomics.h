// Atomics: atomic_* of the core language, and atom_* of the 32-bit and 64-bit extensions.

//! int uint long ulong, scalar
T atom_add(volatile SHARABLE T* p, T value) { return __atomic_fetch_add(p, value, __ATOMIC_RELAXED); }
T atom_sub(volatile SHARABLE T* p, T value) { return __atomic_fetch_sub(p, value, __ATOMIC_RELAXED); }
T atom_{min,max,and,or,xor}(volatile SHARABLE T* p, T value) { return __atomic_fetch_NAME(p, value, __ATOMIC_RELAXED); }
T atom_xchg(volatile SHARABLE T* p, T value) { return __atomic_exchange_n(p, value, __ATOMIC_RELAXED); }
T atom_inc(volatile SHARABLE T* p) { return atom_add(p, (T)1); }
T atom_dec(volatile SHARABLE T* p) { return atom_add(p, (T)-1); }
T atom_cmpxchg(volatile SHARABLE T* p, T expected, T value) {
    __atomic_compare_exchange_n(p, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return expected;
}

//! int uint, scalar
T atomic_{add,sub,min,max,and,or,xor,xchg}(volatile SHARABLE T* p, T value) { return atom_NAME(p, value); }
T atomic_{inc,dec}(volatile SHARABLE T* p) { return atom_NAME(p); }
T atomic_cmpxchg(volatile SHARABLE T* p, T expected, T value) { return atom_cmpxchg(p, expected, value); }

//! float, scalar
T atomic_xchg(volatile SHARABLE T* p, T value) {
    return __builtin_astype(atom_xchg((volatile SHARABLE int*)p, __builtin_astype(value, int)), T);
}
