"""torch.compile gives what eager mode does: values, types and strides."""

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional as F
from torch.testing import assert_close
from torch.testing._internal.two_tensor import TwoTensor

import ncd.torch


def agrees(function, *arguments, left=(), exactly=False, **options):
    backend = ncd.torch.Backend()
    actual = torch.compile(function, backend=backend, fullgraph=True, **options)(*arguments)
    tolerances = {"rtol": 0, "atol": 0} if exactly else {}
    assert_close(actual, function(*arguments), equal_nan=True, check_stride=True, **tolerances)
    assert {each.op for report in backend.reports for each in report.fallbacks} == set(left)
    assert any(report.parts for report in backend.reports)


def with_gradients(function, arguments, cotangent):
    arguments = [x.detach().requires_grad_() for x in arguments]
    result = function(*arguments)
    return result, *torch.autograd.grad(result, arguments, cotangent.to(result.dtype))


@pytest.mark.parametrize(
    ("narrow", "given", "size"),
    [
        (torch.float16, torch.float16, 60),
        (torch.float16, torch.float32, 3),
        (torch.bfloat16, torch.float32, 4),
    ],
)
def test_attention_under_autocast_is_as_exact_as_eager(narrow, given, size):
    def attention(q, k, v):
        with torch.autocast("cpu", dtype=narrow):
            return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    *qkv, dy = (torch.randn(1, 2, 32, 64).mul(s).to(narrow).to(given) for s in (size, size, 1, 1))
    exact = with_gradients(attention, [x.double() for x in qkv], dy)
    eager = with_gradients(attention, qkv, dy)
    actual = with_gradients(torch.compile(attention, backend="ncd"), qkv, dy)
    for ours, theirs, right in zip(actual, eager, exact, strict=True):
        assert ours.dtype == theirs.dtype
        assert (ours - right).abs().max() <= 3 * (theirs - right).abs().max()


def test_autocast_does_not_narrow_the_gradient_of_a_region_without_it():
    def product(a, b):
        with torch.autocast("cpu", enabled=False):
            return a @ b

    def under_autocast(function):
        return torch.autocast("cpu", dtype=torch.bfloat16)(function)

    a, b, dy = torch.randn(3, 8, 8)
    functions = torch.compile(product, backend="ncd"), product
    assert_close(*(with_gradients(under_autocast(f), [a, b], dy) for f in functions))


