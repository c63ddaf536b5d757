"""Each fault costs one cell of a real ipykernel, on each CPU device."""

import random

import psutil
import pytest
from faulty import PRINTING, SOURCE, eventually, has_ended
from notebook_kernel import NotebookKernel

SET_UP = """
import faulthandler, os, signal, threading, time
x, y, kept = (hpc.array(np.arange(1000, dtype="i4"), device=device) for _ in range(3))
flag = hpc.zeros(1, "i4", device=device)
def worker():
    return device._open_driver._session.transport._worker._process.pid
"""
HUGE_PRIVATE = """
__kernel void hoard(__global int* y, int n) {
    volatile int a[60000000];
    for (int i = 0; i < n; i++) a[i * 50000] = i;
    y[0] = a[(n - 1) * 50000];
}
"""
HUGE_LOCAL = "__kernel void hoard(__global int* y) { volatile __local int a[60000000]; a[y[0]] = 1; y[0] = a[y[1]]; }"


@pytest.fixture(scope="module")
def started(cpu):
    with NotebookKernel() as notebook:
        notebook.ok(f"device = hpc.use({cpu.id!r}).device")
        notebook.ok(f"%%opencl\n{SOURCE}")
        notebook.ok(SET_UP)
        yield notebook


@pytest.fixture
def notebook(started):
    """After each test the next cell works, and the buffers that its launches could not write are whole."""
    yield started
    cell = started.ok("y.fill(0); twice.over(1000)(x, y); assert (y.read() == 2 * kept.read()).all()")
    assert (cell.stdout, cell.stderr) == ("", "")
    assert started.value("(kept.read() == np.arange(1000)).all().item()")


def state(notebook, name):
    return notebook.value(f"{name}.locations[device.id]")


@pytest.mark.parametrize(
    ("launch", "words"),
    [
        ("twice.over(1001)(hpc.zeros(1001, 'i4'), y)", "it accessed y[1000], but y has 1000 elements"),
        ("poke.over(1)(x, y, -1)", "it accessed y[-1], but y has 1000 elements"),
        ("peek.over(1)(x, y, 1_000_000)", "it accessed x[1000000], but x has 1000 elements"),
        ("peek.over(1)(None, y, 2)", "it used a null pointer (address 0x8); `x` got None"),
        ("wild.over(1)(y, 0x1234_5678_0000)", "address 0x123456780000 is in none of its arguments"),
    ],
)
def test_a_bad_access_fails_the_cell_that_launched(notebook, launch, words):
    cell = notebook.run(launch)
    assert cell.error_name == "KernelFault"
    assert f"{launch.partition('.')[0]} failed on opencl:" in cell.error
    assert words in cell.error
    assert (state(notebook, "x"), state(notebook, "y")) == ("current", "partial")
    assert "partial" in notebook.ok("y.read()").stderr


def test_a_huge_private_array(notebook):
    cell = notebook.run(f"hpc.compile({HUGE_PRIVATE!r}, 'opencl').hoard.over(1)(y, 1000)")
    if cell.status == "ok":  # Intel's runtime finds room for it off the stack.
        assert notebook.value("int(y[0])") == 999
    else:
        assert cell.error_name == "KernelFault"
        assert "array that is too big" in cell.error


def test_a_huge_local_array(notebook):
    cell = notebook.run(f"hpc.compile({HUGE_LOCAL!r}, 'opencl').hoard.over(1)(y)")
    assert cell.error_name == "LaunchError", cell.error
    assert "229 MiB" in cell.error or "240000000" in cell.error


@pytest.mark.parametrize("then", ["", "; time.sleep(60)"])
def test_an_interrupt_stops_an_endless_kernel(notebook, then):
    notebook.ok("spin.over(1)(x[1:2].copy(), y)")
    process = psutil.Process(notebook.value("worker()"))
    cell = notebook.run(f"spin.over(1)(flag, y){then}", interrupt_after=0.3, timeout=10)
    assert cell.error_name == "KeyboardInterrupt"
    assert has_ended(process)
    assert (state(notebook, "flag"), state(notebook, "y")) == ("current", "partial")


