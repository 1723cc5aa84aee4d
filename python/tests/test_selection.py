"""Top-k, argmax and argmin against a stable sort."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ncd

TARGETS = pytest.mark.parametrize("target", ["sm_80", "sm_90a"])


def draw_rows(length, dtype):
    """Many ties; all equal; ascending; and the type's extremes."""
    random = np.random.default_rng(length)
    rows = [random.integers(-60, 60, length), np.full(length, 3), np.arange(length) // 7]
    if dtype is np.bool_:
        return np.array(rows) > 50
    if np.issubdtype(dtype, np.integer):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        odd = [random.choice([low, high, 0, -1], length), np.full(length, low)]
        return np.array([*rows, *odd, np.full(length, high)]).astype(dtype)
    rare = np.where(random.random(length) < 3 / max(length, 6), -np.nan, rows[0])
    odd = [random.choice([0.0, -0.0], length), random.choice([np.inf, -np.inf, np.nan], length)]
    return np.array([*rows, *odd, rare, np.full(length, -np.inf)]).astype(dtype)


def select(x, k, least):
    if x.dtype.kind in "ib":
        keys = [x if least else ~x]
    else:
        wide = x.astype(float)
        keys = [np.where(wide == wide, wide if least else -wide, 0), wide == wide]
    places = np.lexsort(keys)[:, :k]
    missing = ((0, 0), (0, k - places.shape[1]))
    values = np.pad(np.take_along_axis(x, places, 1), missing)
    return values, np.pad(places, missing, constant_values=-1)


def check(function, x, k, least=False):
    (values, places), expected = function(x), select(x, k, least)
    assert_array_equal(places, expected[1])
    assert values.dtype == x.dtype
    if x.dtype.kind not in "ib":
        values, expected = values.astype(float), [expected[0].astype(float)]
        assert_array_equal(np.signbit(values)[values == 0], np.signbit(expected[0])[values == 0])
    assert_array_equal(values, expected[0])


def top(k, least=False, axes="m n", **options):
    jit = ncd.jit(f"{axes} -> m k, m k", **options)
    return jit(lambda x: ncd.top_k(x, k, "n", "k", least=least))


@pytest.mark.parametrize(
    ("k", "length", "dtype", "least", "target"),
    [
        (1, 5001, np.float32, False, "sm_90a"),
        (1, 5001, np.float64, True, "sm_80"),
        (2, 8, np.float16, True, "sm_80"),
        (3, 2, np.int32, True, "sm_90a"),
        (3, 33, np.bool_, False, "sm_80"),
        (4, 100, np.int64, False, "sm_90a"),
        (8, 256, ml_dtypes.bfloat16, False, "sm_90a"),
        (12, 1, np.float32, False, "sm_80"),
        (20, 17, np.float32, True, "sm_90a"),
        (20, 70, np.int8, False, "sm_80"),
        (20, 70, np.float64, False, "sm_80"),
        (10, 3001, np.float32, False, "sm_80"),
        (10, 3001, np.float16, True, "sm_90a"),
        (10, 3001, np.int64, True, "sm_90a"),
        (10, 3001, ml_dtypes.float8_e5m2, False, "sm_90a"),
        (5, 70_001, ml_dtypes.bfloat16, False, "sm_80"),
        (0, 5, np.float32, False, "sm_80"),
        (2, 0, np.float32, False, "sm_80"),
    ],
)
def test_order(k, length, dtype, least, target):
    check(top(k, least, target=target), draw_rows(length, dtype), k, least)


@pytest.mark.parametrize(
    ("k", "dtype", "target"),
    [(1, np.float32, "sm_80"), (2, np.float16, "sm_90a"), (12, np.float32, "sm_90a")],
)
def test_dynamic_axes(k, dtype, target):
    function = top(k, axes="m? n?", target=target)
    for length in (0, 1, 7, 5003):
        check(function, draw_rows(length, dtype), k)
    check(function, np.zeros((0, 9), dtype), k)


@TARGETS
def test_argmax_and_argmin(target):
    @ncd.jit("a b c -> a c, a b, b", target=target)
    def find(x):
        return x.argmax("b"), x.argmin("c"), x.argmax("a c")

    x = np.random.default_rng(0).integers(0, 9, (5, 37, 11)).astype(np.float32)
    x[1, 3:5, 2:4] = np.nan
    expected = x.argmax(1), x.argmin(2), x.transpose(1, 0, 2).reshape(37, -1).argmax(1)
    for found, wanted in zip(find(x), expected, strict=True):
        assert_array_equal(found, wanted)


def test_a_leading_axis_that_keeps_its_name():
    x = draw_rows(2000, np.float32)
    function = ncd.jit("n m -> m n, m n")(lambda x: ncd.top_k(x, 9, "n", "n"))
    check(lambda x: function(np.ascontiguousarray(x.T)), x, 9)


def route(tokens, gates):
    scores, experts = ncd.top_k(ncd.contract(tokens, gates, over="d"), 2, "e", "c")
    return ncd.softmax(scores, "c"), experts


@TARGETS
def test_routing_is_one_kernel(target):
    function = ncd.jit("t d, e d -> t c, t c", target=target)(route)
    random = np.random.default_rng(0)
    tokens, gates = (random.integers(-2, 3, (n, 64)).astype(np.float16) for n in (300, 16))
    scores, experts = select(tokens.astype(float) @ gates.T, 2, False)
    shares, chosen = function(tokens, gates)
    assert_array_equal(chosen, experts)
    assert_allclose(shares[:, 0], 1 / (1 + np.exp(scores[:, 1] - scores[:, 0])), rtol=1e-5)
    specs = ncd.Spec((16384, 4096), ncd.f16), ncd.Spec((64, 4096), ncd.f16)
    assert len(function.explain(*specs).data["kernels"]) == 1


def test_greedy_sampling_stores_no_scores():
    @ncd.jit("t d, v d -> t")
    def greedy(hidden, words):
        return ncd.contract(hidden, words, over="d").argmax("v")

    random = np.random.default_rng(0)
    hidden, words = (random.integers(-2, 3, (n, 64)).astype(np.float16) for n in (5, 9001))
    assert_array_equal(greedy(hidden, words), (hidden.astype(float) @ words.T).argmax(1))
    specs = ncd.Spec((256, 4096), ncd.f16), ncd.Spec((128256, 4096), ncd.f16)
    last = greedy.explain(*specs).data["kernels"][-1]
    assert last["predicted"]["global_read_bytes"] < 256 * 128256 / 8


@pytest.mark.parametrize(("k", "length"), [(2, 16), (10, 3001)])
def test_the_gradient_goes_to_the_chosen(k, length):
    x = draw_rows(length, np.float32)[:3]
    cotangent = np.arange(1, 3 * k + 1, dtype=np.float32).reshape(3, k)
    expected = np.zeros_like(x)
    np.put_along_axis(expected, select(x, k, False)[1], cotangent, 1)
    values = ncd.jit("m n -> m k")(lambda x: ncd.top_k(x, k, "n", "k")[0])
    assert_array_equal(ncd.grad(values)(x, cotangent), expected)


def test_the_gradient_of_a_few_among_many_needs_no_sort():
    _, backward = ncd.vjp(ncd.jit("m n -> m k")(lambda x: ncd.top_k(x, 50, "n", "k")[0]))
    assert len(backward.explain(ncd.Spec((256, 128256), ncd.f32)).data["kernels"]) == 1


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x: ncd.top_k(x, -1, "n", "k"), "known when tracing"),
        (lambda x: ncd.top_k(x, 2.0, "n", "k"), "known when tracing"),
        (lambda x: ncd.top_k(x, x.size("n"), "n", "k"), "known when tracing"),
        (lambda x: ncd.top_k(x, 2, "z", "k"), "no axis 'z'"),
        (lambda x: ncd.top_k(x, 2, "n", "m"), "already has an axis 'm'"),
        (lambda x: ncd.top_k(np.ones(3), 2, "n", "k"), "named axes"),
        (lambda x: x.argmax(""), "one or more different axes"),
        (lambda x: x.argmin("n n"), "one or more different axes"),
    ],
)
def test_mistakes(body, message):
    with pytest.raises(ncd.Error, match=rf"test_selection.py:\d+: .*{message}"):
        ncd.jit("m n? -> m")(body).trace(np.ones((2, 3), np.float32))
