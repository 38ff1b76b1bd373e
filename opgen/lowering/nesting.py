"""Build a kernel's loops, with each value in the outermost one that binds its axes."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from opgen.ir.build import Gather, Reduce
from opgen.ir.costs import WORTH_HOISTING, is_heavy, slow_cost
from opgen.ir.demand import Demand, demands_of, either
from opgen.ir.functions import Map, zero
from opgen.ir.nodes import (
    TRUE,
    Node,
    Position,
    TensorRef,
    axes_of,
    base_axis,
    position,
    walk,
)
from opgen.ir.ranges import Range, Sparsity
from opgen.ir.recurrences import Recur, Sweep, sweep_of
from opgen.lowering import indices
from opgen.lowering.fusion import Fusion
from opgen.lowering.guarding import Branch, Demanded, branches_of, guarded, is_worth_skipping
from opgen.lowering.loops import (
    Accumulate,
    AddTo,
    Compute,
    Element,
    EndReduction,
    For,
    Load,
    Local,
    LoopIndex,
    LoopNest,
    Scalar,
    ScanStep,
    Skippable,
    StartReduction,
    StartScan,
    Statement,
    Store,
    TakePosition,
)
from opgen.lowering.recurrences import lags_of, scan_operands
from opgen.lowering.sinks import Include, Sink, Write, writes_for
from opgen.lowering.sweeps import Swept
from opgen.runtime.spec.kernel import Ragged, Role, Use

Place = tuple[str, tuple[str, ...]]  # a tensor's name and axes


class MisplacedError(Exception):
    """These nodes would be computed over and over, so they need kernels of their own."""

    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes


@dataclass(frozen=True)
class Context:
    """`borrow(node, output, demand)` gives a buffer that shares an output's memory, if it can."""

    places: Mapping[Node, Place]
    names: Mapping[Node, str]
    order: Mapping[Node, int]
    axis_rank: Callable[[str], tuple[int, str]]
    borrow: Callable[[Node, str, Demand], Place | None]
    sparsity: Sparsity
    swept_axes: Collection[str]


def nest_of(group: Fusion, context: Context) -> LoopNest:
    places = {node: context.places[node] for node in group.nodes if node in context.places}
    kernel = _Kernel(context, group.nodes, places)
    for task in group.tasks:
        if task.defines:
            kernel.places.pop(task.node, None)  # a uniform value has none
        if task.defines and isinstance(task.node, Recur):
            kernel.follow(task.node, (task.tensor, task.axes))
    sinks = [each for task in group.tasks for each in writes_for(task, task in group.followers)]
    demand = either(*(sink.demand for sink in sinks))
    body = _Scope(kernel, (), sinks, ChainMap(), demand, divisible=True).statements()
    return LoopNest(body, tuple(kernel.uses.values()), tuple(kernel.outer))


