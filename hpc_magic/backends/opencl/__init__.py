"""Every OpenCL device, through pyopencl."""

from __future__ import annotations

from typing import Any

from hpc_magic import opencl_runtimes
from hpc_magic.backend import DeviceSpec, Driver
from hpc_magic.backends.opencl.discovery import describe, list_devices, probe
from hpc_magic.backends.opencl.driver import OpenclDriver
from hpc_magic.backends.opencl.library import cl

__all__ = ["open_context", "open_driver", "probe"]

opencl_runtimes.expose()


def open_driver(spec: DeviceSpec) -> Driver:
    """Open a listed device, with a context of its own."""
    return OpenclDriver(spec, cl.Context([list_devices()[spec.index]]))


def open_context(context: Any) -> Driver:
    """A driver on the user's own pyopencl context, to reach the arrays in it."""
    return OpenclDriver(describe(context.devices[0], "pyopencl", -1, isolate=False), context)
