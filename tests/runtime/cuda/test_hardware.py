"""What only a real GPU can show. `scripts/gpu` runs these."""

from functools import partial

import numpy as np
import pytest
import torch
from arrays import normal
from bound_operators import in_torch, several, stock

import generated
import generated.torch as ops

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def block(x, w):
    return ops.layer_norm(ops.mish(ops.matmul(x, w))).square().sum()


def leaves():
    return [torch.tensor(normal(*s), device="cuda", requires_grad=True) for s in [(70, 9), (9, 33)]]


@stock()
def test_values_and_gradients(case):
    def on_gpu(*inputs):
        results = several(getattr(ops, case.operator)(*(x.cuda() for x in inputs), **case.attrs))
        assert all(each.is_cuda for each in results)
        return tuple(each.cpu() for each in results)

    for pair in zip(in_torch(on_gpu, case), in_torch(case.reference, case), strict=True):
        np.testing.assert_allclose(*pair, 1e-7, 1e-8)


def test_the_current_stream_is_used():
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(2**20, device="cuda")
        torch.cuda._sleep(10**8)
        assert ops.relu(x.add_(1)).sum().item() == 2**20


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast(dtype):
    x, w = leaves()
    with torch.autocast("cuda", dtype):
        torch.testing.assert_close(ops.matmul(x, w), x @ w)


def test_compile():
    inputs = leaves()
    both = (torch.autograd.grad(f(*inputs), inputs) for f in (torch.compile(block), block))
    torch.testing.assert_close(*both)


def test_a_graph_checks_indices_and_draws_afresh():
    ids, table = torch.tensor([0, 2], device="cuda"), torch.ones(3, 500, device="cuda")
    ops.dropout(ops.embedding(ids, table))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = ops.dropout(ops.embedding(ids, table))
    replays = [(graph.replay(), out.clone())[1] for _ in range(2)]
    assert not torch.equal(*replays)
    ids[0] = 3
    graph.replay()
    assert out.isnan().any()
    with pytest.raises(IndexError, match="embedding: ids has 3"):
        ops.relu(table)


def test_each_run_gives_the_same_bits():
    x, ids = torch.randn(10**6, 8, device="cuda"), torch.randint(50, (10**6,), device="cuda")
    assert torch.equal(*(ops.segment_sum(x, ids, num_segments=50) for _ in range(2)))


def test_offsets_beyond_32_bits():
    x = torch.ones(2**32 + 8, dtype=torch.float16, device="cuda")
    x[-1] = 2
    assert (ops.relu(x)[-1].item(), ops.argmax(x).item()) == (2, 2**32 + 7)


def test_cupy():
    cupy, x = pytest.importorskip("cupy"), normal(5, 70)
    out, pullback = generated.cuda.vjp(generated.cuda.softmax, cupy.asarray(x))
    expected, on_cpu = generated.vjp(generated.softmax, x)
    np.testing.assert_allclose(out.get(), expected, 1e-5)
    np.testing.assert_allclose(pullback(cupy.asarray(x)).x_grad.get(), on_cpu(x).x_grad, 1e-4, 1e-6)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax(dtype):
    jax = pytest.importorskip("jax")
    x = jax.device_put(normal(5, 70), jax.devices("gpu")[0]).astype(dtype)
    for wrap in (lambda f: f), jax.jit:
        ours, theirs = (
            wrap(jax.grad(partial(lambda f, x: f(x).sum(), each)))(x).astype("float32")
            for each in (generated.jax.silu, jax.nn.silu)
        )
        np.testing.assert_allclose(ours, theirs, atol=1e-6 if dtype == "float32" else 0.03)
