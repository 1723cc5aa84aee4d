"""PyTorch's random ops under the backend. Their numbers are ncd's, so properties are compared."""

import pytest
import torch
from torch._inductor import config
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import ncd.torch


def compiled(function, **options):
    backend = ncd.torch.Backend()
    return torch.compile(function, backend=backend, fullgraph=True, **options), backend.reports


def left(reports):
    return {each.op for report in reports for each in report.fallbacks}


@pytest.mark.parametrize("dynamic", [False, True])
def test_dropout_follows_the_generator_and_saves_only_its_seed(dynamic):
    f, reports = compiled(lambda x: F.dropout(x * 2, 0.25), dynamic=dynamic)
    x = (torch.rand(96, 1, 64) + 1).transpose(0, 2).requires_grad_()
    saved = []
    torch.manual_seed(3)
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        y = f(x)
    kept = y != 0
    assert [t.numel() for t in saved] == [1]
    assert kept.float().mean().item() == pytest.approx(0.75, abs=0.02)
    assert_close(y, x * 2 * kept / 0.75)
    assert y.stride(0) == 1
    assert_close(torch.autograd.grad(y.sum(), x)[0], kept * 2 / 0.75)
    assert not torch.equal(f(x), y)
    torch.manual_seed(3)
    assert torch.equal(f(x), y)
    assert not left(reports)
    assert [report.parts for report in reports] == [1, 1]


def test_rand_and_bernoulli():
    def f(p):
        halves = torch.rand_like(p, dtype=torch.bfloat16)
        coins = torch.empty_like(p).bernoulli_(0.2), torch.empty_like(p).bernoulli_(p)
        return torch.rand(64, 128), torch.rand(64, 128) + 0, halves, torch.bernoulli(p), *coins

    f, reports = compiled(f)
    results = f(torch.full((64, 128), 0.7))
    for result, mean in zip(results, [0.5, 0.5, 0.5, 0.7, 0.2, 0.7], strict=True):
        assert result.float().mean().item() == pytest.approx(mean, abs=0.02)
    assert results[2].dtype == torch.bfloat16
    assert all(0 <= u.min() and u.max() < 1 for u in results[:3])
    assert not torch.equal(results[0], results[1])
    assert not left(reports)
    with pytest.raises(RuntimeError, match="probabilities in"):
        f(torch.full((64, 128), 1.5))


def test_a_part_and_pytorch_see_the_same_numbers():
    def f(x):
        u = torch.rand_like(x)
        return u, u * x

    u, product = compiled(f)[0](torch.ones(3, 20, 1, 24))
    assert torch.equal(u, product)


def test_attention_drops_the_same_weights_in_both_passes():
    f, reports = compiled(lambda *qkv: F.scaled_dot_product_attention(*qkv, dropout_p=0.3))
    q, k, cotangent = (torch.randn(1, 2, 32, 32, requires_grad=True) for _ in range(3))
    v = torch.eye(32).repeat(1, 2, 1, 1).requires_grad_()
    got = f(q, k, v)
    kept = got != 0
    assert kept.float().mean().item() == pytest.approx(0.7, abs=0.04)
    wanted = ((q @ k.mT / 32**0.5).softmax(-1) * kept / 0.7) @ v
    assert_close(got, wanted)
    assert_close(*(torch.autograd.grad(y, (q, k, v), cotangent) for y in (got, wanted)))
    assert not left(reports)


def test_a_checkpoint_draws_the_same_mask_again():
    f, _ = compiled(lambda x: checkpoint(lambda y: F.dropout(y.exp()), x, use_reentrant=False))
    x = torch.randn(16, 32, requires_grad=True)
    y = f(x)
    assert_close(torch.autograd.grad(y.sum(), x)[0], y)


def test_eager_modes_numbers_on_request():
    with config.patch(fallback_random=True):
        f, reports = compiled(lambda x: F.dropout(x + 1))
        torch.manual_seed(0)
        got = f(torch.ones(50))
    torch.manual_seed(0)
    assert_close(got, F.dropout(torch.ones(50) + 1))
    assert "draws random numbers" in str(reports[0])
