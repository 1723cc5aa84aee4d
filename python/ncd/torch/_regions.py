"""Takes regions out of a graph of Dynamo's, for ncd to differentiate them itself.

Each region becomes one call of an autograd function. All other calls stay as they are, and
AOTAutograd differentiates them.
"""

from __future__ import annotations

import logging
import operator
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import fx
from torch._dynamo import compiled_autograd
from torch._dynamo.utils import _disable_saved_tensors_hooks_during_tracing
from torch._subclasses import FakeTensor
from torch.utils._pytree import tree_leaves, tree_map_only

from ._body import find_sources, structure
from ._constants import fold_constants
from ._derivatives import MAY_NARROW
from ._groups import Group, Roles, divide, find_cheap
from ._halves import Region
from ._layout import has_gaps
from ._random import draw_seed
from ._recording import Expansion, expand, find_written, memory_of
from ._tensor import length_of, summary, tensor_inputs, tensors_of, value_of

#: With one of these, autograd must see the tensors that a region would hide, or calls are wrapped.
_INSPECTING = frozenset(
    """
    _enter_dual_level _enter_inference_mode _grad_increment_nesting _make_dual backward detach_
    grad register_hook requires_grad_ retain_grad setattr
    """.split()
)
#: Calls that give nothing, and that others may pass.
_HARMLESS = frozenset(
    """
    _assert_scalar _check _log_api_usage_once _set_grad_enabled _sdpa_kernel _set_sdp_priority_order
    sym_constrain_range sym_constrain_range_for_size
    """.split()
)
_NUMBERS = int, float, torch.Size, torch.SymInt, torch.SymFloat, torch.SymBool
_AUTOCAST_DEVICES = "cpu", "cuda"


def _name(node: fx.Node) -> str:
    target = getattr(node.target, "overloadpacket", node.target)
    return str(getattr(target, "__name__", target)) if node.op.startswith("call") else ""


def _module(node: fx.Node) -> str:
    return getattr(node.target, "__module__", None) or ""


def _forbids_regions(node: fx.Node) -> bool:
    name = _name(node)
    if name in _INSPECTING:
        return True
    op = getattr(torch.ops.aten, name, None) if name.endswith("_") else None
    return op is not None and any(
        torch.Tag.inplace_view in getattr(op, x).tags for x in op.overloads()
    )


def _is_plain(value: Any) -> bool:
    return type(value) is FakeTensor and value.layout == torch.strided and not value.is_nested


def _symbols(value: Any) -> set[Any]:
    sizes = [n for x in tree_leaves(value) for n in getattr(x, "shape", [x])]
    lengths = (length_of(n) for n in sizes if isinstance(n, torch.SymInt))
    return {symbol for length in lengths for symbol in getattr(length, "free_symbols", ())}


@contextmanager
def _modes_restored() -> Iterator[None]:
    states = [
        (torch.is_autocast_enabled(d), torch.get_autocast_dtype(d)) for d in _AUTOCAST_DEVICES
    ]
    try:
        with torch.set_grad_enabled(torch.is_grad_enabled()):
            yield
    finally:
        for device, (enabled, dtype) in zip(_AUTOCAST_DEVICES, states, strict=True):
            torch.set_autocast_enabled(device, enabled)
            torch.set_autocast_dtype(device, dtype)


def _modes() -> Any:
    enabled = filter(torch.is_autocast_enabled, _AUTOCAST_DEVICES)
    return torch.is_grad_enabled(), *((d, torch.get_autocast_dtype(d)) for d in enabled)


def _describe(node: fx.Node, numbers: Mapping[fx.Node, Any]) -> Any:
    """What two calls have in common if they run the same ops."""
    sources = tensor_inputs(node)

    def describe(x: fx.Node) -> Any:
        if x not in sources:
            return repr(numbers.get(x, value_of(x)))
        return sources.index(x), summary(value_of(x)), [t.requires_grad for t in tensors_of(x)]

    arguments = repr(fx.map_arg((node.args, node.kwargs), describe))
    return node.target, arguments, node.meta.get(MAY_NARROW), _modes()


