"""PyTorch's positional tensors as arrays with named axes.

An axis is named after its place, counted from the right, and its size. Axes of one element are
left out, so broadcasting by name is PyTorch's broadcasting.
"""

from __future__ import annotations

import functools
import hashlib
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy
import torch
from torch import fx
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.utils._pytree import tree_leaves
from torch.utils._sympy.functions import FloorDiv, Mod, PythonMod

from .. import _ops
from .._array import Array, Operand, Size, arange, position
from .._dtypes import DType, Number, as_dtype
from .._ir import Node
from .._math import constant, maximum, minimum

#: An int, or a SymPy expression in the graph's size symbols.
Length = Any
Shape = Sequence[Length]

_TYPICAL_LENGTH = 2048
_LONGEST_FORMULA = 256


class Unsupported(Exception):
    """Why an op stays with PyTorch."""


def length_of(size: int | torch.SymInt) -> Length:
    """Reading the expression, unlike comparing a SymInt, adds no guard."""
    expression = size.node.expr if isinstance(size, torch.SymInt) else sympy.Integer(size)
    return int(expression) if expression.is_Integer else expression


def hints(sizes: Sequence[int | torch.SymInt]) -> list[int]:
    """The values that sizes had when the graph was traced. If one had none, all are made up."""
    seen = [size if isinstance(size, int) else size.node.hint for size in sizes]
    if None not in seen:
        return list(map(int, seen))
    lengths = [sympy.sympify(length_of(size)) for size in sizes]
    return [int(n.subs(dict.fromkeys(n.free_symbols, 1024))) for n in lengths]


def shape_of(value: torch.Tensor) -> list[Length]:
    return [length_of(size) for size in value.shape]


def value_of(node: fx.Node) -> Any:
    """An example of a node's value, in a graph of ATen ops or in one of Dynamo's."""
    return node.meta.get("example_value", node.meta.get("val"))


def tensors_of(node: fx.Node) -> list[torch.Tensor]:
    value = value_of(node)
    values = value if isinstance(value, tuple | list) else [value]
    return [each for each in values if isinstance(each, torch.Tensor)]


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [x for x in tree_leaves(tree) if isinstance(x, torch.Tensor)]


def tensor_inputs(node: fx.Node) -> list[fx.Node]:
    return [source for source in node.all_input_nodes if tensors_of(source)]


@functools.lru_cache(4096)
def _typical(length: Length) -> int:
    return abs(int(length.subs(dict.fromkeys(length.free_symbols, _TYPICAL_LENGTH))))


def typical_elements(value: torch.Tensor) -> int:
    """A dynamic axis counts as long, since the first length seen says nothing of later ones."""
    if value.is_nested:
        return 0
    return math.prod(n if isinstance(n, int) else _typical(n) for n in shape_of(value))


def typical_bytes(value: torch.Tensor) -> int:
    return int(typical_elements(value) * value.dtype.itemsize)


def summary(value: Any) -> Any:
    """All that a translation can see of an example, in a form that can be hashed."""
    if isinstance(value, tuple | list):
        return tuple(map(summary, value))
    if isinstance(value, torch.Tensor) and value.layout == torch.strided:
        return value.dtype, value.device, *map(length_of, [*value.shape, *value.stride()])
    return repr(value)


def label(length: Length) -> str:
    text = str(length)
    return text if text.isalnum() else "e" + hashlib.sha256(text.encode()).hexdigest()[:8]


def axis_name(place: int, shape: Shape) -> str:
    return f"d{len(shape) - 1 - place}_{label(shape[place])}"


class Lengths:
    """Turns lengths into sizes. `given` has the size of those that the caller must work out."""

    def __init__(self, given: Callable[[Length], Array]) -> None:
        self._given = given

    def value(self, length: Length) -> Size:
        if isinstance(length, int | sympy.Integer):
            return int(length)
        if isinstance(length, sympy.Add | sympy.Mul):
            combine = operator.add if length.is_Add else operator.mul
            size: Size = functools.reduce(combine, map(self.value, length.args))
            return size
        if isinstance(length, sympy.Pow) and length.exp.is_Integer and length.exp > 0:
            return functools.reduce(operator.mul, [self.value(length.base)] * int(length.exp))
        if isinstance(length, FloorDiv | Mod | PythonMod) and length.args[1].is_positive:
            dividend, divisor = map(self.value, length.args)
            if isinstance(dividend, Array) and (
                isinstance(divisor, int) or length.args[1].is_Symbol
            ):
                return dividend // divisor if isinstance(length, FloorDiv) else dividend % divisor
        if not length.is_nonnegative or not length.is_integer:
            raise Unsupported(f"it takes {length}, which is not known to be a size")
        return self._given(length).astype(DType.i64)

    def size(self, length: Length) -> Size:
        """The value of what is known to be the length of an axis."""
        try:
            return self.value(length)
        except Unsupported:
            return self._given(length)

    def range(self, role: str, length: Length) -> Array:
        """The positions along an axis that an op sums over."""
        return arange(f"{role}_{label(length)}", self.size(length))

    def grid(self, shape: Shape) -> list[Size]:
        """The positions along each axis of a tensor."""
        return [
            0 if length == 1 else arange(axis_name(place, shape), self.size(length))
            for place, length in enumerate(shape)
        ]

    def fit(self, array: Array, shape: Shape) -> Array:
        """`array` with the axes of `shape`, where it spells their lengths in another way.

        A guard can make two lengths equal, such as `n` and `2 * (n // 2)`, and leave both in use.
        """
        names = {axis_name(place, shape) for place in range(len(shape))}
        if not (others := [name for name in array.axes if name not in names]):
            return array
        grid = self.grid(shape)[::-1]
        return array.at(fill=0, **{name: grid[int(name[1 : name.index("_")])] for name in others})


