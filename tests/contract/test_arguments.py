import numpy as np
import pytest
from numpy.testing import assert_array_equal
from portable import basic, build, c_only, cuda_only, opencl_only

import hpc_magic as hpc


@pytest.mark.parametrize("a", [2.0, 2, np.float64(2), np.int8(2), np.array(2.0)])
@pytest.mark.parametrize("n", [32, np.int64(32), 32.0])
def test_numbers_become_the_declared_types(device, scale, a, n):
    x = hpc.full(40, 1, "f4")
    scale(a, x, n)
    scale(a, x, n)
    assert x.numpy().tolist() == [4] * 32 + [1] * 8


@pytest.mark.parametrize(
    ("a", "n", "message"),
    [
        (2.0, 2**40, "n`.*-2147483648 to 2147483647"),
        (2.0, 3.5, "n`.*whole number"),
        (1e300, 32, "a`.*range"),
        ("2", 32, "a`.*real number"),
        (2j, 32, "a`.*real number"),
        (np.ones(1, "f4"), 32, "a`.*one number"),
    ],
)
def test_bad_numbers_are_refused_even_in_a_repeated_launch(device, scale, a, n, message):
    x = hpc.full(32, 1, "f4")
    scale(1.0, x, 32), scale(1.0, x, 32)
    with pytest.raises(hpc.ArgumentError, match=message):
        scale(a, x, n)
    assert (x.numpy() == 1).all()


def test_wrong_counts_and_names_show_the_signature(device, scale):
    x = hpc.zeros(32, "f4")
    scale(1.0, x, 32), scale(1.0, x, 32)
    for args, named in [((2.0, x), {}), ((2.0, x, 32, 1), {}), ((2.0, 5, 32), {}), ((2.0, x, 32), {"m": 1})]:
        with pytest.raises(hpc.ArgumentError, match=r"scale\(.* a, .* x, .* n\)"):
            scale(*args, **named)


def test_arguments_by_name(device, scale, ramp):
    scale(3, n=4, x=ramp)
    assert ramp[:5].tolist() == [0, 3, 6, 9, 4]


@pytest.mark.parametrize("dtype", ["f8", "i8", "i4"])
def test_other_element_types_are_never_reinterpreted(device, scale, dtype):
    for data in np.ones(32, dtype), hpc.full(32, 1, dtype):
        with pytest.raises(hpc.ArgumentError, match=r"astype\(np.float32\)"):
            scale(2, data, 32)


@pytest.mark.parametrize(
    "arrange", [np.transpose, np.asfortranarray, lambda m: m[::2], lambda m: m[::-1], lambda m: m.astype(">f4")]
)
def test_the_kernel_sees_c_order_and_writes_come_back(device, scale, arrange):
    array = arrange(np.arange(24, dtype="f4").reshape(4, 6))
    expected = np.array(array, "f4", order="C")
    expected.reshape(-1)[:7] *= 2
    scale(2, array, 7)
    assert_array_equal(array, expected)


def test_a_result_is_never_lost(device, scale, add, ramp):
    frozen = hpc.array(ramp).numpy()
    for data in frozen, [1.0, 2.0]:
        with pytest.raises(hpc.ArgumentError, match="result would be lost"):
            scale(2, data, 2)
    add([1, 2], ramp, 2)
    add(frozen, ramp, 3)
    assert ramp[:4].tolist() == [1, 4, 4, 3]


def test_shared_memory_is_one_memory_or_refused(device, add, ramp):
    buffer = hpc.array(ramp)
    try:
        add(ramp, ramp, 256)
        add(buffer, buffer, 256)
    except hpc.Unsupported:
        assert device.framework == "wgpu"
        return
    assert ramp[7] == buffer[7] == 14
    try:
        add(ramp[:100], ramp[64:], 32)
    except hpc.Unsupported:
        assert device.framework == "opencl"
    else:
        assert ramp[64 + 7] == 2 * (64 + 7) + 14


def test_nothing_runs_on_nothing(device, language, scale, ramp):
    scale(2, np.empty(0, "f4"), 0)
    scale(2, hpc.empty(0, "f4", device), 0)
    basic("scale", language).over(0)(2, ramp, 256).wait()
    assert ramp[1] == 1


