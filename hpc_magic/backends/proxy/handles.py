"""The caller's names for what lives in a server, and its notes on commands that have not finished."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from hpc_magic.backend import Bytes, Geometry
from hpc_magic.backends.proxy.shared import Block
from hpc_magic.signature import Signature
from hpc_magic.source import Source

_names = itertools.count(1)


class Handle:
    """Something in the server, which is released there when this is collected."""

    epoch = -1
    """When it was made there. A restart, and for a launcher any fault, starts a new epoch."""

    def __init__(self, garbage: deque[int]) -> None:
        self._garbage = garbage
        self.name = next(_names)

    def __del__(self) -> None:
        if hasattr(self, "name"):  # An interrupt may have cut `__init__` short.
            self._garbage.append(self.name)


class Memory(Handle):
    """Device memory. With a `block` it is shared, and outlives the server."""

    block: Block | None = None


class Pointer(NamedTuple):
    """A launch's pointer argument. `key` is what travels."""

    memory: Memory | None
    key: tuple[int, int, int] | None


class Stream(Handle):
    """`done` and `last` are numbers of commands: the latest that has finished, and the latest queued."""

    def __init__(self, garbage: deque[int]) -> None:
        super().__init__(garbage)
        self.done = self.last = 0
        self.log: deque[Pending] = deque()


class Marker(NamedTuple):
    """Reached once the stream has finished command `number`."""

    stream: Stream
    number: int
    timer: Handle | None = None


class Code(Handle):
    """A compiled program, with all that is needed to compile it again."""

    def __init__(self, garbage: deque[int], source: Source) -> None:
        super().__init__(garbage)
        self.source = source
        self.variables: dict[str, Memory] = {}


class Launch(Handle):
    """A kernel with a shape, on a stream."""

    def __init__(self, garbage: deque[int], stream: Stream, code: Code, kernel: Signature, shape: Geometry) -> None:
        super().__init__(garbage)
        self.stream, self.code, self.kernel, self.shape = stream, code, kernel, shape

    def uses(self, values: Sequence[Any]) -> Iterator[tuple[Memory, bool]]:
        """Each memory that a launch with these values touches, and whether it may write it."""
        for parameter, value in zip(self.kernel.parameters, values, strict=True):
            if parameter.passing == "pointer" and value.memory is not None:
                yield value.memory, parameter.writes
        yield from ((memory, True) for memory in self.code.variables.values())


@dataclass(eq=False)
class Move:
    """An upload, download, copy or fill. `staging` carries its data, or else a download's comes as `data`."""

    label: str
    target: Memory | None = None
    source: Memory | None = None
    staging: Block | None = None
    data: Bytes | None = None
    out: Bytes | None = None
    """Where a download ends."""

    def uses(self, values: Sequence[Any]) -> Iterator[tuple[Memory, bool]]:
        """Each memory that it touches, and whether it writes it."""
        if self.source is not None:
            yield self.source, False
        if self.target is not None:
            yield self.target, True


Pending = tuple[int, Launch | Move, Sequence[Any]]
"""A command's number, what it is, and a launch's values."""
