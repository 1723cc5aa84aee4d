"""Gradients, by the compiler's reverse mode."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from typing import Any

from . import _core, _ops
from ._array import Array, Names, split_names
from ._diagram import outputs_of
from ._function import Function, Settings, Signature
from ._ir import Axis, Call, Node, Result, error, print_function, without_places
from ._operands import Layout


class _Gradient(Function):
    def __init__(self, function: Function, wrt: Sequence[int]) -> None:
        self._function, self._wrt = function, wrt
        arguments, results, dynamic = function._signature
        self._count = len(arguments)
        cotangents = [] if results == [[]] else results
        signature = Signature(arguments + cotangents, [arguments[n] for n in wrt], dynamic)
        super().__init__(self._gradients, signature, function._options, f"{function._name}_grad")
        self._titles = function._titles + [f"d_result{n}" for n in range(len(cotangents))]

    def _dynamic(self, layouts: Sequence[Layout], settings: Settings) -> frozenset[str]:
        """A cotangent's axis is dynamic if the result's is, which only a trace shows."""
        known = self._function._dynamic(layouts[: self._count], settings)
        results = self._function._infer(layouts[: self._count], known, settings)
        return known | {a.name for r in results for a in r.axes if isinstance(a.size, str)}

    def _gradients(self, *arrays: Array, **settings: Any) -> Array | tuple[Array, ...]:
        given = [array._node for array in arrays[: self._count]]
        for number in self._wrt:
            if not given[number].dtype.is_float:
                title, dtype = self._titles[number], given[number].dtype
                raise error(f"{title} is of {dtype} and has no gradient; list the others in wrt")
        arguments = [_as_argument(node) for node in given]
        results = self._function._apply(arguments, settings)
        titled = list(zip(self._titles, arguments, strict=False))
        text = print_function(self._function._name, titled, results, self._function._place)
        digest = hashlib.sha256(f"{self._wrt}{without_places(text)}".encode()).hexdigest()
        callee = f"grad_{digest[:12]}"
        ordered = sorted(set(self._wrt))
        (definition,) = outputs_of(_core.reverse(text, ordered, callee))

        operands = (*given, *_fit_cotangents(arrays[self._count :], results))
        types = ", ".join(operand.type for operand in operands)
        types += " -> " + ", ".join(given[number].type for number in ordered)
        call = Call(
            (),
            given[ordered[0]].dtype,
            operands,
            lambda names: f"diagram.call @{callee}({', '.join(names)}) : {types}",
            definition=definition,
            count=len(ordered),
        )
        gradients = tuple(
            Array(Result(given[n].axes, given[n].dtype, (call,), number=ordered.index(n)))
            for n in self._wrt
        )
        return gradients if len(gradients) > 1 else gradients[0]


def _as_argument(node: Node) -> Node:
    axes = (a if isinstance(a.size, int) else Axis.of_argument(a.name, None) for a in node.axes)
    return Node(tuple(axes), node.dtype)


def _fit_cotangents(cotangents: Sequence[Array], results: Sequence[Node]) -> list[Node]:
    """One for each float result, of its very type."""
    seeds = [x._node for x in cotangents] or [_ops.splat(1, results[0].dtype)]
    fitted = []
    for seed, result in zip(seeds, results, strict=True):
        if result.dtype.is_float:
            _ops.join(seed.axes, result.axes)
            axes = [_ops.find(seed.axes, axis.name) for axis in result.axes]
            fitted.append(_ops.convert(_ops.view(seed, {}, axes), result.dtype))
    return fitted


def grad(function: Function, wrt: Names | None = None) -> Function:
    """A function that gives the gradients of the arguments named in `wrt`, by default of all.

    It takes the arguments of `function` and then a cotangent for each result. A single result
    without axes, such as a loss, needs none.
    """
    if not isinstance(function, Function):
        raise error("grad takes a function that is decorated with ncd.jit")
    titles = function._titles
    names = titles if wrt is None else split_names(wrt)
    if not names or not set(names) <= set(titles):
        raise error(f"wrt is {names}, but the arguments of {function._name} are {titles}")
    return _Gradient(function, [titles.index(name) for name in names])
