"""`opgen compile`: fill a package's cache of kernels by calling its operators on drawn inputs."""

from __future__ import annotations

import contextvars
import importlib.util
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from opgen.autodiff.grad_op import family
from opgen.checking import devices
from opgen.checking.emulator import Emulator
from opgen.checking.samples import example_calls
from opgen.ir.operator import Operator
from opgen.project import manifest
from opgen.runtime.cuda import nvrtc
from opgen.runtime.cuda.backend import Cuda


def import_package(folder: Path) -> ModuleType:
    """A generated package from anywhere, under a name that nothing else has."""
    name = f"_opgen_built_{manifest.digest(os.fsencode(folder))}"
    spec = importlib.util.spec_from_file_location(name, folder / "__init__.py")
    assert spec and spec.loader
    package = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    return package


def cache_folder(package: ModuleType) -> Path | None:
    """Where the package stores the kernels that it compiles, if anywhere."""
    cache = importlib.import_module("._runtime.kernel_cache", package.__name__)
    return cache.writable_folder()  # type: ignore[no-any-return]


def precompile(package: ModuleType, operator: Operator, dtypes: Sequence[str]) -> None:
    """Run the plain call and the pullback, small and large, in each float type."""
    loader = importlib.import_module("._runtime.cpu.jit.loader", package.__name__)
    context = contextvars.copy_context()
    context.run(loader.compiling_ahead.set, True)
    context.run(_rehearse, package, operator, dtypes)


class _Collector(Emulator):
    """A driver that notes each program, and runs none."""

    def __init__(self) -> None:
        super().__init__()
        self.programs: set[str] = set()

    def launch(self, program: str, *_: Any) -> None:
        self.programs.add(program)


def cuda_programs(package: ModuleType, operator: Operator, dtypes: Sequence[str]) -> set[str]:
    """Those that the same calls would launch. The package's operator is left on that back end."""
    collector, names = _Collector(), [member.name for member in family(operator)]
    devices.retarget(package, names, Cuda(lambda: collector))
    _rehearse(package, operator, dtypes)
    return collector.programs


def compile_for_gpu(
    package: ModuleType, programs: Iterable[str], arch: str
) -> list[nvrtc.Compiled]:
    """Compile them on all cores, into the package's cache."""
    cache = importlib.import_module("._runtime.kernel_cache", package.__name__)

    def stored(program: str) -> nvrtc.Compiled:
        compiled = nvrtc.compile_program(program, arch)
        cache.store(nvrtc.key_of(program, arch), compiled.cubin)
        return compiled

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(stored, programs))


def _rehearse(package: ModuleType, operator: Operator, dtypes: Sequence[str]) -> None:
    function = getattr(package, operator.name)
    differentiable = function._operator.maker is not None
    for drawn, attrs in example_calls(operator):
        for dtype in dtypes:
            inputs = {n: x.astype(dtype) if x.dtype.kind == "f" else x for n, x in drawn.items()}
            function(**inputs, **attrs)
            if differentiable:
                _rehearse_gradient(package, function, {**inputs, **attrs})


def _rehearse_gradient(package: ModuleType, function: Any, arguments: Mapping[str, Any]) -> None:
    """Sizes decide which residuals `vjp` keeps, and a later call of a pullback has fewer saved."""
    runtime = importlib.import_module("._runtime.calls.pullbacks", package.__name__)
    operator, inputs, attrs = runtime.bind(function, (), arguments)
    grad, names = operator.grad, [each.name for each in operator.residuals]
    usual = [each.name for each in operator.residuals if not each.is_costly]
    for kept in [], usual, names:
        outputs = operator.run(inputs, attrs, (*operator.everything._fields, *kept), key=0)
        leading, saved = runtime.kept_for_backward(operator, inputs, outputs)
        incoming = [np.ones_like(outputs[name.removesuffix("_grad")]) for name in grad.incoming]
        for passed in saved, [None] * len(saved):
            grad.run([*leading, *incoming, *passed, *map(outputs.get, kept)], attrs, key=0)
    operator.backend.checksum(np.zeros(runtime.LEAST_HELD_BYTES, np.uint8))
