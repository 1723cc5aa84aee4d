"""A bad index or divisor fails under torch.compile as it does in eager mode."""

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional as F
from torch.testing import assert_close

import ncd
from ncd.torch import _checks
from ncd.torch._decompositions import decompositions
from ncd.torch._partition import Partition


def behaves_as_eager(function, compiled, *arguments):
    """Whether both fail. If not, their results agree."""
    try:
        expected = function(*arguments)
    except (IndexError, RuntimeError) as failure:
        with pytest.raises(type(failure)):
            compiled(*arguments)
        return True
    assert_close(compiled(*arguments), expected, equal_nan=True)
    return False


# Each takes a tensor of 5 by 5, and two indices.
LOOKUPS = {
    "embedding": lambda x, at: F.embedding(at, x),
    "index": lambda x, at: x[:, at],
    "two indices": lambda x, at: x[at.flip(0), at.int()],
    "index_select": lambda x, at: x.index_select(1, at),
    "gather": lambda x, at: x.gather(0, at[:, None].expand(2, 5)),
    "take": lambda x, at: x[0].take(at),
    "take_along_dim": lambda x, at: x.take_along_dim(at[None], 1),
    "index_put": lambda x, at: x.index_put((at,), x[0], accumulate=True),
    "index_add": lambda x, at: x.index_add(0, at, x[:2], alpha=2),
    "index_copy": lambda x, at: x.clone().index_copy_(1, at, x[:, :2]),
    "index_fill": lambda x, at: x.index_fill(0, at, 7),
    "scatter": lambda x, at: x.scatter(1, at[None], 2.0),
    "scatter_add": lambda x, at: x.scatter_add(1, at[None], x),
    "cross_entropy": lambda x, at: F.cross_entropy(x[:2], at, x[4].abs()),
    "ignore_index": lambda x, at: F.cross_entropy(x[:2], at, ignore_index=5),
    "image labels": lambda x, at: F.nll_loss(x[None, :, None, :2], at[None, None]),
    "multi_margin_loss": lambda x, at: F.multi_margin_loss(x[:2], at),
    "multilabel_margin_loss": lambda x, at: F.multilabel_margin_loss(
        x[0], F.pad(at, (0, 3), value=-1)
    ),
    "one_hot": lambda x, at: F.one_hot(at, 5) * x[0],
    "max_unpool": lambda x, at: F.max_unpool1d(x[:1, :2], at[None], 2, output_size=[5]),
    "masked afterwards": lambda x, at: torch.where(at < 5, x[0][at], 0),
    "masked first": lambda x, at: x[0][torch.where(at < 5, at, 0)],
    "shifted range": lambda x, at: x[0][torch.arange(2) + at[1]],
}


@pytest.mark.parametrize("name", LOOKUPS)
def test_indices(name):
    function, x = LOOKUPS[name], torch.randn(5, 5)
    compiled = torch.compile(function, backend="ncd", fullgraph=True)
    places = [0, 4, 5, -1, -5, -6, -100, 2**32]
    failed = [behaves_as_eager(function, compiled, x, torch.tensor([1, n])) for n in places]
    assert not failed[0] and (any(failed) or name == "take_along_dim")


def test_a_dynamic_length_is_the_limit_and_the_message_has_the_line():
    def f(x, at):
        return x[1:][at] * 2

    compiled, at = torch.compile(f, backend="ncd", dynamic=True), torch.tensor([0, 5, -6])
    assert not behaves_as_eager(f, compiled, torch.randn(7, 2), at)
    line = f.__code__.co_firstlineno + 1
    with pytest.raises(IndexError, match=f"out of range in aten.index.Tensor at {__file__}:{line}"):
        compiled(torch.randn(6, 2), at)


def test_an_input_is_unchanged_after_a_failure():
    x = torch.zeros(3)
    with pytest.raises(IndexError):
        torch.compile(lambda x, at: x.index_fill_(0, at, 1), backend="ncd")(x, torch.tensor([0, 3]))
    assert not x.any()


def test_a_backward_graph_checks_too():
    class Shuffled(torch.autograd.Function):
        @staticmethod
        def forward(context, x, at):
            context.save_for_backward(at)
            return x * 2

        @staticmethod
        def backward(context, dy):
            return dy[context.saved_tensors[0]], None

    compiled = torch.compile(lambda x, at: Shuffled.apply(x, at), backend="ncd", fullgraph=True)
    y = compiled(torch.ones(2, requires_grad=True), torch.tensor([0, 2]))
    with pytest.raises(IndexError):
        y.sum().backward()


