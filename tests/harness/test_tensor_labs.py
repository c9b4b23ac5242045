"""Labs whose inputs and reference are PyTorch's, and peers of any name."""

import subprocess
import sysconfig

import numpy as np
import pytest

import kernellab as kl
from kernellab.harness.lab.mistakes import LabError
from kernellab.harness.measure.buffers import base_of
from kernellab.harness.measure.cases import Case

torch = pytest.importorskip("torch")


def case_of(inputs, reference=torch.clone, seed=0, has_gpu=False, **rest):
    return Case(kl.Lab("lab", inputs=inputs, reference=reference, **rest), {}, seed, has_gpu)


@pytest.mark.parametrize("name", ["bfloat16", "float16", "float32", "int64", "uint8", "bool"])
def test_a_tensor_becomes_an_array_and_the_reference_gets_it_widened(name):
    x, seen = torch.tensor([0, 1, 1]).to(getattr(torch, name)), []
    case = case_of(lambda rng: x, lambda x: seen.append(x.dtype) or x.flip(0))
    assert (case.inputs[0].dtype.name, case.outputs[0].dtype.name) == (name, name)
    assert case.expected[0].values.tolist() == [1, 1, 0]
    assert seen[-1] == (torch.float64 if x.is_floating_point() else x.dtype)


def test_views_keep_their_strides_and_their_common_buffer():
    whole = torch.arange(24.0, requires_grad=True).view(4, 6)
    views = [whole[1:, ::2], whole.T, whole[0, 1:2].expand(5), whole[:0]]
    (arrays,) = case_of(lambda rng: views).inputs
    assert [array.tolist() for array in arrays] == [view.tolist() for view in views]
    assert [array.strides for array in arrays[:3]] == [(24, 8), (4, 24), (0,)]
    assert len({id(base_of(array)) for array in arrays[:3]}) == 1


def test_the_seed_decides_the_tensors_and_the_callers_generator_is_left_alone():
    before = torch.get_rng_state()
    draws = [
        case_of(lambda rng: torch.randn(4), seed=seed).inputs[0].tolist() for seed in (1, 1, 2)
    ]
    assert draws[0] == draws[1] != draws[2]
    assert torch.equal(torch.get_rng_state(), before)


def test_the_labs_other_functions_get_tensors():
    case = case_of(
        lambda rng: torch.ones(2, 3),
        outputs=lambda x: x.new_empty(3, 2).T,
        flops=lambda out, x: 2 * x.numel(),
        tolerance=lambda x: torch.finfo(x.dtype).eps,
    )
    assert (case.outputs[0].strides, case.flops(), case.tolerances) == ((4, 8), 12, [2.0**-23])


def test_a_reference_may_use_autograd():
    def reference(grad, x):
        return torch.autograd.grad(x.requires_grad_().square(), x, grad)

    case = case_of(lambda rng: (torch.ones(2), torch.tensor([3.0, 4])), reference)
    assert case.expected[0].values.tolist() == [6, 8]


def test_a_mistake_in_the_reference_is_told_at_its_line():
    with pytest.raises(LabError, match=r"test_tensor_labs.py:\d+: the reference must return"):
        case_of(lambda rng: torch.ones(2), lambda x: None).expected  # noqa: B018


@pytest.mark.parametrize(
    ("dtype", "reference", "ending"),
    [
        (torch.float32, torch.nn.Linear(2, 2), "cast them to the dtype of what it gets."),
        (torch.float8_e4m3fn, torch.erfinv, "Cast them there, or give the lab outputs=."),
        (torch.float32, torch.det, "must have at least 2 dimensions."),
    ],
)
def test_a_reference_that_takes_only_some_dtypes_is_told_which_it_gets(dtype, reference, ending):
    with pytest.raises(LabError) as raised:
        case_of(lambda rng: torch.ones(2).to(dtype), reference).expected  # noqa: B018
    assert str(raised.value).endswith(ending)


def test_a_variant_that_expects_tensors_is_told_that_it_gets_arrays():
    lab = kl.Lab("lab", inputs=lambda rng: torch.ones(2), reference=torch.clone, checks=[{}])
    lab.variant(backend="cpu", name="method")(lambda out, x: x.numel())
    lab.variant(backend="cpu", name="size")(lambda out, x: x.size(0))
    result = kl.verify(lab, backend="cpu", check=False, show=False)
    assert ["not tensors" in check.outcome.message for check in result.checks] == [True, True]


