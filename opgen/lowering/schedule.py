"""An operator as a list of steps: kernels, matrix products and checks, with buffers between."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

from opgen.ir import nodes
from opgen.ir.build import Recur, Reduce
from opgen.ir.demand import ALWAYS, Demand, as_condition, demands_of, either, provided
from opgen.ir.nodes import FALSE, NO_AXES, Axes, Node, walk
from opgen.ir.operator import IndexCheck, Operator, Tensor
from opgen.lowering.contractions import is_contraction, mark_of
from opgen.lowering.direct import Reuse, reuse_of, without_thin_products
from opgen.lowering.fusion import Group, fuse
from opgen.lowering.indices import Window, bad_index, window_of
from opgen.lowering.leaders import with_leaders
from opgen.lowering.loops import For, Nest, flatten
from opgen.lowering.nesting import Context, MisplacedError, Place, nest_of
from opgen.lowering.recurrences import fading
from opgen.lowering.simplify import simplify
from opgen.lowering.tasks import Task, readers_of, sources, unavoidable
from opgen.lowering.triangles import Triangle, find_triangle


@dataclass(frozen=True)
class Buffer:
    """A temporary, which may borrow the memory of `host`; or an output that later steps read."""

    name: str
    dtype: type
    axes: tuple[str, ...]
    needed: Node
    host: str | None = None
    is_output: bool = False
    window: Window | None = None


@dataclass(frozen=True)
class Launch:
    nest: Nest
    condition: Node


@dataclass(frozen=True)
class Contract:
    """`marked` names the operands in which -0.0 stands for a hidden term."""

    result: str
    left: str
    right: str
    marked: tuple[str, ...]
    condition: Node


@dataclass(frozen=True)
class Verify:
    """`found` is the buffer that holds a bad index, or a uniform formula for one."""

    check: IndexCheck
    found: str | Node


Step: TypeAlias = Launch | Contract | Verify


@dataclass(frozen=True)
class Schedule:
    """`draws` says when the call needs a random key.

    `staged` has a kernel for each reduction, for calls with too few rows to share among threads.
    `direct` copies no windows out, for calls in which there is little `reuse` of them.
    """

    buffers: list[Buffer]
    steps: list[Step]
    draws: Node
    staged: Schedule | None = None
    triangle: Triangle | None = None
    direct: Schedule | None = None
    reuse: Reuse | None = None

    @property
    def row_kernels(self) -> list[Nest]:
        """The kernels in which one task must finish a whole reduction."""
        nests = [step.nest for step in self.steps if isinstance(step, Launch)]
        return [nest for nest in nests if _has_rows(nest)]


def _has_rows(nest: Nest) -> bool:
    roles = {
        each.role
        for each in flatten(nest.body)
        if isinstance(each, For) and each.axis not in nest.outer
    }
    return "reduce" in roles and roles <= {"reduce", "map"}


def lower(op: Operator) -> tuple[Schedule, dict[Node, str]]:
    """The schedule, and the declaration's names for the nodes in it."""
    problem = _Problem(op)
    fused = problem.solve(set())
    if fused.row_kernels and any(node.calls("reaches") for node in problem.nodes):
        quicker = _Problem(op, finds_leaders=True)
        fused, problem.names = quicker.solve(set()), quicker.names | problem.names
    if any(isinstance(step, Contract) for step in fused.steps):
        fused = replace(fused, triangle=find_triangle(problem.roots))
    if reuse := reuse_of(problem.nodes):
        opened = _Problem(op, reuse.along)
        fused = replace(fused, direct=opened.solve(set()), reuse=reuse)
        problem.names = opened.names | problem.names
    if not fused.row_kernels:
        return fused, problem.names
    reductions = {n for n in problem.nodes if isinstance(n, Reduce) and not n.states}
    staged = problem.solve(reductions)
    return replace(fused, staged=staged), problem.names


