"""Derived gradients, through compiled kernels."""

import math
import runpy
from functools import cache
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from projects import ROOT

import generated as ops
import opgen as og

NAN, INF = math.nan, math.inf
FOUNDING = [
    ("mish", [(40,)], {}),
    ("rrelu", [(40,)], {"fix_seed": True, "seed": 3}),
    ("rrelu", [(40,)], {"is_test": True}),
    ("elementwise_mul", [(2, 3, 4, 5), (3, 1)], {"axis": 1}),
    ("fc", [(2, 3, 4), (12, 5), (5,)], {"activation_type": "relu"}),
    ("fc", [(2, 3, 4), (4, 5)], {"in_num_col_dims": 2}),
    ("smooth_l1_loss", 4 * [(3, 2, 4)], {"sigma": 0.8}),
    ("smooth_l1_loss", 2 * [(3, 2, 4)], {"sigma": 0.8}),
]
each_founding = pytest.mark.parametrize(("name", "shapes", "attrs"), FOUNDING)


def f32(*values):
    return np.array(values, np.float32)


@cache
def without_declared_gradients(name):
    with mock.patch.object(og.Op, "grad"):
        declaration = runpy.run_path(ROOT / "defs" / f"{name}.py")[name]
    return og.compile([declaration])


def compiled(formula, *patterns, result=None):
    def declare(op):
        inputs = [op.input(name, pattern) for name, pattern in zip("xyz", patterns, strict=False)]
        op.output("out", formula(*inputs), result)

    return og.compile(og.define(declare, name="formula"))


def slopes(operator, *inputs, **attrs):
    out, pullback = ops.vjp(operator, *inputs, **attrs)
    return pullback(np.ones_like(out))


@each_founding
def test_derived_gradients_match_the_declared_ones(name, shapes, attrs):
    rng = np.random.default_rng(0)
    inputs = [rng.normal(0, 15 if name == "mish" else 1, shape) for shape in shapes]
    underived = getattr(without_declared_gradients(name), name)
    assert "is derived" in underived.__doc__
    out, declared = ops.vjp(getattr(ops, name), *inputs, **attrs)
    incoming = rng.normal(size=out.shape)
    derived = ops.vjp(underived, *inputs, **attrs)[1](incoming)
    for actual, expected in zip(derived, declared(incoming), strict=True):
        if expected is None:
            assert actual is None
        else:
            # Inside its shortcuts, the declared gradient of mish is about 1e-9 off.
            assert_allclose(actual, expected, 1e-8, 1e-14, strict=True)


@each_founding
def test_second_derivatives_pass_finite_differences(name, shapes, attrs):
    rng, operator = np.random.default_rng(1), getattr(ops, name)
    maker = ops.grad_op(operator)
    grad_op, names = getattr(ops, maker.type), [spec.name for spec in ops.schema(operator).inputs]
    point = {each: rng.normal(size=shape) for each, shape in zip(names, shapes, strict=False)}
    point["out_grad"] = rng.normal(size=operator(*map(point.get, names), **attrs).shape)

    def arguments(point):
        outputs = ops.forward(operator, *map(point.get, names), **attrs)._asdict()
        return map((point | outputs).get, maker.inputs)

    first, pullback = ops.vjp(grad_op, *arguments(point), **attrs)
    weights = [None if each is None else rng.normal(size=each.shape) for each in first]

    def loss(point):
        pairs = zip(grad_op(*arguments(point), **attrs), weights, strict=True)
        return sum((gradient * weight).sum() for gradient, weight in pairs if weight is not None)

    second = {n.removesuffix("_grad"): g for n, g in pullback(*weights)._asdict().items()}
    assert second.keys() & point.keys() == point.keys() - {"inside_weight", "outside_weight"}
    for each in sorted(second.keys() & point.keys()):
        step = 1e-6 * rng.normal(size=point[each].shape)
        ahead, behind = (loss(point | {each: point[each] + way * step}) for way in (1, -1))
        assert (second[each] * step).sum() == pytest.approx((ahead - behind) / 2, 1e-6, 1e-13)


def test_an_order_that_was_not_generated_raises():
    x = np.ones(3)
    first_only = og.compile(
        [og.define(lambda op: op.output("out", op.input("x") ** 3), name="cube")]
    )
    with pytest.raises(ValueError, match=r"cube_grad.*order=2"):
        ops.vjp(first_only.cube_grad, x, x)
    with pytest.raises(ValueError, match="no further than the second"):
        ops.vjp(ops.mish_grad_grad, x, x, x)


def test_a_derived_gradient_reads_an_intermediate():
    derived = without_declared_gradients("smooth_l1_loss")
    reads = derived.grad_op(derived.smooth_l1_loss).reads
    assert "diff" in reads
    assert not {"x", "y"} & set(reads)


