"""Counter-based random numbers. `scalars.uniform` is their NumPy twin."""

from __future__ import annotations

from ..scalars import COUNTER_ROUNDS, COUNTER_STEP, KEY_ROUNDS, KEY_STEP
from .arithmetic import low_half
from .control import unless_rare
from .floats import bits_of
from .indexing import Ramp
from .values import Operand, Value, fma, lift, opaque, target

_STEP, _NARROW = 2.0**-24, 2.0**-100


def _scramble(bits: Value, rounds: tuple[tuple[int, int], ...]) -> Value:
    for shift, multiplier in rounds:
        bits = (bits ^ (bits >> shift)) * multiplier
    return bits


def _steps(key: Operand, draw: Operand, position: Operand) -> Value:
    """A whole float below 2**24."""
    keys = _scramble(_scramble(lift(key), KEY_ROUNDS) + (lift(draw) + 1) * KEY_STEP, KEY_ROUNDS)
    counter = lift(position)
    is_far = (counter.lane(0) | counter.lane(counter.lanes - 1)) >> 32 != 0
    rare = is_far if isinstance(counter, Ramp) else lift(True)
    # A ramp takes the first multiplication on one lane only.
    spaced = (
        counter * COUNTER_STEP if isinstance(counter, Ramp) else counter.to("int32") * COUNTER_STEP
    )
    first = _scramble(low_half(spaced + keys.to(spaced.dtype)), COUNTER_ROUNDS[:1])
    high = keys >> 32
    usual = opaque(first ^ high.to("int32"))  # or LLVM would choose the key, in many registers
    keyed = unless_rare(usual, rare, lambda: usual ^ (high ^ ((counter >> 32) + high)).to("int32"))
    second = _scramble(keyed, COUNTER_ROUNDS[1:])
    return (second >> 8).to(target().real)


def uniform(key: Operand, draw: Operand, position: Operand) -> Value:
    return _steps(key, draw, position) * _STEP


def uniform_from(
    key: Operand, draw: Operand, position: Operand, start: Operand, width: Operand
) -> Value:
    """start + width * uniform(...). Each step after the long chain of a draw is waited for."""
    steps, width = _steps(key, draw, position), lift(width)
    usual = fma(steps, width * _STEP, start)
    is_narrow = opaque(abs(width)).reinterpret() < bits_of(_NARROW, width)
    return unless_rare(usual, is_narrow, lambda: fma(steps * _STEP, width, start))
