"""PyCUDA's rules. With an NVIDIA GPU and PyCUDA installed, most tests run on the real one too."""

import importlib
from types import SimpleNamespace

import numpy as np
import pytest

import hpc_magic as hpc

pytestmark = pytest.mark.filterwarnings("error::hpc_magic.errors.KernelWarning")
SOURCE = """#include <math.h>
__constant__ float bias;
__global__ void scale(float* x, int n, float a) {
    if (threadIdx.x < n) x[threadIdx.x] = a * x[threadIdx.x] + bias;
}
__global__ void follow(float** rows) { rows[threadIdx.x][0] = uint(7); }"""
FOUR, TWICE, BLOCK = np.int32(4), np.float32(2), (32, 1, 1)
PARTS = "autoinit compiler cumath curandom driver elementwise gpuarray reduction scan"
only_ours = pytest.mark.parametrize("pc", ["stand-in"], indirect=True)


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.gpu)])
def pc(request):
    package = "hpc_magic.emulate.pycuda" if request.param == "stand-in" else pytest.importorskip("pycuda").__name__
    modules = SimpleNamespace(**{name: importlib.import_module(f"{package}.{name}") for name in PARTS.split()})
    modules.autoinit.context.push()  # Other tests make their own contexts current.
    yield modules
    modules.autoinit.context.pop()


@pytest.fixture
def module(pc):
    return pc.compiler.SourceModule(SOURCE)


@pytest.fixture
def scale(module):
    return module.get_function("scale")


def test_raw_memory_and_variables(pc, module, scale):
    host = np.arange(4, dtype="f4")
    memory = pc.driver.mem_alloc(host.nbytes)
    pc.driver.memcpy_htod(memory, host)
    pc.driver.memcpy_htod(module.get_global("bias")[0], np.float32(1))
    scale(memory, FOUR, TWICE, block=BLOCK)
    pc.driver.memset_d32(int(memory) + 12, 0, 1)
    assert pc.driver.from_device_like(memory, host).tolist() == [1, 3, 5, 0]


@only_ours
def test_misused_memory_is_named(pc, scale):
    memory = pc.driver.mem_alloc(16)
    with pytest.raises(hpc.TransferError, match="do not fit"):
        pc.driver.memcpy_htod(memory, np.zeros(4))
    memory.free()
    with pytest.raises(hpc.TransferError, match="freed"):
        scale(memory, FOUR, TWICE, block=BLOCK)


def test_each_way_to_pass_an_array(pc, scale):
    host, array = np.ones(4, "f4"), pc.gpuarray.ones(4, "f4")
    managed = pc.driver.managed_zeros(4, "f4", mem_flags=pc.driver.mem_attach_flags.GLOBAL)
    pinned = pc.driver.pagelocked_empty(4, "f4")
    managed[:] = pinned[:] = 1
    for each in (pc.driver.In(host), pc.driver.InOut(host), array, managed, np.intp(pinned.base.get_device_pointer())):
        scale(each, FOUR, TWICE, block=BLOCK, grid=(1, 1))
    scale.prepare("Pif").prepared_call((1, 1), BLOCK, array.gpudata, 4, 3)
    assert [each[3] for each in (host, managed, pinned, array.get())] == [2, 2, 2, 6]


def test_pointers_inside_data(pc, module):
    rows = [pc.gpuarray.zeros(1, "f4") for _ in range(2)]
    module.get_function("follow")(pc.driver.In(np.array([row.ptr for row in rows], np.uintp)), block=(2, 1, 1))
    assert [row.get()[0] for row in rows] == [7, 7]


def test_a_compiled_image_is_loaded_again(pc):
    x = pc.gpuarray.ones(4, "f4")
    pc.driver.module_from_buffer(pc.compiler.compile(SOURCE)).get_function("scale")(x, FOUR, TWICE, block=BLOCK)
    assert x.get().tolist() == [2] * 4


WHOLE_PROGRAM = """#include <chrono>
#include <stdlib.h>
__constant__ float step;
extern "C" __global__ void count(float* x) { x[threadIdx.x] = step * threadIdx.x; }
int main() { count<<<1, rand()>>>(0); return std::chrono::seconds(1).count(); }"""


def test_a_source_with_host_code(pc):
    module, x = pc.compiler.SourceModule(WHOLE_PROGRAM, no_extern_c=True), pc.gpuarray.zeros(3, "f4")
    pc.driver.memcpy_htod(module.get_global("step")[0], np.float32(2))
    module.get_function("count")(x, block=(3, 1, 1))
    assert x.get().tolist() == [0, 2, 4]
    with pytest.raises(pc.driver.CompileError, match="absent"):
        pc.compiler.SourceModule(WHOLE_PROGRAM.replace("rand()", "absent"), no_extern_c=True)


@only_ours
def test_a_source_with_host_code_is_checked_at_its_lines(pc):
    count = pc.compiler.SourceModule(WHOLE_PROGRAM, no_extern_c=True).get_function("count")
    (finding,) = hpc.kernel(count)[1, 4].check(pc.gpuarray.zeros(3, "f4")).findings
    assert finding.line == 4 and "x[3]" in finding.message


def test_what_pycuda_refuses(pc, scale):
    x = pc.gpuarray.ones(4, "f4")
    for mistake, message in (
        (lambda: scale(x, 4, TWICE, block=BLOCK), "parameter #1"),
        (lambda: scale(x, FOUR, TWICE, block=BLOCK, grid=(4 / 4, 1)), "integers|from this Python object of type float"),
    ):
        with pytest.raises(TypeError, match=message):
            mistake()
    with pytest.raises(NotImplementedError):
        pc.gpuarray.ones((2, 4), "f4") + x
    with pytest.raises(pc.driver.LogicError, match="named symbol not found"):
        pc.compiler.SourceModule(SOURCE, no_extern_c=True).get_function("scale")


