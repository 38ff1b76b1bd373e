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
    """Shapes decide whether `vjp` runs an operator or its twin, so both need their kernels."""
    runtime = importlib.import_module("._runtime.calls.pullbacks", package.__name__)
    original, inputs, attrs = runtime.bind(function, (), arguments)
    for keeper in dict.fromkeys([original, original.lean]):
        outputs = keeper.run(inputs, attrs, key=0)
        leading, saved = runtime.kept_for_backward(keeper, inputs, outputs, original)
        incoming = [np.ones_like(outputs[n.removesuffix("_grad")]) for n in keeper.grad.incoming]
        keeper.grad.run([*leading, *incoming, *saved], attrs, key=0)
        if len(saved) > len(original.grad.schema.saved):  # a costly value, which may go unkept
            keeper.grad.run([*leading, *incoming, *saved[:-1], None], attrs, key=0)
