"""Checks pictures as a browser sets them: geometry.py A.svg B.html ...

Prints each picture's faults, and how many times its wires cross.
"""

import pathlib
import re
import sys
import xml.etree.ElementTree as ET

import numpy as np
from browser import evaluate

MEASURE = """
  return [...document.querySelectorAll('svg')].map(svg => {
    const all = (selector, f) => [...svg.querySelectorAll(selector)].map(e => {
      const m = e.getCTM(), b = e.getBBox();
      return {box: [b.x + m.e, b.y + m.f, b.x + b.width + m.e, b.y + b.height + m.f],
              shift: [m.e, m.f], ...f(e)};
    });
    return {
      size: [svg.width.baseVal.value, svg.height.baseVal.value],
      texts: all('text', e => ({text: e.textContent, size: +e.getAttribute('font-size'),
                                baseline: +e.getAttribute('y')})),
      wires: all('.wire', e => ({d: e.getAttribute('d'),
                                 loop: !!e.parentNode.querySelector(':scope > title ~ .glyph')})),
      dashes: all('.tuple, .roof', e => ({d: e.getAttribute('d')})),
      glyphs: all('.glyph', e => ({})),
      frames: all('.frame, .mark, .bar', e => ({})),
    };
  });
"""


def trace(path):
    """The path as a line through points."""
    points = []
    t = np.linspace(0, 1, 14)[1:, None]
    for command, numbers in re.findall(r"([MLC])([^MLC]*)", path["d"]):
        given = np.array(numbers.split(), float).reshape(-1, 2)
        if command == "C":
            a, b, c, d = points[-1], *given
            given = (1 - t) ** 3 * a + 3 * (1 - t) ** 2 * t * b + 3 * (1 - t) * t**2 * c + t**3 * d
        elif command == "L" and np.all(given[0] != points[-1]):
            # A slanted line fills little of its box.
            given = np.linspace(points[-1], given[0], 200)[1:]
        points.extend(given)
    return np.array(points) + path["shift"]


def ink(text):
    """A text's box, without the room that a font leaves above and below."""
    left, _, right, _ = text["box"]
    baseline = text["baseline"] + text["shift"][1]
    return [left, baseline - 0.7 * text["size"], right, baseline + 0.25 * text["size"]]


def overlap(boxes, box):
    boxes = np.reshape(boxes, (-1, 4))
    return np.all((boxes[:, :2] < box[2:]) & (boxes[:, 2:] > box[:2]), axis=1)


def inside(point, box, slack=0.2):
    return np.all((point >= np.array(box[:2]) - slack) & (point <= np.array(box[2:]) + slack))


class Lines:
    def __init__(self, paths):
        self.traces = [trace(path) for path in paths]
        pieces = [np.hstack([line[:-1], line[1:]]) for line in self.traces]
        self.pieces = np.vstack([np.zeros((0, 4)), *pieces])
        self.owners = np.repeat(np.arange(len(pieces)), [len(each) for each in pieces])
        starts, ends = self.pieces[:, :2], self.pieces[:, 2:]
        self.boxes = np.hstack([np.minimum(starts, ends), np.maximum(starts, ends)])

    def meeting(self, box):
        return set(self.owners[overlap(self.boxes, box)])

    def crossings(self, others):
        """Pairs of lines that cross away from their ends."""

        def side(piece, point):
            along, to = piece[..., 2:] - piece[..., :2], point - piece[..., :2]
            return np.sign(np.round(along[..., 0] * to[..., 1] - along[..., 1] * to[..., 0], 6))

        pairs = set()
        for index, line in enumerate(self.traces):
            near = overlap(others.boxes, [*line.min(axis=0) - 1, *line.max(axis=0) + 1])
            a, b = np.hstack([line[:-1], line[1:]])[:, None], others.pieces[near][None]
            cross = (side(a, b[..., :2]) * side(a, b[..., 2:]) < 0) & (
                side(b, a[..., :2]) * side(b, a[..., 2:]) < 0
            )
            for other in set(others.owners[near][cross.any(axis=0)]):
                ends = others.traces[other][[0, -1]]
                if np.abs(ends[:, None] - line[[0, -1]]).sum(axis=2).min() > 0.5:
                    pairs.add((index, other))
        return pairs


def find_faults(picture, wires):
    dashes = Lines(picture["dashes"])
    boxes = np.array([ink(text) for text in picture["texts"]])
    glyphs = [glyph["box"] for glyph in picture["glyphs"]]
    outlines = np.reshape(glyphs + [frame["box"] for frame in picture["frames"]], (-1, 4))
    for text, box in zip(picture["texts"], boxes, strict=True):
        name = f"the text {text['text']!r} at {box[0]:.0f}, {box[3]:.0f}"
        if overlap(boxes, box).sum() > 1:
            yield f"{name} meets another"
        if wires.meeting(box) or dashes.meeting(box):
            yield f"{name} meets a line"
        if not all(inside(corner, [0, 0, *picture["size"]]) for corner in (box[:2], box[2:])):
            yield f"{name} leaves the picture"
        for index in np.flatnonzero(overlap(outlines, box)):
            if not (inside(box[:2], outlines[index]) and inside(box[2:], outlines[index])):
                yield f"{name} crosses the edge of a shape"
    for box in glyphs:
        name = f"the glyph at {box[0]:.0f}, {box[1]:.0f}"
        if overlap(glyphs, box).sum() > 1:
            yield f"{name} meets another"
        if dashes.meeting(box):
            yield f"{name} meets a dashed line"
        for index in wires.meeting(box):
            ends = wires.traces[index][[0, -1]]
            if not picture["wires"][index]["loop"] and not any(inside(end, box) for end in ends):
                yield f"a wire runs through {name}"
    if count := len(dashes.crossings(wires)):
        yield f"wires cross dashed lines {count} times"


def main():
    names, page = [], ""
    for path in map(pathlib.Path, sys.argv[1:]):
        for source in re.findall(r"<svg.*?</svg>", path.read_text(encoding="utf-8"), re.DOTALL):
            ET.fromstring(source)
            names.append(path.stem)
            page += f"<div>{source}</div>"
    pictures = evaluate('<!DOCTYPE html><meta charset="utf-8">' + page, MEASURE)
    failed = False
    for name, picture in zip(names, pictures, strict=True):
        picture["wires"] = [
            {**path, "d": "M" + part}
            for path in picture["wires"]
            for part in path["d"].split("M")[1:]
        ]
        wires = Lines(picture["wires"])
        for fault in find_faults(picture, wires):
            print(f"{name}: {fault}")
            failed = True
        width, height = picture["size"]
        crossings = len(wires.crossings(wires)) // 2
        print(f"{name}: {crossings} crossings, {width:.0f} by {height:.0f}")
    return failed


if __name__ == "__main__":
    sys.exit(main())
