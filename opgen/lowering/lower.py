"""Turn an operator's formulas into steps, with each costly value computed once."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from itertools import count, groupby
from typing import TypeAlias

from opgen.ir import build, nodes
from opgen.ir.build import Reduce, Scatter
from opgen.ir.combiners import SUM
from opgen.ir.demand import ALWAYS, NEVER, Demand, as_condition, demands_of, either, provided
from opgen.ir.nodes import Node, walk
from opgen.ir.operator import Operator, Tensor
from opgen.ir.ranges import Sparsity
from opgen.ir.recurrences import Recur, with_siblings
from opgen.lowering import scatters, sweeps
from opgen.lowering.fusion import Fusion, fuse
from opgen.lowering.indices import bad_index, window_of, without_needless_tests
from opgen.lowering.nesting import Context, MisplacedError, Place, nest_of
from opgen.lowering.ordering import ordering_step, with_fellow_sorts
from opgen.lowering.steps import CheckStep, Lowered, NestStep, ProductStep, Step, Storage, SweepStep
from opgen.lowering.sweeps import Swept
from opgen.lowering.tasks import Task, readers_of, sources, unavoidable
from opgen.lowering.titles import title_of
from opgen.rewrite.contractions import is_contraction, mark_of
from opgen.rewrite.simplify import simplify

Rule: TypeAlias = Callable[[Node], Node]


def lower(
    op: Operator,
    rule: Rule | None = None,
    splits_reductions: bool = False,
    in_order: bool = True,
    opens: bool = False,
) -> Lowered:
    """A target's `rule` rewrites each node once the formulas are simplified.

    With `splits_reductions`, each reduction is stored, so that tasks can share its terms.
    Unless a target takes a task's elements `in_order`, no kernel reuses memory that it reads, or
    adds to a sum along the way. With `opens`, recurrences with products become sweeps.
    """
    problem = _Problem(op, rule, in_order, opens)
    reductions: set[Node] = {n for n in problem.nodes if isinstance(n, Reduce)}
    # A reduction along a sweep is stored too, so that each tile of the sweep can add to it.
    stored = (n for n in reductions if splits_reductions or not problem.swept.isdisjoint(n.over))
    return problem.solve(set(filter(problem.can_store, stored)))


class _Problem:
    """An operator's simplified formulas, and when each of their nodes is needed."""

    def __init__(self, op: Operator, rule: Rule | None, in_order: bool, opens: bool) -> None:
        self.op, self.names, self.in_order = op, dict(op.names), in_order
        found = [bad_index(check) for check in op.index_checks]
        simple = simplify([*found, *op.formulas.values()], self.names)
        results = [simple[op.formulas[output.name]] for output in op.outputs]
        plain = build.rewrite(results, without_needless_tests(op.index_checks, simple), self.names)
        roots = [*map(simple.__getitem__, found), *map(plain.__getitem__, results)]

        def follow(new: Mapping[Node, Node]) -> None:
            roots[:] = map(new.__getitem__, roots)

        if rule:
            follow(build.rewrite(roots, lambda _, node: rule(node), self.names))
        if opens:
            follow(sweeps.opened(roots, self.names))
        follow(scatters.joined(roots, self.names))
        self.checks = dict(zip(roots, op.index_checks, strict=False))
        self.formulas = dict(zip(op.outputs, roots[len(found) :], strict=True))
        self.roots = [*self.checks, *self.formulas.values()]
        every = list(walk(self.roots, sources))
        self.sweeps = sweeps.members(every)
        self.swept = frozenset(first.along for first in self.sweeps.values())
        self.nodes = sweeps.gathered(with_siblings(with_fellow_sorts(every, every)), self.sweeps)
        self.sparsity = Sparsity(self.roots)
        flags = [nodes.wanted(output.name) for output in op.outputs]
        self.order = {node: number for number, node in enumerate([*flags, *self.nodes])}
        self.wanted = {
            output: provided(ALWAYS, flag) if flags[1:] else ALWAYS
            for output, flag in zip(op.outputs, flags, strict=True)
        }
        asked = [(node, self.wanted[output]) for output, node in self.formulas.items()]
        self.demands = demands_of([*((node, ALWAYS) for node in self.checks), *asked], sources)
        for node in (each for each in every if isinstance(each, Recur | Swept)):
            needed = either(*(self.demands.get(each, NEVER) for each in node.siblings))
            self.demands |= dict.fromkeys(node.siblings, needed)
        self.readers = readers_of(self.roots)

    def can_store(self, node: Node) -> bool:
        return not (node.states or self.sparsity.spans(node.axes))

    def condition(self, demand: Demand) -> Node:
        return as_condition(demand, self.order)

    def solve(self, sealed: set[Node]) -> Lowered:
        """Store more nodes until no costly one is computed twice."""
        stored, cuts = unavoidable(self.roots, self.sparsity)
        stored |= {node for node in self.checks if not node.uniform}
        sealed = sealed | cuts
        while True:
            try:
                return _Attempt(self, stored | sealed, sealed).lowered()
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
        self.storage: dict[str, Storage] = {}
        # The outputs that are not yet borrowed.
        lends = problem.in_order and not problem.sweeps
        self.hosts = {output.name: output for output in op.outputs if lends}
        self.tasks = list(self._tasks())
        for first in set(problem.sweeps.values()):
            self.places |= zip(
                first.tensors, map(self.places.__getitem__, first.siblings), strict=True
            )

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
                    self.storage[holder.name] = Storage(holder.name, float, (), needed, None, True)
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
        if output.repeats and isinstance(node, Scatter) and node.combiner is not SUM:
            return False
        return not (read_back and (output.repeats or may_be_absent))

    def _temporary(self, node: Node, demand: Demand, host: str | None = None) -> Place:
        stem = "bad_index" if node in self.problem.checks else title_of(node, self.problem.names)
        wishes = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        name = next(wish for wish in wishes if wish not in self.taken)
        self.taken.add(name)
        # Each step reads the weights of a sweep again, and is quickest with their rows summed.
        products = (each for each in self.problem.sweeps if is_contraction(each))
        is_fixed = node not in self.problem.sweeps
        summed = next((each.bound for each in products if is_fixed and node in sources(each)), ())
        axes = tuple(
            sorted(node.axes, key=lambda a: (a not in summed, self.problem.op.axis_rank(a)))
        )
        needed = self.problem.condition(demand)
        self.storage[name] = Storage(name, node.dtype, axes, needed, host, node=node)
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

    def _share_memory(self, groups: list[Fusion]) -> None:
        """A temporary that only one output reads, element by element, may live in that output."""
        readers: dict[Node, list[tuple[Fusion, Task]]] = {}
        for group in groups:
            for task in group.tasks:
                for node in task.needs:
                    readers.setdefault(node, []).append((group, task))
        for node, ((group, task), *others) in readers.items():
            storage = self.storage.get(self.places[node][0])
            in_place = node not in task.looks_up and not task.is_scatter and not task.repeats
            in_place &= all(node is not each.node or not each.defines for each in group.tasks)
            in_place &= self._is_free(task.tensor, node) and not task.reductions
            if storage and not (others or storage.is_output) and in_place:
                self.storage[storage.name] = replace(storage, host=self.hosts.pop(task.tensor).name)

    def lowered(self) -> Lowered:
        problem = self.problem
        checking = set(
            with_siblings(with_fellow_sorts(walk(problem.checks, sources), problem.nodes))
        )
        checking.update(
            n for n, sweep in problem.sweeps.items() if not checking.isdisjoint(sweep.siblings)
        )
        first = [task for task in self.tasks if task.defines and task.node in checking]
        work = self._fused([task for task in self.tasks if task not in first])
        # A lookup is safe with any index, so a lone kernel may be refused after it has run.
        is_late = len(first) == len(work) == 1 and work[0].admit_check(first[0])
        checks = [] if is_late else self._fused(first)
        self._share_memory([*checks, *work])
        steps = self._steps([*checks, *work])
        before, after = self._swept(checks, steps), self._swept(work, steps[len(checks) :])
        steps, place = before + after, len(before) + is_late
        steps[place:place] = [
            CheckStep(check, node if node.uniform else self.places[node][0])
            for node, check in problem.checks.items()
        ]
        draws = problem.condition(problem.demands.get(nodes.RANDOM_KEY, NEVER))
        return Lowered([*self.storage.values()], steps, draws, problem.roots, problem.names)

    def _sweep_of(self, task: Task) -> Swept | None:
        return self.problem.sweeps.get(task.node) if task.defines else None

    def _fused(self, tasks: list[Task]) -> list[Fusion]:
        # A sum that follows is cleared only once, so no turn of a sweep could reuse its memory.
        return [
            each
            for sweep, run in groupby(tasks, self._sweep_of)
            for each in fuse(
                run, self.sealed, self.problem.in_order and not sweep, self.problem.swept
            )
        ]

    def _swept(self, groups: list[Fusion], steps: list[Step]) -> list[Step]:
        """The steps of these groups, with those of each sweep in one."""
        found: list[Step] = []
        pairs = zip(groups, steps, strict=False)
        for first, run in groupby(pairs, lambda pair: self._sweep_of(pair[0].leaders[0])):
            own = [step for _, step in run]
            found += [SweepStep(first.along, first.backwards, own)] if first else own
        return found

    def _steps(self, groups: list[Fusion]) -> list[Step]:
        problem = self.problem
        context = Context(
            self.places,
            problem.names,
            problem.order,
            problem.op.axis_rank,
            self._borrow,
            problem.sparsity,
            problem.swept,
        )
        steps: list[Step] = []
        misplaced: list[Node] = []
        for group in groups:
            task = group.leaders[0]
            condition = problem.condition(either(*(each.demand for each in group.tasks)))
            if task.is_ordering:
                results = [each.node for each in group.tasks]
                steps.append(ordering_step(results, self.places, condition))
                continue
            if task.is_contraction:
                for operand in sources(task.node):
                    if storage := self.storage.get(self.places[operand][0]):
                        self.storage[storage.name] = replace(storage, window=window_of(operand))
                left, right = (self.places[each][0] for each in sources(task.node))
                marked = [self.places[each][0] for each in sources(task.node) if mark_of(each)]
                steps.append(ProductStep(task.tensor, left, right, tuple(marked), condition))
                continue
            try:
                steps.append(NestStep(nest_of(group, context), condition))
            except MisplacedError as error:
                misplaced += error.nodes
        if misplaced := misplaced or _repeated_reductions(groups, problem):
            raise MisplacedError(misplaced)
        return steps


