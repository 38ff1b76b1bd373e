"""Maps that broadcast over short rows, which run as one long row."""

import numpy as np
import pytest
from guard_pages import between_guard_pages
from numpy.testing import assert_allclose, assert_array_equal

import generated as ops
import opgen as og


@og.define
def two_results(op):
    x, gain, shift, limit = (op.input(name) for name in ("x", "gain", "shift", "limit"))
    op.output("out", og.minimum(x * gain + shift, limit))
    op.output("is_over", x > shift)


@og.define
def scale_rows(op):
    x, gain = op.input("x", "n k"), op.input("gain", "n")
    op.output("out", x * (gain + 1), "n k")


@og.define
def scale_both_ways(op):
    x, rows, columns = op.input("x", "n k"), op.input("rows", "n"), op.input("columns", "k")
    op.output("out", x * rows * columns, "n k")


@og.define
def ramp_rows(op):
    x, slope = op.input("x", "n k"), op.input("slope", "k")
    op.output("out", x + slope * op.axis("n"), "n k")


@pytest.fixture(scope="module")
def own():
    return og.compile([two_results, scale_rows, scale_both_ways, ramp_rows])


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("columns", [2, 3, 7, 19, 31, 49, 509])
def test_nothing_outside_the_arrays_is_touched(columns, dtype):
    for rows, at_end in [(400_009 // columns, True), (400_009 // columns + 1, False)]:
        x = between_guard_pages(normal(rows, columns, dtype=dtype), at_end)
        for shape in (columns,), (rows, 1):
            y = between_guard_pages(normal(*shape, seed=1, dtype=dtype), at_end)
            out = between_guard_pages(np.zeros_like(x), at_end)
            assert_array_equal(ops.subtract(y, x, out=out), y - x)


@pytest.mark.parametrize("threads", [1, 3])
def test_batches_of_rows_in_place(any_threads, threads):
    ops.set_num_threads(threads)
    batch = 151
    for shape in (401, 1), (5,), (batch, 1, 5), (batch, 401, 1):
        x, y = normal(batch, 401, 5), normal(*shape, seed=1)
        expected = x * y
        assert_array_equal(ops.multiply(x, y, out=x), expected)


def test_a_channel_axis_of_its_own():
    x, slope = normal(100_003, 3), normal(3, seed=1)
    assert_array_equal(ops.prelu(x, slope), np.where(x > 0, x, x * slope))


def test_views_and_other_types_are_left_as_they_lie():
    x, y = normal(100_003, 6), normal(100_003, 2, seed=1)
    assert_array_equal(ops.add(x, y[:, :1]), x + y[:, :1])
    assert_array_equal(ops.add(x[:, :5], x[0, :5]), x[:, :5] + x[0, :5])
    assert_array_equal(ops.add(x, x[0, ::-1]), x + x[0, ::-1])
    half = x[0].astype(np.float16)
    assert_array_equal(ops.add(x, half), x + half)


def test_a_row_a_column_and_a_scalar_at_once(own):
    x, gain, shift = normal(60_001, 5), normal(60_001, 1, seed=1), normal(5, seed=2)
    out, is_over = own.two_results(x, gain, shift, 0.5)
    assert_allclose(out, np.minimum(x * gain + shift, 0.5), atol=1e-6)
    assert_array_equal(is_over, x > shift)


def test_rows_and_columns_on_axes_of_their_own(own):
    x, rows, columns = normal(60_001, 5), normal(60_001, seed=1), normal(5, seed=2)
    assert_array_equal(own.scale_rows(x, rows), x * (rows[:, None] + 1))
    assert_array_equal(own.scale_both_ways(x, rows, columns), x * rows[:, None] * columns)
    positions = np.arange(len(x), dtype=np.float32)[:, None]
    assert_allclose(own.ramp_rows(x, columns), x + columns * positions, 1e-6, 1e-6)
