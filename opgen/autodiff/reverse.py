"""One reverse walk, with a rule for each kind of node."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import reduce

from opgen.autodiff.cotangent import Cotangent, total
from opgen.autodiff.picking import shown_terms
from opgen.ir import affine, build, guards, nodes
from opgen.ir.build import Reduce, Scatter
from opgen.ir.combiners import MIN, SUM
from opgen.ir.declared import WithGradient
from opgen.ir.functions import FUNCTIONS, Map, Only, apply, where
from opgen.ir.nodes import (
    LARGEST_INT,
    TRUE,
    Node,
    State,
    TensorRef,
    axes_of,
    const,
    position,
    walk,
)
from opgen.ir.operator import Declare, Operator
from opgen.ir.ordering import Sorted
from opgen.ir.recurrences import Recur, recur, state_reads

Flow = Iterator[tuple[Node, Cotangent]]


class Differentiator:
    """Derives gradients with respect to some leaves.

    With `final`, the result will not be differentiated again, so a gradient that is zero may be
    treated as absent.
    """

    def __init__(self, operator: Operator, final: bool) -> None:
        self._axis_rank, self._final = operator.axis_rank, final  # it decides the first maximum
        self._sizes = {r.axis: r.size for r in operator.shape_rules if isinstance(r, Declare)}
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
        # The states of a recurrence are taken together, once the readers of all have been.
        firsts = {node.args: node for node in reversed(order) if isinstance(node, Recur)}
        for node in filter(opens, reversed(order)):
            if isinstance(node, Recur):
                siblings = node.siblings if firsts[node.args] is node else ()
                if arrived := {n: total(arriving.pop(n)) for n in siblings if n in arriving}:
                    send(self._recurrence(arrived))
            elif node in arriving:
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
        if node.reduces("prod"):
            incoming = incoming.through(
                incoming.value * _product_of_others(node), shown_terms(node)
            )
        elif not node.reduces("sum"):
            first = build.first_extreme(node, over, among=shown_terms(node))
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

    def _withgradient(self, node: WithGradient, incoming: Cotangent) -> Flow:
        yield node.args[1], incoming.summed(node.axes - node.args[1].axes)
        for parameter, rule in node.rules:
            if (operand := node.args[parameter.number]) in self._active:
                mixed, guard = node.mixed_by(rule), incoming.guard & incoming.support
                outside, inside = guards.apart_from(guard, mixed)
                value = node.applied(rule, guards.masked(inside, incoming.value))
                gradient = Cotangent(value, outside & guards.anywhere(inside, mixed))
                yield operand, gradient.summed((rule.axes | parameter.axes) - operand.axes)

    def _scatter(self, node: Scatter, incoming: Cotangent) -> Flow:
        source, indices = node.args[0], node.indices
        domain = axes_of(node.args) | node.bound
        outside, inside = guards.apart_from(incoming.guard, indices)
        value = build.gather(guards.masked(inside, incoming.value), indices)
        arrived = inside & incoming.support
        support = TRUE if arrived is TRUE else build.gather(arrived, indices)
        if node.combiner is not SUM:
            outside &= _is_first_extreme(node, sorted(node.over, key=self._axis_rank))
        yield source, Cotangent(value, outside, support).summed(domain - source.axes)

    def _scattered(
        self, incoming: Cotangent, over: nodes.Axes, indices: Mapping[str, Node]
    ) -> Cotangent:
        """The transpose of a lookup. Where positions can be solved for, it is a lookup too."""
        involved = over.union(indices)
        outside, inside = guards.apart_from(incoming.guard, involved)
        value = incoming.value
        solved, unsolved = _solve(indices, over, self._sizes)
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

    def _adjoint(self, state: Node) -> Node:
        adjoint = state
        while adjoint in self._states:
            adjoint = nodes.state((*adjoint.payload, "adjoint"), float, state.axes)
        self._states.add(adjoint)
        return adjoint

    def _recurrence(self, arrived: Mapping[Recur, Cotangent]) -> Flow:
        """The gradient is a recurrence that runs the other way."""
        first = next(iter(arrived))
        members, own, reads = first.siblings, set(first.own_states), state_reads(first)
        adjoints = {each: self._adjoint(each.state) for each in members if each.dtype is float}
        parts = {n: guards.split(each.guard, lambda c: c.uniform) for n, each in arrived.items()}
        outside = reduce(guards.union, (uniform for uniform, _ in parts.values()))
        sparse = build.all_of(parts[n][1] & each.support for n, each in arrived.items())
        results: dict[Node, Node] = {each.state: each for each in members}
        # A maximum is found by comparing it with its terms, so both must be computed alike.
        finished = results | {
            each.step: each
            for each in members
            if each.step.axes == each.axes and not isinstance(each.step, Reduce)
        }

        def through_steps(seeds: Mapping[Recur, Cotangent]) -> dict[Node, Cotangent]:
            reached = self._propagate(
                [(n.step, each.summed(n.axes - n.step.axes)) for n, each in seeds.items()],
                lambda n: not (own.isdisjoint(n.states) or n in own or n in reads),
            )
            return {
                end: Cotangent(*(build.replace(part, finished) for part in vars(each).values()))
                for end, each in reached.items()
            }

        def seeds_of(gradients: Mapping[Recur, Node], guard: Node) -> dict[Recur, Cotangent]:
            return {n: Cotangent(g, guard, self._nonzero(g, sparse)) for n, g in gradients.items()}

        if _is_elementwise(first):
            # Weights that do not involve the adjoint can be computed ahead of the sweep.
            adjoint, weights = adjoints[first], through_steps({first: Cotangent(const(1.0))})
            flows = {
                read: weight.unbounded(read.indices).through(
                    adjoint * weight.value,
                    TRUE if weight.value.uniform else self._nonzero(adjoint, sparse),
                )
                for read in reads
                if (weight := weights.get(read))
            }
        else:
            flows = through_steps(seeds_of(adjoints, TRUE))
        backward: dict[Node, Node] = dict.fromkeys(adjoints, const(0.0))
        for node, each in arrived.items():
            uniform, varying = parts[node]
            backward[node] = guards.masked(
                varying if uniform is outside else each.guard, each.value
            )
        for read in filter(flows.__contains__, reads):
            for source, each in self._gather(build.replace(read, results), flows[read]):
                backward[source] += each.formula
        solved = recur({adjoint: backward[node] for node, adjoint in adjoints.items()})
        gradients = {node: solved[adjoint] for node, adjoint in adjoints.items()}
        ends = through_steps(seeds_of(gradients, outside))
        yield from ((end, each) for end, each in ends.items() if own.isdisjoint(end.states))


def _is_elementwise(recurrence: Recur) -> bool:
    return not recurrence.steps[1:] and all(
        not isinstance(each, Reduce | WithGradient) and each.axes == recurrence.axes
        for each in recurrence.body()
    )


def _is_first_extreme(extreme: Scatter, over: Sequence[str]) -> Node:
    """For each term, whether it is the first to reach the max or min of its target."""
    indices, place = extreme.indices, build.flat_position(over)
    reached = build.reaches(extreme.args[0], build.gather(extreme, indices)) & shown_terms(extreme)
    first = build.scatter(where(reached, place, LARGEST_INT), over, indices, MIN)
    return reached & apply("eq", place, build.gather(first, indices))


def _product_of_others(product: Reduce) -> Node:
    """For each factor. Zeros are set apart, in such a way that this has the right slope too."""
    factor, shown, over = product.args[0], shown_terms(product), product.over
    is_zero = shown & apply("eq", factor, 0)
    zeros = build.reduce("sum", where(is_zero, 1, 0), over)
    other_zeros = zeros - where(is_zero, 1, 0)
    other_zero = build.reduce("sum", where(is_zero, factor, 0.0), over) - where(
        is_zero, factor, 0.0
    )
    nonzero = build.reduce("prod", where(shown & ~is_zero, factor, 1.0), over)
    others = nonzero / where(is_zero, 1.0, factor)
    vanishing = where(apply("eq", other_zeros, 1), others * other_zero, 0.0)
    return where(apply("eq", other_zeros, 0), others, vanishing)


def _solve(
    indices: Mapping[str, Node], over: nodes.Axes, sizes: Mapping[str, Node]
) -> tuple[dict[str, Node], dict[str, Node]]:
    """Solve `position(key) == index` for summed axes; also give the indices that resist.

    In `i + r` either axis could be solved for, and the wrong choice makes the work quadratic.
    So it takes an axis that is alone in its index, or that is the key itself, or whose declared
    size grows with the key's.
    """
    solved: dict[str, Node] = {}
    unsolved: dict[str, Node] = {}
    for key, index in indices.items():
        summed = index.axes & over
        if len(summed) > 1:
            growth = {a: affine.terms_of(sizes[a]).get(nodes.size(key)) for a in summed & {*sizes}}
            summed = summed & {key} or frozenset(a for a in growth if growth[a] == 1)
        axis = next(iter(summed)) if len(summed) == 1 else None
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
