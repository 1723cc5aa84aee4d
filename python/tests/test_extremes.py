"""Seeded rows of extreme values, on axes that fit on chip and on axes that must be streamed.

NCD_EXTREME_SEEDS=50 runs more seeds than the one of `make test`.
"""

import os

import ml_dtypes
import numpy as np
import pytest
from extremes import Traced, Unfused, draw, find_wrong

import ncd

SEEDS = range(int(os.environ.get("NCD_EXTREME_SEEDS", "1")))
BF16 = ml_dtypes.bfloat16
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def softmax(f, x):
    weights = f.exp(x - f.max(x))
    return weights / f.sum(weights)


def log_softmax(f, x):
    shifted = x - f.max(x)
    return shifted - f.log(f.sum(f.exp(shifted)))


def centre(f, x):
    return x - f.mean(x)


def square(x):
    return x * x


def normalise(f, x):
    return centre(f, x) / f.sqrt(f.mean(square(centre(f, x))) + 1e-5)


def guarded_log_sum_exp(f, x, _):
    top = f.where(abs(f.max(x)) == np.inf, 0.0, f.max(x))
    return f.log(f.sum(f.exp(x - top))) + top


def count_greatest(f, v):
    """Whether the maximum is found. How many tie with it depends on the last bits of sums."""
    return f.max(f.where(v == f.max(v), 1.0, 0.0))


PROGRAMS = {
    "scaled-softmax": lambda f, x, _: softmax(f, x * 0.7),
    "softmax-at-a-temperature": lambda f, x, y: softmax(f, x / f.max(abs(y))),
    "scale-after-shift": lambda f, x, _: f.sum(f.exp((x - f.max(x)) * 0.7)),
    "bias-after-shift": lambda f, x, y: f.sum(f.exp(x - f.max(x) + f.tanh(y))),
    "soft-minimum": lambda f, x, _: f.sum(f.exp(f.min(x) - x)),
    "log-sum-exp": guarded_log_sum_exp,
    "mass-of-log-softmax": lambda f, x, _: f.sum(f.exp(log_softmax(f, x))),
    "entropy": lambda f, x, _: f.sum(softmax(f, x) * log_softmax(f, x)),
    "soft-cross-entropy": lambda f, x, y: f.sum(abs(f.tanh(y)) * log_softmax(f, x)),
    "masked-mass": lambda f, x, y: f.sum(f.exp(centre(f, x)) * f.where(y > 0, 1.0, 0.0)),
    "between-the-extremes": lambda f, x, _: f.mean((f.max(x) - x) * (x - f.min(x))),
    "expectation": lambda f, x, y: f.sum(softmax(f, x) * y),
    "collision": lambda f, x, _: f.sum(square(softmax(f, x))),
    "about-the-mean": lambda f, x, y: f.sum(f.exp(centre(f, x)) * y),
    "weighted-mean": lambda f, x, y: f.sum(abs(x) / f.sum(abs(x)) * y),
    "variance": lambda f, x, _: f.mean(square(centre(f, x))),
    "spread-about-another-mean": lambda f, x, y: f.sum(square(y - f.mean(x))),
    "shortfall": lambda f, x, _: f.sum(square(f.max(x) - x)),
    "covariance": lambda f, x, y: f.sum(centre(f, x) * centre(f, y)),
    "skewness": lambda f, x, _: f.mean(square(centre(f, x)) * centre(f, x)),
    "layer-norm": lambda f, x, _: normalise(f, x),
    "norm-then-dot": lambda f, x, y: f.sum(normalise(f, x) * y),
    "residual": lambda f, x, y: f.sum(square(y - f.sum(x * y) / f.sum(x * x) * x)),
    "excess": lambda f, x, y: f.sum(y - f.sum(y) / f.sum(x) * x),
    "greatest-share": lambda f, x, _: f.max(x / f.sum(x)),
    "greatest-deviation": lambda f, x, y: f.max(x - f.mean(y)),
    "argmax-of-a-norm": lambda f, x, _: count_greatest(f, normalise(f, x) * 0.7 + 0.3),
    "argmax-of-shares": lambda f, x, _: count_greatest(f, x / f.sum(abs(x))),
    "angle-to-the-greatest": lambda f, x, _: f.sqrt(1 - square(x / f.max(abs(x)))),
    "difference-of-squares": lambda f, x, _: f.sqrt(x * x - abs(x) * abs(x)),
}


