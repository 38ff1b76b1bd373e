"""Where a project keeps its declarations and its generated package."""

from __future__ import annotations

import os
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

from opgen.codegen.render import TARGETS
from opgen.errors import BuildError

_DEFAULTS = {"defs": "defs", "out": "generated"}


@dataclass(frozen=True)
class Folders:
    defs: Path
    out: Path
    targets: tuple[str, ...] = TARGETS


def find_folders(defs: Path | None = None, out: Path | None = None, climb: bool = True) -> Folders:
    """Flags first, then `[tool.opgen]`, then the defaults.

    With `climb`, the project is the nearest folder from here upwards that has a `defs/` or a
    pyproject.toml.
    """
    here = Path.cwd()
    candidates = (here, *here.parents) if climb and defs is None else ()
    root = next(filter(_is_project, candidates), here)
    named, targets = _read(root / "pyproject.toml")
    chosen = {key: root / value for key, value in (_DEFAULTS | named).items()}
    defs, out = (Path(os.path.abspath(p)) for p in (defs or chosen["defs"], out or chosen["out"]))
    for folder in (defs, out):
        if folder.exists() and not folder.is_dir():
            raise BuildError(f"{folder} is not a folder")
    if out.resolve().is_relative_to(defs.resolve()):
        raise BuildError(
            f"the package {out} would lie inside the declarations folder {defs}\n"
            "Choose folders side by side."
        )
    if out == root and _is_project(root):
        raise BuildError(
            f"the package would fill the project's own folder, {root}\n"
            "Name a folder inside it, such as generated."
        )
    return Folders(defs, out, targets)


def shown(path: Path) -> str:
    """A path for a message: relative if it lies under the current folder."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _is_project(folder: Path) -> bool:
    return (folder / _DEFAULTS["defs"]).is_dir() or (folder / "pyproject.toml").is_file()


def _read(file: Path) -> tuple[dict[str, str], tuple[str, ...]]:
    """The folders that a file names, and its targets."""
    if not file.is_file():
        return {}, TARGETS
    try:
        tools = tomllib.loads(file.read_text("utf-8-sig")).get("tool", {})
    except ValueError as error:
        raise BuildError(f"{file} is not valid TOML: {error}") from None
    table = tools.get("opgen", {}) if isinstance(tools, dict) else None
    if not isinstance(table, dict):
        raise BuildError(f"{file}: tool.opgen must be a table")
    targets = table.pop("targets", [*TARGETS])
    if (
        not isinstance(targets, list)
        or "cpu" not in targets
        or any(t not in TARGETS for t in targets)
    ):
        raise BuildError(
            f'{file}: tool.opgen.targets must be ["cpu"] or ["cpu", "cuda"], but is {targets!r}'
        )
    for key, value in table.items():
        if key not in _DEFAULTS:
            raise BuildError(
                f"{file}: [tool.opgen] has no setting {key!r}, only 'defs', 'out' and 'targets'"
            )
        # In TOML, "src\new" holds a line break.
        if not isinstance(value, str) or not value or re.search("[\0-\x1f]", value):
            raise BuildError(f"{file}: tool.opgen.{key} must name a folder, but is {value!r}")
    folders = {key: os.path.expanduser(value.replace("\\", "/")) for key, value in table.items()}
    return folders, tuple(targets)
