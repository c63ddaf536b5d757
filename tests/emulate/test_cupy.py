"""CuPy's rules. With an NVIDIA GPU and CuPy installed, each test of `cp` runs on the real one too."""

import copy
import ctypes
import importlib.util
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest

import hpc_magic as hpc
from hpc_magic.compilers import nvrtc
from hpc_magic.emulate import cupy as ours
from hpc_magic.emulate import cupyx as ours_x

REROUTE = """import hpc_magic.emulate.imports
hpc_magic.use("cuda:sim")
hpc_magic.emulate.imports.reroute()
"""
SCALE = """extern "C" __global__ void scale(float* x, float a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= a;
}"""


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.gpu)])
def cp(request):
    return ours if request.param == "stand-in" else pytest.importorskip("cupy")


def extension(cp, name):
    return importlib.import_module(f"{cp.__name__}x.{name}")


def same(array, expected):
    np.testing.assert_allclose(array.get(), expected, rtol=1e-5, atol=1e-6)


def test_arithmetic_gives_numpys_values_and_dtypes(cp):
    host = np.arange(1, 13, dtype="f4").reshape(3, 4)
    for compute in (
        lambda xp, a: 2 * a + a**2 / 3 - xp.sqrt(a),
        lambda xp, a: np.float32(2) * a @ a.T,
        lambda xp, a: xp.where(a > 4, a, -a).sum(axis=0),
        lambda xp, a: xp.concatenate([a, a[::-1]])[[0, 5], 1:],
        lambda xp, a: a[np.float32(5) < a].astype("i4") // 2,
        lambda xp, a: xp.linalg.solve(a[:, :3] + 9 * xp.eye(3, dtype="f4"), a[:, 3]),
        lambda xp, a: xp.fft.ifft(xp.fft.fft(a.astype("f8"))).real,
        lambda xp, a: xp.mgrid[0:2, 0:3][1] + xp.add.reduce(xp.arange(4)),
        lambda xp, a: xp.apply_along_axis(lambda row: xp.cumsum(row), 1, a),
        lambda xp, a: np.sum(np.sin(a), axis=1),
    ):
        result, expected = compute(cp, cp.asarray(host)), compute(np, host)
        assert isinstance(result, cp.ndarray) and result.dtype == expected.dtype
        np.testing.assert_allclose(result.get(), expected, rtol=1e-4, atol=1e-5)


def test_numbers_come_back_as_arrays_of_no_dimensions(cp):
    x = cp.arange(4.0)
    for result in (x.sum(), x[1], x @ x, cp.allclose(x, x), cp.count_nonzero(x), cp.linalg.norm(x), cp.random.rand()):
        assert isinstance(result, cp.ndarray) and result.shape == ()
    assert (float(x.max()), int(x[2]), x[3].item(), f"{x.mean():.1f}", cp.shape(x)) == (3, 2, 3, "1.5", (4,))
    with pytest.raises(TypeError):
        range(cp.arange(4)[2])


@pytest.mark.parametrize(
    "mistake",
    [
        lambda cp, x: np.asarray(x),
        lambda cp, x: x + np.ones(3),
        lambda cp, x: np.ones(3) * x,
        lambda cp, x: x + [1, 2, 3],
        lambda cp, x: cp.sin(np.ones(3)),
        lambda cp, x: cp.concatenate([x, np.ones(3)]),
        lambda cp, x: cp.mean([1, 2]),
        lambda cp, x: x.__setitem__(slice(None), np.ones(3)),
        lambda cp, x: x.set(np.ones(3, "f4")),
        lambda cp, x: cp.array(["a"]),
        lambda cp, x: cp.insert(x, 0, 1),
        lambda cp, x: cp.convolve(x, [1, 2]),
        lambda cp, x: cp.sum(x, where=x > 0),
        lambda cp, x: x.max(initial=0),
        lambda cp, x: cp.maximum.accumulate(x),
        lambda cp, x: cp.sort(x, kind="quicksort"),
        lambda cp, x: cp.random.choice(5),
    ],
)
def test_host_data_and_what_only_numpy_has_are_refused(cp, mistake):
    with pytest.raises((TypeError, ValueError, AttributeError, NotImplementedError)):
        mistake(cp, cp.ones(3))