def check(got, program, arrays, random, floor=0):
    wrong, exact, judged = find_wrong(got, program, arrays, random, floor)
    assert judged > 0.2
    for row, column in np.argwhere(wrong):
        rows = " and ".join(np.array2string(x[row], threshold=4) for x in arrays)
        value = got.reshape(exact.shape)[row, column]
        pytest.fail(f"row {row} gives {value} for {exact[row, column]}, from {rows}")


@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.parametrize(("axis", "length"), [("n", 40), ("n?", 3001)], ids=["short", "long"])
def test_rows(name, axis, length):
    program = PROGRAMS[name]
    shape = program(Unfused(np.float32), *np.ones((2, 1, 2), np.float32)).shape
    signature = f"m {axis}, m {axis} -> m{' n' if shape[1] > 1 else ''}"
    compiled = ncd.jit(signature, sms=2)(lambda x, y: program(Traced, x, y))
    for seed in SEEDS:
        random = np.random.default_rng(seed)
        x, y = (draw(random, 96, length) for _ in range(2))
        # Near-perfect fits.
        y[::4] = 3 * x[::4] * (1 + random.standard_normal(x[::4].shape) * 1e-5)
        check(compiled(x, y), program, (x, y), random, floor=length * 2.0**-149)


@pytest.mark.parametrize("name", ["variance", "weighted-mean", "expectation", "log-sum-exp"])
def test_rows_that_blocks_share(name):
    program, random = PROGRAMS[name], np.random.default_rng(0)
    compiled = ncd.jit("m n?, m n? -> m", pins={"splits": 3})(lambda x, y: program(Traced, x, y))
    x, y = (draw(random, 96, 9000) for _ in range(2))
    check(compiled(x, y), program, (x, y), random, floor=9000 * 2.0**-149)


ELEMENTWISE = {
    "logistic": lambda f, a, _: f.exp(a) / (1 + f.exp(a)),
    "sigmoid": lambda f, a, _: 1 / (1 + f.exp(-a)),
    "two-way-softmax": lambda f, a, b: f.exp(a) / (f.exp(a) + f.exp(b)),
    "gate": lambda f, a, b: b / (1 + f.exp(-a)),
    "magnified-decay": lambda f, a, b: f.exp(a) * b,
    "ratio": lambda f, a, b: a / (abs(a) + abs(b)),
    "shifted-tanh": lambda f, a, b: (1 + f.tanh(a)) * f.tanh(b),
}


@pytest.mark.parametrize("name", ELEMENTWISE)
@pytest.mark.parametrize("dtype", [np.float16, BF16], ids=["f16", "bf16"])
def test_functions_under_a_cast(name, dtype):
    def program(f, a, b):
        return f.cast(ELEMENTWISE[name](f, a, b), dtype)

    sizes = [0, 1e-44, 1e-39, 2e-38, 1e-30, 1, 17, 43, 80, 87, 87.5, 88, 88.5, 90, 100]
    sizes += [1e9, 1e30, 9e37, 1.5e38, 3e38, np.inf]
    values = np.float32(sizes + [-size for size in sizes])
    a, b = (x.reshape(-1, 1) for x in np.meshgrid(values, values))
    got = ncd.jit("n, n -> n")(lambda a, b: program(Traced, a, b))(a[:, 0], b[:, 0])
    # Even a long double loses 1 + tanh(a) below this.
    floor = 1e-18 if name == "shifted-tanh" else 0
    check(got, program, (a, b), np.random.default_rng(0), floor)


def attend(q, k, v, scale, result):
    s = ncd.contract(q, k, over="d") * scale
    return ncd.contract(ncd.softmax(s, over="x").astype(v.dtype), v, over="x").astype(result)


