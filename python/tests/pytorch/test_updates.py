"""Inputs that a compiled function changes: caches, and an optimizer's state."""

import copy

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close

import ncd.torch


def nested(cache, rows, places):
    cache[:1, :, 3:6] = rows[:1]


def by_index(cache, rows, places):
    cache[:, :, places] = rows


def by_row(cache, rows, places):
    cache[torch.arange(2, device=cache.device), :, places[:2]] = rows[:, :, 0]


def strided(cache, rows, places):
    cache[1, :, 1:7:2] = rows[0]


def index_copy(cache, rows, places):
    cache.index_copy_(2, places, rows)


WRITES = [nested, by_index, by_row, strided, index_copy]


def agrees(step, *arguments, **options):
    backend, twins = ncd.torch.Backend(), copy.deepcopy(arguments)
    actual = torch.compile(step, backend=backend, fullgraph=True, **options)(*arguments)
    assert_close((actual, arguments), (step(*twins), twins))
    assert not backend.reports[0].fallbacks
    return actual


@pytest.mark.parametrize("write", WRITES)
def test_a_write_to_a_cache_moves_only_its_rows(write):
    def step(cache, rows, places):
        write(cache, rows * 2, places)
        return cache[:, :, 3:6] + 1

    agrees(step, torch.randn(2, 3, 8, 4), torch.randn(2, 3, 3, 4), torch.tensor([5, 0, 5]))
    cache, rows = (torch.empty(2, 8, length, 128, device="meta") for length in (8192, 3))
    plan = ncd.torch.explain(
        step, cache, rows, torch.empty(3, dtype=torch.long, device="meta")
    ).data
    written = sum(x["predicted"]["global_write_bytes"] for x in plan["forward"]["kernels"])
    assert max(written, plan["peak_bytes"]) < 3 * rows.nbytes


def test_the_old_value_stays_for_whoever_reads_it():
    def read_inside(cache, rows, places):
        old = cache * 1
        cache.index_copy_(0, places, rows)
        return old + cache

    def read_later(cache, rows, places):
        new = cache.index_copy(0, places, rows)
        difference = new.i0() - cache
        cache.copy_(new)
        return difference

    arguments = torch.randn(5, 4), torch.randn(2, 4), torch.tensor([3, 1])
    agrees(read_inside, *arguments)
    twins = copy.deepcopy(arguments := (torch.randn(5, 4), *arguments[1:]))
    actual = torch.compile(read_later, backend="ncd")(*arguments)
    assert_close((actual, arguments), (read_later(*twins), twins))


def test_two_inputs_change_places():
    def swap(a, b):
        old = a.clone()
        a.copy_(b)
        b.copy_(old)

    agrees(swap, torch.randn(4), torch.randn(4))


def test_a_growing_length_does_not_recompile(compilations):
    def step(q, k, keys, length):
        keys[:, :, length - 1 : length] = k
        seen = keys[:, :, :length]
        return F.scaled_dot_product_attention(q, seen, seen)

    compiled, counts = torch.compile(step, backend="ncd", fullgraph=True), []
    keys, twin = torch.zeros(2, 1, 2, 32, 8).unbind()
    for length in range(3, 9):
        q, k = torch.randn(2, 1, 2, 1, 8)
        assert_close((compiled(q, k, keys, length), keys), (step(q, k, twin, length), twin))
        counts.append(len(compilations))
    assert counts[1:] == counts[1:2] * 5


def test_a_position_that_is_a_python_integer(compilations):
    def step(keys, values, row, place):
        keys[:, place : place + 1] = row[:, None]
        values[:, place] = row

    backend, ours, theirs = ncd.torch.Backend(), *torch.zeros(2, 2, 2, 8, 4)
    ours, theirs = ([x.clone() for x in pair] for pair in (ours, theirs))
    compiled = torch.compile(step, backend=backend, fullgraph=True)
    for place in (2, 3, 0, 7, 5, -4, -2):
        compiled(*ours, row := torch.randn(2, 4), place)
        step(*theirs, row, place)
        assert_close(ours, theirs)
    assert not any(report.fallbacks for report in backend.reports)
    assert len(compilations) <= 3
    assert all(program.count("ncd.in_place") == 2 for program in compilations)


