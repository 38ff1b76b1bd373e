"""The functions of a generated package, and its helpers."""

import gc
import inspect
import typing
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import generated as ops
import opgen as og

RANDOM = np.random.default_rng(0)
X, W, BIAS, G = (RANDOM.normal(size=shape) for shape in [(2, 3, 4), (12, 5), (5,), (2, 5)])
ROW = RANDOM.normal(size=7)


@og.define
def polar(op):
    """Two visible floats, an integer, and a float without a gradient."""
    x, y = op.input("x"), op.input("y")
    scale = op.input("scale", default=2, grad=False)
    op.output("product", x * y)
    op.output("sign", og.cast(og.sign(x), int))
    op.output("frozen", x + y, grad=False)
    op.output("scaled", x * scale)


@og.define
def jitter(op):
    x = op.input("x")
    op.output("out", x * op.uniform(like=x, seed=op.attr("seed", None, type=int)))


@og.define
def shift(op):
    op.output("out", op.input("x") + op.attr("by", type=float))


@pytest.fixture(scope="module")
def own():
    return og.compile([polar, jitter, shift])


def test_inputs_go_by_position_or_name_and_attrs_by_name():
    expected = np.maximum(X.reshape(2, 12) @ W + BIAS, 0)
    assert_allclose(ops.fc(X, W, BIAS, activation_type="relu"), expected)
    assert_allclose(ops.fc(bias=BIAS, w=W, input=X, activation_type="relu"), expected)
    with pytest.raises(TypeError, match="positional"):
        ops.fc(X, W, BIAS, 1)
    with pytest.raises(TypeError, match="fc: w is required, but is None"):
        ops.fc(X, None)


def test_a_required_attr_has_no_default(own):
    assert own.shift(1.0, by=2) == 3
    for attempt in (lambda: own.shift(1.0), lambda: own.forward(own.shift, 1.0)):
        with pytest.raises(TypeError, match=r"shift.*'by'"):
            attempt()


def test_forward_gives_every_output():
    full = ops.forward(ops.rrelu, [-2.0, 3.0], is_test=True, lower=0.125, upper=0.375)
    assert set(full._fields) == {"out", "noise"}
    assert_array_equal(full.out, [-0.5, 3])
    assert_array_equal(full.noise, [0.25, 1])
    assert_array_equal(ops.rrelu_grad([-2.0, 3.0], full.noise, [4.0, 5.0]).x_grad, [1, 5])


def test_pullback_gives_the_gradients_that_are_asked_for():
    y, pullback = ops.vjp(ops.fc, X, W, BIAS)
    assert_allclose(y, X.reshape(2, 12) @ W + BIAS)
    expected = (G @ W.T).reshape(X.shape), X.reshape(2, 12).T @ G, G.sum(0)
    assert pullback(G)._fields == ("input_grad", "w_grad", "bias_grad")
    for wrt in [None, ("w",), ["bias", "input"], "bias", ()]:
        for name, got, want in zip(
            ["input", "w", "bias"], pullback(G, wrt=wrt), expected, strict=True
        ):
            if wrt is None or name in wrt:
                assert_allclose(got, want)
            else:
                assert got is None


def test_pullback_refuses_bad_arguments():
    _, pullback = ops.vjp(ops.fc, X, W)
    assert pullback(G).bias_grad is None
    with pytest.raises(ValueError, match=r"fc_grad: wrt must be among .* but has 'weights'"):
        pullback(G, wrt=("weights",))
    with pytest.raises(ValueError, match=r"out_grad must have the shape \(2, 5\), but has \(5,\)"):
        pullback(BIAS)
    with pytest.raises(TypeError, match="expected the gradients out_grad, but got 2"):
        pullback(G, G)


def test_several_outputs(own):
    result, pullback = own.vjp(own.polar, ROW, 3 * ROW)
    assert result._fields == ("product", "sign", "frozen", "scaled")
    assert result.sign.dtype == np.int64
    assert_array_equal(result.sign, np.sign(ROW))
    ones = np.ones(7)
    assert pullback(ones, ones)._fields == ("x_grad", "y_grad")
    assert_allclose(pullback(ones, ones), [3 * ROW + 2, ROW])
    assert_allclose(pullback(None, ones), [2 * ones, 0 * ones])
    assert_array_equal(pullback(None, None), np.zeros((2, 7)))


def test_gradients_are_distinct_arrays_of_their_inputs_shape_and_type():
    x, y = np.ones((2, 3), np.float32), np.ones(3)
    out, pullback = ops.vjp(ops.add, x, y)
    assert out.dtype == np.float64
    grads = pullback(out)
    assert [(g.shape, g.dtype) for g in grads] == [(x.shape, x.dtype), (y.shape, y.dtype)]
    first, second = ops.vjp(ops.add, ROW, ROW)[1](ROW)
    assert not np.shares_memory(first, second)
    assert not np.shares_memory(first, ROW)


