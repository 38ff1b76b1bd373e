"""Inputs that have given wrong values in other libraries."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import generated as ops

NAN, INF = np.nan, np.inf


def f32(*values):
    return np.array(values, np.float32)


def slopes(operator, *inputs):
    out, pullback = ops.vjp(operator, *inputs)
    return pullback(np.ones_like(out))


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def test_a_small_term_survives_a_log():
    assert_allclose(ops.softplus(f32(-12.3392)), 4.376758e-6, rtol=1e-6)
    assert_allclose(ops.mish(f32(-20)), -4.1223e-8, rtol=1e-5)
    assert_allclose(ops.logsumexp(f32(0, -20)), np.exp(-20), rtol=1e-6)
    assert_allclose(ops.log_softmax(f32(0, -20)), [-np.exp(-20), -20], rtol=1e-6)
    assert_allclose(ops.softmax_cross_entropy(f32([0, -20]), [0]), np.exp(-20), rtol=1e-6)
    assert_allclose(ops.sigmoid_focal_loss(f32(12), f32(1)), np.exp(-36) / 4, rtol=1e-4)


def test_gelu_keeps_its_lower_tail():
    assert_allclose(ops.gelu(f32(-10)), -7.619853e-23, rtol=1e-4)


@pytest.mark.parametrize("threshold", [20.0, 0.0])
def test_mish_does_not_overflow(threshold):
    out, pullback = ops.vjp(ops.mish, f32(100, 1000, -1000), threshold=threshold)
    assert_array_equal(out, [100, 1000, 0])
    assert_array_equal(pullback(f32(1, 1, 1)).x_grad, [1, 1, 0])


def test_slopes_at_a_seam():
    assert_allclose(slopes(ops.softplus, f32(0)).x_grad, 0.5, rtol=1e-6)
    assert_allclose(slopes(ops.mish, f32(0)).x_grad, 0.6, rtol=1e-6)


def test_an_unused_branch_does_not_poison_a_gradient():
    assert_array_equal(slopes(ops.elu, f32(1000)).x_grad, [1])
    assert_array_equal(slopes(ops.softplus, f32(1000, -1000)).x_grad, [1, 0])


def test_power_at_base_zero():
    assert_array_equal(slopes(ops.power, f32(0, 1), f32(0, 0)).x_grad, [0, 0])
    assert_allclose(slopes(ops.power, [0.0, 2.0], [1.0, 1.0]).y_grad, [0, 1.3862943611], rtol=1e-10)


def test_a_strided_destination_keeps_its_other_slots():
    buffer = np.full(6, 7, np.float32)
    ops.relu(f32(-1, 2, 3), out=buffer[::2])
    assert_array_equal(buffer, [0, 7, 2, 7, 3, 7])


def test_rrelu_writes_its_noise_when_testing():
    full = ops.forward(ops.rrelu, f32(-2, 3, 0, NAN), is_test=True, lower=0.125, upper=0.375)
    assert_array_equal(full.out, [-0.5, 3, 0, NAN])
    assert_array_equal(full.noise, [0.25, 1, 1, 1])


def test_equal_sizes_are_not_taken_for_equal_shapes():
    assert_array_equal(
        ops.multiply(f32([1], [2], [3]), f32([1, 10, 100])), np.outer([1, 2, 3], [1, 10, 100])
    )
    with pytest.raises(ValueError, match=r"(?s)smooth_l1_loss.*\(2, 2, 3\).*\(2, 3, 2\)"):
        ops.smooth_l1_loss(np.ones((2, 2, 3)), np.ones((2, 3, 2)))


@pytest.mark.parametrize(
    "normalise",
    [
        ops.layer_norm,
        lambda x: ops.group_norm(x.reshape(1, 2, 2), num_groups=1),
        lambda x: ops.batch_norm(x.reshape(2, 1, 2), f32(0), f32(1)).out,
    ],
    ids=["layer_norm", "group_norm", "batch_norm"],
)
def test_variance_does_not_cancel(normalise):
    out = normalise(f32(40000, 40001, 40002, 40003))
    assert_allclose(out.ravel(), [-1.3416354, -0.4472118, 0.4472118, 1.3416354], rtol=1e-6)


def test_distances_do_not_cancel():
    assert_array_equal(ops.pairwise_distance(f32([40000, 40000]), f32([40003, 40004])), [[5]])


def test_long_float32_sums_do_not_drift():
    x = np.full(10**6, 1 / 255, np.float32)
    assert_allclose(ops.reduce_sum(x), 3921.569, rtol=1e-6)
    assert_allclose(ops.reduce_mean(x), 1 / 255, rtol=1e-6)
    assert_allclose(ops.cumsum(x), x.cumsum(dtype=float), rtol=1e-6)
    columns = np.repeat(x[:, None], 3, 1)
    assert_allclose(ops.reduce_sum(columns, axis=0), 3921.569, rtol=1e-6)
    assert_allclose(ops.cumsum(columns, axis=0)[-1], 3921.569, rtol=1e-6)
    assert_allclose(ops.segment_sum(x, np.zeros(10**6, int), num_segments=1), 3921.569, rtol=1e-5)


@pytest.mark.parametrize("width", [3, 40])
def test_weight_gradients_over_many_rows_do_not_drift(width):
    x = np.tile(np.arange(1, width + 1, dtype=np.float32) / 7, (200_000, 1))
    incoming, ones = np.full_like(x, 1 / 255), np.ones(width, np.float32)
    total = incoming.sum(0, dtype=float)
    row = x[0].astype(float)
    normalised = (row - row.mean()) / np.sqrt(row.var() + 1e-5)

    norm = ops.vjp(ops.layer_norm, x, ones, ones)[1](incoming)
    assert relative_error(norm.bias_grad, total) < 1e-5
    assert relative_error(norm.scale_grad, total * normalised) < 1e-5
    product = ops.vjp(ops.elementwise_mul, x, ones)[1](incoming)
    assert relative_error(product.y_grad, total * row) < 1e-5
    layer = ops.vjp(ops.fc, x, np.diag(ones), ones)[1](incoming)
    assert relative_error(layer.bias_grad, total) < 1e-5


def test_fc_over_no_columns_gives_its_bias():
    x, w = np.ones((2, 0), np.float32), np.ones((0, 3), np.float32)
    assert_array_equal(ops.fc(x, w), np.zeros((2, 3), np.float32), strict=True)
    assert_array_equal(ops.fc(x, w, f32(1, -2, 3)), 2 * [[1, -2, 3]])


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("fc", [(0, 4), (4, 3), (3,)]),
        ("elementwise_mul", [(0, 4), (4,)]),
        ("layer_norm", [(0, 4), (4,), (4,)]),
        ("conv2d", [(0, 2, 5, 5), (3, 2, 3, 3), (3,)]),
    ],
)
def test_an_empty_batch_gives_zero_gradients(name, shapes):
    inputs = [np.ones(shape, np.float32) for shape in shapes]
    out, pullback = ops.vjp(getattr(ops, name), *inputs)
    for gradient, given in zip(pullback(out), inputs, strict=True):
        assert_array_equal(gradient, np.zeros_like(given), strict=True)


@pytest.mark.parametrize(
    "name", ["relu", "leaky_relu", "elu", "mish", "rrelu", "softplus", "gelu", "sigmoid", "tanh"]
)
def test_activations_keep_nan(name):
    assert_array_equal(np.isnan(getattr(ops, name)(f32(-1, NAN, 1))), [False, True, False])


def test_relu_inside_fc_keeps_nan():
    out = ops.fc(f32([NAN, 1], [-1, 0]), np.ones((2, 2), np.float32), activation_type="relu")
    assert_array_equal(out, [[NAN, NAN], [0, 0]])


def test_maxima_keep_nan_wherever_it_stands():
    x = np.where(np.eye(37), NAN, np.arange(37)).astype(np.float32)
    assert np.isnan(ops.reduce_max(x, axis=1)).all()
    assert np.isnan(ops.reduce_max(x, axis=0)).all()
    assert_array_equal(ops.argmax(x), np.arange(37))
    assert_array_equal(ops.maximum(x, x[::-1].copy()), np.maximum(x, x[::-1]))
    assert_array_equal(ops.minimum(x, x[::-1].copy()), np.minimum(x, x[::-1]))
    pooled = ops.max_pool2d(x[None], size=2)
    assert_array_equal(pooled[0], x[:36, :36].reshape(18, 2, 18, 2).max((1, 3)))


def test_a_masked_row_has_a_finite_gradient():
    out, pullback = ops.vjp(ops.softmax, f32(-INF, 0, -INF))
    assert_array_equal(out, [0, 1, 0])
    assert_array_equal(pullback(f32(1, 2, 3)).x_grad, [0, 0, 0])
    loss, pullback = ops.vjp(ops.softmax_cross_entropy, f32([-INF, 0, 0]), [1])
    assert_allclose(loss, np.log(2), rtol=1e-6)
    assert_allclose(pullback(f32(1)).logits_grad, [[0, -0.5, 0.5]], rtol=1e-6)


@pytest.mark.parametrize("index", [3, -1, 2**40])
@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("embedding", lambda table, ids: ops.embedding(ids, table)),
        ("gather", lambda table, ids: ops.gather(table, np.array([ids] * 3))),
        ("segment_sum", lambda table, ids: ops.segment_sum(table, ids, num_segments=3)),
        ("softmax_cross_entropy", lambda table, ids: ops.softmax_cross_entropy(table, ids)),
    ],
)
def test_an_index_out_of_range_is_named(name, call, index):
    with pytest.raises(IndexError, match=rf"{name}: .*(?<![-\d]){index}\b"):
        call(np.ones((3, 3), np.float32), np.array([0, index, 2]))


@pytest.mark.skipif("OPGEN_HUGE" not in os.environ, reason="needs 9 GiB; set OPGEN_HUGE=1")
def test_offsets_beyond_32_bits():
    x = np.zeros(2**31 + 64, np.float32)  # pages that are never written take no memory
    x[-3:] = -1, 5, 2
    assert ops.reduce_sum(x) == 6
    assert ops.argmax(x) == x.size - 2
    assert_array_equal(ops.gather(x, [x.size - 1]), [2])
    rows = x.reshape(-1, 64)
    assert_array_equal(ops.embedding([len(rows) - 1], rows)[0], x[-64:])
    assert_array_equal(ops.reduce_max(rows, axis=1)[-2:], [0, 5])
    assert_array_equal(ops.relu(x)[-4:], [0, 0, 5, 2])
