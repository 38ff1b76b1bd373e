"""A scheduled matrix product as jobs for our routine, or as calls of NumPy."""

from __future__ import annotations

from functools import partial

from ..jit import loader
from ..machine import Machine
from ..routines import products
from ..schedule.matrices import Matrices
from ..schedule.products import ProductSchedule, ProductTask, product_cycles, product_rounds
from .actions import Action, ByThreads, Phases, RunJob
from .blas import blas_calls
from .combining import fill
from .jobs import jobs_of
from .slots import Slots


def _frame(product: Matrices, task: ProductTask, slots: list[int], adds: bool) -> products.Frame:
    *_, rows, inner, columns = product
    (left, right, result, remainder), width = slots, product.buffers[2].dtype.itemsize
    items, parts, starts = task.items, task.parts, [each * width for each in task.starts]
    return products.Frame(
        left, starts[0], right, starts[1], result, starts[2],
        task.rows, task.columns, inner.size, task.block_columns, task.block_depth,
        rows.left * width, inner.left * width, inner.right * width,
        (columns.right if columns.size > 1 else 1) * width, rows.result * width, adds,
        items.size, items.left * width, items.right * width, items.result * width,
        parts.size, parts.left * width, parts.right * width,
        product.marked[0], product.marked[1], remainder,
    )  # fmt: skip


def _jobs(
    address: int, product: Matrices, slots: list[int], adds: bool, machine: Machine, threads: int
) -> list[RunJob]:
    rounds, jobs = [*product_rounds(product, machine, threads)], list[RunJob]()
    for number, tasks in enumerate(rounds):
        frames = [_frame(product, task, slots, adds or number > 0) for task in tasks]
        jobs += jobs_of(address, frames, product_cycles(product, machine) / len(rounds), True)
    return jobs


def product_phases(schedule: ProductSchedule, slots: Slots, machine: Machine) -> Phases:
    remainder = slots.of(schedule.remainder) if schedule.remainder else 0
    forms = ["marked"] * any(schedule.step.marked) + ["compensated"] * bool(remainder)

    def actions(product: Matrices, adds: bool) -> list[Action]:
        own = [*map(slots.of, product.buffers), remainder]
        if not schedule.is_own:
            return blas_calls(product, own, adds)
        address = loader.routine_address(products, schedule.result.dtype.name, *forms)
        return [ByThreads(partial(_jobs, address, product, own, adds, machine))]

    cleared = filter(None, [slots.of(schedule.result), remainder] * schedule.is_cleared)
    return Phases(
        [fill(each, slots) for each in cleared], [actions(*each) for each in schedule.tiles], []
    )
