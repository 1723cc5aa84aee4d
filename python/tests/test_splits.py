"""A stream that is split among blocks, and merged by the last of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from stand_in import OnGpu

import ncd

TARGETS = pytest.mark.parametrize("target", ["sm_80", "sm_90a"])


def normal(shape, dtype=np.float16):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def attend(q, k, v, length):
    s = ncd.contract(q, k, over="d") / 8
    s = ncd.where(s.index("x") < length, s, -np.inf)
    return ncd.contract(ncd.softmax(s, over="x").astype(v.dtype), v, over="x")


def attended(q, k, v, length):
    s = q.astype(float) @ k.astype(float).swapaxes(1, 2) / 8
    w = np.exp(s) * (np.arange(k.shape[1]) < length[:, None, None])
    return w / w.sum(-1, keepdims=True) @ v


def product(x, w, bias):
    return (ncd.contract(x, w, over="k") + bias).astype(ncd.f16)


def moments(x):
    centred = x - x.mean("m")
    return x.max("m"), (centred * centred).mean("m")


HEADS = "h? g d, h? x? d, h? x? e, h? -> h? g e"
LENGTHS = np.array([400, 35, 1], np.int32)

# The signature, the body, the same in NumPy, the arguments' shapes, and the pins.
CASES = {
    # Some parts have no step, and the parts come in two full batches and a short one.
    "decoding": (
        HEADS,
        attend,
        attended,
        [(3, 5, 64), *[(3, 410, 64)] * 2],
        {"x": 16, "splits": 23},
    ),
    "warpgroups": (
        HEADS,
        attend,
        attended,
        [(3, 130, 64), *[(3, 410, 64)] * 2],
        {"g": 128, "x": 64, "warps": 8, "stages": 2, "splits": 3},
    ),
    "long sum": (
        "m k, n k, n -> m n",
        product,
        lambda x, w, bias: x.astype(float) @ w.T + bias,
        [(70, 712), (120, 712), (120,)],
        {"m": 64, "n": 64, "k": 64, "warps": 4, "splits": 5},
    ),
    "vectors": (
        "m? n? -> n?, n?",
        lambda x: moments(x.astype(ncd.f32)),
        lambda x: (x.max(0), x.astype(float).var(0)),
        [(300, 37)],
        {"m": 16, "n": 16, "splits": 7},
    ),
    "one number": (
        "m ->",
        lambda x: (x > 0).astype(ncd.i32).sum("m"),
        lambda x: (x > 0).sum(),
        [(5000,)],
        {"m": 64, "splits": 70},
    ),
}


@TARGETS
@pytest.mark.parametrize("name", CASES)
def test_the_last_block_merges(name, target):
    signature, body, reference, shapes, pins = CASES[name]
    arguments = [normal(shape) for shape in shapes] + [LENGTHS] * (body is attend)
    function = ncd.jit(signature, target=target, pins=pins | {"launches": 1})(body)
    program = function.compile(*arguments)
    assert len(function.explain(*arguments).data["kernels"]) == 1
    assert "atom.acq_rel.gpu" in program.ptx and "_merge" not in program.ptx
    assert_allclose(program(*arguments), reference(*arguments), rtol=2e-3, atol=2e-3)


def plan(signature, body, *specs):
    kernels = ncd.jit(signature.replace("?", ""), gpu="h100")(body).explain(*specs).data["kernels"]
    return [kernel["parameters"].get("launches") for kernel in kernels]


def test_the_cost_model_chooses_the_launches():
    q, cache = ncd.Spec((8, 4, 128), ncd.f16), ncd.Spec((8, 65536, 128), ncd.f16)
    assert plan(HEADS, attend, q, cache, cache, ncd.Spec((8,), ncd.i32)) == [1]
    # One block would have to read hundreds of long parts.
    tall = ncd.Spec((32768, 4096), ncd.f32)
    assert plan("m n -> n", lambda x: (x / x.sum("n")).sum("m"), tall) == [2, None]


@pytest.fixture(scope="module")
def row_sums():
    pins = {"m": 1, "n": 32, "warps": 1, "splits": 3, "launches": 1}
    return ncd.jit("m? n -> m?", pins=pins)(lambda x: x.sum("n")).compile(rows(2))


def rows(count, start=0):
    return np.arange(start, start + count * 96, dtype=np.float32).reshape(count, 96)


def test_counters_are_right_on_every_call(cuda, row_sums):
    """More streams than the runtime keeps counters for, and more counters than it keeps."""
    streams = [cuda.stream() for _ in range(135)]
    inputs = [rows(2, start) for start in range(2 * len(streams))] + [rows(520), rows(2)]
    results = [row_sums(OnGpu(x), stream=s) for x, s in zip(inputs, streams * 3, strict=False)]
    for x, result in zip(inputs, results, strict=True):
        assert_array_equal(result.numpy(), x.sum(1))


def test_counters_are_right_on_every_replay_of_a_graph(cuda, row_sums):
    x, out, stream = OnGpu(rows(2)), OnGpu(np.zeros(2, np.float32)), cuda.stream()
    row_sums(x, out=out, stream=stream)
    with cuda.capture(stream) as graph:
        row_sums(x, out=out, stream=stream)
    for start in range(1, 4):
        cuda.cuCtxSynchronize()
        changed = rows(2, start)
        cuda.cuMemcpyHtoD_v2(x.memory.address, changed.ctypes, changed.nbytes)
        cuda.cuGraphLaunch(graph, stream)
        assert_array_equal(row_sums(OnGpu(rows(3))).numpy(), rows(3).sum(1))
        cuda.cuStreamSynchronize(stream)
        assert_array_equal(out.numpy(), changed.sum(1))
    cuda.cuGraphExecDestroy(graph)
