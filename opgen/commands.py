"""What each command does and prints. Each returns whether it succeeded."""

from __future__ import annotations

import sys
import threading
from collections.abc import Sequence, Sized
from pathlib import Path

from opgen.errors import BuildError
from opgen.project import building, describing, loading, starting
from opgen.project.progress import counted
from opgen.project.settings import Folders, find_folders, shown
from opgen.project.writing import EDITED, Changes
from opgen.runtime import kernel_cache


def _count(things: Sized, noun: str) -> str:
    return f"{len(things)} {noun}{'s' * (len(things) != 1)}"


def _warn(line: str) -> None:
    print(line, file=sys.stderr)


def build(folders: Folders, check: bool = False) -> bool:
    """Generate the package from the declarations, rewriting only the files that changed."""
    declarations, changes = (building.compare if check else building.build)(folders)
    if check and changes:
        for path, reason in (changes.stale | dict.fromkeys(changes.obsolete, "obsolete")).items():
            _warn(f"{shown(folders.out / path)}: {reason}")
        _warn(f"{shown(folders.out)}/ is stale. Run `opgen build`.")
        return False
    _report(folders, declarations, changes)
    return True


def _report(folders: Folders, declarations: Sized, changes: Changes) -> None:
    for path, reason in changes.stale.items():
        if reason == EDITED:
            _warn(f"{shown(folders.out / path)} had been edited by hand, and was written again")
    for path in changes.disowned:
        _warn(f"{shown(folders.out / path)} is no longer generated, but was edited, so it stays")
    removed = len(changes.obsolete) - len(changes.disowned)
    outcome = f"{_count(changes.stale, 'file')} written" + f", {removed} removed" * bool(removed)
    print(
        f"{shown(folders.defs)}/ -> {shown(folders.out)}/: {_count(declarations, 'operator')},"
        f" {outcome if changes else 'up to date'}"
    )


def list_operators(folders: Folders) -> bool:
    """Print each declared operator with the summary of its doc."""
    for line in describing.listing(loading.load(folders.defs)):
        print(line)
    return True


def show(folders: Folders, name: str) -> bool:
    """Print an operator's schema, its formula and gradient as LaTeX, and its kernels."""
    print(describing.description(loading.load(folders.defs), name, folders.defs))
    return True


def explain(folders: Folders, name: str, words: Sequence[str]) -> bool:
    """Print the kernels, tasks and temporaries of a float32 call, and where it may be slow."""
    from opgen.project import explaining  # slow to import

    (declaration,) = loading.select(loading.load(folders.defs), [name.removesuffix("_grad")])
    for line in explaining.explanation(declaration, words):
        print(line)
    return True


def check(folders: Folders, names: Sequence[str], target: str) -> bool:
    """Test operators on drawn inputs: values, gradients and shapes. It needs no build."""
    from opgen import checking  # slow to import

    declarations = loading.select(loading.load(folders.defs), names)
    if not declarations:
        raise BuildError(f"{shown(folders.defs)}/ declares no operator, so nothing was checked")
    # A fork has only the thread that made it, and would wait for the others' locks forever.
    cores = checking.workers.available() if threading.active_count() == 1 else 1
    return checking.run(declarations, print, target, cores)


def init(folders: Folders) -> bool:
    """Start a project here, with one example declaration, and build it. Nothing is overwritten."""
    if example := starting.write_example(folders.defs):
        print(f"Created {shown(example)}")
    if folders != find_folders(climb=False):
        table, file = starting.settings_table(folders), Path("pyproject.toml")
        if file.exists():
            print(f"To use these folders without flags, put this in {file}:\n\n{table}")
        else:
            starting.create(file, table.encode())
            print(f"Created {file}")
    if folders.out.exists():
        print(f"Left {shown(folders.out)}/ as it is")
    else:
        build(folders)
    print(f"Next: edit {shown(folders.defs)}/ or run `opgen add NAME`, then run `opgen build`.")
    return True


def add(folders: Folders, names: Sequence[str]) -> bool:
    """Copy the stock or gallery files that declare these operators into the project."""
    for file, declared, is_new in starting.add_stock(folders.defs, names):
        contents = f" ({', '.join(declared)})" if declared else ""
        print(f"{'Added' if is_new else 'Already there:'} {shown(file)}{contents}")
    print("Next: run `opgen build`.")
    return True


def _architecture(folders: Folders, arch: str | None) -> str:
    from opgen.runtime.cuda import driver, nvrtc

    if "cuda" not in folders.targets:
        raise BuildError('this project leaves CUDA out\nAdd "cuda" to targets in [tool.opgen].')
    try:
        arch = arch or driver.driver_of(0).arch
        nvrtc.compile_program("", arch)
    except (ImportError, RuntimeError) as error:
        hint = "" if arch else "\nWithout a GPU, name one, as in --arch sm_90."
        raise BuildError(f"{error}{hint}") from None
    return arch


def compile_ahead(
    folders: Folders,
    names: Sequence[str],
    dtypes: Sequence[str] | None,
    target: str,
    arch: str | None,
) -> bool:
    """Build, then compile operators and their gradients, as for a deployment image."""
    from opgen import precompiling  # slow to import
    from opgen.checking.candidates import NoSampleError

    if arch and target != "cuda":
        raise BuildError("--arch names a GPU\nAdd --target cuda.")
    arch = _architecture(folders, arch) if target == "cuda" else None
    declarations, changes = building.build(folders)
    _report(folders, declarations, changes)
    package, compiled = precompiling.import_package(folders.out), []
    if not (cache := precompiling.cache_folder(package)):
        raise BuildError("there is no folder to store kernels in\nName one in NUMBA_CACHE_DIR.")
    chosen, problems, seen = loading.select(declarations, names), [], set[str]()
    for each in counted("Compiling", chosen, lambda each: each.name):
        arguments = package, each._operator(), dtypes or ("float32", "float64")
        try:
            if not arch:
                precompiling.precompile(*arguments)
            elif new := precompiling.cuda_programs(*arguments) - seen:
                seen |= new
                kernels = precompiling.compile_for_gpu(package, new, arch)
                print(
                    f"{each.name}: {_count(kernels, 'kernel')},"
                    f" up to {max(k.registers for k in kernels)} registers,"
                    f" {sum(k.spilled_bytes for k in kernels)} bytes spilled"
                )
            compiled.append(each)
        except NoSampleError as error:
            problems.append(f"{each.name} was not compiled: {error}")
    print(f"Compiled {_count(compiled, 'operator')} into {shown(cache)}/")
    if problems:
        raise BuildError(*problems)
    return True


def cache(folders: Folders, clear: bool) -> bool:
    """Show each folder of compiled kernels that this project uses, or empty them."""
    places = [*kernel_cache.folders(folders.out), *kernel_cache.folders()]
    found = {folder: kernel_cache.entries(folder) for folder in places if folder.is_dir()}
    for folder, entries in found.items():
        for file, _ in entries if clear else ():
            file.unlink(missing_ok=True)
        size = f"{_count(entries, 'kernel')}, {sum(size for _, size in entries) / 2**20:.1f} MiB"
        limit = f" of at most {kernel_cache.MOST_BYTES // 2**20}"
        print(f"{shown(folder)}/: {f'removed {size}' if clear else size + limit}")
    if not found:
        print("Nothing has been compiled yet")
    return True
