"""Plans a model's step on meta tensors, without a GPU and without memory."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any
from unittest import mock

import torch
from torch import fx
from torch._decomp import global_decomposition_table
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn.attention import flex_attention
from typing_extensions import Unpack

from .._core import Error
from .._diagram import Options
from .._dtypes import DType, as_dtype
from .._function import Function, Signature
from .._ir import error
from .._operands import HOST, Layout, Spec
from ._backend import Backend
from ._cotangents import Boxed
from ._part import Part
from ._partition import Partition
from ._plan import COPIES_BACK, Plan
from ._progress import working_on
from ._tensor import hints, tensors_in, tensors_of
from ._updates import write_back

_META = torch.device("meta")


def _dense_in(tree: Any) -> list[torch.Tensor]:
    return [x for x in tensors_in(tree) if x.layout == torch.strided]


def _like(example: torch.Tensor) -> torch.Tensor:
    shape, strides = hints(example.shape), hints(example.stride())
    return torch.empty_strided(shape, strides, dtype=example.dtype, device=_META)


class _Memory:
    """Follows the tensors that a step makes, for as long as anything holds them."""

    def __init__(self) -> None:
        self._live: dict[StorageWeakRef, int] = {}
        #: The bytes of those that autograd has saved.
        self.saved: dict[StorageWeakRef, int] = {}
        self.peak = 0

    def add(self, made: Any, given: Any, workspace: int = 0) -> None:
        old = {StorageWeakRef(x.untyped_storage()) for x in _dense_in(given)}
        self._live = {memory: size for memory, size in self._live.items() if not memory.expired()}
        for tensor in _dense_in(made):
            if (memory := StorageWeakRef(tensor.untyped_storage())) not in old:
                self._live[memory] = tensor.untyped_storage().nbytes()
        self.peak = max(self.peak, sum(self._live.values()) + workspace)

    def save(self, tensor: torch.Tensor) -> torch.Tensor:
        memory = StorageWeakRef(tensor.untyped_storage())
        self.saved[memory] = self._live.get(memory, 0)
        # A result that held itself would never be freed.
        return tensor.detach()


class _Watcher(fx.Interpreter):  # type: ignore[misc]
    def __init__(
        self, module: fx.GraphModule, memory: _Memory, copy_back: Callable[[torch.Tensor], None]
    ) -> None:
        super().__init__(module)
        self._memory, self._copy_back, self.extra_traceback = memory, copy_back, False

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if target is write_back and (old := args[0]) is not args[1] and old.is_meta and old.numel():
            self._copy_back(old)
        results = target(*args, **kwargs)
        self._memory.add(results, (args, kwargs))
        return results


class _Planner(Backend):
    """Its parts only add their kernels to the plan, and give tensors of the right shapes."""

    def __init__(self, **options: Unpack[Options]) -> None:
        super().__init__(**options)
        self.memory = _Memory()
        self.gpu: dict[str, Any] = {}
        self.kernels: dict[str, list[Any]] = {"forward": [], "backward": []}
        self._explain = functools.cache(self._explain_part)
        self._explain_copy = functools.cache(self._plan_copy)

    def _device(self, module: fx.GraphModule) -> torch.device:
        for node in module.graph.find_nodes(op="placeholder"):
            for value in tensors_of(node):
                if not value.is_meta and value.dim():
                    raise error(f"explain takes meta tensors, but {node.name} is on {value.device}")
        return _META

    def _explain_part(self, partition: Partition, part: Part, *layouts: Layout) -> Any:
        with working_on(partition, part, "planning"):
            return part.function.explain(*layouts).data

    def _plan_copy(self, size: int) -> list[Any]:
        """PyTorch makes the copy, and is taken to need as long as ncd would."""
        options: Options = {**self._options, "pins": {}, "sizes": {}}
        options.pop("schedule", None)
        copy = Function(lambda x: x, Signature.parse("i -> i"), options, "copy_back")
        data = copy.explain(Spec([size], DType.i8)).data
        return [{**kernel, "lines": [COPIES_BACK]} for kernel in data["kernels"]]

    def _build(self, partition: Partition, graph: fx.GraphModule) -> Boxed:
        def runner(part: Part) -> Callable[..., Any]:
            def plan(*arguments: Any) -> list[torch.Tensor]:
                operands = part.operands(arguments)
                layouts = (
                    Layout(as_dtype(x.dtype), (*x.shape,), x.stride(), HOST) for x in operands
                )
                data = self._explain(partition, part, *layouts)
                self.gpu = data["gpu"]
                self.kernels[partition.report.name] += data["kernels"]
                reused = {x["result"]: operands[x["argument"]] for x in data["in_place"]}
                results = [
                    reused[number] if number in reused else _like(node.meta["val"])
                    for number, node in enumerate(part.outputs)
                ]
                self.memory.add(results, operands, data["workspace_bytes"])
                return results

            return plan

        def copy_back(old: torch.Tensor) -> None:
            self.kernels[partition.report.name] += self._explain_copy(old.nbytes)

        watcher = _Watcher(partition.build(runner), self.memory, copy_back)
        return watcher.run  # type: ignore[no-any-return]


def _leaves(results: Iterable[torch.Tensor]) -> Iterator[torch.Tensor]:
    seen, stack = set(), [x.grad_fn for x in results]
    while stack:
        if (node := stack.pop()) is not None and node not in seen:
            seen.add(node)
            stack += [source for source, _ in node.next_functions]
            yield from [node.variable] if hasattr(node, "variable") else []


@contextmanager
def _composites_differentiable() -> Iterator[None]:
    """While PyTorch traces meta tensors, it loses the gradients of some of its composite ops."""
    keys = torch._C.DispatchKey
    ops = {
        op
        for table in global_decomposition_table.values()
        for op in table
        if keys.Meta in op.py_kernels
        and isinstance(op, torch._ops.OpOverload)
        and torch._C._dispatch_has_kernel(op.name())
        and op._can_decompose()
        and not op.has_kernel_for_dispatch_key(keys.Autograd)
    }
    try:
        for op in ops:
            op.py_impl(keys.AutogradMeta)(op.decompose)
        yield
    finally:
        for op in ops:
            op.py_kernels.pop(keys.AutogradMeta, None)
            op._dispatch_cache.clear()


@contextmanager
def _refusals_as_they_are() -> Iterator[None]:
    try:
        yield
    except torch._dynamo.exc.BackendCompilerFailed as failure:
        if isinstance(failure.inner_exception, Error):
            raise failure.inner_exception from None
        raise


def _accept(*_: Any) -> None:
    pass


def _fresh(function: Callable[..., Any]) -> Callable[..., Any]:
    """Dynamo keeps its graphs on the code that it compiled, and only so many."""

    def step(*arguments: Any) -> Any:
        return function(*arguments)

    return FunctionType(step.__code__.replace(), step.__globals__, closure=step.__closure__)


def explain(
    function: Callable[..., Any],
    *arguments: Any,
    backward: bool = False,
    **options: Unpack[Options],
) -> Plan:
    """Plans a module or a function on meta tensors, and predicts its time and memory.

    With `backward`, every result that requires a gradient gets a cotangent, unless the function
    runs a backward pass itself.
    """
    planner = _Planner(**options)
    compiled = torch.compile(_fresh(function), backend=planner, dynamic=False)

    limits = torch._dynamo.config.patch(
        recompile_limit=1 << 20, accumulated_recompile_limit=1 << 20
    )
    # flex_attention would refuse the device.
    any_device = mock.patch.object(flex_attention, "_validate_device", _accept)
    with (
        _refusals_as_they_are(),
        limits,
        any_device,
        _composites_differentiable(),
        torch.set_grad_enabled(backward),
    ):
        with torch.autograd.graph.saved_tensors_hooks(planner.memory.save, lambda tensor: tensor):
            results = [x for x in _dense_in(compiled(*arguments)) if x.grad_fn]
    if backward and not any(report.name == "backward" for report in planner.reports):
        if not results:
            raise error("no result requires a gradient, so there is no backward pass to explain")
        cotangents = list(map(torch.empty_like, results))
        planner.memory.add(cotangents, ())
        torch.autograd.grad(results, list(_leaves(results)), cotangents, allow_unused=True)
    fallbacks = [each._asdict() for report in planner.reports for each in report.fallbacks]
    passes = {
        name: {"seconds": sum(x["predicted"]["seconds"] for x in kernels), "kernels": kernels}
        for name, kernels in planner.kernels.items()
    }
    memory = {"saved_bytes": sum(planner.memory.saved.values()), "peak_bytes": planner.memory.peak}
    return Plan({"gpu": planner.gpu, **passes, **memory, "fallbacks": fallbacks})
