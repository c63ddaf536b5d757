// Correct kernels that look suspicious. corpus.py explains the notation.

//# guarded 4 256 : f4[1000] f4[1000]? 1000
__global__ void guarded(const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = x[i];
    if (i < n) y[i] += 1;
}

//# tiled_matmul 2x2 16x16 : f4[1024] f4[1024] f4[1024]? 32
__global__ void tiled_matmul(const float* A, const float* B, float* C, int n) {
    __shared__ float a[16][16];
    __shared__ float b[16][16];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    float sum = 0;
    for (int start = 0; start < n; start += 16) {
        a[y][x] = A[row * n + start + x];
        b[y][x] = B[(start + y) * n + column];
        __syncthreads();
        for (int k = 0; k < 16; k++) sum += a[y][k] * b[k][x];
        __syncthreads();
    }
    C[row * n + column] = sum;
}

//# histogram 3 64 : i4[192] i4[4]=0
__global__ void histogram(const int* x, int* y) {
    __shared__ int bins[4];
    int t = threadIdx.x;
    if (t < 4) bins[t] = 0;
    __syncthreads();
    atomicAdd(&bins[x[blockIdx.x * 64 + t] % 4], 1);
    __syncthreads();
    if (t < 4) atomicAdd(&y[t], bins[t]);
}

//# neighbouring_bytes 3 33 : u1[99]?
__global__ void neighbouring_bytes(char* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = i;
    y[i] += 1;
}

//# global_exchange_in_block 2 64 : f4[128] f4[128]
__global__ void global_exchange_in_block(float* x, float* y) {
    int first = blockIdx.x * 64, t = threadIdx.x;
    x[first + t] = t;
    __syncthreads();
    y[first + t] = x[first + 63 - t];
}

//# same_value 4 64 : i4[256] i4[1]=0
__global__ void same_value(const int* x, int* found) {
    if (x[blockIdx.x * 64 + threadIdx.x] % 3 == 0) found[0] = 1;
}

//# outside_and_back 1 32 : f4[32] f4[32] 100000
__global__ void outside_and_back(const float* x, float* y, int far) {
    y -= far;
    x += far;
    y[far + threadIdx.x] = x[(int)threadIdx.x - far];
}

//# chosen_pointers 1 64 : f4[64] f4[64] f4[64]
__global__ void chosen_pointers(float* a, float* b, float* y) {  // cuda only
    __shared__ float s[64], other[64];
    float mine[64];
    int t = threadIdx.x;
    float* choices[] = {a, b, s, other, mine};
    float* p = choices[t % 5] - 1;
    p[t + 1] = t;
    y[t] = p[t + 1];
}

//# double_buffered_scan 1 64 : f4[64]
__global__ void double_buffered_scan(float* y) {  // cuda only
    __shared__ float one[64], two[64];
    float *from = one, *to = two;
    int t = threadIdx.x;
    from[t] = y[t];
    for (int step = 1; step < 64; step *= 2) {
        __syncthreads();
        to[t] = from[t] + (t >= step ? from[t - step] : 0);
        float* swapped = from; from = to; to = swapped;
    }
    y[t] = from[t];
}

//# carved_dynamic 1 32 256 : f4[32]
__global__ void carved_dynamic(float* y) {  // cuda only
    extern __shared__ float floats[];
    extern __shared__ int ints[];
    floats[threadIdx.x] = 1;
    ints[32 + threadIdx.x] = 2;
    __syncthreads();
    y[threadIdx.x] = ((int*)floats)[63 - threadIdx.x] + ((float*)ints)[0];
}

//# local_structs 1 32 : f4[32] 2
struct Particle { char tag; double mass; float position[3]; };  // cuda only
__device__ float weigh(Particle p, int axis) { return p.mass * p.position[axis]; }
__global__ void local_structs(float* y, int axis) {
    __shared__ Particle all[32];
    Particle mine[2];
    for (int k = 0; k < 2; k++) mine[k] = {'a', 2.0, {1, 2, 3}};
    { float first[3] = {1, 2, 3}; mine[0].mass += first[axis]; }
    { float second[9] = {}; mine[1].mass += second[4 * axis]; }
    all[threadIdx.x] = mine[axis - 1];
    __syncthreads();
    y[threadIdx.x] = weigh(all[31 - threadIdx.x], axis);
}

