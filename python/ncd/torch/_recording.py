"""Finds the ATen ops behind one call in a graph of Dynamo's, and where gradients pass in them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from ._body import accept
from ._derivatives import MAY_NARROW, SPELLINGS, has_agreeing_derivative, stop_gradient
from ._layout import copy_of, has_gaps, is_view
from ._random import DRAWS, is_seed
from ._rules import RULES, is_light
from ._tensor import Length, Unsupported, tensor_inputs, tensors_in, tensors_of, value_of

_UNPREDICTABLE = {torch.Tag.data_dependent_output, torch.Tag.inplace_view}


@dataclass
class Expansion:
    """A call as ops that ncd has rules for."""

    #: Its placeholders stand for the call's tensors and then for seeds.
    graph: fx.Graph
    inputs: list[fx.Node]
    seeds: list[fx.Node]
    #: A node, or a list of them.
    result: Any
    #: Whether the result shares the memory of an input, and whether it overwrites the first.
    is_view: bool
    overwrites: bool
    #: Whether ncd would find PyTorch's gradient.
    is_differentiable: bool

    @property
    def is_light(self) -> bool:
        return all(
            is_view(node)
            or is_light(node.target)
            or node.target is stop_gradient
            or not tensor_inputs(node)
            for node in self.graph.nodes
        )


def memory_of(tensor: torch.Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def _keep(*_: Any, **__: Any) -> Any:
    return NotImplemented


class _Recorder(TorchDispatchMode):  # type: ignore[misc]
    """Stands below autograd, so it sees the ops that autograd would differentiate."""

    def __init__(self, decompositions: Mapping[Any, Any], meta: Mapping[str, Any]) -> None:
        super().__init__()
        self.graph, self.is_differentiable = fx.Graph(), True
        self.seeds: list[fx.Node] = []
        self.writes: dict[int, int] = {}
        self._decompositions, self._meta = {**decompositions, **SPELLINGS}, meta
        self._grad_enabled = torch.is_grad_enabled()
        #: For a tensor's identity: the tensor, its node, and the writes to its memory by then.
        self._known: dict[int, tuple[torch.Tensor, fx.Node, int]] = {}
        #: The op that is being decomposed, and the last whole op with its results.
        self._outer: Any = None
        self._last: tuple[Any, Any, Any, Any] | None = None

    def add(self, kind: str, target: Any, value: Any, *arguments: Any, **keywords: Any) -> fx.Node:
        node = self.graph.create_node(kind, target, arguments, keywords)
        node.meta.update(self._meta, val=value, original_aten=self._outer)
        if isinstance(value, torch.Tensor):
            self._bind(value, node)
        for number, each in enumerate(value if isinstance(value, tuple | list) else ()):
            self.add("call_function", operator.getitem, each, node, number)
        return node

    def _bind(self, tensor: torch.Tensor, node: fx.Node) -> None:
        self._known[id(tensor)] = tensor, node, self.writes.get(memory_of(tensor), 0)

    def node_of(self, value: Any) -> Any:
        if isinstance(value, torch.SymInt):
            return self.add("placeholder", "size", value)
        if isinstance(value, torch.SymFloat | torch.SymBool):
            raise Unsupported("it takes a number that is not known")
        if not isinstance(value, torch.Tensor):
            return value
        _, node, writes = self._known.get(id(value), (None, None, -1))
        if writes != self.writes.get(memory_of(value), 0):
            raise Unsupported("it reads a tensor that is not its own, or that was overwritten")
        return node

    def settle(self) -> None:
        """By now autograd has said which results of the last op have a gradient."""
        if not self._last:
            return
        (op, arguments, keywords, results), self._last = self._last, None
        for result in tensors_in(results):
            if result.requires_grad and self._grad_enabled:
                self.is_differentiable &= has_agreeing_derivative(op, arguments, keywords)
            elif result.is_floating_point() and tensors_in((arguments, keywords)):
                self.add("call_function", stop_gradient, result, self.node_of(result))

    def _overwrite(self, op: Any, base: torch.Tensor, *arguments: Any, **keywords: Any) -> Any:
        name = op.overloadpacket.__name__.removesuffix("_")
        pure = getattr(getattr(torch.ops.aten, name, None), op._overloadname, None)
        if pure is None or pure._schema.is_mutable:
            raise Unsupported("it writes to a tensor")
        with self:
            node = self.node_of(pure(base, *arguments, **keywords).to(base.dtype))
        self.writes[memory_of(base)] = self.writes.get(memory_of(base), 0) + 1
        self._bind(base, node)
        return base

    def _record(self, op: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if op._schema.is_mutable:
            return self._overwrite(op, *arguments, **keywords)
        otherwise = _keep if op in RULES else op.decompose
        decompose: Callable[..., Any] = self._decompositions.get(op, otherwise)
        with self:
            if (results := decompose(*arguments, **keywords)) is not NotImplemented:
                # A decomposition may give an operand itself, where the op gives a new tensor.
                given = set(map(id, tensors_in((arguments, keywords))))
                fresh = torch.ops.aten.alias if op.is_view else torch.ops.aten.clone
                return tree_map(lambda x: fresh(x) if id(x) in given else x, results)
        if op.namespace not in ("aten", "prims") and op not in DRAWS:
            raise Unsupported("it is not PyTorch's own")
        if _UNPREDICTABLE.intersection(op.tags):
            raise Unsupported("it depends on more than types and sizes")
        nodes, named = tree_map(self.node_of, (arguments, keywords))
        if not tensors_in(results := op(*arguments, **keywords)):
            raise Unsupported("it gives no tensor")
        if is_seed(op, arguments):
            self.seeds.append(self.add("placeholder", "seed", results))
        else:
            self.add("call_function", op, results, *nodes, **named)
        return results

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op is torch.ops.prim.device.default:
            return op(*args)
        if self._outer:
            return self._record(op, args, kwargs or {})
        # Autograd detaches what it saves.
        if (
            torch.is_grad_enabled() != self._grad_enabled
            and op is not torch.ops.aten.detach.default
        ):
            raise Unsupported("it may have a gradient of its own")
        self.settle()
        self._outer = op
        results = self._record(op, args, kwargs or {})
        self._outer, self._last = None, (op, args, kwargs or {}, results)
        return results


def _stand_in(example: torch.Tensor) -> torch.Tensor:
    """A tensor like `example` that may be overwritten."""
    tensor = torch.empty_strided(
        example.shape, example.stride(), dtype=example.dtype, device=example.device
    ).requires_grad_(example.requires_grad)
    with torch.enable_grad():
        return tensor if has_gaps(tensor) or not tensor.requires_grad else copy_of(tensor)


def _prune(graph: fx.Graph, results: Any) -> None:
    kept = set(tree_leaves(results))
    for node in reversed(graph.nodes):
        if node.op != "placeholder" and not node.users and node not in kept:
            graph.erase_node(node)


class _WriteFinder(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.written: set[int] = set()

    def __torch_dispatch__(self, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        parameters = op._schema.arguments
        given = {
            **{x.name: arg for x, arg in zip(parameters, args, strict=False)},
            **(kwargs or {}),
        }
        self.written.update(
            map(memory_of, tensors_in([given.get(x.name) for x in parameters if x.is_write]))
        )
        return op(*args, **(kwargs or {}))


@contextmanager
def _standing_in(node: fx.Node) -> Iterator[dict[fx.Node, torch.Tensor]]:
    """Gives a fake tensor for each of a call's, in the modes that it must run under."""
    mode = tensors_of([*tensor_inputs(node), node][0])[0].fake_mode
    with mode, enable_python_dispatcher(), mode.shape_env.ignore_fresh_unbacked_symbols():
        yield {x: _stand_in(value_of(x)) for x in tensor_inputs(node)}


