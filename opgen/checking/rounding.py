"""Tell a wrong value from one that rounding explains."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from opgen.checking.interpreter import Arrays, Call, Hook, interpret
from opgen.ir.build import Reduce, Scatter
from opgen.ir.combiners import SUM
from opgen.ir.functions import Map
from opgen.ir.nodes import Node, TensorRef, walk
from opgen.ir.operator import Operator
from opgen.ir.recurrences import Recur
from opgen.runtime.spec.dtypes import FLOATS, Array

_ULPS = 8  # the noise put on each operation
_TRIALS = 16
_MARGIN = 8
# These pass a value on unchanged, and a gradient finds a maximum by comparing it with its terms.
_EXACT = (
    "where",
    "neg",
    "abs",
    "stop_grad",
    "surrogate",
    "maximum",
    "minimum",
    "clip",
    "relu",
    "sign",
)


def is_sum(node: Node) -> bool:
    return isinstance(node, Reduce | Scatter) and node.combiner is SUM


def _rounds(node: Node) -> bool:
    inexact = is_sum(node) or node.reduces("prod")
    inexact |= isinstance(node, Map | TensorRef) and not node.calls(*_EXACT)
    return inexact and node.dtype is float and not node.uniform


def _noise(dtype: np.dtype[np.floating], trial: int, drift: float = 0) -> Hook:
    """Round as the float type does, but more coarsely. Trials come in opposite pairs."""
    rng = np.random.default_rng(trial // 2)
    usual = _ULPS * float(np.finfo(dtype).eps)

    def hook(node: Node, _: tuple[int, ...], value: Array) -> Array:
        if not _rounds(node):
            return value
        amplitude = (-1) ** trial * max(usual, is_sum(node) * drift / _MARGIN)
        noisy = value * (1 + amplitude * rng.uniform(-1, 1, value.shape))
        return np.asarray(noisy).astype(dtype).astype(float)

    return hook


def _agree(actual: Array, expected: Array, tolerance: Array) -> Array:
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.asarray(same | (abs(actual - expected) <= tolerance))


def _shift(noisy: Array, clean: Array) -> Array:
    noisy, clean = noisy.astype(float), clean.astype(float)
    return np.where(_agree(noisy, clean, np.zeros(())), 0, abs(noisy - clean))


def _scale(values: Array) -> Array:
    """What an error in each element is measured against: its size, and that of a typical one."""
    sizes = np.where(np.isfinite(values), abs(values.astype(float)), 0)
    return np.asarray(sizes + (np.median(sizes) if sizes.size else 0))


def _recurs(operator: Operator) -> bool:
    return any(isinstance(node, Recur) for node in walk(operator.formulas.values()))


def _diverged(noisy: Array, clean: Array) -> bool:
    """Whether a recurrence has amplified the noise until it follows another path altogether."""
    return bool((_shift(noisy, clean) > _scale(clean) / 10).sum() > 1 + clean.size / 100)


def is_chaotic(operator: Operator, call: Call) -> bool:
    """Whether rounding to float32 sends a recurrence another way, so that no result is right."""
    if not _recurs(operator):
        return False
    try:
        noisy = interpret(operator, call, _noise(np.dtype(np.float32), 0))
    except IndexError:
        return True
    with np.errstate(all="ignore"):
        return any(_diverged(noisy[name], x) for name, x in interpret(operator, call).items())


def beyond_doubt(operator: Operator, call: Call, results: Arrays) -> Arrays:
    """The elements that no rearrangement of the formula changes.

    Algebra turns NaN into infinity and back, as `inf * a - inf * b` and `inf * (a - b)` show. So an
    element counts if it is the same with NaN for each infinite input, and with either infinity for
    each sum that is NaN.
    """
    infinite = {name: x for name, x in call.inputs.items() if np.isinf(x).any()}
    if not infinite:
        return {name: np.ones(x.shape, bool) for name, x in results.items()}

    def settling_on(limit: float) -> Hook:
        return lambda node, _, x: (
            np.where(np.isnan(x), limit, x) if is_sum(node) and _rounds(node) else x
        )

    unknown = call.with_inputs({n: np.where(np.isinf(x), np.nan, x) for n, x in infinite.items()})
    variants = [(unknown, None), (call, settling_on(np.inf)), (call, settling_on(-np.inf))]
    try:
        others = [interpret(operator, *variant) for variant in variants]
    except IndexError:
        return {name: np.zeros(x.shape, bool) for name, x in results.items()}
    return {name: np.all([x == each[name] for each in others], 0) for name, x in results.items()}


def _through_half(actual: Array, expected: Array) -> Array:
    """The number nearest to the expected one that is within a unit in the last place."""
    above, below = (np.nextafter(actual, actual.dtype.type(way)) for way in (np.inf, -np.inf))
    middle, low, high = (each.astype(float) for each in (actual, below, above))
    return np.where(np.isnan(expected), middle, np.clip(expected, low, high))


def first_difference(
    actual: Array,
    expected: Array,
    name: str,
    sources: Iterable[Operator],
    call: Call,
    relative: float = 0,
    drift: float = 0,
    among: Array | bool = True,
) -> tuple[int, ...] | None:
    """The first element that differs by more than rounding can explain.

    What rounding can do is measured: `sources` compute the output `name` again with noise on each
    operation. So cancellation, and a value that lies at a kink or a tie, excuse just the elements
    that they touch. `drift` is the relative error that a sum may have. A result in half precision
    is a float32 one, rounded once.
    """
    if actual.dtype.name in FLOATS[:2]:
        actual = _through_half(actual, expected)
    floats = [x.dtype for x in (*call.inputs.values(), actual) if x.dtype.kind == "f"]
    dtype: np.dtype[Any] = floats[0] if floats else np.dtype(float)
    actual, expected = actual.astype(float), expected.astype(float)
    with np.errstate(all="ignore"):
        limits = np.finfo(dtype)
        closeness = max(relative, drift / 2, 2 * _ULPS * float(limits.eps))
        tolerance = closeness * _scale(expected) + _ULPS * float(limits.tiny)
        wrong = among & ~_agree(actual, expected, tolerance)
        for source in sources if wrong.any() else ():
            clean = interpret(source, call)[name]
            for trial in range(_TRIALS):
                try:
                    noisy = interpret(source, call, _noise(dtype, trial, drift))[name]
                except IndexError:
                    continue
                shift = _shift(noisy, clean)
                is_excused = _agree(actual, expected, tolerance + _MARGIN * shift)
                wrong = wrong & np.isfinite(shift) & ~is_excused
                if not wrong.any() or (_recurs(source) and _diverged(noisy, clean)):
                    return None
    return tuple(np.argwhere(wrong)[0].tolist()) if wrong.any() else None
