"""What eager mode checks about the values of indices and divisors.

A kernel cannot fail: it reads zero outside an array. So a part gives one more result, which says
whether the values were all valid. It needs only the indices, so the other kernels stay as they are.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import fx

from .._array import Array
from .._dtypes import DType, as_dtype
from ._bounds import REARRANGEMENTS, is_within
from ._rules import overloads, place_of
from ._tensor import Length, Tensor, shape_of

_EMBEDDING = overloads("embedding")
_ALONG_AN_AXIS = overloads(
    "gather index_add index_copy index_select scatter.src scatter.value scatter_add"
)
_FILLS = overloads("index_fill.int_Scalar index_fill.int_Tensor")
# Their `_unsafe` twins come from PyTorch's decompositions, which vouch for the indices.
_ADVANCED = overloads("index.Tensor index_put")
_DIVISIONS = overloads("div.Tensor_mode fmod.Tensor remainder.Tensor")
#: PyTorch refuses a longer message for an assertion on a GPU.
_LONGEST_MESSAGE = 250
#: In the `meta` of an op that makes checks itself: those, with their descriptions.
CHECKS = "ncd_checks"


class IndexOutOfRange(IndexError, RuntimeError):
    """Eager mode raises one or the other, by the op and even by the axis."""


class Check(NamedTuple):
    values: fx.Node
    #: The length that the values index, or None if they are divisors.
    length: Length | None = None
    #: Whether an index may count from the end.
    wraps: bool = False
    #: The type to which the op converts the values.
    dtype: DType = DType.i64
    #: If `values` has made the check itself, the number of its result that tells the outcome.
    flag: int | None = None

    def holds(self, values: Any) -> Array:
        return self._test(values) if self.flag is None else Array(values[self.flag].stored._node)

    def _test(self, values: Tensor) -> Array:
        x = values.stored.astype(self.dtype)
        if self.length is None:
            valid = x != 0
        else:
            length = values.lengths.size(self.length)
            valid = (x >= (-length if self.wraps else 0)) & (x < length)
        # Row by row first, which a kernel that reads the indices anyway can do on its way.
        names = values.names(range(values.rank))
        return valid.min(names[-1:]).min(names[:-1])

    def before_views(self, known: Container[fx.Node]) -> Check:
        """The same check on the fewest elements, so that equal checks are found to be equal."""
        node = self.values
        while node.target in REARRANGEMENTS and node.args[0] in known:
            node = node.args[0]
        return self._replace(values=node)


def _all_checks(node: fx.Node) -> Iterator[Check]:
    def length(dim: int) -> Length:
        return (shape_of(node.args[0].meta["val"]) or [1])[dim]

    if node.target in _EMBEDDING:
        yield Check(node.args[1], length(0))
    elif node.target in _ALONG_AN_AXIS | _FILLS:
        yield Check(node.args[2], length(node.args[1]), node.target in _FILLS)
    elif node.target in _ADVANCED:
        given = enumerate(node.args[1])
        yield from (Check(index, length(dim), True) for dim, index in given if index is not None)
    elif node.target in _DIVISIONS and isinstance(divisor := node.args[1], fx.Node):
        result = node.meta["val"]
        # On a GPU, eager mode divides by zero without failing.
        if result.is_cpu and not result.is_floating_point():
            if isinstance(divisor.meta["val"], torch.Tensor):
                yield Check(divisor, dtype=as_dtype(result.dtype))


def checks_of(node: fx.Node) -> list[Check]:
    """The checks that an op makes, but for those that cannot fail."""
    return [
        check
        for check in _all_checks(node)
        if check.length is None
        or not is_within(check.values, -check.length if check.wraps else 0, check.length - 1)
    ]


def _describe(node: fx.Node) -> str:
    """An op as the user wrote it, before it was decomposed."""
    place = place_of(node)
    op = node.meta.get("original_aten") or node.target
    return "{} at {}:{}".format(op, *place) if place else str(op)


def described_checks(nodes: Sequence[fx.Node], inputs: Sequence[fx.Node]) -> dict[Check, str]:
    """The different checks of some ops, each with a description of an op that makes it."""
    ops: dict[Check, str] = {}
    known = {*nodes, *inputs}
    for node in nodes:
        for check in checks_of(node):
            ops.setdefault(check.before_views(known), _describe(node))
        made = node.meta.get(CHECKS, {}).items()
        ops.update({check._replace(values=node): op for check, op in made})
    return ops


class Checks:
    """The checks of one part, each with a description of the op that makes it."""

    def __init__(self, ops: Mapping[Check, str], device: torch.device) -> None:
        self._ops, self._on_gpu = ops, device.type == "cuda"
        #: How many results they add to the part. One flag serves a GPU, to save launches.
        self.count = min(len(ops), 1) if self._on_gpu else len(ops)
        text = f"index out of range in {' or '.join(dict.fromkeys(ops.values()))}"
        self._message = text.encode()[:_LONGEST_MESSAGE].decode(errors="ignore")

    def trace(self, values: Mapping[fx.Node, Any]) -> list[Array]:
        flags = [check.holds(values[check.values]) for check in self._ops]
        return [functools.reduce(operator.and_, flags)] if self._on_gpu and flags else flags

    def enforce(self, flags: Sequence[torch.Tensor]) -> None:
        if self._on_gpu:
            # An assertion on the device: the host does not wait, and a CUDA graph can capture it.
            torch._assert_async(*flags, self._message)
            return
        for (check, op), flag in zip(self._ops.items(), flags, strict=True):
            if flag:
                continue
            if check.length is None:
                raise RuntimeError(f"ZeroDivisionError in {op}")
            axis = f" for an axis of {check.length}" if isinstance(check.length, int) else ""
            raise IndexOutOfRange(f"index out of range{axis} in {op}")
