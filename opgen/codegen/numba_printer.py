"""Print a loop nest as a Python function that Numba compiles."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from opgen.codegen.expressions import LONGEST_INLINE, Expression, Namer, applied, number
from opgen.codegen.literals import literal, tuple_of
from opgen.ir.functions import FUNCTIONS
from opgen.ir.nodes import AttrRef, Const, Names, Node, Query, Size
from opgen.lowering.loops import (
    Do,
    Element,
    For,
    If,
    Index,
    Nest,
    Operand,
    Spans,
    Statement,
    Variable,
    cost_of,
    flatten,
    operands_of,
)
from opgen.runtime.cpu import vocabulary
from opgen.runtime.spec.kernel import Access, Loop

_INDENT = "    "
_INFIX = {
    "add": "+", "sub": "-", "mul": "*", "div": "/", "and": "&", "or": "|", "xor": "^",
    "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!=",
}  # fmt: skip
_PREFIX = {"neg": "-{0}", "not": "~{0}", "itself": "({0})"}


def _spelling(function: str) -> str:
    if function in _INFIX:
        return f"{{0}} {_INFIX[function]} {{1}}"
    operands = ", ".join(f"{{{number}}}" for number in range(FUNCTIONS[function].arity))
    return _PREFIX.get(function, f"{function}({operands})")


@dataclass(frozen=True)
class PrintedKernel:
    """`scalars` are the formulas that the host passes after the tensors and spans."""

    facts: dict[str, str]  # the arguments of the `kernel` decorator
    parameters: list[str]
    lines: list[str]
    scalars: tuple[Node, ...]
    words: frozenset[str]


def print_kernel(nest: Nest, names: Names) -> PrintedKernel:
    printer = _Printer(nest, names)
    lines = list(printer.block(nest.body))
    roles = _shifts(nest.body) | dict.fromkeys(_integer_factors(nest.body), "step")
    facts = {
        "tensors": nest.uses,
        "axes": " ".join(printer.spans),
        "outer": " ".join(nest.outer),
        "scalars": " ".join(roles.get(n) or _kind_of(n) for n in printer.scalars),
        "loops": _loops(nest.body),
    }
    return PrintedKernel(
        {name: literal(value) for name, value in facts.items()},
        [*printer.tensors.values(), *printer.spans.values(), *printer.scalars.values()],
        lines,
        tuple(printer.scalars),
        frozenset(printer.words.intersection(vocabulary.__all__)),
    )


def _kind_of(scalar: Node) -> str:
    return f"size:{scalar.name}" if isinstance(scalar, Size) else scalar.dtype.__name__


def _integer_factors(body: Sequence[Statement]) -> set[Node]:
    products = (each for each in flatten(body) if isinstance(each, Do) and each.word == "mul")
    return {x for do in products for x in do.operands if isinstance(x, Node) and x.dtype is int}


def _shifts(body: Sequence[Statement]) -> dict[Node, str]:
    """The kinds of the integers that are added to a multiple of one loop's position."""
    axes: dict[object, str] = {}
    found: dict[Node, str] = {}
    for do in (each for each in flatten(body) if isinstance(each, Do)):
        if do.word == "position" and isinstance(index := do.operands[0], Index):
            axes[do.result] = index.axis
        elif do.word in ("mul", "add", "sub"):
            scalars = [x for x in do.operands if isinstance(x, Node) and x.dtype is int]
            for scalar, axis in product(scalars, filter(None, map(axes.get, do.operands))):
                axes[do.result] = axis
                if do.word != "mul" and not isinstance(scalar, Size):
                    found[scalar] = f"int:{axis}"
    return found


def _loops(body: Sequence[Statement]) -> tuple[Loop, ...]:
    return tuple(
        Loop(
            loop.axis,
            cost_of(loop.body),
            _accesses(loop),
            _loops(loop.body),
            loop.role,
            loop.backwards,
        )
        for loop in flatten(body, into_loops=False)
        if isinstance(loop, For)
    )


def _accesses(loop: For) -> tuple[Access, ...]:
    return tuple(
        Access(operand.tensor, do.word != "load", operand.moves)
        for do in flatten(loop.body, into_loops=False)
        if isinstance(do, Do) and do.word != "fetch_next"
        for operand in do.operands
        if isinstance(operand, Element)
    )