def draw_attention(random, dtype, queries, keys):
    """Scores are one product each, so they are exact in any order. Values have extreme columns."""
    q, k = np.zeros((queries, 64), dtype), np.zeros((keys, 64), dtype)
    k[:, :8] = np.nan_to_num(draw(random, 8, keys, dtype).astype(np.float32)).T.clip(-6e4, 6e4)
    sizes = [0, 1e-3, 1, 1, 8, 88, 6e4] + ([1e9, 1e30] if dtype is BF16 else [])
    q[np.arange(queries), random.integers(8, size=queries)] = random.choice(sizes, queries)
    v = draw(random, 64, keys, dtype).astype(np.float32).T
    return q, k, np.nan_to_num(v, posinf=0, neginf=0).astype(dtype)


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("dtype", [np.float16, BF16], ids=["f16", "bf16"])
@pytest.mark.parametrize("splits", [1, 3])
def test_attention(target, dtype, splits):
    pins = {"q": 128, "x": 64, "warps": 8, "splits": splits}
    compiled = ncd.jit("q d, x? d, x? e -> q e", target=target, pins=pins)(attend)
    for seed in SEEDS:
        q, k, v = draw_attention(np.random.default_rng(seed), dtype, 128, 700)
        got = compiled(q, k, v, scale=0.125, result=dtype).astype(float)
        s = q.astype(float) @ k.astype(float).T / 8
        weights = np.exp(s - s.max(1, keepdims=True))
        weights /= weights.sum(1, keepdims=True)
        values = v.astype(float)
        # Each weight is rounded to `dtype`, beside a greatest one of about 1.
        limits = ml_dtypes.finfo(dtype)
        lost = max(float(limits.smallest_subnormal), 2.0**-100) * np.abs(values).sum(0)
        allowed = 2 * float(limits.eps) * (weights @ np.abs(values)) + lost + 2.0**-125
        allowed += float(limits.smallest_subnormal)
        error = np.abs(got - weights @ values)
        assert (error <= allowed).all(), np.argwhere(~(error <= allowed))[:5]


@pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("scale", [0.088, 1000.0])
def test_a_row_with_one_winner_gives_its_value(target, scale):
    random = np.random.default_rng(0)
    q, k, v = random.standard_normal((3, 128, 64)).astype(np.float16)
    compiled = ncd.jit("q d, x? d, x? e -> q e", target=target)(attend)
    got = compiled(k * 300, k, v, scale=scale, result=np.float32)
    np.testing.assert_allclose(got, v, rtol=2e-5)


@pytest.mark.parametrize("dtype", [np.float16, BF16], ids=["f16", "bf16"])
@pytest.mark.parametrize("splits", [1, 2])
def test_a_row_ignores_its_neighbours(dtype, splits):
    pins = {"q": 128, "x": 64, "warps": 8, "splits": splits}
    compiled = ncd.jit("q d, x d, x e -> q e", target="sm_90a", pins=pins)(attend)
    random = np.random.default_rng(0)
    q, k, v = (random.standard_normal((n, 64)).astype(dtype) for n in (128, 2048, 2048))
    q[::4] *= dtype(3)
    options = {"scale": 0.125, "result": dtype}
    assert "vote.sync.all" in compiled.compile(q, k, v, **options).ptx
    alone = compiled(q, k, v, **options)[::2]
    for loudness in (0, 20, 3000, np.nan):
        loud = q.copy()
        loud[1::2] *= dtype(loudness)
        np.testing.assert_array_equal(compiled(loud, k, v, **options)[::2], alone)


