"""Every environment variable that hpc_magic reads or sets for itself. Each is read when it is used."""

from __future__ import annotations

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Setting:
    """One variable, and what it does."""

    name: str
    meaning: str

    @property
    def value(self) -> str:
        """Its text now, which is empty if it is not set."""
        return os.environ.get(self.name, "")

    @property
    def is_on(self) -> bool:
        """For a switch."""
        return self.value not in ("", "0")


DEVICE = Setting("HPC_MAGIC_DEVICE", "The default devices, as in `cuda:sim,opencl:1`.")
CACHE = Setting("HPC_MAGIC_CACHE", "The folder of the compile cache, in place of your own cache folder.")
NVCC = Setting("HPC_MAGIC_NVCC", "An nvcc to build all whole programs with.")
SIM_THREADS = Setting(
    "HPC_MAGIC_SIM_THREADS",
    "How many threads run the simulator's blocks; by default one for each core. With 1, atomics keep one order.",
)
SIM_CPU = Setting(
    "HPC_MAGIC_SIM_CPU", "The processor that the simulator makes code for, by LLVM's names, as in `haswell,+avx2`."
)
KEEP_GOING = Setting(
    "HPC_MAGIC_KEEP_GOING", "With 1, an overrun in other tools' code under emulation is only a warning."
)
OWN = (DEVICE, CACHE, NVCC, SIM_THREADS, SIM_CPU, KEEP_GOING)

CUDA_VISIBLE_DEVICES = Setting("CUDA_VISIBLE_DEVICES", "The NVIDIA GPUs that can be seen, in order.")
CUDA_HOME = Setting("CUDA_HOME", "A CUDA toolkit in which to look for nvcc and the profilers.")
CUDA_PATH = Setting("CUDA_PATH", "The same, as Windows names it.")
HOST_COMPILER = Setting("NVCC_CCBIN", "The C++ compiler that nvcc uses.")
NVCC_PREPEND_FLAGS = Setting("NVCC_PREPEND_FLAGS", "Flags that nvcc puts first.")
NVCC_APPEND_FLAGS = Setting("NVCC_APPEND_FLAGS", "Flags that nvcc puts last.")
HOST_INCLUDES = Setting("CPATH", "More folders of headers for a program's host code.")
OPENCL_LIBRARIES = Setting("OCL_ICD_FILENAMES", "More OpenCL drivers. Those that came as wheels are added to it.")
OPENCL_VENDORS = Setting("OCL_ICD_VENDORS", "The folder that lists OpenCL drivers.")
OPENCL_VENDOR_PATH = Setting("OPENCL_VENDOR_PATH", "The same, for another loader.")
POCL_CACHE = Setting("POCL_CACHE_DIR", "PoCL's cache. It is set to a temporary folder if yours cannot be written.")
LIBRARY_PATH = Setting("LD_LIBRARY_PATH", "More folders of libraries, which stay readable while marking.")
OF_OTHER_TOOLS = (
    CUDA_VISIBLE_DEVICES,
    CUDA_HOME,
    CUDA_PATH,
    HOST_COMPILER,
    NVCC_PREPEND_FLAGS,
    NVCC_APPEND_FLAGS,
    HOST_INCLUDES,
    OPENCL_LIBRARIES,
    OPENCL_VENDORS,
    OPENCL_VENDOR_PATH,
    POCL_CACHE,
    LIBRARY_PATH,
)

# What one of our processes tells another.
WORKER = Setting("HPC_MAGIC_WORKER", "Set in a worker process.")
STAND_INS = Setting("HPC_MAGIC_STAND_INS", "The folder on PATH whose nvcc and profilers are ours, and not NVIDIA's.")
CAPTURED = Setting("HPC_MAGIC_CAPTURED", "Set while a notebook takes a command's output for a variable.")
WATCH = Setting("HPC_MAGIC_WATCH", "What a stand-in for a sanitizer or a profiler wants of the command that it runs.")
PROGRAM_DISPATCH = Setting("HPC_MAGIC_PROGRAM_DISPATCH", "The address that a simulated program's CUDA calls go to.")
PROGRAM_LOG = Setting("HPC_MAGIC_PROGRAM_LOG", "The file in which a running program notes its failures.")
