"""Markers, and the device's own timestamps for those that are timed."""

from __future__ import annotations

import functools
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import wgpu
from wgpu.backends.wgpu_native._api import libf

from hpc_magic.backend import Bytes
from hpc_magic.backends.wgpu.commands import Commands

_STAMPS_PER_PAGE = 256


@dataclass
class _Page:
    """A query set, which lives as long as any of its markers."""

    queries: Any
    used: int = 0
    ticks: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Marker:
    """A position in the queue. A timed one also has a timestamp query, or failing that the host's time."""

    position: int
    page: _Page | None = None
    slot: int = 0
    host_time: float = 0.0


class Clock:
    """Records timed markers."""

    def __init__(self, commands: Commands) -> None:
        self._commands = commands
        self._device = commands.device
        self._page: _Page | None = None
        self._batch_start = 0

    def record(self) -> Marker:
        """A timed marker after the commands given so far."""
        commands = self._commands
        if not self._has_timestamps:
            commands.finish()
            return Marker(commands.given, host_time=time.perf_counter())
        # A start marker, its commands and the end marker go in one submission, so that the device does not
        # count the time that Python spends between them.
        is_end = commands.batching and commands.given > self._batch_start
        commands.batching = True
        marker = self._stamp()
        self._batch_start = commands.given
        if is_end:
            commands.submit()
        return marker

    def elapsed(self, start: Marker, end: Marker) -> float:
        """Seconds from one timed marker to another."""
        if start.page is None:
            return end.host_time - start.host_time
        nanoseconds_per_tick: float = libf.wgpuQueueGetTimestampPeriod(self._device.queue._internal)
        return (self._ticks(end) - self._ticks(start)) * nanoseconds_per_tick * 1e-9

    @functools.cached_property
    def _has_timestamps(self) -> bool:
        """Some drivers offer the feature, but leave the stamps of an empty pass at zero."""
        if "timestamp-query" not in self._device.features:
            return False
        first = self._ticks(self._stamp())
        return 0 < first < self._ticks(self._stamp())

    def _stamp(self) -> Marker:
        if self._page is None or self._page.used == _STAMPS_PER_PAGE:
            self._page = _Page(self._device.create_query_set(type="timestamp", count=_STAMPS_PER_PAGE))
        page, slot = self._page, self._page.used
        with self._commands.encoder() as encoder:
            writes = {"query_set": page.queries, "end_of_pass_write_index": slot}
            encoder.begin_compute_pass(timestamp_writes=writes).end()
        page.used += 1
        return Marker(self._commands.given, page, slot)

    def _ticks(self, marker: Marker) -> int:
        page = marker.page
        assert page is not None
        if marker.slot >= len(page.ticks):
            out: Bytes = np.empty(page.used * 8, np.uint8)
            resolved = self._commands.new_buffer(out.size, wgpu.BufferUsage.QUERY_RESOLVE)
            self._commands.finish()
            with self._commands.encoder() as encoder:
                encoder.resolve_query_set(page.queries, 0, page.used, resolved, 0)
            self._commands.download(resolved, 0, out, True)
            page.ticks = out.view(np.uint64).tolist()
        return page.ticks[marker.slot]
