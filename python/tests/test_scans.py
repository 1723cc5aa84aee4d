"""Scans and their gradients, against loops in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ncd

TARGETS = ["sm_80", "sm_90a"]
UFUNCS = {
    "cumsum": np.add,
    "cumprod": np.multiply,
    "cummax": np.maximum,
    "cummin": np.minimum,
    "logcumsumexp": np.logaddexp,
}


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def assert_close(found, wanted, share=2e-5):
    limit = share * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    assert_allclose(np.asarray(found, np.float64), wanted, rtol=0, atol=limit)


def accumulate(name, x, axis, reverse=False):
    turn = (lambda y: np.flip(y, axis)) if reverse else (lambda y: y)
    return turn(UFUNCS[name].accumulate(turn(x.astype(np.float64)), axis))


def recur(a, x, start=None):
    h = np.broadcast_to(x, np.broadcast_shapes(a.shape, x.shape)).astype(np.float64)
    for t in range(len(h)):
        if t or start is not None:
            h[t] += a[t] * (h[t - 1] if t else start)
    return h


def count_kernels(function, *arguments):
    return len(function.explain(*arguments).data["kernels"])


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("name", UFUNCS)
@pytest.mark.parametrize(("signature", "axis"), [("m? t? -> m t", 1), ("t? m -> t m", 0)])
def test_each_combiner_along_each_axis(name, signature, axis, reverse):
    scan = ncd.jit(signature)(lambda x: getattr(x, name)("t", reverse=reverse))
    for length in (0, 1, 2500):
        x = np.moveaxis(normal(3, length), 1, axis).copy()
        x = 1 + x / 50 if name == "cumprod" else x
        assert_close(scan(x), accumulate(name, x, axis, reverse))


@pytest.mark.parametrize("target", TARGETS)
def test_a_long_row_is_shared_among_blocks_and_read_once(target):
    scan = ncd.jit("t -> t", target=target)(lambda x: x.cumsum("t"))
    x = np.random.default_rng(0).integers(-9, 9, 150_001, np.int32)
    assert_array_equal(scan(x), x.cumsum())
    (kernel,) = scan.explain(ncd.Spec((2**26,), ncd.f32)).data["kernels"]
    assert kernel["predicted"]["global_read_bytes"] < 1.05 * 2**28
    assert kernel["predicted"]["seconds"] < 1e-3


def test_narrow_types_are_summed_wide():
    flags, halves = normal(2, 700) > -1, np.full((2, 5000), 0.1, np.float16)
    scan = ncd.jit("m t -> m t")(lambda x: x.cumsum("t"))
    assert_array_equal(scan(flags), flags.cumsum(1))
    assert_close(scan(halves), halves.astype(np.float64).cumsum(1))
    late = normal(2, 700) > 2.5
    assert_array_equal(ncd.jit("m t -> m t")(lambda x: x.cummax("t"))(late), late.cumsum(1) > 0)


def test_infinities_and_nan():
    x = np.float32([[-np.inf, -np.inf, 1e30, 3, np.inf, 0], [-1e30, -200, 200, np.nan, 1, 2]])
    for name in ("cummax", "logcumsumexp"):
        with np.errstate(invalid="ignore"):
            wanted = accumulate(name, x, 1)
        found = ncd.jit("m t -> m t")(lambda x, name=name: getattr(x, name)("t"))(x)
        assert_allclose(found, wanted, rtol=1e-6)


@pytest.mark.parametrize("length", [100, 20_000])
def test_a_scan_fuses_with_what_is_around_it(length):
    @ncd.jit("m t -> m t")
    def nucleus(z):
        p = ncd.softmax(z, "t")
        return p.cumsum("t") - p

    z = normal(2, length)
    p = np.exp(z.astype(np.float64))
    p /= p.sum(1, keepdims=True)
    assert_close(nucleus(z), p.cumsum(1) - p)
    assert count_kernels(nucleus, ncd.Spec((4096, length), ncd.f32)) == 1


def test_a_mask_before_a_scan_is_not_skipped():
    @ncd.jit("t? k, n k, t? n -> t n")
    def run(x, w, mask):
        return ncd.where(mask, ncd.contract(x, w, "k"), 0.0).cumsum("t")

    x, w, mask = normal(300, 32), normal(48, 32), normal(300, 48) > 0
    assert_close(run(x, w, mask), np.where(mask, x.astype(float) @ w.T, 0).cumsum(0))


def test_readers_that_no_stream_can_hold():
    @ncd.jit("m t? -> m, m t, m t, m")
    def readers(x):
        y = x.cumsum("t")
        shifted = y.at(t=x.index("t") - 1)
        return y.max("t"), shifted, y.cumsum("t", reverse=True), y.at(t=x.size("t") - 1)

    x = normal(2, 1500)
    y = accumulate("cumsum", x, 1)
    wanted = y.max(1), y - x, accumulate("cumsum", y, 1, True), y[:, -1]
    for found, each in zip(readers(x), wanted, strict=True):
        assert_close(found, each)


@pytest.mark.parametrize("rows", [5, 20_000])
def test_the_first_decay_is_not_used(rows):
    run = ncd.jit("t? c?, t? c? -> t c", sizes={"c": rows})(lambda a, x: ncd.recur(a, x, "t"))
    a, x = np.tanh(normal(700, 5)), normal(700, 5, seed=1)
    a[0], a[300] = np.nan, 0
    assert_close(run(a, x), recur(a, x))


@pytest.mark.parametrize("length", [240, 70_000])
def test_factors_may_multiply_to_more_than_a_float_holds(length):
    a, x = np.ones((2, length), np.float32), np.zeros((2, length), np.float32)
    a[:, 20:220], x[:, 0] = [[2], [0.5]], [2.0**-100, 2.0**100]
    wanted = recur(a.T, x.T).T
    run = ncd.jit("m t, m t -> m t")(lambda a, x: ncd.recur(a, x, "t"))
    assert_array_equal(run(a, x), wanted)
    a[:, 0] = x[:, 0]
    assert_array_equal(ncd.jit("m t -> m t")(lambda a: a.cumprod("t"))(a), wanted)


def test_a_streamed_recurrence_from_a_matrix():
    @ncd.jit("b? t? c, b? t? c, c b? -> b t c", sizes={"b": 4096, "t": 4096})
    def run(a, x, start):
        return ncd.recur(a, x, "t", start=start)

    a, x, start = np.tanh(normal(2, 300, 40)), normal(2, 300, 40, seed=1), normal(40, 2)
    assert_close(run(a, x, start), np.stack(list(map(recur, a, x, start.T))))


@pytest.mark.parametrize("reverse", [False, True])
def test_the_gradients_of_a_recurrence(reverse):
    @ncd.jit("t?, t? c, c -> t c")
    def run(a, x, start):
        return ncd.recur(a, x, "t", start=start, reverse=reverse)

    a, x, start, dy = np.tanh(normal(600)), normal(600, 3), normal(3), normal(600, 3, seed=1)
    a[100] = 0
    h = recur(a[:, None], x, start)
    dx = recur(np.roll(a, -1)[::-1, None], dy[::-1])[::-1]
    da = (dx * np.vstack([start, h[:-1]])).sum(1)
    order = slice(None, None, -1 if reverse else 1)
    a, x, dy = (each[order].copy() for each in (a, x, dy))
    assert_close(run(a, x, start), h[order])
    wanted = da[order], dx[order], a[order][0] * dx[0]
    for found, each in zip(ncd.grad(run)(a, x, start, dy), wanted, strict=True):
        assert_close(found, each)


@pytest.mark.parametrize("name", UFUNCS)
def test_gradients_against_differences(name):
    x, dy, step = normal(12, dtype=np.float64), normal(12, seed=1, dtype=np.float64), 1e-6
    x[4] = 0
    nudges = step * np.eye(12)
    slopes = accumulate(name, x + nudges, 1) - accumulate(name, x - nudges, 1)
    found = ncd.grad(ncd.jit("t -> t")(lambda x: getattr(x, name)("t")))(x, dy)
    assert_close(found, slopes @ dy / (2 * step), 1e-7)


def test_the_gradient_of_a_log_sum_exp_of_equal_elements():
    x = np.zeros(4, np.float32)
    found = ncd.grad(ncd.jit("t -> t")(lambda x: x.logcumsumexp("t")))(x, x + 1)
    assert_close(found, accumulate("cumsum", 1 / np.arange(1, 5), 0, reverse=True))


@pytest.mark.parametrize("target", TARGETS)
def test_a_selective_scan_keeps_its_state_on_chip(target):
    @ncd.jit("t? c, t? c, c n, t? n, t? n -> t c", target=target, sms=1)
    def selective(x, step, a, into, out):
        state = ncd.recur(ncd.exp(step * a), step.astype(ncd.f32) * into * x, "t")
        return (state * out).sum("n").astype(x.dtype)

    half = {"dtype": np.float16}
    x, step, a = normal(90, 40, **half), abs(normal(90, 40, seed=1, **half)), -abs(normal(40, 16))
    into, out = normal(90, 16, **half), normal(90, 16, seed=1, **half)
    wide = step.astype(np.float64)[..., None]
    state = recur(np.exp(wide * a), wide * into[:, None] * x[..., None])
    assert_close(selective(x, step, a, into, out), (state * out[:, None]).sum(2), 1e-3)
    assert count_kernels(selective, x, step, a, into, out) == 1


def test_mistakes_are_located():
    with pytest.raises(ncd.Error, match=r"test_scans.py:\d+: there is no axis 'n'"):
        ncd.jit("t -> t")(lambda x: x.cumsum("n"))(normal(3))
    with pytest.raises(ncd.Error, match="the start of a scan along 't' cannot have that axis"):
        ncd.jit("t -> t")(lambda x: ncd.recur(0.5, x, "t", start=x))(normal(3))


@pytest.mark.parametrize(("target", "reverse"), [("sm_80", False), ("sm_90a", True)])
def test_a_large_recurrences_gradient_stores_few_states(target, reverse):
    @ncd.jit("b? t? d, b? t? e, b? t?, b? d e -> b t e", target=target)
    def layer(k, v, a, start):
        return ncd.recur(a, k * v, "t", start=start if reverse else None, reverse=reverse).sum("d")

    backward, order = ncd.grad(layer, "a"), -1 if reverse else 1
    for length in (5, 32, 37):
        rng = np.random.default_rng(length)
        k, v, dy = rng.standard_normal((3, 2, length, 64)).astype(np.float32)
        a, start = rng.uniform(-1.1, 1.1, (2, length)), rng.standard_normal((2, 64, 64))
        a[:, 3], a[:, 0] = 0, 0.5 if reverse else np.inf
        state, states, cotangent, wanted = start * reverse, {}, 0, np.empty_like(a)
        decays = np.where(np.isinf(a), 0, a)[..., None, None]
        for t in range(length)[::order]:
            states[t] = state
            state = decays[:, t] * state + k[:, t, :, None] * v[:, t, None]
        for t in range(length)[::-order]:
            cotangent = cotangent + dy[:, t, None]
            wanted[:, t] = (cotangent * states[t]).sum((1, 2))
            cotangent = cotangent * decays[:, t]
        arguments = k, v, a.astype(np.float32), start.astype(np.float32), dy
        assert_allclose(backward(*arguments), wanted, rtol=1e-4, atol=2e-3)
    shapes = [(8, 4096, 64), (8, 4096, 64), (8, 4096), (8, 64, 64), (8, 4096, 64)]
    plan = backward.explain(*(ncd.Spec(shape, np.float32) for shape in shapes)).data
    assert plan["workspace_bytes"] < 0.2 * 4 * 8 * 4096 * 64 * 64
