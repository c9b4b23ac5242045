"""A planted bug for each finding about lanes, unset values, copies and hand-overs.

Each kernel is right as it is written. With the edit, the finding must name the marked line.
"""

import numpy as np
import pytest

from kernellab.backends.emulator.findings import FindingError

HELPERS = r"""
#line 1 "library.h"
__device__ __forceinline__ void put(int* to, int value) { *to = value; }
#line 5 "kernel.cu"
#define PTX(text, ...) asm volatile(text :: __VA_ARGS__ : "memory")
__device__ unsigned address(const void* slot) { return __cvta_generic_to_shared(slot); }
__device__ void copy(int* to, const int* from) {
  PTX("cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group;", "r"(address(to)), "l"(from));
}
"""  # noqa: E501

BUTTERFLY = """
int v = t % 32 < 24 ? x[t] : 0;
for (int d = 16; d; d /= 2) v += __shfl_xor_sync(~0u, v, d);  // here
out[t] = v;"""
HALVES = """
int v = x[t];
if (t % 32 < 16) out[t] = __shfl_down_sync(0xffff, v, 1, 16);  // here"""
BOTH_ARMS = """
int v = x[t];
if (v & 1) v = __shfl_xor_sync(~0u, v * 3, 1);  // here
else v = 7 + __shfl_xor_sync(~0u, v, 1);
out[t] = v;"""
TWO_ARRAYS = """
int first[4], second[4] = {};
for (int n = 0; n < x[4]; ++n) first[n] = n;  // here
out[t] = first[t % 4] + second[t % 4];"""
ACCUMULATOR = """
int total = 0;
for (int n = 0; n < x[4]; ++n) total += x[n];  // here
out[t] = total;"""
INDEX = """
int best = 0;
for (int n = 0; n < x[4]; ++n) if (x[n] > t) best = n;
out[t] = x[best * 2];  // here"""
CHOICE = """
bool found = false;
if (x[t] > 40) found = true;
if (found) out[t] = 1;  // here"""
LARGEST = """
int best = -1;
for (int n = 0; n < x[4]; ++n) if (x[n] != best) best = x[n];
out[t] = best;  // here"""
FLAGS = """
int flags = 0;
for (int n = 0; n < x[4]; ++n) flags |= 2 << x[n];  // here
out[t] = flags;"""
GUARDED = """
__shared__ int row[64];
if (t < 50) row[t] = x[t];
__syncthreads();
bool is_large = row[t] > 3;  // here
if (is_large & (t < x[50])) out[t] = 1;
out[64 + t] = (is_large | (t >= x[50])) ? 5 : x[t];
if (t < 50) reinterpret_cast<short*>(out + 128)[t] = row[t] >> x[8] | row[t + 1] << x[24];"""
VECTOR = """
alignas(16) int staged[4];
int other[4] = {};
*reinterpret_cast<int4*>(staged) = reinterpret_cast<const int4*>(x)[t % 16];  // here
out[t] = staged[1] + other[t % 4];"""
RING = """
__shared__ int ring[2][64];
int total = 0;
copy(&ring[0][t], x + t);
for (int n = 0; n < 4; ++n) {
  copy(&ring[(n + 1) % 2][t], x + (t + n + 1) % 64);
  PTX("cp.async.wait_group 1;");
  __syncthreads();
  total += ring[n % 2][32 + t % 32];  // here
  __syncthreads();  // used
}
out[t] = total;"""
ONE_WARP = """
__shared__ int row[64];
copy(row + t, x + t);
PTX("cp.async.wait_all;");
__syncwarp();
out[t] = row[t ^ 1];  // here"""
HAND_OVER = """
if (t) return;
if (blockIdx.x == 0) { out[0] = 5; PTX("st.release.gpu.u32 [%0], 1;", "l"(out + 1)); return; }  // here
for (int set = 0; !set;) asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(set) : "l"(out + 1) : "memory");
out[2] = out[0];  // here"""  # noqa: E501
TWO_FLAGS = """
volatile int* flags = out + 1;
if (t) return;
if (blockIdx.x == 0) { flags[1] = 1; out[0] = 5; __threadfence(); flags[0] = 1; return; }
while (!flags[0]) {}
__threadfence();
out[3] = out[0];  // here"""
COUNTER = "atomicAdd(out, 1);  // here"
TOTAL = """
__shared__ int total;
if (t == 0) total = 0;
__syncthreads();
atomicAdd(&total, x[t]);
__syncthreads();  // added
if (t == 63) out[0] = total;  // here"""
TICKET = """
if (t) return;
RESULT;
__threadfence();
int ticket = atomicAdd(out, 1);
__threadfence();
if (ticket == gridDim.x - 1) out[9] = out[1];  // here"""
LATE_WARP = """
__shared__ bool is_last;
atomicAdd(out + 1, x[t]);
__threadfence();
__syncthreads();  // added
if (t == 0) is_last = atomicAdd(out, 1) == gridDim.x - 1;
__syncthreads();
if (is_last && t == 0) out[2] = out[1];  // here"""
INLINED = """
__shared__ int box[64];
put(box + t, t);  // here
__syncthreads();
put(box + 63 - t, t);"""
SWAP_LOOP = """
int seen = *out, guess;
do { guess = seen; seen = atomicCAS(out, guess, guess + 1); } while (seen != guess);
out[1 + 64 * blockIdx.x + t] = guess;  // here"""
NAMED = """
__shared__ int box[32];
if (t < 32) { box[t] = x[t]; PTX("bar.arrive 1, 64;"); }
else { PTX("bar.sync 1, 64;"); out[t] = box[63 - t]; }  // here"""
MAILBOX = """
__shared__ unsigned long long full;
__shared__ int box[32];
if (t == 0) PTX("mbarrier.init.shared.b64 [%0], 32;", "r"(address(&full)));
__syncthreads();
if (t >= 32) { box[t - 32] = t; PTX("mbarrier.arrive.shared.b64 _, [%0];", "r"(address(&full))); return; }
for (int n = 0, over = 0; !over; ++n) asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.u32 %0, 1, 0, p;}" : "=r"(over) : "r"(address(&full)) : "memory");  // here
out[t] = box[t];"""  # noqa: E501

