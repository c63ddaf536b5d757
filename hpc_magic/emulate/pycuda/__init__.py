"""A stand-in for PyCUDA. Its kernels run on the simulator, and its array arithmetic is NumPy's."""

from __future__ import annotations

from hpc_magic.emulate.distributions import PYCUDA_VERSION
from hpc_magic.emulate.kernels.namespaces import refusing, submodule

VERSION_TEXT = __version__ = PYCUDA_VERSION
_release, _plus, _label = PYCUDA_VERSION.partition("+")
VERSION, VERSION_STATUS = tuple(map(int, _release.split("."))), _plus + _label
__getattr__ = refusing(__name__)

for _name in ("characterize", "debug", "gl", "sparse"):
    submodule(f"{__name__}.{_name}")
