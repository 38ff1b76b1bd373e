# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Calls from `@njit` functions: the types of their results, from those of their arguments."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numba.core import cgutils, errors, types
from numba.core.registry import cpu_target
from numba.core.typing.templates import make_overload_template
from numba.extending import intrinsic
from numba.np import numpy_support

from ..calls.operator import Operator
from ..spec.schema import AttrSpec, Axes
from .numba_calls import emit_call
from .numba_sites import StoredSite

_STAND_INS = (None, 1, 2, 0, 4, 0.5)  # for attrs that vary, where None stands for the default


def _type_of(given: Any) -> Any:
    """Numba passes an argument that was left out as its default."""
    if isinstance(given, types.Type) and not isinstance(given, types.Omitted):
        return given
    value = given.value if isinstance(given, types.Omitted) else given
    if isinstance(value, tuple):
        return types.Tuple([*map(_type_of, value)])
    return types.none if value is None else types.maybe_literal(value) or types.float64


def _sample(operator: Operator, name: str, kind: Any) -> Any:
    """A value that NumPy's rules treat as they would any of this type."""
    kind = types.unliteral(kind)
    if isinstance(kind, types.Array):
        return np.zeros((), numpy_support.as_dtype(kind.dtype))
    if kind in (types.none, types.boolean, types.int64, types.float64):
        return {types.boolean: False, types.int64: 0, types.float64: 0.0}.get(kind)
    if isinstance(kind, types.Number):
        return np.zeros((), numpy_support.as_dtype(kind))
    raise errors.TypingError(f"{operator.name}: {name} must be an array or a number, not {kind}")


def _attr_like(spec: AttrSpec, kind: Any, stand_in: Any, place: int = 0) -> Any:
    if isinstance(kind, types.Literal | types.NoneType):
        return getattr(kind, "literal_value", None)
    if isinstance(kind, types.BaseTuple):
        return tuple(_attr_like(spec, each, stand_in, n) for n, each in enumerate(kind))
    if spec.type is Axes:
        return place
    if stand_in is None or spec.type is str:
        default = spec.default[place] if isinstance(spec.default, tuple) else spec.default
        return spec.type(1) if default is None else default
    return spec.type(stand_in)


def _ranks(operator: Operator, inputs: Sequence[Any], attrs: Sequence[Any]) -> Mapping[str, int]:
    """Each call checks these, since an attr that varies could change them."""
    shapes = [None if kind == types.none else (None,) * getattr(kind, "ndim", 0) for kind in inputs]
    refusals = []
    for stand_in in _STAND_INS:
        pairs = zip(operator.schema.attrs, attrs, strict=True)
        try:
            values = operator.checked_attrs([_attr_like(*pair, stand_in) for pair in pairs])
            return {name: len(s) for name, s in operator.infer(shapes, values).derived.items()}
        except ValueError as error:
            refusals.append(error)
    raise refusals[0]


def _wanted(operator: Operator, wrt: Any) -> tuple[str, ...]:
    if wrt == types.none:
        return operator.visible
    names = [*wrt] if isinstance(wrt, types.BaseTuple) else [wrt]
    if not all(isinstance(each, types.StringLiteral) for each in names):
        raise errors.TypingError(f"{operator.name}: wrt must be a constant tuple of names")
    return operator.wanted_for([each.literal_value for each in names])


def _destinations(operator: Operator, out: Any) -> dict[str, Any]:
    outs = [*out] if isinstance(out, types.BaseTuple) else [out]
    if out != types.none and (
        len(outs) != len(operator.visible)
        or not all(
            each == types.none or (isinstance(each, types.Array) and each.mutable) for each in outs
        )
    ):
        names = ", ".join(operator.visible)
        raise errors.TypingError(
            f"{operator.name}: out must have a writable array for each of {names}"
        )
    return dict(zip(operator.visible, outs, strict=False))


