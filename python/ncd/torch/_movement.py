"""Rules for ops that move elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import sympy

from .._array import Array, Size, ravel, unravel
from .._dtypes import as_dtype
from .._math import concat, where
from ._layout import is_reshape
from ._rules import Op, rule
from ._tensor import Length, Shape, Tensor, Unsupported, axis_name, converted, narrowly, shape_of


def replaced(values: Sequence[Any], place: int, *new: Any) -> list[Any]:
    place %= len(values)
    return [*values[:place], *new, *values[place + 1 :]]


def _runs(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """Cuts two shapes into the shortest runs of axes that have as many elements."""

    def ends(shape: Shape) -> dict[Length, int]:
        return {sympy.expand(math.prod(shape[:n])): n for n in range(len(shape) + 1)}

    in_old, in_new = ends(old), ends(new)
    cuts = [(0, 0), *((n, in_new[count]) for count, n in in_old.items() if count in in_new)]
    cuts.append((len(old), len(new)))
    return [
        ([p for p in range(a, b) if old[p] != 1], [p for p in range(c, d) if new[p] != 1])
        for (a, c), (b, d) in zip(cuts, cuts[1:], strict=False)
    ]


@rule("view _unsafe_view unsqueeze squeeze.dim squeeze.dims alias detach")
def _reshape(op: Op, x: Tensor, *_: Any) -> Array:
    grid = op.grid
    positions: list[Size] = [0] * x.rank
    for old, new in _runs(x.shape, op.shape):
        offset = ravel([at for place in new if isinstance(at := grid[place], Array)])
        sizes = [op.lengths.size(x.shape[place]) for place in old]
        for place, at in zip(old, unravel(offset, sizes), strict=True):
            positions[place] = at
    return x.at(positions)


@rule("as_strided as_strided_scatter")
def _restride(op: Op, x: Tensor, *arguments: Any) -> Array:
    """PyTorch's own decompositions and gradients write some reshapes this way."""
    if not is_reshape(op.node):
        raise Unsupported("it is not a reshape")
    return _reshape(op, arguments[0] if isinstance(arguments[0], Tensor) else x)


@rule("expand")
def _expand(op: Op, x: Tensor, *_: Any, **__: Any) -> Array:
    return x.stored


@rule("prims::broadcast_in_dim")
def _broadcast(op: Op, x: Tensor, _: Any, places: Sequence[int]) -> Array:
    return x.at([op.grid[place] for place in places])


@rule("permute")
def _permute(op: Op, x: Tensor, order: Sequence[int]) -> Array:
    order, grid = [place % x.rank for place in order], op.grid
    return x.at([grid[order.index(place)] for place in range(x.rank)])


def start_of(op: Op, start: Length, length: Length) -> Size:
    """A start that may count from the end."""
    start = sympy.sympify(start or 0)
    if start.is_nonnegative:
        return op.lengths.size(start)
    # The sign of a Python integer that varies is known only to the caller.
    from_end = 1 if start.is_negative else sympy.Min(sympy.Max(-start, 0), 1)
    place = sympy.Max(start + from_end * length, 0)
    return op.lengths.size(place if start.is_negative else sympy.Max(sympy.Min(place, length), 0))


def shifted(at: Size, start: Size) -> Size:
    return at if isinstance(start, int) and start == 0 else at + start


@rule("slice.Tensor")
def _slice(
    op: Op, x: Tensor, dim: int = 0, start: Any = None, _: Any = None, step: Any = 1
) -> Array:
    grid = op.grid
    along = grid[dim] if step == 1 else grid[dim] * op.lengths.value(step)
    return x.at(replaced(grid, dim, shifted(along, start_of(op, start, x.shape[dim]))))


@rule("select.int")
def _select(op: Op, x: Tensor, dim: int, index: Length) -> Array:
    grid = op.grid
    grid.insert(dim % x.rank, start_of(op, index, x.shape[dim]))
    return x.at(grid)


@rule("split_with_sizes")
def _split(op: Op, x: Tensor, sizes: Shape, dim: int = 0) -> list[Array]:
    grids = [op.lengths.grid(shape_of(part)) for part in op.node.meta["val"]]
    starts = [op.lengths.size(sum(sizes[:number])) for number in range(len(sizes))]
    return [
        x.at(replaced(grid, dim, shifted(grid[dim], start)))
        for grid, start in zip(grids, starts, strict=True)
    ]


@rule("flip")
def _flip(op: Op, x: Tensor, dims: Sequence[int]) -> Array:
    grid = op.grid
    for dim in dims if x.rank else ():
        grid[dim] = op.lengths.size(x.shape[dim]) - 1 - grid[dim]
    return x.at(grid)


@rule("repeat")
def _repeat(op: Op, x: Tensor, counts: Shape) -> Array:
    grid = op.grid[len(counts) - x.rank :]
    sizes = map(op.lengths.size, x.shape)
    return x.at([at % n if isinstance(at, Array) else 0 for at, n in zip(grid, sizes, strict=True)])


@rule("constant_pad_nd")
def _pad(op: Op, x: Tensor, widths: Shape, value: Any = 0) -> Array:
    grid = op.grid
    for number, before in enumerate(widths[::2]):
        grid[-1 - number] = shifted(grid[-1 - number], op.lengths.value(-before))
    if not isinstance(value, bool | int | float):
        raise Unsupported("it pads with a size")
    return x.at(grid, fill=converted(value, x.dtype))


@rule("cat")
def _concatenate(op: Op, parts: Sequence[Tensor], dim: int = 0) -> Array:
    grid, arrays = op.grid, []
    names: list[str] = []
    for part in parts:
        along = op.lengths.range("part", part.shape[dim])
        arrays.append(narrowly(part.at(replaced(grid, dim, along)), as_dtype(op.result.dtype)))
        names += along.axes
    name = axis_name(dim % len(grid), op.shape)
    joined = concat(arrays, names, name)
    return joined.at(fill=0, **{name: 0}) if op.shape[dim] == 1 else joined


@rule("slice_scatter")
def _slice_scatter(
    op: Op, x: Tensor, part: Tensor, dim: int = 0, start: Any = None, _: Any = None, step: int = 1
) -> Array:
    grid = op.grid
    offset = grid[dim] - start_of(op, start, x.shape[dim])
    along = offset if step == 1 else offset // step
    inside = (offset >= 0) & (along < op.lengths.size(part.shape[dim]))
    inside = inside if step == 1 else inside & (offset % step == 0)
    return where(inside, part.at(replaced(grid, dim, along), fill=0).astype(x.dtype), x.array)


@rule("select_scatter")
def _select_scatter(op: Op, x: Tensor, part: Tensor, dim: int, index: Length) -> Array:
    grid = op.grid
    inside = grid[dim] == start_of(op, index, x.shape[dim])
    return where(inside, part.at(replaced(grid, dim)).astype(x.dtype), x.array)
