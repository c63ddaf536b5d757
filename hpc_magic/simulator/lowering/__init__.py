"""Turns a kernel's graph into LLVM IR in which a warp's registers are vectors, or scalars where lanes agree."""
