"""An operator plans once for all values of a free attr, and remembers only so many plans."""

import numpy as np
import pytest
import torch
from machines import running_on
from numpy.testing import assert_allclose, assert_array_equal

import generated as ops
import generated.torch as torch_ops
import opgen as og
from generated._runtime.cpu.backend import Cpu

X = np.linspace(-3, 3, 24, dtype="float32").reshape(4, 6)


class Counting(Cpu):
    """Its executables claim to be of this size."""

    def __init__(self, nbytes=1):
        super().__init__()
        self.plans, self.nbytes = [], nbytes

    def prepare(self, plan, signature):
        self.plans.append(plan)
        executable = super().prepare(plan, signature)
        executable.nbytes = self.nbytes
        return executable


@og.define
def stretched(op):
    x = op.input("x", "n k")
    gain, repeats = op.attr("gain", 2.0), op.attr("repeats", 1)
    bounds, shift = op.attr("bounds", (0.0, 1.0)), op.attr("shift", 0)
    op.require(bounds[0] < bounds[1], "the bounds must rise")
    r = op.axis("r", size=repeats)
    moved = x.at(k=(op.axis("k") + shift) % op.size("k"))
    y = og.where(gain > 5, -moved, moved / gain) + bounds[1] + r
    op.output("out", y, "n k r")


def test_new_slopes_need_no_new_plan_at_any_entry_point():
    out, ones = np.empty_like(X), np.ones_like(X)
    with running_on(backend := Counting(), ops.leaky_relu, ops.leaky_relu_grad):
        for slope in [*np.linspace(0.1, 0.9, 40).tolist(), 0.0, 3, np.float32(0.3), np.array(0.7)]:
            slopes = np.where(X > 0, 1, np.float32(slope))
            y, pullback = ops.vjp(ops.leaky_relu, X, negative_slope=slope)
            for found in (
                y,
                ops.leaky_relu(X, negative_slope=slope),
                ops.leaky_relu(X, negative_slope=slope, out=out),
                torch_ops.leaky_relu(torch.from_numpy(X), negative_slope=float(slope)),
            ):
                assert_array_equal(found, X * slopes)
            assert_array_equal(pullback(ones).x_grad, slopes)
    assert len(backend.plans) == 2


@pytest.mark.parametrize("size", [24, 2**18])
def test_a_new_value_gives_the_bits_of_a_first_call(size):
    x = np.resize(X, size)
    calls = [(ops.leaky_relu, {"negative_slope": s}) for s in (1.0, 0.5, -1.0, np.nan, -0.0, 1.0)]
    calls += [
        (ops.dropout, {"p": p, "fix_seed": True, "seed": seed})
        for p, seed in [(0.5, 1), (0.25, -(2**63)), (0.0, 5), (1.0, 2**63 - 1), (0.5, 2)]
    ]
    found = [function(x, **attrs).tobytes() for function, attrs in calls]
    assert len(set(found[-5:])) == 5
    for (function, attrs), later in zip(calls, found, strict=True):
        function._operator.cache.clear()
        assert function(x, **attrs).tobytes() == later


@pytest.mark.parametrize("attrs", [{"p": 1.5}, {"p": np.nan}, {"p": True}, {"seed": 2**63}])
def test_a_new_value_is_checked(attrs):
    for p in (0.25, 0.5):
        ops.dropout(X, p=p), ops.vjp(ops.dropout, X, p=p)
    for call in (ops.dropout, lambda x, **attrs: ops.vjp(ops.dropout, x, **attrs)):
        with pytest.raises((TypeError, ValueError), match=f"^dropout: {next(iter(attrs))} must"):
            call(X, **attrs)


def test_attrs_that_change_branches_positions_and_shapes():
    function = og.compile([stretched]).stretched
    for gain, shift, repeats, top in [(2, 0, 1, 1), (4, 0, 1, 3), (6, 1, 1, 2), (3, 2, 2, 1)] * 2:
        moved = np.roll(X, -shift, 1)
        expected = (-moved if gain > 5 else moved / gain)[..., None] + top + np.arange(repeats)
        found = function(X, gain=gain, shift=shift, repeats=repeats, bounds=(0, top))
        assert_allclose(found, expected, atol=1e-6)
    with pytest.raises(ValueError, match="the bounds must rise"):
        function(X, gain=2, bounds=(0, -1))
    with pytest.raises(TypeError, match="bounds must be"):
        function(X, gain=2, bounds=(False, 1))


@pytest.mark.parametrize(("nbytes", "plans"), [(2**20, 6), (2**22, 12), (2**30, 12)])
def test_plans_are_forgotten_by_their_size(nbytes, plans):
    with running_on(backend := Counting(nbytes), ops.relu):
        for size in [*range(2, 8)] * 2:
            for _ in range(2):
                assert_array_equal(ops.relu(X.ravel()[-size:]), X.ravel()[-size:])
    assert len(backend.plans) == plans