@pytest.mark.parametrize("dynamic", [False, True])
def test_attention_has_the_strides_that_later_views_need(dynamic):
    def f(x):
        heads = x.view(2, -1, 4, 16).transpose(1, 2)
        mixed = F.scaled_dot_product_attention(heads, heads, heads)
        return mixed, mixed.transpose(1, 2).view(2, -1, 64) + 1

    agrees(f, torch.randn(2, 8, 64), dynamic=dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
def test_axes_of_one_element_have_eager_strides(dynamic):
    x = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
    one = torch.randn(2, 4, 5, 1).permute(0, 3, 1, 2)
    agrees(lambda x, y: (x * 2, y.clone(), F.max_pool2d(x, (4, 2))), x, one, dynamic=dynamic)


def test_decomposed_ops_have_the_strides_of_their_kernels():
    def f(image, rows):
        pooled, normed = (
            F.adaptive_avg_pool2d(image, 2),
            F.batch_norm(rows, None, None, training=True),
        )
        return (
            pooled,
            normed,
            F.channel_shuffle(image, 2),
            F.logsigmoid(rows),
            rows.baddbmm(rows, rows),
        )

    agrees(
        f, torch.randn(2, 4, 3, 3).to(memory_format=torch.channels_last), torch.randn(2, 3, 3).mT
    )


def test_gaps_in_memory_are_kept_where_they_show():
    def f(x):
        gapped = torch.empty_strided((3, 4), (8, 2)).copy_(x * 2)
        return gapped.as_strided((2, 2), (8, 2), 2) + 0, gapped

    agrees(f, torch.randn(3, 4), left=["aten.copy.default", "aten.as_strided.default"])


def test_a_scatter_keeps_the_gaps_of_its_base_and_what_lies_before_it():
    def f(x, y):
        before = (x * 2)[1:].slice_scatter(y[:2, None], 1, 1, 2).as_strided((3, 3), (8, 1), 0)
        return before + 1, x[:, ::2].select_scatter(y, 1, 1).slice_scatter(y[:, None], 1, 3)

    left = [f"aten.{op}.default" for op in ("as_strided", "select_scatter", "slice_scatter")]
    agrees(f, torch.randn(3, 8), torch.randn(3), left=left)


def test_a_write_to_a_slice_is_still_compiled():
    def f(x):
        y = x + 1
        y[:, 1::2] = x[:, :2]
        y[-1] = x[0]
        return y

    agrees(f, torch.randn(3, 4))


def test_a_cotangent_that_is_a_lazy_zero():
    x = torch.randn(5, requires_grad=True)
    torch.compile(lambda x: x.sin() * 2, backend="ncd")(x).sgn().sum().backward()
    assert_close(x.grad, torch.zeros(5))


def test_a_lazy_zero_within_a_graph():
    x, dy = torch.randn(2, 5)

    def f(x):
        return x.sin().sgn() + x

    assert_close(*(with_gradients(g, [x], dy) for g in (torch.compile(f, backend="ncd"), f)))


def test_a_batch_of_cotangents():
    x = torch.randn(3, requires_grad=True)
    y = torch.compile(lambda x: x.sin() * 2, backend="ncd")(x)
    (rows,) = torch.autograd.grad(y, x, torch.eye(3), is_grads_batched=True)
    assert_close(rows, torch.diag(2 * x.cos()))


def test_a_wrapper_subclass():
    def f(x):
        return F.scaled_dot_product_attention(x, x, x).sin()

    pair = TwoTensor(torch.randn(1, 2, 5, 8), torch.randn(1, 2, 5, 8))
    actual = torch.compile(f, backend="ncd")(pair)
    assert_close((actual.a, actual.b), (f(pair.a), f(pair.b)))


def freed():
    x = torch.ones(8)[3:]
    x.untyped_storage().resize_(0)
    return x


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize(
    "make",
    [
        lambda: TwoTensor(torch.ones(5), torch.ones(5))[1:],
        lambda: torch._subclasses.FakeTensorMode().from_tensor(torch.ones(5)),
        lambda: torch.ones(5).to_sparse(),
        lambda: torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]),
        freed,
    ],
    ids=["wrapper", "fake", "sparse", "nested", "freed"],
)
def test_a_jit_function_refuses_a_tensor_without_memory(make):
    with pytest.raises(ncd.Error, match=r"test_answers.py:\d+: .* no memory of its own"):
        ncd.jit("n -> n")(lambda x: x + 1)(make())


def test_a_jit_function_reads_a_lazy_zero_and_refuses_vmap():
    f = ncd.jit("n -> n")(lambda x: x + 1)
    assert_close(f(torch._efficientzerotensor(5)[1:]), torch.ones(4))
    with pytest.raises(ncd.Error, match="no memory of its own"):
        torch.vmap(f)(torch.ones(2, 4))


@pytest.mark.parametrize("mode", ["reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"])
def test_modes(mode):
    agrees(lambda x: x.sin() * 2, torch.randn(5), mode=mode)


def test_an_unknown_mode_is_refused():
    with pytest.raises(RuntimeError, match="mode=fastest"):
        torch.compile(lambda x: x + 1, backend="ncd", mode="fastest")(torch.ones(2))


def test_the_gradient_of_a_dynamic_group_norm():
    def norm(x, weight):
        return F.group_norm(x, 2, weight)

    compiled = torch.compile(norm, backend="ncd", dynamic=True)
    for shape in [(3, 8, 5, 7), (2, 6, 4, 3)]:
        arguments, dy = [torch.randn(shape), torch.randn(shape[1])], torch.randn(shape)
        actual, expected = (with_gradients(f, arguments, dy) for f in (compiled, norm))
        assert_close(actual, expected, rtol=1e-4, atol=1e-4)


def test_lengths_that_only_a_guard_makes_equal():
    def f(x, y, z):
        x, y = x.flatten(), y.flatten()
        joined = torch.cat([x[None], y[None]])
        return torch.where(x > y, x, y).sum(), (x > 0).logical_and(y), joined, z.view(1, -1) @ x

    agrees(f, torch.randn(3, 8), torch.randn(4, 6), torch.randn(2, 12), dynamic=True)


def test_booleans_accumulate_as_or():
    def f(x, at, flags):
        added = x.index_put((at,), flags, accumulate=True)
        return added, x.scatter_add(0, at, flags), x.index_add(0, at, flags)

    at = torch.tensor([0] * 256 + [1, 1, 2, 3])
    agrees(f, torch.tensor([False, False, True, False]), at, at < 3)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2, torch.float16])