@pytest.mark.gpu
@pytest.mark.parametrize("stays_on_host", [False, True])
def test_a_large_reference_runs_on_the_gpu_if_it_can(stays_on_host):
    offset, devices = torch.ones(1 << 20), []

    def reference(x):
        result = x + (offset if stays_on_host else torch.ones(len(x)))
        devices.append(result.device.type)
        return result

    case = case_of(lambda rng: torch.ones(1 << 20, device="cuda"), reference, has_gpu=True)
    assert (case.expected[0].values == 2).all()
    assert devices[0] == ("cpu" if stays_on_host else "cuda")


def test_peers_take_any_name_and_the_inputs_kind():
    lab = kl.Lab(
        "double",
        inputs=lambda rng, dtype: torch.randn(100, dtype=dtype),
        reference=lambda x: 2 * x,
        workloads=[dict(dtype=torch.float32)],
        peers={
            "Mine": lambda x: lambda: x.mul(2),
            "the call itself": lambda x: x.add(x),
            "numpy add": lambda x: lambda: np.add(x, x.copy()),
            "halved": lambda x: lambda: x / 2,
            "my triton": print,
        },
    )
    lab.variant(backend="cpu", name="add")(lambda out, x: np.add(x, x, out=out))
    options = dict(backend="cpu", peers=True, check=False, show=False)
    (measured,) = kl.bench(lab, parameters={"dtype": "BF16"}, **options).measurements
    assert measured.bytes == 400
    timed = {row.name: bool(row.timing) for row in measured.peers()}
    assert timed == {"Mine": True, "the call itself": True, "numpy add": True, "halved": False}


EXTENSION = """
#include <Python.h>
static PyObject* twice(PyObject*, PyObject* x) { return PyNumber_Add(x, x); }
static PyMethodDef methods[] = {{"twice", twice, METH_O}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "doubling", nullptr, -1, methods};
PyMODINIT_FUNC PyInit_doubling() { return PyModule_Create(&module); }
"""
LAB_WITH_EXTENSION = """
import numpy as np, kernellab as kl
from doubling import twice
lab = kl.Lab(
    "double", inputs=lambda rng: rng.random(9), reference=lambda x: 2 * x, workloads=[{}],
    peers={"extension": twice},
)
lab.variant(backend="cpu", name="add")(lambda out, x: np.add(x, x, out=out))
"""


def test_an_extension_module_beside_the_lab_is_a_peer(tmp_path):
    (tmp_path / "lab.py").write_text(LAB_WITH_EXTENSION)
    command = ["g++", "-shared", "-fPIC", f"-I{sysconfig.get_path('include')}", "-xc++", "-"]
    built = subprocess.run([*command, "-o", tmp_path / "doubling.so"], input=EXTENSION.encode())
    if built.returncode:
        pytest.skip("Python's headers are not installed")
    (measured,) = kl.bench(tmp_path, backend="cpu", peers=True, show=False).measurements
    assert measured.best_peer().name == "extension"


@pytest.mark.gpu
def test_a_triton_kernel_in_a_script_is_a_peer():
    triton, tl = pytest.importorskip("triton"), pytest.importorskip("triton.language")

    @triton.autotune([triton.Config({"BLOCK": 128})], key=[])
    @triton.jit
    def kernel(out, x, BLOCK: tl.constexpr):
        at = tl.arange(0, BLOCK)
        tl.store(out + at, tl.load(x + at))

    def peer(x):
        out = torch.empty_like(x)
        return lambda: (kernel[(1,)](out, x), out)[1]

    shape = dict(inputs=lambda rng: torch.randn(128), reference=torch.clone, workloads=[{}])
    lab = kl.Lab("copy", **shape, peers={"my triton": peer})
    lab.variant(name="cat")(lambda out, x: kl.cat([x], out=out))
    (measured,) = kl.bench(lab, backend="cuda", peers=True, show=False).measurements
    assert [(row.name, row.outcome.message) for row in measured.peers()] == [("my triton", "")]
