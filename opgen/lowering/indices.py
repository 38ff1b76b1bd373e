"""What can be told about an index without running it, and the checks of its range."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from opgen.ir import affine, build
from opgen.ir.build import Gather
from opgen.ir.functions import apply, where
from opgen.ir.nodes import TRUE, Axes, Node, Position, State, TensorRef, const, size, walk
from opgen.ir.operator import IndexCheck
from opgen.ir.ranges import ranges_of
from opgen.runtime.spec.scalars import NO_BAD_INDEX


def is_affine(index: Node, axes: Axes) -> bool:
    """Whether an index changes by a fixed amount with each step along any of these axes."""

    def varies(node: Node) -> bool:
        return not node.axes.isdisjoint(axes)

    return all(
        isinstance(node, Position)
        or node.calls("add", "sub", "neg")
        or (node.calls("mul") and not all(map(varies, node.args)))
        for node in walk([index], lambda node: node.args if varies(node) else ())
        if varies(node)
    )


def reads_data(index: Node) -> bool:
    return any(isinstance(node, TensorRef | State) for node in walk([index]))


def constant_shift(axis: str, index: Node) -> int | None:
    """How far an index lies from the position along an axis, if that is a literal."""
    shift = affine.shift_along(axis, index)
    return None if shift is None or shift.keys() - {affine.ONE} else shift.get(affine.ONE, 0)


def always_holds(test: Node) -> bool:
    """Whether it checks the end of an axis that a shifted position moves away from."""
    if not test.calls("ge", "lt") or test.args[0].dtype is not int or len(test.axes) != 1:
        return False
    (index, limit), (axis,) = test.args, test.axes
    if (distance := constant_shift(axis, index)) is None or abs(distance) > 2**31:
        return False
    if test.calls("ge"):
        return limit.equals(0) and distance >= 0
    return limit is size(axis) and distance <= 0


def _stays_within(index: Node, limit: Node) -> bool:
    """Whether it is wrapped or clamped to an axis, so that only an empty one can fail it."""
    is_wrapped = index.calls("remainder") and index.args[1] is limit
    return is_wrapped or (index.calls("clip") and index.args[1:] == (const(0), limit - 1))


def without_needless_tests(
    checks: Iterable[IndexCheck], simple: Mapping[Node, Node]
) -> Callable[[Node, Node], Node]:
    """A rule that drops the tests of range which hold in every call that is not refused."""
    checked = {
        test
        for check in checks
        if check.reached is TRUE and check.axis is not None
        for index in [simple.get(check.index, check.index)]
        for test in (index >= 0, index < check.limit)
    }

    def rule(old: Node, node: Node) -> Node:
        if not node.calls("ge", "lt"):
            return node
        index, limit = node.args
        limits = (each for each in map(size, index.axes) if _stays_within(index, each))
        is_inside = any(limit.equals(0) if node.calls("ge") else limit is each for each in limits)
        return TRUE if is_inside or old in checked else node

    return rule


def bad_index(check: IndexCheck) -> Node:
    """An index that is out of range, or `NO_BAD_INDEX`. It is uniform if no kernel is needed."""
    index, reached = check.index, check.reached
    if reached.uniform and _stays_within(index, check.limit):
        index, reached = const(0), reached & (build.count(index.axes) > 0)
    if reached.uniform and is_affine(index, index.axes) and not reads_data(index):
        reached &= build.count(index.axes) > 0
        low, high = _extremes(index)
        index = where(low < 0, low, high)
    is_bad = ~((index >= 0) & (index < check.limit))
    # To go over each row's range is slow, so the ranges are empty unless some element is bad.
    for ragged in (each for each in ranges_of(reached, False) if not each.rows <= index.axes):
        stop = where(build.any_over(is_bad, index.axes), ragged.stop, 0)
        narrowed = apply("within", ragged.mask.args[0], ragged.start, stop)
        reached = build.replace(reached, {ragged.mask: narrowed})
    outside = reached & is_bad
    found = where(outside, apply("maximum", index, NO_BAD_INDEX + 1), NO_BAD_INDEX)
    return build.reduce("max", found, found.axes)


class AffineLookup(NamedTuple):
    """A lookup in an input at evenly spaced places: for each moved axis, where it starts, and how
    far a step along each of the lookup's axes takes it."""

    source: str
    moves: dict[str, tuple[Node, dict[str, Node]]]


def _linear_parts(index: Node) -> dict[str, Node]:
    """The factor of each position in an affine index, and under "" the rest."""
    found: dict[Node, dict[str, Node]] = {}
    for node in walk([index], lambda node: node.args if node.axes else ()):
        if not node.axes or isinstance(node, Position):
            found[node] = dict.fromkeys(node.axes, const(1)) if node.axes else {"": node}
        elif node.calls("mul"):
            factor, varying = sorted(node.args, key=lambda each: bool(each.axes))
            found[node] = {key: factor * part for key, part in found[varying].items()}
        else:
            total = found[node] = {} if node.calls("neg") else dict(found[node.args[0]])
            for key, part in found[node.args[-1]].items():
                signed = part if node.calls("add") else -part
                total[key] = total[key] + signed if key in total else signed
    return found[index]


def window_of(node: Node) -> AffineLookup | None:
    if not isinstance(node, Gather) or not isinstance(node.args[0], TensorRef):
        return None
    moves = {}
    for axis, index in node.indices.items():
        if reads_data(index) or not is_affine(index, index.axes):
            return None
        parts = _linear_parts(index)
        if not all(part.uniform for part in parts.values()):
            return None
        moves[axis] = parts.pop("", const(0)), parts
    return AffineLookup(node.args[0].name, moves)


def _extremes(index: Node) -> tuple[Node, Node]:
    origin = dict.fromkeys(index.axes, const(0))
    low = high = first = build.substitute(index, origin)
    for axis in sorted(index.axes):
        reach = build.substitute(index, origin | {axis: size(axis) - 1}) - first
        low, high = low + apply("minimum", reach, 0), high + apply("maximum", reach, 0)
    return low, high
