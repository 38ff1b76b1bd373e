"""An operator's module of kernels, with the function that schedules them."""

from __future__ import annotations

from opgen.codegen.cpu.forms import Forms, forms_of, has_whole_rows
from opgen.codegen.cpu.numba_printer import PrintedKernel, print_kernel
from opgen.codegen.cpu.selection import fading
from opgen.codegen.host import Host, host_imports
from opgen.codegen.literals import literal
from opgen.codegen.templating import TEMPLATES
from opgen.codegen.varying import free_attrs, numbers_of, varying
from opgen.ir.nodes import FALSE, TRUE, Node, TensorRef
from opgen.ir.operator import IndexCheck, Operator
from opgen.lowering.loops import LoopNest
from opgen.lowering.ordering import SearchStep, SortStep
from opgen.lowering.steps import CheckStep, Lowered, ProductStep, Step, Storage


def kernel_module(op: Operator, header: str) -> str:
    forms = forms_of(op)
    every = {"schedule": forms.fused, "_split": forms.split, "_direct": forms.direct}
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
    functions, numbers = {}, numbers_of(op, printed.values())
    for name, form in present.items():
        repeated: set[Node] = set()
        for _ in range(2):  # a draft shows which values are worth a name
            functions[name] = host = Host(op, form.names, repeated)
            writer = _ScheduleWriter(host, printed, titles, numbers)
            if name == "schedule":
                writer.choose(forms)
            writer.write(form)
            repeated = host.repeated
    if free_attrs(op):
        uses = [node for host in functions.values() for node in host.asked]
        functions["varying"] = varying(op, forms.fused.names, uses, numbers)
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


class _ScheduleWriter:
    def __init__(
        self,
        host: Host,
        kernels: dict[LoopNest, PrintedKernel],
        titles: dict[LoopNest, str],
        numbers: list[Node],
    ) -> None:
        self._host, self._kernels, self._titles, self._numbers = host, kernels, titles, numbers

    def choose(self, forms: Forms) -> None:
        if forms.reuse:
            axes = ", ".join(repr(" ".join(sorted(each))) for each in forms.reuse)
            self._turn_to("_direct", f"_plan.barely_reuses({axes})")
        if triangle := forms.triangle:
            where = [repr(triangle.row), repr(triangle.column), self._host.text(triangle.reach)]
            self._tell("skip_triangle", where, triangle.holds)
        if forms.split:
            by_rows = filter(has_whole_rows, forms.fused.nests)
            titles = list(dict.fromkeys(self._titles[nest] for nest in by_rows))
            # The other form is no help to a kernel that it has too.
            both = {self._titles[nest] for nest in forms.split.nests}
            titles = [title for title in titles if title not in both] or titles
            self._turn_to("_split", " or ".join(f"_plan.has_few_rows({title})" for title in titles))

    def write(self, form: Lowered) -> None:
        if form.draws is not FALSE:
            self._tell("draw", [self._host.text(form.draws)])
        for storage in form.storage:
            self._storage(storage)
        for step in form.steps:
            self._step(step)

    def _turn_to(self, schedule: str, condition: str) -> None:
        arguments = ", ".join(["_plan", "_shapes", *self._host.parameters])
        self._host.lines += [f"if {condition}:", f"    return {schedule}({arguments})"]

    def _tell(self, method: str, arguments: list[str], condition: Node = TRUE) -> None:
        call = f"_plan.{method}({', '.join(arguments)})"
        guard = [] if condition is TRUE else [f"if {self._host.text(condition)}:"]
        self._host.lines += [*guard, "    " * len(guard) + call]

    def _storage(self, storage: Storage) -> None:
        needed = self._host.text(storage.needed)
        if storage.is_output:
            self._tell("keep", [repr(storage.name), needed])
            return
        arguments = [*map(literal, (storage.name, storage.dtype, " ".join(storage.axes)))]
        arguments += [f"needed={needed}"] * (storage.needed is not TRUE)
        self._tell("temporary", arguments + [f"host={storage.host!r}"] * bool(storage.host))
        if window := storage.window:
            moves = ", ".join(
                f"{axis!r}: ({self._host.text(start)}, {self._by_axis(steps)})"
                for axis, (start, steps) in window.moves.items()
            )
            self._tell("window", [repr(storage.name), repr(window.source), f"{{{moves}}}"])

    def _by_axis(self, values: dict[str, Node]) -> str:
        return f"{{{', '.join(f'{axis!r}: {self._host.text(v)}' for axis, v in values.items())}}}"

    def _step(self, step: Step) -> None:
        if isinstance(step, ProductStep):
            tensors = [*map(repr, (step.result, step.left, step.right))]
            marked = [f"marked={literal(step.marked)}"] * bool(step.marked)
            self._tell("contract", tensors + marked, step.condition)
        elif isinstance(step, SortStep):
            terms = [
                *map(repr, (step.terms, step.along, step.to)),
                self._host.text(step.descending),
            ]
            results = [f"values={step.values!r}", f"positions={step.positions!r}"]
            self._tell("sort", terms + results, step.condition)
        elif isinstance(step, SearchStep):
            names = map(repr, (step.result, step.edges, step.along, step.values))
            self._tell("search", [*names, self._host.text(step.right)], step.condition)
        elif isinstance(step, CheckStep):
            found = repr(step.found) if isinstance(step.found, str) else self._host.text(step.found)
            texts = step.check.axis, _subject(step.check), step.check.description
            if step.check.axis is None:
                self._tell("require", [found, repr(step.check.description)])
            else:
                self._tell("verify", [found, *map(repr, texts)])
        else:
            scalars = map(self._scalar, self._kernels[step.nest].scalars)
            self._tell("launch", [self._titles[step.nest], *scalars], step.condition)

    def _scalar(self, node: Node) -> str:
        if node not in self._numbers:
            return self._host.text(node)
        return f"_plan.number({self._numbers.index(node)}, {self._host.expression(node)})"


def _subject(check: IndexCheck) -> str:
    if isinstance(check.index, TensorRef):
        return f"{check.index.name} has"
    return "a bound is" if check.is_bound else "the position is"
