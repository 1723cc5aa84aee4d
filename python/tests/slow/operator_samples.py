"""Runs PyTorch's own operator samples (OpInfo) through torch.compile, against eager mode.

    operator_samples.py LOG [PATTERN...] [--rounds N] [--again]

A round takes one sample of every operator. Each outcome is appended to LOG, and a later run skips
the cases that are there. A pattern matches names such as "nn.functional.gelu/float16/1".
"""

import argparse
import fnmatch
import gc
import json
import logging
import multiprocessing
import random
import signal
import sys
import time
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import torch
from torch._inductor import config as inductor_config
from torch.testing import assert_close
from torch.testing._internal import common_methods_invocations
from torch.utils._pytree import tree_leaves, tree_map_only

import ncd.torch

#: What each round varies. Later rounds repeat these with other samples.
ROUNDS = "float32 float16 int64 transposed dynamic bool bfloat16 float64 copied".split()
FAILURES = ("wrong", "crashed")
CPU_SECONDS = 120
OPERATORS = {op.full_name: op for op in common_methods_invocations.op_db}
#: Their results are whatever the memory held.
UNDEFINED = "empty empty_like empty_permuted empty_strided new_empty new_empty_strided".split()

# Dynamo cannot trace this wrapper of random operators, and `evaluate` sets the seed anyway.
common_methods_invocations.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)


def dtype_of(variant):
    return getattr(torch, variant, torch.float32)


def cases(rounds):
    for number in range(rounds):
        variant = ROUNDS[number % len(ROUNDS)]
        for name, op in OPERATORS.items():
            if dtype_of(variant) in op.supported_dtypes("cpu"):
                yield f"{name}/{variant}/{number}"


def tensors_in(tree):
    return [x for x in tree_leaves(tree) if isinstance(x, torch.Tensor)]


def transposed(x):
    """The same tensor with its second axis innermost in memory, as in `channels_last`."""
    if x.layout != torch.strided or x.dim() < 2:
        return x
    axis = 1 if x.dim() > 2 else 0
    moved = x.detach().movedim(axis, -1).contiguous().movedim(-1, axis)
    return moved.requires_grad_(x.requires_grad)


def choose_sample(op, variant, number):
    """Arguments and keywords. A round about layouts or sizes takes a matrix if it can."""
    dtype = dtype_of(variant)
    gradients = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    samples = op.sample_inputs("cpu", dtype, requires_grad=gradients and dtype.is_floating_point)
    samples = [((each.input, *each.args), each.kwargs) for each in samples]
    rank = 2 if variant in ("transposed", "dynamic", "copied") else 0
    solid = [s for s in samples if any(x.dim() >= rank and x.numel() > rank for x in tensors_in(s))]
    samples = solid or samples
    random.Random(0).shuffle(samples)
    sample = samples[number % len(samples)] if samples else None
    return tree_map_only(torch.Tensor, transposed, sample) if variant == "transposed" else sample


def function_of(op, variant):
    """A view or a fill reaches a kernel only if something reads it, as a copy does."""
    function = op.get_op()
    if variant != "copied":
        return function
    return lambda *a, **k: tree_map_only(torch.Tensor, torch.clone, function(*a, **k))


def copy_of(x, widen):
    if widen and x.is_floating_point():
        return x.detach().double().requires_grad_(x.requires_grad)
    if x.layout == torch.strided:
        storage = x.untyped_storage().clone()
        copy = x.new_empty(0).set_(storage, x.storage_offset(), x.shape, x.stride())
        return copy.requires_grad_(x.requires_grad)
    return x.detach().clone().requires_grad_(x.requires_grad)


def evaluate(function, sample, widen=False):
    """The results, and the arguments and their gradients afterwards."""
    arguments, keywords = sample = tree_map_only(torch.Tensor, lambda x: copy_of(x, widen), sample)
    torch.manual_seed(0)
    results = tree_leaves(function(*arguments, **keywords))
    outputs = [x for x in tensors_in(results) if x.requires_grad and x.layout == torch.strided]
    leaves = [x for x in tensors_in(sample) if x.requires_grad]
    gradients = []
    if outputs and leaves:
        # Eighths, which every type holds exactly.
        cotangents = [(torch.randint(-8, 9, x.shape) / 8).to(x.dtype) for x in outputs]
        gradients = torch.autograd.grad(outputs, leaves, cotangents, materialize_grads=True)
    return results, [*tensors_in(sample), *gradients]


def assert_as_exact(actual, eager, exact):
    """Within four times eager mode's own error, plus four roundings of the largest element."""
    assert actual.dtype == eager.dtype and actual.shape == eager.shape
    rounding = torch.finfo(eager.dtype).eps
    actual, eager, exact = (x.detach().double() for x in (actual, eager, exact))
    usual, scale = (x.abs().nan_to_num(0, 0).max() for x in (eager - exact, exact))
    allowed = 4 * (usual + rounding * scale)
    errors = (actual - exact).abs()[~actual.isclose(eager, 0, 0, equal_nan=True)]
    assert (errors <= allowed).all(), f"off by {errors.max()}, where {allowed} is allowed"