def _repeated_reductions(groups: list[Fusion], problem: _Problem) -> list[Node]:
    """The reductions that more than one kernel would compute.

    One for each pair, in which kernels only search, would take far more memory than they do.
    """
    homes: dict[Node, set[int]] = {}
    used: set[Node] = set()
    for number, group in enumerate(groups):
        for task in group.tasks:
            searched = {n.args[0].axes for n in task.reductions if n.reduces("max", "min")}
            for node in task.reductions:
                homes.setdefault(node, set()).add(number)
                is_small = any(node.axes <= {*each.axes} for each in problem.op.inputs)
                used.update([node] * (is_small or node.axes not in searched))
    repeated = {n for n in used if len(homes[n]) > 1 and problem.can_store(n)}
    repeated = {node for node in repeated if not is_contraction(node)}
    return sorted(repeated, key=problem.order.__getitem__)


def swept_form(
    op: Operator, fused: Lowered, rule: Rule | None = None, in_order: bool = True
) -> Lowered | None:
    """The operator with sweeps, if it has a use for any."""
    recurrences = (node for node in walk(fused.roots) if isinstance(node, Recur))
    if not any(isinstance(node, Reduce) for each in recurrences for node in each.body()):
        return None
    form = lower(op, rule, in_order=in_order, opens=True)
    return form if any(isinstance(step, SweepStep) for step in form.steps) else None
