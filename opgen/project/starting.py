"""`opgen init` and `opgen add`, which put files into a project and never overwrite one."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from pathlib import Path

from opgen.errors import BuildError
from opgen.project import loading, manifest
from opgen.project.importer import Importer, source_files
from opgen.project.settings import Folders, shown

_OPGEN = Path(__file__).parents[1]
_EXAMPLE = '''\
import opgen as og


@og.define
def example(op: og.Op) -> None:
    """A smooth ramp. Edit or delete this file, then run `opgen build`."""
    x = op.input("x", doc="Input.")
    bend = op.attr("bend", 4.0, check=og.gt(0), doc="How wide the corner is.")
    op.output("out", (x + og.sqrt(x * x + bend)) / 2, doc="Result.")
'''


def create(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("xb") as opened:
        opened.write(content)


def write_example(defs: Path) -> Path | None:
    """Give a folder that has no declarations its first one."""
    if source_files(defs):
        return None
    create(defs / "example.py", _EXAMPLE.encode())
    return defs / "example.py"


def settings_table(folders: Folders) -> str:
    """The lines of a pyproject.toml in the current folder that name these folders."""
    defs, out = (
        json.dumps(Path(os.path.relpath(folder)).as_posix(), ensure_ascii=False)
        for folder in (folders.defs, folders.out)
    )
    return f"[tool.opgen]\ndefs = {defs}\nout = {out}\n"


def _shipped(inside: str, beside: str) -> Path:
    """A wheel has declarations inside the package, and a checkout has them beside it."""
    return _OPGEN / inside if (_OPGEN / inside).is_dir() else _OPGEN.parent / beside


def stock_folder() -> Path:
    return _shipped("_stock", "defs")


def _declared_names(folder: Path) -> tuple[Importer, dict[Path, list[str]]]:
    importer, _ = loading.run_files(folder)
    by_file = importer.declarations.items()
    return importer, {file: [each.name for each in declared] for file, declared in by_file}


def add_stock(defs: Path, names: Sequence[str]) -> list[tuple[Path, list[str], bool]]:
    """Copy the stock or gallery files that declare these names, with their imports, or none.

    Returns each file with the names that it declares, and whether it is new.
    """
    declared: dict[Path, list[str]] = {}
    importers: dict[Path, Importer] = {}
    for folder in (stock_folder(), _shipped("_gallery", "examples/gallery")):
        importer, by_file = _declared_names(folder)
        declared |= by_file
        importers |= dict.fromkeys(by_file, importer)
    known = sorted(name for each in declared.values() for name in each)
    try:
        loading.require_known(names, known, "stock operator")
    except BuildError as error:
        raise BuildError(*error.problems, f"You can add: {', '.join(known)}") from None
    sources = [file for file, each in declared.items() if set(each) & set(names)]
    for source in sources:  # the list grows while it is read
        sources += sorted(
            file for file in importers[source].imports[source] - {*sources} if file.is_file()
        )
    copies = {source: defs / source.relative_to(importers[source].root) for source in sources}
    _refuse_conflicts(copies, declared, defs)
    added = [(copy, declared[source], not copy.exists()) for source, copy in copies.items()]
    for source, copy in copies.items():
        if not copy.exists():
            create(copy, source.read_bytes())
    return added


def _refuse_conflicts(
    copies: dict[Path, Path], declared: dict[Path, list[str]], defs: Path
) -> None:
    taken = {name: file for file, names in _declared_names(defs)[1].items() for name in names}
    problems = []
    for source, copy in copies.items():
        if not copy.exists():
            problems += [
                f"the stock file {source.name} declares {name}, and so does {shown(taken[name])}"
                for name in declared[source]
                if name in taken
            ]
        elif manifest.digest(copy.read_bytes()) != manifest.digest(source.read_bytes()):
            problems.append(f"{shown(copy)} exists, and differs from the stock file {source}")
    if problems:
        raise BuildError("\n".join([*problems, "Nothing was copied. Rename or remove your own."]))
