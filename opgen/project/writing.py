"""Bring a package on disk up to date with rendered text, all at once or not at all."""

from __future__ import annotations

import glob
import importlib.util
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from opgen.errors import BuildError
from opgen.project import manifest
from opgen.project.formatting import formatted
from opgen.project.progress import counted

EDITED = "edited by hand"


@dataclass(frozen=True)
class Changes:
    """`stale` says why each file must be written. `foreign` ones are in the way.

    Of the `obsolete` files, the `disowned` ones no longer hold what opgen wrote, so they stay.
    """

    stale: dict[str, str]
    obsolete: list[str]
    disowned: list[str]
    foreign: list[str]

    def __bool__(self) -> bool:
        return bool(self.stale or self.obsolete)


def compare(package: Path, files: Mapping[str, str]) -> Changes:
    entries = manifest.read(package)
    stale, foreign = {}, []
    for path, text in sorted(files.items()):
        file, entry = package / path, entries.get(path)
        if not file.exists():
            stale[path] = "missing"
        elif entry is None:
            stale[path] = f"not listed in {manifest.NAME}"
            if _on_disk(file) != manifest.digest(formatted(path, text)):
                foreign.append(path)
        elif entry.rendered != manifest.digest(text.encode()):
            stale[path] = "out of date"
        elif entry.written != _on_disk(file):
            stale[path] = EDITED
    obsolete = sorted(entries.keys() - files.keys())
    disowned = [
        path
        for path in obsolete
        if (package / path).exists() and _on_disk(package / path) != entries[path].written
    ]
    return Changes(stale, obsolete, disowned, foreign)


def update(package: Path, files: Mapping[str, str]) -> Changes:
    """Write what is stale and remove what is obsolete. The caller holds the package's lock."""
    changes = compare(package, files)
    if changes.foreign:
        listed = "".join(f"\n    {package / path}" for path in changes.foreign)
        raise BuildError(
            f"opgen would have to overwrite files that it did not write:{listed}\n"
            "Move them away, or choose another folder with --out."
        )
    if not changes:
        return changes
    old = manifest.read(package)
    contents = {
        path: formatted(path, files[path], _intact(package / path, old.get(path)))
        for path in counted("Formatting", changes.stale)
    }
    new = {
        path: manifest.Entry(manifest.digest(files[path].encode()), manifest.digest(content))
        for path, content in contents.items()
    }
    kept = {path: entry for path, entry in old.items() if path in files}
    # New files are claimed before they appear, so that the build after a killed one knows them.
    # An operator is listed in `__init__.py` only while its files exist.
    order = sorted(contents, key=lambda path: (path in old, "/" not in path))
    _replace_files(
        package,
        [
            (manifest.NAME, manifest.encode(new | old)),
            *((path, contents[path]) for path in order),
            *((path, None) for path in changes.obsolete if path not in changes.disowned),
            (manifest.NAME, manifest.encode(kept | new)),
        ],
    )
    return changes


def _on_disk(file: Path) -> str | None:
    return manifest.digest(file.read_bytes()) if file.is_file() else None


def _intact(file: Path, entry: manifest.Entry | None) -> bytes:
    """A file's content if it is still what opgen wrote, or else nothing."""
    return file.read_bytes() if entry and _on_disk(file) == entry.written else b""


def _replace_files(package: Path, steps: list[tuple[str, bytes | None]]) -> None:
    """Whatever is slow or can fill the disk happens first. The renames after it can be undone."""
    drafts = package / "__pycache__" / "drafts"
    shutil.rmtree(drafts, ignore_errors=True)
    drafts.mkdir(parents=True)
    moves = [
        (package / path, drafts / f"{number}.new", drafts / f"{number}.old")
        for number, (path, _) in enumerate(steps)
    ]
    begun = []
    try:
        for (file, draft, backup), (_, content) in zip(moves, steps, strict=True):
            if content is not None:
                draft.write_bytes(content)
                file.parent.mkdir(parents=True, exist_ok=True)
            if file.is_file():
                shutil.copy2(file, backup)
                if content is not None:
                    _date_after(draft, file)
        for file, draft, backup in moves:
            begun.append((file, backup))
            _move(draft, file)
    except BaseException:
        for file, backup in reversed(begun):
            _move(backup, file)
        raise
    finally:
        shutil.rmtree(drafts)
        for file, _, _ in moves:
            _forget_bytecode(file)
            for folder in (file.parent / "__pycache__", file.parent):
                with suppress(OSError):
                    folder.rmdir()


def _move(source: Path, file: Path) -> None:
    """Make `file` what `source` is, which may be nothing."""
    if source.exists():
        source.replace(file)
    else:
        file.unlink(missing_ok=True)


def _date_after(draft: Path, file: Path) -> None:
    """Python trusts a `.pyc` whose source has the same size and the same second."""
    earliest = int(file.stat().st_mtime) + 1
    if draft.stat().st_mtime < earliest:
        os.utime(draft, (earliest, earliest))


def _forget_bytecode(file: Path) -> None:
    Path(importlib.util.cache_from_source(file)).unlink(missing_ok=True)
    for compiled in file.parent.glob(f"__pycache__/{glob.escape(file.stem)}.*.pyc"):
        compiled.unlink(missing_ok=True)
