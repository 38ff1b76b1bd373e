"""Remember each operator's rendered files between builds, so that an edit renders only its own."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from opgen.codegen import render
from opgen.ir.nodes import Node, walk
from opgen.ir.operator import Operator

_PLAIN = (str, bytes, int, float, type, type(None), np.generic)


@cache
def _compiler_hash() -> str:
    root = Path(__file__).parents[1]
    sources = sorted(file for file in root.rglob("*") if file.suffix in (".py", ".jinja"))
    versions = f"{sys.version} {np.__version__}".encode()
    return hashlib.sha256(b"".join([versions, *map(Path.read_bytes, sources)])).hexdigest()


def fingerprint(operator: Operator) -> str:
    """A hash of the traced operator, which covers whatever its declaration imported or read."""
    numbers: dict[int, int] = {}
    lines = [_compiler_hash()]

    def text(value: object) -> str:
        if isinstance(value, Node):
            for node in walk([value], lambda each: () if id(each) in numbers else each.args):
                if id(node) not in numbers:
                    operands = [numbers[id(arg)] for arg in node.args]
                    lines.append(text((operands, node.kind, node.payload, node.dtype, node.axes)))
                    numbers[id(node)] = len(numbers)
        if isinstance(value, _PLAIN):
            return repr(value)
        if isinstance(value, Mapping):
            return text(list(value.items()))
        if isinstance(value, tuple | list):
            return f"({', '.join(map(text, value))})"
        if isinstance(value, set | frozenset):
            return f"{{{', '.join(sorted(map(text, value)))}}}"
        if dataclasses.is_dataclass(value) and not isinstance(value, Node):
            fields = [getattr(value, field.name) for field in dataclasses.fields(value)]
            return type(value).__name__ + text(fields)
        # A node, a recurrence's identity, or a predicate whose traced form is among the rules.
        return f"#{numbers.setdefault(id(value), len(numbers))}"

    lines.append(text(operator))
    return hashlib.sha256(repr(lines).encode()).hexdigest()


class Memo:
    """What the last build rendered. Losing or damaging its file costs only time."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._old: dict[str, dict[str, str]] = {}
        self._new: dict[str, dict[str, str]] = {}
        with suppress(OSError):
            checksum, _, stored = file.read_bytes().partition(b"\n")
            if checksum == _checksum(stored):
                self._old = json.loads(stored)

    def rendered(self, operator: Operator, cuda: bool) -> dict[str, str]:
        key = f"{fingerprint(operator)} {cuda}"
        self._new[key] = self._old.get(key) or render.render_operator(operator, cuda)
        return self._new[key]

    def save(self) -> None:
        if self._new != self._old:
            stored = json.dumps(self._new).encode()
            with suppress(OSError):
                self._file.parent.mkdir(exist_ok=True)
                self._file.write_bytes(_checksum(stored) + b"\n" + stored)


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
