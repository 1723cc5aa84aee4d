"""Tensors without axes on the CPU, which PyTorch lets ops on a GPU take as numbers.

A learning rate that a scheduler changes is one, and so is a Python float that varies.
"""

from __future__ import annotations

import torch
from torch import fx

from ._rules import RULES
from ._tensor import tensors_of

#: In an op's `meta`: the places of those of its arguments that were such tensors.
NUMBERS = "ncd_numbers"


def is_python_number(node: fx.Node) -> bool:
    """PyTorch puts one on the CPU, whatever device it meets."""
    return node.target is torch.ops.aten._to_copy.default and not node.all_input_nodes


def move_scalar(scalar: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Unlike a copy, a fill does not make the host wait for the GPU."""
    return torch.full((), scalar.item(), dtype=scalar.dtype, device=device)


def _is_scalar(argument: object) -> bool:
    if not isinstance(argument, fx.Node) or is_python_number(argument):
        return False
    value = argument.meta.get("val")
    return isinstance(value, torch.Tensor) and value.is_cpu and not value.dim()


def move_scalars(graph: fx.Graph, device: torch.device) -> None:
    """Has ops on `device` read copies that are there, so that none stays with PyTorch for this."""
    moved: dict[fx.Node, fx.Node] = {}
    for node in list(graph.nodes) if device.type != "cpu" else ():
        is_map = node.target in RULES and torch.Tag.pointwise in getattr(node.target, "tags", ())
        if not is_map or any(value.device != device for value in tensors_of(node)):
            continue
        node.meta[NUMBERS] = places = tuple(n for n, x in enumerate(node.args) if _is_scalar(x))
        for place in places:
            if (scalar := node.args[place]) not in moved:
                with graph.inserting_before(node):
                    moved[scalar] = graph.call_function(move_scalar, (scalar, device))
                with (example := scalar.meta["val"]).fake_mode:
                    moved[scalar].meta["val"] = example.new_empty((), device=device)
            node.update_arg(place, moved[scalar])
