"""PyTorch's, CuPy's and JAX's arrays on a real GPU."""

import copy

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

import ncd.torch
from ncd import _devices

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

SIGNATURE = "b h q? d, b h x? d, b h x? e -> b h q e"
HALF = {"rtol": 1e-2, "atol": 1e-2}


@ncd.jit(SIGNATURE)
def attention(q, k, v):
    s = ncd.contract(q, k, over="d") / q.size("d") ** 0.5
    s = ncd.where(s.index("x") <= s.index("q"), s, -torch.inf)
    return ncd.contract(ncd.softmax(s, over="x").astype(v.dtype), v, over="x").astype(v.dtype)


@ncd.jit("i? j? -> i j")
def affine(x):
    return 2 * x + x.index("j")


def expected_attention(*qkv):
    return F.scaled_dot_product_attention(*(x.float() for x in qkv), is_causal=True).half()


def expected_affine(x):
    return 2 * x + torch.arange(x.size(1), device=x.device)


def randn(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, device="cuda")


def allocations(function, *arguments):
    """The result of a call, and how many times it used PyTorch's allocator."""
    before = torch.cuda.memory_stats()["allocation.all.allocated"]
    result = function(*arguments)
    return result, torch.cuda.memory_stats()["allocation.all.allocated"] - before


def keep_the_stream_busy():
    torch.cuda._sleep(200_000_000)


@pytest.mark.parametrize(
    "cut",
    [
        lambda x: x,
        lambda x: x.T,
        lambda x: x[1:, 4:40],
        lambda x: x[::2, 3::3],
        lambda x: x[5].expand(9, -1),
    ],
    ids=["dense", "transposed", "sliced", "unaligned", "broadcast"],
)
def test_tensors_are_read_in_place(cut):
    x = cut(randn(70, 100))
    result, count = allocations(affine, x)
    assert_close(result, expected_affine(x))
    assert count == 1


def test_new_lengths_do_not_recompile(compilations):
    fresh = ncd.jit(SIGNATURE)(attention)
    for length in (300, 2, 77, 1024):
        qkv = randn(3, 2, 4, length, 64, dtype=torch.float16)
        assert_close(fresh(*qkv), expected_attention(*qkv), **HALF)
    assert len(compilations) == 1


def test_heads_are_read_from_a_packed_projection(compilations):
    fresh = ncd.jit(SIGNATURE)(attention)
    for length in (200, 333):
        # Its start is a multiple of 16 bytes, and of no more.
        packed = randn(8 + 2 * length * 3 * 4 * 64, dtype=torch.float16)[8:]
        qkv = packed.view(2, length, 3, 4, 64).permute(2, 0, 3, 1, 4)
        assert_close(fresh(*qkv), expected_attention(*qkv), **HALF)
    assert len(compilations) == 1


def test_keys_are_read_from_the_start_of_a_cache():
    q, cache = randn(2, 4, 150, 64, dtype=torch.float16), randn(2, 2, 4, 512, 64).half()
    cache[..., 150:, :] = torch.nan
    qkv = q, *cache[..., :150, :]
    assert_close(attention(*qkv), expected_attention(*qkv), **HALF)


def test_dense_tensors_need_only_16_byte_alignment():
    qkv = randn(8 + 3 * 2 * 4 * 300 * 64, dtype=torch.float16)[8:].view(3, 2, 4, 300, 64)
    assert_close(attention(*qkv), expected_attention(*qkv), **HALF)


def test_a_call_joins_the_current_stream_and_does_not_wait():
    x, side = randn(70, 100), torch.cuda.Stream()
    with torch.cuda.stream(side):
        affine(x.fill_(1))
        torch.cuda.synchronize()
        keep_the_stream_busy()
        result = affine(x.fill_(3))
        assert not side.query()
    side.synchronize()
    assert_close(result, expected_affine(x))
    with pytest.raises(ncd.Error, match="current stream"):
        affine(x, stream=side.cuda_stream)


