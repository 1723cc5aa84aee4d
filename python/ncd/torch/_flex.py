"""Applies the score and mask functions of `flex_attention` to whole tensors."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx

#: The size of the one block of a call without a BlockMask.
_WHOLE = 1 << 30


class _Elementwise(fx.Interpreter):  # type: ignore[misc]
    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        """Python would take a tensor without axes for a number, which a batch of them is not."""
        if target is not operator.getitem or not isinstance(args[0], torch.Tensor):
            return target(*args, **kwargs)
        indices = args[1] if isinstance(args[1], tuple) else (args[1],)
        if not any(isinstance(at, torch.Tensor) for at in indices):
            return target(*args)
        others = tuple(slice(None) if isinstance(at, torch.Tensor) else at for at in indices)
        tensors = [
            at if isinstance(at, torch.Tensor) else None
            for at in indices
            if not isinstance(at, int)
        ]
        return torch.ops.aten.index(args[0][others], tensors)


def at_each_score(
    function: fx.GraphModule, scores: torch.Tensor, captured: Sequence[Any], takes_score: bool
) -> torch.Tensor:
    """`function` of a batch, a head, a query and a key, and before those maybe of their score."""

    def once(*arguments: Any) -> Any:
        return _Elementwise(function).run(*arguments, *captured)

    mapped = once
    for place in reversed(range(4)):
        along = [0 if number == place else None for number in range(4)]
        mapped = torch.vmap(mapped, (*[0] * takes_score, *along))
    positions = (torch.arange(size, device=scores.device) for size in scores.shape)
    result: torch.Tensor = mapped(*[scores] * takes_score, *positions)
    return result


def in_listed_blocks(
    scores: torch.Tensor, lists: Sequence[Any], rows: int, columns: int
) -> torch.Tensor | None:
    """Whether a BlockMask lists each score's block. `lists` has counts and indices in turn."""
    if rows == columns == _WHOLE:
        return None
    blocks = torch.arange((scores.size(-1) + columns - 1) // columns, device=scores.device)
    listed = None
    for counts, indices in zip(lists[::2], lists[1::2], strict=True):
        if counts is not None:
            counted = torch.arange(indices.size(-1), device=scores.device) < counts[..., None]
            found = ((indices[..., None] == blocks) & counted[..., None]).any(-2)
            listed = found if listed is None else listed | found
    assert listed is not None
    spread = listed.repeat_interleave(rows, -2).repeat_interleave(columns, -1)
    return spread[..., : scores.size(-2), : scores.size(-1)]