class _Finder:
    def __init__(
        self, module: fx.GraphModule, decompositions: Mapping[Any, Any], device: torch.device
    ) -> None:
        self._module, self._decompositions, self._device = module, decompositions, device
        self._graph, self._grad_enabled = module.graph, torch.is_grad_enabled()
        self._position = {node: number for number, node in enumerate(module.graph.nodes)}
        self._sources = find_sources(module.graph)
        self._roles = Roles()
        self._expansions: dict[fx.Node, Expansion] = {}
        #: The calls that are known to have no effects.
        self._pure: set[fx.Node] = set()
        #: For each memory, the nodes so far that lie in it, and the writes that regions absorbed.
        self._sharing: dict[int, list[fx.Node]] = defaultdict(list)
        self._absorbed: Counter[int] = Counter()
        #: The memories that a call which stays writes to.
        self._written: set[int] = set()
        self._writes: dict[Any, Sequence[int]] = {}
        self._recorded: dict[Any, Expansion | None] = {}
        self._regions: dict[Any, Region] = {}

    def _number(self, node: fx.Node) -> Any:
        """Under `dynamic=True` every float is a symbol, though it seldom changes."""
        value = value_of(node)
        if isinstance(value, torch.SymFloat) and not torch._dynamo.config.assume_static_by_default:
            return float(value) if value.node.hint is not None else value
        return value

    def _expand(self, node: fx.Node) -> Expansion | None:
        own = _module(node).partition(".")[0] in ("torch", "_operator", "ncd", "")
        if node.op != "call_method" and (node.op != "call_function" or not own):
            return None
        sources, value = tensor_inputs(node), value_of(node)
        tensors = [
            *map(value_of, sources),
            *(value if isinstance(value, tuple | list) else [value]),
        ]
        others = [x for x in node.all_input_nodes if x not in sources]
        if isinstance(node.target, torch._ops.HigherOrderOperator) or not tensors_of(node):
            return None
        if not all(map(_is_plain, tensors)) or not _symbols(tensors) <= self._sources.keys():
            return None
        if not all(isinstance(value_of(x), _NUMBERS) for x in others):
            return None
        is_active = any(x.requires_grad for x in tensors)
        numbers = {x: self._number(x) if is_active else value_of(x) for x in others}
        key = _describe(node, numbers)
        if key not in self._recorded:
            try:
                found = expand(node, numbers, self._decompositions, self._device, self._sources)
            except Exception as reason:  # If the call is at fault, AOTAutograd will say so.
                logging.getLogger("ncd").debug("%s is in no region: %s", node, reason)
                found = None
            self._recorded[key] = found
        return self._recorded[key]

    def _absorb_write(self, node: fx.Node) -> bool:
        """Has later calls read the result of a write, if no other tensor could see it."""
        base = node.args[0]
        memory, place = memory_of(value_of(base)), self._position[node]
        for other in self._sharing[memory]:
            read_later = any(self._position[user] > place for user in other.users)
            if not other.op.startswith("call") or (read_later and other is not base):
                return False
        if value_of(base)._is_view():
            return False
        base.replace_all_uses_with(node, lambda user: self._position[user] > place)
        self._absorbed[memory] += 1
        return True

    def _classify(self, node: fx.Node) -> None:
        roles, value = self._roles, value_of(node)
        if isinstance(value, _NUMBERS) and _name(node) not in ("item", "_local_scalar_dense", ""):
            if _module(node) in ("_operator", "torch", "") or _name(node).startswith("sym_"):
                if all(x in roles.views or x.op == "placeholder" for x in node.all_input_nodes):
                    roles.views.add(node)
                elif _name(node) in ("size", "sym_size", "numel"):
                    roles.views.add(node)
            return
        if node.target is operator.getitem and isinstance(value_of(node.args[0]), tuple | list):
            for group in (roles.members, roles.views, self._pure):
                if node.args[0] in group and isinstance(node.args[1], int):
                    group.add(node)
            return
        if not (expansion := self._expand(node)):
            return
        self._expansions[node] = expansion
        self._pure.update(() if expansion.overwrites else {node})
        if not expansion.is_differentiable:
            return
        if expansion.is_view:
            roles.views.update({node} if torch.is_grad_enabled() else ())
        elif any(map(self._is_traced, tensor_inputs(node))):
            if not any(map(has_gaps, tensors_of(node))):
                if not expansion.overwrites or self._absorb_write(node):
                    roles.members.add(node)
                    roles.weights[node] = len(expansion.graph.nodes) - len(expansion.inputs)

    def _note_writes(self, node: fx.Node) -> None:
        sources = tensor_inputs(node)
        if not node.op.startswith("call") or not sources or isinstance(value_of(node), _NUMBERS):
            return
        graphs = [x.target for x in node.all_input_nodes if x.op == "get_attr"]
        for name in graphs:
            inner = operator.attrgetter(name)(node.graph.owning_module)
            for each in inner.graph.nodes if isinstance(inner, fx.GraphModule) else ():
                self._note_writes(each)
        if graphs and isinstance(node.target, torch._ops.HigherOrderOperator):
            return
        if (key := _describe(node, {})) not in self._writes:
            try:
                self._writes[key] = find_written(node)
            except Exception:  # A call that gives nothing is there for what it writes.
                self._writes[key] = range(len(sources) if value_of(node) is None else 0)
        written = (x for number in self._writes[key] for x in tensors_of(sources[number]))
        self._written.update(map(memory_of, filter(_is_plain, written)))

    def _is_traced(self, node: fx.Node) -> bool:
        """Whether a tensor has a gradient, or comes from a region."""
        if node in self._roles.views:
            return any(map(self._is_traced, tensor_inputs(node)))
        has_gradient = torch.is_grad_enabled() and any(x.requires_grad for x in tensors_of(node))
        return has_gradient or node in self._roles.members

    def _survey(self) -> None:
        contexts: dict[fx.Node, Any] = {}
        transforms = 0
        for node in self._graph.nodes:
            if _name(node) == "_set_grad_enabled" or "autocast" in _name(node):
                contexts[node] = node.target(*fx.map_arg(node.args, contexts.__getitem__))
            elif _name(node).endswith("crement_nesting"):
                transforms += 1 if "increment" in _name(node) else -1
                self._roles.barriers.add(node)
            elif transforms:
                pass  # Under vmap, an autograd function would need a rule for batches.
            elif _name(node) == "tag_activation_checkpoint":
                self._note_writes(node)
                inner = getattr(self._module, node.args[0].target)
                take_regions(inner, self._decompositions, self._device)
            else:
                self._classify(node)
                if node not in self._pure and node not in self._roles.members:
                    self._note_writes(node)
            for tensor in filter(_is_plain, tensors_of(node)):
                self._sharing[memory_of(tensor)].append(node)

    def _changes(self, node: fx.Node) -> bool:
        """Whether a call that stays overwrites a node's memory, at any time."""
        memories = [memory_of(x) if _is_plain(x) else 0 for x in tensors_of(node)]
        return any(
            memory in self._written
            or (not x.is_inference() and x._version > self._absorbed[memory])
            for x, memory in zip(tensors_of(node), memories, strict=True)
        )

    def _is_light(self, node: fx.Node) -> bool | None:
        expansion, value = self._expansions.get(node), value_of(node)
        if not expansion or expansion.seeds or expansion.overwrites:
            return None
        if not isinstance(value, torch.Tensor) or value.requires_grad:
            return None
        changes = any(map(self._changes, [node, *node.all_input_nodes]))
        return None if changes else expansion.is_light

    def _is_barrier(self, node: fx.Node) -> bool:
        if not node.op.startswith("call") or _name(node) in _HARMLESS or "autocast" in _name(node):
            return False
        return value_of(node) is None or any(map(self._changes, node.all_input_nodes))

    def _splice(self, group: Group) -> tuple[fx.Graph, dict[fx.Node, Any], list[fx.Node]]:
        """The ATen ops of a group; their inputs, each with its source or None for a seed; and
        their results."""
        graph = fx.Graph()
        inputs: dict[fx.Node, fx.Node | None] = {}

        def add_input(value: Any, source: fx.Node | None = None) -> fx.Node:
            inputs[node := graph.placeholder("x")] = source
            node.meta["val"] = value
            return node

        values: dict[fx.Node, Any] = {x: add_input(value_of(x), x) for x in group.inputs}
        for node in group.nodes:
            if not (expansion := self._expansions.get(node)):
                values[node] = values[node.args[0]][node.args[1]]
                continue
            copies = {seed: add_input(seed.meta["val"]) for seed in expansion.seeds}
            for own, source in zip(expansion.inputs, tensor_inputs(node), strict=True):
                copies[own] = given = values[source]
                # A rule may rely on the strides that its op was recorded with.
                if summary(own.meta["val"]) != summary(given.meta["val"]):
                    copies[own] = graph.call_function(torch.ops.aten.alias.default, (given,))
                    copies[own].meta["val"] = own.meta["val"]
            for each in expansion.graph.nodes:
                if each not in copies:
                    copies[each] = graph.node_copy(each, copies.__getitem__)
                    copies[each].meta["stack_trace"] = node.meta.get("stack_trace")
            values[node] = tree_map_only(fx.Node, copies.__getitem__, expansion.result)
        graph.output(results := [values[node] for node in group.outputs])
        fold_constants(graph)
        graph.eliminate_dead_code(lambda node: node.op != "call_function")
        # An op cannot be dispatched without a tensor, so a region of constants takes any.
        used = {node: source for node, source in inputs.items() if node.users}
        if not used:
            example = value_of(group.outputs[0])
            with example.fake_mode:
                anything = self._graph.call_function(torch.zeros, ((),), {"device": self._device})
                used[add_input(torch.zeros((), device=self._device))] = anything
        return graph, used, results

    def _call(self, group: Group) -> fx.Node:
        """Adds the call of a group's region to the graph."""
        graph, inputs, results = self._splice(group)
        examples = list(map(value_of, group.outputs))
        ops = [node for node in graph.nodes if node.op == "call_function"]
        given = [
            x or self._graph.call_function(draw_seed, (self._device,)) for x in inputs.values()
        ]
        copied = tuple(map(self._changes, [*given, *group.outputs]))
        key = structure(ops, list(inputs), results), summary(examples), copied
        if key not in self._regions:
            self._regions[key] = Region(ops, list(inputs), results, examples, copied)
        symbols = sorted(_symbols([value_of(node) for node in graph.nodes]), key=str)
        sizes = [
            node if place is None else self._graph.call_method("size", (node, place))
            for node, place in (self._sources[s] for s in symbols if s in self._sources)
        ]
        call = self._graph.call_function(self._regions[key].apply, (sizes, *given))
        call.meta["stack_trace"] = group.outputs[-1].meta.get("stack_trace")
        return call

    def _rewrite(self, steps: list[Group | fx.Node]) -> None:
        """Moves each step to the end of the graph, in turn, and erases what is left over."""
        graph, grad_enabled, is_forced = self._graph, self._grad_enabled, False
        end, old = graph.output_node(), list(graph.nodes)
        kept = {step for step in steps if isinstance(step, fx.Node)}
        replaced: dict[fx.Node, fx.Node] = {}
        for step in steps:
            if isinstance(step, fx.Node) and step.op == "placeholder":
                continue
            with graph.inserting_before(end):
                # A region or a view may have moved to where gradients are off.
                forces = not grad_enabled and (isinstance(step, Group) or step in self._roles.views)
                if forces != is_forced:
                    graph.call_function(torch._C._set_grad_enabled, (is_forced := forces,))
                if isinstance(step, Group):
                    call = self._call(step)
                    for number, node in enumerate(step.outputs):
                        replaced[node] = graph.call_function(operator.getitem, (call, number))
                elif step is not end:
                    end.prepend(step)
                    grad_enabled = (
                        step.args[0] if _name(step) == "_set_grad_enabled" else grad_enabled
                    )
        for node, result in replaced.items():
            node.replace_all_uses_with(result)
        for node in reversed(old):
            if node not in kept:
                node.args, node.kwargs = (), {}
        for node in old:
            if node not in kept:
                graph.erase_node(node)
        self._module.recompile()

    def run(self) -> None:
        with _modes_restored(), _disable_saved_tensors_hooks_during_tracing():
            self._survey()
        roles, nodes = self._roles, list(self._graph.nodes)
        if not roles.members:
            return
        roles.cheap = find_cheap(nodes, roles.views, self._is_light)
        roles.ordered = set(nodes) - roles.members - roles.views
        roles.effects = roles.ordered - self._pure
        roles.barriers.update(filter(self._is_barrier, roles.effects))
        self._rewrite(divide(self._graph, roles))


def take_regions(
    module: fx.GraphModule, decompositions: Mapping[Any, Any], device: torch.device
) -> None:
    # Compiled autograd traces the backward graph again, and loses what a region's op is.
    if torch._dynamo.config.compiled_autograd or compiled_autograd.compiled_autograd_enabled:
        return
    nodes = module.graph.nodes
    is_trained = any(x.requires_grad for node in nodes for x in tensors_of(node))
    turns_on = any(_name(node) == "_set_grad_enabled" for node in nodes)
    if is_trained and (torch.is_grad_enabled() or turns_on):
        if not any(map(_forbids_regions, nodes)):
            _Finder(module, decompositions, device).run()
