"""Products of packed integers and of fp8, and heads too wide for one warpgroup's registers.

Each runs small, with the schedule that the search chooses at a real size.
"""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ncd

TARGETS = pytest.mark.parametrize("target", ["sm_80", "sm_90a"])
MANUAL = Path(__file__).parents[2] / "docs/quantized.md"
FP8 = ncd.f8E4M3FN


def normal(shape, dtype, scale=1.0):
    return (np.random.default_rng(shape).standard_normal(shape) * scale).astype(dtype.numpy)


def words(shape, dtype=np.int8):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, True)


def run_as_real(signature, body, target, real, *arguments):
    """The result and the PTX, under the last kernel's schedule for the `real` sizes."""
    specs = []
    for axes, array in zip(signature.split("->")[0].split(","), arguments, strict=True):
        names = axes.replace("?", "").split()
        shape = [real.get(name, size) for name, size in zip(names, array.shape, strict=True)]
        specs.append(ncd.Spec(tuple(shape), next(t for t in ncd.DType if t.numpy == array.dtype)))
    kernels = ncd.jit(signature, target=target)(body).explain(*specs).data["kernels"]
    kernel = max(kernels, key=lambda each: each["predicted"]["seconds"])
    prefix = f"{kernel['name']}:" if len(kernels) > 1 and "merge" not in kernels[-1]["name"] else ""
    pins = {prefix + name: value for name, value in kernel["parameters"].items()}
    program = ncd.jit(signature, target=target, pins=pins)(body).compile(*arguments)
    return program(*arguments).astype(float), program.ptx


def position(count):
    return ncd.arange("u", count)


def signed(nibble):
    return ncd.where(nibble >= 8, nibble - 16, nibble)


def nibbles(packed, order=(0, 1)):
    return np.stack([packed.astype(np.int64) >> 4 * place & 15 for place in order], -1)


