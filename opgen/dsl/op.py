"""The `op` that a declaration receives, which records what is declared."""

from __future__ import annotations

import itertools
import math
import numbers
from contextvars import ContextVar
from typing import Any

from opgen.dsl.attrs import REQUIRED, typed_attr
from opgen.dsl.checkers import Checker, as_checker
from opgen.dsl.formula import (
    IMPLICIT_RUN,
    Attr,
    Formula,
    Input,
    Operand,
    Output,
    TupleAttr,
    as_formula,
    call,
)
from opgen.dsl.naming import check_axis_name, check_name
from opgen.dsl.record import Record
from opgen.dsl.tracing import note_operation
from opgen.errors import DeclarationError, caller_location
from opgen.ir import build, functions, nodes
from opgen.ir.nodes import Const, Node
from opgen.ir.operator import Declare, Gradient, Locate, Require, Tensor, incoming_gradient
from opgen.runtime.spec import patterns
from opgen.runtime.spec.schema import AttrSpec, Axes, TensorSpec

declaring: ContextVar[Op] = ContextVar("declaring")


def current_op() -> Op:
    if (op := declaring.get(None)) is None:
        raise DeclarationError("this works only inside a declaration", "Use it under @og.define.")
    return op


def is_element_type(dtype: object) -> bool:
    # By identity, because a NumPy dtype equals the Python type that it resembles.
    return dtype is float or dtype is int or dtype is bool


def _pattern_text(pattern: Any) -> str:
    if pattern is None:
        return f"*#{IMPLICIT_RUN}"
    choices = pattern if isinstance(pattern, tuple | list) else [pattern]
    if not choices or not all(isinstance(choice, str) for choice in choices):
        raise DeclarationError(f"{pattern!r} is not a pattern", 'Write a string, such as "n 3".')
    return " | ".join(" ".join(choice.split()) for choice in choices)


def parse_pattern(text: str) -> tuple[patterns.Pattern, ...]:
    fix = "Write a pattern from n, *run, #n, *#run, (a b) and whole numbers, with spaces between."
    try:
        alternatives = patterns.parse(text)
    except ValueError as error:
        raise DeclarationError(f"cannot read the pattern {text!r}: {error}", fix) from None
    for pattern in alternatives:
        if len(patterns.axes_in(pattern)) != sum(len(item.axes) for item in pattern):
            raise DeclarationError(
                f"the pattern {text!r} has the same axis twice",
                'Use two names, and give one its size: op.axis("b", size=op.size("a")).',
            )
        for axis in patterns.axes_in(pattern):
            check_axis_name(axis)
    return alternatives


def _known_before_the_call(value: object, what: str, dtype: type) -> Node:
    node = as_formula(value).node
    if not node.uniform:
        cause = f"{what} depends on the data of a tensor"
        raise DeclarationError(cause, "Use only attrs, ranks, sizes and `.given` here.")
    if node.dtype is not dtype:
        fix = "Use a comparison." if dtype is bool else "Use // for /, or og.cast(v, int)."
        raise DeclarationError(f"{what} must be {dtype.__name__}, not {node.dtype.__name__}", fix)
    return node


