"""`vjp` keeps one costly value for each element, and its pullback makes a gradient of that."""

import gc
import importlib
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from machines import AVX2
from numpy.testing import assert_allclose, assert_array_equal

import generated as ops
import opgen as og
from generated._runtime.cpu.backend import Cpu


@og.define
def bump(op):
    x, costly_1 = op.input("x"), op.attr("costly_1", 1.0)
    op.output("out", x * x * og.exp(-costly_1 * x * x))


@og.define
def gated(op):
    """Both gradients read the kept value, and either input may be broadcast."""
    x, gate = op.input("x"), op.input("gate")
    op.output("out", x + x * og.tanh(x * gate))


@og.define
def softened(op):
    x = op.input("x", "n k")
    op.output("out", x * og.sigmoid(x) / og.sqrt(1 + og.sum(x * x, "k")), "n k")


@og.define
def wave_layer(op):
    x, w = op.input("x", "n k"), op.input("w", "k m")
    op.output("out", og.sin(og.sum(x * w, "k")), "n m")


@og.define
def root_total(op):
    """Its gradient reads the saved result outside all loops."""
    x = op.input("x", "k")
    op.output("out", og.sqrt(og.sum(og.exp(x), "k")), "")


@og.define
def against_first(op):
    """Its gradient reads the first kept value for every element."""
    x = op.input("x", "k")
    e = og.exp(x)
    out = op.output("out", x * e, "k")
    op.grad(x, out.grad * e * (1 + x) * (e.at(k=0) / og.exp(x.at(k=0))))


DECLARATIONS = [bump, gated, softened, wave_layer, root_total, against_first]
PEERS = {
    "bump": lambda x: x * x * torch.exp(-x * x),
    "gated": lambda x, gate: x + x * torch.tanh(x * gate),
    "softened": lambda x: x * x.sigmoid() / (1 + (x * x).sum(1, keepdim=True)).sqrt(),
    "wave_layer": lambda x, w: torch.sin(x @ w),
    "root_total": lambda x: x.exp().sum().sqrt(),
    "against_first": lambda x: x * x.exp(),
}
SHAPE = (130, 131)


@pytest.fixture(scope="module")
def own():
    """A package that keeps costly values on any CPU."""
    package = og.compile(DECLARATIONS)
    backends = importlib.import_module("._runtime.backends", package.__name__)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(backends.cpu()), "repays_keeping", Cpu(AVX2).repays_keeping)
        yield package


def normal(shape, seed=0, dtype="float32"):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def gradients(peer, inputs, g):
    leaves = [torch.tensor(each.astype(float), requires_grad=True) for each in inputs]
    return torch.autograd.grad(peer(*leaves), leaves, torch.tensor(g.astype(float)))


def arrays_held(work, x):
    """While the result of `work` lives, and at the peak; in units of x."""
    work()
    tracemalloc.start()
    result = work()
    gc.collect()
    held = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result is not None
    return [round(each / x.nbytes) for each in held]


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("bump", [SHAPE]),
        ("gated", [SHAPE, SHAPE]),
        ("gated", [SHAPE, SHAPE[1:]]),
        ("gated", [(130, 1), SHAPE]),
        ("softened", [SHAPE]),
        ("wave_layer", [SHAPE, (131, 131)]),
        ("root_total", [(5,)]),
        ("root_total", [(2**14,)]),
        ("against_first", [(2**18,)]),
    ],
)
def test_every_call_of_a_pullback_matches_pytorch(own, name, shapes):
    function, inputs = getattr(own, name), [normal(s, seed) for seed, s in enumerate(shapes)]
    before = [each.copy() for each in inputs]
    for _ in range(3):  # the later ones take the shortcuts
        out, pullback = own.vjp(function, *inputs)
        incoming = [normal(out.shape, seed) for seed in (5, 6)]
        for g, found in [(g, pullback(g)) for g in incoming]:
            for actual, expected in zip(found, gradients(PEERS[name], inputs, g), strict=True):
                assert_allclose(actual, expected, rtol=1e-4, atol=1e-3)
        assert_allclose(out, function(*inputs), rtol=1e-6, atol=1e-6)
    assert_array_equal(np.concatenate(inputs, None), np.concatenate(before, None))