class _Problem:
    """An operator's simplified formulas, and when each of their nodes is needed."""

    def __init__(self, op: Operator, thin: Axes = NO_AXES, finds_leaders: bool = False) -> None:
        self.op, self.names = op, dict(op.names)
        found = [bad_index(check) for check in op.index_checks]
        simple = simplify([*found, *op.formulas.values()], self.names)
        if thin:
            opened = without_thin_products(simple.values(), thin, self.names)
            simple = {node: opened[each] for node, each in simple.items()}
        if finds_leaders:
            quicker = with_leaders(simple.values(), self.names)
            simple = {node: quicker[each] for node, each in simple.items()}
        self.checks = {
            simple[node]: check for node, check in zip(found, op.index_checks, strict=True)
        }
        self.formulas = {output: simple[op.formulas[output.name]] for output in op.outputs}
        self.roots = [*self.checks, *self.formulas.values()]
        self.nodes = list(walk(self.roots, sources))
        flags = [nodes.wanted(output.name) for output in op.outputs]
        self.order = {node: number for number, node in enumerate([*flags, *self.nodes])}
        self.wanted = {
            output: provided(ALWAYS, flag) if flags[1:] else ALWAYS
            for output, flag in zip(op.outputs, flags, strict=True)
        }
        asked = [(node, self.wanted[output]) for output, node in self.formulas.items()]
        self.demands = demands_of([*((node, ALWAYS) for node in self.checks), *asked], sources)
        self.fading = fading(self.nodes) if op.forward else set()
        self.readers = readers_of(self.roots)

    def condition(self, demand: Demand) -> Node:
        return as_condition(demand, self.order)

    def solve(self, sealed: set[Node]) -> Schedule:
        """Store more nodes until no costly one is computed twice."""
        stored, cuts = unavoidable(self.roots)
        stored |= {node for node in self.checks if not node.uniform}
        sealed = sealed | cuts
        while True:
            try:
                return _Attempt(self, stored | sealed, sealed).schedule()
            except MisplacedError as error:
                assert not sealed.issuperset(error.nodes)
                sealed = sealed.union(error.nodes)


