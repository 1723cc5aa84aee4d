"""Writes to some elements of an input, as of a cache, as scatters into the input itself."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx

from .. import _ops
from .._array import Array, Size, arange, position, ravel
from .._math import where
from ._body import arguments_of
from ._derivatives import marked
from ._indexing import WRITES, Write, update_grid
from ._layout import is_contiguous
from ._movement import replaced, shifted, start_of
from ._rules import Op
from ._tensor import broadcast, length_of, value_of

aten = torch.ops.aten

#: Ops that replace a view of a tensor, each with the op that takes that view.
_VIEWS = {
    aten.slice_scatter.default: aten.slice.Tensor,
    aten.select_scatter.default: aten.select.int,
}


def _is_write(node: fx.Node) -> bool:
    if node.target in _VIEWS:
        return True
    accumulates = "index_put" in str(node.target) and any([*node.args[3:], *node.kwargs.values()])
    return node.target in WRITES and "add" not in str(node.target) and not accumulates


def _underlying(node: fx.Node) -> fx.Node:
    while node.target is aten.alias.default:
        node = node.args[0]
    return node


def is_write_into(new: fx.Node, old: fx.Node) -> bool:
    """Whether `new` is `old` with some elements changed, as `write_into` needs."""
    return _is_write(new) and _underlying(new.args[0]) is old and is_contiguous(value_of(old))


def _settings(node: fx.Node, first: int) -> list[Any]:
    """The axis, the start and the step of a slice; or the axis and the index."""
    given = [length_of(value_of(x)) if isinstance(x, fx.Node) else x for x in node.args[first:]]
    if node.target in (aten.select.int, aten.select_scatter.default):
        return given
    dim, start, _, step = given + [0, 0, None, 1][len(given) :]
    return [dim, start or 0, step]


def _find_write(op: Op, values: dict[fx.Node, Any]) -> Write:
    node = op.node
    arguments, keywords = arguments_of(node, values)
    if node.target in WRITES:
        return WRITES[node.target](op, *arguments, **keywords)
    whole, part, inner = arguments[0], arguments[1], _underlying(node.args[1])
    view = _underlying(inner.args[0]) if inner in values and _is_write(inner) else node
    dim, start, *step = _settings(node, 2)
    same = view.target is _VIEWS[node.target] and _settings(view, 1) == [dim, start, *step]
    if same and _underlying(view.args[0]) is _underlying(node.args[0]):
        positions, updates, _ = _find_write(Op(inner, op.lengths), values)
    else:
        positions = update_grid(op, part.shape)
        updates = part.at(positions)
    first, dim = start_of(op, start, whole.shape[dim]), dim % whole.rank
    if not step:
        return Write([*positions[:dim], first, *positions[dim:]], updates)
    along = positions[dim] if step == [1] else positions[dim] * op.lengths.value(step[0])
    return Write(replaced(positions, dim, shifted(along, first)), updates)


def _is_steady(formula: str, axis: str) -> bool:
    """Whether a formula is a positive multiple of an axis's position, plus something else."""
    return bool(
        re.fullmatch(
            rf"\(*{axis}( \* [1-9]\d*\))?( [-+] (?:(?!\b{axis}\b| \* | mod |div).)*)?\)*", formula
        )
    )


def _without_losers(positions: Sequence[Size], updates: Array) -> list[Size]:
    """Of the updates that meet, all but the last go outside the tensor, where they are dropped."""
    arrays = {place: at for place, at in enumerate(positions) if isinstance(at, Array)}
    apart = {
        at.axes[0]
        for at in arrays.values()
        if len(at.axes) == 1 and at._affine and _is_steady(at._affine, at.axes[0])
    }
    if not (items := [name for name in updates.axes if name not in apart]):
        return list(positions)
    others = {name: arange(f"{name}_other", updates.size(name)) for name in items}
    keys = {place: at for place, at in arrays.items() if set(at.axes) & set(items)}
    meet = [
        at == at.at(fill=0, **{n: others[n] for n in at.axes if n in others})
        for at in keys.values()
    ]
    is_later: Any = ravel(list(others.values())) > ravel(list(map(updates.index, items)))
    loses = functools.reduce(operator.and_, meet, is_later).max(
        [x.axes[0] for x in others.values()]
    )
    place = next(iter(keys), 0)
    return replaced(positions, place, where(loses, -1, positions[place]))


def write_into(argument: Array, op: Op, values: dict[fx.Node, Any]) -> Array:
    """The result of `op`, as a scatter into a function's very argument."""
    positions, updates, _ = _find_write(op, values)
    updates = broadcast(updates.astype(argument.dtype), *positions)
    at = dict(zip(argument.axes, map(position, _without_losers(positions, updates)), strict=True))
    return marked(Array(_ops.scatter(argument._node, updates._node, at, add=False)), "ncd.distinct")
