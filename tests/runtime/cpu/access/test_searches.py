"""The place of the first max or min, which kernels find in one pass."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import generated as ops
import opgen as og

SHAPES = [(1, 1), (5, 33), (3, 257), (300, 7), (2000, 70), (70, 3, 41)]
VALUES = [-np.inf, np.inf, np.nan, -0.0, 0.0, 1.0, -1.0]


@og.define
def nearest(op):
    x, centres = op.input("x", "n"), op.input("centres", "k")
    op.output("distance", 2 * og.min(abs(x - centres), "k"), "n")
    op.output("place", og.argmax(-abs(x - centres), "k"), "n")


@og.define
def brightest(op):
    x, w = op.input("x", "n *k"), op.input("w", "*#k")
    op.output("out", og.argmax(x * w, "k"), "n")


@pytest.fixture(scope="module")
def own():
    return og.compile([nearest, brightest])


@settings(max_examples=60)
@given(
    st.sampled_from(SHAPES),
    st.lists(st.sampled_from(VALUES), min_size=1, max_size=3),
    st.sampled_from([0.01, 0.3, 1]),
    st.integers(0, 1),
    st.sampled_from(["float32", "float64"]),
)
def test_ties_nans_and_infinities_against_numpy(shape, values, share, axis, dtype):
    rng = np.random.default_rng(0)
    x = np.where(rng.random(shape) < share, rng.choice(values, shape), rng.integers(-50, 0, shape))
    assert_array_equal(ops.argmax(x.astype(dtype), axis=axis), x.argmax(axis))


@pytest.mark.parametrize("shape", [(3, 100), (3000, 5), (500, 200)])
def test_a_computed_term_and_the_gradient_of_its_minimum(own, shape):
    rng = np.random.default_rng(1)
    x, centres = (rng.integers(0, 40, size).astype("float32") for size in shape)
    centres += 0.5  # so that ties come from both sides
    found, first = own.nearest(x, centres), abs(x[:, None] - centres).argmin(1)
    assert_array_equal(found.place, first)
    assert_array_equal(found.distance, 2 * abs(x - centres[first]))
    slopes = own.nearest_grad(x, centres, np.ones_like(x)).x_grad
    assert_array_equal(slopes, 2 * np.sign(x - centres[first]))


@pytest.mark.parametrize("peak", [5.0, np.nan])
def test_a_gradient_stops_at_the_first_peak_wherever_that_is(peak):
    x = np.where(np.triu(np.ones((150, 150), bool)), np.float32(peak), np.float32(1))
    g = np.arange(1, 151, dtype=np.float32)
    assert_array_equal(ops.vjp(ops.reduce_max, x, axis=1)[1](g).x_grad, np.diag(g))


def test_an_axis_of_several_dimensions(own):
    rng = np.random.default_rng(2)
    for shape, other in [((40, 70, 3), (70, 1)), ((40, 3, 70), (1, 70)), ((40, 70, 70), (70, 1))]:
        x, w = (rng.integers(1, 9, each).astype("float32") for each in (shape, other))
        assert_array_equal(own.brightest(x, w), (x * w).reshape(40, -1).argmax(1))


def test_rows_too_long_to_count_in_32_bits_take_two_passes():
    def steps(columns):
        return len(ops.argmax._operator._plan([(8, columns)], (-1, False), ("out",)).steps)

    assert (steps(2**31 - 2), steps(2**31)) == (1, 2)
