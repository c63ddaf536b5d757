"""The records that the checker's native code works on, and its table of hits."""

from hpc_magic.analysis.observe.blocks import Pool, slot_of
from hpc_magic.native.subset import Struct, Words, inline, shift_right, words

# What a hit is.
OUTSIDE, MISALIGNED, CONST_WRITE, UNSET, RACE, SAME_VALUE = range(1, 7)
SKIPPED_BARRIER, OTHER_BARRIER, DEADLOCK, RETURNED_EARLY, NOT_IN_MASK, ABSENT_LANES, ABSENT_SOURCE = range(7, 14)
INNER_OVERRUN, UNSET_LOCAL, FORBIDDEN_READ = range(14, 17)
NO_WAIT, NO_BARRIER_AFTER_WAIT, NEVER_AWAITED, COPY_DIFFERS, COPY_SKIPPED, NO_SUCH_EVENT = range(17, 23)
OWNER_MAY_NOT_HAVE_BEGUN, OWNER_MAY_HAVE_ENDED, NO_SUCH_RANK = range(23, 26)
# How two threads of a race are related.
SAME_WARP, SAME_BLOCK, OTHER_BLOCK = range(3)
# In place of a relation: correct code may do this too, so it gets only a note.
DOUBTFUL = 3
# How far a fence or an atomic reaches. 0 is not at all.
BLOCK_SCOPE, GRID_SCOPE = 1, 2
# What lanes do in a basic block. With 0 it is neither: it only computes.
WORKS, RETURNS = 1, 2
# Whose asynchronous copy an access is a part of: a thread's, as in CUDA, or a work-group's, as in OpenCL.
THREAD_COPY, GROUP_COPY = 1, 2
# What a mark tells of.
INDEX, USES_TAG, STORES_TAG, KEEPS_TAG, FINDS_TAG, COMMIT, WAIT, ARRIVE, CALL_COPY, CALL_WAIT = range(1, 11)

HIT_SLOTS = 1 << 13
MAX_HITS = HIT_SLOTS // 2
FLAG_SLOTS = 1 << 16
PUBLICATIONS_KEPT = 1 << 17
GROUPS_KEPT, CALLS_KEPT = 16, 256
MEMBERS_KEPT = 1 << 13
"""More blocks than can be under way at once."""
FULL_WARP = 0xFFFFFFFF
_HASH = 0x9E3779B97F4A7C15


class Step(Struct):
    """What the checker needs to know about one of the simulator's sites."""

    origin: int
    """Its number among the origins, or 0 if it is not checked."""
    floating: int
    """In library code with several callers: what to add to the calling line's `origin` to get this site's."""
    size: int
    reads: int
    writes: int
    exchanges: int
    """Whether what it reads is often thrown away, and so may be unset."""
    conditional: int
    """Whether it only reads unless it changes the memory, as a compare-and-swap does."""
    atomic: int
    """The scope within which the access cannot race with other atomic ones."""
    use: int
    """`ownership`'s READ, UPDATE or WRITE."""
    signals: int
    """Whether it may raise or see a flag: it is atomic or volatile."""
    fence: int
    """The scope within which it publishes the thread's earlier accesses."""
    tolerant: int
    """Whether it is in a library that reads unset memory and absent lanes on purpose."""
    whole_block: int
    """A barrier: every thread of the block must reach it."""
    counted: int
    """A barrier: it is for a number of threads."""
    passes: int
    """A barrier: the thread only arrives."""
    aligned: int
    """A barrier: all must reach this very one."""
    spares: int
    """A basic block: the next barrier leaves global (1) or shared memory (2) unordered, or both, as OpenCL's can."""
    orders: int
    """A warp sync: it orders memory too, as only __syncwarp does."""
    shuffles: int
    """A warp sync: 1 for a shuffle up, whose first lanes never have a source, and 2 for another shuffle."""
    wants_all: int
    """A warp sync: every lane that it names must make the call, as in OpenCL."""
    resumes: int
    """A basic block: it starts with a warp sync, so lanes enter it only after they have waited."""
    role: int
    """A basic block: WORKS or RETURNS."""
    copy: int
    """An access: THREAD_COPY, GROUP_COPY or 0."""
    action: int
    """A mark: what it tells of."""
    count: int
    """An INDEX mark: the row's elements. `size` is then what each adds to the mark's value.

    With 0, the value's low half is the row's elements, and its high half the index.
    """


