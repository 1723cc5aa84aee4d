"""The ops that PyTorch rewrites as simpler ones before ncd sees a graph."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions
from torch._prims_common import suggest_memory_format

from ._rules import RULES, overloads
from ._tensor import shape_of

# Core ops that are compositions to ncd, which derives their kernels from the parts.
_COMPOSITE = """
    _adaptive_avg_pool2d _log_softmax _native_batch_norm_legit _native_batch_norm_legit_functional
    _native_batch_norm_legit_no_training _softmax elu gelu hardtanh leaky_relu
    linalg_vector_norm max_pool2d_with_indices_backward native_group_norm native_layer_norm
"""

# Ops whose decompositions do not mean what eager mode does.
_KEPT = (
    # It gives the weights in place of the log-sum-exp that the op's gradient reads.
    overloads("_scaled_dot_product_flash_attention_for_cpu")
    # They do not check their indices.
    | overloads("max_unpool2d max_unpool3d")
    # It draws other numbers.
    | overloads("bernoulli")
)


def _contiguous(*_: Any) -> torch.memory_format:
    return torch.contiguous_format


def _usual(x: torch.Tensor, *_: Any) -> torch.memory_format:
    return suggest_memory_format(x)


def _usual_on_the_cpu(x: torch.Tensor, *_: Any) -> torch.memory_format | None:
    return _usual(x) if x.is_cpu else None


def _rolled(x: torch.Tensor, _: Any, dims: Any = ()) -> torch.memory_format:
    return _usual(x) if x.is_cpu and dims else torch.contiguous_format


#: Ops whose decompositions give other strides than their kernels. Each has the format of its
#: kernel's first result, from the arguments.
_FORMATS = {
    "baddbmm log_sigmoid_forward": _contiguous,
    "_adaptive_avg_pool2d channel_shuffle": _usual,
    "roll": _rolled,
    "_native_batch_norm_legit.no_stats _native_batch_norm_legit_functional "
    "_native_batch_norm_legit_no_training": _usual_on_the_cpu,
}


def _in_format(decomposition: Callable[..., Any], choose: Callable[..., Any]) -> Callable[..., Any]:
    def decompose(x: torch.Tensor, *arguments: Any, **keywords: Any) -> Any:
        results = decomposition(x, *arguments, **keywords)
        if results is NotImplemented or (chosen := choose(x, *arguments)) is None:
            return results
        if isinstance(results, torch.Tensor):
            return results.contiguous(memory_format=chosen)
        return results[0].contiguous(memory_format=chosen), *results[1:]

    return decompose


def _without_empty_parts(parts: Any, dim: int = 0) -> Any:
    """A cache that grows starts as an empty tensor, which still counts for the result's type."""
    kept = [x for x in parts if 0 not in shape_of(x)]
    if not 0 < len(kept) < len(parts):
        return NotImplemented
    dtype = functools.reduce(torch.promote_types, (x.dtype for x in parts))
    formats = set(map(suggest_memory_format, parts))
    layout = formats.pop() if len(formats) == 1 else torch.contiguous_format
    return torch.cat([x.to(dtype) for x in kept], dim).contiguous(memory_format=layout)


def _new_empty(x: torch.Tensor, shape: Any, strides: Any, **options: Any) -> torch.Tensor:
    """It reads nothing of `x`, and so need not wait for it."""
    given = {name: value for name, value in options.items() if value is not None}
    return torch.empty_strided(shape, strides, **{"dtype": x.dtype, "device": x.device, **given})


def _identity(rows: Any, columns: Any = None, **options: Any) -> torch.Tensor:
    """PyTorch's decomposition counts the rows of a small one in an unsigned type."""
    lengths = rows, rows if columns is None else columns
    row, column = (torch.arange(n, device=options.get("device")) for n in lengths)
    return (row[:, None] == column).to(options.get("dtype") or torch.get_default_dtype())


#: An optimizer's ops on lists of tensors, each with the op on one.
_FOR_EACH: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(torch, name)
        for name in """
        abs add clamp_max clamp_min div exp lerp log mul neg pow reciprocal rsqrt sign sqrt sub
        """.split()
    },
    "addcdiv": lambda x, a, b, value=1: torch.addcdiv(x, a, b, value=value),
    "addcmul": lambda x, a, b, value=1: torch.addcmul(x, a, b, value=value),
    "copy": lambda x, source, *_: torch.ops.aten.copy(x, source),
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": lambda x, order=2, dtype=None: torch.linalg.vector_norm(x, order, dtype=dtype),
    "zero": torch.zeros_like,
}


def _for_each(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    # Some overloads take a tensor that holds a number for each member of the lists.
    if any(isinstance(x, torch.Tensor) and x.dim() for x in arguments):
        return NotImplemented
    count = next(len(x) for x in arguments if isinstance(x, list | tuple))
    columns = [x if isinstance(x, list | tuple) else [x] * count for x in arguments]
    return [function(*row, **keywords) for row in zip(*columns, strict=True)]


@functools.cache
def decompositions() -> dict[Any, Any]:
    composite = [getattr(torch.ops.aten, name) for name in _COMPOSITE.split()]
    table = {**core_aten_decompositions(), **get_decompositions(composite)}
    for names, choose in _FORMATS.items():
        table.update({op: _in_format(table[op], choose) for op in overloads(names) & table.keys()})
    for name, function in _FOR_EACH.items():
        packet = getattr(torch.ops.aten, f"_foreach_{name}")
        ops = (getattr(packet, each) for each in packet.overloads() if not each.endswith("out"))
        table.update(dict.fromkeys(ops, functools.partial(_for_each, function)))
    table = {op: function for op, function in table.items() if op not in RULES and op not in _KEPT}
    own: dict[str, Callable[..., Any]] = {
        "cat": _without_empty_parts,
        "eye eye.m": _identity,
        "new_empty_strided": _new_empty,
    }
    return table | {op: function for names, function in own.items() for op in overloads(names)}
