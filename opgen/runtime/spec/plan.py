"""The steps of one call, as an operator's generated `schedule` function writes them down."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from .kernel import Kernel, Use, base_axis
from .scalars import NO_BAD_INDEX
from .shapes import Shapes

# A call's random key and the position of its first element reach the kernels as hidden inputs.
HIDDEN_INPUTS = ("_key", "_offset")
_LEAST_STEP_TERMS = 2**15


class Number(NamedTuple):
    """A scalar that each call passes at this place of a table. `value` is the first call's.

    A float of 1 or -1 is the same in all calls of a plan, so a back end may compile it in.
    """

    place: int
    value: float


@dataclass(frozen=True, eq=False)
class Launch:
    kernel: Kernel
    scalars: Sequence[Any]

    @property
    def uses(self) -> tuple[Use, ...]:
        return self.kernel.tensors


@dataclass(frozen=True, eq=False)
class Contract:
    """`result` is `left * right`, summed over what `result` lacks or repeats.

    `marked` says for each operand whether -0.0 in it stands for a hidden term.
    """

    result: str
    left: str
    right: str
    marked: tuple[bool, bool]

    @property
    def uses(self) -> tuple[Use, ...]:
        return Use(self.left), Use(self.right), Use(self.result, "add")


@dataclass(frozen=True, eq=False)
class Sort:
    """The first `terms` in order `along` an axis, and where they were, as many as `to` has.

    NaN is the largest, and ties keep their order. Either result may be left out.
    """

    terms: str
    along: str
    to: str
    descending: bool
    values: str | None
    positions: str | None

    @property
    def uses(self) -> tuple[Use, ...]:
        results = filter(None, [self.values, self.positions])
        return Use(self.terms), *(Use(name, "write") for name in results)


@dataclass(frozen=True, eq=False)
class Search:
    """`result` counts the `edges` that are less than `values`, or with `right` no greater."""

    result: str
    edges: str
    along: str
    values: str
    right: bool

    @property
    def uses(self) -> tuple[Use, ...]:
        return Use(self.edges), Use(self.values), Use(self.result, "write")


@dataclass(frozen=True, eq=False)
class Verify:
    """Raise an error if an earlier step has left a bad index in a temporary."""

    name: str
    error: Callable[[int], Exception]

    @property
    def uses(self) -> tuple[Use, ...]:
        return (Use(self.name),)

    def __str__(self) -> str:
        return f"raise if {self.name} holds an index"


Step: TypeAlias = Launch | Contract | Sort | Search | Verify


def reads(*steps: Step) -> set[str]:
    return {use.name for step in steps for use in step.uses if use.mode == "read"}


def writes(*steps: Step) -> set[str]:
    return {use.name for step in steps for use in step.uses if use.mode != "read"}


def tensors_of(*steps: Step) -> set[str]:
    return {use.name for step in steps for use in step.uses}


def refuse_bad_index(index: int, error: Callable[[int], Exception]) -> None:
    if index != NO_BAD_INDEX:
        raise error(index)


class Temporary(NamedTuple):
    dtype: type
    axes: tuple[str, ...]
    host: str | None  # an output whose memory it may borrow


class Window(NamedTuple):
    """For each moved axis of the source: where it starts, and the step along each other axis."""

    source: str
    moves: Mapping[str, tuple[int, Mapping[str, int]]]


class Triangle(NamedTuple):
    """No sum or extreme depends on the elements where column > row + reach."""

    row: str
    column: str
    reach: int


class Sweep(NamedTuple):
    """These steps all run for one position along an axis, and then for the next."""

    axis: str
    backwards: bool
    steps: range


class Plan:
    """A back end adds the questions by which its `schedule` functions choose between forms."""

    def __init__(self, shapes: Shapes, wanted: Collection[str]) -> None:
        self.shapes, self.outputs = shapes, wanted
        self.temporaries: dict[str, Temporary] = {}
        self.windows: dict[str, Window] = {}
        self.needed: set[str] = set(wanted)
        self.steps: list[Step] = []
        self.sweeps: list[Sweep] = []
        self.draws = False
        self.triangle: Triangle | None = None

    def wanted(self, output: str) -> bool:
        return output in self.outputs

    def temporary(
        self, name: str, dtype: type, axes: str, needed: object = True, host: str | None = None
    ) -> None:
        self.temporaries[name] = Temporary(dtype, tuple(axes.split()), host)
        self.keep(name, needed)

    def window(self, name: str, source: str, moves: Mapping[str, Any]) -> None:
        """Say that a temporary is a copy of evenly spaced elements of an input."""
        self.windows[name] = Window(source, moves)

    def keep(self, name: str, needed: object) -> None:
        """Hold an output that later steps read, even if the caller did not ask for it."""
        if needed:
            self.needed.add(name)

    def draw(self, afresh: object) -> None:
        self.draws = bool(afresh)

    def skip_triangle(self, row: str, column: str, reach: int) -> None:
        self.triangle = Triangle(row, column, int(reach))

    def has_large_steps(self, along: str, axes: str) -> bool:
        """Whether a product over these axes repays starting it anew at each position `along`."""
        terms = math.prod(map(self.shapes.size, map(base_axis, axes.split())))
        return len(self.shapes.extents[along]) == 1 and terms >= _LEAST_STEP_TERMS

    def start_sweep(self, axis: str, backwards: bool) -> None:
        self.sweeps.append(Sweep(axis, backwards, range(len(self.steps), 0)))

    def end_sweep(self) -> None:
        last = self.sweeps.pop()
        steps = range(last.steps.start, len(self.steps))
        self.sweeps += [last._replace(steps=steps)] if steps else []

    def stretches(self) -> Iterator[tuple[Sweep | None, list[Step]]]:
        """The steps of each sweep, and those between them."""
        sweeps = {
            step: each
            for each in self.sweeps
            for step in self.steps[each.steps.start : each.steps.stop]
        }
        return ((sweep, [*steps]) for sweep, steps in itertools.groupby(self.steps, sweeps.get))

    def private_to(self, steps: Sequence[Step]) -> set[str]:
        """The temporaries that no other steps touch."""
        others = tensors_of(*(step for step in self.steps if step not in steps))
        return (self.temporaries.keys() & tensors_of(*steps)) - others

    def number(self, place: int, value: float) -> Number:
        """A scalar for `launch` that the generated `varying` gives anew for each call."""
        return Number(place, value)

    def launch(self, kernel: Kernel, *scalars: Any) -> None:
        self.steps.append(Launch(kernel, scalars))

    def contract(self, result: str, left: str, right: str, marked: Collection[str] = ()) -> None:
        self.steps.append(Contract(result, left, right, (left in marked, right in marked)))

    def sort(
        self,
        terms: str,
        along: str,
        to: str,
        descending: object,
        values: str | None = None,
        positions: str | None = None,
    ) -> None:
        self.steps.append(Sort(terms, along, to, bool(descending), values, positions))

    def search(self, result: str, edges: str, along: str, values: str, right: object) -> None:
        self.steps.append(Search(result, edges, along, values, bool(right)))

    def verify(self, found: str | int, axis: str, subject: str, source: str) -> None:
        """Raise IndexError for a bad index, or for one that a step has left in a temporary."""
        operator, size = self.shapes.operator, self.shapes.size(axis)
        reason = f"which is out of range for {source}, whose axis {axis} has size {size}"
        self._refuse(found, lambda index: IndexError(f"{operator}: {subject} {index}, {reason}"))

    def require(self, found: str | int, message: str) -> None:
        """Raise ValueError if a condition on data has failed, which shows as a bad index."""
        operator = self.shapes.operator
        self._refuse(found, lambda _: ValueError(f"{operator}: {message}"))

    def _refuse(self, found: str | int, error: Callable[[int], Exception]) -> None:
        if isinstance(found, str):
            self.steps.append(Verify(found, error))
        else:
            refuse_bad_index(found, error)

    @property
    def takes_hidden(self) -> bool:
        return not reads(*self.steps).isdisjoint(HIDDEN_INPUTS)

    def of_one_step(self, sweep: Sweep, steps: Sequence[Step]) -> list[str]:
        """The temporaries of a sweep that need hold only one position."""
        looked_up = {use.name for step in steps for use in step.uses if sweep.axis in use.moved}
        return sorted(self.private_to(steps) & self.needed - looked_up)
