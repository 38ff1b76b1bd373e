"""Long calls whose loops are unrolled, or that pick their rows by id, against PyTorch and NumPy."""

import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from guard_pages import between_guard_pages
from numpy.testing import assert_allclose, assert_array_equal
from projects import ROOT, environment, finish, start

import generated as ops
import opgen as og
from generated._runtime.cpu.jit import loader


def normal(*shape, seed=0, dtype="float32"):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


@pytest.mark.parametrize(
    ("size", "stride", "padding", "width", "dtype"),
    [
        (2, 2, 0, 32, "float32"),
        (3, 2, 1, 57, "float32"),
        (3, 1, 2, 130, "float64"),
        ((1, 5), (1, 3), (0, 2), 100, "float32"),
        ((9, 2), (5, 2), (4, 0), 128, "float32"),
    ],
)
@pytest.mark.parametrize("name", ["avg_pool2d", "max_pool2d"])
def test_small_windows(name, size, stride, padding, width, dtype):
    plain = normal(2**20 // (31 * width), 31, width, dtype=dtype)
    leaf = torch.tensor(plain, requires_grad=True)
    margins = np.broadcast_to(padding, 2)[::-1].repeat(2).tolist()
    padded = F.pad(leaf, margins, value=0 if name == "avg_pool2d" else -np.inf)
    expected = getattr(F, name)(padded, size, stride)
    g = normal(*expected.shape, seed=1, dtype=dtype)
    expected.backward(torch.tensor(g))
    for at_end in (False, True):
        x = between_guard_pages(plain, at_end)
        out, pullback = ops.vjp(getattr(ops, name), x, size=size, stride=stride, padding=padding)
        assert_allclose(out, expected.detach(), atol=1e-6)
        assert_allclose(pullback(g).x_grad, leaf.grad, atol=1e-5)


@pytest.mark.parametrize("padding", [0, 1, 2])
@pytest.mark.parametrize("width", [31, 32, 33, 64])
def test_each_row_length_and_margin_gets_its_own_edges(width, padding):
    leaf = torch.tensor(normal(400, 32, width), requires_grad=True)
    expected = F.max_pool2d(leaf, 2 * padding + 1, 2, padding)
    g = np.round(4 * normal(*expected.shape, seed=1))
    expected.backward(torch.tensor(g))
    x = between_guard_pages(leaf.detach().numpy(), True)
    out, pullback = ops.vjp(ops.max_pool2d, x, size=2 * padding + 1, stride=2, padding=padding)
    assert_array_equal(out, expected.detach())
    assert_array_equal(pullback(g).x_grad, leaf.grad)


def test_a_nan_reaches_its_own_windows_only():
    x = normal(512, 32, 32)
    x[::7, 5, 0] = x[::5, 31, 31] = np.nan
    for name in ("avg_pool2d", "max_pool2d"):
        expected = getattr(F, name)(torch.tensor(x), 3, 2, 1)
        assert_allclose(getattr(ops, name)(x, size=3, stride=2, padding=1), expected, atol=1e-6)


def test_other_batches_and_heights_compile_nothing_more():
    ops.max_pool2d(normal(16, 64, 32, 32), size=3, stride=2, padding=1)
    compiled = len(loader._addresses)
    for batch, height, padding in [(9, 32, 1), (21, 45, 2), (33, 19, 1)]:
        ops.max_pool2d(normal(batch, 64, height, 32), size=3, stride=2, padding=(padding, 1))
    assert len(loader._addresses) == compiled


@pytest.mark.parametrize(("others", "features"), [(1024, 16), (1000, 16), (512, 3), (256, 100)])
def test_sums_over_whole_and_partial_vectors(others, features):
    x, y = normal(700, features), between_guard_pages(normal(others, features, seed=1), True)
    leaves = [torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in (x, y)]
    expected, g = torch.cdist(*leaves), normal(700, others, seed=2)
    expected.backward(torch.tensor(g))
    out, pullback = ops.vjp(ops.pairwise_distance, x, y)
    assert_allclose(out, expected.detach(), rtol=1e-5)
    for gradient, leaf in zip(pullback(g), leaves, strict=True):
        assert_allclose(gradient, leaf.grad, atol=1e-4)


@pytest.mark.parametrize("order", ["random", "sorted", "few"])
@pytest.mark.parametrize(
    ("rows", "width", "segments"), [(9001, 64, 1000), (4099, 33, 50_000), (1500, 700, 901)]
)
def test_rows_are_added_in_order_on_any_threads(any_threads, rows, width, segments, order):
    x = normal(rows, width)
    ids = np.random.default_rng(1).integers(0, 100 if order == "few" else segments, rows)
    ids = between_guard_pages(np.sort(ids) if order == "sorted" else ids, True)
    expected = np.zeros((segments, width), np.float32)
    np.add.at(expected, ids, x)
    for count in (1, 2, 5, 64):
        ops.set_num_threads(count)
        out = np.full_like(expected, np.nan)
        assert_array_equal(ops.segment_sum(x, ids, num_segments=segments, out=out), expected)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_rows_that_crowd_one_segment_do_not_drift(dtype):
    x, ids = np.full((40_000, 32), 0.1, dtype), np.full(40_000, 4321)
    expected = np.zeros((5000, 32))
    expected[4321] = x.sum(0, float)
    out = ops.segment_sum(x, ids, num_segments=5000)
    assert_allclose(out, expected, rtol=2 * np.finfo(dtype).eps)


@og.define
def padded_bags(op):
    ids, table = op.input("ids", "n", dtype=int), op.input("table", "v d")
    op.output("out", og.tanh(table.at(v=ids, fill=0)), "n d")


def test_ids_outside_the_table_belong_to_no_task():
    table, g = normal(2000, 96), normal(6000, 96, seed=1)
    ids = np.random.default_rng(2).integers(-500, 2500, 6000)
    ids[:3] = -1, 2**63 - 1, -(2**63)
    inside = (ids >= 0) & (ids < 2000)
    expected = np.zeros(table.shape)
    np.add.at(expected, ids[inside], g[inside] / np.cosh(table[ids[inside]]) ** 2)
    assert_allclose(
        ops.vjp(og.compile(padded_bags), ids, table)[1](g).table_grad, expected, atol=1e-5
    )


@pytest.mark.parametrize("width", [32, 64, 128, 256])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_rows_of_a_few_whole_vectors(width, dtype):
    x = between_guard_pages(normal(2**20 // (128 * width), 128, width, dtype=dtype), True)
    cos, sin = (normal(128, width // 2, seed=seed, dtype=dtype) for seed in (1, 2))
    leaves = [torch.tensor(each, requires_grad=True) for each in (x, cos, sin)]
    (first, second), (c, s) = leaves[0].chunk(2, -1), leaves[1:]
    expected = torch.cat([first * c - second * s, second * c + first * s], -1)
    g = normal(*x.shape, seed=3, dtype=dtype)
    expected.backward(torch.tensor(g))
    out, pullback = ops.vjp(ops.rotary_embedding, x, cos, sin)
    assert_allclose(out, expected.detach(), atol=1e-5)
    assert_allclose(pullback(g, wrt="x").x_grad, leaves[0].grad, atol=1e-5)
    for gradient, leaf in zip(pullback(g), leaves, strict=True):
        assert_allclose(gradient, leaf.grad, atol=1e-3)


def test_rows_of_other_lengths_compile_nothing_more():
    for width in (65, 100):  # with AVX-512, the shorter rows are turned into columns
        ops.rms_norm(normal(20_000, width))
    compiled = len(loader._addresses)
    for width in (67, 101, 127):
        ops.rms_norm(normal(20_000, width))
    assert len(loader._addresses) == compiled


@pytest.mark.parametrize("width", [5, 64, 131, 1024])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_extremes_meet_a_nan_in_any_lane(width, dtype):
    x = normal(3 * width, width, dtype=dtype)
    places = np.arange(width)
    x[places, places] = x[width + places, places] = np.nan
    x[width + places, places // 2] = np.inf
    x[width + places, -1] = np.nan
    assert_array_equal(ops.reduce_max(x, axis=1), x.max(1))
    assert_array_equal(ops.argmax(x, axis=1), x.argmax(1))


def test_compiling_unrolled_rows_prints_nothing(tmp_path):
    script = """
import numpy as np, generated as ops
for row in (64, 128):
    ops.segment_sum(np.ones((16384, row), "float32"), np.arange(16384) % 1024, num_segments=1024)
out, pullback = ops.vjp(ops.softmax, np.ones((4096, 64), "float32"))
pullback(out)
"""
    env = environment(ROOT, NUMBA_CACHE_DIR=tmp_path)
    assert finish(start(sys.executable, "-c", script, env=env)) == (0, "", "")
