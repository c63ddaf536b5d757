"""Recovery on an NVIDIA GPU. Each case has a process of its own, since a fault poisons CUDA for good."""

import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.gpu

SOURCE = """
__global__ void add_one(int* x) { x[threadIdx.x] += 1; }
__global__ void poke(int* x, long long i) { x[i] = 1; }
__global__ void linger(int* x, long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
    x[0] = 1;
}
"""
PRELUDE = """
import signal, time
import numpy as np, pytest, hpc_magic as hpc

gpu = hpc.device("cuda:0", isolate={isolate})
kernels = hpc.compile({source!r}, "cuda", device=gpu)
add_one, poke, linger = kernels.add_one[1, 32], kernels.poke[1, 1], kernels.linger[1, 1]
ramp = np.arange(32, dtype="i4")
only_there, also_here = hpc.array(ramp), hpc.array(ramp).to(gpu)
add_one(only_there).wait()
FEW_SECONDS = 6_000_000_000

def interrupt_a_wait():
    linger(only_there, FEW_SECONDS)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        gpu.synchronize()
    assert time.monotonic() - started < 0.2 + 1

def carries_on_without_what_was_lost():
    assert only_there.locations == dict(host="stale", **{{"cuda:0": "lost"}})
    with pytest.raises(hpc.TransferError, match="lost"):
        only_there.numpy()
    before = also_here.numpy()
    add_one(also_here)
    assert np.array_equal(also_here.numpy(), before + 1)
    assert gpu.isolated
"""


def run(isolate, code):
    script = PRELUDE.format(isolate=isolate, source=SOURCE) + textwrap.dedent(code)
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_after_a_bad_address_the_gpu_carries_on_in_a_worker():
    output = run(
        False,
        """
        for _ in range(2):
            with pytest.raises(hpc.KernelFault) as raised:
                poke(only_there, 1 << 40).wait()
            print(repr(raised.value))
            carries_on_without_what_was_lost()
            only_there.write(ramp)
        """,
    )
    in_process, in_worker = output.splitlines()
    assert all(words in in_process for words in ("poke", ".check(", "need a restart"))
    assert "poke" in in_worker
    assert "need a restart" not in in_worker


def test_the_hint_names_a_template_whose_argument_is_in_a_namespace():
    output = run(
        False,
        """
        source = "namespace ns { struct T; } template <class A> __global__ void far(int* x) { x[1LL << 40] = 1; }"
        far = hpc.compile(source, "cuda", device=gpu).far.of("ns::T")
        with pytest.raises(hpc.KernelFault) as raised:
            far[1, 1](only_there).wait()
        print(raised.value)
        """,
    )
    assert "simulator: far[...].check(" in output


def test_a_launch_that_meets_an_earlier_fault_costs_its_arguments_nothing():
    run(
        False,
        """
        poke(only_there, 1 << 40)
        time.sleep(1)
        with pytest.raises(hpc.KernelFault, match="poke"):
            add_one(also_here)
        assert np.array_equal(also_here.numpy(), ramp)
        carries_on_without_what_was_lost()
        """,
    )


def test_an_interrupt_ends_the_wait_and_leaves_the_kernel_running():
    run(False, "interrupt_a_wait(); assert only_there.numpy()[:2].tolist() == [1, 2]")


def test_in_a_worker_an_interrupt_also_ends_the_kernel():
    run(True, "interrupt_a_wait(); carries_on_without_what_was_lost()")
