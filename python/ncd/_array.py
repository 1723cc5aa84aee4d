"""The arrays that a traced function computes with."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, Union

import numpy as np

from . import _ops, _spans
from ._dtypes import DType, Number, accumulator, as_dtype, default_dtype, promote
from ._ir import Axis, Node, error, format_axes, spell
from ._spans import Span

Operand = Union["Array", bool, int, float]
#: A static size, or one that is made of the sizes of dynamic axes.
Size = Union[int, "Array"]
#: Axis names: "h d" or ["h", "d"].
Names = str | Sequence[str]

# The scalar op for floats, for integers and for booleans.
_ADD = ("arith.addf", "arith.addi", "arith.ori")
_SUBTRACT = ("arith.subf", "arith.subi", None)
_MULTIPLY = ("arith.mulf", "arith.muli", "arith.andi")

# The types of positions and sizes.
_WIDE = (DType.i32, DType.i64)

# Of an index expression: in characters, and in brackets, of which the parser takes 100.
_LONGEST_INDEX, _LONGEST_SIZE, _DEEPEST_INDEX = 4096, 65536, 90


def check_name(name: str) -> str:
    if not isinstance(name, str) or not name.isidentifier():
        raise error(f"{name!r} cannot name an axis; a name is a Python identifier")
    return name


def split_names(names: Names) -> list[str]:
    return [check_name(name) for name in (names.split() if isinstance(names, str) else names)]


class Array:
    """A symbolic array with named axes. Operators broadcast by name."""

    __slots__ = ("_affine", "_node", "_span")
    # Has NumPy leave `numpy_value * array` to the reflected operator.
    __array_ufunc__ = None

    def __init__(self, node: Node, affine: str | None = None, span: Span | None = None) -> None:
        self._node = node
        # The same value as an index expression, if it is linear in positions.
        self._affine = affine
        # Its bounds, if it is made of positions, sizes and numbers alone.
        self._span = span

    @property
    def axes(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self._node.axes)

    @property
    def dtype(self) -> DType:
        return self._node.dtype

    def __repr__(self) -> str:
        return f"Array({format_axes(self._node.axes)}, {self.dtype})"

    def __bool__(self) -> NoReturn:
        raise error("a traced array has no value yet; choose with ncd.where, not with `if`")

    def size(self, axis: str) -> Size:
        """A number, or an array without axes if the axis is dynamic."""
        found = _ops.find(self._node.axes, axis)
        if isinstance(found.size, int):
            return found.size
        return Array(_ops.extent(found, DType.i64), found.size, _spans.DYNAMIC)

    def index(self, axis: str) -> Array:
        """The positions 0, 1, 2, ... along an axis."""
        return _positions(_ops.find(self._node.axes, axis))

    def astype(self, dtype: Any) -> Array:
        to = as_dtype(dtype)
        node = _ops.convert(self._node, to)
        if to is DType.i64:
            return Array(node, self._affine, self._span)
        # So that a count of flags is widened in time.
        flags = self.dtype is DType.i1 and to is DType.i32
        return Array(node, span=_spans.of_type(self.dtype) if flags else None)

    def at(self, *, fill: Number = 0, **positions: int | Array) -> Array:
        """Indexes the named axes. A position outside the array gives `fill`.

        `x.at(i=2 * y + r - 1)` is a window, and `table.at(word=ids)` a lookup.
        """
        at = {name: position(value) for name, value in positions.items()}
        groups = [_ops.axes_of(at[a.name]) if a.name in at else [a] for a in self._node.axes]
        span = _spans.join(self._span, span_of(fill))
        return Array(_ops.view(self._node, at, _ops.join(*groups), fill), span=span)

    def rename(self, **names: str) -> Array:
        """`tokens.rename(q="x")` has the axis `x` where `tokens` has `q`."""
        renamed = [names.get(name, name) for name in self.axes]
        if len(set(renamed)) < len(renamed):
            raise error(f"renaming gives two axes of one name: {renamed}")
        return self.at(fill=0, **{old: arange(new, self.size(old)) for old, new in names.items()})

    def transpose(self, axes: Names) -> Array:
        """The same array with its axes in this order, which matters only in memory."""
        names = split_names(axes)
        if sorted(names) != sorted(self.axes):
            raise error(f"[{', '.join(names)}] are not the axes of {self}")
        order = [_ops.find(self._node.axes, name) for name in names]
        return Array(_ops.view(self._node, {}, order), span=self._span)

    def split(self, axis: str, /, **sizes: Size) -> Array:
        """`x.split("m", h=8, d=64)` cuts one axis into several, the outermost first."""
        whole, product = self.size(axis), math.prod(sizes.values())
        if isinstance(whole, int) and isinstance(product, int) and whole != product:
            raise error(f"axis '{axis}' has {whole} elements, but its parts have {product}")
        self._check_new(sizes, [axis])
        return self.at(fill=0, **{axis: ravel([arange(n, size) for n, size in sizes.items()])})

    def merge(self, axes: Names, into: str) -> Array:
        """`x.merge("h d", "m")` joins several axes, the outermost first, into one."""
        names = split_names(axes)
        self._check_new([into], names)
        sizes = [self.size(name) for name in names]
        parts = unravel(arange(into, math.prod(sizes)), sizes)
        return self.at(fill=0, **dict(zip(names, parts, strict=True)))

    def _check_new(self, names: Iterable[str], replaced: Sequence[str]) -> None:
        for name in names:
            if name in self.axes and name not in replaced:
                raise error(f"{self} already has an axis '{name}'")

    def sum(self, over: Names) -> Array:
        """Sums in 32 bits or more, which is also the result's type."""
        dtype, span = accumulator(self.dtype), self._span or _spans.of_type(self.dtype)
        if span:
            sizes = (_ops.find(self._node.axes, name).size for name in split_names(over))
            span = _spans.add_up(span, sizes)
            dtype = promote(dtype, span.dtype)
        return Array(reduce("add", self.astype(dtype), over)._node, span=span)

    def mean(self, over: Names) -> Array:
        terms = self.astype(DType.i64) if self.dtype is DType.i32 else self
        return terms.sum(over) / math.prod(self.size(name) for name in split_names(over))

    def max(self, over: Names) -> Array:
        return reduce("or" if self.dtype is DType.i1 else "max", self, over)

    def min(self, over: Names) -> Array:
        return reduce("and" if self.dtype is DType.i1 else "min", self, over)

    def argmax(self, over: Names) -> Array:
        """The position of the first maximum. Along several axes it is their row-major offset."""
        return _find_extreme(self, split_names(over), least=False)

    def argmin(self, over: Names) -> Array:
        return _find_extreme(self, split_names(over), least=True)

    def cumsum(self, over: str, *, reverse: bool = False) -> Array:
        """The sums up to each position, in 32 bits or more, which is also the result's type."""
        total = self.sum(over)
        span = total._span and _spans.join(total._span, self._span or _spans.of_type(self.dtype))
        return Array(_scan("add", self.astype(total.dtype), over, reverse), span=span)

    def cumprod(self, over: str, *, reverse: bool = False) -> Array:
        return Array(_scan("mul", self.astype(accumulator(self.dtype)), over, reverse))

    def cummax(self, over: str, *, reverse: bool = False) -> Array:
        return _scan_extremes("max", self, over, reverse)

    def cummin(self, over: str, *, reverse: bool = False) -> Array:
        return _scan_extremes("min", self, over, reverse)

    def logcumsumexp(self, over: str, *, reverse: bool = False) -> Array:
        """`log(exp(x).cumsum(over))` without overflow, in f32 or f64."""
        return Array(_scan("logsumexp", self.astype(promote(self.dtype, DType.f32)), over, reverse))

    def __add__(self, other: Operand) -> Array:
        return _linear(binary(_ADD, self, other, _spans.add), self, "+", other)

    def __radd__(self, other: Operand) -> Array:
        return self + other

    def __sub__(self, other: Operand) -> Array:
        return _linear(binary(_SUBTRACT, self, other, _spans.subtract), self, "-", other)

    def __rsub__(self, other: Operand) -> Array:
        return _linear(binary(_SUBTRACT, other, self, _spans.subtract), other, "-", self)

    def __mul__(self, other: Operand) -> Array:
        counts = all(isinstance(x, Array) and x._affine for x in (self, other)) and not (
            self.axes and isinstance(other, Array) and other.axes
        )
        product = binary(_MULTIPLY, self, other, _spans.count if counts else _spans.multiply)
        if self.axes and isinstance(other, Array) and other.axes:
            return product
        return _linear(product, self, "*", other)

    def __rmul__(self, other: Operand) -> Array:
        return self * other

    def __truediv__(self, other: Operand) -> Array:
        return real("arith.divf", self, other)

    def __rtruediv__(self, other: Operand) -> Array:
        return real("arith.divf", other, self)

    def __floordiv__(self, other: Operand) -> Array:
        quotient = binary((None, "arith.floordivsi", None), self, other, _spans.divide)
        return _linear(quotient, self, "floordiv", other) if _divides(other, self) else quotient

    def __mod__(self, other: Operand) -> Array:
        # It is right even if the product wraps around, so that need not be widened.
        quotient = self // other
        node = (self - Array(quotient._node) * other)._node
        divisor = span_of(other)
        rest = Array(node, span=self._span and divisor and _spans.remainder(divisor))
        return _linear(rest, self, "mod", other) if _divides(other, self) else rest

    def __pow__(self, exponent: Operand) -> Array:
        # The rules that derive streams see through products, but not through pow.
        if isinstance(exponent, int) and 1 <= exponent <= 4:
            return functools.reduce(Array.__mul__, [self] * exponent)
        if isinstance(exponent, float) and abs(exponent) == 0.5:
            return real("math.sqrt" if exponent > 0 else "math.rsqrt", self)
        return real("math.powf", self, exponent)

    def __rpow__(self, base: Operand) -> Array:
        return real("math.powf", base, self)

    def __neg__(self) -> Array:
        return real("arith.negf", self) if self.dtype.is_float else 0 - self

    def __abs__(self) -> Array:
        span = self._span and _spans.magnitude(self._span)
        dtype = promote(self.dtype, span.dtype) if span else self.dtype
        op = "math.absf" if dtype.is_float else "math.absi"
        return Array(scalar_op(op, [self], dtype)._node, span=span)

    def __and__(self, other: Operand) -> Array:
        return binary((None, "arith.andi", "arith.andi"), self, other, _spans.combine_bits)

    def __or__(self, other: Operand) -> Array:
        return binary((None, "arith.ori", "arith.ori"), self, other, _spans.combine_bits)

    def __xor__(self, other: Operand) -> Array:
        return binary((None, "arith.xori", "arith.xori"), self, other, _spans.combine_bits)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __lshift__(self, other: Operand) -> Array:
        return _shift(self, other, left=True)

    def __rlshift__(self, other: Operand) -> Array:
        return _shift(other, self, left=True)

    def __rshift__(self, other: Operand) -> Array:
        return _shift(self, other, left=False)

    def __rrshift__(self, other: Operand) -> Array:
        return _shift(other, self, left=False)

    def __invert__(self) -> Array:
        return self ^ (True if self.dtype is DType.i1 else -1)

    def __lt__(self, other: Operand) -> Array:
        return _compare("lt", self, other)

    def __le__(self, other: Operand) -> Array:
        return _compare("le", self, other)

    def __gt__(self, other: Operand) -> Array:
        return _compare("gt", self, other)

    def __ge__(self, other: Operand) -> Array:
        return _compare("ge", self, other)

    def __eq__(self, other: Operand) -> Array:  # type: ignore[override]
        return _compare("eq", self, other)

    def __ne__(self, other: Operand) -> Array:  # type: ignore[override]
        return _compare("ne", self, other)


