"""Reports, traces and the explorer, as a notebook shows them."""

import re

import numpy as np
import pytest
from notebook_kernel import NotebookKernel

import hpc_magic as hpc

CELL = """%%cuda -d cuda:sim
__global__ void copy(const float* x, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;  // <script>alert(1)</script>
    float value = x[8 * i];
    y[i] = value;
}
__global__ void spin(float* x) { while (x[0] == 0) x[1 + threadIdx.x] += 1; }
"""


@pytest.fixture(scope="module")
def launch():
    return hpc.compile(CELL.partition("\n")[2], "cuda", device="cuda:sim").copy[3, 64]


@pytest.fixture(scope="module")
def trace(launch):
    return launch.trace(np.zeros(8 * 192, "f4"), np.zeros(192, "f4"))


@pytest.fixture(scope="module")
def notebook():
    with NotebookKernel() as kernel:
        kernel.ok(CELL)
        yield kernel


def test_static_forms_survive_an_untrusted_notebook(launch, trace):
    report = launch.check(np.zeros(8, "f4"), np.zeros(192, "f4"))
    for shown in (report, report.findings[0], trace, trace.view()):
        markup = shown._repr_html_()
        assert not re.search(r"<(script|style|svg)|var\(", markup)
    assert "&lt;script&gt;" in report._repr_html_() and "&lt;script&gt;" in trace._repr_html_()
    assert "Line 3 uses 12% of the bytes it fetches" in trace._repr_html_()


def test_explorer_follows_its_menus(trace):
    explorer = trace.explore()
    assert (explorer.line.value, explorer.view.summary) == (3, trace.view().summary)
    explorer.block.value, explorer.warp.value = 2, 1
    explorer.line.value = 4
    assert explorer.view.title == "line 4, block 2, warp 1"
    assert "writes y with 32 lanes in 4 sectors" in explorer.children[-1].value


def test_a_cell_counts_its_magic_as_line_one(notebook):
    result = notebook.ok("copy[1, 32].check(np.zeros(8, 'f4'), np.zeros(32, 'f4'))")
    assert "line 4: thread 1 of block 0 reads x[8]" in result.text and "reads x[8]" in result.html


def test_explorer_leaves_a_static_form(notebook):
    result = notebook.ok("copy[1, 32].trace(np.zeros(256, 'f4'), np.zeros(32, 'f4')).explore()")
    assert "Sectors" in result.html and "Sectors" in result.text


def test_an_endless_check_can_be_interrupted(notebook):
    notebook.ok("spin[1, 32].check(np.ones(33, 'f4'))")
    result = notebook.run("spin[1, 32].check(np.zeros(33, 'f4'))", interrupt_after=0.5)
    assert result.error_name == "KeyboardInterrupt"
    assert notebook.value("spin[1, 32].check(np.ones(33, 'f4')).ok") is True
