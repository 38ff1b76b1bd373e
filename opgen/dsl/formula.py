"""The symbolic values that a declaration computes with."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn, TypeAlias

import numpy as np

from opgen.dsl.index_checks import checked
from opgen.dsl.tracing import note_operation
from opgen.errors import DeclarationError, caller_location, source_line
from opgen.ir import build, nodes
from opgen.ir.build import Gather
from opgen.ir.functions import FUNCTIONS, apply
from opgen.ir.nodes import NO_AXES, Axes, Const, Node, TensorRef
from opgen.runtime.spec import schema

Operand: TypeAlias = "Formula | float | str"

IMPLICIT_RUN = "dims"  # the axis of the inputs that have no pattern
REDUCTIONS = (
    "sum", "prod", "mean", "max", "min", "any", "all", "argmax", "argmin", "logsumexp", "softmax",
    "log_softmax", "cumsum", "sort", "argsort",
)  # fmt: skip

_OPERATOR_UFUNCS = {
    "add": "add", "subtract": "sub", "multiply": "mul", "divide": "div", "power": "power",
    "floor_divide": "floor_divide", "remainder": "remainder", "less": "lt", "less_equal": "le",
    "greater": "gt", "greater_equal": "ge", "equal": "eq", "not_equal": "ne",
}  # fmt: skip
# What the line holds, when Python asks whether a formula is true, and what to write there.
_TRUTH_MISTAKES = [
    (r"(?<![.\w])(max|min)\(", "Python's `{0}`", "Use og.{0}imum(a, b), or og.{0}(x, axis)."),
    (r"(?<![.\w])(any|all)\(", "Python's `{0}`", "Use | and &, or og.{0}(condition, axis)."),
    (r"\b(and|or|not)\b", "`{0}`", "Use &, | and ~, with parentheses around each comparison."),
    (r"\b(assert)\b", "`{0}`", "Use op.require(condition, message)."),
    (r"\b(if|elif|while)\b", "`{0}`", "Use og.where(condition, then, otherwise)."),
]
_STRINGS_AND_COMMENTS = re.compile(r"""".*?"|'.*?'|#.*""")
_OTHER_SPELLINGS = {
    "absolute": "abs", "fabs": "abs", "pow": "power", "clamp": "clip", "gammaln": "lgamma",
    "psi": "digamma",
}  # fmt: skip


def opgen_equivalent(name: str) -> str:
    """The fix for a function of another library."""
    name = _OTHER_SPELLINGS.get(name, re.sub("^arc", "a", name))
    if name in REDUCTIONS:
        return f"Use og.{name}(x, axis)."
    if name in FUNCTIONS and FUNCTIONS[name].public:
        return f"Use og.{name}."
    return "Write it with opgen's own functions, which dir(og) lists."


def _running_code() -> str:
    return _STRINGS_AND_COMMENTS.sub("", source_line(caller_location()))


def as_formula(value: object) -> Formula:
    if isinstance(value, Formula):
        if value.node.dtype is schema.Axes:
            raise DeclarationError(
                "an attr of type og.Axes has no single value", "Pass it to op.locate(dims=...)."
            )
        return value
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, TupleAttr):
        raise DeclarationError(f"{value.name} is a tuple", f"Pick an item, as in {value.name}[0].")
    if value is None:
        raise DeclarationError(
            "a formula cannot hold None",
            "Return a value from each helper. Test an optional input or attr with `.given`.",
        )
    if not isinstance(value, int | float | str):
        raise DeclarationError(
            f"a formula cannot hold a value of type {type(value).__name__}",
            "Use numbers and the values that op gives; declare an array with op.input.",
        )
    return Formula(nodes.const(_plain(value)))


