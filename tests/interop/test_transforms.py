"""The drop-in under PyTorch's transforms and tracers, on PyTorch's own samples for interpolate."""

import copy
from functools import cache, partial

import pytest

torch = pytest.importorskip("torch")
from torch import func  # noqa: E402
from torch.autograd import forward_ad  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402
from torch.utils.flop_counter import FlopCounterMode  # noqa: E402

from kernellab.torch import interpolate  # noqa: E402

theirs = torch.nn.functional.interpolate
# Tracing is slow, so each tracer takes one sample in this many, and starts at a place of its own.
TRACER_STEP = 83
pytestmark = pytest.mark.filterwarnings("ignore")


@cache
def pytorchs_samples():
    """The input and the other arguments of each sample that PyTorch tests its own function on."""
    pytest.importorskip("expecttest")
    from torch.testing._internal.common_methods_invocations import op_db

    torch.manual_seed(0)
    return [
        (sample.input, sample.args, {**sample.kwargs, **extra})
        for info in op_db
        if info.name == "nn.functional.interpolate"
        for sample in info.sample_inputs("cpu", torch.float64)
        for has_filter in [info.variant_test_name in ("bilinear", "bicubic")]
        for extra in [{}, {"antialias": True}][: 1 + has_filter]
    ]


def ramp(like):
    return torch.arange(like.numel(), dtype=like.dtype, device=like.device).cos().view(like.shape)


def loss_of(f):
    return lambda x: f(x).sin().sum()


def tracked(x):
    return x.clone().requires_grad_()


def backward(f, x):
    return torch.autograd.grad(loss_of(f)(x := tracked(x)), x)


def l1_penalty(f, x):
    """The derivative of the norm's sign() is a tensor of zeros that has no memory."""
    x, weight = tracked(x), tracked(ramp(x))
    (slope,) = torch.autograd.grad(f(x * weight + 0.1).norm(1), x, create_graph=True)
    return torch.autograd.grad(slope.square().sum(), weight)


def traced_backward(f, x):
    y = f(x := tracked(x))
    return make_fx(lambda grad: torch.autograd.grad(y, x, grad))(torch.ones_like(y))(ramp(y))


def batched_backward(f, x):
    y = f(x := tracked(x))
    return torch.autograd.grad(y, x, torch.stack([ramp(y), y.detach()]), is_grads_batched=True)


def dual(f, x):
    with forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(f(forward_ad.make_dual(x, ramp(x)))))


def dual_under_a_mode(f, x):
    with FlopCounterMode(display=False):
        return dual(f, x)


def with_a_default_device(f, x):
    with torch.device(x.device):
        return backward(f, x)


def jvp(f, x):
    return func.jvp(f, (x,), (ramp(x),))


def captured_by_a_transform(f, x):
    return func.grad(lambda weight: (f(x) * weight).sum())(x.new_ones(()))


class Model(torch.nn.Module):
    def __init__(self, f):
        super().__init__()
        self.f = f

    def forward(self, x):
        return self.f(x * 2)


class Subclass(torch.Tensor):
    pass


def subclass(f, x):
    y = f(x.as_subclass(Subclass))
    return y.as_subclass(torch.Tensor), type(y) is Subclass


def compiled(transform):
    def run(f, x):
        torch.compiler.reset()
        return torch.compile(partial(transform, f), backend="aot_eager", fullgraph=True)(x.clone())

    return run


