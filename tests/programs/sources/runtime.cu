// Uses the runtime's calls rightly. Standard input names the part to run.
#include <cooperative_groups.h>
#include <cuda_profiler_api.h>

#include <iostream>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#define OK(call) if (cudaError_t error = (call)) { printf("line %d: %s\n", __LINE__, cudaGetErrorName(error)); exit(1); }

extern "C" { int optind = 41; }  // The C library has one of this name too.

__constant__ int weights[4];
__device__ int total = 100;
__managed__ int shared_with_host = 5;

struct Node { int value; Node* next; };

template <class T> __global__ void scale(T factor, T* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= factor;
}
__global__ void hello() { printf("kernel %d\n", threadIdx.x); }
__global__ void weigh() { atomicAdd(&total, weights[threadIdx.x]); }
__global__ void twice_managed() { shared_with_host *= 2; }
__global__ void walk(Node list, int* sum) { for (Node* n = &list; n; n = n->next) *sum += n->value; }
__global__ void number(char* rows, size_t pitch) {
    ((int*)(rows + blockIdx.x * pitch))[threadIdx.x] += 10 * blockIdx.x;
}
__global__ void reverse(int* x) {
    extern __shared__ int tile[];
    tile[20000 + threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    x[threadIdx.x] = tile[20000 + blockDim.x - 1 - threadIdx.x];
}
__global__ void rotate(int* x) {
    int mine = x[(blockIdx.x + 1) % gridDim.x];
    cooperative_groups::this_grid().sync();
    x[blockIdx.x] = mine;
}
__global__ void old_warp_calls(int* x) {
    int lane = threadIdx.x;
    int results[] = {__shfl(lane, 7), __shfl_down(lane, 2), __shfl_xor(lane, 5), (int)__ballot(lane < 4),
                     __any(lane == 9), __all(lane < 9)};
    if (lane == 0) memcpy(x, results, sizeof results);
}

void show(const int* x, int n) {
    for (int i = 0; i < n; i++) std::cout << x[i] << (i + 1 < n ? " " : "\n");
}

int main() {
    std::string part;
    std::cin >> part;
    std::vector<int> h(6);
    std::iota(h.begin(), h.end(), 1);
    int *d, *m, bytes = 6 * sizeof(int);
    OK(cudaMalloc(&d, bytes));
    OK(cudaMallocManaged(&m, bytes));
    OK(cudaMemcpy(d, h.data(), bytes, cudaMemcpyHostToDevice));
    OK(cudaMemcpy(m, d, bytes, cudaMemcpyDefault));
    if (part == "plain") {
        scale<<<2, 4>>>(3, d, 6);
        OK(cudaMemset(d + 5, 0, sizeof(int)));
        OK(cudaMemcpy(h.data(), d, bytes, cudaMemcpyDeviceToHost));
        show(h.data(), 6);
    } else if (part == "order") {
        hello<<<1, 1>>>();
        std::cout << "host" << std::endl;
        OK(cudaDeviceSynchronize());
        printf("waited\n");
    } else if (part == "unwaited") {
        hello<<<1, 1>>>();
    } else if (part == "symbols") {
        int result;
        OK(cudaMemcpyToSymbol(weights, h.data(), 3 * sizeof(int), sizeof(int)));
        weigh<<<1, 4>>>();
        OK(cudaMemcpyFromSymbol(&result, total, sizeof result));
        show(&result, 1);
    } else if (part == "managed") {
        Node* second;
        OK(cudaMallocManaged(&second, sizeof(Node)));
        *second = {20, nullptr};
        shared_with_host += 1;
        walk<<<1, 1>>>({300, second}, m);
        twice_managed<<<1, 1>>>();
        scale<<<1, 1>>>(2, &shared_with_host, 1);
        OK(cudaDeviceSynchronize());
        printf("%d %d\n", m[0], shared_with_host);
    } else if (part == "pitched") {
        char* rows;
        size_t pitch;
        OK(cudaMallocPitch(&rows, &pitch, 12, 2));
        OK(cudaMemcpy2D(rows, pitch, h.data(), 12, 12, 2, cudaMemcpyHostToDevice));
        number<<<2, 3>>>(rows, pitch);
        OK(cudaMemcpy2D(h.data(), 12, rows, pitch, 12, 2, cudaMemcpyDeviceToHost));
        show(h.data(), 6);
    } else if (part == "volume") {
        cudaMemcpy3DParms copy = {};
        copy.extent = make_cudaExtent(4, 2, 3);
        OK(cudaMalloc3D(&copy.dstPtr, copy.extent));
        copy.srcPtr = make_cudaPitchedPtr(h.data(), 4, 4, 2);
        copy.kind = cudaMemcpyDefault;
        OK(cudaMemcpy3D(&copy));
        number<<<6, 1>>>((char*)copy.dstPtr.ptr, copy.dstPtr.pitch);
        std::swap(copy.srcPtr, copy.dstPtr);
        OK(cudaMemcpy3D(&copy));
        show(h.data(), 6);
    } else if (part == "streams") {
        int* pinned;
        float milliseconds = -1;
        cudaStream_t stream;
        cudaEvent_t start, end;
        OK(cudaProfilerStart());
        OK(cudaMallocHost(&pinned, bytes));
        OK(cudaStreamCreate(&stream));
        OK(cudaEventCreate(&start));
        OK(cudaEventCreate(&end));
        OK(cudaEventRecord(start, stream));
        OK(cudaMemcpyAsync(pinned, d, bytes, cudaMemcpyDeviceToHost, stream));
        scale<<<1, 32, 0, stream>>>(2, pinned, 6);
        OK(cudaLaunchHostFunc(stream, [](void* x) { show((int*)x, 6); }, pinned));
        OK(cudaEventRecord(end, stream));
        OK(cudaEventSynchronize(end));
        OK(cudaEventElapsedTime(&milliseconds, start, end));
        printf("%d\n", milliseconds > 0 && milliseconds < 10000);
        OK(cudaStreamDestroy(stream));
        OK(cudaFreeHost(pinned));
    } else if (part == "registered") {
        int* mapped;
        OK(cudaHostRegister(h.data(), bytes, cudaHostRegisterMapped));
        OK(cudaHostGetDevicePointer(&mapped, h.data(), 0));
        scale<<<1, 6>>>(-1, mapped, 6);
        OK(cudaDeviceSynchronize());
        OK(cudaHostUnregister(h.data()));
        show(h.data(), 6);
    } else if (part == "removed") {
        struct cudaDeviceProp p;
        OK(cudaGetDeviceProperties(&p, 0));
        OK(cudaMemAdvise(m, bytes, cudaMemAdviseSetReadMostly, 0));
        OK(cudaMemPrefetchAsync(m, bytes, 0));
        scale<<<1, 6>>>(2, m, 6);
        OK(cudaMemPrefetchAsync(m, bytes, cudaCpuDeviceId, 0));
        OK(cudaThreadSynchronize());
        printf("%d %d %d %d\n", m[5], p.clockRate > 100000, p.memoryClockRate > 100000, p.deviceOverlap);
    } else if (part == "properties") {
        cudaDeviceProp p;
        int count, units, grid, block, resident;
        OK(cudaGetDeviceCount(&count));
        OK(cudaGetDeviceProperties(&p, 0));
        OK(cudaDeviceGetAttribute(&units, cudaDevAttrMultiProcessorCount, 0));
        OK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, hello));
        OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, hello, block, 0));
        printf("%d %d %zu %d %d\n", p.warpSize, p.maxThreadsDim[2], p.sharedMemPerBlock, count > 0,
               units == p.multiProcessorCount && grid == resident * units &&
                   resident * block == p.maxThreadsPerMultiProcessor);
    } else if (part == "large-shared") {
        OK(cudaFuncSetAttribute(reverse, cudaFuncAttributeMaxDynamicSharedMemorySize, 90000));
        reverse<<<1, 6, 90000>>>(m);
        OK(cudaDeviceSynchronize());
        show(m, 6);
    } else if (part == "cooperative") {
        void* arguments[] = {&m};
        OK(cudaLaunchCooperativeKernel((void*)rotate, 6, 1, arguments));
        OK(cudaDeviceSynchronize());
        show(m, 6);
    } else if (part == "graph") {
        cudaStream_t stream;
        cudaGraph_t graph;
        cudaGraphExec_t instance;
        OK(cudaStreamCreate(&stream));
        OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        scale<<<1, 6, 0, stream>>>(10, d, 6);
        OK(cudaMemcpyAsync(m, d, bytes, cudaMemcpyDefault, stream));
        OK(cudaStreamEndCapture(stream, &graph));
        size_t nodes;
        OK(cudaGraphGetNodes(graph, nullptr, &nodes));
        OK(cudaGraphInstantiate(&instance, graph, nullptr, nullptr, 0));
        for (size_t i = 0; i < nodes; i++) OK(cudaGraphLaunch(instance, stream));
        OK(cudaStreamSynchronize(stream));
        show(m, 6);
    } else if (part == "old-warp-calls") {
        old_warp_calls<<<1, 32>>>(m);
        OK(cudaDeviceSynchronize());
        show(m, 6);
    } else if (part == "threads") {
        std::vector<std::thread> threads;
        for (int i = 0; i < 6; i++) threads.emplace_back([=] { scale<<<1, 1>>>(i, m + i, 1); });
        for (auto& thread : threads) thread.join();
        OK(cudaDeviceSynchronize());
        show(m, 6);
    } else if (part == "own-globals") {
        printf("%d\n", optind + 1);
    }
    OK(cudaGetLastError());
}