FULL_AND_EMPTY = """
__shared__ unsigned long long full, empty;
__shared__ int box[64];
#define ARRIVE(b) PTX("mbarrier.arrive.shared.b64 _, [%0];", "r"(address(&b)))
#define WAIT(b, parity) for (int over = 0; !over;) asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}" : "=r"(over) : "r"(address(&b)), "r"(parity) : "memory")
if (t < 2) PTX("mbarrier.init.shared.b64 [%0], 64;", "r"(address(t ? &full : &empty)));
__syncthreads();
for (int lap = 0; lap < 2; ++lap) {
  WAIT(empty, 1 - lap);
  box[t] = lap;  // here
  ARRIVE(full);
  WAIT(full, lap);
  out[t] += box[63 - t]; ARRIVE(empty);
}"""  # noqa: E501

ABSENT, UNSET = "shuffle from an absent lane", "unset value"
IN_FLIGHT = "asynchronous copy in flight"
# The kernel, its blocks, the right text, the wrong text, the finding, and words of its message.
BUGS = [
    (BUTTERFLY, 1, "int v =", "if (t % 32 >= 24) return; int v =", ABSENT, "has exited"),
    (HALVES, 1, "1, 16)", "1)", ABSENT, "lane 16, which"),
    (
        BOTH_ARMS,
        1,
        "7 + __shfl_xor_sync(~0u, v, 1)",
        "__ballot_sync(~0u, v)",
        "mismatched warp operations",
        "vote",
    ),
    (
        TWO_ARRAYS,
        1,
        "n < x[4]",
        "n <= x[4]",
        "local array overrun",
        "byte 16 of the local `first`, which has 16",
    ),
    (ACCUMULATOR, 1, "total = 0", "total", UNSET, "stores the result"),
    (INDEX, 1, "best = 0", "best", UNSET, "makes an address"),
    (LARGEST, 1, "best = -1", "best", UNSET, "stores the result"),
    (CHOICE, 1, "found = false", "found", UNSET, "branches"),
    (FLAGS, 1, "flags = 0", "flags", UNSET, "stores the result"),
    (GUARDED, 1, "t < x[50]", "t <= x[50]", "uninitialised shared memory", "branches"),
    (VECTOR, 1, "staged[4]", "staged[2]", "local array overrun", "`staged`, which has 8"),
    (RING, 1, "wait_group 1", "wait_group 2", IN_FLIGHT, "starts a copy into"),
    (RING, 1, "__syncthreads();  // used", "", "stage refilled too early", "ring"),
    (ONE_WARP, 1, "__syncwarp();", "", IN_FLIGHT, "row"),
    (HAND_OVER, 2, "st.release", "st.relaxed", "race", "no release"),
    (HAND_OVER, 2, "st.release.gpu", "st.release.cta", "race", ""),
    (HAND_OVER, 2, "ld.acquire", "ld.relaxed", "race", "no acquire"),
    (TWO_FLAGS, 2, "while (!flags[0])", "while (!flags[1])", "race", "out[0]"),
    (COUNTER, 2, "atomicAdd", "atomicAdd_block", "race", "block scope"),
    (TOTAL, 1, "__syncthreads();  // added", "__syncwarp();", "race", "atomically updates"),
    *(
        (TICKET.replace("RESULT", result), 3, "ticket ==", "blockIdx.x ==", "race", "out[1]")
        for result in ("out[1 + blockIdx.x] = x[5]", "atomicAdd(out + 1, x[5])")
    ),
    (LATE_WARP, 3, "__syncthreads();  // added", "", "race", "out[1]"),
    (INLINED, 1, "__syncthreads();", "", "race", "box"),
    (SWAP_LOOP, 2, "] = guess", "] = *out", "race", "atomically updates"),
    (NAMED, 1, "bar.sync 1, 64", "bar.sync 1, 96", "barrier deadlock", "96 threads"),
    (
        NAMED,
        1,
        'box[t] = x[t]; PTX("bar.arrive 1, 64;");',
        'PTX("bar.arrive 1, 64;"); box[t] = x[t];',
        "race",
        "box",
    ),
    (
        FULL_AND_EMPTY,
        1,
        "out[t] += box[63 - t]; ARRIVE(empty);",
        "ARRIVE(empty); out[t] += box[63 - t];",
        "race",
        "box",
    ),
    (MAILBOX, 1, "if (t == 0)", "if (t == 64)", "uninitialised mbarrier", "`full`"),
    (MAILBOX, 1, "[%0], 32;", "[%0], 33;", "mbarrier deadlock", "32 of its 33"),
    (MAILBOX, 1, "[%1], 0;", "[%1], 1;", "wrong phase", "does not wait"),
]


