"""A sweep's arguments and answers as host data, which can travel to a worker."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpc_magic.analysis.tune.answers import Answer, fitted
from hpc_magic.core import interop
from hpc_magic.core.buffer import Buffer
from hpc_magic.core.module import Module
from hpc_magic.core.storage import Storage
from hpc_magic.errors import ArgumentError

Key = int | str
"""An argument's position, or its name."""

# NaN as any float: memory that nothing has set must not hold an earlier trial's answer.
_UNSET_BYTE = 0xFF
_STALE_SHARE = 0.1
"""Fewer right elements than this are taken for chance."""


@dataclass(frozen=True)
class View:
    """An array as a part of one of `Inputs.blocks`, so that arguments that share memory go on sharing it."""

    block: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    writable: bool


@dataclass(frozen=True)
class Inputs:
    """The array arguments, the answers and the module's variables."""

    blocks: list[NDArray[np.uint8]]
    views: dict[Key, View]
    answers: dict[str, NDArray[Any]]
    outputs: dict[str, Key]
    """The argument that each answer is for."""
    symbols: dict[str, NDArray[Any]]
    rtol: float | None
    atol: float | None
    stale: dict[str, NDArray[np.bool_]] = field(default_factory=dict)
    """What `stale_elements` found."""

    def array(self, key: Key) -> NDArray[Any]:
        """The argument `key`."""
        view = self.views[key]
        array: NDArray[Any] = np.ndarray(view.shape, view.dtype, self.blocks[view.block], view.offset, view.strides)
        array.flags.writeable = view.writable
        return array


def by_key(args: Any) -> dict[Key, Any]:
    """`args=` as a mapping."""
    if isinstance(args, Mapping):
        return dict(args)
    if not isinstance(args, tuple | list):
        raise ArgumentError(
            f"args= is a tuple of the kernel's arguments or a dict by name, not a {type(args).__name__}. "
            "For one argument, write args=(x,)."
        )
    return dict(enumerate(args))


def is_array(value: Any) -> bool:
    """Whether an argument is memory, rather than a value."""
    if isinstance(value, np.ndarray):
        return not (value.dtype.hasobject or np.ma.is_masked(value))  # The launch explains these.
    return isinstance(value, Buffer) or hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")


def gather(
    arrays: Mapping[Key, Any],
    expect: Mapping[str, Any],
    names: Sequence[str],
    symbols: dict[str, NDArray[Any]],
    rtol: float | None,
    atol: float | None,
) -> Inputs:
    """Copy `arrays` and `expect` to the host. `names` are the kernel's parameters."""
    storages: dict[Storage, NDArray[np.uint8]] = {}
    on_host = {key: _on_host(value, storages) for key, value in arrays.items()}
    blocks, views = _packed(on_host)
    keys = {names[key] if isinstance(key, int) and key < len(names) else key: key for key in arrays}
    if unknown := [name for name in expect if name not in keys]:
        raise ArgumentError(
            f"expect= names {unknown[0]!r}, but the array arguments are {', '.join(map(repr, keys)) or 'none'}."
        )
    answers = {
        name: fitted(name, _on_host(answer, {}) if is_array(answer) else answer, on_host[keys[name]])
        for name, answer in expect.items()
    }
    inputs = Inputs(blocks, views, answers, {name: keys[name] for name in answers}, symbols, rtol, atol)
    return replace(inputs, stale=stale_elements(inputs))


def stale_elements(inputs: Inputs) -> dict[str, NDArray[np.bool_]]:
    """For each output that largely holds its answer already, as after an earlier launch: where it does."""
    stale = {}
    for name, key in inputs.outputs.items():
        array, answer = inputs.array(key), Answer(name, inputs.answers[name], inputs.rtol, inputs.atol)
        if array.flags.writeable:
            needs_work = ~answer.right_in(np.zeros_like(array))
            done = answer.right_in(array) & needs_work
            if np.count_nonzero(done) > _STALE_SHARE * np.count_nonzero(needs_work):
                stale[name] = done
    return stale


def changed_symbols(module: Module) -> dict[str, NDArray[Any]]:
    """The module's variables that no longer have their initial values. The rest may depend on the macros."""
    held = {name: buffer for name, buffer in module._symbols.items() if not buffer._storage.freed}
    if not held:
        return {}
    fresh = Module(module._source, module.device)
    values = {name: buffer.read() for name, buffer in held.items()}
    return {name: value for name, value in values.items() if value.tobytes() != fresh.symbol(name).read().tobytes()}


def set_symbols(module: Module, symbols: Mapping[str, NDArray[Any]]) -> None:
    """Give a variant's variables those values, as far as they fit: a macro may set a variable's size."""
    for name, values in symbols.items():
        variable = module.symbol(name)
        variable.write(values.reshape(-1)[: variable.size])


def _on_host(value: Any, storages: dict[Storage, NDArray[np.uint8]]) -> NDArray[Any]:
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if not isinstance(value, Buffer):
        if not interop.is_on_device(value):
            return interop.host_array(value)
        value = interop.wrap(value)
    storage = value._storage
    if storage not in storages:
        is_unset = storage.unset and not storage.freed and storage.home is None
        whole = Buffer(storage, (storage.nbytes,), np.dtype("u1"))
        storages[storage] = np.full(storage.nbytes, _UNSET_BYTE, np.uint8) if is_unset else whole.read()
    array: NDArray[Any] = np.ndarray(value.shape, value.dtype, storages[storage], value._start)
    array.flags.writeable = not value.readonly
    return array


def _packed(arrays: Mapping[Key, NDArray[Any]]) -> tuple[list[NDArray[np.uint8]], dict[Key, View]]:
    blocks: list[NDArray[np.uint8]] = []
    views = {}
    for group in _overlapping(arrays):
        # An array that shares nothing leaves its gaps behind.
        members = {key: arrays[key] if len(group) > 1 else np.asarray(arrays[key], order="C") for key in group}
        starts, stops = zip(*map(_bounds, members.values()), strict=True)
        block = np.zeros(max(stops) - min(starts), np.uint8)
        for key, array in members.items():
            layout = array.ctypes.data - min(starts), array.shape, array.strides, array.dtype
            views[key] = view = View(len(blocks), *layout, writable=arrays[key].flags.writeable)
            np.ndarray(view.shape, view.dtype, block, view.offset, view.strides)[...] = array
        blocks.append(block)
    return blocks, views


def _overlapping(arrays: Mapping[Key, NDArray[Any]]) -> list[list[Key]]:
    groups: list[list[Key]] = []
    reach = 0
    for key in sorted(arrays, key=lambda key: _bounds(arrays[key])):
        start, stop = _bounds(arrays[key])
        if start >= reach or not groups:
            groups.append([])
        groups[-1].append(key)
        reach = max(reach, stop)
    return groups


def _bounds(array: NDArray[Any]) -> tuple[int, int]:
    """The addresses of its first byte and of the one past its last."""
    first = array.ctypes.data
    if not array.size:
        return first, first
    spans = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
    return first + sum(min(span, 0) for span in spans), first + sum(max(span, 0) for span in spans) + array.itemsize
