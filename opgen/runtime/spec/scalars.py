"""NumPy forms of the scalar functions that NumPy lacks."""

from __future__ import annotations

import math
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


def _scramble(bits: Any, rounds: tuple[tuple[int, int], ...]) -> Any:
    for shift, multiplier in rounds:
        bits = (bits ^ (bits >> shift)) * bits.dtype.type(multiplier)
    return bits


def uniform(key: Any, draw: Any, position: Any) -> Any:
    """The kernels' counter-based generator, in float64: an odd multiple of 2**-53 in (0, 1)."""
    key, draw, position = (np.asarray(x, np.int64).astype(np.uint64) for x in (key, draw, position))
    with np.errstate(over="ignore"):
        keys = _scramble(_scramble(key, KEY_ROUNDS) + (draw + 1) * np.uint64(KEY_STEP), KEY_ROUNDS)
        low, high = (bits.astype(np.uint32) for bits in (position, position >> 32))
        spaced = low * np.uint32(COUNTER_STEP) + keys.astype(np.uint32)
        first = _scramble(spaced, COUNTER_ROUNDS[:1])
        second = _scramble(first ^ ((keys >> 32).astype(np.uint32) + high), COUNTER_ROUNDS[1:])
        fine = _scramble(first + second, COUNTER_ROUNDS)
    return ((second >> 1) * 2.0**21 + (fine >> 11) + 0.5) / 2.0**52
