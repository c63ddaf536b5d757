"""Repeats a launch without repeating its bookkeeping.

A fully checked launch leaves a ticket on each buffer: proof that the buffer has the right element type,
is current on the device, and is ordered on the default stream. Anything that could change that takes the
ticket back. A repeated launch then only compares tickets and number types, in one generated function.
"""

from __future__ import annotations

import functools
import struct
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from hpc_magic.backend import Fault, Launcher, SplitLauncher
from hpc_magic.core.conversion import Local
from hpc_magic.core.locking import lock
from hpc_magic.core.queue import Event, Stream

if TYPE_CHECKING:
    from hpc_magic.core.call import Call
    from hpc_magic.core.launch import Launch

_armed: weakref.WeakSet[Launch] = weakref.WeakSet()
_MISSING = object()

# For each kind of argument: its test against what the checked launch saw, and what the driver gets.
_KINDS = {
    "number": ("type(a{0}) is seen{0}", "a{0}"),
    "read": ("a{0}._read_ticket is seen{0}", "a{0}._pointer"),
    "write": ("a{0}._write_ticket is seen{0}", "a{0}._pointer"),
    "null": ("a{0} is None", "seen{0}"),
    "local": ("seen{0}.__eq__(a{0}) is True", "a{0}.nbytes"),
}
_SUBMIT = "submit({0})"
_SUBMIT_IN_STEPS = """pack_into(block, 0, {0})
                    queued[name] = None
                    if fire(*arguments):
                        submit({0})"""
# `with lock` would cost a twentieth of a launch. No interrupt lands between the end of a `try` and the next call.
_TEMPLATE = """
def make(submit, checked, recover, origin, name, pack_into, block, fire, arguments, queued, {seen}):
    def launch({parameters} *extra, **named):
        try:
            acquire()
            try:
                ready = {tests} not extra and not named
            except AttributeError:
                ready = False
            if ready:
                try:
                    {submit}
                except Fault as fault:
                    recover(fault)
                except OUT_OF_RANGE:
                    ready = False  # The checked launch says which number, and what its range is.
        except BaseException:
            if is_owned():
                release()
            raise
        release()
        if not ready:
            return checked(*[a for a in [{names}] if a is not MISSING], *extra, **named)
        event = Event()
        event._origin = origin
        return event
    return launch
"""


def disarm_all() -> None:
    """Send every launch through the full checks again: its device or driver may have changed."""
    for launch in list(_armed):
        launch.__call__ = launch._run_checked
    _armed.clear()


def arm(launch: Launch, call: Call, given: list[Any], stream: Stream, submit: Launcher) -> None:
    """After `call` has been queued on a default stream, let `launch` repeat it quickly if it can."""
    if call.arguments.blocks or call.program.symbols or call.device._spec.limits.aliasing == "none":
        return
    kinds, seen = [], []
    proof: object
    with call.device._calls as driver:
        for parameter, value in zip(call.signature.parameters, given, strict=True):
            if parameter.passing == "value":
                if not _packs_as_it_is(value, parameter.element.struct_code):
                    return
                kind, proof = "number", type(value)
            elif value is None:
                kind, proof = "null", driver.pointer(None, 0, 0)
            elif isinstance(value, Local):
                kind, proof = "local", value
            elif _can_hold_ticket(value, call, parameter.element.align):
                kind = "write" if parameter.writes else "read"
                proof = stream.tickets.setdefault(parameter.element, object())
                memory = value._storage.copies[call.device].memory
                _give_ticket(value, proof, parameter.writes, stream, driver.pointer(memory, value._start, value.nbytes))
            else:
                return
            kinds.append(kind)
            seen.append(proof)
    name = call.signature.name
    steps: tuple[Any, ...] = (None,) * 5
    if isinstance(submit, SplitLauncher):
        steps = submit.pack_into, submit.block, submit.fire, submit.arguments, submit.queued
    make = _factory(tuple(kinds), isinstance(submit, SplitLauncher))
    origin = (stream, "kernel", name)
    launch.__call__ = make(submit, launch._run_checked, call.device._recover, origin, name, *steps, *seen)
    _armed.add(launch)


def _packs_as_it_is(value: object, code: str) -> bool:
    """Whether `struct` treats every value of this type as the checked launch would."""
    if code in "efd":
        return isinstance(value, float | int | np.floating | np.integer)
    return type(value) is bool if code == "?" else len(code) == 1 and isinstance(value, int | np.integer)


def _can_hold_ticket(value: Any, call: Call, align: int) -> bool:
    storage, limits = getattr(value, "_storage", None), call.device._spec.limits
    if storage is None or not value.nbytes or storage.partial or storage.lender is not None:
        return False
    if value.nbytes != storage.nbytes and (
        limits.aliasing != "any" or value._start % max(limits.view_alignment, align)
    ):
        return False
    return storage.home in (None, call.device)


def _give_ticket(buffer: Any, ticket: object, writes: bool, stream: Stream, pointer: Any) -> None:
    storage = buffer._storage
    if len(storage.ticket_holders) > 64:
        storage.revoke_tickets()  # Bounds what short-lived views leave behind.
    storage.ticket_stream = stream
    storage.ticket_holders[id(buffer)] = weakref.ref(buffer)
    buffer._pointer, buffer._read_ticket = pointer, ticket
    if writes:
        buffer._write_ticket = ticket


@functools.cache
def _factory(kinds: tuple[str, ...], in_steps: bool) -> Callable[..., Callable[..., Event]]:
    indices = range(len(kinds))
    values = ", ".join(_KINDS[kind][1].format(index) for index, kind in enumerate(kinds))
    code = _TEMPLATE.format(
        seen=", ".join(f"seen{index}" for index in indices),
        parameters="".join(f"a{index}=MISSING, " for index in indices) + ("/," if kinds else ""),
        tests="".join(f"{_KINDS[kind][0].format(index)} and " for index, kind in enumerate(kinds)),
        submit=(_SUBMIT_IN_STEPS if in_steps else _SUBMIT).format(values),
        names=", ".join(f"a{index}" for index in indices),
    )
    namespace: dict[str, Any] = {
        "Event": Event,
        "Fault": Fault,
        "MISSING": _MISSING,
        "OUT_OF_RANGE": (struct.error, OverflowError),
        "acquire": lock.acquire,
        "release": lock.release,
        "is_owned": lock._is_owned,
    }
    exec(compile(code, "<hpc_magic launch>", "exec"), namespace)
    make: Callable[..., Callable[..., Event]] = namespace["make"]
    return make