def broadcast(array: Array, *positions: Size) -> Array:
    """`array` with the axes of `positions` as well."""
    more = [at._node.axes for at in positions if isinstance(at, Array)]
    return _moved(array, _ops.view(array._node, {}, _ops.join(array._node.axes, *more)), {})


def _moved(source: Array, view: Node, at: Mapping[str, _ops.Position]) -> Array:
    """A view within `source`. A range stays a formula, so that to index by it is only a view."""
    if source.dtype is not DType.i64 or not source._span or source._span.wraps:
        return Array(view)
    texts = {name: place[0] for name, place in at.items() if isinstance(place, tuple)}
    if not source._affine or len(texts) < len(at) or len(source._affine) > _LONGEST_FORMULA:
        return Array(view, span=source._span)
    formula = re.sub(r"size\(\w+\)|\w+", lambda word: texts.get(word[0], word[0]), source._affine)
    return Array(view, formula, source._span)


@functools.cache
def _saturates(dtype: DType) -> bool:
    """Whether PyTorch converts a huge number to a type's largest. Its versions differ on fp8."""
    with unset_fake_temporarily():
        huge = torch.tensor(math.inf, device="cpu").to(getattr(torch, dtype.numpy.name))
        return math.isfinite(huge.item())


def converted(number: Number, dtype: DType) -> Number:
    """A Python number as PyTorch converts it to an element."""
    if not dtype.is_float:
        return bool(number) if dtype is DType.i1 else int(number)
    with np.errstate(over="ignore"):
        return float(dtype.numpy.type(number if dtype is DType.f64 else np.float32(number)))


def narrowly(elements: Array, dtype: DType) -> Array:
    """`elements` as values of `dtype`. A widening of floats is exact, so it can wait."""
    widens = dtype.is_float and elements.dtype.is_float and elements.dtype.bytes < dtype.bytes
    if dtype is DType.f8E4M3FN and elements.dtype is not dtype and _saturates(dtype):
        largest = torch.finfo(torch.float8_e4m3fn).max
        elements = minimum(maximum(elements.astype(DType.f32), -largest), largest)
    return elements if widens else elements.astype(dtype)


class Renamed(Array):
    """An array that is `original` under other names, with its axes in the same order."""

    __slots__ = ("original",)

    def __init__(self, array: Array, original: Array) -> None:
        super().__init__(array._node)
        self.original = original


@dataclass(frozen=True)
class Tensor:
    #: Narrower than `dtype` after a widening, so that a product can still use tensor cores.
    stored: Array
    dtype: DType
    shape: Shape
    lengths: Lengths
    #: The same with all its axes, if it came under other names. A result that is a view of an
    #: array in memory would be a second copy.
    original: Array | None = None
    #: Whether an op on a GPU takes it as it would a Python number.
    is_number: bool = False

    @staticmethod
    def like(value: torch.Tensor, elements: Operand, lengths: Lengths) -> Tensor:
        """Converts and broadcasts `elements` to the type and the shape of `value`."""
        dtype, shape = as_dtype(value.dtype), shape_of(value)
        if not isinstance(elements, Array):
            elements = constant(converted(elements, dtype), dtype=dtype)
        stored = broadcast(narrowly(lengths.fit(elements, shape), dtype), *lengths.grid(shape))
        original = elements.original if isinstance(elements, Renamed) else None
        return Tensor(stored, dtype, shape, lengths, original)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def array(self) -> Array:
        return self.stored.astype(self.dtype)

    def names(self, places: Sequence[int]) -> list[str]:
        return [axis_name(place, self.shape) for place in places if self.shape[place] != 1]

    def whole(self) -> Array:
        """The stored array with every axis, even those of one element."""
        ones = [arange(axis_name(p, self.shape), 1) for p, n in enumerate(self.shape) if n == 1]
        return broadcast(self.stored, *ones)

    def at(self, positions: Sequence[Size], fill: Number | None = None) -> Array:
        """The stored elements at these positions, which need `fill` if they may be outside."""
        source = self.stored if fill is None else self.whole()
        # The narrower type may lack the fill, as fp8 lacks -inf.
        source = source.astype(self.dtype) if fill else source
        at, axes = {}, _ops.join(*(p._node.axes for p in positions if isinstance(p, Array)))
        for place, where in enumerate(positions):
            name = axis_name(place, self.shape)
            if name in source.axes and not (isinstance(where, Array) and where._affine == name):
                at[name] = position(where)
        if not at and len(axes) == len(source.axes):
            return source
        view = _ops.view(source._node, at, axes, fill or 0)
        return _moved(source, view, at) if fill is None else Array(view)

    def holding(self, stored: Array) -> Tensor:
        """Other elements along the same axes, or along some of them."""
        return replace(self, stored=stored, original=None)