class _Lifetimes:
    """Which variables can stand in the place of their only use, and which outlive a branch."""

    def __init__(self, body: Sequence[Statement]) -> None:
        # A stretch is a run of statements within one block that changes no memory.
        self._stretch = 0
        self._born: dict[Variable, tuple[tuple[Statement, ...], int]] = {}
        self._uses: dict[Variable, list[int]] = defaultdict(list)
        self._leaves: dict[Variable, tuple[int, Statement]] = {}
        self._visit(body, ())
        self.escaping: dict[Statement, list[Variable]] = defaultdict(list)
        for variable, (_, branch) in self._leaves.items():
            self.escaping[branch].append(variable)

    def is_fleeting(self, variable: Variable) -> bool:
        return self._uses[variable] == [self._born[variable][1]]

    def _visit(self, body: Sequence[Statement], path: tuple[Statement, ...]) -> None:
        for statement in body:
            for operand in operands_of(statement):
                if isinstance(operand, Variable):
                    self._use(operand, path)
            if isinstance(statement, Do) and statement.result:
                self._born[statement.result] = path, self._stretch
                continue
            self._stretch += 1
            if not isinstance(statement, Do):
                self._visit(statement.body, (*path, statement))
                self._stretch += 1

    def _use(self, variable: Variable, path: tuple[Statement, ...]) -> None:
        self._uses[variable].append(self._stretch)
        home = self._born[variable][0]
        left = [depth for depth in range(len(home)) if home[depth] not in path]
        if left and left[0] < self._leaves.get(variable, (len(home),))[0]:
            self._leaves[variable] = left[0], home[left[0]]


class _Printer:
    def __init__(self, nest: Nest, names: Names) -> None:
        self._namer, self._names = Namer(vocabulary.__all__), names
        self._lifetimes = _Lifetimes(nest.body)
        self._values: dict[Variable, Expression] = {}
        axes = dict.fromkeys(each.axis for each in flatten(nest.body) if isinstance(each, For))
        self.tensors = {use.name: self._namer.fresh(use.name) for use in nest.uses}
        self._indices = {axis: self._namer.fresh(axis if axis.strip("_") else "i") for axis in axes}
        self.spans = {axis: self._namer.fresh(f"{i}_span") for axis, i in self._indices.items()}
        self.scalars: dict[Node, str] = {}
        self.words: set[str] = set()

    def block(self, body: Sequence[Statement]) -> Iterator[str]:
        for statement in body:
            if isinstance(statement, Do):
                yield from self._statement(statement)
                continue
            for variable in self._lifetimes.escaping.get(statement, ()):
                yield f"{self._name(variable)} = {self._call('unset', [])}"
            if isinstance(statement, If):
                yield f"if {self._operand(statement.condition).text}:"
            else:
                span = self.spans[statement.axis]
                span = self._call("backwards", [span]) if statement.backwards else span
                yield f"for {self._indices[statement.axis]} in {span}:"
            yield from (_INDENT + line for line in list(self.block(statement.body)) or ["pass"])

    def _name(self, variable: Variable) -> str:
        if variable not in self._values:
            self._values[variable] = Expression(self._namer.fresh(variable.name))
        return self._values[variable].text

    def _statement(self, do: Do) -> Iterator[str]:
        expression, result = self._expression(do), do.result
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

    def _expression(self, do: Do) -> Expression:
        if do.word == "break":
            return Expression(do.word)
        first, *rest = do.operands
        if do.word in ("add_to", "fetch_next") and isinstance(first, Element):
            place = [self.tensors[first.tensor], tuple_of(self._texts(first.subscripts))]
            return Expression(self._call(do.word, [*place, *self._texts(rest)]))
        if do.word == "start_scan" and isinstance(first, Spans):
            return Expression(self._call(do.word, [self.spans[axis] for axis in first.axes]))
        operands = [self._operand(each) for each in do.operands]
        if do.word in ("load", "same"):
            return operands[0]
        if do.word == "store":
            return Expression(f"{operands[0].text} = {operands[1].text}")
        if do.word in FUNCTIONS:
            self.words.add(do.word)
            return applied(_spelling(do.word), operands)
        return Expression(self._call(do.word, [each.text for each in operands]))

    def _call(self, word: str, arguments: Sequence[str]) -> str:
        self.words.add(word)
        return f"{word}({', '.join(arguments)})"

    def _texts(self, operands: Sequence[Operand]) -> list[str]:
        return [self._operand(each).text for each in operands]

    def _operand(self, operand: Operand) -> Expression:
        if isinstance(operand, Variable):
            return self._values[operand]
        if isinstance(operand, Index):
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
            self.scalars[operand] = self._namer.fresh(self._names.get(operand) or _title(operand))
        return Expression(self.scalars[operand])


def _title(scalar: Node) -> str:
    """A name for a scalar that the declaration gave none."""
    while scalar.calls("to_float"):
        (scalar,) = scalar.args
    if isinstance(scalar, AttrRef):
        return scalar.name
    if isinstance(scalar, Query):
        return f"{scalar.name}_{scalar.kind}"
    return "flag" if scalar.dtype is bool else "scalar"
