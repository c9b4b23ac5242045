"""include=, options=, constants=, cooperative=, cluster= and .ptx files, on both CUDA back ends."""

import pickle
import runpy

import numpy as np
import pytest

import kernellab as kl
from kernellab.backends import nvrtc
from kernellab.backends.base import Unit
from kernellab.backends.kernel import prepare_launch
from kernellab.backends.registry import get_backend
from kernellab.errors import CompileError, DeviceLimitError
from kernellab.harness.commands.tune.fingerprint import digest

ONE = dict(grid=1, block=1)
PUT = "#include <lib/value.h>\n__global__ void put(int* out) { *out = VALUE + EXTRA; }"


def put(kernel, backend, **options):
    kernel.launch(out := np.zeros(1, np.int32), backend=backend, **ONE, **options)
    return out[0]


@pytest.fixture
def project(tmp_path):
    for name, value in [("one", 10), ("two", 20), ("moved", 10)]:
        (tmp_path / name / "lib").mkdir(parents=True)
        (tmp_path / name / "lib/value.h").write_text(f"#define VALUE {value}")
    return tmp_path


def test_include_folders_and_macros_in_options(project, cuda_backend):
    one = kl.Kernel.from_source(PUT, "put", include=project / "one", options=["-DEXTRA"])
    build_flags = f"-O3 -I {project}/two -D EXTRA=2 -Xcompiler -fPIC -gencode arch=compute_80"
    two = kl.Kernel.from_source(PUT, "put", options=build_flags)
    assert (put(one, cuda_backend), put(two, cuda_backend)) == (11, 22)
    assert put(two, cuda_backend, defines={"EXTRA": 3}) == 23
    shipped = pickle.dumps(one)
    (project / "one/lib/value.h").unlink()
    assert put(pickle.loads(shipped), cuda_backend) == 11


def test_options_reach_the_compiler(cuda_backend):
    source = "__global__ void put(int* out) { *out = __cplusplus / 100; }"
    kernels = [kl.Kernel.from_source(source, "put", options=o) for o in ([], ["-std=c++20"])]
    assert [put(kernel, cuda_backend) for kernel in kernels] == [2017, 2020]
    with pytest.raises(CompileError, match="--no-such-option"):
        put(kl.Kernel.from_source(source, "put", options=["--no-such-option"]), cuda_backend)


def test_a_digest_follows_options_and_headers_but_not_their_folder(project):
    def of(folder, *options):
        return digest(kl.Kernel.from_source(PUT, "put", include=project / folder, options=options))

    assert of("one") == of("moved")
    assert len({of("one"), of("two"), of("one", "-DEXTRA"), of("one", "--use_fast_math")}) == 4


def test_a_digest_follows_the_headers_of_a_kernel_that_a_function_makes(project):
    (project / "src").mkdir()
    (project / "src/put.cu").write_text(PUT)
    (project / "lab.py").write_text(
        "import kernellab as kl\ndef variant(): kl.Kernel('src/put.cu', 'put', include=['one'])"
    )
    variant = runpy.run_path(str(project / "lab.py"))["variant"]
    before = digest(variant)
    (project / "one/lib/value.h").write_text("#define VALUE 11")
    assert digest(variant) != before


def test_wrong_folders_and_options_are_named(tmp_path):
    with pytest.raises(CompileError, match=r"no include folder at .*absent"):
        kl.Kernel.from_source(PUT, "put", include=[tmp_path / "absent"])
    with pytest.raises(ValueError, match="not 'FAST=1'"):
        kl.Kernel.from_source(PUT, "put", options=["FAST=1"])
    with pytest.raises(CompileError, match=r"(?s)kernel\.cu:1: .*lib/value\.h as Kernel.*include="):
        put(kl.Kernel.from_source(PUT, "put"), "emulator")


VARIABLES = kl.Kernel.from_source(
    """
    struct Table { const float* rows; int row; };
    __constant__ float taps[4];
    namespace state { __device__ int calls = 100; }
    namespace { __constant__ Table table; }
    __constant__ int unused;
    __constant__ const int fixed[] = {1, 2};
    __global__ void read(float* out) {
      out[0] = taps[0] + 10 * taps[1], out[1] = ++state::calls;
      out[2] = table.rows ? table.rows[table.row] : fixed[0];
    }""",
    "read",
)


