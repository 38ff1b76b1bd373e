# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""A kernel's source, with the facts about its loops that planning needs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from ..locking import cached_property

Mode: TypeAlias = Literal["read", "write", "update", "add", "reduce"]
# Turns are independent, or feed reductions, or carry a linear recurrence, or any recurrence.
Role: TypeAlias = Literal["map", "reduce", "scan", "serial"]


def base_axis(axis: str) -> str:
    """A primed name such as `k'` is a second index over the range of `k`."""
    return axis.rstrip("'")


class Use(NamedTuple):
    """A tensor parameter.

    `mode` is "read", "write", "update" (written and read back), "add" (terms are added for each
    element of the loops `over`), or "reduce" (it is a reduction over `over`), both by `combiner`.
    `moved` names the axes that are indexed by a formula, and `lookup` says that data enters it.
    `ids` is the input that alone says where terms are added, if there is one. `fetched` says
    that the kernel asks for its next row. `skips` says that a ragged loop leaves terms out.
    Each turn adds so many `times`. For an axis that is swept and moved, `shifts` has how far from
    the loop's position each access lies, or None where that is no constant.
    """

    name: str
    mode: Mode = "read"
    over: tuple[str, ...] = ()
    combiner: str = "sum"
    moved: tuple[str, ...] = ()
    lookup: bool = False
    ids: str = ""
    fetched: bool = False
    skips: bool = False
    times: int = 1
    shifts: tuple[tuple[str, int | None], ...] = ()


class Access(NamedTuple):
    """An access. With subscripts that are formulas, `moves` gives for each loop the tensor's axis
    that it moves along evenly, or None if it does not."""

    tensor: str
    writes: bool = False
    moves: Mapping[str, str | None] | None = None


class Ragged(NamedTuple):
    """The bounds of a loop vary along `rows`.

    No tensor has both its axis and one of `thin_rows`, so each such row is taken to have its share
    of the elements. Tasks may then swap rows at their borders, to even out their work.
    """

    rows: tuple[str, ...]
    thin_rows: tuple[str, ...]


class Loop(NamedTuple):
    """`cost` counts the instructions of one turn, inner loops aside."""

    axis: str
    cost: int
    accesses: tuple[Access, ...] = ()
    inner: tuple[Loop, ...] = ()
    role: Role = "map"
    backwards: bool = False
    ragged: Ragged | None = None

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
    reads_positions: bool  # whether its values depend on where they are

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

    @cached_property
    def ragged(self) -> dict[str, Ragged]:
        """For each axis that has ragged loops, the rows of all of them."""
        found: dict[str, Ragged] = {}
        for *_, loop in self.nests:
            if loop.ragged:
                pairs = zip(found.get(loop.axis, loop.ragged), loop.ragged, strict=True)
                found[loop.axis] = Ragged(*(tuple(dict.fromkeys(a + b)) for a, b in pairs))
        return found

    @cached_property
    def thin_rows(self) -> set[str]:
        return {axis for each in self.ragged.values() for axis in each.thin_rows}

    @property
    def is_serial(self) -> bool:
        return any(nest[-1].role == "serial" for nest in self.nests)


_Placed: TypeAlias = tuple[int, Loop]  # by its depth


def loop(
    axes: str,
    role: Role,
    cost: int,
    reads: str = "",
    writes: str = "",
    others: Sequence[Access] = (),
    backwards: bool = False,
    ragged: Ragged | None = None,
) -> _Placed:
    """The loop over the last of these axes, within those over the others."""
    *around, axis = axes.split()
    accesses = *map(Access, reads.split()), *others, *(Access(n, True) for n in writes.split())
    return len(around), Loop(axis, cost, accesses, (), role, backwards, ragged)


def _tree(pending: list[_Placed], depth: int) -> Iterator[Loop]:
    while pending and pending[0][0] == depth:
        yield pending.pop(0)[1]._replace(inner=tuple(_tree(pending, depth + 1)))


def kernel(
    *loops: _Placed,
    reads: str = "",
    writes: str = "",
    others: Sequence[Use] = (),
    fetched: str = "",
    outer: str = "",
    scalars: str = "",
    reads_positions: bool = False,
) -> Callable[[Any], Kernel]:
    """Mark a function for Numba to compile, once for each class of layout that calls bring.

    Loops are listed as the source has them, and the tensors are `reads`, `writes` and `others`.
    """
    uses = *map(Use, reads.split()), *(Use(name, "write") for name in writes.split()), *others
    return lambda function: Kernel(
        function,
        tuple(use._replace(fetched=use.name in fetched.split()) for use in uses),
        tuple(dict.fromkeys(each.axis for _, each in loops)),
        tuple(outer.split()),
        tuple(scalars.split()),
        tuple(_tree([*loops], 0)),
        reads_positions,
    )
