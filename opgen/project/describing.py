"""The text of `opgen list` and `opgen show`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from opgen.autodiff.grad_op import family
from opgen.codegen import render
from opgen.codegen.docstring import docstring
from opgen.dsl.define import Declaration
from opgen.ir.operator import Operator
from opgen.project import loading
from opgen.project.formatting import formatted


def _signature(operator: Operator) -> str:
    absent = "" if operator.forward else "=None"  # a grad op's inputs have no defaults
    inputs = [tensor.name + absent * tensor.spec.optional for tensor in operator.inputs]
    attrs = [attr.name + f"={attr.default!r}" * (not attr.required) for attr in operator.attrs]
    outputs = [tensor.name for tensor in operator.outputs if not tensor.spec.intermediate]
    parameters = ", ".join([*inputs, "*", *attrs] if attrs else inputs)
    return f"{operator.name}({parameters}) -> {', '.join(outputs)}"


def listing(declarations: Sequence[Declaration]) -> list[str]:
    """A line for each operator: its name and the first paragraph of its doc."""
    width = max((len(each.name) for each in declarations), default=0)
    summaries = (each._operator().doc.split("\n\n")[0].split() for each in declarations)
    return [
        f"{each.name:{width}}  {' '.join(words)}".rstrip()
        for each, words in zip(declarations, summaries, strict=True)
    ]


def description(declarations: Sequence[Declaration], name: str, defs: Path) -> str:
    """The signature, the docstring and the kernels of an operator or a grad op."""
    declared_name = name.removesuffix("_grad").removesuffix("_grad")
    (declaration,) = loading.select(declarations, [declared_name])
    operator = loading.portable(declaration._operator(), defs)
    members = {member.name: member for member in family(operator)}
    loading.require_known([name], members)
    member, grad_op = members[name], members.get(f"{name}_grad")
    path = f"_kernels/{name}.py"
    kernels = formatted(path, render.render_operator(operator)[path]).decode()
    parts = [
        f"{_signature(member)}\nDeclared at {operator.location.file}:{operator.location.line}",
        docstring(member, grad_op),
        f"Kernels\n-------\n{kernels.rstrip()}",
    ]
    if grad_op:
        parts.append(f"# For the kernels of the gradient: opgen show {grad_op.name}")
    return "\n\n".join(parts)
