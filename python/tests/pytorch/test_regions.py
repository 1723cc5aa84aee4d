"""Gradients that ncd derives itself are PyTorch's, whatever surrounds their ops."""

import io
import math

import pytest
import torch
from test_ops import compare, randn
from torch import nn
from torch.nn import functional as F
from torch.nn.attention import flex_attention as flex
from torch.testing import assert_close


def is_derived(reports):
    """Whether the backward pass holds nothing of AOTAutograd's but sums of gradients."""
    return all(op.startswith(("gradient of ", "aten.add.")) for op in reports[1].compiled)


def test_kinks_and_ties():
    def f(x):
        extremes = x.max(1).values, x.min(0).values, x.amax(1), torch.maximum(x, x.flip(0))
        return x.relu(), x.abs(), F.leaky_relu(x), *extremes, x.topk(1, 0).values[:, 2:].sum()

    assert is_derived(compare(f, torch.tensor([[0.0, 2, 2, -1], [0, 2, -3, 4]])))


def test_ops_with_another_slope_keep_pytorchs():
    def f(x):
        return (x * 2).clamp(0, 4).exp(), F.softplus(x * 50), (x - x).norm(), (x * 0).std()

    assert not is_derived(compare(f, torch.tensor([0.0, 2, -1, 3])))


def test_no_gradient_passes_where_pytorch_passes_none():
    def f(x, unused):
        y = x.exp()
        with torch.no_grad():
            scale, first = y.sum(), y[0]
        return y / y.detach().sum() * scale + first + torch.ones_like(y), unused.detach() * 2

    assert is_derived(compare(f, randn(5), randn(3)))


def test_inputs_that_no_op_reads():
    def f(x):
        grown = torch.cat([torch.tensor([], dtype=torch.float64), x.sin()])
        return grown * 2, x.new_ones(3).i0()

    compare(f, randn(2, 3), left=["aten.i0.default"])
    compare(lambda x: x.new_ones(3).cumsum(0) * 2, randn(2, 3))


def test_a_result_without_a_cotangent_spreads_no_nan():
    def f(x):
        return x * 2, x.log().detach().i0()

    x = torch.tensor([0.0, 1], requires_grad=True)
    assert_close(torch.autograd.grad(torch.compile(f, backend="ncd")(x)[0].sum(), x)[0], 2 + x * 0)


def test_a_gradient_of_the_models_own_is_kept():
    class Reversed(torch.autograd.Function):
        @staticmethod
        def forward(_, x):
            return x * 1

        @staticmethod
        def backward(_, dy):
            return -dy

    def hooked(x):
        y = x.exp()
        y.register_hook(lambda dy: dy * 3)
        return y * y

    compare(lambda x: Reversed.apply(x.sin()) * x.cos(), randn(5))
    compare(hooked, randn(5))


def test_writes_in_place():
    def absorbed(x):
        y = x * 2
        before = y + 1
        y += x.exp()
        return before, F.relu(y.masked_fill_(x > 1, 3), inplace=True) * 2

    def seen_through_a_view(x):
        y = x * 2
        row, before = y[0], y.exp()
        y.mul_(3)
        y[1] = 0
        return row * 2, before, y.sin()

    def of_a_result_that_is_read(x):
        y = x.sin() + 1
        z = y.exp()
        y[0] *= 2
        return y, z

    assert is_derived(compare(absorbed, randn(3, 4)))
    for f in (seen_through_a_view, of_a_result_that_is_read):
        compare(f, randn(3, 4))


_library = torch.library.Library("test_regions", "DEF")
_library.define("bump(Tensor(a!) x) -> Tensor")
_library.impl("bump", lambda x: x.add_(1).sum(), "CPU")
torch.library.register_fake("test_regions::bump", lambda x: x.new_empty(()), lib=_library)

UNCOUNTED_WRITES = {
    "data": lambda y, n: n.data.add_(2),
    "list": lambda y, n: torch._foreach_add_([y], 1),
    "batch norm": lambda y, n: F.batch_norm(torch.eye(4), y, y.exp(), training=True),
    "library": lambda y, n: torch.ops.test_regions.bump(y),
}


@pytest.mark.parametrize("name", UNCOUNTED_WRITES)
def test_a_write_that_leaves_the_version_as_it_is(name):
    write = UNCOUNTED_WRITES[name]

    def f(x):
        y, n = x.detach().i0(), torch.zeros(4, dtype=torch.long)
        before = x + y + n
        write(y, n)
        return before.tanh() + (x + y + n).sin()

    left = ["aten.i0.default"] + ["auto_functionalized_v2"] * (name == "library")
    compare(f, randn(4), left=left)


