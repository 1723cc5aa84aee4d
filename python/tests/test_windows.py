"""Convolutions and other loads that are no plain box. Small integers keep the sums exact."""

import functools
import re
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ncd

TARGETS = pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
IM2COL, GATHER = ".im2col", "cp.async.mbarrier.arrive"
NARROW = r"ld\.global\S*16\s"
WARPGROUPS = {"warps": 8, "stages": 3, "splits": 1}


def integers(*shape):
    return np.random.default_rng(shape).integers(-2, 3, shape).astype(np.float16)


def specs(arrays):
    return [ncd.Spec(shape, ncd.f16) for shape in arrays]


class Layer(NamedTuple):
    """`signature` has the axes b, y and z of the images, r and s of the taps, and channels."""

    signature: str
    sizes: dict
    stride: int = 1
    dilation: int = 1
    padding: int = 1

    def axes(self):
        return [part.replace("?", "").split() for part in re.split(",|->", self.signature)]

    def places(self, along, taps):
        reach = self.dilation * (self.sizes[taps] - 1) + 1
        return (self.sizes[along] + 2 * self.padding - reach) // self.stride + 1

    def shapes(self):
        sizes = self.sizes | {"i": self.places("y", "r"), "j": self.places("z", "s")}
        return [tuple(sizes[axis] for axis in axes) for axes in self.axes()]

    def jit(self, **options):
        _, weights, result = self.axes()

        def slide(place, along, taps):
            at = ncd.arange(place, self.places(along, taps)) * self.stride - self.padding
            return at + ncd.arange(taps, self.sizes[taps]) * self.dilation

        def convolve(x, w):
            windows = x.at(y=slide("i", "y", "r"), z=slide("j", "z", "s"))
            over = [axis for axis in weights if axis not in result]
            return ncd.contract(windows, w, over).astype(x.dtype)

        return ncd.jit(self.signature, **options)(convolve)

    def answers(self, x, w, dy):
        """The result and both gradients, from a matrix of ones for each direction."""

        def ones(along, taps):
            at, place, tap = np.ogrid[
                : self.sizes[along], : self.places(along, taps), : self.sizes[taps]
            ]
            return (at == place * self.stride + tap * self.dilation - self.padding).astype(float)

        names = ["".join(axes) for axes in self.axes()]
        arrays = [x.astype(float), w.astype(float), dy.astype(float)]

        def without(n):
            given = ",".join(names[:n] + names[n + 1 :])
            operands = *arrays[:n], *arrays[n + 1 :], ones("y", "r"), ones("z", "s")
            return np.einsum(f"{given},yir,zjs->{names[n]}", *operands, optimize=("greedy", 1e9))

        return [without(n).astype(np.float16) for n in (2, 0, 1)]

    def function(self, wrt, **options):
        """The layer, or its gradients for the arguments that `wrt` names."""
        return ncd.grad(self.jit(**options), wrt) if wrt else self.jit(**options)

    def check(self, wrt="", **options):
        """Returns the PTX."""
        x, w, dy = (integers(*shape) for shape in self.shapes())
        answers = dict(zip("yxw", self.answers(x, w, dy), strict=True))
        arguments = (x, w, dy) if wrt else (x, w)
        program = self.function(wrt, **options).compile(*arguments)
        got = program(*arguments) if " " in wrt else [program(*arguments)]
        for one, name in zip(got, wrt.split() or "y", strict=True):
            assert_array_equal(one, answers[name])
        return program.ptx

    def plan(self, wrt="", **options):
        arguments = specs(self.shapes()[: 3 if wrt else 2])
        return self.function(wrt, **options).explain(*arguments).data


NHWC, NCHW = "b y z c, f r s c -> b i j f", "b c y z, f c r s -> b f i j"
REAL = {"b": 32, "y": 56, "z": 56, "c": 256, "f": 256, "r": 3, "s": 3}
SMALL = {"b": 3, "y": 10, "z": 14, "c": 64, "f": 128, "r": 3, "s": 3}


@pytest.mark.filterwarnings("ignore:.*does not arise here")
@TARGETS
@pytest.mark.parametrize("wrt", ["", "x w"])
@pytest.mark.parametrize("signature", [NHWC, NCHW])
def test_with_the_schedule_of_a_real_layer(signature, wrt, target):
    plan = Layer(signature, REAL).plan(wrt, target=target)
    ptx = Layer(signature, SMALL | {"z": 22}).check(wrt, target=target, schedule=plan, sms=2)
    assert (IM2COL in ptx) == (target == "sm_90a")


