"""Times a Llama layer's training step and decoding step under eager mode, Inductor and ncd.

    PYTHONPATH=build/python python3 bench/model_steps.py [--tokens N] [--batch N]

Needs PyTorch and transformers. Without a GPU it prints only what ncd predicts for an H100.
"""

import argparse
import statistics
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import transformers
from transformers.models.llama import modeling_llama

import ncd.torch

#: The layer of Llama 3 with 8 billion parameters.
LAYER = {"hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32}
GROUPS, WIDTH, WARM_UP, REPEATS = 8, 128, 5, 30


class Step(NamedTuple):
    function: Callable[..., torch.Tensor]
    arguments: tuple[torch.Tensor, ...]
    #: Empty if the step has no backward pass.
    leaves: list[torch.Tensor]


class Cache:
    """All that a layer asks of one."""

    def __init__(self, batch: int, tokens: int) -> None:
        shape = batch, GROUPS, tokens, WIDTH
        self.keys, self.values = (torch.zeros(shape, dtype=torch.bfloat16) for _ in range(2))
        self.place = torch.tensor([tokens - 1])

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any
    ) -> tuple[Any, Any]:
        self.keys.index_copy_(2, self.place, keys)
        self.values.index_copy_(2, self.place, values)
        return self.keys, self.values


def make_layer() -> Any:
    config = transformers.LlamaConfig(**LAYER, num_key_value_heads=GROUPS)
    config._attn_implementation = "sdpa"
    return modeling_llama.LlamaDecoderLayer(config, 0).bfloat16()


def make_inputs(batch: int, tokens: int) -> tuple[torch.Tensor, ...]:
    """The tokens, and the cosines and sines of their positions."""
    angles = torch.randn(1, tokens, WIDTH, dtype=torch.bfloat16)
    x = torch.randn(batch, tokens, LAYER["hidden_size"], dtype=torch.bfloat16)
    return x, angles.cos(), angles.sin()


def training(tokens: int) -> Step:
    layer, inputs = make_layer(), make_inputs(1, tokens)
    leaves = [inputs[0].requires_grad_(), *layer.parameters()]
    return Step(lambda x, *angles: layer(x, position_embeddings=angles), inputs, leaves)


def decoding(batch: int, tokens: int) -> Step:
    layer, cache = make_layer(), Cache(batch, tokens)

    def decode(x: torch.Tensor, *angles: torch.Tensor) -> Any:
        seen = (torch.arange(tokens, device=x.device) <= cache.place)[None, None, None]
        return layer(x, attention_mask=seen, position_embeddings=angles, past_key_values=cache)

    for tensor in (cache.keys, cache.values):
        torch._dynamo.mark_static_address(tensor)
    return Step(decode, make_inputs(batch, 1), [])


def measure(step: Step, backend: str) -> tuple[float, int]:
    """The median time, and the peak of memory beside parameters and inputs."""
    torch.compiler.reset()
    mode = "default" if step.leaves else "reduce-overhead"
    function = step.function
    if backend != "eager":
        function = torch.compile(function, backend=backend, mode=mode)
    before, times = torch.cuda.memory_allocated(), []
    for number in range(WARM_UP + REPEATS):
        if number == 1:  # After compiling and tuning, but before a CUDA graph takes its memory.
            torch.cuda.reset_peak_memory_stats()
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        with torch.set_grad_enabled(bool(step.leaves)):
            result = function(*step.arguments)
        if step.leaves:
            torch.autograd.grad(result, step.leaves, result.detach())
        del result
        stop.record()
        stop.synchronize()
        times.append(start.elapsed_time(stop) / 1e3)
    return statistics.median(times[WARM_UP:]), torch.cuda.max_memory_allocated() - before


def predict(step: Step, gpu: str) -> tuple[float, int]:
    plan = ncd.torch.explain(step.function, *step.arguments, backward=bool(step.leaves), gpu=gpu)
    seconds = plan.data["forward"]["seconds"] + plan.data["backward"]["seconds"]
    return seconds, plan.data["peak_bytes"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tokens", type=int, default=8192)
    parser.add_argument("--batch", type=int, default=32, help="of the decoding step")
    options = parser.parse_args()
    makers: dict[str, Callable[[], Step]] = {
        "training": lambda: training(options.tokens),
        "decoding": lambda: decoding(options.batch, options.tokens),
    }
    for name, make in makers.items():
        with torch.device("meta"):
            step = make()
        rows = {"ncd, predicted for an H100": predict(step, "h100")}
        for backend in ("eager", "inductor", "ncd") * torch.cuda.is_available():
            with torch.device("cuda"):
                step = make()
            rows[backend] = measure(step, backend)
        for title, (seconds, peak) in rows.items():
            print(f"{name:10}{title:28}{seconds * 1e3:9.3f} ms{peak / 2**20:9.0f} MiB")


if __name__ == "__main__":
    main()
