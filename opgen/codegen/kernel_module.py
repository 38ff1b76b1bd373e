"""An operator's module of kernels, with the function that schedules them."""

from __future__ import annotations

from opgen.codegen.host import Host, host_imports
from opgen.codegen.literals import literal
from opgen.codegen.numba_printer import PrintedKernel, print_kernel
from opgen.codegen.templating import TEMPLATES
from opgen.ir.nodes import FALSE, TRUE, Node, TensorRef
from opgen.ir.operator import IndexCheck, Operator
from opgen.lowering.loops import Nest
from opgen.lowering.schedule import Buffer, Contract, Launch, Schedule, Step, Verify, lower


def kernel_module(op: Operator, header: str) -> str:
    schedule, names = lower(op)
    every = {"schedule": schedule, "_staged": schedule.staged, "_direct": schedule.direct}
    schedules = {name: each for name, each in every.items() if each}
    nests = [s.nest for each in schedules.values() for s in each.steps if isinstance(s, Launch)]
    printed = {nest: print_kernel(nest, names) for nest in nests}
    # The schedules have many kernels in common.
    by_text: dict[str, str] = {}
    titles = {
        nest: by_text.setdefault(
            repr([k.facts, k.parameters, k.lines]), f"_kernel_{len(by_text) + 1}"
        )
        for nest, k in printed.items()
    }
    functions = {}
    for name, each in schedules.items():
        functions[name] = host = Host(op, names)
        _ScheduleWriter(host, printed, titles).write(each)
    words = frozenset[str]().union(*(kernel.words for kernel in printed.values()))
    facts = "".join(text for kernel in printed.values() for text in kernel.facts.values())
    return TEMPLATES.get_template("kernels.py.jinja").render(
        header=header,
        kernels={titles[nest]: kernel for nest, kernel in printed.items()},
        classes=[name for name in ("Loop", "Access", "Use") if f"{name}(" in facts],
        words=sorted(words),
        functions=functions,
        **host_imports(line for host in functions.values() for line in host.lines),
    )


class _ScheduleWriter:
    def __init__(
        self, host: Host, kernels: dict[Nest, PrintedKernel], titles: dict[Nest, str]
    ) -> None:
        self._host, self._kernels, self._titles = host, kernels, titles

    def write(self, schedule: Schedule) -> None:
        if schedule.reuse:
            axes = ", ".join(repr(" ".join(sorted(each))) for each in schedule.reuse)
            self._turn_to("_direct", f"_plan.barely_reuses({axes})")
        if triangle := schedule.triangle:
            where = [repr(triangle.row), repr(triangle.column), self._host.text(triangle.reach)]
            self._tell("skip_triangle", where, triangle.holds)
        if schedule.staged:
            titles = list(dict.fromkeys(self._titles[nest] for nest in schedule.row_kernels))
            # The other schedule is no help to a kernel that it has too.
            both = {self._titles[s.nest] for s in schedule.staged.steps if isinstance(s, Launch)}
            titles = [title for title in titles if title not in both] or titles
            self._turn_to("_staged", " or ".join(f"_plan.starves({title})" for title in titles))
        if schedule.draws is not FALSE:
            self._tell("draw", [self._host.text(schedule.draws)])
        for buffer in schedule.buffers:
            self._buffer(buffer)
        for step in schedule.steps:
            self._step(step)

    def _turn_to(self, schedule: str, condition: str) -> None:
        arguments = ", ".join(["_plan", "_shapes", *self._host.parameters])
        self._host.lines += [f"if {condition}:", f"    return {schedule}({arguments})"]

    def _tell(self, method: str, arguments: list[str], condition: Node = TRUE) -> None:
        call = f"_plan.{method}({', '.join(arguments)})"
        guard = [] if condition is TRUE else [f"if {self._host.text(condition)}:"]
        self._host.lines += [*guard, "    " * len(guard) + call]

    def _buffer(self, buffer: Buffer) -> None:
        needed = self._host.text(buffer.needed)
        if buffer.is_output:
            self._tell("keep", [repr(buffer.name), needed])
            return
        arguments = [*map(literal, (buffer.name, buffer.dtype, " ".join(buffer.axes)))]
        arguments += [f"needed={needed}"] * (buffer.needed is not TRUE)
        self._tell("temporary", arguments + [f"host={buffer.host!r}"] * bool(buffer.host))
        if window := buffer.window:
            moves = ", ".join(
                f"{axis!r}: ({self._host.text(start)}, {self._by_axis(steps)})"
                for axis, (start, steps) in window.moves.items()
            )
            self._tell("window", [repr(buffer.name), repr(window.source), f"{{{moves}}}"])

    def _by_axis(self, values: dict[str, Node]) -> str:
        return f"{{{', '.join(f'{axis!r}: {self._host.text(v)}' for axis, v in values.items())}}}"

    def _step(self, step: Step) -> None:
        if isinstance(step, Contract):
            tensors = [*map(repr, (step.result, step.left, step.right))]
            marked = [f"marked={literal(step.marked)}"] * bool(step.marked)
            self._tell("contract", tensors + marked, step.condition)
        elif isinstance(step, Verify):
            found = repr(step.found) if isinstance(step.found, str) else self._host.text(step.found)
            texts = step.check.axis, _subject(step.check), step.check.description
            self._tell("verify", [found, *map(repr, texts)])
        else:
            scalars = map(self._host.text, self._kernels[step.nest].scalars)
            self._tell("launch", [self._titles[step.nest], *scalars], step.condition)


def _subject(check: IndexCheck) -> str:
    return f"{check.index.name} has" if isinstance(check.index, TensorRef) else "the position is"
