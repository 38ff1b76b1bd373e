"""Textbook formulas and derivative rules, against mpmath over the range of a float type."""

import math
from types import SimpleNamespace

import mpmath
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import generated as ops
import opgen as og
from opgen.autodiff.grad_op import family
from opgen.checking.examination import Examination
from opgen.checking.interpreter import Call, interpret
from opgen.checking.samples import grad_call

INF, NAN = math.inf, math.nan
LANGUAGE = {name: getattr(og, name) for name in og.__all__}
each_type = pytest.mark.parametrize("dtype", [np.float32, np.float64])

exact = SimpleNamespace(
    **{
        name: getattr(mpmath, name)
        for name in ["exp", "expm1", "log", "log1p", "sqrt", "tanh", "erf", "erfc"]
    },
    sigmoid=lambda x: 1 / (1 + mpmath.exp(-x)),
    softplus=lambda x: mpmath.log(1 + mpmath.exp(x)),
    logaddexp=lambda a, b: mpmath.log(mpmath.exp(a) + mpmath.exp(b)),
    rsqrt=lambda x: 1 / mpmath.sqrt(x),
    where=lambda condition, then, otherwise: then if condition else otherwise,
)

TEXTBOOK = [
    "log(1 + x)",
    "log(x + 1)",
    "log(1 - x)",
    "exp(x) - 1",
    "-1 + exp(x)",
    "1 - exp(x)",
    "log(1 + exp(x))",
    "log1p(exp(-x))",
    "log(1 - exp(x))",
    "log(exp(x) - 1)",
    "1 / (1 + exp(-x))",
    "3 / (exp(x) + 1)",
    "(1 + exp(-x)) ** -1",
    "x / (1 + exp(-x))",
    "exp(x) / (1 + exp(x))",
    "x * exp(x) / (exp(x) + 1)",
    "exp(-x) / (1 + exp(-x)) ** 2",
    "(exp(x) - 1) / (exp(x) + 1)",
    "log(sigmoid(x))",
    "1 - sigmoid(x)",
    "sigmoid(x) - 1",
    "log(1 - 1 / (1 + exp(-x)))",
    "log(where(x > 3, 1 - sigmoid(x), sigmoid(x)))",
    "1 - tanh(x) ** 2",
    "1 - tanh(x) * tanh(x)",
    "log(1 - tanh(x) ** 2)",
    "1 + tanh(x)",
    "1 - erf(x)",
    "0.5 * x * (1 + erf(x / 2))",
    "x * tanh(log(1 + exp(x)))",
    "log(exp(x) + exp(2 * x))",
    "log(2 + exp(x) + exp(2 * x))",
    "exp(x) / (exp(x) + exp(2 * x))",
    "exp(2 * x) / (exp(x) + exp(2 * x) + exp(4 * x))",
]
RULES = [
    *(f"{name}(x)" for name in ["sqrt", "rsqrt", "exp", "expm1", "log", "log1p"]),
    *(f"{name}(x)" for name in ["tanh", "erf", "erfc", "sigmoid", "softplus"]),
    *("logaddexp(x, 0.5)", "3 / x", "x / 3", "x ** 2.5", "x ** -0.25", "x ** -2", "1.5 ** x"),
]


def declared(formulas, order=1):
    """Each formula has an input and an output of its own."""

    def declare(op):
        for n, formula in enumerate(formulas):
            op.output(f"y{n}", eval(formula, {**LANGUAGE, "x": op.input(f"x{n}", "n")}), "n")

    return og.define(declare, name="formulas", order=order)


def sweep(dtype):
    largest = np.finfo(dtype).maxexp
    sizes = [*1.3 * 2.0 ** np.linspace(2 - largest, largest - 4, 14), 1e-9, 1e-4, 0.3, 0.8, 2.5]
    sizes += [5, 9, 20, 40, 80, 90, 300, 700, 800]
    return np.array([*sizes, *np.negative(sizes)], dtype)


