"""Every example in the manual runs as written, page by page, in a real kernel."""

import contextlib
import re
from pathlib import Path

import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

from hpc_magic import settings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SET_UP = "%load_ext hpc_magic\nimport numpy as np, hpc_magic as hpc"
# A value arrives whole, where printed text may come in pieces.
DEVICES = "[device.id for device in hpc.devices()], hpc.current('cuda').id, hpc.current('opencl').id"
# These connect engines, pick a device or set compiler options for good, so each gets a kernel of its own.
CHANGE_THE_PROCESS = {"clusters.md", "magics.md", "programs.md"}


def examples(page):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)
    return [code for kind, code in blocks if kind == "python" or (kind != "text" and code.startswith("%%"))]


@contextlib.contextmanager
def started_kernel():
    """A function that runs cells in a new kernel, and raises at the first that fails."""
    client = NotebookClient(new_notebook(), timeout=120)

    def run(*sources):
        client.nb.cells = [new_code_cell(source) for source in sources]
        for index, cell in enumerate(client.nb.cells):
            client.execute_cell(cell, index)
        return client.nb.cells

    with client.setup_kernel():
        yield run


@pytest.fixture(scope="module")
def shared_kernel():
    """Starting a kernel and its compilers costs more than most pages' examples do."""
    with started_kernel() as run:
        yield run


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, request):
    sources = [f"__import__('os').chdir({str(tmp_path)!r})", SET_UP, *examples(page)]
    if page.name in CHANGE_THE_PROCESS:
        with started_kernel() as run:
            cells = run(*sources)
    else:
        run = request.getfixturevalue("shared_kernel")
        before = run("%reset -f", SET_UP, DEVICES)[-1].outputs[-1].data
        cells = run(*sources)
        after = run(DEVICES)[-1].outputs[-1].data
        assert after == before, "Later pages would meet other devices: add this one to CHANGE_THE_PROCESS."
    assert all(cell.execution_count for cell in cells)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    links = re.findall(r"\]\(([\w./-]+\.\w+)(?:#([\w-]*))?\)", page.read_text(encoding="utf-8"))
    assert [file for file, _ in links if not (page.parent / file).exists()] == []
    assert [(file, anchor) for file, anchor in links if anchor and anchor not in anchors(page.parent / file)] == []


def test_every_setting_is_in_the_manual():
    listed = re.findall(r"^\| `(HPC_MAGIC_\w+)`", (ROOT / "docs/launches.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert listed == [setting.name for setting in settings.OWN]
