"""Run a package's NumPy functions on a GPU, or else on the emulator."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from functools import cache
from itertools import count
from types import ModuleType

from opgen.checking.emulator import Emulator
from opgen.runtime.cuda import backend
from opgen.runtime.cuda.device import Driver

_copies = count()


@cache
def driver() -> Driver:
    try:
        return backend.gpu()
    except (ImportError, RuntimeError):  # no libraries, no driver or no GPU
        return Emulator()


def on_cuda(package: ModuleType, chosen: backend.Cuda | None = None) -> ModuleType:
    """A second import of a package that was built in memory, whose operators all use CUDA."""
    twin = importlib.import_module(f"{package.__name__}-{next(_copies)}")
    retarget(twin, twin.__all__, chosen or backend.Cuda(driver))
    return twin


def retarget(package: ModuleType, names: Iterable[str], chosen: backend.Cuda) -> None:
    for name in names:
        if operator := getattr(getattr(package, name), "_operator", None):
            operator.retarget(chosen, backend.kernels_of(operator.module))
