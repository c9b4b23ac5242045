"""Structs are given by field name and arrays as lists, and land where the compiler put them."""

import numpy as np
import pytest

import kernellab as kl
from kernellab.backends.kernel import prepare_launch
from kernellab.backends.launch import OPEN
from kernellab.backends.registry import get_backend

SOURCE = """
#define STRIDED(type, name) type* name; long long stride;
#define unused 1
namespace ops {
enum class Mode : short { kOff, kOn };
struct Base { char tag; };
template <class T> struct View { STRIDED(const T, data) };
struct alignas(32) Params : Base {
  enum { kInputs = 3 };
  static constexpr int kRank = 2;
  using Index = int;
  View<float> q, others[2];
  double* __restrict__ out;
  const int* inputs[kInputs];
  const Index shape[kRank][2];
  union { float scale; int bits; };
  Mode mode;
  struct { bool on; } flags;
  Index size() const { const Index rows = shape[0][0]; return rows; }
};
}
ENTRY void echo(short first, ops::Params p, float last) {
  const double values[] = {
      double(first), double(p.tag), p.q.data[p.q.stride], p.others[1].data ? *p.others[1].data : -1,
      double(p.inputs[0] == nullptr), double(*p.inputs[1]), double(p.inputs[2] == nullptr),
      double(p.shape[0][1]), double(p.shape[1][0]), p.scale, double(p.mode), double(p.flags.on),
      last};
  for (int i = 0; i < 13; ++i) p.out[i] = values[i];
}
"""
KERNELS = {
    "cuda": kl.Kernel.from_source(SOURCE.replace("ENTRY", "__global__"), "echo"),
    "cpp": kl.Kernel.from_source(SOURCE.replace("ENTRY", ""), "echo", filename="echo.cpp"),
}
EXPECTED = [-2, 7, 30, 5, 1, 9, 1, 2, 3, 0.5, 1, 1, 0.25]
ABSENT = object()


def params(**changes):
    fields = dict(
        flags=dict(on=True),
        out=np.zeros(13),
        q=dict(stride=2, data=np.float32([10, 20, 30])),
        others=[dict(data=None, stride=0), dict(data=np.float32([5]), stride=1)],
        inputs=[None, np.int32([9])],
        shape=[(1, 2), [3]],
        scale=0.5,
        mode=1,
        tag=7,
    )
    return {name: value for name, value in (fields | changes).items() if value is not ABSENT}


def echo(backend, fields):
    geometry = {} if backend == "cpu" else dict(grid=1, block=1)
    KERNELS[get_backend(backend).language].launch(-2, fields, 0.25, backend=backend, **geometry)
    return fields["out"].tolist()


def test_every_kind_of_field_arrives(kernel_backend):
    assert echo(kernel_backend, params()) == EXPECTED


def test_a_repeated_launch_sees_new_numbers_and_arrays(kernel_backend):
    for shape in ([[1, 2], [3, 4]], [[5, 6], [7, 8]]):
        assert echo(kernel_backend, params(shape=np.int32(shape)))[7:9] == [*np.ravel(shape)[1:3]]
    assert echo(kernel_backend, params(scale=ABSENT, bits=0x40000000))[9] == 2


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        (dict(mode=ABSENT, tag=ABSENT), TypeError, "p needs a value for tag, mode"),
        (dict(scale=ABSENT), TypeError, "p needs a value for (bits, scale|scale, bits)"),
        (dict(bits=1), TypeError, "scale and bits share a union"),
        (dict(kRank=2), TypeError, "p has no field 'kRank'; it has tag, q, others, out"),
        (dict(q=dict(data=None)), TypeError, r"p\.q needs a value for stride"),
        (dict(q=dict(data=np.ones(3), stride=1)), TypeError, r"p\.q\.data points to float32"),
        (dict(q=dict(data=None, stride=0.5)), TypeError, r"p\.q\.stride is an integer"),
        (dict(inputs=[None, 3]), TypeError, r"p\.inputs\[1\] is a pointer"),
        (dict(inputs=[None] * 4), ValueError, r"p\.inputs has 3 elements, but got 4"),
        (dict(inputs=np.zeros(3, int)), TypeError, "pass a list of arrays"),
        (dict(shape=np.ones((2, 2))), TypeError, "holds int32, but the array holds float64"),
        (dict(shape=np.ones((4, 1), "i")), ValueError, r"shape \(2, 2\), but got \(4, 1\)"),
        (dict(shape=np.ones(5, "i")), ValueError, r"shape \(2, 2\), but got \(5,\)"),
        (dict(shape=3), TypeError, r"p\.shape is an array"),
        (dict(tag=200), ValueError, r"p\.tag has type int8"),
        (dict(out=np.broadcast_to(np.zeros(13), 13)), ValueError, r"p\.out is not a pointer to"),
    ],
)
def test_a_wrong_field_is_named(changes, error, message):
    with pytest.raises(error, match=message):
        echo("cpu", params(**changes))


def test_a_prepared_launch_takes_open_fields_in_the_order_written():
    fields = params(out=OPEN, inputs=[None, OPEN])
    launch = prepare_launch(KERNELS["cpp"], get_backend("cpu"), (-2, fields, 0.25))
    launch(0, out := np.zeros(13), np.int32([9]))
    assert out.tolist() == EXPECTED


def test_an_array_in_a_struct_is_bounds_checked_under_its_name():
    with pytest.raises(kl.KernelLabError, match=r"(?s)out of bounds.*p\.q\.data"):
        echo("emulator", params(q=dict(stride=3, data=np.float32([10, 20, 30]))))


def test_a_struct_may_follow_its_template_head_with_no_space():
    source = "template<class T>struct V{T*p;};__global__ void put(V<int> v){*v.p=7;}"
    out = np.zeros(1, np.int32)
    kl.Kernel.from_source(source, "put").launch(dict(p=out), grid=1, block=1, backend="emulator")
    assert out[0] == 7


def test_a_struct_with_a_field_that_cannot_be_named_is_refused():
    source = """
    struct Bits { int low : 3; int n; };
    class Secret { int hidden; public: int n; };
    __global__ void put(Bits bits, Secret secret) {}"""
    kernel, launch = kl.Kernel.from_source(source, "put"), dict(grid=1, block=1, backend="emulator")
    with pytest.raises(TypeError, match=r"bits\.low is a bit-field"):
        kernel.launch(dict(n=1), bytes(8), **launch)
    with pytest.raises(TypeError, match="secret has a field at byte 0 that is private"):
        kernel.launch(bytes(8), dict(n=1), **launch)
