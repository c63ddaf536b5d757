// Under hpc_magic.emulate, NVIDIA's own nvcc reads this first.
#if !defined(HPC_MAGIC_OWN_BUILD) && !defined(__CUDA_ARCH__)
#warning "This is NVIDIA's nvcc, not hpc_magic's stand-in. With no GPU its program's kernels will not run. Call it as plain nvcc, and put no toolkit first on PATH."
#endif
