"""A compiled bundle, and its launches."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from . import _core, _devices, _pending
from ._cache import write_atomically
from ._core import Device, Error
from ._dtypes import DType
from ._ir import error
from ._operands import ALIGNMENT, HOST, Layout, Library, library_of
from ._pending import Use, find_overlapped
from ._storage import Binding, is_row_major, span

#: How many sets of shapes a callable keeps launches for.
KEPT_LAUNCHES = 1024


def common_gpu(layouts: Sequence[Layout]) -> int:
    places = {layout.gpu for layout in layouts} or {HOST}
    if len(places) > 1:
        names = ["the host" if layout.gpu == HOST else f"GPU {layout.gpu}" for layout in layouts]
        raise Error(f"the arguments must be on one device, but are on {', '.join(names)}")
    return places.pop()


def choose_gpu(library: Library, gpu: int) -> Device | None:
    """The GPU that runs arrays which lie on `gpu`, or None for the simulator."""
    return library.host_gpu() if gpu == HOST else _devices.gpu(gpu)


class Launch:
    """A program at fixed sizes on one device: all of a call that does not depend on addresses."""

    def __init__(
        self,
        program: Program,
        library: Library,
        layouts: Sequence[Layout],
        bindings: Sequence[Binding],
    ) -> None:
        bundle, gpu = program._bundle, common_gpu(layouts)
        sizes = [(size, 0) for binding in bindings for size in binding.told]
        shapes = [binding.shape for binding in bindings] + sizes
        self._library, self._layouts, self._gpu = library, layouts, gpu
        self._plan = bundle.plan(shapes)
        self._device = choose_gpu(library, gpu) or _devices.simulator()
        self._executable = program._load(self._device)
        self._offsets = offsets = [binding.offset for binding in bindings]
        self._size_arguments = [0] * len(sizes)
        types = [DType[name] for name in bundle.argument_types + bundle.result_types]
        buffers = [(tuple(self._plan.shape(number)), dtype) for number, dtype in enumerate(types)]
        self._bytes = [math.prod(shape) * dtype.bytes for shape, dtype in buffers]
        self._first_result, self._results = len(shapes), buffers[len(shapes) :]
        # Arrays in host memory are copied, and only the copy is updated.
        self._written = [] if gpu == HOST else bundle.written_arguments
        self._updated = bundle.results_in_place if self._written and library.updates_itself else []
        # Of an address, only the skew bears on the workspace, and a new result has none.
        skews = [(x.skew + offset) % ALIGNMENT for x, offset in zip(layouts, offsets, strict=True)]
        self._workspace_bytes = self._plan.workspace_bytes(skews)

    def __call__(
        self,
        arguments: Sequence[Any],
        addresses: list[int],
        owners: list[object],
        out: Any,
        stream: int | None,
    ) -> Any:
        library, gpu, size = self._library, self._gpu, self._workspace_bytes
        stream = 0 if gpu == HOST else library.choose_stream(gpu, stream)
        buffers = list(map(operator.add, addresses, self._offsets)) + self._size_arguments
        if self._written:
            self._check_written(arguments, addresses, owners)
        if out is None:
            results = []
            for (shape, dtype), number in itertools.zip_longest(self._results, self._updated):
                if number is None:
                    result, address = library.empty(gpu, shape, dtype)
                else:
                    result, address = arguments[number], buffers[number]
                results.append(result)
                buffers.append(address)
        else:
            results = list(out) if isinstance(out, tuple | list) else [out]
            buffers += self._borrow_results(results, addresses, owners, stream)
            size = self._plan.workspace_bytes(buffers)
        if gpu == HOST:
            self._run_from_host(buffers)
        elif _core.Loan in map(type, owners):
            uses = self._uses(addresses + buffers[self._first_result :])
            _pending.order(uses, stream)
            try:
                self._enqueue(buffers, size, stream)
            finally:  # A call that fails may have launched some of its kernels.
                _pending.hold(self._device, stream, uses, (owners, results, self._executable))
        else:
            # PyTorch's allocator reuses memory only in the order of its stream.
            self._enqueue(buffers, size, stream)
        return results[0] if len(results) == 1 else tuple(results)

    def _enqueue(self, buffers: list[int], size: int, stream: int) -> None:
        workspace = self._library.workspace(self._gpu, size, stream) if size else (None, 0)
        try:
            self._executable.enqueue(self._plan, buffers, workspace[1], stream)
        finally:
            del workspace  # A traceback would keep it for longer than the stream may exist.

    def _uses(self, addresses: Sequence[int]) -> list[Use]:
        """For the addresses of the arguments, and then of the results that there are so far."""
        return [
            Use(at + held.start, at + held.stop, n in self._written or n >= len(self._layouts))
            for n, (at, held) in enumerate(zip(addresses, self._spans, strict=False))
        ]

    @functools.cached_property
    def _spans(self) -> list[range]:
        return [*map(span, self._layouts), *map(range, self._bytes[self._first_result :])]

    def _check_written(
        self, arguments: Sequence[Any], addresses: list[int], owners: list[object]
    ) -> None:
        for number in self._written:
            if not self._library.prepare_to_write(arguments[number], owners[number]):
                raise error(f"argument {number} is updated in place, but is read-only")
        if overlapped := find_overlapped(self._uses(addresses)):
            raise error(f"argument {overlapped[0]} is updated in place, but overlaps another")

    def _borrow_results(
        self, given: Sequence[Any], arguments: list[int], owners: list[object], stream: int
    ) -> list[int]:
        """Checks the arrays of `out`, adds their owners to `owners`, and gives their addresses."""
        if self._gpu == HOST or len(given) != len(self._results):
            raise error(f"`out` takes {len(self._results)} arrays, for a call on GPU arrays")
        starts = []
        for value, (shape, dtype) in zip(given, self._results, strict=True):
            try:
                layout, start, owner = self._library.borrow(value, stream)
            except Error as refusal:
                raise error(f"`out`: {refusal}") from None
            found = layout.dtype, layout.shape, layout.gpu
            if found != (dtype, shape, self._gpu) or not is_row_major(layout):
                raise error(f"`out` needs a dense {dtype} array of {shape} on GPU {self._gpu}")
            if not self._library.prepare_to_write(value, owner):
                raise error("an array of `out` is read-only, or lends only a copy of itself")
            starts.append(start)
            owners.append(owner)
            if find_overlapped(self._uses(arguments + starts)):
                raise error("an array of `out` overlaps an argument or another result")
        return starts

    def _run_from_host(self, hosts: list[int]) -> None:
        device, first_result = self._device, self._first_result
        memory = [device.allocate(size, f"buffer {n}") for n, size in enumerate(self._bytes)]
        addresses = [held.address for held in memory]
        copies = list(zip(hosts, addresses, self._bytes, strict=True))
        for host, address, size in copies[:first_result]:
            if size:
                device.upload(address, host, size)
        workspace = device.allocate(self._workspace_bytes, "the workspace")
        try:
            self._executable.enqueue(self._plan, addresses, workspace.address, 0)
        finally:  # Even after Ctrl-C, the memory must outlive the kernels.
            device.synchronize(0)
        for host, address, size in copies[first_result:]:
            if size:
                device.download(host, address, size)


def call(
    prepare: Callable[..., Launch],
    arguments: Sequence[Any],
    out: Any,
    stream: int | None,
    *extra: object,
) -> Any:
    """Runs what `prepare` gives for the arguments' library and layouts, and `extra`."""
    library = library_of(arguments)
    layouts, addresses, owners = [], [], []
    try:
        for argument in arguments:
            layout, address, owner = library.borrow(argument, stream)
            layouts.append(layout)
            addresses.append(address)
            owners.append(owner)
    except Error as refusal:
        raise error(str(refusal)) from None
    return prepare(library, tuple(layouts), *extra)(arguments, addresses, owners, out, stream)


