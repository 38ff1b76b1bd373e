"""Large calls take other plans than small ones: narrower vectors, transposed copies and tiles."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from guard_pages import between_guard_pages
from machines import MINIATURE, running_on
from numpy.testing import assert_allclose, assert_array_equal
from projects import ROOT
from scipy import stats

import generated as ops
import opgen as og
from generated._runtime.cpu.backend import Cpu
from opgen.precompiling import import_package


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def test_a_transposed_plan_reads_views_and_fills_out():
    x, y = normal(300, 16), normal(8192, 32, seed=1)[::-1, :16]
    out = np.full((300, 8192), np.nan, np.float32)
    ops.pairwise_distance(x, y, out=out)
    expected = torch.cdist(torch.tensor(x).double(), torch.tensor(y.copy()).double())
    assert_allclose(out, expected, rtol=1e-5)


@pytest.mark.parametrize("share", [1, 0.3])
def test_a_scatter_does_not_drift_where_its_terms_crowd(share):
    count, rng = 300_000, np.random.default_rng(0)
    x = np.full(count, 1 / 255, np.float32)
    spread = rng.permutation(count)
    assert_array_equal(ops.segment_sum(x, spread, num_segments=count), x)
    ids = np.where(rng.random(count) < share, 7, spread)
    expected = np.bincount(ids, x.astype(float), count)
    assert_allclose(ops.segment_sum(x, ids, num_segments=count), expected, rtol=1e-6)


@og.define
def totals_by_id(op):
    x, ids = op.input("x", "b n d"), op.input("ids", "b #n", dtype=int)
    op.axis("s", size=op.attr("count", 1))
    op.output("out", og.scatter_add(x, "b", "n", s=ids), "s d")


@pytest.mark.parametrize("count", [1000, 10**6])
def test_a_scatter_does_not_drift_where_one_id_stands_for_many_terms(count):
    x = np.full((4, 300_000, 4), 1 / 255, np.float32)
    out = og.compile(totals_by_id)(x, np.arange(4)[:, None], count=count)
    assert_allclose(out[:4], x.sum(1, float), rtol=1e-6)


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize("width", [3, 31, 32, 63, 64, 65, 128, 130])
def test_vectors_stay_inside_their_arrays(width, at_end):
    plain = normal(1, 2, 5, width)
    x, out = (between_guard_pages(plain, at_end) for _ in range(2))
    assert_allclose(ops.softmax(x, out=out), torch.tensor(plain).softmax(-1), rtol=1e-5)
    assert_allclose(ops.cumsum_grad(x, x).x_grad, plain[..., ::-1].cumsum(-1)[..., ::-1], atol=1e-4)
    for stride in (1, 2, 3):
        expected = F.max_pool2d(torch.tensor(plain), 3, stride, 1)
        assert_array_equal(ops.max_pool2d(x, size=3, stride=stride, padding=1), expected)


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize(
    ("width", "dtype"),
    [*((n, "float32") for n in (2, 3, 5, 8)), (3, "float64"), (7, "float64"), (3, "float16")],
)
@pytest.mark.parametrize("rows", [2**16, 2**16 + 37])
def test_short_rows_stay_inside_their_arrays(rows, width, dtype, at_end):
    plain = normal(rows, width).astype(dtype)
    x, out = (between_guard_pages(plain, at_end) for _ in range(2))
    close = {"rtol": 2e-3 if dtype == "float16" else 1e-5, "atol": 1e-6}
    assert_allclose(ops.softmax(x, out=out), torch.tensor(plain).double().softmax(-1), **close)
    assert_array_equal(ops.argmax(x), plain.argmax(-1))
    # The last column, as a view: nothing follows its last element. This scan runs backwards.
    column = x[:, -1]
    expected = column[::-1].cumsum(dtype=float)[::-1]
    assert_allclose(ops.cumsum_grad(column, column).x_grad, expected, **close)


def test_writing_one_column_keeps_the_others():
    x, table = normal(2**17 + 5), normal(2**17 + 5, 3, seed=1)
    expected = np.stack([table[:, 0], np.maximum(x, 0), table[:, 2]], 1)
    ops.relu(x, out=table[:, 1])
    assert_array_equal(table, expected)


@og.define
def scaled(op):
    op.output("out", op.input("x") / op.attr("by", 1.0))


@pytest.mark.parametrize("by", [0.0, 1.0, -4.0, 49.0, 2.0**-126, 2.0**-130, 2.0**127, np.inf])
def test_division_by_a_scalar_rounds_once(by):
    x = np.concatenate([normal(99), np.float32([0, -0.0, 49, 1e-40, 3e38, np.inf, np.nan])])
    with np.errstate(all="ignore"):
        expected = x / np.float32(by)
    assert_array_equal(og.compile(scaled)(x, by=by), expected)


@og.define
def noise(op):
    op.output("out", op.uniform(like=op.input("x"), seed=op.attr("seed", 0), fixed=True))


def test_draws_are_uniform_in_pairs_at_any_lag_and_across_seeds():
    draw, like = og.compile(noise), np.zeros(2**20, np.float32)
    first = draw(like, seed=0)
    others = [np.roll(first, lag) for lag in (1, 2, 3, 32, 1024, 2**16)]
    for other in [*others, draw(like, seed=1), draw(like, seed=2**32)]:
        cells = (first * 64).astype(int) * 64 + (other * 64).astype(int)
        assert 1e-4 < stats.chisquare(np.bincount(cells, minlength=4096)).pvalue < 1 - 1e-4


@og.define
def lagged_mix(op):
    """Linear attention in which each query sees the keys up to `lag` places before its own."""
    q, k, v = op.input("q", "b t d"), op.input("k", "b s d"), op.input("v", "b s e")
    hidden = op.axis("t") - op.attr("lag", 0) < op.axis("s")
    weight = og.where(hidden, 0, og.tanh(og.sum(q * k, "d")))
    op.output("out", og.sum(weight * v, "s"), "b t e")


def agrees_with_torch(operator, reference, inputs, **attrs):
    out, pullback = ops.vjp(operator, *inputs, **attrs)
    leaves = [torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in inputs]
    expected, g = reference(*leaves), normal(*out.shape, seed=9)
    expected.backward(torch.tensor(g))
    assert_allclose(out, expected.detach(), atol=2e-4)
    for gradient, leaf in zip(pullback(g), leaves, strict=False):
        assert_allclose(gradient, leaf.grad, atol=2e-4)


@pytest.mark.parametrize(("queries", "keys"), [(700, 700), (300, 1500), (1500, 300)])
def test_strips_that_stop_at_the_diagonal_lose_nothing(queries, keys):
    inputs = [normal(3, n, 4, seed=seed) for seed, n in enumerate([queries, keys, keys])]
    visible = torch.ones(queries, keys, dtype=torch.bool)

    def causal(q, k, v, mask=0):
        return (q @ k.mT / 2 + mask).masked_fill(~visible.tril(), -np.inf).softmax(-1) @ v

    agrees_with_torch(ops.attention, causal, inputs, is_causal=True)
    agrees_with_torch(ops.attention, causal, [*inputs, normal(queries, keys)], is_causal=True)
    for lag in (0, 1, -37, 400, -2000, 2000):
        shown = visible.tril(-lag)
        agrees_with_torch(
            og.compile(lagged_mix),
            lambda q, k, v, m=shown: (q @ k.mT).tanh() * m @ v,
            inputs,
            lag=lag,
        )


@pytest.mark.parametrize("shape", [(1031, 515), (3, 300, 1000)])
def test_tall_columns_in_bands(shape):
    x = normal(*shape)
    agrees_with_torch(ops.reduce_sum, lambda x: x.sum(-2), [x], axis=-2)
    agrees_with_torch(ops.reduce_max, lambda x: x.amax(-2), [x], axis=-2)
    agrees_with_torch(ops.softmax, lambda x: x.softmax(-2), [x], axis=-2)


def ids(*shape, below):
    return np.random.default_rng(0).integers(below, size=shape)


@pytest.mark.parametrize(
    ("name", "inputs", "attrs"),
    [
        ("attention", [(2, 3, 131, 5), (1, 3, 77, 5), (2, 1, 77, 9)], {"is_causal": True}),
        ("attention", [(3, 0, 5), (3, 77, 5), (3, 77, 9)], {}),
        ("attention", [(3, 70, 5), (3, 77, 5), (3, 77, 0)], {}),
        ("avg_pool2d", [(2, 3, 19, 23)], {"size": 3, "stride": 2, "padding": 1}),
        ("conv2d", [(3, 6, 17, 19), (10, 3, 2, 3)], {"groups": 2, "padding": 2}),
        ("conv2d", [(3, 4, 17, 19), (0, 4, 2, 3)], {}),
        ("gather", [(7, 13, 5), ids(7, 29, 5, below=13)], {"axis": 1}),
        ("pairwise_distance", [(53, 3), (41, 3)], {}),
        ("segment_sum", [(131, 33), ids(131, below=17)], {"num_segments": 17}),
        ("softmax", [(263, 3)], {}),
        ("layer_norm", [(1031, 5), (5,), (5,)], {}),
    ],
)
def test_large_plans_on_odd_and_empty_shapes(name, inputs, attrs):
    def results(package):
        out, pullback = package.vjp(getattr(package, name), *arrays, **attrs)
        return [out, *(each for each in pullback(normal(*out.shape)) if each is not None)]

    arrays = [normal(*x, seed=n) if type(x) is tuple else x for n, x in enumerate(inputs)]
    with running_on(Cpu(MINIATURE), getattr(ops, name), getattr(ops, f"{name}_grad")):
        small = results(ops)
    for ours, usual in zip(small, results(import_package(ROOT / "generated")), strict=True):
        assert_allclose(ours, usual, 1e-4, 1e-4)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(700, 192), (300, 1093), (40000, 64), (30000, 12)])
def test_long_sums_and_maxima_of_many_columns(shape, dtype):
    x = np.random.default_rng(0).integers(-99, 99, shape).astype(dtype)
    for axis in (0, 1):
        assert_array_equal(ops.reduce_sum(x, axis=axis), x.sum(axis))
        assert_array_equal(ops.reduce_max(x, axis=axis), x.max(axis))
