"""Work-item functions, memory, atomics and printf: whole kernels on the simulator."""

import numpy as np
import pytest
from clang import harness
from clang.harness import SIM

import hpc_magic as hpc

each_build = pytest.mark.parametrize("options", [(), ("-G",)], ids=["optimised", "debug"])

KERNELS = """
kernel void places(global ulong* out, uint beyond) {
    size_t item = 0;
    for (int d = 2; d >= 0; d--) item = item * get_global_size(d) + get_global_id(d) - get_global_offset(d);
    out += 32 * item;
    for (uint d = 0; d <= beyond; d++) {
        ulong8 all = (ulong8)(get_work_dim(), get_global_size(d), get_global_id(d), get_local_size(d),
                              get_local_id(d), get_num_groups(d), get_group_id(d), get_global_offset(d));
        vstore8(all, d, out);
    }
}

kernel void vectors(global const float* in, constant float* same, global float* out, global half* halves) {
    local float staged[8 * 16 + 1];
    float own[9];
    int i = get_global_id(0);
    vstore3(vload3(i, in + 1), i, out);
    vstore16(vload16(i, same + 1), i, staged + 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    vstore8(vload8(15 - i, staged + 1), 0, own + 1);
    vstore2(vload2(i % 4, own + 1), i, out + 25);
    vstore_half3(vload3(i, in), i, halves);
    vstorea_half3_rtz(vload3(i, in), i, halves + 32);
    vstore_half(0.f, 35 + 4 * i, halves);  // Padding, which a driver may or may not write.
    barrier(CLK_GLOBAL_MEM_FENCE);
    vstore4((float4)(vloada_half3(i, halves + 32), vload_half2(i, halves).y), i, out + 48);
}

kernel void swizzles(global float4* a, global float3* b, volatile global int8* c, int j) {
    a[0].y = a[1].x;
    b[0].z += b[1].y;
    a[2].zx = b[2].yy;
    a[3].wzyx = a[4];
    c[0].hi = c[1].even;
    a[5][j] = a[6][j + 1];
    b[3].yx = (float2)(70, 80);
    a[7] = (float4)(a[7].xx, b[4].zy);
    a[8].xyz = b[5];
}

kernel void copies(global const int2* in, global int2* out, local int2* tile) {
    size_t group = get_group_id(0);
    prefetch(in, 4);
    event_t event = async_work_group_copy(tile, in + 50 * group, 50, 0);
    async_work_group_strided_copy(tile + 50, in, 10, 3, event);
    wait_group_events(1, &event);
    tile[get_local_id(1) * 4 + get_local_id(0)] += tile[59];
    barrier(CLK_LOCAL_MEM_FENCE);
    event = async_work_group_strided_copy(out + group, tile, 60, 2, 0);
    wait_group_events(1, &event);
}

#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#define ALL(prefix, p, x) \\
    prefix##_add(p, x); prefix##_sub(p + 1, x); prefix##_inc(p + 2); prefix##_dec(p + 3); prefix##_min(p + 4, x); \\
    prefix##_max(p + 5, x); prefix##_and(p + 6, x | 5); prefix##_or(p + 7, x & 0xf0); prefix##_xor(p + 8, x); \\
    prefix##_add(p + 10, prefix##_xchg(p + 9, 7));
kernel void atomics(global int* a, global uint* b, global long* c, global ulong* d, global float* f) {
    local int shared[12];
    int i = get_local_id(0), x = (get_global_id(0) - 40) * 1001;
    if (i < 12) shared[i] = 3;
    barrier(CLK_LOCAL_MEM_FENCE);
    ALL(atomic, shared, x) ALL(atomic, b, (uint)x) ALL(atom, c, (long)x << 20) ALL(atom, d, (ulong)x << 20)
    for (uint seen = 0, old; (old = atomic_cmpxchg(b + 11, seen, seen + i)) != seen;) seen = old;
    atomic_xchg(f, 2.5f);
    mem_fence(CLK_GLOBAL_MEM_FENCE); read_mem_fence(CLK_LOCAL_MEM_FENCE); write_mem_fence(CLK_LOCAL_MEM_FENCE);
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i < 12) atomic_add(a + i, shared[i]);
}

typedef struct { char tag; float3 position; short counts[2]; } Particle;
constant int table[] = {5, 7, 11, 13};
inline int looked_up(constant int* from, int i) { return from[i & 3]; }
kernel void inner(global int* out, int value, uchar2 pair) { out[get_global_id(0)] += value + pair.y; }
kernel void outer(global int* out, Particle p, uchar2 pair, char small) {
    inner(out, looked_up(table, get_global_id(0)) + p.tag + p.position.z + p.counts[1] + small, pair);
}
"""


def filled(count, dtype):
    return np.arange(3, count + 3).astype(dtype)


CASES = {
    "places 1-D": ("places", ((6,), (3,), (7,)), lambda: [np.zeros(6 * 32, "u8"), 2]),
    "places 2-D": ("places", ((4, 6), (2, 3), (0, 9)), lambda: [np.zeros(24 * 32, "u8"), 2]),
    "places 3-D": ("places", ((4, 6, 4), (2, 3, 2), (1, 20, 300)), lambda: [np.zeros(96 * 32, "u8"), 2]),
    "vectors": (
        "vectors",
        (8, 8),
        lambda: [filled(129, "f4") / 7, filled(129, "f4"), filled(80, "f4"), filled(64, "f2")],
    ),
    "swizzles": ("swizzles", (1, 1), lambda: [filled(36, "f4"), filled(24, "f4"), filled(16, "i4"), 2]),
    "copies": ("copies", ((8, 3), (4, 3)), lambda: [filled(200, "i4"), filled(240, "i4"), hpc.local("i4", 120)]),
    "atomics": ("atomics", (128, 64), lambda: [filled(12, dtype) for dtype in ("i4", "u4", "i8", "u8", "f4")]),
    "calls": ("outer", (8, 4), lambda: [filled(8, "i4"), (-3, (1, 2, 300), (4, 5000)), (1, 200), -100]),
}