def test_a_split_row_ignores_its_neighbours_lengths():
    @ncd.jit("q d, x d, x e, q -> q e", pins={"x": 64, "splits": 3})
    def prefixes(q, k, v, length):
        s = ncd.contract(q, k, over="d")
        s = ncd.where(s.index("x") < length, s, -np.inf)
        return ncd.contract(ncd.softmax(s, over="x").astype(v.dtype), v, over="x")

    random = np.random.default_rng(0)
    q, k, v = (random.standard_normal((n, 16)).astype(np.float16) for n in (16, 1024, 1024))
    lengths = np.full(16, 400, np.int32)
    alone = prefixes(q, k, v, lengths)
    weights = np.exp(q.astype(float) @ k[:400].astype(float).T)
    np.testing.assert_allclose(alone, weights / weights.sum(1)[:, None] @ v[:400], atol=3e-3)
    lengths[1::2] = 1000
    np.testing.assert_array_equal(prefixes(q, k, v, lengths)[::2], alone[::2])


@pytest.mark.parametrize("dtype", [BF16, np.float32], ids=["bf16", "f32"])
@pytest.mark.parametrize("splits", [1, 3])
def test_a_weighted_mean_as_a_contraction(dtype, splits):
    @ncd.jit("q x?, x? e -> q e", pins={"splits": splits})
    def mean(w, v):
        return ncd.contract((w / w.sum("x")).astype(v.dtype), v, over="x")

    random = np.random.default_rng(0)
    w = np.abs(np.nan_to_num(draw(random, 64, 700), nan=1, posinf=1, neginf=1)).clip(0, 1e35)
    v = np.nan_to_num(draw(random, 32, 700).T, posinf=0, neginf=0).astype(dtype)
    assert "another pass" not in str(mean.explain(w, v))
    shares, values = w / w.sum(1, float, keepdims=True), v.astype(float)
    allowed = max(float(ml_dtypes.finfo(dtype).eps), 2e-5) * (shares @ np.abs(values))
    allowed += 2.0**-100 * np.abs(values).max(0) + 2.0**-125
    assert (np.abs(mean(w, v) - shares @ values) <= allowed).all()


def test_a_sum_that_is_compared_is_computed_once():
    @ncd.jit("m n? d, n? d -> m, n")
    def winners(x, w):
        v = (x * w).sum("d")
        return tuple(ncd.where(v == v.max(axis), 1.0, 0.0).sum(axis) for axis in "nm")

    random = np.random.default_rng(0)
    x, w = (random.standard_normal(s).astype(np.float32) for s in [(9, 700, 100), (700, 100)])
    for count in winners(x, w):
        np.testing.assert_array_equal(count, 1)


@pytest.mark.parametrize("axis", ["n", "n?"])
def test_the_gradient_of_a_maximum_is_not_lost(axis):
    peak = ncd.jit(f"m {axis}, m {axis} -> m")(
        lambda x, y: (normalise(Traced, x) * 0.7 + 0.3 + y).max("n")
    )
    x = np.random.default_rng(0).standard_normal((32, 700)).astype(np.float32) * 3 + 1
    dy = ncd.grad(peak, wrt="y")(x, np.zeros_like(x), np.ones(32, np.float32))
    np.testing.assert_array_equal(dy, x == x.max(1, keepdims=True))


def test_a_quotient_that_is_rounded_or_compared_is_exact():
    @ncd.jit("m n, m -> m n, m n")
    def steps(x, s):
        return (x / s + 0).astype(ncd.i32), x / s >= 3

    s = np.arange(1, 513, dtype=np.float32)
    whole, reaches = steps(np.repeat(3 * s[:, None], 64, 1), s)
    assert (whole == 3).all() and reaches.all()


def test_scales_leave_a_contraction_without_overflow():
    @ncd.jit("q d, x d -> q x")
    def scores(q, k):
        return ncd.contract(q.astype(ncd.f32) * 0.3, k.astype(ncd.f32) * 0.3, over="d")

    q = np.full((64, 16), 1e19, BF16)
    assert ".bf16.bf16" in scores.compile(q, q).ptx
    np.testing.assert_allclose(scores(q, q), 16 * (0.3 * float(q[0, 0])) ** 2, rtol=1e-5)


