"""The GPU that is simulated: an sm_80, with an A100's counts."""

COMPUTE_CAPABILITY = (8, 0)
MULTIPROCESSORS = 108
THREADS_PER_MULTIPROCESSOR = 2048
BLOCKS_PER_MULTIPROCESSOR = 32
SHARED_PER_MULTIPROCESSOR = 164 << 10
HEAP_BYTES = 8 << 20
"""What `malloc` in a kernel can hand out."""


def resident_blocks(threads: int) -> int:
    """How many blocks of this size can be running at once."""
    warps = -(-threads // 32)
    return MULTIPROCESSORS * min(THREADS_PER_MULTIPROCESSOR // 32 // warps, BLOCKS_PER_MULTIPROCESSOR)