class Op:
    """Declares the inputs, attrs, outputs and gradients of one operator."""

    def __init__(self) -> None:
        self._record = Record()
        self._identities = itertools.count()

    def input(
        self,
        name: str,
        pattern: str | tuple[str, ...] | None = None,
        *,
        doc: str = "",
        dtype: type = float,
        default: Operand | None = REQUIRED,
        optional: bool = False,
        grad: bool = True,
        booleans: tuple[float, float] | None = None,
        offsets_of: Formula | None = None,
        sample: Checker | None = None,
    ) -> Input:
        """Declare a tensor argument. With a default, which then stands for it, it is optional.

        `booleans` are the numbers that False and True stand for in a float input. With
        `offsets_of`, a call may leave it out if that input is a `LoDTensor`, which supplies it.
        """
        self._claim(name, "input", doc)
        if not is_element_type(dtype):
            raise DeclarationError(f"{name} cannot be {dtype!r}", "Use dtype=float, int or bool.")
        text = _pattern_text(pattern)
        alternatives = parse_pattern(text)
        self._record.note_runs(alternatives, text)
        optional = optional or default is not REQUIRED or offsets_of is not None
        stand_in = as_formula(0 if default is REQUIRED or default is None else default)
        value = stand_in.node.value if isinstance(stand_in.node, Const) else None
        constant = value is not None and stand_in.node.dtype is not str
        number = dtype(value) if constant else 0
        if constant and dtype is not float and number != value:
            cause = f"{name} holds {dtype.__name__}s, but its default is {default!r}"
            raise DeclarationError(cause, "Make the default and dtype= agree.")
        spec = TensorSpec(
            name,
            text,
            dtype,
            doc,
            grad and dtype is float,
            optional,
            number,
            booleans=_booleans(name, dtype, booleans),
            offsets_of=_owner_of_offsets(name, dtype, alternatives, offsets_of),
        )
        tensor = Tensor(spec, patterns.axes_in(*alternatives), nodes.const(text))
        self._record.inputs[name] = tensor
        self._note_sample(name, sample)
        formula = Input(name, tensor.leaf, optional)
        if spec.offsets_of:
            self.require(
                formula.given, f"{spec.offsets_of} must be a LoDTensor, or {name} be passed"
            )
        if constant:
            return formula
        return Input(name, call("where", formula.given, formula, stand_in).node, optional)

    def attr(
        self,
        name: str,
        default: Any = REQUIRED,
        *,
        type: Any = None,
        doc: str = "",
        check: Checker | None = None,
        extra: bool = False,
        inference: Any = None,
        sample: Checker | None = None,
    ) -> Any:
        """Declare a keyword argument. Without a default it is required; with None, optional."""
        self._claim(name, "attr", doc)
        wording = "" if check is None else str(as_checker(check))
        spec = typed_attr(
            AttrSpec(name, type, default, doc, check=wording, extra=extra, inference=inference)
        )
        self._record.attrs[name] = spec
        self._note_sample(name, sample)
        value = TupleAttr(spec) if spec.length else Attr(spec)
        if check is not None:
            self._check_attr(spec, value, check)
        return value

    def require(self, condition: Formula | bool, message: str) -> None:
        """Refuse a call unless a condition holds. One on data must hold for every element."""
        node = _finished(condition).node
        if node.dtype is not bool:
            cause = f"the condition of op.require must be bool, not {node.dtype.__name__}"
            raise DeclarationError(cause, "Use a comparison.")
        if node is nodes.FALSE:
            raise DeclarationError(
                "the condition of op.require is always false",
                "Compare formulas with == and <, and test for None with `.given`.",
            )
        if node.uniform:
            self._record.add_rule(Require(node, str(message)))
        else:
            self._record.data_rules.setdefault(node, str(message))

    def locate(self, axis: str, *, at: Operand | None = None, dims: Any = None) -> None:
        """Say at which dimension an axis starts, or which dimensions a run takes."""
        if (at is None) == (dims is None):
            raise DeclarationError("op.locate needs either at= or dims=", "Pass one of them.")
        axis = _axis_name(axis)
        if any(isinstance(rule, Locate) and rule.axis == axis for rule in self._record.rules):
            fix = "Locate it once, and choose the place with og.where."
            raise DeclarationError(f"the axis {axis!r} is already located", fix)
        if isinstance(dims, tuple | list | TupleAttr):
            fix = f'Pass op.attr("{axis}_dims", (0, 2), type=og.Axes), or a single dimension.'
            raise DeclarationError("several dimensions need an attr of type og.Axes", fix)
        if isinstance(dims, Formula) and dims.node.dtype is Axes:
            place = dims.node
        else:
            place = _known_before_the_call(at if dims is None else dims, "a dimension", int)
        self._record.add_rule(Locate(axis, place, scattered=dims is not None))

    def axis(self, name: str, *, size: Operand | None = None) -> Formula:
        """The position along an axis. With `size`, this declares the axis."""
        name = _axis_name(name)
        if size is not None:
            if self._record.runs.get(name):
                fix = f'Use op.require(op.size("{name}") == size, message), or a new name.'
                raise DeclarationError(f"{name} is a run, so it cannot be given a size", fix)
            length = _known_before_the_call(size, f"the size of {name}", int)
            self._record.runs.setdefault(name, False)
            self._record.add_rule(Declare(name, length))
        self._record.check_axis(name)
        return Formula(nodes.position(name))

    def size(self, axis: str) -> Formula:
        """The number of elements along an axis; for a run, the product of its dimensions."""
        axis = _axis_name(axis)
        self._record.check_axis(axis)
        return Formula(nodes.size(axis))

    def uniform(
        self, *, like: Formula, seed: Operand | None = None, fixed: Operand | None = None
    ) -> Formula:
        """A draw from (0, 1) for each element of `like`.

        Where `fixed` holds, it depends on `seed` and the position alone; elsewhere each call
        draws afresh. `fixed` defaults to whether there is a seed.
        """
        return self._draw("uniform", like, seed, fixed)

    def normal(
        self, *, like: Formula, seed: Operand | None = None, fixed: Operand | None = None
    ) -> Formula:
        """A standard normal draw for each element of `like`, seeded as `uniform` is."""
        # The Box-Muller transform. Uniform draws are never 0, so this one is finite.
        radius, turn = (self._draw("uniform", like, seed, fixed) for _ in range(2))
        return call("sqrt", -2 * call("log", radius)) * call("cos", 2 * math.pi * turn)

    def integers(
        self,
        high: Operand,
        *,
        like: Formula,
        seed: Operand | None = None,
        fixed: Operand | None = None,
    ) -> Formula:
        """A draw from 0 to `high` - 1 for each element of `like` and `high` together.

        It is 0 where `high` is less than 1. It is seeded as `uniform` is.
        """
        limit = as_formula(high).node
        if limit.dtype is not int:
            cause = f"high must be int, not {limit.dtype.__name__}"
            raise DeclarationError(cause, "Use // for /, or og.cast(v, int).")
        if isinstance(limit, Const) and limit.number < 1:
            cause = f"there is no integer in [0, {limit.number}) to draw"
            raise DeclarationError(cause, "Pass a high of 1 or more.")
        return self._draw("integers", like, seed, fixed, as_formula(high))

    def _draw(
        self, how: str, like: Formula, seed: Operand | None, fixed: Operand | None, *limits: Formula
    ) -> Formula:
        key: Node = nodes.RANDOM_KEY
        if seed is not None:
            chosen = getattr(seed, "given", True) if fixed is None else fixed
            condition = _known_before_the_call(chosen, "fixed=", bool)
            key = functions.where(condition, _known_before_the_call(seed, "seed=", int), key)
        elif fixed is not None:
            raise DeclarationError("fixed= needs a seed", "Pass seed= too.")
        spanned = as_formula(like).axes.union(*(each.axes for each in limits))
        axes = [axis for axis in self._record.axis_order() if axis in spanned]
        position = build.flat_position(axes) + nodes.RANDOM_OFFSET
        operands = position, *(each.node for each in limits)
        return Formula(functions.apply(how, key, self._new_identity(), *operands))

    def output(
        self,
        name: str,
        formula: Operand,
        pattern: str | Formula | None = None,
        *,
        doc: str = "",
        intermediate: bool = False,
        extra: bool = False,
        grad: bool = True,
    ) -> Output:
        """Declare a result. An intermediate one is kept for the gradient, and hidden from calls."""
        self._claim(name, "output", doc)
        value = _finished(formula)
        if pattern is None:
            pattern = self._record.implied_pattern(value)
        shape = as_formula(pattern if isinstance(pattern, Formula) else _pattern_text(pattern))
        texts = _pattern_choices(shape.node)
        axes, *others = (self._output_axes(name, text, value) for text in texts)
        if uneven := sorted(axis for other in others for axis in {*axes} ^ {*other}):
            cause = f"only some of the patterns of {name} have the axis {uneven[0]!r}"
            fix = "Put it in all of them. They may differ in order, in 1s and in reduced axes."
            raise DeclarationError(cause, fix)
        differentiable = grad and value.node.dtype is float and not intermediate
        spec = TensorSpec(
            name, " | ".join(texts), value.node.dtype, doc, differentiable,
            intermediate=intermediate, extra=extra,
        )  # fmt: skip
        tensor = self._record.outputs[name] = Tensor(spec, axes, shape.node)
        self._record.formulas[name] = value.node
        self._record.names.setdefault(value.node, name)
        return Output(name, value, incoming_gradient(tensor) if differentiable else None)

    def grad(self, input: Formula, formula: Operand, *, surrogate: bool = False) -> None:
        """Declare an input's gradient. A surrogate one differs from the true one on purpose."""
        if not isinstance(input, Input) or not self._record.inputs[input.name].spec.grad:
            raise DeclarationError(
                "op.grad needs a float input without grad=False",
                "Pass the value that op.input returned.",
            )
        if input.name in self._record.gradients:
            raise DeclarationError(f"{input.name} already has a gradient", "Add the two formulas.")
        node = functions.cast(_finished(formula).node, float)
        self._record.gradients[input.name] = Gradient(node, surrogate)

    def _claim(self, name: str, role: str, doc: object) -> None:
        check_name(name, role)
        if not isinstance(doc, str):
            raise DeclarationError(f"the doc of {name} is not a string", 'Write doc="...".')
        if name in self._record.locations:
            first = self._record.locations[name].line
            cause = f"the name {name!r} is already taken, on line {first}"
            raise DeclarationError(cause, "Give each input, attr and output its own name.")
        self._record.locations[name] = caller_location()

    def _note_sample(self, name: str, sample: Checker | None) -> None:
        if sample is not None:
            self._record.samples[name] = as_checker(sample)

    def _check_attr(self, spec: AttrSpec, value: Attr | TupleAttr, check: Checker) -> None:
        self._record.checkers[spec.name] = check
        items = list(value) if isinstance(value, TupleAttr) else [value]
        holds = build.all_of(check.holds(item).node for item in items)
        self.require(~value.given | Formula(holds), f"{spec.name} {check}")
        for role, chosen in [("default", spec.default), ("inference value", spec.inference)]:
            for item in chosen if isinstance(chosen, tuple) else [chosen]:
                if item is not None and check.holds(as_formula(item)).node is nodes.FALSE:
                    cause = f"the {role} of {spec.name} is {chosen!r}, but it {check}"
                    raise DeclarationError(cause, f"Change the {role} or the checker.")

    def _output_axes(self, name: str, text: str, value: Formula) -> tuple[str, ...]:
        alternatives = parse_pattern(text)
        if len(alternatives) > 1:
            raise DeclarationError("an output has one shape", "Choose its pattern with og.where.")
        axes = patterns.axes_in(*alternatives)
        if left := sorted(value.axes.difference(axes)):
            axis = left[0]
            cause = f"the axis {axis!r} is left over: {name} has it, but {text!r} does not"
            fix = f'Add it to the pattern, or reduce it with og.sum(..., "{axis}").'
            if axis == IMPLICIT_RUN:
                cause = f"{name} has a pattern, but depends on an input that has none"
                fix = 'Give every input a pattern; "" is that of a scalar.'
            raise DeclarationError(cause, fix)
        self._record.note_runs(alternatives, text, introduces=False)
        # An axis that was reduced stays in the shape with size 1; any other repeats the value.
        collapsed = {axis for axis in value.reduced - value.axes if not axis.isdecimal()}
        return tuple(axis for axis in axes if axis not in collapsed)

    def _new_identity(self) -> int:
        return next(self._identities)


