"""Rerouting Numba lasts for a process, so each of these tests has its own."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from hpc_magic.emulate.numba import require_numba_cuda

WITHOUT = """
import importlib.util, sys
from hpc_magic.emulate import imports
imports.reroute()
sys.path[:] = [each for each in sys.path if "site-packages" not in each and "dist-packages" not in each]
assert importlib.util.find_spec("numba") is None
try:
    from numba import cuda
except ImportError as error:
    print(error)
"""


def output_of(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.skipif(find_spec("numba_cuda") is None, reason="needs the numba extra")
def test_unchanged_programs():
    print(output_of("-m", "pytest", "-q", "--tb=short", str(Path(__file__).with_name("numba_programs.py"))))


def test_a_missing_numba_says_how_to_install_it():
    assert "Numba's CUDA kernels need numba-cuda. Run: pip install" in output_of("-c", WITHOUT)


@pytest.mark.skipif(find_spec("numba_cuda") is None, reason="needs the numba extra")
@pytest.mark.parametrize("version", ["0.21.3", "0.31.0"])
def test_an_untested_numba_is_refused_with_a_cure(version, tmp_path, monkeypatch):
    (tmp_path / f"numba_cuda-{version}.dist-info").mkdir()
    (tmp_path / f"numba_cuda-{version}.dist-info/METADATA").write_text(f"Name: numba-cuda\nVersion: {version}\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ImportError, match=f"0.22 to 0.30, and this is {version}. Run pip install"):
        require_numba_cuda()
