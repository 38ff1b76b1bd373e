"""An NVIDIA GPU as calls see it."""

from __future__ import annotations

import importlib
import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from types import ModuleType

from ..locking import importing
from ..spec.backend import Neighbour, Signature
from ..spec.dtypes import Array
from ..spec.plan import Plan
from ..spec.schema import Residual
from ..spec.shapes import Shapes
from .device import Driver
from .executable import CudaExecutable
from .kernel import Kernel
from .layout import Space
from .schedule import has_few_rows

_MOST_STEPS = 1024


class CudaPlan(Plan):
    def has_large_steps(self, along: str, axes: str) -> bool:
        """Each step of a sweep has launches of its own in the plan."""
        return super().has_large_steps(along, axes) and self.shapes.size(along) <= _MOST_STEPS

    def has_few_rows(self, kernel: Kernel) -> bool:
        return has_few_rows(kernel, Space(self.shapes.extents))  # type: ignore[arg-type]


def gpu(number: int = 0) -> Driver:
    from .driver import driver_of  # a user without a GPU need not have its libraries

    return driver_of(number)


@dataclass(frozen=True)
class Cuda:
    """NumPy arrays are copied to `host_driver`'s GPU. Temporaries over `most_bytes` are tiled."""

    host_driver: Callable[[], Driver] = gpu
    most_bytes: int = 2**28

    def plan(self, shapes: Shapes, wanted: Collection[str]) -> Plan:
        return CudaPlan(shapes, wanted)

    def prepare(self, plan: Plan, signature: Signature) -> CudaExecutable:
        return CudaExecutable(plan, signature, self.host_driver, self.most_bytes)

    def repays_keeping(self, residual: Residual, nbytes: int) -> bool:
        return False

    def overlap_test(self, neighbours: Sequence[Neighbour]) -> Callable[..., bool]:
        return lambda *_: False  # a destination is always written through a copy

    def checksum(self, array: Array) -> object:
        return zlib.crc32(array.tobytes())


def kernels_of(module: str) -> ModuleType:
    """The CUDA module of the operator that has this module."""
    package, _, name = module.rpartition("._ops.")
    with importing():
        return importlib.import_module(f"{package}._cuda.{name}")
