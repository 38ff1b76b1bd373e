"""Turn declarations into operators, reporting every mistake at once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from opgen.dsl.define import Declaration
from opgen.errors import BuildError, DeclarationError, explain
from opgen.ir.operator import Location, Operator
from opgen.project.importer import Importer, source_files


def load(folder: Path) -> list[Declaration]:
    """The declarations under a folder, by name. Raises `BuildError` unless all are sound."""
    declarations, mistakes = load_leniently(folder)
    if mistakes:
        raise BuildError(*mistakes)
    return declarations


def load_leniently(folder: Path) -> tuple[list[Declaration], list[str]]:
    """The sound declarations under a folder, by name, and what is wrong with the rest."""
    if not folder.is_dir():
        raise BuildError(
            f"there is no folder {folder}\nRun `opgen init`, or name the folder with --defs."
        )
    importer, mistakes = run_files(folder)
    files = source_files(importer.root)
    sound, faults = sift(each for file in files for each in importer.declarations[file])
    in_order = sorted([*mistakes, *faults], key=lambda m: (m.location.file, m.location.line))
    # A broken helper fails every file that imports it, with the same words.
    return sorted(sound, key=lambda each: each.name), list(dict.fromkeys(map(str, in_order)))


def run_files(folder: Path) -> tuple[Importer, list[DeclarationError]]:
    """Run every file under a folder, whichever of them fail."""
    importer, mistakes = Importer(folder.absolute()), []
    for file in source_files(importer.root):
        try:
            importer.run(file)
        except (Exception, SystemExit) as error:
            mistakes.append(explain(error, Location(str(file), 1)))
    return importer, mistakes


def sift(declarations: Iterable[Declaration]) -> tuple[list[Declaration], list[DeclarationError]]:
    """Part the sound declarations from the mistakes, name clashes included."""
    sound: dict[str, Declaration] = {}
    mistakes = []
    for declaration in declarations:
        try:
            operator = declaration._operator()
        except DeclarationError as mistake:
            mistakes.append(mistake)
            continue
        first = sound.setdefault(operator.name.casefold(), declaration)
        if first is not declaration:
            mistakes.append(_clash(operator, first._operator()))
    return list(sound.values()), mistakes


def _clash(operator: Operator, first: Operator) -> DeclarationError:
    place = f"{Path(first.location.file).name}:{first.location.line}"
    cause = (
        f"a duplicate name: {operator.name!r} is already declared at {place}"
        if operator.name == first.name
        else f"{operator.name!r} differs only in case from {first.name!r} at {place},"
        " and some file systems would give both the same file"
    )
    mistake = DeclarationError(cause, "Rename one of them.", operator.location)
    mistake.operator = operator.name
    return mistake


def portable(operator: Operator, folder: Path | None = None) -> Operator:
    """The operator with a location that reads the same on every machine."""
    file = Path(operator.location.file)
    inside = folder is not None and file.is_relative_to(folder.absolute())
    name = file.relative_to(folder.absolute().parent).as_posix() if folder and inside else file.name
    return replace(operator, location=Location(name, operator.location.line))


def select(declarations: Sequence[Declaration], names: Sequence[str]) -> list[Declaration]:
    """The declarations with these names, or all of them for no names."""
    by_name = {each.name: each for each in declarations}
    require_known(names, by_name)
    return [by_name[name] for name in dict.fromkeys(names or by_name)]


def require_known(names: Iterable[str], known: Iterable[str], kind: str = "operator") -> None:
    known, problems = list(known), []
    for name in names:
        if name not in known:
            hint = "".join(f" Did you mean {m!r}?" for m in get_close_matches(name, known, n=1))
            problems.append(f"there is no {kind} {name!r}.{hint}")
    if problems:
        raise BuildError(*problems)
