"""Compiled bundles on disk, by the hash of all that went into them."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import time
import uuid
import warnings
from collections.abc import Callable
from pathlib import Path

from . import _core
from ._core import Error

_DEFAULT_BYTES = 512 << 20
#: A temporary file that is older than this was left by a process that died.
_ABANDONED_SECONDS = 24 * 3600
_ENTRY, _TEMPORARY = re.compile(r"[0-9a-f]{64}"), re.compile(r"\.[0-9a-f]{32}\.tmp")
_HEADER = re.compile(rb"[0-9a-f]{64}\n\{")


def write_atomically(path: Path, data: bytes) -> None:
    """Other processes, and this one after a crash, find the old file or all of the new one."""
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as failure:
        raise OSError(failure.errno, failure.strerror, str(path)) from None
    finally:
        temporary.unlink(missing_ok=True)


def _folder() -> Path:
    if chosen := os.environ.get("NCD_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ncd"


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()


def _limit() -> int:
    text = os.environ.get("NCD_CACHE_BYTES") or str(_DEFAULT_BYTES)
    if not text.isdecimal():
        raise Error(f"NCD_CACHE_BYTES is '{text}', but must be a whole number of bytes")
    return int(text)


def _is_entry(path: str) -> bool:
    """The folder is the user's choice, and others name their files by hashes too."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return bool(_HEADER.match(file.read(80)))
    return False


def _mark_used(path: Path) -> None:
    """The file system's own clock is too coarse to tell two quick uses apart."""
    with contextlib.suppress(OSError):  # The folder may be read-only.
        os.utime(path, ns=(time.time_ns(),) * 2)


def _trim(folder: Path, limit: int) -> None:
    """Removes the entries that were used longest ago, if all take more than `limit` bytes.

    Other processes may remove the same files. One that is reading an entry keeps it open.
    """
    entries = []
    for file in list(os.scandir(folder)):
        with contextlib.suppress(OSError):
            if not file.is_file(follow_symlinks=False):
                continue
            if _ENTRY.fullmatch(file.name):
                entries.append((file.stat().st_mtime_ns, file.stat().st_size, file.path))
            elif _TEMPORARY.fullmatch(file.name):
                if file.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    os.unlink(file)
    if sum(size for _, size, _ in entries) <= limit:
        return
    # Leaves some room, so that the next entries do not come this far.
    room = limit - limit // 8
    for _, size, path in sorted(entries, reverse=True):
        if not _is_entry(path):
            continue
        if size <= room:
            room -= size
        else:
            with contextlib.suppress(OSError):
                os.unlink(path)


def _path(key: str) -> Path:
    compiler = os.stat(_core.__file__)
    key = f"{_core.version} {compiler.st_size} {compiler.st_mtime_ns} {key}"
    return _folder() / _digest(key.encode(errors="surrogateescape")).decode()


def find(key: str) -> bytes | None:
    """What was stored for `key` under this build of the compiler.

    An entry starts with the hash of the rest, so a damaged one is only a miss.
    """
    path = _path(key)
    with contextlib.suppress(OSError):
        digest, _, data = path.read_bytes().partition(b"\n")
        if digest == _digest(data):
            _mark_used(path)
            return data
    return None


def store(key: str, build: Callable[[], bytes]) -> bytes:
    """Keeps the JSON object that `build` gives, in place of any that was there."""
    path, limit, data = _path(key), _limit(), build()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(path, _digest(data) + b"\n" + data)
        _mark_used(path)
        _trim(path.parent, limit)
    except OSError as failure:
        reason = f"ncd cannot write to its cache {path.parent}: {failure.strerror}"
        warnings.warn(f"{reason}; NCD_CACHE_DIR chooses another", stacklevel=1)
    return data


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """Processes that miss at once all build, and write the same bytes."""
    return find(key) or store(key, build)