@dataclass
class _Kernel:
    """What the scopes of one kernel share."""

    context: Context
    nodes: set[Node]
    places: dict[Node, Place]  # the nodes that are read from memory
    uses: dict[str, Use] = field(default_factory=dict)
    outer: list[str] = field(default_factory=list)
    bounded: list[Range] = field(default_factory=list)  # by its loops so far
    loop_order: list[str] = field(default_factory=list)  # if a recurrence dictates one
    sweep: Sweep | None = None
    scan: tuple[Node, ...] | None = None
    recurrence: Recur = field(init=False)
    carry: Local = field(init=False)  # it stands for the recurrence

    def follow(self, recurrence: Recur, place: Place) -> None:
        sweep = sweep_of(recurrence, self.context.axis_rank)
        if sweep.assumes:  # calls are checked against the assumptions of the usual order only
            sweep = sweep_of(recurrence)
        self.sweep, self.recurrence, self.carry = sweep, recurrence, Local(recurrence, "carry")
        self.scan = scan_operands(recurrence)
        axes = sorted(recurrence.shared_axes.difference(sweep.steps), key=self.context.axis_rank)
        apart = [axis for axis in axes if axis not in sweep.coupled]
        self.loop_order = [*apart, *sweep.steps, *(axis for axis in axes if axis not in apart)]
        if self.scan is None:
            self.places[recurrence.state] = place

    @cached_property
    def looks_up(self) -> bool:
        return any(node.keys for node in self.nodes)

    def ranges(self, sink: Sink) -> list[Range]:
        """Those whose bounds it can work out."""
        return [each for each in sink.ranges if each.mask in self.nodes]

    def weights(self, ragged: Sequence[Range], row: str) -> str | None:
        """The tensor by which tasks share the rows of some ranges, if there is one."""
        totals = (total for each in ragged for total in each.mask.args[3:])
        for name, axes in (self.context.places[each] for each in totals):
            if axes == (row,):
                self.uses[name] = Use(name, moved=axes)
                return name
        return None

    def element(self, use: Use, axes: Sequence[str], at: Sequence[Node], value: _Values) -> Element:
        moved = {axis: i for axis, i in zip(axes, at, strict=True) if i is not position(axis)}
        moves: dict[str, str | None] = {}
        for axis, index in zip(axes, at, strict=True):
            for loop in sorted(index.axes):
                even = loop not in moves and indices.is_affine(index, frozenset([loop]))
                moves[loop] = axis if even else None
        known = self.uses.get(use.name, use)
        swept = (axis for axis in moved if axis in self.context.swept_axes)
        shifts = [(axis, indices.constant_shift(axis, moved[axis])) for axis in swept]
        self.uses[use.name] = use._replace(
            mode=use.mode if known.mode == use.mode else "update",
            moved=tuple(sorted({*known.moved, *moved})),
            lookup=known.lookup or any(map(indices.reads_data, moved.values())),
            shifts=tuple(dict.fromkeys([*known.shifts, *shifts])),
        )
        if use.mode == "add" and known is not use:
            over = tuple(dict.fromkeys([*known.over, *use.over]))
            self.uses[use.name] = self.uses[use.name]._replace(
                over=over, ids="", skips=known.skips or use.skips, times=known.times + 1
            )
        subscripts = tuple(
            LoopIndex(*i.axes) if _is_bare(axis, i) else value(i)
            for axis, i in zip(axes, at, strict=True)
        )
        return Element(use.name, subscripts, moves if moved else None)


_Values = Callable[[Node], Scalar]


def _is_bare(axis: str, index: Node) -> bool:
    return isinstance(index, Position) and base_axis(index.axis) == base_axis(axis)


