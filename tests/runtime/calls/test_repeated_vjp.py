"""A `vjp` that has been seen before skips its checks, and must do just what the first one did."""

import gc
import weakref

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import generated as ops
from scripts.benchmark.case import Job
from scripts.benchmark.cases import LIBRARY

SMALL = [case for case in LIBRARY if case.differentiable and not case.blas]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype("float32")


@pytest.mark.parametrize("case", SMALL, ids=lambda case: case.name)
def test_a_repeat_gives_the_bits_of_a_first_call(case):
    function, arrays = getattr(ops, case.operator), Job.of(case, 2**16).arrays
    function._operator.cache.clear()
    results = []
    for _ in range(3):
        ops.seed(1)
        out, pullback = ops.vjp(function, *arrays, **case.attrs)
        outs = out if isinstance(out, tuple) else (out,)
        incoming = [normal(*outs[0].shape)] + [None] * (len(function._operator.grad.incoming) - 1)
        results.append((type(out), type(grads := pullback(*incoming)), *outs, *grads))
    assert function._operator.cache
    for repeat in results[1:]:
        np.testing.assert_equal(repeat, results[0])


def test_each_pullback_keeps_its_own_call():
    x = normal(3, 5)
    pairs = [(x, x), (x, x), *((normal(3, 5, seed=n), normal(3, 5, seed=n + 1)) for n in (1, 3))]
    pullbacks = [ops.vjp(ops.multiply, a, b)[1] for a, b in pairs]
    for (a, b), pullback in zip(pairs, pullbacks, strict=True):
        for g in (x, x, x.astype("float64"), x[::-1], np.asfortranarray(x)):
            assert_allclose(pullback(g), (g * b, g * a), rtol=1e-6)
            for wrt in ("y", ("y",), ["y"], {"y"}):
                assert pullback(g, wrt=wrt).x_grad is None
                assert_allclose(pullback(g, wrt=wrt).y_grad, g * a, rtol=1e-6)


def test_keywords_in_any_order_reach_their_inputs():
    x, y = normal(4), normal(4, seed=1)
    for _ in range(2):
        for named in ({"x": x, "y": y}, {"y": y, "x": x}):
            assert_array_equal(ops.vjp(ops.subtract, **named)[0], x - y)
        assert_array_equal(ops.vjp(ops.subtract, y, y=x)[0], y - x)


def test_an_attr_in_an_array_is_read_at_every_call():
    x = normal(4, 4)
    for axis in (0, 1, 0):
        out, _ = ops.vjp(ops.softmax, x, axis=np.array(axis))
        assert_allclose(out, torch.tensor(x).softmax(axis), rtol=1e-6)


def test_bad_arguments_are_refused_after_good_ones():
    x = normal(4, 4)
    for _ in range(3):
        _, pullback = ops.vjp(ops.softmax, x, axis=1)
        pullback(x)
    with pytest.raises(TypeError, match="axis must be"):
        ops.vjp(ops.softmax, x, axis=True)
    with pytest.raises(TypeError, match="expected the gradients out_grad, but got 2"):
        pullback(x, x)
    with pytest.raises(ValueError, match="out_grad"):
        pullback(x[:3])
    table = normal(5, 2)
    for _ in range(2):
        ops.vjp(ops.embedding, np.array([4]), table)
    with pytest.raises(IndexError, match="has 5"):
        ops.vjp(ops.embedding, np.array([5]), table)


def test_repeats_draw_afresh_and_their_pullbacks_replay():
    x = np.ones(1000, "float32")
    calls = [ops.vjp(ops.dropout, x, is_test=False) for _ in range(4)]
    assert len({out.tobytes() for out, _ in calls}) == 4
    for out, pullback in calls * 2:
        assert_array_equal(pullback(x).x_grad, out)


def test_no_array_outlives_its_pullback_and_unread_ones_go_at_once():
    for function, is_read in [(ops.multiply, True), (ops.add, False)] * 2:
        x = normal(700, 30)
        out, pullback = ops.vjp(function, x, x)
        pullback(out), pullback(out)
        alive = weakref.ref(x)
        del x
        assert (alive() is not None) == is_read
        del pullback
        gc.collect()
        assert alive() is None
