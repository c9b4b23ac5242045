"""Correct idioms raise no alarm, and no kernel can take the process with it."""

import ctypes
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from kernellab.backends.emulator import runtime
from kernellab.backends.emulator.findings import FindingError
from kernellab.backends.emulator.selftest import self_test
from kernellab.errors import CompileError, KernelTimeoutError, UnsupportedError

T = np.arange(64)


def kernel(body, before=""):
    return f"{before}\n__global__ void k(int* out) {{\nint t = threadIdx.x;\n{body}\n}}"


def ints(count=64):
    return np.zeros(count, np.int32)


# Each runs as one block of 64 threads: the body, what comes before it, and the result.
IDIOMS = {
    "early return before a barrier": (
        "__shared__ int s[64]; if (t >= 40) { out[t] = -1; return; }"
        "s[t] = t; __syncthreads(); out[t] = s[39 - t];",
        "",
        np.where(T < 40, 39 - T, -1),
    ),
    "threads leave a tree one level at a time": (
        "__shared__ int s[64]; s[t] = t;"
        "for (int n = 32; n; n /= 2) { __syncthreads(); if (t >= n) return; s[t] += s[t + n]; }"
        "out[0] = s[0];",
        "",
        (T == 0) * T.sum(),
    ),
    "every thread raises one flag": ("if (t % 3) out[0] = 1;", "", T == 0),
    "neighbours write bytes of one word": ("((char*)out)[t] = 1;", "", (T < 16) * 0x01010101),
    "exchange within a warp": (
        "__shared__ int s[64]; s[t] = t; __syncwarp(); out[t] = s[t ^ 1];", "", T ^ 1,
    ),
    "exchange within half a warp": (
        "__shared__ int s[64]; s[t] = t; __syncwarp(0xffffu << (t & 16)); out[t] = s[t ^ 15];",
        "",
        T ^ 15,
    ),
    "a warp waits for a later one": (
        "__shared__ volatile int flag; __shared__ int data; if (!t) flag = 0; __syncthreads();"
        "if (t == 63) { data = 7; __threadfence_block(); flag = 1; }"
        "if (t == 0) { while (!flag) {} __threadfence_block(); out[0] = data; }",
        "",
        (T == 0) * 7,
    ),
    "a lock": (
        "while (atomicCAS(&lock, 0, 1)) {} __threadfence(); out[0] += 1;"
        "__threadfence(); atomicExch(&lock, 0);",
        "__device__ int lock;",
        (T == 0) * 64,
    ),
    "a jump table, function pointers and virtual calls": (
        "int (*pick[])(int) = {twice, square}; int v = pick[t & 1](t);"
        "switch (t % 8) { case 0: v += 3; break; case 1: v = twice(v); break;"
        "case 2: v -= 1; break;"
        "case 3: v = -v; break; case 4: v = square(v); case 5: v += 9; break; case 6: v = 0; }"
        "Base base; Derived derived; out[t] = v + (t < 9 ? &base : &derived)->value();",
        "__device__ __noinline__ int twice(int n) { return 2 * n; }"
        "__device__ __noinline__ int square(int n) { return n * n; }"
        "struct Base { virtual __device__ int value() { return 1; } };"
        "struct Derived : Base { __device__ int value() override { return 2; } };",
        np.choose(T % 8, [2 * T + 3, 2 * T**2, 2 * T - 1, -(T**2), 4 * T**2 + 9, T**2 + 9, 0, T**2])
        + np.where(T < 9, 1, 2),
    ),
    "the heap": (
        "int* own = (int*)malloc(4 * (t + 1)); for (int n = 0; n <= t; ++n) own[n] = n;"
        "out[t] = own[t / 2]; free(own);",
        "",
        T // 2,
    ),
    "every thread writes one value and reads it": (
        "__shared__ volatile int s[1]; int* p = (int*)s; *p = 5; asm volatile(\"\" ::: \"memory\");"
        "out[t] = *p;",
        "",
        T * 0 + 5,
    ),
    "a padded struct that is stored whole": (
        "Item item; item.tag = 1; item.value = t; if (t < 1) ((Item*)out)[t] = item;"
        "__syncthreads(); out[t] = t;",
        "struct alignas(16) Item { char tag; int value; };",
        T,
    ),
    "unset values that are masked away": (
        "__shared__ int s[64]; if (t < 50) s[t] = t; __syncthreads(); int v = 3 * s[t];"
        "v += __shfl_up_sync(~0u, v, 1) * 0; out[t] = t < 50 ? v : -1;",
        "",
        np.where(T < 50, 3 * T, -1),
    ),
    "a masked tail goes through functions that branch": (
        "float v[2]; for (int i = 0; i < 2; ++i) if (2 * t + i < 41) v[i] = 2 * t + i + 20;"
        "for (int i = 0; i < 2; ++i) v[i] = tanhf(v[i]) + erff(v[i]) + (v[i] > 0 ? v[i] : -v[i]);"
        "for (int i = 0; i < 2; ++i) if (2 * t + i < 41) out[2 * t + i] = v[i] + 0.5f;",
        "",
        np.where(T < 41, T + 22, 0),
    ),
    "tables, recursion and a compiler barrier": (
        'asm volatile("" ::: "memory"); const int local[] = {5, 6};'
        "out[t] = table[t % 2] + local[t % 2] + depth(t % 4);",
        "__constant__ int table[2] = {10, 20};"
        "__device__ __noinline__ int depth(int n) { return n ? depth(n - 1) + 1 : 0; }",
        15 + T % 2 * 11 + T % 4,
    ),
    "a padded struct in shared memory": (
        "__shared__ alignas(16) Item s[64]; s[t].tag = 1; s[t].value = t; __syncthreads();"
        "Item item; memcpy(&item, s + 63 - t, sizeof item); out[t] = item.tag + item.value;",
        "struct Item { char tag; long long value; };",
        64 - T,
    ),
    "comments that look like code": (
        "// no extern __shared__ here\nint a[2] = {t, 0}; /* asm(\n */ out[t] = a[0] + ONE;",
        "#define ONE /* a\nb */ 1 // '\"\n",
        T + 1,
    ),
    "other kernels' shared memory does not count": (
        "__shared__ int s[9000]; s[t] = t; out[t] = s[t];",
        "__global__ void other(int* x) { __shared__ int s[9000]; s[*x] = 1; *x = s[1]; }",
        T,
    ),
    "cooperative groups": (
        "auto block = cg::this_thread_block(); auto tile = cg::tiled_partition<16>(block);"
        "__shared__ int s[4]; int total = cg::reduce(tile, t, cg::plus<int>());"
        "if (tile.thread_rank() == 0) s[tile.meta_group_rank()] = total; block.sync();"
        "out[block.thread_rank()] = s[3 - t / 16] + tile.ballot(t % 16 == 1);",
        "#include <cooperative_groups.h>\n#include <cooperative_groups/reduce.h>\n"
        "namespace cg = cooperative_groups;",
        122 + 256 * (3 - T // 16),
    ),
    "dynamic shared memory under two names": (
        "extern __shared__ __align__(16) int rows[][8]; rows[t / 8][t % 8] = t; __syncthreads();"
        "out[t] = [=] { return flat<int>()[63 - t] + rows[0][1]; }();",
        "namespace { template <class V> __device__ V* flat() {"
        "  extern __shared__ unsigned char raw[]; return (V*)raw; } }",
        64 - T,
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", IDIOMS)
def test_correct_idioms_pass(launch, cuda_backend, name):
    body, before, expected = IDIOMS[name]
    out = ints()
    launch(kernel(body, before), out, block=64, shared=256, backend=cuda_backend)
    np.testing.assert_array_equal(out, expected)


def test_each_block_may_wait_for_the_one_before(launch, cuda_backend):
    source = """__global__ void k(int* totals, volatile int* ready) {
      int b = blockIdx.x;
      while (b && !ready[b - 1]) {}
      __threadfence();
      totals[b] = b + (b ? totals[b - 1] : 0);
      __threadfence();
      ready[b] = 1;
    }"""
    totals = ints(6)
    launch(source, totals, ints(6), grid=6, block=1, backend=cuda_backend)
    assert totals.tolist() == [0, 1, 3, 6, 10, 15]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("out[t - 1] = 1;", r"thread 0 of block 0 writes `out\[-1\]`, but .* are 0 to 63"),
        ("out[t + (1ll << 40)] = 1;", "belongs to no argument"),
        ("**(int**)out = 1;", "belongs to a null pointer"),
        ("memset(out, 0, 260);", r"out of bounds.*\n.*`out\[64\]`"),
        ("struct Big { int v[9]; }; [](Big b, int* o) { *o = b.v[8]; }(((Big*)out)[7], out);",
         "out of bounds"),
        ("if (t == 0) ((int4*)(out + 1))[t] = make_int4(1, 2, 3, t);", "misaligned"),
        ("__shared__ int never; out[t] = never;", "uninitialised"),
        ("__shared__ int unread[8]; unread[t] = t;", "out of bounds"),
        ("/* one\ntwo */\nout[t + 64] = 1;", "kernel.cu:6: out of bounds"),
        ("struct F { static int f(int n) { if (n) return 1; } }; out[t] = F::f(t);",
         "without returning"),
        ("out[t] = 5 / out[t];", "kernel.cu:4: division by zero"),
        ("int* own = (int*)malloc(8); own[out[0] + 2] = 1; out[t] = own[t];", "out of bounds"),
        ('if (t > 29) return; asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;"'
         ': "+r"(out[t]));', "without lane 30"),
        ("assert(t < 7);", r"thread 7 of block 0 stops: assert\(t < 7\) failed"),
        ("((void (*)())(size_t)(out[t] + 8))();", "address 0x8, which is no function"),
        ("struct R { static int f(volatile int n) { return n ? f(n + 1) + n : 0; } };"
         "out[t] = R::f(1);", "endless recursion"),
        ("if (t == 0) *out = 0; atomicAdd(out, 1);", "race"),
        ("if (t < 16) __syncthreads(); out[t] = t;", "thread 16 of block 0 went round it"),
        ("__shared__ volatile int s[64]; s[t] = t; __syncthreads(); if (t < 16) s[t] += s[t + 1];",
         "race"),
    ],
)  # fmt: skip
def test_faults_are_reported_and_survived(launch, body, message):
    with pytest.raises(FindingError, match=message):
        launch(kernel(body), ints())
    out = ints()
    launch(kernel("out[t] = t;"), out, block=64)
    np.testing.assert_array_equal(out, T)


COPY = "__global__ void k(int* out, const int* x, int step) { out[threadIdx.x] = x[step * (int)threadIdx.x]; }"  # noqa: E501


def test_an_index_that_lands_in_another_argument_is_out_of_bounds(launch):
    both = ints(128)
    with pytest.raises(FindingError, match=r"`x\[70\]`"):
        launch(COPY, both[64:], both[:32], 70, block=2)


def test_overlapping_arguments_race(launch):
    both = np.arange(64, dtype=np.int32)
    launch(COPY, both, both, 1)
    with pytest.raises(FindingError, match="race"):
        launch(COPY, both[1:], both, 1)


def test_a_reversed_view_has_negative_indices(launch):
    out, x = ints(32), np.arange(40, dtype=np.int32)
    launch(COPY, out, x[35:3:-1], -1)
    np.testing.assert_array_equal(out, x[35:3:-1])
    with pytest.raises(FindingError, match=r"`x\[-31\]`, but its elements are -30 to 0"):
        launch(COPY, out, x[35:4:-1], -1)


def test_casting_const_away_is_caught(launch):
    with pytest.raises(FindingError, match="read-only"):
        launch("__global__ void k(const int* x) { *(int*)x = 1; }", ints())


def test_a_large_struct_and_awkward_macros(launch, cuda_backend):
    source = """struct Table { int v[1000]; };
    __global__ void __launch_bounds__(N * 2, 1) k(T* out, const __grid_constant__ Table table) {
      out[threadIdx.x] = (T)(table.v[threadIdx.x * 30] + A + value);
    }"""
    out, table = np.zeros(32, np.float16), (ctypes.c_int * 1000)(*range(1000))
    defines = {"T": np.float16, "N": 16, "A": 1, "value": 2}
    launch(source, out, table, defines=defines, backend=cuda_backend)
    np.testing.assert_array_equal(out, np.arange(32) * 30 + 3)


def test_a_gpus_limits_hold(launch):
    with pytest.raises(ValueError, match=r"at most 32 threads per block.*got 64"):
        launch("__global__ void __launch_bounds__(4 * (3 + 5)) k() {}", block=64)
    body = "__shared__ int s[SIZE]; s[t] = t; __syncthreads(); out[t] = s[t ^ 1];"
    with pytest.raises(CompileError, match="must be dynamic"):
        launch(kernel(body), ints(), defines={"SIZE": 12289})
    with pytest.raises(ValueError, match="bytes of shared memory per block"):
        launch(kernel(body), ints(), defines={"SIZE": 12288}, shared=200 << 10)


def test_printf_reaches_python(launch, capsys):
    body = 'if (t < 2) printf("%d: %.1f %-3s|%lld%%\\n", t, t / 2.0f, "é", t * (1ll << 40));'
    launch(kernel(body, "#include <cstdio>"), ints())
    assert capsys.readouterr().out == "0: 0.0 é |0%\n1: 0.5 é |1099511627776%\n"


def test_what_cannot_run_is_named(launch):
    body = 'asm volatile("stacksave.u64 %0;" : "=l"(*(long*)out));'
    with pytest.raises(UnsupportedError, match=r"kernel\.cu:4: k uses `stacksave\.u64`"):
        launch(kernel(body), ints())


def test_a_typo_is_a_compile_error(launch):
    with pytest.raises(CompileError, match=r"kernel\.cu:4.*tt"):
        launch(kernel("out[tt] = 1;"), ints())


@pytest.mark.parametrize("loop", ["for (;;) {}", "for (;;) __syncthreads();", "while (!out[0]) {}"])
def test_an_endless_loop_times_out(launch, monkeypatch, loop):
    monkeypatch.setattr(runtime, "BLOCK_LIMIT_S", 0.1)
    with pytest.raises(KernelTimeoutError, match="loop for ever"):
        launch(kernel(loop), ints())


def test_a_loop_that_changes_nothing_is_known_to_be_endless(launch, monkeypatch):
    monkeypatch.setattr(runtime, "_SUSPECT_AFTER_S", 0)
    with pytest.raises(KernelTimeoutError, match=r"(?s)kernel\.cu:5: .*nothing changes"):
        launch(kernel("out[t] = 1;\nwhile (((volatile int*)out)[40] == 0) {}"), ints())
    launch(kernel("for (int n = 0; n < 500000; ++n) t = t * t + n; out[threadIdx.x] = t;"), ints())


def test_a_block_may_wait_for_later_ones(launch, cuda_backend):
    body = "atomicAdd(out, 1); while (atomicAdd(out, 0) < 32 * 40) {}"
    launch(kernel(body), out := ints(), grid=40, backend=cuda_backend)
    assert out[0] == 32 * 40


def test_ctrl_c_stops_a_kernel(launch):
    source, out = kernel("while (out[0]) {}"), ints()
    launch(source, out)
    out[0] = 1
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        launch(source, out)
    launch(source, ints())


def test_host_threads_may_launch_at_once(classics):
    with ThreadPoolExecutor(3) as pool:
        for got, expected in pool.map(classics.run, ["scan", "matmul"] * 3, ["emulator"] * 6):
            np.testing.assert_array_equal(got, expected)


def test_the_self_test_passes():
    self_test()
