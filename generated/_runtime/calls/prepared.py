# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""A call that has been checked and planned, for any arrays of one signature."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any, Protocol

import numpy as np

from ..locking import cached_property
from ..spec.backend import Backend, Signature
from ..spec.dtypes import Array
from ..spec.plan import Plan

_ZERO = np.array(0, np.int64)


def picker(places: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """As `itemgetter`, but it gives a sequence for any number of places."""
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1 or None) if places else slice(0))


class Called(Protocol):
    """What a prepared call needs of its operator."""

    name: str
    visible: tuple[str, ...]
    results: Any

    @property
    def backend(self) -> Backend: ...

    def fresh_key(self) -> int: ...


class PreparedCall:
    """Nothing here checks its arguments.

    `run` takes the table of numbers, the inputs, what `hidden` gives, and then any destinations
    in the order of `slots`. It gives all the arrays of the call, and then None.
    """

    def __init__(self, operator: Called, plan: Plan, signature: Signature, count: int) -> None:
        """`count` is the number of inputs that callers pass. The others are absent residuals."""
        self.operator, self.signature, self.draws = operator, signature, plan.draws
        self.executable = operator.backend.prepare(plan, signature)
        self.slots, self.run = self.executable.slots, self.executable.function()
        self.shapes: Mapping[str, Any] = plan.shapes.derived
        self.overlap_tests: dict[object, Callable[..., bool]] = {}  # by output and its layout
        self.backward: Any = None  # what `vjp` has worked out for such calls
        self.input_count, self._absent = count, (None,) * (len(signature.inputs) - count)
        self._takes_key = plan.takes_hidden
        self._usual = self._absent + (_ZERO, _ZERO) * self._takes_key

    def hidden(self, key: Any, offset: int = 0) -> Sequence[Any]:
        """The arguments that follow a caller's inputs. `key` may be a function that gives one."""
        if not (self.draws or (offset and self._takes_key)):
            return self._usual
        if key is None or callable(key):
            key = (key or self.operator.fresh_key)() if self.draws else 0
        start = np.array(offset, np.int64) if offset else _ZERO
        # A key may also be an array on a GPU, which the host cannot read.
        return *self._absent, key if isinstance(key, tuple) else np.array(key, np.int64), start

    @cached_property
    def result(self) -> Callable[..., Array]:
        """The only output, from the table of numbers, the inputs, and a destination or None."""
        function = self.executable.function(*self.slots)
        if not self._usual:
            return function
        return lambda *given: function(*given[:-1], *self.hidden(None), given[-1])

    @cached_property
    def package(self) -> Callable[[Sequence[Any]], Any]:
        """`Operator.package`, from what `run` gives."""
        places = [self.slots.get(name, -1) for name in self.operator.visible]
        if self.operator.results is None:
            return itemgetter(places[0])
        pick, results = picker(places), self.operator.results
        return lambda arrays: tuple.__new__(results, pick(arrays))

    @cached_property
    def heir(self) -> int | None:
        """The place among the destinations of an output that may overwrite the last input."""
        *_, last = self.signature.inputs
        may_overwrite = self.executable.may_overwrite
        return next((n for n, o in enumerate(self.slots) if may_overwrite(last.name, o)), None)
