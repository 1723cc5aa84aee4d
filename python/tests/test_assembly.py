"""What ptxas makes of attention and its gradients. It only mentions that it serialised wgmma."""

import os
import re
import shutil
import subprocess
import sysconfig

import numpy as np
import pytest

import ncd

PACKAGED = os.path.join(sysconfig.get_path("purelib"), "nvidia", "cu13", "bin")
PTXAS = shutil.which("ptxas", path=os.pathsep.join([PACKAGED, os.environ["PATH"]]))


def assemble(ptx):
    command = [PTXAS, "-v", "-arch=sm_90a", "-", "-o", os.devnull]
    return subprocess.run(command, input=ptx, capture_output=True, text=True, check=True).stderr


def masked(scores, live):
    return ncd.softmax(ncd.where(live, scores, -np.inf), over="x")


# The weights, from the scores, how far each key lies behind its query, and the documents.
VARIANTS = {
    "causal": lambda s, gap, ids: masked(s, gap >= 0),
    "window": lambda s, gap, ids: masked(s, (gap >= 0) & (gap < 512)),
    "alibi": lambda s, gap, ids: masked(s - gap / 16, gap >= 0),
    "soft-cap": lambda s, gap, ids: masked(30 * ncd.tanh(s / 30), gap >= 0),
    "sigmoid": lambda s, gap, ids: ncd.where(abs(gap) < 512, ncd.sigmoid(s), 0),
    "documents": lambda s, gap, ids: masked(s, ids == ids.rename(q="x")),
}


@pytest.mark.skipif(PTXAS is None, reason="needs ptxas")
@pytest.mark.parametrize(
    ("variant", "width", "tokens", "group"),
    [
        ("window", 64, 4096, 1),
        ("window", 128, 4096, 1),
        ("causal", 64, 1000, 4),
        ("alibi", 96, 3000, 1),
        ("soft-cap", 256, 2048, 1),
        ("sigmoid", 64, 4096, 1),
        ("documents", 128, 2048, 1),
    ],
)
def test_wgmma_is_not_serialised(variant, width, tokens, group):
    @ncd.jit("h g q d, h x d, h x e, q -> h g q e", target="sm_90a")
    def attention(q, k, v, ids):
        s = ncd.contract(q, k, over="d") / width**0.5
        weights = VARIANTS[variant](s, s.index("q") - s.index("x"), ids)
        return ncd.contract(weights.astype(v.dtype), v, over="x").astype(v.dtype)

    q, k = ncd.Spec((16, group, tokens, width), ncd.f16), ncd.Spec((16, tokens, width), ncd.f16)
    ptx = ncd.grad(attention, wrt="q k v").compile(q, k, k, ncd.Spec((tokens,), ncd.i32), q).ptx
    assert "wgmma" in ptx
    log = assemble(ptx)
    assert "registers" in log
    assert "C75" not in log


@pytest.mark.skipif(PTXAS is None, reason="needs ptxas")
def test_a_ragged_edge_keeps_no_squares_beside_the_scores():
    pins = {"q": 128, "x": 192, "warps": 8, "stages": 4, "splits": 1}

    @ncd.jit("q d, x d, x e -> q e", target="sm_90a", pins=pins)
    def attention(q, k, v):
        s = ncd.contract(q, k, over="d")
        return ncd.contract((s / ncd.sqrt((s * s).sum("x"))).astype(v.dtype), v, over="x")

    random = np.random.default_rng(0)
    q, k, v = (random.standard_normal((n, 64)).astype(ncd.bf16.numpy) for n in (128, 800, 800))
    program = attention.compile(q, k, v)
    s = q.astype(float) @ k.astype(float).T
    expected = s / np.linalg.norm(s, axis=1, keepdims=True) @ v.astype(float)
    np.testing.assert_allclose(program(q, k, v), expected, atol=0.02)
    assert int(re.search(r"(\d+) bytes spill stores", assemble(program.ptx))[1]) <= 16
