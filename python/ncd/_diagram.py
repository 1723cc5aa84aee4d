"""A program before it is compiled."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, TypedDict

from typing_extensions import Unpack

from . import _cache, _core, _devices
from ._cache import cached, write_atomically
from ._core import Device, Error
from ._ir import error, without_places
from ._program import Program
from ._tools import find_libdevice


class Options(TypedDict, total=False):
    """The options of the `ncd` tool."""

    target: str
    gpu: str
    sms: int
    #: Such as {"q": 128, "warps": 8}.
    pins: Mapping[str, int]
    #: The sizes to plan dynamic axes for; any size still runs.
    sizes: Mapping[str, int]
    #: The `data` of an Explanation, or the output of `ncd tune`.
    schedule: Mapping[str, Any]
    #: Whether to time the best schedules on the GPU, if there is one and the cache has no winner.
    tune: bool


#: The schedules that the search ranks for each kernel.
MOST_CANDIDATES = 5


def check_options(options: Options) -> Options:
    if unknown := sorted(options.keys() - Options.__annotations__.keys()):
        known = ", ".join(Options.__annotations__)
        raise TypeError(f"unknown option '{unknown[0]}'; the options are {known}")
    return options


_Flat = tuple[str, str, int, list[str], list[tuple[str, int]], str, _core.Card | None]


def _flatten(options: Options, find_gpu: Callable[[], Device | None]) -> _Flat:
    # Opening a GPU takes time and memory, and one that is named would win anyway.
    tuned_for = options.get("schedule", {}).get("tuned_for", {})
    device = None if options.get("gpu") else find_gpu()
    return (
        options.get("target", ""),
        os.fspath(options.get("gpu", "")),
        options.get("sms", 0),
        [f"{name}={value}" for name, value in options.get("pins", {}).items()],
        sorted({**options.get("sizes", {}), **tuned_for}.items()),
        json.dumps(options["schedule"]) if "schedule" in options else "",
        device.card if device else None,
    )


def outputs_of(outcome: tuple[list[str] | None, str]) -> list[str]:
    """Raises the compiler's errors, and passes its warnings on."""
    outputs, diagnostics = outcome
    if outputs is None:
        raise Error(diagnostics.rstrip())
    if diagnostics:
        warnings.warn(diagnostics.rstrip(), stacklevel=3)
    return outputs


def _list_integers(name: str, array: Any) -> list[int]:
    """The elements of an array or of nested lists, in row-major order."""
    values = array.tolist() if hasattr(array, "tolist") else array
    if isinstance(values, int) and -(2**63) <= values < 2**63:
        return [int(values)]
    if not isinstance(values, Sequence) or isinstance(values, str):
        raise error(f"the example of '{name}' must hold integers, not {values!r}")
    return [number for part in values for number in _list_integers(name, part)]


class Explanation:
    """What `ncd explain` prints; `data` is what it gives with `--json`."""

    def __init__(self, text: str, data: dict[str, Any]) -> None:
        self._text, self.data = text, data

    def __repr__(self) -> str:
        return self._text


class Drawing:
    """A picture, which a notebook shows inline."""

    def __init__(self, svg: str) -> None:
        self.svg = svg

    def _repr_svg_(self) -> str:
        return self.svg

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomically(Path(path), self.svg.encode())


class Diagram:
    """A program in `diagram` or linalg, as text or bytecode, with the options to compile it."""

    #: What this process has tuned, in case the cache cannot keep it.
    _winners: ClassVar[dict[str, bytes]] = {}

    def __init__(self, text: str | bytes, **options: Unpack[Options]) -> None:
        if isinstance(text, bytes):
            text = outputs_of(_core.convert_bytecode(text))[0]
        self._text, self._options = text, check_options(options)
        #: Gives the GPU that would run it, or None for the simulator.
        self._find_gpu: Callable[[], Device | None] = _devices.gpu_for_host_arrays

    def __str__(self) -> str:
        return self._text

    def _key(self, flat: _Flat) -> str:
        description = Path(flat[1]).read_bytes() if os.path.isfile(flat[1]) else b""
        return f"{flat} {description!r} {without_places(self._text)}"

    def _flatten(self, options: Options) -> _Flat:
        return _flatten({**self._options, **check_options(options)}, self._find_gpu)

    def _tuned_key(self, flat: _Flat) -> str:
        return f"tuned {self._key(flat)}"

    def _with(self, options: Options) -> tuple[_Flat, bool]:
        """The options, with the winner of a tuning under them, and whether there is one."""
        key = self._tuned_key(flat := self._flatten(options))
        if winner := self._winners.get(key) or _cache.find(key):
            return self._flatten({**options, **json.loads(winner)}), True
        return flat, False

    def compile(self, **options: Unpack[Options]) -> Program:
        """Compiles, unless the disk cache has the result."""
        flat, is_tuned = self._with(options)
        if options.get("tune", self._options.get("tune")) and not is_tuned and self._find_gpu():
            self.tune(**options)
            flat, _ = self._with(options)

        def build() -> bytes:
            find_libdevice()
            return outputs_of(_core.compile(self._text, _core.Options(*flat)))[0].encode()

        return Program(cached(self._key(flat), build))

    def tune(self, *, candidates: int = MOST_CANDIDATES, **options: Unpack[Options]) -> Explanation:
        """Times each kernel's best schedules on the GPU, and keeps the winner in the cache.

        What it gives prints the times, and its `data` is a `schedule`.
        """
        return self._tune_at({}, candidates, options)

    def _tune_at(self, sizes: Mapping[str, int], candidates: int, options: Options) -> Explanation:
        if not isinstance(candidates, int) or not 1 <= candidates <= MOST_CANDIDATES:
            raise error(f"`candidates` must be from 1 to {MOST_CANDIDATES}, not {candidates!r}")
        if (device := self._find_gpu()) is None:
            raise error("tuning needs a GPU, and this program would run on the simulator")
        find_libdevice()
        sizes = {**options.get("sizes", self._options.get("sizes", {})), **sizes}
        flat = _core.Options(*self._flatten({**options, "sizes": sizes}))
        log, text = outputs_of(_core.tune(self._text, flat, device, candidates))
        # The cuts, and so the kernels that a schedule names, depend on the sizes.
        data = {**json.loads(text), "tuned_for": sizes}
        key = self._tuned_key(self._flatten(options))
        self._winners[key] = _cache.store(key, json.dumps({"schedule": data}).encode)
        return Explanation(log, data)

    def explain(
        self, *, examples: Mapping[str, Any] | None = None, **options: Unpack[Options]
    ) -> Explanation:
        """The kernels that are derived, and their predicted cost.

        `examples` gives values to integer arguments, such as offsets, by name.
        """
        return self._explain_at({}, examples or {}, options)

    def _explain_at(
        self, sizes: Mapping[str, int], examples: Mapping[str, Any], options: Options
    ) -> Explanation:
        given = [(name, _list_integers(name, array)) for name, array in examples.items()]
        flat = _core.Options(*self._with(options)[0])
        text, data = outputs_of(_core.explain(self._text, flat, sorted(sizes.items()), given))
        return Explanation(text, json.loads(data))

    def draw(
        self, *, scheduled: bool = False, open: bool = False, **options: Unpack[Options]
    ) -> Drawing:
        """The math, or with `scheduled` its kernels. `open` draws sub-diagrams in place."""
        flat = _core.Options(*self._with(options)[0])
        return Drawing(outputs_of(_core.draw(self._text, flat, scheduled, open))[0])
