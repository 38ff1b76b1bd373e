"""Calls from `@njit` functions, against the same calls from Python."""

import gc
import re
import sys
import tracemalloc

import numba
import numpy as np
import pytest
from arrays import normal
from numpy.testing import assert_array_equal
from projects import ROOT

import generated as ops
import opgen as og

X, W, IDS = normal(6, 8), normal(8, 5, seed=1), np.array([3, 0, 3, 5])


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif expected is not None:
        assert_array_equal(actual, expected, strict=True)


CALLS = {
    "absent input and a string": lambda x, w, n: ops.fc(x, w, activation_type="relu"),
    "views and numbers": lambda x, w, n: (ops.multiply(x[::-1, ::2], 2.5), ops.add(n, x.T)),
    "attrs that decide the rank": lambda x, w, n: (
        ops.reduce_sum(x),
        ops.reduce_sum(x, axis=n % 2),
        ops.reduce_sum(x, axis=(0, 1), keepdims=True),
    ),
    "attrs that vary": lambda x, w, n: (ops.leaky_relu(x, negative_slope=n / 7), ops.topk(x, k=n)),
    "grad op": lambda x, w, n: ops.fc_grad(x, w, None, x[:, :5].copy()),
    "some gradients": lambda x, w, n: ops.fc_grad(x, w, w[0], x[:, :5].copy(), wrt=("w",)),
    "saved output": lambda x, w, n: ops.softmax_grad(x, x, saved_out=ops.softmax(x)),
    "ids and float64": lambda x, w, n: ops.embedding(IDS.astype(np.int32), x.astype(np.float64)),
}


@pytest.mark.parametrize("name", CALLS)
def test_results_are_those_of_python(name):
    compiled = numba.njit(CALLS[name])
    for rows, n in [(6, 1), (6, 1), (6, 2), (12, 2), (6, 1)]:
        x = normal(rows, 8, seed=n)
        assert_same(compiled(x, W, n), CALLS[name](x, W, n))


def test_out_may_overlap_an_input_or_be_a_view():
    def shift(x, gap):
        return ops.cumsum(x[:40], out=x[gap : gap + 40])

    def spaced(x, gap):
        return ops.mish(x[:40], out=x[gap : gap + 80 : 2])

    for function in (shift, spaced):
        compiled = numba.njit(function)
        for gap in (50, 50, 3, 0, 50):
            ours, theirs = normal(200), normal(200)
            assert np.shares_memory(compiled(ours, gap), ours)
            function(theirs, gap)
            assert_array_equal(ours, theirs)


def test_two_destinations_must_stay_apart_on_a_repeated_call():
    @og.define
    def both(op):
        x = op.input("x")
        op.output("double", 2 * x)
        op.output("square", x * x)

    function = og.compile(both)
    compiled = numba.njit(lambda x, a, b: function(x, out=(a, b)))
    first, second = np.empty((2, *X.shape), np.float32)
    for _ in range(2):
        assert_array_equal(compiled(X, first, second).square, X * X)
    with pytest.raises(ValueError, match="overlaps the destination of another output"):
        compiled(X, first, first)


def test_bad_calls_raise_the_usual_errors():
    for function, good, bad in [
        (lambda a, b: ops.fc(a, b), (X, W), (X, W.T.copy())),
        (lambda a, b: ops.embedding(a, b), (IDS, X), (IDS + 1, X)),
        (lambda a, b: ops.mish(a, out=b), (X, X.copy()), (X, W.copy())),
        (lambda a, p: ops.dropout(a, p=p), (X, 0.5), (X, 1.5)),
    ]:
        compiled = numba.njit(function)
        compiled(*good), compiled(*good)
        with pytest.raises((ValueError, IndexError)) as expected:
            function(*bad)
        with pytest.raises(expected.type) as actual:
            compiled(*bad)
        assert str(actual.value) == str(expected.value)


def test_a_rank_that_varies_is_refused():
    compiled = numba.njit(lambda x, keeps: ops.reduce_sum(x, axis=0, keepdims=keeps))
    assert compiled(X, False).shape == (8,)
    with pytest.raises(TypeError, match="write the attrs that decide its rank as constants"):
        compiled(X, True)


def test_each_call_draws_afresh_from_the_packages_stream():
    def draws(x):
        return [ops.dropout(x) for _ in range(3)]

    compiled = numba.njit(draws)
    ops.seed(1)
    actual = compiled(X)
    ops.seed(1)
    assert_array_equal(actual, draws(X))


@pytest.mark.parametrize("size", [16, 600])
def test_a_repeated_call_runs_no_python_and_leaks_nothing(size):
    @numba.njit(nogil=True)
    def steps(x, w, count):
        y = x.copy()
        for _ in range(count):
            ops.tanh(ops.fc(y, w), out=y)
            ops.multiply_grad(y, w[0], ops.softmax(y, axis=0))
        return y

    x, frames = normal(size, size), []
    steps(x, x, 3)
    tracemalloc.start()
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame.f_code))
    try:
        steps(x, x, 2000 // size)
    finally:
        sys.setprofile(None)
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    assert [each for each in frames if "_runtime" in each.co_filename] == []
    assert len(frames) < 3  # Numba's own, to box the result
    assert held < 2**13


def test_rows_of_a_parallel_loop():
    def rows(x):
        y = np.empty_like(x)
        for row in numba.prange(len(x)):
            ops.softmax(x[row], out=y[row])
        return y

    assert_array_equal(numba.njit(parallel=True)(rows)(X), rows(X))


def test_numba_may_be_imported_later_and_may_cache_the_caller(project):
    project.write(
        "program.py",
        """
        import importlib.util, sys
        from generated import relu
        assert importlib.util.find_spec("numba") and "numba" not in sys.modules
        import numba, numpy as np

        @numba.njit(cache=True)
        def total(x):
            return relu(x).sum()

        print(total(np.array([-1.0, 2.0, 3.0])), len(total.stats.cache_hits))
        """,
    )
    settings = {"PYTHONPATH": ROOT, "PYTHONWARNINGS": "error"}
    assert [project.python("import program", **settings) for _ in range(2)] == ["5.0 0", "5.0 1"]


def test_the_simulation_settles_and_has_the_slope_of_finite_differences(capsys):
    from examples import simulation_numba

    simulation_numba.main()
    *_, settled, slopes = capsys.readouterr().out.splitlines()
    assert int(settled.partition("%")[0]) > 50
    ours, numeric = map(float, re.findall(r"-?\d+\.\d+", slopes))
    assert ours == pytest.approx(numeric, abs=2e-6) != 0
