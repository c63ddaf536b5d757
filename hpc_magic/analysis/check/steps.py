"""Describes the simulator's sites to the checker's native code."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from hpc_magic.analysis.check.shadow import ORIGIN_BITS
from hpc_magic.analysis.check.state import BLOCK_SCOPE, GRID_SCOPE, RETURNS, WORKS
from hpc_magic.analysis.observe.subject import Place
from hpc_magic.errors import Unsupported
from hpc_magic.simulator.observer import Site
from hpc_magic.source import Source, without_comments

_LIBRARY_FUNCTION = re.compile(r"_ZN.*?(?:3cub|6thrust|4cuda|18cooperative_groups)")
_SPARED = {"CLK_LOCAL_MEM_FENCE": 1, "CLK_GLOBAL_MEM_FENCE": 2}
_RELEASING = ("release", "acq_rel", "sc")
_RETRIES = {"cas", "min", "max"}


class Origin(NamedTuple):
    """Something that a line does: a site's `kind`, with its `manner`."""

    place: Place
    kind: str
    manner: str
    """`volatile`, `atomic`, `block-atomic`, `retry` (an atomic that code often peeks before), or empty."""


def describe(sites: Sequence[Site], source: Source) -> tuple[list[dict[str, int]], list[Origin]]:
    """The fields of each site's `Step`, and the origins that they number."""
    # Library code that the simulator does not inline has no line. Its origins are repeated for each possible caller.
    floating = list(dict.fromkeys((site.kind, _manner(site)) for site in sites if _is_checked(site) and not site.line))
    callers = {0, *(_last_line(site) for site in sites if floating)}
    every = [Origin(Place(line), *each) for line in sorted(callers) for each in [("other", ""), *floating]]
    origins = {origin: number for number, origin in enumerate(every)}
    roles = _line_roles(source)
    names: dict[str | None, str] = {header.key: header.name for header in source.headers}
    steps = []
    for site, following in itertools.zip_longest(sites, sites[1:]):
        if site.kind == "enter":
            lines = [line for line, _, _ in site.work if line in roles]
            steps.append({"role": roles[max(lines)] if lines else 0})
            steps[-1]["resumes"] = following is not None and following.kind == "warp_sync"
            steps[-1]["origin"] = origins.get(Origin(Place(_last_line(site)), "other", ""), 0)
        elif not _is_checked(site):
            steps.append({})
        else:
            origin = Origin(Place(site.line or 0, names.get(site.file, site.file)), site.kind, _manner(site))
            steps.append({"origin": origins.setdefault(origin, len(origins)), **_fields(site)})
            if not site.line:
                steps[-1]["floating"] = floating.index((site.kind, _manner(site))) + 1
            if site.kind == "barrier":
                steps[-1].update(_barrier_fields(site, without_comments(source.line(site.line or 0, site.file) or "")))
    if len(origins) > 1 << ORIGIN_BITS:
        raise Unsupported(f"check follows up to {1 << ORIGIN_BITS:,} lines that access memory. Split the kernel.")
    return steps, list(origins)


def _is_checked(site: Site) -> bool:
    return not site.internal and site.kind not in ("enter", "branch", "other")


def _last_line(site: Site) -> int:
    """The last line of a basic block, or 0."""
    return next((line for line, _, _ in reversed(site.work) if line), 0)


def _manner(site: Site) -> str:
    if site.kind not in ("load", "store", "atomic") or not (site.ordering or site.kind == "atomic"):
        return ""
    if site.ordering == "volatile" and not _LIBRARY_FUNCTION.match(site.function):
        return "volatile"
    if site.scope == "cta":
        return "block-atomic"
    return "retry" if _RETRIES & set(site.opcode.split(".")) else "atomic"


def _fields(site: Site) -> dict[str, int]:
    parts, manner = site.opcode.split("."), _manner(site)
    scope = BLOCK_SCOPE if site.scope == "cta" else GRID_SCOPE
    writes = site.kind in ("store", "atomic")
    return {
        "size": site.size,
        "reads": site.kind in ("load", "atomic"),
        "exchanges": "exch" in parts,
        "writes": writes,
        "conditional": "cas" in parts,
        "atomic": scope if manner not in ("", "volatile") else 0,
        "signals": bool(manner),
        "fence": scope if site.kind == "fence" or (writes and site.ordering in _RELEASING) else 0,
        "tolerant": bool(_LIBRARY_FUNCTION.match(site.function)),
        "orders": parts[:2] == ["bar", "warp"],
        "shuffles": 0 if parts[0] != "shfl" else 1 if "up" in parts else 2,
    }


def _barrier_fields(site: Site, line: str) -> dict[str, int]:
    """PTX has one kind of barrier, so what the source promises is read from its line."""
    flags = re.findall(r"\bbarrier\s*\(([^)]*)\)", line)
    whole_block = not site.partial and not re.search(r"\basm\b|__barrier_sync", line)
    return {
        "whole_block": whole_block,
        "aligned": whole_block and not _LIBRARY_FUNCTION.match(site.function),
        "spares": _SPARED.get(flags[0].strip(), 0) if len(flags) == 1 else 0,
    }


def _line_roles(source: Source) -> dict[int, int]:
    """CUDA lets a thread that has returned miss a barrier; OpenCL does not."""
    if source.language != "cuda":
        return {}
    lines = enumerate(without_comments(source.text).split("\n"), source.first_line)
    return {
        number: RETURNS if re.search(r"\breturn\s*;", text) else WORKS for number, text in lines if text.strip("} \t")
    }
