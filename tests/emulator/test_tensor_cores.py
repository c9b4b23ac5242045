"""What the emulator finds around tensor cores and bulk copies. tests/oracle checks their values."""

import numpy as np
import pytest

import kernellab as kl
from kernellab.backends.emulator import profile
from kernellab.errors import UnsupportedError

# Only `rows` x `depth` of a and `depth` x `columns` of b are filled in.
WMMA = """#include <mma.h>
using namespace nvcuda::wmma;
__global__ void k(float* out, int rows, int columns, int depth, int stored_columns, int pitch) {
  __shared__ alignas(32) half a[16 * 24], b[16 * 24];
  __shared__ alignas(32) float c[16][16];
  for (int i = threadIdx.x; i < 256; i += 32) {
    if (i / 16 < rows && i % 16 < depth) a[i / 16 * pitch + i % 16] = i / 16;
    if (i / 16 < depth && i % 16 < columns) b[i / 16 * pitch + i % 16] = i % 16;
  }
  __syncwarp();
  fragment<matrix_a, 16, 16, 16, half, row_major> left;
  fragment<matrix_b, 16, 16, 16, half, row_major> right;
  fragment<accumulator, 16, 16, 16, float> sums;
  fill_fragment(sums, 0);
  load_matrix_sync(left, a, pitch);
  load_matrix_sync(right, b, pitch);
  mma_sync(sums, left, right, sums);
  store_matrix_sync(c[0], sums, 16, mem_row_major);
  __syncwarp();
  for (int i = threadIdx.x; i < 256; i += 32)
    if (i / 16 < rows && i % 16 < stored_columns) out[i] = c[i / 16][i % 16];
}"""

# A box arrives, gains 1 in each element, and goes back.
ROUND_TRIP = """#include <cuda.h>
__global__ void k(const __grid_constant__ CUtensorMap map, int column, int row, int offset) {
  __shared__ alignas(128) float tile[64];
  __shared__ unsigned long long arrived;
  unsigned box = __cvta_generic_to_shared(tile) + offset, done = 0;
  unsigned barrier = __cvta_generic_to_shared(&arrived);
  if (threadIdx.x == 0) {
    asm volatile("mbarrier.init.shared.b64 [%0], 1; fence.proxy.async;"
                 "mbarrier.arrive.expect_tx.shared.b64 _, [%0], 128;" ::"r"(barrier) : "memory");
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3}], [%4];"
                 ::"r"(box), "l"(&map), "r"(column), "r"(row), "r"(barrier) : "memory");
  }
  __syncthreads();
  while (!done)
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0;"
                 "selp.u32 %0, 1, 0, p; }" : "=r"(done) : "r"(barrier) : "memory");
  tile[threadIdx.x] += 1;
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
  if (threadIdx.x == 0) {
    asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%1, {%2, %3}], [%0];"
                 ::"r"(box), "l"(&map), "r"(column), "r"(row) : "memory");
    asm volatile("cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;" ::: "memory");
  }
}"""

WGMMA = """#include <cuda_fp16.h>
__global__ void k(float* out, int filled) {
  __shared__ alignas(128) half tile[1024];
  for (int i = threadIdx.x; i < filled; i += 128) tile[i] = 1;
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
  unsigned long long layout = __cvta_generic_to_shared(tile) % 262144 / 16 | 8 << 16 | 16ull << 32;
  float d[4] = {};
  asm volatile("wgmma.fence.sync.aligned;"
               "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16"
               " {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0; wgmma.commit_group.sync.aligned;"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(layout) : "memory");
  asm volatile("wgmma.wait_group.sync.aligned 0;"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) :: "memory");
  out[threadIdx.x] = d[0] + d[1] + d[2] + d[3];
}"""
PROXY_FENCE = '  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");'


def zeros(*shape):
    return np.zeros(shape, np.float32)


def test_unwritten_rows_and_columns_that_are_never_stored_do_no_harm(launch, cuda_backend):
    out, expected = zeros(16, 16), zeros(16, 16)
    launch(WMMA, out, 5, 11, 16, 11, 24, backend=cuda_backend)
    expected[:5, :11] = 16 * np.outer(range(5), range(11))
    assert np.array_equal(out, expected)


@pytest.mark.parametrize(("depth", "columns", "line"), [(14, 16, 15), (16, 11, 16)])
def test_an_unwritten_factor_of_a_stored_sum_is_found(launch, depth, columns, line):
    with pytest.raises(kl.KernelLabError, match=f"kernel.cu:{line}: uninitialised shared memory"):
        launch(WMMA, zeros(16, 16), 16, columns, depth, 13, 24)


def test_wmma_needs_rows_of_shared_memory_that_start_at_multiples_of_16_bytes(launch):
    with pytest.raises(kl.KernelLabError, match=r"kernel.cu:15: misaligned access"):
        launch(WMMA, zeros(16, 16), 16, 16, 16, 16, 18)


