"""The Python functions that list the steps of a call, for any target."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from opgen.codegen.host import Host
from opgen.codegen.literals import literal
from opgen.codegen.varying import TakesScalars, free_attrs, numbers_of, varying
from opgen.ir.nodes import FALSE, TRUE, Node, TensorRef
from opgen.ir.operator import IndexCheck, Operator
from opgen.lowering.loops import LoopNest, has_whole_rows
from opgen.lowering.ordering import SearchStep, SortStep
from opgen.lowering.steps import CheckStep, Lowered, ProductStep, Step, Storage, SweepStep
from opgen.lowering.sweeps import products_of


def schedule_functions(
    op: Operator,
    forms: Mapping[str, Lowered],
    kernels: Mapping[LoopNest, TakesScalars],
    titles: Mapping[LoopNest, str],
    choose: Callable[[ScheduleWriter], None] = lambda writer: None,
) -> dict[str, Host]:
    """One for each form, and `varying`. `choose` writes the opening of the form "schedule"."""
    functions, numbers = {}, numbers_of(op, kernels.values())
    for name, form in forms.items():
        repeated: set[Node] = set()
        for _ in range(2):  # a draft shows which values are worth a name
            functions[name] = host = Host(op, form.names, repeated)
            writer = ScheduleWriter(host, kernels, titles, numbers)
            if name == "schedule" and "_swept" in forms:
                writer.sweep_if_large(forms["_swept"])
            if name == "schedule":
                choose(writer)
            if name == "schedule" and "_split" in forms:
                writer.split_if_few_rows(form, forms["_split"])
            writer.write(form)
            repeated = host.repeated
    if free_attrs(op):
        uses = [node for host in functions.values() for node in host.asked]
        functions["varying"] = varying(op, forms["schedule"].names, uses, numbers)
    return functions


class ScheduleWriter:
    def __init__(
        self,
        host: Host,
        kernels: Mapping[LoopNest, TakesScalars],
        titles: Mapping[LoopNest, str],
        numbers: list[Node],
    ) -> None:
        self.host, self._kernels, self.titles, self._numbers = host, kernels, titles, numbers

    def split_if_few_rows(self, fused: Lowered, split: Lowered) -> None:
        titles = list(dict.fromkeys(self.titles[n] for n in filter(has_whole_rows, fused.nests)))
        # The other form is no help to a kernel that it has too.
        both = {self.titles[nest] for nest in split.nests}
        titles = [title for title in titles if title not in both] or titles
        self.turn_to("_split", " or ".join(f"_plan.has_few_rows({title})" for title in titles))

    def sweep_if_large(self, swept: Lowered) -> None:
        products = dict.fromkeys(
            (axis, " ".join(sorted(own))) for axis, own in products_of(swept.roots)
        )
        self.turn_to("_swept", " and ".join(f"_plan.has_large_steps{each!r}" for each in products))

    def write(self, form: Lowered) -> None:
        if form.draws is not FALSE:
            self.tell("draw", [self.host.text(form.draws)])
        for storage in form.storage:
            self._storage(storage)
        for step in form.steps:
            self._step(step)

    def turn_to(self, schedule: str, condition: str) -> None:
        arguments = ", ".join(["_plan", "_shapes", *self.host.parameters])
        self.host.lines += [f"if {condition}:", f"    return {schedule}({arguments})"]

    def tell(self, method: str, arguments: list[str], condition: Node = TRUE) -> None:
        call = f"_plan.{method}({', '.join(arguments)})"
        guard = [] if condition is TRUE else [f"if {self.host.text(condition)}:"]
        self.host.lines += [*guard, "    " * len(guard) + call]

    def _storage(self, storage: Storage) -> None:
        needed = self.host.text(storage.needed)
        if storage.is_output:
            self.tell("keep", [repr(storage.name), needed])
            return
        arguments = [*map(literal, (storage.name, storage.dtype, " ".join(storage.axes)))]
        arguments += [f"needed={needed}"] * (storage.needed is not TRUE)
        self.tell("temporary", arguments + [f"host={storage.host!r}"] * bool(storage.host))
        if window := storage.window:
            moves = ", ".join(
                f"{axis!r}: ({self.host.text(start)}, {self._by_axis(steps)})"
                for axis, (start, steps) in window.moves.items()
            )
            self.tell("window", [repr(storage.name), repr(window.source), f"{{{moves}}}"])

    def _by_axis(self, values: dict[str, Node]) -> str:
        return f"{{{', '.join(f'{axis!r}: {self.host.text(v)}' for axis, v in values.items())}}}"

    def _step(self, step: Step) -> None:
        if isinstance(step, SweepStep):
            self.tell("start_sweep", [repr(step.axis), f"backwards={step.backwards}"])
            for each in step.steps:
                self._step(each)
            self.tell("end_sweep", [])
        elif isinstance(step, ProductStep):
            tensors = [*map(repr, (step.result, step.left, step.right))]
            marked = [f"marked={literal(step.marked)}"] * bool(step.marked)
            self.tell("contract", tensors + marked, step.condition)
        elif isinstance(step, SortStep):
            terms = [
                *map(repr, (step.terms, step.along, step.to)),
                self.host.text(step.descending),
            ]
            results = [f"values={step.values!r}", f"positions={step.positions!r}"]
            self.tell("sort", terms + results, step.condition)
        elif isinstance(step, SearchStep):
            names = map(repr, (step.result, step.edges, step.along, step.values))
            self.tell("search", [*names, self.host.text(step.right)], step.condition)
        elif isinstance(step, CheckStep):
            found = repr(step.found) if isinstance(step.found, str) else self.host.text(step.found)
            texts = step.check.axis, _subject(step.check), step.check.description
            if step.check.axis is None:
                self.tell("require", [found, repr(step.check.description)])
            else:
                self.tell("verify", [found, *map(repr, texts)])
        else:
            scalars = map(self._scalar, self._kernels[step.nest].scalars)
            self.tell("launch", [self.titles[step.nest], *scalars], step.condition)

    def _scalar(self, node: Node) -> str:
        if node not in self._numbers:
            return self.host.text(node)
        return f"_plan.number({self._numbers.index(node)}, {self.host.expression(node)})"


def _subject(check: IndexCheck) -> str:
    if isinstance(check.index, TensorRef):
        return f"{check.index.name} has"
    return "a bound is" if check.is_bound else "the position is"
