"""ncd.torch.explain at real size, and what its plans say of memory and of products."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.utils.checkpoint import checkpoint

import ncd.torch
from ncd import _core

TOKENS, HEADS, WIDTH = 8192, 16, 128
#: The bytes of the queries, and the FLOPs of one product under a causal mask.
QUERIES, PRODUCT = 2 * HEADS * TOKENS * WIDTH, HEADS * TOKENS**2 * WIDTH


def empty(*shape, dtype=torch.bfloat16):
    return torch.empty(shape, dtype=dtype, device="meta", requires_grad=dtype.is_floating_point)


def plan_of(function, *arguments):
    plan = ncd.torch.explain(function, *arguments, backward=True, gpu="h100").data
    assert not plan["fallbacks"]
    return plan


def products(plan, direction):
    return sum(kernel["predicted"]["tensor_flops"] for kernel in plan[direction]["kernels"])


def causal(*qkv, **options):
    return F.scaled_dot_product_attention(*qkv, is_causal=True, enable_gqa=True, **options)


def later(q):
    places = torch.arange(q.size(-2), device=q.device)
    return places > places[:, None]


def spelled_out(q, k, v):
    scores = q @ k.mT / math.sqrt(WIDTH)
    scores.masked_fill_(later(q), -math.inf)
    return scores.softmax(-1, dtype=torch.float32).to(q.dtype) @ v


def by_hand(q, k, v):
    scores = (q @ k.mT).float().masked_fill(later(q), -math.inf)
    powers = (scores - scores.max(-1, keepdim=True).values).exp()
    return (powers / powers.sum(-1, keepdim=True)).to(q.dtype) @ v


@pytest.mark.parametrize(
    ("attention", "batch", "groups", "forward", "backward"),
    [
        (causal, 1, 4, 2, 5),
        (causal, 2, 4, 2, 5),
        (causal, 2, HEADS, 2, 5),
        # For these the cost model prefers to compute the scores once more.
        (lambda *qkv: causal(*qkv, dropout_p=0.1), 1, HEADS, 3, 5),
        (spelled_out, 2, HEADS, 2, 7),
        (by_hand, 1, HEADS, 2, 7),
    ],
)
def test_attention_saves_one_statistic(attention, batch, groups, forward, backward):
    q, k, v = (empty(batch, heads, TOKENS, WIDTH) for heads in (HEADS, groups, groups))
    plan = plan_of(attention, q, k, v)
    assert plan["saved_bytes"] <= batch * (QUERIES + 8 * HEADS * TOKENS) + 16
    assert plan["peak_bytes"] < batch * 10 * QUERIES
    assert products(plan, "forward") < 1.05 * batch * forward * PRODUCT
    assert products(plan, "backward") < 1.05 * batch * backward * PRODUCT


def test_a_mask_that_is_an_array_is_not_copied():
    plan = plan_of(
        F.scaled_dot_product_attention,
        *(empty(1, HEADS, TOKENS, WIDTH) for _ in range(3)),
        empty(TOKENS, TOKENS, dtype=torch.bool),
    )
    assert plan["saved_bytes"] < 1.1 * QUERIES
    assert plan["peak_bytes"] < 10 * QUERIES


def test_flex_attention_is_linear():
    def attention(q, k, v, slopes):
        def score_mod(score, _, head, row, column):
            return 30 * (score / 30).tanh() + slopes[head] * (column - row)

        return flex_attention(q, k, v, score_mod, blocks)

    blocks = create_block_mask(lambda b, h, q, x: x <= q, None, None, TOKENS, TOKENS, "meta")
    operands = (empty(1, HEADS, TOKENS, WIDTH) for _ in range(3))
    plan = plan_of(attention, *operands, empty(HEADS, dtype=torch.float32).detach())
    assert plan["saved_bytes"] < 1.1 * QUERIES
    assert plan["peak_bytes"] < 10 * QUERIES


@pytest.mark.parametrize("backward", [False, True])
def test_an_op_left_to_pytorch_cuts_only_what_depends_on_it(backward):
    def attention(q, k, v):
        weights = (q @ k.mT).softmax(-1)
        return weights @ (v * 2).i0()

    operands = (empty(1, HEADS, TOKENS, WIDTH) for _ in range(3))
    plan = ncd.torch.explain(attention, *operands, backward=backward).data
    assert plan["fallbacks"][0]["op"] == "aten.i0.default"
    assert plan["peak_bytes"] < 16 * QUERIES


def test_logits_are_not_kept():
    def loss(x, weight, labels):
        return F.cross_entropy(F.linear(x, weight).float(), labels)

    plan = plan_of(loss, empty(TOKENS, 2048), empty(50000, 2048), empty(TOKENS, dtype=torch.long))
    assert plan["saved_bytes"] < 32 * TOKENS


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv = nn.RMSNorm(1024), nn.Linear(1024, 3072)
        self.mlp = nn.Sequential(nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024))

    def forward(self, x):
        qkv = self.qkv(self.norm(x)).unflatten(-1, (3, 8, 128)).permute(2, 0, 3, 1, 4)
        x = x + causal(*qkv).transpose(1, 2).flatten(2)
        return x + self.mlp(x)


def layers(count):
    with torch.device("meta"):
        return nn.Sequential(*(Layer() for _ in range(count))).bfloat16()


@pytest.mark.parametrize("backward", [False, True])
def test_equal_layers_are_derived_once(backward, monkeypatch):
    programs, explain = [], _core.explain
    monkeypatch.setattr(_core, "explain", lambda *given: programs.append(0) or explain(*given))
    plan = ncd.torch.explain(layers(6), empty(2, 2048, 1024), backward=backward).data
    assert len(programs) == 1 + backward
    assert len(plan["forward"]["kernels"]) % 6 == 0


def test_a_checkpoint_saves_only_its_input():
    model, x = layers(2), empty(2, 2048, 1024)
    plan = plan_of(lambda x: model[1](checkpoint(model[0], x, use_reentrant=False)), x)
    assert plan["saved_bytes"] <= plan_of(model[1], x)["saved_bytes"] + 2 * x.numel()


def test_the_text_and_the_page_say_where_the_time_goes(tmp_path):
    def step(x, w):
        y = x @ w
        return (y < 1).sort().values, y.softmax(-1)

    plan = ncd.torch.explain(step, empty(8192, 8192), empty(8192, 8192), gpu="h100")
    line = step.__code__.co_firstlineno + 1
    rows = [row for row in str(plan).splitlines() if "test_plans.py" in row]
    assert all(word in rows[0] for word in (f"test_plans.py:{line}", "compute", "y = x @ w"))
    assert "bandwidth" in rows[1]
    assert "aten.sort" in rows[-1]
    assert plan.data["backward"] == {"seconds": 0, "kernels": []}
    assert plan.data["saved_bytes"] == 0
    # The mask, its sorted values and their indices, and the weights.
    assert plan.data["peak_bytes"] == (1 + 1 + 8 + 2) * 8192**2
    plan.save(tmp_path / "step.html")
    page = (tmp_path / "step.html").read_text()
    assert "(y &lt; 1).sort()" in page and "stream along" in page


def test_a_step_with_its_own_backward_pass_and_optimizer():
    with torch.device("meta"):
        model = nn.Sequential(nn.Linear(512, 512, bias=False), nn.Tanh())
    optimizer = torch.optim.SGD(model.parameters())

    def step(x):
        model(x).sum().backward()
        optimizer.step()

    x = empty(64, 512, dtype=torch.float32).detach()
    plan = ncd.torch.explain(step, x, backward=True)
    assert plan.data["backward"]["kernels"] and plan.data["saved_bytes"] == x.nbytes
    assert "sgd.py" in str(plan)
    assert "linear.py" in str(ncd.torch.explain(model, x))
    assert str(ncd.torch.explain(torch.t, x)).startswith("ncd has no kernel")


def test_what_explain_refuses():
    with pytest.raises(ncd.Error, match="takes meta tensors, but .* is on cpu"):
        ncd.torch.explain(torch.sin, torch.ones(3))
    with pytest.raises(ncd.Error, match="no result requires a gradient"):
        ncd.torch.explain(torch.sin, empty(3).detach(), backward=True)