def test_a_few_functions_take_host_arrays(cp):
    host = np.ones((2, 2))
    assert cp.allclose(host, cp.ones(2)) and cp.append(cp.ones(1), [1, 2]).size == 3
    for function in (cp.zeros_like, cp.diag, cp.tril, cp.atleast_2d):
        function(host)[...] = 5
    assert (host == 1).all() and isinstance(cp.vstack(host), cp.ndarray) and isinstance(cp.copy(host), np.ndarray)


def test_values_that_numpy_would_give_otherwise(cp):
    tall = cp.full((1_000_000, 2), 201, "f4")
    for mean in (tall.mean(0), cp.average(tall, 0), cp.add.reduce(tall) / 1e6, cp.linalg.norm(tall, axis=0) / 1e3):
        np.testing.assert_allclose(mean.get(), 201, rtol=1e-4)
    np.testing.assert_allclose(cp.cumsum(cp.full(2_000_000, 0.1, "f4")).get()[-1], 200_000, rtol=1e-4)
    assert cp.argsort(cp.array([1, 0] * 20)).tolist() == [*range(1, 40, 2), *range(0, 40, 2)]
    assert cp.unique_values(cp.array([2, 0, 1])).tolist() == [0, 1, 2]
    odd = cp.array([-1, 1e20, np.nan, 300.7], "f4")
    assert odd.astype("u1").tolist() == [0, 255, 0, 44] and odd.astype("i4").tolist() == [-1, 2**31 - 1, 0, 300]
    assert odd.astype("i8").tolist() == [-1, 2**63 - 1, -(2**63), 300] and int(odd[0].astype("u4")) == 0
    assigned = cp.empty(4, "u1")
    assigned[:] = odd
    assert assigned.tolist() == cp.asarray(odd, "u1").tolist() == [0, 255, 0, 44]


def test_flat_and_windows(cp):
    x = cp.zeros((2, 2))
    x.T.flat[1] = 5
    assert x.flat[1:].tolist() == [0, 5, 0] and float(x.ptp()) == 5
    assert cp.lib.stride_tricks.sliding_window_view(cp.arange(3), 2).tolist() == [[0, 1], [1, 2]]


@pytest.mark.skipif(not nvrtc.available(), reason="needs NVRTC")
@pytest.mark.parametrize(
    ("start", "options"), [("#include <math.h>", ()), ("", ("-O3",)), ("__device__ double m = M_PI;", ())]
)
def test_what_only_our_compiler_takes_does_not_pass_in_silence(cp, start, options):
    with warnings.catch_warnings():
        warnings.simplefilter("error", hpc.KernelWarning)
        with pytest.raises((hpc.KernelWarning, cp.cuda.compiler.CompileException), match=r"math\.h|-O3|M_PI"):
            cp.RawKernel(f"{start}\n{SCALE}", "scale", options).compile()


def test_views_share_memory_and_transfers_copy(cp):
    host = np.zeros((2, 3), "f4")
    x = cp.asarray(host)
    column, element = x.T[1], x[0, 0]
    column += 1
    element[...] = 7
    x.get()[:] = 9
    same(x, [[7, 1, 0], [0, 1, 0]])
    assert not host.any() and cp.asarray(x) is x and column.base is x and cp.add(x, 0, out=x) is x
    assert x[1].data.ptr == x.data.ptr + 12
    assert (x.T * 2).flags.c_contiguous and x.T.astype("f8").flags.f_contiguous
    for twin in (copy.deepcopy(x), pickle.loads(pickle.dumps(x)), cp.array(x)):
        twin.fill(0)
    assert x.any() and cp.get_array_module(x) is cp and cp.get_array_module(host) is np


def test_random_numbers_follow_their_seed(cp):
    cp.random.seed(1)
    first = cp.random.rand(1000, dtype=cp.float32)
    cp.random.seed(1)
    assert first.dtype == "f4" and (first == cp.random.rand(1000, dtype=cp.float32)).all()
    assert abs(float(cp.random.default_rng(0).standard_normal(10_000).std()) - 1) < 0.1


