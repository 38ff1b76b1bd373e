"""Choose the words of the kernel vocabulary for accumulators, and for some scalar functions."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from opgen.codegen.cpu.leaders import contest_of
from opgen.ir.build import Reduce, flat_position
from opgen.ir.combiners import SUM
from opgen.ir.nodes import LARGEST_INT, Node, const, walk
from opgen.ir.recurrences import Recur, state_reads
from opgen.lowering.loops import (
    Accumulate,
    AddTo,
    Compound,
    Compute,
    Element,
    EndReduction,
    Local,
    LoopIndex,
    Scalar,
    ScanStep,
    Skippable,
    StartReduction,
    StartScan,
    Statement,
    TakePosition,
    flatten,
    operands_of,
    transformed,
)
from opgen.lowering.recurrences import scan_operands
from opgen.rewrite.identities import is_share

_MOST_ORDERED_AXES = 5


@dataclass(frozen=True)
class Spans:
    """The ranges of some loops, as a tuple."""

    axes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Invoke(Statement):
    """Call a word. An element is passed as its tensor and its subscripts."""

    result: Local | None
    word: str
    operands: tuple[Scalar | LoopIndex | Spans | Element, ...]
    instructions: int = 1


def fading(roots: Iterable[Node]) -> set[Node]:
    """The values of a gradient's recurrences, which often decay through the subnormal numbers."""
    found: set[Node] = set()
    for node in walk(roots):
        if isinstance(node, Recur) and node.dtype is float and scan_operands(node) is None:
            found.update([node, *state_reads(node)])
    return found


class _Accumulation(NamedTuple):
    start: str
    include: str
    operands: tuple[Scalar, ...]
    result: str = "result"


def _is_search(reduction: Reduce) -> bool:
    """Whether a min of a `where` finds the first place at which the condition holds."""
    over, (_, place, nowhere) = reduction.over, reduction.args[0].args
    orders = itertools.permutations(over) if len(over) <= _MOST_ORDERED_AXES else ()
    return nowhere.equals(LARGEST_INT) and any(place is flat_position(order) for order in orders)


class _Selector:
    def __init__(self, body: Sequence[Statement], faint: Collection[Node]) -> None:
        self.faint, everything = faint, list(flatten(body))
        self.operands: dict[Scalar, tuple[Scalar, ...]] = {
            each.result: each.operands for each in everything if isinstance(each, Compute)
        }
        self.accumulations = {
            each.accumulator: self.accumulation(each.accumulator.node, each.term)
            for each in everything
            if isinstance(each, Accumulate)
        }
        blocks = [body, *(each.body for each in everything if isinstance(each, Compound))]
        self.patches = {
            choice
            for block in blocks
            for work, choice in itertools.pairwise(block)
            if isinstance(work, Skippable) and isinstance(choice, Compute)
            if choice.function == "where" and choice.operands[0] is work.mask
        }

    def accumulation(self, reduction: Node, term: Scalar) -> _Accumulation:
        """Searches, for a first place or for a bad index, do nothing until they find something."""
        assert isinstance(reduction, Reduce)
        how, formula = reduction.combiner.name, reduction.args[0]
        if how == "prod":
            return _Accumulation("start_prod", "include_factor", (term,), "product_of")
        if formula.calls("where") and len(self.operands.get(term, ())) == 3:
            condition, then, otherwise = self.operands[term]
            if extreme := contest_of(reduction):
                operands = *self.operands[condition], then
                return _Accumulation(
                    f"start_arg{extreme}", "include_leader", operands, "leading_place"
                )
            if how == "min" and _is_search(reduction):
                return _Accumulation("start_first", "include_first", (condition, then))
            if how == "max" and then is const(-LARGEST_INT - 1):
                return _Accumulation("start_max", "include_unless", (condition, otherwise))
        return _Accumulation(f"start_{how}", "include", (term,))

    def selected(self, statement: Statement) -> Statement:
        match statement:
            case Compute():
                return self.computed(statement)
            case TakePosition(result, index):
                return Invoke(result, "position", (index,))
            case AddTo(element, value, loops, combiner):
                word = "add_to" if combiner is SUM else f"{combiner.name}_into"
                return Invoke(None, word, (element, value, *map(LoopIndex, loops)), 0)
            case StartReduction(result, loops):
                assert isinstance(result.node, Reduce)
                start = const(result.node.identity), Spans(loops), Spans(result.node.over)
                return Invoke(result, self.accumulations[result].start, start)
            case Accumulate(total):
                words, over = self.accumulations[total], map(LoopIndex, total.node.over)
                return Invoke(None, words.include, (total, *words.operands, *over))
            case EndReduction(result, total):
                return Invoke(result, self.accumulations[total].result, (total,))
            case StartScan(result, loops):
                return Invoke(result, "start_scan", (Spans(loops),))
            case ScanStep(result, carry, operands, index):
                word = "scan" if operands[1:] else "running_sum"
                return Invoke(result, word, (carry, *operands, index))
        return statement

    def computed(self, statement: Compute) -> Statement:
        result, node, operands = statement.result, statement.result.node, statement.operands
        if statement in self.patches:
            return Invoke(result, "patch", (operands[2], *operands[:2]))
        if statement.function == "mul" and any(each in self.faint for each in node.args):
            order = 1 if node.args[0] in self.faint else -1
            return Invoke(result, "faint_product", operands[::order])
        return Invoke(result, "share", operands, statement.cost) if is_share(node) else statement


def select(body: Sequence[Statement], faint: Collection[Node]) -> list[Statement]:
    """Products with a `faint` value avoid the stalls of subnormal numbers."""
    body = transformed(body, _Selector(body, faint).selected)
    # Searches leave their terms unused.
    used: set[object] = {None}
    for statement in reversed(list(flatten(body))):
        if statement.result in used:
            used.update(operands_of(statement))
    return transformed(body, lambda each: each if each.result in used else None)
