"""Rules for ops that move elements."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any

import sympy
import torch

from .. import _ops
from .._array import Array, Operand, Size, position, ravel, unravel
from .._dtypes import DType
from .._math import concat, constant, where
from ._rules import Op, rule
from ._tensor import Length, Shape, Tensor, Unsupported, axis_name, broadcast, length_of, shape_of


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


def _is_contiguous(value: torch.Tensor) -> bool:
    shape = shape_of(value)
    return all(
        length == 1 or sympy.expand(length_of(stride) - math.prod(shape[place + 1 :])) == 0
        for place, (length, stride) in enumerate(zip(shape, value.stride(), strict=True))
    )


@rule("as_strided")
def _restride(op: Op, x: Tensor, _: Any, __: Any, offset: Any = None) -> Array:
    """PyTorch's own decompositions write some reshapes this way."""
    source = op.node.all_input_nodes[0].meta["val"]
    covers = offset is None and sympy.expand(math.prod(x.shape) - math.prod(op.shape)) == 0
    if not (covers and _is_contiguous(source) and _is_contiguous(op.result)):
        raise Unsupported("it is not a reshape")
    return _reshape(op, x)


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


def _start(op: Op, start: Length, length: Length) -> Size:
    """A start that may count from the end."""
    start = sympy.sympify(start or 0)
    if not start.is_nonnegative and not start.is_negative:
        raise Unsupported(f"the sign of {start} is not known")
    return op.lengths.value(start if start.is_nonnegative else sympy.Max(length + start, 0))


def _shifted(at: Size, start: Size) -> Size:
    return at if isinstance(start, int) and start == 0 else at + start


@rule("slice.Tensor")
def _slice(
    op: Op, x: Tensor, dim: int = 0, start: Any = None, _: Any = None, step: Any = 1
) -> Array:
    grid = op.grid
    along = grid[dim] if step == 1 else grid[dim] * op.lengths.value(step)
    return x.at(replaced(grid, dim, _shifted(along, _start(op, start, x.shape[dim]))))


@rule("select.int")
def _select(op: Op, x: Tensor, dim: int, index: Length) -> Array:
    grid = op.grid
    grid.insert(dim % x.rank, _start(op, index, x.shape[dim]))
    return x.at(grid)