def test_compiled_autograd():
    def step(x):
        x.softmax(0).square().sum().backward()

    ours, theirs = (randn(5).requires_grad_() for _ in range(2))
    with torch._dynamo.config.patch(compiled_autograd=True):
        torch.compile(step, backend="ncd")(ours)
    step(theirs)
    assert_close(ours.grad, theirs.grad)


@pytest.mark.parametrize("function", [torch.exp, F.softplus])
def test_a_buffer_that_changes_after_its_use(function):
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.count = nn.Buffer(torch.ones(4))

        def forward(self, x):
            y = function(x + self.count)
            self.count.add_(1)
            return y + (x + self.count).tanh()

    compare(Counting(), randn(4), again=[randn(4) / 2])


def test_widened_operands_do_not_narrow_a_cotangent():
    def gradient(f):
        a, b = (torch.full((16, 16), 1000.0).half().requires_grad_() for _ in range(2))
        return torch.autograd.grad(f(a, b), a, torch.full((16, 16), 1e-8))[0]

    def product(a, b):
        return a.float() @ b.float()

    assert gradient(product).all()
    assert_close(gradient(torch.compile(product, backend="ncd")), gradient(product))


def test_a_bad_index_fails_in_a_region():
    loss = torch.compile(lambda x, at: F.cross_entropy(x * 2, at + 1), backend="ncd")
    with pytest.raises(IndexError, match="test_regions.py"):
        loss(randn(2, 5).requires_grad_(), torch.tensor([0, 4]))


@pytest.mark.parametrize("dynamic", [False, True])
def test_grouped_attention_in_a_batch(dynamic):
    def f(q, k, v):
        return F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)

    def operands(batch, tokens):
        return [randn(batch, heads, tokens, 8) * n for heads, n in [(6, 1), (2, 1), (2, -1)]]

    again = operands(5, 20) if dynamic else None
    assert is_derived(compare(f, *operands(3, 7), dynamic=dynamic, again=again))


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_flex_attention(monkeypatch):
    # PyTorch has no backward pass of its own for the CPU.
    monkeypatch.setattr(flex, "_validate_device", lambda *_: None)
    documents = torch.tensor([[0] * 9 + [1] * 31, [0] * 20 + [1] * 20])

    def mask_mod(batch, _, row, column):
        return (column < row) & (documents[batch, row] == documents[batch][column])

    blocks = flex.create_block_mask(mask_mod, 2, None, 40, 40, "cpu", BLOCK_SIZE=16)

    def f(q, k, v, bias):
        def score_mod(score, _, head, row, column):
            return 3 * (score / 3).tanh() + bias[head, column] + (column - row) * 0.1

        request = flex.AuxRequest(lse=True)
        y, more = flex.flex_attention(q, k, v, score_mod, blocks, None, True, return_aux=request)
        return y, more.lse.masked_fill(more.lse == -math.inf, 0), flex.flex_attention(k, k, v)

    assert is_derived(compare(f, randn(2, 4, 40, 8), *randn(2, 2, 2, 40, 8), randn(4, 40)))


def test_flex_attention_skips_blocks_that_are_not_listed():
    counts, indices = torch.tensor([[[1, 1]]]).int(), torch.tensor([[[[1, 0], [0, 1]]]]).int()
    blocks = flex.BlockMask.from_kv_blocks(counts, indices, BLOCK_SIZE=16)
    q, k, v = randn(3, 1, 2, 32, 8)
    actual = torch.compile(flex.flex_attention, backend="ncd")(q, k, v, block_mask=blocks)
    half = torch.arange(32) // 16
    assert_close(actual, F.scaled_dot_product_attention(q, k, v, half != half[:, None]))


def test_equal_layers_share_their_programs_and_a_terminal_hears_of_it(compilations, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr("sys.stderr", terminal := Terminal())

    def f(x, *weights):
        for weight in weights:
            y = F.gelu(F.layer_norm(x, [8]) @ weight)
            x = x + F.scaled_dot_product_attention(y, y, y)
        return x

    reports = compare(f, randn(5, 8), *randn(6, 8, 8))
    assert min(report.parts for report in reports) >= 3
    assert len(compilations) <= sum(report.parts for report in reports) - 3
    assert terminal.getvalue().count("ncd: compiling backward, part 1 of") == 1
