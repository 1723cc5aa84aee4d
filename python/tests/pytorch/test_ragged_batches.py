"""Masks that are arrays, and experts, as PyTorch spells them."""

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

import ncd.torch
from ncd import _core


@pytest.fixture
def explanations(monkeypatch, tmp_path):
    """Of the programs that reach the compiler."""
    texts, compile_program = [], _core.compile

    def record(text, options):
        texts.append(_core.explain(text, options, [], [])[0][0])
        return compile_program(text, options)

    monkeypatch.setattr(_core, "compile", record)
    monkeypatch.setenv("NCD_CACHE_DIR", str(tmp_path / "cache"))
    return texts


@pytest.mark.parametrize("additive", [False, True])
def test_attention_skips_the_dead_blocks_of_its_mask(explanations, additive):
    q, k, v = (torch.randn(1, 2, 1024, 64).half() for _ in range(3))
    behind = torch.arange(1024)[:, None] - torch.arange(1024)
    mask = ((behind >= 0) & ((behind < 100) | (torch.arange(1024) < 4)))[None, None]
    mask[..., 7, :] = False
    exact = F.scaled_dot_product_attention(q.float(), k.float(), v.float(), mask)
    if additive:
        mask = torch.where(mask, 0, -torch.inf).half()

    @torch.compile(backend=ncd.torch.Backend(sms=1), fullgraph=True)
    def attention(q, k, v, mask):
        return F.scaled_dot_product_attention(q, k, v, mask)

    assert_close(attention(q, k, v, mask).float(), exact, atol=4e-3, rtol=0)
    assert "lists the live blocks" in explanations[0]


@pytest.mark.parametrize(
    "product",
    [
        lambda x, w, chosen: torch.einsum("tk,tcnk->tcn", x, w[chosen]),
        lambda x, w, chosen: (x[:, None, None] @ w[chosen].mT).squeeze(2),
    ],
)
def test_weights_that_are_indexed_for_each_token_are_grouped(explanations, product):
    x, w = torch.randint(-2, 3, (700, 128)).half(), torch.randint(-2, 3, (4, 128, 128)).half()
    chosen = torch.randint(-4, 4, (700, 2))
    wide = [each.double().requires_grad_() for each in (x, w)]
    inputs = x.requires_grad_(), w.requires_grad_()
    actual = torch.compile(product, backend=ncd.torch.Backend(), fullgraph=True)(*inputs, chosen)
    exact, cotangent = product(*wide, chosen), torch.randint(-1, 2, actual.shape)
    assert_close(actual.double(), exact, atol=0, rtol=0)
    gradients = torch.autograd.grad(actual, inputs, cotangent.half())
    for found, wanted in zip(gradients, torch.autograd.grad(exact, wide, cotangent), strict=True):
        assert_close(found.double(), wanted, atol=0, rtol=0)
    assert all("tile by 1" in text for text in explanations)
    assert "stream along part" not in explanations[-1]
