"""WGSL without a device: macros, the kernels' signatures, and the messages of naga, which is wgpu's compiler."""
