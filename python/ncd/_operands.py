"""The arrays of NumPy, PyTorch and DLPack as a launch sees them."""

from __future__ import annotations

import contextlib
import ctypes
import math
import sys
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from . import _core, _devices, _pending
from ._core import Device, Error
from ._dtypes import DType, as_dtype, default_dtype
from ._ir import error

HOST = -1
ALIGNMENT = _core.buffer_alignment
_DLPACK_CPU, _DLPACK_CUDA, _DLPACK_PINNED, _DLPACK_MANAGED = 1, 2, 3, 13
_DLPACK_NO_WAIT, _DLPACK_DEFAULT_STREAM = -1, 1
_BY_DLPACK = {dtype._dlpack: dtype for dtype in DType}


@dataclass(frozen=True)
class Spec:
    """A shape and an element type, to stand for an argument that need not exist."""

    shape: Sequence[int]
    dtype: Any


class Layout(NamedTuple):
    """All that a launch depends on, other than the address."""

    dtype: DType
    shape: tuple[int, ...]
    #: In elements. None in host memory, where arrays are made dense for their copy.
    strides: tuple[int, ...] | None
    gpu: int
    #: How many bytes the first element lies past an address at which a buffer may start.
    skew: int = 0


#: A layout, an address, and what keeps the memory alive.
Borrowed = tuple[Layout, int, object]


def _free_when_idle(gpu: int, _memory: object) -> None:
    # After a fault nothing runs, and the caller hears of it from the next call.
    with contextlib.suppress(Error):
        _devices.gpu(gpu).synchronize_all()


class DeviceArray:
    """A dense result in GPU memory. Any library takes it with its `from_dlpack`."""

    def __init__(self, gpu: int, shape: Sequence[int], dtype: DType) -> None:
        self.shape, self.dtype, self._gpu = tuple(shape), dtype, gpu
        device, size = _devices.gpu(gpu), math.prod(shape) * dtype.bytes
        self._memory = _pending.with_room(lambda: device.allocate(size, "a result"))
        self._use = _pending.Use(self._memory.address, self._memory.address + size, written=True)
        self._waits: object = None

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self._gpu

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        if stream != _DLPACK_NO_WAIT:
            _pending.order([self._use], stream or 0)
            # A borrower may let go while its kernels still read, on a stream that it then destroys.
            self._waits = self._waits or weakref.finalize(
                self, _free_when_idle, self._gpu, self._memory
            )
        lent = _core.lend(self, self._gpu, self._memory.address, self.shape, self.dtype._dlpack)
        return lent.__dlpack__(**options)

    def numpy(self) -> np.ndarray[Any, Any]:
        """Waits for all work on the GPU, and copies the values to the host."""
        device, copy = _devices.gpu(self._gpu), np.empty(self.shape, self.dtype.numpy)
        device.synchronize_all()
        if copy.size:
            device.download(copy.ctypes.data, self._memory.address, copy.nbytes)
        return copy


class Library:
    """Where a call's arguments come from and its results go. This one is NumPy and DLPack."""

    #: Whether the result of an update in place is the argument itself, and not a copy of it.
    updates_itself = False

    def host_gpu(self) -> Device | None:
        """The GPU for arrays in host memory, or None for the simulator."""
        return _devices.gpu_for_host_arrays()

    def choose_stream(self, gpu: int, given: int | None) -> int:
        return given or 0

    def borrow(self, value: Any, stream: int | None) -> Borrowed:
        if isinstance(value, np.ndarray | np.generic):
            return _borrow_host(np.asarray(value))
        if isinstance(value, bool | int | float):
            return _borrow_host(np.asarray(value, default_dtype(value).numpy))
        if hasattr(value, "__dlpack__"):
            return _borrow_dlpack(value, self, stream)
        raise Error(f"a {type(value).__name__} is not a NumPy or DLPack array, nor a number")

    def prepare_to_write(self, value: Any, owner: object) -> bool:
        """Whether a kernel may change `value` through `owner`, which was borrowed from it."""
        # JAX's arrays are immutable, but it lends them by a version of DLPack that cannot say so.
        immutable = getattr(sys.modules.get("jax"), "Array", ())
        return isinstance(owner, _core.Loan) and owner.writable and not isinstance(value, immutable)

    def empty(self, gpu: int, shape: Sequence[int], dtype: DType) -> tuple[Any, int]:
        """A new array, and its address."""
        if gpu == HOST:
            array = np.empty(shape, dtype.numpy)
            return array, array.ctypes.data
        result = DeviceArray(gpu, shape, dtype)
        return result, result._memory.address

    def workspace(self, gpu: int, size: int, stream: int) -> tuple[Any, int]:
        """Scratch memory for work on `stream`. Its owner may go once that is enqueued."""
        device = _devices.gpu(gpu)
        memory = _pending.with_room(lambda: device.allocate_on(stream, size, "the workspace"))
        return memory, memory.address