def exact_value_and_slope(formula, x, dtype):
    """With enough digits for any cancellation, or None beyond mpmath's reach."""
    if abs(x) > 2000 and any(
        name in formula for name in ("exp", "erf", "tanh", "sig", "so", "* x")
    ):
        return None
    if abs(x) > 30 and "erf" in formula:
        return None

    def f(x):
        return eval(formula, {**vars(exact), "x": x})

    tail = 1.5 * x * x if "erf" in formula else 3 * min(abs(x), 400)
    with mpmath.workprec(200 + int(tail) + 2 * max(0, -math.frexp(x)[1])):
        point = mpmath.mpf(x)
        step = abs(point) * mpmath.mpf(2) ** -40
        value, slope = f(point), (f(point + step) - f(point - step)) / (2 * step)
    is_in_range = all(v.imag == 0 and abs(v) < np.finfo(dtype).max for v in (value, slope))
    return (float(value.real), float(slope.real)) if is_in_range else None


def assert_accurate(formula, x, values, slopes):
    info = np.finfo(x.dtype)
    known = {n: exact_value_and_slope(formula, float(each), x.dtype) for n, each in enumerate(x)}
    known = {n: pair for n, pair in known.items() if pair}
    assert len(known) > 10
    for n, pair in known.items():
        # Rounding a square or a logarithm in an exponent costs digits in proportion to it.
        tolerance = info.eps * (100 if "erf" in formula or "x ** " in formula else 16)
        message = f"{formula} at {x[n]}"
        assert_allclose([values[n], slopes[n]], pair, tolerance, info.tiny, err_msg=message)


@each_type
@pytest.mark.parametrize("formulas", [RULES[:6], RULES[6:12], RULES[12:]], ids="abc")
def test_derivative_rules_in_kernels(formulas, dtype):
    own, x = og.compile([declared(formulas)]), np.append(sweep(dtype), dtype(NAN))
    values, pullback = own.vjp(own.formulas, *[x] * len(formulas))
    slopes = pullback(*[np.ones_like(x)] * len(formulas))
    for formula, value, slope in zip(formulas, values, slopes, strict=True):
        assert_accurate(formula, x[:-1], value, slope)
        assert np.isnan(value[-1]), formula


def interpreted(declaration, **inputs):
    """The outputs, and the gradients of their sum."""
    forward, grad_op, *_ = family(declaration._operator())
    call = Call({name: np.asarray(x) for name, x in inputs.items()}, {})
    results = interpret(forward, call)
    incoming = {name: np.ones_like(x) for name, x in results.items()}
    return results | interpret(grad_op, grad_call(forward, call, results, incoming))


@pytest.mark.parametrize("formula", TEXTBOOK)
def test_textbook_formulas(formula):
    x = np.append(sweep(np.float64), NAN)
    results = interpreted(declared([formula]), x0=x)
    assert_accurate(formula, x[:-1], results["y0"], results["x0_grad"])
    assert np.isnan(results["y0"][-1])


@pytest.mark.parametrize(
    ("formula", "values", "slopes"),
    [
        ("log(1 + exp(x))", [0, INF], [0, 1]),
        ("log(sigmoid(x))", [-INF, 0], [1, 0]),
        ("1 / (1 + exp(-x))", [0, 1], [0, 0]),
        ("log(1 - tanh(x) ** 2)", [-INF, -INF], [2, -2]),
        ("x * sigmoid(1.702 * x)", [0, INF], [0, 1]),
        ("sigmoid(-x) * x", [-INF, 0], [1, 0]),
        ("x / (1 + exp(-x))", [0, INF], [0, 1]),
        ("x * tanh(x)", [INF, INF], [-1, 1]),
        ("x * tanh(log(1 + exp(x)))", [0, INF], [0, 1]),
        ("x / 2 * (1 + erf(x / 2 ** 0.5))", [0, INF], [0, 1]),
        ("0.5 * x * (1 + tanh(0.8 * (x + 0.044715 * x ** 3)))", [0, INF], [0, 1]),
    ],
)
def test_limits(formula, values, slopes):
    results = interpreted(declared([formula]), x0=[-INF, INF, NAN])
    assert_array_equal(results["y0"], [*values, NAN])
    assert_array_equal(results["x0_grad"], [*slopes, NAN])


