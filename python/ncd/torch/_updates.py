"""Inputs that a graph changes.

Such a graph computes an input's new value, and ends by writing that back. If nothing after a part
needs the old value, the part offers the compiler the input's memory for the new one. The compiler
takes it where its kernels allow, and then nothing is left to write.
"""

from __future__ import annotations

import math
from collections.abc import Container, Sequence
from typing import Any

import torch
from torch import fx

from .._pending import Use, find_overlapped
from ._cotangents import Boxed
from ._groups import Group
from ._layout import copy_of, has_gaps, is_view
from ._tensor import summary, value_of

aten = torch.ops.aten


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


def _stays_inside(node: fx.Node, members: Container[fx.Node], but: fx.Node) -> bool:
    return all(
        user is but
        or user in members
        or _is_size(user)
        or (is_view(user) and _stays_inside(user, members, but))
        for user in node.users
    )


def _is_like_its_input(node: fx.Node) -> bool:
    old, new = (value_of(x) for x in node.args[:2])
    return old.layout == torch.strided and summary(old) == summary(new) and not has_gaps(old)


def can_update(node: fx.Node, members: Container[fx.Node]) -> bool:
    """Whether a write-back's source lies in memory as the input does, and only parts see it."""
    return _is_like_its_input(node) and _stays_inside(node.args[1], members, node)


def is_written_view(node: fx.Node, views: Container[fx.Node], members: Container[fx.Node]) -> bool:
    """Whether a write-back's source is a view, as after `x.view(-1).add_(1)`, that a part had
    better give than the tensor under it."""
    source = node.args[1]
    if source not in views or len(source.users) > 1 or not _is_like_its_input(node):
        return False
    while source in views and is_view(source):
        source = source.args[0]
    return source in members


def _span(tensor: torch.Tensor, written: bool) -> Use:
    start, size = tensor.data_ptr(), tensor.nbytes
    if size and not tensor.is_contiguous():
        reaches = ((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
        size = (1 + sum(reaches)) * tensor.itemsize
    return Use(start, start + size, written)


def keeping_apart(run: Boxed, graph: fx.Graph) -> Boxed:
    """No guard sees that two inputs overlap, if they did not when the graph was traced. An input
    that changes is then copied first, so that the other keeps its values until the end."""
    changed = {node.args[0] for node in graph.nodes if is_write_back(node)}
    inputs = [
        (place, node in changed)
        for place, node in enumerate(graph.find_nodes(op="placeholder"))
        if isinstance(x := value_of(node), torch.Tensor) and x.layout == torch.strided
    ]

    def checked(arguments: list[Any]) -> Any:
        numbers = find_overlapped([_span(arguments[place], written) for place, written in inputs])
        pairs = []
        for place, _ in map(inputs.__getitem__, numbers):
            pairs.append((arguments[place], copy_of(arguments[place])))
            arguments[place] = pairs[-1][1]
        results = run(arguments)
        for old, new in pairs:
            old.copy_(new)
        return results

    return checked if changed else run
