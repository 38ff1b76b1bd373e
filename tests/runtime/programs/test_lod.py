"""LoD tensors: which offsets are valid, and which outputs keep them."""

import pickle

import numpy as np
import pytest
from arrays import normal64 as normal
from program_cases import (
    assert_same,
    loss,
    second_package,
    torch_loss,
    torch_value_and_grad,
    weights,
)

import generated as ops

FIRST, SECOND = [[0, 2, 5]], [[0, 1, 3], [0, 1, 1, 5]]


def packed(*shape, lod=FIRST):
    return ops.LoDTensor(normal(*shape), lod)


def offsets(value):
    return None if type(value) is np.ndarray else value.lod


def test_it_holds_its_data_and_plain_lists_of_offsets():
    data = normal(5, 3)
    tensor = ops.LoDTensor(data, (np.array([0, 2, 5]),))
    tensor.lod[0].append(9)
    assert repr(tensor.lod) == "[[0, 2, 5]]"
    assert tensor.data is data
    assert np.asarray(tensor) is data
    assert pickle.loads(pickle.dumps(tensor)).lod == FIRST
    assert ops.LoDTensor(normal(0, 3), [[0]]).lod == [[0]]


@pytest.mark.parametrize(
    ("data", "lod", "error", "message"),
    [
        (normal(5), [[1, 5]], ValueError, r"lod\[0\] must start at 0, but starts at 1"),
        (normal(5), [[]], ValueError, "is empty"),
        (normal(5), [[0, 3, 2, 5]], ValueError, "goes from 3 to 2"),
        (normal(5), [[0, 2, 4]], ValueError, "end at 5, the number of rows in data, but ends at 4"),
        (normal(5), [[0, 5], [0, 2, 5]], ValueError, r"end at 2, .* sequences in lod\[1\]"),
        (normal(5), [[0, 2.5, 5]], TypeError, "must hold integers, but has 2.5"),
        (normal(5), [0, 2, 5], TypeError, "a list of offsets for each level"),
        (1.0, [[0, 1]], ValueError, "data must have rows"),
        (np.ma.masked_array([1.0]), [[0, 1]], TypeError, "masked"),
    ],
)
def test_bad_offsets_are_refused(data, lod, error, message):
    with pytest.raises(error, match=message):
        ops.LoDTensor(data, lod)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "expected"),
    [
        (ops.mish, [packed(5, 4, lod=SECOND)], {}, SECOND),
        (ops.rrelu, [packed(5, 4)], {"is_test": True}, FIRST),
        (ops.fc, [packed(5, 3), normal(3, 4)], {}, FIRST),
        (ops.fc, [normal(5, 5), packed(5, 5)], {}, None),
        (ops.smooth_l1_loss, [normal(5, 2), packed(5, 2)], {}, FIRST),
        (ops.smooth_l1_loss, [packed(5, 2, lod=SECOND), packed(5, 2)], {}, SECOND),
        (ops.smooth_l1_loss, [packed(5, 2, lod=[]), packed(5, 2)], {}, FIRST),
        (ops.elementwise_mul, [normal(5, 5), packed(5)], {}, None),
        (ops.elementwise_mul, [normal(5, 5), packed(5)], {"axis": 0}, FIRST),
        (ops.add, [normal(5, 5), packed(5)], {}, None),
        (ops.add, [packed(1, 5, lod=[[0, 1]]), packed(5, 5)], {}, FIRST),
        (ops.reduce_sum, [packed(5, 5)], {"axis": 1}, FIRST),
        (ops.reduce_sum, [packed(5, 5)], {"axis": 0}, None),
        (ops.reduce_sum, [packed(1, 5, lod=[[0, 1]])], {"axis": 0, "keepdims": True}, None),
        (ops.reduce_sum, [packed(5, 5)], {}, None),
        (ops.embedding, [ops.LoDTensor(np.arange(5), FIRST), np.ones((5, 3), "f")], {}, FIRST),
        (ops.embedding, [np.arange(5), ops.LoDTensor(np.ones((5, 3), "f"), FIRST)], {}, None),
        (lambda x, y: 2 * x - y, [packed(5, 5), packed(5, 5, lod=SECOND)], {}, FIRST),
        (lambda x, y: x - y, [normal(5, 5), packed(5, 5)], {}, FIRST),
        (lambda x: np.float64(2) / x, [packed(5, 5)], {}, FIRST),
        (lambda x, y: x / y, [packed(5, lod=SECOND), packed(5, 5)], {}, FIRST),
        (lambda x: x.reshape(5, 2, 2)[:, 0], [packed(5, 4)], {}, FIRST),
        (lambda x: x.reshape(10, 2), [packed(5, 4)], {}, None),
        (lambda x: x.T, [packed(5, 5)], {}, None),
        (lambda x: x[::-1], [packed(5, 5)], {}, None),
    ],
)
def test_an_output_keeps_the_offsets_of_the_first_input_with_its_first_axis(
    op, inputs, attrs, expected
):
    program = ops.trace(lambda *inputs: op(*inputs, **attrs), *inputs)
    for result in op(*inputs, **attrs), program(*inputs):
        assert offsets(result) == expected
        assert_same(result, op(*map(np.asarray, inputs), **attrs))


