"""Recurrences with products in their steps, which run in tiles with the steps around them."""

import functools
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from arrays import assert_agrees_with_pytorch, normal, normal64
from machines import MINIATURE
from numpy.testing import assert_allclose, assert_array_equal

import generated as ops
import opgen as og
from opgen.project.explaining import explanation
from opgen.runtime.cpu import threads
from opgen.runtime.cpu.backend import Cpu

compiled = functools.cache(og.compile)


def layer(op, pattern="t b i"):
    x, u, w = op.input("x", pattern), op.input("u", "h i"), op.input("w", "h j")
    j = op.axis("j", size=op.size("h"))
    return og.sum(x * u, "i"), lambda state: og.sum(state.at(h=j) * w, "j"), op.axis("t")


def scanned(step, drive, *states):
    outputs = []
    for row in drive:
        states = step(row, *(row * 0 + each for each in states))
        outputs.append(states[0])
    return torch.stack(outputs)


@og.define
def batch_first(op):
    drive, fed, t = layer(op, "b t i")
    h = og.recur("b t h", lambda h: og.tanh(drive + fed(h.at(t=t - 1, fill=0))))
    op.output("out", h, "b t h")


def torch_batch_first(x, u, w):
    def step(row, h):
        return ((row + h @ w.T).tanh(),)

    return scanned(step, x.swapaxes(0, 1) @ u.T, 0).swapaxes(0, 1)


@og.define
def three_back(op):
    """Its lag is longer than the shortest tiles."""
    drive, fed, t = layer(op)

    def step(h):
        return og.tanh(drive + fed(h.at(t=t - 1, fill=0))) - h.at(t=t - 3, fill=1) / 2

    op.output("out", og.sin(og.recur("t b h", step)), "t b h")


def torch_three_back(x, u, w):
    def step(row, one, two, three, count):
        before = torch.where(count > 0, one, 0)
        return (row + before @ w.T).tanh() - three / 2, one, two, count + 1

    return scanned(step, x @ u.T, 1, 1, 1, 0).sin()


@og.define
def hidden_cell(op):
    drive, fed, t = layer(op)

    def step(h, c):
        gate = og.sigmoid(drive + fed(h.at(t=t - 1, fill=0)))
        cell = gate * c.at(t=t - 1, fill=0) + (1 - gate) * drive
        return og.tanh(cell), cell

    op.output("out", og.recur(("t b h", "t b h"), step)[0], "t b h")


def torch_hidden_cell(x, u, w):
    def step(row, h, c):
        cell = torch.lerp(row, c, (row + h @ w.T).sigmoid())
        return cell.tanh(), cell

    return scanned(step, x @ u.T, 0, 0)


@og.define
def normalised(op):
    drive, fed, t = layer(op)

    def step(h):
        z = drive + fed(h.at(t=t - 1, fill=0))
        centred = z - og.mean(z, "h")
        return og.tanh(centred / og.sqrt(og.mean(centred**2, "h") + 1))

    op.output("out", og.recur("t b h", step), "t b h")


def torch_normalised(x, u, w):
    return scanned(
        lambda row, h: (F.layer_norm(row + h @ w.T, [len(w)], eps=1).tanh(),), x @ u.T, 0
    )


@og.define
def both_ways(op):
    """What follows the sweeps looks ahead of one of them, and reduces over all steps."""
    drive, fed, t = layer(op)
    onward = og.recur("t b h", lambda h: og.tanh(drive + fed(h.at(t=t - 1, fill=0))))
    back = og.recur("t b h", lambda h: og.tanh(onward + fed(h.at(t=t + 1, fill=0))))
    op.output("out", og.sum(back.at(t=t - 1, fill=0) * drive, "t") + og.max(back, "t"), "b h")


def torch_both_ways(x, u, w):
    def step(row, h):
        return ((row + h @ w.T).tanh(),)

    back = scanned(step, scanned(step, x @ u.T, 0).flip(0), 0).flip(0)
    return (back[:-1] * (x @ u.T)[1:]).sum(0) + back.amax(0)


@og.define
def looks_ahead(op):
    drive, fed, t = layer(op)
    around = drive.at(t=t + 1, fill=0) * og.exp(drive / 4).at(t=t - 2, fill=0)
    h = og.recur("t b h", lambda h: og.tanh(around + fed(h.at(t=t - 1, fill=0))))
    op.output("out", h.at(t=op.size("t") - 1), "b h")


def torch_looks_ahead(x, u, w):
    drive = x @ u.T
    around = F.pad(drive, (0, 0, 0, 0, -1, 1)) * F.pad((drive / 4).exp(), (0, 0, 0, 0, 2, -2))
    return scanned(lambda row, h: ((row + h @ w.T).tanh(),), around, 0)[-1]


CASES = [
    (three_back, torch_three_back),
    (hidden_cell, torch_hidden_cell),
    *(
        pytest.param(*each, marks=pytest.mark.slow)
        for each in [
            (batch_first, torch_batch_first),
            (normalised, torch_normalised),
            (both_ways, torch_both_ways),
            (looks_ahead, torch_looks_ahead),
        ]
    ),
]


@pytest.mark.parametrize(("declaration", "reference"), CASES)
def test_tiles_of_any_length_give_the_values_and_gradients(declaration, reference, monkeypatch):
    function, rows, width = compiled(declaration), 17, 47
    members = function._operator, function._operator.grad
    for steps, elements in [(7, 1), (23, 2**14), (24, 2**15), (5, 2**20)]:
        machine = replace(MINIATURE, variant_cycles=10**9, shared_elements=elements)
        for each in members:
            monkeypatch.setattr(each, "backend", Cpu(machine))
        shape = (rows, steps, 5) if declaration is batch_first else (steps, rows, 5)
        arrays = normal64(*shape), normal64(width, 5) / 2, normal64(width, width) / 9
        assert function._operator.planned(arrays, (), ("out",))[0].sweeps
        assert_agrees_with_pytorch(function, reference, *arrays, rtol=1e-9, atol=1e-10)


def test_a_grad_op_does_without_the_states_that_vjp_keeps():
    function = compiled(hidden_cell)
    arrays = normal64(700, 17, 5), normal64(47, 5) / 2, normal64(47, 47) / 9
    out, pullback = ops.vjp(function, *arrays)
    expected = pullback(out.copy())
    for saved in out, None:
        found = function._operator.grad.run([*arrays, out, saved], (), key=0)
        for name, gradient in expected._asdict().items():
            assert_allclose(found[name], gradient, atol=1e-9)


@pytest.mark.slow
def test_a_long_backward_pass_holds_a_tile_and_is_the_same_on_any_number_of_threads():
    function, found = compiled(hidden_cell), []
    arrays = normal(1001, 64, 64), normal(64, 64, seed=1) / 8, normal(64, 64, seed=2) / 8
    text = "\n".join(explanation(hidden_cell, ["1001,64,64", "64,64", "64,64"]))
    assert "kept by vjp, state_1" in text and "    for each t in turn" in text
    before = threads.state[threads.Word.LIMIT]
    try:
        for count in (1, 2, 5):
            threads.set_num_threads(count)
            out, pullback = ops.vjp(function, *arrays)
            tracemalloc.start()
            found.append([out, *pullback(arrays[0])])
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
    finally:
        tracemalloc.stop()
        threads.set_num_threads(before)
    assert peak < 2 * out.nbytes
    for first, *others in zip(*found, strict=True):
        assert np.isfinite(first).all()
        for other in others:
            assert_array_equal(other, first)
