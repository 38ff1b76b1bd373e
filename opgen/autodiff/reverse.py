"""One reverse walk, with a rule for each kind of node."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from opgen.autodiff.cotangent import Cotangent, total
from opgen.ir import affine, build, guards, nodes
from opgen.ir.build import Reduce
from opgen.ir.functions import FUNCTIONS, Map, Only, apply
from opgen.ir.nodes import (
    TRUE,
    Node,
    State,
    TensorRef,
    axes_of,
    const,
    position,
    walk,
)
from opgen.ir.ordering import Sorted

Flow = Iterator[tuple[Node, Cotangent]]


class Differentiator:
    """Derives gradients with respect to some leaves.

    `axis_rank` orders axes, which decides the first of several maxima. With `final`, the result
    will not be differentiated again, so a gradient that is zero may be treated as absent.
    """

    def __init__(self, axis_rank: Callable[[str], tuple[int, str]], final: bool) -> None:
        self._axis_rank, self._final = axis_rank, final
        self._active: set[Node] = set()
        self._states: set[Node] = set()

    def gradients(
        self, seeds: Iterable[tuple[Node, Cotangent]], leaves: Collection[Node]
    ) -> dict[Node, Node]:
        seeds = list(seeds)
        for node in walk(root for root, _ in seeds):
            self._states |= node.states
            blocked = isinstance(node, Map) and FUNCTIONS[node.function].derivative is None
            follows = (
                node in leaves or isinstance(node, State) or not self._active.isdisjoint(node.args)
            )
            if follows and node.dtype is float and not blocked:
                self._active.add(node)
        reached = self._propagate(seeds, lambda node: not isinstance(node, TensorRef))
        return {leaf: reached[leaf].formula if leaf in reached else const(0.0) for leaf in leaves}

    def _propagate(
        self, seeds: list[tuple[Node, Cotangent]], opens: Callable[[Node], bool]
    ) -> dict[Node, Cotangent]:
        """Carry gradients down to the nodes for which `opens` is false."""
        arriving: dict[Node, list[Cotangent]] = {}

        def send(flow: Iterable[tuple[Node, Cotangent]]) -> None:
            for node, cotangent in flow:
                if node in self._active:
                    arriving.setdefault(node, []).append(cotangent)

        send((root, each.summed(each.value.axes - root.axes)) for root, each in seeds)
        order = list(walk([root for root, _ in seeds], lambda n: n.args if opens(n) else ()))
        for node in reversed(order):
            if node in arriving and opens(node):
                send(getattr(self, f"_{node.kind}")(node, total(arriving.pop(node))))
        return {node: total(cotangents) for node, cotangents in arriving.items()}

    def _map(self, node: Node, incoming: Cotangent) -> Flow:
        derivative = FUNCTIONS[node.function].derivative
        assert derivative is not None
        for operand, part in zip(
            node.args, derivative(incoming.value, node, *node.args), strict=True
        ):
            if part is not None and operand in self._active:
                condition, value = part if isinstance(part, Only) else (TRUE, part)
                yield operand, incoming.through(value, condition).summed(node.axes - operand.axes)

    def _reduce(self, node: Reduce, incoming: Cotangent) -> Flow:
        operand, over = node.args[0], sorted(node.bound, key=self._axis_rank)
        if not node.reduces("sum"):
            first = build.first_extreme(node, over, among=_shown(node))
            incoming = incoming.through(
                incoming.value, apply("eq", build.flat_position(over), first)
            )
        yield operand, incoming.summed(node.bound - operand.axes)

    def _gather(self, node: Node, incoming: Cotangent) -> Flow:
        source, indices = node.args[0], node.indices
        over = axes_of(indices.values()) - source.axes.difference(indices)
        yield source, self._scattered(incoming.unbounded(indices), over, indices)

    def _sorted(self, node: Sorted, incoming: Cotangent) -> Flow:
        return self._gather(node.lookup, incoming)

    def _scatter(self, node: Node, incoming: Cotangent) -> Flow:
        source, indices = node.args[0], node.indices
        domain = axes_of(node.args) | node.bound
        outside, inside = guards.split(incoming.guard, lambda c: c.axes.isdisjoint(indices))
        value = build.gather(guards.masked(inside, incoming.value), indices)
        arrived = inside & incoming.support
        support = TRUE if arrived is TRUE else build.gather(arrived, indices)
        yield source, Cotangent(value, outside, support).summed(domain - source.axes)

    def _scattered(
        self, incoming: Cotangent, over: nodes.Axes, indices: Mapping[str, Node]
    ) -> Cotangent:
        """The transpose of a lookup. Where positions can be solved for, it is a lookup too."""
        involved = over.union(indices)
        outside, inside = guards.split(incoming.guard, lambda c: c.axes.isdisjoint(involved))
        value = incoming.value
        solved, unsolved = _solve(indices, over)
        if unsolved and not value.states and over.difference(solved):
            result = build.scatter(guards.masked(inside, value), over, indices)
            return Cotangent(result, outside, self._nonzero(result, inside & incoming.support))
        # An axis that stays summed must not be mistaken for the one of that name being written.
        taken = [*indices, *value.axes, *over]
        renamed = {
            a: build.unused_prime(a, taken) for a in over.intersection(indices) - set(solved)
        }
        moves = {axis: position(name) for axis, name in renamed.items()}
        moves |= solved

        def moved(node: Node) -> Node:
            return build.substitute(node, moves, lambda n: bool(n.states) or n.dtype is not float)

        lands = build.all_of(apply("eq", position(k), moved(i)) for k, i in unsolved.items())
        guard = build.in_range(solved) & lands & moved(inside)
        summed = frozenset(renamed.get(axis, axis) for axis in over.difference(solved))
        return Cotangent(moved(value), outside & guard, moved(incoming.support)).summed(summed)

    def _nonzero(self, gradient: Node, guard: Node) -> Node:
        """Where a guarded gradient has arrived, after it was spread over other positions."""
        return apply("ne", gradient, 0) if self._final and not guard.uniform else TRUE

    def _recur(self, node: Node, incoming: Cotangent) -> Flow:
        """The gradient is a recurrence that runs the other way."""
        state, step = node.args
        adjoint = state
        while adjoint in self._states:
            adjoint = nodes.state((*adjoint.payload, "adjoint"), float, state.axes)
        self._states.add(adjoint)
        outside, inside = guards.split(incoming.guard, lambda condition: condition.uniform)
        sparse = inside & incoming.support
        # A maximum is found by comparing it with its terms, so both must be computed alike.
        reusable = step.axes == state.axes and not isinstance(step, Reduce)
        finished = {state: node, step: node} if reusable else {state: node}

        def through_step(seed: Cotangent, stops: Collection[Node] = ()) -> dict[Node, Cotangent]:
            def opens(each: Node) -> bool:
                return state in each.states and each is not state and each not in stops

            reached = self._propagate([(step, seed.summed(state.axes - step.axes))], opens)
            return {
                end: Cotangent(*(build.replace(part, finished) for part in vars(each).values()))
                for end, each in reached.items()
            }

        reads = affine.state_reads(node)
        elementwise = all(
            not isinstance(each, Reduce) and each.axes == state.axes
            for each in walk([step], lambda n: n.args if n.states else ())
            if each.states
        )
        carried = [Cotangent(incoming.value, inside)]
        if elementwise:
            # Weights that do not involve the adjoint can be computed ahead of the sweep.
            weights = through_step(Cotangent(const(1.0)), reads)
            flows = {
                read: weight.unbounded(read.indices).through(
                    adjoint * weight.value,
                    TRUE if weight.value.uniform else self._nonzero(adjoint, sparse),
                )
                for read in reads
                if (weight := weights.get(read))
            }
        else:
            flows = through_step(Cotangent(adjoint, self._nonzero(adjoint, sparse)), reads)
        for read in reads:
            if read in flows:
                lookup = build.replace(read, {state: node})
                carried += [each for _, each in self._gather(lookup, flows.pop(read))]
        backward = sum((each.formula for each in carried), const(0.0))
        gradient = build.recur(adjoint, backward) if adjoint in backward.states else backward
        ends = through_step(Cotangent(gradient, outside, self._nonzero(gradient, sparse)), reads)
        yield from ((end, each) for end, each in ends.items() if state not in end.states)


def _shown(extreme: Reduce) -> Node:
    """Where the terms of a max or min are not hidden behind its identity, as padding is."""
    term, identity = extreme.args[0], extreme.combiner.identity[float]
    shown = TRUE
    while term.calls("where") and any(side.equals(identity) for side in term.args[1:]):
        condition, then, otherwise = term.args
        condition, term = (~condition, otherwise) if then.equals(identity) else (condition, then)
        shown &= condition
    return shown


def _solve(
    indices: Mapping[str, Node], over: nodes.Axes
) -> tuple[dict[str, Node], dict[str, Node]]:
    """Solve `position(key) == index` for summed axes; also give the indices that resist.

    In `i + r` either axis could be solved for, and the wrong choice makes the work quadratic.
    So it takes an axis that is alone in its index, or that is the key itself.
    """
    solved: dict[str, Node] = {}
    unsolved: dict[str, Node] = {}
    for key, index in indices.items():
        summed = index.axes & over
        axis = key if key in summed else next(iter(summed)) if len(summed) == 1 else None
        terms = affine.terms_of(index)
        sign = terms.pop(position(axis), 0) if axis else 0
        others = [*terms, *(other for k, other in indices.items() if k != key)]
        clashes = not axes_of(terms).isdisjoint(over.intersection(indices))
        if axis is None or abs(sign) != 1 or axis in axes_of(others) or clashes:
            unsolved[key] = index
        else:
            rest = {term: -sign * multiple for term, multiple in terms.items()}
            solved[axis] = affine.from_terms({position(key): sign} | rest)
    return solved, unsolved
