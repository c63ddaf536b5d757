"""Writes, copies and fills at any byte, where WebGPU has only whole words, only zeros, and two distinct buffers."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import wgpu

from hpc_magic.backend import Bytes
from hpc_magic.backends.wgpu.commands import WORD, Commands, whole_words

_THREADS = 256
_PIECE = 32 << 20
"""Small enough for one binding and one row of workgroups on every adapter."""
_SPLICE = f"""
struct Span {{ to: u32, count: u32, origin: u32, phase: u32, period: u32 }}
@group(0) @binding(0) var<storage, read_write> destination: array<u32>;
@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<uniform> span: Span;

fn merged(word: u32, index: u32, lane: u32) -> u32 {{
    let position = index * 4u + lane - span.to;
    if position >= span.count {{ return word; }}
    let at = span.origin + (span.phase + position) % span.period;
    return insertBits(word, source[at / 4u] >> (at % 4u * 8u), lane * 8u, 8u);
}}

@compute @workgroup_size({_THREADS})
fn splice(@builtin(global_invocation_id) id: vec3u) {{
    let index = span.to / 4u + id.x;
    if index >= arrayLength(&destination) {{ return; }}
    let low = merged(merged(destination[index], index, 0u), index, 1u);
    destination[index] = merged(merged(low, index, 2u), index, 3u);
}}
"""


class Transfers:
    """Uses the queue's own commands where it can, and otherwise a kernel that moves single bytes."""

    def __init__(self, commands: Commands) -> None:
        self._commands = commands
        self._device = commands.device
        self._alignment: int = self._device.limits["min-storage-buffer-offset-alignment"]

    def write(self, target: Any, offset: int, data: Bytes) -> None:
        """Upload `data`."""
        head = min(-offset % WORD, data.size)
        tail = head + (data.size - head) // WORD * WORD
        if tail > head:
            self._commands.upload(target, offset + head, data[head:tail])
        for start, stop in ((0, head), (tail, data.size)):
            if stop > start:
                self._repeat(target, offset + start, stop - start, data[start:stop].tobytes())

    def copy(self, target: Any, target_offset: int, source: Any, offset: int, nbytes: int) -> None:
        """Copy between ranges that do not overlap."""
        with self._commands.encoder() as encoder:
            if target is source:
                source = self.encode_excerpt(encoder, source, offset, nbytes)
                offset %= WORD
            self.encode_copy(encoder, target, target_offset, source, offset, nbytes)

    def fill(self, target: Any, offset: int, nbytes: int, pattern: bytes) -> None:
        """Repeat `pattern`."""
        if any(pattern) or offset % WORD or nbytes % WORD:
            self._repeat(target, offset, nbytes, pattern)
        else:
            with self._commands.encoder() as encoder:
                encoder.clear_buffer(target, offset, nbytes)

    def encode_excerpt(self, encoder: Any, source: Any, offset: int, nbytes: int) -> Any:
        """A new buffer with the words that hold this range. It lives as long as the commands that use it."""
        skip = offset % WORD
        excerpt = self._commands.new_buffer(skip + nbytes)
        encoder.copy_buffer_to_buffer(source, offset - skip, excerpt, 0, excerpt.size)
        return excerpt

    def encode_copy(self, encoder: Any, target: Any, target_offset: int, source: Any, offset: int, nbytes: int) -> None:
        """Add a copy between two different buffers to a command."""
        whole = 0 if target_offset % WORD or offset % WORD else nbytes // WORD * WORD
        if whole:
            encoder.copy_buffer_to_buffer(source, offset, target, target_offset, whole)
        for start in range(whole, nbytes, _PIECE):
            count = min(_PIECE, nbytes - start)
            self._splice(encoder, target, target_offset + start, count, source, offset + start, 0, count)

    def _repeat(self, target: Any, offset: int, nbytes: int, pattern: bytes) -> None:
        source = self._holding(pattern, wgpu.BufferUsage.STORAGE)
        with self._commands.encoder() as encoder:
            for start in range(0, nbytes, _PIECE):
                count = min(_PIECE, nbytes - start)
                self._splice(encoder, target, offset + start, count, source, 0, start % len(pattern), len(pattern))

    def _splice(
        self, encoder: Any, target: Any, to: int, count: int, source: Any, origin: int, phase: int, period: int
    ) -> None:
        """Set byte `to + i` of `target` to byte `origin + (phase + i) % period` of `source`, for `count` bytes."""
        span = np.array([to % self._alignment, count, origin % self._alignment, phase, period, 0, 0, 0], np.uint32)
        resources = [
            self._around(target, to, count),
            self._around(source, origin, period),
            self._holding(span.tobytes(), wgpu.BufferUsage.UNIFORM),
        ]
        pipeline, layout = self._pipeline
        entries = [{"binding": index, "resource": resource} for index, resource in enumerate(resources)]
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, self._device.create_bind_group(layout=layout, entries=entries))
        compute.dispatch_workgroups((count // WORD + 2) // _THREADS + 1)
        compute.end()

    def _around(self, buffer: Any, offset: int, nbytes: int) -> dict[str, Any]:
        skip = offset % self._alignment
        return {"buffer": buffer, "offset": offset - skip, "size": whole_words(skip + nbytes)}

    def _holding(self, data: bytes, usage: int) -> Any:
        """A new buffer, which is written with the next submission."""
        buffer = self._commands.new_buffer(len(data), usage)
        self._device.queue.write_buffer(buffer, 0, data.ljust(buffer.size, b"\0"))
        return buffer

    @functools.cached_property
    def _pipeline(self) -> tuple[Any, Any]:
        module = self._device.create_shader_module(code=_SPLICE)
        pipeline = self._device.create_compute_pipeline(layout="auto", compute={"module": module})
        return pipeline, pipeline.get_bind_group_layout(0)
