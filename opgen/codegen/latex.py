"""An operator's formulas as LaTeX equations.

A subexpression gets an equation of its own if the declaration named it, if it is shared, or if
it is long. So the text grows in proportion to the formula.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from opgen.autodiff.grad_op import with_grad_ops
from opgen.codegen.symbols import constant, symbol
from opgen.ir import build, nodes
from opgen.ir.build import Gather, Reduce, Scatter
from opgen.ir.declared import WithGradient
from opgen.ir.functions import FUNCTIONS, Map
from opgen.ir.nodes import AttrRef, Const, Node, Position, Query, TensorRef, walk
from opgen.ir.operator import Operator, Tensor
from opgen.ir.ordering import Ordering, SearchSorted, Sorted, Sorting
from opgen.ir.ranges import Range, range_of
from opgen.ir.recurrences import Recur, recur
from opgen.rewrite.stable import Stabilised

_LONGEST_REPEATED = 3  # in symbols, as is the next
_LONGEST_OPERAND = 14


class _Binding(IntEnum):
    """How tightly an expression holds together."""

    CASES = auto()
    BIG_OPERATOR = auto()
    LOGIC = auto()
    AND = auto()
    COMPARISON = auto()
    SUM = auto()
    PRODUCT = auto()
    STACKED = auto()
    ATOM = auto()


# The binding of the result, then the least that each operand needs to go without parentheses.
# Any other function encloses its operands.
_B = _Binding
_BINDINGS = {
    "add": (_B.SUM, _B.SUM, _B.PRODUCT),
    "sub": (_B.SUM, _B.SUM, _B.PRODUCT),
    "neg": (_B.SUM, _B.PRODUCT),
    "mul": (_B.PRODUCT, _B.PRODUCT, _B.PRODUCT),
    "power": (_B.STACKED, _B.ATOM, _B.CASES),
    "and": (_B.AND, _B.AND, _B.AND),
    "or": (_B.LOGIC, _B.COMPARISON, _B.COMPARISON),
    "xor": (_B.LOGIC, _B.COMPARISON, _B.COMPARISON),
    "not": (_B.PRODUCT, _B.ATOM),
    **dict.fromkeys(["lt", "le", "gt", "ge", "eq", "ne"], (_B.COMPARISON, _B.SUM, _B.SUM)),
    "within": (_B.COMPARISON, _B.SUM, _B.SUM, _B.SUM),
}


class _Term(NamedTuple):
    text: str
    binding: _Binding = _Binding.ATOM
    length: int = 1

    def within(self, needed: _Binding) -> str:
        return self.text if self.binding >= needed else rf"\left({self.text}\right)"


class Equations(NamedTuple):
    """The lines of two `aligned` environments. The gradient uses the names of the formula."""

    formula: list[str]
    gradient: list[str]


def equations(op: Operator, grad_op: Operator | None = None) -> Equations:
    members = [op, grad_op] if grad_op else [op]
    if isinstance(op, Stabilised):
        declared = {member.name: member for member in with_grad_ops(op.declared)}
        members = [declared[member.name] for member in members]
    names = {node: name for member in members for node, name in member.names.items()}
    plain = _without_plumbing(members, names)
    blocks = [[(t, plain[member.formulas[t.name]]) for t in member.outputs] for member in members]
    writer = _Writer(members, names, [pair for block in blocks for pair in block])
    formula = _aligned(writer.write(blocks[0]))
    return Equations(formula, _aligned(writer.write(blocks[1])) if grad_op else [])


def _aligned(rows: list[str]) -> list[str]:
    if len(rows) == 1:
        return [rows[0].replace(" &= ", " = ", 1)]
    return [r"\begin{aligned}", *(rf"{row} \\" for row in rows[:-1]), rows[-1], r"\end{aligned}"]


def _without_plumbing(members: list[Operator], names: dict[Node, str]) -> dict[Node, Node]:
    """The formulas as they are when no output was saved and every gradient comes in."""
    op, last = members[0], members[-1]
    fixed: dict[Node, Node] = {nodes.given(tensor.name): nodes.FALSE for tensor in last.saved}
    fixed |= {nodes.given(t.name): nodes.TRUE for t in last.inputs if t.name.endswith("_grad")}
    fixed |= {t.leaf: op.formulas[t.name] for t in op.outputs if t.spec.intermediate}
    owners: dict[Node, Sequence[Node]] = {}

    def tidy(_: Node, new: Node) -> Node:
        if isinstance(new, Scatter):
            new = _with_distinct_axes(new)
        if isinstance(new, WithGradient):
            return new.args[0]
        if isinstance(new, Recur) and owners.setdefault(new.args[0], new.args) != new.args:
            # A state is written with the name of its recurrence, so two cannot share one.
            fresh = {n.state: nodes.state(n, n.dtype, n.axes) for n in new.siblings}
            steps = {fresh[n.state]: build.replace(n.step, fresh) for n in new.siblings}
            return recur(steps)[fresh[new.state]]
        return nodes.TRUE if _goes_without_saying(new) else new

    formulas = [formula for member in members for formula in member.formulas.values()]
    whole = build.rewrite(formulas, fixed.get, names)
    tidied = build.rewrite((whole[formula] for formula in formulas), tidy, names)
    return {formula: tidied[whole[formula]] for formula in formulas}


def _goes_without_saying(node: Node) -> bool:
    """Whether a condition is the half of a range check that a step along an axis cannot fail."""
    if not (node.calls("ge", "lt") and node.args[0].calls("add", "sub")):
        return False
    index, bound = node.args
    position, step = index.args
    if not isinstance(position, Position) or not isinstance(step, Const) or step.number < 0:
        return False
    if node.calls("ge"):
        return index.calls("add") and bound.equals(0)
    return index.calls("sub") and bound is nodes.size(position.axis)


def _with_distinct_axes(scatter: Scatter) -> Node:
    """Put a prime on each axis that a scatter both combines over and writes along."""
    over, indices = scatter.bound, scatter.indices
    taken = nodes.axes_of(scatter.args).union(over, indices)
    primed = {axis: build.unused_prime(axis, taken) for axis in over.intersection(indices)}
    moves = {axis: nodes.position(name) for axis, name in primed.items()}
    source, *places = (build.substitute(arg, moves) for arg in scatter.args)
    summed = (primed.get(axis, axis) for axis in over)
    return build.scatter(source, summed, dict(zip(indices, places, strict=True)), scatter.combiner)


def _extreme_located_by(node: Node) -> Reduce | None:
    """The max or min whose position this node is, if `build.first_extreme` made it."""
    if not isinstance(node, Reduce) or not (choice := node.args[0]).calls("where"):
        return None
    reached = choice.args[0].args[0] if choice.args[0].calls("or") else choice.args[0]
    if not (choice.args[2].equals(nodes.LARGEST_INT) and reached.calls("eq")):
        return None
    value, extreme = reached.args
    is_own = (extreme.args, extreme.over) == ((value,), node.over)
    return extreme if isinstance(extreme, Reduce) and is_own else None


def _limits(node: Node) -> Range | None:
    """The range of a ragged reduction."""
    if not (isinstance(node, Reduce) and (term := node.args[0]).calls("where")):
        return None
    found = range_of(term.args[0]) if term.args[2].equals(node.identity) else None
    return found if found and node.over == (found.axis,) else None


def _shown_operands(node: Node) -> Sequence[Node]:
    if isinstance(node, Recur):
        return node.state, node.step
    if limits := _limits(node):
        return node.args[0].args[1], limits.start, limits.stop
    if isinstance(node, Map):
        form = FUNCTIONS[node.function].latex
        return [arg for number, arg in enumerate(node.args) if f"{{{number}}}" in form]
    if isinstance(node, Ordering) and isinstance(node.args[-1], Const):
        return node.args[:-1]
    return (_extreme_located_by(node) or node).args


def _with_other_states(roots: list[Node]) -> list[Node]:
    """Each state of a recurrence has an equation, even if only the others read it."""
    several = [node for node in walk(roots) if isinstance(node, Recur) and node.steps[1:]]
    return [*(each for node in several for each in node.siblings), *roots]


class _Writer:
    def __init__(
        self, members: list[Operator], names: dict[Node, str], results: list[tuple[Tensor, Node]]
    ) -> None:
        op = self._op = members[-1]
        tensors = [t for member in members for t in (*member.inputs, *member.outputs)]
        self._axes = {tensor.name: tensor.axes for tensor in tensors}
        self._taken = {*self._axes, *(attr.name for attr in op.attrs), *op.axis_order}
        self._declared_names = names
        self._counters: dict[str, Iterator[int]] = {}
        # The first output with a formula lends it its name.
        self._names = {
            node: tensor.name
            for tensor, node in reversed(results)
            if node.args and node.axes == frozenset(tensor.axes)
        }
        every = list(walk(_with_other_states([node for _, node in results]), _shown_operands))
        self._uses = Counter(operand for node in every for operand in _shown_operands(node))
        self._uses.update(node for _, node in results)
        self._recurrences = {node.state: node for node in every if isinstance(node, Recur)}
        self._needs_name = {node.args[0] for node in every if isinstance(node, Gather)}
        self._needs_name.update(self._recurrences.values())
        # A sort binds the very axis that it may be indexed by.
        self._needs_name.update(node for node in every if isinstance(node, Sorting))
        for node in every:  # cases read well only at the end of an equation
            operands = node.args[:1] if node.calls("where") else _shown_operands(node)
            if not isinstance(node, Recur | Reduce):
                self._needs_name.update(each for each in operands if each.calls("where"))
        self._indexed = len(op.axis_order) > 1 or any(
            isinstance(node, Position | Reduce | Gather | Scatter | Ordering) for node in every
        )
        self._terms: dict[Node, _Term] = {}

    def write(self, results: list[tuple[Tensor, Node]]) -> list[str]:
        rows = []
        for tensor, root in results:
            roots = _with_other_states([root])
            for node in walk(roots, lambda n: () if n in self._terms else _shown_operands(n)):
                if node in self._terms:
                    continue
                term = self._term(node)
                if node.args and self._stands_alone(node, term):
                    definition, term = term, _Term(self._element(node))
                    rows.append(_equation(term.text, definition))
                self._terms[node] = term
            if self._names.get(root) != tensor.name:
                left = self._subscripted(tensor.name, list(map(symbol, tensor.axes)))
                rows.append(_equation(left, self._terms[root]))
        return rows

    def _stands_alone(self, node: Node, term: _Term) -> bool:
        longest = _LONGEST_REPEATED if self._uses[node] > 1 else _LONGEST_OPERAND
        named = node in self._names or node in self._declared_names
        return named or node in self._needs_name or term.length > longest

    def _name(self, node: Node) -> str:
        if isinstance(node, TensorRef):
            return node.name
        node = self._recurrences.get(node, node)
        if node not in self._names:
            stem = self._declared_names.get(node, "h" if isinstance(node, Recur) else "v")
            name, numbers = stem, self._counters.setdefault(stem, itertools.count(2))
            while name in self._taken:
                name = f"{stem}{next(numbers)}"
            self._taken.add(name)
            self._names[node] = name
        return self._names[node]

    def _element(self, node: Node, places: dict[str, Node] | None = None) -> str:
        """A tensor or a named value, at its own position or at `places`."""
        name, moved = self._name(node), places or {}
        axes = self._axes.get(name) or sorted(node.axes, key=self._op.axis_rank)
        indices = [self._terms[moved[a]].text if a in moved else symbol(a) for a in axes]
        return self._subscripted(name, indices)

    def _subscripted(self, name: str, indices: list[str]) -> str:
        return symbol(name) + (_subscript(indices) if indices and self._indexed else "")

    def _term(self, node: Node) -> _Term:
        if not node.args:
            return self._leaf(node)
        operands = [self._terms[operand] for operand in _shown_operands(node)]
        length = 1 + sum(operand.length for operand in operands)
        if isinstance(node, Recur):
            return operands[1]
        if isinstance(node, Gather):
            source = node.args[0]
            if isinstance(source, Position):  # the position at an index is that index
                return operands[1]
            return _Term(self._element(source, node.indices), length=length - 1)
        if isinstance(node, Reduce | Scatter):
            return _Term(self._big_operator(node, operands[0]), _Binding.BIG_OPERATOR, length)
        if isinstance(node, Ordering):
            return _Term(_ordering(node, [each.text for each in operands]), length=length)
        if node.calls("where"):
            return _Term(_cases(*operands), _Binding.CASES, length)
        if node.calls("to_float", "to_int") and node.args[0].dtype is bool:
            return _Term(rf"\left[{operands[0].text}\right]", length=length)
        if node.calls("to_float"):
            return operands[0]
        form = FUNCTIONS[node.function].latex
        enclosing = _Binding.STACKED if form.startswith(r"\frac") else _Binding.ATOM
        binding, *needs = _BINDINGS.get(
            node.function, (enclosing, *[_Binding.CASES] * len(node.args))
        )
        shown = dict(zip(_shown_operands(node), operands, strict=True))
        texts = [
            shown[arg].within(need) if arg in shown else ""
            for arg, need in zip(node.args, needs, strict=True)
        ]
        return _Term(form.format(*texts), binding, length)

    def _leaf(self, node: Node) -> _Term:
        if isinstance(node, Const):
            text = constant(node.value)
            stacked = _Binding.PRODUCT if "^" in text else _Binding.ATOM
            return _Term(text, _Binding.SUM if text.startswith("-") else stacked)
        if isinstance(node, AttrRef):
            name, item = node.name, node.item
            return _Term(symbol(name) + ("" if item is None else f"[{item}]"))
        if isinstance(node, Position):
            return _Term(symbol(node.axis))
        if not isinstance(node, Query):
            return _Term(self._element(node))
        return _Term(rf"\mathrm{{{node.kind}}}({symbol(node.name)})")

    def _big_operator(self, node: Reduce | Scatter, operand: _Term) -> str:
        over = sorted(node.bound, key=self._op.axis_rank)
        limits = list(map(symbol, over))
        if isinstance(node, Scatter):
            lands = [
                f"{self._terms[index].text} = {symbol(axis)}"
                for axis, index in node.indices.items()
            ]
            sign = rf"{node.combiner.latex}_{{{','.join(limits)} \,:\, {', '.join(lands)}}}"
        elif ragged := _limits(node):
            start, stop = (self._terms[n].within(_Binding.SUM) for n in (ragged.start, ragged.stop))
            sign = rf"{node.combiner.latex}_{{{start} \le {limits[0]} \lt {stop}}}"
        elif extreme := _extreme_located_by(node):
            sign = rf"\arg{extreme.combiner.latex}{_subscript(limits)}"
        else:
            sign = f"{node.combiner.latex}{_subscript(limits)}"
        bare = operand.binding <= _Binding.BIG_OPERATOR
        return f"{sign} {operand.text if bare else operand.within(_Binding.PRODUCT)}"


def _ordering(node: Ordering, operands: list[str]) -> str:
    """A condition that attrs decide is shown as a last argument, and a constant one as a mark."""
    flag, place = node.args[-1], ""
    if isinstance(node, SearchSorted):
        name, keyword, marks = "searchsorted", "right", ("", r"^{\mathrm{right}}")
    else:
        assert isinstance(node, Sorting)
        name = "sort" if isinstance(node, Sorted) else "argsort"
        keyword, marks = "descending", ("", r"^{\downarrow}")
        place = _subscript([symbol(node.to)])
    mark = marks[flag is nodes.TRUE]
    if not isinstance(flag, Const) and not (isinstance(flag, AttrRef) and flag.name == keyword):
        operands = [*operands[:-1], rf"\mathrm{{{keyword}}} \colon {operands[-1]}"]
    along = _subscript([symbol(node.over[0])])
    return rf"\mathrm{{{name}}}{along}{mark}\left({', '.join(operands)}\right){place}"


def _equation(left: str, right: _Term) -> str:
    condition = _Binding.LOGIC <= right.binding <= _Binding.COMPARISON
    return f"{left} &= {right.within(_Binding.ATOM) if condition else right.text}"


def _subscript(indices: list[str]) -> str:
    text = ",".join(indices)
    return f"_{text}" if len(text) == 1 else f"_{{{text}}}"


def _cases(condition: _Term, then: _Term, otherwise: _Term) -> str:
    opening = r"\begin{cases} "
    rest = rf"{otherwise.text} & \text{{otherwise}} \end{{cases}}"
    if otherwise.binding is _Binding.CASES:  # a chain of choices is one list
        rest = otherwise.text.removeprefix(opening)
    return rf"{opening}{then.text} & \text{{if }} {condition.text} \\ {rest}"
