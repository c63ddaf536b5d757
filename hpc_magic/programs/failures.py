"""What went wrong in a run, from the log that native/watch.h keeps, as one error and some warnings."""

from __future__ import annotations

import re
import signal
from dataclasses import dataclass
from pathlib import Path

from hpc_magic.cudaapi import shapes
from hpc_magic.errors import (
    ArgumentError,
    Error,
    FaultKind,
    KernelFault,
    LaunchError,
    OutOfMemory,
    TransferError,
    Unsupported,
)
from hpc_magic.programs.places import Addresses, Place
from hpc_magic.source import Source
from hpc_magic.text import without_comments

_WARNINGS_SHOWN = 5
_OUT_OF_MEMORY, _ILLEGAL_ADDRESS = 2, 700
_FAULT_CODES = (700, 702, 710, 714, 715, 716, 717, 718, 719)
_LOSES_DATA = re.compile(r"cuda(?:Memcpy|Memset|Malloc|HostAlloc|Launch|Create\w+Object)|cu(?:blas|rand)(?!Destroy)")
_SIZE_IN_BYTES = re.compile(r"size|byte|[*/<]", re.IGNORECASE)
_CRASHES = {
    "device": "host code touched device memory. Memory from cudaMalloc is only for kernels: copy it with cudaMemcpy, "
    "or allocate it with cudaMallocManaged.",
    "null": "host code used a null pointer.",
    "stack": "host code ran out of stack. Allocate large arrays with malloc or std::vector, and end every recursion.",
    "SIGSEGV": "host code touched memory that is not its own. Check its pointers and array sizes.",
    "SIGFPE": "host code divided an integer by zero.",
    "SIGABRT": "it aborted, after a failed assert, an uncaught exception or a damaged heap.",
    "SIGKILL": "it was killed, most often for using too much memory.",
}


class ProgramError(Error):
    """A program crashed, or ended with a non-zero status. A negative `returncode` is a signal's number."""

    def __init__(self, message: str, returncode: int = 1, line: int | None = None) -> None:
        super().__init__(message)
        self.returncode = returncode
        self.line = line


@dataclass
class _Record:
    kind: str
    call: str
    code: int
    stack: list[str]
    text: str
    place: Place = Place()


@dataclass(frozen=True)
class Verdict:
    """`error` is what the cell raises. `warnings` are the failures that the program handled, or that did no harm."""

    error: Error | None
    warnings: list[str]


def judge(log: Path, program: Path, source: Source, status: int) -> Verdict:
    """The first cause that spoils the results is the error, even if the program then failed in some other way."""
    records = _read(log, program, source)
    errors: list[Error] = []
    warnings: list[str] = []
    notices: list[str] = []
    for index, record in enumerate(records):
        if record.kind in ("noticed", "crash"):
            continue
        if record.kind == "notice":
            notices.append(record.text)
        elif record.kind == "remark":  # It is about the whole run, and means little if something has failed.
            warnings += [] if errors or status else [record.text]
        elif record.kind == "overrun":
            warnings.append(str(_kernel_error(record, source)))
        elif record.kind == "warning" or (record.kind == "short copy" and _counts_elements(record, source)):
            warnings.append(record.place.cite(record.text, source))
        elif record.kind != "short copy":
            ignored = _ignored(record, records[index + 1 :], source)
            error = _as_error(record, source, ignored)
            is_fatal = isinstance(error, KernelFault | Unsupported)
            spoils = record.kind not in ("call", "library") or _LOSES_DATA.match(record.call)
            if is_fatal or (spoils and (ignored or status != 0)):
                errors.append(error)
            else:
                warnings.append(str(error))
    if status != 0:
        ending = _ending(status, next((record for record in records if record.kind == "crash"), None), source)
        if not errors:
            errors.append(ending)
        elif not isinstance(errors[0], Unsupported):
            errors[0].args = (f"{errors[0]}\nAfterwards: {ending}",)
    return Verdict(errors[0] if errors else None, notices + _distinct(warnings))


def _read(log: Path, program: Path, source: Source) -> list[_Record]:
    rows = log.read_text(errors="replace").split("\n") if log.exists() else []
    fields = [parts for row in rows if len(parts := row.split("\t", 4)) == 5]
    records = [
        _Record(kind, call, int(code), stack.split(), text.replace("\v", "\n"))
        for kind, call, code, stack, text in fields
    ]
    addresses = Addresses(program, (address for record in records for address in record.stack), source)
    for record in records:
        launches = record.kind in ("launch", "shape", "fault", "unsupported") or _is_in_kernel(record)
        record.place = addresses.innermost(record.stack, source, launches)
    return records


def _is_in_kernel(record: _Record) -> bool:
    return record.kind == "overrun" and bool(record.call)


