"""Small configurations of other libraries' models, unedited, against eager mode."""

import copy
import subprocess
import sys
from pathlib import Path

import diffusers
import pytest
import timm
import tokenizers
import torch
import transformers
from torch.testing import assert_close

import ncd.torch

EXAMPLES = Path(__file__).parents[3] / "examples"
SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "vocab_size": 50}
ATTENDING = {**SMALL, "intermediate_size": 48, "num_attention_heads": 4, "num_key_value_heads": 2}


def language(config, **settings):
    model = transformers.AutoModelForCausalLM.from_config(config, **settings)
    model.loss_type = "ForCausalLM"  # Or GPT-2 logs a warning, which Dynamo cannot trace.
    ids = torch.randint(50, (2, 12))
    return model, lambda run: run(ids, labels=ids, use_cache=False).loss


def vision(size, model):
    images, labels = torch.randn(3, 3, size, size), torch.tensor([0, 4, 2])
    return model, lambda run: torch.nn.functional.cross_entropy(run(images), labels)


def unet():
    model = diffusers.UNet2DModel(
        block_out_channels=(8, 16),
        layers_per_block=1,
        norm_num_groups=4,
        down_block_types=("DownBlock2D", "AttnDownBlock2D"),
        up_block_types=("AttnUpBlock2D", "UpBlock2D"),
    )
    images, noise = torch.randn(2, 2, 3, 8, 8)
    return model, lambda run: (run(images, torch.tensor([3, 70])).sample - noise).square().mean()


MODELS = {
    "llama": lambda: language(transformers.LlamaConfig(**ATTENDING)),
    "llama-eager": lambda: language(
        transformers.LlamaConfig(**ATTENDING), attn_implementation="eager"
    ),
    "mixtral": lambda: language(
        transformers.MixtralConfig(**ATTENDING, num_local_experts=4),
        experts_implementation="batched_mm",
    ),
    "mamba2": lambda: language(
        transformers.Mamba2Config(
            **SMALL, num_heads=4, head_dim=16, state_size=8, n_groups=1, chunk_size=8
        )
    ),
    "gpt2": lambda: language(
        transformers.GPT2Config(
            **SMALL, n_head=4, n_positions=16, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0
        )
    ),
    "vit": lambda: vision(
        16, timm.models.VisionTransformer(16, 4, num_classes=5, embed_dim=32, depth=2, num_heads=2)
    ),
    "resnet": lambda: vision(
        40,
        timm.models.ResNet(
            timm.models.resnet.BasicBlock, (1, 1, 1, 1), 5, channels=(8, 8, 16, 16), avg_down=True
        ),
    ),
    "unet": unet,
}


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()
    torch.manual_seed(0)


@pytest.mark.parametrize("name", MODELS)
def test_loss_and_gradients(name):
    (model, loss_of), backend = MODELS[name](), ncd.torch.Backend()

    def step(model, run):
        loss = loss_of(run)
        return (
            loss,
            torch.autograd.grad(loss, list(model.parameters())),
            dict(model.named_buffers()),
        )

    twin = copy.deepcopy(model.train())
    actual = step(twin, torch.compile(twin, backend=backend, fullgraph=True))
    assert_close(actual, step(model, model), rtol=1e-3, atol=2e-5)
    assert [each for report in backend.reports for each in report.fallbacks] == []


def test_the_examples(tmp_path):
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**ATTENDING))
    words = tokenizers.models.WordLevel({f"w{n}": n for n in range(50)}, unk_token="w3")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(words))
    tokenizer.backend_tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    for each in (model, tokenizer):
        each.save_pretrained(tmp_path)

    def run(example, *options):
        command = [sys.executable, EXAMPLES / example, tmp_path, *options]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    losses = [float(line.split()[-1]) for line in run("finetune.py", "--steps", "3").splitlines()]
    assert losses[0] > losses[1] > losses[2]
    ids = model.generate(torch.tensor([[5, 9, 7]]), max_new_tokens=8, do_sample=False)
    assert run("generate.py", "--prompt", "w5 w9 w7").strip() == tokenizer.decode(ids[0])
