"""What lowering gives any target, before one has changed it."""

import opgen as og
from opgen.ir.nodes import attr, const
from opgen.lowering import loops
from opgen.lowering.loops import Accumulate, AddTo, For, If, Skippable, flatten
from opgen.lowering.lower import lower
from opgen.lowering.steps import CheckStep, NestStep, ProductStep


def lowered(body, **options):
    return lower(og.define(body)._operator(), **options)


def outline(body):
    inner = (each for each in flatten(body, into_loops=False) if isinstance(each, For))
    return [(loop.axis, loop.role, *outline(loop.body)) for loop in inner]


def of_kind(kind, nest):
    return [each for each in flatten(nest.body) if isinstance(each, kind)]


def normalise(op):
    x = op.input("x", "i k")
    peak = og.max(x, "k")
    weight = og.exp(x - peak)
    op.output("out", weight / og.sum(weight, "k"), "i k")


def test_passes_over_a_row_share_one_nest():
    (nest,) = lowered(normalise).nests
    assert outline(nest.body) == [("i", "map", ("k", "reduce"), ("k", "reduce"), ("k", "map"))]
    assert nest.outer == ("i",)
    assert {type(each).__module__ for each in flatten(nest.body)} == {loops.__name__}
    assert not any(use.fetched for use in nest.uses)


def test_split_reductions_are_shared_among_tasks_and_stored_under_readable_names():
    split = lowered(normalise, splits_reductions=True)
    assert [nest.outer for nest in split.nests] == [("i", "k")] * 3
    assert [each.name for each in split.storage] == ["peak", "sum_of_weight"]


def test_a_search_is_a_plain_reduction_of_integers():
    def place(op):
        op.output("out", og.argmax(op.input("x", "i k"), "k"), "i")

    (nest,) = lowered(place).nests
    totals = [each.accumulator for each in of_kind(Accumulate, nest)]
    assert [(t.node.combiner.name, t.dtype) for t in totals] == [("max", float), ("min", int)]


def test_flags_and_data_branch_in_different_ways():
    def choice(op):
        x = op.input("x", "i")
        rare = og.where(x < -5, og.log(og.erfc(x)), x)
        op.output("out", og.where(op.attr("flag", True), rare, x), "i")

    (nest,) = lowered(choice).nests
    (flag,), (branch,) = of_kind(If, nest), of_kind(Skippable, nest)
    assert flag.condition is attr("flag", bool)
    assert branch.mask.dtype is bool
    assert [each.function for each in branch.body] == ["erfc", "log"]


def test_serial_loops_carry_the_lag_of_each_read():
    def paths(op):
        cost, i, j = op.input("cost", "i j"), op.axis("i"), op.axis("j")

        def step(best):
            return cost + og.maximum(best.at(i=i - 1, fill=0), best.at(j=j - 2, fill=0))

        op.output("out", og.recur("i j", step), "i j")

    (nest,) = lowered(paths).nests
    assert {loop.axis: (loop.role, loop.lags) for loop in of_kind(For, nest)} == {
        "i": ("serial", (const(1), const(0))),
        "j": ("serial", (const(0), const(2))),
    }


def test_checks_products_and_scatters_are_steps():
    def pooled(op):
        x, w = op.input("x", "n d"), op.input("w", "d h")
        ids = op.input("ids", "n", dtype=int)
        op.axis("s", size=op.attr("segments", 4))
        op.output("out", og.scatter_add(og.sum(x * w, "d"), "n", s=ids), "s h")

    steps = lowered(pooled).steps
    assert [type(each) for each in steps] == [NestStep, CheckStep, ProductStep, NestStep]
    assert [each.element.tensor for each in of_kind(AddTo, steps[-1].nest)] == ["out"]
