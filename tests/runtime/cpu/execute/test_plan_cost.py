"""Plans cost memory and time in proportion to the formula, and impossible sizes are refused."""

import tracemalloc

import numpy as np
import pytest

import generated as ops


def traced(call):
    """The bytes that a call leaves behind, and the most that it held."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


def test_a_plan_does_not_grow_with_the_image():
    x, w = np.zeros((1, 32, 700, 1024), "f4"), np.zeros((16, 32, 3, 3), "f4")
    ops.conv2d(x[:, :, :600].copy(), w)
    left, _ = traced(lambda: ops.conv2d(x, w))
    assert left < 200_000


@pytest.mark.parametrize(
    ("padding", "error", "size"),
    [
        (10**6, MemoryError, 2_000_006),
        (2**60, MemoryError, 2**61 + 6),
        (2**62, ValueError, 2**63 + 6),
    ],
)
def test_an_impossible_size_is_named(padding, error, size):
    with pytest.raises(error, match=f"conv2d: .*{size}"):
        ops.conv2d(np.ones((1, 1, 8, 8), "f4"), np.ones((1, 1, 3, 3), "f4"), padding=padding)


@pytest.mark.parametrize("axis", [1, 0])
def test_half_precision_holds_no_copy_in_float32(axis):
    x = np.zeros((8192, 1024), np.float16)
    ops.softmax(x, axis=axis)
    assert traced(lambda: ops.softmax(x, axis=axis))[1] < (1.1 if axis else 1.3) * x.nbytes


def test_integers_that_float64_would_round_are_refused():
    times = 1_700_000_000_000_000_000 + np.arange(3)
    with pytest.raises(ValueError, match="argmax: x holds 1700000000000000001"):
        ops.argmax(times)
    assert ops.argmax(np.array([2**60, 2**62, 5])) == 1
