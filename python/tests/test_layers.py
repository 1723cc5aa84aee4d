"""Whole layers are cut as well as their parts are alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ncd

BF16 = ncd.bf16


def kernels_of(function, *arguments):
    return function.explain(*arguments).data["kernels"]


def total(kernels, figure):
    return sum(kernel["predicted"][figure] for kernel in kernels)


def project(x, w, over):
    return ncd.contract(x, w, over).astype(x.dtype)


def self_attention(x, wq, wk, wv):
    q, k, v = (project(x, w, "m") for w in (wq, wk, wv))
    weights = ncd.softmax(ncd.contract(q, k.rename(q="x"), "d") * 0.125, "x")
    return project(weights.astype(x.dtype), v.rename(q="x"), "x")


ATTENTION = "q m, h d m, h d m, h d m -> h q d"


def test_tokens_in_two_roles_share_their_scores():
    x, w = ncd.Spec((8192, 4096), BF16), ncd.Spec((32, 128, 4096), BF16)
    gradient = ncd.grad(ncd.jit(ATTENTION, gpu="h100")(self_attention))
    kernels = kernels_of(gradient, x, w, w, w, ncd.Spec((32, 8192, 128), BF16))
    # Two products forward and five backward; each of nine projections is half of one.
    assert total(kernels, "tensor_flops") / (2 * 32 * 8192**2 * 128) < 11.8


def test_their_gradients_are_right():
    rng = np.random.default_rng(0)
    x, dy = rng.standard_normal((600, 32)), rng.standard_normal((2, 600, 64))
    arguments = [x, *rng.standard_normal((3, 2, 64, 32)) / 6, dy]
    gradient = ncd.grad(ncd.jit(ATTENTION, sms=2)(self_attention))
    narrow = [each.astype(np.float16) for each in arguments]
    x, wq, wk, wv, dy = (each.astype(float) for each in narrow)
    q, k, v = (np.einsum("qm,hdm->hqd", x, w) for w in (wq, wk, wv))
    p = np.exp(q @ k.swapaxes(1, 2) / 8)
    p /= p.sum(-1, keepdims=True)
    dp = dy @ v.swapaxes(1, 2)
    ds = p * (dp - (p * dp).sum(-1, keepdims=True)) / 8
    shares = ds @ k, ds.swapaxes(1, 2) @ q, p.swapaxes(1, 2) @ dy
    dx = sum(np.einsum("hqd,hdm->qm", *pair) for pair in zip(shares, (wq, wk, wv), strict=True))
    wanted = [dx, *(np.einsum("hqd,qm->hdm", share, x) for share in shares)]
    for found, exact in zip(gradient(*narrow), wanted, strict=True):
        assert_allclose(found, exact, atol=5e-3 * np.abs(exact).max())


@pytest.mark.parametrize("depth", [1, 16])
def test_a_long_product_is_not_repeated_for_a_norm(depth):
    """Fusion's rough price prefers one kernel with two passes. 16 layers have over 128 ops."""

    @ncd.jit(f"t v, t m{', v m' * depth} -> t m", gpu="h100")
    def layers(g, x, *weights):
        for w in weights:
            y = ncd.contract(g, w, "v")
            x = (y - x * (y * x).mean("m")).astype(x.dtype)
        return x

    shapes = (8192, 32768), (8192, 4096), *[(32768, 4096)] * depth
    kernels = kernels_of(layers, *(ncd.Spec(shape, BF16) for shape in shapes))
    assert total(kernels, "tensor_flops") < 1.05 * depth * 2 * 8192 * 32768 * 4096


@pytest.mark.parametrize("sizes", [{"t": 1, "n": 64}, {"t": 4, "n": 2**20}, {"t": 2**20, "n": 8}])
def test_cuts_suit_the_sizes_that_are_planned_for(sizes):
    """The unfused figure is of perfect kernels. Fusion's own cuts take up to 100 times as long."""

    @ncd.jit("t? k, n? k, n? k -> t k", gpu="h100", sizes=sizes)
    def perceptron(x, up, down):
        hidden = ncd.tanh(ncd.contract(x, up, "k"))
        y = ncd.contract(hidden - hidden.mean("t"), down, "n")
        return y * ncd.rsqrt((y * y).mean("k"))

    x, w = (ncd.Spec((sizes[axis], 64), ncd.f32) for axis in "tn")
    data = perceptron.explain(x, w, w).data
    assert total(data["kernels"], "seconds") <= 2 * data["unfused"]["seconds"]


@pytest.mark.parametrize(("batch", "limit"), [(1, 1.8), (64, 1.25)])
def test_one_plan_decodes_a_paged_cache_at_any_batch(batch, limit):
    @ncd.jit("b? h g d, page? s h d, page? s h e, b? p?, b? -> b h g e", gpu="h100")
    def decode(q, keys, values, table, length):
        s = ncd.contract(q, keys.at(page=table), "d") * 0.088
        s = ncd.where(s.index("p") * 16 + s.index("s") < length, s, -np.inf)
        return project(ncd.softmax(s, "p s").astype(q.dtype), values.at(page=table), "p s")

    q, cache = ncd.Spec((batch, 8, 4, 128), BF16), ncd.Spec((batch * 2048, 16, 8, 128), BF16)
    table, length = ncd.Spec((batch, 2048), ncd.i32), ncd.Spec((batch,), ncd.i32)
    ideal = 2 * batch * 32768 * 8 * 128 * 2 / 3.35e12
    assert total(kernels_of(decode, q, cache, cache, table, length), "seconds") < limit * ideal
