"""A backward pass gives the gradient of the call that was made, or raises."""

import itertools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_allclose, assert_array_equal

import generated as ops
from opgen.runtime.backends import cpu
from opgen.runtime.calls.holding import Hold
from opgen.runtime.cpu.checksums import checksum_of

LARGE = 2**15
CHANGED = "multiply: y has changed since the forward call"
ONES = np.ones(LARGE, "float32")
FIRSTS = np.tile(np.float32([1, 0]), (LARGE // 2, 1))


def normal(size=LARGE, seed=0):
    return np.random.default_rng(seed).standard_normal(size, "float32")


def pullback_of(y):
    """Its gradient for x is y."""
    pullback = ops.vjp(ops.multiply, np.ones(y.shape, "float32"), y)[1]
    return lambda: pullback(np.ones(y.shape, "float32")).x_grad


@pytest.fixture(params=["first", "repeated"])
def path(request):
    """Runs a scenario on the first `vjp` of its kind, or also on two more."""
    for function in (ops.multiply, ops.softmax):
        function._operator.cache.clear()
    return range(1 if request.param == "first" else 3)


def test_attrs_keep_their_values():
    slope, axes, x = np.array(0.1), [0], np.ones((2, 2), "float32")
    leaky = ops.vjp(ops.leaky_relu, [-1], negative_slope=slope)[1]
    total = ops.vjp(ops.reduce_sum, x, axis=axes)[1]
    slope *= 5
    axes[0] = 1
    assert_allclose(leaky([1]).x_grad, [0.1])
    assert_array_equal(total(np.float32([1, 2])).x_grad, [[1, 2], [1, 2]])

    def function(x):
        y = ops.leaky_relu(x, negative_slope=slope)
        slope[...] = 7
        return y

    assert ops.grad(function)(-1.0) == 0.5


def test_small_inputs_and_results_may_change(path):
    for _ in path:
        x = np.zeros((2, 2), "float32")
        y, pullback = ops.vjp(ops.softmax, x)
        for _ in range(2):
            y *= 3
            x += 1
            assert_array_equal(pullback(FIRSTS[:2]).x_grad, FIRSTS[:2] / 2 - 0.25)


def test_large_inputs_and_results_are_locked_until_the_first_call(path):
    for _ in path:
        x = np.zeros_like(FIRSTS)
        y, pullback = ops.vjp(ops.softmax, x)
        for held in (x, y, y[:], y.base):
            with pytest.raises(ValueError, match="read-only"):
                held *= 3
        with pytest.raises(ValueError, match="a backward pass has yet to read it"):
            ops.softmax(FIRSTS, out=y)
        assert_array_equal(pullback(FIRSTS).x_grad, FIRSTS / 2 - 0.25)
        y *= 3
        assert_array_equal(pullback(FIRSTS).x_grad, FIRSTS / 2 - 0.25)
        ops.softmax(FIRSTS, out=y)
        x[12345] = 1
        with pytest.raises(ValueError, match="softmax: x has changed since the forward call"):
            pullback(FIRSTS)


def test_a_dropped_pullback_unlocks_and_an_unread_array_is_never_locked():
    x = normal()
    y, pullback = ops.vjp(ops.sigmoid, x)
    del pullback
    total, _alive = ops.vjp(ops.add, x, y)
    assert all(each.flags.writeable for each in (x, y, total))


def test_large_arrays_are_not_copied():
    x = normal(2**18)
    for each in (x, x[::2], x):
        ops.vjp(ops.multiply, each, each)
        tracemalloc.start()
        out, _ = ops.vjp(ops.multiply, each, each)
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert held < 1.2 * out.nbytes


@pytest.mark.parametrize("order", list(itertools.permutations(range(2))))
def test_pullbacks_share_an_array(order):
    y = normal()
    pullbacks = [pullback_of(y), pullback_of(y)]
    for number in order:
        assert_array_equal(pullbacks[number](), y)
    y += 1


def test_an_array_stays_guarded_when_another_hold_lets_go():
    y, other = normal(), Hold(cpu())  # of another copy of the runtime
    other.keep(y, "y")
    pullback = pullback_of(y)
    other.release()
    y[1] = 0
    with pytest.raises(ValueError, match=CHANGED):
        pullback()


def test_threads_share_an_array():
    y = normal()
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda _: pullback_of(y)(), range(200)):
            assert_array_equal(found, y)
        shared = pullback_of(y)
        for found in pool.map(lambda _: shared(), range(20)):
            assert_array_equal(found, y)
    assert y.flags.writeable


def read_only(memory):
    view = memory[:]
    view.flags.writeable = False
    return view


@pytest.mark.parametrize(
    "expose",
    [
        lambda memory: memory[:LARGE],
        lambda memory: memory[::-2][::-1],
        lambda memory: memory[...],
        read_only,
        torch.from_numpy,
    ],
    ids=["slice", "strided", "whole", "read-only", "tensor"],
)
def test_memory_that_cannot_be_locked_is_checked(expose):
    memory = normal(2 * LARGE)
    y = expose(memory)
    was_writable = np.asarray(y).flags.writeable
    intact, spoiled = pullback_of(y), pullback_of(y)
    assert_array_equal(intact(), y)
    assert np.asarray(y).flags.writeable == was_writable
    memory[1001] += 1
    for pullback in (intact, spoiled, spoiled):
        with pytest.raises(ValueError, match=CHANGED):
            pullback()


def test_a_memory_map_is_checked(tmp_path):
    writer = np.memmap(tmp_path / "y", "float32", "w+", shape=LARGE)
    pullback = pullback_of(np.memmap(tmp_path / "y", "float32", "r"))
    writer[77] = 1
    with pytest.raises(ValueError, match=CHANGED):
        pullback()


def test_other_parts_of_a_base_may_be_filled():
    states = np.ones((2, LARGE), "float32")
    pullback = pullback_of(states[0])
    states[1] = 2
    assert_array_equal(pullback(), 1)


def test_ways_around_a_lock_are_noticed():
    y = normal()
    older = y[:]
    pullback = pullback_of(y)
    older *= 2
    with pytest.raises(ValueError, match=CHANGED):
        pullback()
    y = normal()
    pullback = pullback_of(y)
    y.flags.writeable = True
    with pytest.raises(ValueError, match="y was made writable"):
        pullback()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "bool"])
