// One solution for each built-in puzzle, a paragraph each. The tests respell them as OpenCL too.

__global__ void fahrenheit(const float* celsius, float* out) {
    out[threadIdx.x] = celsius[threadIdx.x] * 1.8f + 32;
}

__global__ void midpoints(const float* a, const float* b, float* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = (a[i] + b[i]) / 2;
}

__global__ void amplify(const float* x, float* out, float factor, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = x[i] * factor;
}

__global__ void mirror(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n / 2) {
        float mine = x[i];
        x[i] = x[n - 1 - i];
        x[n - 1 - i] = mine;
    }
}

__global__ void raise_all(float* x, float amount, int n) {
    int first = blockIdx.x * blockDim.x + threadIdx.x, step = gridDim.x * blockDim.x;
    for (int i = first; i < n; i += step) x[i] += amount;
}

__global__ void flip_image(const float* x, float* out, int rows, int cols) {
    int c = blockIdx.x * blockDim.x + threadIdx.x, r = blockIdx.y * blockDim.y + threadIdx.y;
    if (r < rows && c < cols) out[r * cols + c] = x[r * cols + cols - 1 - c];
}

__global__ void price_table(const float* price, const float* rate, float* out, int rows, int cols) {
    int c = blockIdx.x * blockDim.x + threadIdx.x, r = blockIdx.y * blockDim.y + threadIdx.y;
    if (r < rows && c < cols) out[r * cols + c] = price[r] * rate[c];
}

__global__ void matmul(const float* a, const float* b, float* out, int rows, int inner, int cols) {
    int c = blockIdx.x * blockDim.x + threadIdx.x, r = blockIdx.y * blockDim.y + threadIdx.y;
    if (r >= rows || c >= cols) return;
    float sum = 0;
    for (int k = 0; k < inner; k++) sum += a[r * inner + k] * b[k * cols + c];
    out[r * cols + c] = sum;
}

__global__ void differences(const float* x, float* out, int n) {
    __shared__ float s[65];
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    if (i < n) s[t + 1] = x[i];
    if (t == 0) s[0] = i > 0 ? x[i - 1] : 0;
    __syncthreads();
    if (i < n) out[i] = s[t + 1] - s[t];
}

__global__ void convolve(const float* x, const float* taps, float* out, int n, int width) {
    __shared__ float s[80], weights[16];
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    s[t] = i < n ? x[i] : 0;
    if (t < width - 1) s[64 + t] = i + 64 < n ? x[i + 64] : 0;
    if (t < width) weights[t] = taps[t];
    __syncthreads();
    float sum = 0;
    for (int k = 0; k < width; k++) sum += weights[k] * s[t + k];
    if (i < n) out[i] = sum;
}

__global__ void block_sums(const float* x, float* out, int n) {
    __shared__ float s[128];
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    s[t] = i < n ? x[i] : 0;
    for (int gap = 64; gap > 0; gap /= 2) {
        __syncthreads();
        if (t < gap) s[t] += s[t + gap];
    }
    if (t == 0) out[blockIdx.x] = s[0];
}

__global__ void dot_product(const int* a, const int* b, int* total, int n) {
    __shared__ int s[128];
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    s[t] = i < n ? a[i] * b[i] : 0;
    for (int gap = 64; gap > 0; gap /= 2) {
        __syncthreads();
        if (t < gap) s[t] += s[t + gap];
    }
    if (t == 0) atomicAdd(total, s[0]);
}

__global__ void row_maxima(const float* x, float* out, int rows, int cols) {
    __shared__ float s[64];
    int t = threadIdx.x, r = blockIdx.x;
    float best = -INFINITY;
    for (int c = t; c < cols; c += 64) best = fmax(best, x[r * cols + c]);
    s[t] = best;
    for (int gap = 32; gap > 0; gap /= 2) {
        __syncthreads();
        if (t < gap) s[t] = fmax(s[t], s[t + gap]);
    }
    if (t == 0) out[r] = s[0];
}

