"""What a finding says: who did what where, and the likely cure."""

from __future__ import annotations

from hpc_magic.analysis.check import copy_messages, state
from hpc_magic.analysis.check.cures import Cures, ForCaller
from hpc_magic.analysis.check.occurrence import Occurrence
from hpc_magic.analysis.observe.context import Context
from hpc_magic.analysis.observe.subject import WARP, Subject, lane_ranges
from hpc_magic.backend import coordinates

_NEAR_NULL = 1 << 32
_OTHERS_NAMED = 4
_USES = {"decides": "branches on", "addresses": "indexes memory with"}
_ABSENT_OWNERS = {
    state.OWNER_MAY_NOT_HAVE_BEGUN: ("which may not have begun", "Call cluster.sync() before the first such access."),
    state.OWNER_MAY_HAVE_ENDED: (
        "which may have finished",
        "End the kernel with cluster.sync(), so that no block leaves while another needs its memory.",
    ),
    state.NO_SUCH_RANK: ("but its cluster has no such block", "Keep the rank below cluster.num_blocks()."),
}
_WORDS = {
    "cuda": {
        "barrier": "__syncthreads()",
        "atomic": "atomicAdd",
        "fence": "__threadfence()",
        "dynamic": "Its size is the third number in the launch's brackets, in bytes.",
    },
    "python": {
        "barrier": "cuda.syncthreads()",
        "atomic": "cuda.atomic.add",
        "fence": "cuda.threadfence()",
        "dynamic": "Its size in bytes is the fourth number in Numba's brackets, and the third in hpc.kernel's.",
    },
    "opencl": {
        "barrier": "barrier({flag})",
        "atomic": "atomic_add",
        "fence": "mem_fence(CLK_GLOBAL_MEM_FENCE)",
        "dynamic": "Its size is the count in hpc.local(dtype, count).",
    },
}


def explain(subject: Subject, cures: Cures, group: list[Occurrence]) -> tuple[str, str, Occurrence]:
    """The problem and the cure for occurrences with one cause, and the one that they tell of."""
    first = group[0]
    if first.kind == state.UNSET_LOCAL:
        return *_unset_local(subject, first), first
    if absent := [each for each in group if each.kind in _ABSENT_OWNERS]:
        verb, (problem, cure) = absent[0].origin.verb, _ABSENT_OWNERS[absent[0].kind]
        thread = subject.thread_name(absent[0].block, absent[0].thread)
        return f"{thread} {verb} shared memory of the block with rank {absent[0].size}, {problem}.", cure, absent[0]
    if of_copy := copy_messages.explain(subject, cures, group):
        return of_copy
    group = [each for each in group if each.kind not in copy_messages.KINDS]
    first = group[0]
    if first.kind == state.RACE:
        # The widest race decides the cure.
        lead = max(
            group, key=lambda each: (each.relation, each.origin != each.other_origin, _has_read(each), -each.order)
        )
        return _race(subject, lead, group), _race_cure(subject, cures, lead, group), lead
    if state.SKIPPED_BARRIER <= first.kind <= state.ABSENT_SOURCE:
        return *(_barrier if first.kind <= state.DEADLOCK else _mask)(subject, first), first
    if first.kind == state.INNER_OVERRUN:
        problem, cure = _inner_overrun(subject, first)
        return f"{subject.thread_name(first.block, first.thread)} {problem}.", cure, first
    group = [each for each in group if each.kind != state.INNER_OVERRUN]
    tell = {state.MISALIGNED: _misaligned, state.UNSET: _unset, state.CONST_WRITE: _const}
    tell[state.FORBIDDEN_READ] = _write_only
    problem, cure = tell[first.kind](subject, first) if first.kind in tell else _outside(subject, cures, first)
    others = {each.array: f"{each.origin.verb} {each.element}" for each in group[::-1] if each.array != first.array}
    also = f" The line also {_listed([*others.values()][::-1])}." if others else ""
    return f"{subject.thread_name(first.block, first.thread)} {problem}.{also}", cure, first


