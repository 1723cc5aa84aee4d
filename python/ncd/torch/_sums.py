"""Rules for reductions, products of matrices, convolutions and pooling."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from .._array import Array, Operand, Size, reduce
from .._dtypes import DType, as_dtype
from .._math import contract, maximum, where
from ._derivatives import MAY_NARROW, marked
from ._elementwise import scaled
from ._rules import Op, computed_in, rule
from ._tensor import Shape, Tensor, Unsupported, shape_of

Dims = int | Sequence[int] | None


def _places(x: Tensor, dims: Dims) -> list[int]:
    dims = [dims] if isinstance(dims, int) else dims or range(x.rank)
    return [dim % x.rank for dim in dims] if x.rank else []


def _placed(op: Op, x: Tensor, places: Sequence[int], reduced: Array) -> Array:
    """Moves the axes that remain to their places in the result."""
    if len(op.shape) == x.rank:
        return reduced
    grid = iter(op.grid)
    return x.holding(reduced).at([0 if p in places else next(grid) for p in range(x.rank)])


def _count(op: Op, x: Tensor, places: Sequence[int]) -> Size:
    return op.lengths.size(math.prod(x.shape[place] for place in places))


def _reduce(combiner: str, op: Op, x: Tensor, dim: Dims = None, *_: Any, **__: Any) -> Array:
    if op.dtype is DType.i1:
        combiner = {"max": "or", "min": "and"}.get(combiner, combiner)
        if combiner not in ("or", "and"):
            raise Unsupported("it sums into a boolean")
    places = _places(x, dim)
    return _placed(op, x, places, reduce(combiner, x.stored.astype(op.dtype), x.names(places)))


rule("sum.dim_IntList sum")(functools.partial(_reduce, "add"))
rule("prod prod.dim_int")(functools.partial(_reduce, "mul"))
rule("amax max any any.dim")(functools.partial(_reduce, "max"))
rule("amin min")(functools.partial(_reduce, "min"))


@rule("any.dims")
def _any(op: Op, x: Tensor, dim: Sequence[int] | None = None, *_: Any, **__: Any) -> Array:
    """Unlike in other reductions, an empty list stands for no axis."""
    return x.stored if dim is not None and not dim else _reduce("max", op, x, dim)


@rule("mean.dim mean")
def _mean(op: Op, x: Tensor, dim: Dims = None, *_: Any, **__: Any) -> Array:
    return _reduce("add", op, x, dim) / _count(op, x, _places(x, dim))


@rule("var_mean.correction")
def _moments(op: Op, x: Tensor, dim: Dims = None, correction: Any = None, **_: Any) -> list[Array]:
    places, values = _places(x, dim), x.stored.astype(op.dtype)
    count = _count(op, x, places)
    mean = values.sum(x.names(places)) / count
    freedom = count if correction == 0 else count - (1 if correction is None else correction)
    freedom = maximum(freedom, 0) if isinstance(freedom, Array) else max(freedom, 0)
    variance = ((values - mean) ** 2).sum(x.names(places)) / freedom
    return [_placed(op, x, places, variance), _placed(op, x, places, mean)]


@rule("var.correction")
def _variance(op: Op, x: Tensor, dim: Dims = None, **options: Any) -> Array:
    return _moments(op, x, dim, **options)[0]


def _after(index: Operand) -> int:
    """The last value of an index's type."""
    return 2**63 - 1 if isinstance(index, Array) and index.dtype is DType.i64 else 2**31 - 1


def _first(values: Array, best: Array, index: Operand, over: Sequence[str]) -> Array:
    """The least index of `best`, or of a NaN."""
    found = (values == best) | (values != values)
    return where(found, index, _after(index)).min(over)


