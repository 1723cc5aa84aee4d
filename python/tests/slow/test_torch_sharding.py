"""Two processes under gloo train a sharded model as one process trains the whole."""

import copy

import pytest
import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn import functional as F
from torch.testing import assert_close

import ncd.torch


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.RMSNorm(16)
        self.q, self.k, self.v, self.out = (nn.Linear(16, 16, bias=False) for _ in range(4))

    def forward(self, x):
        y = self.norm(x)
        qkv = (f(y).unflatten(-1, (-1, 4)).transpose(1, 2) for f in (self.q, self.k, self.v))
        mixed = F.scaled_dot_product_attention(*qkv, is_causal=True)
        return x + self.out(mixed.transpose(1, 2).flatten(2))


def by_parameters(model, mesh, backend):
    for block in model:
        block.compile(backend=backend)
        fully_shard(block, mesh=mesh)
    fully_shard(model, mesh=mesh)
    return lambda batch: batch[mesh.get_rank()]


def by_heads(model, mesh, backend):
    for block in model:
        plan = {"q": ColwiseParallel(), "k": ColwiseParallel(), "v": ColwiseParallel()}
        parallelize_module(block, mesh, {**plan, "out": RowwiseParallel()})
        block.compile(backend=backend, fullgraph=True)
    return lambda batch: batch.flatten(0, 1)


def train_one_rank(rank, store, shard):
    distributed.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(0)
    alone, backend = nn.Sequential(Block(), Block()), ncd.torch.Backend()
    share_of = shard(shared := copy.deepcopy(alone), init_device_mesh("cpu", (2,)), backend)
    for batch in torch.randn(2, 2, 3, 6, 16):
        for model, x in [(shared, share_of(batch)), (alone, batch.flatten(0, 1))]:
            model.zero_grad()
            model(x).square().mean().backward()
            torch.optim.SGD(model.parameters(), lr=0.5, foreach=False).step()
    for ours, theirs in zip(shared.parameters(), alone.parameters(), strict=True):
        assert_close(ours.full_tensor() if isinstance(ours, DTensor) else ours, theirs)
    left = {each.op for report in backend.reports for each in report.fallbacks}
    assert all(op.startswith("_c10d_functional.") for op in left), left
    assert "gradient of aten.bmm.default" in backend.reports[-1].compiled
    distributed.destroy_process_group()


@pytest.mark.parametrize("shard", [by_parameters, by_heads])
def test_sharded_training(shard, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(train_one_rank, args=(tmp_path / "store", shard), nprocs=2)
