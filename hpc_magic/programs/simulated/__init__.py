"""Our own CUDA runtime, which runs inside the program's process and drives the simulator."""
