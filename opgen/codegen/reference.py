"""The Markdown page that lists every operator with its signature and formula."""

from __future__ import annotations

import re

from opgen.codegen.docstring import attr_rule, attr_type, shapes_of
from opgen.codegen.latex import equations
from opgen.codegen.templating import TEMPLATES
from opgen.ir.operator import Operator
from opgen.runtime.spec.schema import AttrSpec, TensorSpec

_MARKUP = re.compile(r"[\\`*_\[\]<>&|~#]|^[-+=]")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])")


def reference_page(families: list[list[Operator]]) -> str:
    """`families` holds each declared operator, followed by its grad ops."""
    ordered = sorted(families, key=lambda family: family[0].name)
    names = [family[0].name for family in ordered]
    return TEMPLATES.get_template("reference.md.jinja").render(
        contents=" ·\n".join(f"[`{name}`](#{name.lower()})" for name in names),
        sections=list(map(reference_entry, ordered)),
    )


def reference_entry(family: list[Operator]) -> str:
    op, *grad_ops = family
    signature = _signature(op)
    rows = [
        *(_tensor_row(tensor.spec, "input") for tensor in op.inputs),
        *map(_attr_row, op.attrs),
        *(_tensor_row(tensor.spec, "output") for tensor in op.outputs),
    ]
    entry = TEMPLATES.get_template("reference_entry.md.jinja").render(
        title=f"`{op.name}`",
        summary=_as_text(op.doc.split("\n\n")[0]),
        fence="`" * max([3, *(len(run) + 1 for run in re.findall("`+", signature))]),
        signature=signature,
        formula=equations(op).formula,
        rows=rows,
        gradients=f"Grad ops: {', '.join(f'`{each.name}`' for each in grad_ops) or 'none'}.",
    )
    return entry.rstrip()


def _as_text(words: str) -> str:
    """One line of Markdown that shows these very characters."""
    escaped = _MARKUP.sub(lambda found: f"\\{found[0]}", " ".join(words.split()))
    escaped = _LIST_NUMBER.sub(r"\1\\\2", escaped)
    # A backslash does not keep GitHub from reading $ as mathematics, but an element does.
    return escaped.replace("$", "<span>$</span>")


def _signature(op: Operator) -> str:
    inputs = [tensor.name + "=None" * tensor.spec.optional for tensor in op.inputs]
    attrs = [attr.name + f"={attr.default!r}" * (not attr.required) for attr in op.attrs]
    return f"{op.name}({', '.join([*inputs, '*', *attrs, 'out=None'])})"


def _tensor_row(spec: TensorSpec, role: str) -> tuple[str, ...]:
    flags = [flag for flag in ("optional", "intermediate", "extra") if getattr(spec, flag)]
    kind = " ".join([*flags, *[spec.dtype.__name__] * (spec.dtype is not float), role])
    return spec.name, kind, shapes_of(spec, "`"), _as_text(spec.doc)


def _attr_row(attr: AttrSpec) -> tuple[str, ...]:
    kind = "extra attr" if attr.extra else "attr"
    return attr.name, kind, attr_type(attr), _as_text(f"{attr.doc} {attr_rule(attr)}")
