"""No guard sees a backward graph's cotangents, which may be lazy zeros or be batched by vmap."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from .._operands import holds_its_elements

Boxed = Callable[[list[Any]], Any]

_numbers = itertools.count()
_calls: dict[int, Callable[[torch.Tensor], torch.Tensor]] = {}
_unbatched = torch.library.custom_op(
    "ncd::unbatched",
    lambda flat, call: _calls[call](flat),
    mutates_args=(),
    schema="(Tensor flat, int call) -> Tensor",
)


def _join(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    parts = (torch.view_as_real(x) if x.is_complex() else x for x in tensors)
    return torch.cat([x.double().reshape(-1) for x in parts])


def _split(flat: torch.Tensor, likes: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    tensors, start = [], 0
    for like in likes:
        shape = (*like.shape, 2) if like.is_complex() else like.shape
        part = flat.narrow(0, start, like.numel() * (1 + like.is_complex())).reshape(shape)
        start += part.numel()
        tensors.append(
            (torch.view_as_complex(part.clone()) if like.is_complex() else part).to(like.dtype)
        )
    return tensors


def _one_by_one(run: Boxed, arguments: list[Any], places: Sequence[int]) -> Any:
    """PyTorch unwraps the operands of an op, and loops over a batch, if they are not a list."""
    given = [arguments[place] for place in places]
    results: list[Any] = []

    def call(flat: torch.Tensor) -> torch.Tensor:
        plain = dict(zip(places, _split(flat, given), strict=True))
        results[:] = run([plain.get(place, x) for place, x in enumerate(arguments)])
        return _join([x for x in results if x is not None])

    _calls[number := next(_numbers)] = call
    try:
        flat = _unbatched(_join(given), number)
    finally:
        del _calls[number]
    gradients = iter(_split(flat, [x for x in results if x is not None]))
    return [None if x is None else next(gradients) for x in results]


def unwrapping(run: Boxed, graph: fx.Graph) -> Boxed:
    names = [node.name for node in graph.find_nodes(op="placeholder")]
    unguarded = [place for place, name in enumerate(names) if name.startswith("tangents")]

    def checked(arguments: list[Any]) -> Any:
        places = [place for place in unguarded if isinstance(arguments[place], torch.Tensor)]
        wrapped = [place for place in places if not holds_its_elements(arguments[place])]
        return _one_by_one(run, arguments, wrapped) if wrapped else run(arguments)

    return checked if unguarded else run
