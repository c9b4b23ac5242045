"""What nvcc accepts in a kernel's file compiles here, or the message says how to get round it."""

import numpy as np
import pytest

import kernellab as kl
from kernellab.backends import nvrtc
from kernellab.backends.cuda_source import toolkit
from kernellab.backends.kernel import load_program
from kernellab.errors import CompileError

HOST = "#include <iostream>\n"
# Each defines `value()`, which must give 7.
FILES = {
    "no includes": """
        constexpr float kLowest = -INFINITY;
        __device__ uint value() { return kLowest < 0 && NAN != NAN ? M_PI + (int32_t)4 : 0; }""",
    "integer types of its own": """
        typedef unsigned long long uint64_t;
        __device__ uint64_t value() { return 7; }""",
    "headers that it does not use": """
        #include <cub/cub.cuh>
        #include <cudaTypedefs.h>
        #include <cuda/barrier>
        #include <curand_kernel.h>
        #include <strings.h>
        #include <thrust/device_vector.h>
        #if CUDA_VERSION < 11000 || CUDART_VERSION < 11000
        #error too old
        #endif
        __shared__ int staged;
        __device__ int value() { return staged = UCHAR_MAX - 248; }""",
    "the standard library": """
        #include <algorithm>
        #include <limits>
        using namespace std;
        using namespace std::chrono;
        constexpr int kSeven = std::clamp(std::min({9, 8, 10}), 0, std::max(7, 1));
        __device__ int value() { return numeric_limits<uint8_t>::max() == 255 ? kSeven : 0; }""",
    "host methods": """
        #include <cstdio>
        #define FIELD(name) int name;
        class Range {
          FILE* open() const;
         public:
          FIELD(low) void print() const { fprintf(stderr, "%d", low); };
          int (*callback)(int);
          alignas(8) int high;
          struct Inner { static void log(FILE* to) { fflush(to); } };
          __device__ int width() const { return high - low; }
        };
        static_assert(sizeof(Range) == 24);
        __device__ int value() { return Range{1, nullptr, 8}.width(); }""",
    "a function that two branches open": f"""{HOST}
        #ifdef WIDE
        void report(long n) {{
        #else
        void report(int n) {{
        #endif
          std::cout << n;
        }}
        const char* value_name() {{ return std::string("v").c_str(); }};
        __device__ int value() {{ const int value_name = 7; return value_name; }}""",
    "declarations made by macros": f"""{HOST}
        #define CONSTANT(name, n) __device__ int name##_value() {{ return n; }}
        #define LAUNCHER(name) void name(const std::string& s) {{ const int n = s.size(); }}
        #define INSTANTIATE(n) template void show<n>(const std::ostream&)
        template <int N> void show(const std::ostream& to) {{}}
        CONSTANT(three, 3) LAUNCHER(first) CONSTANT(four, 4)
        extern INSTANTIATE(1);
        __device__ int value() {{ return three_value() + four_value(); }}""",
    "shifts and comparisons in template arguments": f"""{HOST}
        template <int N> __device__ int pick() {{ return 0; }}
        template <> __device__ __noinline__ int pick<1 << 2>() noexcept(false) {{ return 3; }}
        template <int N, class = std::enable_if_t<N >= 4>> __device__ int add(int) {{ return N; }}
        template <int N> __device__ int add(long) {{ return 0; }}
        __device__ int value() {{ return pick<4>() + add<4>(0); }}""",
    "GNU and nvcc extensions": """
        struct Pair { __extension__ union { int first, alias; }; int second; };
        __device__ int value() {
          return [&] __host__ __device__ (int n) { return n + offsetof(Pair, second); }(3);
        }""",
    "another kernel that needs the host's types": """
        #include <torch/extension.h>
        __global__ void other(torch::Generator* generator) {}
        template <class U> __device__ U twice(U v) { return 2 * v; }
        template __device__ at::Tensor twice(at::Tensor);
        __device__ int value() { return twice(at::Half(3.5f)); }""",
    "more of the standard library, and CUB": """
        #include <array>
        #include <type_traits>
        #include <cub/cub.cuh>
        __device__ int value() {
          using Reduce = cub::WarpReduce<std::make_signed_t<uint32_t>, 1>;
          __shared__ Reduce::TempStorage storage;
          constexpr std::array<int64_t, 2> terms{3, 4};
          return Reduce(storage).Sum(terms[0] + terms[1]) * std::is_same_v<int, int32_t>;
        }""",
}


def compile_for_sm_80(text, name="put", **options):
    kernel = kl.Kernel.from_source(text, name, **options)
    return load_program(kernel, nvrtc.CompileOnlyBackend("sm_80"), {})


