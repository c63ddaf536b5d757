"""Numba code as courses write it. `test_numba.py` runs this file in a process of its own.

With an NVIDIA GPU nothing is rerouted, so the same tests then run against Numba itself.
"""

import asyncio
import ctypes
import enum
import math
import sys

import numpy as np
import pytest

import hpc_magic as hpc
from hpc_magic.emulate.activation import activate

activate()

from cuda import core  # noqa: E402  Before Numba, whose own use of it must go on working.
from numba import cuda, float32, guvectorize, int32, vectorize  # noqa: E402
from numba.cuda import random  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:Grid size|Host array")
emulated = pytest.mark.skipif(hpc.current("cuda").kind != "simulator", reason="Numba itself does not do this")
WEIGHTS = np.array([1, 2, 4], "f4")


@cuda.jit
def twice(x):
    i = cuda.grid(1)
    if i < x.size:
        x[i] *= 2


@cuda.jit
def unguarded(out, source):
    i = cuda.grid(1)
    out[i] = source[i]


def test_the_device_answers_queries(capsys):
    device = cuda.get_current_device()
    assert cuda.is_available() and cuda.detect() and "SUPPORTED" in capsys.readouterr().out
    assert cuda.gpus[0].name == device.name == cuda.select_device(0).name
    assert (device.WARP_SIZE, device.MAX_THREADS_PER_BLOCK) == (32, 1024) and device.compute_capability >= (7, 5)
    free, total = cuda.current_context().get_memory_info()
    assert 0 < free <= total
    with cuda.gpus[0], cuda.defer_cleanup():
        cuda.synchronize()


def test_host_arrays_come_back_and_device_arrays_stay():
    x = np.arange(100, dtype="f4")
    on_device = cuda.to_device(x)
    twice[4, 32](x)
    twice[1, 32](on_device[10:20])
    twice.forall(100)(on_device)
    assert x[99] == 198 and on_device[99] == 198 and on_device.copy_to_host()[10] == 40
    twin = cuda.device_array_like(x)
    twin.copy_to_device(on_device)
    twin[:2] = 7
    assert twin.copy_to_host(x) is x and x[:3].tolist() == [7, 7, 4]


def test_strided_and_fortran_arrays():
    @cuda.jit
    def number(a):
        row, column = cuda.grid(2)
        if row < a.shape[0] and column < a.shape[1]:
            a[row, column] = 10 * row + column

    expected = np.add.outer(10.0 * np.arange(3), np.arange(4))
    number[1, (8, 8)](fortran := np.zeros((3, 4), order="F"))
    wide = cuda.to_device(np.zeros((3, 8)))
    number[1, (8, 8)](wide[:, 1::2])
    assert (fortran == expected).all() and (wide.copy_to_host()[:, 1::2] == expected).all()
    assert not wide.copy_to_host()[:, ::2].any()


def test_pinned_mapped_and_managed_memory_with_streams_and_events():
    # A dtype of its own: after a mapped array, numba-cuda 0.22 takes strided ones of that dtype for contiguous.
    stream, start, stop = cuda.stream(), cuda.event(), cuda.event()
    pinned, plain = cuda.pinned_array(8, "i2"), np.ones(8, "i2")
    shared = [cuda.mapped_array(8, "i2"), cuda.managed_array(8, "i2")]
    for each in (pinned, *shared):
        each[:] = 1
    start.record(stream)
    with stream.auto_synchronize(), cuda.mapped(plain) as mapped:
        on_device = cuda.to_device(pinned, stream)
        for each in (on_device, mapped, *shared):
            twice[1, 8, stream](each)
        on_device.copy_to_host(pinned, stream)
        stop.record(stream)
        stop.synchronize()
    assert [each.tolist() for each in (pinned, plain, *shared)] == [[2] * 8] * 4
    assert cuda.event_elapsed_time(start, stop) > 0


@emulated
def test_a_stream_calls_back():
    async def waited():
        return await stream.async_done()

    stream, calls = cuda.stream(), []
    stream.add_callback(lambda *given: calls.append(given), "mine")
    assert asyncio.run(waited()) is stream and calls == [(stream, 0, "mine")]


