import pytest

import hpc_magic as hpc


@pytest.fixture(params=[(), ("-G",)], ids=["optimised", "debug"])
def options(request):
    """Unoptimised PTX has calls, generic addresses and local variables where optimised PTX has none."""
    return request.param


@pytest.fixture
def build():
    def compile_for_simulator(source, options=()):
        return hpc.compile(source, "cuda", device="cuda:sim", options=["-w", *options])

    return compile_for_simulator