def test_a_scale_stays_on_the_operand_that_can_bear_it():
    @ncd.jit("q d, x d -> q x")
    def scores(q, k):
        return ncd.contract(q.astype(ncd.f32), k.astype(ncd.f32) * 1e-12, over="d")

    q, k = np.full((64, 16), 1e-30, BF16), np.full((64, 16), 1e30, BF16)
    np.testing.assert_allclose(scores(q, k), 16e-12, rtol=1e-2)


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float16, BF16], ids=["f16", "bf16"])
def test_a_mask_after_the_exponential_may_hide_the_greatest_score(dtype):
    @ncd.jit("q d, x? d, x? e, x? -> q e")
    def masked(q, k, v, keep):
        s = ncd.contract(q, k, over="d")
        e = ncd.exp(s - s.max("x")) * keep.astype(ncd.f32)
        return ncd.contract((e / e.sum("x")).astype(v.dtype), v, over="x")

    q, k = np.ones((16, 16), dtype), np.zeros((300, 16), dtype)
    k[7, 0] = 80
    v, keep = normal(300, 16, dtype=dtype), np.arange(300) != 7
    wanted = v[keep].astype(float).mean(0)
    np.testing.assert_allclose(masked(q, k, v, keep), np.tile(wanted, (16, 1)), atol=2e-3)


def test_a_certain_winner_has_probability_one():
    @ncd.jit("q d, x? d -> q, q")
    def winner(q, k):
        s = ncd.contract(q, k, over="d")
        return ncd.softmax(s, over="x").max("x"), ncd.log(ncd.exp(s - s.max("x")).sum("x"))

    k = normal(700, 64, dtype=np.float16)
    probability, loss = winner(k[:64] * 2, k)
    np.testing.assert_array_equal(probability, 1)
    np.testing.assert_array_equal(loss, 0)


def test_headroom_does_not_overflow_a_large_result():
    @ncd.jit("q x?, x? e -> q e")
    def tilted(x, v):
        return ncd.contract(ncd.exp(x - x.mean("x")), v, over="x")

    x, v = normal(16, 3000), normal(3000, 16)
    x[:, 5] = 82
    weights = np.exp(x.astype(float) - x.mean(1, float, keepdims=True))
    np.testing.assert_allclose(tilted(x, v), weights @ v, rtol=1e-4)


def test_an_outlier_leaves_an_fp8_operand_its_range():
    @ncd.jit("m k?, k? n -> m n")
    def project(x, w):
        return ncd.contract((x * ncd.rsqrt((x * x).mean("k"))).astype(w.dtype), w, over="k")

    fp8 = ml_dtypes.float8_e4m3fn
    x, w = normal(16, 4096), normal(4096, 16, dtype=fp8)
    x[:, 0], w[0] = 1000, 0
    rounded = (x / np.sqrt((x * x).mean(1, keepdims=True))).astype(fp8)
    np.testing.assert_allclose(project(x, w), rounded.astype(float) @ w.astype(float), atol=0.05)


def test_a_difference_from_the_maximum_reaches_zero():
    @ncd.jit("m n? ->")
    def hits(x):
        v = normalise(Traced, x)
        return ncd.where(v - v.max("m n") == 0, 1.0, 0.0).sum("m n")

    for length in range(5000, 5012):
        assert hits(normal(6, length) * 3 + 1) == 1


def test_a_sum_of_whole_quotients_is_whole():
    count = ncd.jit("m n, m -> m")(lambda x, s: (x / s).sum("n").astype(ncd.i32))
    s = np.arange(1, 513, dtype=np.float32)
    np.testing.assert_array_equal(count(np.repeat(s[:, None], 64, 1), s), 64)


def test_a_labels_logit_is_the_one_in_its_row():
    @ncd.jit("m k, n k, m -> m")
    def loss(x, w, label):
        logits = ncd.contract(x, w, "k")
        shifted = logits - logits.max("n")
        return (ncd.log(ncd.exp(shifted).sum("n")) - shifted).at(n=label)

    w = np.random.default_rng(0).standard_normal((3000, 96)).astype(np.float32)
    label = np.arange(64) * 40
    x = 3 * w[label]
    label[-2:] = -1, 2**32 + label[-1]
    np.testing.assert_array_equal(loss(x, w, label), 0)
