"""Training through the backend follows eager PyTorch."""

import copy

import torch
from torch import distributed, nn
from torch.nn import functional as F
from torch.testing import assert_close

import ncd.torch

WORDS, WIDTH, HEADS = 11, 16, 2


class Transformer(nn.Module):
    """Its attention is capped, sees six tokens, fades with distance, and may attend to a sink."""

    def __init__(self):
        super().__init__()
        self.embed, self.norm = nn.Embedding(WORDS, WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.head = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WORDS)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 32), nn.GELU(), nn.Linear(32, WIDTH))
        self.fade = nn.Parameter(torch.full((HEADS, 1, 1), 0.1))
        self.sink = nn.Parameter(torch.zeros(HEADS, 1, 1))

    def forward(self, tokens, goals):
        x = self.embed(tokens)
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        place = torch.arange(tokens.size(1))
        distance = place[:, None] - place
        scores = 4 * torch.tanh(q @ k.mT / 8) - self.fade * distance
        weights = torch.where((distance >= 0) & (distance < 6), scores, -torch.inf).exp()
        mixed = weights / (weights.sum(-1, keepdim=True) + self.sink.exp()) @ v
        x = x + mixed.transpose(1, 2).flatten(2)
        return F.cross_entropy(self.head(x + self.mlp(x)).flatten(0, 1), goals.flatten())


def train(model, steps):
    optimizer, losses = torch.optim.Adam(model.parameters(), lr=0.02), []
    data = torch.Generator().manual_seed(0)
    for _ in range(steps):
        text = (torch.randint(WORDS, (2, 1), generator=data) + 3 * torch.arange(10)) % WORDS
        loss = model(text[:, :-1], text[:, 1:])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def test_twenty_steps_along_the_eager_loss_curve():
    torch.manual_seed(0)
    model, backend = Transformer(), ncd.torch.Backend()
    actual = train(torch.compile(copy.deepcopy(model), backend=backend, fullgraph=True), 20)
    expected = train(model, 20)
    assert expected[-1] < expected[0] / 10
    assert_close(actual, expected, rtol=1e-3, atol=0)
    assert [(r.name, r.fallbacks) for r in backend.reports] == [("forward", []), ("backward", [])]


class Perceptron(nn.Sequential):
    def forward(self, x):
        # Under DistributedDataParallel, Dynamo skips a forward that is PyTorch's own.
        return self[1](self[0](x).tanh())


def train_one_rank(rank, store):
    distributed.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    torch.manual_seed(0)
    alone = Perceptron(nn.Linear(6, 8), nn.Linear(8, 2))
    shared = copy.deepcopy(alone)
    compiled = torch.compile(nn.parallel.DistributedDataParallel(shared), backend="ncd")
    for batch in torch.randn(3, 2, 4, 6):
        for model, x in [(compiled, batch[rank]), (alone, batch)]:
            model.zero_grad()
            model(x).square().mean().backward()
            torch.optim.SGD(model.parameters(), lr=0.5).step()
    assert_close(shared.state_dict(), alone.state_dict())
    reports = ncd.torch.backend.reports
    assert [(r.name, r.fallbacks) for r in reports] == [("forward", []), ("backward", [])], reports
    distributed.destroy_process_group()


def test_two_processes_train_as_one_does_on_both_halves(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(train_one_rank, args=(tmp_path / "store",), nprocs=2)