def _compiled_call(operator: Operator, kinds: Mapping[str, Any]) -> Any:
    """An intrinsic of a tuple of inputs, a tuple of attrs, and `out`."""
    inputs = [kinds[spec.name] for spec in operator.tensors]
    samples = operator.arrays([_sample(operator, s.name, kinds[s.name]) for s in operator.tensors])
    ranks = _ranks(operator, inputs, [kinds[spec.name] for spec in operator.schema.attrs])
    dtypes = operator.output_dtypes(samples)
    wanted = _wanted(operator, kinds["wrt"] if operator.incoming else types.none)
    forms = {name: (dtypes[name].name, ranks[name]) for name in wanted if name in ranks}
    given = _destinations(operator, types.none if operator.incoming else kinds["out"])
    results = {
        name: given[name]
        if isinstance(given.get(name), types.Array)
        else types.Array(numpy_support.from_dtype(dtypes[name]), rank, "C")
        for name, (_, rank) in forms.items()
    }
    every = [results.get(name, types.none) for name in operator.visible]
    returned = types.BaseTuple.from_types(every, operator.results) if operator.results else every[0]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def typed(kind: Any, value: Any) -> list[tuple[Any, Any]]:
            if not isinstance(kind, types.BaseTuple):
                return [(kind, value)]
            return list(zip(kind, cgutils.unpack_tuple(builder, value), strict=True))

        tensors, attrs, outs = map(typed, signature.args, values)
        for place, (kind, value) in enumerate(tensors):
            if isinstance(kind, types.Number | types.Boolean):
                tensors[place] = _on_stack(context, builder, kind, value, samples[place])
        named = dict(zip(operator.visible, outs, strict=False))
        outs = [named.get(name, (types.none, None)) for name in forms]
        site = StoredSite(operator.module, tuple(forms.items()))
        made = emit_call(context, builder, site, tensors, attrs, outs, [*results.values()])
        by_name = dict(zip(forms, made, strict=True))
        items = [by_name.get(name, context.get_dummy_value()) for name in operator.visible]
        return context.make_tuple(builder, returned, items) if operator.results else items[0]

    def typer(context: Any, inputs: Any, attrs: Any, out: Any) -> Any:
        return returned(*map(types.unliteral, (inputs, attrs, out))), generate

    return intrinsic(typer)


def _on_stack(context: Any, builder: Any, kind: Any, number: Any, like: Any) -> tuple[Any, Any]:
    """A number as an array without dimensions."""
    array_type = types.Array(numpy_support.from_dtype(like.dtype), 0, "C")
    array = context.make_array(array_type)(context, builder)
    number = context.cast(builder, number, kind, array_type.dtype)
    array.data = cgutils.alloca_once_value(
        builder, context.get_value_as_data(builder, array_type.dtype, number)
    )
    return array_type, array._getvalue()


def register(function: Any) -> None:
    """Numba needs source that spells the parameters out, and has no keyword-only ones."""
    operator: Operator = function._operator
    parameters = inspect.signature(function).parameters.values()
    names = ", ".join(each.name for each in parameters)
    defaults = tuple(
        None if each.default is each.empty else each.default
        for each in parameters
        if each.default is not each.empty or each.kind is each.KEYWORD_ONLY
    )

    def defined(body: str, **scope: Any) -> Callable[..., Any]:
        made = eval(f"lambda {names}: {body}", scope)
        made.__defaults__, made.__name__ = defaults, operator.name
        made.__qualname__ = operator.name
        return made  # type: ignore[no-any-return]

    def implementation(*given: Any) -> Callable[..., Any]:
        kinds = {each.name: _type_of(kind) for each, kind in zip(parameters, given, strict=True)}
        groups = operator.tensors, operator.schema.attrs
        inputs, attrs = ("".join(f"{spec.name}," for spec in specs) for specs in groups)
        body = f"_call(({inputs}), ({attrs}), {None if operator.incoming else 'out'})"
        return defined(body, _call=_compiled_call(operator, kinds), __name__=operator.module)

    typer = defined(f"_implementation({names})", _implementation=implementation)
    # `overload` takes effect at the next compilation, but this one may be importing the operator.
    template = make_overload_template(function, typer, {}, True, "never", prefer_literal=True)
    cpu_target.typing_context.insert_global(function, types.Function(template))
