"""The CPU as calls see it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..spec.backend import Neighbour, Signature
from ..spec.dtypes import Array
from ..spec.plan import Plan
from ..spec.schema import Residual
from ..spec.shapes import Shapes
from .checksums import checksum_of
from .execute.executable import CpuExecutable
from .jit import loader
from .machine import Machine, host
from .routines.cpython import as_builtin
from .schedule.forms import CpuPlan

_MOST_KEPT_BYTES = 2**24  # about what stays in the cache


@dataclass(frozen=True)
class Cpu:
    """Calls are scheduled for `machine`. Their code is always compiled for the host."""

    machine: Machine = field(default_factory=host)

    def plan(self, shapes: Shapes, wanted: Collection[str]) -> Plan:
        return CpuPlan(shapes, wanted)

    def prepare(self, plan: Plan, signature: Signature) -> CpuExecutable:
        return CpuExecutable(plan, signature, self.machine)

    def repays_keeping(self, residual: Residual, nbytes: int) -> bool:
        """With 64-byte vectors, a function takes no longer than a write and a read."""
        is_slow = residual.kind == "product" or self.machine.vector_bytes < 64
        return is_slow and nbytes <= _MOST_KEPT_BYTES

    def overlap_test(self, neighbours: Sequence[Neighbour]) -> Callable[..., bool]:
        words = np.array([len(neighbours), *itertools.chain(*neighbours)], np.int64)
        return as_builtin(loader.support_address("is_clear"), words)  # type: ignore[no-any-return]

    def checksum(self, array: Array) -> object:
        return checksum_of(array)
