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
        return cache[:, :, :8].sum(2)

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


@pytest.mark.parametrize(
    "make",
    [
        lambda weights: torch.optim.AdamW(weights, lr=0.1, foreach=True),
        lambda weights: torch.optim.SGD(weights, lr=0.1, momentum=0.9, nesterov=True),
    ],
    ids=["adamw", "sgd"],
)
def test_an_optimizers_step(make, compilations):
    backend, start = ncd.torch.Backend(), torch.randn(8, 6, 5)
    ours, theirs = ([x.clone().requires_grad_() for x in start] for _ in range(2))
    steps = torch.compile(make(ours).step, backend=backend), make(theirs).step
    for gradients in torch.randn(3, 8, 6, 5):
        for weights, step in zip((ours, theirs), steps, strict=True):
            for weight, gradient in zip(weights, gradients, strict=True):
                weight.grad = gradient.clone()
            step()
    assert_close(ours, theirs)
    assert backend.reports and not any(report.fallbacks for report in backend.reports)
    assert len(compilations) <= 2