def checked(operand: object) -> Operand:
    if isinstance(operand, np.bool_ | np.integer | np.floating):
        operand = operand.item()
    if not isinstance(operand, Array | bool | int | float):
        raise error(
            f"a {type(operand).__name__} has no named axes; make it an argument of the "
            "function, or name its axes with ncd.constant"
        )
    return operand


def common_dtype(*operands: Operand) -> DType:
    """A Python number counts only if it is of a higher kind than every array."""
    operands = tuple(map(checked, operands))
    types = [operand.dtype for operand in operands if isinstance(operand, Array)]
    dtype = functools.reduce(promote, types, DType.i1)
    for number in operands:
        if not isinstance(number, Array) and not dtype.is_float:
            if isinstance(number, float) or dtype is DType.i1:
                dtype = promote(dtype, default_dtype(number))
    # Positions and sizes are as wide as the numbers that they meet.
    spans = list(map(span_of, operands))
    if dtype is DType.i32 and all(spans) and any(s and s.dtype is DType.i64 for s in spans):
        return DType.i64
    return dtype


def span_of(operand: Operand) -> Span | None:
    operand = checked(operand)
    if isinstance(operand, Array):
        return _spans.of_type(DType.i1) if operand.dtype is DType.i1 else operand._span
    return Span(operand, operand) if type(operand) is int else None


