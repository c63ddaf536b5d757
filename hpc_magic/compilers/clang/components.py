"""Makes `v[i].x` touch only that component of memory.

clang reads a whole OpenCL vector to get at one component, and to set one it writes the whole vector back. Work-items
that set different components would undo each other's stores, and `check` would see reads that the source never makes.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter

_VALUE = r"%[\w.]+"
_LOAD = (
    rf"^  (?P<old>{_VALUE}) = load (?P<volatile>volatile |)(?P<vector><(?P<lanes>\d+) x (?P<lane>\w+)>), "
    r"(?P<space>ptr(?: addrspace\(\d\))?) (?P<address>.+), align \d+(?P<place>, !dbg !\d+|)\n"
)
_INDEX = r"(?P<index>i\d+ [\w%.]+)"
_MASK = r"<\d+ x i32> (?P<mask><[^>]*>|zeroinitializer)"
_STORE = r".*\n  store (?:volatile )?(?P=vector) (?P=new), (?P=space) (?P=address), .*\n"
_SET_ONE = re.compile(
    rf"{_LOAD}  (?P<new>{_VALUE}) = insertelement (?P=vector) (?P=old), (?P<value>[^,]+), {_INDEX}{_STORE}", re.M
)
_SET_SOME = re.compile(
    rf"{_LOAD}(?P<widening>  {_VALUE} = shufflevector .*\n)?"
    rf"  (?P<new>{_VALUE}) = shufflevector (?P=vector) (?P=old), (?P<value>(?P=vector) .+), {_MASK}{_STORE}",
    re.MULTILINE,
)
_GET_ONE = re.compile(rf"{_LOAD}  (?P<new>{_VALUE}) = extractelement (?P=vector) (?P=old), {_INDEX}.*\n", re.M)
_GET_SOME = re.compile(
    rf"{_LOAD}(?=  {_VALUE} = shufflevector (?P=vector) (?P=old), (?P=vector) poison, {_MASK})", re.M
)
_ANY_LOAD = re.compile(_LOAD, re.MULTILINE)


def narrowed(function: str, variables: set[str], loads_too: bool) -> str:
    """A function's IR with component stores made exact. The optimiser, if it runs, narrows loads by itself."""
    narrower = _Narrower(function, variables)
    function = _SET_SOME.sub(narrower.set_some, _SET_ONE.sub(narrower.set_one, function))
    if loads_too:
        function = _GET_SOME.sub(narrower.get_some, _GET_ONE.sub(narrower.get_one, function))
    return _ANY_LOAD.sub(narrower.drop_unused, function)


def _chosen(access: re.Match[str]) -> list[int]:
    """A shuffle's lanes, with -1 for one that is not used."""
    if access["mask"] == "zeroinitializer":
        return [0]
    return [int(word) if word.isdigit() else -1 for word in re.findall(r"i32 (\w+)", access["mask"])]


class _Narrower:
    def __init__(self, function: str, variables: set[str]) -> None:
        self._mentions = Counter(re.findall(_VALUE, function))
        self._variables = variables
        self._names = (f"%component.{index}" for index in itertools.count())
        self._lines: list[str] = []

    def set_one(self, access: re.Match[str]) -> str:
        if not self._may_change(access) or self._mentions[access["new"]] != 2:
            return access[0]
        self._store(access, access["index"], access["value"])
        return self._take()

    def set_some(self, access: re.Match[str]) -> str:
        lanes, chosen = int(access["lanes"]), _chosen(access)
        keeps_the_rest = len(chosen) == lanes and all(at == lane or at >= lanes for lane, at in enumerate(chosen))
        if not (keeps_the_rest and self._may_change(access) and self._mentions[access["new"]] == 2):
            return access[0]
        for lane, origin in enumerate(chosen):
            if origin >= lanes:
                value = self._emit(access, f"extractelement {access['value']}, i32 {origin - lanes}")
                self._store(access, f"i32 {lane}", f"{access['lane']} {value}")
        return (access["widening"] or "") + self._take()

    def get_one(self, access: re.Match[str]) -> str:
        if not self._may_change(access):
            return access[0]
        self._load(access, access["index"], access["new"])
        return self._take()

    def get_some(self, access: re.Match[str]) -> str:
        used = sorted({lane for lane in _chosen(access) if 0 <= lane < int(access["lanes"])})
        if not self._may_change(access) or len(used) in (0, int(access["lanes"])):
            return access[0]
        built = "poison"
        for lane in used:
            value = self._load(access, f"i32 {lane}")
            insertion = f"insertelement {access['vector']} {built}, {access['lane']} {value}, i32 {lane}"
            built = self._emit(access, insertion, access["old"] if lane == used[-1] else None)
        return self._take()

    def drop_unused(self, load: re.Match[str]) -> str:
        """`v[i].wzyx = w` sets every component, but clang reads the old ones all the same."""
        return "" if self._mentions[load["old"]] == 1 and not load["volatile"] else load[0]

    def _may_change(self, access: re.Match[str]) -> bool:
        return self._mentions[access["old"]] == 2 and access["address"] not in self._variables

    def _pointer(self, access: re.Match[str], index: str) -> str:
        address = self._emit(access, f"getelementptr {access['lane']}, {access['space']} {access['address']}, {index}")
        return f"{access['space']} {address}"

    def _load(self, access: re.Match[str], index: str, name: str | None = None) -> str:
        return self._emit(access, f"load {access['volatile']}{access['lane']}, {self._pointer(access, index)}", name)

    def _store(self, access: re.Match[str], index: str, value: str) -> None:
        pointer = self._pointer(access, index)
        self._lines.append(f"  store {access['volatile']}{value}, {pointer}{access['place']}\n")

    def _emit(self, access: re.Match[str], instruction: str, name: str | None = None) -> str:
        name = name or next(self._names)
        self._lines.append(f"  {name} = {instruction}{access['place']}\n")
        return name

    def _take(self) -> str:
        text, self._lines = "".join(self._lines), []
        return text