def _extreme(kind: str, op: Op, x: Tensor, dim: int | None = None, *_: Any) -> list[Array]:
    places, grid = _places(x, dim), op.lengths.grid(x.shape)
    index: Size = 0
    for place in places:
        index = index * op.lengths.size(x.shape[place]) + grid[place]
    values, over = x.stored.astype(computed_in(x.dtype)), x.names(places)
    best = values.max(over) if kind == "max" else values.min(over)
    best = marked(best, "ncd.first") if op.differentiated and over else best
    if len(over) == 1:
        first = x.stored.argmax(over) if kind == "max" else x.stored.argmin(over)
    else:
        first = _first(values, best, index, over)
    return [_placed(op, x, places, each) for each in (best, first)]


for _kind in ("max", "min"):
    rule(f"{_kind}.dim")(functools.partial(_extreme, _kind))
    rule(f"arg{_kind}")(lambda *arguments, kind=_kind: _extreme(kind, *arguments)[1])


def _product(op: Op, a: Array, b: Array, *over: Size) -> Array:
    if op.dtype is DType.f64:
        a = a.astype(DType.f64)
    names = [name for at in over if isinstance(at, Array) for name in at.axes]
    product = contract(a, b, names)
    widened = product._node.operands[0].dtype is not as_dtype(op.result.dtype)
    if op.differentiated and widened and not op.node.meta.get(MAY_NARROW):
        return marked(product, "ncd.wide")
    return product


@rule("mm bmm")
def _matmul(op: Op, a: Tensor, b: Tensor) -> Array:
    *batch, row, column = op.grid
    inner = op.lengths.range("k", a.shape[-1])
    return _product(op, a.at([*batch, row, inner]), b.at([*batch, inner, column]), inner)


@rule("addmm")
def _addmm(op: Op, bias: Tensor, a: Tensor, b: Tensor, beta: Any = 1, alpha: Any = 1) -> Operand:
    product = scaled(_matmul(op, a, b), op.operand(alpha))
    return product if beta == 0 else product + scaled(op.operand(bias), op.operand(beta))


