"""The range and the resolution of random draws."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import opgen as og
from opgen.runtime.spec import scalars

SEED = 7
# Where that seed's draws are least and greatest: all their leading 31 bits are 0, or 1.
EXTREMES = 760314449, 1161902055


@og.define
def draws(op):
    x = op.input("x", "n")
    draw = op.uniform(like=x)
    op.output("draw", draw, "n")
    op.output("ranged", op.attr("start", 0.0) + op.attr("width", 1.0) * draw, "n")
    op.output("pick", og.cast(draw * op.attr("count", 3), int), "n")


@pytest.fixture(scope="module")
def drawn():
    run = og.compile([draws]).draws._operator.run

    def drawn(dtype, size=64, offset=0, start=0.0, width=1.0, count=3):
        return run([np.zeros(size, dtype)], [start, width, count], key=SEED, offset=offset)

    return drawn


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_extreme_draws_stay_inside_their_range(drawn, dtype):
    assert_allclose(scalars.uniform(SEED, 0, EXTREMES), [0, 1], 0, 2**-31)
    lowest, highest = EXTREMES
    assert 0 < drawn(dtype, offset=lowest)["draw"][0] < 1e-7
    assert 1 - 1e-7 < drawn(dtype, offset=highest)["draw"][0] < 1
    for count in (1, 3, 1000, 2**23 + 1, 2**24 - 1, 2**24):
        assert drawn(dtype, offset=highest, count=count)["pick"][0] == count - 1
    for start, end in [(0, 7), (1, 2), (-1, 1), (0.125, 1 / 3), (-5, -4), (1000, 1001), (2, 1)]:
        value = drawn(dtype, offset=highest, start=float(start), width=end - start + 0.0)["ranged"]
        assert 0 < (dtype(end) - value[0]) / (end - start) < 1e-3


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("offset", EXTREMES)
def test_a_draw_in_half_precision_is_not_rounded_to_an_end(drawn, dtype, offset):
    values = drawn(dtype, 2**14, offset)["draw"].astype(float)
    assert 0 < values.min() < values.max() < 1
    assert_allclose(values, scalars.uniform(SEED, 0, offset + np.arange(2**14)), 2**-8, 2**-24)


def test_draws_fill_the_resolution_of_their_type(drawn):
    single, double = (drawn(dtype, 2**16)["draw"] for dtype in (np.float32, np.float64))
    assert_array_equal(double, scalars.uniform(SEED, 0, np.arange(2**16)))
    assert_allclose(single, double, 2**-22, 2**-31)
    for values, bits in [(single, 8), (single, 22), (double, 26), (double, 38), (double, 52)]:
        digits = (values.astype(float) * 2**bits).astype(int) % 64
        assert stats.chisquare(np.bincount(digits)).pvalue > 1e-3
    assert stats.chisquare(np.bincount((double * 3 * 2**22).astype(int) % 3)).pvalue > 1e-3
