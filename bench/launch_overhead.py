"""Times the host's part of adding two vectors into a new one, for ncd and for Triton.

    PYTHONPATH=build/python python3 bench/launch_overhead.py

Needs PyTorch and Triton. On a GPU both launch a small kernel. Without one, both stop short of the
driver: ncd's vectors are empty, and Triton's launcher is left out. Exits with 1 if ncd is slower.
"""

import ctypes
import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

import ncd

BLOCK, CALLS, BATCHES = 1024, 200, 100


@ncd.jit("i?, i? -> i")
def add(a: ncd.Array, b: ncd.Array) -> ncd.Array:
    return a + b


def add_kernel(
    a: tl.tensor, b: tl.tensor, out: tl.tensor, n: tl.tensor, block: tl.constexpr
) -> None:
    i = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(out + i, tl.load(a + i, i < n) + tl.load(b + i, i < n), i < n)


def pretend_gpu() -> Any:
    """Gives an empty tensor that both libraries take to be on a GPU."""
    ctypes.CDLL(str(Path(ncd.__file__).parents[2] / "lib/stand-in/libcuda.so.1"))
    # Builtins of one argument, which cost about what the real functions do.
    torch._C._cuda_getCurrentRawStream = int
    torch.Tensor.is_cuda, torch.Tensor.get_device = True, int
    empty = torch.empty
    torch.empty = lambda shape, dtype, device: empty(shape, dtype=dtype)
    limits = {"max_shared_mem": 1 << 16, "max_num_regs": 1 << 16}
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=int,
            get_current_stream=int,
            get_current_target=lambda: GPUTarget("cuda", 90, 32),
            launcher_cls=lambda *_: lambda *_: None,
            utils=SimpleNamespace(
                get_device_properties=lambda _: limits,
                load_binary=lambda *_: (1, 1, 32, 0, 1024),
                unload_module=lambda _: None,
            ),
        )
    )
    return empty(0)


def microseconds(call: Callable[[], object], wait: Callable[[], object]) -> float:
    call()
    # Each batch starts with an empty queue, and is too short to fill it.
    batches = timeit.repeat(call, wait, number=CALLS, repeat=BATCHES)
    return min(batches) / CALLS * 1e6


def main() -> int:
    real = torch.cuda.is_available()
    x = torch.ones(BLOCK, device="cuda") if real else pretend_gpu()
    kernel = triton.jit(add_kernel)

    def with_triton() -> None:
        out = torch.empty(x.shape, dtype=x.dtype, device=0)
        kernel[(1,)](x, x, out, x.numel(), block=BLOCK)

    wait = torch.cuda.synchronize if real else lambda: None
    ours, theirs = microseconds(lambda: add(x, x), wait), microseconds(with_triton, wait)
    where = torch.cuda.get_device_name() if real else "no GPU, up to the driver"
    print(f"A call ({where}): ncd {ours:.1f} us, Triton {triton.__version__} {theirs:.1f} us")
    return int(ours > theirs)


if __name__ == "__main__":
    sys.exit(main())
