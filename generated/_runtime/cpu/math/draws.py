# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Counter-based random numbers. `spec/scalars.py` has their NumPy twins."""

from __future__ import annotations

from ...spec.scalars import COUNTER_ROUNDS, COUNTER_STEP, KEY_ROUNDS, KEY_STEP, scaled_words
from ..llvm.control import unless_rare
from ..llvm.indexing import Ramp
from ..llvm.values import Operand, Value, fma, lift, opaque, target, where
from .arithmetic import low_half
from .floats import at_least, at_most, bits_of, by_type, fraction_bits


class Draw(Value):
    """A draw as it came, which a store must not round to 0 or 1."""

    def inside(self, half: str) -> Value:
        low, gap = {"float16": (2.0**-24, 2.0**-11), "bfloat16": (0.0, 2.0**-8)}[half]
        return at_most(at_least(self, low), 1 - gap)


def _scramble(bits: Value, rounds: tuple[tuple[int, int], ...]) -> Value:
    for shift, multiplier in rounds:
        bits = (bits ^ (bits >> shift)) * multiplier
    return bits


def _words(key: Operand, draw: Operand, position: Operand) -> tuple[Value, Value]:
    """A half-mixed word, and the 32 random bits that come of it."""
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
    return first, _scramble(keyed, COUNTER_ROUNDS[1:])


def _steps(key: Operand, draw: Operand, position: Operand) -> Value:
    """31 random bits as a whole float; in float64, with 21 more below them."""
    first, second = _words(key, draw, position)
    coarse = (second >> 1).to(target().real)
    if coarse.dtype == "float32":
        return coarse
    fine = _scramble(first + second, COUNTER_ROUNDS) >> 11
    return fma(coarse, 2.0**21, fine.to("float64"))


def _spread(steps: Value, start: Operand, width: Operand) -> Value:
    """The middle of each step. In float32 they are a little short, since the last rounds up."""
    step = by_type(steps, 2.0**-31 * (1 - 2.0**-24), 2.0**-52)
    return fma(steps, width * step, start + width * (step / 2))


def uniform(key: Operand, draw: Operand, position: Operand) -> Value:
    value = _spread(_steps(key, draw, position), 0.0, 1.0)
    return Draw(value.ir, value.dtype, value.lanes)


def uniform_from(
    key: Operand, draw: Operand, position: Operand, start: Operand, width: Operand
) -> Value:
    """start + width * uniform(...). Each step after the long chain of a draw is waited for."""
    steps, start, width = _steps(key, draw, position), lift(start), lift(width)
    # Leave the last place of the range free, or a draw could round to its end.
    kept = 1.0 - (abs(start / width) + 1.0) * 2.0 ** -fraction_bits(steps)
    width = width * where(kept > 0.0, kept, 0.0)
    is_narrow = opaque(abs(width)).reinterpret() < bits_of(
        by_type(steps, 2.0**-90, 2.0**-960), width
    )
    usual = _spread(steps, start, width)
    return unless_rare(usual, is_narrow, lambda: fma(_spread(steps, 0.0, 1.0), width, start))


def integers(key: Operand, draw: Operand, position: Operand, high: Operand) -> Value:
    def word(stream: int) -> Value:
        return _words(key, draw + stream, position)[1].to("int64")

    return scaled_words(word, at_least(lift(high), 1))  # type: ignore[no-any-return]