def read(backend, **constants):
    VARIABLES.launch(out := np.zeros(3, np.float32), constants=constants, backend=backend, **ONE)
    return out.tolist()


def test_constants_are_filled_and_stay(cuda_backend):
    table, calls = dict(rows=np.float32([7, 8]), row=1), {"state::calls": 5}
    assert read(cuda_backend, taps=np.float32([1, 2]), table=table, unused=1, **calls) == [21, 6, 8]
    assert read(cuda_backend, taps=[3, 4], table=dict(rows=None, row=0)) == [43, 7, 1]
    assert read(cuda_backend) == [43, 8, 1]
    assert [read(cuda_backend, **calls)[1] for _ in range(2)] == [6, 6]


@pytest.mark.gpu
def test_constants_from_device_arrays_on_other_streams():
    torch = pytest.importorskip("torch")
    outs = torch.zeros(40, 3, device="cuda")
    streams = [torch.cuda.default_stream(), torch.cuda.Stream(), torch.cuda.Stream()]
    torch.cuda.synchronize()
    for n, out in enumerate(outs):
        with torch.cuda.stream(streams[n % 3]):
            torch.cuda._sleep(100_000 * (n % 2))
            taps = torch.full((4,), float(n), device="cuda") if n % 4 else [n] * 4
            VARIABLES.launch(out, constants=dict(taps=taps, table=dict(rows=None, row=0)), **ONE)
    torch.cuda.synchronize()
    assert outs[:, 0].tolist() == [11 * n for n in range(40)]


@pytest.mark.parametrize(
    ("constants", "error", "message"),
    [
        (dict(tap=[1]), CompileError, 'no __constant__ or __device__ variable.*"tap"'),
        (dict(taps=np.ones(4)), TypeError, "taps holds float32, but the array holds float64"),
        (dict(taps=np.ones(5, "f")), ValueError, r"taps has shape \(4,\), but got \(5,\)"),
        (dict(fixed=[1, 2]), TypeError, "fixed is const"),
    ],
)
def test_a_wrong_constant_is_named(cuda_backend, constants, error, message):
    with pytest.raises(error, match=message):
        read(cuda_backend, **constants)


ROTATE = """
#include <cooperative_groups.h>
namespace cg = cooperative_groups;
__global__ void by_grid(int* out, int* posted) {
  posted[blockIdx.x] = blockIdx.x;
  cg::this_grid().sync();
  out[blockIdx.x] = posted[(blockIdx.x + 1) % gridDim.x];
}
__global__ void ranks(int* out) { out[blockIdx.x] = cg::this_grid().block_rank(); }
"""


def test_a_grid_sync_needs_a_cooperative_launch_that_fits(cuda_backend):
    kernel, (out, posted) = kl.Kernel.from_source(ROTATE, "by_grid"), np.zeros((2, 4), np.int32)
    launch = dict(block=1, backend=cuda_backend)
    with pytest.raises(ValueError, match="cooperative=True"):
        kernel.launch(out, posted, grid=4, **launch)
    with pytest.raises(DeviceLimitError, match="the grid has 100000"):
        kernel.launch(out, posted, grid=100_000, cooperative=True, **launch)
    kernel.launch(out, posted, grid=4, cooperative=True, **launch)
    assert out.tolist() == [1, 2, 3, 0]


def test_a_grid_that_is_only_looked_at_needs_no_cooperative_launch():
    kernel, backend = kl.Kernel.from_source(ROTATE, "ranks"), nvrtc.CompileOnlyBackend("sm_80")
    assert not prepare_launch(kernel, backend, [None], **ONE).program.entry.syncs_grid


RANKS = kl.Kernel.from_source(
    """
    __global__ void DIMS ranks(int* out) {
    #ifdef __CUDA_ARCH_FEAT_SM90_ALL
      out[blockIdx.x] = __clusterRelativeBlockRank();
    #endif
    }""",
    "ranks",
)


