import json
import os
import re
import subprocess
import sys

import pytest

import hpc_magic as hpc
from hpc_magic.cli import main
from hpc_magic.cli.lessons import first_lesson


def python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *arguments], env={**os.environ, **environment}, capture_output=True, text=True
    )


def test_demo_runs_the_first_lesson_and_says_where():
    result = python("-m", "hpc_magic", "demo", "-d", "cuda:sim")
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"1 x blur +on cuda:sim", result.stdout)
    assert re.search(rf"1 x invert +on {hpc.current('opencl').id}", result.stdout)
    assert result.stdout.endswith("Verified: every result equals NumPy's.\n") and result.stderr == ""


def test_demo_stops_at_a_wrong_result(tmp_path):
    cells = [{"cell_type": "code", "source": [code]} for code in ("x = 1", "assert x == 2", "print('went' + ' on')")]
    (tmp_path / "wrong.ipynb").write_text(json.dumps({"cells": cells}))
    script = "import pathlib, sys, hpc_magic.cli.demo as demo; demo.run_notebook(pathlib.Path(sys.argv[1]))"
    result = python("-c", script, str(tmp_path / "wrong.ipynb"))
    assert result.returncode == 1 and "Cell 2 of wrong.ipynb failed" in result.stderr and "went on" not in result.stdout


def test_demo_refuses_a_missing_device(capsys):
    assert main(["demo", "-d", "cuda:77"]) == 1
    assert capsys.readouterr().err.startswith("hpc-magic demo: There is no device 'cuda:77'")


def test_doctor_runs_a_kernel_on_every_device(capsys):
    assert main(["doctor"]) == 0
    report = capsys.readouterr().out
    for device in hpc.devices():
        assert device.id == "host" or re.search(rf"ok +{device.id} ", report)


def test_doctor_reports_bad_settings_with_their_cures(capsys, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("HPC_MAGIC_DEVICE", "cuda:77")
    monkeypatch.setenv("HPC_MAGIC_NVCC", str(tmp_path / "file"))
    assert main(["doctor"]) == 1
    report = capsys.readouterr().out
    assert re.search(r"FAILED +%%cuda +HPC_MAGIC_DEVICE asks for cuda:77", report)
    assert re.search(r"missing +nvcc", report)


def test_lab_copies_lessons_but_never_over_an_edit(tmp_path):
    folder = tmp_path / "my lessons"
    lesson = folder / first_lesson().name
    assert main(["lab", str(folder), "--copy-only"]) == 0
    assert lesson.read_bytes() == first_lesson().read_bytes()
    lesson.write_text("my edit")
    main(["lab", str(folder), "--copy-only"])
    assert lesson.read_text() == "my edit" and not list(folder.glob(".*"))


def test_lab_says_when_it_cannot_copy(tmp_path, capsys):
    (tmp_path / "file").touch()
    assert main(["lab", str(tmp_path / "file"), "--copy-only"]) == 1
    assert "Name another folder" in capsys.readouterr().err


def test_an_unknown_command_lists_the_real_ones(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["lap"])
    assert "doctor" in capsys.readouterr().err