def as_input(operand: Operand, dtype: DType) -> Node | Number:
    operand = checked(operand)
    return _ops.convert(operand._node, dtype) if isinstance(operand, Array) else operand


def scalar_op(op: str, operands: Sequence[Operand], dtype: DType, to: DType | None = None) -> Array:
    """Applies an `arith` or `math` op to operands that are converted to `dtype`."""
    text = f"{op} {', '.join(f'${number}' for number in range(len(operands)))} : {dtype}"
    inputs = [as_input(operand, dtype) for operand in operands]
    return Array(_ops.apply(text, inputs, [dtype] * len(inputs), to or dtype))


def real(op: str, *operands: Operand) -> Array:
    """An op on floats, for which integers become f32."""
    return scalar_op(op, operands, common_dtype(*operands, 0.0))


def binary(
    ops: tuple[str | None, str | None, str | None],
    a: Operand,
    b: Operand,
    bound: Callable[[Span, Span], Span | None] | None = None,
) -> Array:
    """With `bound`, arithmetic on positions and sizes is widened so that it does not wrap."""
    dtype, left, right = common_dtype(a, b), span_of(a), span_of(b)
    span = bound(left, right) if bound and left and right and dtype in _WIDE else None
    dtype = promote(dtype, span.dtype) if span else dtype
    op = ops[0 if dtype.is_float else 2 if dtype is DType.i1 else 1]
    if op is None:
        raise error(f"this operation is not defined on {dtype}; convert with astype")
    return Array(scalar_op(op, [a, b], dtype)._node, span=span)


