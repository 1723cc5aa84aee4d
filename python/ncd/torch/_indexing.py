"""Rules for ops that read or write at positions which are data."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from .. import _ops
from .._array import Array, Size, position
from .._dtypes import DType
from .._math import where
from ._elementwise import as_array, scaled
from ._movement import replaced
from ._rules import Op, overloads, rule
from ._tensor import Length, Shape, Tensor, Unsupported, axis_name, broadcast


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


def _wrapped(op: Op, at: Array, length: Length) -> Array:
    """A negative index counts from the end."""
    if at._span and at._span.least >= 0:
        return at
    return where(at < 0, at + op.lengths.size(length), at)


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
            positions.append(_wrapped(op, at, length))
        else:
            positions.append(next(others))
    return positions


@rule("index.Tensor _unsafe_index.Tensor")
def _index(op: Op, x: Tensor, indices: Sequence[Tensor | None]) -> Array:
    return x.at(_advanced(op, x, indices, op.grid), fill=0)


class Write(NamedTuple):
    """Elements that go to positions in a tensor."""

    positions: Sequence[Size]
    updates: Array
    adds: bool = False


#: For an op that gives its first argument with some elements changed, what it writes.
WRITES: dict[Any, Callable[..., Write]] = {}


def _writing(names: str) -> Callable[[Callable[..., Write]], None]:
    def register(find: Callable[..., Write]) -> None:
        WRITES.update(dict.fromkeys(overloads(names), find))
        rule(names)(lambda op, x, *rest, **named: _write(x, *find(op, x, *rest, **named)))

    return register


def _write(x: Tensor, positions: Sequence[Size], updates: Array, add: bool) -> Array:
    # A sum of booleans is their `or`, so they are counted.
    dtype = DType.i32 if add and x.dtype is DType.i1 else x.dtype
    base = x.holding(x.array.astype(dtype)).whole()
    values = updates.astype(x.dtype).astype(dtype)
    names = [axis_name(place, x.shape) for place in range(x.rank)]
    at = dict(zip(names, map(position, positions), strict=True))
    written = Array(_ops.scatter(base._node, values._node, at, add))
    ones = {name: 0 for name, length in zip(names, x.shape, strict=True) if length == 1}
    return written.at(fill=0, **ones)


def update_grid(op: Op, shape: Shape) -> list[Size]:
    return [0 if n == 1 else op.lengths.range(f"u{place}", n) for place, n in enumerate(shape)]


@_writing("index_put _unsafe_index_put")
def _index_put(
    op: Op, x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Write:
    given = {place: index.shape for place, index in enumerate(indices) if index is not None}
    rank = max(map(len, given.values()))
    padded = [[1] * (rank - len(shape)) + list(shape) for shape in given.values()]
    indexed = [next((n for n in lengths if n != 1), 1) for lengths in zip(*padded, strict=True)]
    others = [length for place, length in enumerate(x.shape) if place not in given]
    first = _first_indexed(given)
    grid = update_grid(op, others[:first] + indexed + others[first:])
    # `values` may have leading axes of one element that the selection lacks.
    updates = values.at(([0] * values.rank + grid)[len(grid) :])
    return Write(_advanced(op, x, indices, grid), broadcast(updates, *grid), accumulate)


@_writing("scatter.src scatter.value scatter_add")
def _scatter(op: Op, x: Tensor, dim: int, index: Tensor, source: Any) -> Write:
    if x.rank != index.rank or not x.rank:
        raise Unsupported("it indexes with a tensor of another rank, or a scalar")
    grid = update_grid(op, index.shape)
    updates = source.at(grid, fill=0) if isinstance(source, Tensor) else op.promoted(source)
    add = "scatter_add" in str(op.node.target)
    return Write(replaced(grid, dim, index.at(grid)), as_array(op, updates), add)


def _slices(op: Op, x: Tensor, dim: int, index: Tensor) -> tuple[list[Size], Array]:
    """The positions along the slices that `index` selects, and where each lies along `dim`."""
    if not x.rank:
        raise Unsupported("it indexes a scalar")
    grid = update_grid(op, replaced(x.shape, dim, index.shape[0] if index.rank else 1))
    return grid, index.at([grid[dim]] * index.rank)


@_writing("index_add index_copy")
def _write_slices(
    op: Op, x: Tensor, dim: int, index: Tensor, source: Tensor, alpha: Any = 1
) -> Write:
    grid, at = _slices(op, x, dim, index)
    updates = scaled(source.at(grid[: source.rank]), op.promoted(alpha))
    add = "index_add" in str(op.node.target)
    return Write(replaced(grid, dim, at), broadcast(as_array(op, updates), *grid), add)


@_writing("index_fill.int_Scalar index_fill.int_Tensor")
def _fill_slices(op: Op, x: Tensor, dim: int, index: Tensor, value: Any) -> Write:
    grid, at = _slices(op, x, dim, index)
    positions = replaced(grid, dim, _wrapped(op, at, x.shape[dim]))
    return Write(positions, broadcast(as_array(op, op.promoted(value)), *grid))