def test_raw_kernel_takes_views_pointers_and_python_integers(cp):
    scale, x = cp.RawKernel(SCALE, "scale"), cp.ones(6, "f4")
    with warnings.catch_warnings():
        warnings.simplefilter("error", hpc.KernelWarning)
        scale((1,), (32,), (x[2:], cp.float32(2), 4))
        scale((1,), (32,), (x.data.ptr + 16, cp.float32(3), np.int32(2)))
        scale((1.0,), (32,), (x[0], cp.float32(5), 2))
    same(x, [5, 5, 2, 2, 6, 6])
    assert scale.max_threads_per_block == 1024
    for grid, args in ((1, (x, cp.float32(1), 6)), ((1.5,), (x, cp.float32(1), 6)), ((1,), (x.get(), 1, 6))):
        with pytest.raises(TypeError):
            scale(grid, (32,), args)


@pytest.mark.filterwarnings("ignore::hpc_magic.errors.KernelWarning")
def test_wrong_types_and_strides_are_taken_as_bytes(cp):
    scale, x = cp.RawKernel(SCALE, "scale"), cp.ones(4, "f4")
    scale((1,), (32,), (x[::2], cp.float32(2), 2))
    same(x, [2, 2, 1, 1])
    scale((1,), (32,), (x, 2.0, 4))
    same(x, 0)
    doubles = cp.ones(2)
    scale((1,), (32,), (doubles, cp.float32(2), 4))
    same(doubles, (np.ones(2).view("f4") * 2).view("f8"))


def test_kernels_are_found_by_symbol_or_name_expression(cp):
    code = """__constant__ float bias[2];
    __global__ void plain(float* x) { x[0] = 5; }
    template <class T> __global__ void add(T* x) { x[threadIdx.x] += bias[threadIdx.x]; }"""
    with pytest.raises(cp.cuda.driver.CUDADriverError, match="named symbol not found"):
        cp.RawModule(code=code).get_function("plain")
    module, x = cp.RawModule(code=code, name_expressions=["add<float>", "plain"]), cp.zeros(2, "f4")
    cp.ndarray((2,), "f4", module.get_global("bias"))[...] = cp.array([1, 2])
    module.get_function("plain")((1,), (1,), (x,))
    module.get_function("add<float>")((1,), (2,), (x,))
    same(x, [6, 2])


def test_structs_and_complex_numbers_as_arguments(cp):
    code = """#include <cupy/complex.cuh>
    extern "C" __global__ void f(complex<float>* z, complex<float> w, float2 v) { z[0] = z[0] * w + v.y; }"""
    z, vector = cp.array([1j], "c8"), np.array([1, 2], "f4").view([("x", "f4"), ("y", "f4")])
    with warnings.catch_warnings():
        warnings.simplefilter("error", hpc.KernelWarning)
        cp.RawKernel(code, "f")((1,), (1,), (z, np.complex64(3j), vector))
    same(z, [-1])


def test_elementwise_kernel_broadcasts_and_checks_types(cp):
    squared = cp.ElementwiseKernel("T x, T y", "T z", "z = (x - y) * (x - y)", "squared")
    x, y = cp.arange(6, dtype="f4").reshape(2, 3), cp.arange(3, dtype="f4")
    same(squared(x, y), [[0] * 3, [9] * 3])
    same(squared(cp.arange(3), 1), [1, 0, 1])
    same(squared(y.astype("f2"), 1), [1, 0, 1])
    out = cp.zeros((3, 2), "f4")
    squared(x, y, out.T)
    same(out, [[0, 9]] * 3)
    for mistake in ((x, y.astype("f8")), (x, y.get()), (x,)):
        with pytest.raises(TypeError):
            squared(*mistake)


def test_elementwise_kernel_with_raw_arrays(cp):
    reverse = cp.ElementwiseKernel("raw T x", "raw T y", "y[i] = x[_ind.size() - 1 - i] + x.size()", "reverse")
    same(reverse(cp.arange(6)[::2], size=3), [7, 5, 3])
    with pytest.raises(ValueError, match="undecided"):
        reverse(cp.arange(3))


def test_reduction_kernel_along_axes(cp):
    norm = cp.ReductionKernel("T x", "T y", "x * x", "a + b", "y = sqrt(a)", "0", "norm2")
    host = np.random.default_rng(0).random((3, 700, 2))
    for axis, keepdims in ((None, False), (1, False), ((0, -1), True)):
        result = norm(cp.asarray(host), axis=axis, keepdims=keepdims)
        expected = np.sqrt((host**2).sum(axis, keepdims=keepdims))
        assert result.shape == expected.shape
        same(result, expected)
    same(norm(cp.zeros((2, 0)), axis=1), [0, 0])


