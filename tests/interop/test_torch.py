"""kernellab.torch.interpolate stands in for PyTorch's own."""

import numpy as np
import pytest

import kernellab as kl

torch = pytest.importorskip("torch")
from kernellab.torch import interpolate  # noqa: E402

theirs = torch.nn.functional.interpolate

CASES = {
    "nearest": ((2, 2, 3, 4), dict(scale_factor=2)),
    "nearest-exact": ((1, 2, 7), dict(size=4, mode="nearest-exact")),
    "bilinear": ((1, 2, 3, 4), dict(scale_factor=(1.7, 2.3), mode="bilinear")),
    "aligned": ((1, 2, 3, 4), dict(size=[5, 3], mode="bilinear", align_corners=True)),
    "antialias": ((1, 1, 7, 8), dict(size=(3, 4), mode="bicubic", antialias=True)),
    "area": ((1, 2, 5, 6), dict(scale_factor=0.6, mode="area")),
    "trilinear": ((1, 1, 2, 3, 2), dict(size=4, mode="trilinear")),
}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


def sample(shape, device, dtype=torch.float64):
    values = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    return values.to(device, dtype).requires_grad_()


def with_gradient(function, x):
    y = function(x)
    return y, *torch.autograd.grad(y, x, sample(y.shape, y.device, y.dtype).detach())


def doubled(x):
    return interpolate(x, scale_factor=2, mode="bilinear")


def their_doubled(x):
    return theirs(x, scale_factor=2, mode="bilinear")


@pytest.mark.parametrize("case", CASES)
def test_values_and_gradients_are_pytorchs(device, case):
    shape, options = CASES[case]
    x = sample(shape, device)
    ours = with_gradient(lambda x: interpolate(x, **options), x)
    expected = with_gradient(lambda x: theirs(x, **options), sample(shape, "cpu"))
    torch.testing.assert_close(ours, expected, check_device=False)
    assert ours[0].device == ours[1].device == x.device