@pytest.mark.parametrize(("dims", "cluster", "size"), [("", (2, 1, 1), 2), ("(4, 1, 1)", None, 4)])
def test_clusters_on_sm_90a(cuda_backend, dims, cluster, size):
    backend, out = get_backend(cuda_backend), np.zeros(8, np.int32)
    if backend.on_device and backend.device.architecture != "sm_90":
        pytest.skip("needs an H100")
    options = dict(defines={"DIMS": dims and f"__cluster_dims__{dims}"}, backend=cuda_backend)
    RANKS.launch(out, grid=8, block=1, cluster=cluster, **options)
    assert out.tolist() == [n % size for n in range(8)]
    with pytest.raises(ValueError, match="whole number of clusters"):
        RANKS.launch(out, grid=7, block=1, cluster=cluster, **options)


def test_an_older_gpu_has_no_clusters():
    backend = nvrtc.CompileOnlyBackend("sm_80")
    with pytest.raises(DeviceLimitError, match="clusters need sm_90"):
        prepare_launch(RANKS, backend, [None], cluster=1, defines={"DIMS": ""}, **ONE)


@pytest.mark.parametrize("alignment", [16, 64, 128])
def test_large_and_over_aligned_parameters(cuda_backend, alignment):
    source = """
    struct alignas(BYTES) Table { int values[2000]; };
    __global__ void copy(int* out, const __grid_constant__ Table table, int last) {
      out[0] = table.values[0], out[1] = table.values[1999], out[2] = last;
      out[3] = (size_t)&table % BYTES;
    }"""
    out, table = np.ones(4, np.int32), dict(values=np.arange(5, 2005, dtype=np.int32))
    kl.Kernel.from_source(source, "copy").launch(
        out, table, 9, defines={"BYTES": alignment}, backend=cuda_backend, **ONE
    )
    assert out.tolist() == [5, 2004, 9, 0]


HAND_WRITTEN_PTX = """
.version 7.0
.target sm_70
.address_size 64
// As Triton writes them: parameters of bare bits, and one shape of block.
.visible .entry scale(.param .u64 .ptr .global .align 1 out, .param .b32 factor, .param .u64 spare)
.reqntid 32
{
  .reg .b64 %address;
  .reg .b32 %value;
  ld.param.u64 %address, [out];
  ld.param.b32 %value, [factor];
  red.global.add.f32 [%address], %value;
  ret;
}
"""


def test_a_ptx_file(tmp_path, cuda_backend):
    (tmp_path / "scale.ptx").write_text(HAND_WRITTEN_PTX)
    kernel, out = kl.Kernel(tmp_path / "scale.ptx", "scale"), np.zeros(1, np.float32)
    kernel.launch(out, 0.5, None, grid=1, block=32, backend=cuda_backend)
    assert out[0] == 16
    with pytest.raises(ValueError, match=r"compiled for block=\(32, 1, 1\)"):
        kernel.launch(out, 0.5, None, grid=1, block=16, backend=cuda_backend)
    with pytest.raises(CompileError, match="no kernel named scal; its entries are: scale"):
        put(kl.Kernel(tmp_path / "scale.ptx", "scal"), cuda_backend)


def test_ptx_with_cpp_names_and_variables(cuda_backend):
    source = """namespace ops {
    __constant__ int bias[2];
    __global__ void add(long long* out, const int* x, long long n) { *out = *x + n + bias[1]; }
    }"""
    unit = Unit(kl.Kernel.from_source(source, "ops::add")._source(), "ops::add", ())
    kernel = kl.Kernel.from_source(nvrtc.compile_unit(unit, "sm_80").ptx, "add", filename="a.ptx")
    out, x = np.zeros(1, np.int64), np.broadcast_to(np.int32(2), 1)
    constants = {"ops::bias": np.int32([0, 30])}
    kernel.launch(out, x, -(2**40), constants=constants, backend=cuda_backend, **ONE)
    assert out[0] == 32 - 2**40


@pytest.mark.gpu
def test_the_drivers_complaint_about_ptx_is_shown():
    text = HAND_WRITTEN_PTX.replace("red.global", "rod.global")
    with pytest.raises(CompileError, match="rod"):
        put(kl.Kernel.from_source(text, "scale", filename="scale.ptx"), "cuda")
