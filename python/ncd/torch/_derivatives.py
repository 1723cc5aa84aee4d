"""The ops whose derivative in ncd is the one that PyTorch defines, also at kinks and ties."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .. import _ops
from .._array import Array
from ._rules import RULES, Op
from ._tensor import Tensor

#: In a node's `meta`: that its products may round a cotangent to their operands' narrowest type.
MAY_NARROW = "ncd_may_narrow"

# By the name of the op as autograd sees it, with all its overloads.
_AGREEING = frozenset(
    """
    _adaptive_avg_pool2d _fused_rms_norm _log_softmax _softmax _unsafe_index _unsafe_view abs add
    addmm alias amax amin atan avg_pool2d baddbmm bmm cat clone constant_pad_nd cos cummax cummin
    cumprod cumsum erf exp exp2 expand expm1 flip gelu index index_add index_select leaky_relu log
    log10 log1p log2 logcumsumexp logsumexp masked_fill maximum mean minimum mm mul native_dropout
    native_group_norm native_layer_norm neg nll_loss_forward permute reciprocal relu repeat roll
    rsqrt rsub scatter_add select sigmoid silu sin slice split split_with_sizes sqrt squeeze stack
    sub sum t tanh topk transpose tril triu unbind unsqueeze view where
    """.split()
)


def _is_usual_float(dtype: torch.dtype) -> bool:
    return bool(dtype.is_floating_point and dtype.itemsize > 1)


_CONDITIONS: dict[str, Callable[..., bool]] = {
    # A conversion to fp8 may saturate.
    "_to_copy": lambda x, dtype=None, **_: _is_usual_float(dtype or x.dtype),
    # The rule for PyTorch's own gradient reads less for the other kinds.
    "convolution": lambda *settings: not settings[6] and settings[8] == 1,
    "div": lambda *_, rounding_mode=None: rounding_mode is None,
    "embedding": lambda _, __, padding=-1, *others: padding == -1 and not any(others),
    "gather": lambda *_, sparse_grad=False: not sparse_grad,
    "max": lambda _, dim=None, *__: isinstance(dim, int),
    "min": lambda _, dim=None, *__: isinstance(dim, int),
    "pow": lambda _, exponent: isinstance(exponent, int | float),
}


def has_agreeing_derivative(op: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    name = op.overloadpacket.__name__.removesuffix("_")
    if name in _CONDITIONS:
        return _CONDITIONS[name](*arguments, **keywords)
    return name in _AGREEING and op is not torch.ops.aten.view.dtype


#: Other spellings of ops whose usual ones have another slope somewhere.
SPELLINGS: dict[Any, Callable[..., Any]] = {
    torch.ops.aten.relu.default: lambda x: torch.where(x <= 0, 0, x),
}


def marked(array: Array, mark: str) -> Array:
    """A product or a reduction with an attribute that reverse mode reads."""
    write = array._node.write
    assert write

    def write_marked(names: Sequence[str]) -> str:
        return write(names).replace(" : ", f" {{{mark}}} : ", 1)

    return Array(dataclasses.replace(array._node, write=write_marked))


def detached(array: Array) -> Array:
    if not (dtype := array.dtype).is_float:
        return array
    text = f"arith.bitcast $0 {{ncd.detached}} : {dtype} to {dtype}"
    return Array(_ops.apply(text, [array._node], [dtype], dtype))


def stop_gradient(op: Op, x: Tensor) -> Array:
    """The target of a node, and its rule."""
    return detached(x.stored) if op.differentiated else x.stored


RULES[stop_gradient] = stop_gradient