@c_only
def test_the_real_types_are_used(device, language):
    source = """
    typedef float real;
    #define T short
    typedef unsigned long count;
    KERNEL put(GLOBAL real* __restrict__ x, T t, count n, GLOBAL const real y[]) { x[0] = t + n + (y ? y[0] : 0); }
    """
    put, x = build(source, language).put, np.zeros(1, "f4")
    assert [parameter.name for parameter in put.parameters] == ["x", "t", "n", "y"]
    put.over(1)(x, -3, 10, None)
    assert x[0] == 7
    with pytest.raises(hpc.ArgumentError, match="range is 0 to"):
        put.over(1)(x, 1, -1, None)
    with pytest.raises(hpc.ArgumentError, match="-32768 to 32767"):
        put.over(1)(x, 40000, 1, None)


@c_only
def test_structs_and_vectors(device, language):
    source = """
    typedef struct { char id; float mass; int at[2]; } Body;
    KERNEL weigh(GLOBAL Body* all, Body one, float2 v) { all[ID].mass += one.mass + one.at[1] + one.id + v.y; }
    """
    weigh = build(source, language).weigh.over(3)
    fields = [("id", "i1"), ("mass", "f4"), ("at", "i4", 2)]
    bodies = np.zeros(3, np.dtype(fields, align=True))
    weigh(bodies, (1, 20, (0, 300)), (0, 4000))
    weigh(bodies, bodies[0].copy(), np.array([0, 1], "f4"))
    assert bodies["mass"].tolist() == [8643] * 3
    with pytest.raises(hpc.ArgumentError, match="16 bytes, but one element of this dtype is 13"):
        weigh(np.zeros(3, fields), bodies[0], (0, 0))
    with pytest.raises(hpc.ArgumentError, match="differ in type or offset"):
        weigh(np.zeros(3, "f4,f4,f4,f4"), bodies[0], (0, 0))


@c_only
def test_the_size_of_float3(device, language):
    lift = build("KERNEL lift(GLOBAL float3* p) { p[ID].z += 1; }", language).lift.over(4)
    right, wrong = (3, 4) if language == "cuda" else (4, 3)
    points = np.zeros((12, right), "f4")
    lift(points)
    assert points[:5, 2].tolist() == [1, 1, 1, 1, 0]
    with pytest.raises(hpc.ArgumentError, match="12 bytes in CUDA and 16 in OpenCL"):
        lift(np.zeros((12, wrong), "f4"))


@cuda_only
def test_half_bool_and_complex(device):
    source = """#include <cuda_fp16.h>
    __global__ void mix(half h, bool flip, half* out, float2* z) { *out = flip ? __hneg(h) : h; z->y += 1; }"""
    out, z = np.zeros(1, "f2"), np.array([1 + 2j], "c8")
    hpc.compile(source, "cuda").mix[1, 1](1.5, True, out, z)
    assert (out[0], z[0]) == (-1.5, 1 + 3j)


@opencl_only
def test_local_memory(device):
    source = """__kernel void flip(__global int* x, __local int* tile) {
        int i = get_local_id(0);
        tile[i] = x[i];
        barrier(CLK_LOCAL_MEM_FENCE);
        x[i] = tile[7 - i];
    }"""
    flip, x = hpc.compile(source, "opencl").flip[(8,), (8,)], hpc.array(np.arange(8, dtype="i4"))
    for _ in range(3):
        flip(x, hpc.local("i4", 8))
    assert x.numpy().tolist() == [7, 6, 5, 4, 3, 2, 1, 0]
    with pytest.raises(hpc.LaunchError, match="4000000000 bytes"):
        flip(x, hpc.local("i4", 10**9))
    with pytest.raises(hpc.ArgumentError, match="hpc.local"):
        flip(x, x)


@opencl_only
def test_pyopencl_arrays_are_arguments_in_any_context(device, scale, ramp):
    cl, cl_array = pytest.importorskip("pyopencl"), pytest.importorskip("pyopencl.array")
    if device.isolated or device.kind == "simulator" or "/" in device.id:
        with pytest.raises(hpc.Unsupported, match="handle"):
            _ = device.handle
        return
    ours = device.queue().handle
    other_context = cl.Context([device.handle])
    for queue in ours, cl.CommandQueue(other_context):
        array = cl_array.to_device(queue, ramp)
        scale(2, array, 256)
        assert_array_equal(array.get(), 2 * ramp)
    out = np.empty_like(ramp)
    cl.enqueue_copy(ours, out, hpc.array(ramp).handle(device))
    assert_array_equal(out, ramp)
