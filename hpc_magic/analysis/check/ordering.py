"""Native code: which accesses happen before which.

Each block has a clock, which ticks at every barrier, `__syncwarp` and fence. An access is stamped with its time, and
comes before another thread's if that thread has since synchronised with it.

Hand-offs through flags are kept in constant space. A fence covers earlier accesses, the block's next atomic or
volatile store publishes them under a rising number, and a thread that reads that address acquires all that was
published up to that number. This can overlook a race that an unrelated flag seems to order; it invents none.
"""

from hpc_magic.analysis.check.state import (
    BLOCK_SCOPE,
    FLAG_SLOTS,
    FULL_WARP,
    GRID_SCOPE,
    Block,
    Check,
    Coverage,
    hashed,
    lanes_in,
)
from hpc_magic.analysis.observe.blocks import slot_of
from hpc_magic.simulator.native import copy_bytes, fill_bytes, inline, lanes, load64, store64


def tick(check: Check, block: Block) -> int:
    if block.clock + 1 < 1 << check.clock_bits:
        block.clock += 1
        return block.clock
    # From here on the block's accesses all count as ordered, and the report says so.
    check.clock_ran_out = 1
    block.barrier_time[0] = block.clock + 1
    block.barrier_time[1] = block.clock + 1
    return block.clock + 1


@inline
def _sync_time(block: Block, thread: int, lane: int) -> int:
    """The address of the time up to which `thread` has seen the accesses of a lane of its warp."""
    return block.pointer + Block.SIZE + 8 * (32 * thread + lane)


def pass_barrier(check: Check, block: Block, spares: int) -> None:
    now = tick(check, block)
    for space in lanes(3 & ~spares):
        block.barrier_time[space] = now
    if check.has_fences:
        for thread in range(check.threads):
            block.acquired_by_all = max(block.acquired_by_all, block.acquired[thread])


def pass_syncwarp(check: Check, block: Block, warp: int, group: int, live: int) -> None:
    now = tick(check, block)
    if group & live == live:
        block.warp_time[warp] = now
        return
    if not block.partly_synced:
        fill_bytes(_sync_time(block, 0, 0), 0, 8 * 32 * check.threads)
        block.partly_synced = 1
    for other in lanes(lanes_in(check, warp)):
        seen = now if group >> other & 1 else 0
        for lane in lanes(group):
            seen = max(seen, load64(_sync_time(block, 32 * warp + lane, other)))
        for lane in lanes(group):
            store64(_sync_time(block, 32 * warp + lane, other), seen)


def share_acquired(block: Block, warp: int, group: int) -> None:
    """Lanes that exchange values can tell each other that a flag is up."""
    latest = 0
    for lane in lanes(group):
        latest = max(latest, block.acquired[32 * warp + lane])
    for lane in lanes(group):
        block.acquired[32 * warp + lane] = latest


def pass_fence(check: Check, block: Block, warp: int, mask: int, scope: int) -> None:
    now = tick(check, block)
    barrier_time = max(block.barrier_time[0], block.barrier_time[1])
    synced_warp = block.partly_synced or block.warp_time[warp] > barrier_time
    for reach in range(BLOCK_SCOPE, scope + 1):
        fenced = Coverage.at(block.fenced.pointer, reach - BLOCK_SCOPE)
        fenced.whole, fenced.own = barrier_time, now
        fenced.warps |= 1 << warp
        fenced.lanes |= FULL_WARP if synced_warp else mask


@inline
def _flag(check: Check, address: int) -> int:
    return check.flags + 8 * hashed(address >> 3, FLAG_SLOTS)


def see_signal(check: Check, block: Block, thread: int, address: int) -> None:
    block.acquired[thread] = max(block.acquired[thread], load64(_flag(check, address)))


def raise_signal(check: Check, block: Block, thread: int, address: int) -> None:
    flag = _flag(check, address)
    store64(flag, max(load64(flag), max(block.acquired[thread], block.acquired_by_all)))
    for reach in range(BLOCK_SCOPE, GRID_SCOPE + 1):
        fenced = Coverage.at(block.fenced.pointer, reach - BLOCK_SCOPE)
        if fenced.own:
            check.signals += 1
            store64(flag, check.signals)
            fenced.signal = fenced.signal if fenced.signal else check.signals
            for_grid = Coverage.at(check.published, slot_of(block.pointer).ordinal).pointer
            copy_bytes(for_grid if reach == GRID_SCOPE else block.published.pointer, fenced.pointer, Coverage.SIZE)


def was_handed_over(block: Block, published: Coverage, thread: int, other: int, time: int) -> int:
    """Whether `thread` has acquired what the thread `other` did at `time`."""
    if not published.signal or published.signal > max(block.acquired[thread], block.acquired_by_all):
        return 0
    is_named = published.warps >> (other >> 5) & published.lanes >> (other & 31) & 1
    return time < published.whole or (time < published.own and is_named)


@inline
def ordered_in_block(check: Check, block: Block, thread: int, other: int, time: int) -> int:
    """Whether what `other`, of the same block, did at `time` comes before what `thread` does now."""
    if time < block.barrier_time[check.in_shared] or thread == other:
        return 1
    if thread >> 5 == other >> 5:
        if time < block.warp_time[thread >> 5]:
            return 1
        if block.partly_synced and time < load64(_sync_time(block, thread, other & 31)):
            return 1
    return check.has_fences and was_handed_over(block, Coverage.at(block.published.pointer), thread, other, time)
