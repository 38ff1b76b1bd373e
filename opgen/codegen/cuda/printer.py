"""Print a loop nest as a function template over the classes of `runtime/cuda/include`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from opgen.codegen.cuda.expressions import TYPES, Names, call, constant
from opgen.codegen.cuda.packs import packed_accesses
from opgen.codegen.expressions import LONGEST_INLINE, Expression
from opgen.codegen.literals import literal
from opgen.codegen.variables import Lifetimes, scalar_title
from opgen.ir import nodes
from opgen.ir.build import Reduce
from opgen.ir.nodes import Const, Node, base_axis
from opgen.lowering import loops as ir
from opgen.lowering.loops import Element, For, Local, LoopIndex, LoopNest, Statement, flatten
from opgen.runtime.cuda.kernel import Loop, axes_among, is_scatter
from opgen.runtime.spec.kernel import Use

_INDENT = "    "


@dataclass(frozen=True)
class PrintedKernel:
    """`scalars` are the formulas that the host passes."""

    facts: list[str]  # the arguments of its `Kernel`
    formats: list[str]
    declarations: list[str]
    lines: list[str]
    scalars: tuple[Node, ...]
    steps_and_shifts: frozenset[Node] = frozenset()


def print_kernel(
    nest: LoopNest, names: nodes.Names, axes: Mapping[str, Sequence[str]]
) -> PrintedKernel:
    """`axes` has those of every tensor."""
    return _Printer(nest, names, axes).printed()


def _plain_use(use: Use, axes: Sequence[str]) -> Use:
    """Without what only a CPU asks. Only a scatter's has `over`."""
    meets = use.mode == "add" and (use.moved or set(use.over) != set(axes))
    return Use(
        use.name, use.mode, use.over if meets else (), use.combiner, use.moved, skips=use.skips
    )


def _skew(loop: For, around: For | None) -> int:
    """How many turns a row of a recurrence must stay behind the row before it, if that is known."""
    lags = [lag.number for lag in loop.lags if isinstance(lag, Const)]
    is_nested = around is not None and around.role == loop.role == "serial"
    return int(max(1 - min(lags), 1)) if is_nested and len(lags) == len(loop.lags) else 0


def _indented(lines: Iterator[str]) -> list[str]:
    return [_INDENT + line for line in lines]