def _run(node: fx.Node, values: Mapping[fx.Node, Any]) -> Any:
    args, kwargs = fx.map_arg((node.args, node.kwargs), values.__getitem__)
    if node.op == "call_method":
        return getattr(args[0], node.target)(*args[1:], **kwargs)
    return node.target(*args, **kwargs)


def find_written(node: fx.Node) -> list[int]:
    """The numbers of the tensors that a call writes to. It runs the call on fake ones, or raises.

    A tensor's version does not tell: `.data`, batch norm and many ops on lists leave it as it is.
    """
    with _standing_in(node) as tensors, _WriteFinder() as finder:
        _run(node, {x: tensors.get(x, value_of(x)) for x in node.all_input_nodes})
    return [n for n, x in enumerate(tensors.values()) if memory_of(x) in finder.written]


def expand(
    node: fx.Node,
    arguments: Mapping[fx.Node, Any],
    decompositions: Mapping[Any, Any],
    device: torch.device,
    known: Mapping[Length, Any],
) -> Expansion:
    """Runs a call on fake tensors, or raises. `arguments` has the values that are not tensors."""
    recorder = _Recorder(decompositions, {MAY_NARROW: node.meta.get(MAY_NARROW)})
    with _standing_in(node) as tensors:
        inputs = [recorder.add("placeholder", "x", x) for x in tensors.values()]
        with recorder:
            value = _run(node, {**arguments, **tensors})
        recorder.settle()
    given, made = (set(map(memory_of, tensors_in(x))) for x in (list(tensors.values()), value))
    overwrites = bool(given & recorder.writes.keys())
    first = tensors.get(node.args[0]) if node.args and isinstance(node.args[0], fx.Node) else None
    if overwrites and (value is not first or given & recorder.writes.keys() != made):
        raise Unsupported("it writes to a tensor")
    if len(made) < len(tensors_in(value)) and not made <= given or given & made and made - given:
        raise Unsupported("only some of its results share memory")
    many = isinstance(value, tuple | list)
    result = list(map(recorder.node_of, value)) if many else recorder.node_of(value)
    _prune(recorder.graph, result)
    for each in recorder.graph.nodes:
        if each.op != "placeholder" and each.target is not operator.getitem:
            accept(each, device, known)
    shares = made <= given and not overwrites
    return Expansion(
        recorder.graph,
        inputs,
        recorder.seeds,
        result,
        shares,
        overwrites,
        recorder.is_differentiable,
    )
