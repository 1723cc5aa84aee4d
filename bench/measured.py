"""Compares the cost model with the H100's times in docs/benchmarks.md. Needs no GPU.

    python3 bench/measured.py [--build build]

It exits with 1 if a ratio of measured to predicted time, or their median, is outside its limits.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
from pathlib import Path

from cases import Case, list_cases

ROOT = Path(__file__).resolve().parents[1]
# The words that stand before a case's rate, outside the table of attention.
LABELS = {
    "attention-fp8-d128-8k": "Attention with fp8 scores, d = 128 |",
    "backward-d128-8k": "Backward, d = 128 |",
    "backward-causal-d128-8k": "Backward, d = 128, causal |",
    "matmul-4k": "Matmul, 4096³ |",
    "matmul-8k": "Matmul, 8192³ |",
    "matmul-fp8-8k": "Matmul, 8192³, fp8 |",
    "convolution": "Convolution |",
    "softmax": "Softmax |",
    "layer-norm": "Layer norm |",
    "rms-norm": "RMS norm |",
    "decode-b32-8k": "Decoding, 32 caches of 8k |",
    "decode-b1-64k": "Decoding, one cache of 64k |",
    "attention-window-d128-8k": "window",
    "attention-alibi-d128-8k": "ALiBi",
    "attention-softcap-d128-8k": "soft cap",
    "attention-bias-d128-8k": "bias",
}
# These have since lost work or waits, so their old times only bound today's.
REWRITTEN = ("backward", "convolution", "softcap")
LIMITS, HOPEFUL_LIMITS, REWRITTEN_LIMITS, MEDIAN_LIMITS = (
    (0.8, 1.25),
    (0.8, 1.5),
    (1, 1.7),
    (0.95, 1.1),
)


def read_rates() -> dict[str, float]:
    """In TFLOP/s, or in TB/s for the cases that memory bounds."""
    page = (ROOT / "docs/benchmarks.md").read_text(encoding="utf-8")
    text = page.split("\n## Measured\n")[1].split("\n## ")[0]
    rates = {}
    for width, causal, cells in re.findall(r"^\| d = (\d+)(, causal)? (.*)", text, re.MULTILINE):
        for length, rate in zip((1, 4, 8), re.findall(r"(\d+) /", cells), strict=True):
            rates[f"attention-{'causal-' * bool(causal)}d{width}-{length}k"] = float(rate)
    for name, label in LABELS.items():
        (rate,) = re.findall(rf"{re.escape(label)} (?:\w[^|/\n]*\| )?(\d+(?:\.\d+)?)", text)
        rates[name] = float(rate)
    return rates


def count_work(case: Case) -> float:
    """FLOPs, or the bytes of the large arrays in f16."""
    size = case.sizes
    if not case.memory_bound:
        return case.flops()
    if case.kind == "rowwise":
        return 4.0 * size["m"] * size["n"]
    return 2.0 * size["h"] * (size["q"] + size["x"]) * (size["d"] + size["e"])


def predict(tools: Path, case: Case) -> float:
    def call(text: str, tool: str, *arguments: str) -> str:
        command = [str(tools / tool), *arguments]
        return subprocess.check_output(command, input=text, encoding="utf-8")

    text = case.write()
    if case.backward:
        text = call(text, "ncd-opt", "--diagram-reverse=split keep=backward")
    return float(json.loads(call(text, "ncd", "explain", "-", "--gpu=h100", "--json"))["seconds"])


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--build", type=Path, default=Path("build"), help="with bin/")
    tools = parser.parse_args().build / "bin"
    cases = {case.name: case for case in list_cases()}
    ratios, outside = [], []

    def report(line: str, ratio: float, limits: tuple[float, float]) -> None:
        print(f"{line} {ratio:.2f} ({limits[0]} to {limits[1]})")
        if not limits[0] <= ratio <= limits[1]:
            outside.append(line.split()[0])

    for name, rate in read_rates().items():
        measured, predicted = count_work(cases[name]) / rate / 1e12, predict(tools, cases[name])
        limits = HOPEFUL_LIMITS if "d64" in name else LIMITS
        if any(word in name for word in REWRITTEN):
            limits = REWRITTEN_LIMITS
        else:
            ratios.append(measured / predicted)
        line = f"{name:26} measured {measured * 1e6:5.0f} us, predicted {predicted * 1e6:5.0f} us:"
        report(line, measured / predicted, limits)
    report(f"median of {len(ratios)}:", statistics.median(ratios), MEDIAN_LIMITS)
    if outside:
        print(f"error: outside the limits: {', '.join(outside)}", file=sys.stderr)
    return int(bool(outside))


if __name__ == "__main__":
    sys.exit(main())
