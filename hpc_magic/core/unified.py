"""Buffers in memory that the host and a device share: OpenCL SVM or CUDA managed memory."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpc_magic.core import registry
from hpc_magic.core.buffer import Buffer
from hpc_magic.core.creation import Shape, allocate
from hpc_magic.core.device import Device
from hpc_magic.core.locking import lock
from hpc_magic.core.queue import Event
from hpc_magic.errors import Unsupported


class UnifiedBuffer(Buffer):
    """A buffer whose one copy the host can also address. Make one with `hpc.unified`."""

    @contextlib.contextmanager
    def map(self) -> Iterator[NDArray[Any]]:
        """Wait for its commands, and lend the memory as a NumPy array for the `with` block."""
        storage = self._storage
        with lock:
            device = storage.holder()
            memory = storage.for_writing(device, "map()", whole=False).memory
            storage.settle(device)
            storage.warn_if_partial()
            with device._calls as driver:
                lent = driver.map(memory)
            storage.wrote(device)
            storage.mapped = True
        array: NDArray[Any] = np.ndarray(self.shape, self.dtype, lent)
        try:
            yield array
        finally:
            array.flags.writeable = False
            with lock, device._calls as driver:
                storage.mapped = False
                if storage.home is device:
                    driver.unmap(memory)

    def migrate(self, device: Device | str) -> Event:
        """Queue the move of its pages to the host, or to its own device."""
        target, storage = registry.device(device), self._storage
        with lock:
            home = storage.holder()
            if target not in (home, registry.host):
                raise Unsupported(f"This memory moves between the host and {home.id}, not to {target.id}.")
            stream, copy = home._stream, storage.copies[home]
            storage.order(stream, copy, 0, storage.nbytes, True)
            start = stream.begin()
            with home._calls as driver:
                driver.migrate(stream.handle, copy.memory, target is registry.host)
            event = stream.end(start, "copy", f"migrate to {target.id}", storage.nbytes)
            storage.note(event, copy, 0, storage.nbytes, True)
            return event

    def free(self, callback: Callable[[], None] | None = None) -> None:
        """Queue its release. `callback()` runs once that is done, at the latest in the next synchronize."""
        if not self._storage.freed:
            self._storage.on_release = callback
        super().free()


def unified(shape: Shape, dtype: Any, device: Device | str) -> UnifiedBuffer:
    """An unset buffer that kernels on `device` and the host both address."""
    buffer = allocate(UnifiedBuffer, shape, dtype, device, unified=True)
    buffer._storage.home = registry.device(device)
    return buffer
