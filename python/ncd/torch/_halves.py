"""A region of a model as two ops, whose math and saved arrays come from ncd's reverse mode.

While AOTAutograd traces, the backward op takes all the region's inputs and results. Once the sizes
are final, ncd's cut says which of those it reads, and what else the forward op must give it.
"""

from __future__ import annotations

import functools
import itertools
import operator
import weakref
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from functorch.compile import min_cut_rematerialization_partition
from torch import fx
from torch._guards import detect_fake_mode
from torch.utils.checkpoint import CheckpointPolicy

from .._array import Array, arange
from .._core import Error
from .._dtypes import DType, as_dtype
from .._function import Function, Signature
from .._ir import ArrayType, Axis, Node, evaluate_shape, traced_from
from .._reverse import Split
from ._body import Body, argument_axes, try_alone
from ._checks import CHECKS, described_checks
from ._derivatives import detached, stop_gradient
from ._layout import is_view
from ._random import keep_seeds_for_masks
from ._rules import Op, place_of, rule
from ._tensor import Renamed, Tensor, axis_name, label, shape_of, tensor_inputs, tensors_of

_HALVES = "ncd_halves"
_numbers = itertools.count()
_regions: weakref.WeakValueDictionary[int, Region] = weakref.WeakValueDictionary()

_library = torch.library.Library("ncd", "FRAGMENT")
for _name in ("forward", "backward"):
    # The symbols are there to keep the sizes at hand.
    _library.define(f"{_name}(int region, int[] wrt, Tensor?[] xs, SymInt[] symbols) -> Tensor[]")
_FORWARD, _BACKWARD = torch.ops.ncd.forward.default, torch.ops.ncd.backward.default


def _fake_forward(region: int, _: Any, tensors: Sequence[Any], __: Any) -> list[torch.Tensor]:
    empty = tensors[0].new_empty_strided
    return [empty(x.shape, x.stride(), dtype=x.dtype) for x in _regions[region].examples]


def _fake_backward(region: int, wrt: Sequence[int], tensors: Sequence[Any], _: Any) -> list[Any]:
    if region not in _regions:
        raise Error(
            "ncd's backward pass cannot be traced again; for compiled autograd, set "
            "torch._dynamo.config.compiled_autograd before the forward pass is compiled"
        )
    return [torch.empty_like(tensors[number]) for number in wrt]


torch.library.register_fake(_FORWARD, _fake_forward, lib=_library)
torch.library.register_fake(_BACKWARD, _fake_backward, lib=_library)


class _Differentiated(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, region: Region, symbols: Any, *inputs: torch.Tensor) -> Any:
        results = _FORWARD(region.number, [], list(inputs), symbols)
        context.region, context.symbols = region, symbols
        kept = zip([*inputs, *results], region.copied, strict=True)
        context.save_for_backward(*(x.clone() if copied else x for x, copied in kept))
        active = set(itertools.compress(itertools.count(), context.needs_input_grad[2:]))
        pairs = zip(results, region.sources, strict=True)
        context.mark_non_differentiable(*(x for x, sources in pairs if not sources & active))
        context.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(context: Any, *cotangents: torch.Tensor | None) -> Any:
        region, wanted = context.region, context.needs_input_grad[2:]
        pairs = zip(region.sources, cotangents, strict=True)
        reached = set().union(*(sources for sources, dy in pairs if dy is not None))
        wrt = [number for number in sorted(reached) if wanted[number]]
        tensors = [*context.saved_tensors, *cotangents]
        gradients = _BACKWARD(region.number, wrt, tensors, context.symbols) if wrt else []
        return None, None, *map(dict(zip(wrt, gradients, strict=True)).get, range(len(wanted)))


class Region:
    """ATen ops. `examples` are like its results, and `copied` says which of its inputs and results
    the model overwrites later."""

    def __init__(
        self,
        nodes: Sequence[fx.Node],
        inputs: Sequence[fx.Node],
        results: Sequence[fx.Node],
        examples: Sequence[torch.Tensor],
        copied: Sequence[bool],
    ) -> None:
        self.inputs, self.results, self.examples, self.copied = inputs, results, examples, copied
        self.nodes, self.number = nodes, next(_numbers)
        _regions[self.number] = self
        self.halves = functools.cache(functools.partial(Halves, self))
        found: dict[fx.Node, set[int]] = {node: {number} for number, node in enumerate(inputs)}
        for node in self.nodes:
            passes = node.target is not stop_gradient
            passes &= any(x.is_floating_point() for x in tensors_of(node))
            found[node] = set().union(*(found[x] for x in tensor_inputs(node) if passes))
        #: For each result, the numbers of the inputs that its gradient reaches.
        self.sources = [found[result] for result in results]

    def apply(self, symbols: Sequence[Any], *inputs: torch.Tensor) -> Any:
        return _Differentiated.apply(self, symbols, *inputs)


