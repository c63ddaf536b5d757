"""Pickled messages over a pair of anonymous pipes."""

from __future__ import annotations

import contextlib
import os
import pickle
import queue
import select
import struct
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

SECONDS_OF_SPINNING = 300e-6
_LENGTH = struct.Struct("=Q")
_READ_BYTES = 1 << 16
_PIPE_BYTES = 1 << 20


def frame(message: object) -> bytes:
    """A message as it travels: its length, then its pickle."""
    body = pickle.dumps(message, 5)
    return _LENGTH.pack(len(body)) + body


def deliver(received: bytearray, handle: Callable[[Any], None]) -> None:
    """Pass on each whole message. One is discarded only once handled, so an interrupt cannot lose it."""
    while len(received) > _LENGTH.size:
        end = _LENGTH.size + _LENGTH.unpack_from(received)[0]
        if len(received) < end:
            return
        handle(pickle.loads(received[_LENGTH.size : end]))
        del received[:end]


def serve(descriptor: int, handle: Callable[[Any], None]) -> None:
    """The worker's end: handle messages until the pipe closes."""
    received = bytearray()
    while chunk := os.read(descriptor, _READ_BYTES):
        received += chunk
        deliver(received, handle)
        if sys.platform == "linux":
            _linger(descriptor)


def _linger(descriptor: int) -> None:
    """Stay awake for a moment: commands come in runs, and waking a process takes longer than a short launch."""
    commands, deadline = select.poll(), time.perf_counter() + SECONDS_OF_SPINNING
    commands.register(descriptor, select.POLLIN)
    while not commands.poll(0) and time.perf_counter() < deadline:
        os.sched_yield()


def write_all(descriptor: int, data: bytes) -> None:
    """Write to a blocking pipe."""
    written = os.write(descriptor, data)
    while written < len(data):
        written += os.write(descriptor, memoryview(data)[written:])


class PolledChannel:
    """The caller's end, where pipes can be polled.

    Python raises KeyboardInterrupt between bytecodes, so `count = os.write(...)` can lose the count. The
    chains of `map` below move bytes and update the buffer within one bytecode.
    """

    def __init__(self, reading: int, writing: int) -> None:
        self._files = open(reading, "rb", buffering=0), open(writing, "wb", buffering=0)  # noqa: SIM115
        self._reading, self._writing = (reading,), (writing,)
        self._received, self._unsent = bytearray(), bytearray()
        self._reports, self._reports_or_room = select.poll(), select.poll()
        self._reports.register(reading, select.POLLIN)
        self._reports_or_room.register(reading, select.POLLIN)
        self._reports_or_room.register(writing, select.POLLOUT)
        for descriptor in (reading, writing):
            os.set_blocking(descriptor, False)
            if sys.platform == "linux":
                import fcntl

                with contextlib.suppress(PermissionError):  # Past the user's quota, the usual size serves.
                    fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def send(self, message: object) -> None:
        """Queue a message, and write as much as the pipe takes."""
        self._unsent += frame(message)
        self._flush()

    def receive(self, timeout: float, handle: Callable[[Any], None]) -> None:
        """Pass on what has come, waiting up to `timeout` for it. Raises `EOFError` after the last."""
        received = self._received
        if received:
            before = len(received)
            deliver(received, handle)
            timeout = timeout if len(received) == before else 0
        if not (self._reports_or_room if self._unsent else self._reports).poll(timeout * 1000):
            return
        if self._unsent:
            self._flush()
        count = _READ_BYTES
        while count == _READ_BYTES:
            before = len(received)
            try:
                any(map(received.extend, map(os.read, self._reading, (_READ_BYTES,))))
            except BlockingIOError:
                return
            count = len(received) - before
            if not count:
                raise EOFError
            deliver(received, handle)

    def close(self) -> None:
        """Close both pipes."""
        self._writing = self._reading = (-1,)
        for file in self._files:
            file.close()

    def _flush(self) -> None:
        unsent = self._unsent
        try:
            any(map(unsent.__delitem__, map(slice, map(os.write, self._writing, (unsent,)))))
        except BlockingIOError:
            return  # `receive` writes the rest.
        except BrokenPipeError:
            unsent.clear()  # `receive` finds the end of the other pipe.


class ThreadedChannel:
    """The caller's end on Windows, whose pipes cannot be polled: threads do the blocking."""

    def __init__(self, reading: int, writing: int) -> None:
        self._unsent: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._reports: deque[Any] = deque()
        self._doorbell: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._ended = False
        threading.Thread(target=self._read, args=(reading,), daemon=True).start()
        threading.Thread(target=self._write, args=(writing,), daemon=True).start()

    def send(self, message: object) -> None:
        """Queue a message."""
        self._unsent.put(frame(message))

    def receive(self, timeout: float, handle: Callable[[Any], None]) -> None:
        """Pass on what has come, waiting up to `timeout` for it. Raises `EOFError` after the last."""
        while not self._doorbell.empty():
            self._doorbell.get()
        if not self._reports:
            if self._ended and not self._reports:
                raise EOFError
            with contextlib.suppress(queue.Empty):
                self._doorbell.get(timeout=timeout)
        while self._reports:
            handle(self._reports[0])
            self._reports.popleft()

    def close(self) -> None:
        """Close the outgoing pipe. The other closes when the worker has ended."""
        self._unsent.put(b"")

    def _read(self, descriptor: int) -> None:
        def arrive(report: object) -> None:
            self._reports.append(report)
            self._doorbell.put(None)

        try:
            serve(descriptor, arrive)
        finally:
            os.close(descriptor)
            self._ended = True
            self._doorbell.put(None)

    def _write(self, descriptor: int) -> None:
        with contextlib.suppress(OSError):  # The worker has ended, which the reader reports.
            while data := self._unsent.get():
                write_all(descriptor, data)
        os.close(descriptor)


Channel = PolledChannel if hasattr(select, "poll") else ThreadedChannel
