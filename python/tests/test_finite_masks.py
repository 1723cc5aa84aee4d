"""A mask that is a large negative number is skipped only where no result can tell."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ncd

BF16 = ml_dtypes.bfloat16
LOWEST = float(ml_dtypes.finfo(BF16).min)
SIGNATURE = "h q? d, h x? d, h x? e -> h q e"


def arrays(count=3, length=200):
    return list(np.random.default_rng(0).standard_normal((count, 2, length, 64)).astype(BF16))


def attention(number, gap=0, added=True, **options):
    @ncd.jit(SIGNATURE, **options)
    def attend(q, k, v):
        s = ncd.contract(q, k, "d") / 8
        seen = s.index("x") <= s.index("q") - gap
        s = s + ncd.where(seen, 0.0, number) if added else ncd.where(seen, s, number)
        return ncd.contract(ncd.softmax(s, "x").astype(v.dtype), v, "x")

    return attend


def weights(q, k, number, gap=0):
    s = q.astype(np.float32) @ k.astype(np.float32).swapaxes(1, 2) / np.float32(8)
    s = (s + np.where(np.tri(*s.shape[1:], -gap), 0, number).astype(np.float32)).astype(float)
    p = np.exp(s - s.max(-1, keepdims=True))
    return p / p.sum(-1, keepdims=True)


def count_products(function, *arrays):
    """The tensor FLOPs at 8192 positions, in whole products."""
    kernels = function.explain(*(ncd.Spec((2, 8192, 64), x.dtype) for x in arrays)).data["kernels"]
    return sum(k["predicted"]["tensor_flops"] for k in kernels) / (2 * 2 * 8192**2 * 64)


@pytest.mark.parametrize(
    ("target", "number", "added"), [("sm_90a", LOWEST, True), ("sm_80", -1e9, False)]
)
def test_dead_steps_are_skipped_unless_the_data_could_show_them(target, number, added):
    run, (q, k, v) = attention(number, added=added, target=target), arrays()
    usual = run(q, k, v)
    assert_allclose(usual, weights(q, k, number) @ v.astype(float), atol=0.02)
    assert count_products(run, q, k, v) < 1.1

    v[1, -1, 0] = np.nan
    found = run(q, k, v)
    assert np.isnan(found[1, :, 0]).all()
    assert_array_equal(found[0], usual[0])


def test_a_score_may_outweigh_its_mask():
    q, k, v = arrays()
    q[0, 0], k[0, -1] = 2e4, 2e4
    found = attention(-1e9)(q, k, v)
    assert_allclose(found[0, 0], v[0, -1].astype(float), atol=0.02)


def test_a_row_that_is_all_masked_takes_the_mean():
    q, k, v = arrays()
    wanted = weights(q, k, LOWEST, gap=1) @ v.astype(float)
    assert_allclose(attention(LOWEST, gap=1)(q, k, v), wanted, atol=0.02)


def test_the_gradient_skips_them_too():
    backward, (q, k, v, do) = ncd.grad(attention(LOWEST), "v"), arrays(4)
    wanted = weights(q, k, LOWEST).swapaxes(1, 2) @ do.astype(float)
    do = do.astype(np.float32)
    assert_allclose(backward(q, k, v, do).astype(float), wanted, atol=0.04, rtol=0.01)
    assert count_products(backward, q, k, v, do) < 1.65


def biased(number, axes, read=lambda bias, behind: bias):
    @ncd.jit(SIGNATURE.replace(" ->", f", {axes} ->"))
    def attend(q, k, v, bias):
        behind = q.index("q") - k.index("x")
        s = ncd.where(behind >= 0, ncd.contract(q, k, "d") + read(bias, behind), number)
        return ncd.contract(ncd.softmax(s, "x").astype(v.dtype), v, "x")

    return attend


def look_up(table, behind):
    return table.at(m=ncd.minimum(behind, 31))


@pytest.mark.parametrize(
    ("bias", "shape", "share"),
    [(("h m", look_up), (32, 32), 0.6), (("h q? x?",), (32, 8192, 8192), 1)],
)
def test_a_check_costs_less_than_it_saves(bias, shape, share):
    specs = *[ncd.Spec((32, 8192, 64), BF16)] * 3, ncd.Spec(shape, BF16)
    checked, plain = (biased(n, *bias).explain(*specs).data["seconds"] for n in (-1e9, -1e7))
    assert checked <= share * plain


def test_a_table_may_outweigh_the_mask():
    (q, k, v), table = arrays(), np.zeros((2, 32), np.float32)
    table[0] = -1e10
    found = biased(-1e9, "h m", look_up)(q, k, v, table)
    assert_allclose(found[0, 0], v[0, 1:].astype(float).mean(0), atol=0.02)
