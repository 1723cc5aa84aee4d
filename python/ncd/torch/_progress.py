"""Says on a terminal which part is being compiled."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ._part import Part
from ._partition import Partition


def _is_watched() -> bool:
    return bool(sys.stderr and sys.stderr.isatty())


def _show(text: str) -> None:
    if _is_watched():
        print(f"\r{text}\x1b[K", end="", file=sys.stderr, flush=True)


@contextmanager
def working_on(partition: Partition, part: Part, verb: str) -> Iterator[None]:
    parts = list(partition.parts.values())
    text = f"ncd: {verb} {partition.report.name}, part {parts.index(part) + 1} of {len(parts)}"
    _show(text)
    try:
        yield
    finally:
        _show("")


def announced(partition: Partition) -> Callable[[Part], Callable[..., Any]]:
    """A part is compiled when it first runs, for the layouts that it then meets."""

    @functools.cache
    def runner(part: Part) -> Callable[..., Any]:
        is_new = True

        def run(*arguments: Any) -> Any:
            nonlocal is_new
            if not is_new:
                return part.run(*arguments)
            is_new = False
            with working_on(partition, part, "compiling"):
                return part.run(*arguments)

        return run if _is_watched() else part.run

    return runner