def test_ignored_labels_have_no_gradient_and_do_not_fail():
    x, labels = torch.randn(3, 5, requires_grad=True), torch.tensor([4, -100, 0])
    functions = torch.compile(lambda *a: F.cross_entropy(*a), backend="ncd"), F.cross_entropy
    assert_close(*(torch.autograd.grad(f(x, labels), x) for f in functions))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a // b,
        lambda a, b: a % b.int(),
        lambda a, b: a.fmod(b[1]),
        lambda a, b: torch.div(a, b, rounding_mode="trunc"),
        lambda a, b: 7 // b + 7 % b,
        lambda a, b: a.to(torch.int8) // (b[1] + 256),
    ],
)
def test_integer_division(function):
    compiled, a = torch.compile(function, backend="ncd", fullgraph=True), torch.tensor([7, -7])
    assert not behaves_as_eager(function, compiled, a, torch.tensor([2, -2]))
    assert behaves_as_eager(function, compiled, a, torch.tensor([2, 0]))


def test_a_number_that_is_zero_and_a_true_division():
    a = torch.tensor([7, 0])
    for function, fails in [(lambda a: a % 0, True), (lambda a: a / a, False)]:
        assert behaves_as_eager(function, torch.compile(function, backend="ncd"), a) == fails


def part_for_a_gpu(function, *specs):
    """The one part of a function of tensors on a GPU. It runs on those of the CPU too."""
    with FakeTensorMode():
        inputs = [torch.empty(shape, dtype=dtype, device="cuda") for shape, dtype in specs]
        graph = make_fx(function, decompositions())(*inputs)
    partition = Partition(graph, "forward", {}, inputs[0].device)
    partition.build()
    (part,) = partition.parts.values()
    return part


def test_a_gpu_gets_one_assertion_that_the_host_does_not_read(monkeypatch):
    def f(x, a, b):
        return F.embedding(a, x) + x.index_select(0, b)

    part = part_for_a_gpu(f, ((5, 3), torch.float32), *[((2,), torch.int64)] * 2)
    x, good = torch.randn(5, 3), torch.tensor([0, 4])
    monkeypatch.setattr(torch.Tensor, "__bool__", None)
    assert len(part.run(x, good, good)) == 2
    # On the CPU, PyTorch's assertion raises at once.
    for a, b in [(good + 1, good), (good, good - 1)]:
        with pytest.raises(
            RuntimeError, match="out of range in aten.embedding.* or aten.index_sel"
        ):
            part.run(x, a, b)


def test_a_check_leaves_the_fused_kernel_as_it_is(monkeypatch):
    def seconds():
        specs = ((8192, 4096), torch.float32), ((8192, 4096), torch.int64)
        part = part_for_a_gpu(lambda x, at: x.gather(1, at).exp(), *specs)
        kernels = part.function.explain(*(ncd.Spec(*spec) for spec in specs)).data["kernels"]
        return [kernel["predicted"]["seconds"] for kernel in kernels]

    checked = seconds()
    monkeypatch.setattr(_checks, "checks_of", lambda _: [])
    (unchecked,) = seconds()
    assert len(checked) == 2 and sum(checked) < 1.03 * unchecked


def test_a_gpu_divides_by_zero_without_failing():
    part = part_for_a_gpu(lambda a, b: a // b, *[((2,), torch.int64)] * 2)
    assert_close(part.run(torch.tensor([7, 7]), torch.tensor([2, 0])), (torch.tensor([3, 0]),))


@pytest.mark.parametrize(
    ("index", "is_checked"),
    [
        (lambda x, n: x.argmax(1), False),
        (lambda x, n: x.max(0).indices, False),
        (
            lambda x, n: torch.arange(2, 5, device=x.device) - torch.arange(3, device=x.device),
            False,
        ),
        (lambda x, n: n.clamp(0, 4), False),
        (lambda x, n: n % 5, False),
        (lambda x, n: x.argmax(), True),
        (lambda x, n: x.argmax(1) + 1, True),
        (lambda x, n: torch.arange(6, device=x.device), True),
        (lambda x, n: n.clamp(min=0), True),
        (lambda x, n: n.clamp(0, 5), True),
        (lambda x, n: n % -5, True),
    ],
)
def test_only_indices_that_may_be_out_of_range_are_checked(index, is_checked):
    specs = ((5, 5), torch.float32), ((3,), torch.int64)
    part = part_for_a_gpu(lambda x, n: x.index_select(0, index(x, n)), *specs)
    assert len(part.function._signature.results) == 1 + is_checked
