"""A GPU simulator: compiles PTX to the host's vector instructions and runs it warp by warp.

A kernel passes through `parser`, `linking`, `cfg`, `divergence` and `lowering`; `launch` runs the result.
"""
