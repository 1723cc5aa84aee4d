from collections.abc import Sequence
from typing import Any

version: str
buffer_alignment: int

class Error(Exception):
    """A program, an argument or a device that ncd refuses."""

class Card: ...

class Options:
    def __init__(
        self,
        target: str,
        gpu: str,
        sms: int,
        pins: Sequence[str],
        sizes: Sequence[tuple[str, int]],
        schedule: str,
        card: Card | None,
        /,
    ) -> None: ...

def convert_bytecode(file: bytes, /) -> tuple[list[str] | None, str]: ...
def compile(program: str, options: Options, /) -> tuple[list[str] | None, str]: ...
def reverse(program: str, wrt: Sequence[int], name: str, /) -> tuple[list[str] | None, str]: ...
def split(program: str, wrt: Sequence[int], name: str, /) -> tuple[list[str] | None, str]: ...
def tune(
    program: str, options: Options, device: Device, candidates: int, /
) -> tuple[list[str] | None, str]: ...
def draw(
    program: str, options: Options, schedule: bool, open: bool, /
) -> tuple[list[str] | None, str]: ...
def explain(
    program: str,
    options: Options,
    sizes: Sequence[tuple[str, int]],
    examples: Sequence[tuple[str, Sequence[int]]],
    /,
) -> tuple[list[str] | None, str]: ...

class Plan:
    def shape(self, buffer: int, /) -> list[int]: ...
    def workspace_bytes(self, buffers: Sequence[int], /) -> int: ...

class Bundle:
    name: str
    target: str
    ptx: str
    argument_types: list[str]
    result_types: list[str]
    written_arguments: list[int]
    results_in_place: list[int | None]
    @staticmethod
    def parse(json: bytes, /) -> Bundle: ...
    def plan(self, shapes: Sequence[Sequence[int]], /) -> Plan: ...

class Memory:
    address: int

class Event:
    def has_passed(self) -> bool: ...
    def wait(self) -> None: ...
    def precede(self, stream: int, /) -> None: ...

class Device:
    card: Card | None
    @staticmethod
    def simulator() -> Device: ...
    @staticmethod
    def cuda(ordinal: int, /) -> Device: ...
    def allocate(self, size: int, name: str, /) -> Memory: ...
    def allocate_on(self, stream: int, size: int, name: str, /) -> Memory: ...
    def upload(self, to: int, source: int, size: int, /) -> None: ...
    def download(self, to: int, source: int, size: int, /) -> None: ...
    def synchronize(self, stream: int, /) -> None: ...
    def synchronize_all(self) -> None: ...
    def record(self, stream: int, /) -> Event | None: ...

class Executable:
    @staticmethod
    def load(device: Device, bundle: Bundle, /) -> Executable: ...
    def enqueue(
        self, plan: Plan, buffers: Sequence[int], workspace: int, stream: int, /
    ) -> None: ...

class Loan:
    address: int
    shape: list[int]
    strides: list[int]
    type: tuple[int, int]
    writable: bool
    def __init__(self, array: object, /) -> None: ...

def lend(
    owner: object, gpu: int, address: int, shape: Sequence[int], type: tuple[int, int], /
) -> Any: ...
