# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""NumPy forms of the scalar functions that NumPy lacks."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

erf = np.vectorize(math.erf, otypes=[float])
erfc = np.vectorize(math.erfc, otypes=[float])

NO_BAD_INDEX = -(2**63)  # what a check of indices gives if all are in range

# Odd multipliers with good avalanche: SplitMix64's for keys, Wellons's lowbias32 for counters.
KEY_STEP = 0x9E3779B97F4A7C15
KEY_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))
COUNTER_STEP = KEY_STEP >> 32
COUNTER_ROUNDS = ((16, 0x7FEB352D), (15, 0x846CA68B))


def to_int(x: Any) -> Any:
    """Round towards zero. NaN gives 0, and what is out of range the nearest int64."""
    x = np.asarray(x)
    if x.dtype.kind != "f":
        return x.astype(np.int64)[()]
    inside = np.where(abs(x) < 2.0**63, x, 0).astype(np.int64)
    return np.where(x >= 2.0**63, 2**63 - 1, np.where(x <= -(2.0**63), -(2**63), inside))[()]


def sigmoid_slope(x: Any) -> Any:
    decay = np.exp(-np.abs(x))
    return decay / (1 + decay) ** 2


def hypot_slope(a: Any, b: Any) -> Any:
    """a / hypot(a, b), with its limits at infinity, and 0 at the origin."""
    size = np.maximum(np.abs(a), np.abs(b))
    a, b = (np.where(np.isinf(side), np.sign(side), side / size) for side in (a, b))
    return np.where(size == 0, 0.0, a / np.hypot(a, b))[()]


def atan2_slope(a: Any, b: Any) -> Any:
    """b / (a**2 + b**2), without the squares, and 0 at the origin."""
    length = np.hypot(a, b)
    return hypot_slope(b, a) / np.where(length == 0, 1.0, length)


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # at a pole, or too large
        return math.inf


lgamma = np.vectorize(_lgamma, otypes=[float])
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730}
_STEPS = 20  # of the recurrence, after which those terms are enough


def polygamma(n: int, x: Any) -> Any:
    """Digamma for n = 0, and its derivatives for 1 and 2."""
    x = np.asarray(x, float)
    is_negative, offset = x < -0.5, x - np.rint(x)
    y = np.where(is_negative, 1 - x, x)
    t = 1 / (y + _STEPS)
    total = t**n if n else -np.log(y + _STEPS)
    total += sum(b * math.perm(k + n - 1, n) / k * t ** (k + n) for k, b in _BERNOULLI.items())
    steps = sum((1 / (y + k if k else y)) ** (n + 1) for k in reversed(range(_STEPS)))
    total += math.factorial(n) * (steps + t ** (n + 1) / 2)
    sine, cosine = np.sin(np.pi * offset), np.sin(np.pi * (0.5 - abs(offset)))
    cot = np.where(sine == 0, np.nan, cosine / sine)
    poles = (cot, -1 / sine**2, 2 * cot / sine**2)[n] * np.pi ** (n + 1)
    return np.where(is_negative, -total - poles, (-1) ** (n + 1) * total)[()]


def _scramble(bits: Any, rounds: tuple[tuple[int, int], ...]) -> Any:
    for shift, multiplier in rounds:
        bits = (bits ^ (bits >> shift)) * bits.dtype.type(multiplier)
    return bits


def _words(key: Any, draw: Any, position: Any) -> tuple[Any, Any]:
    """The kernels' counter-based generator: 32 random bits, and 32 more that follow from them."""
    key, draw, position = (np.asarray(x, np.int64).astype(np.uint64) for x in (key, draw, position))
    with np.errstate(over="ignore"):
        keys = _scramble(_scramble(key, KEY_ROUNDS) + (draw + 1) * np.uint64(KEY_STEP), KEY_ROUNDS)
        low, high = (bits.astype(np.uint32) for bits in (position, position >> 32))
        spaced = low * np.uint32(COUNTER_STEP) + keys.astype(np.uint32)
        first = _scramble(spaced, COUNTER_ROUNDS[:1])
        second = _scramble(first ^ ((keys >> 32).astype(np.uint32) + high), COUNTER_ROUNDS[1:])
        return second, _scramble(first + second, COUNTER_ROUNDS)


def uniform(key: Any, draw: Any, position: Any) -> Any:
    """In float64: an odd multiple of 2**-53 in (0, 1)."""
    coarse, fine = _words(key, draw, position)
    return ((coarse >> 1) * 2.0**21 + (fine >> 11) + 0.5) / 2.0**52


def scaled_words(word: Callable[[int], Any], high: Any) -> Any:
    """floor(high * f), for the fraction f that words of three streams make. Kernels use it too.

    With 96 bits, no result is likelier than another by more than one part in 2**33.
    """
    total, mask = 0, 2**32 - 1
    for stream in range(3):
        bits = word(stream << 32) & mask
        bits = bits ^ (bits >> 16)  # a product's low bits are poorly mixed
        carry = ((high & mask) * bits + (total & mask)) >> 32
        total = (high >> 32) * bits + (total >> 32) + carry
    return total


def integers(key: Any, draw: Any, position: Any, high: Any) -> Any:
    def word(stream: int) -> Any:
        return _words(key, np.int64(stream) + draw, position)[0].astype(np.uint64)

    return scaled_words(word, np.maximum(high, 1).astype(np.uint64)).astype(np.int64)
