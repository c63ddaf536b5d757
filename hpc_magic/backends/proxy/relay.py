"""What runs on an ipyparallel engine: servers whose drivers are in the engine's own workers.

So a kernel that crashes or hangs costs no engine, and shared memory outlives it there as it does here.
"""

from __future__ import annotations

import dataclasses
import pickle
import queue
import threading
import time
from collections import deque
from typing import Any

import numpy as np

from hpc_magic.backend import DeviceSpec, Driver
from hpc_magic.backends.proxy.driver import ProxyDriver
from hpc_magic.backends.proxy.local import LocalTransport
from hpc_magic.backends.proxy.private import PrivateWorker
from hpc_magic.backends.proxy.protocol import Command, Failure, Report, portable
from hpc_magic.backends.proxy.server import Server

LEASE_SECONDS = 3600.0
"""A caller that is silent for this long was killed, and what it held is released."""
_SLICE_SECONDS = 0.05

_relays: dict[str, _Relay] = {}


def pack(value: object) -> list[Any]:
    """A pickle, then its arrays apart, which ipyparallel sends without copying."""
    buffers: list[pickle.PickleBuffer] = []
    head = pickle.dumps(value, 5, buffer_callback=buffers.append)
    return [head, *(np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers)]


def unpack(frames: Any) -> Any:
    """What `pack` was given."""
    return pickle.loads(frames[0], buffers=frames[1:])


def exchange(key: str, action: str, *frames: Any) -> list[Any] | None:
    """Take commands. Returns the reports so far and whether more may come, or None if `key` is unknown.

    It returns within moments, so that the engine stays free for other callers and for `stop`.
    """
    if action == "start":
        _relays[key] = _Relay(key)
    relay = _relays.get(key)
    if relay is None:
        return None
    if action == "close":
        relay.close()
        return None
    if action == "stop":
        relay.stop()
    return pack(relay.run(unpack(frames)))


class _Relay:
    """A server, with a thread of its own to wait in."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._reports: deque[Report] = deque()
        self._server = _RelayServer(self._reports.append)
        self._batches: queue.SimpleQueue[tuple[list[Command], threading.Event] | None] = queue.SimpleQueue()
        self._handled, self._closed = threading.Event(), threading.Event()
        self._handled.set()
        self._last_heard = time.monotonic()
        threading.Thread(target=self._serve, daemon=True).start()
        threading.Thread(target=self._close_when_abandoned, daemon=True).start()

    def run(self, commands: list[Command]) -> tuple[list[Report], bool]:
        self._last_heard = time.monotonic()
        if commands:
            self._handled = threading.Event()
            self._batches.put((commands, self._handled))
        is_busy = not self._handled.wait(_SLICE_SECONDS)
        return [self._reports.popleft() for _ in range(len(self._reports))], is_busy

    def stop(self) -> None:
        self._server.stop()

    def close(self) -> None:
        _relays.pop(self._key, None)
        self._closed.set()
        self._batches.put(None)
        self.stop()

    def _serve(self) -> None:
        while (batch := self._batches.get()) is not None:
            for command in batch[0]:
                try:
                    if not self._closed.is_set():
                        self._server.handle(command)
                except Exception as error:  # The caller would otherwise wait for good.
                    self._reports.append(("fault", command[0], Failure(portable(error), fatal=True)))
            batch[1].set()
            del batch, command  # An upload's data must not be held until the next batch.
        self._server.close()

    def _close_when_abandoned(self) -> None:
        while not self._closed.wait(LEASE_SECONDS / 60):
            if time.monotonic() - self._last_heard > LEASE_SECONDS:
                self.close()


class _RelayServer(Server):
    _proxy: ProxyDriver | None = None
    _private: PrivateWorker | None = None

    def call(self, number: int, job: bytes) -> bytes:
        self._private = self._private or PrivateWorker(LocalTransport())
        return self._private.run(job)

    def stop(self) -> None:
        if self._proxy is not None:
            self._proxy.stop()
        if self._private is not None:
            self._private.kill()

    def close(self) -> None:
        for each in (self._proxy, self._private):
            if each is not None:
                each.close()
        for held in (self._objects, self._memories, self._pointers, self._unreached):
            held.clear()

    def _open_driver(self, spec: DeviceSpec) -> Driver:
        self._proxy = ProxyDriver(dataclasses.replace(spec, machine=None), LocalTransport())
        return self._proxy
