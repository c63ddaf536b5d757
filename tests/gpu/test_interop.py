"""Sharing GPU memory with real torch, CuPy and JAX."""

import os

import numpy as np
import pytest

import hpc_magic as hpc

pytestmark = pytest.mark.gpu
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

SOURCE = """
// Waits before it adds, so that a consumer that is not ordered after it sees the old value.
__global__ void slow_add(const float* x, float* y, long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
    y[threadIdx.x] += x[threadIdx.x];
}
"""
CYCLES = 40_000_000


@pytest.fixture(scope="module")
def slow_add():
    return hpc.compile(SOURCE, "cuda", device="cuda:0").slow_add[1, 64]


def test_torch_tensors_on_a_side_stream(slow_add):
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        x, y = torch.zeros(64, device="cuda"), torch.zeros(64, device="cuda")
        wrapped = hpc.wrap(x)
        torch.cuda._sleep(CYCLES)
        x += 3
        slow_add(wrapped, y, CYCLES)
        assert (y * 2).tolist() == [6] * 64
    assert int(wrapped.handle("cuda:0")) == x.data_ptr()
    with pytest.raises(hpc.ArgumentError, match="contiguous"):
        slow_add(torch.zeros(128, device="cuda")[::2], y, 0)


def test_torch_shares_a_buffer(slow_add):
    torch = pytest.importorskip("torch")
    x, y = hpc.full(64, 2, "f4"), hpc.zeros(64, "f4")
    slow_add(x, y, CYCLES)
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.from_dlpack(y)
        assert tensor.is_cuda and tensor.tolist() == [2] * 64
    tensor += 1
    assert y.numpy()[0] == 3
    tensor += 1
    slow_add.on("cuda:sim")(x, y, 0)
    assert tensor[0].item() == y.numpy()[0] == 6


def test_cpu_tensors_and_other_devices_copy_in_and_back(slow_add):
    torch = pytest.importorskip("torch")
    on_cpu, on_gpu = torch.ones(64), torch.ones(64, device="cuda")
    slow_add(on_gpu, on_cpu, 0)
    slow_add.on("cuda:sim")(on_cpu, on_gpu, 0)
    assert (on_cpu[0].item(), on_gpu[0].item(), hpc.array(on_gpu)[0]) == (2, 3, 3)


def test_cupy_both_ways_on_a_side_stream(slow_add):
    cupy = pytest.importorskip("cupy")
    buffer = hpc.zeros(64, "f4", "cuda:0")
    with cupy.cuda.Stream(non_blocking=True):
        x, y = cupy.full(64, 5, "f4"), cupy.zeros(64, "f4")
        slow_add(x, y, CYCLES)
        assert y.get().tolist() == [5] * 64
        slow_add(y, buffer, CYCLES)
        shared = cupy.asarray(buffer)
        assert shared.get().tolist() == [5] * 64
    assert shared.data.ptr == int(buffer.handle("cuda:0"))


def test_an_array_with_only_the_cuda_array_interface(slow_add):
    cupy = pytest.importorskip("cupy")
    array = cupy.ones(64, "f4")

    class Plain:
        __cuda_array_interface__ = array.__cuda_array_interface__

    slow_add(np.ones(64, "f4"), Plain(), 0)
    assert array.get()[0] == 2


def test_jax_arrays_are_read_only(slow_add):
    jnp = pytest.importorskip("jax.numpy")
    x, y = jnp.full(64, 4, "float32"), hpc.zeros(64, "f4")
    slow_add(x, y, CYCLES)
    assert jnp.from_dlpack(y).sum() == 256
    with pytest.raises(hpc.ArgumentError, match="read-only"):
        slow_add(y, x, 0)
