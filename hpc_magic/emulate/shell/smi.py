"""Our `nvidia-smi`."""

from __future__ import annotations

import csv
import sys

from hpc_magic.core import registry
from hpc_magic.emulate.shell import command_line, running
from hpc_magic.errors import Unsupported
from hpc_magic.simulator import target


def main(words: list[str]) -> int:
    """Describe the simulated device."""
    device = registry.device("cuda:sim")
    facts = {
        "index": "0",
        "count": "1",
        "name": device.name,
        "compute_cap": ".".join(map(str, target.COMPUTE_CAPABILITY)),
        "memory.total": f"{device.memory >> 20} MiB",
    }
    running.announce("nvidia-smi is hpc_magic's stand-in. There is no NVIDIA GPU in use.")
    options = command_line.values_by_option(words)
    if "--query-gpu" in options:
        _print_query(facts, options["--query-gpu"].split(","), options.get("--format", "").split(","))
    elif {"-L", "--list-gpus"} & set(words):
        print(f"GPU 0: {device.name}")
    elif {"dmon", "pmon", "topo", "nvlink"} & set(words):
        raise Unsupported(f"The stand-in has no `{words[0]}`.")
    else:
        print(f"GPU 0: {device.name}")
        print(f"  compute capability {facts['compute_cap']}, {target.MULTIPROCESSORS} multiprocessors")
        print(f"  {facts['memory.total']} of memory, which is this machine's own")
    return 0


def _print_query(facts: dict[str, str], fields: list[str], form: list[str]) -> None:
    values = [facts.get(name.strip().removeprefix("gpu_"), "[N/A]") for name in fields]
    values = [value.removesuffix(" MiB") if "nounits" in form else value for value in values]
    csv.writer(sys.stdout, lineterminator="\n").writerows([values] if "noheader" in form else [fields, values])
