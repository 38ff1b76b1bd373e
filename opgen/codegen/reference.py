"""The Markdown page that lists every operator with its signature and formula."""

from __future__ import annotations

import re

from opgen.codegen.latex import equations
from opgen.codegen.templating import TEMPLATES
from opgen.ir.operator import Operator
from opgen.runtime.schema import TensorSpec

_MARKUP = re.compile(r"[\\`*_\[\]<>&|~#]|^[-+=]|(?<=\d)[.)](?= )")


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
    tensors = [(t.spec, "input") for t in op.inputs] + [(t.spec, "output") for t in op.outputs]
    entry = TEMPLATES.get_template("reference_entry.md.jinja").render(
        title=f"`{op.name}`",
        summary=_as_text(op.doc.split("\n\n")[0]),
        fence="`" * max([3, *(len(run) + 1 for run in re.findall("`+", signature))]),
        signature=signature,
        formula=equations(op).formula,
        tensors=[(spec.name, _shapes(spec), _role(spec, role)) for spec, role in tensors],
        gradients=f"Grad ops: {', '.join(f'`{each.name}`' for each in grad_ops) or 'none'}.",
    )
    return entry.rstrip()


def _as_text(words: str) -> str:
    """One line of Markdown that shows these very characters."""
    escaped = _MARKUP.sub(lambda found: f"\\{found[0]}", " ".join(words.split()))
    # A backslash does not keep GitHub from reading $ as mathematics, but an element does.
    return escaped.replace("$", "<span>$</span>")


def _signature(op: Operator) -> str:
    inputs = [tensor.name + "=None" * tensor.spec.optional for tensor in op.inputs]
    attrs = [attr.name + f"={attr.default!r}" * (not attr.required) for attr in op.attrs]
    return f"{op.name}({', '.join([*inputs, '*', *attrs, 'out=None'])})"


def _shapes(spec: TensorSpec) -> str:
    return " or ".join(f"`{' '.join(text.split()) or '()'}`" for text in spec.pattern.split("|"))


def _role(spec: TensorSpec, role: str) -> str:
    flags = [flag for flag in ("optional", "intermediate", "extra") if getattr(spec, flag)]
    kind = " ".join([*flags, *[spec.dtype.__name__] * (spec.dtype is not float), role])
    return f"{kind.capitalize()}. {_as_text(spec.doc)}".rstrip()
