"""An operator's own module: its schema, shape inference, grad-op maker and function."""

from __future__ import annotations

from collections.abc import Sequence

from opgen.autodiff.grad_op import maker_of
from opgen.codegen.docstring import docstring
from opgen.codegen.host import host_imports
from opgen.codegen.literals import docstring_literal, literal, tuple_of
from opgen.codegen.shape_inference import shape_inference
from opgen.codegen.signatures import parameters
from opgen.codegen.templating import TEMPLATES
from opgen.ir.nodes import RANDOM_KEY, walk
from opgen.ir.operator import Operator


def op_module(
    family: Sequence[Operator], order: int, header: str, module: str, has_twin: bool
) -> str:
    """The module of the member of a family that is the derivative of this order.

    A lean twin's is under another name, and has no function.
    """
    op, grad_op = family[order], next(iter(family[order + 1 :]), None)
    is_public = module == op.name
    title = "".join(part[:1].upper() + part[1:] for part in op.name.split("_"))
    every = [tensor.name for tensor in op.outputs]
    visible = [tensor.name for tensor in op.outputs if not tensor.spec.intermediate]
    results = f"{title}Result" if op.forward or visible[1:] else None
    everything = results if results and visible == every else f"{title}Outputs"
    facts = {"declared_inputs": literal(len(family[0].inputs)), "everything": everything}
    if results:
        facts["results"] = results
    if grad_op:
        facts["maker"] = literal(maker_of(grad_op), classes="_schema.")
    if has_twin and is_public and not op.forward:
        facts["has_lean_twin"] = "True"
    if op.forward:
        gradient_of = {name: name.removesuffix("_grad") for name in visible}
        incoming = [t.name for t in op.inputs[len(op.forward.inputs) :] if t.spec.optional]
        facts |= {"gradient_of": literal(gradient_of), "incoming": literal(tuple(incoming))}
    if RANDOM_KEY in walk(node for each in family[order:] for node in each.formulas.values()):
        facts["random"] = "True"
    inference, schema = shape_inference(op), literal(op.schema, classes="_schema.")
    inputs = [tensor.name for tensor in (*op.inputs, *op.saved)]
    return TEMPLATES.get_template("operator.py.jinja").render(
        header=header,
        name=op.name,
        module=module,
        is_public=is_public,
        tuples={everything: every} | ({results: visible} if results else {}),
        inference=inference,
        schema=schema,
        facts=facts,
        parameters=parameters(op, "_npt.ArrayLike", "tuple[_t.Any, ...]" if results else "_Array"),
        returns=results or "_Array",
        docstring=docstring_literal(docstring(op, grad_op), "    "),
        signature=_signature(op) if is_public and not results else None,
        inputs=inputs,
        arguments=[tuple_of(inputs), tuple_of(attr.name for attr in op.attrs)],
        is_grad_op=bool(op.forward),
        **host_imports([*inference.lines, schema]),
    )


def _signature(op: Operator) -> str:
    """The key of `Operator.shortcuts`, and the start of that of `fillers`."""
    parts = [
        f"None if {tensor.name} is None else " * tensor.spec.optional + f"_layout_of({tensor.name})"
        for tensor in op.inputs
    ]
    for attr in op.attrs:
        parts += [
            f"{attr.name}.__class__",
            f"f'{{{attr.name}!r}}'" if attr.holds_several else attr.name,
        ]
    return tuple_of(parts)