class Area(Struct):
    """How one of the simulator's regions is shadowed. Regions that overlap share their shadow."""

    shared: int
    rank: int
    """Shared memory that is reached through the cluster: one more than the rank of its owner."""
    is_global: int
    """Whether all blocks see the same memory."""
    pages: int
    """A global region's table of shadow pages, or 0 if it needs none."""
    owners: int
    """On several threads, 32 bits for each word that the table covers."""
    span: int
    """The bytes that the table covers."""
    start: int
    """Where the region starts in what is covered."""
    const: int
    unset: int
    itemsize: int
    write_only: int
    followed: int
    """Local memory: how many of its bytes have tags. `start` is then their place in a thread's shadow."""
    group: int
    """The index of the first region that it overlaps."""
    is_scratch: int
    """Whether a library has written it, and so may keep its own storage there."""
    is_grid_barrier: int


class Coverage(Struct):
    """The accesses of a block that its fences cover."""

    whole: int
    """All those before this time."""
    own: int
    """And those before this time of the threads that `warps` and `lanes` both name."""
    warps: int
    lanes: int


class Publication(Struct):
    """What a write to a flag hands over: a block's own accesses, and all that its two parents did."""

    left: int
    right: int
    previous: int
    """The same block's last one. These three are numbers of publications, or 0."""
    made_at: int
    """The time on its block's clock."""
    reached_by: int
    """The last search that found it to be an ancestor."""
    covers: Words = words(8)
    """A `Coverage` for each scope."""


class Barrier(Struct):
    """One of a block's 16 barriers, while it fills."""

    first_site: int
    """The site, plus 1, at which the first thread arrived."""
    first_thread: int
    waiting: int
    """The warps that wait, and do not just arrive."""
    arrived: Words = words(32)
    seen: Words = words(32)
    """For each warp, the time up to which those that have arrived have seen its accesses."""