class _Printer:
    def __init__(
        self, nest: LoopNest, names: nodes.Names, axes: Mapping[str, Sequence[str]]
    ) -> None:
        self._nest, self._wishes, self._names = nest, names, Names()
        self._lifetimes = Lifetimes(nest.body)
        self._uses = {use.name: _plain_use(use, axes[use.name]) for use in nest.uses}
        self._axes_of = {name: " ".join(axes[name]) for name in self._uses}
        self._tensors = {name: self._names.fresh(name) for name in self._uses}
        self._formats = {name: self._names.fresh(f"{name}_format") for name in self._uses}
        every = [each for each in flatten(nest.body) if isinstance(each, For)]
        self._loops = {each: self._names.fresh(f"{each.axis}_loop") for each in every}
        self._indices = {a: self._names.fresh(a) for a in dict.fromkeys(e.axis for e in every)}
        self._facts: list[Loop] = []
        self._path: list[For] = []
        self._values: dict[Local, Expression] = {}
        self._declared: set[Local] = set()
        self._packs: dict[Statement, str] = {}
        self._scalars: dict[Node, str] = {}

    def printed(self) -> PrintedKernel:
        lines, axes_of = list(self._block(self._nest.body)), tuple(self._axes_of.values())
        kinds = [each.dtype for each in self._scalars]
        declarations = [*self._declarations(axes_of)]
        if any(loop.only_sums for loop in self._facts):
            declarations.append("i64 totals = thread.word();")
            kinds.append(int)
        facts = [*map(literal, (tuple(self._uses.values()), axes_of, tuple(self._facts)))]
        facts += [f"outer={len(self._nest.outer)}", f"scalars={literal(tuple(kinds))}"]
        formats = [f"class {each}" for each in self._formats.values()]
        return PrintedKernel(facts, formats, declarations, lines, tuple(self._scalars))

    def _declarations(self, axes_of: tuple[str, ...]) -> Iterator[str]:
        axes = {axis: self._names.fresh(f"{axis}_axis") for axis in axes_among(axes_of)}
        if axes:
            yield f"Axis {', '.join(f'{name}(thread)' for name in axes.values())};"
        for name, use in self._uses.items():
            own = [axes[base_axis(axis)] for axis in self._axes_of[name].split()]
            kind = f"Scatter<{use.combiner.title()}, " if is_scatter(use) else "Tensor<"
            arguments = ", ".join(["thread", *own])
            yield f"{kind}{self._formats[name]}, {len(own)}> {self._tensors[name]}({arguments});"
        if self._loops:
            yield f"Loop {', '.join(f'{name}(thread)' for name in self._loops.values())};"
        for node, name in self._scalars.items():
            yield f"const auto {name} = thread.scalar<{TYPES[node.dtype]}>();"

    def _block(self, body: Sequence[Statement]) -> Iterator[str]:
        for each in body:
            for variable in self._lifetimes.escaping.get(each, ()):
                self._declared.add(variable)
                yield f"{TYPES[variable.dtype]} {self._name(variable)} = 0;"
            if isinstance(each, For):
                yield from self._loop(each)
            elif isinstance(each, ir.If | ir.Skippable):
                condition = each.condition if isinstance(each, ir.If) else each.mask
                yield f"if ({self._text(condition)}) {{"
                yield from [*_indented(self._block(each.body)), "}"]
            else:
                yield from self._statement(each)

    def _loop(self, loop: For) -> Iterator[str]:
        around, index = self._path[-1] if self._path else None, self._indices[loop.axis]
        packed = packed_accesses(
            loop, [name for name, use in self._uses.items() if is_scatter(use)]
        )
        steps = (each for each in flatten(loop.body, False) if isinstance(each, ir.ScanStep))
        self._path.append(loop)
        fact = Loop(
            " ".join(each.axis for each in self._path),
            loop.role,
            bool(packed),
            loop.ragged and loop.ragged.thin_rows,
            _skew(loop, around),
            any(len(each.operands) == 1 for each in steps),
        )
        self._facts.append(fact)
        turns = self._loops[loop]
        if loop.bounds:
            turns += f".between({', '.join(map(self._text, loop.bounds))})"
        if around and fact.skew:
            turns += f", {self._loops[around]}, {fact.skew}"
        if not packed:
            kind = "Backwards" if loop.backwards else "Forwards"
            yield f"for ({kind} {index}({turns}); {index}.next();) {{"
            yield from _indented(self._block(loop.body))
            yield from [f"{_INDENT}{self._loops[loop]}.finish_step();"] * (loop.role == "serial")
        else:
            yield f"for (Packs pack({turns}); pack.next();) {{"
            yield from _indented(self._packed_turn(loop, packed))
        self._path.pop()
        yield "}"

    def _packed_turn(
        self, loop: For, packed: Sequence[tuple[ir.Load | ir.Store | ir.AddTo, Sequence[Node]]]
    ) -> Iterator[str]:
        stores = []
        for statement, conditions in packed:
            tensor, at = self._tensors[statement.element.tensor], statement.element.subscripts
            name = self._packs[statement] = self._names.fresh(f"{statement.element.tensor}_pack")
            place = ", ".join(
                ["pack", *("pack" if i == LoopIndex(loop.axis) else self._text(i) for i in at)]
            )
            guard = f"if ({' && '.join(map(self._text, conditions))}) " * bool(conditions)
            if isinstance(statement, ir.Load):
                kind = f"Pack<{TYPES[statement.result.dtype]}> "
                yield from [f"{kind}{name} = {{}};"] * bool(guard)
                yield f"{guard or kind}{name} = {tensor}.load_pack({place});"
            else:
                stored = self._formats[statement.element.tensor]
                yield f"Pack<typename {stored}::Value> {name} = {{}};"
                stores.append(f"{guard}{tensor}.store_pack({name}, {place});")
        yield from ["OPGEN_UNROLL", "for (int item = 0; item < PACK; item++) {"]
        yield f"{_INDENT}if (!pack.has(item)) break;"
        body, index = _indented(self._block(loop.body)), self._indices[loop.axis]
        if re.search(rf"\b{index}\b", "\n".join(body)):
            yield f"{_INDENT}Position {index} = pack[item];"
        yield from [*body, "}", *stores]

    def _statement(self, statement: Statement) -> Iterator[str]:
        match statement:
            case ir.Store(element, value) | ir.AddTo(element, value):
                yield self._store(statement, element, value)
            case ir.StartReduction(total):
                assert isinstance(total.node, Reduce)
                terms = next(
                    name
                    for loop, name in self._loops.items()
                    for each in flatten(loop.body, into_loops=False)
                    if isinstance(each, ir.Accumulate) and each.accumulator is total
                )
                kind = f"Total<{total.node.combiner.name.title()}, {TYPES[total.dtype]}>"
                yield f"{kind} {self._name(total)}({terms});"
            case ir.Accumulate(total, term):
                yield f"{self._name(total)}.include({self._text(term)});"
            case ir.StartScan(carry):
                loop, step = next(
                    (name, each)
                    for loop, name in self._loops.items()
                    for each in flatten(loop.body, into_loops=False)
                    if isinstance(each, ir.ScanStep)
                )
                name = self._name(carry)
                yield (
                    f"Scan {name}({loop});"
                    if step.operands[1:]
                    else f"RunningSum {name}({loop}, totals);"
                )
            case _:
                yield from self._assignment(statement)

    def _store(self, statement: Statement, element: Element, value: ir.Scalar) -> str:
        text = self._text(value)
        if isinstance(value, Local) and value.node.calls("uniform"):
            text = f"inside<{self._formats[element.tensor]}>({text})"
        if statement in self._packs:
            return f"{self._packs[statement]}[item] = {text};"
        method = "add" if is_scatter(self._uses[element.tensor]) else "store"
        arguments = ", ".join([text, *map(self._text, element.subscripts)])
        return f"{self._tensors[element.tensor]}.{method}({arguments});"

    def _assignment(self, statement: Statement) -> Iterator[str]:
        expression, result = self._expression(statement), statement.result
        assert result is not None
        # Threads meet in these, so no `&&` may pass them by.
        may_move = not isinstance(statement, ir.EndReduction | ir.ScanStep)
        is_short = result.name is None and len(expression.text) <= LONGEST_INLINE
        if may_move and is_short and self._lifetimes.is_fleeting(result):
            self._values[result] = expression
        else:
            kind = "" if result in self._declared else f"{TYPES[result.dtype]} "
            yield f"{kind}{self._name(result)} = {expression.text};"

    def _expression(self, statement: Statement) -> Expression:
        match statement:
            case ir.Load() if statement in self._packs:
                return Expression(f"{self._packs[statement]}[item]")
            case ir.Load(_, Element(tensor, subscripts)):
                return Expression(
                    f"{self._tensors[tensor]}({', '.join(map(self._text, subscripts))})"
                )
            case ir.TakePosition(_, index):
                return Expression(f"{self._text(index)}.at")
            case ir.EndReduction(_, total):
                return Expression(f"{self._name(total)}.result()")
            case ir.ScanStep(_, carry, operands):
                return Expression(
                    f"{self._name(carry)}.step({', '.join(map(self._text, operands))})"
                )
            case ir.Compute(_, "itself", (operand,)):
                return self._operand(operand)
        assert isinstance(statement, ir.Compute)
        return call(
            statement.function, statement.result.dtype, [*map(self._operand, statement.operands)]
        )

    def _name(self, variable: Local) -> str:
        if variable not in self._values:
            self._values[variable] = Expression(self._names.fresh(variable.name))
        return self._values[variable].text

    def _text(self, operand: ir.Scalar | LoopIndex) -> str:
        return self._operand(operand).text

    def _operand(self, operand: ir.Scalar | LoopIndex) -> Expression:
        if isinstance(operand, Local):
            return self._values[operand]
        if isinstance(operand, LoopIndex):
            return Expression(self._indices[operand.axis])
        if isinstance(operand, Const):
            return constant(operand.value)
        if operand not in self._scalars:
            self._scalars[operand] = self._names.fresh(
                self._wishes.get(operand) or scalar_title(operand)
            )
        return Expression(self._scalars[operand])