@pytest.fixture(scope="module", params=[(), ("-G",)], ids=["optimised", "debug"])
def ours(request):
    return hpc.compile(KERNELS, "opencl", device=SIM, options=request.param)


@pytest.fixture(scope="module")
def theirs():
    return hpc.compile(KERNELS, "opencl", device=harness.pocl())


@pytest.mark.parametrize("case", CASES)
def test_equals_pocl(case, ours, theirs):
    name, shape, arguments = CASES[case]
    before, from_ours, from_theirs = arguments(), arguments(), arguments()
    ours[name].over(*shape)(*from_ours)
    theirs[name].over(*shape)(*from_theirs)
    np.testing.assert_equal(from_ours, from_theirs)
    assert repr(from_ours) != repr(before)


def test_a_dimension_past_the_third_has_one_item(ours):
    out = np.zeros((4, 8), "u8")
    ours.places.over(1, offset=5)(out, 3)
    assert out[3].tolist() == [1, 1, 0, 1, 0, 1, 0, 0]


@each_build
def test_printf(options, capfd):
    source = r"""
    kernel void say(float4 f, char2 c, ulong2 l) {
        printf("%d%% %s %c %5.2f %ld %#x\n", -1, "caf\xc3\xa9", 'x', f.y, -5000000000L, 255);
        printf("%v4f|%4.1v3hlf|%v2hhd|%v2hhx|%v2lu|%%v2d \\ %d\n", f, f.wzy, c, c, l, 9);
        printf("%v2hld %v2lg\n", (int2)(3, -4), (double2)(0.5, 1e30));
        printf("gave %d\n", printf("plain\n"));
    }"""
    module = hpc.compile(source, "opencl", device=SIM, options=["-w", *options])
    module.say.over(1)((1, 2.5, 3, 4), (-1, 2), (2**64 - 1, 0)).wait()
    module.device.synchronize()
    assert capfd.readouterr().out.splitlines() == [
        "-1% café x  2.50 -5000000000 0xff",
        "1.000000,2.500000,3.000000,4.000000| 4.0, 3.0, 2.5|-1,2|ff,2|18446744073709551615,0|%v2d \\ 9",
        "3,-4 0.5,1e+30",
        "plain",
        "gave 0",
    ]


@each_build
def test_vectors_pass_by_value_to_kernels_and_functions(options):
    types = {f"{lane}{width}": width for lane in ("char", "ushort", "int", "double") for width in (2, 3, 4, 8, 16)}
    helpers = "".join(
        f"__attribute__((noinline)) {name} less_{name}({name} v) {{ return v - v.x; }}\n" for name in types
    )
    stores = (
        f"vstore{width}(convert_int{width}(less_{name}(a{name})), 0, out); out += {width};"
        for name, width in types.items()
    )
    parameters = ", ".join(f"{name} a{name}" for name in types)
    source = f"{helpers} kernel void k(global int* out, {parameters}) {{ {' '.join(stores)} }}"
    out = np.zeros(sum(types.values()), "i4")
    hpc.compile(source, "opencl", device=SIM, options=options).k.over(1)(
        out, *(tuple(range(7, 7 + n)) for n in types.values())
    )
    assert out.tolist() == [lane for width in types.values() for lane in range(width)]


COMPONENTS = """
kernel void k(global float4* v, global float3* w) {
    int i = get_global_id(0);
    local float3 staged[1];
    if (i == 0) v->x = 1, staged->xy = 5;
    if (i == 1) v->wy = (float2)(4, 2), staged->z = 6;
    if (i == 2) v->z = 3;
    barrier(CLK_LOCAL_MEM_FENCE);
    w[i] = staged[0];
}
kernel void lockstep(global float4* v) { int i = get_global_id(0); v[0][i] = i + 1; }"""


def test_a_component_is_accessed_alone():
    module, v = hpc.compile(COMPONENTS, "opencl", device=SIM), np.zeros(4, "f4")
    module.lockstep.over(4)(v)
    assert v.tolist() == [1, 2, 3, 4]
    assert module.k.over(3, block=3).check(hpc.empty(4, "f4"), hpc.empty((3, 4), "f4")).findings == []


def test_kernels_and_variables_may_have_built_in_names():
    source = """
    float mix(float a, float b, float c) { return a + b + c; }
    constant float step = 100;
    kernel void dot(global float* length) {
        float sign = mix(1, 2, 3);
        length[0] = sign + step + smoothstep(0.f, 1.f, 2.f);
    }"""
    out = np.zeros(1, "f4")
    hpc.compile(source, "opencl", device=SIM).dot.over(1)(out)
    assert out[0] == 107


def test_options_take_effect():
    source = """
    kernel void k(global double* out) {
        out[0] = sizeof(0.1); out[1] = exp(out[1]); out[2] = DBL_MAX;
    #ifdef __FAST_RELAXED_MATH__
        out[3] = 1;
    #endif
    }"""
    out = np.array([0, 1.0, 0, 0])
    options = "-cl-single-precision-constant -cl-fast-relaxed-math -cl-mad-enable -cl-std=CL1.2"
    hpc.compile(source, "opencl", device=SIM, options=options).k.over(1)(out)
    np.testing.assert_allclose(out, [4, np.e, np.finfo("f8").max, 1], rtol=1e-15)
