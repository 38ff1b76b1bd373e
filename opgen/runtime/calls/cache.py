"""An operator's prepared calls: by signature, and under that by the values of the free attrs.

An attr is free if no shape depends on it. Its value reaches the kernels in a table of numbers, so
a new one needs no new plan unless it changes a guard: a check, a branch, or a window.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from ..spec.dtypes import Array
from ..spec.schema import AttrSpec
from .arguments import attr_value
from .prepared import PreparedCall

layout_of = attrgetter("__class__", "dtype", "shape", "strides")
# What a lookup may raise. The checked path then deals with the call.
UNSEEN = (KeyError, AttributeError, TypeError, ValueError, RuntimeError, ArithmeticError)
_MOST_KEYS, _MOST_BYTES, _MOST_VALUES = 1024, 2**23, 32


def kind_of(attr: object) -> object:
    """It joins an attr in a key, since 1 == True."""
    return (*map(type, attr),) if type(attr) is tuple else type(attr)


class Calls(dict[Sequence[Any], tuple[PreparedCall, Array]]):
    """For one signature: the call and its table of numbers, by the values of the free attrs."""

    def __init__(
        self, varying: Callable[..., Any], attrs: list[Any], free: Mapping[int, AttrSpec]
    ) -> None:
        """`varying` takes all attrs, and gives the guards, the floats and the integers."""
        self._varying, self._attrs, self._free = varying, attrs, free.items()
        self._by_guards: dict[object, PreparedCall] = {}

    def __missing__(self, values: Sequence[Any]) -> tuple[PreparedCall, Array]:
        return self.bind(values)

    def bind(self, values: Any, call: PreparedCall | None = None) -> tuple[PreparedCall, Array]:
        """Without a `call` that was prepared for these values, their guards must be known."""
        attrs = self._attrs.copy()
        for number, (place, spec) in enumerate(self._free):
            if values[number] is not None:
                attrs[place] = attr_value(spec, values[number])
        guards, floats, integers = self._varying(*attrs)
        for each in floats:
            guards.append(abs(each) == 1 and each)
        if call is None:
            call = self._by_guards[tuple(guards)]
        else:
            self._by_guards[tuple(guards)] = call
        table = struct.pack("d" * len(floats), *floats)
        for each in integers:
            table += struct.pack("Q", int(each) % 2**64)
        if len(self) >= _MOST_VALUES:
            self.clear()
        self[values] = found = call, np.frombuffer(table)
        return found


class Cache(dict[object, Calls]):
    """Several keys may lead to the same calls, as when an attr is spelled in two ways."""

    nbytes = 0

    def make_room(self, nbytes: int = 0) -> None:
        """For one more key, and an executable of this size."""
        if len(self) >= _MOST_KEYS or (nbytes and self.nbytes + nbytes > _MOST_BYTES):
            self.clear()
        self.nbytes += nbytes

    def clear(self) -> None:
        super().clear()
        self.nbytes = 0
