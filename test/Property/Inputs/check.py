"""Compares every form of seeded random programs with their values in NumPy.

    check.py FIRST COUNT [--forms import,tiles,simulator,gradient] [--keep DIR]

The tools must be on the PATH. With --keep, each failure is cut down to its
first wrong array, and left in DIR with its inputs and the failing command.
"""

import argparse
import random
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from builder import MANTISSA_BITS
from generate import generate

FORMS = ["import", "tiles", "simulator", "gradient"]


class Mismatch(Exception):
    pass


class Trial:
    def __init__(self, seed, program, results, folder):
        self.program, self.results, self.folder = program, results, folder
        self.random, self.command = random.Random(seed), []
        (folder / "math.mlir").write_text(program.text(results))
        self.files = [f"--output=out{number}.npy" for number in range(len(results))]
        for number, array in enumerate(program.inputs):
            np.save(folder / f"in{number}.npy", array.data[0])
            self.files.append(f"--input=in{number}.npy")
        self.scheduled = False

    def run(self, *command, may_refuse=False):
        self.command = command
        try:
            done = subprocess.run(
                command, cwd=self.folder, capture_output=True, text=True, timeout=120
            )
        except subprocess.TimeoutExpired:
            raise Mismatch("timed out") from None
        if done.returncode not in ((0, 1) if may_refuse else (0,)):
            raise Mismatch(f"exit {done.returncode}: {done.stderr[:400]}")
        return done.returncode == 0

    def compare(self, relative, rounding):
        """Allows `relative` of the largest value, and `rounding` times the unfused error."""
        for number, array in enumerate(self.results):
            got, (exact, written) = np.load(self.folder / f"out{number}.npy"), array.data
            if got.shape != exact.shape:
                raise Mismatch(f"result {number} has shape {got.shape}, not {exact.shape}")
            finite = np.isfinite(exact)
            limit = relative * np.abs(exact[finite]).max(initial=1)
            limit += rounding * np.abs(written[finite] - exact[finite]).max(initial=0)
            wrong = ~np.isclose(got, exact, rtol=0, atol=limit, equal_nan=True)
            if wrong.any():
                at = tuple(np.argwhere(wrong)[0].tolist())
                raise Mismatch(
                    f"result {number} is wrong in {wrong.sum()} of {wrong.size} places; "
                    f"at {at} it is {got[at]:.7g}, not {exact[at]:.7g}"
                )

    def pin(self, match):
        name = match[1]
        values = (
            [1, 2, 3, 5] if name == "splits" else [16, 32, 48, 64, 128, self.random.randint(2, 40)]
        )
        return f"{name} = {self.random.choice(values)}" if self.random.random() < 0.7 else match[0]

    def schedule(self):
        """Binds random sizes where the search accepts them, and its own otherwise."""
        if self.scheduled:
            return
        target, sms = self.random.choice(["sm_80", "sm_90a"]), self.random.choice([1, 2, 108])
        fuse = f"--diagram-fuse=target={target} sms={sms}"
        self.run(
            "ncd-opt", "math.mlir", fuse, "--diagram-tile", "--diagram-stream", "-o", "open.mlir"
        )
        text = (self.folder / "open.mlir").read_text()
        (self.folder / "pinned.mlir").write_text(
            re.sub(r"\b([gs]_\w+|splits) = \?", self.pin, text)
        )
        search = ["--diagram-search", "-o", "bound.mlir"]
        if self.random.random() < 0.3 or not self.run(
            "ncd-opt", "pinned.mlir", *search, may_refuse=True
        ):
            self.run("ncd-opt", "open.mlir", *search)
        self.scheduled = True

    def check_import(self):
        passes = [
            "--diagram-decompose",
            "--convert-diagram-to-linalg",
            "--convert-linalg-to-diagram",
        ]
        self.run("ncd-opt", "math.mlir", *passes, "-o", "imported.mlir")
        self.run("ncd-reference", "imported.mlir", "--exact", *self.files)
        self.compare(1e-10, 0)

    def check_tiles(self):
        self.schedule()
        self.run("ncd-reference", "bound.mlir", "--exact", *self.files)
        # Derived constants, such as log2 e, are rounded to f32.
        self.compare(1e-5, 1)

    def check_simulator(self):
        self.schedule()
        self.run("ncd", "run", "bound.mlir", "--device=sim", *self.files)
        self.compare(max(2.0 ** (2 - MANTISSA_BITS[self.program.coarsest]), 2e-5), 4)

    def check_gradient(self):
        if not all(np.isfinite(array.data).all() for array in self.results):
            return
        reverse = self.random.choice(["--diagram-reverse", "--diagram-reverse=split"])
        self.run("ncd-opt", "math.mlir", reverse, "--diagram-decompose", "-o", "reversed.mlir")
        inputs = [file for file in self.files if file.startswith("--input")]
        # Narrow floats are often equal, and a maximum has no derivative at a tie.
        options = ["--gradient=reversed.mlir", "--jitter=1e-2", "--tolerance=1e-3"]
        self.run("ncd-reference", "math.mlir", *options, *inputs)


def find_mismatch(seed, program, results, forms, keep=None):
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(seed, program, results, Path(folder))
        for form in forms:
            try:
                getattr(trial, f"check_{form}")()
            except Mismatch as mismatch:
                if keep:
                    (trial.folder / "command").write_text(" ".join(trial.command) + "\n")
                    shutil.rmtree(keep, ignore_errors=True)
                    shutil.copytree(folder, keep)
                return form, f"{trial.command[0]}: {mismatch}"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--forms", type=lambda text: text.split(","), default=FORMS)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    failures = 0
    for seed in range(options.first, options.first + options.count):
        program, results = generate(seed)
        keep = options.keep and options.keep / str(seed)
        found = find_mismatch(seed, program, results, options.forms, keep)
        if not found:
            continue
        failures += 1
        for array in program.pool[1:] if keep else []:
            if smaller := find_mismatch(seed, program, [array], found[:1], keep):
                found = smaller
                break
        print(f"seed {seed}, {found[0]}: {found[1].strip()}", flush=True)
    print(f"{options.count - failures} of {options.count} programs agree")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
