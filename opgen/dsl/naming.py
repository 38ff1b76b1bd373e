"""Which names operators and their arguments may have."""

from __future__ import annotations

import keyword
import unicodedata

from opgen.errors import DeclarationError

RESERVED_OPERATORS = frozenset({
    "forward", "vjp", "infer_shape", "schema", "grad_op", "seed", "set_num_threads", "grad",
    "value_and_grad", "trace", "LoDTensor", "torch", "jax", "dask", "cuda", "jvp",
})  # fmt: skip


def check_name(name: object, role: str) -> None:
    """Refuse a name that generated code could not use for an operator, input, output or attr."""
    if not isinstance(name, str):
        raise DeclarationError(f"the {role} has no name", "Pass its name first, as a string.")
    if not name.isidentifier():
        problem = "is not a Python identifier"
    elif name != unicodedata.normalize("NFKC", name):
        problem = f"would be read by Python as {unicodedata.normalize('NFKC', name)!r}"
    elif keyword.iskeyword(name):
        problem = "is a Python keyword"
    elif name.startswith("_"):
        problem = "is reserved, like all that start with an underscore"
    elif name.endswith("_grad"):
        problem = "is reserved, like all that end in _grad"
    elif role == "operator" and name in RESERVED_OPERATORS:
        problem = "is reserved for the generated package's own use"
    elif role in ("input", "attr") and name == "out":
        problem = "is reserved for the destination of a call"
    elif role != "operator" and name == "wrt":
        problem = "is reserved for a keyword of the grad op"
    else:
        return
    raise DeclarationError(f"the {role} name {name!r} {problem}", "Choose another name.")


def check_axis_name(name: str) -> None:
    """Refuse a name that `.at` could not take as a keyword."""
    if name == "fill":
        problem = "is reserved for a keyword of .at"
    elif name != unicodedata.normalize("NFKC", name):
        problem = f"would be read by Python as {unicodedata.normalize('NFKC', name)!r}"
    else:
        return
    raise DeclarationError(f"the axis name {name!r} {problem}", "Choose another name.")
