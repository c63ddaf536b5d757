"""Threads that work together: barriers, warp instructions, atomics, locks and NVIDIA's libraries."""

import numpy as np
import pytest

import hpc_magic as hpc


def test_counting_barriers_and_threads_that_have_left(build, options):
    kernel = build(
        """
        __global__ void k(int* out) {
            int t = threadIdx.x;
            int count = __syncthreads_count(t % 3 == 0);
            int all = __syncthreads_and(t < 99), any = __syncthreads_or(t == 77);
            if (t >= 70) return;
            __syncthreads();
            out[t] = count + 100 * all + 1000 * any;
        }""",
        options,
    ).k
    out = np.zeros(70, "i4")
    kernel[2, 100](out)
    assert set(out) == {1034}


def test_named_barriers_pass_values_from_a_producer(build):
    kernel = build(
        """
        __global__ void k(int* out) {
            __shared__ int box[32];
            int lane = threadIdx.x % 32;
            for (int round = 0; round < 5; round++) {
                if (threadIdx.x >= 32) {
                    box[lane] = round * lane;
                    asm volatile("bar.arrive 1, 64; bar.sync 2, 64;" ::: "memory");
                } else {
                    asm volatile("bar.sync 1, 64;" ::: "memory");
                    out[lane] += box[31 - lane];
                    asm volatile("bar.arrive 2, 64;" ::: "memory");
                }
            }
        }"""
    ).k
    out = np.zeros(32, "i4")
    kernel[1, 64](out)
    assert out.tolist() == [10 * (31 - lane) for lane in range(32)]


def test_a_barrier_object_in_shared_memory(build):
    kernel = build(
        """
        #include <cuda_awbarrier_primitives.h>
        __global__ void k(int* x) {
            __shared__ __mbarrier_t barrier;
            __shared__ int box[2][96];
            int t = threadIdx.x, value = x[t];
            if (!t) __mbarrier_init(&barrier, 96);
            __syncthreads();
            for (int round = 0; round < 3; round++) {
                box[round % 2][t] = value;
                if (round == 1 && t >= 64) { __mbarrier_arrive_and_drop(&barrier); return; }
                for (auto token = __mbarrier_arrive(&barrier); !__mbarrier_test_wait(&barrier, token););
                value = box[round % 2][(t + 40) % (round == 2 ? 64 : 96)];
            }
            x[t] = value;
        }"""
    ).k
    x, t = np.arange(96, dtype="i4"), np.arange(64)
    kernel[1, 96](x)
    assert np.array_equal(x[:64], ((t + 40) % 64 + 80) % 96)


def test_lanes_meet_from_different_branches(build, options):
    kernel = build(
        """
        __global__ void k(int* out, volatile int* side) {
            __shared__ int box[32];
            int t = threadIdx.x;
            if (t % 2) {
                box[t] = t; __syncwarp(); side[0] = 1;
                out[t] = box[t - 1] + __shfl_xor_sync(~0u, 1000, 1);
            } else {
                side[1] = 2; box[t] = -t; __syncwarp();
                out[t] = box[t + 1] * __shfl_xor_sync(~0u, 7, 1);
            }
        }""",
        options,
    ).k
    out = np.zeros(32, "i4")
    kernel[1, 32](out, np.zeros(2, "i4"))
    assert out.tolist() == [7 - (t - 1) if t % 2 else 1000 * (t + 1) for t in range(32)]