@pytest.mark.parametrize("size", [LARGE + 3, 2**19 + 1])
def test_a_checksum_notices_signs_order_and_single_elements(dtype, size):
    x = normal(size) > 0 if dtype == "bool" else normal(size).astype(dtype)
    variants = [x, ~x if dtype == "bool" else -x, x[::-1], np.sort(x)]
    variants += [np.roll(x, shift) for shift in (1, 2, 64, 128, 256)]
    for place in (0, size // 2, size - 1):
        variants.append(x.copy())
        variants[-1][place] = not x[place]
    assert len({checksum_of(each.copy()) for each in variants}) == len(variants)
    assert checksum_of(x) == checksum_of(x.copy())


def test_lod_tensors_and_lists_beside_them():
    data, offsets, factors = np.float32([1, 2, 3]), [[0, 1, 3]], [4.0, 5.0, 6.0]
    packed = ops.LoDTensor(data, offsets)
    pullback = ops.vjp(ops.multiply, packed, factors)[1]
    program = ops.trace(lambda x: x * packed, (3,))
    data *= 2
    offsets[0][1], factors[0] = 2, 0.0
    x_grad, y_grad = pullback(ONES[:3])
    assert_array_equal([x_grad, y_grad], [[4, 5, 6], [1, 2, 3]])
    assert_array_equal(program(ONES[:3]), [1, 2, 3])
    assert x_grad.lod == program(ONES[:3]).lod == [[0, 1, 3]]
    large = ops.LoDTensor(normal(), [[0, LARGE]])
    pullback = pullback_of(large)
    assert not large.data.flags.writeable
    assert pullback().lod == large.lod
    assert large.data.flags.writeable


def refilling(buffer, combine):
    def function(w):
        total = 0.0
        for value in (1, 2):
            buffer[...] = value
            total = total + ops.reduce_sum(combine(w, buffer))
        return total

    return function


@pytest.mark.parametrize("multiply", [ops.multiply, lambda w, buffer: buffer * w])
def test_a_buffer_refilled_inside_grad(multiply):
    small, large, w = np.empty(1, "float32"), np.empty(LARGE, "float32"), ONES.copy()
    function = refilling(small, multiply)
    assert ops.grad(function)(w[:1]) == 3
    assert ops.trace(function, (1,)).with_backward()(w[:1])[1] == 3
    for buffer, cause in [(large, "read-only"), (large[...], "has changed since")]:
        with pytest.raises(ValueError, match=cause) as caught:
            ops.grad(refilling(buffer, multiply))(w)
        assert caught.traceback and large.flags.writeable and w.flags.writeable
    assert_array_equal(ops.grad(refilling(large, lambda w, buffer: w + buffer))(w), 2)


def test_an_argument_changed_inside_grad():
    def squared(x):
        y = ops.reduce_sum(x[1:] * x[1:])
        w[...] = 0
        return y, x[1:]

    w = np.float32([1, 2])
    assert_array_equal(ops.grad(squared, has_aux=True)(w)[0], [0, 4])
    w = normal()
    with pytest.raises(ValueError, match="read-only"):
        ops.grad(squared, has_aux=True)(w)
    assert ops.grad(lambda x: (x[0], x[1:]), has_aux=True)(w)[1].flags.writeable


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32])
@pytest.mark.parametrize("uses", [12, 3000])
def test_the_gradient_of_a_value_with_many_uses_is_rounded_once(dtype, uses):
    factor, w = np.array(0.1, dtype), np.ones((), dtype)

    def function(w):
        return sum(w * factor for _ in range(uses))

    expected = np.array(uses * float(factor)).astype(dtype)
    for found in (ops.grad(function)(w), ops.trace(function, ()).with_backward()(w)[1]):
        assert found.dtype == dtype
        assert_allclose(float(found), float(expected), rtol=2e-7)


