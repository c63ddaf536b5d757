"""Whole CUDA programs with `main()`: built by nvcc, and run in a child process on a GPU or the simulator."""