def test_a_pullback_keeps_only_what_it_reads(own):
    x = np.ones(7)
    alive = weakref.ref(x)
    _, pullback = own.vjp(own.shift, x, by=1)
    del x
    gc.collect()
    assert alive() is None
    assert_array_equal(pullback(ROW).x_grad, ROW)


def test_a_saved_output_is_optional():
    out = ops.fc(X, W, BIAS, activation_type="relu")
    for saved in (None, out):
        grads = ops.fc_grad(X, W, BIAS, G, activation_type="relu", saved_out=saved, wrt=["bias"])
        assert_allclose(grads.bias_grad, (G * (out > 0)).sum(0))


def test_an_order_that_was_not_generated_raises(own):
    with pytest.raises(ValueError, match=r"shift_grad: no gradient .*order=2"):
        own.vjp(own.shift_grad, ROW, ROW, by=1)
    with pytest.raises(ValueError, match="no further than the second"):
        ops.grad_op(ops.mish_grad_grad)
    with pytest.raises(ValueError, match="argmax: no gradient"):
        ops.vjp(ops.argmax, ROW)


@pytest.mark.parametrize("helper", ["forward", "vjp", "infer_shape", "schema", "grad_op"])
@pytest.mark.parametrize("stranger", [np.tanh, "fc"])
def test_helpers_take_only_operators(helper, stranger):
    with pytest.raises(TypeError, match="expected a generated operator"):
        getattr(ops, helper)(stranger)


@pytest.mark.parametrize(
    ("name", "shapes", "attrs", "expected"),
    [
        ("fc", [("batch", 3, 4), (12, 5)], {}, ("batch", 5)),
        ("fc", [(-1, 3, 4), (12, 5)], {}, (None, 5)),
        ("fc", [("b", "t", None), (12, "n")], {"in_num_col_dims": 2}, ("b", "t", "n")),
        ("fc", [(2, 3), (3, None), (1, 7)], {}, (2, 7)),
        ("fc", [[np.int64(2), 3], (3, 4), None], {}, (2, 4)),
        ("mish", [()], {}, ()),
        ("add", [("b", 1), (None,)], {}, ("b", None)),
        ("add", [("b", 3), ("b", 1)], {}, ("b", 3)),
        ("add", [("a",), ("b",)], {}, (None,)),
        ("add", [("a",), (4,)], {}, (4,)),
        ("elementwise_mul", [("b", None, 5), (4, 1)], {}, ("b", 4, 5)),
        ("smooth_l1_loss", [(None, 3), ("b", None)], {}, ("b", 1)),
        ("reduce_sum", [("a", "b", "c")], {"axis": (0, 2), "keepdims": True}, (1, "b", 1)),
        ("matmul", [("b", 1, "m", 3), (7, 3, 2)], {}, ("b", 7, "m", 2)),
        ("group_norm", [("b", "c", 4)], {"num_groups": 2}, ("b", "c", 4)),
        ("conv2d", [("b", 3, 8, None), (4, 3, 3, 3)], {"stride": 2}, ("b", 4, 3, None)),
    ],
)
def test_infer_shape(name, shapes, attrs, expected):
    assert ops.infer_shape(getattr(ops, name), *shapes, **attrs)["out"] == expected


def test_infer_shape_covers_intermediates_and_gradients():
    shape = ("b", 3)
    assert ops.infer_shape(ops.smooth_l1_loss, shape, shape) == {"diff": shape, "out": ("b", 1)}
    gradients = ops.infer_shape(ops.fc_grad, shape, (3, 4), None, ("b", 4))
    assert gradients == {"input_grad": shape, "w_grad": (3, 4)}


def test_infer_shape_checks_what_is_known():
    with pytest.raises(ValueError, match="w has 10 rows, but input flattens to 12 columns"):
        ops.infer_shape(ops.fc, ("batch", 3, 4), (10, None))
    for shape in [(2.0, 3), (-2, 3), "nk", 3, np.ones((2, 3)), None]:
        with pytest.raises(TypeError, match="mish: the shape of x must be a tuple"):
            ops.infer_shape(ops.mish, shape)


def test_schema_has_the_flags():
    schema = ops.schema(ops.rrelu)
    flags = {each.name: (each.intermediate, each.extra) for each in schema.outputs}
    assert flags == {"noise": (True, True), "out": (False, False)}
    assert [attr.name for attr in schema.attrs if attr.extra] == ["fix_seed", "seed"]
    lower, _, is_test, *_ = schema.attrs
    assert (lower.type, lower.default, lower.check) == (float, 0.125, "must be >= 0 and < 1")
    assert is_test.inference is True
    inputs = ops.schema(ops.smooth_l1_loss).inputs
    assert [(each.optional, each.grad) for each in inputs] == [(False, True)] * 2 + [
        (True, False)
    ] * 2