@rule("split_with_sizes")
def _split(op: Op, x: Tensor, sizes: Shape, dim: int = 0) -> list[Array]:
    grids = [op.lengths.grid(shape_of(part)) for part in op.node.meta["val"]]
    starts = [op.lengths.size(sum(sizes[:number])) for number in range(len(sizes))]
    return [
        x.at(replaced(grid, dim, _shifted(grid[dim], start)))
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
        grid[-1 - number] = _shifted(grid[-1 - number], op.lengths.value(-before))
    return x.holding(x.array).at(grid, fill=value)


@rule("cat")
def _concatenate(op: Op, parts: Sequence[Tensor], dim: int = 0) -> Array:
    grid, arrays = op.grid, []
    names: list[str] = []
    for part in parts:
        along = op.lengths.range("part", part.shape[dim])
        arrays.append(part.at(replaced(grid, dim, along)))
        names += along.axes
    name = axis_name(dim % len(grid), op.shape)
    joined = concat(arrays, names, name)
    return joined.at(fill=0, **{name: 0}) if op.shape[dim] == 1 else joined


@rule("slice_scatter")
def _slice_scatter(
    op: Op, x: Tensor, part: Tensor, dim: int = 0, start: Any = None, _: Any = None, step: int = 1
) -> Array:
    grid = op.grid
    offset = grid[dim] - _start(op, start, x.shape[dim])
    along = offset if step == 1 else offset // step
    inside = (offset >= 0) & (along < op.lengths.size(part.shape[dim]))
    inside = inside if step == 1 else inside & (offset % step == 0)
    return where(inside, part.at(replaced(grid, dim, along), fill=0).astype(x.dtype), x.array)


@rule("embedding")
def _embedding(op: Op, table: Tensor, ids: Tensor, *_: Any, **__: Any) -> Array:
    *rows, column = op.grid
    return table.at([ids.at(rows), column], fill=0)


@rule("index_select")
def _index_select(op: Op, x: Tensor, dim: int, index: Tensor) -> Array:
    grid = op.grid
    return (
        x.at(replaced(grid, dim, index.at([grid[dim]] * index.rank)), fill=0) if grid else x.stored
    )


@rule("gather")
def _gather(op: Op, x: Tensor, dim: int, index: Tensor, sparse_grad: bool = False) -> Array:
    if x.rank != index.rank or not x.rank:
        raise Unsupported("it indexes with a tensor of another rank, or a scalar")
    return x.at(replaced(op.grid, dim, index.stored), fill=0)


def _first_indexed(places: Collection[int]) -> int:
    """The indexed axes stay where they are if they are adjacent, and otherwise come first."""
    return min(places) if max(places) - min(places) + 1 == len(places) else 0


def _advanced(op: Op, x: Tensor, indices: Sequence[Tensor | None], grid: list[Size]) -> list[Size]:
    """The positions in `x` of the elements of `x[indices]`, whose axes `grid` runs along."""
    given = {place: index for place, index in enumerate(indices) if index is not None}
    if any(index.dtype in (DType.i1, DType.i8) for index in given.values()):
        raise Unsupported("it indexes with a mask")
    rank = max(index.rank for index in given.values())
    first = _first_indexed(given)
    indexed, others = grid[first : first + rank], iter(grid[:first] + grid[first + rank :])
    positions: list[Size] = []
    for place, length in enumerate(x.shape):
        if place in given:
            at = given[place].at(indexed[rank - given[place].rank :])
            positions.append(where(at < 0, at + op.lengths.size(length), at))
        else:
            positions.append(next(others))
    return positions


@rule("index.Tensor _unsafe_index.Tensor")
def _index(op: Op, x: Tensor, indices: Sequence[Tensor | None]) -> Array:
    return x.at(_advanced(op, x, indices, op.grid), fill=0)


def _write(x: Tensor, positions: Sequence[Size], updates: Operand, add: bool) -> Array:
    base = x.holding(x.array).whole()
    values = updates if isinstance(updates, Array) else constant(updates, dtype=x.dtype)
    names = [axis_name(place, x.shape) for place in range(x.rank)]
    at = dict(zip(names, map(position, positions), strict=True))
    written = Array(_ops.scatter(base._node, values.astype(x.dtype)._node, at, add))
    ones = {name: 0 for name, length in zip(names, x.shape, strict=True) if length == 1}
    return written.at(fill=0, **ones)


def _update_grid(op: Op, shape: Shape) -> list[Size]:
    return [0 if n == 1 else op.lengths.range(f"u{place}", n) for place, n in enumerate(shape)]


@rule("index_put _unsafe_index_put")
def _index_put(
    op: Op, x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Array:
    given = {place: index.shape for place, index in enumerate(indices) if index is not None}
    rank = max(map(len, given.values()))
    padded = [[1] * (rank - len(shape)) + list(shape) for shape in given.values()]
    indexed = [next((n for n in lengths if n != 1), 1) for lengths in zip(*padded, strict=True)]
    others = [length for place, length in enumerate(x.shape) if place not in given]
    first = _first_indexed(given)
    grid = _update_grid(op, others[:first] + indexed + others[first:])
    # `values` may have leading axes of one element that the selection lacks.
    updates = values.at(([0] * values.rank + grid)[len(grid) :])
    return _write(x, _advanced(op, x, indices, grid), broadcast(updates, *grid), accumulate)


@rule("scatter.src scatter.value scatter_add")
def _scatter(op: Op, x: Tensor, dim: int, index: Tensor, source: Any) -> Array:
    if x.rank != index.rank or not x.rank:
        raise Unsupported("it indexes with a tensor of another rank, or a scalar")
    grid = _update_grid(op, index.shape)
    updates = source.at(grid, fill=0) if isinstance(source, Tensor) else op.operand(source)
    add = "scatter_add" in str(op.node.target)
    return _write(x, replaced(grid, dim, index.at(grid)), updates, add)
