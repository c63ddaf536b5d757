"""Finds nvcc, its host compiler, and NVIDIA's profilers."""

from __future__ import annotations

import functools
import glob
import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from hpc_magic import settings
from hpc_magic.compilers.nvrtc.finding import wheel_roots
from hpc_magic.errors import DeviceUnavailable
from hpc_magic.installing import install_command
from hpc_magic.programs.defaults import Profiler
from hpc_magic.programs.process import capture

_OLDEST_CUDA = (11, 2)


@dataclass(frozen=True)
class Toolchain:
    """An nvcc and the C++ compiler under it. The repr changes whenever either does."""

    nvcc: str
    version: tuple[int, int]
    host_compiler: str
    banners: tuple[str, str]

    def command(self) -> list[str]:
        """The start of every nvcc command line."""
        # Distributions move to a new g++ long before NVIDIA lists it. If it really cannot serve, the build fails.
        tolerant = ["-allow-unsupported-compiler", "-Wno-deprecated-gpu-targets"]
        return [self.nvcc, "-ccbin", self.host_compiler, *tolerant, "-DHPC_MAGIC_OWN_BUILD"]

    def code_for(self, architecture: str) -> str:
        """The value of `-gencode` for a GPU. One that is newer than nvcc gets PTX, which its driver compiles."""
        number = int(architecture.rstrip("af"))
        known = _architectures_of(self.nvcc, self.banners[0])
        if number not in known and (older := [each for each in known if each < number]):
            return f"arch=compute_{max(older)},code=compute_{max(older)}"
        return f"arch=compute_{architecture},code=sm_{architecture}"

    @property
    def home(self) -> Path:
        """The toolkit around nvcc."""
        return _home_of(self.nvcc, self.banners[0])

    def library_folders(self) -> list[Path]:
        """Where the toolkit keeps its own libraries."""
        return [folder for name in ("lib64", "lib") if (folder := self.home / name).is_dir()]

    def has_library(self, name: str) -> bool:
        """Whether the toolkit itself can serve `-lname`."""
        return any((folder / f"lib{name}.so").exists() for folder in self.library_folders())

    def wheel_folders(self, name: str) -> list[Path]:
        """The `include` or `lib` folders of NVIDIA's installed wheels for this major version of CUDA."""
        pattern = f"cu{self.version[0]}/{name}" if self.version[0] >= 13 else f"*/{name}"
        found = [folder for root in wheel_roots() for folder in sorted(root.glob(pattern))]
        return [folder for folder in found if self.version[0] >= 13 or not re.fullmatch(r"cu\d+", folder.parent.name)]


def how_to_get_nvcc() -> str:
    """The cure, on this system."""
    if sys.platform == "linux":
        return f"For nvcc, run {install_command('nvcc')} and install g++, or set HPC_MAGIC_NVCC to the path of one."
    return "nvcc is used only on Linux" + (": run Jupyter under WSL." if sys.platform == "win32" else ", as on Colab.")


def has_nvcc() -> bool:
    """Whether there is one, with a host compiler."""
    try:
        find_toolchain()
    except DeviceUnavailable:
        return False
    return True


def find_toolchain(host_compiler: str | None = None) -> Toolchain:
    """The system's nvcc, or else NVIDIA's wheel. `host_compiler` is the user's `-ccbin`."""
    if sys.platform != "linux":
        raise DeviceUnavailable(how_to_get_nvcc())
    nvcc, version, banner = _find_nvcc()
    host = _find_host_compiler(host_compiler or settings.HOST_COMPILER.value)
    return Toolchain(nvcc, version, host, (banner, _banner(host)))


def _find_nvcc() -> tuple[str, tuple[int, int], str]:
    if chosen := settings.NVCC.value:
        candidates = [chosen]
    else:
        candidates = ["nvcc", *(f"{folder}/nvcc" for folder in _toolkit_folders())]
        candidates += [str(path) for root in wheel_roots() for path in sorted(root.glob("*/bin/nvcc"), reverse=True)]
    refused = []
    for path in filter(None, map(_which, candidates)):
        banner = _banner(path)
        release = re.search(r"release (\d+)\.(\d+)", banner)
        if release and (version := (int(release[1]), int(release[2]))) >= _OLDEST_CUDA:
            return path, version, banner
        refused.append(f"{path} is older than CUDA 11.2, or broken. ")
    raise DeviceUnavailable(
        f"There is no nvcc. Looked for: {', '.join(candidates)}. {''.join(refused)}{how_to_get_nvcc()}"
    )


def _find_host_compiler(chosen: str | None) -> str:
    if chosen and os.path.isdir(chosen):
        chosen = os.path.join(chosen, "g++")
    candidates = [chosen] if chosen else ["g++", "clang++"]
    for path in filter(None, map(_which, candidates)):
        return path
    raise DeviceUnavailable(
        f"nvcc needs a C++ compiler for a program's host code, and there is no {' or '.join(candidates)} here. "
        "Run: sudo apt install g++ (Debian, Ubuntu), sudo dnf install gcc-c++ (Fedora), or conda install gxx."
    )


def find_profiler(profiler: Profiler) -> str:
    """The path of ncu or nsys."""
    folders = [*_toolkit_folders(), *sorted(glob.glob("/opt/nvidia/nsight-*/*"), reverse=True)]
    candidates = [
        profiler.value,
        *(f"{folder}/{inner}{profiler.value}" for folder in folders for inner in ("", "bin/")),
    ]
    for path in filter(None, map(_which, candidates)):
        return path
    product = "Nsight Compute" if profiler is Profiler.NCU else "Nsight Systems"
    raise DeviceUnavailable(
        f"There is no {profiler.value} on PATH or in the CUDA toolkit. Install {product}, or use --trace instead."
    )


def _which(command: str) -> str | None:
    """Never one of our own stand-ins."""
    folders = [folder for folder in os.get_exec_path() if folder != settings.STAND_INS.value]
    return shutil.which(command, path=os.pathsep.join(folders))


def _toolkit_folders() -> list[str]:
    homes = [settings.CUDA_HOME.value, settings.CUDA_PATH.value, "/usr/local/cuda", "/opt/cuda"]
    return [f"{home}/bin" for home in homes if home]


def _banner(path: str) -> str:
    return _banner_of(path, os.stat(path).st_mtime_ns)


@functools.cache
def _banner_of(path: str, modified: int) -> str:
    return capture([path, "--version"])[1]


@functools.cache
def _architectures_of(nvcc: str, banner: str) -> list[int]:
    return [int(number) for number in re.findall(r"compute_(\d+)", capture([nvcc, "--list-gpu-arch"])[1])]


@functools.cache
def _home_of(nvcc: str, banner: str) -> Path:
    """The nvcc on PATH may be a script that calls the real one, so ask it."""
    top = re.search(r"^#\$ TOP=(.+)$", capture([nvcc, "--dryrun", "-E", "-x", "cu", os.devnull])[1], re.MULTILINE)
    return Path(top[1]).resolve() if top else Path(nvcc).resolve().parent.parent
