"""Divides a graph of ATen ops between ncd and PyTorch.

The graph becomes a sequence of parts, each one call of ncd, with PyTorch's ops between them.
Views, random numbers from a seed, and ops that read no tensor belong to no part: each side that
needs one repeats it, so neither makes a copy.
"""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import fx

from .._diagram import Options
from ._body import Body, accept, find_sources, structure
from ._constants import fold_constants
from ._groups import Group, Roles, divide, find_cheap
from ._halves import halves_of
from ._layout import is_view
from ._part import Part
from ._random import DRAWS, draw_seeds, draw_seeds_at_once
from ._rules import is_light, place_of
from ._scalars import move_scalar, move_scalars
from ._tensor import Length, Unsupported, tensor_inputs, tensors_of
from ._updates import can_update, early_write_backs, is_write_back, is_written_view, write_back


class Fallback(NamedTuple):
    """An op that stays with PyTorch."""

    op: str
    reason: str
    #: "file:line" in the model, if it is known.
    place: str


@dataclass
class Report:
    """What became of one graph."""

    name: str
    #: How often each op was compiled.
    compiled: Counter[str] = field(default_factory=Counter)
    fallbacks: list[Fallback] = field(default_factory=list)
    #: The number of calls of ncd that the graph makes.
    parts: int = 0

    def __str__(self) -> str:
        lines = [
            f"{self.name}: {self.compiled.total()} ops compiled in {self.parts} "
            f"part{'s' * (self.parts != 1)}, {len(self.fallbacks)} left to PyTorch"
        ]
        for (op, reason, place), count in Counter(self.fallbacks).items():
            times = f" ({count} times)" if count > 1 else ""
            lines.append(f"  {op}{times}{' at ' if place else ''}{place}: {reason}")
        return "\n".join(lines)


def _has_effect(node: fx.Node) -> bool:
    random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
    return node.op == "call_function" and (random or node.is_impure())


class Partition:
    def __init__(
        self, module: fx.GraphModule, name: str, options: Options, device: torch.device
    ) -> None:
        self._module, self._options, self._device = module, options, device
        self.report = Report(name)
        #: The different parts. Equal layers share one.
        self.parts: dict[Any, Part] = {}
        self._sources = find_sources(module.graph)
        #: The ops that ncd can take, each with the lengths that it must be told.
        self._needs: dict[fx.Node, set[Length]] = {}
        self._roles = roles = Roles()
        fold_constants(module.graph)
        draw_seeds_at_once(module.graph, device)
        move_scalars(module.graph, device)
        for node in module.graph.nodes:
            self._classify(node)
        roles.ordered = roles.effects = set(filter(_has_effect, module.graph.nodes))
        roles.cheap = find_cheap(
            module.graph.nodes,
            roles.views,
            lambda node: is_light(node.target) if node in roles.members else None,
        )

    def _classify(self, node: fx.Node) -> None:
        roles = self._roles
        if node.op != "call_function" or node.target in (draw_seeds, move_scalar):
            return
        if is_write_back(node):
            roles.barriers.add(node)
            if is_written_view(node, roles.views, roles.members):
                roles.views.remove(node.args[1])
                roles.members.add(node.args[1])
            return
        if node.target is operator.getitem:
            (source,) = node.all_input_nodes
            if source in self._needs and tensors_of(node):
                self._needs[node], roles.weights[node] = set(), 0
                (roles.views if source in roles.views else roles.members).add(node)
            return
        if not tensors_of(node) and node.target != torch.ops.aten._local_scalar_dense.default:
            return
        try:
            self._needs[node] = accept(node, self._device, self._sources)
        except Unsupported as refusal:
            place = place_of(node)
            where = "{}:{}".format(*place) if place else ""
            reason = str(refusal).removeprefix(f"{where}: ")
            self.report.fallbacks.append(Fallback(str(node.target), reason, where))
            return
        if is_view(node) or node.target in DRAWS or not tensor_inputs(node):
            roles.views.add(node)
            return
        ops = halves.count_ops(node) if (halves := halves_of(node)) else Counter([str(node.target)])
        roles.members.add(node)
        roles.weights[node] = ops.total()
        self.report.compiled += ops

    def _part(self, group: Group, written: Iterable[fx.Node]) -> Part:
        """`written` has the write-backs that may follow the part at once."""
        pairs = [node.args[:2] for node in written if can_update(node, self._roles.members)]
        # The part needs the memory of such an input, even if it does not read it.
        group.inputs.extend([old for old, _ in pairs if old not in group.inputs])
        updates = {new: group.inputs.index(old) for old, new in pairs}
        if (key := (structure(*group), *map(updates.get, group.outputs))) not in self.parts:
            needed = set().union(*(self._needs[node] for node in group.nodes))
            body, name = Body(group.nodes, group.inputs, needed), self.report.name.split()[-1]
            self.parts[key] = Part(name, body, group.outputs, updates, self._options)
        return self.parts[key]

    def build(self, runner: Callable[[Part], Any] = lambda part: part.run) -> fx.GraphModule:
        """The result takes a list and empties it, so that an input is freed after its last use."""
        graph = fx.Graph()
        given, inputs = graph.placeholder("inputs"), self._module.graph.find_nodes(op="placeholder")
        values: dict[fx.Node, Any] = {
            node: graph.call_function(operator.getitem, (given, number))
            for number, node in enumerate(inputs)
        }
        graph.call_method("clear", (given,))

        def symbol(length: Length) -> Any:
            node, place = self._sources[length]
            return (
                values[node] if place is None else graph.call_method("size", (values[node], place))
            )

        def add_write_back(node: fx.Node) -> None:
            if node not in values:
                old, new = fx.map_arg(node.args[:2], values.get)
                values[node] = graph.call_function(write_back, (old, new))

        steps = divide(self._module.graph, self._roles)
        for step, written in zip(steps, early_write_backs(steps), strict=True):
            if isinstance(step, Group):
                part = self._part(step, written)
                self.report.parts += 1
                arguments = (*(values[node] for node in step.inputs), *map(symbol, part.symbols))
                results = graph.call_function(runner(part), arguments)
                for number, node in enumerate(step.outputs):
                    values[node] = graph.call_function(operator.getitem, (results, number))
                for node in written:
                    add_write_back(node)
            elif is_write_back(step):
                add_write_back(step)
            elif step not in values:
                values[step] = graph.node_copy(step, values.__getitem__)
        return fx.GraphModule(self._module, graph)
