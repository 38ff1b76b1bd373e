"""`generated.dask`: whatever the chunks, the result is that of the whole array."""

import dask
import dask.array as da
import numpy as np
import pytest
from arrays import normal64 as normal
from bound_operators import (
    assert_all_close,
    differentiable,
    in_torch,
    several,
    stock,
    user_folder,
    user_module,
)
from distributed import Client, LocalCluster

import generated
import generated.dask as ops

CHUNKINGS = [-1, (2, 4, 3), (1, -1, 2), (-1, 2, -1), ((3, 0, 2), (1, 5), (6, 1))]
MEMORY_LIMIT = 800 * 2**20


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def ours():
    return user_module("ours.dask")


def cut(array, shift=0):
    """Every long dimension in two, at a place that depends on `shift`."""
    first = [size // 2 + shift % 2 if size > 5 else size // 2 for size in array.shape]
    chunks = [(n, size - n) if n else -1 for n, size in zip(first, array.shape, strict=True)]
    return da.from_array(array, tuple(chunks))


def computed(*arrays):
    """The values, after checking that each block is what its array says it is."""
    blocks = dask.compute(*(list(array.to_delayed().flat) for array in arrays))
    for array, parts in zip(arrays, blocks, strict=True):
        for place, part in zip(np.ndindex(array.numblocks), parts, strict=True):
            shape = tuple(sizes[n] for sizes, n in zip(array.chunks, place, strict=True))
            assert (part.shape, part.dtype) == (shape, array.dtype)
    return dask.compute(*arrays)


@stock()
def test_values_and_gradients_of_chunked_inputs_match_pytorch(case):
    function = getattr(ops, case.operator)
    inputs = [cut(x, shift) for shift, x in enumerate(case.inputs)]
    results = several(function(*inputs, **case.attrs))
    if moving := differentiable(case):
        _, pullback = ops.vjp(function, *inputs, **case.attrs)
        gradients = pullback(cut(normal(*results[0].shape), 1))
        results += tuple(each for each in gradients if each is not None)
        assert len(results) > len(moving)
    assert_all_close(dask.compute(*results), in_torch(case.reference, case))


def test_independent_axes_keep_their_chunks_and_the_others_are_joined():
    x = da.from_array(normal(5, 6, 7), (2, 4, 3))
    assert ops.mish(x).chunks == x.chunks
    assert ops.softmax(x, axis=1).chunks == ((2, 2, 1), (6,), (3, 3, 1))
    assert ops.layer_norm(x, axis=1).chunks == ((2, 2, 1), (6,), (7,))
    assert ops.reduce_sum(x, axis=1).chunks == ((2, 2, 1), (3, 3, 1))


def test_joining_an_axis_does_not_make_blocks_large():
    x = da.zeros((2**16, 2**16), chunks=(2**16, 64))
    assert ops.softmax(x).chunksize == (256, 2**16)


@pytest.mark.parametrize("chunks", CHUNKINGS, ids=str)
def test_a_grad_op_sums_weight_gradients_over_chunks(chunks):
    x, w, incoming = normal(5, 6, 7), normal(7, 3), normal(5, 6, 3)
    result = ops.fc_grad(da.from_array(x, chunks), w, np.ones(3), incoming, in_num_col_dims=2)
    expected = incoming @ w.T, np.einsum("abk,abn->kn", x, incoming), incoming.sum((0, 1))
    assert_all_close(computed(*result), expected)


@pytest.mark.parametrize("chunks", CHUNKINGS, ids=str)
def test_seeded_draws_do_not_depend_on_the_chunks(ours, chunks):
    x, scale = -abs(normal(5, 6, 7)), normal(6, 7)
    blocks, numpy_ours = da.from_array(x, chunks), user_module("ours")
    fixed = ops.rrelu(blocks, fix_seed=True, seed=7), ours.jitter(blocks, scale, seed=7)
    expected = generated.rrelu(x, fix_seed=True, seed=7), numpy_ours.jitter(x, scale, seed=7)
    np.testing.assert_array_equal(computed(*fixed), expected)
    generated.seed(3)
    fresh = ops.forward(ops.dropout, blocks), ops.dropout(blocks)
    generated.seed(3)
    expected = *generated.forward(generated.dropout, x), generated.dropout(x)
    np.testing.assert_array_equal(computed(*fresh[0], fresh[1]), expected)


def test_the_pullback_replays_draws_under_other_chunks(ours):
    x = normal(5, 6, 7)
    y, pullback = ours.vjp(ours.jitter, da.from_array(x, (2, -1, -1)), np.ones((6, 7)))
    gradients = pullback(da.ones(x.shape, chunks=(1, 2, 3)))
    assert_all_close(computed(*gradients), [y.compute() / x, y.compute().sum(0)])
    assert len(np.unique(gradients.x_grad.compute())) == x.size


def test_positions_and_sizes_are_those_of_the_whole_array(ours):
    x = normal(5, 6)
    assert_all_close(computed(ours.ramp(cut(x))), [x * np.arange(6) / 6 + 2])


def test_several_outputs_are_summed_over_chunks(ours):
    x = normal(5, 6)
    result, pullback = ours.vjp(ours.moments, cut(x))
    expected = x.sum(1), (x * x).sum(1), (x > 0).sum(1), 2 * x
    assert_all_close(computed(*result, *pullback(None, np.ones(5))), expected)


@pytest.mark.parametrize("shape", [(), (0,), (0, 0), (0, 6), (6, 0), (1, 1)], ids=str)
def test_numbers_and_empty_arrays(shape):
    x = np.float32(normal(*shape))
    y, pullback = ops.vjp(ops.multiply, cut(np.asarray(x)), 2.0)
    results = y, ops.reduce_sum(y), ops.rrelu(abs(y)), *pullback(np.ones_like(x))
    expected = 2 * x, 2 * x.sum(), 2 * abs(x), np.full_like(x, 2), x.sum()
    assert_all_close(computed(*results), expected)


def test_partial_sums_in_half_precision_are_not_rounded():
    x = da.from_array(np.float16([6e4, 6e4, -6e4, -6e4]), 2)
    _, pullback = ops.vjp(ops.multiply, x, np.float16([2]))
    results = computed(ops.reduce_sum(x), *pullback(np.full(4, 1, np.float16)))
    for result, expected in zip(results, (0, [2] * 4, [0]), strict=True):
        np.testing.assert_array_equal(result, np.float16(expected), strict=True)


def test_a_python_number_is_not_rounded_to_half_precision():
    y, pullback = ops.vjp(ops.divide, da.from_array(np.float16([32768, 16384]), 1), 65536.0)
    results = computed(y, *pullback(np.ones(2, np.float16)))
    for result, expected in zip(results, ([0.5, 0.25], [2**-16] * 2, -0.75 * 2**-16), strict=True):
        np.testing.assert_array_equal(result, np.float16(expected), strict=True)


@pytest.mark.parametrize("convert", [np.array, cut])
def test_a_pullback_ignores_later_assignments(convert):
    x, slope = convert(np.array([-1.0, 0.0])), np.array(0.1)
    _, rectified = ops.vjp(ops.leaky_relu, x, negative_slope=slope)
    y, squashed = ops.vjp(ops.sigmoid, x)
    x[:], y[:], slope[...] = 5, 3, 0.5
    assert rectified(np.ones(2)).x_grad.compute()[0] == 0.1
    assert squashed(np.ones(2)).x_grad.compute()[1] == 0.25


def test_nothing_is_computed_before_it_is_asked_for():
    def refuse(block):
        raise ZeroDivisionError

    y = ops.mish(da.ones(4, chunks=2).map_blocks(refuse, meta=np.empty(0)))
    with pytest.raises(ZeroDivisionError):
        y.compute()


def test_equal_calls_share_tasks_and_others_do_not():
    x = cut(normal(5, 6))
    assert ops.softmax(x).name == ops.softmax(x).name
    assert ops.leaky_relu(x).name != ops.leaky_relu(x, negative_slope=0.5).name


def test_bad_calls():
    x = cut(normal(3, 2))
    with pytest.raises(ValueError, match="fc: w has 3 rows, but input flattens to 2 columns"):
        ops.fc(x, x)
    with pytest.raises(ValueError, match="x has chunks of unknown size"):
        ops.mish(x[x > 0])
    with pytest.raises(TypeError, match="x is a masked array"):
        ops.mish(da.ma.masked_less(x, 0))
    with pytest.raises(TypeError, match="out must be None"):
        ops.mish(x, out=x)
    with pytest.raises(IndexError, match=r"embedding: .* 3"):
        ops.embedding(np.array([3]), x).compute()


@pytest.fixture(scope="module")
def client():
    user_folder()  # the workers inherit the import path
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address="127.0.0.1:0",
            memory_limit=MEMORY_LIMIT,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_two_packages_and_seeded_draws(client, ours):
    x, alpha = normal(8, 6), normal(6)
    tripled = user_module("vendor.ops.dask").snake(ours.snake(da.from_array(x, (1, 6)), alpha))
    result = ops.rrelu(tripled, fix_seed=True)
    expected = generated.rrelu(3 * (x + np.sin(alpha * x) ** 2 / alpha), fix_seed=True)
    for worker in client.nthreads():
        assert_all_close([client.compute(result, workers=worker).result()], [expected])


def test_an_array_larger_than_the_workers_memory_streams_through(client):
    rows, w, workers = 2**17 + 2**13, normal(2**10, 2), set(client.nthreads())
    height = da.arange(rows, chunks=2**11) / rows
    x = height[:, None] * np.ones(2**10)
    assert len(workers) == 2
    assert x.nbytes > MEMORY_LIMIT
    # The gradient of half the sum of squares needs both passes over each block.
    y, pullback = ops.vjp(ops.fc, ops.relu(x), w)
    w_grad = client.compute(pullback(y, wrt="w").w_grad).result()
    expected = ((np.arange(rows) / rows) ** 2).sum() * w.sum(0)
    assert_all_close([w_grad], [np.broadcast_to(expected, w.shape)])
    assert set(client.nthreads()) == workers, "a worker ran out of memory"
    spilled = client.run(lambda dask_worker: dask_worker.data.cumulative_metrics)
    assert not any("disk-write" in key for each in spilled.values() for key in each)
