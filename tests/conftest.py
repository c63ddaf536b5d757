"""The `device` fixture, which runs a test on every device of this machine that runs kernels.

HPC_MAGIC_TEST_DEVICES limits it to some ids, and HPC_MAGIC_TEST_REQUIRE names devices (by id, or by part of
their platform or name) whose absence is a failure. An id may end in `+isolated` or `+in-process`.
"""

import functools
import os

import pytest

import hpc_magic as hpc

LANGUAGE_OF = {"cuda": "cuda", "opencl": "opencl", "wgpu": "wgsl"}


def listed(variable):
    return [word for word in os.environ.get(variable, "").split(",") if word]


@functools.cache
def device_ids():
    if chosen := listed("HPC_MAGIC_TEST_DEVICES"):
        return chosen
    ids = [device.id for device in hpc.devices() if device.framework != "host"]
    first_isolated = [device.id for device in hpc.devices("opencl") if device.isolated][:1]
    return ids + [f"{id}+in-process" for id in first_isolated]


def pytest_configure(config):
    config.addinivalue_line("markers", "frameworks(*names): run only on devices of these frameworks")
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU")
    for wanted in listed("HPC_MAGIC_TEST_REQUIRE"):
        if not any(wanted in f"{device.id} {device.name} {device.info.get('platform')}" for device in hpc.devices()):
            raise pytest.UsageError(f"{wanted} is required, but its tests would be skipped:\n{hpc.devices()!r}")


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("frameworks")
        frameworks = marker.args if marker else LANGUAGE_OF
        ids = [id for id in device_ids() if id.rpartition("/")[2].partition(":")[0] in frameworks]
        metafunc.parametrize("device", ids, indirect=True)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not hpc.devices("cuda", "gpu"):
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="module")
def device(request):
    """A device, current for its language while a module's tests run on it."""
    id, _, place = request.param.partition("+")
    if "/" in id:
        request.getfixturevalue("cluster")
    was_isolated = hpc.device(id).isolated
    chosen = hpc.device(id, isolate={"isolated": True, "in-process": False, "": None}[place])
    with hpc.use(chosen):
        yield chosen
    if place:
        hpc.device(id, isolate=was_isolated)


@pytest.fixture(scope="module")
def language(device):
    return LANGUAGE_OF[device.framework]


@pytest.fixture(scope="session")
def cluster():
    """Two real ipyparallel engines on loopback, connected."""
    ipyparallel = pytest.importorskip("ipyparallel", reason="needs the cluster extra")
    with ipyparallel.Cluster(n=2, log_level=40) as client:
        hpc.connect(client)
        yield client


@pytest.fixture
def kernel_devices(request):
    """Every device under test at once, each as it is now."""
    ids = dict.fromkeys(id.partition("+")[0] for id in device_ids())
    if any("/" in id for id in ids):
        request.getfixturevalue("cluster")
    return [hpc.device(id) for id in ids]
