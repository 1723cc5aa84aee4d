"""The graph that tracing builds, and its text in the `diagram` dialect."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

from ._core import Error
from ._dtypes import DType


class Place(NamedTuple):
    file: str
    line: int


_given_place: ContextVar[Place | None] = ContextVar("place", default=None)


@contextmanager
def traced_from(place: Place | None) -> Iterator[None]:
    """For a tracer whose user's code is no longer on the stack."""
    token = _given_place.set(place)
    try:
        yield
    finally:
        _given_place.reset(token)


def user_place() -> Place:
    """The innermost line being run that is not this package's."""
    if place := _given_place.get():
        return place
    frame: FrameType = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "ncd":
        frame = frame.f_back
    return Place(frame.f_code.co_filename, frame.f_lineno)


def error(message: str, place: Place | None = None) -> Error:
    file, line = place or user_place()
    return Error(f"{file}:{line}: {message}")


def quote(text: str) -> str:
    """An MLIR string literal."""
    plain = set(range(32, 127)) - set(b'"\\')
    data = text.encode(errors="surrogateescape")
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:02X}" for byte in data) + '"'


def spell(name: str) -> str:
    """The name of an axis or a function."""
    return name if name.isascii() and name.isidentifier() else quote(name)


class Axis(NamedTuple):
    name: str
    #: A number, or an index expression in the sizes of the arguments' axes.
    size: int | str

    @staticmethod
    def of_argument(name: str, size: int | None) -> Axis:
        return Axis(name, f"size({spell(name)})" if size is None else size)

    def __str__(self) -> str:
        return f"{spell(self.name)}: {self.size if isinstance(self.size, int) else '?'}"


def replace_sizes(size: str, replace: Callable[[str], str]) -> str:
    """Puts other text for each `size(name)`, from the name as it is spelled."""
    return re.sub(r"size\((.*?)\)", lambda found: replace(found[1]), size)


def evaluate_shape(axes: Iterable[Axis], lengths: Mapping[str, Any]) -> tuple[Any, ...]:
    """From the lengths of the arguments' axes, which may be symbolic."""
    known = {"lengths": {spell(name): length for name, length in lengths.items()}}

    def evaluate(size: str) -> Any:
        # The tracer wrote this text, from numbers, sizes and five operators.
        text = replace_sizes(size, lambda name: f"lengths[{name!r}]")
        return eval(text.replace(" floordiv ", " // ").replace(" mod ", " % "), known)

    return tuple(size if isinstance(size, int) else evaluate(size) for _, size in axes)


def format_axes(axes: Iterable[Axis]) -> str:
    return f"[{', '.join(map(str, axes))}]"


class ArrayType(NamedTuple):
    axes: tuple[Axis, ...]
    dtype: DType


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """An argument, or the result of an op."""

    axes: tuple[Axis, ...]
    dtype: DType
    operands: tuple[Node, ...] = ()
    #: Gives the op's text from the names of its operands; None for an argument.
    write: Callable[[Sequence[str]], str] | None = None
    place: Place = field(default_factory=user_place)

    @property
    def type(self) -> str:
        return f"!diagram.array<{format_axes(self.axes)}, {self.dtype}>"


@dataclass(frozen=True, eq=False, repr=False)
class Call(Node):
    """A call of a private function. Only its `Result`s are arrays."""

    definition: str = ""
    count: int = 0


@dataclass(frozen=True, eq=False, repr=False)
class Result(Node):
    """A result of the `Call` that is its operand."""

    number: int = 0


def _in_order(results: Sequence[Node]) -> list[Node]:
    """The nodes that `results` need, each after its operands."""
    done: dict[Node, None] = {}
    stack = list(reversed(results))
    while stack:
        if missing := [operand for operand in stack[-1].operands if operand not in done]:
            stack += reversed(missing)
        else:
            done[stack.pop()] = None
    return list(done)


def _locate(place: Place) -> str:
    return f" loc({quote(place.file)}:{place.line}:1)"


def without_places(text: str) -> str:
    return re.sub(r'"[^"\n]*":\d+:\d+', "unknown", text)


def _check_names(nodes: Iterable[Node]) -> None:
    """`size(x)` would be ambiguous if `x` were dynamic here and static there."""
    static: dict[str, bool] = {}
    for node in nodes:
        for name, size in node.axes:
            if static.setdefault(name, isinstance(size, int)) != isinstance(size, int):
                raise error(f"axis '{name}' is dynamic in one array and not in another", node.place)


def print_function(
    name: str,
    arguments: Sequence[tuple[str, Node]],
    results: Sequence[Node],
    place: Place,
    marks: Mapping[int, str] = {},
) -> str:
    """`marks` has the attributes of some arguments, by their numbers."""
    nodes = _in_order(results)
    names = {node: f"%arg{number}" for number, (_, node) in enumerate(arguments)}
    _check_names([*names, *nodes])
    known = {axis for node in names for axis in node.axes}
    heading = ", ".join(
        f"{names[node]}: {node.type}{f' {{{marks[n]}}}' if n in marks else ''} loc({quote(title)})"
        for n, (title, node) in enumerate(arguments)
    )
    types = ", ".join(node.type for node in results)
    lines = [f"func.func @{spell(name)}({heading}) -> ({types}) {{"]
    for number, node in enumerate(node for node in nodes if node not in names):
        if isinstance(node, Result):
            names[node] = f"{names[node.operands[0]]}#{node.number}"
            continue
        if node.write is None:
            raise error(f"{name} uses an array that was traced for another function", place)
        for axis in node.axes:
            if isinstance(axis.size, str) and axis not in known:
                known.add(axis)
                lines += [f"  diagram.axis {spell(axis.name)} = {axis.size}{_locate(node.place)}"]
        names[node] = f"%{number}"
        text = node.write([names[operand] for operand in node.operands])
        count = f":{node.count}" if isinstance(node, Call) else ""
        lines.append(f"  %{number}{count} = {text}{_locate(node.place)}")
    lines.append(f"  return {', '.join(names[node] for node in results)} : {types}{_locate(place)}")
    callees = dict.fromkeys(node.definition for node in nodes if isinstance(node, Call))
    return "\n".join([*lines, "}" + _locate(place), *callees, ""])
