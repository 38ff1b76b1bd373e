"""The types that `generated.torch` gives: under autocast, in half precision, and for integers."""

import sys

import pytest
import torch
import torch.nn.functional as F
from arrays import normal64 as normal
from bound_operators import several, stock, tensors_of, user_module
from projects import ROOT, environment, output_of, start
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close

import generated.torch as ops
import opgen as og

# Where the reference of the values is pieced together, or there is none in PyTorch.
COUNTERPARTS = {
    "fc": lambda x, w, *bias: F.linear(x.reshape(-1, len(w)), w.T),
    "fake_quantize": lambda x: torch.fake_quantize_per_tensor_affine(x, 0.1, 0, -8, 7),
    "rotary_embedding": lambda x, cos, sin: x * cos.repeat_interleave(2, -1),
    "sigmoid_focal_loss": F.binary_cross_entropy_with_logits,
    "smooth_l1_loss": lambda x, y, *weights: F.smooth_l1_loss(x, y),
    "soft_dtw": lambda x, y: F.mse_loss(x[:, 0], y[:, 0]),
}


def floats(*shape, dtype=torch.float32, seed=0):
    return torch.tensor(normal(*shape, seed=seed)).to(dtype).requires_grad_()


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager")


@stock()
def test_autocast_gives_the_types_of_pytorchs_operators(case):
    if case.operator == "rms_norm" and torch.__version__ < "2.7":
        pytest.skip("its own rms_norm gives another type")
    half, single, double = torch.bfloat16, torch.float32, torch.float64
    reference = COUNTERPARTS.get(case.operator, case.reference)
    for first, others in [(single, single), (half, single), (double, double)]:
        types = iter([first, *[others] * len(case.inputs)])
        inputs = [
            x.detach().to(next(types)) if x.is_floating_point() else x for x in tensors_of(case)
        ]
        with torch.autocast("cpu"):
            expected = several(reference(*inputs))
            with FakeTensorMode() as mode:
                function = getattr(ops, case.operator)
                actual = several(function(*map(mode.from_tensor, inputs), **case.attrs))
        assert [x.dtype for x in actual] == [x.dtype for x in expected]


@pytest.mark.parametrize("way", ["eager", "compiled", "transformed"])
def test_a_network_under_autocast(way):
    def network(fc, layer_norm, cross_entropy):
        def loss(x, w, scale):
            with torch.autocast("cpu"):
                hidden = layer_norm(fc(x, w), scale)
                losses = cross_entropy(hidden, torch.tensor([0, 3, 1]))
            return losses.sum(), hidden

        return loss

    ours = network(ops.fc, ops.layer_norm, ops.softmax_cross_entropy)
    theirs = network(torch.matmul, lambda x, w: F.layer_norm(x, [4], w), F.cross_entropy)
    inputs = floats(3, 5, dtype=torch.bfloat16), floats(5, 4), floats(4)
    if way == "transformed":
        gradients, (loss, hidden) = torch.func.grad_and_value(ours, (0, 1, 2), True)(*inputs)
    else:
        loss, hidden = (compiled(ours) if way == "compiled" else ours)(*inputs)
        gradients = torch.autograd.grad(loss, inputs)
    mean, expected = theirs(*inputs)
    assert_close(
        (loss, hidden, gradients),
        (3 * mean, expected, torch.autograd.grad(3 * mean, inputs)),
        rtol=0.03,
        atol=0.03,
    )


def test_autocast_follows_its_dtype_and_reaches_a_graph_traced_without_it():
    class Model(torch.nn.Module):
        def forward(self, x, w):
            return ops.fc(x, w)

    inputs = floats(3, 5), floats(5, 4)
    exported = torch.export.export(Model(), inputs).module()
    with torch.autocast("cpu", torch.float16):
        for function in (
            ops.fc,
            exported,
            torch.vmap(lambda x, w: ops.fc(x[None], w)[0], (0, None)),
        ):
            assert_close(function(*inputs), torch.matmul(*inputs))


def test_under_autocast_a_scalar_widens_nothing():
    x, scale = floats(3, 5, dtype=torch.bfloat16), torch.tensor(1.001)
    with torch.autocast("cpu"):
        assert_close(ops.multiply(x, scale), x * scale)


def test_a_users_operator_runs_in_float32_under_autocast():
    x, alpha = floats(3, 5, dtype=torch.bfloat16), floats(5, dtype=torch.bfloat16)
    with torch.autocast("cpu"):
        y = user_module("ours.torch").snake(x, alpha)
    assert_close(y, x + torch.sin(alpha.float() * x) ** 2 / alpha)


def test_an_unknown_autocast_policy_is_refused():
    mistaken = og.define(lambda op: op.output("out", op.input("x")), name="f", autocast="half")
    with pytest.raises(og.DeclarationError, match=r"(?s)autocast='half'.*'lower'"):
        og.compile(mistaken)


@pytest.mark.parametrize("wrap", [lambda f: f, compiled, torch.vmap])
def test_a_python_number_is_not_rounded_to_half_precision(wrap):
    x = torch.full((3, 5), 32768, dtype=torch.float16, requires_grad=True)
    y = wrap(lambda x: ops.divide(x, 65536.0))(x)
    y.backward(x.detach())
    assert_close((y, x.grad), (torch.full_like(x, 0.5),) * 2, rtol=0, atol=0)


def test_a_number_beyond_float32_is_infinite():
    assert ops.multiply(torch.ones(3, 5), 1e300).isinf().all()


def test_the_custom_op_keeps_intermediates_in_float32():
    x, y = floats(2, 3, dtype=torch.bfloat16), floats(2, 3, dtype=torch.bfloat16, seed=1)
    ops.smooth_l1_loss(x, y)
    op, args = torch.ops.generated.smooth_l1_loss.default, (x, y, None, None, 1.0)
    assert [each.dtype for each in op(*args)] == [torch.bfloat16, torch.float32]
    torch.library.opcheck(op, args, test_utils=["test_faketensor"])


def test_autocast_rounds_no_id():
    weight = torch.arange(300.0)[:, None]
    with torch.autocast("cpu"):
        assert ops.embedding(torch.tensor([257, 299]), weight).tolist() == [[257], [299]]
        assert ops.embedding(257, weight).tolist() == [257]


def test_bfloat16_needs_no_other_package():
    code = """if True:
        import sys
        sys.modules["ml_dtypes"] = None
        import torch, generated.torch as ops

        x = torch.linspace(-3, 3, 15).bfloat16().requires_grad_()
        results = ops.mish(x), torch.nn.functional.mish(x)
        torch.testing.assert_close(*[(y, torch.autograd.grad(y.sum(), x)) for y in results])
        print(results[0].dtype)
    """
    assert "bfloat16" in output_of(start(sys.executable, "-c", code, env=environment(ROOT)))
