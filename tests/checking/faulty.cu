// Kernels with one mistake each. corpus.py explains the notation.

//# no_guard 4 256 : f4[1000] f4[1000]
__global__ void no_guard(const float* x, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = 2 * x[i] + y[i];  //! out-of-bounds
}

//# off_by_one 1 128 : f4[100] 100
__global__ void off_by_one(float* y, int n) {
    int i = threadIdx.x;
    if (i <= n) y[i] = 1;  //! out-of-bounds
}

//# before_start 1 64 : f4[64] f4[64]
__global__ void before_start(const float* x, float* y) {
    int i = threadIdx.x;
    y[i] = x[i] - x[i - 1];  //! out-of-bounds
}

//# into_next_array 1 32 : f4[128] f4[128]
__global__ void into_next_array(float* a, float* b) {
    a[threadIdx.x + 128] = b[threadIdx.x + 64];  //! out-of-bounds
}

//# overrun_in_helper 1 32 : f4[32] f4[32]
__device__ float next(const float* p, int i) {
    return p[i + 1];  //! out-of-bounds
}
__global__ void overrun_in_helper(const float* x, float* y) {
    y[threadIdx.x] = next(x, threadIdx.x);
}

//# atomic_overrun 1 32 : i4[32] i4[16]=0
__global__ void atomic_overrun(const int* x, int* bins) {
    atomicAdd(&bins[x[threadIdx.x]], 1);  //! out-of-bounds
}

//# shared_overrun 1 64 : f4[64]
__global__ void shared_overrun(float* y) {
    __shared__ float s[32];
    s[threadIdx.x] = 1;  //! out-of-bounds
    __syncthreads();
    y[threadIdx.x] = s[threadIdx.x % 32];
}

//# shared_into_neighbour 1 32 : f4[32]
__global__ void shared_into_neighbour(float* y) {
    __shared__ float a[32];
    __shared__ float b[32];
    int t = threadIdx.x;
    a[t] = t;
    b[t] = -t;
    __syncthreads();
    y[t] = a[t + 1] + b[t];  //! out-of-bounds
}

//# dynamic_too_small 1 64 64 : f4[64]
__global__ void dynamic_too_small(float* y) {  // cuda only
    extern __shared__ float s[];
    s[threadIdx.x] = 1;  //! out-of-bounds
    __syncthreads();
    y[threadIdx.x] = s[0];
}

//# local_overrun 1 32 : f4[32] 4
__global__ void local_overrun(float* y, int n) {
    float a[4];
    for (int k = 0; k < 4; k++) a[k] = k;
    y[threadIdx.x] = a[n];  //! out-of-bounds
}

//# local_into_neighbour 1 32 : f4[32] 4
__global__ void local_into_neighbour(float* y, int n) {
    float a[4], b[4];
    for (int k = 0; k < 4; k++) b[k] = k;
    for (int k = 0; k <= n; k++) a[k] = k;  //! out-of-bounds
    y[threadIdx.x] = a[threadIdx.x % 4] + b[threadIdx.x % 4];
}

//# constant_overrun 1 32 : f4[32]
__constant__ float weights[4] = {1, 2, 3, 4};  // cuda only
__global__ void constant_overrun(float* y) {
    y[threadIdx.x] = weights[threadIdx.x % 5];  //! out-of-bounds
}

//# no_barrier 1 64 : f4[64] f4[64]
__global__ void no_barrier(const float* x, float* y) {
    __shared__ float s[64];
    s[threadIdx.x] = x[threadIdx.x];  //! race
    y[threadIdx.x] = s[63 - threadIdx.x];  //! race
}

//# no_barrier_in_warp 1 32 : f4[32] f4[32]
__global__ void no_barrier_in_warp(const float* x, float* y) {
    __shared__ float s[32];
    s[threadIdx.x] = x[threadIdx.x];  //! race
    y[threadIdx.x] = s[31 - threadIdx.x];  //! race
}

//# no_second_barrier 2x2 16x16 : f4[1024] f4[1024] f4[1024] 32
__global__ void no_second_barrier(const float* A, const float* B, float* C, int n) {
    __shared__ float a[16][16];
    __shared__ float b[16][16];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
    float sum = 0;
    for (int start = 0; start < n; start += 16) {
        a[y][x] = A[row * n + start + x];  //! race
        b[y][x] = B[(start + y) * n + column];  //! race
        __syncthreads();
        for (int k = 0; k < 16; k++) sum += a[y][k] * b[k][x];  //! race
    }
    C[row * n + column] = sum;
}

