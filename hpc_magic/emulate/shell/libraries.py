"""`nvcc -shared`: a program with no `main()`, whose CUDA calls are served in the process that loads it."""

from __future__ import annotations

import atexit
import ctypes
import dataclasses
import functools
import json
import os
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hpc_magic import settings
from hpc_magic.core import registry
from hpc_magic.cudaapi import library
from hpc_magic.cudaapi.session import Session
from hpc_magic.cudaapi.status import Code
from hpc_magic.emulate import watching
from hpc_magic.emulate.shell import products, running
from hpc_magic.emulate.shell.products import Product
from hpc_magic.errors import Unsupported
from hpc_magic.hardware import gpus
from hpc_magic.programs import architecture, failures, files
from hpc_magic.programs.arguments import sort_arguments
from hpc_magic.programs.build import Built, build
from hpc_magic.source import Source, make_source

_EXPORTING = "#pragma GCC visibility push(default)\n"


def write(path: Path, product: Product) -> Built:
    """The library holds its sources too, for its messages and for programs that our `nvcc` links with it."""
    if sys.platform != "linux":
        raise Unsupported("The stand-in for nvcc makes shared libraries only on Linux. Use %cuda FILE instead.")
    made = _build(product)
    if made.binary.runtime is not None:
        raise Unsupported("The stand-in makes no shared library of code that only the real nvcc builds, as Thrust is.")
    units = [dataclasses.replace(each, code=each.code.removeprefix(_EXPORTING)) for each in made.sources[:-1]]
    products.write_library(path, made.binary.program, Product(units, product.words))
    return made


def _build(product: Product) -> Built:
    units = [dataclasses.replace(unit, code=_EXPORTING + unit.code) for unit in product.units]
    return build([*units, _loader()], sort_arguments(product.words), None)


def _loader() -> Source:
    macros = {
        "PYTHON": sys.executable,
        "PYTHON_LIBRARY": os.path.join(*sysconfig.get_config_vars("LIBDIR", "INSTSONAME")),
        "SERVING_MODULE": __name__,
        "DISPATCH_VARIABLE": settings.PROGRAM_DISPATCH.name,
    }
    lines = [f"#define {name} {json.dumps(text, ensure_ascii=False)}\n" for name, text in macros.items()]
    return make_source("".join([*lines, Path(__file__).with_name("library_loader.cpp").read_text("utf-8")]), "cuda")


class _Connection(ctypes.Structure):
    _fields_ = (("path", ctypes.c_char_p), ("dispatch", library.DISPATCH))


def serve(address: int) -> None:
    """What library_loader.cpp calls as a library is loaded."""
    connection = _Connection.from_address(address)
    guest = _Guest(Path(os.fsdecode(connection.path)).absolute())
    connection.dispatch = guest.callback


class _Guest(library.Library):
    """It cannot end its process, nor wait for the end to judge the run. So it tells of each failure at once."""

    def __init__(self, path: Path) -> None:
        from hpc_magic.cudaapi.calls import Runtime  # It imports the whole simulator.

        (product,), device = products.read(path), registry.device("cuda:sim")
        self._path, self._source, made = path, files.as_cited(product.units), functools.cache(lambda: _build(product))
        self._folder = tempfile.TemporaryDirectory(prefix="hpc_magic_")
        self._log = Path(self._folder.name, "log")
        os.environ[settings.PROGRAM_LOG.name] = str(self._log)
        session = Session(
            source=self._source,
            describe=lambda: made().describe(),
            registers=lambda: made().binary.registers(),
            observe=None,
            gpu=gpus.default(),
            observations=self._folder.name,
            device_name=device.name,
            device_memory=device.memory,
            architecture=architecture.simulated(product.units),
            keeps_going=settings.KEEP_GOING.is_on,
        )
        if asked := watching.request():
            text = f"The kernels of {path.name} were not watched. Link its sources into the program, with nvcc."
            asked.tell(watching.Outcome(text, ok=False))
        self._runtime = Runtime(self, session)
        self.callback = library.DISPATCH(self._receive)
        atexit.register(self._finish)  # This also keeps the callback alive.

    def _receive(self, name: bytes, words: Any) -> int:
        if name != b"on_start":
            return self._runtime.dispatch(name, words)
        self._native = library.Services.from_address(words[0])
        return 0

    def _finish(self) -> None:
        self._runtime.dispatch(b"on_exit", ())
        self._folder.cleanup()

    def record(self, kind: str, call: str, code: int, text: str) -> None:
        super().record(kind, call, code, text)
        super().record("noticed", "", code, "")  # Its caller may yet check.
        verdict = failures.judge(self._log, self._path, self._source, 0)
        self._log.unlink()
        for problem in filter(None, [verdict.error, *verdict.warnings]):
            running.say(f"{self._path.name}: {problem}")

    def abandon(self) -> Any:
        return Code.NotSupported
