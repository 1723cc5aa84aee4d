"""Tuning, rehearsed on the stand-in driver."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ncd
from ncd import _core, _devices

X = np.arange(8 * 96, dtype=np.float32).reshape(8, 96)


def row_sums(**options):
    return ncd.jit("m? n -> m", **options)(lambda x: x.sum("n"))


def parameters(explanation):
    return [kernel["parameters"] for kernel in explanation.data["kernels"]]


@pytest.fixture
def tunings(cuda, compilations, monkeypatch):
    """The programs that are timed, with host arrays on the stand-in and an empty cache."""
    programs, tune = [], _core.tune
    monkeypatch.setattr(
        _core, "tune", lambda text, *rest: programs.append(text) or tune(text, *rest)
    )
    monkeypatch.setattr(_devices, "gpu_for_host_arrays", lambda: _devices.gpu(0))
    monkeypatch.setattr(ncd.Diagram, "_winners", {})
    return programs


def test_the_winner_is_used_and_kept_in_the_cache(tunings, compilations):
    run = row_sums()
    untuned = parameters(run.explain(X))
    run(X)
    timed = run.tune(X, candidates=2)
    assert str(timed).count("the program takes") == 2
    assert parameters(run.explain(X)) == parameters(timed) != untuned
    assert_array_equal(run(X[:3]), X[:3].sum(1))
    assert len(compilations) == len(run._programs) == 2
    assert timed.data["tuned_for"] == {"m": 8}
    assert str(row_sums(schedule=timed.data).explain(X)) == str(run.explain(X))

    ncd.Diagram._winners.clear()  # as in another process
    assert parameters(row_sums().explain(X)) == parameters(timed)
    assert_array_equal(row_sums(tune=True)(X), X.sum(1))
    assert (len(tunings), len(compilations)) == (1, 2)
    assert parameters(row_sums(pins={"warps": 32}).explain(X))[0]["warps"] == 32


def test_the_option_tunes_once(tunings):
    for _ in range(2):
        assert_array_equal(row_sums(tune=True, sizes={"m": 2})(X), X.sum(1))
    assert len(tunings) == 1


def test_without_a_gpu():
    assert_array_equal(row_sums(tune=True)(X), X.sum(1))
    with pytest.raises(ncd.Error, match="tuning needs a GPU"):
        row_sums().tune(X)
    with pytest.raises(ncd.Error, match="from 1 to 5, not 0"):
        row_sums().tune(X, candidates=0)
