"""Runs generated kernels on a GPU and on the simulator, compares them, and records the GPU's answers.

PYTHONPATH=tests python -m simulator.differential --seeds 400 --record tests/simulator/gpu_answers.json
"""

import argparse
import hashlib
import json
import multiprocessing
import os
from pathlib import Path

import numpy as np
from simulator import instruction_forms, random_kernels

import hpc_magic as hpc

RECORDED_SEEDS = 200


def digest(values):
    return hashlib.sha256(values.astype("<u8").tobytes()).hexdigest()[:10]


def answers(case, device):
    """The results, by name, of a group of instructions or of a seed's kernel."""
    # Unoptimised code must give the same answers, by way of calls, generic addresses and local variables.
    options = ["-G"] if device == "cuda:sim" and isinstance(case, int) and case % 4 == 3 else []
    if case in instruction_forms.GROUPS:
        kernel = hpc.compile(instruction_forms.source(case), "cuda", device=device).kernel
        return instruction_forms.run(case, kernel)
    generator = random_kernels.Generator(case)
    kernel = hpc.compile(generator.source(), "cuda", device=device, options=["--fmad=false", "-w", *options]).kernel
    return {f"seed {case}": generator.run(kernel)}


def compare(case):
    wanted, found = answers(case, "cuda:0"), {}
    try:
        found = answers(case, "cuda:sim")
    except hpc.Error as error:
        print(f"{case}: {error}")
    differing = [name for name in wanted if not np.array_equal(wanted[name], found.get(name))]
    return wanted, differing, hpc.device("cuda:0").name


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=400)
    parser.add_argument("--record", type=Path, help="write digests of the GPU's answers here")
    parser.add_argument("--keep", type=Path, help="write the GPU's answers that differ to this .npz file")
    arguments = parser.parse_args()
    with multiprocessing.get_context("spawn").Pool(min(os.cpu_count(), 14)) as pool:
        results = pool.map(compare, [*instruction_forms.GROUPS, *range(arguments.seeds)], chunksize=1)
    differing = {name: wanted[name] for wanted, names, _ in results for name in names}
    forms = sum(len(wanted) for wanted, _, _ in results) - arguments.seeds
    print(f"{results[0][2]}: {forms} instruction forms and {arguments.seeds} kernels; {len(differing)} differ")
    print(*differing, sep=", ")
    if arguments.record:
        recorded = results[: len(instruction_forms.GROUPS) + RECORDED_SEEDS]
        digests = {name: digest(values) for wanted, _, _ in recorded for name, values in wanted.items()}
        arguments.record.write_text(json.dumps({"device": results[0][2], "digests": digests}, indent=0) + "\n")
    if arguments.keep:
        np.savez_compressed(arguments.keep, **differing)
    return bool(differing)


if __name__ == "__main__":
    raise SystemExit(main())
