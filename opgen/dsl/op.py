"""The `op` that a declaration receives, which records what is declared."""

from __future__ import annotations

import inspect
import itertools
import numbers
from contextvars import ContextVar
from typing import Any

from opgen.dsl.attrs import REQUIRED, typed_attr
from opgen.dsl.checkers import Checker
from opgen.dsl.formula import Attr, Formula, Input, Operand, Output, TupleAttr, as_formula, call
from opgen.dsl.naming import check_name
from opgen.dsl.record import IMPLICIT_RUN, Record
from opgen.errors import DeclarationError, caller_location
from opgen.ir import build, functions, nodes
from opgen.ir.nodes import Node
from opgen.ir.operator import Declare, Gradient, Locate, Require, Tensor, incoming_gradient
from opgen.runtime import patterns
from opgen.runtime.schema import AttrSpec, Axes, TensorSpec

tracing: ContextVar[Op] = ContextVar("tracing")


def current_op() -> Op:
    if (op := tracing.get(None)) is None:
        raise DeclarationError("this works only inside a declaration", "Use it under @og.define.")
    return op


def parse_pattern(text: str) -> tuple[patterns.Pattern, ...]:
    fix = "Write a pattern from n, *run, #n, *#run, (a b) and whole numbers."
    try:
        alternatives = patterns.parse(text)
    except (ValueError, TypeError, AttributeError) as error:
        raise DeclarationError(f"cannot read the pattern {text!r}: {error}", fix) from None
    for pattern in alternatives:
        if len(patterns.axes_in(pattern)) != sum(len(item.axes) for item in pattern):
            raise DeclarationError(
                f"the pattern {text!r} has the same axis twice",
                "Use two names, and op.require(op.size(a) == op.size(b), ...) if they must agree.",
            )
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
        sample: Checker | None = None,
    ) -> Input:
        """Declare a tensor argument. It is optional if it has a default, which then stands for it."""
        self._claim(name, "input")
        if dtype not in (float, int, bool):
            raise DeclarationError(f"{name} cannot be {dtype!r}", "Use dtype=float, int or bool.")
        text = f"*#{IMPLICIT_RUN}" if pattern is None else pattern
        text = " | ".join(text) if isinstance(text, tuple | list) else text
        alternatives = parse_pattern(text)
        self._record.note_runs(alternatives, text)
        optional = optional or default is not REQUIRED
        stand_in = as_formula(0 if default is REQUIRED or default is None else default)
        constant = stand_in.node.kind == "const" and isinstance(stand_in.node.data, numbers.Real)
        number = dtype(stand_in.node.data) if constant else 0
        spec = TensorSpec(name, text, dtype, doc, grad and dtype is float, optional, number)
        tensor = Tensor(spec, patterns.axes_in(*alternatives), nodes.const(text))
        self._record.inputs[name] = tensor
        self._note_sample(name, sample)
        formula = Input(name, tensor.leaf, optional)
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
        self._claim(name, "attr")
        wording = "" if check is None else str(check)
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
        """Refuse a call unless a condition on attrs and shapes holds."""
        node = _known_before_the_call(condition, "the condition of op.require", bool)
        self._record.add_rule(Require(node, str(message)))

    def locate(self, axis: str, *, at: Operand | None = None, dims: Any = None) -> None:
        """Say at which dimension an axis starts, or which dimensions a run takes."""
        if (at is None) == (dims is None):
            raise DeclarationError("op.locate needs either at= or dims=", "Pass one of them.")
        if isinstance(dims, Formula) and dims.node.dtype is Axes:
            place = dims.node
        else:
            place = _known_before_the_call(at if dims is None else dims, "a dimension", int)
        self._record.add_rule(Locate(axis.lstrip("*"), place, scattered=dims is not None))

    def axis(self, name: str, *, size: Operand | None = None) -> Formula:
        """The position along an axis. With `size`, this declares the axis."""
        if size is not None:
            if not name.isidentifier():
                raise DeclarationError(f"{name!r} cannot name an axis", "Use an identifier.")
            length = _known_before_the_call(size, f"the size of {name}", int)
            self._record.runs.setdefault(name, False)
            self._record.add_rule(Declare(name, length))
        self._record.check_axis(name)
        return Formula(nodes.position(name))

    def size(self, axis: str) -> Formula:
        """The number of elements along an axis; for a run, the product of its dimensions."""
        self._record.check_axis(axis)
        return Formula(nodes.size(axis))

    def uniform(
        self, *, like: Formula, seed: Operand | None = None, fixed: Operand | None = None
    ) -> Formula:
        """A draw from [0, 1) for each element of `like`.

        Where `fixed` holds, it depends on `seed` and the position alone; elsewhere each call
        draws afresh. `fixed` defaults to whether there is a seed.
        """
        key = nodes.RANDOM_KEY
        if seed is not None:
            chosen = getattr(seed, "given", True) if fixed is None else fixed
            condition = _known_before_the_call(chosen, "fixed=", bool)
            key = functions.where(condition, _known_before_the_call(seed, "seed=", int), key)
        elif fixed is not None:
            raise DeclarationError("fixed= needs a seed", "Pass seed= too.")
        axes = [axis for axis in self._record.axis_order() if axis in as_formula(like).axes]
        position = build.flat_position(axes) + nodes.RANDOM_OFFSET
        return Formula(functions.apply("uniform", key, self._new_identity(), position))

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
        self._claim(name, "output")
        value = self._finished(formula)
        shape = as_formula(self._record.implied_pattern(value.axes) if pattern is None else pattern)
        texts = _pattern_choices(shape.node)
        listed: list[str] = []
        for text in texts:
            listed += self._output_axes(name, text, value)
        axes = tuple(a for a in dict.fromkeys(listed) if a in value.axes or a not in value.reduced)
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
        node = functions.cast(self._finished(formula).node, float)
        self._record.gradients[input.name] = Gradient(node, surrogate)

    def _claim(self, name: str, role: str) -> None:
        check_name(name, role)
        if name in self._record.locations:
            first = self._record.locations[name].line
            cause = f"the name {name!r} is already taken, on line {first}"
            raise DeclarationError(cause, "Give each input, attr and output its own name.")
        self._record.locations[name] = caller_location()

    def _note_sample(self, name: str, sample: Checker | None) -> None:
        if sample is not None:
            self._record.samples[name] = _as_checker(sample)

    def _check_attr(self, spec: AttrSpec, value: Attr | TupleAttr, check: Checker) -> None:
        self._record.checkers[spec.name] = _as_checker(check)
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
        self._record.note_runs(alternatives, text, introduces=False)
        axes = patterns.axes_in(*alternatives)
        if left := sorted(value.axes.difference(axes)):
            omitted = left[0] == IMPLICIT_RUN
            raise DeclarationError(
                f"the axis {left[0]!r} is left over: {name} has it, but its pattern {text!r} does not",
                "Give every input a pattern."
                if omitted
                else f'Add it to the pattern, or reduce it with og.sum(..., "{left[0]}").',
            )
        return axes

    def _finished(self, formula: Operand) -> Formula:
        """Check a complete formula, and learn the names of the declaration's variables."""
        value = as_formula(formula)
        if value.node.dtype is str or value.node.states:
            what = "a string" if value.node.dtype is str else "the state of a recurrence"
            raise DeclarationError(f"this formula is {what}", "Use numbers, and og.recur's result.")
        frame = inspect.currentframe()
        while (frame := frame and frame.f_back) and frame.f_globals.get(
            "__name__"
        ) != "opgen.dsl.define":
            if not frame.f_globals.get("__name__", "").startswith("opgen."):
                for variable, held in frame.f_locals.items():
                    if isinstance(held, Formula) and held.node.args:
                        self._record.names.setdefault(held.node, variable)
        return value

    def _new_identity(self) -> int:
        return next(self._identities)


def _as_checker(checker: object) -> Checker:
    if not isinstance(checker, Checker):
        fix = "Use og.ge, og.gt, og.le, og.lt, og.one_of or og.satisfies(function, message)."
        raise DeclarationError(f"a {type(checker).__name__} is not a checker", fix)
    return checker


def _pattern_choices(pattern: Node) -> list[str]:
    choices = nodes.walk([pattern], lambda node: node.args[1:] if node.calls("where") else ())
    leaves = [node for node in choices if not node.calls("where")]
    if any(node.kind != "const" or node.dtype is not str for node in leaves):
        raise DeclarationError("a pattern must be a string", "Or an og.where between strings.")
    return [node.data for node in leaves]
