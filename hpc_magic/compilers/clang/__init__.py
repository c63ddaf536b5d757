"""OpenCL C, and CUDA where NVRTC is missing, compiled to PTX by clang with our own headers."""

from hpc_magic.compilers.clang.compiler import compile_source, signatures
from hpc_magic.compilers.clang.executable import CURE, available, identity, include_directory, run

__all__ = ["CURE", "available", "compile_source", "identity", "include_directory", "run", "signatures"]