//# reduction_without_barrier 1 128 : f4[128] f4[1]
__global__ void reduction_without_barrier(const float* x, float* y) {
    __shared__ float s[128];
    int t = threadIdx.x;
    s[t] = x[t];
    __syncthreads();
    for (int half_size = 64; half_size > 0; half_size /= 2)
        if (t < half_size) s[t] += s[t + half_size];  //! race
    if (t == 0) y[0] = s[0];
}

//# scan_in_place 1 64 : f4[64]
__global__ void scan_in_place(float* y) {
    __shared__ float s[64];
    int t = threadIdx.x;
    s[t] = y[t];
    for (int step = 1; step < 64; step *= 2) {
        __syncthreads();
        if (t >= step) s[t] += s[t - step];  //! race
    }
    y[t] = s[t];
}

//# volatile_warp_sum 1 32 : f4[64] f4[1]
__global__ void volatile_warp_sum(const float* x, float* y) {
    volatile __shared__ float s[64];
    int t = threadIdx.x;
    s[t] = x[t];
    s[t + 32] = 0;
    __syncthreads();
    s[t] += s[t + 16];  //! race
    s[t] += s[t + 8];  //! race
    s[t] += s[t + 4];  //! race
    if (t == 0) y[0] = s[0];
}

//# syncwarp_for_block 1 64 : f4[64]
__global__ void syncwarp_for_block(float* y) {  // cuda only
    __shared__ float s[64];
    s[threadIdx.x] = threadIdx.x;  //! race
    __syncwarp();
    y[threadIdx.x] = s[63 - threadIdx.x];  //! race
}

//# shared_histogram 1 64 : i4[64] i4[4]
__global__ void shared_histogram(const int* x, int* y) {
    __shared__ int bins[4];
    int t = threadIdx.x;
    if (t < 4) bins[t] = 0;
    __syncthreads();
    bins[x[t] % 4]++;  //! race
    __syncthreads();
    if (t < 4) y[t] = bins[t];
}

//# sum_without_atomic 4 64 : f4[256] f4[1]=0
__global__ void sum_without_atomic(const float* x, float* total) {
    total[0] += x[blockIdx.x * blockDim.x + threadIdx.x];  //! race
}

//# volatile_is_not_atomic 4 1 : i4[1]=0
__global__ void volatile_is_not_atomic(int* total) {  // cuda only
    *(volatile int*)total += 1;  //! race
}

//# blocks_share_a_sum 4 32 : f4[1]=0
__global__ void blocks_share_a_sum(float* total) {
    if (threadIdx.x == 0) total[0] += blockIdx.x;  //! race
}

//# forgot_block_index 2 32 : f4[64] f4[64]
__global__ void forgot_block_index(const float* x, float* y) {
    y[threadIdx.x] = x[blockIdx.x * blockDim.x + threadIdx.x];  //! race
}

//# last_writer_wins 1 32 : i4[1]
__global__ void last_writer_wins(int* y) {
    y[0] = threadIdx.x;  //! race
}

//# shift_in_place 1 64 : f4[65]
__global__ void shift_in_place(float* x) {
    x[threadIdx.x] = x[threadIdx.x + 1];  //! race
}

//# barrier_is_not_grid_wide 2 32 : f4[64] f4[64]
__global__ void barrier_is_not_grid_wide(float* x, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    x[i] = 2 * i;  //! race
    __syncthreads();
    y[i] = x[63 - i];  //! race
}

//# zeroed_in_kernel 4 32 : i4[1]
__global__ void zeroed_in_kernel(int* total) {
    if (blockIdx.x == 0 && threadIdx.x == 0) total[0] = 0;  //! race
    __syncthreads();
    atomicAdd(total, 1);  //! race
}

//# flag_without_fence 4 1 : i4[4] i4[1]=0 i4[1]
__global__ void flag_without_fence(int* parts, int* done, int* y) {
    parts[blockIdx.x] = blockIdx.x + 7;  //! race
    if (atomicAdd(done, 1) == 3)
        y[0] = parts[0] + parts[1] + parts[2] + parts[3];  //! race
}

//# fence_too_early 4 1 : i4[4] i4[1]=0 i4[1]
__global__ void fence_too_early(int* parts, int* done, int* y) {  // cuda only
    __threadfence();
    parts[blockIdx.x] = blockIdx.x + 7;  //! race
    if (atomicAdd(done, 1) == 3)
        y[0] = parts[0] + parts[1] + parts[2] + parts[3];  //! race
}

//# fence_too_narrow 4 1 : i4[4] i4[1]=0 i4[1]
__global__ void fence_too_narrow(int* parts, int* done, int* y) {  // cuda only
    parts[blockIdx.x] = blockIdx.x + 7;  //! race
    __threadfence_block();
    if (atomicAdd(done, 1) == 3)
        y[0] = parts[0] + parts[1] + parts[2] + parts[3];  //! race
}