def test_out_of_memory(notebook):
    cell = notebook.run("many = [hpc.empty(1 << 28, 'u1', device=device) for _ in range(100_000)]")
    assert cell.error_name == "OutOfMemory"
    assert "Cannot allocate 256 MiB on opencl:" in cell.error


def test_a_worker_killed_in_mid_transfer(notebook):
    cell = notebook.run(
        "source, target = hpc.zeros(1 << 20, 'i4', device=device), hpc.zeros(1 << 20, 'i4', device=device)\n"
        "device.synchronize(); os.kill(worker(), signal.SIGSTOP)\n"
        "target.write(source, blocking=False); os.kill(worker(), signal.SIGKILL)"
    )
    assert cell.error_name == "TransferError"
    assert "A copy failed" in cell.error
    assert "SIGKILL" in cell.error
    assert (state(notebook, "source"), state(notebook, "target")) == ("current", "partial")


def test_interrupts_at_random_moments(notebook):
    chance = random.Random(4)
    for _ in range(5):
        work = "while True: y.fill(0); add_one.over(1000)(y); assert (y.numpy() == 1).all(); hpc.array(x).to(device)"
        cell = notebook.run(work, interrupt_after=chance.uniform(0.05, 0.2))
        assert cell.error_name == "KeyboardInterrupt", cell.error


def test_an_interrupt_that_lands_in_a_finalizer_still_stops_the_cell(notebook):
    notebook.ok("class Slow:\n    def __del__(self): time.sleep(5)")
    cell = notebook.run("Slow()\ntime.sleep(60)", interrupt_after=0.3, timeout=20)
    assert cell.error_name == "KeyboardInterrupt"


def test_output_arrives_in_order_before_a_fault(notebook):
    notebook.ok(f"%%opencl\n{PRINTING}")
    cell = notebook.run("for n in range(20): say.over(1)(n)\npoke.over(1)(x, y, 1000)\nsay.over(1)(99)")
    assert cell.stdout == "".join(f"line {n}\n" for n in range(20))
    assert "1 later command was dropped" in cell.error


def test_threads_and_a_fork(notebook):
    notebook.ok(
        "def count(z):\n"
        "    for _ in range(200): add_one.over(8)(z)\n"
        "counts = [hpc.zeros(8, 'i4', device=device) for _ in range(3)]\n"
        "threads = [threading.Thread(target=count, args=(z,)) for z in counts]\n"
        "[each.start() for each in threads], [each.join() for each in threads]\n"
        "assert all((z.read() == 200).all() for z in counts)\n"
        "if (child := os.fork()) == 0:\n"
        "    try:\n"
        "        faulthandler.dump_traceback_later(60, exit=True, file=2)  # A hung child says where.\n"
        "        z = np.zeros(8, 'i4'); add_one.over(8)(z); os._exit(int(z.sum()))\n"
        "    finally:\n"
        "        os._exit(1)\n"
        "assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 8"
    )


def test_a_killed_notebook_takes_its_busy_worker_along_and_leaves_no_file(first_cpu, tmp_path):
    with NotebookKernel(env={"TMPDIR": str(tmp_path)}) as notebook:
        notebook.ok(f"device = hpc.use({first_cpu.id!r}).device\nkernels = hpc.compile({SOURCE!r}, 'opencl')")
        notebook.ok(SET_UP + "kernels.spin.over(1).on(device.queue())(flag, y)")
        worker = psutil.Process(notebook.value("worker()"))
        assert worker.net_connections("all") == []
        psutil.Process(notebook.value("os.getpid()")).kill()
        assert eventually(lambda: has_ended(worker), 2)
    assert list(tmp_path.iterdir()) == []
