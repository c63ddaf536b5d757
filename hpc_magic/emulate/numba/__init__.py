"""Numba's CUDA kernels on our devices. Numba's own compiler makes the PTX.

`translation` turns a Python function into a `Module`, with `hooks`, `lines` and `linking`, and with `variables` and
`marks` for a debug build. `passing` turns its arguments into ours. `adapter` is `hpc.kernel`. `rerouting` puts
`hardware`, `memory` and `launching` where Numba calls the driver.
"""

from __future__ import annotations

import importlib.metadata
import importlib.util
from typing import TYPE_CHECKING, Any

from hpc_magic import installing
from hpc_magic.errors import DeviceUnavailable

if TYPE_CHECKING:
    from hpc_magic.core.kernel import Kernel

_OLDEST, _NEWEST = (0, 22), (0, 30)
"""Without a driver, Numba's public compiler refuses any kernel that calls a device function, and it has no public way
to launch. So we replace inner parts of it, which another version may have changed."""


class NumbaMissing(DeviceUnavailable, ImportError):
    """Code that guards its import of Numba goes on working."""


def require_numba_cuda() -> None:
    """Numba's own, older `numba.cuda` will not do."""
    if importlib.util.find_spec("numba_cuda") is None:
        raise NumbaMissing(f"Numba's CUDA kernels need numba-cuda. Run: {installing.install_command('numba')}")
    version = importlib.metadata.version("numba-cuda")
    if not _OLDEST <= tuple(map(int, version.split(".")[:2])) <= _NEWEST:
        tested = " to ".join(f"{major}.{minor}" for major, minor in (_OLDEST, _NEWEST))
        raise NumbaMissing(
            f"hpc_magic works with numba-cuda {tested}, and this is {version}. "
            f"Run {installing.install_command('numba')}, and restart the kernel."
        )


def install() -> None:
    """Send all that `numba.cuda` would ask of a GPU to the simulator."""
    from numba import cuda

    if cuda.config.ENABLE_CUDASIM:
        raise DeviceUnavailable(
            "NUMBA_ENABLE_CUDASIM selects Numba's own simulator, which hpc_magic.emulate replaces. "
            "Unset it, and restart the kernel."
        )
    from hpc_magic.emulate.numba.rerouting import reroute

    reroute()


def kernel(function: Any) -> Kernel:
    """Our `Kernel` for a `@cuda.jit` one, with `check`, `trace`, `predict` and `debug`. Its decorator is line 1.

    Under `hpc_magic.emulate`, it also takes CuPy's and PyCUDA's kernels.
    """
    if hasattr(type(function), "hpc_kernel") or "hpc_kernel" in getattr(function, "__dict__", ()):
        own: Kernel = function.hpc_kernel
        return own
    require_numba_cuda()
    from hpc_magic.emulate.numba.adapter import NumbaKernel

    return NumbaKernel(function)