def test_warps_of_a_narrow_block_span_its_rows(build):
    kernel = build(
        """
        __global__ void k(unsigned* out) {
            int t = threadIdx.y * 8 + threadIdx.x, same;
            unsigned row = 0xFFu << t % 32 / 8 * 8, *mine = out + 6 * t;
            mine[0] = __shfl_down_sync(~0u, t, 8);
            mine[1] = __ballot_sync(row, t % 2) & row;
            mine[2] = __reduce_max_sync(row, t);
            mine[3] = __match_all_sync(row, threadIdx.y, &same) * same;
            mine[4] = __any_sync(row, t == 9) + 2 * __all_sync(row, t < 20);
            if (t % 4 == 1) mine[5] = __activemask();
        }"""
    ).k
    out, t = np.zeros((64, 6), "u4"), np.arange(64)
    kernel[1, (8, 8)](out)
    row = 0xFF << t % 32 // 8 * 8
    wanted = [np.where(t % 32 < 24, t + 8, t), row & 0xAAAAAAAA, t | 7, row, (t // 8 == 1) + 2 * (t < 16)]
    assert np.array_equal(out.T, [*wanted, (t % 4 == 1) * 0x22222222])


def test_every_atomic_from_all_cores(build, options):
    kernel = build(
        """
        __global__ void k(int* i, unsigned* u, unsigned long long* w, float* f, double* d, int* tickets) {
            __shared__ int own;
            if (!threadIdx.x) own = 0;
            __syncthreads();
            int t = blockIdx.x * blockDim.x + threadIdx.x;
            tickets[atomicAdd(i, 1)] += 1;
            atomicSub(i + 1, 2), atomicMin(i + 2, 5 - t), atomicMax(i + 3, t - 5), atomicAdd(&own, 1);
            atomicInc(u, 6), atomicDec(u + 1, 6), atomicOr(u + 2, 1 << t % 20), atomicAnd(u + 3, ~(1 << t % 20));
            atomicXor(u + 4, t * t), atomicMax(u + 5, 0u - t), atomicExch(u + 6, 9);
            atomicAdd(w, 1ull << 33), atomicMin((long long*)w + 1, -1ll * t);
            atomicAdd(f + t % 2, 0.5f), atomicAdd(d, 0.25);
            unsigned long long seen = w[2], assumed;
            do seen = atomicCAS(w + 2, assumed = seen, seen + 3); while (seen != assumed);
            __syncthreads();
            if (!threadIdx.x) atomicAdd(i + 4, own);
        }""",
        options,
    ).k
    n = 12800
    i, u, w, f, d, tickets = (np.zeros(size, kind) for size, kind in zip((5, 7, 3, 2, 1, n), "iIQfdi", strict=True))
    u[3] = 2**32 - 1
    kernel[100, 128](i, u, w, f, d, tickets)
    assert i.tolist() == [n, -2 * n, 6 - n, n - 6, n] and set(tickets) == {1}
    squares = np.bitwise_xor.reduce(np.arange(n) ** 2)
    assert u.tolist() == [n % 7, -n % 7, 2**20 - 1, 2**32 - 2**20, squares, 2**32 - 1, 9]
    assert (w.tolist(), f.tolist(), d[0]) == ([n << 33, 2**64 - (n - 1), 3 * n], [n / 4] * 2, n / 4)


def test_a_spin_lock_that_lanes_of_one_warp_share(build, options):
    kernel = build(
        """
        __global__ void k(int* lock, volatile int* total) {
            while (atomicCAS(lock, 0, 1) != 0);
            *total += 1;
            __threadfence();
            atomicExch(lock, 0);
        }""",
        options,
    ).k
    total = np.zeros(1, "i4")
    kernel[6, 96](np.zeros(1, "i4"), total)
    assert total[0] == 576


def test_each_thread_waits_for_a_later_one(build):
    kernel = build(
        """
        __global__ void k(volatile int* chain) {
            int t = blockIdx.x * blockDim.x + threadIdx.x;
            while (!chain[t + 1]);
            chain[t] = chain[t + 1] + 1;
        }"""
    ).k
    chain = np.array([0] * 400 + [1], "i4")
    kernel[10, 40](chain)
    assert chain.tolist() == list(range(401, 0, -1))


GROUPS = """
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cooperative_groups/memcpy_async.h>
namespace cg = cooperative_groups;
__global__ void tiles(int* out, const int* in) {
    __shared__ __align__(16) int staged[128];
    auto block = cg::this_thread_block();
    cg::memcpy_async(block, staged, in, sizeof staged);
    cg::wait(block);
    int t = block.thread_rank(), v = staged[t], *mine = out + 4 * t;
    mine[0] = cg::reduce(cg::tiled_partition<8>(block), v, cg::plus<int>());
    mine[1] = cg::inclusive_scan(cg::tiled_partition<32>(block), v);
    mine[2] = cg::reduce(cg::tiled_partition<64>(block), v, cg::greater<int>());
    if (t % 3 == 0) { auto active = cg::coalesced_threads(); mine[3] = active.shfl(v, 0) + active.size(); }
}
__global__ void rotate(int* x) {
    auto grid = cg::this_grid();
    for (int round = 0; round < 5; round++) {
        int next = x[(grid.thread_rank() + 100) % grid.size()];
        grid.sync();
        x[grid.thread_rank()] = next;
        grid.sync();
    }
}"""


def test_cooperative_groups(build, options):
    module = build(GROUPS, options)
    out, t = np.zeros((128, 4), "i4"), np.arange(128, dtype="i4")
    module.tiles[3, 128](out, t)
    chosen = [t[warp : warp + 32][t[warp : warp + 32] % 3 == 0] for warp in t // 32 * 32]
    coalesced = np.where(t % 3, 0, [lanes[0] + lanes.size for lanes in chosen])
    assert np.array_equal(out.T, [t // 8 * 64 + 28, t.reshape(4, 32).cumsum(1).ravel(), t | 63, coalesced])
    x = np.arange(40 * 64, dtype="i4")
    module.rotate[40, 64](x)
    assert np.array_equal(x, np.roll(np.arange(x.size), -500))
    with pytest.raises(hpc.LaunchError, match="all 217 blocks must run at once, but at most 216"):
        module.rotate[217, 1024](x)


def test_cub_s_block_and_warp_primitives(build):
    kernel = build(
        """
        #include <cub/block/block_radix_sort.cuh>
        #include <cub/block/block_reduce.cuh>
        #include <cub/warp/warp_scan.cuh>
        __global__ void k(int* keys, float* sum, int* scanned) {
            using Sort = cub::BlockRadixSort<int, 64, 2>;
            using Reduce = cub::BlockReduce<float, 64>;
            using Scan = cub::WarpScan<int>;
            __shared__ union { Sort::TempStorage sort; Reduce::TempStorage reduce; Scan::TempStorage scan; } room;
            int t = threadIdx.x, own[2] = {keys[2 * t], keys[2 * t + 1]};
            Scan(room.scan).ExclusiveSum(t, scanned[t]);
            float total = Reduce(room.reduce).Sum(float(own[0] + own[1]));
            if (!t) *sum = total;
            __syncthreads();
            Sort(room.sort).Sort(own);
            keys[2 * t] = own[0], keys[2 * t + 1] = own[1];
        }"""
    ).k
    given = np.random.default_rng(0).integers(-9999, 9999, 128, "i4")
    keys, total, scanned, t = given.copy(), np.zeros(1, "f4"), np.zeros(64, "i4"), np.arange(64).reshape(2, 32)
    kernel[1, 64](keys, total, scanned)
    assert np.array_equal(keys, np.sort(given)) and total[0] == given.sum()
    assert np.array_equal(scanned, (t.cumsum(1) - t).ravel())


@pytest.mark.parametrize(
    ("shape", "factor", "stored", "total", "dtypes"),
    [
        ((16, 16, 16), "half", "half", "float", "ef"),
        ((32, 8, 16), "half", "half", "half", "ee"),
        ((8, 32, 16), "signed char", "signed char", "int", "bi"),
        ((16, 16, 8), "precision::tf32", "float", "float", "ff"),
        ((8, 8, 4), "double", "double", "double", "dd"),
    ],
)
def test_tensor_core_tiles(build, shape, factor, stored, total, dtypes):
    m, n, k = shape
    kernel = build(
        f"""
        #include <mma.h>
        using namespace nvcuda::wmma;
        __global__ void k({total}* d, const {stored}* a, const {stored}* b, const {total}* c) {{
            fragment<matrix_a, {m}, {n}, {k}, {factor}, row_major> left;
            fragment<matrix_b, {m}, {n}, {k}, {factor}, col_major> right;
            fragment<accumulator, {m}, {n}, {k}, {total}> sum;
            load_matrix_sync(left, a, 32), load_matrix_sync(right, b, {k});
            load_matrix_sync(sum, c, {n}, mem_row_major);
            mma_sync(sum, left, right, sum);
            for (int i = 0; i < sum.num_elements; i++) sum.x[i] += sum.x[i];
            store_matrix_sync(d, sum, {m}, mem_col_major);
        }}"""
    ).k
    a, b, c = (np.random.default_rng(seed).integers(-4, 5, size) for seed, size in enumerate([(m, 32), (n, k), (m, n)]))
    d = np.zeros((n, m), dtypes[1])
    kernel[1, 32](d, a.astype(dtypes[0]), b.astype(dtypes[0]), c.astype(dtypes[1]))
    assert np.array_equal(d.T, 2 * (a[:, :k] @ b.T + c))


def test_mma_and_ldmatrix_have_the_documented_layout(build):
    kernel = build(
        r"""
        #include <cuda_fp16.h>
        __global__ void k(float* d, const half* a, const half* b) {
            __shared__ __align__(16) half left[16][16], right[16][8];
            int t = threadIdx.x;
            for (int i = t; i < 256; i += 32) left[i / 16][i % 16] = a[i], right[i / 16][i % 8] = b[i / 16 * 8 + i % 8];
            __syncwarp();
            unsigned x[4], y[2], row_of_a = __cvta_generic_to_shared(&left[t % 16][t / 16 * 8]);
            unsigned row_of_b = __cvta_generic_to_shared(right[t % 16]);
            float z[4] = {};
            asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "r"(row_of_a) : "memory");
            asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0,%1}, [%2];"
                : "=r"(y[0]), "=r"(y[1]) : "r"(row_of_b) : "memory");
            asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                : "+f"(z[0]), "+f"(z[1]), "+f"(z[2]), "+f"(z[3])
                : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]));
            for (int i = 0; i < 4; i++) d[(t / 4 + i / 2 * 8) * 8 + t % 4 * 2 + i % 2] = z[i];
        }"""
    ).k
    a, b = (np.random.default_rng(size).integers(-4, 5, (16, size)).astype("f2") for size in (16, 8))
    d = np.zeros((16, 8), "f4")
    kernel[1, 32](d, a, b)
    assert np.array_equal(d, a @ b)
