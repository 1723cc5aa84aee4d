"""Updates in place and CUDA graphs, with the stand-in driver in place of PyTorch's CUDA."""

import contextlib
import math

import numpy as np
import pytest
import torch
from stand_in import OnGpu
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional as F
from torch.testing import assert_close

from ncd import _operands
from ncd.torch import _cuda_graphs
from ncd.torch._attention import _scaled_dot_product
from ncd.torch._decompositions import decompositions
from ncd.torch._partition import Partition
from ncd.torch._updates import keeping_apart

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")


class Gpu:
    """Tensors whose memory is the stand-in's, so that only the driver may read or write it."""

    def __init__(self, cuda):
        self.cuda, self.stream, self.replays = cuda, cuda.stream(), 0
        self.copied_to = set()
        # As with PyTorch's allocator, no call of the driver's is needed during a capture.
        self.arena, self.used = OnGpu(np.zeros(1 << 18, np.uint8)), 0

    def allocate(self, shape, dtype):
        start, size = self.used, math.prod(shape) * dtype.itemsize
        self.used += -(-size // 1024) * 1024
        return torch.from_numpy(self.arena.view[start : start + size]).view(dtype).view(shape)

    def upload(self, values):
        tensor = self.allocate(values.shape, values.dtype)
        self.cuda.cuMemcpyHtoD_v2(tensor.data_ptr(), values.data_ptr(), values.nbytes)
        return tensor

    def download(self, tensor):
        values = torch.empty(tensor.shape, dtype=tensor.dtype)
        self.cuda.cuStreamSynchronize(self.stream)
        self.cuda.cuMemcpyDtoH_v2(values.data_ptr(), tensor.data_ptr(), tensor.nbytes)
        return values

    def empty(self, _, shape, dtype):
        tensor = self.allocate(shape, getattr(torch, dtype.numpy.name))
        return tensor, tensor.data_ptr()

    def copy(self, to, source):
        self.copied_to.add(to.data_ptr())
        self.cuda.cuMemcpyDtoDAsync_v2(to.data_ptr(), source.data_ptr(), to.nbytes, self.stream)
        return to

    def patch(self, monkeypatch):
        gpu = self

        class Graph:
            def replay(self):
                gpu.replays += 1
                gpu.cuda.cuGraphLaunch(self.handle, gpu.stream)

        @contextlib.contextmanager
        def capture(graph, **_):
            with self.cuda.capture(self.stream) as graph.handle:
                yield

        def new_empty_strided(like, shape, strides):
            return self.allocate(shape, like.dtype).as_strided(shape, strides)

        for owner, name, value in [
            (torch._C, "_cuda_getCurrentRawStream", lambda _: self.stream),
            (torch.cuda, "CUDAGraph", Graph),
            (torch.cuda, "graph", capture),
            (torch.cuda, "is_current_stream_capturing", lambda: False),
            (torch.Tensor, "is_cuda", True),
            (torch.Tensor, "get_device", lambda _: 0),
            (torch.Tensor, "copy_", lambda to, source: self.copy(to, source)),
            (torch.Tensor, "new_empty_strided", new_empty_strided),
            (_operands._Torch, "empty", lambda _, *given: self.empty(*given)),
        ]:
            monkeypatch.setattr(owner, name, value, raising=False)


def build(function, *examples):
    with FakeTensorMode() as mode:
        module = make_fx(torch.func.functionalize(function), decompositions())(
            *map(mode.from_tensor, examples)
        )
    return Partition(module, "forward", {}, torch.device("cpu")).build().forward, module.graph


def step(attention, q, k, keys, place):
    keys.index_copy_(2, place.clamp(0, 15), k)
    seen = torch.arange(16, device=q.device) <= place
    return (attention(q, keys, keys, seen[None]),)


def test_a_decoding_step_updates_its_cache_in_place_and_is_replayed(cuda, monkeypatch):
    tokens, keys = torch.randn(5, 2, 1, 2, 1, 8), torch.zeros(1, 2, 16, 8)
    examples = *map(torch.empty, [(1, 2, 1, 8)] * 2 + [keys.shape]), torch.arange(1)
    built = build(lambda *given: step(_scaled_dot_product, *given), *examples)
    calls = [(*token, keys, torch.tensor([place])) for place, token in enumerate(tokens)]
    expected = [step(F.scaled_dot_product_attention, *call)[0] for call in calls]

    gpu = Gpu(cuda)
    cache = gpu.upload(torch.zeros(keys.shape))
    calls = [[gpu.upload(q), gpu.upload(k), cache, gpu.upload(place)] for q, k, _, place in calls]
    with monkeypatch.context() as patches:
        gpu.patch(patches)
        run = _cuda_graphs.replaying(*built)
        results = [run(call)[0] for call in calls]
    assert cache.data_ptr() not in gpu.copied_to
    assert gpu.replays == len(tokens) - 1
    assert_close([*map(gpu.download, results), gpu.download(cache)], [*expected, keys])


@pytest.mark.parametrize("order", [(0, 1), (1, 0)], ids=["rows", "columns"])
@pytest.mark.parametrize("overlap", [False, True], ids=["apart", "overlapping"])
def test_a_whole_input_is_overwritten_unless_another_overlaps_it(cuda, monkeypatch, order, overlap):
    def update(x, y):
        x.add_(y)
        return ()

    def cut(memory):
        return [memory[:24].permute(order), memory[8 if overlap else 24 :][:24].T]

    values, gpu = torch.randn(48, 24), Gpu(cuda)
    run = keeping_apart(*build(update, *(x.clone() for x in cut(values))))
    memory = gpu.upload(values)
    with monkeypatch.context() as patches:
        gpu.patch(patches)
        run(cut(memory))
    assert bool(gpu.copied_to) == overlap
    x, y = cut(values)
    x.add_(y.clone())
    assert_close(gpu.download(memory), values)
