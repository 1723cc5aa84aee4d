"""Finds where a sequence of ops repeats itself, as a model's layers do."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import fx

from ._tensor import summary, tensors_of, typical_bytes, value_of

#: Fewer ops than this are derived in less time than it is worth to cut them off.
_SHORTEST = 32


def _token(node: fx.Node) -> Any:
    arguments = fx.map_arg((node.args, node.kwargs), lambda _: "%")
    return node.target, repr(arguments), summary(value_of(node))


class _Sequence:
    def __init__(
        self,
        nodes: Sequence[fx.Node],
        weights: Sequence[int],
        sizes: Sequence[int],
        ends: Sequence[int],
    ) -> None:
        numbers: dict[Any, int] = {}
        self._tokens = np.array([numbers.setdefault(_token(n), len(numbers)) for n in nodes])
        self._weight_before = [0, *itertools.accumulate(weights)]
        self._made = [sum(map(typical_bytes, tensors_of(node))) for node in nodes]
        changes = [0] * (len(nodes) + 1)
        for place, (size, end) in enumerate(zip(sizes, ends, strict=True)):
            changes[place + 1] += size
            changes[end + 1] -= size
        #: The bytes that a cut before each op would store.
        self._crossing = list(itertools.accumulate(changes))

    def _weight(self, start: int, stop: int) -> int:
        return self._weight_before[stop] - self._weight_before[start]

    def _periods(self, start: int, stop: int) -> list[int]:
        """The distances between an op and the next one like it."""
        seen: dict[int, int] = {}
        found = set()
        for place, token in enumerate(self._tokens[start:stop].tolist()):
            found.add(place - seen.get(token, place))
            seen[token] = place
        return sorted(period for period in found if 0 < 2 * period <= stop - start)

    def _longest_run(self, start: int, stop: int, period: int) -> tuple[int, int]:
        tokens = self._tokens[start:stop]
        breaks = np.flatnonzero(np.r_[True, tokens[:-period] != tokens[period:], True])
        longest = int(np.diff(breaks).argmax())
        return start + int(breaks[longest]), start + int(breaks[longest + 1]) - 1 + period

    def _cuts_of(self, start: int, stop: int, period: int) -> range:
        """Around two or more copies, where the least crosses from one to the next."""
        period *= -(-_SHORTEST // max(self._weight(start, start + period), 1))
        if stop - start < 2 * period:
            return range(0)
        crossing = self._crossing[start + period : start + 2 * period]
        shift = min(range(min(period, stop - start - 2 * period + 1)), key=crossing.__getitem__)
        made = sum(self._made[start : start + period])
        if crossing[shift] > min(2 * min(crossing), made / 2):
            return range(0)
        cuts = range(start + shift, stop + 1, period)
        # The first and the last cut meet other ops, where more may cross.
        narrow = [cut for cut in cuts if self._crossing[cut] <= 4 * max(crossing[shift], made / 8)]
        return cuts if len(narrow) == len(cuts) else range(0)

    def cut(self, start: int, stop: int) -> list[int]:
        if self._weight(start, stop) < 2 * _SHORTEST:
            return []
        choices = [
            self._cuts_of(*self._longest_run(start, stop, period), period)
            for period in self._periods(start, stop)
        ]
        # All copies but the first are then free.
        best = max(filter(None, choices), key=lambda x: self._weight(x[1], x[-1]), default=None)
        return [*self.cut(start, best[0]), *best, *self.cut(best[-1], stop)] if best else []


def cut_at_repeats(
    nodes: Sequence[fx.Node], weights: Sequence[int], sizes: Sequence[int], ends: Sequence[int]
) -> list[int]:
    """The places between equal runs of ops.

    An op stands for `weights` ops, and its result takes `sizes` bytes until the op at `ends`.
    """
    cuts = _Sequence(nodes, weights, sizes, ends).cut(0, len(nodes))
    return sorted(set(cuts) - {0, len(nodes)})
