"""An operator's own module: its schema, shape inference, grad-op maker and function."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from opgen.autodiff.grad_op import is_lopsided, maker_of
from opgen.codegen.docstring import docstring
from opgen.codegen.host import host_imports
from opgen.codegen.literals import docstring_literal, literal, tuple_of
from opgen.codegen.shape_inference import shape_inference
from opgen.codegen.signatures import parameters
from opgen.codegen.templating import TEMPLATES
from opgen.codegen.varying import free_attrs
from opgen.ir.nodes import RANDOM_KEY, walk
from opgen.ir.operator import Operator
from opgen.runtime.spec.schema import Residual


def op_module(
    family: Sequence[Operator],
    order: int,
    compiled: Operator,
    residuals: tuple[Residual, ...],
    header: str,
) -> str:
    """The module of the derivative of this order. `compiled` is that member with its residuals."""
    op, grad_op = family[order], next(iter(family[order + 1 :]), None)
    title = "".join(part[:1].upper() + part[1:] for part in op.name.split("_"))
    every = [tensor.name for tensor in op.outputs]
    visible = [tensor.name for tensor in op.outputs if not tensor.spec.intermediate]
    results = f"{title}Result" if op.forward or visible[1:] else None
    everything = results if results and visible == every else f"{title}Outputs"
    later = op.inputs[len(op.forward.inputs) :] if op.forward else ()
    facts = {
        "maker": grad_op and maker_of(grad_op),
        "declared_inputs": op.forward and len(family[0].inputs),
        "incoming": tuple(tensor.name for tensor in later if tensor.spec.optional),
        "random": RANDOM_KEY in walk(n for each in family[order:] for n in each.formulas.values()),
        "residuals": residuals,
        "free": (free := free_attrs(op)),
    }
    keywords = [f"{name}={literal(fact, classes='_s.')}" for name, fact in facts.items() if fact]
    keywords += ["symmetric=False"] * bool(order == 1 and grad_op and is_lopsided(family[0]))
    keywords += ["varying=_kernels.varying"] * bool(free) + [f"results={results}"] * bool(results)
    inference, schema = shape_inference(compiled), _schema(op)
    inputs = [tensor.name for tensor in (*op.inputs, *op.saved)]
    return TEMPLATES.get_template("operator.py.jinja").render(
        header=header,
        name=op.name,
        tuples={everything: every} | ({results: visible} if results else {}),
        inference=inference,
        schema=schema,
        everything=everything,
        keywords=keywords,
        parameters=parameters(op, "_npt.ArrayLike", "tuple[_t.Any, ...]" if results else "_Array"),
        returns=results or "_Array",
        docstring=docstring_literal(docstring(op, grad_op), "    "),
        key=None if results else _key(op, visible[0], free),
        free=tuple_of(free),
        output=repr(visible[0]),
        inputs=inputs,
        arguments=[tuple_of(inputs), tuple_of(attr.name for attr in op.attrs)],
        forward=op.forward and op.forward.name,
        **host_imports([*inference.lines, schema]),
    )


class _Source(str):
    __repr__ = str.__str__


def _schema(op: Operator) -> str:
    """A grad op's refers to what it shares with its operator's."""
    schema, shared = op.schema, dict[str, Any]()
    if op.forward:
        shared["inputs"] = _Source("*_forward.inputs"), *schema.inputs[len(op.forward.inputs) :]
        shared |= {"attrs": _Source("_forward.attrs")} if op.attrs else {}
        shared |= {"saved": _Source("_forward.saved")} if op.forward.saved else {}
    return literal(replace(schema, **shared), classes="_s.")


def _key(op: Operator, output: str, free: Sequence[str]) -> str:
    """What `Operator.key` gives."""
    layouts = [
        f"None if {tensor.name} is None else " * tensor.spec.optional + f"_layout_of({tensor.name})"
        for tensor in op.inputs
    ]
    kinds = [
        f"_runtime.kind_of({a.name})" if a.holds_several else f"{a.name}.__class__"
        for a in op.attrs
    ]
    fixed = [attr.name for attr in op.attrs if attr.name not in free]
    return tuple_of([repr((output,)), *layouts, *kinds, *fixed])
