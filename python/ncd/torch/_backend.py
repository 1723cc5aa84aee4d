"""The backend of torch.compile."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch import config as aot_config
from torch._inductor import list_mode_options
from typing_extensions import Unpack

from .._diagram import Options, check_options
from ._attention import open_attention
from ._cotangents import Boxed, unwrapping
from ._cuda_graphs import replaying
from ._decompositions import decompositions
from ._halves import attach_halves, split_joint
from ._partition import Partition, Report
from ._progress import announced
from ._random import random_decompositions
from ._regions import take_regions
from ._rules import place_in_modules
from ._tensor import tensors_of
from ._updates import keeping_apart

#: The modes in which Inductor too uses CUDA graphs.
_REPLAYING = "reduce-overhead", "max-autotune"


def _backward_without_autocast() -> AbstractContextManager[Any]:
    """In eager mode a gradient has its op's types. AOTAutograd would narrow those of f32 ops."""
    chosen = aot_config.backward_pass_autocast
    patch: AbstractContextManager[Any] = aot_config.patch(
        backward_pass_autocast="off" if chosen == "same_as_forward" else chosen
    )
    return patch


class Backend:
    """`torch.compile(model, backend=Backend(...))`. The backend called "ncd" is one of these."""

    __name__ = "ncd"

    def __init__(self, **options: Unpack[Options]) -> None:
        self._options = check_options(options)
        #: One for each graph so far. A backward graph is compiled when it is first run.
        self.reports: list[Report] = []

    def __call__(
        self,
        module: fx.GraphModule,
        inputs: Sequence[Any],
        options: Options | None = None,
        mode: str = "default",
        name: str = "",
    ) -> Callable[..., Any]:
        """The keywords are those of torch.compile."""
        list_mode_options(mode)
        tuning: Options = {"tune": True} if mode.startswith("max-autotune") else {}
        merged: Options = {**tuning, **self._options, **check_options(options or {})}

        def compiler(direction: str, replays: bool = False) -> Callable[..., Any]:
            def compile_graph(graph: fx.GraphModule, _: Sequence[Any]) -> Any:
                attach_halves(graph.graph)
                title = f"{name} {direction}".lstrip()
                partition = Partition(graph, title, merged, device)
                run = self._build(partition, graph)
                if replays and device.type == "cuda" and not partition.report.fallbacks:
                    run = replaying(run, graph.graph)
                self.reports.append(partition.report)
                logging.getLogger("ncd").info("%s", partition.report)
                boxed = functools.partial(run)
                boxed._boxed_call = True  # type: ignore[attr-defined]
                return boxed

            return compile_graph

        device, table = self._device(module), {**decompositions(), **random_decompositions()}
        place_in_modules(module.graph)
        open_attention(module)
        take_regions(module, table, device)
        with _backward_without_autocast():
            compiled: Callable[..., Any] = aot_autograd(
                fw_compiler=compiler("forward"),
                bw_compiler=compiler("backward"),
                decompositions=table,
                inference_compiler=compiler("forward", mode in _REPLAYING),
                partition_fn=split_joint,
                keep_inference_input_mutations=True,
            )(module, inputs)
        return compiled

    def _device(self, module: fx.GraphModule) -> torch.device:
        """Ops on any other stay with PyTorch."""
        devices = (value.device for node in module.graph.nodes for value in tensors_of(node))
        return next((d for d in devices if d.type == "cuda"), torch.device("cpu"))

    def _build(self, partition: Partition, graph: fx.GraphModule) -> Boxed:
        run = partition.build(announced(partition)).forward
        return unwrapping(keeping_apart(run, graph.graph), graph.graph)
