"""Copies between host arrays on several cores, as CPU runtimes do for their own transfers."""

from __future__ import annotations

import os
import threading

from hpc_magic.backend import Bytes

_PIECE_BYTES = 4 << 20
_LEAST_BYTES_A_THREAD = 8 << 20
_MOST_THREADS = min(8, os.cpu_count() or 1)


def is_one_step(data: Bytes) -> bool:
    """Whether `copy` moves this much in one step, which no interrupt can split."""
    return min(_MOST_THREADS, data.size // _LEAST_BYTES_A_THREAD) < 2


def copy(target: Bytes, source: Bytes) -> None:
    """`target[:] = source`. After an interrupt some of it may be done, and no more is."""
    if is_one_step(source):
        target[:] = source
        return
    starts = list(range(0, source.size, _PIECE_BYTES))
    remaining = iter(starts)

    def work() -> None:
        for start in remaining:
            target[start : start + _PIECE_BYTES] = source[start : start + _PIECE_BYTES]

    count = min(_MOST_THREADS, source.size // _LEAST_BYTES_A_THREAD)
    helpers = [threading.Thread(target=work, daemon=True) for _ in range(count - 1)]
    try:
        for helper in helpers:
            helper.start()
        work()
    finally:
        starts.clear()
        for helper in helpers:
            if helper.is_alive():
                helper.join()