def test_the_rest_of_numpy_sees_the_data():
    tensor, data = packed(5, 4), normal(5, 4)
    found = np.exp(tensor), np.sum(tensor, 0), tensor > 0, tensor == data[0, 0], tensor @ data.T
    assert all(type(each) is np.ndarray for each in found)
    assert_same(found, (np.exp(data), data.sum(0), data > 0, data == data[0, 0], data @ data.T))


def test_updates_in_place_stay_in_place():
    array = same_array = np.zeros((5, 4))
    tensor = same_tensor = packed(5, 4)
    array -= tensor
    tensor *= 2
    assert array is same_array
    assert tensor is same_tensor
    assert_same([array, tensor], [-normal(5, 4), 2 * normal(5, 4)])


def test_vjp_takes_a_number_beside_them():
    out, pullback = ops.vjp(ops.multiply, packed(5), 2.0)
    assert offsets(out) == offsets(pullback(np.ones(5)).x_grad) == FIRST
    assert ops.grad(lambda x: ops.vjp(ops.multiply, x, 2.0)[0])(1.0) == 2


def test_the_declaration_decides_for_a_new_operator():
    package = second_package()
    assert offsets(package.wave(normal(5), packed(5))) == FIRST
    assert offsets(package.windows(packed(5), stride=1)) is None  # a new axis of the same size
    assert offsets(ops.grad(lambda x: package.windows(x)[1])(packed(5))) == FIRST


def test_intermediates_keep_them_too():
    assert [each.lod for each in ops.forward(ops.rrelu, packed(5, 4))] == [FIRST, FIRST]


def test_in_a_grad_op_the_incoming_gradient_comes_first():
    x, noise = packed(5, 4), normal(5, 4)
    assert ops.rrelu_grad(x, noise, packed(5, 4, lod=SECOND)).x_grad.lod == SECOND
    assert ops.rrelu_grad(x, noise, normal(5, 4)).x_grad.lod == FIRST


def test_a_pullback_gives_them_to_the_gradient_of_the_rows_only():
    _, pullback = ops.vjp(ops.fc, packed(5, 5), normal(5, 5), normal(5))
    assert list(map(offsets, pullback(normal(5, 5)))) == [FIRST, None, None]


@pytest.mark.parametrize("static", [False, True])
def test_they_pass_through_gradients_and_programs(static):
    x, y = packed(5, 3), normal(5, 2)
    if static:
        function = ops.trace(loss, weights(), ("n", 3), ("n", 2)).with_backward((0, 1, 2))
    else:
        function = ops.value_and_grad(loss, (0, 1, 2))
    value, gradients = function(weights(), x, y)
    assert_same((value, gradients), torch_value_and_grad(torch_loss, weights(), x.data, y))
    assert offsets(gradients[1]) == FIRST
    assert offsets(gradients[0]["gain"]) is offsets(gradients[0]["hidden"][0]) is None


def test_summed_sliced_and_zero_gradients_keep_them():
    def function(x, unused):
        assert x.lod == FIRST
        return ops.reduce_sum(ops.mish(x) + x) + x[1, 0]

    gradients = ops.grad(function, (0, 1))(packed(5, 4), packed(5, lod=SECOND))
    assert list(map(offsets, gradients)) == [FIRST, SECOND]


def test_the_operators_and_lod_tensors_of_two_packages_mix():
    from opgen.runtime.programs.lod import LoDTensor

    result = second_package().polar(packed(5), LoDTensor(normal(5), SECOND))
    assert list(map(offsets, result)) == [FIRST] * 3


@pytest.mark.parametrize(
    ("pool_type", "expected", "slopes"),
    [
        ("sum", [4, -1, 15], [1, 1, 3, 3, 3]),
        ("average", [2, -1, 5], [0.5, 0.5, 1, 1, 1]),
        ("max", [3, -1, 7], [0, 1, 3, 0, 0]),
    ],
)
def test_pooling_reads_the_offsets(pool_type, expected, slopes):
    x = ops.LoDTensor(np.array([1.0, 3, 7, 7, 1]), [[0, 2, 2, 5]])
    out, pullback = ops.vjp(ops.sequence_pool, x, pool_type=pool_type, pad_value=-1)
    assert type(out) is np.ndarray
    assert out.tolist() == expected
    gradient = pullback(np.array([1.0, 2, 3])).x_grad
    assert (gradient.data.tolist(), gradient.lod) == (slopes, x.lod)


def test_pooling_twice_goes_up_the_levels():
    def total(x):
        return ops.reduce_sum(ops.sequence_pool(ops.sequence_pool(x), pool_type="max"))

    x = ops.LoDTensor(np.array([[1.0], [3], [7], [4], [6]]), [[0, 2, 3], [0, 2, 3, 5]])
    assert ops.sequence_pool(x).lod == [[0, 2, 3]]
    value, gradient = ops.value_and_grad(total)(x)
    assert (value, np.ravel(gradient).tolist()) == (12, [0, 0, 1, 0.5, 0.5])
    assert ops.trace(total, (None, 1))(x) == 12


def test_pooling_needs_offsets():
    with pytest.raises(ValueError, match="x must be a LoDTensor, or offsets be passed"):
        ops.sequence_pool(np.ones(3))
    with pytest.raises(ValueError, match="offsets must not decrease"):
        ops.sequence_pool(np.ones(3), [0, 2, 1])
    with pytest.raises(IndexError, match="sequence_pool"):
        ops.sequence_pool(np.ones(3), [0, 4])
