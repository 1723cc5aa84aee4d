"""Experts, offsets and masks that are arrays: the right answer from only the live work."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ncd

TARGETS = pytest.mark.parametrize("target", ["sm_80", "sm_90a"])


def integers(*shape, dtype=np.float16):
    """Whole numbers, whose products and sums are exact in any order."""
    return np.random.default_rng(shape).integers(-2, 3, shape).astype(dtype)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float16)


def close(got, exact):
    assert_allclose(got, exact, atol=6e-3 * np.nanmax(np.abs(exact)))


def draw_experts(shape, count):
    """Spread out and partly outside; and all equal."""
    yield np.random.default_rng(count).integers(-1, count + 1, shape).astype(np.int32)
    yield np.full(shape, count - 1, np.int32)


def one_hot(chosen, count):
    return (chosen[..., None] == np.arange(count)).astype(np.float32)


def mixture(x, w, chosen, share):
    return (ncd.contract(x, w.at(e=chosen), over="k").astype(x.dtype) * share).sum("c")


def is_grouped(function, *arguments):
    return "tile by 1" in str(function.explain(*arguments))


@TARGETS
@pytest.mark.parametrize("tokens", ["t", "t?"])
def test_tokens_are_grouped_by_expert(target, tokens):
    run = ncd.jit(f"{tokens} k, e n k, t c, t c -> t n", target=target)(mixture)
    x, w, share = integers(701, 128), integers(5, 136, 128), integers(701, 2)
    x[3, 7] = np.nan
    every = np.einsum("tk,enk->ten", x, w, dtype=np.float32)
    for chosen in draw_experts((701, 2), 5):
        exact = np.einsum("ten,tce,tc->tn", every, one_hot(chosen, 5), share)
        assert_array_equal(run(x, w, chosen, share), exact)
    assert is_grouped(run, x, w, chosen, share)
    assert tokens == "t?" or not is_grouped(run, x[:4], w, chosen[:4], share[:4])


@TARGETS
def test_gradients_of_experts(target):
    run = ncd.jit("t k, e n k, t c, t c -> t n", target=target)(mixture)
    gradients = ncd.grad(run, wrt="x w share")
    x, w, share, dy = (
        integers(701, 128),
        integers(5, 136, 128),
        integers(701, 2),
        integers(701, 136),
    )
    for chosen in draw_experts((701, 2), 5):
        hot = one_hot(chosen, 5)
        dx, dw, dshare = gradients(x, w, chosen, share, dy)
        weights = np.einsum("tce,tc->te", hot, share)
        close(dx, np.einsum("te,tn,enk->tk", weights, dy, w, optimize=True))
        close(dw, np.einsum("te,tn,tk->enk", weights, dy, x, optimize=True))
        close(dshare, np.einsum("tce,tk,enk,tn->tc", hot, x, w, dy, optimize=True))
    explained = gradients.explain(x, w, chosen, share, dy).data["kernels"]
    products = sum(kernel["predicted"]["tensor_flops"] for kernel in explained)
    assert 3 <= products / (2 * chosen.size * w[0].size) <= 9
    # One token's NaN stays with its own experts.
    chosen = np.random.default_rng(0).integers(0, 4, (701, 2)).astype(np.int32)
    chosen[9], x[9] = 4, np.nan
    dw = gradients(x, w, chosen, share, dy)[1]
    assert np.isfinite(dw[:4]).all() and np.isnan(dw[4]).all()


def test_the_gradient_of_a_plain_sum_of_experts_is_grouped():
    run = ncd.jit("t k, e n k, t c -> t n")(
        lambda x, w, chosen: ncd.contract(x, w.at(e=chosen), over="k").sum("c").astype(x.dtype)
    )
    x, w, dy = integers(701, 128), integers(5, 136, 128), integers(701, 136)
    chosen, gradient = next(draw_experts((701, 2), 5)), ncd.grad(run, wrt="w")
    exact = np.einsum("tce,tn,tk->enk", one_hot(chosen, 5), dy, x, optimize=True)
    close(gradient(x, w, chosen, dy), exact)
    kernels = gradient.explain(x, w, chosen, dy).data["kernels"]
    assert any(kernel["predicted"]["tensor_flops"] for kernel in kernels)


def test_two_layers_with_biases_share_a_sort():
    @ncd.jit("t k, e n k, e n, e k n, t -> t k")
    def layers(x, up, bias, down, chosen):
        hidden = ncd.contract(x, up.at(e=chosen), over="k") + bias.at(e=chosen)
        return ncd.contract(ncd.maximum(hidden, 0).astype(x.dtype), down.at(e=chosen), over="n")

    x, up, down = integers(1300, 64), integers(4, 256, 64), integers(4, 64, 256)
    bias, chosen = integers(4, 256, dtype=np.float32), next(draw_experts(1300, 4))
    hidden = np.maximum(np.einsum("tk,enk->ten", x, up, dtype=np.float32) + bias, 0)
    exact = np.einsum("te,ten,ekn->tk", one_hot(chosen, 4), hidden, down, optimize=True)
    assert_array_equal(layers(x, up, bias, down, chosen), exact)
    assert len(layers.explain(x, up, bias, down, chosen).data["kernels"]) <= 8


def grouped(x, w, offsets):
    t, e = x.index("t"), w.index("e")
    mine = (offsets.at(o=e) <= t) & (t < offsets.at(o=e + 1))
    return ncd.where(mine, ncd.contract(x, w, over="k"), 0.0).sum("e").astype(x.dtype)


@TARGETS
@pytest.mark.parametrize("offsets", [[0, 200, 200, 333, 600], [500, -7, 2**31 - 1, 90, 300]])
def test_offsets_in_any_order(target, offsets):
    run = ncd.jit("t k, e n k, o -> t n", target=target, sms=2)(grouped)
    x, w, dy, offsets = (
        integers(600, 576),
        integers(4, 640, 576),
        integers(600, 640),
        np.int32(offsets),
    )
    t = np.arange(600)[:, None]
    mine = ((offsets[:-1] <= t) & (t < offsets[1:])).astype(np.float32)
    close(run(x, w, offsets), np.einsum("te,tk,enk->tn", mine, x, w, optimize=True))
    gradients = ncd.grad(run, wrt="x w")
    dx, dw = gradients(x, w, offsets, dy)
    close(dx, np.einsum("te,tn,enk->tk", mine, dy, w, optimize=True))
    close(dw, np.einsum("te,tn,tk->enk", mine, dy, x, optimize=True))
    assert str(gradients.explain(x, w, offsets, dy)).count("skip the other steps") >= 2


def test_long_products_and_their_gradients_do_only_the_live_work():
    run = ncd.jit("t k, e n k, o -> t n")(grouped)
    x, dy = (ncd.Spec((16384, width), np.float16) for width in (2048, 4096))
    w, offsets = ncd.Spec((8, 4096, 2048), np.float16), np.int32(np.arange(9) ** 2 * 256 - 1)
    for function, rest in (run, []), (ncd.grad(run, wrt="x w"), [dy]):
        explanation = function.explain(x, w, offsets, *rest, examples={"offsets": offsets})
        for kernel in explanation.data["kernels"]:
            assert 1 <= kernel["predicted"]["tensor_flops"] / (2 * 16383 * 4096 * 2048) < 1.2


@pytest.mark.parametrize("count", [8, 64])
def test_a_crowded_expert_is_shared_among_blocks(count):
    gradient = ncd.grad(ncd.jit("t k, e n k, o -> t n")(grouped), wrt="w")
    x, w = ncd.Spec((65536, 512), np.float16), ncd.Spec((count, 512, 512), np.float16)

    def predict(offsets):
        offsets = offsets.astype(np.int32)
        kernels = gradient.explain(x, w, offsets, x, examples={"offsets": offsets}).data["kernels"]
        return sum(kernel["predicted"]["seconds"] for kernel in kernels)

    crowded = np.append(np.linspace(0, 32768, count), 65536)
    assert predict(crowded) < 2 * predict(np.linspace(0, 65536, count + 1))


def test_explain_counts_the_steps_of_an_example():
    run = ncd.jit("t k, e n k, o -> t n", pins={"t": 128, "n": 128})(grouped)
    x, w, offsets = integers(1024, 128), integers(4, 128, 128), np.int32([0, 256, 256, 300, 1024])

    def count_products(**examples):
        kernel = run.explain(x, w, offsets, examples=examples).data["kernels"][0]
        return kernel["predicted"]["tensor_flops"] / (2 * 128**3)

    assert count_products() == 8 * 4
    assert count_products(offsets=offsets) == 8 + 1
    assert count_products(offsets=[0] * 5) == 0
    for examples, message in [
        ({"offsets": [1, 2]}, "has 2 values, but the array has 5"),
        ({"x": [1]}, r"the integer arguments are \[offsets\]"),
        ({"offsets": [0.5] * 5}, "must hold integers"),
        ({"offsets": [2**40] * 5}, "which is no 'i32'"),
    ]:
        with pytest.raises(ncd.Error, match=message):
            count_products(**examples)


def attend(q, k, v, mask):
    s = ncd.contract(q, k, over="d") / 8
    s = s + mask if mask.dtype == q.dtype else ncd.where(mask, s, -np.inf)
    return ncd.contract(ncd.softmax(s, over="x").astype(v.dtype), v, over="x").astype(v.dtype)


def weigh(q, k, bias):
    s = q.astype(float) @ k.swapaxes(-1, -2) / 8 + bias
    with np.errstate(invalid="ignore"):
        e = np.exp(s - s.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def differentiate(q, k, v, mask, do):
    p = weigh(q, k, np.where(mask, 0, -np.inf))
    dp = do.astype(float) @ v.swapaxes(1, 2)
    ds = p * (dp - (p * dp).sum(-1, keepdims=True)) / 8
    return ds @ k, ds.swapaxes(1, 2) @ q, p.swapaxes(1, 2) @ do


def draw_masks(length):
    """A window with sinks; blocks and single positions at random; and everything."""
    q, x = np.arange(length)[:, None], np.arange(length)
    yield (x <= q) & ((q - x < 300) | (x < 4))
    random = np.random.default_rng(length)
    blocks = (random.random((5, 5)) < 0.4)[q // 256, x // 256]
    yield blocks | (random.random((length, length)) < 1e-5) | (x == 2 * q % length)
    yield np.ones((length, length), bool)


def heads(length):
    return [normal(2, length, 64, seed=seed) for seed in range(4)]


def is_summarised(function, *arguments):
    return "summary of the mask" in str(function.explain(*arguments))


@TARGETS
@pytest.mark.parametrize(("mark", "additive"), [("", False), ("?", False), ("", True)])
def test_dead_blocks_of_an_array_are_not_read(target, mark, additive):
    signature = f"h q{mark} d, h x{mark} d, h x e, q x -> h q e"
    run = ncd.jit(signature, target=target, sms=1)(attend)
    q, k, v, _ = heads(1100)
    for mask in draw_masks(1100):
        bias = np.where(mask, 0, -np.inf).astype(np.float16)
        if additive:
            bias[:100] += normal(100, 1100)
        given = bias if additive else mask
        close(run(q, k, v, given), weigh(q, k, bias) @ v)
    assert is_summarised(run, q, k, v, given)
    # Keys between live ones are skipped too, and a row with none is NaN.
    mask[:, 250:800] = mask[5] = False
    bias = np.where(mask, 0, -np.inf).astype(np.float16)
    exact = weigh(q, k, bias) @ v
    v[:, 500] = np.nan
    close(run(q, k, v, bias if additive else mask), exact)


@TARGETS
def test_gradients_under_an_array(target):
    signature = "h q d, h x d, h x e, q x -> h q e"
    run = ncd.jit(signature, target=target, sms=108, pins={"summary": 1})(attend)
    gradients = ncd.grad(run, wrt="q k v")
    q, k, v, do = heads(900)
    for mask in list(draw_masks(900))[:2]:
        exact = differentiate(q, k, v, mask, do)
        for got, each in zip(gradients(q, k, v, mask, do), exact, strict=True):
            close(got, each)
    assert str(gradients.explain(q, k, v, mask, do)).count("summary of the mask") >= 2


def test_a_summary_is_made_only_where_it_is_cheap():
    def spec(length, mask, dtype):
        return [ncd.Spec((32, length, 64), np.float16)] * 3 + [ncd.Spec(mask, dtype)]

    shared = ncd.jit("h q d, h x d, h x e, q x -> h q e")(attend)
    assert is_summarised(shared, *spec(4096, (4096, 4096), np.bool_))
    assert not is_summarised(shared, *spec(256, (256, 256), np.bool_))
    for length, wanted in (4096, 0), (1024, 1):
        pinned = ncd.jit("h q d, h x d, h x e, q x -> h q e", pins={"summary": wanted})(attend)
        assert is_summarised(pinned, *spec(length, (length, length), np.bool_)) == wanted
    biased = ncd.jit("h q d, h x d, h x e, h q x -> h q e")(attend)
    assert not is_summarised(biased, *spec(4096, (32, 4096, 4096), np.float16))


def test_one_bundle_of_experts_takes_any_number_of_tokens():
    run = ncd.jit("t? k, e n k, t c, t c -> t n")(mixture)
    w = integers(3, 32, 32)
    for tokens in (0, 1, 64):
        x, share, chosen = integers(tokens, 32), integers(tokens, 2), integers(tokens, 2, dtype=int)
        exact = np.einsum("tk,enk,tce,tc->tn", x, w, one_hot(chosen, 3), share)
        assert_array_equal(run(x, w, chosen, share), exact)
    assert is_grouped(run, x, w, chosen, share)


def test_quantised_experts_with_scales():
    @ncd.jit("b t k, e n k, e n, b t -> b t n")
    def run(x, w, scale, chosen):
        weights = (w.at(e=chosen).astype(x.dtype) * scale.at(e=chosen)).astype(x.dtype)
        return ncd.contract(x, weights, over="k")

    x, w, scale = integers(3, 500, 128), integers(6, 128, 128, dtype=np.int8), integers(6, 128)
    chosen = next(draw_experts((3, 500), 6))
    every = np.einsum("btk,enk->bten", x, w * scale[..., None], dtype=np.float32, optimize=True)
    exact = np.einsum("bten,bte->btn", every, one_hot(chosen, 6))
    assert_array_equal(run(x, w, scale, chosen), exact)
    assert is_grouped(run, x, w, scale, chosen)


@TARGETS
def test_padding_beside_a_causal_mask_at_any_length(target):
    @ncd.jit("h q? d, h x? d, h x e, h x -> h q e", target=target, pins={"summary": 1})
    def run(q, k, v, padding):
        s = ncd.where(padding, -np.inf, ncd.contract(q, k, over="d") / 8)
        s = ncd.where(s.index("x") <= s.index("q"), s, -np.inf)
        return ncd.contract(ncd.softmax(s, over="x").astype(v.dtype), v, over="x")

    for length in (1, 256, 700):
        q, k, v, _ = heads(length)
        x = np.arange(length)
        padding = np.stack([(x > 10) & (x < 530), x > 300])
        hidden = padding[:, None] | (x > x[:, None])
        close(run(q, k, v, padding), weigh(q, k, np.where(hidden, -np.inf, 0)) @ v)
    assert is_summarised(run, q, k, v, padding)


def test_layers_share_a_summary():
    @ncd.jit("h q d, h x d, h x e, h q d, h x d, h x e, q x -> h q e, h q e")
    def both(q, k, v, q2, k2, v2, mask):
        return attend(q, k, v, mask), attend(q2, k2, v2, mask)

    arrays = [ncd.Spec((32, 4096, 128), np.float16)] * 6 + [ncd.Spec((4096, 4096), np.bool_)]
    explanation = both.explain(*arrays)
    names = [kernel["name"] for kernel in explanation.data["kernels"]]
    assert sum(name.endswith("_blocks") for name in names) == 1
    assert "summary of the mask" in str(explanation)


@TARGETS
def test_gradients_of_packed_sequences_skip_other_sequences(target):
    @ncd.jit("h q d, h x d, h x e, o -> h q e", target=target, sms=1)
    def run(q, k, v, offsets):
        after = ncd.where(offsets <= q.index("q"), 1, 0).sum("o")
        x = k.index("x")
        return attend(q, k, v, (offsets.at(o=after - 1) <= x) & (x < offsets.at(o=after)))

    (q, k, v, do), offsets = heads(900), np.int32([0, 300, 300, 301, 640, 900])
    ids = np.searchsorted(offsets, np.arange(900), side="right")
    gradients = ncd.grad(run, wrt="q k v")
    exact = differentiate(q, k, v, ids[:, None] == ids, do)
    for got, each in zip(gradients(q, k, v, offsets, do), exact, strict=True):
        close(got, each)
    for kernel in gradients.explain(q, k, v, offsets, do).data["kernels"]:
        if kernel["predicted"]["tensor_flops"]:
            assert any("skip the other steps" in line for line in kernel["derivation"])


@pytest.mark.parametrize("signature", ["q d, q d, q e, q -> q e", "q? d, q? d, q? e, q? -> q e"])
def test_a_producer_is_told_the_bounds_that_were_scanned_for(signature):
    @ncd.jit(signature, target="sm_90a", sms=2, pins={"q": 128, "warps": 8})
    def attention(q, k, v, ids):
        return attend(q, k.rename(q="x"), v.rename(q="x"), ids == ids.rename(q="x"))

    q, k, v = heads(700)[:3]
    q, k, v = (each.reshape(-1, 700, each.shape[-1])[0] for each in (q, k, v))
    ids = np.searchsorted([1, 130, 131, 400], np.arange(700), side="right").astype(np.int32)
    close(attention(q, k, v, ids), weigh(q, k, np.where(ids[:, None] == ids, 0, -np.inf)) @ v)
    assert "cp.async.cg" not in attention.compile(q, k, v, ids).ptx
