"""The package's modules for PyTorch, JAX, Dask and CuPy: a function for each operator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from opgen.codegen.literals import docstring_literal, literal, tuple_of
from opgen.codegen.signatures import parameters
from opgen.codegen.templating import TEMPLATES
from opgen.ir.independence import independence
from opgen.ir.nodes import RANDOM_KEY, walk
from opgen.ir.operator import Operator
from opgen.runtime.frameworks.versions import OLDEST


class _Framework(NamedTuple):
    module: str
    title: str
    array: str  # the import of its array type
    operand: str  # the type of an input
    helpers: tuple[str, ...] = ()
    takes_key: bool = False


FRAMEWORKS = (
    _Framework("torch", "PyTorch", "from torch import Tensor", "_Array | float"),
    _Framework("jax", "JAX", "from jax import Array", "_t.Any", takes_key=True),
    _Framework("dask", "Dask", "from dask.array import Array", "_t.Any", ("forward", "vjp")),
    _Framework("cuda", "CuPy", "from cupy import ndarray", "_Array | float", ("forward", "vjp")),
)


class _Function(NamedTuple):
    name: str
    parameters: list[str]
    returns: str
    docstring: str
    arguments: list[str]


def render_frameworks(
    families: Sequence[Sequence[Operator]], frameworks: Sequence[_Framework]
) -> dict[str, str]:
    operators = [op for family in families for op in family]
    files = {}
    for framework in frameworks:
        functions = [_function(op, framework) for op in operators]
        files[f"{framework.module}.py"] = TEMPLATES.get_template("framework.py.jinja").render(
            framework=framework,
            oldest=OLDEST,
            functions=functions,
            names=sorted([*framework.helpers, *(op.name for op in operators)]),
            uses_numpy=any("_np." in each for f in functions for each in f.parameters),
        )
    files["_independence.py"] = TEMPLATES.get_template("independence.py.jinja").render(
        operators={op.name: literal(independence(op)) for op in operators}
    )
    return files


def _function(op: Operator, framework: _Framework) -> _Function:
    listed = parameters(op, framework.operand, "_t.Any")
    arguments = [
        "_PACKAGE",
        repr(op.name),
        tuple_of(tensor.name for tensor in (*op.inputs, *op.saved)),
        tuple_of(attr.name for attr in op.attrs),
        "wrt=wrt" if op.forward else "out",
    ]
    if framework.takes_key and RANDOM_KEY in walk(op.formulas.values()):
        key = "key"
        while key in [tensor.name for tensor in op.inputs] + [attr.name for attr in op.attrs]:
            key += "_"
        listed.append(f"{key}: _Array | None = None")
        arguments.append(f"key={key}")
    visible = [tensor for tensor in op.outputs if not tensor.spec.intermediate]
    returns = "_t.Any" if op.forward or visible[1:] else "_Array"
    summary = " ".join(op.doc.strip().split("\n\n")[0].split()) or f"The operator `{op.name}`."
    return _Function(op.name, listed, returns, docstring_literal(summary), arguments)