class Program:
    """A compiled bundle. It takes dense arrays, with any lengths along its dynamic axes."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._bundle = _core.Bundle.parse(data)
        self._load = functools.cache(lambda device: _core.Executable.load(device, self._bundle))
        self._launch = functools.lru_cache(KEPT_LAUNCHES)(self._prepare)

    def __repr__(self) -> str:
        return f"<ncd.Program {self._bundle.name} for {self._bundle.target}>"

    @property
    def ptx(self) -> str:
        return self._bundle.ptx

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the bundle, for `ncd.load` or `ncd-run`."""
        write_atomically(Path(path), self._data)

    def __call__(self, *arguments: Any, out: Any = None, stream: int | None = None) -> Any:
        return call(self._launch, arguments, out, stream)

    def _prepare(self, library: Library, layouts: Sequence[Layout]) -> Launch:
        name, types = self._bundle.name, self._bundle.argument_types
        if len(layouts) != len(types):
            raise error(f"{name} takes {len(types)} arguments, not {len(layouts)}")
        for number, (layout, dtype) in enumerate(zip(layouts, types, strict=True)):
            if layout.dtype.name != dtype:
                raise error(f"argument {number} is of {layout.dtype}, but {name} takes {dtype}")
            if not is_row_major(layout):
                raise error(f"argument {number} is strided, but {name} was compiled for dense rows")
        try:
            return Launch(self, library, layouts, [Binding(layout.shape) for layout in layouts])
        except Error as refusal:
            raise error(str(refusal)) from None


def load(path: str | os.PathLike[str]) -> Program:
    """Reads a bundle that `Program.save` or `ncd compile` wrote."""
    try:
        return Program(Path(path).read_bytes())
    except Error as refusal:
        raise Error(f"{os.fspath(path)}: {refusal}") from None
