"""`opgen build`: load, render, and compare or write."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from filelock import FileLock, Timeout

from opgen.codegen import render
from opgen.dsl.define import Declaration
from opgen.errors import BuildError, DeclarationError
from opgen.project import loading, manifest, writing
from opgen.project.memo import Memo
from opgen.project.progress import counted
from opgen.project.settings import Folders

_ATTRIBUTES = ".gitattributes"
_FOLDED = "# Written by `opgen build`, so that reviews fold this package.\n* linguist-generated\n"


def render_files(
    declarations: Iterable[Declaration],
    defs: Path | None = None,
    mistakes: Sequence[object] = (),
    memo: Memo | None = None,
    cuda: bool = True,
) -> dict[str, str]:
    """The unformatted text of a package. Raises `BuildError` with these mistakes and its own."""
    render_operator = memo.rendered if memo else render.render_operator
    operators, problems = [], list(mistakes)
    files: dict[str, str] = {}
    for declaration in declarations:
        operators.append(loading.portable(declaration._operator(), defs))
        try:
            files |= render_operator(operators[-1], cuda)
        except DeclarationError as mistake:
            mistake.location, mistake.operator = declaration._location, declaration.name
            problems.append(mistake)
    if problems:
        raise BuildError(*problems)
    return files | render.render_package(operators, cuda)


def _attributes(package: Path) -> dict[str, str]:
    """Nothing, if the user keeps attributes of their own there."""
    file = package / _ATTRIBUTES
    is_unlisted = file.is_file() and _ATTRIBUTES not in manifest.read(package)
    is_own = is_unlisted and file.read_text("utf-8", "replace") != _FOLDED
    return {} if is_own else {_ATTRIBUTES: _FOLDED}


def _render_folder(folders: Folders, memo: Memo | None) -> tuple[list[Declaration], dict[str, str]]:
    declarations, mistakes = loading.load_leniently(folders.defs)
    in_turn = counted("Generating", declarations, lambda each: each.name)
    files = render_files(in_turn, folders.defs, mistakes, memo, "cuda" in folders.targets)
    return declarations, files | _attributes(folders.out)


def compare(folders: Folders) -> tuple[list[Declaration], writing.Changes]:
    """What a build would change. Everything is rendered afresh, and nothing is written."""
    declarations, files = _render_folder(folders, None)
    return declarations, writing.compare(folders.out, files)


def build(folders: Folders) -> tuple[list[Declaration], writing.Changes]:
    # Loading is under the lock too, so that the last build to finish saw the latest declarations.
    with _alone(folders.out):
        memo = Memo(folders.out / "__pycache__" / "rendered")
        declarations, files = _render_folder(folders, memo)
        changes = writing.update(folders.out, files)
        memo.save()
    return declarations, changes


def _alone(package: Path) -> AbstractContextManager[object]:
    # One user may not open another's file in the temporary folder, hence the home in the name.
    identity = os.fsencode(f"{os.path.expanduser('~')} {package.resolve()}")
    lock = FileLock(Path(tempfile.gettempdir(), f"opgen-{manifest.digest(identity)}.lock"))
    try:
        return lock.acquire(timeout=0)
    except Timeout:
        print(f"Waiting for another build of {package}", file=sys.stderr, flush=True)
        return lock.acquire()