def test_a_graph_captures_calls():
    @ncd.jit("i j -> i j")
    def centre(x):
        return x - x.mean("i j")  # Several kernels, with a workspace between them.

    qkv, x = randn(3, 2, 4, 300, 64, dtype=torch.float16), randn(1024, 2049)[:, 1:]
    attention(*qkv), centre(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        mixed, centred = attention(*qkv), centre(x)
    for mean in (1, 2):
        qkv.normal_(), x.normal_(mean)
        graph.replay()
        assert_close(mixed, expected_attention(*qkv), **HALF)
        assert_close(centred, x - x.mean())


def test_dlpack_arrays_on_a_stream_and_in_a_graph():
    cupy = pytest.importorskip("cupy")
    whole = randn(70, 100)
    x, stream = cupy.from_dlpack(whole)[::-1, 1:], cupy.cuda.Stream(non_blocking=True)
    torch.cuda.synchronize()
    with stream:
        result = affine(x, stream=stream.ptr)
        assert_close(torch.from_dlpack(result), expected_affine(whole.flip(0)[:, 1:]))
        out = cupy.from_dlpack(result)
        stream.begin_capture()
        affine(x, out=out, stream=stream.ptr)
        graph = stream.end_capture()
    whole.normal_()
    torch.cuda.synchronize()
    graph.launch(stream)
    stream.synchronize()
    assert_close(torch.from_dlpack(out), expected_affine(whole.flip(0)[:, 1:]))


def test_jax_arrays(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jnp, x = pytest.importorskip("jax.numpy"), randn(70, 100).cpu()
    result = jnp.from_dlpack(affine(jnp.asarray(x.numpy())))
    assert_close(torch.tensor(result.tolist()), expected_affine(x))


def test_numpy_arrays_go_to_the_gpu(monkeypatch):
    monkeypatch.setenv("NCD_DEVICE", "cuda")
    monkeypatch.setattr(_devices, "gpu_for_host_arrays", _devices.gpu_for_host_arrays.__wrapped__)
    x = randn(70, 100).cpu()
    assert_close(torch.from_numpy(affine(x.numpy())), expected_affine(x))


def with_gradients(function, leaves, *arguments):
    result = function(*arguments)
    cotangent = torch.arange(result.numel(), device="cuda").sin().view_as(result)
    return result, torch.autograd.grad(result, leaves, cotangent.to(result.dtype))


def test_compile_forward_and_backward_with_dynamic_shapes(compilations):
    layer = nn.TransformerEncoderLayer(32, 2, 48, 0, "gelu", batch_first=True, device="cuda")
    twin, backend = copy.deepcopy(layer), ncd.torch.Backend()
    compiled = torch.compile(twin, backend=backend, dynamic=True, fullgraph=True)
    for shape in [(3, 50), (4, 77)]:
        x = randn(*shape, 32).requires_grad_()
        actual = with_gradients(compiled, [x, *twin.parameters()], x)
        expected = with_gradients(layer, [x, *layer.parameters()], x)
        assert_close(actual, expected, rtol=1e-3, atol=1e-3)
    assert [(r.name, r.fallbacks) for r in backend.reports] == [("forward", []), ("backward", [])]
    assert len(compilations) == 2


def test_compile_layers_for_which_pytorch_would_call_cudnn(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    layers = nn.Sequential(nn.Conv2d(4, 8, 3, bias=False), nn.BatchNorm2d(8), nn.ReLU()).cuda()
    twin, backend, x = copy.deepcopy(layers), ncd.torch.Backend(), randn(3, 4, 9, 9)
    compiled = torch.compile(twin, backend=backend, dynamic=False, fullgraph=True)
    actual = with_gradients(compiled, list(twin.parameters()), x), twin.state_dict()
    expected = with_gradients(layers, list(layers.parameters()), x), layers.state_dict()
    assert_close(actual, expected, rtol=1e-3, atol=1e-3)
    assert [report.fallbacks for report in backend.reports] == [[], []]


def test_a_graph_captures_a_compiled_model():
    model = nn.Sequential(nn.Conv2d(8, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16 * 36, 10))
    model.cuda().half().requires_grad_(False)
    compiled = torch.compile(model, backend="ncd", fullgraph=True)
    x, graph = randn(4, 8, 8, 8, dtype=torch.float16), torch.cuda.CUDAGraph()
    compiled(x)
    with torch.cuda.graph(graph):
        logits = compiled(x)
    x.normal_()
    graph.replay()
    assert_close(logits, model(x), **HALF)
    assert ncd.torch.backend.reports[-1].fallbacks == []


def test_an_optimizers_step_copies_nothing_back():
    start = [randn(300, 70), randn(8, 6, 3, 3).to(memory_format=torch.channels_last)]
    ours, theirs = ([x.clone().requires_grad_() for x in start] for _ in range(2))
    step = torch.compile(torch.optim.AdamW(ours, torch.tensor(0.1)).step, backend="ncd")
    twin = torch.optim.AdamW(theirs, 0.1)
    for _ in range(3):
        for x, y in zip(ours, theirs, strict=True):
            x.grad = y.grad = torch.randn_like(x)
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        step()
        taken = torch.cuda.max_memory_allocated() - before
        twin.step()
    assert_close(ours, theirs, rtol=1e-4, atol=1e-4)
    assert taken < start[0].nbytes


def test_custom_op():
    op = ncd.torch.custom_op("test::attention", attention)
    qkv = [x.requires_grad_() for x in randn(3, 2, 4, 300, 64, dtype=torch.float16).unbind()]
    expected = with_gradients(expected_attention, qkv, *qkv)
    for function in (op, torch.compile(op, backend="aot_eager", fullgraph=True)):
        assert_close(with_gradients(function, qkv, *qkv), expected, **HALF)