class _Attempt:
    def __init__(self, problem: _Problem, stored: set[Node], sealed: Collection[Node]) -> None:
        self.problem, self.stored, self.sealed = problem, stored, sealed
        op = problem.op
        tensors = [*op.inputs, *op.saved]
        self.places: dict[Node, Place] = {t.leaf: (t.name, t.axes) for t in tensors}
        self.places |= {n: (n.name, ()) for n in (nodes.RANDOM_KEY, nodes.RANDOM_OFFSET)}
        self.taken = {each.name for each in [*tensors, *op.outputs]} | {
            each.name for each in op.attrs
        }
        self.buffers: dict[str, Buffer] = {}
        self.hosts = {output.name: output for output in op.outputs}  # those not yet borrowed
        self.tasks = list(self._tasks())

    def _tasks(self) -> Iterator[Task]:
        problem = self.problem
        holders: dict[Node, Tensor] = {}
        for output, node in problem.formulas.items():
            if node in self.stored and self._can_hold(output, node):
                holders.setdefault(node, output)
        for node in filter(self.stored.__contains__, problem.nodes):
            demand, holder = problem.demands[node], holders.get(node)
            if holder is None:
                self.places[node] = self._temporary(node, demand)
            else:
                self.places[node] = holder.name, holder.axes
                if problem.readers[node] > 1:
                    needed = problem.condition(demand)
                    self.buffers[holder.name] = Buffer(holder.name, float, (), needed, None, True)
            repeats = holder is not None and holder.repeats
            yield Task(*self.places[node], node, demand, self.stored, True, repeats)
        # The widest go first, so that the sums over them can follow.
        for output in sorted(problem.formulas, key=lambda output: -len(output.axes)):
            node, demand = problem.formulas[output], problem.wanted[output]
            if holders.get(node) is not output:
                yield Task(
                    output.name, output.axes, node, demand, self.stored, False, output.repeats
                )

    def _can_hold(self, output: Tensor, node: Node) -> bool:
        """Whether an output can be where a stored node is kept."""
        if frozenset(output.axes) != node.axes or output.spec.dtype is not node.dtype:
            return False
        may_be_absent = any(
            t.name == output.like and t.spec.optional for t in self.problem.op.inputs
        )
        read_back = self.problem.readers[node] > 1 or isinstance(node, Recur)
        return not (read_back and (output.repeats or may_be_absent))

    def _temporary(self, node: Node, demand: Demand, host: str | None = None) -> Place:
        stem = f"{self.problem.names.get(node, 'scratch')}_buffer"
        name = stem if stem not in self.taken else f"{stem}_{len(self.taken)}"
        while name in self.taken:
            name += "_"
        self.taken.add(name)
        axes = tuple(sorted(node.axes, key=self.problem.op.axis_rank))
        self.buffers[name] = Buffer(name, node.dtype, axes, self.problem.condition(demand), host)
        return name, axes

    def _is_free(self, output: str, node: Node) -> bool:
        host = self.hosts.get(output)
        return host is not None and (frozenset(host.axes), host.spec.dtype) == (
            node.axes,
            node.dtype,
        )

    def _borrow(self, node: Node, output: str, demand: Demand) -> Place | None:
        if not self._is_free(output, node):
            return None
        return self._temporary(node, demand, self.hosts.pop(output).name)

    def _share_memory(self, groups: list[Group]) -> None:
        """A temporary that only one output reads, element by element, may live in that output."""
        readers: dict[Node, list[tuple[Group, Task]]] = {}
        for group in groups:
            for task in group.tasks:
                for node in task.needs:
                    readers.setdefault(node, []).append((group, task))
        for node, ((group, task), *others) in readers.items():
            buffer = self.buffers.get(self.places[node][0])
            in_place = node not in task.looks_up and not task.is_scatter and not task.repeats
            in_place &= all(node is not each.node or not each.defines for each in group.tasks)
            in_place &= self._is_free(task.tensor, node) and not task.reductions
            if buffer and not (others or buffer.is_output) and in_place:
                self.buffers[buffer.name] = replace(buffer, host=self.hosts.pop(task.tensor).name)

    def schedule(self) -> Schedule:
        problem = self.problem
        checking = set(walk(problem.checks, sources))
        first = [task for task in self.tasks if task.defines and task.node in checking]
        work = fuse([task for task in self.tasks if task not in first], self.sealed)
        # A lookup is safe with any index, so a lone kernel may be refused after it has run.
        is_late = len(first) == len(work) == 1 and work[0].admit_check(first[0])
        checks = [] if is_late else fuse(first, self.sealed)
        self._share_memory([*checks, *work])
        steps = self._steps([*checks, *work])
        place = len(checks) + is_late
        steps[place:place] = [
            Verify(check, node if node.uniform else self.places[node][0])
            for node, check in problem.checks.items()
        ]
        draws = problem.demands.get(nodes.RANDOM_KEY)
        return Schedule(
            list(self.buffers.values()), steps, problem.condition(draws) if draws else FALSE
        )

    def _steps(self, groups: list[Group]) -> list[Step]:
        problem = self.problem
        context = Context(
            self.places,
            problem.names,
            problem.order,
            problem.op.axis_rank,
            self._borrow,
            problem.fading,
        )
        steps: list[Step] = []
        misplaced: list[Node] = []
        for group in groups:
            task = group.leaders[0]
            condition = problem.condition(either(*(each.demand for each in group.tasks)))
            if task.is_contraction:
                for operand in sources(task.node):
                    if buffer := self.buffers.get(self.places[operand][0]):
                        self.buffers[buffer.name] = replace(buffer, window=window_of(operand))
                left, right = (self.places[each][0] for each in sources(task.node))
                marked = [self.places[each][0] for each in sources(task.node) if mark_of(each)]
                steps.append(Contract(task.tensor, left, right, tuple(marked), condition))
                continue
            try:
                steps.append(Launch(nest_of(group, context), condition))
            except MisplacedError as error:
                misplaced += error.nodes
        if misplaced := misplaced or _repeated_reductions(groups, problem.order):
            raise MisplacedError(misplaced)
        return steps


def _repeated_reductions(groups: list[Group], order: Mapping[Node, int]) -> list[Node]:
    """The topmost reductions that more than one kernel would compute."""
    homes: dict[Node, set[int]] = {}
    for number, group in enumerate(groups):
        for task in group.tasks:
            for node in task.reductions:
                homes.setdefault(node, set()).add(number)
    repeated = {n for n, each in homes.items() if len(each) > 1 and not n.states}
    repeated = {node for node in repeated if not is_contraction(node)}
    return sorted(repeated, key=order.__getitem__)