@TARGETS
@pytest.mark.parametrize("wrt", ["", "x w"])
@pytest.mark.parametrize(
    "layer",
    [
        Layer(NHWC, SMALL, stride=2),
        Layer(NCHW, SMALL | {"y": 13}, stride=2),
        Layer(NCHW, SMALL | {"y": 7, "z": 7, "r": 1, "s": 1}, padding=0),
        Layer(NCHW, SMALL | {"y": 9, "r": 1, "s": 1}, stride=2, padding=0),
        Layer(NCHW, SMALL | {"c": 3, "f": 32, "r": 7, "s": 7}, stride=2, padding=3),
        Layer("b? g c y z, g f c r s -> b? g f i j", SMALL | {"g": 2, "c": 16, "f": 16}),
    ],
    ids=str,
)
def test_from_copies_of_the_operands(layer, wrt, target):
    layer.check(wrt, target=target, pins={"repack": 1}, sms=2)


@pytest.mark.parametrize("side", [56, 55])
def test_a_strided_layers_gradient_tiles_the_pixels_of_each_phase(side):
    layer = Layer(NHWC, REAL | {"y": side, "z": side}, stride=2)
    first, *_ = layer.plan("x w")["kernels"]
    assert first["predicted"]["tensor_flops"] < 2 * 2 * 32 * 28**2 * 256**2 * 9


@pytest.mark.parametrize(
    "layer",
    [
        Layer(NHWC, SMALL | {"b": 1}, stride=2),
        Layer(NCHW, SMALL | {"b": 1, "f": 20}, stride=2),
        Layer(NHWC, SMALL | {"b": 1, "y": 16, "r": 4, "s": 2}, stride=3),
    ],
    ids=str,
)
def test_an_infinite_cotangent_stays_within_its_window(layer):
    x, w, dy = (np.ones(shape, np.float16) for shape in layer.shapes())
    spot = np.zeros_like(dy)
    spot[0, 2, 2, 2] = 1
    reached = layer.answers(x, w, spot)[1] > 0
    got = layer.function("x", sms=2)(x, w, np.where(spot > 0, np.inf, dy))
    assert_array_equal(got, np.where(reached, np.inf, layer.answers(x, w, dy)[1]))


def test_a_copy_leaves_out_the_rows_that_a_stride_skips():
    layer = Layer(NCHW, REAL | {"f": 512, "r": 1, "s": 1}, stride=2, padding=0)
    copy, _ = layer.plan()["kernels"]
    assert copy["predicted"]["global_read_bytes"] == 32 * 256 * 28 * 56 * 2


def test_channels_first_cost_little_more_and_fill_their_waves():
    last, first = (Layer(signature, REAL).plan()["kernels"] for signature in (NHWC, NCHW))
    assert [kernel["name"] for kernel in first] == [
        f"convolve{end}" for end in ("_repack0", "_repack1", "")
    ]
    seconds = [sum(kernel["predicted"]["seconds"] for kernel in each) for each in (last, first)]
    assert seconds[1] < 1.3 * seconds[0]
    assert first[0]["predicted"]["resident_blocks"] > 1
    assert last[0]["parameters"]["g_bij"] * 784 == 32 * 56 * 56
    assert len(Layer(NCHW, REAL).plan(pins={"repack": 0})["kernels"]) == 1


def test_a_kernel_writes_the_order_that_the_next_one_reads():
    layer = Layer(NCHW, SMALL)

    @ncd.jit(NCHW, pins={"repack": 1}, sms=2)
    def block(x, w):
        signs = ncd.where(ncd.sin(x.astype(ncd.f32) * 2) > 0, 1, -1).astype(x.dtype)
        return layer.jit()(signs, w)

    x, w, dy = (integers(*shape) for shape in layer.shapes())
    assert_array_equal(block(x, w), layer.answers(np.where(np.sin(x * 2) > 0, 1, -1), w, dy)[0])
    names = [kernel["name"] for kernel in block.explain(x, w).data["kernels"]]
    assert len(names) == 3
    assert sum("repack" in name for name in names) == 1