def test_fuse_streams_events_and_queries(cp):
    @cp.fuse()
    def fused(x, y):
        return cp.sum(x * y)

    start, end = cp.cuda.Event(), cp.cuda.Event()
    with cp.cuda.Device(0), cp.cuda.Stream() as stream:
        assert cp.cuda.get_current_stream() is stream
        start.record()
        total = fused(cp.ones(3), cp.arange(3.0))
        end.record()
    end.synchronize()
    (later := stream.record()).synchronize()
    assert cp.cuda.get_elapsed_time(end, later) >= 0
    assert float(total) == 3 and cp.cuda.get_elapsed_time(start, end) >= 0
    assert cp.cuda.Device().attributes["WarpSize"] == cp.cuda.runtime.getDeviceProperties(0)["warpSize"] == 32
    times = extension(cp, "profiler").benchmark(cp.sin, (total,), n_repeat=3)
    assert times.gpu_times.shape == (1, 3) and "CPU" in str(times)


def test_the_pool_counts_arrays(cp):
    pool = cp.get_default_memory_pool()
    before, x = pool.used_bytes(), cp.empty(100, "f4")
    assert pool.used_bytes() == before + 512
    del x
    assert pool.used_bytes() == before


def test_scipy_functions(cp):
    ndimage, host = pytest.importorskip("scipy.ndimage"), np.arange(16.0).reshape(4, 4)
    same(extension(cp, "scipy.ndimage").uniform_filter(cp.asarray(host), 3), ndimage.uniform_filter(host, 3))


SAMPLE = """extern "C" __global__ void sample(cudaTextureObject_t image, cudaTextureObject_t row,
                                           cudaSurfaceObject_t to) {
    float blended = tex2D<float2>(image, threadIdx.x + 1.0f, 1.5f).y;
    surf2Dwrite(blended + tex1Dfetch<int>(row, threadIdx.x), to, 4 * threadIdx.x, 0);
}"""


def test_textures_and_surfaces(cp):
    texture, runtime = cp.cuda.texture, cp.cuda.runtime

    def in_array(bits, kind, height, flags=0):
        array = texture.CUDAarray(texture.ChannelFormatDescriptor(*bits, 0, 0, kind), 2, height, flags=flags)
        return array, texture.ResourceDescriptor(runtime.cudaResourceTypeArray, cuArr=array)

    pixels, image = in_array((8, 8), runtime.cudaChannelFormatKindUnsigned, 2)
    pixels.copy_from(np.array([[0, 0, 0, 0], [9, 51, 9, 255]], "u1"))
    results, surface = in_array((32, 0), runtime.cudaChannelFormatKindFloat, 1, runtime.cudaArraySurfaceLoadStore)
    whole = texture.ChannelFormatDescriptor(32, 0, 0, 0, runtime.cudaChannelFormatKindSigned)
    numbers, out = cp.array([10, -20], "i4"), cp.zeros((1, 2), "f4")
    row = texture.ResourceDescriptor(runtime.cudaResourceTypeLinear, arr=numbers, chDesc=whole, sizeInBytes=8)
    border, plain = (runtime.cudaAddressModeBorder,) * 2, texture.TextureDescriptor()
    blending = texture.TextureDescriptor(border, runtime.cudaFilterModeLinear, runtime.cudaReadModeNormalizedFloat)
    kernel, others = cp.RawKernel(SAMPLE, "sample"), (texture.TextureObject(row, plain), texture.SurfaceObject(surface))
    kernel((1,), (2,), (texture.TextureObject(image, blending), *others))
    results.copy_to(out)
    same(out, [[10.6, -19.5]])
    if cp is ours:
        with pytest.raises(hpc.ArgumentError, match="as floats, which its format and readMode do not give"):
            kernel((1,), (2,), (texture.TextureObject(image, plain), *others))


JIT = """import cupy as cp
from cupyx import jit

@jit.rawkernel(device=True)
def root(value):
    return cp.sqrt(value)

@jit.rawkernel()
def total(x, y):
    roots = jit.shared_memory(cp.float32, 4)
    roots[jit.threadIdx.x] = root(x[jit.grid(1)])
    jit.syncthreads()
    jit.atomic_add(y, 0, roots[3 - jit.threadIdx.x])

x, y = cp.arange(8, dtype="f4") ** 2, cp.zeros(1, "f4")
total[2, 4](x, y)
total((1,), (4,), (x, y))
print(y[0], len(total.cached_code) > 100)"""