class Block(Struct):
    """A live block. After it come each thread's times of syncing with its warp's lanes, then the block's shadows."""

    clock: int
    barrier_time: Words = words(2)
    """The time of the last barrier that ordered global memory, and of the last that ordered shared memory."""
    any_barrier_time: int
    """That of the last barrier of any kind, even one for a part of the block."""
    spares: int
    partly_synced: int
    warp_time: Words = words(32)
    returned: Words = words(32)
    caller: Words = words(32)
    """The origin of the last line of the user's that each warp ran."""
    fenced: Words = words(8)
    """For each scope, the `Coverage` of the fences since the last barrier."""
    carried: Words = words(8)
    """And of those before it, which any thread can now publish."""
    warp_fenced_at: Words = words(64)
    barriers: Words = words(16 * Barrier.SIZE // 8)
    seen: Words = words(1024)
    """For each pair of warps, the time up to which the first has seen the second's accesses through named barriers."""
    acquired: Words = words(1024)
    """The publication that stands for all that each thread has been handed."""
    fenced_at: Words = words(2048)
    """The time of each thread's last fence, for each scope."""
    entered_at: Words = words(1024)
    accessed_at: Words = words(1024)
    """When, by `Check.moment`, each thread last began a basic block and last accessed memory that others can see."""


class Member(Struct):
    """A block as the others of its cluster see it, also after it has finished."""

    block: int
    """Its state, or 0 once it has finished."""
    epoch: int
    arrived: int
    arrival_times: Words = words(64)
    """When each warp arrived at the end of the last even epoch, and of the last odd one."""
    visit_origin: int
    visit_epoch: int
    visitor: int
    visitor_thread: int
    """The last access to its shared memory from another block."""


class Call(Struct):
    """A copy or a wait that a work-group makes together."""

    number: int
    origin: int
    thread: int
    arguments: int
    event: int
    is_pending: int


class Copies(Struct):
    """A block's asynchronous copies. After it come 64 bits for each word of shared memory."""

    calls: int
    are_apart: int
    """Whether work-items have disagreed on a call, after which nothing about calls is certain."""
    begun: Words = words(1024)
    """How many groups of copies each thread has committed, or how many calls each work-item has made."""
    finished: Words = words(1024)
    finished_at: Words = words(1024 * GROUPS_KEPT)
    """The times at which each thread waited for its latest groups."""
    log: Words = words(CALLS_KEPT * Call.SIZE // 8)


class Hit(Struct):
    """One kind of trouble at one pair of origins: how often it occurred, and its first occurrence."""

    key: int
    order: int
    count: int
    kind: int
    origin: int
    other_origin: int
    region: int
    relation: int
    block: int
    ordinal: int
    thread: int
    other_ordinal: int
    other_thread: int
    offset: int
    address: int
    size: int
    mask: int
    other_mask: int
    spared: int
    """A race: a barrier came between the two, but its flags left this memory out."""


class Check(Struct):
    """The context of every callback. Each of a run's threads has its own, with its own blocks, steps and hits."""

    callbacks: int
    divided: int
    """Whether other threads check other blocks meanwhile. See `ownership`."""
    entangled: int
    stop: int
    pool: int
    steps: int
    areas: int
    hits: int
    hit_count: int
    block: int
    threads: int
    shared_bytes: int
    private_bytes: int
    private_image: int
    """How each thread's shadow of its local memory starts."""
    clock_bits: int
    clock_ran_out: int
    has_fences: int
    has_warp_syncs: int
    has_named_barriers: int
    cluster_size: int
    """0 unless the blocks of a cluster take turns."""
    members: int
    has_copies: int
    """THREAD_COPY, GROUP_COPY or 0."""
    moment: int
    publications: int
    """The last `PUBLICATIONS_KEPT`, by number."""
    publication_count: int
    latest: int
    """The number of each block's last publication."""
    flags: int
    """The number of the last publication at each address, by hash."""
    search: int
    search_root: int
    search_cursor: int
    """The search for ancestors has been from its root down to here."""
    blocks: int
    grid_arrivals: int
    grid_released: int
    """The publication with which the last grid sync ended."""
    shadow_bytes: int
    spare_hit: int
    in_shared: int
    """Whether the access that is being checked is to shared memory."""


@inline
def pool_of(check: Check) -> Pool:
    return Pool.at(check.pool)


@inline
def lanes_in(check: Check, warp: int) -> int:
    """The lanes that a warp has: the last of a block may be short."""
    return (1 << min(check.threads - 32 * warp, 32)) - 1


@inline
def hashed(key: int, slots: int) -> int:
    return shift_right(key * _HASH, 40) & (slots - 1)


def hit(check: Check, kind: int, origin: int, other_origin: int, region: int, relation: int, thread: int) -> Hit:
    """Count an occurrence. The caller adds details to the result, which only the first occurrence keeps."""
    key = kind | relation << 5 | origin << 7 | other_origin << 22 | (region + 1) << 38
    index = hashed(key, HIT_SLOTS)
    found = Hit.at(check.hits, index)
    while found.key and found.key != key:
        index = (index + 1) & (HIT_SLOTS - 1)
        found = Hit.at(check.hits, index)
    if found.key:
        found.count += 1
    if found.key or check.hit_count == MAX_HITS:
        return Hit.at(check.spare_hit)
    check.hit_count += 1
    found.key, found.order, found.count, found.kind = key, check.hit_count, 1, kind
    found.origin, found.other_origin, found.region, found.relation = origin, other_origin, region, relation
    found.block, found.ordinal, found.thread = slot_of(check.block).number, slot_of(check.block).ordinal, thread
    return found
