"""A repeated launch takes the lock by hand, so no interrupt may leave it held."""

import random
import signal

from faulty import interrupt_after

import hpc_magic as hpc
from hpc_magic.core.locking import lock


def test_interrupts_at_random_moments_never_leave_the_lock_held():
    touch = hpc.compile("__global__ void touch(int* x) { x[0] = 1; }", "cuda", device="cuda:sim").touch[1, 1]
    x, delays = hpc.zeros(1, "i4", "cuda:sim"), random.Random(0)
    interrupted = 0
    with interrupt_after(120):
        for _ in range(300):
            x.fill(0)
            touch(x).wait()
            try:
                signal.setitimer(signal.ITIMER_REAL, delays.uniform(1e-5, 5e-4))
                for _ in range(5000):
                    touch(x)
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                interrupted += 1
            assert not lock._is_owned()
    assert interrupted > 200  # Python drops the few that land in a finalizer.
