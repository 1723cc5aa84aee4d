"""The backend of torch.compile."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import torch
from functorch.compile import make_boxed_func, min_cut_rematerialization_partition
from torch import fx
from torch._decomp import core_aten_decompositions, get_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch.nn import functional as F
from typing_extensions import Unpack

from .._diagram import Options, check_options
from ._partition import Partition, Report
from ._rules import RULES

# Core ops that are compositions to ncd, which derives their kernels from the parts.
_COMPOSITE = """
    _adaptive_avg_pool2d _log_softmax _native_batch_norm_legit _native_batch_norm_legit_functional
    _native_batch_norm_legit_no_training _softmax elu gelu hardtanh leaky_relu
    linalg_vector_norm max_pool2d_with_indices_backward native_group_norm native_layer_norm
"""


def _decompositions() -> dict[Any, Any]:
    composite = [getattr(torch.ops.aten, name) for name in _COMPOSITE.split()]
    table = {**core_aten_decompositions(), **get_decompositions(composite)}
    # It gives the weights in place of the log-sum-exp that the op's gradient reads.
    table.pop(torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default, None)
    return {op: function for op, function in table.items() if op not in RULES}


def _scaled_dot_product(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> torch.Tensor:
    """The math of PyTorch's function, which would otherwise call a kernel of PyTorch's own."""
    if enable_gqa:
        key, value = (x.repeat_interleave(query.size(-3) // x.size(-3), -3) for x in (key, value))
    wide = torch.promote_types(query.dtype, torch.float32)
    scores = (query.to(wide) @ key.to(wide).mT).to(wide)
    scores = scores * (1 / math.sqrt(query.size(-1)) if scale is None else scale)
    if is_causal:
        rows, columns = (torch.arange(x.size(-2), device=x.device) for x in (query, key))
        scores = torch.where(columns <= rows[:, None], scores, -math.inf)
    if attn_mask is None:
        weights = scores.softmax(-1)
    else:
        is_bias = attn_mask.dtype != torch.bool
        scores = scores + attn_mask if is_bias else torch.where(attn_mask, scores, -math.inf)
        weights = torch.ops.aten._safe_softmax(scores, -1)
    weights = torch.dropout(weights, dropout_p, True) if dropout_p else weights
    return weights.to(value.dtype) @ value


def _calling_our_attention(function: Any) -> Any:
    """A copy of a function of torch.nn.functional that Dynamo does not look into."""
    names = {**function.__globals__, "scaled_dot_product_attention": _scaled_dot_product}
    # Under a torch function mode it calls itself again, by name.
    names[function.__name__] = FunctionType(function.__code__, names, argdefs=function.__defaults__)
    return names[function.__name__]


_OPENED = {
    F.scaled_dot_product_attention: _scaled_dot_product,
    F.multi_head_attention_forward: _calling_our_attention(F.multi_head_attention_forward),
}


def _open_attention(module: fx.GraphModule) -> None:
    """Comes before autograd, which would choose among PyTorch's fused kernels."""
    for each in module.modules():
        if isinstance(each, fx.GraphModule):
            for node in each.graph.nodes:
                node.target = _OPENED.get(node.target, node.target)
            each.recompile()


class Backend:
    """`torch.compile(model, backend=Backend(...))`. The backend called "ncd" is one of these."""

    __name__ = "ncd"

    def __init__(self, **options: Unpack[Options]) -> None:
        self._options = check_options(options)
        #: One for each graph so far. A backward graph is compiled when it is first run.
        self.reports: list[Report] = []

    def __call__(
        self, module: fx.GraphModule, inputs: Sequence[Any], options: Options | None = None
    ) -> Callable[..., Any]:
        merged: Options = {**self._options, **check_options(options or {})}

        def compiler(name: str) -> Callable[..., Any]:
            def compile_graph(graph: fx.GraphModule, _: Sequence[Any]) -> Any:
                partition = Partition(graph, name, merged)
                built = partition.build()
                self.reports.append(partition.report)
                logging.getLogger("ncd").info("%s", partition.report)
                return make_boxed_func(built.forward)

            return compile_graph

        _open_attention(module)
        compiled: Callable[..., Any] = aot_autograd(
            fw_compiler=compiler("forward"),
            bw_compiler=compiler("backward"),
            decompositions=_decompositions(),
            partition_fn=min_cut_rematerialization_partition,
        )(module, inputs)
        return compiled
