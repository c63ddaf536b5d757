"""The runtime as one table of calls.

A method named `cuda...`, `cublas...` or `curand...` is that call, less any last arguments that it has no use for; one
that `serves` is several. One named `on_...` is called by native/simulated_runtime.cpp, and so is `as_cuda...`, with
that call's structs unpacked. A method returns None for success, and otherwise raises `Refused`, or in a library
`Declined` or `Crashed`.
"""

from __future__ import annotations

import ctypes
import functools
import inspect
import struct
import threading
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from hpc_magic.cudaapi.arrays import Arrays
from hpc_magic.cudaapi.copies import Copies
from hpc_magic.cudaapi.device import Device
from hpc_magic.cudaapi.graphs import Graphs
from hpc_magic.cudaapi.launches import Launches
from hpc_magic.cudaapi.libraries.blas_handles import BlasHandles
from hpc_magic.cudaapi.libraries.blas_matrices import BlasMatrices
from hpc_magic.cudaapi.libraries.blas_vectors import BlasVectors
from hpc_magic.cudaapi.libraries.generators import Generators
from hpc_magic.cudaapi.libraries.operands import Crashed, Operands
from hpc_magic.cudaapi.libraries.statuses import RUNTIME_FAILURES, Declined
from hpc_magic.cudaapi.library import Library
from hpc_magic.cudaapi.memory import Memory
from hpc_magic.cudaapi.modules import Modules
from hpc_magic.cudaapi.observing import Observations
from hpc_magic.cudaapi.races import Races
from hpc_magic.cudaapi.results import Results
from hpc_magic.cudaapi.session import Session
from hpc_magic.cudaapi.status import Code, Refused, Status
from hpc_magic.cudaapi.streams import Streams
from hpc_magic.cudaapi.texture_objects import TextureObjects
from hpc_magic.errors import Error, Unsupported
from hpc_magic.simulator.machine import Machine

_PARTS = (
    *(Status, Memory, Modules, Streams, Races, Copies, Device, Launches, Graphs, Arrays, TextureObjects),
    *(BlasHandles, BlasVectors, BlasMatrices, Generators),
)
_PUBLIC = ("cuda", *RUNTIME_FAILURES)
_WORK_AFTER_A_CRASH = {
    *("on_exit", "on_host_access", "cudaDeviceReset", "cublasGetStatusName", "cublasGetStatusString"),
    *vars(Status),
}
_MAX_CALLS_AFTER_A_CRASH = 10_000


class _Type(NamedTuple):
    """How an argument is declared in C, and read from the word that the runtime puts it in."""

    declared: str
    read: Callable[[int], float]


def _double(word: int) -> float:
    return float(struct.unpack("d", struct.pack("Q", word))[0])


_TYPES = {
    "int": _Type("Word", int),
    "Int": _Type("int", lambda word: ctypes.c_int(word).value),
    "Long": _Type("Word", lambda word: ctypes.c_int64(word).value),
    "Float": _Type("float", _double),
    "Double": _Type("double", _double),
}


class _Signature(NamedTuple):
    """`fixed` is what the method is given before the call's own arguments."""

    part: type
    method: str
    fixed: tuple[object, ...]
    types: list[_Type]


@functools.cache
def signatures() -> dict[str, _Signature]:
    """For each call, by its symbol."""
    return {name: signature for part in _PARTS for name, signature in _calls_of(part)}


def _calls_of(part: type) -> Iterator[tuple[str, _Signature]]:
    for method, function in vars(part).items():
        served = {name: (first,) for name, first in getattr(function, "serves", {}).items()}
        for name, fixed in ({method: ()} if method.startswith((*_PUBLIC, "on_", "as_")) else served).items():
            parameters = list(inspect.signature(function).parameters.values())[1 + len(fixed) :]
            yield name, _Signature(part, method, fixed, [_TYPES[parameter.annotation] for parameter in parameters])