@pytest.mark.parametrize("formula", ["log(1 - tanh(x) ** 2)", "x * sigmoid(x)", "log(sigmoid(x))"])
def test_second_derivatives_pass_finite_differences(formula):
    Examination(declared([formula], order=2)._operator()).formulas()


def test_a_shared_probability_and_a_declared_gradient():
    @og.define
    def entropy(op):
        x, y = op.input("x"), op.input("y", grad=False)
        p = op.output("p", 1 / (1 + og.exp(-x)), grad=False)
        loss = op.output("loss", -(y * og.log(p) + (1 - y) * og.log(1 - p)))
        op.grad(x, loss.grad * ((1 - y) * p - y * (1 - p)))

    own = og.compile([entropy])
    (p, loss), pullback = own.vjp(own.entropy, *np.float32([[20, 20, -300], [0, 1, 1]]))
    assert_allclose(p, [1, 1, 0], 1e-6)
    assert_allclose(loss, [20, math.exp(-20), 300], 1e-6)
    assert_allclose(pullback(np.ones_like(loss)).x_grad, [1, -math.exp(-20), -1], 1e-6)
    assert r"\mathrm{log}\left(1 - p\right)" in own.entropy.__doc__
    assert "softplus" not in own.entropy.__doc__
    assert "sigmoid" not in own.entropy.__doc__


ROWS = {
    "log(sum(exp(x), 'k'))": lambda x: x.logsumexp(1),
    "log(mean(exp(x), 'k'))": lambda x: x.logsumexp(1) - math.log(3),
    "log(1 + sum(exp(x), 'k'))": lambda x: torch.logaddexp(x.logsumexp(1), torch.tensor(0)),
    "log(sum(where(x < 900, exp(x), 0), 'k'))": lambda x: x.where(x < 900, -INF).logsumexp(1),
    "(exp(x) / sum(exp(x), 'k')).at(k=1)": lambda x: x.softmax(1)[:, 1],
    "log(exp(x) / sum(exp(x), 'k')).at(k=1)": lambda x: x.log_softmax(1)[:, 1],
    "log((exp(x) / sum(exp(x), 'k')).at(k=1))": lambda x: x.log_softmax(1)[:, 1],
    "log(exp(x.at(k=1)) / sum(exp(x), 'k'))": lambda x: x.log_softmax(1)[:, 1],
}


@pytest.mark.parametrize("formula", ROWS)
def test_sums_of_exponentials(formula):
    @og.define
    def rows(op):
        op.output("out", eval(formula, {**LANGUAGE, "x": op.input("x", "n k")}), "n")

    x = [[1000, 0, 999], [-1000, -1001, -999], [800, 801, -INF], [0.5, -1, 2]]
    leaf = torch.tensor(x, dtype=torch.float64, requires_grad=True)
    (expected := ROWS[formula](leaf)).sum().backward()
    results = interpreted(rows, x=x)
    assert_allclose(results["out"], expected.detach(), 1e-12)
    assert_allclose(results["x_grad"], leaf.grad, 1e-12, 1e-15)


def test_a_recurrence_of_logarithms():
    @og.define
    def running(op):
        x, t = op.input("x", "t"), op.axis("t")
        total = og.recur("t", lambda h: og.log(og.exp(h.at(t=t - 1, fill=-INF)) + og.exp(x)))
        op.output("out", total)

    own, x = og.compile([running]), np.float32([-200, -201, 100, 101, 0])
    leaf = torch.tensor(x, dtype=torch.float64, requires_grad=True)
    (expected := leaf.logcumsumexp(0)).sum().backward()
    out, pullback = own.vjp(own.running, x)
    assert_allclose(out, expected.detach(), 1e-6)
    assert_allclose(pullback(np.ones_like(x)).x_grad, leaf.grad, 1e-4, 1e-30)


def test_integers_are_left_alone():
    @og.define
    def counts(op):
        op.output("out", og.log(1 + op.input("n", dtype=int)))

    forward = counts._operator()
    assert family(forward)[0] is forward


def value_and_slope(operator, x, *others, **attrs):
    out, pullback = ops.vjp(operator, np.float32(x), *others, **attrs)
    return out, pullback(np.ones_like(out))[0]


