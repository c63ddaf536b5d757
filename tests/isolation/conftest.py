import os

import pytest
from faulty import Bench

import hpc_magic as hpc
from hpc_magic.core.queue import interrupt_queues


def pytest_generate_tests(metafunc):
    if "cpu" in metafunc.fixturenames:
        ids = [device.id for device in hpc.devices("opencl", "cpu")]
        missing = pytest.param(None, marks=pytest.mark.skip(reason="needs an OpenCL runtime for the CPU"))
        metafunc.parametrize("cpu", ids or [missing], indirect=True)


@pytest.fixture(scope="module")
def cpu(request):
    """Each CPU OpenCL device, in its worker."""
    return hpc.device(request.param, isolate=True)


@pytest.fixture(scope="module")
def first_cpu():
    """One of them, for what does not depend on the runtime."""
    found = hpc.devices("opencl", "cpu") or pytest.skip("needs an OpenCL runtime for the CPU")
    return hpc.device(found[0], isolate=True)


@pytest.fixture(scope="module")
def bench(first_cpu):
    return Bench(first_cpu)


@pytest.fixture(autouse=True)
def no_kernel_left_running():
    """A test that fails with an endless kernel queued would hang the next."""
    yield
    interrupt_queues()


@pytest.fixture(scope="package", autouse=True)
def cached_bytecode(tmp_path_factory):
    """Where Python may not write bytecode beside its libraries, each of the many workers would compile them anew."""
    with pytest.MonkeyPatch.context() as patch:
        if "PYTHONDONTWRITEBYTECODE" in os.environ:
            patch.delenv("PYTHONDONTWRITEBYTECODE")
            patch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "bytecode"))
        yield
