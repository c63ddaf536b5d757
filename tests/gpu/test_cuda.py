import numpy as np
import pytest

import hpc_magic as hpc

pytestmark = pytest.mark.gpu

GRID_SYNC = """#include <cooperative_groups.h>
__global__ void rotate(int* x, int* y) {
    x[blockIdx.x] = blockIdx.x;
    cooperative_groups::this_grid().sync();
    y[blockIdx.x] = x[(blockIdx.x + 1) % gridDim.x];
}"""


def test_a_kernel_that_syncs_its_grid_is_launched_cooperatively():
    rotate, y = hpc.compile(GRID_SYNC, "cuda", device="cuda:0").rotate, np.zeros(4, "i4")
    rotate[4, 1](hpc.zeros(4, "i4"), y)
    assert y.tolist() == [1, 2, 3, 0]
    with pytest.raises(hpc.LaunchError, match="fewer blocks"):
        rotate[10**6, 1](hpc.zeros(10**6, "i4"), hpc.zeros(10**6, "i4"))


def test_resources_and_sass():
    source = "__global__ void f(int* x) { __shared__ int t[8]; t[x[0]] = 1; __syncthreads(); x[1] = t[2]; }"
    kernel = hpc.compile(source, "cuda", device="cuda:0").f
    resources = kernel.resources
    assert resources.shared_bytes >= 32 and resources.registers > 0 and resources.occupancy[256] == 1
    assert "STS" in kernel.sass and "line 1" in kernel.sass


def test_raw_handles_work_with_the_bindings():
    driver = pytest.importorskip("cuda.bindings.driver")
    device, buffer = hpc.device("cuda:0"), hpc.zeros(4, "u4")
    (status,) = driver.cuMemsetD32Async(buffer.handle(device), 7, 4, device.default_queue.handle)
    assert status == 0 and buffer.numpy().tolist() == [7] * 4


def test_memory_that_is_short_is_refused():
    device = hpc.device("cuda:0")
    held = hpc.empty(device.memory_free // 2, "u1", device)
    with pytest.raises(hpc.OutOfMemory, match="buffers hold"):
        hpc.empty(held.nbytes + (4 << 30), "u1", device)
    held.free()
    assert hpc.zeros(1, "u1", device)[0] == 0