# How the fields of a word are spelled, the word's type, and the same in NumPy.
FIELDS = {
    "division": (
        lambda p: p.astype(ncd.i32) // (1 + 15 * position(2)) % 16 - 8,
        np.int8,
        lambda p: nibbles(p) - 8,
    ),
    "shift": (lambda p: (p >> 4 * position(2) & 15) - 8, np.int8, lambda p: nibbles(p) - 8),
    "select": (
        lambda p: signed(ncd.where(position(2) == 0, p >> 4, p) & 15),
        np.int8,
        lambda p: (nibbles(p, (1, 0)) ^ 8) - 8,
    ),
    "sign-extension": (
        lambda p: p << 28 - 4 * position(8) >> 28,
        np.int32,
        lambda p: (nibbles(p, range(8)) ^ 8) - 8,
    ),
    "interleaved": (
        lambda p: p >> 4 * (position(8) // 2 + position(8) % 2 * 4) & 15,
        np.int32,
        lambda p: nibbles(p, (0, 4, 1, 5, 2, 6, 3, 7)),
    ),
    "two-bits": (
        lambda p: (p >> 2 * position(4) & 3 ^ 2) - 2,
        np.int8,
        lambda p: np.stack([(p >> 2 * u & 3 ^ 2) - 2 for u in range(4)], -1),
    ),
    "three-bits": (
        lambda p: p >> 4 * position(4) + 1 & 7,
        np.int16,
        lambda p: nibbles(p, range(4)) >> 1,
    ),
    "whole-bytes": (lambda p: p + 0 * position(1), np.int8, lambda p: p[..., None]),
}


@pytest.mark.parametrize(
    ("spelling", "target", "dtype", "rows", "group"),
    [
        ("division", "sm_80", ncd.f16, 16, 128),
        ("division", "sm_90a", ncd.f16, 16, 128),
        ("shift", "sm_90a", ncd.bf16, 1, 64),
        ("select", "sm_80", ncd.bf16, 5, 32),
        ("sign-extension", "sm_90a", ncd.f16, 70, 96),
        ("interleaved", "sm_90a", ncd.bf16, 16, 128),
        ("two-bits", "sm_80", ncd.f16, 16, 256),
        ("three-bits", "sm_90a", ncd.f16, 16, 64),
        ("whole-bytes", "sm_90a", ncd.f16, 16, 128),
        ("whole-bytes", "sm_80", ncd.bf16, 16, 128),
    ],
)
def test_packed_weights_are_unpacked_by_bits(spelling, target, dtype, rows, group):
    unpack, word, reference = FIELDS[spelling]
    count = reference(np.zeros(1, word)).shape[-1]

    def product(x, packed, scale):
        w = (unpack(packed).astype(dtype) * scale).merge("g j u", "k")
        return ncd.contract(x, w, over="k")

    x, packed = normal((rows, 6 * group), dtype), words((280, 6, group // count), word)
    scale = normal((280, 6), dtype, 0.1)
    real = {"n": 28672, "g": 64, "k": 64 * group}
    got, ptx = run_as_real("m k, n g j, n g -> m n", product, target, real, x, packed, scale)
    w = (reference(packed) * scale.astype(float)[..., None, None]).astype(dtype.numpy)
    assert_allclose(got, x.astype(float) @ w.astype(float).reshape(280, -1).T, 1e-5, 1e-3)
    assert ".s32" not in "".join(line for line in ptx.splitlines() if "cvt.rn" in line)


def test_the_example_of_the_manual_reads_each_byte_once():
    names = {"ncd": ncd}
    exec(re.search("```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1], names)
    shapes = {(16, 8192): ncd.f16, (28672, 64, 64): ncd.i8, (28672, 64): ncd.f16}
    specs = [ncd.Spec(*each) for each in shapes.items()]
    (kernel,) = names["linear"].explain(*specs).data["kernels"]
    copies = -(-28672 // kernel["parameters"]["g_n"])
    assert kernel["predicted"]["global_read_bytes"] == 28672 * 64 * 66 + copies * 16 * 8192 * 2


@pytest.mark.parametrize("order", ["g j u", "g u j"])
@pytest.mark.parametrize("axes", ["n g j, n g -> n k", "n g? j, n g? -> n k?"])
def test_weights_are_unpacked_into_memory(order, axes):
    def unpack(packed, scale):
        return ((packed >> 4 * position(2) & 15).astype(ncd.f16) * scale).merge(order, "k")

    packed, scale = words((37, 5, 24)), normal((37, 5), ncd.f16)
    w = nibbles(packed).astype(np.float16) * scale[..., None, None]
    w = w if order == "g j u" else w.swapaxes(2, 3)
    assert_array_equal(ncd.jit(axes)(unpack)(packed, scale), w.reshape(37, -1))


@TARGETS
def test_zero_points_and_words_that_lie_across_the_sum(target):
    def product(x, packed, zero, scale):
        w = ((packed >> 4 * position(8) & 15) - (zero & 15)).astype(ncd.f16) * scale
        return ncd.contract(x, w.merge("g j u", "k"), over="k")

    x, packed = normal((16, 640), ncd.f16), words((5, 16, 272), np.int32)
    zero, scale = words((5, 272)), normal((5, 272), ncd.f16, 0.1)
    real = {"n": 28672, "g": 64, "k": 8192}
    signature = "m k, g j n, g n, g n -> m n"
    got, _ = run_as_real(signature, product, target, real, x, packed, zero, scale)
    levels = nibbles(packed, range(8)).transpose(0, 1, 3, 2) - (zero & 15)[:, None, None]
    w = (levels * scale.astype(float)[:, None, None]).astype(np.float16).reshape(640, -1)
    assert_allclose(got, x.astype(float) @ w, atol=1e-3)


@pytest.mark.parametrize(
    "formula",
    [
        lambda p: p // 3 % 8,
        lambda p: (p & 10) - 5,
        lambda p: -(p >> 2 & 7),
        lambda p: (p + 9) % 16,
        lambda p: (p | 48) & 63,
        lambda p: p * 2 >> 1,
        lambda p: (p & 127) + (p >> 7 & 1) * -128 - 100,
    ],
)
def test_any_integer_formula_of_a_byte_converts_exactly(formula):
    picks = ncd.jit("m k, n k -> m n")(
        lambda x, p: ncd.contract(x, formula(p).astype(ncd.f16), over="k")
    )
    packed = np.tile(np.arange(-128, 128).astype(np.int8), (16, 1))
    assert_array_equal(picks(np.eye(256, dtype=np.float16), packed), formula(packed).T)


def test_shifts_are_those_of_numpy():
    x, count = np.broadcast_arrays(words((20, 1)), np.arange(-2, 11, dtype=np.int8))
    shift = ncd.jit("i j, i j -> i j, i j")(lambda x, count: (x << count, x >> count))
    assert_array_equal(shift(x.copy(), count.copy()), (x << count, x >> count))


@TARGETS
@pytest.mark.parametrize("order", ["n k", "k n"])
def test_int8(target, order):
    def product(x, w):
        return ncd.contract(x, w, over="k")

    x, w = words((1030 if order == "k n" else 300, 272)), words((208, 272))
    real = dict.fromkeys("mnk", 8192)
    given = w if order == "n k" else w.T.copy()
    got, ptx = run_as_real(f"m k, {order} -> m n", product, target, real, x, given)
    assert_array_equal(got, x.astype(int) @ w.astype(int).T)
    assert "s32.s8.s8" in ptx


@TARGETS
def test_a_computed_operand_of_bytes_stays_in_registers(target):
    def product(x, packed):
        w = ((packed >> 4 * position(2) & 15) - 8).astype(ncd.i8).merge("j u", "k")
        return ncd.contract(x, w, over="k")

    x, packed = words((16, 608)), words((280, 304))
    real = {"n": 28672, "k": 8192, "j": 4096}
    got, ptx = run_as_real("m k, n j -> m n", product, target, real, x, packed)
    assert_array_equal(got, x.astype(int) @ (nibbles(packed) - 8).reshape(280, -1).T)
    assert "s32.s8.s8" in ptx


@TARGETS
def test_groups_that_cut_across_the_warps(target):
    def product(x, w, scale):
        scales = scale.at(c=w.index("n") // 64)
        return ncd.contract(x * 2, w * scales, over="k")

    x, w, scale = (normal(shape, ncd.f16) for shape in [(64, 160), (200, 160), (4, 160)])
    pins = {"m": 192, "n": 192, "k": 32, "warps": 8}
    got = ncd.jit("m k, n k, c k -> m n", target=target, pins=pins)(product)(x, w, scale)
    weights = w * np.repeat(scale, 64, 0)[:200]
    assert_allclose(got, 2 * x.astype(float) @ weights.astype(float).T, atol=1e-3)


@TARGETS
def test_fp8_with_a_scale_for_each_block(target):
    def product(x, w, x_scale, w_scale):
        return (ncd.contract(x, w, over="k") * x_scale * w_scale).sum("g")

    x, w = normal((250, 5, 128), FP8), normal((500, 5, 128), FP8)
    scales = normal((250, 5), ncd.f32), normal((500, 5), ncd.f32)
    real = {"m": 8192, "n": 8192, "g": 64}
    got, ptx = run_as_real("m g k, n g k, m g, n g -> m n", product, target, real, x, w, *scales)
    x, w = (a.astype(float) * s[..., None] for a, s in zip((x, w), scales, strict=True))
    assert_allclose(got, np.tensordot(x, w, ((1, 2), (1, 2))), atol=0.1)
    assert ("e4m3.e4m3" in ptx) == (target == "sm_90a")
    assert "fma.rn.f32" in ptx


@TARGETS
def test_fp8_weights_with_a_scale_for_each_square(target):
    def product(x, w, x_scale, w_scale):
        sums = ncd.contract(x, w.split("n", c=w_scale.size("c"), i=128), over="k")
        return (sums * x_scale * w_scale).sum("g").merge("c i", "n")

    x, w = normal((250, 5, 128), FP8), normal((384, 5, 128), FP8)
    scales = normal((250, 5), ncd.f32), normal((3, 5), ncd.f32)
    real = {"m": 8192, "n": 8192, "c": 64, "g": 64}
    got, _ = run_as_real("m g k, n g k, m g, c g -> m n", product, target, real, x, w, *scales)
    x = x.astype(float) * scales[0][..., None]
    w = w.astype(float) * np.repeat(scales[1], 128, 0)[..., None]
    assert_allclose(got, np.tensordot(x, w, ((1, 2), (1, 2))), atol=0.1)


@TARGETS
@pytest.mark.parametrize("dtype", [FP8, ncd.f8E5M2])
def test_f64_is_rounded_to_fp8_once(target, dtype):
    codes = np.arange(128, dtype=np.uint8).view(dtype.numpy).astype(float)
    finite = codes[np.isfinite(codes)]
    ties = (finite[:-1] + finite[1:]) / 2
    x = np.concatenate([np.nextafter(ties, 0), -np.nextafter(ties, np.inf), [1e-300, np.nan]])
    got = ncd.jit("i -> i", target=target)(lambda x: x.astype(dtype))(x)
    assert_array_equal(got.astype(float), [*finite[:-1], *-finite[1:], 0, np.nan])


def attend(q, k, v, causal=False):
    s = ncd.contract(q, k, over="d") / q.size("d") ** 0.5
    if causal:
        s = ncd.where(s.index("x") <= s.index("q"), s, -np.inf)
    return ncd.contract(ncd.softmax(s, over="x").astype(v.dtype), v, over="x")


def attention(q, k, v, causal=False):
    s = q.astype(float) @ k.astype(float).swapaxes(-1, -2) / q.shape[-1] ** 0.5
    s = np.where(np.tri(*s.shape[-2:]) > 0, s, -np.inf) if causal else s
    weights = np.exp(s - s.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v.astype(float)


@pytest.mark.parametrize("target", ["sm_80", "sm_89", "sm_90a"])
def test_fp8_attention(target):
    q, k, v = (normal((1, length, 128), FP8) for length in (1030, 272, 273))
    real = {"h": 32, "q": 8192, "x": 8192}
    got, ptx = run_as_real("h q d, h x d, h x e -> h q e", attend, target, real, q, k, v[:, 1:])
    # The weights have four bits.
    error = got - attention(q, k, v[:, 1:])
    assert abs(error).max() < 0.04
    assert error.std() < 0.003
    assert ("cvt.rn.satfinite.e4m3x2.f32" in ptx) == (target != "sm_80")
    assert ("f32.f16.f16" in ptx) == (target == "sm_80")


@TARGETS
@pytest.mark.parametrize("stored", [ncd.i8, FP8])
def test_decoding_from_a_quantized_cache(target, stored):
    def decode(q, k, v, scale):
        k, v = (each.astype(ncd.f16) * scale for each in (k, v))
        return attend(q, k, v)

    q, scale = normal((2, 8, 128), ncd.f16), normal((2, 300), ncd.f16, 0.05)
    k, v = normal((2, 300, 128), stored, 20), normal((2, 300, 128), stored, 10)
    real = {"h": 256, "x": 8192}
    got, _ = run_as_real(
        "h q d, h x? d, h x? e, h x? -> h q e", decode, target, real, q, k, v, scale
    )
    k, v = (each.astype(np.float16) * scale[..., None] for each in (k, v))
    assert_allclose(got, attention(q, k, v), atol=3e-3)


@TARGETS
@pytest.mark.parametrize("causal", [False, True])
def test_a_head_of_512(target, causal):
    def wide(q, k, v):
        return attend(q, k, v, causal).astype(v.dtype)

    q, k, v = (normal((1, length, 512), ncd.bf16) for length in (250, 200, 201))
    real = {"h": 8, "q": 8192, "x": 8192}
    got, _ = run_as_real("h q d, h x d, h x e -> h q e", wide, target, real, q, k, v[:, 1:])
    assert_allclose(got, attention(q, k, v[:, 1:], causal), rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize(("width", "rows", "overlaps"), [(512, 64, True), (128, 192, False)])
def test_a_single_stage_hides_loads_only_if_its_slots_are_left_early(width, rows, overlaps):
    pins = {"q": rows, "x": 64, "stages": 1, "warps": 8 if overlaps else 12}
    jit = ncd.jit("h q d, h x d, h x e -> h q e", gpu="h100", pins=pins)
    (kernel,) = jit(attend).explain(*[ncd.Spec((8, 8192, width), ncd.bf16)] * 3).data["kernels"]
    time = kernel["predicted"]
    assert (time["seconds"] < time["compute_seconds"] + time["transfer_seconds"]) == overlaps


# An A100 stores the scores of many rows, which takes no longer there.
@pytest.mark.parametrize(
    ("target", "rows", "start"), [("sm_80", 16, 0), ("sm_90a", 256, 0), ("sm_90a", 256, 64)]
)
def test_latent_attention_reads_its_cache_once(target, rows, start):
    def latent(q, cache):
        return attend(q, cache, cache.at(d=ncd.arange("e", 512) + start)).astype(q.dtype)

    q, cache = normal((2, rows // 2, 576), ncd.bf16), normal((2, 150, 576), ncd.bf16)
    signature, real = "h q d, h x d -> h q e", {"h": 256, "q": rows, "x": 8192}
    got, _ = run_as_real(signature, latent, target, real, q, cache)
    assert_allclose(got, attention(q, cache, cache[..., start : start + 512]), atol=1e-2)
    specs = ncd.Spec((256, rows, 576), ncd.bf16), ncd.Spec((256, 8192, 576), ncd.bf16)
    kernel = ncd.jit(signature, target=target)(latent).explain(*specs).data["kernels"][0]
    needed = 2 * 256 * rows * 8192 * (576 + 512)
    assert needed <= kernel["predicted"]["tensor_flops"] < 1.01 * needed


@pytest.mark.parametrize(("width", "kernels"), [(256, 1), (512, 2)])
def test_a_wide_hidden_layer_is_stored_where_that_is_quicker(width, kernels):
    @ncd.jit("m k, k n, n e -> m e", gpu="h100")
    def layers(x, w, v):
        hidden = ncd.maximum(ncd.contract(x, w, over="k"), 0).astype(x.dtype)
        return ncd.contract(hidden, v, over="n").astype(x.dtype)

    shapes = (16384, width), (width, 4 * width), (4 * width, width)
    specs = [ncd.Spec(shape, ncd.f16) for shape in shapes]
    assert len(layers.explain(*specs).data["kernels"]) == kernels
