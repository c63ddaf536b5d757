"""`hpc.kernel` with nothing rerouted, on the simulator and on any GPU."""

import pickle

import numpy as np
import pytest

import hpc_magic as hpc

pytest.importorskip("numba_cuda", reason="needs the numba extra")
from numba import cuda, float32

pytestmark = pytest.mark.frameworks("cuda")


@cuda.jit(device=True)
def fetch(source, i):
    return source[i]


@cuda.jit(device=True, inline="always")
def store(target, i, value):
    target[i] = value


@cuda.jit
def rotate(out, x, spot):
    tile = cuda.shared.array((4, 8), float32)
    own = cuda.local.array(4, float32)
    i = cuda.grid(1)
    tile[i // 8, i % 8] = fetch(x, i)
    own[spot] = 0
    for k in range(3):
        own[spot] += k
    store(out, i, tile[0, (i + 1) % 8] + own[spot])


@cuda.jit
def scale(a, factor):
    row, column = cuda.grid(2)
    if row < a.shape[0] and column < a.shape[1]:
        a[row, column] *= factor


ROTATE, SCALE = hpc.kernel(rotate), hpc.kernel(scale)


def arrays(count=32):
    return np.zeros(32, "f4"), np.arange(count, dtype="f4")


def test_it_runs_on_buffers_and_on_host_arrays_of_any_layout(device):
    launch, wide = SCALE.over((4, 6), block=(8, 8)), np.ones((4, 6))
    launch(buffer := hpc.array(wide), 2.0)
    launch.on(device)(factor=3.0, a=buffer)
    launch(wide[:, ::2], 5.0)
    launch(wide[1:3].T, 2.0)
    assert isinstance(SCALE, hpc.Kernel) and (buffer.numpy() == 6).all()
    assert wide[:, :2].tolist() == [[5, 1], [10, 2], [10, 2], [5, 1]]
    assert ".entry" in SCALE.ptx and launch.bench(buffer, 1.0).median > 0


def test_an_overrun_is_a_fault_at_the_python_line(device):
    with pytest.raises(hpc.KernelFault, match=r"line 6 \(in fetch, line 3\).* reads x\[30\]") as caught:
        ROTATE[1, 32].guarded()(*arrays(30), 0)
    assert caught.value.line == 6


def test_check_names_pythons_lines_and_arrays():
    race = ROTATE[1, 32].check(*arrays(), 0)
    assert [(each.kind, each.line) for each in race.findings] == [("race", 10)]
    assert "tile[0][1]" in race.findings[0].message
    messages = " ".join(each.message for each in ROTATE[1, 32].check(*arrays(30), 4).findings)
    assert "x[30]" in messages and "own[4]" in messages
    assert "tile" in race._repr_html_()


def test_check_finds_an_index_that_leaves_its_axis():
    @cuda.jit
    def pair(out, a, step):
        i, j = cuda.grid(2)
        out[i, j] = a[i, j + step]
        out[i][j] += a[i, 3:].size

    launch, out, a = hpc.kernel(pair)[1, (3, 3)], np.zeros((4, 3)), np.ones((4, 3))
    assert launch.check(out, a, 0).ok and launch.check(out, a, -3).ok
    (finding,) = launch.check(out, a, 1).findings
    assert (finding.kind, finding.line) == ("out-of-bounds", 4)
    assert "uses the index 3 on an axis of 3 elements, and so reaches a[3]" in finding.message
    assert "index -4 on an axis of 3" in repr(hpc.kernel(pair)[1, (2, 1)].check(out, a, -4))


def test_only_a_written_return_excuses_a_thread_from_a_barrier():
    @cuda.jit
    def wait(x, staying, waiting):
        i = cuda.threadIdx.x
        if i >= staying:
            return
        if i < waiting:
            cuda.syncthreads()
        if x[i] > 0:
            x[i] /= 0.0

    launch, x = hpc.kernel(wait)[1, 64], np.ones(64, "f4")
    assert launch.check(x, 40, 40).ok
    assert [each.line for each in launch.check(x, 40, 3).findings] == [7]
    run = launch.debug(x, 40, 40)
    assert [[each.line for each in run.thread(t)] for t in (0, 50)] == [[2, 3, 4, 6, 7, 8, 9], [2, 3, 4, 5]]


def test_trace_and_predict_find_the_strided_line():
    launch, a = SCALE.over((512, 512), block=(32, 8)).like("t4"), np.ones((512, 512))
    assert launch.sample(2).trace(a, 2.0).lines[5].efficiency < 0.3
    prediction = launch.predict(a, 2.0)
    assert prediction.seconds > 0 and prediction.advice[0].line == 5 and not prediction.occupancy.estimated


def test_debug_steps_through_python():
    run = ROTATE[1, 32].debug(*arrays(), 1)
    steps = run.thread(3)
    assert [each.line for each in steps] == [2, 3, 4, 5, 6, 7, 8, 9, 8, 9, 8, 9, 8, 10]
    assert [each.variables["k"] for each in steps if each.line == 9] == [0, 1, 2]
    last = steps[-1].variables
    assert (last["i"], last["spot"], last["own"][1]) == (3, 1, 3)
    write = run.why("out", 3)
    assert write.line == 10 and write.reads[0].write.line == 6


def test_a_kernel_that_is_still_to_be_written():
    @cuda.jit
    def exercise(x):
        """Your code goes here."""

    exercise_launch = hpc.kernel(exercise)[1, 1]
    exercise_launch(x := np.ones(1))
    assert x[0] == 1 and exercise_launch.check(x).ok


def test_its_source_travels_and_assembles():
    SCALE[1, 1](np.ones((1, 1)), 2.0)
    source = pickle.loads(pickle.dumps(SCALE.module._source))
    assert source.ready.assembled(75, ()).cubin.startswith(b"\x7fELF")


def test_mistakes_are_named():
    with pytest.raises(hpc.ArgumentError, match="@cuda.jit"):
        hpc.kernel(arrays)
    with pytest.raises(hpc.ArgumentError, match="device function"):
        hpc.kernel(fetch)
    with pytest.raises(hpc.ArgumentError, match="missing a required argument: 'factor'"):
        SCALE[1, 1](np.ones((1, 1)))
    with pytest.raises(hpc.ArgumentError, match="Launch or check it first"):
        _ = hpc.kernel(scale).ptx
