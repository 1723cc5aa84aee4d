"""Runs bundles on PyTorch's tensors, through the C API of libncd-runtime.so."""

import contextlib
import ctypes
import json
from collections.abc import Callable, Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import torch

DTYPES = {
    "f8E4M3FN": torch.float8_e4m3fn,
    "f16": torch.float16,
    "f64": torch.float64,
    "f32": torch.float32,
    "i32": torch.int32,
    "i64": torch.int64,
}


class Shape(ctypes.Structure):
    _fields_ = (("rank", c_size_t), ("sizes", POINTER(c_int64)))


Handle, Out = c_void_p, POINTER(c_void_p)
Address, Addresses = c_uint64, POINTER(c_uint64)

# The parameters of the functions that return an error.
FALLIBLE: dict[str, list[Any]] = {
    "ncdBundleParse": [c_char_p, c_size_t, Out],
    "ncdPlanCreate": [Handle, c_size_t, POINTER(Shape), Out],
    "ncdDeviceOpenCUDA": [c_int, Out],
    "ncdDeviceOpenSimulator": [Out],
    "ncdDeviceAllocate": [Handle, c_uint64, Addresses],
    "ncdDeviceFree": [Handle, Address],
    "ncdDeviceUpload": [Handle, Address, c_void_p, c_uint64],
    "ncdDeviceDownload": [Handle, c_void_p, Address, c_uint64],
    "ncdExecutableLoad": [Handle, Handle, Out],
    "ncdExecutableEnqueue": [Handle, Handle, Addresses, Address, c_void_p],
}
# The result and the parameters of the others.
INFALLIBLE: dict[str, tuple[Any, list[Any]]] = {
    "ncdErrorGetMessage": (c_char_p, [Handle]),
    "ncdBundleGetNumResults": (c_size_t, [Handle]),
    "ncdBundleGetElementType": (c_char_p, [Handle, c_size_t]),
    "ncdPlanGetShape": (Shape, [Handle, c_size_t]),
    "ncdPlanGetWorkspaceBytes": (c_uint64, [Handle, Addresses]),
    **{f"ncd{kind}Destroy": (None, [Handle]) for kind in ("Error", "Bundle", "Plan", "Executable")},
}


class Runtime:
    """The library and one device: the first GPU, or the simulator for tensors on the CPU."""

    def __init__(self, library: Path, device: str) -> None:
        self.api = ctypes.CDLL(str(library.resolve()))
        for name, parameters in FALLIBLE.items():
            function = getattr(self.api, name)
            function.restype, function.argtypes, function.errcheck = Handle, parameters, self.check
        for name, (result, parameters) in INFALLIBLE.items():
            function = getattr(self.api, name)
            function.restype, function.argtypes = result, parameters
        self.simulated = device == "cpu"
        self.device = Handle()
        if self.simulated:
            self.api.ncdDeviceOpenSimulator(byref(self.device))
        else:
            self.api.ncdDeviceOpenCUDA(0, byref(self.device))

    def check(self, error: int | None, *_: object) -> None:
        if error:
            message = self.api.ncdErrorGetMessage(error).decode(errors="replace")
            self.api.ncdErrorDestroy(error)
            raise RuntimeError(message)

    def bind(
        self, path: Path, arguments: Sequence[torch.Tensor], owner: contextlib.ExitStack
    ) -> Callable[[], list[torch.Tensor]]:
        """A function that enqueues the bundle and returns its results, until `owner` closes."""

        def create(kind: str, verb: str, *parameters: object) -> c_void_p:
            handle = Handle()
            getattr(self.api, f"ncd{kind}{verb}")(*parameters, byref(handle))
            owner.callback(getattr(self.api, f"ncd{kind}Destroy"), handle)
            return handle

        text = path.read_bytes()
        bundle = create("Bundle", "Parse", text, len(text))
        shapes = [Shape(each.dim(), (c_int64 * each.dim())(*each.shape)) for each in arguments]
        plan = create("Plan", "Create", bundle, len(shapes), (Shape * len(shapes))(*shapes))
        executable = create("Executable", "Load", self.device, bundle)

        where, results = arguments[0].device, []
        for index in range(self.api.ncdBundleGetNumResults(bundle)):
            shape = self.api.ncdPlanGetShape(plan, len(arguments) + index)
            element = self.api.ncdBundleGetElementType(bundle, len(arguments) + index).decode()
            # NaN shows any element that the kernels leave unwritten.
            sizes = shape.sizes[: shape.rank]
            results.append(torch.full(sizes, torch.nan, dtype=DTYPES[element], device=where))
        tensors = [*arguments, *results]
        addresses = (Address * len(tensors))(*(self.place(each, owner) for each in tensors))
        scratch = self.api.ncdPlanGetWorkspaceBytes(plan, addresses)
        workspace = self.place(torch.empty(scratch or 1, dtype=torch.uint8, device=where), owner)

        def run() -> list[torch.Tensor]:
            stream = None if self.simulated else torch.cuda.current_stream().cuda_stream
            self.api.ncdExecutableEnqueue(executable, plan, addresses, workspace, stream)
            if self.simulated:
                for each, address in zip(results, addresses[len(arguments) :], strict=True):
                    self.api.ncdDeviceDownload(self.device, each.data_ptr(), address, each.nbytes)
            return results

        return run

    def place(self, tensor: torch.Tensor, owner: contextlib.ExitStack) -> int:
        """The tensor's address on the device; the simulator has a memory of its own."""
        assert tensor.is_contiguous()
        if not self.simulated:
            owner.callback(tensor.size)  # Keeps the tensor alive.
            return int(tensor.data_ptr())
        address = Address()
        self.api.ncdDeviceAllocate(self.device, tensor.nbytes, byref(address))
        owner.callback(self.api.ncdDeviceFree, self.device, address)
        self.api.ncdDeviceUpload(self.device, address, tensor.data_ptr(), tensor.nbytes)
        return address.value


def list_arguments(path: Path) -> list[tuple[list[int], torch.dtype]]:
    """The shape and type of each argument of a bundle with static sizes."""
    buffers = json.loads(path.read_bytes())["buffers"]
    return [(each["shape"], DTYPES[each["type"]]) for each in buffers if each["role"] == "argument"]