def _shift(a: Operand, b: Operand, left: bool) -> Array:
    """As in NumPy, a count that is negative or too large shifts every bit out."""
    dtype, value, counts = common_dtype(a, b), span_of(a), span_of(b)
    if dtype.is_float or dtype is DType.i1:
        raise error(f"this operation is not defined on {dtype}; convert with astype")
    span = _spans.shift(value, counts, left) if value and counts and dtype in _WIDE else None
    dtype = promote(dtype, span.dtype) if span else dtype
    count = scalar_op("arith.minui", [b, 8 * dtype.bytes - 1], dtype)
    shifted = scalar_op("arith.shli" if left else "arith.shrsi", [a, count], dtype)
    if left:
        shifted &= -(count == b).astype(dtype)
    return Array(shifted._node, span=span)


def _compare(relation: str, a: Operand, b: Operand) -> Array:
    dtype = common_dtype(a, b)
    if dtype.is_float:
        op = f"arith.cmpf {'u' if relation == 'ne' else 'o'}{relation},"
    else:
        sign = "" if relation in ("eq", "ne") else "u" if dtype is DType.i1 else "s"
        op = f"arith.cmpi {sign}{relation},"
    return scalar_op(op, [a, b], dtype, DType.i1)


def reduce(combiner: str, x: Array, over: Names) -> Array:
    span = x._span if combiner in ("max", "min") else None
    return Array(_ops.reduce(combiner, x._node, split_names(over)), span=span)


