"""Static programs: shapes, printing, the backward pass and the inference form."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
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

WEIGHT_SHAPES = {"hidden": [(3, 4), (4,)], "gain": (4,), "last": {"w": (4, 2), "bias": None}}


def noisy(x, w):
    return ops.rrelu(ops.fc(x, w), lower=0.25, upper=0.5)


@pytest.mark.parametrize(("batch", "inferred"), [("batch", "batch"), (None, None), (-1, None)])
def test_every_shape_is_inferred_with_the_batch_size_unknown(batch, inferred):
    program = ops.trace(loss, WEIGHT_SHAPES, (batch, 3), (batch, 2)).with_backward()
    shapes = {v: program.shapes[v] for step in program.steps for v in step.outputs.values()}
    assert shapes == {
        "fc_0.out": (inferred, 4),
        "mish_0.out": (inferred, 4),
        "elementwise_mul_0.out": (inferred, 4),
        "fc_1.out": (inferred, 2),
        "smooth_l1_loss_0.diff": (inferred, 2),
        "smooth_l1_loss_0.out": (inferred, 1),
        "reduce_sum_0.out": (),
        "fill_like_0.out": (),
        "reduce_sum_grad_0.x_grad": (inferred, 1),
        "smooth_l1_loss_grad_0.x_grad": (inferred, 2),
        "fc_grad_0.input_grad": (inferred, 4),
        "fc_grad_0.w_grad": (4, 2),
        "elementwise_mul_grad_0.x_grad": (inferred, 4),
        "elementwise_mul_grad_0.y_grad": (4,),
        "mish_grad_0.x_grad": (inferred, 4),
        "fc_grad_1.w_grad": (3, 4),
        "fc_grad_1.bias_grad": (4,),
    }
    assert program.output_shapes == ((), WEIGHT_SHAPES)


@pytest.mark.parametrize("rows", [5, 7, 0])
def test_one_program_and_its_backward_pass_match_pytorch_at_any_batch_size(rows):
    program = ops.trace(loss, weights(), ("batch", 3), ("batch", 2))
    args = weights(), normal(rows, 3), normal(rows, 2)
    expected = torch_value_and_grad(torch_loss, *args)
    assert_same(program(*args), expected[0])
    assert_same(program.with_backward((0, 1, 2))(*args), expected)
    assert_same(ops.value_and_grad(program, (0, 1, 2))(*args), expected)


def test_the_backward_pass_comes_from_the_makers():
    forward = ops.trace(lambda x, w: ops.reduce_sum(noisy(x, w)), ("batch", 3), (3, 4))
    both = forward.with_backward(1)
    assert str(both).startswith(str(forward).removesuffix("return reduce_sum_0.out"))
    for step, op in zip(both.steps[-3:], [ops.reduce_sum, ops.rrelu, ops.fc], strict=True):
        assert step.type == ops.grad_op(op).type
        assert tuple(step.attrs) == ops.grad_op(op).attrs
    assert both.steps[-2].inputs == {
        "x": "fc_0.out",
        "noise": "rrelu_0.noise",
        "out_grad": "reduce_sum_grad_0.x_grad",
    }


def test_it_prints_a_line_for_each_step():
    program = ops.trace(lambda x: {"y": noisy(x, normal(3, 4)) * 2}, (None, 3))
    assert str(program).splitlines() == [
        "input x: [?, 3]",
        "constant constant.0: [3, 4]",
        "fc_0.out: [?, 4] = fc(input=x, w=constant.0, in_num_col_dims=1, activation_type='')",
        "rrelu_0.noise: [?, 4], rrelu_0.out: [?, 4] = rrelu(x=fc_0.out, lower=0.25, upper=0.5, "
        "is_test=False, fix_seed=False, seed=0)",
        "multiply_0.out: [?, 4] = numpy.multiply(x=rrelu_0.out, y=2)",
        "return {'y': multiply_0.out}",
    ]


def test_the_inference_form_switches_attrs_and_drops_what_is_extra_or_unused():
    def function(x, w):
        ops.mish(x)
        return ops.smooth_l1_loss(noisy(x, w), normal(5, 4), sigma=1.0)

    program = ops.trace(function, (5, 3), (3, 4))
    before = str(program)
    inference = program.for_inference()
    assert [(step.type, *step.outputs) for step in inference.steps] == [
        ("fc", "out"),
        ("rrelu", "out"),
        ("smooth_l1_loss", "out"),
    ]
    assert inference.steps[1].attrs == {"lower": 0.25, "upper": 0.5, "is_test": True}
    assert "rrelu_0.noise" not in inference.shapes
    assert str(program) == before

    x, w, y = map(torch.tensor, (normal(5, 3), normal(3, 4), normal(5, 4)))
    losses = F.smooth_l1_loss(F.rrelu(x @ w, 0.25, 0.5), y, reduction="none")
    assert_same(inference(x, w), losses.sum(1, keepdim=True))


def test_the_inference_form_keeps_an_intermediate_that_is_used():
    program = ops.trace(lambda x: ops.reduce_sum(ops.rrelu(x, lower=0.25, upper=0.5)), (5, 4))
    slopes = np.where(normal(5, 4) < 0, 0.375, 1)
    assert_same(program.with_backward().for_inference()(normal(5, 4))[1], slopes)
    assert_same(program.for_inference().with_backward()(normal(5, 4))[1], slopes)


def test_the_inference_form_drops_an_extra_output_unless_a_step_reads_it():
    polar, radius, angle = second_package().polar, normal(4), normal(4, seed=1)
    inference = ops.trace(polar, ("n",), ("n",)).for_inference()
    assert list(inference.steps[0].outputs) == ["x", "y"]
    assert_same(
        tuple(inference(radius, angle)), (radius * np.cos(angle), radius * np.sin(angle), None)
    )
    reading = ops.trace(lambda r, a: polar(r, a).area * 2, ("n",), ("n",)).for_inference()
    assert_same(reading(radius, angle), 2 * radius**2)


def test_the_inference_form_infers_the_shapes_that_its_attrs_give():
    program = ops.trace(lambda x: second_package().windows(x, skip=2), (8,))
    inference, x = program.for_inference(), normal(8)
    assert inference.steps[0].attrs == {"stride": 1}
    assert (program.output_shapes, inference.output_shapes) == ((3,), (8,))
    assert_same([program(x), inference(x), inference.for_inference()(x)], [x[2::2], x, x])


def test_each_run_draws_afresh_and_as_the_function_does():
    program, args = ops.trace(noisy, ("batch", 3), (3, 4)), (normal(5, 3), normal(3, 4))
    ops.seed(1)
    first, second = program(*args), program(*args)
    assert not np.allclose(first, second)
    ops.seed(1)
    assert_same([first, second], [noisy(*args), noisy(*args)])


def test_the_backward_pass_replays_the_draws_of_its_own_run():
    def function(x):
        first, second = second_package().jitter(x), second_package().jitter(x)
        return ops.reduce_sum(first + second * 3), (first, second)

    program, x = ops.trace(function, ("n",)).with_backward(has_aux=True), normal(50)
    runs = [program(x), program(x)]
    for (_, (first, second)), gradient in runs:
        assert not np.allclose(first, second)
        assert_same(gradient, 2 * (first + second * 3) / x)
    assert not np.allclose(runs[0][1], runs[1][1])


@pytest.mark.parametrize("own_package", [True, False])
def test_draws_are_never_frozen_into_a_constant(own_package):
    random = ops.rrelu if own_package else second_package().jitter
    with pytest.raises(ValueError, match="a random operator got constants only"):
        ops.trace(lambda x: x + random(normal(50)), (50,))
    assert not np.allclose(random(normal(50)), random(normal(50)))


def test_constants_are_copied_once_as_they_were_when_used():
    def function(x):
        buffer = np.ones(2)
        x = x + buffer + buffer
        buffer[:] = 5
        return x * buffer

    program = ops.trace(function, (2,))
    assert str(program).count("constant constant") == 2
    assert_same(program(np.zeros(2)), np.full(2, 10.0))


def test_an_operator_and_a_primitive_of_one_name_have_their_own_variables():
    program = ops.trace(lambda x: ops.add(x, x) + x, ("n",))
    assert_same(program(normal(4)), 3 * normal(4))


def test_integer_inputs_and_outputs():
    program = ops.trace(lambda ids, t: ops.argmax(ops.embedding(ids, t)), ("n",), (6, 3))
    assert program.output_shapes == ("n",)
    table = normal(6, 3).astype(np.float32)
    assert_same(program([4, 0, 4], table), table[[4, 0, 4]].argmax(1))


def test_a_backward_pass_refuses_integers_as_grad_does():
    program = ops.trace(lambda ids, t: ops.reduce_sum(ops.embedding(ids, t)), ("n",), (6, 3))
    for by_ids in program.with_backward(), program.with_backward((1, -2)).for_inference():
        with pytest.raises(TypeError, match="program: ids must hold floats to have a gradient"):
            by_ids(np.arange(3), normal(6, 3))


@pytest.mark.parametrize("size", ["n", None])
@pytest.mark.parametrize(
    "use",
    [
        lambda x: x[: x.shape[0]],
        lambda x: x[x.shape[0] - 1],
        lambda x: x / x.shape[0],
        lambda x: x / x.size,
        lambda x: x.reshape(2 * x.shape[0]),
        lambda x: x + np.arange(int(x.shape[0])),
        lambda x: x if x.shape[0] > 1 else -x,
    ],
)
def test_an_unknown_size_is_not_a_number(use, size):
    with pytest.raises(TypeError, match="is not known while tracing"):
        ops.trace(use, (size, 2))
    with pytest.raises(TypeError, match="is not known while tracing"):
        ops.trace(ops.grad(use), (size, 2))


def test_programs_and_gradients_nest_in_either_order():
    def inner_program(x, y):
        return ops.trace(lambda y: (x * y * y)[0], y)(y)

    args = normal(3), normal(2)[:1]
    expected = torch_value_and_grad(lambda x, y: (x * y * y)[0], *args)
    assert_same(ops.value_and_grad(inner_program, (0, 1))(*args), expected)
    program = ops.trace(inner_program, (None,), (None,))
    assert_same(program.with_backward((0, 1))(*args), expected)


@pytest.mark.parametrize(
    ("view", "shape"),
    [
        (lambda x: x.reshape(x.shape[0], -1), ("batch", 12)),
        (lambda x: x.reshape((x.shape[0], 12)), ("batch", 12)),
        (lambda x: x.reshape(-1, 12), ("batch", 12)),
        (lambda x: x.reshape(-1, 4), (None, 4)),
        (lambda x: x.reshape(x.shape[0], 3, 2, 2).transpose(0, 2, 1, 3), ("batch", 2, 3, 2)),
        (lambda x: x[:, 1:, None, -1], ("batch", 2, 1)),
        (lambda x: x[:9], (None, 3, 4)),
        (lambda x: x.T[0] + x[:, :1, 0].T, (3, "batch")),
    ],
)
def test_views_infer_their_shapes(view, shape):
    program = ops.trace(view, ("batch", 3, 4))
    assert program.output_shapes == shape
    assert_same(program(normal(5, 3, 4)), view(normal(5, 3, 4)))


@pytest.mark.parametrize(
    ("function", "shapes", "error", "message"),
    [
        (ops.fc, [("batch", 3), (4, 2)], ValueError, "fc: w has 4 rows"),
        (lambda x: ops.rrelu(x, lower=2), [(3,)], ValueError, "rrelu: lower"),
        (lambda x: ops.fc(x, None), [(3, 3)], TypeError, "fc: w is required"),
        (lambda x, y: x + y, [(2, 3), (2,)], ValueError, "does not broadcast"),
        (lambda x: x.reshape(5, -1), [(3, 4)], ValueError, r"\(3, 4\) does not fit into \(5, -1\)"),
        (lambda x: x.reshape(2, x.shape[0]), [("n", 2)], ValueError, "'n' must keep its place"),
        (lambda x: x.transpose(0), [(3, 4)], ValueError, "needs 2 axes"),
        (lambda x: x[3], [(3,)], IndexError, "index 3 is out of range"),
        (lambda x: x[:1.5], [(None,)], TypeError, "cannot be interpreted as an integer"),
        (len, [("n",)], TypeError, "no known length"),
        (lambda x: x.dtype, [(3,)], AttributeError, "x has no dtype until the program runs"),
        (lambda x: "text", [(3,)], TypeError, "a result of the function must hold real numbers"),
        (lambda x: x, [3], TypeError, "the shape of x must be a tuple"),
        (lambda x: x, [(3, -2)], TypeError, "the shape of x must be a tuple"),
        (lambda x, y: x, [(3,)], TypeError, "missing a required argument: 'y'"),
    ],
)
def test_a_mistake_is_found_while_tracing(function, shapes, error, message):
    with pytest.raises(error, match=message):
        ops.trace(function, *shapes)


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        ((weights(),), TypeError, "expected the arguments weights, x, y, but got 1"),
        (({"gain": normal(4)}, 1, 1), TypeError, r"but got weights\['gain'\], x, y"),
        ((weights(), normal(5, 4), normal(5, 2)), ValueError, r"x must .* but has \(5, 4\)"),
        ((weights(), normal(5), normal(5, 2)), ValueError, r"x must have the shape \('n', 3\)"),
        ((weights(), normal(5, 3), normal(1, 2)), ValueError, "n is 1 in y, but 5 in x"),
    ],
)
def test_a_run_checks_its_arguments(args, error, message):
    with pytest.raises(error, match=message):
        ops.trace(loss, WEIGHT_SHAPES, ("n", 3), ("n", 2))(*args)
