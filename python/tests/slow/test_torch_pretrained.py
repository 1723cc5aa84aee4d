"""Pretrained models, downloaded from Hugging Face, give PyTorch's logits."""

import timm
import torch
import transformers
from torch.testing import assert_close

import ncd.torch


def run_both(model, *inputs, **settings):
    backend = ncd.torch.Backend()
    with torch.no_grad():
        compiled = torch.compile(model.eval(), backend=backend, fullgraph=True)
        actual, expected = compiled(*inputs, **settings), model(*inputs, **settings)
    (report,) = backend.reports
    return actual, expected, report


def test_distilgpt2():
    name = "distilbert/distilgpt2"
    text = transformers.AutoTokenizer.from_pretrained(name)("Write the math,", return_tensors="pt")
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    actual, expected, report = run_both(model, text.input_ids, use_cache=False)
    assert_close(actual.logits, expected.logits, rtol=1e-5, atol=1e-4)
    assert not report.fallbacks
    products = [report.compiled[f"aten.{op}.default"] for op in ("addmm", "bmm", "mm")]
    assert products == [24, 12, 1]


def test_resnet18():
    model = timm.create_model("resnet18.a1_in1k", pretrained=True)
    image = torch.randn(1, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    actual, expected, report = run_both(model, image)
    assert_close(actual, expected, rtol=1e-4, atol=1e-4)
    assert not report.fallbacks
    assert report.compiled["aten.convolution.default"] == 20


def test_greedy_generation_token_for_token():
    name = "distilbert/distilgpt2"
    text = transformers.AutoTokenizer.from_pretrained(name)("The cat", return_tensors="pt")
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    expected = model.generate(**text, max_new_tokens=3, do_sample=False)
    model.forward = torch.compile(model.forward, backend="ncd")
    assert_close(model.generate(**text, max_new_tokens=3, do_sample=False), expected)
