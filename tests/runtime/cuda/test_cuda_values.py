"""The generated CUDA against PyTorch, and against the rules that the CPU keeps."""

import numpy as np
import pytest
import torch
import torch_cases
from arrays import normal
from bound_operators import several
from emulated import launches, on_cuda
from gallery_cases import DECLARATIONS, GALLERY
from marks import slow
from numpy.testing import assert_allclose, assert_array_equal

import generated
import opgen as og
from opgen import checking
from opgen.checking import devices

FIRST = {case.operator: case for case in reversed([*torch_cases.ALL, *GALLERY])}
QUICK = ["mish", "layer_norm", "conv2d", "linear_scan", "soft_dtw", "topk", "csr_product", "lstm"]


@pytest.mark.parametrize(
    "case", [*map(FIRST.get, QUICK), *slow(torch_cases.LARGE)], ids=lambda case: case.operator
)
def test_values_and_gradients(case):
    def assert_matches(actual, expected):
        expected = expected.detach().numpy()
        assert_allclose(actual, expected, 1e-4, 1e-5 * abs(expected).max())

    ops = on_cuda(case.operator)
    arrays = [x.astype(np.float32) if x.dtype == float else x for x in case.inputs]
    tensors = [torch.tensor(x.astype(float) if x.dtype.kind == "f" else x) for x in arrays]
    specs = ops.schema(function := getattr(ops, case.operator)).inputs
    leaves = {s.name: x.requires_grad_() for s, x in zip(specs, tensors, strict=False) if s.grad}
    expected = several(case.reference(*tensors))
    for pair in zip(several(function(*arrays, **case.attrs)), expected, strict=True):
        assert_matches(*pair)
    if expected[0].requires_grad:
        incoming, (_, pullback) = (
            normal(*expected[0].shape),
            ops.vjp(function, *arrays, **case.attrs),
        )
        others = [None] * (sum(each.grad for each in ops.schema(function).outputs) - 1)
        gradients = pullback(incoming, *others)
        expected[0].backward(torch.tensor(incoming).double())
        for name, leaf in leaves.items():
            assert_matches(getattr(gradients, f"{name}_grad"), leaf.grad)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*dir(og.stock), *DECLARATIONS])
def test_check_passes(name):
    lines, declaration = [], DECLARATIONS.get(name) or getattr(og.stock, name)
    assert checking.run([declaration], lines.append, "cuda"), "\n".join(lines)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_seed_gives_the_draws_of_the_cpu(dtype):
    @og.define
    def draws(op):
        x, seed = op.input("x"), op.attr("seed", 5)
        op.output("plain", op.uniform(like=x, seed=seed))
        op.output("scaled", 3 + 2 * op.uniform(like=x, seed=seed))
        op.output("whole", op.integers(10**12, like=x, seed=seed))

    package, x = og.compile([draws]), np.zeros((300, 70), dtype)
    for pair in zip(devices.on_cuda(package).draws(x), package.draws(x), strict=True):
        assert_array_equal(*pair, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_scatter_is_exact_whatever_the_sizes_of_its_terms(dtype):
    tiny, huge = np.finfo(dtype).smallest_subnormal, np.finfo(dtype).max
    groups = [[0.1] * 20_000, [tiny] * 3, [huge, -huge, huge], [np.inf, 1], [np.inf, -np.inf], []]
    x, ids = np.concatenate(groups).astype(dtype), np.repeat(range(6), list(map(len, groups)))
    out = on_cuda("segment_sum").segment_sum(x, ids, num_segments=6)
    expected = np.array([20_000 * float(x[0]), 3 * tiny, huge, np.inf, np.nan, 0], dtype)
    assert_allclose(out, expected, np.finfo(dtype).eps)


def test_an_infinite_gain_meets_its_terms_in_order():
    a, x = np.full((2, 300), 0.5), normal(2, 300, dtype=float)
    a[0, 100], a[1, :200], x[1, :250] = np.inf, 1e10, 0
    assert_allclose(on_cuda("linear_scan").linear_scan(a, x), generated.linear_scan(a, x), 1e-12)


@pytest.mark.parametrize(("size", "depth"), [(70, 40), (20, 3000)])
def test_a_tiled_product_leaves_out_hidden_terms(size, depth):
    q, k, v = normal(size, 8), normal(depth, 8, seed=1), normal(depth, size, seed=2)
    mask = np.arange(depth)[None] % 3 > 0
    k[0], v[3] = np.nan, np.inf
    assert "product" in [each.schedule.kernel.name for each in launches("attention", q, k, v, mask)]
    out = on_cuda("attention").attention(q, k, v, mask)
    assert_allclose(out, generated.attention(q, k[mask[0]], v[mask[0]]), atol=1e-5)


@pytest.mark.parametrize("name", ["knn", "attention", "conv2d", "linear_cross_entropy"])
def test_a_large_temporary_is_worked_in_tiles(name):
    case, sizes = FIRST[name], []
    results = []
    for options in ({}, {"most_bytes": 1000}):
        function = getattr(on_cuda(name, **options), name)
        results.append(several(function(*case.inputs, **case.attrs))[0])
        (call, _), *_ = [*function._operator.cache.values()][-1].values()
        sizes.append(call.executable.workspace_bytes)
    assert_allclose(*results, 1e-12)
    assert sizes[1] < sizes[0]


def test_a_bad_index_raises_and_touches_nothing():
    with pytest.raises(IndexError, match=f"embedding: ids has {2**40}, "):
        on_cuda("embedding").embedding([0, 2**40], normal(3, 4))
    assert on_cuda("embedding").embedding([2], np.eye(3)).tolist() == [[0, 0, 1]]
