"""Packages that exist in memory only, for notebooks and for checking.

They all use opgen's own runtime, and so share its thread pool and its cache of kernels.
"""

from __future__ import annotations

import importlib
import linecache
import sys
from collections.abc import Iterable, Mapping, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

from opgen.dsl.define import Declaration
from opgen.errors import BuildError, DeclarationError
from opgen.project import building, loading, manifest


class _MemoryImporter(MetaPathFinder, Loader):
    def __init__(self) -> None:
        self.packages: dict[str, Mapping[str, str]] = {}

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package, *parts = fullname.split(".")
        if package not in self.packages:
            return None
        if parts[:1] == ["_runtime"]:
            return ModuleSpec(fullname, self)
        files, folder = self.packages[package], "".join(f"{part}/" for part in parts)
        if any(file.startswith(folder) for file in files):
            return ModuleSpec(fullname, self, origin=f"{folder}__init__.py", is_package=True)
        file = "/".join(parts) + ".py"
        return ModuleSpec(fullname, self, origin=file) if file in files else None

    def exec_module(self, module: ModuleType) -> None:
        name, origin = module.__name__, module.__spec__ and module.__spec__.origin
        package = name.partition(".")[0]
        if not isinstance(origin, str):
            shared = name.replace(f"{package}._runtime", "opgen.runtime", 1)
            sys.modules[name] = importlib.import_module(shared)
            return
        text, file = self.packages[package].get(origin, ""), f"<{package}>/{origin}"
        # Tracebacks and `inspect.getsource` read from here.
        linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
        module.__file__ = file
        exec(compile(text, file, "exec", dont_inherit=True), vars(module))


_importer = _MemoryImporter()
sys.meta_path.insert(0, _importer)


def build_in_memory(declarations: Iterable[Declaration]) -> ModuleType:
    """Build declarations into a package and import it. A lone mistake is raised as it is."""
    sound, mistakes = loading.sift(declarations)
    try:
        rendered = building.render_files(sound, mistakes=mistakes)
    except BuildError as error:
        if len(error.problems) == 1 and isinstance(error.problems[0], DeclarationError):
            raise error.problems[0] from None
        raise
    files = {path: text for path, text in rendered.items() if not path.startswith("_runtime/")}
    # Named by content, so that a spawned process that builds the same package can unpickle from it.
    name = f"_opgen_{manifest.digest(repr(sorted(files.items())).encode())}"
    _importer.packages[name] = files
    return importlib.import_module(name)
