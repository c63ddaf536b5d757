"""Runs generated kernels on a GPU and on the simulator, compares them, and records the GPU's answers.

PYTHONPATH=tests python -m simulator.differential --seeds 400 --record tests/simulator/gpu_answers.json
"""

import argparse
import hashlib
import json
import multiprocessing
import os
import time
from pathlib import Path

import numpy as np
from simulator import instruction_forms, random_kernels

import hpc_magic as hpc

NEVER_RUN = {179}
"""This seed's kernel gave no answer on an H100, for a cause that is unknown. It may hang a GPU."""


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


def in_parallel(cases, device, seconds):
    """The answers of the cases that finish in time. A case that fails is reported, and has none."""
    pool = multiprocessing.get_context("spawn").Pool(min(os.cpu_count(), 14))
    pending, found = {case: pool.apply_async(answers, (case, device)) for case in cases}, {}
    deadline = time.monotonic() + seconds
    for case, result in pending.items():
        result.wait(max(deadline - time.monotonic(), 0))
        try:
            found[case] = result.get(0)
        except hpc.Error as error:
            print(f"{case} fails on {device}: {error}", flush=True)
        except multiprocessing.TimeoutError:
            continue
    pool.terminate()
    missing = [case for case in cases if case not in found]
    print(f"{device}: {len(found)} cases done, {len(missing)} not, from {missing[:20]}", flush=True)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=400)
    parser.add_argument("--seconds", type=float, default=600, help="the time allowed on each device")
    parser.add_argument("--record", type=Path, help="write digests of the GPU's answers here")
    parser.add_argument("--keep", type=Path, help="write the GPU's answers that differ to this .npz file")
    arguments = parser.parse_args()
    seeds = [seed for seed in range(arguments.seeds) if seed not in NEVER_RUN]
    cases, gpu = [*instruction_forms.GROUPS, *seeds], hpc.device("cuda:0")
    wanted = in_parallel(cases, gpu.id, arguments.seconds)
    if arguments.record:
        digests = {name: digest(values) for each in wanted.values() for name, values in each.items()}
        arguments.record.write_text(json.dumps({"device": gpu.name, "digests": digests}, indent=0) + "\n")
    found = in_parallel(list(wanted), "cuda:sim", arguments.seconds)
    pairs = {name: (values, wanted[case][name]) for case, each in found.items() for name, values in each.items()}
    differing = {name: theirs for name, (ours, theirs) in pairs.items() if not np.array_equal(ours, theirs)}
    print(f"{gpu.name}: {len(differing)} of {len(pairs)} instruction forms and kernels differ:", *differing)
    if arguments.keep:
        np.savez_compressed(arguments.keep, **differing)
    return bool(differing) or len(found) < len(cases)


if __name__ == "__main__":
    raise SystemExit(main())
