"""A lab's variant as an operator of PyTorch's."""

import numpy as np
import pytest

import kernellab as kl
from kernellab.backends.registry import get_backend

torch = pytest.importorskip("torch")
from kernellab.torch import from_lab  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")
# Enough for an operator on a GPU to have begun replaying its launches.
CALLS = 5
PRODUCT = kl.Kernel.from_source(
    """__global__ void product(float* out, const float* x, const float* y, float a, int n) {
      const int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < n) out[i] = a * x[i] * y[i];
    }""",
    "product",
)


def product(out, x, y, a):
    if isinstance(out, np.ndarray):
        out[...] = a * x * y
    else:
        PRODUCT.launch(out, x, y, a, x.size, grid=-(-x.size // 64), block=64)


def lab_of(reference, variant, inputs, name="product", sizes=(3,), **rest):
    checks = [dict(n=n) for n in sizes]
    lab = kl.Lab(name, inputs=inputs, reference=reference, checks=checks, **rest)
    for backend in ("cpu", "cuda"):
        lab.variant(backend=backend, name=backend)(variant)
    return lab


def tensors(count, *numbers):
    return lambda rng, n: (*(torch.randn(n) for _ in range(count)), *numbers)


def scaled_product(x, y, a):
    return a * x * y


def gradients(grad, x, y, a):
    return torch.func.vjp(lambda x, y: a * x * y, x, y)[1](grad)


def both_products(dx, dy, grad, x, y, a):
    product(dx, grad, y, a)
    product(dy, grad, x, a)


@pytest.fixture(scope="module")
def op():
    backward = lab_of(gradients, both_products, tensors(3, 0.5), "product backward")
    return from_lab(lab_of(scaled_product, product, tensors(2, 0.5)), backward=backward)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def randn(request):
    return lambda *shape, **rest: torch.randn(shape, device=request.param, **rest)


def test_each_call_gives_the_result_for_its_own_arguments(op, randn):
    for a in [2.0] * CALLS + [3, -0.0, 0.0]:
        x, y = randn(4, 5), randn(4, 5)
        assert torch.equal(op(x, y, a).signbit(), (a * x * y).signbit())
        torch.testing.assert_close(op(x, a=a, y=y), a * x * y)


def test_one_tensor_given_twice_does_not_mislead_later_calls(op, randn):
    x, y = randn(7), randn(7)
    for _ in range(CALLS):
        op(x, x, 1.0)
    torch.testing.assert_close(op(x, y, 1.0), x * y)


def test_views_are_copied_for_a_kernel_that_takes_no_strides(op, randn):
    x = randn(6, 6)
    zeros = torch._efficientzerotensor((6, 6), device=x.device)
    for y in [x] * CALLS + [x.T, x[0].expand(6, 6), x._neg_view(), zeros, randn(37)[1:].view(6, 6)]:
        torch.testing.assert_close(op(x, y, 1.0), x * y.clone())


def test_an_input_is_not_copied_to_a_layout_that_no_check_has():
    def lab(*transposed):
        def inputs(rng, n):
            return (
                torch.randn(n, 4),
                torch.randn(4, n).T if n in transposed else torch.randn(n, 4),
                2,
            )

        return lab_of(scaled_product, product, inputs, sizes=(1, 2, 3))

    with pytest.raises(kl.KernelLabError, match="would make y contiguous"):
        from_lab(lab(1, 2, 3))
    x = torch.randn(5, 4)
    for op in from_lab(lab(1, 2, 3), takes_strides=True), from_lab(lab(1, 3)):
        assert torch.equal(op(x, x, 2), 2 * x * x)


@pytest.mark.parametrize(("takes_strides", "strides"), [(False, (8, 4)), (True, (4, 12))])
def test_a_kernel_that_takes_strides_gets_them(randn, takes_strides, strides):
    seen = []
    lab = lab_of(torch.clone, lambda out, x: seen.append(x.strides), tensors(1))
    from_lab(lab, takes_strides=takes_strides)(randn(2, 3).T)
    assert seen == [strides]


def test_broadcasting_that_no_check_covers_is_refused(op):
    with pytest.raises(ValueError, match=r"x is \(2, 3\) and y is \(3,\), but none of product's"):
        op(torch.ones(2, 3), torch.ones(3), 1.0)


def test_a_weight_for_each_column_must_be_as_long_as_a_row():
    def inputs(rng, n):
        return torch.randn(2, n), torch.randn(n)

    op = from_lab(lab_of(torch.mul, lambda out, x, weight: product(out, x, weight, 1), inputs))
    assert op(torch.ones(4, 5, 6), torch.ones(6)).sum() == 120
    with pytest.raises(ValueError, match=r"x is \(2, 6\) and weight is \(1,\)"):
        op(torch.ones(2, 6), torch.ones(1))


def test_a_float_may_decide_the_size_of_the_result():
    def reference(x, scale):
        return x.new_ones(int(len(x) * scale))

    op = from_lab(lab_of(reference, lambda out, x, scale: out.fill(1), tensors(1, 2.0)))
    assert [len(op(torch.ones(4), scale)) for scale in (0.5, 1.5)] == [2, 6]


def test_a_fraction_decides_the_size_though_the_checks_keep_everything_or_nothing():
    def reference(x, kept):
        return x[: int(kept * len(x))].clone()

    lab = lab_of(reference, lambda out, x, kept: out.fill(1), tensors(1, 1.0), sizes=(3, 0))
    op = from_lab(lab)
    assert [len(op(torch.ones(8), kept)) for kept in (1.0, 0.25, 0.5)] == [8, 2, 4]


def test_traced_outputs_have_the_strides_of_real_ones(randn):
    def square(out, x):
        product(out, x, x, 1.0)

    op = from_lab(lab_of(torch.square, square, tensors(1), outputs=torch.empty_like))
    torch.library.opcheck(op, (randn(3, 4).T,), test_utils="test_faketensor")


@pytest.mark.parametrize("keeps_its_place", [True, False])
def test_a_tensor_that_is_left_out_does_not_shift_the_gradients(keeps_its_place):
    def inputs(rng, n):
        return torch.randn(n), torch.randn(n) if n > 3 else None, torch.randn(n)

    def backward(grad, x, bias, y):
        return grad * y, *[grad] * keeps_its_place, grad * x

    def variant(out, x, bias, y):
        product(out, x, y, 1.0)

    op = from_lab(lab_of(lambda x, _, y: x * y, variant, inputs, sizes=(3, 4)), backward=backward)
    x, y = torch.randn(3), torch.randn(3, requires_grad=True)
    torch.testing.assert_close(torch.autograd.grad(op(x, None, y).sum(), y), (x,))


def test_it_passes_opcheck(op, randn):
    x, y = randn(3, 4, requires_grad=True), randn(3, 4, requires_grad=True)
    assert set(torch.library.opcheck(op, (x, y, 2.0)).values()) == {"SUCCESS"}


def with_gradients(f, x, y):
    x, y = x.clone().requires_grad_(), y.clone().requires_grad_()
    out = f(x.sin(), y, 2.0)
    return out, torch.autograd.grad(out.cos().sum(), (x, y))


def test_gradients_eagerly_and_under_transforms(op, randn):
    for _ in range(CALLS):
        x, y = randn(2, 9), randn(2, 9)
        torch.testing.assert_close(with_gradients(op, x, y), with_gradients(scaled_product, x, y))
    torch.testing.assert_close(torch.func.grad(lambda x: op(x, y, 2.0).sum())(x), 2 * y)
    torch.testing.assert_close(torch.vmap(op, (0, 0, None))(x, y, 2.0), 2 * x * y)
    with torch.inference_mode():
        torch.testing.assert_close(op(x[0] * 1, y[0], 2.0), 2 * x[0] * y[0])


def test_one_compiled_graph_serves_every_size(op, randn):
    torch.compiler.reset()
    backend = "inductor" if randn(1).is_cuda else "aot_eager"
    compiled = torch.compile(
        lambda x, y, a: op(x, y, a), fullgraph=True, dynamic=True, backend=backend
    )
    for n in (5, 8):
        x, y = randn(3, n), randn(3, n)
        with torch._dynamo.config.patch(error_on_recompile=True):
            got = with_gradients(compiled, x, y)
        torch.testing.assert_close(got, with_gradients(scaled_product, x, y))


def test_an_edit_changes_the_key_of_pytorchs_cache_on_disk():
    if not hasattr(torch.compiler.config, "cache_key_tag"):
        pytest.skip("this PyTorch cannot tag its cache")

    def tag(reference, factor):
        lab = lab_of(reference, lambda out, x: None, tensors(1))
        op = from_lab(lab, backward=lambda grad, x: factor * grad)
        torch.compiler.reset()
        with torch.compiler.config.patch(cache_key_tag=""):
            torch.compile(lambda x: op(x), fullgraph=True, backend="eager")(torch.ones(3))
            return torch.compiler.config.cache_key_tag

    first, same, *edited = map(tag, [torch.clone] * 3 + [torch.sum], [2, 2, 3, 2])
    assert first == same
    assert first not in edited


def test_a_derivative_that_it_lacks_is_an_error_and_never_zero(op, randn):
    x = randn(3, requires_grad=True)
    bare = from_lab(lab_of(scaled_product, product, tensors(2, 0.5)))
    for _ in range(CALLS):
        with pytest.raises(NotImplementedError, match="give from_lab a backward="):
            bare(x, x, 1.0).sum().backward()
    with pytest.raises(NotImplementedError, match="product backward has no gradient"):
        torch.autograd.grad(op(x, x, 1.0).sum(), x, create_graph=True)[0].sum().backward()
    with pytest.raises(NotImplementedError, match="no forward-mode derivative"):
        torch.func.jvp(lambda x: op(x, x, 1.0), (x,), (x,))
    halved = from_lab(bare_lab := lab_of(scaled_product, product, tensors(2, 0.5)), backward=max_of)
    with pytest.raises(NotImplementedError, match="no gradient for its tensor number 2"):
        halved(x, x, 1.0).sum().backward()
    with pytest.raises(kl.KernelLabError, match=r"has 3 inputs\. It needs 4"):
        from_lab(bare_lab, backward=bare)


def max_of(grad, x, y, a):
    return torch.maximum(grad, x)


def test_a_backward_lab_may_take_the_outputs_too(randn):
    square = lab_of(torch.square, lambda out, x: product(out, x, x, 1.0), tensors(1))
    backward = lab_of(lambda g, x, y: g * y, lambda dx, g, x, y: product(dx, g, y, 1.0), tensors(3))
    x = randn(4, requires_grad=True)
    (gradient,) = torch.autograd.grad(from_lab(square, backward=backward)(x).sum(), x)
    torch.testing.assert_close(gradient, x * x)


def test_a_numpy_lab_with_a_list_an_option_and_scratch(randn):
    def inputs(rng, n):
        return [rng.random(n, np.float32), rng.random(n, np.float32)], None, 2

    def variant(out, parts, unused, a):
        first, zeros = kl.scratch(out.shape, out.dtype), kl.scratch(4, out.dtype, zeroed=True)
        product(first, *parts, a)
        product(out, first, kl.constant(np.ones, out.size, np.float32), 1)
        product(out[:4], zeros, zeros, 1)

    op = from_lab(lab_of(lambda parts, unused, a: a * parts[0] * parts[1], variant, inputs))
    assert "(Tensor[] parts, Tensor? unused, SymInt a) -> Tensor" in str(op._schema)
    for _ in range(CALLS):
        x, y = randn(9), randn(9)
        torch.testing.assert_close(
            op([x, y], None, 3), (3 * x * y).index_fill(0, x.new([0, 1, 2, 3]).long(), 0)
        )


def test_an_update_in_place(randn):
    lab = lab_of(torch.mul, lambda x, y: product(x, x, y, 1.0), tensors(2), inplace=[0])
    op, y = from_lab(lab), randn(4)
    for x in [randn(4) for _ in range(CALLS)] + [randn(8)[::2]]:
        expected, version = x * y, x._version
        assert op(x, y) is None
        torch.testing.assert_close(x, expected)
        assert x._version > version
    assert set(torch.library.opcheck(op, (x, y)).values()) == {"SUCCESS"}
    x = y.clone().requires_grad_()
    with pytest.raises(RuntimeError, match="works in place"):
        op(x, y)
    assert torch.equal(x, y)


def test_a_list_is_updated_in_place(randn):
    def inputs(rng, n):
        return [torch.randn(n), torch.randn(n)]

    def variant(parts):
        for x in parts:
            product(x, x, x, 1.0)

    op = from_lab(lab_of(lambda parts: [x * x for x in parts], variant, inputs, inplace=[0]))
    for _ in range(CALLS):
        parts = [randn(4), randn(8)[::2]]
        expected = [x * x for x in parts]
        op(parts)
        torch.testing.assert_close(parts, expected)


def test_the_last_variant_that_applies_runs_at_its_tuned_config(tmp_path):
    lab = kl.Lab("fill", inputs=tensors(1), reference=torch.ones_like, checks=[dict(n=3)])
    lab.workloads = lab.checks
    lab.variant(backend="cpu", name="any")(lambda out, x: out.fill(7))
    lab.variant(backend="cpu", name="short", configs={"v": [0, 1]}, applies=lambda x: x.size < 5)(
        lambda out, x, v: out.fill(v)
    )
    lab.variant(backend="cpu", name="wrong", inaccurate=True)(lambda out, x: out.fill(9))

    def first_value(n, **options):
        return from_lab(lab, store=tmp_path / "store", **options)(torch.zeros(n))[0]

    assert (first_value(3), first_value(5), first_value(3, variant="ANY")) == (0, 7, 7)
    kl.tune(lab, variant="short", backend="cpu", store=tmp_path / "store", show=False, check=False)
    assert (first_value(3), first_value(3, config={"v": 4})) == (1, 4)


def test_a_cuda_variant_runs_on_cpu_tensors_only_if_the_emulator_is_asked_for():
    lab = kl.Lab("p", inputs=tensors(2, 1.0), reference=scaled_product, checks=[dict(n=3)])
    lab.variant(lambda out, x, y, a: PRODUCT.launch(out, x, y, a, x.size, grid=1, block=32))
    x = torch.randn(5)
    with pytest.raises(kl.KernelLabError, match=r"no variant for cpu\. Move the tensors to a GPU"):
        from_lab(lab)(x, x, 2.0)
    torch.testing.assert_close(from_lab(lab, backend="emulator")(x, x, 2.0), 2 * x * x)


@pytest.mark.parametrize(
    ("inputs", "reference", "message"),
    [
        (lambda rng, n: torch.ones(n), lambda x: x[x > 0], "depends on its inputs' values"),
        (tensors(1, {}), lambda x, table: x, "is dict, but an operator takes"),
        (lambda rng, n: n, np.arange, "has no array among its inputs"),
    ],
)
def test_a_lab_that_cannot_be_an_operator_is_told_why(inputs, reference, message):
    with pytest.raises(kl.KernelLabError, match=message):
        from_lab(lab_of(reference, lambda *arrays: None, inputs))


@pytest.mark.gpu
def test_repeated_calls_skip_the_variant_unless_it_does_more_than_launch():
    calls = []

    def launches(out, x):
        calls.append("launches")
        product(out, x, x, 1.0)

    def reads(out, x):
        product(out, x, x, float(x.get()[0]))

    def counts(out, x):
        calls.append("counts")
        product(out, x, x, float(calls.count("counts")))

    def borrows(out, x):
        torch.from_dlpack(out).copy_(torch.from_dlpack(x))

    variants = (launches, reads, counts, borrows, lambda out, x: kl.cat([x], out=out))
    ops = [from_lab(lab_of(torch.clone, variant, tensors(1))) for variant in variants]
    for n in range(1, 9):
        x = torch.full((3,), 1.0 if n < CALLS else 2.0, device="cuda")
        v = float(x[0])
        assert [float(op(x)[0]) for op in ops] == [v * v, v**3, n * v * v, v, v]
    assert calls.count("launches") == 2


@pytest.mark.gpu
def test_a_replay_finds_views_in_structs_and_fills_constants():
    kernel = kl.Kernel.from_source(
        """__constant__ float gain;
        struct Pair { int skip; const float* x; };
        __global__ void plain(Pair in, float* out) { *out = in.x[in.skip]; }
        __global__ void scaled(Pair in, float* out) { *out = gain * in.x[in.skip]; }""",
        "KERNEL",
    )

    def variant(out, x):
        pair, geometry = dict(x=x[1:], skip=1), dict(grid=1, block=1)
        kernel.launch(pair, out, **geometry, defines={"KERNEL": "plain"})
        kernel.launch(
            pair, out[1:], **geometry, defines={"KERNEL": "scaled"}, constants={"gain": 3}
        )

    op = from_lab(lab_of(lambda x: x[2] * x.new_tensor([1, 3]), variant, tensors(1)))
    inputs = [torch.randn(3, device="cuda") for _ in range(2 * CALLS)]
    for x, y in zip(inputs, [op(x) for x in inputs], strict=True):
        torch.testing.assert_close(y, torch.stack([x[2], 3 * x[2]]))


@pytest.mark.gpu
def test_it_runs_on_the_current_stream(op, stall):
    x = torch.zeros(100, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for n in range(1, CALLS):
            stall()
            assert op(x.fill_(n), x, 1.0).tolist() == [n * n] * 100


@pytest.mark.gpu
@pytest.mark.parametrize("warm_ups", [0, CALLS])
def test_a_cuda_graph_replays_both_directions(op, warm_ups):
    x, y = torch.randn(2, 11 + warm_ups, device="cuda")
    for _ in range(warm_ups):
        with_gradients(op, x, y)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        got = with_gradients(op, x, y)
    x.normal_()
    graph.replay()
    torch.testing.assert_close(got, with_gradients(scaled_product, x, y))


def test_a_variant_that_the_device_lacks_is_passed_over(monkeypatch):
    lab = lab_of(scaled_product, product, tensors(2, 0.5), "portable product")
    lab.variant(name="hopper", needs="sm_90a")(lambda out, x, y, a: product(out, x, y, -a))
    monkeypatch.setattr(get_backend("emulator"), "architecture", "sm_80")
    x = torch.ones(3)
    assert from_lab(lab, backend="emulator")(x, x, 0.5).tolist() == [0.5] * 3