def cure_in_program(each: Occurrence, context: Context) -> str:
    """The cure, where it lies in a whole program's host code."""
    if each.kind == state.OUTSIDE and each.array is None:
        return " ".join(context.pointer_problems.split())
    if context.in_program and each.kind == state.UNSET and each.array and each.array.space == "global":
        return "cudaMalloc does not fill memory. Before the launch, upload data with cudaMemcpy, or call cudaMemset."
    return ""


def remark(subject: Subject, each: Occurrence) -> str:
    """A note on something that may be harmless."""
    if each.kind == state.SAME_VALUE:
        return f"{each.origin.place}: several threads write the same value to {each.element}. One would be enough."
    if each.kind == state.ABSENT_SOURCE:
        return f"{each.origin.place}: {_mask(subject, each)[0]} That is a mistake if the value is used."
    if each.kind == state.UNSET:
        return f"{each.origin.place}: a part of {each.element} is read but never set. That is fine if it is padding."
    return (
        f"{each.origin.place}: {subject.thread_name(each.block, each.other_thread)} returns before this barrier. "
        "NVIDIA's current GPUs allow that; OpenCL and older GPUs do not."
    )


def _listed(words: list[str]) -> str:
    if len(words) > _OTHERS_NAMED:
        words = [*words[:_OTHERS_NAMED], f"{len(words) - _OTHERS_NAMED} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _has_read(race: Occurrence) -> bool:
    return race.origin.kind == "load" or (race.other_origin is not None and race.other_origin.kind == "load")


def _outside(subject: Subject, cures: Cures, each: Occurrence) -> tuple[str, str]:
    array, access = each.array, f"{each.origin.verb} {each.element}"
    if array is None:
        if abs(each.address) < _NEAR_NULL:
            return f"{access}, through a null pointer", ForCaller("Pass an array for it, or test the pointer first.")
        return f"{access}, which is outside every array", "The pointer is unset, freed, or past the end of its memory."
    if not array.name:
        return f"{each.origin.verb} outside its local variables", "Compare the index with the array's size."
    extent = f"{' x '.join(map(str, array.shape or (1,)))} element{'s' * (array.size != 1)}"
    if 0 <= each.offset < array.size * array.itemsize:
        access = f"{each.origin.verb} {each.size} bytes from {each.element} on"
    if each.origin.copy == state.GROUP_COPY:
        cure = "Keep the whole copy inside the array: its count is in elements, from the address that it is given."
    elif each.offset < 0:
        cure = "The index is negative: treat the first elements apart."
    elif array.dynamic:
        cure = _WORDS[subject.source.written_in]["dynamic"]
    elif array.space == "global":
        cure = cures.for_overrun(each.origin.instruction, array)
    else:
        cure = f"Keep the index inside {array.name}, or declare it larger."
    return f"{access}; {array.name} has {extent}", cure


def _misaligned(subject: Subject, each: Occurrence) -> tuple[str, str]:
    where = f"byte {each.offset} of {each.array.name}" if each.array and each.array.name else each.element
    problem = f"{each.origin.verb} {each.size} bytes at {where}, whose address is no multiple of {each.size}"
    return problem, "Cast only pointers that are aligned for the wider type, or access the elements one by one."


def _unset(subject: Subject, each: Occurrence) -> tuple[str, str]:
    if each.array and each.array.space == "shared":
        barrier = _WORDS[subject.source.written_in]["barrier"].format(flag="CLK_LOCAL_MEM_FENCE")
        cure = f"Shared memory does not start at zero: set every element that is read, then call {barrier}."
        return f"{each.origin.verb} {each.element}, which no thread of its block has set", cure
    cure = "The array was allocated but never filled. Start it from data or from zeros (hpc.zeros), or write it first."
    if each.array and each.array.is_partly_set:
        cure = "Only a part of the array has been filled. Fill the rest first, or start it from zeros (hpc.zeros)."
    return f"{each.origin.verb} {each.element}, which nothing has set", ForCaller(cure)


def _const(subject: Subject, each: Occurrence) -> tuple[str, str]:
    name = each.array.name if each.array else "the array"
    if each.array and each.array.is_read_only:
        problem = f"{each.origin.verb} {each.element}, but {name} was made with CL_MEM_READ_ONLY"
        return problem, ForCaller("OpenCL leaves the result undefined. Make the buffer with CL_MEM_READ_WRITE.")
    cure = "A const array is never copied back, so the write can be lost. Remove the const and the cast."
    return f"{each.origin.verb} {each.element}, but {name} is const", cure


def _write_only(subject: Subject, each: Occurrence) -> tuple[str, str]:
    assert each.array
    cure = ForCaller("OpenCL leaves the value undefined. Make the buffer with CL_MEM_READ_WRITE.")
    return f"{each.origin.verb} {each.element}, but {each.array.name} was made with CL_MEM_WRITE_ONLY", cure


def _inner_overrun(subject: Subject, each: Occurrence) -> tuple[str, str]:
    """The hit's `address` is the index, and its `size` the extent."""
    array, index = each.array, f"uses the index {each.address}"
    cure = f"Keep that index from 0 to {each.size - 1}, or make room for more."
    if subject.source.written_in == "python":
        return f"{index} on an axis of {each.size} elements, and so reaches {each.element}", cure
    if array is None or not array.name:
        return f"{index} in a local variable's array of {each.size} elements", cure
    if array.ctype is None or array.ctype.kind == "struct":
        return f"{index} in an inner array of {each.size} elements, and so reaches other bytes of {each.element}", cure
    cure += " To walk over all rows, keep the first element's address in a pointer variable, and index that."
    return f"{index} in a row of {each.size} elements, and so reaches {each.element}", cure


def _unset_local(subject: Subject, each: Occurrence) -> tuple[str, str]:
    assert each.variable
    name, is_array, has_parts = each.variable
    part = "a part of " if has_parts else "an element of " if is_array else ""
    what = f"{part}{name}" if name else "a local variable"
    thread, use = subject.thread_name(each.block, each.thread), _USES.get(each.origin.kind, "stores")
    if each.other_origin is None or each.other_origin.place == each.origin.place:
        problem = f"{thread} {use} a value that comes from {what}, which has not been set."
    else:
        problem = f"{what} is read before it is set, and {thread} {use} the result on {each.origin.place}."
    start = "`= {0}`" if has_parts or is_array else "`= 0`"
    return problem, f"Local variables do not start at zero: give {name or 'it'} a first value, such as {start}."


def _race(subject: Subject, race: Occurrence, group: list[Occurrence]) -> str:
    assert race.other_origin is not None
    sides = [(race.origin, race.block, race.thread), (race.other_origin, race.other_block, race.other_thread)]
    (origin, block, thread), (other, other_block, other_thread) = sorted(sides, key=lambda side: side[0].kind != "load")
    rival = subject.thread_name(other_block, other_thread)
    if race.relation != state.OTHER_BLOCK:
        nearest = "warp" if race.relation == state.SAME_WARP else "block"
        rival = f"thread {coordinates(other_thread, subject.block)} of the same {nearest}"
    lockstep = ": even a warp's threads need not run in step" if race.relation == state.SAME_WARP else ""
    text = (
        f"{subject.thread_name(block, thread)} {origin.verb} {race.element}, and {rival} {other.verb} it on "
        f"{other.place}. Nothing decides which comes first{lockstep}."
    )
    arrays = dict.fromkeys(each.array.name for each in group if each.array and each.array != race.array)
    lines = sorted({place.line for each in group for place in each.places if place not in race.places})
    also = [f"to array{'s' if len(arrays) > 1 else ''} {_listed([*arrays])}"] if arrays else []
    if lines:
        also.append(f"on line{'s' if len(lines) > 1 else ''} {_listed([*map(str, lines)])}")
    return f"{text} The same happens {' '.join(also)}." if also else text


def _race_cure(subject: Subject, cures: Cures, race: Occurrence, group: list[Occurrence]) -> str:
    assert race.other_origin is not None and race.array is not None
    words, pair = _WORDS[subject.source.written_in], (race.origin, race.other_origin)
    flag = "CLK_GLOBAL_MEM_FENCE" if race.array.space == "global" else "CLK_LOCAL_MEM_FENCE"
    barrier = words["barrier"].format(flag=flag)
    if all(origin.kind == "atomic" for origin in pair):
        return "An atomic that ends in _block is atomic within one block only: use the plain one."
    stores = [
        each for each in group if not _has_read(each) and each.origin == each.other_origin and each.array == race.array
    ]
    if any(origin.kind == "atomic" for origin in pair):
        stores = []
    if stores and (race.origin.manner == "volatile" or any(map(_has_read, group))):
        dtype = race.array.ctype and race.array.ctype.dtype
        if subject.source.language == "opencl" and dtype is not None and dtype.kind == "f":
            return "Several threads update one element, and OpenCL has no atomic sum of floats: use a reduction."
        return f"Several threads update one element: use an atomic such as {words['atomic']}, or a reduction."
    if stores:
        return "Give each thread an element of its own, or let one thread write it."
    if race.relation == state.OTHER_BLOCK and race.in_one_cluster:
        early, late = sorted(origin.place for origin in pair)
        where = f"the two accesses on {early}" if early == late else f"{early} and {late}"
        return f"Call cluster.sync() between {where}, and in a loop after them too: __syncthreads() is for one block."
    if race.relation == state.OTHER_BLOCK and {origin.kind for origin in pair} == {"store", "atomic"}:
        return ForCaller("No barrier reaches across blocks: give it its first value before the launch.")
    if race.relation == state.OTHER_BLOCK:
        return ForCaller(
            "No barrier reaches across blocks. Use two launches or a separate output array; to hand data over "
            f"behind a flag, call {words['fence']} after writing it."
        )
    if race.relation == state.SAME_WARP and subject.source.written_in == "cuda":
        barrier = "__syncwarp() or __syncthreads()"
    if race.relation == state.SAME_BLOCK and cures.has_named_barrier_before(*(origin.instruction for origin in pair)):
        return (
            "A barrier with a thread count orders only the warps that wait at it, and only after what others did "
            f"before arriving. Put a barrier that both threads take part in between the two, such as {barrier}."
        )
    if race.spared:
        return f"The barrier between them does not order this memory: add {flag} to its flags."
    if pair[0].instruction and pair[1].instruction:
        return cures.for_race(pair[0].instruction, pair[1].instruction, barrier)
    return f"Call {barrier} between {min(origin.place for origin in pair)} and {max(origin.place for origin in pair)}."


def _barrier(subject: Subject, each: Occurrence) -> tuple[str, str]:
    cure = "Every thread of a block must reach the same barrier, equally often: move it out of the branch or loop."
    waiter, other = subject.thread_name(each.block, each.thread), coordinates(max(each.other_thread, 0), subject.block)
    if each.other_origin is not None:
        return f"{waiter} waits at this barrier, but thread {other} waits at one on {each.other_origin.place}.", cure
    problem = (
        f"only {each.size} of the {subject.threads} threads of {subject.block_name(each.block)} reach this barrier"
    )
    ending = ", and they wait for ever." if each.kind == state.DEADLOCK else f"; thread {other} never does."
    return problem + ending, cure


def _mask(subject: Subject, each: Occurrence) -> tuple[str, str]:
    caller = f"{subject.thread_name(each.block, each.thread)} (lane {each.thread % WARP})"
    mask, culprits = f"{each.mask:#010x}", lane_ranges(each.other_mask)
    cure = "The mask must name exactly the lanes that make the call: take it from __ballot_sync before the branch."
    neutral = "give those without data a neutral value such as 0."
    if subject.source.language == "opencl":
        if each.kind == state.ABSENT_SOURCE:
            problem = f"{caller} shuffles from {culprits}, which takes no part, so the value is undefined."
            return problem, f"Keep every work-item in the shuffle, and {neutral}"
        problem = f"{caller} calls a sub-group function, but the call is skipped by {culprits} of its sub-group."
        return problem, f"Every work-item of a sub-group must make the call: move it out of the branch, and {neutral}"
    if each.kind == state.NOT_IN_MASK:
        return f"{caller} passes the mask {mask}, which leaves out {culprits}, itself included.", cure
    if each.kind == state.ABSENT_LANES:
        return f"{caller} passes the mask {mask}, but the call is skipped by {culprits}.", cure
    problem = f"{caller} shuffles from {culprits}, which takes no part, so the value is undefined (mask {mask})."
    return problem, f"Keep every lane in the shuffle, and {neutral}"
