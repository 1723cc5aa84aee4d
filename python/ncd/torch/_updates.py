"""Inputs that a graph changes.

Such a graph computes an input's new value, and ends by writing that back. Where only some elements
change, as in a cache, a part scatters them into the input itself, and nothing is left to write.
"""

from __future__ import annotations

import functools
import math
import operator
import re
from collections.abc import Container, Sequence
from typing import Any

import torch
from torch import fx

from .. import _ops
from .._array import Array, Size, arange, position, ravel
from .._math import where
from ._body import arguments_of
from ._derivatives import marked
from ._groups import Group
from ._indexing import WRITES, Write, update_grid
from ._layout import is_contiguous, is_view
from ._movement import replaced, shifted, start_of
from ._rules import Op
from ._tensor import broadcast, length_of, summary, value_of

aten = torch.ops.aten

#: Ops that replace a view of a tensor, each with the op that takes that view.
_VIEWS = {
    aten.slice_scatter.default: aten.slice.Tensor,
    aten.select_scatter.default: aten.select.int,
}


def is_write_back(node: fx.Node) -> bool:
    return node.target is aten.copy_.default and node.args[0].op == "placeholder"


def write_back(old: torch.Tensor, new: torch.Tensor) -> torch.Tensor:
    return old if new is old else old.copy_(new)


def early_write_backs(steps: Sequence[Group | fx.Node]) -> list[list[fx.Node]]:
    """For each step, those that can follow it at once, since nothing later reads the old value."""
    last_read: dict[fx.Node, float] = {}
    made: dict[fx.Node, int] = {}
    early: list[list[fx.Node]] = [[] for _ in steps]
    for number, step in enumerate(steps):
        if isinstance(step, Group):
            made.update(dict.fromkeys(step.outputs, number))
            read = step.inputs
        elif is_write_back(step):
            read = step.all_input_nodes[1:]
        else:
            read = [] if _is_size(step) else step.all_input_nodes
        # A view may be read at any later time.
        until = math.inf if isinstance(step, fx.Node) and is_view(step) else number
        last_read.update({node: max(until, last_read.get(node, 0)) for node in read})
    for step in steps:
        if isinstance(step, fx.Node) and is_write_back(step):
            old, new = step.args[:2]
            if new in made and last_read.get(old, -1) <= made[new]:
                early[made[new]].append(step)
    return early


def _is_size(node: fx.Node) -> bool:
    return node.target in (aten.sym_size.int, aten.sym_stride.int, aten.sym_numel.default)


def _is_write(node: fx.Node) -> bool:
    if node.target in _VIEWS:
        return True
    accumulates = "index_put" in str(node.target) and any([*node.args[3:], *node.kwargs.values()])
    return node.target in WRITES and "add" not in str(node.target) and not accumulates


def _underlying(node: fx.Node) -> fx.Node:
    while node.target is aten.alias.default:
        node = node.args[0]
    return node


def _stays_inside(node: fx.Node, members: Container[fx.Node], but: fx.Node) -> bool:
    return all(
        user is but
        or user in members
        or _is_size(user)
        or (is_view(user) and _stays_inside(user, members, but))
        for user in node.users
    )


def can_update(node: fx.Node, members: Container[fx.Node]) -> bool:
    """Whether a write-back changes only some elements, and its source is seen only by parts."""
    old, new = node.args[:2]
    if (
        not _is_write(new)
        or _underlying(new.args[0]) is not old
        or not is_contiguous(value_of(old))
    ):
        return False
    return summary(value_of(old)) == summary(value_of(new)) and _stays_inside(new, members, node)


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
