"""The device's one queue: what has been submitted, and what is known to be done."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import wgpu
from wgpu.backends.wgpu_native._api import ffi, libf

from hpc_magic.backend import Bytes
from hpc_magic.backends.common import wait_until

WORD = 4
"""WebGPU's copies and bindings start and end on multiples of this."""
_MAX_SUBMISSIONS_IN_FLIGHT = 4096
_MAX_UPLOAD_IN_FLIGHT = 256 << 20
_PIECE = 16 << 20
_USAGE = wgpu.BufferUsage


def whole_words(nbytes: int) -> int:
    """`nbytes`, rounded up."""
    return nbytes + -nbytes % WORD


@dataclass(frozen=True)
class _Download:
    staging: Any
    skip: int
    out: Bytes


class Commands:
    """Commands run in the order in which they are given, and each is submitted at once.

    Waiting polls, since wgpu's own wait cannot be interrupted. It can only tell that the whole queue is done.
    """

    def __init__(self, device: Any) -> None:
        self.device = device
        self.given = 0
        """The number of commands so far, which serves as a position in the queue."""
        self.around_next: Callable[[], AbstractContextManager[Any]] | None = None
        """Stands in for the next `encoder()`, so that the clock can time that command."""
        self._done = 0
        self._uploading = 0
        self._downloads: deque[_Download] = deque()
        self._staging: Any = None
        self._mapping: Any = None

    def new_buffer(self, nbytes: int, usage: int = _USAGE.STORAGE) -> Any:
        """Zeroed memory of whole words, which can be copied to and from."""
        return self.device.create_buffer(size=whole_words(nbytes), usage=usage | _USAGE.COPY_SRC | _USAGE.COPY_DST)

    def encoder(self) -> AbstractContextManager[Any]:
        """Encode and submit one command. If wgpu refuses it, nothing of it is queued."""
        encode, self.around_next = self.around_next or self._encode, None
        return encode()

    @contextmanager
    def _encode(self) -> Iterator[Any]:
        encoder = self.device.create_command_encoder()
        yield encoder
        self._submit([encoder.finish()])

    def _submit(self, encoded: list[Any]) -> None:
        self.given += 1
        self.device.queue.submit(encoded)
        if self.given - self._done >= _MAX_SUBMISSIONS_IN_FLIGHT:
            self.finish()

    def upload(self, buffer: Any, offset: int, data: Bytes) -> None:
        """Write whole words. `data` is copied before this returns."""
        if self.around_next is not None:
            with self.encoder():  # A write has no encoder, so an empty command marks its start.
                pass
        for start in range(0, data.size, _PIECE):
            if self._uploading >= _MAX_UPLOAD_IN_FLIGHT:
                self.finish()
            piece = data[start : start + _PIECE]
            self.device.queue.write_buffer(buffer, offset + start, piece)
            self._uploading += piece.size
            self._submit([])

    def download(self, buffer: Any, offset: int, out: Bytes, blocking: bool) -> None:
        """Read any bytes. Without `blocking`, `out` is filled when the queue is next found to be done."""
        if not blocking:
            self._downloads.append(self._copy_out(buffer, offset, out, self._new_staging(out.size)))
            return
        for start in range(0, out.size, _PIECE):
            piece = out[start : start + _PIECE]
            # Taken out while in use, so that an interrupt cannot leave a mapped buffer for the next read.
            staging, self._staging = self._staging, None
            if staging is None or staging.size < piece.size + 2 * WORD:
                staging = self._new_staging(piece.size)
            download = self._copy_out(buffer, offset + start, piece, staging)
            self.finish()
            self._deliver(download)
            self._staging = staging

    def is_done(self, position: int) -> bool:
        """Whether the commands up to `position` have finished. Does not wait for the device."""
        if position > self._done:
            if not libf.wgpuDevicePoll(self.device._internal, False, ffi.NULL):
                return False
            while self._downloads:
                self._deliver(self._downloads[0])
                self._downloads.popleft()
            self._done, self._uploading = self.given, 0
        return True

    def finish(self, position: int | None = None) -> None:
        """Wait for the commands up to `position`, or for all."""
        wait_until(lambda: self.is_done(self.given if position is None else position))

    def _new_staging(self, nbytes: int) -> Any:
        return self.device.create_buffer(size=whole_words(nbytes) + 2 * WORD, usage=_USAGE.MAP_READ | _USAGE.COPY_DST)

    def _copy_out(self, buffer: Any, offset: int, out: Bytes, staging: Any) -> _Download:
        skip = offset % WORD
        with self.encoder() as encoder:
            encoder.copy_buffer_to_buffer(buffer, offset - skip, staging, 0, whole_words(skip + out.size))
        return _Download(staging, skip, out)

    def _deliver(self, download: _Download) -> None:
        staging, skip, out = download.staging, download.skip, download.out
        # After an interrupt, the mapping that it cut short is taken up again.
        if staging.map_state == "unmapped":
            # The promise owns a callback that wgpu will call, so it must outlive an interrupted wait.
            self._mapping = staging.map_async("READ_NOSYNC", 0, whole_words(skip + out.size))
        self._mapping.sync_wait()
        out[:] = np.frombuffer(staging.read_mapped(copy=False), np.uint8, out.size, skip)
        staging.unmap()