@only_ours
def test_mistakes_and_what_is_lacking_are_named(pc, scale):
    x = pc.gpuarray.ones(4, "f4")
    for mistake, kind, message in (
        (lambda: scale(x.get(), FOUR, TWICE, block=BLOCK), TypeError, "needs device memory"),
        (lambda: scale(x, FOUR, TWICE, block=(32,)), TypeError, "three sizes"),
        (lambda: scale(x, FOUR, block=BLOCK), TypeError, "takes 3 arguments"),
        (lambda: x + np.ones(4), TypeError, "on the host"),
        (lambda: np.asarray(x), TypeError, "Implicit conversion"),
        (lambda: pc.gpuarray.ones((2, 4), "f4") + x, NotImplementedError, "broadcast"),
        (lambda: pc.compiler.SourceModule(SOURCE, no_extern_c=True).get_function("scale"), hpc.Error, 'extern "C"'),
        (lambda: pc.driver.Array(), hpc.Unsupported, "pycuda.driver.Array"),
        (lambda: pc.driver.module_from_buffer(b"\x7fELF"), hpc.Unsupported, "compiled elsewhere"),
    ):
        with pytest.raises(kind, match=message):
            mistake()


def test_a_context_is_needed():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hpc_magic.emulate.pycuda.driver.contexts._stack", [])
        with pytest.raises(hpc.Error, match="autoinit"):
            importlib.import_module("hpc_magic.emulate.pycuda.driver").mem_alloc(4)


@only_ours
def test_wrong_types_are_warned_of_and_taken_as_bytes(pc, scale):
    doubles, x = np.ones(2), pc.gpuarray.ones(4, "f4")
    with pytest.warns(hpc.KernelWarning, match="float64 data"):
        scale(pc.driver.to_device(doubles), FOUR, TWICE, block=BLOCK)
    with pytest.warns(hpc.KernelWarning, match="holds float32"):
        pc.driver.memcpy_dtoh(doubles, x.gpudata)
    with pytest.warns(hpc.KernelWarning, match="From `a` on"):
        scale(x, np.int64(4), TWICE, block=BLOCK)
    assert not x.get().any()


@only_ours
def test_faults_and_hpc_kernel(pc, scale):
    with pytest.raises(hpc.KernelFault) as fault:
        scale(pc.gpuarray.ones(3, "f4"), FOUR, TWICE, block=BLOCK)
    assert fault.value.line == 4
    launch = hpc.kernel(scale)[1, 32]
    assert launch.check(pc.gpuarray.ones(3, "f4"), 4, 2).findings
    assert not launch.check(pc.driver.to_device(np.ones(4, "f4")), 4, 2).findings


def test_gpuarray_arithmetic(pc):
    host = np.arange(1, 7, dtype="f4").reshape(2, 3)
    x = pc.gpuarray.to_gpu(host)
    x += 1
    result = np.float32(2) * pc.cumath.sqrt(x) - 1 / x
    np.testing.assert_allclose(result.get(), 2 * np.sqrt(host + 1) - 1 / (host + 1))
    assert result.dtype == (x > 2).dtype == "f4" and x[1, 1:].get().tolist() == [6, 7]
    assert pc.gpuarray.dot(x, x).get() == ((host + 1) ** 2).sum() and pc.gpuarray.max(x).shape == ()
    assert 0.4 < pc.gpuarray.sum(pc.curandom.rand(1000)).get() / 1000 < 0.6
    assert pc.curandom.XORWOWRandomNumberGenerator().gen_normal((2, 2), np.float64).shape == (2, 2)


def test_elementwise_reduction_and_scan(pc):
    host = np.arange(1000, dtype="i4")
    x, y = pc.gpuarray.to_gpu(host), pc.gpuarray.zeros(1000, "i4")
    add = pc.elementwise.ElementwiseKernel("int a, int *x, int *y", "y[i] += a * x[i]")
    add(2, x, y)
    add(1, x, y, slice=slice(1, None, 2))
    assert (y.get() == host * (2 + host % 2)).all()
    assert pc.reduction.ReductionKernel(np.int64, "0", "a + b", "x[i] * x[i]", "int *x")(x).get() == host @ host
    assert (pc.scan.InclusiveScanKernel(np.int32, "a + b")(x, y).get() == host.cumsum()).all()
    assert (pc.scan.ExclusiveScanKernel(np.int32, "a + b", "0")(x).get() == host.cumsum() - host).all()


def test_complex_numbers(pc):
    z = pc.gpuarray.to_gpu(np.array([1j], "c8"))
    pc.elementwise.ElementwiseKernel("pycuda::complex<float> a, pycuda::complex<float> *z", "z[i] *= a")(2j, z)
    assert z.get()[0] == -2


def test_events_and_queries(pc, scale):
    start, end = pc.driver.Event().record(), pc.driver.Event()
    end.record(pc.driver.Stream()).synchronize()
    assert start.time_till(end) == end.time_since(start) >= 0
    device = pc.autoinit.device
    assert device.get_attributes()[pc.driver.device_attribute.MULTIPROCESSOR_COUNT] == device.multiprocessor_count
    assert device.compute_capability() >= (8, 0) and scale.shared_size_bytes == 0