//# syncwarp_sum 2 64 : f4[128] f4[4]
__global__ void syncwarp_sum(const float* x, float* y) {  // cuda only
    __shared__ float s[64];
    int t = threadIdx.x, lane = t % 32;
    s[t] = x[blockIdx.x * 64 + t];
    for (int step = 16; step > 0; step /= 2) {
        __syncwarp();
        if (lane < step) s[t] += s[t + step];
    }
    if (lane == 0) y[blockIdx.x * 2 + t / 32] = s[t];
}

//# half_warps 1 32 : f4[32]
__global__ void half_warps(float* y) {  // cuda only
    __shared__ float s[32];
    int t = threadIdx.x;
    s[t] = t;
    __syncwarp(t < 16 ? 0x0000ffff : 0xffff0000);
    y[t] = s[t ^ 15];
}

//# syncwarp_in_both_branches 1 32 : f4[32]
__global__ void syncwarp_in_both_branches(float* y) {  // cuda only
    __shared__ float s[32];
    int t = threadIdx.x;
    if (t % 2) { s[t] = 1; __syncwarp(); } else { s[t] = 2; __syncwarp(); }
    y[t] = s[t ^ 1];
}

//# shuffles 1 48 : i4[48] 40
__global__ void shuffles(int* y, int n) {  // cuda only
    int v = y[threadIdx.x];
    unsigned mask = __ballot_sync(0xffffffff, threadIdx.x < n);
    if (threadIdx.x < n) v += __shfl_xor_sync(mask, v, 1);
    if (threadIdx.x < 16)
        for (int step = 8; step > 0; step /= 2) v += __shfl_down_sync(0xffff, v, step);
    y[threadIdx.x] = v;
}

//# votes_in_a_ragged_loop 1 64 : i4[100] i4[1]=0 100
__global__ void votes_in_a_ragged_loop(int* x, int* odd, int n) {  // cuda only
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
        unsigned votes = __ballot_sync(0xffffffff, x[i] % 2);
        if (i % 32 == 0) atomicAdd(odd, __popc(votes));
        x[i] = 0;
    }
}

//# early_return 2 64 : f4[100] 100
__global__ void early_return(float* y, int n) {  // cuda only
    __shared__ float s[64];
    int i = blockIdx.x * 64 + threadIdx.x;
    if (i >= n) return;
    s[threadIdx.x] = y[i];
    __syncthreads();
    y[i] = s[0] + __shfl_sync(0xffffffff, y[i], 0);
}

//# uniform_barrier 2 64 : f4[128]
__global__ void uniform_barrier(float* y) {
    if (blockIdx.x == 1) __syncthreads();
    y[blockIdx.x * 64 + threadIdx.x] = 1;
}

//# last_block_sums 5 64 : f4[5]? i4[1]=0 f4[64]
__global__ void last_block_sums(float* parts, int* done, float* y) {  // cuda only
    __shared__ bool last;
    if (threadIdx.x == 0) {
        parts[blockIdx.x] = blockIdx.x;
        __threadfence();
        last = atomicAdd(done, 1) == gridDim.x - 1;
    }
    __syncthreads();
    if (last) y[threadIdx.x] = parts[threadIdx.x % 5];
    if (last && threadIdx.x == 0) *done = 0;
}

//# chained_blocks 4 64 : i4[320] i4[5]=0
__global__ void chained_blocks(int* data, int* ready) {  // cuda only
    volatile int* flags = ready;
    int b = blockIdx.x, t = threadIdx.x;
    if (t == 0 && b > 0) while (flags[b] == 0) {}
    __syncthreads();
    data[(b + 1) * 64 + t] = data[b * 64 + 63 - t] + 1;
    __threadfence();
    __syncthreads();
    if (t == 0) flags[b + 1] = 1;
}

//# waits_for_later_block 2 32 : i4[2] i4[1]=0
__global__ void waits_for_later_block(int* data, int* ready) {  // cuda only
    __shared__ int mine;
    if (threadIdx.x > 0) return;
    mine = blockIdx.x;
    if (blockIdx.x == 1) {
        data[0] = 42;
        __threadfence();
        atomicExch(ready, 1);
    } else {
        while (atomicAdd(ready, 0) == 0) {}
        __threadfence();
        data[1] = data[0] + mine;
    }
}

//# spin_lock 3 40 : i4[1]=0 i4[1]=0
__global__ void spin_lock(int* lock, int* total) {  // cuda only
    while (atomicCAS(lock, 0, 1) != 0) {}
    __threadfence();
    *total += 1;
    __threadfence();
    atomicExch(lock, 0);
}

