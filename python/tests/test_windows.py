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

    def check(self, backward=False, **options):
        """Returns the PTX."""
        x, w, dy = (integers(*shape) for shape in self.shapes())
        y, *gradients = self.answers(x, w, dy)
        function = ncd.grad(self.jit(**options)) if backward else self.jit(**options)
        arguments = (x, w, dy) if backward else (x, w)
        program = function.compile(*arguments)
        got = program(*arguments) if backward else [program(*arguments)]
        for one, wanted in zip(got, gradients if backward else [y], strict=True):
            assert_array_equal(one, wanted)
        return program.ptx

    def plan(self, backward=False, **options):
        function = ncd.grad(self.jit(**options)) if backward else self.jit(**options)
        return function.explain(*specs(self.shapes()[: 2 + backward])).data


NHWC, NCHW = "b y z c, f r s c -> b i j f", "b c y z, f c r s -> b f i j"
REAL = {"b": 32, "y": 56, "z": 56, "c": 256, "f": 256, "r": 3, "s": 3}
SMALL = {"b": 3, "y": 10, "z": 14, "c": 64, "f": 128, "r": 3, "s": 3}


@TARGETS
@pytest.mark.parametrize("backward", [False, True])
@pytest.mark.parametrize("signature", [NHWC])
def test_with_the_schedule_of_a_real_layer(signature, backward, target):
    plan = Layer(signature, REAL).plan(backward, target=target)
    ptx = Layer(signature, SMALL).check(backward, target=target, schedule=plan, sms=2)
    assert (IM2COL in ptx) == (target == "sm_90a")


@pytest.mark.parametrize(
    "layer",
    [
        Layer(NHWC, SMALL, stride=2),
        Layer(NHWC, SMALL, dilation=2, padding=2),
        Layer(NHWC, SMALL, padding=0),
        Layer(NHWC, SMALL | {"r": 1, "s": 1}, stride=2, padding=0),
        Layer(NHWC, SMALL | {"r": 1, "s": 5}, padding=2),
        Layer(NHWC, SMALL | {"y": 16, "z": 16}),
        Layer(NHWC, SMALL | {"b": 1}),
        Layer(NHWC, SMALL | {"b": 1, "y": 21, "z": 16}, stride=2),
        Layer(NHWC, SMALL | {"b": 1, "y": 32, "z": 32}, stride=2),
        Layer("b y z g c, g f r s c -> b i j g f", SMALL | {"g": 2}),
    ],
    ids=str,
)
def test_tma_slides_a_window(layer):
    rows = "bij" if "g_bij" in str(layer.plan()) else "ij"
    ptx = layer.check(pins=WARPGROUPS | {rows: 128, "f": 128}, sms=2)
    assert IM2COL in ptx
    assert "cp.async.cg" not in ptx


@pytest.mark.parametrize("warps", [8, 12, 16])
@pytest.mark.parametrize(
    "layer",
    [Layer(NHWC, SMALL | {"c": 20}, stride=2)],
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
