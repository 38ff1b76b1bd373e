"""Print a loop nest as a Python function that Numba compiles."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from opgen.codegen.cpu.facts import facts_of, steps_and_shifts, tensor_order
from opgen.codegen.cpu.prefetching import add_prefetches
from opgen.codegen.cpu.selection import Invoke, Spans, select
from opgen.codegen.expressions import LONGEST_INLINE, Expression, Namer, applied, number
from opgen.codegen.literals import literal, tuple_of
from opgen.codegen.variables import Lifetimes, scalar_title
from opgen.ir.functions import FUNCTIONS
from opgen.ir.nodes import Const, Names, Node
from opgen.lowering.loops import (
    Compound,
    Compute,
    Element,
    For,
    If,
    Load,
    Local,
    LoopIndex,
    LoopNest,
    Scalar,
    Skippable,
    Statement,
    Store,
    flatten,
)
from opgen.runtime.cpu import vocabulary

_Operand = Scalar | LoopIndex | Spans | Element
_INDENT = "    "
_INFIX = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^",
    "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!=",
}  # fmt: skip
_PREFIX = {"neg": "-{0}", "not": "~{0}"}


def _spelling(function: str) -> str:
    if function in _INFIX:
        return f"{{0}} {_INFIX[function]} {{1}}"
    operands = ", ".join(f"{{{number}}}" for number in range(FUNCTIONS[function].arity))
    return _PREFIX.get(function, f"{function}({operands})")


@dataclass(frozen=True)
class PrintedKernel:
    """`scalars` are the formulas that the host passes after the tensors and spans."""

    facts: list[str]  # the arguments of the `kernel` decorator
    parameters: list[str]
    lines: list[str]
    scalars: tuple[Node, ...]
    steps_and_shifts: frozenset[Node]  # the scalars that a plan may compile in, besides flags
    words: frozenset[str]


def print_kernel(nest: LoopNest, names: Names, faint: Collection[Node]) -> PrintedKernel:
    """Run the passes for the CPU, and print what they leave. `faint` is as in `select`."""
    body = select(nest.body, faint)
    fetched = add_prefetches(body)
    uses = (use._replace(fetched=use.name in fetched) for use in nest.uses)
    nest = replace(nest, body=body, uses=tuple(sorted(uses, key=tensor_order)))
    printer = _Printer(nest, names)
    lines = list(printer.block(body))
    return PrintedKernel(
        facts_of(nest, printer.scalars),
        [*printer.tensors.values(), *printer.spans.values(), *printer.scalars.values()],
        lines,
        tuple(printer.scalars),
        frozenset(steps_and_shifts(nest)),
        frozenset(printer.words.intersection(vocabulary.__all__)),
    )


def _recurrences(body: Sequence[Statement]) -> Iterator[tuple[For, For]]:
    """The last loop over the cells of a recurrence, with the loop over its steps."""
    for cells in flatten(body):
        if isinstance(cells, For) and cells.role == "map":
            inner = (each for each in flatten(cells.body, False) if isinstance(each, For))
            yield from ((cells, steps) for steps in inner if steps.role in ("scan", "serial"))


class _Printer:
    def __init__(self, nest: LoopNest, names: Names) -> None:
        self._namer, self._names = Namer(vocabulary.__all__), names
        self._lifetimes = Lifetimes(nest.body)
        self._values: dict[Local, Expression] = {}
        axes = dict.fromkeys(each.axis for each in flatten(nest.body) if isinstance(each, For))
        self.tensors = {use.name: self._namer.fresh(use.name) for use in nest.uses}
        self._indices = {axis: self._namer.fresh(axis if axis.strip("_") else "i") for axis in axes}
        self.spans = {axis: self._namer.fresh(f"{i}_span") for axis, i in self._indices.items()}
        self.scalars: dict[Node, str] = {}
        self.words: set[str] = set()
        self._steps_of = dict(_recurrences(nest.body))

    def block(self, body: Sequence[Statement]) -> Iterator[str]:
        for statement in body:
            if not isinstance(statement, Compound):
                yield from self._statement(statement)
                continue
            for variable in self._lifetimes.escaping.get(statement, ()):
                yield f"{self._name(variable)} = {self._call('unset', [])}"
            yield self._heading(statement)
            yield from (_INDENT + line for line in list(self.block(statement.body)) or ["pass"])

    def _name(self, variable: Local) -> str:
        if variable not in self._values:
            self._values[variable] = Expression(self._namer.fresh(variable.name))
        return self._values[variable].text

    def _heading(self, statement: Compound) -> str:
        if isinstance(statement, For):
            span = self.spans[statement.axis]
            span = self._call("backwards", [span]) if statement.backwards else span
            if statement in self._steps_of:
                span = self._call("in_bands", [span, self.spans[self._steps_of[statement].axis]])
            for cells in (each for each, steps in self._steps_of.items() if steps is statement):
                span = self._call("band_of", [span, self._indices[cells.axis]])
            if statement.weights:
                span = self._call("balanced", [span, self.tensors[statement.weights]])
            if statement.bounds:
                span = self._call("between", [span, *self._texts(statement.bounds)])
            return f"for {self._indices[statement.axis]} in {span}:"
        # A mask counts as true if it holds in any lane.
        assert isinstance(statement, If | Skippable)
        condition = statement.condition if isinstance(statement, If) else statement.mask
        return f"if {self._operand(condition).text}:"

    def _statement(self, statement: Statement) -> Iterator[str]:
        expression, result = self._expression(statement), statement.result
        if result is None:
            yield expression.text
        elif (
            result.name is None
            and self._lifetimes.is_fleeting(result)
            and len(expression.text) <= LONGEST_INLINE
        ):
            self._values[result] = expression
        else:
            yield f"{self._name(result)} = {expression.text}"

    def _expression(self, statement: Statement) -> Expression:
        match statement:
            case Load(_, operand) | Compute(_, "itself", (operand,)):
                return self._operand(operand)
            case Store(element, value):
                return Expression(" = ".join(self._texts([element, value])))
            case Compute(_, function, operands):
                self.words.add(function)
                return applied(_spelling(function), [*map(self._operand, operands)])
            case Invoke(_, word, (Element(tensor, subscripts), *rest)):
                place = [self.tensors[tensor], tuple_of(self._texts(subscripts))]
                return Expression(self._call(word, [*place, *self._texts(rest)]))
            case Invoke(_, "start_scan", (Spans(axes),)):
                banded = {cells.axis: self._indices[cells.axis] for cells in self._steps_of}
                kept = [banded.get(axis, self.spans[axis]) for axis in axes]
                return Expression(self._call("start_scan", kept))
        assert isinstance(statement, Invoke)
        return Expression(self._call(statement.word, self._texts(statement.operands)))

    def _call(self, word: str, arguments: Sequence[str]) -> str:
        self.words.add(word)
        return f"{word}({', '.join(arguments)})"

    def _texts(self, operands: Sequence[_Operand]) -> list[str]:
        return [self._operand(each).text for each in operands]

    def _operand(self, operand: _Operand) -> Expression:
        if isinstance(operand, Local):
            return self._values[operand]
        if isinstance(operand, LoopIndex):
            return Expression(self._indices[operand.axis])
        if isinstance(operand, Spans):
            return Expression(tuple_of(self.spans[axis] for axis in operand.axes))
        if isinstance(operand, Element):
            subscripts = ", ".join(self._texts(operand.subscripts)) or "()"
            return Expression(f"{self.tensors[operand.tensor]}[{subscripts}]")
        if isinstance(operand, Const):
            self.words.add((text := literal(operand.value, numbers="")).lstrip("-"))
            return number(text)
        if operand not in self.scalars:
            self.scalars[operand] = self._namer.fresh(
                self._names.get(operand) or scalar_title(operand)
            )
        return Expression(self.scalars[operand])
