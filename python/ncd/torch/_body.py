"""Translates a run of ATen ops to ncd's arrays."""

from __future__ import annotations

import operator
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import fx

from .. import _ops
from .._array import Array
from .._core import Error
from .._dtypes import as_dtype
from .._ir import Axis, Node, traced_from
from .._storage import size_argument
from . import _elementwise, _indexing, _movement, _scans, _selection, _sums  # noqa: F401 - these fill RULES
from ._checks import checks_of
from ._derivatives import MAY_NARROW
from ._layout import needs_whole_storage
from ._rules import RULES, Op, place_of
from ._scalars import NUMBERS, is_python_number
from ._tensor import (
    Length,
    Lengths,
    Tensor,
    Unsupported,
    axis_name,
    label,
    length_of,
    shape_of,
    summary,
    tensors_of,
    value_of,
)

#: For each size symbol, an input that is it, or has it as the length of an axis.
Sources = dict[Length, tuple[fx.Node, int | None]]
Translation = Callable[[Op, dict[fx.Node, Any]], Any]


def find_sources(graph: fx.Graph) -> Sources:
    sources: Sources = {}
    for node in graph.find_nodes(op="placeholder"):
        value = value_of(node)
        if isinstance(value, torch.SymInt):
            sources[length_of(value)] = node, None
        elif isinstance(value, torch.Tensor) and not value.is_nested:
            for place, length in enumerate(shape_of(value)):
                sources.setdefault(length, (node, place))
    return sources


def argument_names(value: torch.Tensor) -> list[str]:
    """A dynamic length has one name in all arguments, so the compiler knows them to be equal."""
    shape = shape_of(value)
    return [
        axis_name(place, shape)
        if isinstance(length, int) or length in shape[:place]
        else label(length)
        for place, length in enumerate(shape)
    ]


def argument_axes(value: torch.Tensor) -> tuple[Axis, ...]:
    sizes = [length if isinstance(length, int) else None for length in shape_of(value)]
    return tuple(map(Axis.of_argument, argument_names(value), sizes))


def import_argument(value: torch.Tensor, array: Array, lengths: Lengths) -> Tensor:
    shape = shape_of(value)
    positions = zip(argument_names(value), lengths.grid(shape), shape, strict=True)
    renamed = {
        name: at for name, at, length in positions if length == 1 or not isinstance(length, int)
    }
    return Tensor(array.at(fill=0, **renamed), array.dtype, shape, lengths)


def arguments_of(node: fx.Node, values: Mapping[fx.Node, Any]) -> Any:
    """The positional and the named ones, as a rule takes them."""

    def argument(source: fx.Node) -> Any:
        if source in values:
            return values[source]
        value = source.meta.get("val")
        if not isinstance(value, int | torch.SymInt):
            raise Unsupported(f"it takes a {type(value).__name__}")
        return length_of(value)

    return fx.map_arg((node.args, node.kwargs), argument)


def _translate(op: Op, values: dict[fx.Node, Any]) -> Any:
    """A Tensor, or a list of them."""
    node, lengths = op.node, op.lengths
    arguments, keywords = arguments_of(node, values)
    if node.target is operator.getitem:
        return operator.getitem(*arguments)
    numbers = node.meta.get(NUMBERS, ())
    arguments = [replace(x, is_number=True) if n in numbers else x for n, x in enumerate(arguments)]
    with traced_from(place_of(node)):
        results = RULES[node.target](op, *arguments, **keywords)
        if not isinstance(results, list):
            return Tensor.like(node.meta["val"], results, lengths)
        pairs = zip(node.meta["val"], results, strict=True)
        return [None if like is None else Tensor.like(like, x, lengths) for like, x in pairs]


def try_alone(node: fx.Node) -> set[Length]:
    """Translates one op, which may refuse. Gives the lengths that it must be told."""
    needed: set[Length] = set()
    if node.target is operator.getitem:
        return needed

    def given(length: Length) -> Array:
        needed.add(length)
        size = Array(size_argument(label(length))).size(label(length))
        assert isinstance(size, Array)
        return size

    lengths, values = Lengths(given), {}
    for source in node.all_input_nodes:
        if isinstance(value := source.meta.get("val"), torch.Tensor):
            array = Array(Node(argument_axes(value), as_dtype(value.dtype)))
            values[source] = import_argument(value, array, lengths)
    _translate(Op(node, lengths), values)
    for check in checks_of(node):
        check.holds(values[check.values])
    return needed


def accept(node: fx.Node, device: torch.device, known: Container[Length]) -> set[Length]:
    """The lengths that an op must be told, or else Unsupported."""
    if node.target not in RULES:
        random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        raise Unsupported("it draws random numbers" if random else "ncd has no rule for it")
    try:
        for each, value in ((n, x) for n in [node, *node.all_input_nodes] for x in tensors_of(n)):
            as_dtype(value.dtype)
            if value.device != device and not is_python_number(each):
                raise Unsupported(f"it has a tensor on {value.device}, not on {device}")
            if value.layout != torch.strided or 0 in shape_of(value):
                raise Unsupported("it has a sparse or an empty tensor")
        if needs_whole_storage(node):
            raise Unsupported("the memory around its result's elements matters")
        needed = try_alone(node)
    except Error as refusal:
        raise Unsupported(str(refusal)) from None
    if any(symbol not in known for length in needed for symbol in length.free_symbols):
        raise Unsupported("a size depends on the data")
    return needed


def structure(nodes: Sequence[fx.Node], inputs: Sequence[fx.Node], outputs: Iterable[Any]) -> Any:
    """What two runs of ops have in common if one program serves both."""
    names = {node: f"%{number}" for number, node in enumerate([*inputs, *nodes])}

    def name(node: fx.Node) -> Any:
        return names.get(node) or summary(value_of(node))

    def describe(node: fx.Node) -> Any:
        arguments = repr(fx.map_arg((node.args, node.kwargs), name))
        marks = node.meta.get(MAY_NARROW), node.meta.get(NUMBERS)
        return node.target, arguments, summary(value_of(node)), place_of(node), marks

    examples = summary(list(map(value_of, inputs)))
    return examples, tuple(map(describe, nodes)), tuple(map(name, outputs))


class Body:
    """Ops as a function of `inputs`, and of the lengths in `told`, which those do not show."""

    def __init__(
        self, nodes: Sequence[fx.Node], inputs: Sequence[fx.Node], needed: set[Length]
    ) -> None:
        self.nodes, self.inputs = nodes, inputs
        self.examples = [node.meta["val"] for node in inputs]
        shown = {length for example in self.examples for length in shape_of(example)}
        self.told = sorted(needed - shown, key=str)

    def translate(
        self,
        tensors: Sequence[Tensor],
        lengths: Lengths,
        differentiated: bool = False,
        special: Mapping[fx.Node, Translation] = {},
    ) -> dict[fx.Node, Any]:
        values: dict[fx.Node, Any] = dict(zip(self.inputs, tensors, strict=True))
        for node in self.nodes:
            values[node] = special.get(node, _translate)(Op(node, lengths, differentiated), values)
        return values

    def trace(self, arrays: Sequence[Array], **options: Any) -> dict[fx.Node, Any]:
        """From the arguments of a function, whose axes are named by `argument_names`."""

        def given(length: Length) -> Array:
            axis = Axis.of_argument(label(length), None)
            return Array(_ops.extent(axis, as_dtype(torch.int64)), str(axis.size))

        lengths = Lengths(given)
        pairs = zip(self.examples, arrays, strict=False)
        tensors = [import_argument(value, array, lengths) for value, array in pairs]
        return self.translate(tensors, lengths, **options)
