"""The backend against eager PyTorch, forward and backward, on the simulator."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import ncd.torch


def compare(function, *inputs, left=(), dynamic=False, again=None, tolerance=1e-4):
    """Compares results and gradients, and checks which ops were `left` to PyTorch."""
    backend = ncd.torch.Backend()
    twin = copy.deepcopy(function)
    compiled = torch.compile(twin, backend=backend, dynamic=dynamic, fullgraph=True)

    def run(f, owner, arguments):
        arguments = [x.detach().requires_grad_(x.is_floating_point()) for x in arguments]
        torch.manual_seed(1)
        results = f(*arguments)
        results = list(results) if isinstance(results, tuple) else [results]
        sums = [(r.float() * torch.randn(r.shape)).sum() for r in results if r.requires_grad]
        state = owner.state_dict(keep_vars=True).values() if isinstance(owner, nn.Module) else ()
        leaves = [x for x in [*arguments, *state] if x.requires_grad]
        gradients = torch.autograd.grad(sum(sums), leaves, allow_unused=True) if sums else ()
        return results, gradients, list(state)

    for arguments in [inputs, again] if again else [inputs]:
        actual, expected = run(compiled, twin, arguments), run(function, function, arguments)
        assert_close(actual, expected, rtol=tolerance, atol=tolerance)
    assert {each.op for report in backend.reports for each in report.fallbacks} == set(left)
    assert len(backend.reports) <= 2
    return backend.reports


def randn(*shape, **options):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)), **options)


def test_elementwise():
    def f(x, y, n):
        positive = x.abs() + 0.5
        return (
            F.gelu(x) + F.silu(y) - F.leaky_relu(x * y) + F.elu(x) + F.softplus(x),
            positive.log() * positive.rsqrt() + positive**y + x**3 + 2**x + x.expm1() + x.atan(),
            torch.where((x > y) | ~(n == 1), x.clamp(-0.5, 0.5), y.floor()).sub(n, alpha=2),
            (x.half() + n).to(torch.int32) * x.sign().long() + torch.arange(2, 12, 2),
            (n - 2) // 3 + (n - 2) % 3 + (n - 2).fmod(3) + x % -0.7,
        )

    compare(f, randn(3, 5), randn(5), torch.tensor([[0], [1], [2]]))


def test_ops_that_would_cut_a_model_for_nothing():
    def f(images, x):
        filled = torch.empty_like(x)
        filled[:1], filled[1:] = x[2:].sin(), x[:2]
        positive = x > 0
        truths = positive.all(), positive.any((0, 1), keepdim=True), positive.any(())
        return F.adaptive_avg_pool2d(images * 2, 1), filled.addcmul_(x, x, value=0.3), *truths

    compare(f, randn(2, 4, 3, 3).to(memory_format=torch.channels_last), randn(3, 5))


def test_reductions():
    def f(x):
        moments = x.sum((0, 2)), x.mean(-1, keepdim=True), x.var(1), x.std(), x.logsumexp(0)
        moments += F.normalize(x), x.norm(1, 0)
        return *moments, x.amin(1), *x.max(2), x.argmin(), (x > 1).any(1), (x > -1).all(0)

    compare(f, randn(3, 4, 5))


def test_top_k():
    def f(x):
        return *x.topk(3), *x.topk(1, 0), *x.topk(4, 1, largest=False), *x[:1].topk(1, 0)

    compare(f, randn(3, 4, 50))
    compare(lambda x: tuple(x.topk(2)), randn(3, 9), dynamic=True, again=[randn(4, 70)])


def test_top_k_takes_nan_as_greatest():
    def f(x):
        return x.topk(2).indices, x.topk(4, largest=False).indices

    x = torch.tensor([1, torch.nan, torch.inf, -2, -torch.inf])
    assert_close(torch.compile(f, backend="ncd", fullgraph=True)(x), f(x))


def test_movement():
    def f(x, y):
        a, b = x.transpose(0, 2).reshape(10, 6).split([4, 2], -1)
        return (
            torch.cat([a, b.flip(0), a[:, -1:]], 1)[1::3] * 2,
            F.pad(x[1, :, None], (1, -2, 2, 0), value=3.0) + 1,
            F.pad(x, (2, 1), "reflect") * 3,
            torch.stack([y, y.roll(1)]).repeat(2, 1, 3).tril() - 1,
        )

    compare(f, randn(3, 4, 5), randn(4))


def test_indexing():
    def f(x, ids):
        rows = F.embedding(ids, x[0]), x[:, ids - 4] * 2, x[ids[0] * 0, :, ids[1]] + 1
        picked = x.gather(1, ids[..., None]), x.index_select(2, ids[1])
        return *rows, *picked, F.cross_entropy(x[1, :3], ids[0])

    compare(f, randn(2, 4, 5), torch.tensor([[3, 0, 3], [1, 2, 1]]))


@pytest.mark.parametrize(
    "layer",
    [
        nn.Conv2d(4, 6, (3, 2), stride=2, padding=1),
        nn.Conv2d(4, 6, 3, padding=2, dilation=2, groups=2, bias=False),
        nn.ConvTranspose2d(4, 6, 3, stride=2, padding=1, output_padding=1, groups=2),
        nn.Sequential(nn.BatchNorm2d(4), nn.MaxPool2d(3, 2, 1), nn.GroupNorm(2, 4)),
    ],
    ids=["strided", "grouped", "transposed", "norms"],
)
def test_image_layers(layer):
    compare(layer, randn(2, 4, 7, 6))


def test_average_pools():
    def f(x):
        return F.avg_pool2d(x, 2), F.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=False)

    compare(f, randn(1, 2, 6, 5))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float16, 1e-2)])
def test_scaled_dot_product_attention(dtype, tolerance):
    def f(q, k, v, mask):
        causal = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        return causal, F.scaled_dot_product_attention(q[:, :2], k, v, attn_mask=mask)

    q, k, v = (randn(2, heads, n, 16, dtype=dtype) for heads, n in [(4, 5), (2, 7), (2, 7)])
    mask = torch.ones(5, 7, dtype=torch.bool).tril(-1)
    compare(f, q, k, -v, mask, tolerance=tolerance)


def test_attention_in_a_layer_and_under_a_checkpoint():
    class Twice(nn.MultiheadAttention):
        def forward(self, x, ignored):
            x, _ = super().forward(x, x, x, key_padding_mask=ignored, need_weights=False)
            return checkpoint(F.scaled_dot_product_attention, x, x, x, use_reentrant=False)

    compare(Twice(8, 2, batch_first=True), randn(2, 5, 8), torch.eye(2, 5, dtype=torch.bool))


def test_attention_that_pytorch_fuses_itself_keeps_its_gradient():
    kernel = "aten._scaled_dot_product_flash_attention_for_cpu"
    compare(
        lambda *qkv: torch.ops.aten.scaled_dot_product_attention(*qkv) * 2,
        *randn(3, 1, 2, 5, 8),
        left=[f"{kernel}.default", f"{kernel}_backward.default"],
    )


def test_strides_that_are_not_a_reshape_stay_with_pytorch():
    def f(x):
        with torch.no_grad():
            return (x + 1).as_strided((4, 3), (1, 4)) * 2

    compare(f, randn(3, 4), left=["aten.as_strided.default"])


def test_new_lengths_do_not_recompile(compilations):
    layer = nn.TransformerEncoderLayer(16, 2, 24, dropout=0, batch_first=True)
    compare(layer, randn(3, 5, 16), dynamic=True, again=[randn(4, 9, 16)])
    assert len(compilations) == 2


def test_lengths_that_are_computed():
    def f(x, y):
        both = torch.cat([x[:, 1:], y], 1) / x.size(0) + torch.arange(x.size(0))[:, None]
        return both.flatten() * 2, both[:, ::2].mean(1), F.conv1d(x[:, None], y[:1, None, :2])

    compare(f, randn(3, 6), randn(3, 4), dynamic=True, again=[randn(5, 9), randn(5, 7)])


def test_what_stays_with_pytorch_is_reported():
    def f(x):
        return (x * 2).i0().exp() + torch.poisson(x.detach().abs())

    left = ["aten.i0.default", "aten.special_i1.default", "aten.poisson.default"]
    forward, _ = compare(f, randn(6, 3), left=left)
    line = f.__code__.co_firstlineno + 1
    assert f"aten.i0.default at {__file__}:{line}: ncd has no rule for it" in str(forward)
    assert "draws random numbers" in str(forward)
    assert forward.parts == 2


def test_results_keep_pytorchs_layouts_and_aliases():
    def f(x):
        y = x.mT + 1
        x.mul_(2)
        return y, x[0]

    x = randn(3, 4)
    given = x.clone()
    y, row = torch.compile(f, backend="ncd", options={"target": "sm_80"})(given)
    assert_close((y, given), (x.mT + 1, x * 2), check_stride=True)
    assert row.data_ptr() == given.data_ptr()
    assert ncd.torch.backend.reports[-1].parts == 1
