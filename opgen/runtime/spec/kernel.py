"""A kernel's source, with the facts about its loops that planning needs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from ..locking import cached_property


def base_axis(axis: str) -> str:
    """A primed name such as `k'` is a second index over the range of `k`."""
    return axis.rstrip("'")


class Use(NamedTuple):
    """A tensor parameter.

    `mode` is "read", "write", "update" (written and read back), "add" (terms are added for each
    element of the loops `over`), or "sum", "max" or "min" (it is that reduction over `over`).
    `moved` names the axes that are indexed by a formula, and `lookup` says that data enters it.
    `ids` is the input that alone says where terms are added, if there is one. `fetched` says
    that the kernel asks for its next row.
    """

    name: str
    mode: str = "read"
    over: tuple[str, ...] = ()
    moved: tuple[str, ...] = ()
    lookup: bool = False
    ids: str = ""
    fetched: bool = False


class Access(NamedTuple):
    """An access. With subscripts that are formulas, `moves` gives for each loop the tensor's axis
    that it moves along evenly, or None if it does not."""

    tensor: str
    writes: bool = False
    moves: Mapping[str, str | None] | None = None


class Loop(NamedTuple):
    """`cost` counts the instructions of one turn, inner loops aside.

    `role` is "map", "reduce", "scan" or "serial".
    """

    axis: str
    cost: int
    accesses: tuple[Access, ...] = ()
    inner: tuple[Loop, ...] = ()
    role: str = "map"
    backwards: bool = False

    @property
    def reduces(self) -> bool:
        return self.role == "reduce"


Nest: TypeAlias = tuple[Loop, ...]  # a loop, preceded by those around it


@dataclass(frozen=True, eq=False)
class Kernel:
    """The function takes the tensors, a span for each axis, then the scalars.

    Tasks may divide the axes in `outer` among themselves. A scalar is "float", "int", "bool",
    "size", or "step": an int that multiplies, as the stride of a window does. After a colon comes
    the axis that a size measures, or whose position an int shifts.
    """

    function: Any
    tensors: tuple[Use, ...]
    axes: tuple[str, ...]
    outer: tuple[str, ...]
    scalars: tuple[str, ...]
    loops: tuple[Loop, ...]

    @cached_property
    def nests(self) -> list[Nest]:
        nests: list[Nest] = [(loop,) for loop in self.loops]
        for nest in nests:
            nests += [(*nest, loop) for loop in nest[-1].inner]
        return nests

    @property
    def innermost(self) -> list[Nest]:
        """The nests whose last loop holds no other."""
        return [nest for nest in self.nests if not nest[-1].inner]

    def accesses_of(self, tensor: str) -> list[tuple[Nest, Access]]:
        return [(nest, a) for nest in self.nests for a in nest[-1].accesses if a.tensor == tensor]

    @property
    def is_serial(self) -> bool:
        return any(nest[-1].role == "serial" for nest in self.nests)

    @property
    def reads_positions(self) -> bool:
        return "position" in self.function.__code__.co_names


def kernel(
    *, tensors: tuple[Use, ...], axes: str, outer: str, scalars: str, loops: tuple[Loop, ...]
) -> Callable[[Any], Kernel]:
    """Mark a function for Numba to compile, once for each class of layout that calls bring."""
    names = (tuple(text.split()) for text in (axes, outer, scalars))
    return lambda function: Kernel(function, tensors, next(names), next(names), next(names), loops)
