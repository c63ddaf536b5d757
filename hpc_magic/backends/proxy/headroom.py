"""Refuses shared memory that the system could not provide. It gives pages on first use, and kills if it has none."""

from __future__ import annotations

from pathlib import Path

import psutil

from hpc_magic.backends.proxy.shared import Arena

_CHECKED_FROM_BYTES = 4 << 20
_CGROUP = Path("/sys/fs/cgroup")


def require(nbytes: int, arena: Arena) -> None:
    """Raise `MemoryError` unless the arena can grow by `nbytes`, and all of it can then be used."""
    if nbytes >= _CHECKED_FROM_BYTES and nbytes + arena.untouched_bytes() > available():
        raise MemoryError


def available() -> int:
    """Bytes that this process may still use, within the limits of its container or batch job."""
    room = int(psutil.virtual_memory().available)
    try:
        own = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    except OSError:  # Not Linux.
        return room
    group = _CGROUP / own.lstrip("/")
    return min([room, *(_room_in(each, room) for each in (group, *group.parents) if each.is_relative_to(_CGROUP))])


def _room_in(group: Path, unlimited: int) -> int:
    try:
        limit, used = (int((group / name).read_text()) for name in ("memory.max", "memory.current"))
        counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
    except (OSError, ValueError):  # The group has no memory controller, or its limit is "max".
        return unlimited
    return limit - used + sum(int(counts.get(name, 0)) for name in ("inactive_file", "active_file"))
