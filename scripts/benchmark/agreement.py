"""A time counts only if its side computed the same thing as the others."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

# By norm. In float32, a few elements fall on the other side of a kink, and peers' sums drift.
TOLERANCES = {4: 2e-3, 8: 1e-9}


class Disagreement(Exception):
    """Two sides gave different results."""


def _moments(array: Any) -> Any:
    """Each side draws its own random numbers, so that only their statistics can agree."""
    return np.array([array.mean(), abs(array).mean(), array.std(), (array == 0).mean()])


def _difference(expected: Any, actual: Any, random: bool) -> str | None:
    if expected.shape != actual.shape:
        return f"shape {actual.shape} against {expected.shape}"
    if expected.dtype.kind != "f":
        return None if np.array_equal(expected, actual) else "other integers"
    if expected.dtype != actual.dtype:
        return f"{actual.dtype} against {expected.dtype}"
    tolerance = TOLERANCES[expected.itemsize]
    if random:
        tolerance = 8 / expected.size**0.5
        expected, actual = _moments(expected), _moments(actual)
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    return None if error <= tolerance else f"a relative error of {error:.2g}"


def check_agreement(results: Mapping[str, Sequence[Any]], random: bool = False) -> None:
    """Hold each side's results against those of the first."""
    (reference, expected), *others = results.items()
    for side, actual in others:
        for number, pair in enumerate(zip(expected, actual, strict=True)):
            if difference := _difference(np.asarray(pair[0]), np.asarray(pair[1]), random):
                raise Disagreement(f"result {number} of {side} and of {reference}: {difference}")
