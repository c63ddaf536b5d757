"""Every lesson runs under nbval. Outputs differ by machine, so the lessons assert their own results."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

NOTEBOOKS = Path(__file__).parent.parent / "notebooks"
LESSONS = sorted(NOTEBOOKS.glob("[0-9]*.ipynb"))


def code_cells(path):
    return [cell for cell in json.loads(path.read_text(encoding="utf-8"))["cells"] if cell["cell_type"] == "code"]


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_runs(lesson, tmp_path):
    copy = tmp_path / lesson.name
    copy.write_bytes(lesson.read_bytes())
    command = [sys.executable, "-m", "pytest", "-q", "--nbval-lax", "--nbval-current-env", copy.name]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert f"{len(code_cells(lesson))} passed" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_can_be_read_without_running_it(lesson):
    outputs = [output for cell in code_cells(lesson) for output in cell["outputs"]]
    assert any("text/html" in output.get("data", {}) for output in outputs)
    assert not any(output["output_type"] == "error" for output in outputs)
