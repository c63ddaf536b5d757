"""Binds a launch's arguments and dispatches its workgroups."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import Any, NamedTuple

import wgpu

from hpc_magic.backend import Dim3
from hpc_magic.backends.wgpu.commands import WORD, Commands, whole_words
from hpc_magic.backends.wgpu.loop_watch import LoopWatch
from hpc_magic.backends.wgpu.pipelines import Pipeline
from hpc_magic.backends.wgpu.transfers import Transfers


@dataclass(eq=False)
class Memory:
    """A buffer of whole words, of which `nbytes` were asked for."""

    buffer: Any
    nbytes: int
    lent: bool = False
    """The user has its raw handle, so it is left to the garbage collector."""


class Range(NamedTuple):
    """What a storage binding is given. The core lets no null pointer through."""

    memory: Memory | None
    offset: int
    nbytes: int


class Dispatch:
    """A launcher. It keeps its bind groups and uniforms while the arguments stay the same."""

    def __init__(
        self, commands: Commands, transfers: Transfers, watch: LoopWatch, pipeline: Pipeline, grid: Dim3
    ) -> None:
        self._commands = commands
        self._transfers = transfers
        self._watch = watch
        self._device = commands.device
        self._pipeline = pipeline
        self._grid = grid
        bindings = dict(enumerate(pipeline.bindings))
        self._storage = [index for index, each in bindings.items() if each.parameter.passing == "pointer"]
        self._written = [index for index, each in bindings.items() if each.parameter.writes]
        self._packers = {
            index: struct.Struct(f"<{each.parameter.element.struct_code}")
            for index, each in bindings.items()
            if index not in self._storage
        }
        self._uniforms = {
            index: commands.new_buffer(packer.size, wgpu.BufferUsage.UNIFORM) for index, packer in self._packers.items()
        }
        self._packed: dict[int, bytes] = {}
        self._bound: tuple[dict[int, Range], list[Any]] | None = None

    def __call__(self, *values: Any) -> None:
        packed = {index: packer.pack(values[index]) for index, packer in self._packers.items()}
        ranges = {index: values[index] for index in self._storage}
        if packed != self._packed:
            self._set_uniforms(packed)
        with self._commands.encoder() as encoder:
            if self._bound is not None and self._bound[0] == ranges:
                self._encode(encoder, self._bound[1])
            else:
                self._bind_and_encode(encoder, ranges)
        self._watch.note((values[index].memory for index in self._written), self._pipeline.flag)

    def _set_uniforms(self, packed: dict[int, bytes]) -> None:
        known, self._packed = self._packed, {}
        for index, data in packed.items():
            if data != known.get(index):
                self._device.queue.write_buffer(self._uniforms[index], 0, data.ljust(whole_words(len(data)), b"\0"))
        self._packed = packed

    def _bind_and_encode(self, encoder: Any, ranges: dict[int, Range]) -> None:
        resources: dict[int, Any] = dict(self._uniforms)
        written = {ranges[index].memory for index in self._written}
        write_backs, has_copies = [], False
        for index, (memory, offset, nbytes) in ranges.items():
            assert memory is not None
            writes = index in self._written
            # WebGPU binds no buffer both read-only and writable, even in ranges that lie apart. And a view that
            # ends inside a word would expose its neighbour. Either works on a copy.
            ends_inside_word = nbytes % WORD and offset + nbytes < memory.nbytes
            if ends_inside_word if writes else memory in written:
                resources[index] = self._transfers.encode_excerpt(encoder, memory.buffer, offset, nbytes)
                has_copies = True
                if writes:
                    write_backs.append((memory.buffer, offset, resources[index], 0, nbytes))
            else:
                resources[index] = {"buffer": memory.buffer, "offset": offset, "size": whole_words(nbytes)}
        groups = self._bind_groups(resources)
        self._encode(encoder, groups)
        for write_back in write_backs:
            self._transfers.encode_copy(encoder, *write_back)
        self._bound = None if has_copies else (ranges, groups)

    def _bind_groups(self, resources: dict[int, Any]) -> list[Any]:
        entries: list[list[Any]] = [[] for _ in self._pipeline.layouts]
        for index, binding in enumerate(self._pipeline.bindings):
            entries[binding.group].append({"binding": binding.index, "resource": resources[index]})
        if flag := self._pipeline.flag:
            entries[0].append({"binding": flag.binding, "resource": flag.buffer})
        return [
            self._device.create_bind_group(layout=layout, entries=each)
            for layout, each in zip(self._pipeline.layouts, entries, strict=True)
        ]

    def _encode(self, encoder: Any, groups: list[Any]) -> None:
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(self._pipeline.native)
        for number, group in enumerate(groups):
            compute.set_bind_group(number, group)
        compute.dispatch_workgroups(*self._grid)
        compute.end()
