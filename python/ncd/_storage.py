"""Strided arrays in place: a bundle takes their memory, and a view finds the elements in it.

A `Storage` is what a bundle assumes of one argument, so arrays of other lengths may share it.
"""

from __future__ import annotations

import itertools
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


def enclosure(layout: Layout) -> dict[int, int] | None:
    """A dense array that has this one as a corner: the length of each axis, from the outermost.

    It may end past the caller's memory, but kernels read only the corner.
    """
    shape, strides = layout.shape, layout.strides
    if strides is None or 0 in shape:
        return dict(enumerate(shape))
    # An axis of one element may have any stride. It keeps its place, as a broadcast one does.
    order, lengths = list(range(len(shape))), [1] * len(shape)
    moving = [axis for axis in order if shape[axis] != 1 and strides[axis] != 0]
    by_stride = sorted(moving, key=lambda axis: -strides[axis])
    if moving and strides[by_stride[-1]] != 1:
        return None
    for place, axis in zip(moving, by_stride, strict=True):
        order[place], lengths[axis] = axis, shape[axis]
    for outer, inner in itertools.pairwise(by_stride):
        lengths[inner], rest = divmod(strides[outer], strides[inner])
        if rest or lengths[inner] < shape[inner]:
            return None
    return {axis: lengths[axis] for axis in order}


def is_row_major(layout: Layout) -> bool:
    return list((enclosure(layout) or {}).items()) == list(enumerate(layout.shape))


class Corner(NamedTuple):
    """An array in its `enclosure`. Kernels load it as widely as a dense one."""

    dtype: DType
    shape: Sizes
    order: tuple[int, ...]
    #: The axes along which the enclosure is longer or, for a broadcast, of length 1.
    differing: tuple[tuple[int, int | None], ...]

    @staticmethod
    def of(layout: Layout, shape: Sizes, lengths: dict[int, int]) -> Corner:
        differing = tuple(
            (axis, None if shape[axis] is None and length != 1 else length)
            for axis, length in lengths.items()
            if length != layout.shape[axis]
        )
        return Corner(layout.dtype, shape, tuple(lengths), differing)

    def trace(self, title: str, names: Sequence[str]) -> Traced:
        axes = list(map(Axis.of_argument, names, self.shape))
        stored, at = list(axes), dict[str, _ops.Position]()
        for axis, length in self.differing:
            stored[axis] = Axis.of_argument(f"_{title}_{names[axis]}", length)
            at[stored[axis].name] = "0" if length == 1 else spell(names[axis]), ()
        buffer = Node(tuple(stored[axis] for axis in self.order), self.dtype)
        return Traced(_ops.view(buffer, at, axes), buffer, [names[a] for a in self._told()])

    def bind(self, layout: Layout) -> Binding:
        lengths = enclosure(layout) or {}
        return Binding(tuple(lengths.values()), 0, [layout.shape[a] for a in self._told()])

    def _told(self) -> list[int]:
        return [axis for axis, _ in self.differing if self.shape[axis] is None]


class Run(NamedTuple):
    """Any other array: at multiples of its strides in one run of elements, which starts aligned."""

    dtype: DType
    shape: Sizes
    #: For each axis, whether it runs backwards, and its stride unless that may follow a length.
    steps: tuple[tuple[bool, int | None], ...]

    @staticmethod
    def of(layout: Layout, shape: Sizes) -> Run:
        strides = layout.strides or ()
        dynamic = [abs(n) for n, size in zip(strides, shape, strict=True) if n and size is None]
        fixed = min(dynamic, default=math.inf)
        steps = tuple((n < 0, abs(n) if abs(n) <= fixed else None) for n in strides)
        return Run(layout.dtype, shape, steps)

    def trace(self, title: str, names: Sequence[str]) -> Traced:
        axes = list(map(Axis.of_argument, names, self.shape))
        start, run = (Axis.of_argument(f"_{title}_{end}", None) for end in ("_start", "_run"))
        terms, told = [str(start.size)], [start.name]
        for (name, size), (backwards, stride) in zip(axes, self.steps, strict=True):
            step = Axis.of_argument(f"_{title}_{name}", stride)
            told += [name] * isinstance(size, str) + [step.name] * (stride is None)
            along = f"({size} - 1 - {spell(name)})" if backwards else spell(name)
            terms.append(f"{along} * {step.size}")
        buffer = Node((run,), self.dtype)
        return Traced(_ops.view(buffer, {run.name: (" + ".join(terms), ())}, axes), buffer, told)

    def bind(self, layout: Layout) -> Binding:
        told, reaches = [], []
        for axis, stride in enumerate(layout.strides or ()):
            told += [layout.shape[axis]] * (self.shape[axis] is None)
            told += [abs(stride)] * (self.steps[axis][1] is None)
            reaches.append((layout.shape[axis] - 1) * stride)
        lowest = sum(reach for reach in reaches if reach < 0) * self.dtype.bytes
        start = (layout.skew + lowest) % ALIGNMENT // self.dtype.bytes
        length = start + 1 + sum(map(abs, reaches))
        return Binding((length,), lowest - start * self.dtype.bytes, [start, *told])


Storage = Corner | Run


def storage_of(layout: Layout, dynamic: Sequence[bool]) -> Storage:
    shape = tuple(None if free else n for n, free in zip(layout.shape, dynamic, strict=True))
    lengths = enclosure(layout)
    if lengths is None or (layout.skew and 0 not in layout.shape):
        return Run.of(layout, shape)
    return Corner.of(layout, shape, lengths)
