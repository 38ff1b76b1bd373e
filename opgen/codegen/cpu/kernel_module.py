"""An operator's module of kernels, with the function that schedules them."""

from __future__ import annotations

from functools import partial

from opgen.codegen.cpu.forms import Forms, forms_of
from opgen.codegen.cpu.numba_printer import PrintedKernel, print_kernel
from opgen.codegen.cpu.selection import fading
from opgen.codegen.host import host_imports
from opgen.codegen.schedules import ScheduleWriter, schedule_functions
from opgen.codegen.templating import TEMPLATES
from opgen.ir.operator import Operator
from opgen.lowering.loops import LoopNest
from opgen.lowering.lower import swept_form


def kernel_module(op: Operator, header: str) -> str:
    forms = forms_of(op)
    every = {"schedule": forms.fused, "_split": forms.split, "_direct": forms.direct}
    every["_swept"] = swept_form(op, forms.fused)
    present = {name: each for name, each in every.items() if each}
    printed: dict[LoopNest, PrintedKernel] = {}
    for form in present.values():
        faint = fading(form.roots if op.forward else ())
        printed |= {nest: print_kernel(nest, form.names, faint) for nest in form.nests}
    # The forms have many kernels in common.
    by_text: dict[str, str] = {}
    titles = {
        nest: by_text.setdefault(
            repr([k.facts, k.parameters, k.lines]), f"_kernel_{len(by_text) + 1}"
        )
        for nest, k in printed.items()
    }
    functions = schedule_functions(op, present, printed, titles, partial(_choose, forms))
    words = frozenset[str]().union(*(kernel.words for kernel in printed.values()))
    facts = "".join(text for kernel in printed.values() for text in kernel.facts)
    return TEMPLATES.get_template("kernels.py.jinja").render(
        header=header,
        kernels={titles[nest]: kernel for nest, kernel in printed.items()},
        makers=sorted(
            ["kernel", *(n for n in ("Access", "Ragged", "Use", "loop") if f"{n}(" in facts)]
        ),
        words=sorted(words),
        functions=functions,
        **host_imports(line for host in functions.values() for line in host.lines),
    )


def _choose(forms: Forms, writer: ScheduleWriter) -> None:
    if forms.reuse:
        axes = ", ".join(repr(" ".join(sorted(each))) for each in forms.reuse)
        writer.turn_to("_direct", f"_plan.barely_reuses({axes})")
    if triangle := forms.triangle:
        where = [repr(triangle.row), repr(triangle.column), writer.host.text(triangle.reach)]
        writer.tell("skip_triangle", where, triangle.holds)