//# exchange_lock 2 40 : i4[2]
__global__ void exchange_lock(int* y) {  // cuda only
    __shared__ int lock, total;
    if (threadIdx.x == 0) lock = total = 0;
    __syncthreads();
    while (atomicExch(&lock, 1)) {}
    __threadfence_block();
    total++;
    __threadfence_block();
    atomicExch(&lock, 0);
    __syncthreads();
    if (threadIdx.x == 0) y[blockIdx.x] = total;
}

//# padded_argmax 1 64 : f4[64] i4[1]
typedef struct { double value; int index; } Best;
__global__ void padded_argmax(const float* x, int* y) {
    __shared__ Best s[64];
    int t = threadIdx.x;
    s[t].value = x[t];
    s[t].index = t;
    for (int step = 32; step > 0; step /= 2) {
        __syncthreads();
        if (t < step && s[t + step].value > s[t].value) s[t] = s[t + step];
    }
    if (t == 0) y[0] = s[0].index;
}

//# flag_between_warps 1 64 : i4[1]
__global__ void flag_between_warps(int* y) {  // cuda only
    __shared__ int value;
    volatile __shared__ int ready;
    if (threadIdx.x == 0) ready = 0;
    __syncthreads();
    if (threadIdx.x == 32) { value = 7; __threadfence_block(); ready = 1; }
    if (threadIdx.x == 0) { while (!ready) {} __threadfence_block(); y[0] = value; }
}

//# compare_and_swap_max 3 64 : f4[192] f4[1]=0
__global__ void compare_and_swap_max(const float* x, float* best) {  // cuda only
    float mine = x[blockIdx.x * 64 + threadIdx.x];
    int old = *(int*)best, assumed;
    do {
        assumed = old;
        old = atomicCAS((int*)best, assumed, __float_as_int(fmaxf(mine, __int_as_float(assumed))));
    } while (old != assumed);
}

//# losers_only_read 1 32 : i4[1]=0 i4[1]
__global__ void losers_only_read(int* owner, int* y) {  // cuda only
    if (atomicCAS(owner, 0, threadIdx.x + 1) == 0)
        y[0] = owner[0];
}

//# release_acquire 2 1 : i4[2] i4[1]=0
#include <cuda/atomic>  // cuda only
__global__ void release_acquire(int* data, int* ready) {
    cuda::atomic_ref<int, cuda::thread_scope_device> flag(*ready);
    if (blockIdx.x == 0) {
        data[0] = 42;
        flag.store(1, cuda::memory_order_release);
    } else {
        while (flag.load(cuda::memory_order_acquire) == 0) {}
        data[1] = data[0];
    }
}

//# groups 2 64 : i4[128] i4[1]=0
#include <cooperative_groups.h>  // cuda only
#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;
__global__ void groups(const int* x, int* total) {
    __shared__ int s[64];
    auto block = cg::this_thread_block();
    auto tile = cg::tiled_partition<8>(block);
    s[threadIdx.x] = x[blockIdx.x * 64 + threadIdx.x];
    tile.sync();
    int sum = cg::reduce(tile, s[threadIdx.x ^ 7], cg::plus<int>());
    block.sync();
    if (tile.thread_rank() == 0) atomicAdd(total, sum + s[63 - threadIdx.x]);
}

//# cub_blocks 2 80 : i4[320] i4[2]
#include <cub/block/block_reduce.cuh>  // cuda only
#include <cub/block/block_scan.cuh>
__global__ void cub_blocks(int* x, int* totals) {
    using Reduce = cub::BlockReduce<int, 80>;
    using Scan = cub::BlockScan<int, 80>;
    __shared__ union { Reduce::TempStorage reduce; Scan::TempStorage scan; } storage;
    int* mine = x + blockIdx.x * 160 + threadIdx.x * 2;
    int items[2] = {mine[0], mine[1]};
    Scan(storage.scan).ExclusiveSum(items, items);
    __syncthreads();
    int total = Reduce(storage.reduce).Sum(items[0], 50);
    if (threadIdx.x == 0) totals[blockIdx.x] = total;
    mine[0] = items[0];
}

//# dot_products 1 32 : i4[32] i4[32]?
#include <vector_types.h>  // cuda only
__global__ void dot_products(const int* x, int* y) {
    int a = x[threadIdx.x];
    y[threadIdx.x] = __dp4a(a, a, 1) + __dp2a_lo(make_short2(a, 1), make_char4(1, 2, 3, a), 0) + __dp2a_hi(1u, 2u, 3u);
}
