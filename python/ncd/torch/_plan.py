"""Where a step's time goes, as text and as a page."""

from __future__ import annotations

import html
import linecache
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._cache import write_atomically

#: In place of the source line of a kernel that writes an input's new value back.
COPIES_BACK = "(copies back)"
_PASSES = "forward", "backward"
_REGIMES = {"compute": "#3b74b8", "bandwidth": "#d9822b", "overhead": "#8a8a8a"}
#: The printed form lists so many lines of the source.
_PRINTED_LINES = 15
_STYLE = """
.ncd { font: 14px system-ui, sans-serif } .ncd table { border-collapse: collapse; margin: 1em 0 }
.ncd td, .ncd th { padding: 2px 10px; text-align: left; vertical-align: top; white-space: nowrap }
.ncd .bar span { display: inline-block; height: 12px } .ncd pre { margin: 4px 0 8px }
"""


def _seconds(value: float) -> str:
    scale, unit = next((x for x in [(1, "s"), (1e-3, "ms")] if value >= x[0]), (1e-6, "µs"))
    return f"{value / scale:.3g} {unit}" if value else "-"


def _bytes(value: float) -> str:
    power = next((n for n in (3, 2, 1) if value >= 1024**n), 0)
    return f"{value / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB')[power]}"


@dataclass
class _Share:
    """Some kernels, and their time by pass and by regime."""

    kernels: list[Any] = field(default_factory=list)
    seconds: dict[str, float] = field(
        default_factory=lambda: dict.fromkeys([*_PASSES, *_REGIMES], 0)
    )

    def add(self, direction: str, kernel: Any) -> None:
        self.kernels.append(kernel)
        for key in (direction, kernel["predicted"]["regime"]):
            self.seconds[key] += kernel["predicted"]["seconds"]

    @property
    def total(self) -> float:
        return sum(self.seconds[name] for name in _PASSES)

    def cells(self, *keys: str) -> list[str]:
        return [str(len(self.kernels)), *(_seconds(self.seconds[key]) for key in keys)]


def _lay_out(rows: Sequence[Sequence[str]]) -> list[str]:
    if len(rows) < 2:
        return []
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _source(place: str) -> list[str]:
    file, _, line = place.rpartition(":")
    code = linecache.getline(file, int(line)).strip() if line.isdecimal() else ""
    return [os.path.basename(place), code if len(code) <= 70 else code[:69] + "…"]


def _table(rows: Sequence[Sequence[str]], extras: Sequence[str] = ()) -> str:
    """`extras` has one more cell for each row after the heading, in HTML."""
    if len(rows) < 2:
        return ""
    lines = []
    for number, row in enumerate(rows):
        tag = "td" if number else "th"
        cells = "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
        lines.append(f"<tr>{cells}{extras[number - 1] if number and extras else ''}</tr>")
    return "<table>\n" + "\n".join(lines) + "\n</table>"


class Plan:
    """What `explain` gives. Print it, show it in a notebook, or `save` it as a page."""

    def __init__(self, data: dict[str, Any]) -> None:
        self.data = data
        self._passes = {name: _Share() for name in _PASSES if data[name]["kernels"]}
        lines: dict[str, _Share] = {}
        for name, share in self._passes.items():
            for kernel in data[name]["kernels"]:
                share.add(name, kernel)
                lines.setdefault(next(iter(kernel["lines"]), ""), _Share()).add(name, kernel)
        self._lines = sorted(lines.items(), key=lambda item: -item[1].total)
        self._total = sum(share.total for share in lines.values())

    def _summary(self) -> list[str]:
        saved, peak = (_bytes(self.data[key]) for key in ("saved_bytes", "peak_bytes"))
        gpu = self.data["gpu"].get("name")
        return [
            f"One step takes {_seconds(self._total)} on the {gpu}, as predicted."
            if self._passes
            else "ncd has no kernel to run in this step.",
            f"Beside parameters and inputs, it saves {saved} and needs {peak} at its peak.",
        ]

    def _by_pass(self) -> list[list[str]]:
        rows = [[name, *share.cells(name, *_REGIMES)] for name, share in self._passes.items()]
        return [["pass", "kernels", "time", *_REGIMES], *rows]

    def _by_line(self) -> list[list[str]]:
        rows = [["share", "kernels", *self._passes, "mostly", "line", ""]]
        for place, share in self._lines:
            mostly = max(_REGIMES, key=share.seconds.__getitem__)
            part = f"{share.total / self._total:.1%}"
            rows.append([part, *share.cells(*self._passes), mostly, *_source(place)])
        return rows

    def _left(self) -> list[list[str]]:
        counts = Counter((x["op"], x["place"], x["reason"]) for x in self.data["fallbacks"])
        rows = [[str(count), *fallback] for fallback, count in counts.items()]
        return [["times", "left to PyTorch, and not counted", "at", "because"], *rows]

    def __repr__(self) -> str:
        by_line, rest = self._by_line(), self._lines[_PRINTED_LINES:]
        lines = _lay_out(by_line[: _PRINTED_LINES + 1])
        if rest:
            lines.append(f"and {_seconds(sum(x.total for _, x in rest))} in {len(rest)} more lines")
        sections = self._summary(), _lay_out(self._by_pass()), lines, _lay_out(self._left())
        return "\n\n".join("\n".join(section) for section in sections if section)

    def _details(self, share: _Share) -> str:
        """A bar, and the derivations of the different kernels."""
        widest = self._lines[0][1].total
        bar = "".join(
            f'<span title="{name}" style="background: {colour}; '
            f'width: {200 * share.seconds[name] / widest:.1f}px"></span>'
            for name, colour in _REGIMES.items()
        )
        kinds = Counter(
            "\n".join([f"{_seconds(x['seconds'])}, limited by {x['bottleneck']}", *derivation])
            for x, derivation in ((k["predicted"], k["derivation"]) for k in share.kernels)
        )
        texts = "".join(f"<pre>{n} × {html.escape(text)}</pre>" for text, n in kinds.items())
        return f'<td class="bar"><details><summary>{bar}</summary>{texts}</details></td>'

    def _repr_html_(self) -> str:
        legend = " ".join(f'<b style="color: {c}">■</b> {name}' for name, c in _REGIMES.items())
        parts = [
            f"<style>{_STYLE}</style>",
            f"<p>{html.escape(' '.join(self._summary()))}</p>",
            _table(self._by_pass()),
            f"<p>{legend}. A bar opens to show its kernels.</p>",
            _table(self._by_line(), [self._details(share) for _, share in self._lines]),
            _table(self._left()),
        ]
        return '<div class="ncd">\n' + "\n".join(parts) + "\n</div>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a page that needs no other file."""
        head = '<!DOCTYPE html>\n<meta charset="utf-8">\n<title>A step under ncd</title>\n'
        write_atomically(Path(path), f"{head}{self._repr_html_()}\n".encode())
