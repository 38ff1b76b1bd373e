"""`opgen compile`: fill a package's cache of kernels by calling its operators on drawn inputs."""

from __future__ import annotations

import contextvars
import importlib.util
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from opgen.checking.samples import example_calls
from opgen.ir.operator import Operator
from opgen.project import manifest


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
    cache = importlib.import_module("._runtime.cpu.jit.cache", package.__name__)
    return cache.writable_folder()  # type: ignore[no-any-return]


def precompile(package: ModuleType, operator: Operator, dtypes: Sequence[str]) -> None:
    """Run the plain call and the pullback, small and large, in each float type."""
    loader = importlib.import_module("._runtime.cpu.jit.loader", package.__name__)
    context = contextvars.copy_context()
    context.run(loader.compiling_ahead.set, True)
    context.run(_rehearse, package, operator, dtypes)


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
    summaries = [each.name for each in operator.residuals if each.kind == "summary"]
    for kept in [], summaries, names:
        outputs = operator.run(inputs, attrs, (*operator.everything._fields, *kept), key=0)
        leading, saved = runtime.kept_for_backward(operator, inputs, outputs)
        incoming = [np.ones_like(outputs[name.removesuffix("_grad")]) for name in grad.incoming]
        for passed in saved, [None] * len(saved):
            grad.run([*leading, *incoming, *passed, *map(outputs.get, kept)], attrs, key=0)
    operator.backend.checksum(np.zeros(runtime.LEAST_HELD_BYTES, np.uint8))