@TARGETS
@pytest.mark.parametrize("weights", ["k n", "n k"])
def test_odd_rows_are_padded(weights, target):
    def matmul(x, w):
        return ncd.contract(x, w, over="k").astype(x.dtype)

    def shapes(m, k, n):
        return (m, k), (k, n) if weights == "k n" else (n, k)

    jit = functools.partial(ncd.jit, f"m k, {weights} -> m n", target=target)
    plan = jit()(matmul).explain(*specs(shapes(8192, 50257, 4096))).data
    assert target == "sm_80" or plan["kernels"][-1]["parameters"]["repack"] == 1
    x, w = (integers(*shape) for shape in shapes(200, 273, 133))
    program = jit(schedule=plan, pins={"repack": 1}, sms=2)(matmul).compile(x, w)
    assert_array_equal(program(x, w), x.astype(float) @ (w if weights == "k n" else w.T))
    product = program.ptx.split(".entry matmul(")[1].split(".entry")[0]
    assert not re.search(NARROW, product)
    assert ("cp.async.cg" in product) == (target == "sm_80")


def test_a_softmax_over_odd_rows_sees_no_padding():
    @ncd.jit("m k, k n -> m", pins={"repack": 1})
    def total(x, w):
        return ncd.exp(ncd.contract(x, w, over="k") / 64).sum("n")

    x, w = integers(70, 67), integers(67, 301)
    assert_allclose(total(x, w), np.exp(x.astype(float) @ w / 64).sum(1), rtol=1e-4)


DEPTHWISE = "b c y z, c r s -> b c i j"
PLANES = {"b": 2, "c": 20, "y": 9, "z": 24, "r": 3, "s": 3}


@TARGETS
@pytest.mark.parametrize("wrt", ["", "x", "w"])
def test_depthwise_with_the_schedule_of_a_real_layer(wrt, target):
    plan = Layer(DEPTHWISE, REAL).plan(wrt, target=target)
    Layer(DEPTHWISE, PLANES).check(wrt, target=target, schedule=plan)


@pytest.mark.parametrize(
    "layer",
    [
        Layer(DEPTHWISE, PLANES),
        Layer(DEPTHWISE, PLANES | {"z": 64}),
        Layer(DEPTHWISE, PLANES | {"z": 28, "r": 5, "s": 5}, padding=2),
        Layer(DEPTHWISE, PLANES | {"z": 14, "r": 7, "s": 7}, padding=3),
        Layer(DEPTHWISE, PLANES | {"z": 48}, stride=2),
        Layer(DEPTHWISE, PLANES, dilation=2, padding=2),
        Layer(DEPTHWISE, PLANES | {"z": 26}, padding=0),
    ],
    ids=str,
)
def test_taps_share_wide_loads(layer):
    layer.check()
    layer.check("x w")
    assert "unroll s" in str(layer.jit().explain(*specs(layer.shapes()[:2])))


@pytest.mark.parametrize(("signature", "side"), [(DEPTHWISE, 7), ("b y z c, c r s -> b i j c", 14)])
def test_other_taps_read_copies_with_channels_last(signature, side):
    sizes = {"y": side, "z": side}
    real = Layer(signature, REAL | sizes | {"b": 128, "c": 1024})
    ptx = real.jit().compile(*specs(real.shapes()[:2])).ptx
    assert not re.search(NARROW, ptx.split(".entry convolve(")[1].split(".entry")[0])
    for wrt in "", "x w":
        Layer(signature, PLANES | sizes).check(wrt, pins={"repack": 1})


@pytest.mark.parametrize("wrt", ["", "x w"])
def test_a_real_layer_with_channels_first_has_no_narrow_loads(wrt):
    layer = Layer(NCHW, REAL)
    program = layer.function(wrt).compile(*specs(layer.shapes()[: 3 if wrt else 2]))
    assert not re.search(NARROW, program.ptx)


@pytest.mark.parametrize(
    "layer",
    [
        Layer(NHWC, SMALL, stride=2),
        Layer(NHWC, SMALL, dilation=2, padding=2),
        Layer(NHWC, SMALL, padding=0),
        Layer(NHWC, SMALL | {"c": 96}),
        Layer(NHWC, SMALL | {"r": 1, "s": 1}, stride=2, padding=0),
        Layer(NHWC, SMALL | {"r": 1, "s": 5}, padding=2),
        Layer(NHWC, SMALL | {"y": 16, "z": 16}),
        Layer(NHWC, SMALL | {"b": 1}),
        Layer(NHWC, SMALL | {"b": 1, "y": 21, "z": 16}, stride=2),
        Layer(NHWC, SMALL | {"b": 1, "y": 32, "z": 32}, stride=2),
        Layer(NHWC.replace("b", "b?"), SMALL | {"y": 16, "z": 16}),
        Layer("b y z g c, g f r s c -> b i j g f", SMALL | {"g": 2}),
    ],
    ids=str,
)
def test_tma_slides_a_window(layer):
    rows = "ij" if layer.sizes["b"] == 1 or "?" in layer.signature else "bij"
    ptx = layer.check(pins=WARPGROUPS | {rows: 128, "f": 128}, sms=2)
    assert IM2COL in ptx
    assert "cp.async.cg" not in ptx


