"""Format generated modules with black, a function at a time.

Some modules have a function for every operator, and would take most of the time of a small build.
"""

from __future__ import annotations

import ast
from itertools import pairwise

_LINE_LENGTH = 100


def formatted(path: str, text: str, previous: bytes = b"") -> bytes:
    """The content of a file. Unchanged functions are taken from its `previous` content."""
    if not path.endswith(".py") or path.startswith("_runtime/"):
        return text.encode()
    known = {_meaning(piece): piece for piece in _pieces(previous.replace(b"\r\n", b"\n"))}
    pieces = (known.get(_meaning(piece)) or _by_black(piece) for piece in _pieces(text.encode()))
    return "\n\n".join(pieces).encode()


def _pieces(source: bytes) -> list[str]:
    """A module cut before each function, where black puts two blank lines."""
    pairs, lines = pairwise(ast.parse(source).body), source.splitlines(keepends=True)
    cuts = [before.end_lineno for before, after in pairs if isinstance(after, ast.FunctionDef)]
    pieces = (b"".join(lines[start:stop]) for start, stop in pairwise([0, *cuts, None]))
    return [piece.decode().lstrip("\n") for piece in pieces]


def _meaning(piece: str) -> str:
    """What formatting leaves alone. A syntax tree would lose comments."""
    return piece if "#" in piece else ast.dump(ast.parse(piece))


def _by_black(piece: str) -> str:
    import black  # slow to import, and many builds format nothing
    from black.mode import TargetVersion

    mode = black.Mode(target_versions={TargetVersion.PY311}, line_length=_LINE_LENGTH)
    return black.format_str(piece, mode=mode)
