"""What OpenCL C leaves to the device. The simulator has it all; a driver may need asking, or may lack it."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from hpc_magic.compilers.clang import compiler, overloads
from hpc_magic.errors import CompileError, Error
from hpc_magic.source import Source
from hpc_magic.text import without_comments

_VERSION = re.compile(r"OpenCL (?:C )?(\d\.\d)")
_NEWER_THAN_1_2 = re.compile(r"\b(?:work_group_|sub_group_|get_\w*(?:sub_group|linear_id|enqueued_local_size))")
_ENABLE_HALF = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable\n"

Built = TypeVar("Built")


class _Feature(NamedTuple):
    name: str
    used: re.Pattern[str]
    extensions: tuple[str, ...]
    """Any one of these gives it."""


_WORK_GROUP_FUNCTIONS = "__opencl_c_work_group_collective_functions"
_FEATURES = (
    _Feature("arithmetic on half", overloads.MAKES_A_HALF, ("cl_khr_fp16",)),
    _Feature(
        "work-group functions", re.compile(r"\bwork_group_(reduce|scan|broadc|any|all)"), (_WORK_GROUP_FUNCTIONS,)
    ),
    _Feature(
        "sub-groups", re.compile(r"\b(get_\w*)?sub_group"), ("cl_khr_subgroups", "cl_intel_subgroups", "sub-groups")
    ),
    _Feature("sub-group shuffles", re.compile(r"\bsub_group_shuffle"), ("cl_khr_subgroup_shuffle",)),
    _Feature("sub-group ballots", re.compile(r"\bsub_group_\w*ballot"), ("cl_khr_subgroup_ballot",)),
)


def build_with_features(build: Callable[[Source, str], Built], source: Source, info: Mapping[str, Any]) -> Built:
    """Build as written, and if that fails, with the version and the pragma that the source's functions need.

    `build` takes a source and text to put before it. `info` is the device's, as `Device.info` has it.
    """
    try:
        return build(source, "")
    except CompileError as error:
        failure = error
    code, offered = without_comments("\n".join(source.texts)), _offered(info)
    pragma = _ENABLE_HALF if "cl_khr_fp16" in offered and overloads.MAKES_A_HALF.search(code) else ""
    version = _later_version(source, info) if _NEWER_THAN_1_2.search(code) else ()
    if pragma or version:
        try:
            return build(dataclasses.replace(source, options=(*source.options, *version)), pragma)
        except CompileError as error:
            failure = error
    lacking = [each.name for each in _FEATURES if each.used.search(code) and offered.isdisjoint(each.extensions)]
    if lacking and _simulator_accepts(source):
        cure = f"This device has no {' and no '.join(lacking)}. The source compiles for opencl:sim: run it there."
        raise CompileError(f"{failure}\n{cure}", failure.diagnostics, failure.log)
    raise failure


def _version(text: str) -> str:
    found = _VERSION.match(text)
    return found[1] if found else "1.0"


def _later_version(source: Source, info: Mapping[str, Any]) -> tuple[str, ...]:
    """Drivers compile OpenCL C 1.2 unless told otherwise. Those of OpenCL 3.0 may name only 1.2, and still take 3.0."""
    latest = "3.0" if _version(info["version"]) >= "3.0" else _version(info["opencl_c_version"])
    is_chosen = any(word.startswith("-cl-std=") for word in source.options)
    return (f"-cl-std=CL{latest}",) if latest >= "2.0" and not is_chosen else ()


def _offered(info: Mapping[str, Any]) -> set[str]:
    offered = set(info["extensions"].split())
    if info.get("work_group_collective_functions_support") or _version(info["opencl_c_version"]).startswith("2"):
        offered.add(_WORK_GROUP_FUNCTIONS)
    if info.get("max_num_sub_groups"):
        offered.add("sub-groups")
    return offered


def _simulator_accepts(source: Source) -> bool:
    try:
        compiler.compile_source(source)
    except Error:  # Then the driver's complaint may be about a plain mistake.
        return False
    return True
