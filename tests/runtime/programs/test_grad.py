"""`grad` and `value_and_grad`, against PyTorch, JAX and SciPy."""

import copy
import math
import tracemalloc
from collections import OrderedDict, namedtuple
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
import scipy.optimize
import torch
import torch.nn.functional as F
from arrays import normal64 as normal
from program_cases import (
    assert_same,
    loss,
    second_package,
    to_torch,
    torch_loss,
    torch_value_and_grad,
    weights,
)

import generated as ops

total = ops.reduce_sum


def test_a_network_matches_pytorch():
    args = weights(), normal(5, 3), normal(5, 2)
    assert_same(ops.value_and_grad(loss, (0, 1, 2))(*args), torch_value_and_grad(torch_loss, *args))


Pair = namedtuple("Pair", "first second")


@pytest.mark.parametrize("argnums", [0, 1, -1, (1,), (2, 0), [0, 1]])
@pytest.mark.parametrize("has_aux", [False, True])
@pytest.mark.parametrize("transform", ["grad", "value_and_grad"])
def test_conventions_are_those_of_jax(transform, argnums, has_aux):
    def function(tree, unused, number, *, scale):
        result = (tree["a"][0] * tree["b"].first["c"])[1] * number * scale
        return (result, {"twice": [tree["a"][1] * 2]}) if has_aux else result

    tree = {"a": [normal(2), normal(3)], "b": Pair(OrderedDict(c=normal(2, seed=1)), None)}
    args = tree, (normal(2, 2),), 1.5
    with jax.enable_x64():
        expected = getattr(jax, transform)(function, argnums, has_aux)(*args, scale=3)
    assert_same(getattr(ops, transform)(function, argnums, has_aux)(*args, scale=3), expected)


def test_scipy_minimises_with_it():
    x, y = normal(20, 3), normal(20, 1)

    def squared_error(flat):
        return total((ops.fc(x, flat[:3].reshape(3, 1), flat[3:]) - y) ** 2)

    found = scipy.optimize.minimize(ops.value_and_grad(squared_error), np.zeros(4), jac=True)
    assert found.success
    best = np.linalg.lstsq(np.c_[x, np.ones(20)], y[:, 0])[0]
    np.testing.assert_allclose(found.x, best, atol=1e-5)


