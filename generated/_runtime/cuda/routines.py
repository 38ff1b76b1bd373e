# Copied from opgen. Do not edit.
# mypy: ignore-errors
"""Products, sorts, searches and reports of bad indices, by the kernels of `routines.cuh`."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..spec.kernel import Use
from ..spec.plan import Contract, Search, Sort
from .kernel import Kernel, Loop
from .launches import ALL, ROUTINES, Launches
from .layout import WORD, Dim, Space, View, flat, regrouped
from .schedule import BUSY_BLOCKS, KernelSchedule

FAILURE = "failure"  # the array through which a GPU tells the host of a bad index
_TILE, _SLICE, _LEAST_SHARE = 64, 16, 1024  # as the kernel has them, and a depth worth splitting
_FIRST_RUN = 32
_READ, _WRITE = Use(""), Use("", "write")


def _routine(
    name: str, uses: Sequence[Use], axes: str, loops: tuple[Loop, ...], *scalars: type
) -> Kernel:
    return Kernel(ROUTINES, name, tuple(uses), tuple(axes.split(",")), loops, len(loops), scalars)


def _over_lines(axis: str) -> tuple[Loop, ...]:
    return Loop("lines"), Loop(f"lines {axis}")


_DOT = _routine(
    "dot",
    [_READ, _READ, Use("", "reduce")],
    "kept depth, kept depth, kept",
    (Loop("kept"), Loop("kept depth", "reduce")),
    bool,
    bool,
)
_PRODUCT = _routine(
    "product", [_READ, _READ, _WRITE], "batch rows depth, batch columns depth, batch rows columns",
    (), bool, bool, int, int, bool, bool,
)  # fmt: skip
_RANK = _routine(
    "rank_runs", [_READ, _WRITE], "lines along, lines slots", _over_lines("along"), bool, int, int
)
_MERGE = _routine(
    "merge_runs", [_READ, _READ, _WRITE], "lines along, lines slots, lines slots",
    _over_lines("held"), bool, int, int, int,
)  # fmt: skip
_PICK = _routine(
    "pick_sorted", [_READ, _READ, _WRITE, _WRITE], "lines along, lines slots, lines to, lines to",
    _over_lines("to"),
)  # fmt: skip
_SEARCH = _routine("search", [_READ, _READ, _WRITE], "all along, all, all", ALL, bool)
_REPORT = _routine("report", [_READ, _WRITE, _WRITE], ",,all", ALL, int)


def _axes(views: Sequence[View]) -> list[str]:
    return list(dict.fromkeys(axis for view in views for axis in view.strides))


def _only(view: View, axes: str) -> View:
    return replace(view, strides={axis: view.strides[axis] for axis in axes.split()})


def contract(launches: Launches, step: Contract, space: Space, named: Mapping[str, View]) -> None:
    views = [space.at_corner(named[name]) for name in (step.left, step.right, step.result)]
    if not views[2].array:
        return
    groups: dict[str, list[Dim]] = {"batch": [], "rows": [], "columns": [], "depth": []}
    for dim in space.dims(_axes(views[::-1]), views):
        in_left, in_right, in_result = map(bool, dim.strides)
        kept = "batch" if in_left == in_right else "rows" if in_left else "columns"
        groups[kept if in_result else "depth"].append(dim)
    own, (left, right, result) = regrouped(views, groups)
    batch, rows, columns, depth = (own.count([axis]) for axis in groups)
    if min(rows, columns) < _SLICE or not batch:
        kept_dims = [*groups["batch"], *groups["rows"], *groups["columns"]]
        kept_dims.sort(key=lambda dim: -dim.strides[2])
        own, (left, right, result) = regrouped(views, {"kept": kept_dims, "depth": groups["depth"]})
        launches.run(_DOT, own, [left, right, _only(result, "kept")], step.marked)
        return
    tiles = batch * math.ceil(rows / _TILE) * math.ceil(columns / _TILE)
    wanted = max(min(BUSY_BLOCKS // tiles, depth // _LEAST_SHARE), 1)
    share = max(math.ceil(depth / wanted / 256), 1) * 256
    parts, result = max(math.ceil(depth / share), 1), _only(result, "batch rows columns")
    sums = launches.partials("partial products", result, own, parts) if parts > 1 else result
    along_depth = [abs(each.strides["depth"][-1]) == 1 for each in (left, right)]
    launches.add(
        KernelSchedule(_PRODUCT, 256, tiles * parts, parts, ()),
        own,
        [left, right, sums],
        [*step.marked, share, parts, *along_depth],
        shared_bytes=2 * _SLICE * (_TILE + 1) * launches.precision.real.itemsize,
    )
    if parts > 1:
        launches.fold("sum", sums, result, own, parts)


def sort(launches: Launches, step: Sort, space: Space, named: Mapping[str, View]) -> None:
    terms = named[step.terms]
    values = named[step.values] if step.values else replace(terms, array=None, strides={})
    places = named[step.positions] if step.positions else View(None, int, WORD)
    views = [space.at_corner(each) for each in (terms, values, places)]
    across = [axis for axis in _axes(views) if axis not in (step.along, step.to)]
    axes = {"lines": across, "along": [step.along], "to": [step.to]}
    own, (terms, values, places) = regrouped(
        views, {n: space.dims(a, views) for n, a in axes.items()}
    )
    length, wanted = own.count(["along"]), own.count(["to"])
    if not own.count(["lines", "to"]):
        return
    widths = [_FIRST_RUN << level for level in range(((length - 1) // _FIRST_RUN).bit_length() + 1)]
    held = [math.ceil(length / width) * min(width, wanted) for width in widths]
    own = Space({**own.extents, "slots": (max(held),)})
    order, spare = (
        launches.reserve(own.dense(f"order {n}", int, WORD, ["lines", "slots"])) for n in range(2)
    )
    terms = _only(terms, "lines along")
    launches.run(_RANK, own, [terms, order], [step.descending, _FIRST_RUN, min(_FIRST_RUN, wanted)])
    for width, count in zip(widths[:-1], held, strict=False):
        scalars = [step.descending, width, min(width, wanted), min(2 * width, wanted)]
        launches.run(
            _MERGE, Space({**own.extents, "held": (count,)}), [terms, order, spare], scalars
        )
        order, spare = spare, order
    launches.run(_PICK, own, [terms, order, _only(values, "lines to"), _only(places, "lines to")])


def search(launches: Launches, step: Search, space: Space, named: Mapping[str, View]) -> None:
    edges, *others = (space.at_corner(named[n]) for n in (step.edges, step.values, step.result))
    # The values may vary along the axis of the edges too.
    apart = replace(edges, strides={a: s for a, s in edges.strides.items() if a != step.along})
    along = [Dim(size, (step, 0, 0)) for size, (step,) in space.dims([step.along], [edges])]
    groups = {"all": space.dims(others[1].strides, [apart, *others]), "along": along}
    own, views = regrouped([edges, *others], groups)
    launches.run(_SEARCH, own, views, [step.right])


def report(launches: Launches, code: int, found: View, result: View) -> None:
    row, views = Space({"all": (result.size,)}), [found, View(FAILURE, int, WORD), flat(result)]
    schedule = launches.schedule(_REPORT, row, views)
    # It seldom has anything to do, so it is to start and end quickly.
    (loop,), blocks = schedule.loops, min(schedule.blocks, 8)
    loop = loop._replace(share=math.ceil(result.size / blocks), blocks=blocks)
    launches.add(replace(schedule, blocks=blocks, loops=(loop,)), row, views, [code])