def _distinct(warnings: list[str]) -> list[str]:
    """One for each line and kind, since a loop repeats a failure with other numbers."""
    first: dict[str, str] = {}
    for warning in warnings:
        first.setdefault(re.sub(r"(?<!line )\b(?:0x\w+|\d+)", "", warning), warning)
    return list(first.values())[:_WARNINGS_SHOWN]


def _counts_elements(record: _Record, source: Source) -> bool:
    """Whether a copy's size, as written, looks like a count of elements."""
    arguments = without_comments(record.place.text(source)).split(",")
    return len(arguments) == 4 and not _SIZE_IN_BYTES.search(arguments[2])


def _ignored(record: _Record, later: list[_Record], source: Source) -> bool:
    if any(each.kind == "noticed" and each.code == record.code and not _discarded(each, source) for each in later):
        return False
    # `<<<...>>>` returns nothing to look at.
    returns_status = record.kind in ("call", "library") or "cudaLaunch" in record.place.text(source)
    return not returns_status or not record.place or _discarded(record, source)


def _discarded(record: _Record, source: Source) -> bool:
    """Whether the call is a statement of its own, so that its result goes nowhere."""
    line = without_comments(record.place.text(source))
    name = re.sub(r"_pt(?:ds|sz)$", "", record.call) or "cudaLaunch"
    starts_statement = r"(?:^|[;{}]|\)|\belse\b)\s*"
    return re.search(rf"{starts_statement}{name}\w*\s*\(", line) is not None


def _as_error(record: _Record, source: Source, ignored: bool) -> Error:
    place = record.place
    if record.kind in ("fault", "library fault", "unsupported"):
        return _kernel_error(record, source)
    if record.code in _FAULT_CODES:
        found = f"{record.call} found that a" if record.call else "A"
        text = record.text.split(" ", 7)[-1] if record.kind == "shape" else record.text
        cure = "Run the cell with --check to find the kernel's line."
        return KernelFault(place.cite(f"{found} kernel had crashed: {text}. {cure}", source), place.line)
    unchecked = " The program does not check for this, so its results are wrong." if ignored else ""
    if record.kind == "library":
        return ArgumentError(place.cite(f"{record.call} failed: {record.text.rstrip('.')}.{unchecked}", source))
    if record.kind in ("launch", "shape"):
        reason = _launch_problem(record.text) if record.kind == "shape" else record.text
        return LaunchError(place.cite(f"the kernel did not run: {reason}{unchecked}", source))
    if not _LOSES_DATA.match(record.call):
        unchecked = ""
    message = place.cite(f"{record.call or 'CUDA'} failed: {record.text.rstrip('.')}.{unchecked}", source)
    if record.call.startswith("cudaLaunch"):
        return LaunchError(message)
    return OutOfMemory(message) if record.code == _OUT_OF_MEMORY else TransferError(message)


def _kernel_error(record: _Record, source: Source) -> Error:
    """The simulator gives the kernel's own line, where it knows it."""
    kind = Unsupported if record.kind == "unsupported" else KernelFault
    if not record.call:
        return kind(record.place.cite(record.text, source), record.place.line)
    first, *explanations = record.text.split("\n")
    line, _, file = record.call.partition(":")
    inside = Place(int(line), file or None)
    lines = [first, f"    {inside.text(source)[:160]}", *explanations]
    error = kind("\n".join(lines + [f"Launched at {record.place}."] * bool(record.place)), inside.line)
    if isinstance(error, KernelFault) and record.code == _ILLEGAL_ADDRESS:
        error.kind = FaultKind.OUT_OF_BOUNDS
    return error


def _launch_problem(text: str) -> str:
    *numbers, reason = text.split(" ", 7)
    *sizes, shared = map(int, numbers)
    problem = shapes.shape_problem(sizes[:3], sizes[3:])
    if problem is None and shared > shapes.DEFAULT_MAX_SHARED:
        problem = shapes.shared_problem(shared, shapes.DEFAULT_MAX_SHARED)
    return f"{problem} CUDA says: {reason}." if problem else f"{reason}."


def _ending(status: int, crash: _Record | None, source: Source) -> ProgramError:
    if status > 0 and crash is None:
        return ProgramError(f"The program ended with exit status {status}.", status)
    number = crash.code if crash else -status
    name = next((each.name for each in signal.Signals if each == number), f"signal {number}")
    cause = _CRASHES.get(crash.text if crash and crash.text else name, f"{signal.strsignal(number)}.")
    place = crash.place if crash else Place()
    if name == "SIGSEGV" and crash and crash.text != "null" and "cudaMemcpy" in place.text(source):
        cause = "the copy ran past the end of its host memory, or was given a pointer to nothing. Check its size."
    if name == "SIGSEGV" and not (crash and crash.text):
        cause += " If this line is right, an earlier one has written past the end of an array, and damaged another."
    start = "the" if place else "The"
    return ProgramError(place.cite(f"{start} program crashed ({name}): {cause}", source), -number, place.line)
