"""The calls that one operator is tried on, in stages that can run side by side."""

from __future__ import annotations

import importlib
import itertools
from collections.abc import Callable, Iterable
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
    """Each stage raises Mismatch, or NoSampleError. `progress` hears what is about to be tried.

    A stage draws the same calls whichever others have run.
    """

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
        self._sampler.restart(0)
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

    def kernel_stages(self, package: ModuleType) -> list[Callable[[], None]]:
        """The first two compile most of the kernels that the others use."""
        check, pullbacks = (
            KernelCheck(self._members, package),
            PullbackCheck(self._members, package),
        )
        single, double = partial(check, dtype=np.float32), partial(check, dtype=np.float64)
        sampler = self._sampler
        sampler.restart(1)
        plain = sampler.small(plain=True)

        def small() -> None:
            self._try("small inputs", plain, single)
            self._try("strided inputs", plain, partial(single, strided=True))
            self._non_finite(pullbacks, plain, _NON_FINITE)

        def precise() -> None:
            self._try("float64", sampler.small(spread="wide"), double)

        def other(spread: str, value: float) -> None:
            self._try("other shapes and attrs", call := sampler.small(spread=spread), single)
            self._non_finite(pullbacks, call, [value])

        def empty() -> None:
            for call in sampler.empty():
                self._try("empty inputs", call, single)

        def large() -> None:
            self._try("large inputs", call := sampler.large(), partial(single, threaded=True))
            self._try("NaN in large inputs", sampler.spoiled(call, np.nan, call.inputs), pullbacks)

        def long_sums() -> None:
            for call in itertools.islice(sampler.long_sums(), _LONG_SUMS):
                self._try("long sums", call, partial(pullbacks, alter=_levelled, drift=DRIFT))

        def seeded(seed: int, stage: Callable[[], None]) -> None:
            sampler.restart(seed)
            stage()

        halves = (partial(self._half, pullbacks, plain, name) for name in ("float16", "bfloat16"))
        draws = zip(("normal", "normal", "wide"), _NON_FINITE[1:], strict=True)
        others = (partial(other, *each) for each in draws)
        stages: list[Callable[[], None]]
        stages = [small, precise, large, *halves, *others, empty, long_sums]
        return [partial(seeded, seed, stage) for seed, stage in enumerate(stages, 2)]

    def _non_finite(self, check: PullbackCheck, call: Call, values: Iterable[float]) -> None:
        """One tensor at a time, so that most results stay finite."""
        floats = [name for name, x in call.inputs.items() if x.dtype.kind == "f"]
        for value in values:
            call = self._sampler.refilled(call)
            for name in floats:
                self._try("NaN and infinity", self._sampler.spoiled(call, value, [name]), check)
            if self._members[1:]:
                spoil = partial(with_one, value, rng=self._sampler.rng)
                self._try("NaN and infinity", call, partial(check, alter=spoil))

    def _half(self, check: PullbackCheck, call: Call, name: str) -> None:
        """A new layout would be another compilation, so it keeps to the shapes of this call."""
        try:
            dtype = getattr(np, name, None) or importlib.import_module("ml_dtypes").bfloat16
        except ImportError:
            self.remarks.append("no bfloat16, which needs ml_dtypes")
            return
        calls = [self._sampler.refilled(call, spread) for spread in ["normal"] * 6 + ["wide"] * 2]
        calls += [self._sampler.spoiled(call, value, call.inputs) for value in _NON_FINITE]
        for each in calls:
            self._try(name, each, partial(check, dtype=dtype))

    def _try(self, stage: str, call: Call, trial: Callable[[Call], None]) -> None:
        self._progress(stage)
        self.calls += 1
        with np.errstate(all="ignore"):
            try:
                trial(call)
            except Mismatch as fault:
                self._progress("a smaller input that fails")
                raise shrunk(self._operator, call, trial, fault) from None