class _Window:
    """How the positions of a convolution's or a pool's input, output and taps are related."""

    def __init__(self, op: Op, rank: int, *settings: int | Sequence[int]) -> None:
        lists = [[each] if isinstance(each, int) else list(each) for each in settings]
        self._settings = list(zip(*((each * rank)[:rank] for each in lists), strict=True))
        if not all(isinstance(value, int) for each in lists for value in each):
            raise Unsupported("its stride, padding or dilation is dynamic")
        self._op = op

    def ranges(self, role: str, shape: Shape) -> list[Array]:
        return [self._op.lengths.range(f"{role}{n}", length) for n, length in enumerate(shape)]

    def inputs(self, outputs: Sequence[Size], taps: Sequence[Size]) -> list[Size]:
        return [
            stride * at + dilation * tap - padding
            for at, tap, (stride, padding, dilation) in zip(
                outputs, taps, self._settings, strict=True
            )
        ]

    def outputs(self, inputs: Sequence[Size], taps: Sequence[Array]) -> tuple[list[Size], Operand]:
        """The converse of `inputs`, and whether the tap meets the input at all."""
        positions: list[Size] = []
        meets: Operand = True
        for at, tap, (stride, padding, dilation) in zip(inputs, taps, self._settings, strict=True):
            offset = at + padding - dilation * tap
            positions.append(offset // stride)
            meets = meets if stride == 1 else (offset % stride == 0) & meets
        return positions, meets


def _convolve(
    op: Op, shape: Shape, x: Tensor, weight: Tensor, window: _Window, groups: int, transposed: bool
) -> Array:
    batch, channel, *space = op.lengths.grid(shape)
    taps = window.ranges("r", weight.shape[2:])
    width = x.shape[1] // groups
    inner = op.lengths.range("c", width)
    member, source = channel, inner
    if groups != 1:
        if not isinstance(width, int) or not isinstance(shape[1], int):
            raise Unsupported("it has groups and a dynamic number of channels")
        member = channel % (shape[1] // groups)
        source = channel // (shape[1] // groups) * width + inner
    if not transposed:
        patch = x.at([batch, source, *window.inputs(space, taps)], fill=0)
        return _product(op, patch, weight.at([channel, inner, *taps]), inner, *taps)
    places, meets = window.outputs(space, taps)
    patch = x.at([batch, source, *places], fill=0)
    patch = patch if meets is True else where(meets, patch, 0)
    return _product(op, patch, weight.at([source, member, *taps]), inner, *taps)


@rule("convolution")
def _convolution(op: Op, x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Array:
    *steps, transposed, _, groups = settings
    result = _convolve(op, op.shape, x, weight, _Window(op, x.rank - 2, *steps), groups, transposed)
    return result if bias is None else result + bias.at([op.grid[1]])


@rule("convolution_backward")
def _convolution_backward(
    op: Op, dy: Tensor, x: Tensor, weight: Tensor, _: Any, *settings: Any
) -> list[Array | None]:
    *steps, transposed, _, groups, _ = settings
    window = _Window(op, x.rank - 2, *steps)
    dx = _convolve(op, x.shape, dy, weight, window, groups, not transposed)

    # The weight's first axis belongs to the tensor whose positions the window starts from.
    narrow, wide = (x, dy) if transposed else (dy, x)
    first, second, *taps = op.lengths.grid(weight.shape)
    if groups != 1:
        second = first // (weight.shape[0] // groups) * weight.shape[1] + second
    batch, *space = window.ranges("y", [narrow.shape[0], *narrow.shape[2:]])
    patch = wide.at([batch, second, *window.inputs(space, taps)], fill=0)
    dw = _product(op, narrow.at([batch, first, *space]), patch, batch, *space)

    db, example = None, op.node.meta["val"][2]
    if example is not None:
        total = dy.stored.astype(op.dtype).sum(dy.names([0, *range(2, dy.rank)]))
        db = dy.holding(total).at([0, *op.lengths.grid(shape_of(example)), *[0] * (dy.rank - 2)])
    return [dx, dw, db]


def _pool(op: Op, kernel: Sequence[int], *settings: Any) -> tuple[list[Size], list[Array]]:
    """The positions that a two-dimensional pool reads, and its taps."""
    stride, *others = settings
    window = _Window(op, 2, stride or kernel, *others)
    taps, grid = window.ranges("r", [*kernel, *kernel][:2]), op.grid
    return [*grid[:-2], *window.inputs(grid[-2:], taps)], taps


def _inside(op: Op, x: Tensor, at: Sequence[Size], margins: Sequence[int] = (0, 0)) -> Array | bool:
    inside: Array | bool = True
    for place, margin in zip((-2, -1), margins, strict=True):
        inside &= (at[place] >= -margin) & (at[place] < op.lengths.size(x.shape[place]) + margin)
    return inside


@rule("max_pool2d_with_indices")
def _max_pool(
    op: Op, x: Tensor, kernel: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1, *_: Any
) -> list[Array]:
    if not x.dtype.is_float:
        raise Unsupported("it pools integers")
    at, taps = _pool(op, kernel, stride, padding, dilation)
    over = [tap.axes[0] for tap in taps]
    values = x.at(at, fill=-math.inf).astype(op.dtype)
    offset = at[-2] * op.lengths.size(x.shape[-1]) + at[-1]
    index = where(_inside(op, x, at), offset, _after(offset))
    best = values.max(over)
    # Of several NaNs, PyTorch's pools choose the last.
    found = _first(values, best, where(values != values, ~index, index), over)
    return [best, where(found < 0, ~found, found)]


@rule("avg_pool2d")
def _average_pool(
    op: Op,
    x: Tensor,
    kernel: Any,
    stride: Any = (),
    padding: Sequence[int] = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor: int | None = None,
) -> Array:
    at, taps = _pool(op, kernel, stride, padding, 1)
    over = [tap.axes[0] for tap in taps]
    total = x.at(at, fill=0).astype(op.dtype).sum(over)
    if divisor or (count_include_pad and not ceil_mode):
        return total / (divisor or math.prod([*kernel, *kernel][:2]))
    margins = [*padding, *padding][:2] if count_include_pad else (0, 0)
    return total / where(_inside(op, x, at, margins), 1, 0).sum(over)