def test_a_widened_tensor_takes_values_that_its_source_could_not(dtype):
    def f(x, n):
        x = x.float()
        return F.max_pool2d(x, 3, 2, 1), F.pad(x, (1, 1), value=1e6 + 1), torch.cat([x[0, 0, 0], n])

    agrees(f, (-torch.rand(1, 2, 6, 6)).to(dtype), torch.tensor([2049]), exactly=True)


def test_a_number_too_large_for_fp8():
    def f(x):
        return x.to(torch.float8_e4m3fn).float(), x.to(torch.float8_e5m2).float()

    agrees(f, torch.tensor([1.3, 460, -500, 1e6, -torch.inf, torch.nan]), exactly=True)


def test_a_pool_chooses_among_nans_as_eager_mode_does():
    x = torch.randn(1, 1, 4, 4)
    x[..., :2, :2] = torch.nan
    agrees(lambda x: F.max_pool2d(x, 3, 1, 1, return_indices=True), x)


def test_numbers_become_elements_as_in_eager_mode():
    def f(flags, n):
        return (
            torch.full((4,), 0.5, dtype=torch.bool) & flags,
            flags.masked_fill(~flags, 0.25),
            flags.scatter(0, n[:1], -0.5),
            F.pad(flags, (1, 0), value=0.5) & True,
            torch.full_like(n, -2.7) + F.pad(n, (1, -1), value=1.9),
            n.index_fill(0, n[:1], 3.5),
            torch.arange(-2.5, 1.0, dtype=torch.int64)[:3] + n[:3],
            (n + 1e300).clamp(max=5.0),
        )

    agrees(f, torch.tensor([True, False, True, False]), torch.tensor([1, 0, 2, 3]))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_floats_round_their_other_operands_as_in_eager_mode(dtype):
    def f(x, wide, n):
        with_numbers = x % 0.1, x.fmod(0.3), x + 0.1003, 0.1003 - x, x * 0.1003, x * 1e-9 * 1e9
        with_scalars = x + wide, wide - x, x * wide, wide * x, x % wide, x == wide, x < 0.1
        return *with_numbers, *with_scalars, x + n, x * n, x - 2049, torch.maximum(x, wide)

    x = torch.cat([torch.linspace(-50, 50, 61), torch.tensor([0.1, -0.1, 0.1003])]).to(dtype)
    agrees(f, x, torch.tensor(0.1003, dtype=torch.float64), torch.arange(64) + 2020, exactly=True)


def test_parts_without_tensor_inputs_give_tensors():
    agrees(lambda: torch.arange(5) * 2.5)
    agrees(lambda x: torch.arange(x.size(0)) * 2 + 1, torch.ones(7), dynamic=True)
    agrees(lambda: torch.signal.windows.bartlett(5, sym=False))


def test_a_jit_function_refuses_what_it_would_crash_on_or_lose():
    double, x = ncd.jit("n -> n")(lambda x: x * 2), torch.ones(64)
    with pytest.raises(ncd.Error, match="traces or fakes"):
        make_fx(lambda x: double(x))(x)
    with FakeTensorMode(allow_non_fake_inputs=True), pytest.raises(ncd.Error, match="fakes"):
        double(x)
    with forward_ad.dual_level(), pytest.raises(ncd.Error, match="tangent"):
        double(forward_ad.make_dual(x, x))
    x.untyped_storage().resize_(16)
    with pytest.raises(ncd.Error, match="no memory of its own"):
        double(x)


@pytest.mark.parametrize("dims", [(2, 3), ()])
def test_a_roll_keeps_eager_strides(dims):
    x = torch.randn(2, 4, 6, 6).contiguous(memory_format=torch.channels_last)

    def roll(x):
        return x.roll((1, 1), dims) if dims else x.roll(1)

    torch.testing.assert_close(torch.compile(roll, backend="ncd")(x), roll(x), check_stride=True)


def test_attention_whose_scores_all_overflow_gives_zero():
    def attend(q, v):
        return torch.nn.functional.scaled_dot_product_attention(q, -q, v)

    q, v = torch.full((1, 1, 4, 8), 1e20), torch.ones(1, 1, 4, 8)
    torch.testing.assert_close(torch.compile(attend, backend="ncd")(q, v), attend(q, v))
