"""The table of translations from ATen ops."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

from .._array import Array, Operand, Size
from .._dtypes import DType, as_dtype, promote
from .._ir import Place
from ._tensor import Length, Lengths, Tensor, converted, shape_of


@dataclass(frozen=True)
class Op:
    """What a rule knows beside the op's arguments."""

    node: torch.fx.Node
    lengths: Lengths
    #: Whether ncd will differentiate what the rule gives.
    differentiated: bool = False

    @property
    def result(self) -> torch.Tensor:
        """An example of the first result."""
        value = self.node.meta["val"]
        if isinstance(value, tuple | list):
            value = next(each for each in value if each is not None)
        assert isinstance(value, torch.Tensor)
        return value

    @property
    def shape(self) -> list[Length]:
        return shape_of(self.result)

    @property
    def grid(self) -> list[Size]:
        return self.lengths.grid(self.shape)

    @property
    def dtype(self) -> DType:
        """The type in which PyTorch computes the result."""
        return computed_in(as_dtype(self.result.dtype))

    def operand(self, value: Any, dtype: DType | None = None) -> Operand:
        """A tensor, a number or a length, to compute with."""
        if isinstance(value, bool | int | float):
            return value
        if isinstance(value, Tensor):
            return self.lengths.fit(value.stored, self.shape).astype(dtype or self.dtype)
        array = self.lengths.value(value)
        return array.astype(dtype or self.dtype) if isinstance(array, Array) else array

    def promoted(self, value: Any, dtype: DType | None = None) -> Operand:
        """An operand that PyTorch first rounds to the type of the result, or to `dtype`."""
        dtype = dtype or as_dtype(self.result.dtype)
        if isinstance(value, Tensor) and value.dtype is dtype:
            return self.operand(value, computed_in(dtype))
        operand = self.operand(value, dtype)
        if isinstance(operand, Array):
            return operand.astype(computed_in(dtype))
        return converted(operand, dtype)


def place_of(node: torch.fx.Node) -> Place | None:
    """The innermost line of the model, outside PyTorch's own modules, that led to an op."""
    return _innermost(node.meta.get("stack_trace") or "")


@functools.lru_cache(4096)
def _innermost(trace: str) -> Place | None:
    frames = re.findall(r'File "(.*)", line (\d+)', trace)
    frames = [frame for frame in frames if os.path.dirname(frame[0]) != os.path.dirname(__file__)]
    own = [frame for frame in frames if not frame[0].startswith(torch.__path__[0] + "/")]
    return next((Place(file, int(line)) for file, line in reversed(own or frames)), None)


def place_in_modules(graph: torch.fx.Graph) -> None:
    """A model made only of PyTorch's modules has no lines of its own, so theirs stand in."""
    for node in graph.nodes:
        if not place_of(node) and (modules := node.meta.get("nn_module_stack")):
            _, innermost = [*modules.values()][-1]
            if code := getattr(getattr(innermost, "forward", None), "__code__", None):
                node.meta["stack_trace"] = f'File "{code.co_filename}", line {code.co_firstlineno}'


def computed_in(dtype: DType) -> DType:
    return promote(dtype, DType.f32) if dtype.is_float else dtype


#: A rule takes an Op and the op's arguments, and gives the elements of each result.
RULES: dict[Any, Callable[..., Any]] = {}
Rule = TypeVar("Rule", bound=Callable[..., Any])


def _overload(name: str) -> Any:
    """The op called "add.Tensor", "relu" or "prims::iota"."""
    space, _, name = name.rpartition("::")
    packet, _, variant = name.partition(".")
    return getattr(getattr(getattr(torch.ops, space or "aten"), packet), variant or "default")


def overloads(names: str) -> frozenset[Any]:
    return frozenset(map(_overload, names.split()))


_LIGHT = overloads("_to_copy clone index.Tensor prims::convert_element_type where.self")


def is_light(target: Any) -> bool:
    """Whether an op takes constant time for each element of its result."""
    return target in _LIGHT or torch.Tag.pointwise in getattr(target, "tags", ())


def rule(names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(overloads(names), function))
        return function

    return register
