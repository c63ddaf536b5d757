"""A repeated launch takes the lock by hand, so no interrupt may leave it held."""

import random
import signal

import pytest
from faulty import interrupt_after

import hpc_magic as hpc
from hpc_magic.core.locking import lock


def test_interrupts_at_random_moments_never_leave_the_lock_held():
    touch = hpc.compile("__global__ void touch(int* x) { x[0] = 1; }", "cuda", device="cuda:sim").touch[1, 1]
    x, delays = hpc.zeros(1, "i4", "cuda:sim"), random.Random(0)
    with interrupt_after(120):
        for _ in range(300):
            x.fill(0)
            touch(x).wait()
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, delays.uniform(1e-5, 5e-4))
                for _ in range(100_000):
                    touch(x)
            assert not lock._is_owned()