def test_rosenbrock_matches_scipy():
    def rosenbrock(x):
        return total(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    x = normal(6)
    expected = scipy.optimize.rosen(x), scipy.optimize.rosen_der(x)
    assert_same(ops.value_and_grad(rosenbrock)(x), expected)


SYNTAX = [
    lambda x, y: x + y,
    lambda x, y: y - x,
    lambda x, y: x * y * x,
    lambda x, y: x / y + x.size / x,
    lambda x, y: -(x**3) + (1 - y) * x**0,
    lambda x, y: x.reshape(4, -1) * y[1, 0],
    lambda x, y: x[0].T.reshape((2, 6)) + y[-1],
    lambda x, y: x.transpose(1, 2, 0)[::-1, None, 1:3] * y[..., None, None],
    lambda x, y: x[..., 0] * y.T + x[:, :, 1],
    lambda x, y: sum(row * y for row in x),
]


@pytest.mark.parametrize("expression", SYNTAX)
def test_arithmetic_and_views_match_jax_to_second_order(expression):
    def first(x, y):
        flat = expression(x, y).reshape(-1)
        return flat * flat * normal(len(flat))

    def derivatives(grad, total):
        gradient = grad(lambda x, y: total(first(x, y)), (0, 1))
        second = grad(lambda x, y: sum(total(g * g) for g in gradient(x, y)), (0, 1))
        return lambda x, y: (gradient(x, y), second(x, y))

    x, y = normal(2, 3, 4), normal(3, 1)
    with jax.enable_x64():
        expected = jax.jit(derivatives(jax.grad, jax.numpy.sum))(x, y)
    ours = derivatives(ops.grad, lambda each: sum(each.reshape(-1)))
    assert_same(ours(x, y), expected)
    assert_same(ops.trace(ours, x, y)(x, y), expected)


def test_an_array_or_numpy_scalar_on_the_left_keeps_the_gradient():
    factor = normal(3, seed=1)
    gradient = ops.grad(lambda x: total(factor * x - np.float64(2) * x))(normal(3))
    assert_same(gradient, factor - 2)


def test_a_value_that_is_used_twice_gets_both_gradients():
    def ours(x):
        hidden = ops.mish(x)
        return total(ops.elementwise_mul(ops.elementwise_mul(hidden, hidden), x))

    x = normal(5, 4)
    expected = torch_value_and_grad(lambda x: (F.mish(x) ** 2 * x).sum(), x)
    assert_same(ops.value_and_grad(ours, (0,))(x), expected)


def test_gradients_are_separate_writable_arrays_with_the_dtypes_of_their_arguments():
    args = normal(3).astype(np.float32), normal(3), normal(3), normal(2).astype(np.float32)
    gradients = ops.grad(lambda a, b, c, unused: (a + b + c)[0], (0, 1, 2, 3))(*args)
    for gradient in gradients:
        gradient += 1
    assert_same(
        gradients, (np.float32([2, 1, 1]), np.r_[2.0, 1, 1], np.r_[2.0, 1, 1], np.ones(2, "f"))
    )


def test_python_numbers_do_not_widen_float32():
    value, _ = ops.value_and_grad(lambda x, a: (x * a / 2)[0], (0, 1))(np.ones(2, "f"), 0.5)
    assert value.dtype == np.float32


def test_a_constant_function_and_the_identity():
    assert_same(ops.value_and_grad(lambda x: 2.0)(normal(2)), (2.0, np.zeros(2)))
    assert_same(ops.value_and_grad(lambda x: x)(3.0), (3.0, 1.0))


def test_the_function_may_change_and_copy_its_containers():
    def function(tree):
        tree["a"] = tree["a"] * 3
        return tree.pop("a") + copy.deepcopy(tree)["b"]

    tree = {"a": 1.0, "b": 2.0}
    assert_same(ops.grad(function)(tree), {"a": 3.0, "b": 1.0})
    assert tree == {"a": 1.0, "b": 2.0}


def test_a_hessian_vector_product_matches_pytorch():
    x, w, direction = normal(5, 3), normal(3, 4), normal(3, 4, seed=1)
    slope = ops.grad(lambda w: sum(ops.mish(ops.fc(x, w)).reshape(-1)))
    product = ops.grad(lambda w: total(slope(w) * direction))(w)
    _, expected = torch.autograd.functional.hvp(
        lambda w: F.mish(torch.tensor(x) @ w).sum(), *to_torch((w, direction))
    )
    assert_same(product, expected)


def test_second_derivatives_reach_through_an_intermediate():
    rate, t = normal(4), normal(4, seed=1)
    slope = ops.grad(lambda t: sum(second_package().wave(rate, t)))
    assert_same(ops.grad(lambda t: sum(slope(t)))(t), -(rate**2) * np.sin(rate * t))


def test_nested_gradients_do_not_confuse_their_variables():
    assert ops.grad(lambda x: x * ops.grad(lambda y: x + y)(1.0))(1.0) == 1
    assert ops.grad(lambda x: x * ops.grad(lambda y: x * y)(2.0))(3.0) == 6


def test_an_order_that_was_not_generated_raises():
    with pytest.raises(ValueError, match=r"polar_grad.*order=2"):
        ops.grad(ops.grad(lambda angle: second_package().polar(2.0, angle).x))(0.5)
    with pytest.raises(ValueError, match="no further than the second"):
        ops.grad(ops.grad(ops.grad(ops.mish)))(0.5)


@pytest.mark.parametrize("outputs", ["x", "y", "xy"])
def test_any_of_several_outputs_may_be_used(outputs):
    def ours(radius, angle):
        result = second_package().polar(radius, angle)
        assert type(result.area) is np.ndarray
        return total(math.prod(getattr(result, name) for name in outputs))

    def theirs(radius, angle):
        result = {"x": radius * angle.cos(), "y": radius * angle.sin()}
        return math.prod(result[name] for name in outputs).sum()

    args = normal(4), normal(4, seed=1)
    assert_same(ops.value_and_grad(ours, (0, 1))(*args), torch_value_and_grad(theirs, *args))


def test_the_grad_of_two_packages_nests():
    from opgen.runtime.programs.gradients import grad as other_grad

    for outer, inner in [(ops.grad, other_grad), (other_grad, ops.grad)]:

        def function(x, inner=inner):
            return inner(lambda y: (x * y) * (y * x))(2.0)

        assert outer(function)(3.0) == 24


def test_an_input_declared_without_gradient_is_a_constant():
    gradient = ops.grad(lambda rate: total(second_package().wave(rate, normal(4))))(normal(4))
    assert_same(gradient, np.zeros(4))


def test_a_result_that_depends_on_an_intermediate_raises():
    with pytest.raises(ValueError, match="smooth_l1_loss: the result depends on diff"):
        ops.grad(lambda x: total(ops.forward(ops.smooth_l1_loss, x, normal(5, 2)).diff))(
            normal(5, 2)
        )


def test_the_backward_pass_replays_random_draws():
    def function(x):
        out = second_package().jitter(x)
        return sum(out), out

    x = normal(50)
    gradient, out = ops.grad(function, has_aux=True)(x)
    assert_same(gradient, 2 * out / x)
    assert not np.allclose(ops.grad(function, has_aux=True)(x)[1], out)

    def slope(x):
        gradient, out = ops.grad(function, has_aux=True)(x)
        return sum(gradient), out

    curvature, out = ops.grad(slope, has_aux=True)(x)
    assert_same(curvature, 2 * out / x**2)


def test_vjp_inside_grad_replays_random_draws():
    def slope(x):
        out, pullback = ops.vjp(second_package().jitter, x)
        return sum(pullback(np.ones(50)).x_grad), out

    curvature, out = ops.grad(slope, has_aux=True)(normal(50))
    assert_same(curvature, 2 * out / normal(50) ** 2)


def test_a_seed_gives_the_draws_of_the_plain_call():
    def function(x):
        return total(ops.rrelu(ops.rrelu(ops.rrelu(x, is_test=True), fix_seed=True)))

    ops.seed(3)
    expected = function(normal(5, 4))
    ops.seed(3)
    assert ops.value_and_grad(function)(normal(5, 4))[0] == expected


def assign(x):
    np.zeros(3)[:] = x


def change(x):
    x[0] = 1


@pytest.mark.parametrize(
    "use",
    [
        np.asarray, np.sum, np.sin, np.mean, np.transpose, assign, change, bool, abs,
        lambda x: np.multiply(np.ones(3), x),
        lambda x: np.concatenate([x, x]),
        lambda x: np.array([x, x], dtype=object),
        lambda x: np.array_equal(x, x),
        lambda x: np.ones(3) @ x,
        lambda x: np.float64(x[0]),
        lambda x: float(x[0]),
        lambda x: math.exp(x[0]),
        lambda x: 2**x,
        lambda x: x > 0,
        lambda x: x == 0,
        lambda x: ops.mish([x[0], x[1]]),
    ],
)  # fmt: skip
@pytest.mark.parametrize("transform", [lambda f, x: ops.grad(f)(x), ops.trace])
def test_a_traced_value_cannot_leave_the_record(transform, use):
    with pytest.raises(TypeError, match="a traced value cannot be"):
        transform(lambda x: use(x), normal(3))


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (lambda x: x.sum(), AttributeError, r"has no \.sum; use generated operators"),
        (lambda x: x[[0, 0]], TypeError, "has a list; use an operator"),
        (lambda x: x[True], TypeError, "has a bool"),
        (lambda x: x[0, 0], IndexError, r"does not fit the shape \(3,\)"),
        (lambda x: x**x, TypeError, "needs a number as its exponent"),
        (lambda x: x * "2", TypeError, "must hold real numbers"),
        (lambda x: ops.mish(x, threshold=x[0]), TypeError, "threshold must be a number"),
        (lambda x: ops.mish(x, out=np.empty(3)), TypeError, "out= needs plain arrays"),
        (lambda x: x, TypeError, r"float scalar, but returned the shape \(3,\)"),
        (lambda x: (x[0], x), TypeError, "returned a tuple; with has_aux=True"),
        (lambda x: None, TypeError, "returned a NoneType"),
        (lambda x: 1, TypeError, "returned the dtype int"),
    ],
)
def test_a_mistake_in_the_function_names_its_cause(use, error, message):
    with pytest.raises(error, match=message):
        ops.grad(use)(normal(3))


