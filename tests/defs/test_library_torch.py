"""Values, gradients and second derivatives of the stock library, against PyTorch in float64."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch_cases import ALL, LARGE, TWICE_DIFFERENTIABLE

import generated as ops


def each_of(cases):
    return pytest.mark.parametrize("case", cases, ids=[case.operator for case in cases])


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def assert_matches(actual, expected, dtype, what):
    expected = expected.detach().numpy()
    if expected.dtype.kind == "f":
        expected = expected.astype(dtype)
    tolerance = 2e-5 if dtype == "float32" else 1e-11
    floor = tolerance * np.abs(expected).max() / 10
    np.testing.assert_allclose(actual, expected, tolerance, floor, err_msg=what, strict=True)


class Call:
    """One call on both sides, with the same rounded inputs."""

    def __init__(self, case, dtype):
        self.operator = getattr(ops, case.operator)
        self.arrays = [a.astype(dtype) if a.dtype.kind == "f" else a for a in case.inputs]
        tensors = [torch.tensor(a.astype(float) if a.dtype.kind == "f" else a) for a in self.arrays]
        self.leaves = {
            spec.name: tensor.requires_grad_()
            for spec, tensor in zip(ops.schema(self.operator).inputs, tensors, strict=False)
            if spec.grad and tensor.is_floating_point()
        }
        self.expected = as_tuple(case.reference(*tensors))
        self.rng = np.random.default_rng(1)
        self.incoming = np.asarray(self.rng.standard_normal(self.expected[0].shape), dtype)


def test_every_stock_operator_has_a_case():
    modules = {path.stem for path in Path(ops.__file__).with_name("_ops").glob("[a-z]*.py")}
    assert {case.operator for case in ALL} == {m for m in modules if not m.endswith("_grad")}


def compare_values_and_gradients(case, dtype):
    call = Call(case, dtype)
    outputs = as_tuple(call.operator(*call.arrays, **case.attrs))
    for number, (actual, expected) in enumerate(zip(outputs, call.expected, strict=True)):
        assert_matches(actual, expected, dtype, f"output {number}")
    if not call.expected[0].requires_grad:
        return

    out, pullback = ops.vjp(call.operator, *call.arrays, **case.attrs)
    assert_matches(as_tuple(out)[0], call.expected[0], dtype, "the output of vjp")
    gradients = pullback(call.incoming)
    call.expected[0].backward(torch.tensor(call.incoming.astype(float)))
    for name, leaf in call.leaves.items():
        assert_matches(getattr(gradients, f"{name}_grad"), leaf.grad, dtype, f"{name}_grad")


@each_of(ALL)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_values_and_gradients(case, dtype):
    compare_values_and_gradients(case, dtype)


@each_of(LARGE)
def test_large_and_awkward_shapes(case):
    compare_values_and_gradients(case, "float32")


@each_of(TWICE_DIFFERENTIABLE)
def test_second_derivatives(case):
    call = Call(case, "float64")
    maker = ops.grad_op(call.operator)
    names = [spec.name for spec in ops.schema(call.operator).inputs]
    seed = maker.inputs[-1]
    tensors = dict(zip(names, call.arrays, strict=False)) | {seed: call.incoming}
    tensors |= ops.forward(call.operator, *call.arrays, **case.attrs)._asdict()
    first, pullback = ops.vjp(
        getattr(ops, maker.type), *map(tensors.get, maker.inputs), **case.attrs
    )
    directions = {
        name: None if gradient is None else np.asarray(call.rng.standard_normal(gradient.shape))
        for name, gradient in first._asdict().items()
    }
    second = pullback(*directions.values())

    incoming = torch.tensor(call.incoming, requires_grad=True)
    leaves = list(call.leaves.values())
    gradients = torch.autograd.grad(call.expected[0], leaves, incoming, create_graph=True)
    total = sum(
        (gradient * torch.tensor(directions[f"{name}_grad"])).sum()
        for name, gradient in zip(call.leaves, gradients, strict=True)
    )
    expected = torch.autograd.grad(total, [*leaves, incoming], materialize_grads=True)
    for name, each in zip([*call.leaves, seed], expected, strict=True):
        assert_matches(getattr(second, f"{name}_grad"), each, "float64", f"{name}_grad")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("name", "attrs"), [("rrelu", {}), ("dropout", {"p": 0.3})])
def test_random_operators_draw_as_pytorch_does(name, attrs, dtype):
    x = np.random.default_rng(0).standard_normal(200_000).astype(dtype)
    ops.seed(0)
    torch.manual_seed(0)
    out, pullback = ops.vjp(getattr(ops, name), x, **attrs)
    expected = getattr(torch.nn.functional, name)(torch.tensor(x), training=True, **attrs)

    levels = np.linspace(0, 1, 38)
    factors, expected_factors = out / x, expected.numpy() / x
    np.testing.assert_allclose(
        np.quantile(factors, levels), np.quantile(expected_factors, levels), atol=0.004
    )
    assert factors.mean() == pytest.approx(expected_factors.mean(), abs=0.008)
    np.testing.assert_allclose(pullback(x[::-1].copy()).x_grad, factors * x[::-1], rtol=1e-6)