def _booleans(name: str, dtype: type, pair: Any) -> tuple[float, float] | None:
    if pair is None:
        return None
    is_pair = isinstance(pair, tuple | list) and len(pair) == 2
    if dtype is not float or not (is_pair and all(isinstance(n, numbers.Real) for n in pair)):
        raise DeclarationError(
            f"{name} cannot have booleans={pair!r}",
            "Give a float input two numbers, for False and True: booleans=(-math.inf, 0).",
        )
    return float(pair[0]), float(pair[1])


def _owner_of_offsets(
    name: str, dtype: type, alternatives: tuple[patterns.Pattern, ...], owner: object
) -> str:
    if owner is None:
        return ""
    is_list = all(len(pattern) == 1 and not pattern[0].run for pattern in alternatives)
    if not (isinstance(owner, Input) and dtype is int and is_list):
        raise DeclarationError(
            f"{name} cannot hold offsets, which are a list of integers that belongs to an input",
            f'Write op.input("{name}", "p", dtype=int, offsets_of=x).',
        )
    return owner.name


def _axis_name(name: object) -> str:
    if not isinstance(name, str) or not (name.removeprefix("*").isidentifier() or name.isdecimal()):
        fix = 'Use the name that a pattern gives it, as a string: "k".'
        raise DeclarationError(f"{name!r} does not name an axis", fix)
    check_axis_name(name.removeprefix("*"))
    return name.removeprefix("*")


def _finished(formula: Operand) -> Formula:
    """A formula that is fit to be an output or a gradient."""
    note_operation()
    value = as_formula(formula)
    if value.node.dtype is str:
        raise DeclarationError("a string cannot be a result", "Pass the name, then a formula.")
    if value.node.states:
        cause = "the state of a recurrence is used outside its step"
        raise DeclarationError(cause, "Use the value that og.recur returns.")
    return value


def _pattern_choices(pattern: Node) -> list[str]:
    choices = nodes.walk([pattern], lambda node: node.args[1:] if node.calls("where") else ())
    leaves = [node for node in choices if not node.calls("where")]
    if any(not isinstance(node, Const) or node.dtype is not str for node in leaves):
        raise DeclarationError("a pattern must be a string", "Or an og.where between strings.")
    return [str(node.value) for node in leaves if isinstance(node, Const)]