def forwarding_source() -> str:
    """The lines of C++ that define the public calls. Any other is missing at link time, and so named before the run."""
    lines = []
    for name, signature in signatures().items():
        if name.startswith(_PUBLIC):
            parameters = ", ".join(f"{each.declared} a{index}" for index, each in enumerate(signature.types))
            words = "".join(f"word(a{index}), " for index in range(len(signature.types)))
            lines.append(f"FORWARD({name}, ({parameters}), {words}0)\n")
    return "".join(lines)


class Runtime:
    """Takes the calls of all the program's threads, one at a time."""

    def __init__(self, library: Library, session: Session) -> None:
        self._library = library
        self._lock = threading.RLock()
        self._calls_after_crash = 0
        self._status = status = Status(library, session.keeps_going)
        observations = Observations(session)
        races = Races(library, observations.host_findings, is_on=session.observe == "check")
        self._streams = streams = Streams(library, races, session.waits_at_exit)
        machine = Machine()
        memory = Memory(library, machine, session.device_memory, races.wait_for_all, session.has_leftovers)
        modules = Modules(machine, memory, session)
        results = Results(status, memory, observations)
        copies = Copies(library, status, memory, modules, streams, results, races)
        operands = Operands(library, status, memory, results, races, observations.host_findings)
        handles = BlasHandles(status, streams, copies, operands)
        arrays = Arrays(memory, copies)
        device = Device(session, status, memory, streams)
        parts = [
            *(status, memory, modules, streams, races, copies, handles, arrays, device),
            TextureObjects(status, memory, arrays),
            Graphs(status, streams),
            Launches(library, machine, status, memory, modules, streams, observations, results, races, device),
            *(BlasVectors(handles), BlasMatrices(handles), Generators(status, streams, operands)),
        ]
        owners = {type(part): part for part in parts}
        self._table: dict[bytes, tuple[str, Callable[..., int | None], _Signature]] = {
            name.encode(): (name.removeprefix("as_").removesuffix("_v2"), getattr(owners[each.part], each.method), each)
            for name, each in signatures().items()
        }

    def dispatch(self, key: bytes, words: Any) -> int:
        """Run one call, and return its result. No exception may cross into C."""
        name, method, signature = self._table[key]
        arguments = [each.read(words[index]) for index, each in enumerate(signature.types)]
        status = self._status
        with self._lock:
            if status.crash is not None and name not in _WORK_AFTER_A_CRASH:
                return self._fail_again(name, status.crash)
            status.call = name
            try:
                return method(*signature.fixed, *arguments) or 0
            except Refused as refusal:
                kind = "launch" if name.endswith("_launch") else "library" if _of_library(name) else "call"
                result = self._fail(name, refusal.code)
                status.report(kind, name if name.startswith(_PUBLIC) else "", result, str(refusal))
                return result
            except Declined as refusal:
                status.report("library", name, refusal.status, str(refusal))
                return refusal.status
            except Crashed as crash:
                status.report_in_kernel("library fault", None, crash.code, str(crash))
                status.crash = crash.code
                return self._fail(name, crash.code)
            except Error as error:
                problem, place = str(error), error.place if isinstance(error, Unsupported) else None
            except BaseException:
                place = None
                problem = f"hpc_magic's runtime failed in {name}. Please report this:\n{traceback.format_exc()[-1500:]}"
            status.report_in_kernel("unsupported", place, Code.NotSupported, problem)
            self._streams.show_output()
            return self._library.abandon()

    def _fail(self, name: str, code: Code) -> int:
        self._status.fail(code)
        return _of_library(name) or code

    def _fail_again(self, name: str, crash: Code) -> int:
        self._streams.cudaDeviceSynchronize()
        self._calls_after_crash += 1
        if self._calls_after_crash > _MAX_CALLS_AFTER_A_CRASH:  # It is waiting for a result that will never come.
            self._library.abandon()
        return self._fail(name, crash)


def _of_library(name: str) -> int | None:
    """For a library's call, what it returns when the runtime fails."""
    return next((failure for start, failure in RUNTIME_FAILURES.items() if name.startswith(start)), None)