def moved(step, *arguments):
    """The bytes that a step is predicted to read and to write, and those of its own memory."""
    plan = ncd.torch.explain(step, *arguments).data
    assert not plan["fallbacks"]
    predictions = [kernel["predicted"] for kernel in plan["forward"]["kernels"]]
    counts = (sum(x[f"global_{way}_bytes"] for x in predictions) for way in ("read", "write"))
    return *counts, plan["peak_bytes"]


#: Each with the number of times that it reads an array like `x`, or None if it needs a copy.
CHANGES = {
    "add": (lambda x, y: x.add_(y), 2),
    "zero": (lambda x, y: x.zero_(), 0),
    "view": (lambda x, y: x.view(-1).mul_(3), 1),
    "softmax": (lambda x, y: x.copy_(x.softmax(-1)), 1),
    "transposed": (lambda x, y: x.add_(x.T.clone()), None),
    "first row": (lambda x, y: x.sub_(x[0].clone()), None),
    "product": (lambda x, y: x.copy_(x @ y), None),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_whole_input_changes_in_place_unless_a_kernel_could_tell(name):
    change, reads = CHANGES[name]

    def step(x, y):
        change(x, y)

    agrees(step, *(torch.randint(9, (48, 48)).float() for _ in range(2)))
    x, y = (torch.empty(1024, 1024, device="meta") for _ in range(2))
    read, written, peak = (count / x.nbytes for count in moved(step, x, y))
    assert (written, peak) == ((2, 1) if reads is None else (1, 0))
    assert reads in (None, read)


def test_those_who_need_the_old_value_go_first():
    def step(x, count):
        count.add_(1)
        total = x.sum(0)
        x.mul_(count)
        return total

    agrees(step, torch.randn(70, 40), torch.tensor(2.0), dynamic=True)
    x = torch.empty(4096, 512, device="meta")
    assert moved(step, x, x.new_empty(()))[2] < x.nbytes / 4


def test_inputs_that_overlap_only_in_a_later_call():
    def step(x, y):
        x.mul_(2)
        return x.i0() + y

    compiled, twin = (torch.compile(step, backend=name) for name in ("ncd", "aot_eager"))
    for run in (compiled, twin):
        run(torch.zeros(6), torch.zeros(6))
    ours, theirs = torch.arange(8.0), torch.arange(8.0)
    assert_close((compiled(ours[:6], ours[2:]), ours), (twin(theirs[:6], theirs[2:]), theirs))


OPTIMIZERS = {
    "adamw": lambda weights: torch.optim.AdamW(weights, lr=0.1, foreach=True),
    "adam": lambda weights: torch.optim.Adam(weights, lr=0.1, foreach=False),
    "sgd": lambda weights: torch.optim.SGD(weights, lr=0.1, momentum=0.9, nesterov=True),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_optimizers_step(name, compilations):
    backend, start, make = ncd.torch.Backend(), torch.randn(4, 6, 5), OPTIMIZERS[name]
    ours, theirs = ([x.clone().requires_grad_() for x in start] for _ in range(2))
    steps = torch.compile(make(ours).step, backend=backend), make(theirs).step
    for gradients in torch.randn(3, 4, 6, 5):
        for weights, step in zip((ours, theirs), steps, strict=True):
            for weight, gradient in zip(weights, gradients, strict=True):
                weight.grad = gradient.clone()
            step()
    assert_close(ours, theirs)
    assert backend.reports and not any(report.fallbacks for report in backend.reports)
    assert len(compilations) <= 2

    weight = torch.empty(2048, 2048, device="meta", requires_grad=True)
    weight.grad, optimizer = torch.empty_like(weight), make([weight])
    optimizer.step()
    arrays = 2 if name == "sgd" else 3
    expected = (arrays + 1) * weight.nbytes, arrays * weight.nbytes, 0
    assert moved(optimizer.step) == pytest.approx(expected, rel=0.01)


def test_a_learning_rate_on_the_cpu_cuts_no_kernel():
    def step(x, y, rate):
        x.sub_(y.sin() * rate)

    x, y = (torch.empty(1024, 1024, dtype=torch.half, device="meta") for _ in range(2))
    read, written, peak = moved(step, x, y, torch.tensor(0.1))
    assert (read, written, peak) == pytest.approx((2 * x.nbytes, x.nbytes, 4), rel=0.05)
