"""PyCUDA's modules, and the images of them that programs keep in files."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from pathlib import Path

from hpc_magic.compilers.nvrtc import STAND_INS
from hpc_magic.emulate.kernels.compiling import compile_module, kernel_named
from hpc_magic.emulate.kernels.launching import Launcher
from hpc_magic.emulate.kernels.namespaces import Partial
from hpc_magic.emulate.pycuda.driver.contexts import LogicError, require_context
from hpc_magic.emulate.pycuda.driver.functions import Function
from hpc_magic.emulate.pycuda.driver.memory import DeviceAllocation
from hpc_magic.errors import Unsupported

__all__ = ["Module", "module_from_buffer", "module_from_file"]

FROM_NVCC = """#include <limits.h>
#include <stdint.h>
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
"""
"""What PyCUDA's sources get without asking, from the headers that nvcc reads first."""
_INCLUDE = re.compile(r"^\s*#\s*include\s*[<\"]([\w.]+)[>\"]", re.MULTILINE)
_SOURCE_FOLLOWS = b"\n// Compiled by hpc_magic's stand-in for PyCUDA from: "


class Module(Partial):
    """Kernels and variables. Unless `no_extern_c`, all of the source has C linkage."""

    def __init__(self, source: str, options: Sequence[str], no_extern_c: bool) -> None:
        self._recipe = source, options, no_extern_c
        # nvcc has read the C headers before the source starts, so their templates never get C linkage.
        standard = "".join(f"#include <{name}>\n" for name in _INCLUDE.findall(source) if (STAND_INS / name).is_file())
        before, after = ("", "") if no_extern_c else (standard + 'extern "C" {', "}")
        self._module = compile_module(source, options, FROM_NVCC + before, after, by_nvcc=True)

    def get_function(self, name: str) -> Function:
        """The kernel with this symbol."""
        return Function(Launcher(kernel_named(self._module, name, LogicError, 'Declare it extern "C".')))

    def get_global(self, name: str) -> tuple[DeviceAllocation, int]:
        """The pointer to a `__device__` or `__constant__` variable, and its size."""
        buffer = self._module.symbol(name)
        return DeviceAllocation.to(buffer), buffer.nbytes

    def _image(self) -> bytes:
        """PTX, which a real driver loads too. The source follows in a comment, since launches need its types."""
        return f"{self._module._first.ptx}".encode() + _SOURCE_FOLLOWS + json.dumps(self._recipe).encode() + b"\n"


def module_from_buffer(image: bytes) -> Module:
    """Load what `pycuda.compiler.compile` gave."""
    require_context()
    _, is_ours, recipe = bytes(image).partition(_SOURCE_FOLLOWS)
    if not is_ours:
        raise Unsupported(
            "The stand-in loads no cubin or PTX that was compiled elsewhere. Give SourceModule its source."
        )
    return Module(*json.loads(recipe))


def module_from_file(filename: str) -> Module:
    """The same, from a file."""
    return module_from_buffer(Path(filename).read_bytes())
