"""Every stock operator under grad and trace, with unknown sizes, against PyTorch."""

import numpy as np
import pytest
import torch
from arrays import normal64 as normal
from program_cases import assert_same
from torch_cases import ALL

import generated as ops


def first(result):
    return result[0] if isinstance(result, tuple) else result


@pytest.mark.parametrize("case", ALL, ids=[case.operator for case in ALL])
def test_a_program_traced_on_unknown_sizes_matches_pytorch(case):
    operator = getattr(ops, case.operator)
    unknown = [(None,) * each.ndim for each in case.inputs]
    program = ops.trace(lambda *inputs: first(operator(*inputs, **case.attrs)), *unknown)
    tensors = [torch.tensor(each) for each in case.inputs]
    specs = ops.schema(operator).inputs[: len(tensors)]
    argnums = [number for number, spec in enumerate(specs) if spec.grad]
    leaves = [tensors[number].requires_grad_() for number in argnums]
    expected = first(case.reference(*tensors))
    assert_same(program(*case.inputs), expected)
    for inferred, size in zip(program.output_shapes, expected.shape, strict=True):
        assert inferred in (None, size)
    if not expected.requires_grad:
        return

    def loss(*inputs):
        return ops.reduce_sum(program(*inputs) * incoming)

    incoming = np.asarray(normal(*expected.shape))
    gradients = torch.autograd.grad(expected, leaves, torch.tensor(incoming))
    assert_same(ops.grad(loss, argnums)(*case.inputs), gradients)
    static = ops.trace(loss, *unknown).with_backward(argnums)
    assert_same(static(*case.inputs)[1], gradients)