//# atomic_too_narrow 4 32 : i4[1]=0
__global__ void atomic_too_narrow(int* total) {  // cuda only
    atomicAdd_block(total, 1);  //! race
}

//# byte_race 1 64 : u1[64]
__global__ void byte_race(char* y) {
    y[threadIdx.x / 2] = threadIdx.x;  //! race
}

//# unset_shared 1 64 : f4[64]
__global__ void unset_shared(float* y) {
    __shared__ float s[64];
    if (threadIdx.x < 48) s[threadIdx.x] = 1;
    __syncthreads();
    y[threadIdx.x] = s[63 - threadIdx.x];  //! uninitialized
}

//# unset_bins 1 64 : i4[4]
__global__ void unset_bins(int* y) {
    __shared__ int bins[4];
    atomicAdd(&bins[threadIdx.x % 4], 1);  //! uninitialized
    __syncthreads();
    if (threadIdx.x < 4) y[threadIdx.x] = bins[threadIdx.x];
}

//# unset_in_later_block 2 32 : f4[64]
__global__ void unset_in_later_block(float* y) {
    __shared__ float s[32];
    if (blockIdx.x == 0) s[threadIdx.x] = 1;
    __syncthreads();
    y[blockIdx.x * 32 + threadIdx.x] = s[31 - threadIdx.x];  //! uninitialized
}

//# unset_output 1 32 : f4[32] f4[32]?
__global__ void unset_output(const float* x, float* y) {
    y[threadIdx.x] += x[threadIdx.x];  //! uninitialized
}

//# unset_input 1 32 : f4[32]? f4[32]
__global__ void unset_input(const float* x, float* y) {
    y[threadIdx.x] = x[threadIdx.x];  //! uninitialized
}

//# barrier_in_if 1 64 : f4[64]
__global__ void barrier_in_if(float* y) {
    if (threadIdx.x < 16) {
        __syncthreads();  //! barrier
    }
    y[threadIdx.x] = 1;
}

//# barrier_for_one_warp 1 64 : f4[64]
__global__ void barrier_for_one_warp(float* y) {
    if (threadIdx.x < 32) {
        y[threadIdx.x] = 1;
        __syncthreads();  //! barrier
        y[threadIdx.x] += 1;
    }
}

//# barrier_in_both_branches 1 64 : f4[64]
__global__ void barrier_in_both_branches(float* y) {
    if (threadIdx.x < 32) {
        y[threadIdx.x] = 1;
        __syncthreads();  //! barrier
    } else {
        __syncthreads();  //! barrier
        y[threadIdx.x] = 2;
    }
}

//# barrier_in_uneven_loop 1 64 : f4[96] 96
__global__ void barrier_in_uneven_loop(float* y, int n) {
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
        y[i] += 1;
        __syncthreads();  //! barrier
    }
}

//# mask_leaves_out_caller 1 32 : i4[32]
__global__ void mask_leaves_out_caller(int* y) {  // cuda only
    y[threadIdx.x] = __shfl_sync(0x0000ffff, y[threadIdx.x], 0);  //! barrier
}

//# mask_names_absent_lanes 1 32 : i4[32]
__global__ void mask_names_absent_lanes(int* y) {  // cuda only
    int v = y[threadIdx.x];
    if (threadIdx.x < 16) v += __shfl_xor_sync(0xffffffff, v, 1);  //! barrier
    y[threadIdx.x] = v;
}

//# shuffle_from_absent_lane 1 32 : i4[32] 20
__global__ void shuffle_from_absent_lane(int* y, int n) {  // cuda only
    if (threadIdx.x >= n) return;
    int v = y[threadIdx.x];
    for (int step = 16; step > 0; step /= 2) v += __shfl_down_sync(0xffffffff, v, step);  //! barrier
    y[threadIdx.x] = v;
}

//# misaligned_vector 1 8 : f4[64] f4[8]
__global__ void misaligned_vector(const float* x, float* y) {
    float4 v = ((const float4*)(x + 1))[threadIdx.x];  //! misaligned
    y[threadIdx.x] = v.x + v.y + v.z + v.w;
}

//# misaligned_word 1 8 : u1[64]
__global__ void misaligned_word(char* bytes) {
    ((int*)(bytes + 2))[threadIdx.x] = 1;  //! misaligned
}

//# const_cast_away 1 32 : f4[32]
__global__ void const_cast_away(const float* x) {
    ((float*)x)[threadIdx.x] = 0;  //! const-write
}
