"""The compiler's reverse mode, as calls in a traced function."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from . import _core, _ops
from ._array import Array, Names, split_names
from ._diagram import outputs_of
from ._dtypes import DType
from ._function import Function, Settings, thaw
from ._ir import (
    ArrayType,
    Axis,
    Call,
    Node,
    Result,
    error,
    print_function,
    replace_sizes,
    spell,
    without_places,
)


def check_function(function: Function, user: str) -> None:
    if not isinstance(function, Function):
        raise error(f"{user} takes a function that is decorated with ncd.jit")
    if not function._is_declared:
        raise error(f"{user} needs a signature: call {function._name} from a function with one")


def find_wrt(function: Function, wrt: Names | None) -> list[int]:
    """The numbers of the arguments that are named, or else of all."""
    titles = function._titles
    names = titles if wrt is None else split_names(wrt)
    if not names or not set(names) <= set(titles):
        raise error(f"wrt is {names}, but the arguments of {function._name} are {titles}")
    return [titles.index(name) for name in names]


def type_as_argument(node: Node) -> ArrayType:
    axes = (a if isinstance(a.size, int) else Axis.of_argument(a.name, None) for a in node.axes)
    return ArrayType(tuple(axes), node.dtype)


def arrange(node: Node, axes: Sequence[Axis]) -> Node:
    """The same array, with the axes that it must have in their order."""
    _ops.join(node.axes, axes)
    return _ops.view(node, {}, [_ops.find(node.axes, axis.name) for axis in axes])


def _call(
    name: str, definition: str, operands: Sequence[Node], types: Sequence[ArrayType]
) -> list[Array]:
    signature = ", ".join(operand.type for operand in operands)
    signature += " -> " + ", ".join(Node(*each).type for each in types)
    call = Call(
        (),
        types[0].dtype,
        tuple(operands),
        lambda names: f"diagram.call @{name}({', '.join(names)}) : {signature}",
        definition=definition,
        count=len(types),
    )
    return [Array(Result(*each, (call,), number=n)) for n, each in enumerate(types)]


class _Reversal:
    """A function, traced to be differentiated by the arguments `wrt`."""

    def __init__(
        self, function: Function, wrt: Sequence[int], types: Sequence[ArrayType], settings: Settings
    ) -> None:
        for number in wrt:
            if not types[number].dtype.is_float:
                title, dtype = function._titles[number], types[number].dtype
                raise error(f"{title} is of {dtype} and has no gradient; list the others in wrt")
        arguments = [Node(*each) for each in types]
        results = function._apply(arguments, thaw(settings))
        titled = list(zip(function._titles, arguments, strict=False))
        self.results = [ArrayType(result.axes, result.dtype) for result in results]
        self._wrt, self._ordered = wrt, sorted(set(wrt))
        self._text = print_function(function._name, titled, results, function._place)
        digest = hashlib.sha256(f"{wrt}{without_places(self._text)}".encode()).hexdigest()
        self._name = f"grad_{digest[:12]}"

    def _differentiate(
        self, name: str, definition: str, given: Sequence[Node], cotangents: Sequence[Node]
    ) -> Array | tuple[Array, ...]:
        """The callee takes `given`, and then a cotangent of each float result's very type."""
        seeds = cotangents or [_ops.splat(1, self.results[0].dtype)]
        fitted = [
            _ops.convert(arrange(seed, result.axes), result.dtype)
            for seed, result in zip(seeds, self.results, strict=True)
            if result.dtype.is_float
        ]
        types = [ArrayType(given[n].axes, given[n].dtype) for n in self._ordered]
        found = _call(name, definition, [*given, *fitted], types)
        gradients = tuple(found[self._ordered.index(number)] for number in self._wrt)
        return gradients if len(gradients) > 1 else gradients[0]


class Joint(_Reversal):
    """A backward pass that recomputes the forward pass."""

    def backward(
        self, arguments: Sequence[Node], cotangents: Sequence[Node]
    ) -> Array | tuple[Array, ...]:
        (definition,) = outputs_of(_core.reverse(self._text, self._ordered, self._name))
        return self._differentiate(self._name, definition, arguments, cotangents)


def _write_size(size: Any, arguments: Sequence[ArrayType]) -> str:
    match size:
        case [argument, dimension]:
            return str(arguments[argument].axes[dimension].size)
        case [left, operator, right]:
            return f"({_write_size(left, arguments)} {operator} {_write_size(right, arguments)})"
    return str(size)


def _read_type(described: Any, arguments: Sequence[ArrayType]) -> ArrayType:
    axes = (
        Axis(a["name"], _write_size(a["size"], arguments) if a["dynamic"] else a["size"])
        for a in described["axes"]
    )
    return ArrayType(tuple(axes), DType[described["type"]])


class Split(_Reversal):
    """A forward and a backward pass, and the arrays that one saves for the other.

    It depends on no device and no layout, so each half finds the same one wherever it runs.
    """

    def __init__(
        self, function: Function, wrt: Sequence[int], types: Sequence[ArrayType], settings: Settings
    ) -> None:
        super().__init__(function, wrt, types, settings)
        self._forward, self._backward, described = outputs_of(
            _core.split(self._text, self._ordered, self._name)
        )
        between = json.loads(described)
        self.saved = [_read_type(each, types) for each in between["saved"]]
        #: The numbers of the results whose values the backward pass has no use for.
        self.unread: list[int] = between["unread"]
        #: The same for the arguments.
        self.unused: list[int] = between["unused"]

    def forward(self, arguments: Sequence[Node]) -> tuple[Array, ...]:
        # To the caller, an argument's axis may be one that it has made of others.
        sizes = {spell(name): f"({size})" for node in arguments for name, size in node.axes}
        given = {axis.name: axis for node in arguments for axis in node.axes}

        def place(axis: Axis) -> Axis:
            if isinstance(axis.size, int):
                return axis
            return given.get(axis.name) or Axis(
                axis.name, replace_sizes(axis.size, sizes.__getitem__)
            )

        types = [ArrayType(tuple(map(place, x.axes)), x.dtype) for x in self.results + self.saved]
        return tuple(_call(f"{self._name}_forward", self._forward, arguments, types))

    def backward(
        self, arguments: Sequence[Node], kept: Sequence[Node], cotangents: Sequence[Node]
    ) -> Array | tuple[Array, ...]:
        """`kept` is all that the forward pass gave."""
        types = self.results + self.saved
        given = [*arguments, *(arrange(x, t.axes) for x, t in zip(kept, types, strict=True))]
        return self._differentiate(f"{self._name}_backward", self._backward, given, cotangents)