@pytest.mark.parametrize("warps", [8, 12, 16])
@pytest.mark.parametrize(
    "layer",
    [Layer(NHWC.replace("b", "b?"), SMALL), Layer(NHWC, SMALL | {"c": 20}, stride=2)],
    ids=str,
)
def test_a_producer_gathers_other_windows(layer, warps):
    rows = "ij" if "?" in layer.signature else "bij"
    ptx = layer.check(pins=WARPGROUPS | {"warps": warps, rows: 16 * warps, "f": 128}, sms=1)
    assert GATHER in ptx


def test_a_producer_gathers_rows_beside_a_cluster():
    def lookup(table, ids, w):
        return ncd.contract(table.at(v=ids), w, over="k")

    table, w = integers(50, 328), integers(328, 256)
    ids = np.random.default_rng(0).integers(-2, 52, 500).astype(np.int32)
    pins = WARPGROUPS | {"m": 128, "n": 128, "k": 64, "cluster": 2}
    program = ncd.jit("v k, m, k n -> m n", pins=pins, sms=2)(lookup).compile(table, ids, w)
    rows = np.where(((ids >= 0) & (ids < 50))[:, None], table[ids % 50], 0)
    assert_array_equal(program(table, ids, w), rows.astype(float) @ w)
    assert GATHER in program.ptx


def test_tma_takes_every_third_row():
    def thin(x, w):
        return ncd.contract(x.at(t=3 * ncd.arange("m", 150) + 1), w, over="k")

    x, w = integers(460, 128), integers(128, 64)
    pins = WARPGROUPS | {"m": 128, "k": 64}
    program = ncd.jit("t k, k n -> m n", pins=pins)(thin).compile(x, w)
    assert_array_equal(program(x, w), x[1:451:3].astype(float) @ w)
    assert "cp.async.cg" not in program.ptx


def attend(q, k, v):
    weights = ncd.softmax(ncd.contract(q, k, over="d") / 16, over="x").astype(v.dtype)
    return ncd.contract(weights, v, over="x").astype(v.dtype)


def attention(q, k, v):
    weights = np.exp(q.astype(float) @ k.swapaxes(-1, -2) / 16)
    return weights / weights.sum(-1, keepdims=True) @ v


@TARGETS
def test_slices_of_a_packed_projection(target):
    def packed(qkv):
        q, k, v = (qkv.at(part=part) for part in range(3))
        return attend(q, k.rename(q="x"), v.rename(q="x", d="e"))

    jit = functools.partial(ncd.jit, "b q part h d -> b q h e", target=target)
    plan = jit()(packed).explain(*specs([(2, 8192, 3, 16, 128)])).data
    qkv = integers(2, 300, 3, 2, 128)
    program = jit(schedule=plan, sms=2)(packed).compile(qkv)
    wanted = attention(*qkv.transpose(2, 0, 3, 1, 4)).transpose(0, 2, 1, 3)
    assert_allclose(program(qkv), wanted, atol=2e-3)
    assert ("cp.async.cg" in program.ptx) == (target == "sm_80")


@pytest.mark.parametrize(("page", "gathers"), [(16, True), (128, False)])
def test_a_producer_feeds_attention_from_pages(page, gathers):
    def paged(q, keys, values, table):
        k, v = (cache.at(n=table).merge("p t", "x") for cache in (keys, values))
        return attend(q, k, v)

    q, keys, values = integers(200, 64), integers(30, page, 64), integers(31, page, 64)[1:]
    table = np.random.default_rng(0).integers(0, 30, 384 // page).astype(np.int32)
    jit = ncd.jit("q d, n t d, n t e, p -> q e", pins=WARPGROUPS | {"q": 128}, sms=1)
    program = jit(paged).compile(q, keys, values, table)
    k, v = (cache[table].reshape(384, 64) for cache in (keys, values))
    assert_allclose(program(q, keys, values, table), attention(q, k, v), atol=2e-3)
    assert (GATHER in program.ptx) == gathers
    assert "setmaxnreg" in program.ptx
