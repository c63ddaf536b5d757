"""Native code: the marks for indices that leave their rows, and for unset locals. See `simulator/passes/unset.py`.

Local and shared memory have 32 bits of shadow for each word: which bytes hold unset values, and above those their tag.
"""

from hpc_magic.analysis.check.shadow import private_shadow, shared_tags
from hpc_magic.analysis.check.state import INNER_OVERRUN, UNSET_LOCAL, Area, Check, Step, hit
from hpc_magic.native.subset import below, inline, lanes, load32, store32
from hpc_magic.simulator.observer import Lanes
from hpc_magic.simulator.passes.unset import PART, VARIABLE_BITS

TAG_SHIFT, ALL_BYTES = 4, 0b1111


def leave_row(check: Check, step: Step, warp: int, mask: int, details: Lanes) -> None:
    """What leaves the whole array too is the access's own finding."""
    for lane in lanes(mask & ~details.outside):
        found = hit(check, INNER_OVERRUN, step.origin, 0, details.region[lane], 0, 32 * warp + lane)
        found.offset, found.address, found.size = details.offset[lane], details.value[lane] // step.size, step.count
        if not step.count:
            found.address, found.size = details.value[lane] >> 32, details.value[lane] & 0xFFFFFFFF


def use_unset(check: Check, step: Step, warp: int, mask: int, details: Lanes, only_copies: int) -> None:
    for lane in lanes(0 if step.tolerant else mask):
        tag = details.value[lane]
        if tag and not (only_copies and tag & PART and not tag >> VARIABLE_BITS):
            hit(check, UNSET_LOCAL, step.origin, 0, -1, 0, 32 * warp + lane).address = tag


@inline
def _cell(check: Check, step: Step, warp: int, lane: int, details: Lanes) -> int:
    """The shadow of the first word that a lane reaches, or 0 if that is not followed."""
    area, offset = Area.at(check.areas, details.region[lane]), details.offset[lane]
    if details.region[lane] >= 0 and area.shared and not area.rank:
        is_inside = below(area.start + offset, max(check.shared_bytes - step.size + 1, 0))
        return shared_tags(check) + (area.start + offset & -4) if is_inside else 0
    if details.region[lane] < 0 or not below(offset, max(area.followed - step.size + 1, 0)):
        return 0
    return private_shadow(check, 32 * warp + lane) + area.start + (offset & -4)


@inline
def _bytes(step: Step, address: int) -> int:
    return (1 << min(step.size, 4)) - 1 << (address & 3) & ALL_BYTES


def keep_tags(check: Check, step: Step, warp: int, mask: int, details: Lanes) -> None:
    """A store that may be to local or shared memory."""
    for lane in lanes(mask & ~details.outside):
        area, touched = Area.at(check.areas, details.region[lane]), _bytes(step, details.address[lane])
        first, tag = _cell(check, step, warp, lane, details), details.value[lane]
        if area.shared and step.tolerant:  # A library knows which of its slots count.
            tag = 0
        for cell in range(first, first + (step.size if first else 0), 4):
            store32(cell, load32(cell) & ALL_BYTES | touched | tag << TAG_SHIFT if tag else load32(cell) & ~touched)
        if tag and area.is_global:
            use_unset(check, step, warp, 1 << lane, details, 1)


def find_tags(check: Check, step: Step, warp: int, mask: int, details: Lanes) -> None:
    """A load that may be from there. Its value is unset only if all its bytes are."""
    for lane in lanes(mask):
        first, touched = _cell(check, step, warp, lane, details), _bytes(step, details.address[lane])
        tag = load32(first) >> TAG_SHIFT if first else 0
        for cell in range(first, first + (step.size if first else 0), 4):
            tag = tag if load32(cell) & touched == touched else 0
        details.value[lane] = tag