def _named(tensor: Tensor, axes: Sequence[Axis]) -> Node:
    pairs = zip(axes, map(tensor.lengths.size, tensor.shape), strict=True)
    positions = [arange(axis.name, size) for axis, size in pairs]
    array = tensor.at(positions).astype(tensor.dtype)
    return array.transpose([axis.name for axis in axes])._node


def _positional(op: Op, array: Array, axes: Sequence[Axis], example: torch.Tensor) -> Array:
    grid = op.lengths.grid(shape_of(example))
    positions = {axis.name: at for axis, at in zip(axes, grid, strict=True)}
    return Renamed(array.at(fill=0, **positions), array)


class Halves:
    """A region's passes, for the gradients of the inputs `wrt` from those of the results `live`."""

    def __init__(self, region: Region, wrt: tuple[int, ...], live: tuple[bool, ...]) -> None:
        self._region, self._wrt, self._live = region, wrt, live
        self.number = next(_numbers)
        needed = set().union(*map(try_alone, region.nodes))
        self._body = Body(region.nodes, region.inputs, needed)
        self._checks = described_checks(region.nodes, region.inputs)
        self._types = [ArrayType(argument_axes(x), as_dtype(x.dtype)) for x in self._body.examples]
        self._types += [
            ArrayType((Axis.of_argument(label(length), None),), DType.i64)
            for length in self._body.told
        ]
        self._split = self._differentiate() if wrt else None
        #: The forward op's results: the region's, the outcomes of its checks, and what is saved.
        flags = [ArrayType((), DType.i1)] * len(self._checks)
        self.examples = [
            *region.examples,
            *self._make(flags + (self._split.saved if self._split else [])),
        ]

    def _flags(self, values: dict[fx.Node, Any]) -> list[Array]:
        return [check.holds(values[check.values]) for check in self._checks]

    def _differentiate(self) -> Split:
        def trace(*arrays: Array) -> list[Array]:
            values = self._body.trace(arrays, differentiated=True)
            tensors = [values[node] for node in self._region.results]
            pairs = zip((x.holding(x.array).whole() for x in tensors), self._live, strict=True)
            return [x if live else detached(x) for x, live in pairs] + self._flags(values)

        shapes = [shape_of(node.meta["val"]) for node in self._region.results]
        results = [[axis_name(place, shape) for place in range(len(shape))] for shape in shapes]
        arguments = [[axis.name for axis in each.axes] for each in self._types]
        signature = Signature(arguments, results + [[]] * len(self._checks), frozenset())
        with traced_from(place_of(self._region.results[-1])):
            return Split(Function(trace, signature, {}, "region"), self._wrt, self._types, ())

    def _make(self, types: Iterable[ArrayType]) -> list[torch.Tensor]:
        examples = self._body.examples
        lengths = {
            axis.name: size
            for each, example in zip(self._types, examples, strict=False)
            for axis, size in zip(each.axes, example.shape, strict=True)
        }
        mode, device = detect_fake_mode(), examples[0].device
        for length in self._body.told:
            lengths[label(length)] = mode.shape_env.create_symintnode(length, hint=None)
        with mode:
            return [
                torch.empty(
                    evaluate_shape(axes, lengths), dtype=getattr(torch, x.numpy.name), device=device
                )
                for axes, x in types
            ]

    def attach(self, node: fx.Node) -> None:
        """Makes a forward op give `examples`."""
        first = len(self._region.results)
        checks = enumerate(self._checks.items(), first)
        node.meta[CHECKS] = {check._replace(flag=number): op for number, (check, op) in checks}
        node.meta["val"] = [*node.meta["val"], *self.examples[first:]]
        node.meta[_HALVES] = self
        node.update_arg(0, self.number)

    def connect(self, forward: fx.Node, backward: fx.Node) -> None:
        """Gives a backward op the saved arrays, in place of the tensors that it does not read."""
        assert self._split
        tensors, count = list(backward.args[2]), len(self._region.inputs)
        unused = [number for number in self._split.unused if number < count]
        unread = [count + n for n in self._split.unread if n < len(self._region.results)]
        for number in unused + unread:
            tensors[number] = None
        first = len(self._region.results) + len(self._checks)
        for number in range(first, len(self.examples)):
            with forward.graph.inserting_after(forward):
                tensors.append(forward.graph.call_function(operator.getitem, (forward, number)))
            tensors[-1].meta = {**forward.meta, "val": self.examples[number], CHECKS: {}}
        backward.args = self.number, backward.args[1], tensors, backward.args[3]
        backward.meta[_HALVES] = self

    def count_ops(self, node: fx.Node) -> Counter[str]:
        skipped = operator.getitem, stop_gradient
        ops = (x for x in self._region.nodes if tensor_inputs(x) and not is_view(x))
        prefix = "" if node.target is _FORWARD else "gradient of "
        return Counter(f"{prefix}{x.target}" for x in ops if x.target not in skipped)

    def _operands(self, op: Op, tensors: Sequence[Tensor | None], examples: Any, types: Any) -> Any:
        """Zeros stand for a tensor that is not read."""
        return [
            _named(tensor or Tensor.like(example, 0, op.lengths), each.axes)
            for tensor, example, each in zip(tensors, examples, types, strict=False)
        ]

    def _arguments(self, op: Op, tensors: Sequence[Tensor | None]) -> list[Node]:
        told = [arange(label(length), op.lengths.size(length)) for length in self._body.told]
        given = self._operands(op, tensors, self._body.examples, self._types)
        return [*given, *(positions.astype(DType.i64)._node for positions in told)]

    def forward(self, op: Op, tensors: Sequence[Tensor]) -> list[Array]:
        if not (split := self._split):
            values = self._body.translate(tensors, op.lengths)
            return [values[node].stored for node in self._region.results] + self._flags(values)
        arrays, types = split.forward(self._arguments(op, tensors)), split.results + split.saved
        triples = zip(arrays, types, self.examples, strict=True)
        return [_positional(op, x, each.axes, example) for x, each, example in triples]

    def backward(self, op: Op, tensors: Sequence[Tensor | None]) -> list[Array]:
        split = self._split
        assert split
        count, given = len(self._region.inputs), len(self._region.results)
        results, cotangents = (tensors[n : n + given] for n in (count, count + given))
        flags, saved = [None] * len(self._checks), tensors[count + 2 * given :]
        kept = self._operands(
            op, [*results, *flags, *saved], self.examples, split.results + split.saved
        )
        seeds = self._operands(op, [*cotangents, *flags], self.examples, split.results)
        gradients = split.backward(self._arguments(op, tensors), kept, seeds)
        pairs = zip(
            gradients if isinstance(gradients, tuple) else [gradients], self._wrt, strict=True
        )
        return [_positional(op, x, self._types[n].axes, self._body.examples[n]) for x, n in pairs]


