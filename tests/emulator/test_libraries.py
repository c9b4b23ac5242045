"""NVIDIA's own device libraries give the right answers, and raise no alarm."""

import numpy as np

X = np.random.default_rng(0).integers(0, 1000, 512).astype(np.int32)
T = np.arange(128)


def run(launch, backend, includes, body, **options):
    """The kernel has `out`, the 512 numbers `x`, `t`, and blocks of 128 threads."""
    head = "".join(f"#include <{name}>\n" for name in includes.split())
    source = f"{head}__global__ void k(int* out, const int* x) {{\nint t = threadIdx.x;\n{body}\n}}"
    out = np.zeros(512, np.int32)
    launch(source, out, X, block=128, backend=backend, **options)
    return out


def test_cub(launch, cuda_backend):
    # The last 12 items are never loaded, so values that were never set go through every step.
    body = """
    using Load = cub::BlockLoad<int, 128, 4, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Scan = cub::BlockScan<int, 128>;
    using Sort = cub::BlockRadixSort<int, 128, 1>;
    using Reduce = cub::BlockReduce<int, 128>;
    __shared__ union {
      Load::TempStorage load; Scan::TempStorage scan; Sort::TempStorage sort;
      Reduce::TempStorage reduce;
    } room;
    int items[4], key[] = {x[t]};
    Load(room.load).Load(x, items, 500);
    __syncthreads();
    Scan(room.scan).InclusiveSum(items, items);
    if (t < 125) out[t] = items[3];
    __syncthreads();
    Sort(room.sort).Sort(key, 0, 10);
    out[128 + t] = key[0];
    __syncthreads();
    int total = Reduce(room.reduce).Sum(x[t], 77);
    if (t == 0) out[256] = total;"""
    out = run(launch, cuda_backend, "cub/cub.cuh", body)
    np.testing.assert_array_equal(out[:125], X.cumsum()[3:500:4])
    np.testing.assert_array_equal(out[128:257], [*np.sort(X[:128]), X[:77].sum()])


def test_a_barrier_and_a_pipeline_of_libcudacxx(launch, cuda_backend):
    body = """
    auto block = cooperative_groups::this_thread_block();
    __shared__ alignas(16) int first[128], ring[2][128];
    __shared__ cuda::barrier<cuda::thread_scope_block> arrived;
    __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, 2> state;
    if (t == 0) init(&arrived, 128);
    auto pipe = cuda::make_pipeline(block, &state);
    cuda::memcpy_async(block, first, x, cuda::aligned_size_t<16>(512), arrived);
    arrived.arrive_and_wait();
    for (int done = 0, fetched = 0; done < 4; ++done) {
      for (; fetched < 4 && fetched < done + 2; ++fetched) {
        pipe.producer_acquire();
        cuda::memcpy_async(block, ring[fetched % 2], x + 128 * fetched, 512, pipe);
        pipe.producer_commit();
      }
      pipe.consumer_wait();
      out[128 * done + t] = ring[done % 2][127 - t] + first[t ^ 77];
      pipe.consumer_release();
    }"""
    out = run(launch, cuda_backend, "cooperative_groups.h cuda/barrier cuda/pipeline", body)
    np.testing.assert_array_equal(out.reshape(4, 128), X.reshape(4, 128)[:, ::-1] + X[T ^ 77])


def test_atomics_of_libcudacxx(launch, cuda_backend):
    # Each block waits for the one after it.
    body = """
    using Flag = cuda::atomic_ref<int, cuda::thread_scope_device>;
    int b = blockIdx.x;
    if (t) return;
    while (b < 5 && !Flag(out[100 + b + 1]).load(cuda::memory_order_acquire)) {}
    out[b] = x[b] + (b < 5 ? out[b + 1] : 0);
    Flag(out[100 + b]).store(1, cuda::memory_order_release);
    Flag(out[200]).fetch_max(x[b]);"""
    out = run(launch, cuda_backend, "cuda/atomic", body, grid=6)
    np.testing.assert_array_equal(out[:6], X[5::-1].cumsum()[::-1])
    assert out[200] == X[:6].max()


def test_cooperative_groups_from_a_tile_to_the_grid(launch, cuda_backend):
    body = """
    namespace cg = cooperative_groups;
    __shared__ int staged[128];
    auto grid = cg::this_grid();
    auto block = cg::this_thread_block();
    cg::memcpy_async(block, staged, x + 128 * blockIdx.x, sizeof staged);
    cg::wait(block);
    int i = grid.thread_rank(), value = cg::reduce(cg::tiled_partition<64>(block), staged[t], cg::plus<int>());
    if (t % 3 == 0) value += cg::coalesced_threads().size();
    for (int turn = 0; turn < 3; ++turn) {
      out[i] = value;
      grid.sync();
      value = out[(i + 128) % 512];
      grid.sync();
    }
    out[i] = value;"""  # noqa: E501
    parts = "cooperative_groups.h cooperative_groups/reduce.h cooperative_groups/memcpy_async.h"
    out = run(launch, cuda_backend, parts, body, grid=4, cooperative=True)
    thirds = T % 3 == 0
    sizes = thirds * thirds.reshape(4, 32).sum(1).repeat(32)
    sums = X.reshape(8, 64).sum(1).repeat(64)
    np.testing.assert_array_equal(out, np.roll(sums + np.tile(sizes, 4), 128))


def test_a_cluster_shares_its_memory(launch, cuda_backend):
    body = """
    auto cluster = cooperative_groups::this_cluster();
    __shared__ int own[128], total;
    own[t] = x[128 * blockIdx.x + t];
    if (t == 0) total = 0;
    cluster.sync();
    int next = cluster.map_shared_rank(own, (cluster.block_rank() + 1) % cluster.num_blocks())[t];
    atomicAdd(cluster.map_shared_rank(&total, 0), 1);
    cluster.sync();
    out[128 * blockIdx.x + t] = next + total;"""
    out = run(launch, cuda_backend, "cooperative_groups.h", body, grid=4, cluster=2)
    expected = np.roll(X.reshape(2, 2, 128), -1, axis=1)
    expected[:, 0] += 256
    np.testing.assert_array_equal(out, expected.ravel())
