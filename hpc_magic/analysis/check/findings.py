"""Turns the checker's hits into findings: drops the harmless ones, and gathers the rest by cause."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hpc_magic.analysis.check import messages, state
from hpc_magic.analysis.check.messages import Occurrence
from hpc_magic.analysis.check.report import Finding, Kind, Report
from hpc_magic.analysis.check.steps import Origin
from hpc_magic.analysis.observe.subject import Array, Subject
from hpc_magic.errors import KernelFault

_KINDS: dict[int, Kind] = {
    state.OUTSIDE: "out-of-bounds",
    state.MISALIGNED: "misaligned",
    state.CONST_WRITE: "const-write",
    state.UNSET: "uninitialized",
    state.RACE: "race",
}
_REMARKS = (state.SAME_VALUE, state.RETURNED_EARLY)
_PEEK_LINES = 8


@dataclass(frozen=True)
class Evidence:
    """What a checked run left. `hits` are NumPy records of `state.Hit`, in the order of their first occurrence."""

    subject: Subject
    arrays: Sequence[Array]
    origins: Sequence[Origin]
    hits: Sequence[Any]
    blocks: Sequence[int]
    has_fences: bool
    clock_ran_out: bool
    shadow_bytes: int

    def report(self, fault: KernelFault | None) -> Report:
        """The findings, in the order of their lines."""
        occurrences = [
            each for each in map(self._occurrence, self.hits) if not (self._is_deliberate(each) or self._is_slack(each))
        ]
        racing = {(each.array, place) for each in occurrences if each.kind == state.RACE for place in each.places}
        remarks: list[Occurrence] = []
        faults: list[Occurrence] = []
        for each in occurrences:
            if (each.array, each.origin.place) in racing:
                if each.kind == state.UNSET:
                    continue  # The read has overtaken its write.
                if each.kind == state.SAME_VALUE:
                    each = each._replace(kind=state.RACE)  # As in `count += 1`, where all read the same old value.
            (remarks if each.kind in _REMARKS or each.relation == state.DOUBTFUL else faults).append(each)
        findings = sorted(map(self._finding, _by_cause(faults)), key=lambda finding: (finding.file or "", finding.line))
        notes = [messages.remark(self.subject, group[0]) for group in _by_cause(remarks)]
        if self.subject.sample is not None:
            notes.append("Only a sample of the blocks ran, so mistakes in the others, and races with them, go unseen.")
        if self.clock_ran_out:
            notes.append("A block synchronised too often to follow to its end. Check a smaller sample() for races.")
        if fault is not None:
            notes.append(f"The kernel stopped early: {fault}")
        return Report(self.subject, findings, tuple(notes), self.shadow_bytes)

    def _occurrence(self, hit: Any) -> Occurrence:
        fields = dict(zip(hit.dtype.names, hit.item(), strict=True))
        fields.update(
            origin=self.origins[hit["origin"]],
            other_origin=self.origins[hit["other_origin"]] if hit["other_origin"] else None,
            array=self.arrays[hit["region"]] if hit["region"] >= 0 else None,
            other_block=self.blocks[hit["other_ordinal"]],
        )
        return Occurrence(**{name: fields[name] for name in Occurrence._fields})

    def _is_deliberate(self, race: Occurrence) -> bool:
        """Whether a conflict is one that correct code has: a volatile flag, or a peek before an atomic."""
        if race.kind not in (state.RACE, state.SAME_VALUE) or race.other_origin is None or race.array is None:
            return False
        pair = (race.origin, race.other_origin)
        manners = {origin.manner for origin in pair}
        if "volatile" in manners and "" not in manners:
            if manners != {"volatile"}:
                return True
            if self.has_fences:
                # Stores that follow a read on their own line are updates, not flags.
                return not (pair[0] == pair[1] and pair[0]._replace(kind="load") in self.origins)
            is_polled = any(origin.kind == "load" for origin in pair)
            return is_polled and race.array.space == "global" and race.relation != state.SAME_WARP
        return any(
            (load.kind, atomic.manner, load.place.file) == ("load", "retry", atomic.place.file)
            and 0 <= atomic.place.line - load.place.line <= _PEEK_LINES
            for load, atomic in (pair, pair[::-1])
        )

    def _is_slack(self, read: Occurrence) -> bool:
        """Whether an unset read is of a local struct's padding, or of the storage that CUB reads past its data."""
        if read.kind != state.UNSET or read.array is None or read.array.space == "global":
            return False
        if read.array.space == "local" and read.size < read.array.itemsize:
            return True
        source = self.subject.source
        uses_cub = any(re.search(r'[<"]cub/', text) for text in (source.text, *(each.code for each in source.headers)))
        return uses_cub and f"{read.array.name}[" not in (source.line(*read.origin.place) or "")

    def _finding(self, group: list[Occurrence]) -> Finding:
        problem, cure, lead = messages.explain(self.subject, group)
        places = dict.fromkeys(place for each in [lead, *group] for place in each.places)
        arrays = dict.fromkeys(each.array.name for each in [lead, *group] if each.array)
        count = sum(each.count for each in group)
        return Finding(_KINDS.get(lead.kind, "barrier"), problem, cure, tuple(places), tuple(arrays), count)


def _by_cause(occurrences: list[Occurrence]) -> list[list[Occurrence]]:
    """Groups that one change would probably mend: those of one kind that share a line, directly or through others."""
    groups: list[tuple[set[object], list[Occurrence]]] = []
    for each in occurrences:
        # One barrier mends races on several shared arrays; nothing joins two global ones.
        subject = each.array.name if each.kind == state.RACE and each.array and each.array.space != "shared" else None
        kind = each.kind if each.kind in _REMARKS else _KINDS.get(each.kind, "barrier")
        keys: set[object] = {(kind, subject, place) for place in each.places}
        joined = [group for group in groups if group[0] & keys]
        groups = [group for group in groups if not group[0] & keys]
        members = sorted([each, *(member for _, group in joined for member in group)], key=lambda each: each.order)
        groups.append((keys.union(*(group_keys for group_keys, _ in joined)), members))
    return [members for _, members in groups]
