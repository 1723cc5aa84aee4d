"""Bounds on the elements of integer tensors, which show that some indices need no check."""

from __future__ import annotations

import math
import operator
from typing import Any

import sympy
import torch
from torch import fx

from ._rules import overloads
from ._tensor import Length, length_of, shape_of

#: Ops whose result has all the elements of their first argument, and no others.
REARRANGEMENTS = overloads(
    "alias clone detach expand flip permute repeat squeeze.dim squeeze.dims unsqueeze view "
    "_unsafe_view"
)
_SELECTIONS = REARRANGEMENTS | overloads("gather index.Tensor index_select select.int slice.Tensor")
_RANGES = overloads("arange arange.start arange.start_step")
_SEARCHES = overloads("argmax argmin")
# Each gives values and then indices. A number is the place of `dim` among the arguments.
_PAIRS = {
    **dict.fromkeys(overloads("max.dim min.dim sort"), 1),
    **dict.fromkeys(overloads("topk"), 2),
}
_UNKNOWN = -sympy.oo, sympy.oo
#: Bounds follow so many ops, which keeps the work small where a value has two uses.
_DEPTH = 12

aten = torch.ops.aten


def _argument(node: fx.Node, place: int, name: str, default: Any = None) -> Any:
    return node.args[place] if place < len(node.args) else node.kwargs.get(name, default)


def _positions(search: fx.Node, dim: int | None) -> tuple[Length, Length]:
    shape = shape_of(search.args[0].meta["val"]) or [1]
    return 0, (math.prod(shape) if dim is None else shape[dim]) - 1


def _at_most(a: Length, b: Length) -> bool:
    return bool(sympy.sympify(b - a).is_extended_nonnegative)


def _bounds(node: Any, depth: int) -> tuple[Length, Length]:
    value = node.meta.get("val") if isinstance(node, fx.Node) else node
    if isinstance(value, int | torch.SymInt):
        return length_of(value), length_of(value)
    # Arithmetic in a narrower type may wrap.
    if not isinstance(value, torch.Tensor) or value.dtype != torch.int64 or not depth:
        return _UNKNOWN
    target = node.target

    def of(place: int, name: str = "") -> tuple[Length, Length]:
        return _bounds(_argument(node, place, name), depth - 1)

    if target in _SELECTIONS:
        return of(0)
    if target is aten.full.default:
        return of(1)
    if target in _RANGES and _argument(node, 2, "step", 1) == 1:
        start = (0, 0) if target is aten.arange.default else of(0)
        return start[0], start[1] + shape_of(value)[0] - 1
    if target in _SEARCHES:
        return _positions(node, _argument(node, 1, "dim"))
    if target is operator.getitem and node.args[1] == 1 and (pair := node.args[0]).target in _PAIRS:
        return _positions(pair, _argument(pair, _PAIRS[pair.target], "dim", -1))
    if target is aten.clamp.default and _at_most(of(1, "min")[0], of(2, "max")[0]):
        return of(1, "min")[0], of(2, "max")[1]
    if target in (aten.remainder.Scalar, aten.remainder.Tensor) and _at_most(1, of(1)[0]):
        return 0, of(1)[1] - 1
    if target in (aten.add.Tensor, aten.sub.Tensor) and _argument(node, 2, "alpha", 1) == 1:
        (a, b), (c, d) = of(0), of(1)
        low, high = (a + c, b + d) if target is aten.add.Tensor else (a - d, b - c)
        return (low, high) if sympy.sympify(high - low).is_finite else _UNKNOWN
    return _UNKNOWN


def is_within(node: fx.Node, low: Length, high: Length) -> bool:
    """Whether every element is known to be at least `low` and at most `high`."""
    least, most = _bounds(node, _DEPTH)
    return _at_most(low, least) and _at_most(most, high)