def run(launch, body, blocks, backend="emulator"):
    source = (
        f"{HELPERS}__global__ void k(int* out, const int* x) {{ int t = threadIdx.x;\n{body}\n}}"
    )
    x = np.arange(64, dtype=np.int32)
    launch(source, np.zeros(256, np.int32), x, grid=blocks, block=64, backend=backend)


@pytest.mark.parametrize(
    ("body", "blocks", "right", "wrong", "kind", "words"), BUGS, ids=range(len(BUGS))
)
def test_a_planted_bug_is_caught(launch, body, blocks, right, wrong, kind, words):
    run(launch, body, blocks)
    assert body.count(right) == 1
    with pytest.raises(FindingError) as caught:
        run(launch, body.replace(right, wrong), blocks)
    error = caught.value
    assert (error.kind, words in str(error)) == (kind, True), error
    assert any("// here" in line.text for actor in error.finding.actors for line in actor.lines)


def test_a_finding_names_the_line_that_called_an_inlined_helper(launch):
    source = """__device__ __forceinline__ void put(int* to) { *to = 1; }
    __global__ void k(int* out) {
      put(out + threadIdx.x);
      put(out + 32 + threadIdx.x);
    }"""
    with pytest.raises(FindingError) as caught:
        launch(source, np.zeros(40, np.int32))
    assert [line.number for line in caught.value.finding.actors[0].lines] == [1, 4]


def test_a_shared_array_is_named_whatever_the_types_of_the_parameters(launch):
    source = """struct bf16;
    __global__ void k(float* out, const bf16* a, const bf16* b) {
      __shared__ float A[8];
      *out = A[threadIdx.x];
    }"""
    with pytest.raises(FindingError, match="shared `A`"):
        launch(source, np.zeros(1, np.float32), None, None)


def test_a_null_pointer_is_not_blamed_on_a_variable(launch):
    source = "__device__ int* unfilled; __global__ void k() { *unfilled = 1; }"
    with pytest.raises(FindingError, match="a null pointer"):
        launch(source)


def test_the_last_block_of_a_large_launch_is_rehearsed(launch):
    body = "int v; if (blockIdx.x < gridDim.x - 1) v = x[t]; if (v < 0) out[t] = 1;"
    with pytest.raises(FindingError, match="block 19999 uses a variable that was never set"):
        run(launch, body, 20000)