def test_the_profile_counts_tensor_core_operations(launch):
    with profile.profiling() as profiles:
        launch(WMMA, zeros(16, 16), 16, 16, 16, 16, 24)
        launch(WGMMA, zeros(128), 1024, block=128, grid=1)
    assert [each.tensor_flops for each in profiles] == [
        {"f16": 2 * 16**3},
        {"f16": 2 * 64 * 8 * 16},
    ]


def test_wgmma_multiplies_what_the_block_wrote(launch, cuda_backend):
    out = zeros(128)
    launch(WGMMA, out, 1024, block=128, backend=cuda_backend)
    assert (out == 4 * 16).all()


@pytest.mark.parametrize(
    ("removed", "filled", "finding"),
    [
        ("", 1000, "kernel.cu:(9|12): uninitialised shared memory"),
        (PROXY_FENCE, 1024, "kernel.cu:(9|12): missing proxy fence"),
        ("__syncthreads();", 1024, "race|in flight"),
        (
            "wgmma.wait_group.sync.aligned 0;",
            1024,
            "kernel.cu:15: accumulator read before its wait",
        ),
    ],
)
def test_a_mistake_around_wgmma_is_found(launch, removed, filled, finding):
    with pytest.raises(kl.KernelLabError, match=finding):
        launch(WGMMA.replace(removed, ""), zeros(128), filled, block=128)


@pytest.mark.parametrize(("block", "staying"), [(64, 64), (128, 64)])
def test_a_wgmma_without_its_whole_warpgroup_is_found(launch, block, staying):
    source = WGMMA.replace("i += 128", "i += blockDim.x").replace(
        "float d[4]", f"if (threadIdx.x >= {staying}) return; float d[4]"
    )
    with pytest.raises(kl.KernelLabError, match=r"(?s)incomplete warp.*without warp 2"):
        launch(source, zeros(128), 1024, block=block)


def test_a_bulk_store_has_not_landed_when_only_its_source_has_been_read(launch):
    source = """__global__ void k(float* out) {
      __shared__ alignas(16) float4 staged;
      staged = {1, 2, 3, 4};
      asm volatile("fence.proxy.async; cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 16;"
                   "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"
                   ::"l"(out), "r"(unsigned(__cvta_generic_to_shared(&staged))) : "memory");
      out[4] = out[2];
    }"""
    launch(source, out := zeros(5), block=1)
    assert out.tolist() == [1, 2, 3, 4, 3]
    with pytest.raises(kl.KernelLabError, match=r"(?s)cu:7: asynchronous copy.*without \.read"):
        launch(source.replace("wait_group", "wait_group.read"), out, block=1)


def test_warpgroups_that_ask_for_more_registers_than_there_are_are_found(launch):
    source = """__global__ void __launch_bounds__(384, 1) k() {
      if (threadIdx.x < 128) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
      else asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
      __syncthreads();
    }"""
    launch(source, block=384, defines=dict(COUNT=232))
    with pytest.raises(kl.KernelLabError, match=r"(?s)kernel.cu:3: too many registers.*520"):
        launch(source, block=384, defines=dict(COUNT=240))


def test_a_block_that_exits_while_its_shared_memory_is_in_use_is_found(launch):
    source = """#include <cooperative_groups.h>
    __global__ void k(int* out) {
      auto cluster = cooperative_groups::this_cluster();
      __shared__ int own;
      own = cluster.block_rank();
      cluster.sync();
      out[blockIdx.x] = *cluster.map_shared_rank(&own, 1 - own);
      if (WAITS) cluster.sync();
    }"""
    out, geometry = np.zeros(2, np.int32), dict(grid=2, block=1, cluster=2)
    launch(source, out, defines=dict(WAITS=1), **geometry)
    assert out.tolist() == [1, 0]
    with pytest.raises(kl.KernelLabError, match=r"kernel.cu:7: exited block"):
        launch(source, out, defines=dict(WAITS=0), **geometry)
    with pytest.raises(kl.KernelLabError, match="in block 1 of its cluster, which has only 1"):
        launch(source, out, defines=dict(WAITS=1), grid=2, block=1)


def test_a_box_over_the_edge_changes_only_what_exists(launch, cuda_backend):
    x = np.arange(72, dtype=np.float32).reshape(6, 12)
    expected = x.copy()
    expected[3:, 8:] += 1
    launch(ROUND_TRIP, kl.TensorMap(x, (4, 8)), 8, 3, 0, backend=cuda_backend)
    assert np.array_equal(x, expected)


@pytest.mark.parametrize(
    ("arguments", "finding"),
    [
        ((2, 0, 0), "starts a box at element 2 of a row, which is not a multiple of 16 bytes"),
        ((0, 0, 64), "64 bytes past a multiple of 128"),
        ((0, 0, 256), "out of bounds"),
        ((0, -1, 0), "stores a box at a negative coordinate"),
    ],
)
def test_a_box_that_ends_the_kernel_on_a_gpu_is_found(launch, arguments, finding):
    with pytest.raises(kl.KernelLabError, match=finding):
        launch(ROUND_TRIP, kl.TensorMap(zeros(6, 12), (4, 8)), *arguments)


