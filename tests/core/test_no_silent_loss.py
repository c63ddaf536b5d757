"""Natural uses that must either work or raise, and never give a wrong value in silence."""

import sys
import threading

import numpy as np
import pytest

import hpc_magic as hpc

SOURCE = """
#define K 1
__constant__ float bias;
__constant__ float factor = K;
__global__ void put(float* x) { x[0] = bias * factor; }
__global__ void two(float* a, float* b) { a[threadIdx.x] += 1; __syncthreads(); b[threadIdx.x] += 10; }
__global__ void rows(float x[][4]) { x[1][threadIdx.x] = 7; }
__global__ void count(int* out) { static int calls = 0; *out = ++calls; }
__global__ void poke(float* x, int i) { x[i] = 1; }
__global__ void slow_poke(volatile float* x, int i) { while (x[0] < 1e7f) x[0] += 1; x[i] = 1; }
"""


@pytest.fixture(scope="module")
def module():
    return hpc.compile(SOURCE, "cuda", device="cuda:sim")


def test_a_row_is_a_view(module):
    matrix = hpc.zeros((2, 4), "f4")
    module.two[1, 4](matrix[0], matrix[1])
    matrix[0][1] = 5
    assert matrix.tolist() == [[1, 5, 1, 1], [10] * 4]


def test_struct_fields_are_checked_like_numbers():
    records = hpc.zeros(2, [("c", "i1"), ("v", "i4", 2)])
    records[0], records["c"] = (1, (2, 3)), 4
    assert (records[0]["c"], records[0]["v"].tolist(), records[1]["c"]) == (4, [2, 3], 4)
    with pytest.raises(ValueError, match="read-only"):
        records[0]["c"] = 9
    for value in (1, (2, 3.7)), np.array([(300, (1, 1))], [("c", "i8"), ("v", "i8", 2)]):
        with pytest.raises(hpc.ArgumentError, match="Cannot store"):
            records[0] = value


def test_a_mask_is_never_dropped():
    masked = np.ma.array([1.0, 2.0], mask=[0, 1])
    for use in hpc.array, hpc.wrap, hpc.zeros(2, "f8").write:
        with pytest.raises(hpc.ArgumentError, match="masked"):
            use(masked)


def test_comparisons_see_the_data():
    zeros = hpc.zeros(3, "i4")
    assert (zeros == 0).all() and (zeros == zeros.copy()).all() and not (zeros != 0).any() and not zeros[:1]
    with pytest.raises(hpc.ArgumentError, match="one element"):
        bool(zeros)


def test_define_shares_the_variables_that_macros_leave_alone(module):
    x, doubled = np.zeros(1, "f4"), module.put.define(K=2)
    assert module.symbol("factor")[0] == 1
    for bias in 5, 6:
        module.symbol("bias").fill(bias)
        doubled[1, 1](x)
        assert x[0] == 2 * bias


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (lambda a: (hpc.wrap(a), a), [11] * 4 + [0] * 4),
        (lambda a: (hpc.wrap(a[:4]), hpc.wrap(a[2:])), [1, 1, 11, 11, 10, 10, 0, 0]),
        (lambda a: (hpc.wrap(a)[:4], hpc.wrap(a)[4:]), [1] * 4 + [10] * 4),
    ],
)
def test_wrapped_arrays_that_overlap_are_one_memory(module, arguments, expected):
    array = np.zeros(8, "f4")
    module.two[1, 4](*arguments(array))
    assert array.tolist() == expected


def test_a_pointer_to_rows_needs_rows_of_that_length(module):
    with pytest.raises(hpc.ArgumentError, match=r"shape \(n, 4\)"):
        module.rows[1, 4](np.zeros((4, 3), "f4"))


def test_bench_restores_a_functions_static_variables(module):
    out, launch = np.zeros(1, "i4"), module["count"][1, 1]
    launch(out)
    launch.timing(bytes=4, flops=0).bench(out)
    launch(out)
    assert out[0] == 2


def test_a_launch_on_a_slice_leaves_the_rest_partial(module):
    x = hpc.zeros(8, "f4")
    with pytest.raises(hpc.KernelFault):
        module.poke[1, 1](x, 100).wait()
    with pytest.warns(hpc.KernelWarning, match="partial"):
        module.poke[1, 1](x[4:], 0).wait()
    assert x.locations["cuda:sim"] == "partial"


def test_a_missing_last_brace_cites_the_last_line():
    with pytest.raises(hpc.CompileError, match="line 2"):
        hpc.compile("__global__ void f() {\n  int x = 1;\n", "cuda")


def test_a_read_that_a_fault_dropped_has_no_result(module):
    x = hpc.zeros(8, "f4", "cuda:sim")
    earlier = x.read(blocking=False)
    x.to("cuda:sim").fill(0), hpc.device("cuda:sim").synchronize()
    with pytest.raises(hpc.KernelFault):
        module.slow_poke[1, 1](x, 100)
        later = x.read(blocking=False)
        later.wait()
    with pytest.raises(hpc.TransferError, match="dropped"):
        later.result()
    assert earlier.result().tolist() == [0] * 8


def test_another_threads_reads_leave_no_old_copy_current(module):
    x, y, launch, stop = hpc.zeros(4, "f4"), hpc.zeros(4, "f4"), module.two[1, 4], threading.Event()

    def monitor():
        while not stop.wait(1e-4):
            x.numpy()

    interval, thread = sys.getswitchinterval(), threading.Thread(target=monitor)
    sys.setswitchinterval(1e-5)
    thread.start()
    try:
        for rounds in range(1, 300):
            for _ in range(5):
                launch(x, y)
            assert x.numpy()[0] == 5 * rounds
    finally:
        stop.set()
        thread.join()
        sys.setswitchinterval(interval)


def test_fields_in_another_order_are_refused_at_any_depth():
    source = "struct V { float x, y; }; struct W { V a; int n; }; __global__ void f(W* w, float2* v) { w->n = 1; }"
    launch, swapped = hpc.compile(source, "cuda").f[1, 1], [("y", "f4"), ("x", "f4")]
    for arguments in (np.zeros(1, [("a", swapped), ("n", "i4")]), None), (None, np.zeros(1, swapped)):
        with pytest.raises(hpc.ArgumentError, match="another order"):
            launch(*arguments)
