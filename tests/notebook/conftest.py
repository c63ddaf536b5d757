import pytest
from notebook_kernel import PRELUDE, NotebookKernel


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """The folder that the notebook runs in."""
    return tmp_path_factory.mktemp("notebook")


@pytest.fixture(scope="session")
def shared_kernel(folder):
    with NotebookKernel(cwd=folder) as kernel:
        yield kernel


@pytest.fixture
def notebook(shared_kernel):
    """A real kernel with an empty namespace."""
    shared_kernel.ok(f"%reset -f\n{PRELUDE}")
    return shared_kernel
