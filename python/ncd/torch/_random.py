"""PyTorch's random ops as a seed from its generator, and `ncd.uniform` of that seed."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch._inductor import config as inductor_config
from torch.utils.checkpoint import CheckpointPolicy

from .._array import Array
from .._function import Function, Signature
from .._random import uniform
from ._layout import inverse, is_view, memory_order
from ._rules import Op, overloads, rule
from ._tensor import Tensor, broadcast, shape_of

#: The bits of each type's significand. A number of f64 would need more than a word.
_PRECISIONS = {torch.float32: 24, torch.float16: 11, torch.bfloat16: 8}
_SEEDS = -(2**63), 2**63 - 1


@functools.cache
def _drawing(rank: int) -> Function:
    """Takes a seed, and an empty array that only brings the sizes."""
    names = [f"d{place}" for place in range(rank)]
    signature = Signature([[], [*names, "none"]], [names], frozenset(names))
    return Function(lambda seed, sizes: uniform(seed, sizes.sum("none")), signature, {}, "uniform")


def _run_uniform(seed: torch.Tensor, size: Sequence[int]) -> torch.Tensor:
    """Runs where PyTorch needs the numbers as a tensor. Like a part, it drops axes of one."""
    long = [length for length in size if length != 1]
    numbers: torch.Tensor = _drawing(len(long))(seed, seed.new_empty((*long, 0)))
    return numbers.view(size)


def _run_mask(seed: torch.Tensor, size: Sequence[int], p: float) -> torch.Tensor:
    return _run_uniform(seed, size) < p


_uniform = torch.library.custom_op("ncd::uniform", _run_uniform, mutates_args=())
_mask = torch.library.custom_op("ncd::mask", _run_mask, mutates_args=())
_uniform.register_fake(lambda seed, size: seed.new_empty(size, dtype=torch.float32))
_mask.register_fake(lambda seed, size, p: seed.new_empty(size, dtype=torch.bool))

#: Every part and pass that needs the result of one of these computes it from the seed.
DRAWS = overloads("ncd::uniform ncd::mask")


@rule("ncd::uniform")
def _uniform_rule(op: Op, seed: Tensor, _: Any) -> Array:
    return uniform(seed.array, broadcast(seed.array, *op.grid))


@rule("ncd::mask")
def _mask_rule(op: Op, seed: Tensor, size: Any, p: float) -> Array:
    return _uniform_rule(op, seed, size) < p


def draw_seed(device: torch.device) -> torch.Tensor:
    return torch.ops.aten.randint.low(*_SEEDS, [], device=device)


def _draw(like: torch.Tensor, p: float | None = None) -> torch.Tensor:
    """New numbers, or whether they are below `p`, laid out in memory as `like` is."""
    seed, order = draw_seed(like.device), memory_order(like)
    size = [like.size(place) for place in order]
    drawn: torch.Tensor = _uniform(seed, size) if p is None else _mask(seed, size, p)
    return drawn if order == sorted(order) else drawn.permute(inverse(order))


def _can_draw(like: torch.Tensor, generator: Any = None) -> bool:
    usual = like.device.type in ("cpu", "cuda", "meta") and like.layout == torch.strided
    return usual and generator is None and 0 not in shape_of(like)


def _is_probability(p: Any) -> bool:
    return isinstance(p, int | float) and 0 <= p <= 1


def _dropout(x: torch.Tensor, p: float, train: bool | None) -> Any:
    if train is False or not (_can_draw(x) and _is_probability(p) and x.is_floating_point()):
        return NotImplemented
    mask = _draw(x, 1.0 - p)
    return x * mask * (1 / (1 - p) if p < 1 else 0.0), mask


def _rand_as(like: torch.Tensor) -> Any:
    if not _can_draw(like) or like.dtype not in _PRECISIONS:
        return NotImplemented
    if like.dtype == torch.float32:
        return _draw(like)
    # Rounding to the nearest could give 1.
    steps = 2.0 ** _PRECISIONS[like.dtype]
    return ((_draw(like) * steps).floor() / steps).to(like.dtype)


def _rand(size: Sequence[int], **options: Any) -> Any:
    return NotImplemented if options.get("pin_memory") else _rand_as(torch.empty(size, **options))


def _rand_like(x: torch.Tensor, **options: Any) -> Any:
    return NotImplemented if options.get("pin_memory") else _rand_as(torch.empty_like(x, **options))


def _bernoulli(x: torch.Tensor, p: Any = None, *, generator: Any = None) -> Any:
    """Without `p`, the elements of `x` are the probabilities, and the result is contiguous."""
    if not _can_draw(x, generator):
        return NotImplemented
    if p is None:
        x, p = x.new_empty(x.shape), x
    if not isinstance(p, torch.Tensor):
        return _draw(x, float(p)).to(x.dtype) if _is_probability(p) else NotImplemented
    if p.dtype not in _PRECISIONS or p.device != x.device:
        return NotImplemented
    torch._assert_async(((p >= 0) & (p <= 1)).amin(), "bernoulli needs probabilities in [0, 1]")
    return (_draw(x) < p).to(x.dtype)


def random_decompositions() -> dict[Any, Callable[..., Any]]:
    """None if the user asks, as of Inductor, for the very numbers of eager mode."""
    table: dict[str, Callable[..., Any]] = {
        "native_dropout": _dropout,
        "rand": _rand,
        "rand_like": _rand_like,
        "bernoulli bernoulli.p bernoulli.Tensor": _bernoulli,
    }
    if inductor_config.fallback_random:
        return {}
    return {op: function for names, function in table.items() for op in overloads(names)}


def is_seed(op: Any, arguments: Sequence[Any]) -> bool:
    return op is torch.ops.aten.randint.low and tuple(arguments) == (*_SEEDS, [])


def draw_seeds(count: int, device: torch.device) -> tuple[torch.Tensor, ...]:
    # Each lies at a multiple of 16 bytes, as the argument of a kernel should.
    return tuple(torch.randint(*_SEEDS, (count, 2), device=device)[:, 0].unbind())


def draw_seeds_at_once(graph: fx.Graph, device: torch.device) -> None:
    """One draw from PyTorch's generator, before the first part, serves a whole graph."""
    seeds = [n for n in graph.nodes if is_seed(n.target, n.args) and n.meta["val"].device == device]
    if not seeds or inductor_config.fallback_random:
        return
    with graph.inserting_before(next(n for n in graph.nodes if n.op != "placeholder")):
        drawn = graph.call_function(draw_seeds, (len(seeds), device))
    drawn.meta["val"] = [seed.meta["val"] for seed in seeds]
    for number, seed in enumerate(seeds):
        seed.target, seed.args, seed.kwargs = operator.getitem, (drawn, number), {}


def keep_seeds_for_masks(joint: fx.Graph) -> None:
    """Has the backward pass get seeds in place of masks, also under a checkpoint."""
    drawn: set[fx.Node] = set()
    for node in joint.nodes:
        copies = is_view(node) or node.target is torch.ops.aten._to_copy.default
        if node.target in DRAWS or (copies and node.args[0] in drawn):
            drawn.add(node)
            node.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE
            node.meta.setdefault("ac_graph_id", 0)
        elif is_seed(node.target, node.args) and "recompute" in node.meta:
            node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