def test_kernels_written_in_python(cp, tmp_path):
    if cp is ours and not importlib.util.find_spec("numba_cuda"):
        pytest.skip("needs the numba extra")
    (tmp_path / "kernels.py").write_text(REROUTE * (cp is ours) + JIT)
    assert subprocess.check_output([sys.executable, tmp_path / "kernels.py"], text=True) == "34.0 True\n"


@pytest.mark.gpu
def test_the_stand_in_offers_no_name_that_cupy_lacks():
    real = pytest.importorskip("cupy")
    lacking = [name for name in ours.__all__ if not hasattr(real, name)]
    for part in ("linalg", "fft"):
        lacking += [name for name in ours.from_numpy.offered(f"numpy.{part}") if not hasattr(getattr(real, part), name)]
    lacking += [f"ndarray.{name}" for name in dir(ours.ndarray) if name[0] != "_" and not hasattr(real.ndarray, name)]
    assert not lacking, " ".join(lacking)


# The rest is what only the stand-in does.


def test_what_a_kernel_will_misread_is_warned_of():
    scale, x = ours.RawKernel(SCALE, "scale"), ours.ones(4, "f4")
    for args, message in (
        ((x, 2.0, 4), r"float a.*np.float32"),
        ((ours.ones(4), np.float32(1), 4), "got float64 data"),
        ((x[::2], np.float32(1), 2), "not contiguous"),
    ):
        with pytest.warns(hpc.KernelWarning, match=message) as caught:
            scale((1,), (4,), args)
        assert caught[0].filename == __file__


def test_an_overrun_is_a_fault_at_the_users_line():
    with pytest.raises(hpc.KernelFault) as fault:
        ours.RawKernel(SCALE, "scale")((1,), (32,), (ours.ones(4, "f4"), np.float32(2), 5))
    assert fault.value.line == 3
    shift = ours.ElementwiseKernel("raw float32 x", "float32 y", "y = x[i + 1]", "shift")
    with pytest.raises(hpc.KernelFault, match=r"y = x\[i \+ 1\]"):
        shift(ours.ones(4, "f4"), ours.ones(4, "f4"))


def test_arrays_and_kernels_work_with_hpc():
    scale, x = ours.RawKernel(SCALE, "scale"), ours.ones(64, "f4")
    launch = hpc.kernel(scale)[2, 32]
    launch(x, 2, 64)
    same(x, 2)
    assert not launch.check(x, 2, 64).findings and launch.check(x[:60], 2, 64).findings
    assert launch.predict(x, 2, 64) is not None and launch.debug(x, 2, 64) is not None
    launch(x._buffer, 2, 64)
    same(x, 4)
    buffer = hpc.array(np.ones(4, "f4"))
    scale((1,), (4,), (buffer, np.float32(3), 4))
    ours.asarray(buffer)[0] = 0
    assert buffer.tolist() == [0, 3, 3, 3]
    total = ours.ReductionKernel("float32 x", "float32 y", "x", "a + b", "y = a", "0", "total")
    assert not total.hpc_kernel[1, 32].check(x, ours.empty(1, "f4"), 64).findings


def test_what_is_lacking_is_named():
    for owner, name in ((ours, "poly1d"), (ours.cuda.graph, "Graph"), (ours_x.scipy.sparse, "csr_matrix")):
        assert not hasattr(owner, name)
        with pytest.raises(hpc.Unsupported, match=name):
            getattr(owner, name)


def test_a_library_that_follows_an_arrays_address_finds_its_values():
    array = ours.arange(4, dtype="i4")[2:]
    assert ctypes.c_int.from_address(array.__cuda_array_interface__["data"][0]).value == 2
    assert hpc.array(array).tolist() == [2, 3]


def test_the_usual_imports_are_rerouted():
    script = """import cupy as cp, cupy.cuda.runtime, cupy.linalg, cupyx.scipy.signal, pycuda.autoinit
from cupyx.profiler import benchmark
from pycuda import gpuarray
print(cp.asarray(gpuarray.ones(3)).sum())"""
    assert subprocess.check_output([sys.executable, "-c", REROUTE + script], text=True) == "3.0\n"
