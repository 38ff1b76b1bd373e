"""Put tasks that go over the same data into one kernel."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from opgen.ir.build import Gather, Reduce
from opgen.ir.costs import is_heavy
from opgen.ir.functions import Map
from opgen.ir.nodes import Axes, Node
from opgen.lowering.ordering import is_same_sort
from opgen.lowering.tasks import Task

_CANDIDATES = 8  # the latest kernels that a task may join, which keeps long formulas linear


@dataclass(eq=False)
class Fusion:
    """`leaders` settle the order of the loops; `followers` are sums that add up along the way."""

    leaders: list[Task] = field(default_factory=list)
    followers: list[Task] = field(default_factory=list)
    nodes: set[Node] = field(default_factory=set)

    @property
    def tasks(self) -> list[Task]:
        return [*self.leaders, *self.followers]

    def admit(self, task: Task, may_follow: bool, swept: Axes) -> bool:
        first = self.leaders[0]
        if any(each.is_ordering or each.is_recurrence for each in (first, task)):
            are_siblings = task.is_recurrence and first.node.args == task.node.args
            joins = are_siblings or is_same_sort(first.node, task.node)
            joins &= first.defines and task.defines
            self.leaders += [task] * joins
            return joins
        if first.is_contraction or task.is_contraction:
            return False
        shared = [node for node in task.nodes if node in self.nodes]
        if may_follow and self._can_follow(task, shared):
            self.followers.append(task)
        elif swept.isdisjoint(task.loops ^ first.loops) and self._can_lead(task, shared):
            self.leaders.append(task)
        else:
            return False
        self.nodes.update(task.nodes)
        return True

    def admit_check(self, check: Task) -> bool:
        """A search through indices that this kernel reads anyway."""
        domain = check.node.bound if isinstance(check.node, Reduce) else None
        shares = any(node.axes == domain and node in self.nodes for node in check.nodes)
        if (
            not shares
            or self.followers
            or len(check.reductions) > 1
            or any(
                each.loops != domain or each.reductions or each.is_recurrence or each.is_ordering
                for each in self.leaders
            )
        ):
            return False
        self.leaders.append(check)
        self.nodes.update(check.nodes)
        return True

    def _can_follow(self, task: Task, shared: list[Node]) -> bool:
        if task.as_sum is None:
            return False
        domain = task.loops | task.as_sum.bound
        return any(each.loops == domain for each in self.leaders) and any(
            node.axes == domain for node in shared
        )

    def _can_lead(self, task: Task, shared: list[Node]) -> bool:
        others = {each.loops for each in self.leaders}
        if others == {task.loops}:
            return any(node.axes and node.axes >= task.loops for node in shared)
        nested = all(axes <= task.loops or task.loops <= axes for axes in others)
        # A smaller store puts its axes outermost, which only a costly shared value makes up for.
        smallest = min([task.loops, *others], key=len)
        saves = any(is_heavy(node) and node.axes >= smallest for node in shared)
        return nested and bool(smallest) and saves


def fuse(
    tasks: Iterable[Task], sealed: Collection[Node], may_follow: bool, swept: Axes
) -> list[Fusion]:
    """Fusions in an order to run them in. No task joins the kernel that makes a `sealed` input.

    A `swept` axis is in all leaders of a kernel or in none, so that tiles can cut it.
    """
    groups: list[Fusion] = []
    kernels: list[int] = []  # the places of the groups that are no matrix products
    made_in: dict[Node, int] = {}
    for task in tasks:
        earliest = kernels[-_CANDIDATES] if kernels[_CANDIDATES:] else 0
        for node in filter(made_in.__contains__, task.needs):
            in_passing = (
                isinstance(node, Map | Gather)
                and node.axes >= task.loops
                and node not in sealed
                and node not in task.looks_up
            )
            earliest = max(earliest, made_in[node] + (not in_passing))
        place = next(
            (n for n in range(earliest, len(groups)) if groups[n].admit(task, may_follow, swept)),
            None,
        )
        if place is None:
            place = len(groups)
            kernels += [place] * (not task.is_contraction)
            groups.append(Fusion([task], nodes=set(task.nodes)))
        if task.defines:
            made_in[task.node] = place
    return groups