@pytest.mark.parametrize(
    ("name", "attrs", "lowest"),
    [
        ("gelu", {}, 0),
        ("gelu", {"approximate": "tanh"}, 0),
        ("silu", {}, 0),
        ("mish", {}, 0),
        ("mish", {"threshold": 0.0}, 0),
        ("softplus", {}, 0),
        ("elu", {}, -1),
    ],
)
@pytest.mark.parametrize("repeats", [1, 2**13])
def test_limits_of_activations(name, attrs, lowest, repeats):
    x = np.float32([-INF, -3e38, -1e20, 1e20, 3e38, INF, NAN] * repeats)
    out, slope = value_and_slope(getattr(ops, name), x, **attrs)
    assert_array_equal(out, np.maximum(x, lowest))
    assert_array_equal(slope, np.heaviside(x, 0))


def test_limits_of_swiglu():
    out, slope = value_and_slope(ops.swiglu, [-INF, INF], np.float32([3, 3]))
    assert_array_equal([out, slope], [[0, INF], [0, 3]])


@pytest.mark.parametrize("gamma", [0.0, 0.05, 0.5, 2.0])
def test_limits_of_the_focal_loss(gamma):
    logits, targets = [100, 110, INF, -INF, 110, INF, -INF], np.float32([1, 1, 1, 0, 0, 0, 1])
    out, slope = value_and_slope(ops.sigmoid_focal_loss, logits, targets, gamma=gamma)
    assert_allclose(out, [0, 0, 0, 0, 82.5, INF, INF], atol=1e-38)
    assert_allclose(slope, [0, 0, 0, 0, 0.75, 0.75, -0.25], atol=1e-38)


def test_an_infinite_logit_takes_all_the_probability():
    logits = [[INF, 0, -INF], [INF, 0, -INF], [INF, NAN, 0], [-INF] * 3]
    out, slope = value_and_slope(ops.softmax_cross_entropy, logits, [0, 1, 0, 0])
    assert_array_equal(out, [0, INF, NAN, NAN])
    assert_array_equal(slope, [[0, 0, 0], [1, -1, 0], [NAN] * 3, [NAN] * 3])
    assert_array_equal(ops.log_softmax(np.float32(logits))[1:3], [[0, -INF, -INF], [NAN] * 3])


def test_a_sharp_smooth_l1_loss_is_the_l1_loss():
    out, slope = value_and_slope(
        ops.smooth_l1_loss, [[0, 2, -3]], np.zeros((1, 3), "f"), sigma=1e22
    )
    assert_array_equal(out, [[5]])
    assert_array_equal(slope, [[0, 1, -1]])


def test_an_infinite_frame_makes_an_infinite_alignment():
    x, y = np.zeros((5, 3, 1), np.float32), np.ones((5, 4, 1), np.float32)
    x[0, 0] = x[1, 1] = x[2, 2] = y[3, 1] = x[4, 0] = INF
    x[4, 1] = NAN
    assert_array_equal(ops.soft_dtw(x, y), [INF, INF, INF, INF, NAN])


@pytest.mark.parametrize("scale", [1e-15, 1e15, 1e18])
@pytest.mark.parametrize(
    ("name", "shape", "others", "attrs"),
    [
        ("layer_norm", (3,), (), {}),
        ("rms_norm", (3,), (), {}),
        ("group_norm", (1, 3), (), {"num_groups": 1}),
        ("batch_norm", (3, 1), np.float32([[0], [1]]), {}),
    ],
)
def test_gradients_of_norms_at_any_scale(name, shape, others, attrs, scale):
    leaf = torch.tensor([1.0, 2, 4], dtype=torch.float64, requires_grad=True)
    z = leaf if name == "rms_norm" else leaf - leaf.mean()
    (z / z.square().mean().sqrt())[0].backward()
    x = np.float32([scale, 2 * scale, 4 * scale]).reshape(shape)
    _, pullback = ops.vjp(getattr(ops, name), x, *others, epsilon=0.0, **attrs)
    slopes = pullback(np.float32([1, 0, 0]).reshape(shape)).x_grad
    assert_allclose(slopes.ravel(), leaf.grad / scale, 1e-5)