class _Scope:
    """The body of one loop. A value that waits for a reduction here belongs to a later level."""

    def __init__(
        self,
        kernel: _Kernel,
        path: tuple[str, ...],
        sinks: Sequence[Sink],
        known: ChainMap[Node, Scalar],
        demand: Demand,
        divisible: bool,
    ) -> None:
        self.kernel, self.path, self.demand, self.divisible = kernel, path, demand, divisible
        self.axes, self.known = frozenset(path), known.new_child()
        self.sinks = [sink.within(self.axes) for sink in sinks]
        self.roots = [(node, sink.demand) for sink in self.sinks for node in self._needs(sink)]
        self.demands = demands_of(self.roots, self._operands)
        for node, needed in self.demands.items():
            if not needed and not node.uniform and node not in self.known:
                self.known[node] = zero(node.dtype)  # no flags of a call lead to it
        self.nodes = list(walk([node for node, _ in self.roots], self._operands))
        self.levels: dict[Node, int] = {}
        self.here: dict[Node, int] = {}  # the level of each node that is computed in this scope
        for node in self.nodes:
            level = max((self.levels[each] for each in self._operands(node)), default=0)
            if node.axes <= self.axes and not node.uniform and node not in self.known:
                level = self.here[node] = level + self._is_reduced(node)
            self.levels[node] = level
        self._refuse_misplaced()
        self.reductions = [node for node in self.here if self._is_reduced(node)]
        self.splits = False  # whether tasks may share the reductions here among themselves

    def _needs(self, sink: Sink) -> tuple[Node, ...]:
        ahead = (each for each in self.kernel.ranges(sink) if each.axis not in self.axes)
        bounds = [bound for each in ahead for bound in (each.start, each.stop)]
        if isinstance(sink, Include):
            return sink.term, *bounds
        pairs = zip(sink.axes, sink.subscripts, strict=True)
        return sink.term, *bounds, *(index for axis, index in pairs if not _is_bare(axis, index))

    def _operands(self, node: Node) -> Sequence[Node]:
        if node.uniform or node in self.known or node in self.kernel.places:
            return ()
        if isinstance(node, Gather):
            return [index for axis, index in node.indices.items() if not _is_bare(axis, index)]
        if isinstance(node, Recur):
            return self.kernel.scan or [node.step]
        if isinstance(node, Swept):
            return [node.step]
        if node.calls("and"):
            return [each for each in node.args if not self._holds(each)] or node.args[:1]
        if node.calls("where") and self._holds(node.args[0]) and node.args[0] in self.known:
            return node.args[1:2]
        return node.args[:3] if node.calls("within_weighed") else node.args

    def _holds(self, condition: Node) -> bool:
        return self.known.get(condition) is TRUE or indices.always_holds(condition)

    def _is_reduced(self, node: Node) -> bool:
        return isinstance(node, Reduce) and node not in self.kernel.places

    def _refuse_misplaced(self) -> None:
        costs: dict[Node, int] = {}  # of each node's longest chain of slow steps in this scope
        for node in self.here:
            before = max((costs.get(each, 0) for each in self._operands(node)), default=0)
            costs[node] = slow_cost(node) + before

        def can_store(node: Node) -> bool:
            return not (node.states or self.kernel.context.sparsity.spans(node.axes))

        def misplaced(node: Node) -> bool:
            if node not in self.here or node in self.kernel.places or not can_store(node):
                return False
            # A sweep would keep a reduction from using the lanes in its own way.
            hinders = self.kernel.sweep is not None and isinstance(node, Reduce)
            is_slow = slow_cost(node) > 0 and costs[node] >= WORTH_HOISTING
            return (node.axes != self.axes and is_slow) or hinders

        if not (found := set(filter(misplaced, self.here))):
            return
        roots = [node for node, _ in self.roots]

        def topmost(among: set[Node]) -> list[Node]:
            reached = walk(roots, lambda node: () if node in among else self._operands(node))
            return [node for node in reached if node in among]

        # Values that are only used to make as many others of their size may be stored as those.
        best = topmost(found)
        for node in self.here:
            follows = any(e in found and e.axes == node.axes for e in self._operands(node))
            if follows and isinstance(node, Map) and node.axes != self.axes and can_store(node):
                found.add(node)
                if node.dtype is float and len(later := topmost(found)) <= len(best):
                    best = later if all(e.dtype is float or e in best for e in later) else best
        raise MisplacedError(best)

    def statements(self) -> list[Statement]:
        accumulators = {node: Local(node, "total") for node in self.reductions}
        passes: dict[int, list[Sink]] = defaultdict(list)
        for node, accumulator in accumulators.items():
            loops = self.axes | node.bound
            passes[self.here[node] - 1].append(Include(accumulator, loops, self.demands[node]))
        local = [sink for sink in self.sinks if sink.loops == self.axes]
        for sink in self.sinks:
            if sink.loops != self.axes:
                passes[self._level(sink)].append(sink)
        stashes = self._stash(passes)
        loops_by_level = {level: list(self._by_next_axis(each)) for level, each in passes.items()}
        self._settle_division(local, sum(map(len, loops_by_level.values())))
        steps = self._steps(local)
        body: list[Demanded] = []
        for level in range(max([*self.levels.values(), 0]) + 1):
            for node in (node for node in self.reductions if self.here[node] == level):
                body.append((EndReduction(self._local(node), accumulators[node]), self.demand))
            body += self._batch(steps[level], ())
            for node in (node for node in self.reductions if self.here[node] == level + 1):
                body.append((StartReduction(accumulators[node], self.path), self.demand))
            for loop in loops_by_level.get(level, ()):
                body += self._loop(*loop)
            self.kernel.places |= stashes.get(level, {})
        return guarded(body, self.demand, self.kernel.context.order)

    def _level(self, sink: Sink) -> int:
        return max(self.levels[node] for node in self._needs(sink))

    def _stash(self, passes: dict[int, list[Sink]]) -> dict[int, dict[Node, Place]]:
        """Keep a costly value that two passes need in the output that the last of them writes."""
        if len(passes) < 2:
            return {}
        *earlier, last = sorted(passes)

        def computed(sinks: Sequence[Sink]) -> list[Node]:
            roots = [node for sink in sinks for node in self._needs(sink)]
            inner = walk(roots, lambda node: () if node in self.here else self._operands(node))
            return [node for node in inner if node not in self.here and self._operands(node)]

        for host in passes[last]:
            if not isinstance(host, Write) or host.adds or host.loops != frozenset(host.axes):
                continue
            costly = [n for n in computed([host]) if is_heavy(n) and n.axes == host.loops]
            for level in earlier if costly else ():
                sooner = set(computed(passes[level]))
                for node in filter(sooner.__contains__, reversed(costly)):
                    demand = self.demands[node]
                    if place := self.kernel.context.borrow(node, host.tensor, demand):
                        at = tuple(map(position, place[1]))
                        passes[level].append(Write(*place, at, node, node.axes, demand, False))
                        return {level: {node: place}}
        return {}

    def _by_next_axis(self, sinks: list[Sink]) -> Iterator[tuple[str, Range | None, list[Sink]]]:
        """Share loops where sinks can, and keep the free axes of reductions outside."""
        while sinks:
            roots = [node for sink in sinks for node in self._needs(sink)]
            below = walk(roots, lambda node: () if node in self.here else self._operands(node))
            inner = [node for node in below if self._operands(node)]
            reductions = [node for node in inner if isinstance(node, Reduce)]
            # Positions that are rounded from data are worked out once for all that share them.
            places = (
                axes_of(node for node in inner if node.calls("to_int"))
                if self.kernel.looks_up
                else frozenset()
            )
            left = frozenset().union(*(sink.loops for sink in sinks)) - self.axes
            dictated = [axis for axis in self.kernel.loop_order if axis in left]
            stored = [a for sink in sinks if isinstance(sink, Write) for a in sink.axes]
            own_order = stored if len(sinks) == 1 and left.issubset(stored) else []
            ranges = {sink: self.kernel.ranges(sink) for sink in sinks}
            # The bounds of a loop must be known before it starts.
            waiting = {r.axis for each in ranges.values() for r in each if not r.rows <= self.axes}
            axis = min(
                dictated[:1] or left - waiting or left,
                key=lambda axis: (
                    -sum(axis in sink.loops for sink in sinks),
                    -sum(axis in node.axes for node in reductions),
                    axis not in places,
                    own_order and own_order.index(axis),
                    self.kernel.context.axis_rank(axis),
                ),
            )
            by_range: dict[Range | None, list[Sink]] = defaultdict(list)
            for sink in (sink for sink in sinks if axis in sink.loops):
                own = (r for r in ranges[sink] if r.axis == axis and r.rows <= self.axes)
                by_range[None if dictated else next(own, None)].append(sink)
            yield from ((axis, ragged, each) for ragged, each in by_range.items())
            sinks = [sink for sink in sinks if axis not in sink.loops]

    def _settle_division(self, local: list[Sink], loops: int) -> None:
        """Tasks may share a scope's only loop if nothing waits for it but stores of totals."""
        totals = [
            sink.term
            for sink in local
            if isinstance(sink, Write) and not sink.adds and sink.loops == frozenset(sink.axes)
        ]
        only_totals = len(totals) == len(local) and set(totals) == set(self.reductions)
        self.divisible = self.divisible and loops == 1 and only_totals
        self.splits = self.divisible and bool(totals)

    def _loop(self, axis: str, ragged: Range | None, sinks: list[Sink]) -> Iterator[Demanded]:
        kernel, demand = self.kernel, either(*(sink.demand for sink in sinks))
        step = kernel.sweep.steps.get(axis) if kernel.sweep else None
        sums = any(isinstance(s, Include) and axis in s.accumulator.node.bound for s in sinks)
        role: Role = "reduce" if sums else "map"
        if step:
            role = "scan" if kernel.scan else "serial"
        if role == "scan":
            yield StartScan(kernel.carry, self.path), self.demand
        divisible = self.divisible and not step
        if divisible:
            kernel.outer.append(axis)
        known, earlier = (
            self.known.new_child({ragged.mask: TRUE} if ragged else {}),
            len(kernel.bounded),
        )
        body = _Scope(kernel, (*self.path, axis), sinks, known, demand, divisible).statements()
        lags = tuple(lags_of(kernel.recurrence, axis, step)) if step else ()
        weights = kernel.weights(kernel.bounded[earlier:], axis) if divisible else None
        loop = For(body, axis, role, step == -1, lags, weights=weights)
        if ragged:
            kernel.bounded.append(ragged)
            rows = (ragged.rows, kernel.context.sparsity.thin_rows(ragged))
            bounds = self._value(ragged.start), self._value(ragged.stop)
            loop = replace(loop, bounds=bounds, ragged=Ragged(*(tuple(sorted(r)) for r in rows)))
        yield loop, demand

    def _steps(self, local: list[Sink]) -> dict[int, dict[Branch, list[Node | Sink]]]:
        """What to do at each level and in each branch; a value is stored as soon as it exists."""
        roots = [node for node, _ in self.roots]
        branches = branches_of(self.nodes, roots, self._operands, self.here)
        rank = {node: number for number, node in enumerate(self.nodes)}
        after: dict[Node, list[Sink]] = defaultdict(list)
        for sink in local:
            last = max(self._needs(sink), key=lambda node: (self.levels[node], rank[node]))
            after[last].append(sink)
        steps: dict[int, dict[Branch, list[Node | Sink]]] = defaultdict(lambda: defaultdict(list))
        for node in self.nodes:
            if node in self.here and not self._is_reduced(node):
                steps[self.levels[node]][branches[node]].append(node)
            steps[self.levels[node]][()] += after.get(node, ())
        return steps

    def _batch(self, steps: Mapping[Branch, list[Node | Sink]], branch: Branch) -> list[Demanded]:
        body: list[Demanded] = []
        for step in steps.get(branch, ()):
            if not isinstance(step, Node):
                body.append((self._finish(step), step.demand))
                continue
            for side in (2, 1):
                inner = (*branch, (step, side))
                work = self._batch(steps, inner) if inner in steps else []
                skips = is_worth_skipping(step, side, [statement for statement, _ in work])
                body += self._if_taken(step, side, work) if skips else work
            body.append((self._compute(step), self.demands[step]))
        return body

    def _if_taken(self, choice: Node, side: int, work: list[Demanded]) -> list[Demanded]:
        """The work for one side of a `where`, which may be skipped where that is not taken."""
        mask, demand = self._value(choice.args[0]), self.demands[choice]
        body = guarded(work, demand, self.kernel.context.order)
        if side == 1:
            return [(Skippable(body, mask), demand)]
        others = Local(~choice.args[0])
        return [(Compute(others, "not", (mask,)), demand), (Skippable(body, others), demand)]

    def _value(self, node: Node) -> Scalar:
        return node if node.uniform else self.known[node]

    def _local(self, node: Node) -> Local:
        context = self.kernel.context
        # A stored value leaves its name to its tensor.
        local = Local(node, None if node in context.places else context.names.get(node))
        self.known[node] = local
        return local

    def _compute(self, node: Node) -> Statement:
        stored = node in self.kernel.places
        if stored or isinstance(node, Gather):
            name, axes = self.kernel.places[node if stored else node.args[0]]
            moved = {} if stored else node.indices
            at = [moved.get(axis) or position(axis) for axis in axes]
            return Load(self._local(node), self.kernel.element(Use(name), axes, at, self._value))
        operands = tuple(map(self._value, self._operands(node)))
        result = self._local(node)
        if isinstance(node, Position):
            return TakePosition(result, LoopIndex(node.axis))
        if isinstance(node, Recur) and self.kernel.scan:
            return ScanStep(result, self.kernel.carry, operands, LoopIndex(self.path[-1]))
        if len(operands) == 1 and len(node.args) > 1:
            return Compute(result, "itself", operands)
        return Compute(result, node.function.removesuffix("_weighed"), operands)

    def _finish(self, sink: Sink) -> Statement:
        if isinstance(sink, Include):
            return Accumulate(sink.accumulator, self._value(sink.term))
        adds = sink.adds or sink.loops != frozenset(sink.axes)
        use = Use(sink.tensor, "write")
        if adds:
            skips = any(each is TRUE for each in self.known.values())
            use = Use(sink.tensor, "add", self.path, sink.combiner.name, skips=skips)
        if self.splits:
            assert isinstance(sink.term, Reduce)
            use = Use(sink.tensor, "reduce", sink.term.over, sink.term.combiner.name)
        moved = [i for a, i in zip(sink.axes, sink.subscripts, strict=True) if not _is_bare(a, i)]
        if len(moved) == 1 and isinstance(moved[0], TensorRef):
            use = use._replace(ids=moved[0].name)
        element = self.kernel.element(use, sink.axes, sink.subscripts, self._value)
        value = self._value(sink.term)
        return AddTo(element, value, self.path, sink.combiner) if adds else Store(element, value)
