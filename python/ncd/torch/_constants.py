"""Finds integers that depend on no input and are all equal, such as the numbers of the documents
in a row that holds one. A mask that is made of them then costs nothing."""

from __future__ import annotations

import operator
from typing import Any

import torch
from torch import fx
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.utils._python_dispatch import _disable_current_modes

from ._rules import RULES
from ._tensor import shape_of, tensors_of

#: The most elements that are computed while compiling.
_LARGEST = 1 << 20


def _is_small_and_whole(value: torch.Tensor) -> bool:
    if value.is_floating_point() or value.is_complex() or value.layout != torch.strided:
        return False
    return all(isinstance(n, int) for n in shape_of(value)) and 0 < value.numel() <= _LARGEST


def _evaluate(node: fx.Node, known: dict[fx.Node, Any]) -> Any:
    """On the CPU. None if the op fails, as it then will when the graph runs."""
    arguments, keywords = fx.map_arg((node.args, node.kwargs), known.__getitem__)
    on_cpu = {"device": "cpu"} if "device" in keywords else {}
    try:
        with _disable_current_modes(), unset_fake_temporarily():
            return node.target(*arguments, **{**keywords, **on_cpu})
    except (RuntimeError, IndexError):
        return None


def fold_constants(graph: fx.Graph) -> None:
    known: dict[fx.Node, Any] = {}
    for node in graph.nodes:
        is_aten = node.target in RULES and getattr(node.target, "namespace", "") == "aten"
        if not (is_aten or node.target is operator.getitem) or not (values := tensors_of(node)):
            continue
        if all(x in known for x in node.all_input_nodes) and all(map(_is_small_and_whole, values)):
            if (value := _evaluate(node, known)) is not None:
                known[node] = value
    for node, value in known.items():
        # A view must stay one, and a fill gives only the usual strides.
        if not isinstance(value, torch.Tensor) or getattr(node.target, "is_view", False):
            continue
        if node.all_input_nodes and node.meta["val"].is_contiguous():
            with _disable_current_modes(), unset_fake_temporarily():
                least, most = value.min().item(), value.max().item()
            if least == most and value.stride() == torch.empty(value.shape, device="meta").stride():
                node.target, node.args = torch.ops.aten.full.default, (list(value.shape), least)
                node.kwargs = {"dtype": value.dtype, "device": node.meta["val"].device}
    for node in reversed(known):
        if not node.users:
            graph.erase_node(node)