def _borrow_host(array: np.ndarray[Any, Any]) -> Borrowed:
    dtype = as_dtype(array.dtype)
    array = np.asarray(array, dtype.numpy, order="C")
    return Layout(dtype, array.shape, None, HOST), array.ctypes.data, array


def _export(value: Any, stream: int) -> object:
    """Read-only arrays need DLPack 1.0, whose keyword older libraries refuse."""
    try:
        return value.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:
        return value.__dlpack__(stream=stream)


def _borrow_dlpack(value: Any, library: Library, stream: int | None) -> Borrowed:
    kind, gpu = value.__dlpack_device__()
    on_gpu = kind in (_DLPACK_CUDA, _DLPACK_MANAGED)
    if not on_gpu and kind not in (_DLPACK_CPU, _DLPACK_PINNED):
        raise Error(f"an array is on DLPack device type {int(kind)}, neither the CPU nor CUDA")
    if type(value) is DeviceArray:
        stream = _DLPACK_NO_WAIT  # The launch orders it, and knows if it is only read.
    elif on_gpu and stream is None:
        stream = library.choose_stream(gpu, None)
    loan = _core.Loan(_export(value, stream or _DLPACK_DEFAULT_STREAM) if on_gpu else value)
    if loan.type not in _BY_DLPACK:
        raise Error("DLPack type code {} with {} bits is not supported".format(*loan.type))
    dtype, shape = _BY_DLPACK[loan.type], tuple(loan.shape)
    # In bytes, which wrap as addresses do: some versions of CuPy give -1 as (2**64 - 4) / 4.
    steps = tuple(ctypes.c_int64(stride * dtype.bytes).value for stride in loan.strides)
    if on_gpu:
        strides = tuple(step // dtype.bytes for step in steps)
        return Layout(dtype, shape, strides, gpu, loan.address % ALIGNMENT), loan.address, loan
    # NumPy's own from_dlpack knows neither bf16 nor fp8.
    interface = {
        "version": 3,
        "shape": shape,
        "typestr": f"<u{dtype.bytes}",
        "data": (loan.address, True),
        "strides": steps,
    }
    source = SimpleNamespace(__array_interface__=interface, loan=loan)
    return _borrow_host(np.asarray(source).view(dtype.numpy))


def holds_its_elements(tensor: Any) -> bool:
    """False for a sparse, nested, batched or freed tensor, a lazy zero, and a wrapper of others."""
    if type(tensor).__torch_dispatch__ is not sys.modules["torch"].Tensor.__torch_dispatch__:
        return False
    try:
        storage = tensor.untyped_storage()
        address = storage.data_ptr()
    except RuntimeError:
        return False
    if tensor.is_nested:
        return False
    extent = tensor.numel()
    if not extent:
        return True
    if not tensor.is_contiguous():
        pairs = zip(tensor.shape, tensor.stride(), strict=True)
        extent = 1 + sum((size - 1) * stride for size, stride in pairs)
    return bool(
        address and (tensor.storage_offset() + extent) * tensor.itemsize <= storage.nbytes()
    )


class _Torch(Library):
    """Uses PyTorch's allocator and current stream, so its graph capture works."""

    updates_itself = True

    def __init__(self) -> None:
        self._torch = torch = sys.modules["torch"]
        self._to_torch = {dtype: getattr(torch, dtype.numpy.name) for dtype in DType}
        self._from_torch = {theirs: ours for ours, theirs in self._to_torch.items()}

    def host_gpu(self) -> Device | None:
        return None

    def choose_stream(self, gpu: int, given: int | None) -> int:
        current: int = self._torch._C._cuda_getCurrentRawStream(gpu)
        if given is not None and given != current:
            # Its allocator would hand the workspace out again while the kernels still used it.
            raise error("tensors run on PyTorch's current stream; set it with torch.cuda.stream")
        return current

    def _check_untraced(self, tensor: Any) -> None:
        """A tracer cannot see a launch, and a fake result has no memory for it to write."""
        core, forward_ad = self._torch._C, self._torch.autograd.forward_ad
        if core._len_torch_dispatch_stack() and any(
            core._get_dispatch_mode(key) is not None
            for key in (core._TorchDispatchModeKey.FAKE, core._TorchDispatchModeKey.PROXY)
        ):
            raise Error(
                "a kernel cannot run while PyTorch traces or fakes tensors; "
                "wrap the function with ncd.torch.custom_op"
            )
        if forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None:
            raise Error("a tensor has a forward-mode tangent, which this call would lose")

    def borrow(self, value: Any, stream: int | None) -> Borrowed:
        if not isinstance(value, self._torch.Tensor):
            return super().borrow(value, stream)
        if value.requires_grad and self._torch.is_grad_enabled():
            raise Error(
                "a tensor requires a gradient, which this call would lose; "
                "wrap the function with ncd.torch.custom_op, or detach the tensor"
            )
        self._check_untraced(value)
        dtype = self._from_torch.get(value.dtype) or as_dtype(value.dtype)
        if not holds_its_elements(value) and not value.is_meta:
            if not value._is_zerotensor():
                raise Error(
                    f"a {type(value).__name__} has no memory of its own to read, as when it is "
                    "sparse, nested, batched or freed, or wraps other tensors"
                )
            value = self._torch.zeros(value.shape, dtype=value.dtype, device=value.device)
        if value.is_neg():
            value = value.resolve_neg()
        if value.is_cuda:
            address = value.data_ptr()
            layout = dtype, value.shape, value.stride(), value.get_device(), address % ALIGNMENT
            return tuple.__new__(Layout, layout), address, value  # A third of Layout()'s cost.
        if not value.is_cpu:
            raise Error(f"a tensor is on {value.device}, neither the CPU nor CUDA")
        value = value.contiguous()
        return Layout(dtype, value.shape, None, HOST), value.data_ptr(), value

    def prepare_to_write(self, value: Any, owner: object) -> bool:
        if not isinstance(value, self._torch.Tensor):
            return super().prepare_to_write(value, owner)
        # Tells autograd, which may have saved the old values.
        self._torch.autograd.graph.increment_version(value)
        return owner is value

    def empty(self, gpu: int, shape: Sequence[int], dtype: DType) -> tuple[Any, int]:
        device = "cpu" if gpu == HOST else gpu
        tensor = self._torch.empty(shape, dtype=self._to_torch[dtype], device=device)
        return tensor, tensor.data_ptr()

    def workspace(self, gpu: int, size: int, stream: int) -> tuple[Any, int]:
        return self.empty(gpu, (size,), DType.i8)


_DEFAULT = Library()
_libraries: dict[type, Library] = {}


def library_of(values: Sequence[object]) -> Library:
    """PyTorch if any of `values` is its tensor."""
    for value in values:
        kind = type(value)
        if kind not in _libraries:
            torch = sys.modules.get("torch")
            _libraries[kind] = _Torch() if torch and issubclass(kind, torch.Tensor) else _DEFAULT
        if _libraries[kind] is not _DEFAULT:
            return _libraries[kind]
    return _DEFAULT


def dense_layout(value: Any) -> Layout:
    """The layout of a dense array like `value`, whose elements are not read."""
    if isinstance(value, Layout):
        return value
    if isinstance(value, bool | int | float):
        return Layout(default_dtype(value), (), None, HOST)
    if not hasattr(value, "shape") or not hasattr(value, "dtype"):
        return _DEFAULT.borrow(value, 0)[0]._replace(strides=None, skew=0)
    gpu = value.get_device() if getattr(value, "is_cuda", False) else HOST
    return Layout(as_dtype(value.dtype), tuple(map(int, value.shape)), None, gpu)
