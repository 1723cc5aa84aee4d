"""Python functions of named-axis arrays, traced and compiled on demand."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from typing_extensions import Unpack

from ._array import Array, check_name
from ._core import Device, Error
from ._diagram import MOST_CANDIDATES, Diagram, Drawing, Explanation, Options, check_options
from ._dtypes import as_dtype
from ._ir import (
    ArrayType,
    Axis,
    Node,
    Place,
    error,
    format_axes,
    print_function,
    traced_from,
    user_place,
)
from ._operands import Layout, Library, dense_layout, library_of
from ._program import KEPT_LAUNCHES, Launch, Program, call, choose_gpu, common_gpu
from ._storage import Storage, size_argument, storage_of

#: Keyword arguments, with their types, since 1, 1.0 and True trace differently.
Settings = tuple[tuple[str, Any, type], ...]


class Signature(NamedTuple):
    arguments: list[list[str]]
    results: list[list[str]]
    dynamic: frozenset[str]

    @staticmethod
    def parse(text: str) -> Signature:
        if not isinstance(text, str) or text.count("->") != 1:
            raise error('a signature names the axes, as in @ncd.jit("m? k, k n -> m n")')
        sides = [[array.split() for array in side.split(",")] for side in text.split("->")]
        dynamic = {word[:-1] for array in sides[0] for word in array if word.endswith("?")}
        arguments, results = (
            [[check_name(word.removesuffix("?")) for word in array] for array in side]
            for side in sides
        )
        for names in arguments + results:
            if len(set(names)) < len(names):
                raise error(f"an axis appears twice in '{' '.join(names)}'")
        return Signature(arguments, results, frozenset(dynamic))


def freeze(settings: dict[str, Any]) -> Settings:
    return tuple([(name, value, type(value)) for name, value in settings.items()])


def thaw(settings: Settings) -> dict[str, Any]:
    return {name: value for name, value, _ in settings}


def _name_arguments(body: Callable[..., Any], count: int) -> list[str]:
    parameters = inspect.signature(body).parameters.values()
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return (names + [f"arg{number}" for number in range(len(names), count)])[:count]


class Function:
    """What `jit` gives. It compiles once for each set of types, static sizes and keywords."""

    #: False if the number of its arguments or results depends on the first arguments.
    _is_declared = True

    def __init__(
        self, body: Callable[..., Any], signature: Signature, options: Options, name: str = ""
    ) -> None:
        self._body, self._signature, self._options = body, signature, check_options(options)
        self._name = name or getattr(body, "__name__", "function").strip("<>")
        self._titles = _name_arguments(body, len(signature.arguments))
        self._place: Place = user_place()
        self._program = functools.cache(self._compile)
        #: Those that tuning has replaced too, since a CUDA graph may still launch them.
        self._programs: list[Program] = []
        self._launch = functools.lru_cache(KEPT_LAUNCHES)(self._prepare)
        functools.update_wrapper(self, body, updated=())

    def __call__(
        self, *arguments: Any, out: Any = None, stream: int | None = None, **settings: Any
    ) -> Any:
        """Runs on arrays, or becomes part of the function that is being traced."""
        if arguments and type(arguments[0]) is Array:
            return self._body(*arguments, **settings)
        return call(self._launch, arguments, out, stream, freeze(settings) if settings else ())

    def trace(self, *arguments: Any, **settings: Any) -> Diagram:
        """The program for dense arguments like these, which may be `Spec`s."""
        layouts = list(map(dense_layout, arguments))
        diagram = self._trace(self._store(layouts, freeze(settings)), freeze(settings))
        diagram._find_gpu = functools.partial(self._find_gpu, library_of(arguments), layouts)
        return diagram

    def compile(self, *arguments: Any, **settings: Any) -> Program:
        return self.trace(*arguments, **settings).compile()

    def draw(self, *arguments: Any, **settings: Any) -> Drawing:
        return self.trace(*arguments, **settings).draw()

    def explain(
        self, *arguments: Any, examples: Mapping[str, Any] | None = None, **settings: Any
    ) -> Explanation:
        """The kernels that a call would launch, and their predicted cost at these sizes.

        `examples` gives values to integer arguments, such as offsets, by name.
        """
        diagram, layouts = self.trace(*arguments, **settings), list(map(dense_layout, arguments))
        sizes, dynamic = self._sizes(layouts), self._dynamic(layouts, freeze(settings))
        return diagram._explain_at({name: sizes[name] for name in dynamic}, examples or {}, {})

    def tune(
        self, *arguments: Any, candidates: int = MOST_CANDIDATES, **settings: Any
    ) -> Explanation:
        """Times the best schedules on the GPU at these sizes. Later calls use the winner."""
        diagram, layouts = self.trace(*arguments, **settings), list(map(dense_layout, arguments))
        sizes, dynamic = self._sizes(layouts), self._dynamic(layouts, freeze(settings))
        timed = diagram._tune_at({name: sizes[name] for name in dynamic}, candidates, {})
        self._launch.cache_clear()
        self._program.cache_clear()
        return timed

    def _sizes(self, layouts: Sequence[Layout]) -> dict[str, int]:
        """The size of each of the arguments' axes."""
        declared = self._signature.arguments
        if len(layouts) != len(declared):
            raise error(f"{self._name} takes {len(declared)} arrays, not {len(layouts)}")
        found: dict[str, tuple[int, str]] = {}
        for title, names, layout in zip(self._titles, declared, layouts, strict=True):
            if len(names) != len(layout.shape):
                shape = tuple(layout.shape)
                raise error(f"{title} needs the axes [{', '.join(names)}], but has shape {shape}")
            for name, size in zip(names, layout.shape, strict=True):
                first, owner = found.setdefault(name, (size, title))
                if first != size:
                    raise error(f"axis '{name}' is {first} long in {owner}, but {size} in {title}")
        return {name: size for name, (size, _) in found.items()}

    def _dynamic(self, layouts: Sequence[Layout], settings: Settings) -> frozenset[str]:
        return self._signature.dynamic

    def _store(self, layouts: Sequence[Layout], settings: Settings) -> tuple[Storage, ...]:
        self._sizes(layouts)
        dynamic = self._dynamic(layouts, settings)
        return tuple(
            storage_of(layout, [name in dynamic for name in names])
            for layout, names in zip(layouts, self._signature.arguments, strict=True)
        )

    def _find_gpu(self, library: Library, layouts: Sequence[Layout]) -> Device | None:
        try:
            return choose_gpu(library, common_gpu(layouts))
        except Error as refusal:
            raise error(str(refusal)) from None

    def _apply(self, arguments: Sequence[Node], settings: dict[str, Any]) -> list[Node]:
        """Traces the body. The results have their axes in the signature's order."""
        returned = self._body(*map(Array, arguments), **settings)
        with traced_from(self._place):
            return self._arrange(returned)

    def _types(self, examples: Sequence[Any], settings: Settings = ()) -> tuple[ArrayType, ...]:
        """Of arguments with the `shape` and `dtype` of `examples`."""
        types, dynamic = [], self._dynamic(examples, settings)
        for names, x in zip(self._signature.arguments, examples, strict=True):
            sizes = [None if a in dynamic else int(n) for a, n in zip(names, x.shape, strict=True)]
            types.append(ArrayType(tuple(map(Axis.of_argument, names, sizes)), as_dtype(x.dtype)))
        return tuple(types)

    def _infer(self, types: Sequence[ArrayType], settings: Settings = ()) -> list[Node]:
        """The results for arguments of these types."""
        return self._apply([Node(*each) for each in types], thaw(settings))

    def _arrange(self, returned: Any) -> list[Node]:
        results = returned if isinstance(returned, tuple | list) else [returned]
        declared = self._signature.results
        if len(results) != len(declared) or not all(isinstance(r, Array) for r in results):
            raise error(f"{self._name} must return {len(declared)} traced arrays, not {returned!r}")
        for result, names in zip(results, declared, strict=True):
            if sorted(result.axes) != sorted(names):
                found, wanted = format_axes(result._node.axes), ", ".join(names)
                message = f"a result has the axes {found}, but the signature says [{wanted}]"
                raise error(message, result._node.place)
        return [x.transpose(names)._node for x, names in zip(results, declared, strict=True)]

    def _mark(self, storages: Sequence[Storage]) -> Mapping[int, str]:
        """The attributes of some arguments, by their numbers."""
        return {}

    def _trace(self, storages: Sequence[Storage], settings: Settings) -> Diagram:
        arrays, buffers, sizes = [], [], []
        with traced_from(self._place):
            for title, names, storage in zip(
                self._titles, self._signature.arguments, storages, strict=True
            ):
                array, buffer, told = storage.trace(title, names)
                arrays.append(array)
                buffers.append((title, buffer))
                sizes += [(f"{title}_{axis}", size_argument(axis)) for axis in told]
        results = self._apply(arrays, thaw(settings))
        marks = self._mark(storages)
        text = print_function(self._name, buffers + sizes, results, self._place, marks)
        return Diagram(text, **self._options)

    def _compile(
        self, storages: Sequence[Storage], settings: Settings, gpu: Device | None
    ) -> Program:
        diagram = self._trace(storages, settings)
        diagram._find_gpu = lambda: gpu
        self._programs.append(program := diagram.compile())
        return program

    def _prepare(self, library: Library, layouts: Sequence[Layout], settings: Settings) -> Launch:
        storages = self._store(layouts, settings)
        program = self._program(storages, settings, self._find_gpu(library, layouts))
        bound = [storage.bind(layout) for storage, layout in zip(storages, layouts, strict=True)]
        try:
            return Launch(program, library, layouts, bound)
        except Error as refusal:
            raise error(str(refusal)) from None


def jit(signature: str, **options: Unpack[Options]) -> Callable[[Callable[..., Any]], Function]:
    """Compiles a function of named-axis arrays when it is first called.

    `signature` names the axes of each argument and result, from the outermost: "m? k, k n -> m n".
    An axis marked `?` is dynamic, so that new lengths do not recompile.
    """
    parsed = Signature.parse(signature)
    return lambda body: Function(body, parsed, options)
