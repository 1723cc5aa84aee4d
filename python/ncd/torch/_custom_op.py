"""A function of ncd's as an op of PyTorch's."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any

import torch

from .._function import Function
from .._grad import grad
from .._ir import spell


def _evaluate(size: int | str, lengths: dict[str, Any]) -> Any:
    """The size of an axis, from the lengths of the arguments' axes, which may be symbolic."""
    if isinstance(size, int):
        return size
    # The tracer wrote this text, from numbers, sizes and five operators.
    text = re.sub(r"size\((.*?)\)", lambda found: f"lengths[{found[1]!r}]", size)
    return eval(text.replace(" floordiv ", " // ").replace(" mod ", " % "), {"lengths": lengths})


def _empty_results(function: Function, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    lengths = {
        spell(name): length
        for names, tensor in zip(function._signature.arguments, tensors, strict=True)
        for name, length in zip(names, tensor.shape, strict=True)
    }
    return [
        tensors[0].new_empty(
            [_evaluate(axis.size, lengths) for axis in result.axes],
            dtype=getattr(torch, result.dtype.numpy.name),
        )
        for result in function._infer(tensors, function._signature.dynamic)
    ]


def _run(function: Function, tensors: Sequence[torch.Tensor]) -> Any:
    with torch.no_grad():
        return function(*tensors)


def custom_op(name: str, function: Function) -> Any:
    """Registers `function` as `torch.ops.space.op`, for `name` "space::op", with its gradient.

    The op works in eager mode, under autograd, and in any backend of torch.compile.
    """
    titles, count = function._titles, len(function._signature.results)
    is_loss = function._signature.results == [[]]
    parameters = ", ".join(f"Tensor {title}" for title in titles)
    returned = ", ".join(["Tensor"] * count)
    schema = f"({parameters}) -> " + (returned if count == 1 else f"({returned})")
    op: Any = torch.library.custom_op(
        name, lambda *tensors: _run(function, tensors), mutates_args=(), schema=schema
    )

    def shapes(*tensors: torch.Tensor) -> Any:
        results = _empty_results(function, tensors)
        return results[0] if count == 1 else tuple(results)

    @functools.cache
    def reverse(*wrt: int) -> Function:
        return grad(function, [titles[number] for number in wrt])

    def run_backward(tensors: list[torch.Tensor], wrt: list[int]) -> list[torch.Tensor]:
        gradients = _run(reverse(*wrt), tensors)
        return [gradients] if len(wrt) == 1 else list(gradients)

    backward_op = torch.library.custom_op(
        f"{name}_backward",
        run_backward,
        mutates_args=(),
        schema="(Tensor[] tensors, int[] wrt) -> Tensor[]",
    )
    backward_op.register_fake(lambda xs, wrt: [xs[n].new_empty(xs[n].shape) for n in wrt])

    def backward(context: Any, *cotangents: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        wrt = [number for number, needed in enumerate(context.needs_input_grad) if needed]
        gradients = backward_op([*context.saved_tensors, *(() if is_loss else cotangents)], wrt)
        gradients = [each * cotangents[0] for each in gradients] if is_loss else gradients
        return tuple(map(dict(zip(wrt, gradients, strict=True)).get, range(len(titles))))

    op.register_fake(shapes)
    op.register_autograd(
        backward, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs)
    )
    return op