def _plain(value: float | str) -> float | str:
    """A built-in value in place of a subclass, such as a member of an enum."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int) and -nodes.LARGEST_INT - 1 <= value <= nodes.LARGEST_INT:
        return value if isinstance(value, bool) else int(value)
    return float(value)


def call(name: str, *operands: object) -> Formula:
    """A table function of formulas and numbers."""
    note_operation()
    formulas = [as_formula(operand) for operand in operands]
    args = [formula.node for formula in formulas]
    _check_types(name, args)
    whole_power = name == "power" and args[0].dtype is args[1].dtype is int
    if whole_power and isinstance(args[1], Const) and 0 <= args[1].number < 64:
        return Formula.of(build.product([args[0]] * int(args[1].value)), *formulas)
    return Formula.of(apply(name, *args), *formulas)


def _check_types(name: str, args: list[Node]) -> None:
    texts = [arg.dtype is str for arg in (args[1:] if name == "where" else args)]
    if any(texts) and not (all(texts) and name in ("eq", "ne", "where")):
        raise DeclarationError("a string is used as a number", "Compare it with another: ==, !=.")
    if name == "where" and args[0].dtype is str:
        raise DeclarationError("a string is used as a condition", "Compare it with ==.")
    if all(texts) and not args[0].uniform:
        raise DeclarationError("data cannot choose between strings", "Let an attr choose.")
    if FUNCTIONS[name].signature == "logic" and any(arg.dtype is not bool for arg in args):
        fix = "Put each comparison in parentheses: (a < b) & (b < c)."
        raise DeclarationError(
            "&, |, ^ and ~ take conditions, not numbers",
            "Write a power as a ** b." if name == "xor" else fix,
        )


def _method(name: str, reflected: bool = False) -> Callable[..., Formula]:
    return lambda *operands: call(name, *(operands[::-1] if reflected else operands))


def _refusal(cause: str, fix: str) -> Callable[..., NoReturn]:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise DeclarationError(cause, fix)

    return refuse


class Formula:
    """A symbolic tensor. Formulas combine by axis name, with Python's operators."""

    def __init__(self, node: Node, axes: Axes = NO_AXES, reduced: Axes = NO_AXES) -> None:
        self.node = node
        # Simplifying `x**0` drops x's axes from the node, but not from what the user wrote.
        self.axes = axes | node.axes
        self.reduced = reduced

    @staticmethod
    def of(node: Node, *operands: Formula, without: Axes = NO_AXES) -> Formula:
        axes = NO_AXES.union(*(operand.axes for operand in operands)) - without
        return Formula(node, axes, NO_AXES.union(*(operand.reduced for operand in operands)))

    __add__, __radd__ = _method("add"), _method("add", True)
    __sub__, __rsub__ = _method("sub"), _method("sub", True)
    __mul__, __rmul__ = _method("mul"), _method("mul", True)
    __truediv__, __rtruediv__ = _method("div"), _method("div", True)
    __floordiv__, __rfloordiv__ = _method("floor_divide"), _method("floor_divide", True)
    __mod__, __rmod__ = _method("remainder"), _method("remainder", True)
    __pow__, __rpow__ = _method("power"), _method("power", True)
    __and__, __rand__ = _method("and"), _method("and", True)
    __or__, __ror__ = _method("or"), _method("or", True)
    __xor__, __rxor__ = _method("xor"), _method("xor", True)
    __lt__, __le__, __gt__, __ge__ = _method("lt"), _method("le"), _method("gt"), _method("ge")
    __eq__, __ne__ = _method("eq"), _method("ne")  # type: ignore[assignment]
    __neg__, __abs__, __invert__ = _method("neg"), _method("abs"), _method("not")
    __hash__ = object.__hash__

    __round__ = _refusal("Python's `round` cannot take a formula", "Use og.round.")
    __index__ = _refusal(
        "a formula is not a Python integer, because its value comes only with a call",
        "Use og.cast(v, int) to convert, or op.axis(name, size=v) in place of a loop.",
    )
    __getitem__ = __iter__ = __len__ = _refusal(
        "a formula cannot be indexed or iterated",
        "Use x.at(axis=index) to look up, og.sum(x, axis) to add up, and op.size(axis) to count.",
    )
    __setitem__ = _refusal(
        "a formula cannot be changed in place", "Use og.where(condition, new, old)."
    )
    __matmul__ = __rmatmul__ = _refusal(
        "a formula has no `@`", "Use og.sum(a * b, axis) over the shared axis."
    )
    __array__ = _refusal(
        "a formula cannot become an array, because its value comes only with a call",
        "Write it with opgen's own functions, which dir(og) lists.",
    )

    def __repr__(self) -> str:
        return f"<formula of type {self.node.dtype.__name__} over [{' '.join(sorted(self.axes))}]>"

    def __float__(self) -> NoReturn:
        if found := re.search(r"\bmath\.(\w+)\(", _running_code()):
            cause = f"math.{found[1]} cannot take a formula"
            raise DeclarationError(cause, opgen_equivalent(found[1]))
        raise DeclarationError(
            "a formula is not a Python number, so `float` and `math` functions cannot take it",
            "Use og.cast(v, float), or opgen's own function, such as og.exp for math.exp.",
        )

    def __pos__(self) -> Formula:
        return self

    def __bool__(self) -> NoReturn:
        for pattern, construct, fix in _TRUTH_MISTAKES:
            if found := re.search(pattern, _running_code()):
                cause = f"a formula cannot be used in {construct.format(found[1])}"
                raise DeclarationError(cause, fix.format(found[1]))
        raise DeclarationError(
            "a formula is neither true nor false until the operator is called",
            "Use og.where to choose. Write (a < b) & (b < c) for a chain, and == with | for `in`.",
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **_: Any) -> Formula:
        # A NumPy scalar on the left of an operator arrives here too.
        if ufunc.__name__ in _OPERATOR_UFUNCS and method == "__call__":
            scalars = (x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in operands)
            return call(_OPERATOR_UFUNCS[ufunc.__name__], *scalars)
        self.__array_function__(ufunc)

    def __array_function__(self, function: Any, *_: object) -> NoReturn:
        cause = f"np.{function.__name__} cannot take a formula"
        raise DeclarationError(cause, opgen_equivalent(function.__name__))

    def at(self, /, *, fill: Operand | None = None, **indices: Operand) -> Formula:
        """This value at other positions along the named axes.

        Out of range it is `fill`; without one, the call raises IndexError.
        """
        if not indices:
            raise DeclarationError(".at names no axis", "Write x.at(axis=position).")
        note_operation()
        check_axes(self, indices)
        formulas = {axis: as_index(axis, index) for axis, index in indices.items()}
        places = {axis: formula.node for axis, formula in formulas.items()}
        if fill is None:
            source = self.node.name if isinstance(self.node, TensorRef) else "a lookup"
            places = {axis: checked(place, axis, source) for axis, place in places.items()}
        if self.node.states:  # the order of a recurrence follows from lookups of the state itself
            value = build.substitute(self.node, places, lambda node: bool(node.states))
        else:
            value = build.gather(self.node, places)
        unmoved = Formula.of(value, self, without=frozenset(places))
        result = Formula.of(value, unmoved, *formulas.values())
        if fill is None:
            return result
        filler = as_formula(fill)
        if filler.node.equals(0) and isinstance(value, Gather) and value.args[0] is self.node:
            # A gather is zero outside its own axes already.
            places = {axis: place for axis, place in places.items() if axis not in value.keys}
        return call("where", Formula(build.in_range(places)), result, filler)


