import numpy as np
import pytest
from portable import basic


@pytest.fixture
def scale(language):
    return basic("scale", language).over(256, block=32)


@pytest.fixture
def add(language):
    return basic("add", language).over(256, block=32)


@pytest.fixture
def ramp():
    return np.arange(256, dtype="f4")
