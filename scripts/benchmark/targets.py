"""The project's speed targets, held against the measurements."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from .results import BOTH, FORWARD, Results, Row, duration


@dataclass(frozen=True)
class Verdict:
    what: str
    target: str
    measured: str = "not measured"
    met: bool | None = None


def times(ratio: float) -> str:
    return f"{ratio:.2f}×"


def percent(ratio: float) -> str:
    return f"{ratio:.0%}"


def memory_excess(row: Row) -> float:
    return row.values["peak bytes"] / row.values["output bytes"] - 1


def memory_allowance(row: Row) -> float:
    """The share that a call takes of twice its arrays plus 16 MiB."""
    return row.values["peak bytes"] / (2 * row.values["array bytes"] + 2**24)


def mean_speedup(rows: Sequence[Row]) -> float:
    return statistics.geometric_mean(row.speedup for row in rows)


def _mean(what: str, rows: Sequence[Row], least: float) -> Verdict:
    what, target = f"{what}, geometric mean", f"≥ {times(least)}"
    if not rows:
        return Verdict(what, target)
    mean = mean_speedup(rows)
    return Verdict(what, target, f"{times(mean)} over {len(rows)} rows", mean >= least)


def _each(
    what: str,
    rows: Sequence[Row],
    bound: float,
    figure: Callable[[Row], float] = lambda row: row.speedup,
    show: Callable[[float], str] = times,
    at_most: bool = False,
) -> Verdict:
    """A target that every row must meet."""
    target = f"{'≤' if at_most else '≥'} {show(bound)}"
    if not rows:
        return Verdict(what, target)
    figures = [figure(row) for row in rows]
    misses = sum(each > bound if at_most else each < bound for each in figures)
    measured = f"{show(min(figures))} to {show(max(figures))}"
    if misses:
        measured += f"; {misses} of {len(rows)} rows miss"
    return Verdict(what, target, measured, not misses)


def gallery_verdicts(results: Results) -> Iterator[Verdict]:
    rows = results.section("gallery")
    forward = {(row.name, row.threads): row for row in rows if row.mode == FORWARD}
    both = [row for row in rows if row.mode == BOTH and (row.name, row.threads) in forward]

    def slowdown(row: Row) -> float:
        return row.values["opgen"] / forward[row.name, row.threads].values["opgen"]

    yield _mean("All rows", rows, 3)
    yield _each("Each row", rows, 0.8)
    yield _each("With backward, against the forward pass alone", both, 5, slowdown, at_most=True)
    yield _each(
        "Peak memory with backward, of twice the call's arrays plus 16 MiB",
        results.section("gallery-memory"),
        1,
        memory_allowance,
        percent,
        at_most=True,
    )
    in_place = results.section("in-place")
    yield _each("`out=` as an input of a map, against separate buffers", in_place, 1)
    chains = [row for row in rows if row.operator in ("fused_block", "gated_block")]
    yield _each("Chains of stock operators in one declaration", chains, 1.5)
    permuted = results.section("layouts")
    yield _each("A permuted input to a map in PyTorch, against a contiguous one", permuted, 0.9)
    cold = results.section("gallery-startup")
    what = "New process to first gradient, with an empty cache"
    yield _each(what, cold, 10, _value("cold"), duration, at_most=True)


def library_verdicts(results: Results) -> Iterator[Verdict]:
    section = results.section
    plain = [row for row in section("library") if not row.blas]
    yield _mean("Rows not bound by BLAS", plain, 2)
    yield _each("Each such row", plain, 0.95)
    founding = ("rrelu", "mish", "elementwise_mul", "fc", "smooth_l1_loss")
    rows = [row for row in section("library") if row.operator in founding]
    yield _mean(", ".join(founding), rows, 1.5)
    yield _each("Each of their rows", rows, 0.8)
    for operator, least in [
        ("mish", 2.5),
        ("rrelu", 10),
        ("linear_scan", 2.5),
        ("soft_dtw", 3),
        ("fc", 0.95),
        ("matmul", 0.95),
        ("conv2d", 0.95),
        ("attention", 0.8),
    ]:
        rows = [row for row in section("library") if row.operator == operator]
        yield _each(operator, rows, least)
    yield _mean("float64", section("float64"), 1.2)
    yield _mean("Awkward shapes", section("awkward"), 1.2)
    yield _each("Bandwidth, of a plain copy's", section("bandwidth"), 0.8, show=percent)
    yield _each("Two threads against one", section("scaling"), 1.7)
    calls = [row for row in section("overhead") if row.mode == FORWARD]
    yield _each("A call on 16 elements, against PyTorch", calls, 1)
    yield _each(
        "Peak memory beyond the outputs", section("memory"), 0.1, memory_excess, percent, True
    )
    for what, name, value, most in [
        ("New process to first result, cached", "startup", "cached", 1.5),
        ("New process to first result, cold", "startup", "cold", 5),
        ("`opgen build` after one edit", "rebuild", "build", 3),
    ]:
        yield _each(what, section(name), most, _value(value), duration, at_most=True)
    yield _each("The PyTorch binding, against PyTorch", section("torch-binding"), 1)


def _value(name: str) -> Callable[[Row], float]:
    return lambda row: row.values[name]
