"""Bounds on integers that are made of positions and sizes, from which their types follow."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ._dtypes import DType


class Span(NamedTuple):
    """Inclusive bounds."""

    least: int
    most: int

    @property
    def dtype(self) -> DType:
        return DType.i32 if self.least >= -(2**31) and self.most < 2**31 else DType.i64

    @property
    def wraps(self) -> bool:
        return self.least < -(2**63) or self.most >= 2**63


#: Of a dynamic size, and of the positions along it. This is a scale, not a bound: whatever is
#: computed from them has 64 bits in any case.
DYNAMIC = Span(0, 2**32)
_ANY = Span(-(2**64), 2**64)


def of_type(dtype: DType) -> Span | None:
    """The values of an integer type that is narrower than its sums."""
    if dtype is DType.i1:
        return Span(0, 1)
    if dtype in (DType.i8, DType.i16):
        limits = np.iinfo(dtype.numpy)
        return Span(limits.min, limits.max)
    return None


def _cover(*values: int) -> Span:
    span = Span(min(values), max(values))
    return _ANY if span.wraps else span


def join(a: Span | None, b: Span | None) -> Span | None:
    return _cover(*a, *b) if a and b else None


def add(a: Span, b: Span) -> Span:
    return _cover(a.least + b.least, a.most + b.most)


def subtract(a: Span, b: Span) -> Span:
    return _cover(a.least - b.most, a.most - b.least)


def multiply(a: Span, b: Span) -> Span:
    return _cover(*(x * y for x in a for y in b))


def count(a: Span, b: Span) -> Span:
    """A product with a dynamic size counts elements, and so keeps their scale."""
    return _cover(*a, *b)


def divide(a: Span, b: Span) -> Span:
    if b.least > 0:
        return _cover(*(x // y for x in a for y in b))
    return _cover(*a, -a.least, -a.most)


def shift(a: Span, counts: Span, left: bool) -> Span:
    most = min(max(counts.most, 0), 64) if left else 0
    return _cover(0, *(x << most for x in a))


def remainder(divisor: Span) -> Span:
    return _cover(0, *divisor)


def magnitude(a: Span) -> Span:
    return _cover(0, *map(abs, a))


def combine_bits(a: Span, b: Span) -> Span:
    """Of an `and`, an `or` or an `xor`."""
    limit = 1 << max((n if n >= 0 else ~n).bit_length() for n in (*a, *b))
    return _cover(0 if min(*a, *b) >= 0 else -limit, limit - 1)


def add_up(each: Span, sizes: Iterable[int | str]) -> Span:
    """Of a sum along axes of these sizes. A dynamic one is an expression."""
    for size in sizes:
        each = multiply(each, Span(0, size) if isinstance(size, int) else DYNAMIC)
    return each
