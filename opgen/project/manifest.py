"""The list of the files that opgen wrote, which is how it knows what it may replace or remove."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

NAME = "_manifest.txt"
_HEADER = "# Written by `opgen build`. For each file: its hash before and after formatting.\n"
# Line by line, so that the markers of a merge conflict do no harm.
_LINE = re.compile(r"^([0-9a-f]{16}) ([0-9a-f]{16}) (.+)$", re.MULTILINE)


class Entry(NamedTuple):
    rendered: str
    written: str


def digest(content: bytes) -> str:
    """A hash that a checkout with CRLF line ends leaves alone."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]


def read(package: Path) -> dict[str, Entry]:
    file = package / NAME
    text = file.read_text("utf-8", "replace") if file.is_file() else ""
    return {path: Entry(*hashes) for *hashes, path in _LINE.findall(text) if _stays_inside(path)}


def _stays_inside(path: str) -> bool:
    parsed = PureWindowsPath(path)  # which knows both separators
    return not parsed.anchor and ".." not in parsed.parts


def encode(entries: Mapping[str, Entry]) -> bytes:
    lines = (f"{' '.join(entries[path])} {path}\n" for path in sorted(entries))
    return (_HEADER + "".join(lines)).encode()
