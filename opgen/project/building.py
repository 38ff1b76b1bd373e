"""`opgen build`: load, render, and compare or write."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from filelock import FileLock

from opgen.codegen import render
from opgen.dsl.define import Declaration
from opgen.errors import BuildError, DeclarationError
from opgen.project import loading, manifest, writing
from opgen.project.settings import Folders


def render_files(
    declarations: Sequence[Declaration],
    defs: Path | None = None,
    mistakes: Sequence[object] = (),
    progress: Callable[[str], None] = lambda name: None,
) -> dict[str, str]:
    """The unformatted text of a package. Raises `BuildError` with these mistakes and its own."""
    operators = [loading.portable(each._operator(), defs) for each in declarations]
    files: dict[str, str] = {}
    problems = list(mistakes)
    for declaration, operator in zip(declarations, operators, strict=True):
        progress(operator.name)
        try:
            files |= render.render_operator(operator)
        except DeclarationError as mistake:
            mistake.location, mistake.operator = declaration._location, operator.name
            problems.append(mistake)
    if problems:
        raise BuildError(*problems)
    return files | render.render_package(operators)


def build(
    folders: Folders, check: bool = False, progress: Callable[[str], None] = lambda name: None
) -> tuple[list[Declaration], writing.Changes]:
    """Update the package, or with `check` only find out what an update would change."""
    # Loading is under the lock too, so that the last build to finish saw the latest declarations.
    name = f"opgen-{manifest.digest(os.fsencode(folders.out.resolve()))}.lock"
    with FileLock(Path(tempfile.gettempdir(), name)):
        declarations, mistakes = loading.load_leniently(folders.defs)
        files = render_files(declarations, folders.defs, mistakes, progress)
        return declarations, (writing.compare if check else writing.update)(folders.out, files)
