"""The range and the resolution of random draws."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import opgen as og
from opgen.ir.independence import independence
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


@og.define
def noise(op):
    x, high = op.input("x", "n"), op.input("high", "#n", dtype=int)
    op.output("first", x * op.normal(like=x), "n")
    op.output("second", op.normal(like=x), "n")
    op.output("pick", op.integers(high, like=x), "n")
    op.output("die", op.integers(6, like=x), "n")


@pytest.fixture(scope="module")
def noisy():
    return og.compile([noise])


def noise_of(package, dtype=np.float32, high=10, size=2**16, offset=0):
    inputs = [np.ones(size, dtype), np.array(high, ndmin=1)]
    return package.noise._operator.run(inputs, [], key=SEED, offset=offset)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_normal_draws_are_normal_and_independent(noisy, dtype):
    found = noise_of(noisy, dtype)
    a, b = found["first"], found["second"]
    for values in (a, b, (a + b) / 2**0.5, (a[::2] - a[1::2]) / 2**0.5):
        assert stats.kstest(values, "norm").pvalue > 1e-3
    assert stats.pearsonr(a * a, b * b).pvalue > 1e-3
    table = stats.contingency.crosstab(found["pick"], found["die"]).count
    assert table.shape == (10, 6)
    assert stats.chisquare(table.ravel()).pvalue > 1e-3


def test_normal_draws_are_finite_and_have_their_tails_in_float32(noisy):
    assert all(np.isfinite(noise_of(noisy, offset=n)["first"]).all() for n in EXTREMES)
    blocks = (noise_of(noisy, size=2**20, offset=n << 20)["first"] for n in range(32))
    far = np.concatenate([each[abs(each) > 4] for each in blocks])
    assert far.min() < -5 < 5 < far.max()
    assert stats.binomtest(far.size, 2**25, 2 * stats.norm.sf(4)).pvalue > 1e-3


@pytest.mark.parametrize("high", [48, 3 * 2**24, 3 * 2**32, 2**62, 2**66 // 10, 2**63 - 1])
def test_integers_are_even_in_their_first_and_last_digits(noisy, high):
    picks = noise_of(noisy, high=high)["pick"]
    assert_array_equal(picks, noise_of(noisy, np.float64, high)["pick"])
    assert_array_equal(picks, scalars.integers(SEED, 4, np.arange(2**16), high))
    assert 0 <= picks.min() < picks.max() < high
    for digits in (
        picks // (high // 16),
        picks % 16,
        picks % 3,
        picks[::2] % 4 * 4 + picks[1::2] % 4,
    ):
        assert stats.chisquare(np.bincount(digits)).pvalue > 1e-4


def test_each_element_has_its_own_high_and_an_empty_range_gives_zero(noisy):
    high = np.array([-(2**63), -1, 0, 1, 2, 1000])
    picks = noise_of(noisy, high=np.tile(high, 2**14), size=6 * 2**14)["pick"].reshape(-1, 6)
    assert_array_equal([picks.min(0), picks.max(0)], [[0] * 6, [0, 0, 0, 0, 1, 999]])


def test_a_block_draws_what_the_whole_does_and_a_pullback_replays_it(noisy):
    whole, block = noise_of(noisy, offset=2**32 - 50), noise_of(noisy, size=99, offset=2**32 - 43)
    for name, values in block.items():
        assert_array_equal(values, whole[name][7:106])
    x = np.ones(100, np.float32)
    result, pullback = noisy.vjp(noisy.noise, x, np.array([3]))
    assert_array_equal(pullback(x, x).x_grad, result.first)


def test_a_call_is_cut_only_along_axes_that_high_does_not_read_whole():
    @og.define
    def resample(op):
        x, counts = op.input("x", "n k"), op.input("counts", "k", dtype=int)
        pick = op.integers(og.sum(counts, "k"), like=x)
        op.output("out", x * op.normal(like=x) + pick, "n k")

    assert list(independence(resample._operator()).summed) == ["n"]
