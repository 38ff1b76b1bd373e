"""A call that has been checked and planned, for any arrays of one signature."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ..spec.backend import Backend, Signature
from ..spec.plan import Plan


class PreparedCall:
    """`run` takes the inputs, any hidden ones, and destinations in the order of `slots`."""

    def __init__(self, plan: Plan, signature: Signature, backend: Backend) -> None:
        self.executable, self.numbers = backend.prepare(plan, signature), np.zeros(1)
        self.draws, self.takes_hidden = plan.draws, plan.takes_hidden
        self.shapes: Mapping[str, Any] = plan.shapes.derived
        self.slots, self.dtypes = self.executable.slots, signature.dtypes
        self.run = self.function()

    def function(self, output: str | None = None) -> Callable[..., Any]:
        return partial(self.executable.function(output), self.numbers)
