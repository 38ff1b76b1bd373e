"""The calls that one operator is tried on, in order from the cheapest check to the dearest."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import ModuleType

import numpy as np

from opgen.autodiff.grad_op import family
from opgen.checking.findings import Mismatch
from opgen.checking.gradients import GradientCheck
from opgen.checking.interpreter import Call
from opgen.checking.kernels import KernelCheck
from opgen.checking.samples import Sampler
from opgen.checking.shrinking import shrunk
from opgen.ir.operator import Operator

_LEAST_CALLS, _MOST_CALLS = 16, 48


class Examination:
    """Each stage raises Mismatch, or NoSampleError. `progress` hears what is about to be tried."""

    def __init__(
        self, operator: Operator, progress: Callable[[str], None] = lambda stage: None
    ) -> None:
        self._operator, self._progress = operator, progress
        self._members = family(operator)
        self._sampler = Sampler(operator)
        self.calls = 0
        self.remarks: list[str] = []

    def formulas(self) -> None:
        """Check the gradients in the interpreter, which compiles nothing."""
        check = GradientCheck(self._members)
        for number in range(_MOST_CALLS):
            if number >= _LEAST_CALLS and check.tried == check.confirmed:
                break
            extreme = number % 4 == 3
            call = self._sampler.small(plain=not number, spread="wide" if extreme else "normal")
            self._try("gradients", call, partial(check, extreme=extreme))
        if never := sorted(check.tried - check.finite):
            raise Mismatch(
                f"{never[0]} was NaN or infinite in every sample, so nothing was checked",
                self._operator,
                self._sampler.small(plain=True),
                "Mend the formula, or give its domain with sample=, as in sample=og.gt(100).",
            )
        if check.surrogates:
            self.remarks.append(f"surrogate gradient for {', '.join(sorted(check.surrogates))}")
        if unsure := sorted(check.tried - check.confirmed):
            self.remarks.append(f"too rough for finite differences: {', '.join(unsure)}")

    def kernels(self, package: ModuleType) -> None:
        check, sampler = KernelCheck(self._members, package), self._sampler
        single, double = partial(check, dtype=np.float32), partial(check, dtype=np.float64)
        plain = sampler.small(plain=True)
        self._try("small inputs", plain, single)
        self._try("float64", sampler.small(spread="wide"), double)
        for spread in ("normal", "normal", "wide"):
            self._try("other shapes and attrs", sampler.small(spread=spread), single)
        for call in sampler.empty():
            self._try("empty inputs", call, single)
        self._try("strided inputs", plain, partial(single, strided=True))
        self._try("large inputs", sampler.large(), partial(single, threaded=True))

    def _try(self, stage: str, call: Call, trial: Callable[[Call], None]) -> None:
        self._progress(stage)
        self.calls += 1
        with np.errstate(all="ignore"):
            try:
                trial(call)
            except Mismatch as fault:
                self._progress("a smaller input that fails")
                raise shrunk(self._operator, call, trial, fault) from None
