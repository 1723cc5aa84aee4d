"""Spells PyTorch's attention out, before autograd would choose among its fused kernels."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from types import FunctionType
from typing import Any

import torch
from torch import fx
from torch._subclasses import FakeTensor
from torch.nn import functional as F
from torch.nn.attention import flex_attention  # noqa: F401 - it defines its op

from ._body import structure
from ._derivatives import MAY_NARROW
from ._flex import at_each_score, in_listed_blocks
from ._layout import inverse, memory_order
from ._tensor import shape_of


def _as_autocast_would(x: torch.Tensor | None) -> Any:
    if x is None or not x.is_floating_point() or x.dtype == torch.float64:
        return x
    device = x.device.type
    narrows = not x.is_meta and torch.is_autocast_enabled(device)
    return x.to(torch.get_autocast_dtype(device)) if narrows else x


def _without_autocast(x: torch.Tensor) -> AbstractContextManager[Any]:
    return nullcontext() if x.is_meta else torch.autocast(x.device.type, enabled=False)


def _weigh(scores: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """A softmax that gives zeros for a row of -inf, with each row's maximum and sum."""
    top = scores.detach().amax(-1, keepdim=True)
    is_empty = top == -math.inf
    powers = (scores - torch.where(is_empty, 0, top)).exp()
    total = powers.sum(-1, keepdim=True) + torch.where(is_empty, 1.0, 0.0)
    return powers / total, top, total


def _scores(
    query: torch.Tensor, key: torch.Tensor, mask: torch.Tensor | None, is_causal: bool, scale: float
) -> torch.Tensor:
    wide = torch.promote_types(query.dtype, torch.float32)
    scores = query.to(wide) @ key.to(wide).mT * scale
    if is_causal:
        rows, columns = (torch.arange(x.size(-2), device=x.device) for x in (query, key))
        scores = torch.where(columns <= rows[:, None], scores, -math.inf)
    if mask is None:
        return scores
    return torch.where(mask, scores, -math.inf) if mask.dtype == torch.bool else scores + mask


def _scaled_dot_product(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> torch.Tensor:
    # Autocast narrows the operands of the whole. Left on, it would narrow the scores too.
    query, key, value, attn_mask = map(_as_autocast_would, (query, key, value, attn_mask))
    if enable_gqa:
        key, value = (x.repeat_interleave(query.size(-3) // x.size(-3), -3) for x in (key, value))
    scale = 1 / math.sqrt(query.size(-1)) if scale is None else scale
    with _without_autocast(query):
        weights = _weigh(_scores(query, key, attn_mask, is_causal, scale))[0]
        if dropout_p:
            kept = torch.native_dropout(weights.detach(), dropout_p, True)[1]
            weights = torch.where(kept, weights * (1 / (1 - dropout_p) if dropout_p < 1 else 0), 0)
        return weights.to(value.dtype) @ value


def _laid_out(result: torch.Tensor, order: Sequence[int]) -> torch.Tensor:
    """With its axes in this order in memory, which later views rely on."""
    if list(order) == sorted(order):
        return result
    moved = result.permute(order).clone(memory_format=torch.contiguous_format)
    return moved.permute(inverse(order))


@functools.cache
def _attention_in(*order: int) -> Callable[..., torch.Tensor]:
    def attention(*arguments: Any, **keywords: Any) -> torch.Tensor:
        return _laid_out(_scaled_dot_product(*arguments, **keywords), order)

    return attention


def _flex_with(
    score_mod: fx.GraphModule, mask_mod: fx.GraphModule, order: Sequence[int], unit: float
) -> Callable[..., Any]:
    """It also gives each row's log-sum-exp and maximum, times `unit`."""

    def attention(
        operands: Any, scale: float, blocks: Any, for_scores: Any, for_mask: Any
    ) -> tuple[torch.Tensor, ...]:
        query, key, value = map(_as_autocast_would, operands)
        key, value = (x.repeat_interleave(query.size(1) // x.size(1), 1) for x in (key, value))
        with _without_autocast(query):
            scores = _scores(query, key, None, False, scale)
            modified = at_each_score(score_mod, scores, for_scores, True).to(scores.dtype)
            seen = at_each_score(mask_mod, scores, for_mask, False)
            if (listed := in_listed_blocks(scores, *blocks)) is not None:
                seen = seen & listed
            weights, top, total = _weigh(torch.where(seen, modified, -math.inf))
            result = _laid_out(weights.to(value.dtype) @ value, order)
            return result, (top + total.log())[..., 0] * unit, top[..., 0] * unit

    return attention


def _describe(function: fx.GraphModule) -> Any:
    inputs = function.graph.find_nodes(op="placeholder")
    return structure([node for node in function.graph.nodes if node not in inputs], inputs, [])


def _open_flex(module: fx.GraphModule, node: fx.Node, known: dict[Any, Any]) -> None:
    *operands, score_mod, block_mask, scale, settings, for_scores, for_mask = node.args
    functions = [getattr(module, each.target) for each in (score_mod, block_mask[-1])]
    order = tuple(memory_order(node.meta["example_value"][0]))
    unit = 1 if settings.get("BACKEND") == "FLASH" else 1 / math.log(2)
    # Equal layers get one function. Their graphs differ in the names of what they capture.
    key = *map(_describe, functions), order, unit
    node.target = known.setdefault(key, _flex_with(functions[0], functions[1], order, unit))
    node.args = operands, scale, (block_mask[2:6], *block_mask[-3:-1]), for_scores, for_mask


@functools.cache
def _calling_our_attention(function: Any) -> Any:
    """A copy of a function of torch.nn.functional that Dynamo does not look into."""
    names = {**function.__globals__, "scaled_dot_product_attention": _scaled_dot_product}
    # Under a torch function mode it calls itself again, by name.
    names[function.__name__] = FunctionType(function.__code__, names, argdefs=function.__defaults__)
    return names[function.__name__]


def _has_ordinary_operands(node: fx.Node) -> bool:
    """A subclass, such as a nested tensor, gives attention a meaning of its own."""
    examples = (source.meta.get("example_value") for source in node.all_input_nodes)
    return all(
        isinstance(x, FakeTensor) and 0 not in shape_of(x)
        for x in examples
        if isinstance(x, torch.Tensor)
    )


def open_attention(module: fx.GraphModule) -> None:
    known: dict[Any, Any] = {}
    for each in module.modules():
        if not isinstance(each, fx.GraphModule):
            continue
        for node in each.graph.nodes:
            if node.target is F.scaled_dot_product_attention and _has_ordinary_operands(node):
                node.target = _attention_in(*memory_order(node.meta["example_value"]))
            elif node.target is F.multi_head_attention_forward and _has_ordinary_operands(node):
                node.target = _calling_our_attention(node.target)
            elif node.target is torch.ops.higher_order.flex_attention and _has_ordinary_operands(
                node
            ):
                _open_flex(each, node, known)
            else:
                continue
            # As in PyTorch's own fused kernels.
            node.meta[MAY_NARROW] = True
        each.recompile()
