"""Calls on DLPack arrays whose kernels have not finished.

A lender may reuse its memory as soon as the loan ends, and knows nothing of the stream that ncd
was given. So a call holds what it uses until its kernels are done, and later work waits for it.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from ._core import Device, Error, Event

#: Beyond either, a call waits for the oldest: temporaries that are held could fill the GPU.
MOST_CALLS, MOST_BYTES = 256, 1 << 30
#: So many are let be whatever they hold, so that the GPU always has work.
_LEAST_CALLS = 2
_SWEEP_SECONDS = 0.005

T = TypeVar("T")


class Use(NamedTuple):
    """The addresses that an array spans."""

    start: int
    stop: int
    written: bool

    def conflicts(self, other: Use) -> bool:
        overlaps = max(self.start, other.start) < min(self.stop, other.stop)
        return overlaps and (self.written or other.written)


def find_overlapped(uses: Sequence[Use]) -> list[int]:
    """The numbers of the written arrays that share an address with any other."""
    spans = sorted((*use, number) for number, use in enumerate(uses) if use.start < use.stop)
    found, reach = [], 0
    for place, (start, stop, written, number) in enumerate(spans, 1):
        if written and (start < reach or (place < len(spans) and spans[place][0] < stop)):
            found.append(number)
        reach = max(reach, stop)
    return sorted(found)


class _Call(NamedTuple):
    #: The stream, with the thread, since one handle names every thread's own default stream.
    queue: tuple[Device, int, int]
    uses: Sequence[Use]
    size: int
    held: object


#: From the oldest. Threads share it without a lock, so loops go over copies.
_calls: dict[Event, _Call] = {}
_sweeping = threading.Lock()


def order(uses: Sequence[Use], stream: int) -> None:
    """Makes `stream` wait for the calls that write what `uses` touch, or read what they write."""
    seen = set()
    for event, call in reversed(_calls.copy().items()):
        if call.queue not in seen and any(a.conflicts(b) for a in uses for b in call.uses):
            seen.add(call.queue)
            event.precede(stream)


def hold(device: Device, stream: int, uses: Sequence[Use], held: object) -> None:
    """Keeps `held` alive until the work that is now on `stream` is done."""
    event = device.record(stream)
    if event is None:
        return  # A graph is being captured. As in any graph, its arrays are the caller's to keep.
    size = sum(use.stop - use.start for use in uses)
    _calls[event] = _Call((device, stream, threading.get_ident()), uses, size, held)
    _start_sweeper()
    if _is_full():
        sweep()
    while _is_full():
        _finish(list(_calls)[:1])


def with_room(allocate: Callable[[], T]) -> T:
    """Tries again once the calls are done, as they may hold arrays that the caller has dropped."""
    try:
        return allocate()
    except Error:
        _finish(list(_calls))
        return allocate()


def sweep() -> None:
    """Lets go of what the finished calls hold."""
    for event in list(_calls):
        # After a fault nothing runs, and the caller hears of it from the next call.
        with contextlib.suppress(Error):
            if not event.has_passed():
                continue
        _calls.pop(event, None)


def _finish(events: Sequence[Event]) -> None:
    for event in events:
        event.wait()
        _calls.pop(event, None)


def _is_full() -> bool:
    sizes = [call.size for call in _calls.copy().values()]
    return len(sizes) > MOST_CALLS or (len(sizes) > _LEAST_CALLS and sum(sizes) > MOST_BYTES)


def _start_sweeper() -> None:
    """Without it, the arrays of the last call would be held for ever."""
    if _calls and threading.main_thread().is_alive() and _sweeping.acquire(blocking=False):
        try:
            threading.Thread(target=_sweep_until_empty, name="ncd sweeper").start()
        except RuntimeError:
            _sweeping.release()  # No thread is to be had now; the next call tries again.


def _sweep_until_empty() -> None:
    while _calls and threading.main_thread().is_alive():
        time.sleep(_SWEEP_SECONDS)
        sweep()
    _sweeping.release()
    _start_sweeper()  # For a call that came just before the release.