@pytest.mark.parametrize("kind", FILES)
def test_a_file_with(kind, cuda_backend):
    text = FILES[kind] + "\n__global__ void put(int* out) { *out = value() + T; }"
    kernel, out = kl.Kernel.from_source(text, "put"), np.zeros(1, np.int32)
    # NVIDIA's headers have their own uses for a name like T.
    kernel.launch(out, grid=1, block=1, defines={"T": 0}, backend=cuda_backend)
    assert out[0] == 7


def test_pytorchs_halves_and_accessors(cuda_backend):
    text = """
    #include <torch/extension.h>
    template <class scalar_t>
    __global__ void add(scalar_t* total, torch::PackedTensorAccessor32<scalar_t, 2> x) {
      const at::acc_type<scalar_t, true> term = x[1][threadIdx.x] * 2;
      gpuAtomicAdd(total, term);
    }"""
    total, x = np.zeros(1, np.float16), np.arange(6, dtype=np.float16).reshape(2, 3)
    accessor = dict(data_=x, sizes_=x.shape, strides_=(3, 1))
    kernel = kl.Kernel.from_source(text, "add<at::Half>")
    kernel.launch(total, accessor, grid=1, block=3, backend=cuda_backend)
    assert total[0] == 24
    with pytest.raises(TypeError, match="total points to float16"):
        kernel.launch(np.zeros(1), accessor, grid=1, block=3, backend=cuda_backend)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            f"{HOST}int two() {{ std::cout << 2; }}\n__global__ void put(int* p) {{ *p = two(); }}",
            r'kernel\.cu:3: .*"two" is undefined(?s:.*)two \(kernel\.cu:2\) is the host',
        ),
        (
            "#include <vector>\nstruct Bag { std::vector<int> items; };\n"
            "__global__ void put(Bag*) {}",
            r"kernel\.cu:2: (?s:.*)without the host's headers \(<vector>\).*__CUDACC_RTC__",
        ),
        ("__global__ void a() {}\n__global__ void b() {}", "its kernels are a, b"),
        ("template <int N> __global__ void put() {}", "it is a template"),
        ("__global__ void put(int) {}\n__global__ void put(float) {}", "it is overloaded"),
        ("namespace ops { __global__ void put() {} }", "in a namespace"),
        (f'{HOST}__global__ void put() {{ asm("nonsense;"); }}', "nonsense"),
        (f'{HOST}static_assert(1 > 2, "no such tile");\n__global__ void put() {{}}', "such tile"),
    ],
)
def test_the_way_round_is_named(text, message):
    with pytest.raises(CompileError, match=message):
        compile_for_sm_80(text)


def test_an_overload_is_chosen_by_its_parameters():
    text = "__global__ void put(int* p) {}\n__global__ void put(float* p) {}"
    assert compile_for_sm_80(text, "put(float*)").parameters[0].dtype == np.float32


def test_cutlass_is_left_whole_and_its_macros_count(tmp_path):
    (folder := tmp_path / "include/cute").mkdir(parents=True)
    (folder / "config.hpp").write_text(
        "#define CUTE_DEVICE __device__\nnamespace cute { inline int one() { return 1; } }"
    )
    text = f"""{HOST}#include <cute/config.hpp>
    using namespace cute;
    CUTE_DEVICE int value() {{ return one(); }}
    __global__ void put(int* out) {{ *out = value(); }}
    int main() {{ std::cout << 1; }}"""
    assert "st.global" in compile_for_sm_80(text, include=folder.parent).compiled.ptx


def test_the_complete_set_of_headers_is_chosen_over_a_nearer_part_of_one(tmp_path):
    def header_set(name, version, parts):
        for part in [*parts, "cuda_runtime_api.h"]:
            (tmp_path / name / part).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / part).write_text(f"#define CUDART_VERSION  {version}")
        return [tmp_path / name]

    whole = ["cuda_fp16.h", "crt/mma.h", "cccl/cuda/std/type_traits"]
    sets = [
        header_set("wheels", 13010, whole[:1]),
        header_set("older major", 12090, whole),
        header_set("newer", 13020, whole),
        header_set("toolkit", 13000, whole),
        [tmp_path / "absent"],
    ]
    chosen = toolkit.choose(sets, (13, 1))
    assert chosen.folders == (tmp_path / "toolkit", tmp_path / "toolkit/cccl")
    assert toolkit.choose(sets[:2], (13, 1)).folders == (tmp_path / "wheels",)


@pytest.mark.parametrize(
    "header", ["cuda_pipeline.h", "cuda_awbarrier_primitives.h", "mma.h", "cuda_fp8.h", "cuda.h"]
)
def test_cudas_headers_agree_with_the_integer_types(header):
    text = f"#include <{header}>\n__global__ void put(uint64_t*, CUtensorMap) {{}}"
    assert compile_for_sm_80(text).parameters[0].dtype == np.uint64