def _find_extreme(x: Array, over: Sequence[str], least: bool) -> Array:
    if not over or len(set(over)) < len(over):
        raise error(f"a search needs one or more different axes, not [{', '.join(over)}]")
    stem, searched = "_".join(over), over[0]
    while {f"{stem}_all", f"{stem}_best"} & set(x.axes):
        stem += "_"
    if len(over) > 1:
        x = x.merge(over, searched := f"{stem}_all")
    best = Axis(f"{stem}_best", 1)
    return Array(_ops.top_k(x._node, searched, best, least)).at(fill=0, **{best.name: 0})


def _scan(combiner: str, x: Array, over: str, reverse: bool) -> Node:
    return _ops.scan(combiner, x._node, check_name(over), reverse)


def _scan_extremes(combiner: str, x: Array, over: str, reverse: bool) -> Array:
    numbers = x.astype(DType.i8) if x.dtype is DType.i1 else x
    return Array(_ops.convert(_scan(combiner, numbers, over, reverse), x.dtype), span=x._span)


def affine(operand: Operand) -> str | None:
    operand = checked(operand)
    if isinstance(operand, Array):
        return operand._affine
    return str(operand) if type(operand) is int else None


def _divides(divisor: Operand, dividend: Array) -> bool:
    """Whether an index expression, which never wraps around, gives the same quotient."""
    if dividend.axes and dividend._span and dividend._span.wraps:
        return False
    if isinstance(divisor, Array):
        return not divisor.axes and divisor._affine is not None and "-" not in divisor._affine
    return divisor > 0


def _is_too_long(text: str, is_size: bool) -> bool:
    """An expression repeats what is used twice, while an array is computed once."""
    if is_size:
        return len(text) > _LONGEST_SIZE
    if len(text) > _LONGEST_INDEX:
        return True
    depths = itertools.accumulate((sign == "(") - (sign == ")") for sign in text)
    return text.count("(") > _DEEPEST_INDEX and max(depths) > _DEEPEST_INDEX


def _linear(result: Array, a: Operand, op: str, b: Operand) -> Array:
    left, right = affine(a), affine(b)
    text = f"({left} {op} {right})"
    linear = left and right and not _is_too_long(text, is_size=not result.axes)
    return Array(result._node, text if linear else None, result._span)


def position(value: int | Array) -> _ops.Position:
    text = affine(value)
    if isinstance(value, Array):
        return (text, value._node.axes) if text else value._node
    if text is None:
        raise error(f"a position is an integer or an array of them, not {value!r}")
    return text, ()


def make_axis(name: str, size: Size) -> Axis:
    text = affine(size)
    if text is None or (size.axes if isinstance(size, Array) else size < 0):
        raise error(
            f"axis '{name}' needs a size made of integers and sizes, in an expression of at most "
            f"{_LONGEST_SIZE} characters, not {size!r}"
        )
    return Axis(check_name(name), text if isinstance(size, Array) else int(size))


def _positions(axis: Axis) -> Array:
    span = Span(0, max(axis.size - 1, 0)) if isinstance(axis.size, int) else _spans.DYNAMIC
    return Array(_ops.index(axis, span.dtype), spell(axis.name), span)


def arange(axis: str, size: Size) -> Array:
    """The positions 0, 1, 2, ... along a new axis."""
    return _positions(make_axis(axis, size))


def ravel(positions: Sequence[Array]) -> int | Array:
    """The row-major offset of positions along several axes."""
    offset: int | Array = positions[0] if positions else 0
    for inner in positions[1:]:
        offset = offset * inner.size(inner.axes[0]) + inner
    return offset


def unravel(offset: Size, sizes: Sequence[Size]) -> list[Size]:
    """The positions along axes of these sizes that have a row-major offset."""
    positions: list[Size] = []
    for number, size in enumerate(sizes):
        # An empty axis leaves nothing to index, but a divisor must be positive.
        size, *inner = [s if isinstance(s, Array) else max(s, 1) for s in sizes[number:]]
        outer = offset
        if inner and not isinstance(outer, int):
            outer = outer // math.prod(inner)
        positions.append(outer % size if number and not isinstance(outer, int) else outer)
    return positions
