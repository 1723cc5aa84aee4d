"""Rules for ops that make or map elements."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import sympy
import torch
from torch._inductor import inductor_prims  # noqa: F401 - it defines prims::fma

from .._array import Array, Operand, binary, real
from .._dtypes import DType, as_dtype
from .._math import constant, maximum, minimum, sigmoid, where
from ._rules import Op, rule
from ._tensor import Tensor, Unsupported


def as_array(op: Op, operand: Operand) -> Array:
    return operand if isinstance(operand, Array) else constant(operand, dtype=op.dtype)


def _map(function: Callable[..., Operand], op: Op, first: Any, *others: Any) -> Operand:
    return function(as_array(op, op.promoted(first)), *map(op.promoted, others))


def _relate(relation: Callable[..., Array], op: Op, a: Tensor, b: Any) -> Array:
    examples = torch.fx.map_arg(op.node.args, lambda node: node.meta["val"])
    dtype = as_dtype(
        torch.result_type(*(0 if isinstance(x, torch.SymInt) else x for x in examples))
    )
    return relation(op.promoted(a, dtype), op.promoted(b, dtype))


def _connect(connective: Callable[..., Array], op: Op, *tensors: Tensor) -> Array:
    return connective(*(tensor.stored.astype(DType.i1) for tensor in tensors))


def _round(name: str, x: Array) -> Array:
    return real(f"math.{name}", x) if x.dtype.is_float else x


_MAPS: dict[str, Callable[..., Operand]] = {
    "abs": abs,
    "neg": operator.neg,
    "relu": lambda x: maximum(x, 0),
    "sigmoid": sigmoid,
    "reciprocal": lambda x: 1 / x,
    "sign": lambda x: (x > 0).astype(DType.i32) - (x < 0),
    "maximum": maximum,
    "minimum": minimum,
    "atan2": functools.partial(real, "math.atan2"),
    "bitwise_and.Tensor bitwise_and.Scalar": operator.and_,
    "bitwise_or.Tensor bitwise_or.Scalar": operator.or_,
    "bitwise_xor.Tensor bitwise_xor.Scalar": operator.xor,
    "bitwise_not": operator.invert,
}
for _name in "exp exp2 expm1 log log2 log10 log1p sqrt rsqrt erf sin cos tan tanh atan".split():
    _MAPS[_name] = functools.partial(real, f"math.{_name}")
for _name in ("floor", "ceil", "trunc", "round"):
    _MAPS[_name] = functools.partial(_round, _name.replace("round", "roundeven"))
for _name, _function in _MAPS.items():
    rule(_name)(functools.partial(_map, _function))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    rule(f"{_name}.Tensor {_name}.Scalar")(functools.partial(_relate, getattr(operator, _name)))
for _name, _python in {"and": "and_", "or": "or_", "xor": "xor", "not": "invert"}.items():
    rule(f"logical_{_name}")(functools.partial(_connect, getattr(operator, _python)))


def scaled(x: Operand, factor: Operand) -> Operand:
    return x if not isinstance(factor, Array) and factor == 1 else x * factor


def _is_number(value: Any) -> bool:
    return not isinstance(value, Tensor) or value.is_number


def _term(op: Op, value: Any) -> Operand:
    """On a GPU, PyTorch adds a number to 16-bit floats without rounding it to their type."""
    is_exact = op.dtype.is_float and not op.result.is_cpu and _is_number(value)
    return op.promoted(value, op.dtype if is_exact else None)


def _factors(op: Op, a: Any, b: Any) -> tuple[Array, Operand]:
    """Nor does it round a factor that is a number, or on the CPU a second one without axes."""
    first = _is_number(a)
    second = _is_number(b) or (op.result.is_cpu and not b.rank)
    left = op.promoted(a, op.dtype if first else None)
    return as_array(op, left), op.promoted(b, op.dtype if second else None)


@rule("mul.Tensor mul.Scalar")
def _multiply(op: Op, a: Any, b: Any) -> Array:
    left, right = _factors(op, a, b)
    return left * right


@rule("add.Tensor add.Scalar")
def _add(op: Op, a: Any, b: Any, alpha: Any = 1) -> Array:
    return as_array(op, _term(op, a)) + scaled(_term(op, b), _term(op, alpha))


@rule("sub.Tensor sub.Scalar")
def _subtract(op: Op, a: Any, b: Any, alpha: Any = 1) -> Array:
    return as_array(op, _term(op, a)) - scaled(_term(op, b), _term(op, alpha))


@rule("prims::fma")
def _multiply_add(op: Op, a: Any, b: Any, c: Any) -> Array:
    """Dynamo spells `addcmul_` with it."""
    return _multiply(op, a, b) + _term(op, c)


@rule("pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar")
def _power(op: Op, base: Any, exponent: Any) -> Array:
    times = op.promoted(exponent)
    if isinstance(times, float) and times.is_integer():
        times = int(times)
    power = as_array(op, op.promoted(base)) ** times
    if power.dtype.is_float and not op.dtype.is_float:
        raise Unsupported("it is a power of integers")
    return power


@rule("isnan")
def _is_nan(op: Op, x: Tensor) -> Array:
    return x.stored != x.stored


@rule("isinf")
def _is_infinite(op: Op, x: Tensor) -> Array:
    return abs(x.stored.astype(DType.f64 if x.dtype is DType.f64 else DType.f32)) == float("inf")


@rule("where.self")
def _where(op: Op, condition: Tensor, a: Tensor, b: Tensor) -> Array:
    return where(condition.stored, op.promoted(a), op.promoted(b))


@rule("clamp clamp.Tensor")
def _clamp(op: Op, x: Tensor, min: Any = None, max: Any = None) -> Array:
    result = as_array(op, op.promoted(x))
    result = result if min is None else maximum(result, op.promoted(min))
    return result if max is None else minimum(result, op.promoted(max))


@rule("clone lift_fresh_copy _to_copy prims::convert_element_type")
def _copy(op: Op, x: Any, *_: Any, **__: Any) -> Operand:
    return x.stored if isinstance(x, Tensor) else op.operand(x)


@rule("copy")
def _overwrite(op: Op, _: Tensor, source: Tensor, non_blocking: bool = False) -> Array:
    return source.stored


@rule("full full_like")
def _full(op: Op, _: Any, value: Any, **__: Any) -> Operand:
    return op.operand(value)


@rule("empty.memory_format empty_permuted empty_strided")
def _empty(*_: Any, **__: Any) -> Operand:
    return 0


@rule("scalar_tensor")
def _scalar(op: Op, value: Any, **_: Any) -> Operand:
    return op.operand(value)


@rule("arange.start_step arange.start")
def _arange(op: Op, start: Any, _: Any, step: Any = 1, **__: Any) -> Operand:
    (count,) = op.grid
    count = count.astype(op.dtype) if isinstance(count, Array) else count
    steps = scaled(count, op.operand(step))
    return steps if start == 0 else steps + op.operand(start)


@rule("arange")
def _count_up(op: Op, end: Any, **_: Any) -> Operand:
    return _arange(op, 0, end)


@rule("prims::iota")
def _iota(op: Op, length: Any, start: Any, step: Any, **_: Any) -> Operand:
    return _arange(op, start, None, step)


def _divisor(op: Op, value: Any) -> Operand:
    """The part checks a tensor of divisors. Any other integer must be known not to be zero."""
    if not op.dtype.is_float and not isinstance(value, Tensor):
        if not sympy.sympify(value).is_nonzero:
            raise Unsupported("it may divide by zero")
    return op.promoted(value)


@rule("fmod.Tensor fmod.Scalar")
def _truncated_remainder(op: Op, a: Any, b: Any) -> Array:
    dividend = as_array(op, op.promoted(a))
    return binary(("arith.remf", "arith.remsi", None), dividend, _divisor(op, b))


@rule("remainder.Tensor remainder.Scalar")
def _remainder(op: Op, a: Any, b: Any) -> Array:
    rest, divisor = _truncated_remainder(op, a, b), op.promoted(b)
    return where((rest != 0) & ((rest < 0) != (divisor < 0)), rest + divisor, rest)


@rule("div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode true_divide.Tensor")
def _divide(op: Op, a: Any, b: Any, rounding_mode: str | None = None) -> Array:
    if rounding_mode is None:
        left, right = _factors(op, a, b)
        return left / right
    if op.dtype.is_float:
        raise Unsupported("it rounds a quotient of floats")
    dividend, divisor = as_array(op, op.promoted(a)), _divisor(op, b)
    if rounding_mode == "trunc":
        return binary((None, "arith.divsi", None), dividend, divisor)
    quotient = binary((None, "arith.floordivsi", None), dividend, divisor)
    # On a GPU, PyTorch defines this quotient by zero, and no other.
    return where(divisor == 0, 0, quotient) if isinstance(b, Tensor) else quotient
