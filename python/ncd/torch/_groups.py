"""Divides a graph into groups of ops that ncd takes together, and PyTorch's ops between them.

An op of PyTorch's ends a *stage*. What it does not depend on goes before it or after it, wherever
less must be stored. A stage is then cut where it repeats itself, so that equal layers give equal
groups.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import networkx
import torch
from torch import fx

from ._repeats import cut_at_repeats
from ._tensor import tensor_inputs, tensors_of, typical_bytes, typical_elements, value_of

#: A smaller array is never worth computing twice.
_LARGE = 1 << 16
#: The bytes of what must not be cut from its users, such as the tuple of an op's results.
_UNCUT = 1 << 80


@dataclass
class Roles:
    #: The ops that ncd takes.
    members: set[fx.Node] = field(default_factory=set)
    #: Ops that cost nothing. Each group that needs one repeats it, and so does PyTorch.
    views: set[fx.Node] = field(default_factory=set)
    #: Ops that each group repeats, because their result is far larger than their sources.
    cheap: set[fx.Node] = field(default_factory=set)
    #: PyTorch's ops that keep their order, and those that run even if nothing uses them.
    ordered: set[fx.Node] = field(default_factory=set)
    effects: set[fx.Node] = field(default_factory=set)
    #: PyTorch's ops that no other op may pass.
    barriers: set[fx.Node] = field(default_factory=set)
    #: For a member that stands for several ops, their number.
    weights: dict[fx.Node, int] = field(default_factory=dict)


class Group(NamedTuple):
    nodes: list[fx.Node]
    inputs: list[fx.Node]
    outputs: list[fx.Node]


def _elements(nodes: Iterable[fx.Node]) -> int:
    return sum(typical_elements(x) for node in nodes for x in tensors_of(node))


def _bytes(node: fx.Node) -> int:
    value = value_of(node)
    return typical_bytes(value) if isinstance(value, torch.Tensor) else _UNCUT


def find_cheap(
    nodes: Iterable[fx.Node], views: set[fx.Node], is_light: Callable[[fx.Node], bool | None]
) -> set[fx.Node]:
    """Such as masks, and integers that depend on no input.

    `is_light` says whether an op takes constant time for an element, or None if it must run once.
    """
    cheap: set[fx.Node] = set()
    stored: dict[fx.Node, set[fx.Node]] = {}
    for node in nodes:
        if node not in views and (light := is_light(node)) is None:
            continue
        sources = set().union(*(stored.get(x, {x}) for x in tensor_inputs(node)))
        if node not in views:
            constant = not sources and not any(x.is_floating_point() for x in tensors_of(node))
            grows = light and _elements([node]) > max(_LARGE, 4 * _elements(sources))
            if not constant and not grows:
                continue
            cheap.add(node)
        stored[node] = sources
    return cheap


class _Division:
    def __init__(self, nodes: Sequence[fx.Node], roles: Roles) -> None:
        self._nodes, self._roles = nodes, roles
        self._position = {node: number for number, node in enumerate(nodes)}
        #: The values that an op reads, past those that it repeats.
        self._operands: dict[fx.Node, set[fx.Node]] = {}
        self._users: dict[fx.Node, list[fx.Node]] = defaultdict(list)
        #: The stage that makes a member, or after which another op runs.
        self._stage: dict[fx.Node, int] = {}
        self._find_operands()
        self._place_early()
        self._place_cheaply(self._find_latest())

    def _find_operands(self) -> None:
        roles = self._roles
        inside: dict[fx.Node, set[fx.Node]] = {}
        outside: dict[fx.Node, set[fx.Node]] = {}
        for node in self._nodes:
            for_group = set().union(*(inside.get(x, {x}) for x in tensor_inputs(node)))
            for_pytorch = set().union(*(outside.get(x, {x}) for x in node.all_input_nodes))
            if node in roles.views or node in roles.cheap:
                inside[node] = for_group
            if node in roles.views:
                outside[node] = for_pytorch
                continue
            self._operands[node] = for_group if node in roles.members else for_pytorch
            for operand in self._operands[node]:
                self._users[operand].append(node)

    def _place_early(self) -> None:
        roles, stage = self._roles, self._stage
        first, last, last_ordered = 0, -1, -1
        for node, operands in self._operands.items():
            if node in roles.members:
                stage[node] = max([first, *(stage[x] + (x not in roles.members) for x in operands)])
            else:
                stage[node] = max((stage[x] for x in operands), default=-1)
                if node in roles.barriers or node.op == "output":
                    stage[node], first = last, last + 1
                if node in roles.ordered:
                    stage[node] = last_ordered = max(stage[node], last_ordered)
            last = max(last, stage[node])

    def _find_latest(self) -> dict[fx.Node, int]:
        latest, limit = dict(self._stage), self._stage[self._nodes[-1]]
        for node in reversed(self._operands):
            if node in self._roles.barriers:
                limit = self._stage[node]
            elif node in self._roles.members:
                latest[node] = min([limit, *(latest[user] for user in self._users[node])])
        return latest

    def _is_stored_anyway(self, node: fx.Node) -> bool:
        return any(user not in self._roles.members for user in self._users[node])

    def _place_cheaply(self, latest: dict[fx.Node, int]) -> None:
        """Each stage ends at a minimum cut of the members that could be in it."""
        ready = defaultdict(list)
        for node in filter(self._roles.members.__contains__, self._operands):
            ready[self._stage[node]].append(node)
        for stage in range(self._stage[self._nodes[-1]]):
            here = set(ready[stage])
            if all(latest[node] == stage for node in here):
                continue
            network = networkx.DiGraph()
            network.add_nodes_from(["now", "later"])
            for node in ready[stage]:
                network.add_node(node)
                if latest[node] == stage:
                    network.add_edge("now", node)
                network.add_edges_from((node, x) for x in self._operands[node] if x in here)
                if not self._is_stored_anyway(node):
                    read = node, "read"
                    network.add_edge(node, read, capacity=_bytes(node))
                    users = self._users[node]
                    network.add_edges_from((read, x if x in here else "later") for x in users)
            later = networkx.minimum_cut(network, "now", "later")[1][1]
            for node in filter(later.__contains__, ready[stage]):
                self._stage[node] = stage + 1
                ready[stage + 1].append(node)

    def _cut(self, members: list[fx.Node]) -> list[list[fx.Node]]:
        """Cheap members go last, where all their sources exist."""
        roles = self._roles
        nodes = self._by_component([node for node in members if node not in roles.cheap])
        place = {node: number for number, node in enumerate(nodes)}
        sizes, ends = [], []
        for node in nodes:
            readers = [place[user] for user in self._users[node] if user in place]
            is_tuple = not isinstance(value_of(node), torch.Tensor)
            sizes.append(0 if self._is_stored_anyway(node) and not is_tuple else _bytes(node))
            ends.append(max(readers, default=place[node]))
        weights = [roles.weights.get(node, 1) for node in nodes]
        cuts = [0, *cut_at_repeats(nodes, weights, sizes, ends), len(nodes)]
        runs = [nodes[start:stop] for start, stop in zip(cuts, cuts[1:], strict=False)]
        runs[-1] += filter(roles.cheap.__contains__, members)
        return runs

    def _by_component(self, nodes: list[fx.Node]) -> list[fx.Node]:
        """Puts ops together that belong together, such as an optimizer's for one parameter."""
        components, present = networkx.utils.UnionFind(nodes), set(nodes)
        for node in nodes:
            components.union(node, *(self._operands[node] & present))
        first: dict[fx.Node, int] = {}
        for number, node in enumerate(nodes):
            first.setdefault(components[node], number)
        return sorted(nodes, key=lambda node: first[components[node]])

    def _gather(self, run: list[fx.Node], outputs: list[fx.Node]) -> Group:
        own = {*run, *self._roles.views, *self._roles.cheap}
        inside, stack = set(outputs), list(outputs)
        while stack:
            found = [x for x in tensor_inputs(stack.pop()) if x in own and x not in inside]
            inside.update(found)
            stack += found
        nodes = sorted(inside, key=self._position.__getitem__)
        inputs = {x: None for node in nodes for x in tensor_inputs(node) if x not in inside}
        return Group(nodes, list(inputs), outputs)

    def steps(self) -> list[Group | fx.Node]:
        """Goes from the end to the start, and finds the values that must exist as tensors."""
        roles, stage = self._roles, self._stage
        stages = defaultdict(list)
        for node in self._nodes:
            if node in roles.views:
                stage[node] = max((stage[x] for x in node.all_input_nodes), default=-1)
            stages[stage[node]].append(node)
        wanted = {n for n in self._nodes if n.op in ("placeholder", "output")} | roles.effects
        steps: list[Group | fx.Node] = []
        for number in sorted(stages, reverse=True):
            for node in reversed(stages[number]):
                if node in wanted and node not in roles.members:
                    wanted.update(node.all_input_nodes)
                    steps.append(node)
            members = [node for node in stages[number] if node in roles.members]
            for run in reversed(self._cut(members)):
                if outputs := [node for node in run if node in wanted]:
                    steps.append(group := self._gather(run, outputs))
                    wanted.update(group.inputs)
        return steps[::-1]


def divide(graph: fx.Graph, roles: Roles) -> list[Group | fx.Node]:
    """The groups and PyTorch's ops, in the order in which they run."""
    return _Division(list(graph.nodes), roles).steps()
