// Used where the toolkit lacks this header, as NVIDIA's nvcc wheel does. The runtime has the functions.
#pragma once

extern "C" cudaError_t cudaProfilerStart();
extern "C" cudaError_t cudaProfilerStop();
