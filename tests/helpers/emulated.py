"""Operators on the CUDA back end: on a GPU if there is one, and else on the emulator."""

from functools import cache

from gallery_cases import DECLARATIONS

import opgen as og
from opgen.checking import devices
from opgen.runtime.cuda.backend import Cuda


@cache
def on_cuda(name, **options):
    """A package with one stock or gallery operator."""
    package = og.compile([DECLARATIONS.get(name) or getattr(og.stock, name)])
    return devices.on_cuda(package, Cuda(devices.driver, **options))


def launches(name, *inputs, **attrs):
    """Those of a call, which is not run."""
    function = getattr(on_cuda(name.removesuffix("_grad")), name)
    operator = function._operator
    values = [attrs.get(spec.name, spec.default) for spec in operator.schema.attrs]
    inputs = [*inputs, *[None] * (len(operator.tensors) - len(inputs))]
    return operator.prepare(inputs, values, operator.visible)[0].executable.launches