def test_a_store_that_spills_past_the_last_row_is_found(launch):
    with pytest.raises(kl.KernelLabError, match="out of bounds"):
        launch(ROUND_TRIP, kl.TensorMap(zeros(6, 12)[:, :10], (4, 8)), 8, 3, 0)


def test_a_store_of_shared_memory_with_no_proxy_fence_is_found(launch):
    with pytest.raises(kl.KernelLabError, match=r"(?s)missing proxy fence.*kernel.cu:18"):
        launch(ROUND_TRIP.replace(PROXY_FENCE, ""), kl.TensorMap(zeros(6, 12), (4, 8)), 0, 0, 0)


def test_a_store_through_the_map_of_a_read_only_array_is_found(launch):
    x = zeros(6, 12)
    x.flags.writeable = False
    with pytest.raises(kl.KernelLabError, match="write to read-only memory"):
        launch(ROUND_TRIP, kl.TensorMap(x, (4, 8)), 0, 0, 0)


def test_a_wrong_tensor_map_is_named(launch):
    with pytest.raises(kl.KernelLabError, match="gives 2 coordinates to a tensor map of 3 axes"):
        launch(ROUND_TRIP, kl.TensorMap(zeros(2, 6, 12), (1, 4, 8)), 0, 0, 0)
    source = ROUND_TRIP.replace("const __grid_constant__", "")
    with pytest.raises(kl.KernelLabError, match="const __grid_constant__"):
        launch(source, kl.TensorMap(zeros(6, 12), (4, 8)), 0, 0, 0)
    with pytest.raises(UnsupportedError, match="TensorMap did not make"):
        launch(ROUND_TRIP, bytes(128), 0, 0, 0)


@pytest.mark.parametrize(
    "instruction",
    [
        "vadd.u32.u32.u32.sat %0, %0, %0",
        "vmad.u32.u32.u32 %0, %0, %0, %0",
        "mma.sp.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16"
        " {%0, %0}, {%0, %0}, {%0, %0}, {%0, %0}, %0, 0",
        "mma.sync.aligned.m8n8k4.row.col.f16.f16.f16.f16"
        " {%0, %0, %0, %0}, {%0, %0}, {%0, %0}, {%0, %0, %0, %0}",
    ],
)
def test_a_form_that_is_not_run_is_refused_by_name(launch, instruction):
    source = f'__global__ void k(int* x) {{\n asm("{instruction};" : "+r"(x[threadIdx.x])); }}'
    with pytest.raises(UnsupportedError, match=f"kernel.cu:2.*{instruction.split()[0]}"):
        launch(source, np.zeros(32, np.int32))


@pytest.mark.parametrize(
    ("fence", "is_released"),
    [("", False), ("fence.acq_rel.cta;", False), ("fence.acq_rel.cluster;", True)],
)
def test_a_relaxed_arrival_hands_over_only_what_was_fenced(launch, fence, is_released):
    source = """#include <cooperative_groups.h>
    __global__ void k(int* out) {
      auto cluster = cooperative_groups::this_cluster();
      __shared__ int own;
      own = cluster.block_rank();
      asm volatile("FENCE barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
      out[blockIdx.x] = *cluster.map_shared_rank(&own, 1 - own);
      cluster.sync();
    }""".replace("FENCE", fence)
    out, geometry = np.zeros(2, np.int32), dict(grid=2, block=1, cluster=2)
    if is_released:
        launch(source, out, **geometry)
        assert out.tolist() == [1, 0]
    else:
        with pytest.raises(kl.KernelLabError, match=r"(?s)kernel.cu:7: race.*relaxed arrival"):
            launch(source, out, **geometry)


def test_mbarriers_may_be_published_by_their_fence_and_a_relaxed_arrival(launch):
    source = """#include <cooperative_groups.h>
    #include <cuda/ptx>
    using namespace cuda::ptx;
    __global__ void k(int* out) {
      auto cluster = cooperative_groups::this_cluster();
      __shared__ uint64_t ready;
      if (threadIdx.x == 0) mbarrier_init(&ready, 64);
      fence_mbarrier_init(sem_release, scope_cluster);
      barrier_cluster_arrive(sem_relaxed);
      barrier_cluster_wait();
      uint64_t* theirs = cluster.map_shared_rank(&ready, 1 - cluster.block_rank());
      mbarrier_arrive(sem_release, scope_cluster, space_cluster, theirs);
      while (!mbarrier_try_wait_parity(&ready, 0)) {}
      out[blockIdx.x * 64 + threadIdx.x] = 1;
    }"""
    out = np.zeros(128, np.int32)
    launch(source, out, grid=2, block=64, cluster=2)
    assert out.all()
