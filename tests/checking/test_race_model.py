"""Random programs of accesses and syncs, judged by the checker and by plain vector clocks."""

import itertools

import numpy as np
import pytest

import hpc_magic as hpc

BLOCKS, THREADS, BYTES, ROUNDS = 2, 40, 32, 150
READ, WRITE, WRITE_BYTE, ATOMIC, BARRIER, SYNCWARP = range(6)
INTERPRETER = """__global__ void run(const int* program, int steps, int* memory) {
    for (int step = 0; step < steps; step++) {
        const int* now = program + 4 * step;
        int action = now[0], at = now[2];
        bool mine = blockIdx.x * blockDim.x + threadIdx.x - now[1] < now[3];
        if (action == 0 && mine) { volatile int seen = memory[at / 4]; }
        if (action == 1 && mine) memory[at / 4] = 0x01010101 * (step + 1);
        if (action == 2 && mine) ((char*)memory)[at] = step + 1;
        if (action == 3 && mine) atomicOr(&memory[at / 4], 0);
        if (action == 4) __syncthreads();
#if WARP_SYNCS
        if (action == 5 && threadIdx.x < 32 && now[3] >> threadIdx.x & 1) __syncwarp(now[3]);
#endif
    }
}"""


def random_program(random, syncs):
    """Steps of (action, first thread, byte, number of threads or mask)."""
    threads = random.choice([0, 1, 2, 3, 33, THREADS], 3, replace=False)
    program = []
    for _ in range(4):
        action = random.choice([READ, READ, WRITE, WRITE_BYTE, ATOMIC])
        crowd = random.choice([1, 3, 36]) if action == READ else 1
        program.append((action, random.choice(threads), random.integers(6), crowd))
        for _ in range(random.integers(3)):
            program.append((random.choice(syncs), -1, 0, random.choice([3, 6, 12, 5, -1])))
    program = [tuple(map(int, step)) for step in program]
    # A store after the same thread's atomic is excused, as the reset of a ticket counter.
    tickets = {(thread, at // 4) for action, thread, at, _ in program if action == ATOMIC}
    resets = {(thread, at // 4) for action, thread, at, _ in program if action in (WRITE, WRITE_BYTE)}
    return random_program(random, syncs) if tickets & resets else program


def has_race(program):
    known = np.eye(BLOCKS * THREADS, dtype=int)
    accesses = []
    for action, thread, at, mask in program:
        if action < BARRIER:
            touched = {at} if action == WRITE_BYTE else set(range(at // 4 * 4, at // 4 * 4 + 4))
            accesses += [(action, each, touched, known[each].copy()) for each in range(thread, thread + mask)]
            continue
        members = range(THREADS) if action == BARRIER else [lane for lane in range(32) if mask >> lane & 1]
        for block in range(BLOCKS):
            group = [block * THREADS + member for member in members]
            known[group] = known[group].max(axis=0)
            known[group, group] += 1
    return any(
        one[2] & other[2] and {one[0], other[0]} not in ({READ}, {ATOMIC}) and one[3][one[1]] > other[3][one[1]]
        for one, other in itertools.combinations(accesses, 2)
    )


@pytest.mark.parametrize("syncs", [[BARRIER], [BARRIER, SYNCWARP, SYNCWARP]])
def test_agrees_with_vector_clocks(syncs):
    module = hpc.compile(INTERPRETER, "cuda", device="cuda:sim", defines={"WARP_SYNCS": SYNCWARP in syncs})
    launch = module.run[BLOCKS, THREADS]
    random, verdicts = np.random.default_rng(0), []
    for _ in range(ROUNDS):
        program = random_program(random, syncs)
        report = launch.check(np.array(program, "i4"), len(program), np.zeros(BYTES // 4, "i4"))
        verdicts.append(has_race(program))
        assert {finding.kind for finding in report.findings} == ({"race"} if verdicts[-1] else set()), (program, report)
    assert 0.15 < np.mean(verdicts) < 0.85
