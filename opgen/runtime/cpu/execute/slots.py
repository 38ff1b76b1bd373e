"""Give each array of a call its slot, as the jobs come to need it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ...spec.dtypes import Array
from ..machine import MOST_LANES
from ..schedule.layout import NOWHERE, Buffer

Allocation: TypeAlias = tuple[tuple[int, ...], np.dtype[Any]]
NUMBERS = "table of numbers"


class Slots:
    """The arrays are the constants, the arguments, the results, and then the temporaries."""

    def __init__(
        self, absent: Iterable[Buffer], arguments: Sequence[str], results: Mapping[str, Buffer]
    ) -> None:
        fills = {NOWHERE: np.zeros(MOST_LANES)}
        fills |= {each.array: np.full(MOST_LANES, each.default, each.dtype) for each in absent}
        self.constants: list[Array] = [*fills.values()]
        names = [*fills, NUMBERS, *arguments, *results]
        self.named = {name: slot for slot, name in enumerate(names)}
        self.first_new = len(names) - len(results)
        self.allocations: list[Allocation] = [(r.shape or (), r.dtype) for r in results.values()]
        self.in_scratch: set[str] = set()  # the arrays that the present series keeps there
        self._temporaries: dict[tuple[str, Allocation], int] = {}
        self._vacant: dict[Allocation, list[int]] = defaultdict(list)

    def __len__(self) -> int:
        return self.first_new + len(self.allocations)

    def of(self, buffer: Buffer, copies: int = 1) -> int:
        if buffer.array in self.named:
            return self.named[buffer.array]
        size = 0 if buffer.array in self.in_scratch else copies * buffer.size
        key = buffer.array, ((size,), buffer.dtype)
        if key not in self._temporaries and self._vacant[key[1]]:
            self._temporaries[key] = self._vacant[key[1]].pop()
        elif key not in self._temporaries:
            self._temporaries[key] = len(self)
            self.allocations.append(key[1])
        return self._temporaries[key]

    def release(self, arrays: Collection[str]) -> None:
        """Let later temporaries have the memory of these, which no step uses any more."""
        for (array, allocation), slot in self._temporaries.items():
            if array in arrays:
                self._vacant[allocation].append(slot)
