"""What the stock operators refuse, and where docs/library.md says that they leave PyTorch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import generated as ops

IMAGES, FILTERS = (1, 4, 5, 5), (2, 4, 3, 3)
REFUSALS = [
    ("dropout", [(3,)], {"p": 1.5}, "p=1.5"),
    ("gelu", [(3,)], {"approximate": "fast"}, "approximate='fast'"),
    ("fake_quantize", [(3,)], {"scale": 0.0}, "scale=0"),
    ("fake_quantize", [(3,)], {"scale": 1.0, "zero_point": 200}, "zero_point=200"),
    ("prelu", [(2, 3, 4), (4,)], {}, "(4,) in weight"),
    ("swiglu", [(2, 5)], {}, "(2, 5)"),
    ("layer_norm", [(2, 3)], {"axis": 2}, "axis=2"),
    ("layer_norm", [(2, 3), (2,)], {}, "(2,) in scale"),
    ("rms_norm", [(2, 3)], {"epsilon": -1.0}, "epsilon=-1"),
    ("group_norm", [(2, 6)], {"num_groups": 4}, "(2, 6)"),
    ("group_norm", [(2, 6)], {"num_groups": 0}, "num_groups=0"),
    ("batch_norm", [(1, 3), (3,), (3,)], {}, "more than one value for each channel"),
    ("matmul", [(3,), (3, 2)], {}, "x has rank 1"),
    ("conv2d", [(1, *IMAGES), FILTERS], {}, "x must have 3 or 4 dimensions"),
    ("conv2d", [IMAGES, FILTERS], {"groups": 2}, "(2, 4, 3, 3)"),
    ("conv2d", [IMAGES, FILTERS], {"stride": (1, 0)}, "stride=(1, 0)"),
    ("conv2d", [IMAGES, FILTERS], {"padding": -1}, "padding=(-1, -1)"),
    ("conv2d", [IMAGES, FILTERS], {"dilation": 3}, "must fit inside the padded image"),
    ("conv2d", [IMAGES, (2, 4, 0, 3)], {}, "the filters must not be empty"),
    ("max_pool2d", [(1, *IMAGES)], {"size": 2}, "x must have 3 or 4 dimensions"),
    ("max_pool2d", [IMAGES], {"size": 2, "padding": (0, 2)}, "padding must be less than size"),
    ("avg_pool2d", [IMAGES], {"size": 6}, "must fit inside the padded image"),
    ("avg_pool2d", [IMAGES], {"size": 2, "stride": 0}, "stride=(0, 0)"),
    ("attention", [(3, 4), (5, 4), (5, 2), (5, 3)], {}, "in mask"),
    ("rotary_embedding", [(2, 5), (2, 2), (2, 2)], {}, "(2, 5)"),
    ("gather", [(3, 4), (2, 2)], {}, "(2,) in index"),
    ("segment_sum", [(3, 4), (3,)], {"num_segments": -1}, "num_segments=-1"),
    ("sigmoid_focal_loss", [(3,), (3,)], {"alpha": 2.0}, "alpha=2"),
    ("soft_dtw", [(1, 0, 2), (1, 3, 2)], {}, "the sequences must not be empty"),
    ("soft_dtw", [(1, 3, 2), (1, 3, 2)], {"gamma": 0.0}, "gamma=0"),
]


@pytest.mark.parametrize(("name", "shapes", "attrs", "cause"), REFUSALS)
def test_a_bad_call_is_refused_with_its_cause(name, shapes, attrs, cause):
    with pytest.raises(ValueError, match=f"^{name}: ") as refusal:
        operator = getattr(ops, name)
        pairs = zip(shapes, ops.schema(operator).inputs, strict=False)
        operator(*(np.zeros(shape, spec.dtype) for shape, spec in pairs), **attrs)
    assert cause in str(refusal.value)


@pytest.mark.parametrize("name", ["maximum", "minimum"])
def test_the_first_value_wins_a_tie(name):
    ones = np.ones(3)
    assert_array_equal(ops.vjp(getattr(ops, name), ones, ones)[1](ones), [ones, 0 * ones])


def test_reductions_over_nothing():
    x = np.arange(6.0).reshape(2, 3)
    assert_array_equal(ops.reduce_sum(x, axis=()), x, strict=True)
    assert_array_equal(ops.reduce_max(x[:, :0], axis=1), [-np.inf, -np.inf])


def test_logsumexp_of_a_masked_row_has_no_gradient():
    out, pullback = ops.vjp(ops.logsumexp, np.array([[-np.inf, -np.inf], [0, 0]]), axis=1)
    assert_allclose(out, [-np.inf, np.log(2)])
    assert_allclose(pullback(np.ones(2)).x_grad, [[0, 0], [0.5, 0.5]])


def test_mish_keeps_paddles_slope_inside_its_shortcuts():
    x = np.array([-4.0, -1.6, -1.5, 1.5, 1.6, 4.0])
    softplus = np.select([x > 1.5, x < -1.5], [x, np.exp(x)], np.log1p(np.exp(x)))
    t = np.tanh(softplus)
    out, pullback = ops.vjp(ops.mish, x, threshold=1.5)
    assert_allclose(out, x * t, rtol=1e-13)
    assert_allclose(pullback(np.ones(6)).x_grad, t - x * (1 - t * t) * np.expm1(-softplus), 1e-12)
    assert_array_equal(ops.mish(x, threshold=-1.5), ops.mish(x, threshold=0))
