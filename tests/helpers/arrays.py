"""Seeded arrays, and a comparison with PyTorch."""

import numpy as np
from numpy.testing import assert_allclose


def normal(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def normal64(*shape, seed=0):
    """The shape is part of the seed, so that the weights of one model have nothing in common."""
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def whole_numbers(*shape, seed=0, dtype=np.float32, largest=3):
    """Their sums and products are exact in any order."""
    return np.random.default_rng(seed).integers(-largest, largest + 1, shape).astype(dtype)


def assert_agrees_with_pytorch(ours, theirs, *arrays, rtol=1e-4, atol=1e-5, **attrs):
    """An operator's value and gradients are those of a PyTorch function in float64."""
    import torch  # slow to import, and most users of this module do without it

    from generated import vjp

    out, pullback = vjp(ours, *arrays, **attrs)
    leaves = [torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in arrays]
    expected, incoming = theirs(*leaves), normal(*out.shape, seed=9, dtype=out.dtype)
    expected.backward(torch.tensor(incoming, dtype=torch.float64))
    assert_allclose(out, expected.detach(), rtol, atol)
    for gradient, leaf in zip(pullback(incoming)[: len(leaves)], leaves, strict=True):
        assert_allclose(gradient, leaf.grad, rtol, atol)
