"""The calls that one operator is tried on, in order from the cheapest check to the dearest."""

from __future__ import annotations

import importlib
import itertools
from collections.abc import Callable
from functools import partial
from types import ModuleType

import numpy as np

from opgen.autodiff.grad_op import family
from opgen.checking.findings import Mismatch
from opgen.checking.gradients import GradientCheck
from opgen.checking.interpreter import Arrays, Call
from opgen.checking.kernels import KernelCheck
from opgen.checking.pullbacks import PullbackCheck
from opgen.checking.samples import TERM, Sampler, with_one
from opgen.checking.shrinking import shrunk
from opgen.ir.operator import Operator

_LEAST_CALLS, _MOST_CALLS = 16, 48
_NON_FINITE = (np.nan, np.inf, np.nan, -np.inf)
_LONG_SUMS = 2  # each has a layout of its own, which costs a compilation
DRIFT = 6e-5  # about a thousand additions in float32


def _levelled(incoming: Arrays) -> Arrays:
    return {name: np.full_like(x, TERM) for name, x in incoming.items()}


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
        others = [sampler.small(spread=spread) for spread in ("normal", "normal", "wide")]
        for call in others:
            self._try("other shapes and attrs", call, single)
        for call in sampler.empty():
            self._try("empty inputs", call, single)
        self._try("strided inputs", plain, partial(single, strided=True))
        large = sampler.large()
        self._try("large inputs", large, partial(single, threaded=True))

        # Each new float type or layout is a compilation, so these keep to the shapes above.
        pullbacks = PullbackCheck(self._members, package)
        for call in (plain, *others):
            self._non_finite(pullbacks, call)
        self._try("NaN in large inputs", sampler.spoiled(large, np.nan, large.inputs), pullbacks)
        self._halves(pullbacks, plain)
        for call in itertools.islice(sampler.long_sums(), _LONG_SUMS):
            self._try("long sums", call, partial(pullbacks, alter=_levelled, drift=DRIFT))

    def _non_finite(self, check: PullbackCheck, call: Call) -> None:
        """One tensor at a time, so that most results stay finite."""
        floats = [name for name, x in call.inputs.items() if x.dtype.kind == "f"]
        for value in _NON_FINITE:
            call = self._sampler.refilled(call)
            for name in floats:
                self._try("NaN and infinity", self._sampler.spoiled(call, value, [name]), check)
            if self._members[1:]:
                spoil = partial(with_one, value, rng=self._sampler.rng)
                self._try("NaN and infinity", call, partial(check, alter=spoil))

    def _halves(self, check: PullbackCheck, call: Call) -> None:
        dtypes: list[type] = [np.float16]
        try:
            dtypes.append(importlib.import_module("ml_dtypes").bfloat16)
        except ImportError:
            self.remarks.append("no bfloat16, which needs ml_dtypes")
        spreads = ["normal"] * 6 + ["wide"] * 2
        calls = [self._sampler.refilled(call, spread) for spread in spreads]
        calls += [self._sampler.spoiled(call, value, call.inputs) for value in _NON_FINITE]
        for dtype, each in itertools.product(dtypes, calls):
            self._try(np.dtype(dtype).name, each, partial(check, dtype=dtype))

    def _try(self, stage: str, call: Call, trial: Callable[[Call], None]) -> None:
        self._progress(stage)
        self.calls += 1
        with np.errstate(all="ignore"):
            try:
                trial(call)
            except Mismatch as fault:
                self._progress("a smaller input that fails")
                raise shrunk(self._operator, call, trial, fault) from None
