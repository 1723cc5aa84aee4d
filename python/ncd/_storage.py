"""Strided arrays in place: a bundle takes their memory, and a view finds the elements in it.

A `Storage` is what a bundle assumes of one argument, so arrays of other lengths may share it.
Kernels may read any part of a buffer, so none ends after the array's last element.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from . import _ops
from ._dtypes import DType
from ._ir import Axis, Node, spell
from ._operands import ALIGNMENT, Layout

#: None where an axis is dynamic.
Sizes = tuple[int | None, ...]


def size_argument(name: str) -> Node:
    """An empty argument, of shape (n, 0), that only tells the program a size."""
    return Node((Axis.of_argument(name, None), Axis("_none", 0)), DType.i8)


class Traced(NamedTuple):
    array: Node
    #: The argument that holds the array.
    buffer: Node
    #: The axes whose lengths must come as size arguments.
    told: list[str]


class Binding(NamedTuple):
    """One array, as the arguments of a bundle."""

    shape: tuple[int, ...]
    #: The bytes from the array's address to the buffer's.
    offset: int = 0
    #: The values of its size arguments.
    told: Sequence[int] = ()


def _dense_order(layout: Layout) -> tuple[int, ...] | None:
    """The axes from the outermost in memory, if the elements fill it without gaps."""
    shape, strides = layout.shape, layout.strides
    order = list(range(len(shape)))
    if strides is None or 0 in shape:
        return tuple(order)
    # An axis of one element may have any stride, and keeps its place.
    long = [axis for axis in order if shape[axis] != 1]
    expected = 1
    for place, axis in zip(long[::-1], sorted(long, key=strides.__getitem__), strict=True):
        if strides[axis] != expected:
            return None
        order[place] = axis
        expected *= shape[axis]
    return tuple(order)


def is_row_major(layout: Layout) -> bool:
    return _dense_order(layout) == tuple(range(len(layout.shape)))


def span(layout: Layout) -> range:
    """The bytes from the lowest element to the highest, counted from the first one's address."""
    if 0 in layout.shape:
        return range(0)
    pairs = zip(layout.shape, layout.strides or (), strict=True)
    reaches = [(size - 1) * stride * layout.dtype.bytes for size, stride in pairs]
    lowest = sum(reach for reach in reaches if reach < 0)
    return range(lowest, sum(reaches) - lowest + layout.dtype.bytes)


class Dense(NamedTuple):
    """An aligned array without gaps, with its axes in any order."""

    dtype: DType
    shape: Sizes
    order: tuple[int, ...]

    def trace(self, title: str, names: Sequence[str]) -> Traced:
        axes = list(map(Axis.of_argument, names, self.shape))
        buffer = Node(tuple(axes[axis] for axis in self.order), self.dtype)
        return Traced(_ops.view(buffer, {}, axes), buffer, [])

    def bind(self, layout: Layout) -> Binding:
        return Binding(tuple(layout.shape[axis] for axis in self.order))


def _row_width(layout: Layout, shape: Sizes) -> int:
    """The most elements that always lie together and aligned, so that loads can be wide."""
    strides = layout.strides or ()
    if layout.skew or strides.count(1) != 1:
        return 1
    length = shape[strides.index(1)] or 1
    width = math.gcd(length, *(stride for stride in strides if stride != 1))
    return 1 if width * layout.dtype.bytes % ALIGNMENT else width


class Strided(NamedTuple):
    """Any other array. Its buffer is rows of `width` elements, from an aligned address."""

    dtype: DType
    shape: Sizes
    width: int
    #: For each axis, whether it runs backwards, and its stride unless that may follow a length.
    steps: tuple[tuple[bool, int | None], ...]

    @staticmethod
    def of(layout: Layout, shape: Sizes) -> Strided:
        strides = layout.strides or ()
        dynamic = [abs(n) for n, size in zip(strides, shape, strict=True) if n and size is None]
        fixed = min(dynamic, default=math.inf)
        steps = tuple((n < 0, abs(n) if abs(n) <= fixed else None) for n in strides)
        return Strided(layout.dtype, shape, _row_width(layout, shape), steps)

    def trace(self, title: str, names: Sequence[str]) -> Traced:
        axes = list(map(Axis.of_argument, names, self.shape))
        start, rows = (Axis.of_argument(f"_{title}__{name}", None) for name in ("start", "row"))
        columns = Axis(f"_{title}__column", self.width)
        row, column, told = [str(start.size)], "0", [start.name]
        for (name, size), (backwards, stride) in zip(axes, self.steps, strict=True):
            along = f"({size} - 1 - {spell(name)})" if backwards else spell(name)
            told += [name] * isinstance(size, str)
            if stride is None:
                told.append(f"_{title}_{name}")
                row.append(f"{along} * size({spell(told[-1])})")
            elif stride % self.width == 0:
                row.append(f"{along} * {stride // self.width}")
            elif size == self.width:
                column = along
            else:
                row.append(f"{along} floordiv {self.width}")
                column = f"{along} mod {self.width}"
        buffer = Node((rows, columns), self.dtype)
        at = {rows.name: (" + ".join(row), ()), columns.name: (column, ())}
        return Traced(_ops.view(buffer, at, axes), buffer, told)

    def bind(self, layout: Layout) -> Binding:
        held, row_bytes = span(layout), self.width * self.dtype.bytes
        start = (layout.skew + held.start) % ALIGNMENT // row_bytes
        told = [start]
        for axis, stride in enumerate(layout.strides or ()):
            told += [layout.shape[axis]] * (self.shape[axis] is None)
            told += [abs(stride) // self.width] * (self.steps[axis][1] is None)
        shape = start + len(held) // row_bytes, self.width
        return Binding(shape, held.start - start * row_bytes, told)


Storage = Dense | Strided


def storage_of(layout: Layout, dynamic: Sequence[bool]) -> Storage:
    shape = tuple(None if free else n for n, free in zip(layout.shape, dynamic, strict=True))
    order = _dense_order(layout)
    if order is None or (layout.skew and 0 not in layout.shape):
        return Strided.of(layout, shape)
    return Dense(layout.dtype, shape, order)
