"""A kernel's source, with the facts about its loops that scheduling needs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib import resources
from typing import Any, NamedTuple

from ..locking import cached_property
from ..spec.kernel import Role, Use, base_axis

HEADERS = {
    each.name: each.read_text("utf-8")
    for each in sorted((resources.files(__package__) / "include").iterdir(), key=str)
}


def source_beside(module: Mapping[str, Any]) -> str:
    """The `.cu` file that has the name of a module, given by its globals."""
    path = module["__file__"].removesuffix(".py") + ".cu"
    return str(module["__loader__"].get_data(path), "utf-8")


class Loop(NamedTuple):
    """The loop over the last axis of `path`, within those over the others.

    A `packed` one takes several positions at each turn. A ragged one has `thin_rows`, among which
    its positions are dealt out. With a `skew`, it and the loop around it may run by anti-diagonals.
    """

    path: str
    role: Role = "map"
    packed: bool = False
    thin_rows: tuple[str, ...] | None = None
    skew: int = 0
    only_sums: bool = False  # a scan that is a running sum

    @property
    def axis(self) -> str:
        return self.path.split()[-1]

    @property
    def depth(self) -> int:
        return len(self.path.split()) - 1


@dataclass(frozen=True, eq=False)
class Kernel:
    """A function template of `source`, over the format of each tensor.

    `axes_of` has the axes of each tensor. `loops` are listed as the source has them, and blocks
    may divide the first `outer` among themselves. An "add" tensor with `over` is a scatter's.
    """

    source: str
    name: str
    tensors: tuple[Use, ...]
    axes_of: tuple[str, ...]
    loops: tuple[Loop, ...] = ()
    outer: int = 0
    scalars: tuple[type, ...] = ()
    combiner: str = ""  # its first template argument, if it has one

    @cached_property
    def axes(self) -> list[str]:
        return axes_among(self.axes_of)

    def within(self, number: int) -> Iterator[int]:
        """The loops inside one, or for -1 all."""
        depth = self.loops[number].depth if number >= 0 else -1
        for later in range(number + 1, len(self.loops)):
            if self.loops[later].depth <= depth:
                return
            yield later

    def children(self, number: int) -> list[int]:
        depth = self.loops[number].depth + 1 if number >= 0 else 0
        return [each for each in self.within(number) if self.loops[each].depth == depth]


def axes_among(axes_of: tuple[str, ...]) -> list[str]:
    """The axes that a kernel's frame describes, in order."""
    return list(dict.fromkeys(base_axis(axis) for each in axes_of for axis in each.split()))


def is_scatter(use: Use) -> bool:
    return use.mode == "add" and bool(use.over or use.moved)
