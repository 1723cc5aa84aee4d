"""Replays a graph without gradients, such as a decoding step, as one CUDA graph."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import torch
from torch import fx
from torch._guards import TracingContext

from ._cotangents import Boxed
from ._layout import copy_of, has_gaps
from ._recording import memory_of
from ._tensor import tensors_of
from ._updates import is_write_back

#: Each holds the memory of a whole run, so further shapes run without one.
_MOST_GRAPHS = 8
#: Calls that have been seen once. A length that grows makes a new one each time.
_MOST_SEEN = 64


class _Capture:
    """A run at fixed addresses. Inputs that move are copied in, and new results are copied out."""

    def __init__(self, run: Boxed, arguments: list[Any], moving: Collection[int]) -> None:
        self._inputs = {place: copy_of(arguments[place]) for place in moving}
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
            self._results = run([self._inputs.get(place, x) for place, x in enumerate(arguments)])

    def replay(self, arguments: list[Any], new: Collection[int]) -> list[Any]:
        for place, tensor in self._inputs.items():
            tensor.copy_(arguments[place])
        self._graph.replay()
        return [copy_of(x) if place in new else x for place, x in enumerate(self._results)]


def replaying(run: Boxed, graph: fx.Graph) -> Boxed:
    """`run`, which captures itself the second time that it meets the same shapes and parameters."""
    inputs, results = graph.find_nodes(op="placeholder"), graph.output_node().args[0]
    context = TracingContext.try_get()
    staying = set(
        context.fw_metadata.static_input_indices if context and context.fw_metadata else ()
    )
    changed = {node.args[0] for node in graph.nodes if is_write_back(node)}
    tensors = {place: tensors_of(x)[0] for place, x in enumerate(inputs) if tensors_of(x)}
    given = {
        place: tensors_of(x)[0]
        for place, x in enumerate(results)
        if isinstance(x, fx.Node) and tensors_of(x)
    }
    shown = set(map(memory_of, given.values()))
    staying.update(p for p, x in tensors.items() if inputs[p] in changed or memory_of(x) in shown)
    moving, old = tensors.keys() - staying, set(map(memory_of, tensors.values()))
    new = {place for place, x in given.items() if memory_of(x) not in old}
    # A copy would part results that share memory, and cannot be made of a broadcast.
    apart = len({memory_of(given[place]) for place in new}) == len(new)
    copied = [*(tensors[place] for place in moving), *(given[place] for place in new)]
    if not apart or any(map(has_gaps, copied)) or not all(x.is_cuda for x in tensors.values()):
        return run
    captures: dict[Any, _Capture] = {}
    seen: set[Any] = set()

    def replay(arguments: list[Any]) -> Any:
        key = tuple(
            x if place not in tensors else (x.shape, x.stride(), place in staying and x.data_ptr())
            for place, x in enumerate(arguments)
        )
        if torch.cuda.is_current_stream_capturing():
            return run(arguments)
        if key not in captures:
            if key not in seen or len(captures) == _MOST_GRAPHS:
                if len(seen) == _MOST_SEEN:
                    seen.clear()
                seen.add(key)
                return run(arguments)
            captures[key] = _Capture(run, arguments, moving)
        return captures[key].replay(arguments, new)

    return replay