def test_shared_local_and_constant_arrays_with_a_device_function():
    @cuda.jit(device=True)
    def dot(a, b):
        return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]

    @cuda.jit
    def smooth(out, x):
        tile, spare = cuda.shared.array(32, float32), cuda.shared.array(0, float32)
        near, t = cuda.local.array(3, float32), cuda.threadIdx.x
        tile[t], spare[t] = x[t], spare.size
        cuda.syncthreads()
        for k in range(3):
            near[k] = tile[(t + k) % 32]
        out[t] = dot(near, cuda.const.array_like(WEIGHTS)) + spare[31 - t]

    x, out = np.arange(32, dtype="f4"), np.zeros(32, "f4")
    smooth[1, 32, 0, 128](out, x)
    assert (out == x + 2 * np.roll(x, -1) + 4 * np.roll(x, -2) + 32).all()
    assert list(smooth.get_shared_mem_per_block().values()) == [128]


def test_atomics_and_warp_operations():
    @cuda.jit
    def gather(counts, largest, votes, x):
        i = cuda.grid(1)
        cuda.atomic.add(counts, x[i] % 4, 1)
        cuda.atomic.max(largest, 0, math.sqrt(x[i]))
        total = x[i]
        for step in (16, 8, 4, 2, 1):
            total += cuda.shfl_down_sync(0xFFFFFFFF, total, step)
        odd = cuda.popc(cuda.ballot_sync(0xFFFFFFFF, x[i] % 2 == 1))
        if cuda.laneid == 0:
            votes[i // 32, 0], votes[i // 32, 1] = total, odd

    counts, largest, votes = np.zeros(4, "i4"), np.zeros(1), np.zeros((2, 2), "i4")
    gather[1, 64](counts, largest, votes, np.arange(1, 65, dtype="i4"))
    assert counts.tolist() == [16] * 4 and largest[0] == 8 and votes.tolist() == [[528, 16], [1552, 16]]


def test_every_kind_of_argument():
    class Mode(enum.IntEnum):
        ON = 3

    @cuda.jit
    def mix(out, z, pair, flag, small, mode, record, records, days):
        out[0] = z * pair[0] + pair[1][1] + flag + small + mode.value + record.b
        records[1].a = record.a
        days[0] = days[1]

    records, out = np.zeros(2, np.dtype([("a", "i2"), ("b", "f8")], align=True)), np.zeros(1, "c16")
    days = np.array(["2020-01-01", "2021-01-01"], "M8[D]")
    given = np.array([(5, 0.5)], records.dtype)[0]
    mix[1, 1](out, 1 + 2j, (2, np.arange(2.0)), True, np.int8(-4), Mode.ON, given, records, on := cuda.to_device(days))
    assert out[0] == 3.5 + 4j and records["a"].tolist() == [0, 5] and on[0] == days[1]


def test_a_signature_converts_numbers():
    @cuda.jit("void(int32[:], int32, float32)")
    def convert(out, whole, real):
        out[0], out[1] = whole, real

    convert[1, 1](out := np.zeros(2, "i4"), 0xFFFFFFFF, 3)
    assert out.tolist() == [-1, 3]
    hpc.kernel(convert)[1, 1](out, 7, np.float32(2))
    assert out.tolist() == [7, 2]


def test_ufuncs_and_reductions():
    @vectorize(["float32(float32, float32)"], target="cuda")
    def add(a, b):
        return a + b

    @guvectorize(["void(float32[:], float32[:])"], "(n)->()", target="cuda")
    def row_sum(row, out):
        out[0] = 0
        for each in row:
            out[0] += each

    x = np.arange(12, dtype="f4").reshape(3, 4)
    assert (add(x, x[:1]) == x + x[:1]).all() and (add(cuda.to_device(x), np.float32(1)).copy_to_host() == x + 1).all()
    assert row_sum(x).tolist() == [6, 22, 38] and add.reduce(x.ravel()) == 66
    assert cuda.reduce(lambda a, b: a + b)(np.arange(1000.0)) == 499500


def test_random_numbers_are_those_of_the_hosts_generator():
    @cuda.jit
    def draw(states, out):
        out[cuda.grid(1)] = random.xoroshiro128p_uniform_float32(states, cuda.grid(1))

    states, out = random.create_xoroshiro128p_states(4, seed=1), np.zeros(4, "f4")
    on_host = states.copy_to_host()
    draw[1, 4](states, out)
    assert out.tolist() == [random.xoroshiro128p_uniform_float32(on_host, i) for i in range(4)]


def test_a_whole_grid_synchronizes():
    @cuda.jit
    def swap(out, x):
        i = cuda.grid(1)
        x[i] = i
        cuda.cg.this_grid().sync()
        out[i] = x[127 - i]

    swap[4, 32](out := np.zeros(128, "i4"), cuda.device_array(128, "i4"))
    assert (out == np.arange(128)[::-1]).all()
    assert next(iter(swap.overloads.values())).max_cooperative_grid_blocks(32) >= 4


def test_linked_cuda_and_half_floats():
    source = cuda.CUSource('extern "C" __device__ int triple(int* result, int x) { *result = 3 * x; return 0; }')
    triple = cuda.declare_device("triple", int32(int32), link=source)

    @cuda.jit
    def use(out, halves):
        out[0] = triple(out[0])
        halves[0] = halves[0] * halves[1]

    use[1, 1](out := np.array([5], "i4"), halves := np.array([1.5, 2], "f2"))
    assert out[0] == 15 and halves[0] == 3


def test_print(capfd):
    @cuda.jit
    def greet(x):
        print("thread", cuda.grid(1), x)

    greet[1, 1](1.5)
    cuda.synchronize()
    if sys.platform != "win32":
        ctypes.CDLL(None).fflush(None)  # A GPU's driver prints through C's buffer.
    assert capfd.readouterr().out == "thread 0 1.500000\n"


def test_a_debug_kernel_raises_its_exception():
    @cuda.jit(debug=True, opt=False)
    def insist(x):
        if x[cuda.grid(1)] < 0:
            raise ValueError("negative")

    with pytest.raises(ValueError, match=r"tid=\[0, 0, 1\].*negative"):
        insist[1, 2](np.array([1, -1]))
    insist[1, 2](np.array([1, 1]))


def test_hpc_kernel_takes_numbas_arrays_in_any_layout():
    on_device = cuda.to_device(np.ones(8, "f4"))
    hpc.kernel(twice)[1, 8](on_device[::2]).wait()
    assert on_device.copy_to_host().tolist() == [2, 1] * 4
    assert hpc.kernel(unguarded)[1, 9].check(on_device, np.ones(9, "f4")).findings[0].line == 4


@emulated
def test_an_overrun_names_the_python_line_and_the_array():
    with pytest.raises(hpc.KernelFault, match=r"unguarded, line 4: thread 5 .* reads source\[5\]") as caught:
        unguarded[1, 8](np.zeros(8), cuda.to_device(np.zeros(5)))
    assert caught.value.line == 4


@emulated
def test_an_overrun_can_be_let_pass(monkeypatch):
    out = np.ones(8)
    with pytest.raises(hpc.KernelFault, match="HPC_MAGIC_KEEP_GOING=1"):
        unguarded[1, 8](out, np.full(5, 2.0))
    monkeypatch.setenv("HPC_MAGIC_KEEP_GOING", "1")
    with pytest.warns(hpc.KernelWarning, match=r"(?s)reads source\[5\].*out\[i\] = source\[i\].*such reads give 0"):
        unguarded[1, 8](out, np.full(5, 2.0))
    assert out.tolist() == [2] * 5 + [0] * 3
    with pytest.raises(hpc.KernelFault):
        hpc.kernel(unguarded)[1, 8](out, np.ones(5)).wait()


def test_any_object_can_lend_device_memory():
    class Lender:
        def __init__(self, interface):
            self.__cuda_array_interface__ = interface

    cupy = pytest.importorskip("cupy")
    numbas, theirs = cuda.to_device(np.ones((2, 4), "f4")), cupy.ones(4, "f4")
    described = numbas[:, 1].__cuda_array_interface__
    assert (described["shape"], described["strides"], described["typestr"]) == ((2,), (16,), "<f4")
    assert described["data"][0] == cupy.asarray(numbas).__cuda_array_interface__["data"][0] + 4
    twice[1, 2](Lender(described))
    cupy.asarray(Lender(described))[0] += 1
    by_pointer = {"shape": (2,), "typestr": "<f4", "data": (theirs.data.ptr + 4, False), "version": 2}
    twice[1, 2](cuda.from_cuda_array_interface(by_pointer, owner=theirs))
    assert numbas.copy_to_host()[:, 1].tolist() == [3, 2] and theirs.get().tolist() == [1, 2, 2, 1]


@emulated
def test_our_buffers_are_device_arrays():
    buffer = hpc.array(np.ones(4, "f4"))
    twice[1, 4](buffer)
    twice.forall(4)(cuda.as_cuda_array(buffer))
    assert buffer.tolist() == [4] * 4


def test_memory_is_shared_with_cupy():
    cupy = pytest.importorskip("cupy")
    theirs, numbas = cupy.ones(4, "f4"), cuda.to_device(np.ones(4, "f4"))
    twice[1, 4](theirs[::2])
    hpc.kernel(twice)[1, 4](theirs).wait()
    cupy.asarray(numbas)[:] += theirs
    assert numbas.copy_to_host().tolist() == [5, 3, 5, 3]


@emulated
def test_what_is_lacking_or_wrong_is_named():
    @cuda.jit("void(float32[:])")
    def typed(x):
        x[0] = 1

    on_device = cuda.to_device(np.zeros(4))
    with pytest.raises(hpc.ArgumentError, match="declared for an array.float32"):
        typed[1, 1](on_device)
    with pytest.raises(hpc.Unsupported, match="get_ipc_handle"):
        on_device.get_ipc_handle()
    with pytest.raises(hpc.Unsupported, match="negative step"):
        twice[1, 4](on_device[::-1])
    for shape in ((0, 32), (1, 2048), (1, 32, 0, 50_000), (1, 32, 128)):
        with pytest.raises(hpc.LaunchError):
            twice[shape](on_device)


@pytest.mark.skipif(not hasattr(core, "Device"), reason="this cuda.core is still `experimental`")
def test_cuda_core():
    code = """template <class T> __global__ void fill(T* x, T value, int n) {
        if (threadIdx.x < n) x[threadIdx.x] = value * FACTOR;
    }"""
    device = core.Device()
    device.set_current()
    stream, options = device.create_stream(), core.ProgramOptions(std="c++17", define_macro=("FACTOR", "3"))
    module = core.Program(code, "c++", options).compile("cubin", name_expressions=["fill<float>"])
    x, config = pytest.importorskip("cupy").zeros(4, "f4"), core.LaunchConfig(grid=1, block=32)
    first, second = (device.allocate(16, stream=stream) for _ in range(2))
    start = stream.record(options={"timing_enabled": True})
    core.launch(stream, config, module.get_kernel("fill<float>"), first, np.float32(2), 4)
    second.copy_from(first, stream=stream)
    copy = core.Program('extern "C" __global__ void copy(float* a, float* b) { a[1] = b[3]; }', "c++").compile("cubin")
    core.launch(stream, config, copy.get_kernel("copy"), x.data.ptr, second.handle)
    end = stream.record(options={"timing_enabled": True})
    end.sync()
    assert x.get().tolist() == [0, 6, 0, 0] and end - start > 0
    assert device.properties.warp_size == 32
    with pytest.raises(TypeError):
        core.launch(stream, config, copy.get_kernel("copy"), np.zeros(4, "f4"), second)


@emulated
def test_fresh_device_memory_holds_zeros():
    fresh = cuda.device_array(8, np.int32)
    twice[1, 8](fresh)
    assert not fresh.copy_to_host().any()
