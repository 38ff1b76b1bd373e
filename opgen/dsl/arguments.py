"""The arguments of an operator that a declaration calls."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from opgen.dsl.formula import Attr, Formula, Input, TupleAttr, as_formula
from opgen.dsl.record import Record
from opgen.errors import DeclarationError
from opgen.ir import nodes
from opgen.ir.functions import cast, where
from opgen.ir.nodes import Node, Query, const, walk
from opgen.runtime.calls.arguments import attr_value
from opgen.runtime.spec.schema import AttrSpec, Axes, TensorSpec


class Arguments:
    """`constants` has what stands for each attr and each `.given`, and `dims` each attr of axes."""

    def __init__(
        self,
        name: str,
        callee: Record,
        caller: Record,
        args: Sequence[Any],
        keywords: Mapping[str, Any],
    ) -> None:
        self._name, self._callee, self._caller = name, callee, caller
        self.inputs: dict[str, Formula] = {}
        self.constants: dict[Node, Node] = {}
        self.dims: dict[Node, Any] = {}
        passed = self._bound(args, keywords)
        for tensor in callee.inputs.values():
            value = passed.get(tensor.name)
            self.constants[nodes.given(tensor.name)] = const(value is not None)
            if value is not None or not tensor.spec.optional:
                self.inputs[tensor.name] = self._input(tensor.spec, as_formula(value))
        for spec in callee.attrs.values():
            if spec.name not in passed and spec.inference is not None:
                # Or else a program that is prepared for inference could not set it.
                caller.inherited[spec.name] = spec
            else:
                self._attr(spec, passed.get(spec.name, spec.default))
        for key, value in passed.items():
            self._pass_on_sample(key, value)

    def _bound(self, args: Sequence[Any], keywords: Mapping[str, Any]) -> Mapping[str, Any]:
        each, empty = inspect.Parameter, inspect.Parameter.empty
        inputs = (
            each(name, each.POSITIONAL_OR_KEYWORD, default=None if t.spec.optional else empty)
            for name, t in self._callee.inputs.items()
        )
        attrs = (
            each(name, each.KEYWORD_ONLY, default=empty if spec.required else spec.default)
            for name, spec in self._callee.attrs.items()
        )
        parameters = inspect.Signature([*inputs, *attrs])
        try:
            return parameters.bind(*args, **keywords).arguments
        except TypeError as error:
            fix = f"After any signature, it takes {parameters}."
            raise DeclarationError(f"{self._name}: {error}", fix) from None

    def _input(self, spec: TensorSpec, value: Formula) -> Formula:
        node = value.node
        if spec.booleans and node.dtype is bool:
            return Formula.of(where(node, *spec.booleans[::-1]), value)
        is_widened = spec.dtype is float and node.dtype is not str
        if node.dtype is not spec.dtype and not is_widened:
            raise DeclarationError(
                f"{self._name}: {spec.name} must be {spec.dtype.__name__},"
                f" not {node.dtype.__name__}",
                f"Use og.cast(v, {spec.dtype.__name__}).",
            )
        return Formula.of(cast(node, spec.dtype), value)

    def _attr(self, spec: AttrSpec, value: Any) -> None:
        items = list(value) if isinstance(value, tuple | list | TupleAttr) else [value]
        self.constants[nodes.given(spec.name)] = as_formula(
            getattr(value, "given", value is not None)
        ).node
        if not any(isinstance(item, Formula) for item in items):
            try:
                value = attr_value(spec, value)
            except (TypeError, ValueError) as error:
                raise DeclarationError(f"{self._name}: {error}", "Pass another value.") from None
            if spec.type is Axes:
                self.dims[nodes.attr(spec.name, Axes)] = value
                return
            items = [spec.type()] if value is None else list(value) if spec.length else [value]
        elif spec.type is Axes:
            raise needs_constant(self._name, spec.name)
        count = spec.length or 1
        if len(items) not in (1, count):
            cause = f"{self._name}: {spec.name} must have {count} items, but has {len(items)}"
            raise DeclarationError(cause, "Pass that many, or one for all.")
        for number in range(count):
            leaf = nodes.attr(spec.name, spec.type, number if spec.length else None)
            self.constants[leaf] = self._item(spec, as_formula(items[number % len(items)]).node)

    def _item(self, spec: AttrSpec, node: Node) -> Node:
        if not node.uniform:
            cause = f"{self._name}: the attr {spec.name} depends on the data of a tensor"
            raise DeclarationError(cause, "Use only numbers, attrs and sizes here.")
        if node.dtype is not spec.type and (node.dtype, spec.type) != (int, float):
            cause = (
                f"{self._name}: {spec.name} must be {spec.type.__name__}, not {node.dtype.__name__}"
            )
            raise DeclarationError(cause, "Give your own attr the same type.")
        return cast(node, spec.type)

    def _pass_on_sample(self, key: str, value: object) -> None:
        """`opgen check` should draw from the callee's domain."""
        checker = self._callee.samples.get(key)
        if checker is not None and isinstance(value, Attr | Input):
            mentioned = {n for n in walk([checker.holds(value).node]) if isinstance(n, Query)}
            if mentioned <= {value.node}:
                self._caller.samples.setdefault(value.name, checker)


def needs_constant(callee: str, subject: str) -> DeclarationError:
    return DeclarationError(
        f"{callee}: {subject} decides the layout, so it must be a constant here",
        "Pass a plain value. It counts the dimensions of the signature.",
    )