@pytest.mark.parametrize("threshold", [20.0, 0.0])
def test_the_derived_slope_of_mish_at_its_seam_and_past_overflow(threshold):
    mish = without_declared_gradients("mish").mish
    assert_allclose(slopes(mish, f32(0, 100, 1000), threshold=threshold)[0], [0.6, 1, 1], 1e-6)


@pytest.mark.parametrize(
    ("name", "x", "slope"), [("softplus", 0, 0.5), ("mish", 0, 0.6), ("elu", 1000, 1)]
)
def test_stock_slopes_at_seams_and_past_overflow(name, x, slope):
    assert_allclose(slopes(getattr(ops, name), f32(x)).x_grad, slope, 1e-6)


@pytest.mark.parametrize(
    ("formula", "x", "expected"),
    [
        (lambda x: og.where(x > 0, og.sqrt(x), 0), [0, -1, 4], [0, 0, 0.25]),
        (lambda x: og.where(x > 0, x * og.log(x), x), [0, -1, 1], [1, 1, 1]),
        (lambda x: og.where(x > 0, og.where(x < 9, og.exp(x), 1 / x), 0), [0, 1e3], [0, -1e-6]),
        (lambda x: x**0, [0, 1], [0, 0]),
        (lambda x: abs(x) + 2 * og.relu(x), [-1, 0, 1], [-1, 0, 3]),
        (lambda x: og.clip(x, -1, 1), [-2, -1, 1, 2], [0, 1, 1, 0]),
        (lambda x: og.floor(x) + og.round(x) + og.sign(x) + og.cast(x, int), [0, 0.5], [0, 0]),
        (lambda x: x * og.stop_grad(x), [3], [3]),
    ],
    ids=["sqrt", "log", "nested", "zeroth power", "kinks", "clip", "steps", "stop_grad"],
)
def test_slopes_at_awkward_points(formula, x, expected):
    assert_allclose(slopes(compiled(formula, None), f32(*x)).x_grad, expected, 1e-6)


def test_a_power_at_base_zero():
    assert_array_equal(slopes(ops.power, f32(0, 1), f32(0, 0))[0], [0, 0])
    assert_allclose(slopes(ops.power, np.array([0.0, 2]), np.ones(2))[1], [0, 1.3862943611])


def test_the_first_maximum_wins():
    assert_array_equal(slopes(ops.reduce_max, f32([1, 5], [5, 5]))[0], [[0, 1], [0, 0]])
    for operator in (ops.maximum, ops.minimum):
        assert_array_equal(slopes(operator, f32(2, NAN, 2), f32(2, 2, NAN)), [[1, 1, 0], [0, 0, 1]])


def test_an_untaken_branch_leaks_nothing_through_a_sum():
    def guarded_norm(x):
        squares = og.sum(x * x, "k")
        return og.where(squares > 0, og.sqrt(squares), 0)

    gradient = slopes(compiled(guarded_norm, "n k", result="n"), f32([0, 0], [3, 4], [NAN, 1]))
    assert_allclose(gradient.x_grad, [[0, 0], [0.6, 0.8], [0, 0]], 1e-6)


def test_an_untaken_branch_leaks_nothing_through_a_matrix_product():
    layer = compiled(
        lambda x, w, keep: og.where(keep > 0, og.sum(x * w, "k"), 0),
        "m k",
        "k n",
        "m",
        result="m n",
    )
    gradients = slopes(layer, f32([1, 2], [NAN, INF]), f32([1, 2], [3, 4]), f32(1, 0))
    assert_array_equal(gradients.x_grad, [[3, 7], [0, 0]])
    assert_array_equal(gradients.y_grad, [[1, 1], [2, 2]])


def test_a_term_that_lacks_the_summed_axis_counts_once_for_each_position():
    total = compiled(lambda x, b: og.sum(x + b, "k"), "n k", "n", result="n")
    assert_array_equal(slopes(total, np.ones((2, 5)), np.ones(2)).y_grad, [5, 5])


def test_two_gradients_are_two_arrays():
    incoming = np.ones(3)
    x_grad, y_grad = ops.vjp(ops.add, incoming, incoming)[1](incoming)
    assert not np.shares_memory(x_grad, y_grad)
    assert not np.shares_memory(x_grad, incoming)


def test_an_output_without_a_gradient_adds_nothing():
    @og.define
    def both(op):
        x = op.input("x")
        op.output("root", og.sqrt(x))
        op.output("square", x * x)

    pullback = ops.vjp(og.compile(both), f32(0, 4))[1]
    assert_array_equal(pullback(None, f32(1, 1)).x_grad, [0, 8])
    assert_array_equal(pullback(f32(1, 1), f32(1, 1)).x_grad, [INF, 8.25])
