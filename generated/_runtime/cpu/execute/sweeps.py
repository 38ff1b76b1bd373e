# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""The actions of a tile that a sweep goes through."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...spec.dtypes import Array
from ..schedule.tiles import Group
from .actions import Action, ByThreads
from .slots import Slots
from .tiles import expanded

_NO_WORDS = np.zeros(0, np.int64)


class _Turns:
    """Its words are those of some actions at the first of `count` turns, and then at the last."""

    def __init__(self, first: Sequence[Any], last: Sequence[Any], count: int) -> None:
        self._actions, self._count = first, count
        self.words = np.concatenate([_NO_WORDS, *(each.words for each in (*first, *last))])
        edges = [0, *itertools.accumulate(len(each.words) for each in first)]
        self._parts = [*map(slice, edges, edges[1:])]

    def run(self, words: Array, arrays: list[Any]) -> None:
        present, last = words.reshape(2, -1).copy()
        step = (last - present) // max(self._count - 1, 1)
        turn = [(a.run, present[part]) for a, part in zip(self._actions, self._parts, strict=True)]
        for _ in range(self._count):
            for run, own in turn:
                run(own, arrays)
            present += step


class _Carry:
    """Move the positions that a tile ended with to where the next one looks for them."""

    words = _NO_WORDS

    def __init__(self, group: Group, name: str, lag: int, slots: Slots) -> None:
        buffer, (along,) = group.layout.buffers[name], group.tile
        count = lag * buffer.stride(along)
        self._slot, ends = slots.of(buffer), [slice(count), slice(buffer.size - count, None)]
        self._source, self._target = ends if group.backwards else ends[::-1]

    def run(self, words: Array, arrays: list[Any]) -> None:
        array = arrays[self._slot]
        array[self._target] = array[self._source]


def _turns(ends: Sequence[Sequence[Action]], count: int, threads: int) -> list[Any]:
    first, last = (expanded(actions, threads) for actions in ends)
    return [_Turns(first, last, count)]


def swept_actions(
    group: Group, by_step: Sequence[Sequence[Sequence[Action]]], slots: Slots
) -> Iterator[list[Any]]:
    """The actions of each corner, from those of each step for the corners of its scope."""
    assert group.turns is not None
    start = group.steps.index(group.turns.steps[0])
    stop = start + len(group.turns.steps)
    carries = [_Carry(group, *each, slots) for each in group.turns.carried.items()]

    def at(corner: int, steps: slice) -> list[Action]:
        return [action for corners in by_step[steps] if corners for action in corners[corner]]

    for number, box in enumerate(group.corners.values()):
        ends = [at(2 * number + end, slice(start, stop)) for end in range(2)]
        turns = ByThreads(partial(_turns, ends, len(box[group.turns.along])))
        yield [*at(number, slice(start)), turns, *at(number, slice(stop, None)), *carries]
