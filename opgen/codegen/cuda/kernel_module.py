"""An operator's CUDA kernels, and the module that schedules them."""

from __future__ import annotations

from functools import partial

from opgen.codegen.cuda.printer import PrintedKernel, print_kernel
from opgen.codegen.host import host_imports
from opgen.codegen.schedules import schedule_functions
from opgen.codegen.templating import TEMPLATES
from opgen.ir.functions import apply
from opgen.ir.nodes import RANDOM_KEY, RANDOM_OFFSET, Node
from opgen.ir.operator import Operator
from opgen.lowering.loops import LoopNest, has_whole_rows
from opgen.lowering.lower import lower, swept_form


def _unweighed(node: Node) -> Node:
    """A GPU hands rows to blocks as they come free, so it needs no running total of their work."""
    return apply("within", *node.args[:3]) if node.calls("within_weighed") else node


def cuda_modules(op: Operator, header: str) -> tuple[str, str]:
    """The text of the Python module, and that of the C++ file."""
    lowered = partial(lower, op, _unweighed, in_order=False)
    forms = {"schedule": lowered()}
    if any(map(has_whole_rows, forms["schedule"].nests)):
        forms["_split"] = lowered(splits_reductions=True)
    if swept := swept_form(op, forms["schedule"], _unweighed, in_order=False):
        forms["_swept"] = swept
    printed: dict[LoopNest, PrintedKernel] = {}
    for form in forms.values():
        axes = {each.name: each.axes for each in form.storage}
        axes |= {each.name: each.axes for each in (*op.inputs, *op.saved, *op.outputs)}
        axes |= {RANDOM_KEY.name: (), RANDOM_OFFSET.name: ()}
        printed |= {nest: print_kernel(nest, form.names, axes) for nest in form.nests}
    by_text: dict[str, str] = {}
    titles = {
        nest: by_text.setdefault(
            repr([k.facts, k.declarations, k.lines]), f"kernel_{len(by_text) + 1}"
        )
        for nest, k in printed.items()
    }
    kernels = {titles[nest]: kernel for nest, kernel in printed.items()}
    functions = schedule_functions(op, forms, printed, {n: f"_{t}" for n, t in titles.items()})
    module = TEMPLATES.get_template("cuda.py.jinja").render(
        header=header,
        kernels=kernels,
        functions=functions,
        **host_imports(line for host in functions.values() for line in host.lines),
    )
    return module, TEMPLATES.get_template("kernels.cu.jinja").render(name=op.name, kernels=kernels)
