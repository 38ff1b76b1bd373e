"""The gallery, against PyTorch and SciPy."""

import tracemalloc

import numpy as np
import pytest
import scipy
import torch
from arrays import normal
from emulated import on_cuda
from gallery_cases import DECLARATIONS, GALLERY, compiled
from marks import slow
from numpy.testing import assert_allclose, assert_array_equal
from projects import ROOT

import generated as ops
from opgen.autodiff.grad_op import family
from opgen.lowering.lower import lower


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def test_each_has_a_case_and_a_recipe():
    assert {case.operator for case in GALLERY} == set(DECLARATIONS)
    page = (ROOT / "docs" / "gallery.md").read_text("utf-8")
    assert [name for name in DECLARATIONS if f"gallery/{name}.py" not in page] == []


@pytest.mark.parametrize("case", GALLERY, ids=lambda case: case.operator)
@pytest.mark.parametrize("dtype", ["float64", pytest.param("float32", marks=pytest.mark.slow)])
def test_values_and_gradients(case, dtype):
    def assert_matches(actual, expected):
        tolerance, expected = 1e-9 if dtype == "float64" else 2e-4, expected.detach().numpy()
        assert_allclose(actual, expected, tolerance, tolerance * abs(expected).max() / 10)

    arrays = [x.astype(dtype) if x.dtype == float else x for x in case.inputs]
    tensors = [
        torch.tensor(x.astype(float) if spec.dtype is float else x, requires_grad=spec.grad)
        for x, spec in zip(arrays, ops.schema(compiled(case.operator)).inputs, strict=True)
    ]
    results, pullback = ops.vjp(compiled(case.operator), *arrays, **case.attrs)
    expected = as_tuple(case.reference(*tensors))
    for pair in zip(as_tuple(results), expected, strict=True):
        assert_matches(*pair)
    moving, leaves = ([x for x in each if x.requires_grad] for each in (expected, tensors))
    incoming = [normal(*x.shape, seed=n, dtype=dtype) for n, x in enumerate(moving)]
    gradients = torch.autograd.grad(moving, leaves, [torch.tensor(g).double() for g in incoming])
    for pair in zip(pullback(*incoming), gradients, strict=True):
        assert_matches(*pair)


def test_a_long_filter_is_scipys():
    x, (b, a) = normal(3, 5000, dtype=float), scipy.signal.butter(2, 0.1)
    assert_allclose(compiled("biquad")(x, b, a[1:]), scipy.signal.lfilter(b, a, x), atol=1e-12)


@pytest.mark.parametrize("columns", [(), (16,)])
def test_a_sparse_product_never_visits_all_pairs(columns):
    """They would be 10**11."""
    matrix = scipy.sparse.random_array((200_000, 100_000), density=2.5e-5, format="csr", rng=0)
    x, incoming = normal(100_000, *columns, dtype=float), normal(200_000, *columns, dtype=float)
    out, pullback = ops.vjp(compiled("csr_product"), matrix.data, matrix.indices, matrix.indptr, x)
    assert_allclose(out, matrix @ x, atol=1e-12)
    gradients, (rows, places) = pullback(incoming), matrix.tocoo().coords
    assert_allclose(gradients.x_grad, matrix.T @ incoming, atol=1e-12)
    products = (incoming[rows] * x[places]).reshape(matrix.nnz, -1)
    assert_allclose(gradients.values_grad, products.sum(1), atol=1e-12)


@pytest.mark.parametrize("count", [8000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_nearest_neighbours_never_hold_all_pairs(count):
    points = normal(count, 3, dtype=float)
    compiled("knn")(points[:2000], points[:2000], k=5)
    tracemalloc.start()
    try:
        (squared, indices), pullback = ops.vjp(compiled("knn"), points, points, k=5)
        pullback(squared)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 64 * 2**20
    distances, expected = scipy.spatial.KDTree(points).query(points, 5)
    assert_array_equal(indices, expected)
    assert_allclose(squared, distances**2, atol=1e-12)


def test_the_fused_block_is_one_kernel():
    assert len(lower(family(DECLARATIONS["fused_block"]._operator())[0]).steps) == 1


def test_add_fetches_a_recipe(project):
    assert project.opgen("add", "fused_block", "haversine").status == 0
    project.build()
    assert project.value("haversine(0.0, 0.0, 0.0, 1.0)") == pytest.approx(6371)
    assert not (project.package / "_ops" / "gelu.py").exists()


def test_a_size_comes_from_a_split_dimension_when_its_other_inputs_are_absent():
    x, bias, w_ih, w_hh, *states = GALLERY[0].inputs
    zeros = map(np.zeros_like, states)
    expected = compiled("lstm")(x, bias, w_ih, w_hh, *zeros).out
    assert_allclose(compiled("lstm")(x, bias, w_ih, w_hh).out, expected)


@pytest.mark.parametrize("target", ["cpu", *slow(["cuda"])])
def test_a_large_product_in_a_step_runs_as_a_sweep(target):
    reference = GALLERY[0].reference
    shapes = (5, 17, 4), (200,), (200, 4), (200, 50), (17, 50), (17, 50)
    arrays = [normal(*shape, seed=n, dtype=float) / 4 for n, shape in enumerate(shapes)]
    lstm = on_cuda("lstm").lstm if target == "cuda" else compiled("lstm")
    assert lstm._operator.planned(arrays, (), ("out",))[0].sweeps
    (out, cell), pullback = ops.vjp(lstm, *arrays)
    tensors = [torch.tensor(each, requires_grad=True) for each in arrays]
    expected = reference(*tensors)
    gradients = torch.autograd.grad(expected, tensors, [each.detach() for each in expected])
    for actual, right in zip(
        [out, cell, *pullback(out, cell)], [*expected, *gradients], strict=True
    ):
        assert_allclose(actual, right.detach(), atol=1e-12)


@pytest.mark.parametrize(
    ("name", "shapes", "most_mib"),
    [
        ("kernel_sum", [(3001, 3), (2999, 3), (2999,)], 20),
        (
            "selective_scan",
            [(3, 301, 250), (3, 301, 250), (250, 16), *[(3, 301, 16)] * 2, (250,)],
            40,
        ),
    ],
)
def test_a_backward_pass_holds_one_tile_of_what_it_sums(name, shapes, most_mib):
    arrays = [normal(*shape, seed=n, dtype=float) for n, shape in enumerate(shapes)]
    if name == "selective_scan":
        arrays[1:3] = abs(arrays[1]), -abs(arrays[2])
    out, pullback = ops.vjp(compiled(name), *arrays)
    pullback(out)
    tracemalloc.start()
    try:
        gradients = pullback(out)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < most_mib * 2**20
    tensors = [torch.tensor(each, requires_grad=True) for each in arrays]
    case = next(each for each in GALLERY if each.operator == name and not each.attrs)
    expected = torch.autograd.grad(case.reference(*tensors), tensors, torch.tensor(out))
    for actual, right in zip(gradients, expected, strict=True):
        assert_allclose(actual, right, atol=1e-11 * float(right.abs().max()))
