"""Values and two derivatives of scalar functions, in kernels and in NumPy, against mpmath."""

import functools
import itertools

import mpmath as mp
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import opgen as og
from opgen.autodiff.grad_op import family
from opgen.checking.interpreter import Call, interpret
from opgen.checking.samples import grad_call

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

# Each function's first and second derivative.
UNARY = {
    "tan": lambda x: (mp.sec(x) ** 2, 2 * mp.tan(x) * mp.sec(x) ** 2),
    "asin": lambda x: ((1 - x * x) ** -0.5, x * (1 - x * x) ** -1.5),
    "acos": lambda x: (-((1 - x * x) ** -0.5), -x * (1 - x * x) ** -1.5),
    "atan": lambda x: (1 / (1 + x * x), -2 * x / (1 + x * x) ** 2),
    "sinh": lambda x: (mp.cosh(x), mp.sinh(x)),
    "cosh": lambda x: (mp.sinh(x), mp.cosh(x)),
    "asinh": lambda x: ((1 + x * x) ** -0.5, -x * (1 + x * x) ** -1.5),
    "acosh": lambda x: ((x * x - 1) ** -0.5, -x * (x * x - 1) ** -1.5),
    "atanh": lambda x: (1 / (1 - x * x), 2 * x / (1 - x * x) ** 2),
    "exp2": lambda x: (mp.ln2 * 2**x, mp.ln2**2 * 2**x),
    "log2": lambda x: (1 / (mp.ln2 * x), -1 / (mp.ln2 * x * x)),
    "log10": lambda x: (1 / (mp.ln10 * x), -1 / (mp.ln10 * x * x)),
    "lgamma": lambda x: (mp.psi(0, x), mp.psi(1, x)),
    "digamma": lambda x: (mp.psi(1, x), mp.psi(2, x)),
}
# The gradient, and the gradient of its first part. `r` is hypot(a, b).
BINARY = {
    "hypot": lambda a, b, r: (a / r, b / r, b * b / r**3, -a * b / r**3),
    "atan2": lambda a, b, r: (b / r**2, -a / r**2, -2 * a * b / r**4, (a * a - b * b) / r**4),
}
VALUES = {
    "exp2": lambda x: 2**x,
    "log2": lambda x: mp.log(x, 2),
    "lgamma": lambda x: mp.loggamma(x).real,
}
NAMES = [*UNARY, *BINARY]


@og.define(order=2)
def functions(op):
    for name in NAMES:
        operands = [op.input(f"{name}_{letter}", "n") for letter in "ab"[: 1 + (name in BINARY)]]
        op.output(f"{name}_y", getattr(og, name)(*operands), "n")


@functools.cache
def package():
    return og.compile([functions])


def in_kernels(operator, call):
    function = getattr(package(), operator.name)
    return function(**call.inputs)._asdict()


def derivatives(run, a, b):
    """For each function: its value, its gradient, and the gradient of that one's first part."""
    first, second, third = family(functions._operator())
    call = Call({each.name: a if each.name.endswith("a") else b for each in first.inputs}, {})
    values = run(first, call)
    call = grad_call(first, call, values, {name: np.ones_like(a) for name in values})
    slopes = run(second, call)
    incoming = {name: np.full_like(a, name.endswith("a_grad")) for name in slopes}
    curvatures = run(third, grad_call(second, call, slopes, incoming))
    found = [*values.items(), *slopes.items(), *curvatures.items()]
    return {
        name: np.array([x for key, x in found if key.startswith(f"{name}_") and "y_" not in key]).T
        for name in NAMES
    }


def exact(name, a, b):
    """None outside the domain, and where mpmath would take long."""
    if name in ("sinh", "cosh", "exp2") and abs(a) > 2000:
        return None
    if "gamma" in name and a < 0 and (a < -100 or a == int(a)):
        return None
    with mp.workprec(200):
        a, b = mp.mpf(a), mp.mpf(b)
        if name in BINARY:
            return [getattr(mp, name)(a, b), *BINARY[name](a, b, mp.hypot(a, b))]
        value = (VALUES.get(name) or getattr(mp, name))(a)
        return None if value.imag else [value, *UNARY[name](a)]


def points(dtype):
    largest = np.finfo(dtype).maxexp
    sizes = [*1.3 * 2.0 ** np.linspace(2 - largest, largest - 1, 16), 1e-9, 1e-4, 0.3, 0.8]
    sizes += [1 - 1e-6, 1 + 1e-6, 1.2, 2.25, 3.9, 4.75, 20.25, 89.2, 710.2, 1e11]
    sizes = [*sizes, *np.negative(sizes)]
    others = [0.7, -(2.0 ** (largest // -2 - 9)), 2.0 ** (largest - 0.25)]
    return np.array([*itertools.product(sizes, others)], dtype).T.copy()


each_way = pytest.mark.parametrize(
    ("run", "dtype"), [(in_kernels, np.float32), (interpret, np.float64)]
)


@each_way
def test_derivatives_keep_their_digits_wherever_they_are_in_range(run, dtype):
    (a, b), info = points(dtype), np.finfo(dtype)
    for name, rows in derivatives(run, a, b).items():
        compared = 0
        for x, y, row in zip(a.tolist(), b.tolist(), rows, strict=True):
            truths = exact(name, x, y) or ()
            for order, (actual, true) in enumerate(zip(row, truths, strict=bool(truths))):
                if abs(true) >= info.max:
                    if order:
                        break
                    continue
                # The zeros of these are differences.
                floor = 16 * info.eps if "gamma" in name and -100 < x < 2.5 else 4 * info.tiny
                message = f"part {order} of {name} at {x}, {y}"
                assert_allclose(actual, float(true), 32 * info.eps, floor, err_msg=message)
                compared += 1
        assert compared > 100


@each_way
def test_origins_infinities_and_nan(run, dtype):
    a, b = np.array([[0, np.inf, np.nan, -3], [0, 2, 1, -np.inf]], dtype)
    found = derivatives(run, a, b)
    assert_array_equal(
        found["hypot"][[0, 1, 3]], [[0] * 5, [np.inf, 1, 0, 0, 0], [np.inf, 0, -1, 0, 0]]
    )
    assert_array_equal(found["atan2"][:2], [[0] * 5, [dtype(np.pi / 2), 0, 0, 0, 0]])
    for name in ("atan", "asinh", "acosh", "log2", "digamma"):
        assert_array_equal(found[name][1, 1:], 0)
    for name in UNARY:
        assert_allclose(found[name][:, 0], getattr(torch, name)(torch.tensor(a)), 1e-6)
    assert all(np.isnan(rows[2]).all() for rows in found.values())


def test_functions_of_attrs_and_tests_for_infinity():
    @og.define
    def classify(op):
        x, count, shape = op.input("x", "n"), op.input("count", "n", dtype=int), op.attr("k", 2.5)
        op.output("infinite", og.isinf(x) | og.isinf(count), "n")
        op.output("finite", og.isfinite(x) & og.isfinite(count) & og.isfinite(shape), "n")
        op.output("scaled", og.atan2(shape, x) * og.lgamma(shape) + og.digamma(shape), "n")

    x = np.array([0, 3e38, -np.inf, np.inf, np.nan, 1e-45], np.float32)
    infinite, finite, scaled = og.compile(classify)(x, np.full(6, 2**63 - 1))
    assert_array_equal([infinite, finite], [np.isinf(x), np.isfinite(x)])
    assert_allclose(
        scaled, np.arctan2(2.5, x) * float(mp.loggamma(2.5)) + float(mp.psi(0, 2.5)), 1e-6
    )
