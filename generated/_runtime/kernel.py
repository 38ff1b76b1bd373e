"""A kernel's source, with the facts about its loops that planning needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple


class Use(NamedTuple):
    """A tensor parameter.

    `mode` is "read", "write", "update" (written and read back), "add" (terms are added for each
    element of the loops `over`), or "sum", "max" or "min" (it is that reduction over `over`).
    `moved` names the axes that are indexed by a formula, and `lookup` says that data enters it.
    """

    name: str
    mode: str = "read"
    over: str = ""
    moved: str = ""
    lookup: bool = False


class Loop(NamedTuple):
    """`cost` counts the instructions of one turn, inner loops aside.

    `touches` holds each tensor access: a name, or a name with the tensor's axis that each loop
    moves along (None where that is irregular). `role` is "map", "reduce", "scan" or "serial".
    """

    axis: str
    cost: int
    touches: tuple[str | tuple[str, Mapping[str, str | None]], ...] = ()
    inner: tuple[Loop, ...] = ()
    role: str = "map"


@dataclass(frozen=True, eq=False)
class Kernel:
    """The function takes the tensors, a span for each axis, then the scalars.

    Tasks may divide the axes in `outer` among themselves.
    """

    function: Any
    tensors: tuple[Use, ...]
    axes: tuple[str, ...]
    outer: tuple[str, ...]
    scalars: tuple[str, ...]
    loops: tuple[Loop, ...]

    def nests(self) -> Iterator[tuple[Loop, ...]]:
        """Each loop, preceded by those around it."""
        pending: list[tuple[Loop, ...]] = [(loop,) for loop in reversed(self.loops)]
        while pending:
            yield (nest := pending.pop())
            pending += [(*nest, loop) for loop in reversed(nest[-1].inner)]


def kernel(
    *, tensors: tuple[Use, ...], axes: str, outer: str, scalars: str, loops: tuple[Loop, ...]
) -> Callable[[Any], Kernel]:
    """Mark a function for Numba to compile, once for each class of layout that calls bring."""
    names = (tuple(text.split()) for text in (axes, outer, scalars))
    return lambda function: Kernel(function, tensors, next(names), next(names), next(names), loops)
