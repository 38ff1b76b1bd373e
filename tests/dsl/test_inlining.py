"""An operator inside a declaration does what it does alone."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from arrays import assert_agrees_with_pytorch, normal
from numpy.testing import assert_allclose

import generated as ops
import opgen as og


@og.define
def binarize(op):
    x = op.input("x")
    limit = op.attr("limit", 1.0, check=og.gt(0))
    out = op.output("out", og.sign(x))
    op.grad(x, og.where(abs(x) <= limit, out.grad, 0), surrogate=True)


def test_a_declared_gradient_and_a_checker_come_along():
    @og.define
    def scaled(op):
        op.output("out", 3 * binarize(2 * op.input("x"), limit=op.attr("reach", 1.0)))

    function, x = og.compile(scaled), np.array([-1.0, -0.25, 0.4, 0.6])
    out, pullback = ops.vjp(function, x)
    assert out.tolist() == [-3, -3, 3, 3]
    assert pullback(np.ones(4)).x_grad.tolist() == [0, 6, 6, 0]
    with pytest.raises(ValueError, match=r"scaled: binarize: limit must be .*reach=-1"):
        function(x, reach=-1.0)


def test_a_declared_gradient_inside_a_step():
    @og.define
    def flipping(op):
        x, t = op.input("x", "t"), op.axis("t")
        op.output("out", og.recur("t", lambda h: binarize(h.at(t=t - 1, fill=0)) / 2 + x), "t")

    out, pullback = ops.vjp(og.compile(flipping), np.array([0.5, 1.0, -1.0, 0.0]))
    assert out.tolist() == [0.5, 1.5, -0.5, -0.5]
    assert pullback(np.ones(4)).x_grad.tolist() == [1.5, 1, 1.5, 1]


def test_signatures_lay_out_windows_products_and_reductions():
    @og.define(order=2)
    def network(op):
        x, filters = op.input("x", "n c h w"), op.input("filters", "o c r s")
        maps = og.stock.conv2d("n c h w, o c r s -> n o i j", x, filters, padding=1, stride=2)
        pooled = og.stock.reduce_mean("n o i j -> n o", og.stock.relu(maps), axis=(2, 3))
        logits = og.stock.matmul("n o, o k -> n k", pooled, op.input("dense", "o k"))
        op.output("out", og.stock.log_softmax("n k -> n k", logits, axis=0), "n k")

    def reference(x, filters, dense):
        return (F.conv2d(x, filters, None, 2, 1).relu().mean((2, 3)) @ dense).log_softmax(0)

    arrays = normal(3, 2, 6, 7), normal(4, 2, 3, 3), normal(4, 5)
    assert_agrees_with_pytorch(og.compile(network), reference, *arrays)


def test_several_results_and_index_checks():
    @og.define
    def best_rows(op):
        table, ids = op.input("table", "v d"), op.input("ids", "n", dtype=int)
        rows = og.stock.embedding("n, v d -> n d", ids, table)
        op.output("out", og.stock.topk("n d -> n j, n j", rows, k=2).values, "n j")

    function, table = og.compile(best_rows), normal(5, 7)
    assert_allclose(function(table, [4, 0]), torch.tensor(table[[4, 0]]).topk(2).values)
    with pytest.raises(IndexError, match="best_rows: "):
        function(table, [5])


def test_each_call_draws_for_itself_and_inference_reaches_it():
    @og.define
    def twice(op):
        op.output("out", og.stock.dropout(og.stock.dropout(op.input("x"))))

    function, x = og.compile(twice), np.ones(20_000)
    out, pullback = ops.vjp(function, x)
    assert np.mean(out == 4) == pytest.approx(0.25, abs=0.02)
    assert_allclose(pullback(x).x_grad, out)
    assert_allclose(function(x, is_test=True), x)


def test_an_unknown_stock_operator_gets_a_hint():
    with pytest.raises(AttributeError, match="Did you mean gelu"):
        _ = og.stock.gelo


def test_an_operator_cannot_call_itself():
    @og.define
    def endless(op):
        op.output("out", endless(op.input("x")))

    with pytest.raises(og.DeclarationError, match="itself"):
        og.compile(endless)