def with_these_ties(sample, actual, eager):
    """`topk` promises the values, and different positions that hold them, but not which."""
    values, places = actual[0]
    dim = sample[0][2] if len(sample[0]) > 2 else sample[1].get("dim", -1)
    assert_close(values.sort(dim).values, eager[0][0].sort(dim).values, equal_nan=True)
    assert not places.dim() or places.sort(dim).values.diff(dim=dim).all(), "a position twice"
    is_sorted = sample[0][4] if len(sample[0]) > 4 else sample[1].get("sorted", True)
    if is_sorted:
        assert_close(values, eager[0][0], equal_nan=True)
    return lambda x, *_, **__: (x.gather(dim, places), places)


def compare(op, variant, sample, eager, backend):
    torch.compiler.reset()
    function, dynamic = function_of(op, variant), variant == "dynamic"
    compiled = torch.compile(lambda *a, **k: function(*a, **k), backend=backend, dynamic=dynamic)
    actual = evaluate(compiled, sample)
    strided = eager
    if op.name == "topk":
        eager = evaluate(function := with_these_ties(sample, actual, eager), sample)
    for x, y in zip(tensors_in(actual[0]), tensors_in(strided[0]), strict=True):
        assert (x.shape, x.dtype, x.layout) == (y.shape, y.dtype, y.layout), "another shape or type"
        if x.layout == torch.strided and x.numel():
            strides = [
                [s for s, n in zip(t.stride(), t.shape, strict=True) if n > 1] for t in (x, y)
            ]
            assert strides[0] == strides[1], f"strides {x.stride()}, not {y.stride()}"
    if op.name in UNDEFINED:
        return
    for place, (x, y) in enumerate(zip(tree_leaves(actual), tree_leaves(eager), strict=True)):
        try:
            if isinstance(y, torch.Tensor | float):
                assert_close(x, y, equal_nan=True)
            else:
                assert x == y
        except AssertionError as difference:
            try:
                assert y.is_floating_point()
                assert_as_exact(x, y, tree_leaves(evaluate(function, sample, widen=True))[place])
            except Exception as reason:
                raise AssertionError(f"value {place}: {reason}; {difference}") from None


def run(case):
    """The outcome of a case, and a note."""
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    name, variant, number = case.split("/")
    op, backend = OPERATORS[name], ncd.torch.Backend()
    try:
        torch.manual_seed(0)
        sample = choose_sample(op, variant, int(number))
        eager = evaluate(function_of(op, variant), sample)
    except Exception as refusal:
        return "eager mode fails", repr(refusal)
    try:
        compare(op, variant, sample, eager, backend)
    except Exception as failure:
        note = f"{type(failure).__name__}: {' '.join(str(failure).split())[:400]}"
        try:
            compare(op, variant, sample, eager, "aot_eager")
        except Exception:
            return "aot_eager fails too", note
        return "wrong" if isinstance(failure, AssertionError) else "crashed", note
    left = {f"{each.op}: {each.reason}" for report in backend.reports for each in report.fallbacks}
    if not any(report.parts for report in backend.reports):
        return "left to PyTorch", "; ".join(sorted(left))
    return "partly compiled" if left else "compiled", "; ".join(sorted(left))


def start_worker():
    gc.freeze()  # Or each collection walks all of PyTorch.
    warnings.simplefilter("ignore")
    logging.disable()
    # Only shapes are dynamic: an op with a symbolic stride or axis is mostly left to PyTorch.
    torch._dynamo.config.specialize_int = torch._dynamo.config.specialize_float = True
    # Random operators can only be compared if they draw eager mode's numbers.
    inductor_config.fallback_random = True


def outcomes(chosen):
    """Runs cases in another process, so that a crash or a hang costs only one."""
    context, pool = multiprocessing.get_context("fork"), None
    for case in chosen:
        pool = pool or ProcessPoolExecutor(1, context, start_worker)
        start = time.monotonic()
        try:
            outcome, note = pool.submit(run, case).result()
        except BrokenProcessPool:
            outcome, note, pool = "crashed", "the process died, or ran out of time", None
        seconds = round(time.monotonic() - start, 2)
        yield {"case": case, "outcome": outcome, "note": note, "seconds": seconds}
    if pool:
        pool.shutdown()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("log", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--rounds", type=int, default=len(ROUNDS))
    parser.add_argument("--again", action="store_true", help="repeat the failures in the log")
    options = parser.parse_args()
    options.log.touch()
    done = {each["case"]: each for each in map(json.loads, options.log.read_text().splitlines())}
    chosen = [
        c for c in cases(options.rounds) if any(fnmatch.fnmatch(c, p) for p in options.patterns)
    ]
    missing = [
        c for c in chosen if c not in done or options.again and done[c]["outcome"] in FAILURES
    ]
    with options.log.open("a") as log:
        for record in outcomes(missing):
            done[record["case"]] = record
            print(json.dumps(record), file=log, flush=True)
    failed = [done[case] for case in chosen if done[case]["outcome"] in FAILURES]
    for record in failed:
        print("{case}: {outcome}: {note}".format(**record))
    for outcome, count in Counter(done[case]["outcome"] for case in chosen).most_common():
        print(f"{count:6} {outcome}")
    return 1 if failed or not chosen else 0


if __name__ == "__main__":
    sys.exit(main())