def test_the_maker_says_how_to_call_the_grad_op():
    maker = ops.grad_op(ops.rrelu)
    assert (maker.type, maker.outputs) == ("rrelu_grad", ("x_grad",))
    assert (maker.inputs, maker.reads) == (("x", "noise", "out_grad"), ("noise", "out_grad"))
    assert maker.attrs == ("lower", "upper", "is_test", "fix_seed", "seed")
    assert ops.grad_op(ops.fc).saved == ("out",)

    tensors = {"x": ROW, "out_grad": 2 * ROW, **ops.forward(ops.rrelu, ROW)._asdict()}
    grads = getattr(ops, maker.type)(**{name: tensors[name] for name in maker.inputs})
    assert_array_equal(grads.x_grad, 2 * ROW * tensors["noise"])


def test_seed_sets_the_stream_and_a_fixed_seed_leaves_it_alone():
    x = -np.ones(7)
    ops.seed(5)
    first, second = ops.rrelu(x), ops.rrelu(x)
    assert (first != second).all()
    ops.seed(5)
    fixed = ops.rrelu(x, fix_seed=True, seed=1)
    assert_array_equal([ops.rrelu(x), ops.rrelu(x)], [first, second])
    assert_array_equal(ops.rrelu(x, fix_seed=True, seed=1), fixed)
    assert (ops.rrelu(x, fix_seed=True, seed=2) != fixed).all()


def test_a_gradient_replays_the_draws_or_refuses(own):
    ones = np.ones(7)
    drawn, pullback = own.vjp(own.jitter, ones)
    own.jitter(ones)
    assert_array_equal(pullback(ones).x_grad, drawn)
    assert_array_equal(own.jitter_grad(ones, ones, seed=3).x_grad, own.jitter(ones, seed=3))
    with pytest.raises(ValueError, match="jitter_grad: the random draws of the forward call"):
        own.jitter_grad(ones, ones)


def test_out_is_written_and_returned(own):
    buffer = np.empty(7)
    assert own.shift(ROW, by=1, out=buffer) is buffer
    assert_array_equal(buffer, ROW + 1)
    signs = np.empty(7, np.int64)
    result = own.polar(ROW, ROW, out=(buffer, signs, None, None))
    assert result.product is buffer
    assert result.sign is signs
    assert_array_equal(result, [ROW * ROW, np.sign(ROW), 2 * ROW, 2 * ROW])


@pytest.mark.parametrize(
    ("out", "error", "words"),
    [
        (np.zeros(8), ValueError, r"the shape \(7,\), but has \(8,\)"),
        (np.zeros((1, 7)), ValueError, r"the shape \(7,\), but has \(1, 7\)"),
        (np.zeros(7, np.float32), TypeError, "the dtype float64, but has float32"),
        (np.broadcast_to(0.0, 7), ValueError, "read-only"),
        (np.ma.zeros(7), TypeError, "plain NumPy array, but is a MaskedArray"),
        ([0.0] * 7, TypeError, "plain NumPy array, but is a list"),
    ],
)
def test_a_bad_destination_is_refused(own, out, error, words):
    with pytest.raises(error, match=f"shift: out must .*{words}"):
        own.shift(ROW, by=1, out=out)
    assert not np.any(out)


def test_a_bad_call_writes_nothing(own):
    good, table = np.zeros(7), np.zeros((2, 3))
    with pytest.raises(TypeError, match="an item for each of product, sign, frozen, scaled"):
        own.polar(ROW, ROW, out=good)
    with pytest.raises(TypeError, match="out for sign must have the dtype int64"):
        own.polar(ROW, ROW, out=(good, np.zeros(7), None, None))
    with pytest.raises(ValueError, match="out for scaled overlaps"):
        own.polar(ROW, ROW, out=(good, None, None, good))
    with pytest.raises(IndexError, match=r"embedding: .*\b3\b"):
        ops.embedding(weight=np.ones((3, 3)), ids=[0, 3], out=table)
    assert not good.any()
    assert not table.any()


def test_an_operator_is_a_typed_function():
    assert inspect.isfunction(ops.fc)
    parameters = inspect.signature(ops.fc).parameters
    assert list(parameters) == ["input", "w", "bias", "in_num_col_dims", "activation_type", "out"]
    assert typing.get_type_hints(ops.fc)["in_num_col_dims"] is int
    grad_parameters = list(inspect.signature(ops.fc_grad).parameters)
    assert grad_parameters[3:] == ["out_grad", *list(parameters)[3:5], "wrt", "saved_out"]
    assert {"fc", "fc_grad", "vjp"} <= set(dir(ops))


def test_the_docstring_has_shapes_checkers_flags_and_formulas():
    doc = inspect.getdoc(ops.rrelu)
    assert "arXiv:1505.00853" in doc
    portable, extra = doc.split("Other Parameters")
    assert "lower : float, default 0.125" in portable
    assert "It must be >= 0 and < 1." in portable
    assert "fix_seed" not in portable
    assert "fix_seed : bool" in extra
    _, formula, gradient = doc.split(".. math::")
    assert r"\mathrm{out} &= x \cdot \mathrm{noise}" in formula
    assert r"\mathrm{x\_grad} = \mathrm{out\_grad} \cdot \mathrm{noise}" in gradient
    assert "bias : float array, shape ``n`` or ``1 n``, optional" in ops.fc.__doc__