def check_axes(formula: Formula, names: Iterable[str]) -> None:
    for name in names:
        if name in formula.axes:
            continue
        if formula.axes == {IMPLICIT_RUN}:
            raise DeclarationError(
                f"unknown axis {name!r}: an input without a pattern has no named axes",
                f'Give the input a pattern, such as "*rest {name}".',
            )
        have = ", ".join(sorted(formula.axes)) or "none"
        raise DeclarationError(
            f"unknown axis {name!r}: the axes of this formula are {have}",
            "Name an axis from an input's pattern or from op.axis.",
        )


def as_index(axis: str, index: object) -> Formula:
    formula = as_formula(index)
    if formula.node.dtype is not int:
        raise DeclarationError(
            f"the position along {axis!r} must be int, not {formula.node.dtype.__name__}",
            "Use // for /, declare the input with dtype=int, or use og.cast(v, int).",
        )
    return formula


class Input(Formula):
    """An input. `given` says whether the caller passed it, and `rank` is its rank."""

    def __init__(self, name: str, node: Node, optional: bool) -> None:
        super().__init__(node)
        self.name = name
        self.given = Formula(nodes.given(name) if optional else nodes.TRUE)
        self.rank = Formula(nodes.rank(name))


class Attr(Formula):
    """An attr. `given` is false where an optional one is None."""

    def __init__(self, spec: schema.AttrSpec) -> None:
        super().__init__(nodes.attr(spec.name, spec.type))
        self.name = spec.name
        self.given = Formula(nodes.given(spec.name) if spec.optional else nodes.TRUE)


class TupleAttr:
    """An attr that holds a fixed number of values."""

    def __init__(self, spec: schema.AttrSpec) -> None:
        self.name, self.given = spec.name, Attr(spec).given
        self._items = [
            Formula(nodes.attr(spec.name, spec.type, i)) for i in range(spec.length or 0)
        ]

    def __getitem__(self, item: int) -> Formula:
        try:
            return self._items[item]
        except IndexError:
            cause = f"{self.name} has {len(self)} items, so it has no item {item}"
            raise DeclarationError(cause, "Count from 0, or lengthen its default.") from None

    def __iter__(self) -> Iterator[Formula]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    __bool__ = __eq__ = _refusal(
        "a tuple attr cannot be tested as a whole", "Compare its items, or use `.given`."
    )
    __hash__ = object.__hash__


class Output(Formula):
    """An output. In a grad formula, `grad` is the gradient that comes in through it."""

    def __init__(self, name: str, value: Formula, incoming: Node | None) -> None:
        super().__init__(value.node, value.axes, value.reduced)
        self.name, self._incoming = name, incoming

    @property
    def grad(self) -> Formula:
        if self._incoming is None:
            raise DeclarationError(
                f"no gradient comes in through {self.name}",
                "Only a visible float output without grad=False has `.grad`.",
            )
        return Formula(self._incoming)
