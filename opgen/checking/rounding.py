"""Tell a wrong value from one that rounding explains."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from opgen.checking.interpreter import Call, Hook, interpret
from opgen.ir.nodes import Node, walk
from opgen.ir.operator import Operator
from opgen.runtime.arguments import Array

_ULPS = 8  # the noise put on each operation
_TRIALS = 16
_MARGIN = 8
# These pass a value on unchanged, and a gradient finds a maximum by comparing it with its terms.
_EXACT = ("where", "neg", "abs", "stop_grad", "maximum", "minimum", "clip", "relu", "sign")


def _noise(dtype: np.dtype[np.floating], trial: int) -> Hook:
    """Round as the float type does, but more coarsely. Trials come in opposite pairs."""
    rng = np.random.default_rng(trial // 2)
    amplitude = (-1) ** trial * _ULPS * float(np.finfo(dtype).eps)

    def hook(node: Node, _: tuple[int, ...], value: Array) -> Array:
        summed = node.kind == "scatter" or (node.kind == "reduce" and node.data[0] == "sum")
        rounds = summed or (node.kind in ("map", "tensor") and not node.calls(*_EXACT))
        if node.dtype is not float or node.uniform or not rounds:
            return value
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
    return any(node.kind == "recur" for node in walk(operator.formulas.values()))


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


def first_difference(
    actual: Array,
    expected: Array,
    name: str,
    sources: Iterable[Operator],
    call: Call,
    relative: float = 0,
) -> tuple[int, ...] | None:
    """The first element that differs by more than rounding can explain.

    What rounding can do is measured: `sources` compute the output `name` again with noise on each
    operation. So cancellation, and a value that lies at a kink or a tie, excuse just the elements
    that they touch.
    """
    floats = [x.dtype for x in (actual, *call.inputs.values()) if x.dtype.kind == "f"]
    dtype: np.dtype[Any] = floats[0] if floats else np.dtype(float)
    actual, expected = actual.astype(float), expected.astype(float)
    with np.errstate(all="ignore"):
        limits = np.finfo(dtype)
        closeness = max(relative, 2 * _ULPS * float(limits.eps))
        tolerance = closeness * _scale(expected) + _ULPS * float(limits.tiny)
        wrong = ~_agree(actual, expected, tolerance)
        for source in sources if wrong.any() else ():
            clean = interpret(source, call)[name]
            for trial in range(_TRIALS):
                try:
                    noisy = interpret(source, call, _noise(dtype, trial))[name]
                except IndexError:
                    continue
                shift = _shift(noisy, clean)
                excused = ~np.isfinite(shift) | _agree(
                    actual, expected, tolerance + _MARGIN * shift
                )
                wrong = wrong & ~excused
                if not wrong.any() or (_recurs(source) and _diverged(noisy, clean)):
                    return None
    return tuple(np.argwhere(wrong)[0].tolist()) if wrong.any() else None
