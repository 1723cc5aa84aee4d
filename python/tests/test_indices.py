"""Positions, sizes and counts past 32 bits, and long chains of arithmetic on indices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ncd


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def lengths(*shape):
    """An array without elements, which lends only its lengths."""
    return np.zeros((*shape, 0), np.int8)


def test_a_product_of_sizes():
    count = ncd.jit("a? b? c ->")(lambda x: x.size("a") * x.size("b"))
    assert count(lengths(46400, 46400)) == 46400**2
    assert count(lengths(2**33, 5)) == 5 * 2**33


def test_a_mean_divides_by_the_whole_count():
    text = str(ncd.jit("a? b? ->")(lambda x: x.mean("a b")).trace(normal(2, 2)))
    assert "i32" not in text
    big = np.full(5, 2**30, np.int32)
    assert ncd.jit("n ->")(lambda x: x.mean("n"))(big) == 2**30


def test_the_last_positions_of_a_long_axis():
    @ncd.jit("n? c -> i, i, i")
    def last(x):
        at = x.size("n") - 40 + ncd.arange("i", 40)
        positions = x.index("n").at(n=at)
        return positions, positions.astype(ncd.f32), (-abs(5 - positions)).astype(ncd.f32)

    for size in (40, 2**24 + 21, 2**31 + 20, 2**40):
        exact = np.arange(size - 40, size)
        expected = exact, exact.astype(np.float32), (-abs(5 - exact)).astype(np.float32)
        for got, wanted in zip(last(lengths(size)), expected, strict=True):
            assert_array_equal(got, wanted)


def test_positions_round_to_the_nearest_float():
    @ncd.jit("m n?, s? c -> m n, m n")
    def shifted(x, start):
        gap = x.index("n") + start.size("s") - x.index("m") * 3
        return gap.astype(ncd.f32), (-abs(gap)).astype(ncd.f32)

    for start in (0, 2**24 - 100, 2**31 - 100, 2**39 + 2**15 - 100):
        gap = np.arange(300) + start - np.arange(40)[:, None] * 3
        plain, negative = shifted(normal(40, 300), lengths(start))
        assert_array_equal(plain, gap.astype(np.float32))
        assert_array_equal(negative, (-abs(gap)).astype(np.float32))


def test_axes_past_the_limit_are_refused():
    with pytest.raises(ncd.Error, match="has an axis past the limit of 1099511627776"):
        ncd.jit("n? c ->")(lambda x: x.size("n"))(lengths(2**40 + 1))
    merged = ncd.jit("a? b? c ->")(lambda x: x.merge("a b", "m").size("m"))
    assert merged(lengths(2**20, 2**20)) == 2**40
    with pytest.raises(ncd.Error, match=r"axis 'm' needs .* <= 2\^40"):
        merged(lengths(2**20, 2**20 + 1))


@pytest.mark.parametrize(
    ("compute", "dtype"),
    [
        (lambda i, where: i * i + 7, np.int32),
        (lambda i, where: i * i * i * 46400, np.int64),
        (lambda i, where: (i * 1103515245 + 12345) % 1000, np.int64),
        (lambda i, where: abs(-(2**31) + i), np.int64),
        (lambda i, where: where(i % 2 == 0, i, 2**40) // 3, np.int64),
        (lambda i, where: where(i < 2**35, i, -1), np.int32),
    ],
)
def test_static_positions_are_as_wide_as_they_need(compute, dtype):
    got = ncd.jit("n -> n")(lambda x: compute(x.index("n"), ncd.where))(normal(300))
    assert_array_equal(got, compute(np.arange(300), np.where))
    assert got.dtype == dtype


def test_sums_of_positions_and_of_narrow_integers():
    x = np.full(70000, 2**15 - 1, np.int16)
    positions, values = ncd.jit("n -> ,")(lambda x: (x.index("n").sum("n"), x.sum("n")))(x)
    assert (positions, values) == (np.arange(70000).sum(), x.sum())
    for signature, dtype in [("n ->", np.int32), ("n? ->", np.int64)]:
        count = ncd.jit(signature)(lambda x: (x > 0).sum("n"))(x)
        assert (count, count.dtype) == (70000, dtype)


def test_a_hash_of_positions_wraps_at_64_bits():
    def scatter(i):
        return (i * 6364136223846793005 + 1) % 97

    x = normal(97)
    got = ncd.jit("n -> n")(lambda x: x.at(n=scatter(x.index("n"))))(x)
    assert_array_equal(got, x[scatter(np.arange(97))])


def test_a_mask_in_i32_wraps_where_its_axis_is_long():
    """Only the first steps are live, until the product wraps around at 2048."""

    @ncd.jit("m n? -> m", sms=1, pins={"n": 256})
    def masked(x):
        return ncd.where(x.index("n").astype(ncd.i32) * 2**20 < 100 * 2**20, x, 0).sum("n")

    assert "skip the other steps" in str(masked.explain(normal(3, 9)))
    for size in (2000, 2048, 2049, 5000):
        live = np.arange(size, dtype=np.int32) * np.int32(2**20) < 100 * 2**20
        assert_array_equal(masked(np.ones((3, size), np.float32)), live.sum())


@pytest.mark.parametrize("dtype", [ncd.i32, ncd.i64])
def test_a_window_on_dynamic_axes_skips_its_dead_steps(dtype):
    @ncd.jit("q? d, x? d -> q d", sms=1)
    def window(q, k):
        s = ncd.contract(q, k, over="d")
        gap = s.index("q").astype(dtype) - s.index("x").astype(dtype)
        s = ncd.where((gap >= 0) & (gap < 40), s - abs(gap) / 8, -np.inf)
        return ncd.contract(ncd.softmax(s, over="x").astype(k.dtype), k, over="x")

    q = normal(300, 16, dtype=np.float16) / 2
    assert "leaves x from first(q) - 39 to last(q) + 1" in str(window.explain(q, q))
    gap = np.subtract.outer(np.arange(300), np.arange(300))
    w = np.exp(q.astype(float) @ q.T - gap / 8) * ((gap >= 0) & (gap < 40))
    assert_allclose(window(q, q), w / w.sum(1, keepdims=True) @ q, atol=3e-3)


def test_a_mask_of_large_timestamps():
    @ncd.jit("q d, x d, q, x -> q d", sms=1)
    def earlier(q, k, now, then):
        s = ncd.where(then < now, ncd.contract(q, k, over="d"), 0)
        return ncd.contract(s.astype(k.dtype), k, over="x")

    q, k = np.ones((64, 16), np.float16), np.ones((512, 16), np.float16)
    for start in (0, 1_700_000_000 * 10**9, -(2**63), 2**63 - 600):
        now, then = start + np.arange(64) * 5, start + np.arange(512)
        assert_array_equal(earlier(q, k, now, then)[:, 0], 16 * 5 * np.arange(64))


def remainders(i, library, count):
    for modulus in range(997, 997 - count, -1):
        i = (i * 3 + 1) % modulus
    return i


def quotients(i, library, count):
    for step in range(count):
        i = (i * (11 + step) + 3) // (10 + step) - 1
    return i


def digits(i, library, count):
    for step in range(count):
        radix = (10, 8, 25)[step % 3]
        i = i % radix * (1000 // radix) + i // radix
    return i


def clamps(i, library, count):
    for step in range(count):
        i = library.minimum(library.maximum(i + i - 300, step), 999 - i)
    return i


def squares(i, library, count):
    for _ in range(count):
        i = (i * i + i) % 991
    return i


CHAINS = [remainders, quotients, digits, clamps, squares]


@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize(("axis", "count"), [("n", 25), ("n?", 25), ("n", 80)])
def test_a_chain_as_an_index_and_as_a_mask(chain, axis, count):
    @ncd.jit(f"{axis} -> n,")
    def shuffle(x):
        at = chain(x.index("n"), ncd, count)
        return x.at(n=at, fill=-1), ncd.where(at < 500, x, 0).sum("n")

    x, at = normal(1000), chain(np.arange(1000), np, count)
    moved, total = shuffle(x)
    assert_array_equal(moved, np.where((at >= 0) & (at < 1000), x[at % 1000], -1))
    assert_allclose(total, x[at < 500].sum(), atol=1e-3)


@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize("axis", ["n", "n?"])
def test_the_gradient_of_a_chain(chain, axis):
    shuffle = ncd.jit(f"{axis} -> n")(lambda x: x.at(n=chain(x.index("n"), ncd, 25)))
    x, at = normal(1000), chain(np.arange(1000), np, 25)
    inside = (at >= 0) & (at < 1000)
    assert_allclose(ncd.grad(shuffle)(x, x), np.bincount(at[inside], x[inside], 1000), atol=1e-4)


@pytest.mark.parametrize("count", [3, 25])
def test_the_gradient_of_remainders_by_a_size(count):
    def stride(i, size):
        for step in range(count):
            i = (i * 3 + step) % size
        return i

    shuffle = ncd.jit("n? -> n")(lambda x: x.at(n=stride(x.index("n"), x.size("n"))))
    x = normal(360)
    expected = np.bincount(stride(np.arange(360), 360), x, 360)
    assert_allclose(ncd.grad(shuffle)(x, x), expected, atol=1e-4)


def test_the_gradient_of_many_transpositions():
    widths = [3, 4, 5, 2, 6] * 5

    @ncd.jit("n -> n")
    def shuffle(x):
        for width in widths:
            x = x.split("n", a=60 // width, b=width).merge("b a", "n")
        return x

    x = moved = normal(60)
    for width in widths:
        moved = moved.reshape(-1, width).T.ravel()
    assert_array_equal(shuffle(x), moved)
    assert_array_equal(ncd.grad(shuffle)(x, moved), x)


def test_a_chain_of_products_of_sums():
    def stretch(i, size):
        for step in range(25):
            i = (i + 1) * (size // (352 + step) + 1)
        return i - 25

    moved = ncd.jit("n? -> n")(lambda x: x.at(n=stretch(x.index("n"), x.size("n"))))
    for size in (100, 354):
        x, at = normal(size), stretch(np.arange(size), size)
        assert_array_equal(moved(x), np.where((at >= 0) & (at < size), x[at % size], 0))


def test_nested_views_and_gathers():
    @ncd.jit("n, n -> n")
    def walk(x, links):
        for step in range(30):
            i = x.index("n")
            x = x.at(n=(3 * i + 1) % (200 - step)) if step % 3 else x.at(n=links.at(n=links))
        return x

    x, links = normal(200), np.random.default_rng(0).permutation(200)
    expected, i = x, np.arange(200)
    for step in range(30):
        expected = expected[(3 * i + 1) % (200 - step) if step % 3 else links[links]]
    assert_array_equal(walk(x, links), expected)


def test_a_chain_of_sizes():
    def shrink(size):
        for modulus in range(997, 972, -1):
            size = (size * 3 + 1) % modulus
        return size

    first = ncd.jit("n? -> i")(lambda x: x.at(n=ncd.arange("i", shrink(x.size("n")))))
    assert_array_equal(first(normal(1000)), normal(1000)[: shrink(1000)])


@pytest.mark.parametrize(
    ("count", "wanted"),
    [
        (lambda at, flags: (at * flags).sum("n"), lambda i: i.sum()),
        (lambda at, flags: ncd.contract(at, flags, "n"), lambda i: i.sum()),
        (lambda at, _: ncd.contract(at, at, "n"), lambda i: i @ i),
        (lambda at, _: (at ^ 1).sum("n"), lambda i: (i ^ 1).sum()),
        (lambda at, _: ((at & 0xFFFF) * 100000).max("n"), lambda _: 0xFFFF * 100000),
        (lambda at, _: at.transpose("n").sum("n"), lambda i: i.sum()),
        (lambda at, _: ncd.concat([at, at], "n", "m").sum("m"), lambda i: 2 * i.sum()),
        (lambda _, flags: (flags * 40000).sum("n"), lambda i: 40000 * len(i)),
    ],
)
def test_counts_widen_in_any_spelling(count, wanted):
    total = ncd.jit("n ->")(lambda x: count(x.index("n"), x == 0))
    assert total(np.zeros(70000, np.float32)) == wanted(np.arange(70000))


def test_shifts_of_positions_widen():
    @ncd.jit("n -> n, n")
    def shifted(x):
        return x.index("n") << 16, (x.index("n") >> 1) * 2**17

    positions = np.arange(50257)
    left, right = shifted(np.zeros(50257, np.int8))
    np.testing.assert_array_equal(left, positions << 16)
    np.testing.assert_array_equal(right, (positions >> 1) * 2**17)
