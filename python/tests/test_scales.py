"""Scales that change along a sum are copied to where a producer can load them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ncd

FP8 = ncd.f8E4M3FN


def product(x, w, x_scale, w_scale):
    return (ncd.contract(x, w, over="k") * x_scale * w_scale).sum("g")


@pytest.mark.parametrize(
    ("target", "m", "rows"), [("sm_90a", "m", 136), ("sm_90a", "m?", 131), ("sm_80", "m", 136)]
)
def test_the_copies_give_the_same_product(target, m, rows):
    random = np.random.default_rng(0)
    x, w = (random.standard_normal((n, 3, 128)).astype(FP8.numpy) for n in (rows, 200))
    scales = [random.standard_normal((n, 3), np.float32) for n in (rows, 200)]
    pins = {"repack": 1, "m": 128, "n": 96, "warps": 8, "stages": 3, "splits": 1}
    function = ncd.jit(f"{m} g k, n g k, {m} g, n g -> {m} n", target=target, pins=pins)(product)
    assert len(function.explain(x, w, *scales).data["kernels"]) == 3
    program = function.compile(x, w, *scales)
    got = program(x, w, *scales)
    x, w = (a.astype(float) * s[..., None] for a, s in zip((x, w), scales, strict=True))
    assert_allclose(got, np.tensordot(x, w, ((1, 2), (1, 2))), atol=0.1)
    if (target, m) == ("sm_90a", "m"):
        # The warps that multiply copy nothing, and so need not meet in each step.
        main = next(text for text in program.ptx.split(".entry") if "wgmma" in text)
        assert "cp.async.bulk" in main and "cp.async.c" not in main.replace("cp.async.commit", "")


@pytest.mark.parametrize(("rows", "kernels"), [(8192, 3), (256, 1)])
def test_only_a_large_product_pays_for_them(rows, kernels):
    operands = [ncd.Spec((n, 64, 128), FP8) for n in (rows, 8192)]
    scales = [ncd.Spec((n, 64), ncd.f32) for n in (rows, 8192)]
    function = ncd.jit("m g k, n g k, m g, n g -> m n", gpu="h100")(product)
    assert len(function.explain(*operands, *scales).data["kernels"]) == kernels
