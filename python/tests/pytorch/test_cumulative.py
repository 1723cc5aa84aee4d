"""Cumulative ops and linear attention against eager PyTorch."""

import torch
from test_ops import compare, randn


def test_cumulative_ops():
    def f(x):
        ties = (x * 2).round()
        sums = x.cumsum(0), x.cumprod(-1), x.logcumsumexp(1), (x > 0).cumsum(1), x[:1].cumsum(0)
        return *sums, *ties.cummax(1), *x.cummin(0)

    compare(f, randn(5, 9))


def test_a_nan_gets_the_gradient_of_the_maxima_that_it_spoils():
    x = torch.tensor([1.0, 3.0, torch.nan, 5.0, torch.nan, 0.0], requires_grad=True)
    torch.compile(lambda x: x.cummax(0).values, backend="ncd")(x).sum().backward()
    assert x.grad.tolist() == [1, 1, 2, 0, 2, 0]


def test_one_program_for_any_length():
    compare(lambda x: x.cumsum(1), randn(5, 9), dynamic=True, again=[randn(3, 70)])


def test_textbook_linear_attention_is_linear():
    def f(q, k, v):
        return (q @ k.mT).tril() @ v

    reports = compare(f, *(randn(2, 2, 600, 8) / 4 for _ in range(3)))
    assert reports[0].parts == 1
