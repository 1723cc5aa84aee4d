"""Fine-tunes a pretrained language model on one sentence, with every kernel derived by ncd.

    python examples/finetune.py [MODEL] [--steps N]

Without a GPU it runs on the simulator, where a step of the default model takes minutes.
"""

import argparse

import torch
import transformers

TEXT = "You write the math, and ncd derives the kernel."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--steps", type=int, default=10)
    options = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    ids = tokenizer(TEXT, return_tensors="pt").input_ids.to(device)
    optimizer = torch.optim.AdamW(model.to(device).train().parameters(), lr=1e-4)

    # Only the loss is returned, so ncd is free not to keep the logits.
    @torch.compile(backend="ncd")
    def loss_of(ids: torch.Tensor) -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16):
            return model(ids, labels=ids, use_cache=False).loss

    update = torch.compile(optimizer.step, backend="ncd")
    for step in range(options.steps):
        loss = loss_of(ids)
        loss.backward()
        update()
        optimizer.zero_grad()
        print(f"step {step}: loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
