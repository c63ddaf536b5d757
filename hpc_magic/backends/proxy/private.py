"""A disposable worker that runs whole functions, for work that may crash or hang."""

from __future__ import annotations

import pickle
import time
from collections.abc import Callable
from typing import Any

from hpc_magic.backends.proxy.protocol import Report, WorkerDied, WorkerTimeout
from hpc_magic.backends.proxy.transport import Transport

_TICK = 0.05


class PrivateWorker:
    """Used by one thread at a time. After a call has ended its process, the next starts another."""

    def __init__(self, transport: Transport, device_id: str = "") -> None:
        self.device_id = device_id
        """What the device is called inside the worker."""
        self._transport = transport
        self._number = 0
        self._answer: Report = ("value", 0, None)
        self._is_started = self._is_ready = self._is_closed = False
        self._start()

    def call(self, function: Callable[..., Any], /, *arguments: Any, timeout: float | None = None) -> Any:
        """Run an importable function in the worker, and return its result or raise its error.

        Raises `WorkerTimeout`, `WorkerDied` or `EngineLost`. The time that a worker takes to start is not counted.
        """
        return pickle.loads(self.run(pickle.dumps((function, arguments), 5), timeout))

    def run(self, job: bytes, timeout: float | None = None) -> bytes:
        """`call`, with the function and its arguments already pickled, and the result left so."""
        if self._is_closed:
            raise WorkerDied("The worker process has been closed.")
        try:
            if not self._is_started:
                self._start()
            if not self._is_ready:
                self._exchange(pickle.dumps((int, ())), None)
                self._is_ready = True
            kind, _, content = self._exchange(job, timeout)
        except BaseException as error:
            self._is_started = False
            self._transport.close()
            if isinstance(error, WorkerDied):
                raise WorkerDied(f"The worker process {error}.", error.signal) from None
            raise
        if kind == "error":
            if isinstance(content, WorkerDied):  # On an engine, behind a relay that lives on.
                self._is_ready = False
            raise content
        result: bytes = content
        return result

    def kill(self) -> None:
        """End the process. Safe from any thread: a call that is waiting raises `WorkerDied`."""
        self._transport.stop()

    def close(self) -> None:
        """End the process for good."""
        self._is_closed = True
        self._transport.close()

    def __enter__(self) -> PrivateWorker:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.close()

    def _start(self) -> None:
        self._is_ready = False
        self._transport.start()
        self._is_started = True

    def _exchange(self, job: bytes, timeout: float | None) -> Report:
        self._number += 1
        self._transport.send((self._number, True, "call", (job,)))
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while self._answer[1] != self._number:
            if (left := deadline - time.monotonic()) <= 0:
                raise WorkerTimeout(f"No result within {timeout:g} s, so the worker process was ended.")
            self._transport.receive(min(left, _TICK), self._take)
        answer, self._answer = self._answer, ("value", 0, None)
        return answer

    def _take(self, report: Report) -> None:
        if report[0] in ("value", "error"):
            self._answer = report
