"""The contract suite, against a real cluster of two engines on loopback."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import hpc_magic as hpc

TESTS = Path(__file__).parents[1]


@pytest.mark.timeout(900)
def test_the_contract_holds_on_two_engines():
    pytest.importorskip("ipyparallel", reason="needs the cluster extra")
    opencl = [*hpc.devices("opencl", "cpu"), hpc.device("opencl:sim")][0]
    environment = {**os.environ, "HPC_MAGIC_TEST_DEVICES": f"e0/{opencl.id},e1/{hpc.current('cuda').id}"}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", str(TESTS / "contract")]
    result = subprocess.run(command, cwd=TESTS.parent, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]
