"""Packages that exist in memory only, for notebooks and for checking.

They all use opgen's own runtime, and so share its thread pool and its cache of kernels. Each is
a submodule of this one, named by its content and kept in that cache, so that any process on the
machine can import it to unpickle an operator.
"""

from __future__ import annotations

import importlib
import json
import linecache
import sys
from collections.abc import Iterable, Mapping, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

from opgen.dsl.define import Declaration
from opgen.errors import BuildError, DeclarationError
from opgen.project import building, loading
from opgen.runtime import kernel_cache

__path__: list[str] = []
_PREFIX = f"{__name__}._"


def _split(module_name: str) -> list[str]:
    """The key of a module's package, then the parts of its path. After a dash, it is a copy's."""
    key, *parts = module_name.removeprefix(_PREFIX).split(".")
    return [key.partition("-")[0], *parts]


class _MemoryImporter(MetaPathFinder, Loader):
    def __init__(self) -> None:
        self.packages: dict[str, Mapping[str, str]] = {}

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not fullname.startswith(_PREFIX):
            return None
        key, *parts = _split(fullname)
        if key not in self.packages:
            if (stored := kernel_cache.load(key)) is None:
                return None
            self.packages[key] = json.loads(stored)
        if parts[:1] == ["_runtime"]:
            return ModuleSpec(fullname, self)
        files, folder = self.packages[key], "".join(f"{part}/" for part in parts)
        if any(file.startswith(folder) for file in files):
            return ModuleSpec(fullname, self, origin=f"{folder}__init__.py", is_package=True)
        file = "/".join(parts) + ".py"
        return ModuleSpec(fullname, self, origin=file) if file in files else None

    def get_data(self, path: str) -> bytes:
        key, _, origin = path.removeprefix("<opgen ").partition(">/")
        return self.packages[key][origin].encode()

    def exec_module(self, module: ModuleType) -> None:
        name, origin = module.__name__, module.__spec__ and module.__spec__.origin
        key, *parts = _split(name)
        if not isinstance(origin, str):
            sys.modules[name] = importlib.import_module(".".join(["opgen.runtime", *parts[1:]]))
            return
        text, file = self.packages[key].get(origin, ""), f"<opgen {key}>/{origin}"
        # Tracebacks and `inspect.getsource` read from here.
        linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
        module.__file__ = file
        exec(compile(text, file, "exec", dont_inherit=True), vars(module))


_importer = _MemoryImporter()
sys.meta_path.insert(0, _importer)


def build_in_memory(declarations: Iterable[Declaration], cuda: bool = True) -> ModuleType:
    """Build declarations into a package and import it. A lone mistake is raised as it is."""
    sound, mistakes = loading.sift(declarations)
    try:
        rendered = building.render_files(sound, mistakes=mistakes, cuda=cuda)
    except BuildError as error:
        if len(error.problems) == 1 and isinstance(error.problems[0], DeclarationError):
            raise error.problems[0] from None
        raise
    files = {path: text for path, text in rendered.items() if not path.startswith("_runtime/")}
    key = kernel_cache.digest(sorted(files.items()))
    kernel_cache.store(key, json.dumps(files).encode())
    _importer.packages[key] = files
    return importlib.import_module(_PREFIX + key)