@pytest.mark.parametrize("case", CASES)
def test_first_and_second_derivatives(device, case):
    shape, options = CASES[case]
    arguments = (lambda x: interpolate(x, **options), sample(shape, device))
    assert torch.autograd.gradcheck(*arguments, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(*arguments)


def test_channels_last_is_kept_in_both_directions(device):
    x = sample((2, 3, 4, 5), device).contiguous(memory_format=torch.channels_last)
    y = doubled(x)
    (gradient,) = torch.autograd.grad(y, x, torch.ones_like(y))
    assert (y.stride(), gradient.stride()) == (their_doubled(x).stride(), x.stride())


def test_the_broadcast_gradient_of_a_sum(device):
    x = sample((1, 2, 3, 4), device)
    doubled(x).sum().backward()
    assert x.grad.unique().tolist() == [4]


@pytest.mark.parametrize(
    ("shape", "mode"),
    [((1, 2, 4, 4), "nearest"), ((1, 2, 4, 4), "area"), ((1, 2, 4, 4, 4), "area")],
)
def test_autocast_gives_pytorchs_dtype(device, shape, mode):
    x = sample(shape, device, torch.bfloat16)
    with torch.autocast(device, torch.bfloat16):
        ours, expected = interpolate(x, 2, mode=mode), theirs(x, 2, mode=mode)
    torch.testing.assert_close(ours, expected)
    assert torch.autograd.grad(ours.sum(), x)[0].dtype == torch.bfloat16


def test_no_graph_is_kept_in_inference(device):
    x = sample((1, 2, 3, 4), device)
    for context in (torch.inference_mode, torch.no_grad):
        with context():
            y = doubled(x * 1)
            assert not y.requires_grad
            torch.testing.assert_close(y, their_doubled(x))


def test_deterministic_mode(device):
    x = sample((1, 3, 9, 9), device, torch.float32)
    torch.use_deterministic_algorithms(True)
    try:
        runs = [with_gradient(lambda x: interpolate(x, 64, mode="bicubic"), x) for _ in range(5)]
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(torch.equal(gradient, runs[0][1]) for _, gradient in runs)


def test_function_transforms(device):
    x = sample((3, 1, 2, 2, 3), device).detach()
    torch.testing.assert_close(torch.vmap(doubled, 2)(x), torch.vmap(their_doubled, 2)(x))
    for jacobian in (torch.func.jacrev, torch.func.jacfwd):
        torch.testing.assert_close(jacobian(doubled)(x[0]), jacobian(their_doubled)(x[0]))


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiled_into_one_graph(device, dynamic):
    def model(resize, x):
        larger = resize(x.sin(), scale_factor=1.5, mode="bilinear")
        return resize(larger, size=x.shape[2:], mode="bilinear") * x

    torch.compiler.reset()
    backend = "inductor" if device == "cuda" else "aot_eager"
    compiled = torch.compile(
        lambda x: model(interpolate, x), fullgraph=True, dynamic=dynamic, backend=backend
    )
    for shape, order in [((2, 3, 4, 6), (0, 1, 2, 3)), ((2, 5, 7, 3), (0, 3, 1, 2))]:
        x = sample(shape, device).detach().permute(order).requires_grad_()
        expected = with_gradient(lambda x: model(theirs, x), x)
        torch.testing.assert_close(with_gradient(compiled, x), expected)


def test_a_compiled_graph_takes_a_size_or_a_scale_that_is_one_symbolic_number():
    def model(resize, x, scale):
        return resize(resize(x, scale_factor=scale), size=x.shape[-1] + 1)

    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    for length, scale in [(4, 1.5), (7, 0.5)]:
        x = sample((2, 3, length), "cpu").detach()
        torch.testing.assert_close(compiled(interpolate, x, scale), model(theirs, x, scale))


@pytest.mark.filterwarnings("ignore")
def test_tracers_record_the_call():
    from torch.fx.experimental.proxy_tensor import make_fx

    x = sample((1, 2, 3, 4), "cpu").detach()
    for traced in (torch.jit.trace(doubled, x), make_fx(doubled)(x)):
        torch.testing.assert_close(traced(x + 1), their_doubled(x + 1))


def test_meta_tensors_get_a_shape():
    assert doubled(torch.empty(1, 2, 3, 4, device="meta")).shape == (1, 2, 6, 8)


def test_an_empty_batch_and_uint8(device):
    assert with_gradient(doubled, sample((0, 2, 3, 4), device))[1].shape == (0, 2, 3, 4)
    pixels = torch.tensor([[[[1, 2]]]], dtype=torch.uint8, device=device)
    assert interpolate(pixels, (1, 4)).tolist() == [[[[1, 1, 2, 2]]]]


@pytest.mark.parametrize(
    ("x", "options", "error", "message"),
    [
        (torch.ones(1, 1, 2), dict(), ValueError, "either size or scale_factor"),
        (torch.ones(1, 1, 2), dict(size=4, scale_factor=2), ValueError, "and not both"),
        (torch.ones(1, 1, 2), dict(size=4, mode="sharp"), ValueError, "unknown mode 'sharp'"),
        (torch.ones(1, 1, 2), dict(size=(4, 4)), ValueError, "size has 2 entries"),
        (torch.ones(1, 1, 2), dict(scale_factor=float("nan")), ValueError, "finite"),
        (torch.ones(1, 1, 2), dict(size=1 << 40), ValueError, "spatial size"),
        (torch.ones(1, 1, 2, dtype=torch.int64), dict(size=4), TypeError, "floating-point"),
    ],
)
@pytest.mark.parametrize("place", ["cpu", "meta"])
def test_bad_arguments_are_refused(x, options, error, message, place):
    with pytest.raises(error, match=message):
        interpolate(x.to(place), **options)


def test_only_tensors_are_taken():
    with pytest.raises(TypeError, match="must be a tensor"):
        interpolate(np.ones((1, 1, 2)), 4)


@pytest.mark.parametrize("tracing_mode", ["fake", "symbolic"])
def test_an_unknown_mode_is_refused_while_tracing(tracing_mode):
    from torch.fx.experimental.proxy_tensor import make_fx

    trace = make_fx(lambda x: interpolate(x, 4, mode="sharp"), tracing_mode=tracing_mode)
    with pytest.raises(ValueError, match="unknown mode 'sharp'"):
        trace(torch.ones(2, 3, 5))


def test_out_does_not_deceive_autograd(device):
    x, weight = torch.ones(3, device=device), sample((3,), device, torch.float32)
    with pytest.raises(ValueError, match="out requires grad"):
        kl.cat([x], out=weight)
    factor = torch.zeros(3, device=device)
    loss = (weight * factor).sum()
    kl.cat([x], out=factor)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.no_grad():
        assert kl.cat([x], out=weight).tolist() == [1, 1, 1]


@pytest.mark.gpu
def test_cuda_results_are_allocated_by_pytorch():
    x = sample((1, 4, 64, 64), "cuda", torch.float32)
    before = torch.cuda.memory_allocated()
    y = doubled(x)
    assert torch.cuda.memory_allocated() - before == y.nbytes


@pytest.mark.gpu
def test_a_cuda_graph_needs_no_warm_up(run_script):
    script = """
        import torch
        from kernellab.torch import interpolate

        x, graph = torch.zeros(1, 2, 9, 7, device="cuda"), torch.cuda.CUDAGraph()
        options = dict(size=(4, 5), mode="bicubic", antialias=True)
        with torch.cuda.graph(graph):
            y = interpolate(x, **options)
        x.normal_()
        graph.replay()
        torch.testing.assert_close(y, torch.nn.functional.interpolate(x, **options))
    """
    run_script(script)


@pytest.mark.gpu
def test_cuda_graph_replays_both_directions():
    from kernellab.ops import dispatch

    x, graph = sample((2, 3, 8, 8), "cuda", torch.float32), torch.cuda.CUDAGraph()

    def step(resize):
        return torch.autograd.grad(resize(x).square().sum(), x)[0]

    with torch.cuda.stream(torch.cuda.Stream()):
        step(doubled)
    with torch.cuda.graph(graph):
        gradient = step(doubled)
    # The graph's tables must outlive the plans that made them.
    dispatch._plans.clear()
    kl.empty_cache()
    interpolate(x, 11, mode="bicubic")
    x.detach().normal_()
    graph.replay()
    torch.testing.assert_close(gradient, step(their_doubled), rtol=1e-4, atol=1e-4)