QUICK = {
    "call": lambda f, x: f(x),
    "backward": backward,
    "l1 penalty": l1_penalty,
    "batched backward": batched_backward,
    "checkpoint": lambda f, x: backward(partial(checkpoint, f, use_reentrant=False), x),
    "dual": dual,
    "dual under a mode": dual_under_a_mode,
    "default device": with_a_default_device,
    "subclass": subclass,
    "negated view": lambda f, x: f(x._neg_view()),
    "zero tensor": lambda f, x: f(torch._efficientzerotensor(x.shape, device=x.device)),
    "meta": lambda f, x: f(x.to("meta")).shape,
    "grad": lambda f, x: func.grad(loss_of(f))(x),
    "grad of grad": lambda f, x: func.grad(loss_of(func.grad(loss_of(f))))(x),
    "jvp": jvp,
    "jvp of grad": lambda f, x: jvp(func.grad(loss_of(f)), x),
    "grad of jvp": lambda f, x: func.grad(lambda x: jvp(loss_of(f), x)[1])(x),
    "jvp of jvp": lambda f, x: jvp(lambda x: jvp(loss_of(f), x)[1], x),
    "vmap": lambda f, x: func.vmap(f, 2, 1)(torch.stack([x, ramp(x)], 2)),
    "vmap of grad": lambda f, x: func.vmap(func.grad(loss_of(f)))(torch.stack([x, ramp(x)])),
    "captured by a transform": captured_by_a_transform,
    "functionalize": lambda f, x: func.functionalize(lambda x: f(x.clone().mul_(2)).add_(1))(x),
}
TRACERS = {
    "traced backward": traced_backward,
    "linearize": lambda f, x: func.linearize(f, x)[1](ramp(x)),
    "make_fx": lambda f, x: make_fx(lambda x: f(x), tracing_mode="symbolic")(x)(ramp(x)),
    "pre-dispatch": lambda f, x: make_fx(lambda x: f(x), pre_dispatch=True)(x)(ramp(x)),
    "symbolic_trace": lambda f, x: copy.deepcopy(torch.fx.symbolic_trace(Model(f)))(x),
    "jit.trace": lambda f, x: torch.jit.trace(Model(f), x)(ramp(x)),
    "export": lambda f, x: torch.export.export(Model(f), (x,)).module()(ramp(x)),
    "compiled grad": compiled(lambda f, x: func.grad(loss_of(f))(x)),
    "compiled jvp": compiled(jvp),
    "compiled dual": compiled(dual),
    "compiled vmap": compiled(lambda f, x: func.vmap(f)(torch.stack([x, ramp(x)]))),
}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


def bound(function, arguments, keywords):
    return lambda x: function(x, *arguments, **keywords)


def assert_matches(transform, samples, device):
    assert samples
    for x, arguments, keywords in samples:
        ours = transform(bound(interpolate, arguments, keywords), x.to(device))
        expected = transform(bound(theirs, arguments, keywords), x)
        torch.testing.assert_close(
            ours,
            expected,
            check_device=False,
            msg=f"{x.shape}, {arguments}, {keywords}: {{}}".format,
        )


@pytest.mark.parametrize("name", QUICK)
def test_pytorchs_samples_match_under_a_transform(name, device):
    assert_matches(QUICK[name], pytorchs_samples(), device)


@pytest.mark.parametrize("name", TRACERS)
def test_pytorchs_samples_match_under_a_tracer(name, device):
    start = list(TRACERS).index(name) * 7
    assert_matches(TRACERS[name], pytorchs_samples()[start::TRACER_STEP], device)


@pytest.mark.parametrize("order", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("shape", [(2, 8, 1, 1), (1, 3, 1, 4), (2, 1, 3, 3), (1, 1, 1, 1)])
def test_ambiguous_strides_are_read_as_pytorch_reads_them(shape, order):
    x = torch.empty(shape, memory_format=order).normal_()
    for place in ("cpu", "meta"):
        assert interpolate(x.to(place), 6).stride() == theirs(x, 6).stride()


def test_the_operator_passes_opcheck(device):
    x = torch.randn(2, 3, 4, 5, device=device, requires_grad=True)
    arguments = (x, None, [1.5, 2.0], "bilinear", None, None, False, None)
    assert set(torch.library.opcheck(torch.ops.kernellab.interpolate, arguments).values()) == {
        "SUCCESS"
    }
