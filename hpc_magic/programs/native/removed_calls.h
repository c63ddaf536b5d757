// Included before every program: what CUDA 13 removed, and courses still use.
#pragma once

#ifdef __CUDACC__  // A plain C or C++ file may have a dim3 or a min of its own.
#include <cuda_runtime.h>
#endif

#if CUDART_VERSION >= 13000

inline cudaError_t cudaThreadSynchronize() { return cudaDeviceSynchronize(); }
inline cudaError_t cudaThreadExit() { return cudaDeviceReset(); }
inline cudaError_t cudaThreadSetLimit(cudaLimit limit, size_t value) { return cudaDeviceSetLimit(limit, value); }
inline cudaError_t cudaThreadGetLimit(size_t* value, cudaLimit limit) { return cudaDeviceGetLimit(value, limit); }
inline cudaError_t cudaThreadSetCacheConfig(cudaFuncCache config) { return cudaDeviceSetCacheConfig(config); }
inline cudaError_t cudaThreadGetCacheConfig(cudaFuncCache* config) { return cudaDeviceGetCacheConfig(config); }

inline cudaMemLocation hpc_magic_location(int device) {
    cudaMemLocation location = {};
    location.type = device == cudaCpuDeviceId ? cudaMemLocationTypeHost : cudaMemLocationTypeDevice;
    location.id = device == cudaCpuDeviceId ? 0 : device;
    return location;
}

inline cudaError_t cudaMemPrefetchAsync(const void* pointer, size_t count, int device, cudaStream_t stream = 0) {
    return cudaMemPrefetchAsync(pointer, count, hpc_magic_location(device), 0u, stream);
}

inline cudaError_t cudaMemAdvise(const void* pointer, size_t count, cudaMemoryAdvise advice, int device) {
    return cudaMemAdvise(pointer, count, advice, hpc_magic_location(device));
}

struct hpc_magic_cudaDeviceProp : cudaDeviceProp {
    int clockRate, memoryClockRate, deviceOverlap, kernelExecTimeoutEnabled, computeMode;
    int singleToDoublePrecisionPerfRatio, maxTexture1DLinear, cooperativeMultiDeviceLaunch;
};

inline cudaError_t cudaGetDeviceProperties(hpc_magic_cudaDeviceProp* properties, int device) {
    cudaError_t error = cudaGetDeviceProperties(static_cast<cudaDeviceProp*>(properties), device);
    if (error != cudaSuccess) return error;
    cudaDeviceGetAttribute(&properties->clockRate, cudaDevAttrClockRate, device);
    cudaDeviceGetAttribute(&properties->memoryClockRate, cudaDevAttrMemoryClockRate, device);
    cudaDeviceGetAttribute(&properties->deviceOverlap, cudaDevAttrGpuOverlap, device);
    cudaDeviceGetAttribute(&properties->kernelExecTimeoutEnabled, cudaDevAttrKernelExecTimeout, device);
    cudaDeviceGetAttribute(&properties->computeMode, cudaDevAttrComputeMode, device);
    cudaDeviceGetAttribute(&properties->singleToDoublePrecisionPerfRatio, cudaDevAttrSingleToDoublePrecisionPerfRatio,
                           device);
    cudaDeviceGetAttribute(&properties->maxTexture1DLinear, cudaDevAttrMaxTexture1DLinearWidth, device);
    properties->cooperativeMultiDeviceLaunch = 0;
    return cudaSuccess;
}

#define cudaDeviceProp hpc_magic_cudaDeviceProp

#endif

// The warp calls with no mask, which ended with Volta. They involved whichever lanes were running together.
// Unlike nvcc, clang reads device code in its pass for the host too.
#if defined(__HPC_PROGRAM) || (defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700)

#define HPC_MAGIC_SHUFFLE(name)                                                  \
    template <class T>                                                           \
    __device__ __forceinline__ T name(T value, int lane, int width = warpSize) { \
        return name##_sync(__activemask(), value, lane, width);                  \
    }
HPC_MAGIC_SHUFFLE(__shfl)
HPC_MAGIC_SHUFFLE(__shfl_up)
HPC_MAGIC_SHUFFLE(__shfl_down)
HPC_MAGIC_SHUFFLE(__shfl_xor)

// Overloads, since the C++ library uses these two names too. NVIDIA's own, which take an int, no longer assemble.
__device__ __forceinline__ int __any(bool condition) { return __any_sync(__activemask(), condition); }
__device__ __forceinline__ int __all(bool condition) { return __all_sync(__activemask(), condition); }
#define __ballot(condition) __ballot_sync(__activemask(), condition)

#endif
