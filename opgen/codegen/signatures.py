"""The parameters of an operator's function, which are the same for every kind of array."""

from __future__ import annotations

from opgen.codegen.literals import literal
from opgen.ir.operator import Operator
from opgen.runtime.spec.schema import AttrSpec, Axes


def parameters(op: Operator, operand: str, destination: str) -> list[str]:
    """`operand` is the type of an input, and `destination` that of `out`."""
    # A grad op's inputs have no defaults, or one left out would shift the gradients after it.
    absent = " | None" if op.forward else " | None = None"
    listed = [f"{tensor.name}: {operand}{absent * tensor.spec.optional}" for tensor in op.inputs]
    listed += ["*", *map(_attr_parameter, op.attrs)]
    if not op.forward:
        return [*listed, f"out: {destination} | None = None"]
    saved = (f"{tensor.name}: {operand} | None = None" for tensor in op.saved)
    return [*listed, "wrt: _t.Collection[str] | None = None", *saved]


def _attr_parameter(attr: AttrSpec) -> str:
    item = "int" if attr.type is Axes else attr.type.__name__
    kind = item + f" | _t.Sequence[{item}]" * attr.holds_several
    kind += " | None" * (attr.optional or attr.type is Axes)
    return f"{attr.name}: {kind}" + ("" if attr.required else f" = {literal(attr.default)}")