__global__ void count_digits(const int* digits, int* counts, int n) {
    __shared__ int own[10];
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    if (t < 10) own[t] = 0;
    __syncthreads();
    if (i < n) atomicAdd(&own[digits[i]], 1);
    __syncthreads();
    if (t < 10) atomicAdd(&counts[t], own[t]);
}

__global__ void running_totals(const float* x, float* out, int n) {
    __shared__ float s[256];
    int t = threadIdx.x;
    s[t] = t < n ? x[t] : 0;
    for (int gap = 1; gap < n; gap *= 2) {
        __syncthreads();
        float left = t >= gap ? s[t - gap] : 0;
        __syncthreads(); // All have read.
        s[t] += left;
    }
    if (t < n) out[t] = s[t];
}

__global__ void keep_positive(const int* x, int* out, int* kept, int n) {
    __shared__ int s[256];
    int t = threadIdx.x, mine = t < n ? x[t] : 0;
    s[t] = mine > 0;
    for (int gap = 1; gap < n; gap *= 2) {
        __syncthreads();
        int left = t >= gap ? s[t - gap] : 0;
        __syncthreads();
        s[t] += left;
    }
    if (mine > 0) out[s[t] - 1] = mine;
    if (t == n - 1) kept[0] = s[t];
}

__global__ void transpose(const float* x, float* out, int rows, int cols) {
    __shared__ float tile[32][32];
    int tx = threadIdx.x, ty = threadIdx.y, left = blockIdx.x * 32, top = blockIdx.y * 32;
    if (top + ty < rows && left + tx < cols) tile[ty][tx] = x[(top + ty) * cols + left + tx];
    __syncthreads();
    if (left + ty < cols && top + tx < rows) out[(left + ty) * rows + top + tx] = tile[tx][ty];
}

__global__ void smooth_transpose(const float* x, float* out, int rows, int cols) {
    __shared__ float tile[32][33];
    int tx = threadIdx.x, ty = threadIdx.y, left = blockIdx.x * 32, top = blockIdx.y * 32;
    if (top + ty < rows && left + tx < cols) tile[ty][tx] = x[(top + ty) * cols + left + tx];
    __syncthreads();
    if (left + ty < cols && top + tx < rows) out[(left + ty) * rows + top + tx] = tile[tx][ty];
}

__global__ void box_blur(const float* x, float* out, int rows, int cols) {
    __shared__ float tile[18][18];
    int tx = threadIdx.x, ty = threadIdx.y, left = blockIdx.x * 16, top = blockIdx.y * 16;
    for (int k = ty * 16 + tx; k < 18 * 18; k += 256) {
        int r = top - 1 + k / 18, c = left - 1 + k % 18;
        tile[k / 18][k % 18] = r >= 0 && r < rows && c >= 0 && c < cols ? x[r * cols + c] : 0;
    }
    __syncthreads();
    float sum = 0;
    for (int k = 0; k < 9; k++) sum += tile[ty + k / 3][tx + k % 3];
    if (top + ty < rows && left + tx < cols) out[(top + ty) * cols + left + tx] = sum / 9;
}

__global__ void tiled_matmul(const float* a, const float* b, float* out, int rows, int inner, int cols) {
    __shared__ float left[16][16], right[16][16];
    int tx = threadIdx.x, ty = threadIdx.y, c = blockIdx.x * 16 + tx, r = blockIdx.y * 16 + ty;
    float sum = 0;
    for (int start = 0; start < inner; start += 16) {
        left[ty][tx] = r < rows && start + tx < inner ? a[r * inner + start + tx] : 0;
        right[ty][tx] = start + ty < inner && c < cols ? b[(start + ty) * cols + c] : 0;
        __syncthreads();
        for (int k = 0; k < 16; k++) sum += left[ty][k] * right[k][tx];
        __syncthreads(); // All have used the tiles.
    }
    if (r < rows && c < cols) out[r * cols + c] = sum;
}
