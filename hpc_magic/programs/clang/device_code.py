"""What nvcc takes and clang does not: changes to a program's text before clang reads it, and to its PTX after."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from hpc_magic.ptx import parser
from hpc_magic.text import without_comments

_LAUNCH = re.compile(r"(< *< *<)[^;{}]*?(> *> *>)\s*\(")
_NAMED_LAUNCH = re.compile(r"((?:::)?\w+(?:::\w+)*(?:\s*<[^;{}<>]*>)?)(\s*)<<<([^;{}]*?)>>>(?=\s*\()")
_DEVICE_FUNCTION = re.compile(r"\b__(?:global|device|host)__\b[^;{}]*\{")
_DIRECTIVE = re.compile(r"^[ \t]*#(?:.*\\\n)*.*", re.MULTILINE)
_BRACE = re.compile(r"[{}]")
_ANNOTATED = re.compile(r"^@llvm\.global\.annotations = .*\n", re.MULTILINE)
_MANAGED = re.compile(r"\{ ptr addrspacecast \(ptr addrspace\(1\) @([\w$]+) to ptr\)")
_WITH_CLUSTER = re.compile(r"\{ ptr @([\w$]+), [^{}]*(@\.args[.\d]*)[^{}]*\}")


def rewrite_launches(path: Path) -> None:
    """In one file of the build. Every line stays where it is."""
    text = path.read_text(encoding="utf-8", errors="surrogateescape")
    if (changed := _with_child_launches_as_calls(_with_launches_closed_up(text))) != text:
        path.write_text(changed, encoding="utf-8", errors="surrogateescape")


def _with_launches_closed_up(text: str) -> str:
    """Visual Studio writes `k << <1, 1 >> > ()`."""
    for launch in _LAUNCH.finditer(without_comments(text)):
        for group, chevrons in ((1, "<<<"), (2, ">>>")):
            start, end = launch.span(group)
            text = text[:start] + chevrons.ljust(end - start) + text[end:]
    return text


def _with_child_launches_as_calls(text: str) -> str:
    """See native/include/cuda_device_runtime_api.h."""
    code = _DIRECTIVE.sub(lambda directive: " " * len(directive[0]), without_comments(text))
    launches = [each for body in _device_bodies(code) for each in _NAMED_LAUNCH.finditer(code, *body)]
    for launch in reversed(launches):
        kernel, space, configuration = (text[slice(*launch.span(group))] for group in (1, 2, 3))
        text = f"{text[: launch.start()]} __hpc_child<{kernel} >{space}({configuration}){text[launch.end() :]}"
    return text


def _device_bodies(code: str) -> Iterator[tuple[int, int]]:
    end, last_launch = 0, code.rfind("<<<")
    while head := _DEVICE_FUNCTION.search(code, end, last_launch):
        depth, end = 1, len(code)
        for brace in _BRACE.finditer(code, head.end()):
            depth += 1 if brace[0] == "{" else -1
            if depth == 0:
                end = brace.start()
                break
        if "__host__" not in head[0]:
            yield head.end(), end


def without_annotations(ir: str) -> str:
    """Our header makes `__managed__` and `__cluster_dims__` annotations, which PTX has no place for."""
    return _ANNOTATED.sub("", ir)


def annotated(ptx: str, ir: str) -> str:
    """With what the IR's annotations stand for."""
    annotations = "".join(_ANNOTATED.findall(ir))
    for name in _MANAGED.findall(annotations):
        ptx = re.sub(rf"\.global(?= .*\b{re.escape(name)}\b[\[; ])", ".global .attribute(.managed)", ptx, count=1)
    for entry, constant in dict(_WITH_CLUSTER.findall(annotations)).items():
        sides = re.findall(r"i32 (\d+)", ir.partition(f"\n{constant} = ")[2].partition("\n")[0])
        directives = f".explicitcluster\n.reqnctapercluster {', '.join(sides)}\n"
        ptx = re.sub(rf"(\.entry {re.escape(entry)}\([^;{{]*)\{{", rf"\1{directives}{{", ptx, count=1)
    return ptx


def undefined(ptx: str) -> list[str]:
    """The C++ functions that are called and have no body. Those of the runtime have plain names."""
    routines = parser.parse(ptx).routines if ".extern .func" in ptx else {}
    return [name for name, each in routines.items() if name.startswith("_Z") and not each.read_body]
