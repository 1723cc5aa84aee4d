"""A run of ATen ops as one ncd program."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import sympy
import torch
from torch import fx

from .._array import Array
from .._diagram import Options
from .._function import Function, Signature
from .._ir import Node, traced_from
from .._program import KEPT_LAUNCHES
from .._storage import Dense, Storage
from ._body import Body, argument_axes, argument_names, import_argument
from ._checks import Checks, described_checks
from ._layout import ResultLayout
from ._rules import Op, place_of
from ._scatters import is_write_into, write_into
from ._tensor import Tensor, axis_name, hints, label, length_of


class _Arranged(Function):
    """Its body gives the results with their axes in order, under any names."""

    #: For the numbers of some arguments: an attribute, and the order in memory that it holds for.
    marks: Mapping[int, tuple[str, Sequence[int]]] = {}

    def _arrange(self, returned: Any) -> list[Node]:
        return [array._node for array in returned]

    def _mark(self, storages: Sequence[Storage]) -> Mapping[int, str]:
        return {
            number: text
            for number, (text, order) in self.marks.items()
            if isinstance(storage := storages[number], Dense) and [*storage.order] == order
        }


class Part:
    """`run` takes a tensor for each of the body's inputs, and then the value of each symbol."""

    def __init__(
        self,
        name: str,
        body: Body,
        outputs: Sequence[fx.Node],
        updates: Mapping[fx.Node, int],
        options: Options,
    ) -> None:
        """`updates` has the outputs that may overwrite an input, each with that input's number."""
        self._body, self.outputs, self._updates = body, outputs, updates
        self.symbols = sorted({s for length in body.told for s in length.free_symbols}, key=str)
        # A call finds its device, and that it should give tensors, from its arguments.
        self._told = body.told or [sympy.Integer(1)] * (not body.inputs)
        self._layouts = [ResultLayout(node.meta["val"]) for node in outputs]
        self._scatters = [new for new, n in updates.items() if is_write_into(new, body.inputs[n])]
        self._device = outputs[0].meta["val"].device
        self._checks = Checks(described_checks(body.nodes, body.inputs), self._device)
        self._size_arguments = functools.lru_cache(KEPT_LAUNCHES)(self._make_size_arguments)

        axes = [axis for example in body.examples for axis in argument_axes(example)]
        told = [label(length) for length in self._told]
        arguments = [*map(argument_names, body.examples), *([name, "_none"] for name in told)]
        dynamic = frozenset([*told, *(name for name, size in axes if isinstance(size, str))])
        sizes = [n for x in body.examples for n in x.shape if not isinstance(length_of(n), int)]
        # Plans for about the first lengths seen; rounding lets other runs find it in the cache.
        planned = {label(length_of(n)): 1 << (hints([n])[0] - 1).bit_length() for n in sizes}
        signature = Signature(arguments, [[]] * (len(outputs) + self._checks.count), dynamic)
        self._place = place_of(outputs[-1])
        with traced_from(self._place):
            self.function = _Arranged(self._trace, signature, {"sizes": planned, **options}, name)
        self.function.marks = {
            updates[node]: (
                f"ncd.replaced_by = {number}" + ", ncd.in_place" * (node in self._scatters),
                self._layouts[number].written,
            )
            for number, node in enumerate(outputs)
            if node in updates
        }

    def _trace(self, *arrays: Array) -> list[Array]:
        updated: dict[fx.Node, Array] = {}

        def update(op: Op, values: dict[fx.Node, Any]) -> Tensor:
            updated[op.node] = write_into(arrays[self._updates[op.node]], op, values)
            return import_argument(op.result, updated[op.node], op.lengths)

        def result(number: int, node: fx.Node) -> Array:
            if node in updated:
                return updated[node]
            tensor: Tensor = values[node]
            order = self._layouts[number].written
            if tensor.original is not None and order == sorted(order):
                return tensor.original
            whole = tensor.holding(tensor.array).whole()
            return whole.transpose([axis_name(place, tensor.shape) for place in order])

        with traced_from(self._place):
            values = self._body.trace(arrays, special=dict.fromkeys(self._scatters, update))
            return [
                *itertools.starmap(result, enumerate(self.outputs)),
                *self._checks.trace(values),
            ]

    def _make_size_arguments(self, *values: int) -> list[torch.Tensor]:
        known = dict(zip(self.symbols, map(sympy.Integer, values), strict=True))
        sizes = [int(length.xreplace(known)) for length in self._told]
        return [torch.empty((size, 0), dtype=torch.int8, device=self._device) for size in sizes]

    def operands(self, arguments: Sequence[Any]) -> list[torch.Tensor]:
        """The arguments of `function`, from those of `run`."""
        count = len(self._body.inputs)
        return [*arguments[:count], *self._size_arguments(*arguments[count:])]

    def run(self, *arguments: Any) -> Sequence[torch.Tensor]:
        with torch.no_grad():
            results = self.function(*self.operands(arguments))
        results = results if isinstance(results, tuple) else (results,)
        if self._checks.count:
            self._checks.enforce(results[len(self.outputs) :])
        for node, layout, result in zip(self.outputs, self._layouts, results, strict=False):
            if node not in self._updates or result is not arguments[self._updates[node]]:
                layout.apply(result)
        return results
