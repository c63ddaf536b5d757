"""Kernels that go wrong, and ways to look at workers, for the tests of isolation and of clusters."""

import contextlib
import os
import signal
import time

import numpy as np
import psutil

import hpc_magic as hpc

SOURCE = r"""
__kernel void add_one(__global int* x) { x[get_global_id(0)] += 1; }
__kernel void twice(__global const int* x, __global int* y) { y[get_global_id(0)] = 2 * x[get_global_id(0)]; }
__kernel void poke(__global const int* x, __global int* y, long i) { y[i] = x[0] + 1; }
__kernel void peek(__global const int* x, __global int* y, long i) { y[0] = x[i]; }
__kernel void wild(__global int* y, ulong address) { *(volatile __global int*)address = y[0]; }
__kernel void spin(volatile __global const int* flag, __global int* y) { while (flag[0] == 0) y[0] += 1; }
"""
# Apart, since drivers wait for each kernel of a source that prints.
PRINTING = r"""
__kernel void say(int n) { printf("line %d\n", n); }
__kernel void shout(int n) { for (int i = 0; i < n; i++) printf("a line that is some fifty characters long: %d\n", i); }
"""


class Bench:
    """The kernels above, on one device."""

    def __init__(self, device):
        self.device = device
        self.kernels = hpc.compile(SOURCE, "opencl", device=device)

    def ramp(self, count=1000):
        """0, 1, 2, ..., on the device only."""
        return hpc.array(np.arange(count, dtype="i4"), device=self.device)

    def one(self, name):
        return self.kernels[name].over(1)

    def works(self):
        x = self.ramp(64)
        self.kernels.add_one.over(64)(x)
        return np.array_equal(x.read(), np.arange(1, 65))

    def worker(self):
        """The process of a local device's worker."""
        assert self.works()
        return psutil.Process(self.device._open_driver._session.transport._worker._process.pid)

    def shared_bytes(self):
        """What the system has really given to a local device's shared memory."""
        return os.fstat(self.device._open_driver._session.transport.arena.token).st_blocks * 512


def is_whole(buffer):
    """Whether a ramp is current, and still a ramp."""
    states = set(buffer.locations.values())
    return "current" in states and "partial" not in states and np.array_equal(buffer.read(), np.arange(buffer.size))


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def eventually(condition, seconds=10):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


@contextlib.contextmanager
def interrupt_after(seconds):
    """Raise KeyboardInterrupt from a real signal. It borrows the timer that pytest-timeout uses."""
    handler = signal.signal(signal.SIGALRM, signal.default_int_handler)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)