def test_arithmetic_in_half_precision_does_not_overflow_between_steps():
    half = np.float16
    assert ops.value_and_grad(lambda x: x / 65536.0)(half(32768)) == (0.5, 2**-16)
    assert ops.grad(lambda x: x * 6e4 + (x * 6e4 - x * 6e4))(half(0.5)) == half(6e4)
    assert ops.grad(lambda x: x * -6e4 + x * 6e4 + x * 6e4)(half(0.5)) == half(6e4)
    assert ops.grad(lambda x: x**-1 / 1024)(half(2**-10)) == -1024
    assert ops.grad(lambda y: half(2**-10) / y * 256)(half(2**-8)) == -16384


@pytest.mark.parametrize("strides", [(0, 4), (4, 4), (8, 4), (12, 2), (-4, 4)])
def test_a_destination_that_overlaps_itself_is_refused(strides):
    x, memory = normal((3, 3)), np.zeros(40, "float32")
    for _ in range(2):
        ops.sigmoid(x, out=np.empty_like(x))
        with pytest.raises(ValueError, match="make them overlap"):
            ops.sigmoid(x, out=as_strided(memory[20:], x.shape, strides))
    assert not memory.any()
    interleaved = as_strided(memory, x.shape, (8, 12))
    assert_array_equal(ops.sigmoid(x, out=interleaved), ops.sigmoid(x))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_a_destination_in_the_other_byte_order(dtype):
    x = normal(9).astype(dtype)
    for _ in range(3):
        expected = ops.sigmoid(x, out=np.empty_like(x))
        out = ops.sigmoid(x, out=np.empty(9, x.dtype.newbyteorder()))
        assert out.tobytes() == expected.view(f"u{x.itemsize}").byteswap().tobytes()


def test_a_pullback_that_its_function_calls_once_can_be_called_again():
    def step(x):
        _, pullback = ops.vjp(ops.multiply, ONES, x)
        return pullback(ONES).x_grad, locals()

    x = normal()
    for _ in range(2):
        found, variables = step(x)
        assert_array_equal(found, x)
        assert_array_equal(variables["pullback"](ONES).x_grad, x)
        x[5] += 1
        with pytest.raises(ValueError, match=CHANGED):
            variables["pullback"](ONES)


@pytest.mark.parametrize("make", [normal, lambda: ops.relu(normal())], ids=["owner", "result"])
def test_only_an_array_that_others_can_reach_gets_a_checksum(make, monkeypatch):
    summed = []
    monkeypatch.setattr("generated._runtime.cpu.backend.checksum_of", summed.append)
    y = make()
    private, reachable = ops.vjp(ops.leaky_relu, make())[1], ops.vjp(ops.leaky_relu, y)[1]
    assert_array_equal(private(ONES), reachable(ONES))
    assert [np.shares_memory(each, y) for each in summed] == [True]
    assert_array_equal(private(ONES), reachable(ONES))


def test_an_older_view_still_reaches_a_dropped_array():
    y = normal()
    view, pullback = y[5:], ops.vjp(ops.multiply, ONES, y)[1]
    del y
    pullback(ONES)
    view[0] += 1
    with pytest.raises(ValueError, match=CHANGED):
        pullback(ONES)