@pytest.mark.parametrize("wrt", ["x", "gate", ["x", "gate"], ()])
def test_a_choice_of_gradients(own, wrt):
    x, gate, g = (normal(SHAPE, seed) for seed in range(3))
    pullback = own.vjp(own.gated, x, gate)[1]
    for _ in range(2):
        found, expected = pullback(g, wrt=wrt), own.gated_grad(x, gate, g, wrt=wrt)
        for actual, right in zip(found, expected, strict=True):
            assert_array_equal(actual, right)


def test_the_gradient_takes_over_the_memory(own):
    x, g = normal(SHAPE), normal(SHAPE, 1)

    def both():
        out, pullback = own.vjp(own.bump, x)
        return out, pullback, pullback(g)

    assert arrays_held(lambda: own.vjp(own.bump, x), x)[0] == 2
    assert arrays_held(both, x) == [2, 2]


@pytest.mark.parametrize(("size", "dtype"), [(2**22 + 1, "float32"), (2**16, "float16")])
def test_nothing_is_kept_beyond_the_cache_or_in_half_precision(own, size, dtype):
    x = np.ones(size, dtype)
    assert arrays_held(lambda: own.vjp(own.bump, x), x)[0] == 1


def test_odd_gradients_and_a_refused_one(own):
    x, g = normal(SHAPE), normal(SHAPE[::-1], 1).T
    for incoming in (g, g.astype(float), g.tolist(), None):
        found = own.vjp(own.bump, x)[1](incoming)
        assert_array_equal(found.x_grad, own.bump_grad(x, incoming).x_grad)
    pullback, expected = own.vjp(own.bump, x)[1], own.bump_grad(x, g).x_grad
    with pytest.raises(ValueError, match="out_grad"):
        pullback(g[1:])
    assert_array_equal(pullback(g).x_grad, expected)
    pullback = own.vjp(own.bump, x)[1]
    assert_array_equal(own.trace(lambda each: pullback(each).x_grad, SHAPE)(g), expected)


def test_threads_may_share_a_pullback(own):
    x, g = normal(SHAPE), normal(SHAPE, 1)
    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            for found in pool.map(own.vjp(own.bump, x)[1], [g] * 4):
                assert_array_equal(found.x_grad, own.bump_grad(x, g).x_grad)


@pytest.mark.parametrize(
    ("name", "attrs"),
    [("mish", {}), ("silu", {}), ("gelu", {}), ("gelu", {"approximate": "tanh"})],
)
def test_the_library_keeps_its_bits_at_the_edges(name, attrs):
    x, g = 10 * normal(2**14), normal(2**14, 1)
    x[:9] = [np.nan, np.inf, -np.inf, 0, -0.0, 1e-42, 90, -110, 3e38]
    out, pullback = ops.vjp(getattr(ops, name), x, **attrs)
    assert_array_equal(out, getattr(ops, name)(x, **attrs))
    assert_array_equal(pullback(g).x_grad, getattr(ops, f"{name}_grad")(x, g, **attrs).x_grad)


def test_kept_distances_give_no_gradient_to_equal_rows():
    x = normal((1100, 16))
    y, g = np.concatenate([x[:5], normal((60, 16), 1)]), normal((1100, 65), 2)
    found = ops.vjp(ops.pairwise_distance, x, y)[1](g)
    exact = lambda x, y: torch.cdist(x, y, compute_mode="donot_use_mm_for_euclid_dist")  # noqa: E731
    for actual, expected in zip(found, gradients(exact, [x, y], g), strict=True):
        assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("declaration", [gated, wave_layer])
def test_the_checker_passes_them(declaration):
    og.check(declaration)


@og.define
def only_a_scalar(op):
    op.input("x", "n")
    angle = og.acos(0.9 * og.cos(op.input("z", "")))
    op.output("out", og.sin(angle), "")
    op.output("angle", angle, "", intermediate=True)


def test_a_kept_scalar_beside_a_large_input():
    function = og.compile(only_a_scalar)
    out, pullback = ops.vjp(function, np.ones(2**18), np.array(0.7))
    assert pullback(np.array(1.0)).z_grad == pytest.approx(0.81 * np.sin(1.4) / (2 * out))
