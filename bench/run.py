"""Checks and then times ncd beside its peers, and writes a table, a plot and the raw results.

    python3 FOLDER/run.py [-o OUTPUT] [--only 'attention-*']

FOLDER comes from build.py, and this needs only PyTorch and a driver. Whatever fails, crashes or
hangs is reported and skipped. Exits with 1 if that befell ncd, or if a case was left out.
"""

import argparse
import fnmatch
import multiprocessing
import os
import sys
import time
import traceback
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path

import report
from records import NCD, Entry, Manifest, Result


def work(
    pipe: Connection,
    folder: Path,
    device: str,
    peers: list[str],
    entries: list[Entry],
    settled: set[tuple[str, str, str]],
) -> None:
    if device == "cpu":
        os.environ["TRITON_INTERPRET"] = "1"
    started = False
    try:
        from measure import Bench

        bench = Bench(folder, device, peers, lambda kind, value: pipe.send((kind, value)))
        pipe.send(("started", bench.describe()))
        started = True
        for entry in entries:
            bench.run(entry, settled)
            pipe.send(("finished", None))
    except Exception as problem:
        if started:
            traceback.print_exc()
        pipe.send(("raised", f"{type(problem).__name__}: {problem}"))


@dataclass
class Supervisor:
    """Keeps the GPU in a process of its own, which a fault or a hung kernel makes useless."""

    folder: Path
    device: str
    peers: list[str]
    pending: list[Entry]
    deadline: float
    patience: float
    machine: str = ""
    results: dict[tuple[str, str, str], Result] = field(default_factory=dict)
    trying: Result | None = None

    def run(self) -> None:
        context = multiprocessing.get_context("spawn")
        while self.pending and time.monotonic() < self.deadline:
            receiver, sender = context.Pipe(duplex=False)
            settled = set(self.results)
            arguments = (sender, self.folder, self.device, self.peers, self.pending, settled)
            worker = context.Process(target=work, args=arguments)
            worker.start()
            sender.close()
            self.trying = None
            try:
                failure = self.listen(receiver)
                worker.join(0 if self.pending else 5)
            finally:
                worker.kill()
                worker.join()
            if failure:
                self.blame(failure)

    def listen(self, pipe: Connection) -> str | None:
        """Returns why the worker cannot go on, unless the cases or the minutes are used up."""
        while self.pending:
            left = self.deadline - time.monotonic()
            patience = self.patience if self.trying else left
            if left <= 0 or not pipe.poll(min(left, patience)):
                return None if left <= patience else f"no answer in {self.patience:g} s"
            try:
                kind, value = pipe.recv()
            except EOFError:
                return "the process crashed"
            if kind == "raised":
                return str(value)
            if kind == "started":
                self.machine = value
            elif kind == "trying":
                self.trying = value
            elif kind == "result":
                self.record(value)
            else:
                self.trying = None
                self.pending.pop(0)
        return None

    def record(self, result: Result) -> None:
        if self.results.setdefault(result.key, result) is result:
            outcome = result.failure or f"{(result.seconds or 0) * 1e6:.1f} us"
            print(f"{report.label(result)}: {outcome}", file=sys.stderr, flush=True)

    def blame(self, failure: str) -> None:
        """The next worker passes over the contender at fault, or over the case if none is."""
        if not self.trying:
            if not self.machine:
                sys.exit(f"error: cannot start on {self.device}: {failure}")
            self.trying = Result(self.pending[0].case.name, "start")
        self.trying.failure = " ".join(failure.split())[:300]
        self.record(self.trying)
        if not self.trying.work:
            self.pending.pop(0)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("-o", "--output", type=Path, default=Path("results"), help="a folder")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN", help="of cases")
    parser.add_argument("--peers", nargs="*", default=["*"], metavar="PATTERN", help="of names")
    parser.add_argument("--minutes", type=float, default=7.5, help="when to stop (default 7.5)")
    parser.add_argument("--patience", type=float, default=45, help="seconds for one contender")
    options = parser.parse_args()

    folder = Path(__file__).resolve().parent
    manifest = Manifest.read(folder)
    entries = [
        entry
        for entry in manifest.entries
        if any(fnmatch.fnmatchcase(entry.case.name, pattern) for pattern in options.only)
    ]
    if not entries:
        names = ", ".join(entry.case.name for entry in manifest.entries)
        sys.exit(f"error: --only matches none of {names}")
    options.output.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + 60 * options.minutes
    device = "cpu" if manifest.rehearsal else "cuda"
    supervisor = Supervisor(
        folder, device, options.peers, list(entries), deadline, options.patience
    )
    try:
        supervisor.run()
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
    for entry in supervisor.pending:
        supervisor.record(Result(entry.case.name, NCD, failure="the run ended before this case"))

    results = list(supervisor.results.values())
    cases = [entry.case for entry in entries]
    print(report.write(options.output, manifest, supervisor.machine, cases, results))
    timed = {result.case for result in results if result.contender == NCD and result.seconds}
    failed = any(result.failure for result in results if result.predicted_seconds is not None)
    return int(failed or len(timed) < len(entries))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
