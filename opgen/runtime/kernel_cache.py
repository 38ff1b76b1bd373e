"""Compiled code on disk, named by a hash of all that it depends on.

Numba's own cache misses changes to helpers, can be corrupted by two processes at once, and runs
a damaged file. Here a file is written whole or not at all, and carries a checksum.
"""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

MOST_BYTES = 2**30  # of one folder
_CHECKSUM_BYTES = 32
_unswept = dict[Path, int]()  # the bytes that this process has added to each since it last looked


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def folders(package: Path = Path(__file__).parents[1]) -> list[Path]:
    """In the order in which they are read, and tried for writing."""
    # Python makes `__pycache__` as open as the umask allows, so we need a folder of our own.
    beside = package / "__pycache__" / "opgen"
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "opgen"), beside]
    personal = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "opgen")
    return [beside, personal] if personal.is_absolute() else [beside]


def _is_trusted(status: os.stat_result) -> bool:
    """Whether only we, root, or those who can change this very module can write to a file."""
    if not hasattr(os, "geteuid"):
        return True
    owners, groups = {0, os.geteuid()}, set()
    with suppress(OSError):  # in a zip file
        source = os.stat(__file__)
        owners.add(source.st_uid)
        groups |= {source.st_gid} if source.st_mode & stat.S_IWGRP else set()
    writers = stat.S_IWOTH if status.st_gid in groups else stat.S_IWOTH | stat.S_IWGRP
    return status.st_uid in owners and not status.st_mode & writers


@contextmanager
def _draft_in(folder: Path) -> Iterator[Path]:
    """A new empty file. On Windows, `tempfile` would retry a read-only folder for hours."""
    draft = folder / f"{os.urandom(16).hex()}.draft"
    draft.touch(0o644, exist_ok=False)
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def writable_folder() -> Path | None:
    for folder in folders():
        with suppress(OSError):
            folder.mkdir(0o755, parents=True, exist_ok=True)
            if _is_trusted(folder.stat()):
                with _draft_in(folder):
                    return folder
    return None


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def load(key: str) -> bytes | None:
    for folder in folders():
        with suppress(OSError):
            if not _is_trusted(folder.stat()):
                continue
            with (folder / f"{key}.kernel").open("rb") as file:
                stored = file.read() if _is_trusted(os.fstat(file.fileno())) else b""
            if stored[:_CHECKSUM_BYTES] == _checksum(key, stored[_CHECKSUM_BYTES:]):
                with suppress(OSError):  # its age decides when it is dropped
                    os.utime(folder / f"{key}.kernel")
                return stored[_CHECKSUM_BYTES:]
    return None


def entries(folder: Path) -> list[tuple[Path, int]]:
    """The kernels in a folder with their sizes, the last used first."""
    found = []
    for file in folder.glob("*.kernel"):
        with suppress(OSError):  # another process may be sweeping
            found.append((file.stat(), file))
    return [(file, status.st_size) for status, file in sorted(found, key=lambda e: -e[0].st_mtime)]


def _sweep(folder: Path, added: int) -> None:
    """Drop the kernels that were used longest ago, until there is room for some more."""
    slack, total = MOST_BYTES // 16, 0
    _unswept[folder] = _unswept.get(folder, slack) + added
    if _unswept[folder] >= slack:
        _unswept[folder] = 0
        for file, size in entries(folder):
            if (total := total + size) > MOST_BYTES - slack:
                file.unlink(missing_ok=True)


def store(key: str, payload: bytes) -> None:
    """Keep some bytes, if any folder allows it."""
    with suppress(OSError):
        if folder := writable_folder():
            with _draft_in(folder) as draft:
                draft.write_bytes(_checksum(key, payload) + payload)
                draft.replace(folder / f"{key}.kernel")
            _sweep(folder, len(payload))


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    if (payload := load(key)) is None:
        store(key, payload := make())
    return payload