def halves_of(node: fx.Node) -> Halves | None:
    halves: Halves | None = node.meta.get(_HALVES) if node.target in (_FORWARD, _BACKWARD) else None
    return halves


@rule("ncd::forward")
def _forward(op: Op, _: int, __: Any, tensors: Sequence[Tensor], ___: Any) -> Any:
    return op.node.meta[_HALVES].forward(op, tensors)


@rule("ncd::backward")
def _backward(op: Op, _: int, __: Any, tensors: Sequence[Tensor | None], ___: Any) -> Any:
    return op.node.meta[_HALVES].backward(op, tensors)


def attach_halves(graph: fx.Graph) -> None:
    """A forward op that no backward op follows saves nothing."""
    for backward in graph.find_nodes(op="call_function", target=_BACKWARD):
        if halves_of(backward):
            continue
        number, wrt, tensors, _ = backward.args
        region = _regions[number]
        forward = tensors[len(region.inputs)]
        while forward.target is not _FORWARD:
            forward = forward.args[0]
        live = tuple(dy is not None for dy in tensors[-len(region.results) :])
        halves = region.halves(tuple(wrt), live)
        halves.attach(forward)
        halves.connect(forward, backward)
    for forward in graph.find_nodes(op="call_function", target=_FORWARD):
        if not halves_of(forward):
            _regions[forward.args[0]].halves((), ()).attach(forward)


def _keep_what_old_values_give(joint: fx.Graph) -> None:
    """The backward pass would find the new value in an input that the forward pass changes."""
    writes = joint.find_nodes(op="call_function", target=torch.ops.aten.copy_.default)
    changed = {node.args[0] for node in writes}
    for given in joint.find_nodes(op="placeholder"):
        stack = [] if given.name.startswith("tangents") else list(given.users)
        while stack:
            if is_view(node := stack.pop()) or node.target is operator.getitem:
                stack += node.users
            elif node.op == "output" or node in writes or not tensors_of(node):
                continue
            elif given in changed or node.target is torch.ops.aten.clone.default:
                node.meta["recompute"] = CheckpointPolicy.MUST_SAVE


def split_joint(joint: fx.GraphModule, *arguments: Any, **keywords: Any) -> Any:
    """Splits the forward pass from the backward one. PyTorch decides for ops outside regions."""
    attach_halves(joint.graph)
    _keep_what_old_values_give(joint.graph)
    keep_seeds_for_masks(joint.graph)
    return min_cut_rematerialization_partition(joint, *arguments, **keywords)
