"""Random formulas against PyTorch, in values and in gradients."""

import numpy as np
import pytest
import random_operators
import torch
import torch_language

import opgen as og
from opgen.autodiff.grad_op import family
from opgen.checking.examination import Examination
from opgen.checking.interpreter import Call, interpret
from opgen.checking.samples import grad_call


def pytorch_results(seed):
    """The call, its outputs, random incoming gradients, and the gradients that they give."""
    eager = torch_language.run(random_operators.source(seed), seed)
    outputs = {name: value.detach().numpy() for name, value in eager.outputs.items()}
    incoming = {name: np.asarray(eager.rng.normal(size=x.shape)) for name, x in outputs.items()}
    loss = sum((eager.outputs[name] * torch.tensor(g)).sum() for name, g in incoming.items())
    (loss + sum(0 * leaf.sum() for leaf in eager.leaves.values())).backward()
    gradients = {f"{name}_grad": leaf.grad.numpy() for name, leaf in eager.leaves.items()}
    return Call(eager.arrays, eager.attrs), outputs, incoming, gradients


def assert_match(actual, expected, seed):
    for name, values in expected.items():
        message = f"{name} of\n{random_operators.source(seed)}"
        np.testing.assert_allclose(actual[name], values, 1e-8, 1e-10, err_msg=message, strict=True)


@pytest.mark.parametrize("first", range(0, 400, 50))
def test_derived_formulas(first):
    for seed in range(first, first + 50):
        call, outputs, incoming, gradients = pytorch_results(seed)
        forward, grad_op, *_ = family(random_operators.declaration(seed)._operator())
        results = interpret(forward, call)
        backward = grad_call(forward, call, results, incoming)
        assert_match(results | interpret(grad_op, backward), outputs | gradients, seed)


@pytest.mark.parametrize("seed", range(400, 412))
def test_compiled_kernels(seed):
    call, outputs, incoming, gradients = pytorch_results(seed)
    declaration = random_operators.declaration(seed)
    ops = og.compile([declaration])
    out, pullback = ops.vjp(getattr(ops, declaration.name), **call.inputs, **call.attrs)
    results = out._asdict() if len(outputs) > 1 else {"out": out}
    assert_match(results | pullback(*incoming.values())._asdict(), outputs | gradients, seed)


def test_second_derivatives_pass_finite_differences():
    operators = [random_operators.declaration(seed)._operator() for seed in range(10, 35)]
    twice_differentiable = [operator for operator in operators if operator.order == 2]
    assert len(twice_differentiable) >= 10
    for operator in twice_differentiable:
        Examination(operator).formulas()