@pytest.mark.parametrize(
    ("options", "argument", "error", "message"),
    [
        ({}, {"n": [np.arange(2)]}, TypeError, r"argument 0\['n'\]\[0\] must hold floats.*int64"),
        ({}, 2, TypeError, "must hold floats"),
        ({}, np.ma.masked_array([1.0]), TypeError, "masked"),
        ({"argnums": 1}, 1.0, TypeError, "argnums is 1, but got 1 arguments"),
        ({"argnums": "x"}, 1.0, TypeError, "argnums must be an integer"),
        ({"argnums": (0, -1)}, 1.0, ValueError, "twice"),
        ({"has_aux": True}, 1.0, TypeError, r"must return \(result, aux\)"),
    ],
)
def test_a_bad_call_names_its_cause(options, argument, error, message):
    with pytest.raises(error, match=message):
        ops.grad(lambda x: x, **options)(argument)


def test_a_traced_value_that_outlives_its_function_raises():
    kept = []
    ops.grad(lambda x: kept.append(x) or x)(1.0)
    with pytest.raises(ValueError, match=r"mish: .* after its function has returned"):
        ops.mish(kept[0])


def test_a_long_chain_needs_no_recursion():
    def chain(x):
        for _ in range(3000):
            x = x * 1.001
        return x

    assert ops.grad(chain)(1.0) == pytest.approx(1.001**3000)


def test_the_tape_holds_only_what_the_grad_ops_read():
    def chain(x):
        for _ in range(20):
            x = ops.add(x, x)
        return total(x)

    x = normal(100_000)
    ops.grad(chain)(x)
    tracemalloc.start()
    ops.grad(chain)(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert x.nbytes < peak < 10 * x.nbytes


def test_threads_have_their_own_tapes():
    gradient, y = ops.grad(loss), normal(5, 2)
    inputs = [normal(5, 3, seed=seed) for seed in range(16)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda x: gradient(weights(), x, y), inputs))
    assert_same(found, [gradient(weights(), x, y) for x in inputs])
