"""Continues a text with a pretrained language model, with every kernel derived by ncd.

    python examples/generate.py [MODEL] [--prompt TEXT] [--tokens N]

Without a GPU it runs on the simulator, where a token of the default model takes many seconds.
"""

import argparse

import torch
import transformers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--prompt", default="The capital of France is")
    parser.add_argument("--tokens", type=int, default=8)
    options = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model).to(device)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)

    # A static cache is updated in place, and on a GPU each token is then one CUDA graph.
    model.forward = torch.compile(model.forward, backend="ncd", mode="reduce-overhead")
    ids = model.generate(
        **tokenizer(options.prompt, return_tensors="pt").to(device),
        max_new_tokens=options.tokens,
        do_sample=False,
        cache_implementation="static",
        disable_compile=True,  # Or transformers would compile it again, with Inductor.
    )
    print(tokenizer.decode(ids[0]))


if __name__ == "__main__":
    main()
