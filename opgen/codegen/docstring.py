"""The NumPy-style docstring of a generated operator."""

from __future__ import annotations

import inspect
import re
import textwrap

from opgen.codegen.latex import equations
from opgen.codegen.templating import TEMPLATES
from opgen.ir.operator import Operator, Require
from opgen.runtime.spec.schema import AttrSpec, Axes, TensorSpec

_WIDTH = 92
_HEADING = re.compile(r"^(\S.*)\n-{3,}[ ]*(?:\n|$)", re.MULTILINE)
_ELEMENTS = {float: "float", int: "integer", bool: "boolean"}
_EXTRA = "Extra: outside the portable definition."
_MARKS = {
    "*": "``*a`` is any number of dimensions",
    "#": "``#`` lets a tensor broadcast there, as in NumPy",
    "(": "``(a b)`` is one dimension, whose size is the product of those named",
}


def docstring(op: Operator, grad_op: Operator | None) -> str:
    """The plain text. Sections of the declaration's own doc follow the generated ones."""
    summary, *declared = _HEADING.split(op.doc)
    outputs = [tensor.spec for tensor in op.outputs]
    sections = {
        "Parameters": [
            *(_tensor_entry(tensor.spec) for tensor in op.inputs),
            *(_attr_entry(attr) for attr in op.attrs if not attr.extra),
            *_keyword_entries(op),
        ],
        "Returns": [_tensor_entry(spec) for spec in outputs if not spec.intermediate],
        "Other Parameters": [_attr_entry(attr) for attr in op.attrs if attr.extra],
        "Raises": _refusal_entries(op),
        "Notes": _notes(op, grad_op),
    }
    for title, body in zip(declared[::2], declared[1::2], strict=True):
        blocks = sections.setdefault(title, [])
        blocks += [""] * (title == "Notes") + [body.strip("\n")]
    text = TEMPLATES.get_template("docstring.txt.jinja").render(
        summary=summary.strip() or f"The operator `{op.name}`.",
        sections={title: blocks for title, blocks in sections.items() if blocks},
    )
    return text.rstrip()


def _entry(heading: str, doc: str, *remarks: str | bool) -> str:
    """A remark that is false or empty is left out."""
    added = " ".join(remark for remark in remarks if isinstance(remark, str) and remark)
    body = [textwrap.indent(part, "    ") for part in (inspect.cleandoc(doc), added) if part]
    return "\n".join([heading, *body])


def shapes_of(spec: TensorSpec, quote: str) -> str:
    """The pattern's alternatives as code spans."""
    return " or ".join(f"{quote}{text.strip() or '()'}{quote}" for text in spec.pattern.split("|"))


def _tensor_entry(spec: TensorSpec, *, mention_gradient: bool = True) -> str:
    heading = f"{spec.name} : {_ELEMENTS[spec.dtype]} array, shape {shapes_of(spec, '``')}"
    constant = spec.dtype is float and not (spec.grad or spec.intermediate)
    return _entry(
        heading + ", optional" * spec.optional,
        spec.doc,
        spec.optional and bool(spec.default) and f"If absent, it is {spec.default!r} everywhere.",
        spec.booleans is not None
        and "False counts as {!r}, and True as {!r}.".format(*spec.booleans),
        constant and mention_gradient and "No gradient.",
        spec.extra and _EXTRA,
    )


def attr_type(attr: AttrSpec) -> str:
    if attr.type is Axes:
        return "int, tuple of int or None"
    kind = attr.type.__name__
    return f"{kind} or tuple of {attr.length} {kind}s" if attr.length else kind


def attr_rule(attr: AttrSpec) -> str:
    """The checker as a sentence, if there is one."""
    return attr.check and f"{'Each item' if attr.length else 'It'} {attr.check}."


def _attr_entry(attr: AttrSpec) -> str:
    default = ", optional" if attr.optional else f", default {attr.default!r}"
    return _entry(
        f"{attr.name} : {attr_type(attr)}{'' if attr.required else default}",
        attr.doc,
        attr_rule(attr),
        attr.inference is not None and f"For inference it is {attr.inference!r}.",
        attr.extra and _EXTRA,
    )


def _keyword_entries(op: Operator) -> list[str]:
    visible = [tensor for tensor in op.outputs if not tensor.spec.intermediate]
    if op.forward:
        wrt = "The inputs whose gradients are wanted; all by default. The others are None."
        return [
            _entry("wrt : tuple of str, optional", wrt),
            *(_tensor_entry(tensor.spec, mention_gradient=False) for tensor in op.saved),
        ]
    kind = "tuple of arrays" if visible[1:] else "array"
    return [_entry(f"out : {kind}, optional", "Where to write the result.")]


def _refusal_entries(op: Operator) -> list[str]:
    checks = {f"{attr.name} {attr.check}" for attr in op.attrs}
    messages = dict.fromkeys(rule.message for rule in op.shape_rules if isinstance(rule, Require))
    messages |= dict.fromkeys(each.description for each in op.index_checks if each.axis is None)
    listed = "\n".join(f"- {message}" for message in messages if message not in checks)
    cause = "If a shape does not fit its pattern, or an attr fails its check."
    entries = [_entry("ValueError", f"{cause} Also required:\n\n{listed}" if listed else cause)]
    if any(each.axis for each in op.index_checks):
        entries.append(_entry("IndexError", "If an index is out of range."))
    return entries


def _notes(op: Operator, grad_op: Operator | None) -> list[str]:
    formula, gradient = equations(op, grad_op)
    notes = [_math(formula)]
    if grad_op:
        notes += [f"The gradient, `{grad_op.name}`, is {_provenance(op)}:", _math(gradient)]
    if kept := [_tensor_entry(tensor.spec) for tensor in op.outputs if tensor.spec.intermediate]:
        notes += ["Intermediate outputs, which only `forward` returns:", "\n".join(kept)]
    return ["\n\n".join([*notes, *_legend(op)])]


def _legend(op: Operator) -> list[str]:
    """What the marks in this operator's patterns mean."""
    patterns = "".join(tensor.spec.pattern for tensor in (*op.inputs, *op.outputs))
    meanings = [meaning for mark, meaning in _MARKS.items() if mark in patterns]
    return [textwrap.fill(f"In a shape, {'; '.join(meanings)}.", _WIDTH)] if meanings else []


def _provenance(op: Operator) -> str:
    kinds: dict[str, list[str]] = {}
    for name in (tensor.name for tensor in op.inputs if tensor.spec.grad):
        declared = op.gradients.get(name)
        kind = "a declared surrogate" if declared and declared.surrogate else "declared"
        kinds.setdefault(kind if declared else "derived", []).append(name)
    if len(kinds) == 1:
        return next(iter(kinds))
    return " and ".join(f"{kind} for {', '.join(names)}" for kind, names in kinds.items())


def _math(rows: list[str]) -> str:
    wrapper = textwrap.TextWrapper(
        _WIDTH, "    ", "        ", break_long_words=False, break_on_hyphens=False
    )
    return "\n".join([".. math::", "", *map(wrapper.fill, rows)])
