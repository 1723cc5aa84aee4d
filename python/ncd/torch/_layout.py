"""Kernels write dense arrays. This gives them the strides that PyTorch expects."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

import sympy
import torch
from torch import fx

from ._rules import overloads
from ._tensor import Length, hints, length_of, shape_of, value_of

#: Their result is a copy of all the memory of their first argument, with its strides.
_KEEP_STORAGE = overloads("as_strided_scatter copy diagonal_scatter select_scatter slice_scatter")
_RESTRIDING = overloads("as_strided as_strided_scatter")


def inverse(order: Sequence[int]) -> list[int]:
    return [order.index(place) for place in range(len(order))]


def memory_order(value: torch.Tensor) -> list[int]:
    """The axes from the outermost in memory."""
    shape, strides = shape_of(value), hints(value.stride())
    return sorted(range(value.dim()), key=lambda place: (-strides[place], shape[place] == 1))


def _dense_strides(shape: Sequence[Length], order: Sequence[int]) -> list[Length]:
    return [math.prod(shape[inner] for inner in order[n + 1 :]) for n in inverse(order)]


def _differences(value: torch.Tensor) -> list[Length]:
    """How far each stride is from that of a new tensor."""
    usual = _dense_strides(shape_of(value), range(value.dim()))
    return [sympy.expand(length_of(n) - m) for n, m in zip(value.stride(), usual, strict=True)]


def is_contiguous(value: torch.Tensor) -> bool:
    """At every size, and without adding a guard as PyTorch's method would."""
    pairs = zip(shape_of(value), _differences(value), strict=True)
    return all(length == 1 or difference == 0 for length, difference in pairs)


def has_gaps(value: torch.Tensor) -> bool:
    sizes = hints([*value.shape, *value.stride()])
    shape, strides = sizes[: value.dim()], sizes[value.dim() :]
    triples = zip(shape, strides, _dense_strides(shape, memory_order(value)), strict=True)
    return any(length != 1 and found != dense for length, found, dense in triples)


def copy_of(tensor: torch.Tensor) -> torch.Tensor:
    """With the same strides, even those of an axis of one element."""
    return tensor.new_empty_strided(tensor.shape, tensor.stride()).copy_(tensor)


def is_view(node: fx.Node) -> bool:
    return getattr(node.target, "is_view", False)


def is_reshape(node: fx.Node) -> bool:
    """Whether an op is an `as_strided`, or its scatter, that goes through all of a tensor."""
    if node.target not in _RESTRIDING:
        return False
    source, scatters = node.args[0], node.target is torch.ops.aten.as_strided_scatter.default
    shape, strides, *offset = fx.map_arg(node.args[1 + scatters :], value_of)
    whole, shape = value_of(source), list(map(length_of, shape))
    triples = zip(shape, strides, _dense_strides(shape, range(len(shape))), strict=True)
    in_order = all(n == 1 or sympy.expand(length_of(a) - b) == 0 for n, a, b in triples)
    covers = sympy.expand(math.prod(shape_of(whole)) - math.prod(shape)) == 0
    while is_view(source) or source.target in _KEEP_STORAGE or source.target is operator.getitem:
        source = source.args[0]
    # An offset counts from the start of the memory, and no guard sees where an input lies in that.
    starts = offset in ([], [None]) or (
        source.op != "placeholder"
        and length_of(offset[0]) == length_of(whole.storage_offset()) == 0
    )
    return bool(in_order and covers and starts and is_contiguous(whole) and not node.kwargs)


def needs_whole_storage(node: fx.Node) -> bool:
    """Whether an op copies the memory around a tensor's elements, and that can be seen."""
    if node.target not in _KEEP_STORAGE:
        return False
    seen, stack = {node}, [node]
    while stack:
        value = stack.pop()
        for user in value.users.keys() - seen:
            if getattr(user.target, "__name__", "").startswith("as_strided"):
                if user.args[0] is value and not is_reshape(user):
                    return True
            if user.op == "output" and has_gaps(node.meta["val"]):
                return True
            keeps = user.target in _KEEP_STORAGE and user.args[0] is value
            if keeps or is_view(user) or user.target is operator.getitem:
                seen.add(user)
                stack.append(user)
    return False


class ResultLayout:
    """How a kernel's result becomes a tensor like `example`."""

    def __init__(self, example: torch.Tensor) -> None:
        shape = shape_of(example)
        self._order = memory_order(example)
        long = iter(place for place in self._order if shape[place] != 1)
        #: The axes as the kernel writes them. One of a single element keeps its place.
        self.written = [place if n == 1 else next(long) for place, n in enumerate(shape)]
        # An axis of one element may have any stride, and PyTorch's choice can be seen.
        self._fixed = {
            place: stride
            for place, stride in enumerate(map(length_of, example.stride()))
            if shape[place] == 1 and isinstance(stride, int)
        }
        self._is_as_written = not any(_differences(example))

    def apply(self, result: torch.Tensor) -> None:
        """In place, since autograd forbids changing a view that it did not see made."""
        if not self._is_as_written:
            shape = [result.size(place) for place in inverse(self.written)]
            strides = enumerate(_dense_strides(shape, self._order))
            result.as_strided_(shape, [self._fixed.get(place, n) for place, n in strides])
