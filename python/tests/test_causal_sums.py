"""Causal sums that are worked out in chunks, against their quadratic forms in NumPy."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ncd

BF16 = ml_dtypes.bfloat16
TARGETS = ["sm_80", "sm_90a"]
HEAD = "q? d, x? d, x? e"
SAME = "q? d, q? d, q? e"
MASKS = {
    "causal": lambda q, x: x <= q,
    "strict": lambda q, x: q - x > 0,
    "backward": lambda q, x: x >= q,
}


def jit(signature, **options):
    """On one SM the state stays on chip. A whole GPU stores that of a lone head."""
    return ncd.jit(signature, **{"sms": 1} | options)


def normal(*shape, seed=0, dtype=BF16):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def head(queries, keys=None, dtype=BF16, width=64):
    lengths = queries, keys or queries, keys or queries
    return [normal(length, width, seed=n, dtype=dtype) for n, length in enumerate(lengths)]


def widen(*arrays):
    return [each.astype(np.float64) for each in arrays]


def assert_close(found, wanted, share=0.012):
    """Each row, so that a large one hides no other."""
    scale = np.maximum(np.abs(wanted).max(-1, keepdims=True), 1e-300)
    assert_allclose(np.asarray(found, np.float64) / scale, wanted / scale, rtol=0, atol=share)


def assert_linear(function, *arrays):
    def count(length):
        shapes = [(length if len(x) > 64 else len(x), *x.shape[1:]) for x in arrays]
        specs = [ncd.Spec(shape, x.dtype) for shape, x in zip(shapes, arrays, strict=True)]
        kernels = function.explain(*specs).data["kernels"]
        return np.array([[k["predicted"][n] for n in ("tensor_flops", "seconds")] for k in kernels])

    short, long = count(2**15).sum(0), count(2**17).sum(0)
    assert (long <= 4.1 * short).all()
    return long[0]


def attend(q, k, v, mask="causal", weigh=lambda s: s):
    if "x" not in k.axes:
        k, v = k.rename(q="x"), v.rename(q="x")
    s = weigh(ncd.contract(q, k, "d"))
    s = ncd.where(MASKS[mask](s.index("q"), s.index("x")), s, 0.0)
    return ncd.contract(s.astype(v.dtype), v, "x")


def score(q, k, mask="causal", weights=1.0):
    s = q.astype(np.float64) @ k.astype(np.float64).T * weights
    return np.where(MASKS[mask](*np.indices(s.shape)), s, 0)


@pytest.mark.parametrize(
    ("target", "mask", "dtype"),
    [
        ("sm_80", "causal", BF16),
        ("sm_90a", "strict", BF16),
        ("sm_90a", "backward", np.float16),
        ("sm_80", "causal", np.float32),
    ],
)
def test_linear_attention(target, mask, dtype):
    run = jit(f"{HEAD} -> q e", target=target)(lambda q, k, v: attend(q, k, v, mask))
    for lengths in [(1, 1), (130, 300), (300, 130)]:
        q, k, v = head(*lengths, dtype=dtype)
        wanted = score(q, k, mask) @ v.astype(np.float64)
        assert_close(run(q, k, v), wanted, 1e-5 if dtype is np.float32 else 0.012)
    assert bool(assert_linear(run, q, k, v)) == (dtype is not np.float32)


@pytest.mark.parametrize("target", TARGETS)
def test_its_gradients(target):
    run = jit(f"{SAME} -> q e", target=target)(lambda q, k, v: attend(q, k, v).astype(v.dtype))
    (q, k, v), do = head(200), normal(200, 64, seed=3)
    s, ds = score(q, k), score(do, v)
    wanted = [a @ b for a, b in zip((ds, ds.T, s.T), widen(k, q, do), strict=True)]
    for found, each in zip(ncd.grad(run)(q, k, v, do), wanted, strict=True):
        assert_close(found, each, 0.02)
    assert_linear(ncd.grad(run), q, k, v, do)


@pytest.mark.parametrize(
    ("dtype", "scales"),
    [
        (BF16, (1e-30, 1e30, 1e30)),
        (BF16, (1e30, 1e-30, 1e-30)),
        (BF16, (5e37, 1e-20, 1e-20)),
        (BF16, (1e-36, 1e36, 1)),
        (np.float16, (1e-3, 1e4, 1e4)),
        (np.float16, (1e3, 1e-3, 1e-3)),
    ],
)
def test_a_state_out_of_range_does_no_harm(dtype, scales):
    q, k, v = ((x * s).astype(dtype) for x, s in zip(widen(*head(200)), scales, strict=True))
    run = jit(f"{SAME} -> q e")(lambda q, k, v: attend(q, k, v))
    assert_close(run(q, k, v), score(q, k) @ v.astype(np.float64))


@pytest.mark.parametrize(
    ("dtype", "span", "sms"), [(BF16, 1e20, 1), (BF16, 1e36, 108), (np.float32, 1e36, 1)]
)
def test_an_array_may_span_the_range_of_its_type(dtype, span, sms):
    run = jit(f"{SAME} -> q e", sms=sms)(lambda q, k, v: attend(q, k, v))
    q, k, v = widen(*head(200))
    across, along = (span ** (-1.0) ** np.arange(n) for n in (64, 200))
    halves = np.where(np.arange(200) < 64, span, 1 / span)[:, None]
    for arrays in [
        (q / across, k * across, v),
        (q / across, k * across, v / span),
        (q, k * along[:, None], v / along[:, None]),
        (q, k / halves, v * halves),
    ]:
        a, b, c = (each.astype(dtype) for each in arrays)
        assert_close(run(a, b, c), score(a, b) @ c.astype(np.float64))


@pytest.mark.parametrize("target", TARGETS)
def test_only_the_rows_that_fail_their_guard_are_repaired(target):
    run = jit(f"{SAME} -> q e", target=target)(lambda q, k, v: attend(q, k, v))
    q, k, v = head(200)
    usual = run(q, k, v)
    q[150], q[151] = np.nan, q[151] * BF16(1e33)
    found = run(q, k, v)
    assert np.isnan(found[150]).all()
    assert_close(found[151], score(q, k)[151] @ v.astype(np.float64))
    assert_array_equal(np.delete(found, [150, 151], 0), np.delete(usual, [150, 151], 0))


@pytest.mark.parametrize("scales", [(1e-30, 1e37, 1), (1e20, 1e-30, 1e20)])
def test_factors_out_of_range_do_no_harm(scales):
    @jit("q?, x?, q? -> q")
    def add_up(a, b, c):
        return ncd.where(b.index("x") <= a.index("q"), a * b * c, 0.0).sum("x")

    found = add_up(*(np.full(150, scale, np.float32) for scale in scales))
    assert_allclose(found, np.prod(scales) * np.arange(1, 151), rtol=1e-5)


@pytest.mark.parametrize(
    "scales",
    [(1e-30, 1e30, 1e30, 1e-30, 1), (1e30, 1e-30, 1e-30, 1e30, 1), (1e30, 1e-30, 1, 1e30, 1e-30)],
)
def test_further_gates_stay_in_range(scales):
    """The keys grow along the axis, and their gates shrink as much."""

    @jit("q? d, q? d, q? e, q?, q? -> q e")
    def gated(q, k, v, early, late):
        return attend(q, k, v, weigh=lambda s: s * early.rename(q="x") * late)

    slope = 10.0 ** (np.arange(200) % 7 - 3)
    arrays = *widen(*head(200)), 1 / slope, np.ones(200)
    arrays[1][:] *= slope[:, None]
    q, k, v, early, late = ((x * s).astype(BF16) for x, s in zip(arrays, scales, strict=True))
    wanted = score(q, k, weights=np.outer(*widen(late, early))) @ v.astype(np.float64)
    assert_close(gated(q, k, v, early, late), wanted, share=0.02)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_row_with_nothing_to_sum_is_zero(sign):
    @jit("q?, x? -> q")
    def mean(count, v):
        q, x = count.index("q"), v.index("x")
        return ncd.contract(ncd.where(x < q if sign > 0 else x > q, 1 / count, 0.0), v, "x")

    count = np.arange(130, dtype=np.float32)[::sign].copy()
    assert_allclose(mean(count, np.ones_like(count)), count > 0, rtol=1e-6)


def test_retention_is_exact_far_along_its_axis():
    @jit("q e -> q e")
    def smooth(v):
        v = v.rename(q="x")
        behind = (ncd.arange("q", v.size("x")) - v.index("x")).astype(ncd.f32)
        seen = v.index("x") <= ncd.arange("q", v.size("x"))
        return ncd.contract(ncd.where(seen, ncd.exp(behind * -0.7), 0.0), v, "x")

    v = normal(66_000, 2, dtype=np.float32)
    taps = np.exp(-np.float32(0.7) * np.arange(60.0))
    wanted = np.stack([np.convolve(column, taps)[: len(v)] for column in v.T], 1)
    assert_allclose(smooth(v), wanted, atol=1e-5)


@pytest.mark.parametrize(("target", "sms"), [("sm_80", 1), ("sm_90a", 1), ("sm_90a", 132)])
def test_gates_that_fall_and_rise_far(target, sms):
    @jit(f"{SAME}, q? -> q e", target=target, sms=sms)
    def gated(q, k, v, total):
        return attend(q, k, v, weigh=lambda s: s * ncd.exp(total - total.rename(q="x")))

    (q, k, v), steps = head(400), -np.abs(normal(400, dtype=np.float32)) * 3
    steps[200:220] = 3
    total = steps.cumsum()
    exponents = np.tril(total[:, None].astype(np.float64) - total)
    wanted = score(q, k, weights=np.exp(exponents)) @ v.astype(np.float64)
    assert_close(gated(q, k, v, total), wanted)
    assert assert_linear(gated, q, k, v, total)

    # Once a huge value has decayed, tiny ones count.
    v = (v * np.where(np.arange(400) < 9, 1e30, 1e-20)[:, None]).astype(BF16)
    wanted = score(q, k, weights=np.exp(exponents)) @ v.astype(np.float64)
    assert_close(gated(q, k, v, total)[100:], wanted[100:], 0.02)


def test_the_gradient_of_the_gates():
    @jit(f"{SAME}, q? -> q e")
    def gated(q, k, v, log_gate):
        total = log_gate.cumsum("q")
        return attend(q, k, v, weigh=lambda s: s * ncd.exp(total - total.rename(q="x")))

    (q, k, v), log_gate = head(200), -np.abs(normal(200, dtype=np.float32)) / 20
    do, total = normal(200, 64, dtype=np.float32), log_gate.astype(np.float64).cumsum()
    ds = score(q, k, weights=np.exp(np.tril(total[:, None] - total))) * score(do, v)
    backward = ncd.grad(gated, "log_gate")
    wanted = (ds.sum(1) - ds.sum(0))[::-1].cumsum()[::-1]
    assert_close(backward(q, k, v, log_gate, do), wanted)
    assert_linear(backward, q, k, v, log_gate, do)


def test_a_gate_for_each_channel():
    @jit(f"{SAME}, q? d -> q e")
    def gated(q, k, v, log_gate):
        total = log_gate.cumsum("q")
        decay = ncd.exp(total - total.rename(q="x"))
        s = (q * decay * k.rename(q="x")).sum("d")
        s = ncd.where(s.index("x") <= s.index("q"), s, 0.0)
        return ncd.contract(s.astype(v.dtype), v.rename(q="x"), "x")

    (q, k, v), log_gate = head(150, width=32), -np.abs(normal(150, 32, dtype=np.float32)) / 4
    total = log_gate.astype(np.float64).cumsum(0)
    s = np.einsum("qd,xd,qxd->qx", *widen(q, k), np.exp(np.minimum(total[:, None] - total, 0)))
    assert_close(gated(q, k, v, log_gate), np.tril(s) @ v.astype(np.float64))
    assert_linear(gated, q, k, v, log_gate)


def test_a_normalised_sum_of_two_parts():
    @jit(f"{SAME} -> q e")
    def normalised(q, k, v):
        s = ncd.contract(q, k.rename(q="x"), "d") + 1
        s = ncd.where(s.index("x") <= s.index("q"), s, 0.0)
        return ncd.contract(s, v.rename(q="x"), "x") / s.sum("x")

    q, k, v = (abs(x) for x in head(150, dtype=np.float32, width=16))
    s = score(q, k) + np.tri(150)
    assert_close(normalised(q, k, v), s @ v / s.sum(1, keepdims=True), 1e-5)
    assert_linear(normalised, q, k, v)


def test_one_long_head_stores_its_states_to_fill_the_gpu():
    run = ncd.jit(f"{SAME} -> q e", gpu="h100", sizes={"q": 16384})(lambda q, k, v: attend(q, k, v))
    plan = run.explain(*[ncd.Spec((16384, 64), BF16)] * 3).data
    assert plan["seconds"] < 50e-6
    q, k, v = head(300)
    assert_close(run(q, k, v), score(q, k) @ v.astype(np.float64))


def test_what_does_not_separate_stays_as_written():
    @jit(f"{SAME} -> q e")
    def rectified(q, k, v):
        return attend(q, k, v, weigh=lambda s: ncd.maximum(s, 0.0))

    q, k, v = head(150)
    assert_close(rectified(q, k, v), np.maximum(score(q, k), 0) @ v.astype(np.float64))
    assert "scan along" not in str(rectified.explain(q, k, v))


@pytest.mark.parametrize(("target", "sms"), [("sm_80", 108), ("sm_90a", 1)])
def test_a_recurrence_of_outer_products_takes_tensor_cores(target, sms):
    @jit(f"{SAME}, q? -> q e", target=target, sms=sms)
    def recurrent(q, k, v, a):
        state = ncd.recur(a, k.astype(ncd.f32) * v, "q")
        return (state * q).sum("d").astype(v.dtype)

    a = 1 - np.abs(normal(150, dtype=np.float32)) / 30
    a[0], a[70], a[130], a[131] = np.inf, 0, -0.9, 1.5
    # The program has no scores, so they may be out of range.
    for scales in [(1e25, 1e25, 1e-30), (1e-25, 1e-25, 1e30), (1, 1, 1)]:
        q, k, v = ((x * s).astype(BF16) for x, s in zip(widen(*head(150)), scales, strict=True))
        state, wanted = 0, []
        for t, (query, key, value) in enumerate(zip(*widen(q, k, v), strict=True)):
            state = (a[t] * state if t else 0) + np.outer(key, value)
            wanted.append(query @ state)
        assert_close(recurrent(q, k, v, a), np.array(wanted))
    assert assert_linear(recurrent, q, k, v, a)


def test_a_sum_that_meets_a_concatenation_is_repaired():
    @jit("h q? d, h q? d, h q? e -> h q e", sms=2)
    def shifted(q, k, v):
        first = v.index("e") < 32
        return attend(q, k, v) + ncd.where(first, 1.0, 2.0) * ncd.where(first, v, -v)

    q, k, v = (normal(2, 100, width, seed=n) for n, width in enumerate((512, 512, 64)))
    q[1, 90] *= BF16(1e32)
    shift = v[1] * np.where(np.arange(64) < 32, 1.0, -2.0)
    assert_close(shifted(q, k, v)[1], score(q[1], k[1]) @ v[1].astype(np.float64) + shift)


def test_merging_the_heads_after_a_sum_takes_no_kernel():
    @jit("h q? d, h q? d, h q? e, m n -> q n")
    def projected(q, k, v, w):
        return ncd.contract(attend(q, k, v).astype(v.dtype).merge("h e", "m"), w, "m")

    specs = *[ncd.Spec((2, 4096, 64), BF16)] * 3, ncd.Spec((128, 128), BF16)
    # The sum, its check, its repair and the projection.
    assert len(projected.explain(*specs).data["kernels"]) == 4


@pytest.mark.parametrize(
    "after",
    [
        lambda run, v: run().at(q=v.index("q") - 1),
        lambda run, v: run() + run(reverse=True),
        lambda run, v: run() * v.cumsum("q", reverse=True),
    ],
)
def test_the_repair_of_a_recurrence_stores_no_state(after):
    @jit(f"{SAME}, q? -> q e")
    def recurrent(q, k, v, a):
        def run(reverse=False):
            state = ncd.recur(a, k.astype(ncd.f32) * v, "q", reverse=reverse)
            return (state * q).sum("d").astype(v.dtype)

        return after(run, v)

    specs = *[ncd.Spec((4096, 64), BF16)] * 3, ncd.Spec((4096,), ncd.f32)
    kernels = recurrent.explain(*specs).data["kernels"]
    assert sum(k["predicted"]["global_write_bytes"] for k in kernels) < 4096 * 64 * 64 * 2
