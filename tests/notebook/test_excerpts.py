"""Pictures of one kernel leave out the others of its cell."""

import numpy as np

import hpc_magic as hpc

SOURCE = """#define LIMIT 4
// About the first.
template <class T>
__global__ void first(T* unrelated) { if (LIMIT) { unrelated[0] = 1; } }
__global__ void before(int* unrelated) { unrelated[0] = 1; }
__device__ int helper(const int* x) { return x[LIMIT]; }
__global__ void wanted(int* x) { x[0] = helper(x); }
__global__ void after(int* unrelated) { unrelated[0] = 1; }
"""


def test_a_report_and_a_trace_show_their_own_kernel_with_its_helpers():
    launch = hpc.compile(SOURCE, "cuda", device="cuda:sim").wanted[1, 1]
    for shown in launch.check(np.zeros(4, "i4")), launch.trace(np.zeros(8, "i4")):
        markup = shown._repr_html_()
        assert "define LIMIT" in markup and "helper" in markup
        assert "unrelated" not in markup and "About the first" not in markup


def test_ptx_opens_on_its_own_kernel():
    markup = hpc.compile(SOURCE, "cuda", device="cuda:sim").wanted.ptx._repr_html_()
    assert markup.index("<b>wanted</b>") < markup.index("before")
