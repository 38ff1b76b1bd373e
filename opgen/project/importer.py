"""Run the files of a declarations folder, which may import each other.

The folder never joins `sys.path`, so a file called `random.py` shadows nothing, and the files are
compiled from source each time, so no `.pyc` can be stale.
"""

from __future__ import annotations

import builtins
import importlib.util
import itertools
import os
import site
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType

from opgen.dsl.define import Declaration, collected

_loads = itertools.count()


def source_files(folder: Path) -> list[Path]:
    """The Python files under a folder, hidden ones aside, in the same order on every system."""
    found: list[Path] = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += (Path(parent, n) for n in names if n.endswith(".py") and not n.startswith("."))
    return sorted(found, key=lambda path: path.parts)


def _is_installed(name: str) -> bool:
    if name in sys.stdlib_module_names or name == "opgen":
        return True
    spec = importlib.util.find_spec(name)
    libraries = (*site.getsitepackages(), site.getusersitepackages())
    return bool(spec and spec.origin and spec.origin.startswith(libraries))


def _find(folder: Path, name: str) -> Path | None:
    file, package = folder / f"{name}.py", folder / name
    if file.is_file() and not (package / "__init__.py").is_file():
        return file
    return package if package.is_dir() else None


class Importer:
    """Runs each file at most once, and records what it declares and what it imports."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.declarations: defaultdict[Path, list[Declaration]] = defaultdict(list)
        self.imports: defaultdict[Path, set[Path]] = defaultdict(set)
        self._modules: dict[Path, ModuleType] = {}
        self._failures: dict[Path, BaseException] = {}
        self._prefix = f"_opgen_defs_{next(_loads)}"

    def run(self, path: Path) -> ModuleType:
        """The module of a file or a folder."""
        file = path / "__init__.py" if path.is_dir() else path
        if file in self._failures:
            raise self._failures[file]
        if file not in self._modules:
            name = ".".join((self._prefix, *file.relative_to(self.root).with_suffix("").parts))
            # Dataclasses and enums look their module up by name.
            module = sys.modules[name] = self._modules[file] = ModuleType(name)
            if file.name != "__init__.py" or file.is_file():
                self._execute(file, module)
        return self._modules[file]

    def _execute(self, file: Path, module: ModuleType) -> None:
        def import_here(
            name: str,
            globals: Mapping[str, object] | None = None,
            locals: Mapping[str, object] | None = None,
            fromlist: Sequence[str] | None = (),
            level: int = 0,
        ) -> ModuleType:
            return self._import(file, name, fromlist or (), level)

        scope = vars(module)
        scope.update(__file__=str(file), __builtins__={**vars(builtins), "__import__": import_here})
        token = collected.set(self.declarations[file])
        try:
            exec(compile(file.read_bytes(), file, "exec", dont_inherit=True), scope)
        except (Exception, SystemExit) as error:
            self._failures[file] = error
            raise
        finally:
            collected.reset(token)

    def _import(self, file: Path, name: str, fromlist: Sequence[str], level: int) -> ModuleType:
        parts = name.split(".") if name else []
        path = self._relative_start(file, level) if level else self._plain_start(file, parts.pop(0))
        if path is None:
            return builtins.__import__(name, fromlist=fromlist)
        first = module = self._use(file, path)
        for part in parts:
            path = _find(path, part)
            if path is None:
                raise ModuleNotFoundError(f"No module named {'.' * level + name!r}")
            child = self._use(file, path)
            vars(module).setdefault(part, child)
            module = child
        for item in fromlist:
            if not hasattr(module, item) and (found := _find(path, item)):
                setattr(module, item, self._use(file, found))
            if item != "*" and not hasattr(module, item):
                raise ImportError(f"cannot import name {item!r} from {'.' * level + name!r}")
        return module if fromlist else first

    def _use(self, file: Path, path: Path) -> ModuleType:
        self.imports[file].add(path / "__init__.py" if path.is_dir() else path)
        return self.run(path)

    def _relative_start(self, file: Path, level: int) -> Path:
        if level > len(file.relative_to(self.root).parts):
            raise ImportError(f"a relative import cannot reach outside {self.root.name}/")
        return file.parents[level - 1]

    def _plain_start(self, file: Path, name: str) -> Path | None:
        """Beside the file, then at the root, then the root itself. Installed modules come first."""
        root = self.root if name == self.root.name else None
        candidates = (_find(file.parent, name), _find(self.root, name), root)
        found = next((path for path in candidates if path not in (None, file)), None)
        return None if found is None or _is_installed(name) else found
