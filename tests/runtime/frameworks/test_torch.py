"""`generated.torch`, against PyTorch's own operators and its own checks."""

import copy
import tracemalloc
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from arrays import normal64 as normal
from bound_operators import assert_all_close, in_torch, several, stock, tensors_of, user_module
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import generated.torch as ops

# One of each kind of signature: optional inputs, integers, tuple attrs, several outputs.
KINDS = ("mish", "fc", "batch_norm", "embedding", "max_pool2d", "reduce_sum", "argmax", "soft_dtw")


def leaf(*shape, seed=0):
    return torch.tensor(normal(*shape, seed=seed), requires_grad=True)


def bound(case):
    return partial(getattr(ops, case.operator), **case.attrs)


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, **{"backend": "aot_eager"} | options)


def snake(x, alpha):
    return x + torch.sin(alpha * x) ** 2 / alpha


@pytest.fixture
def ours():
    return user_module("ours.torch")


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op.namespace != "aten":
            self.calls.append((op, args))
        return op(*args, **kwargs or {})


def opcheck(function, *inputs):
    """Check the custom ops that a forward and a backward pass reach, and give their names."""
    with Recorder() as recorder:
        out = several(function(*inputs))[0]
        if out.requires_grad:
            out.backward(torch.ones_like(out))
    for number, (op, args) in enumerate(recorder.calls):
        fresh = [
            x.detach()
            .clone()
            .requires_grad_(any(x is y and y.requires_grad for y in inputs) and not number)
            if isinstance(x, torch.Tensor)
            else x
            for x in args
        ]
        torch.library.opcheck(op, fresh)
    return [op.name() for op, _ in recorder.calls]


@stock()
def test_values_and_gradients_match_pytorch(case):
    assert_all_close(in_torch(bound(case), case), in_torch(case.reference, case))


@stock(*KINDS, "dropout")
def test_opcheck(case):
    names = opcheck(bound(case), *tensors_of(case))
    expected = [case.operator] + [f"{case.operator}_grad"] * (case.operator != "argmax")
    assert names == [f"generated::{name}" for name in expected]


@stock(*KINDS)
def test_compile_gives_one_graph(case):
    function = compiled(bound(case), dynamic=True)
    assert_all_close(in_torch(function, case), in_torch(case.reference, case))


@stock("fc", "batch_norm", "embedding", "reduce_sum", "soft_dtw", "softmax", "add")
def test_vmap_matches_a_loop(case):
    inputs = tensors_of(case)
    for mapped in [{0}, {len(inputs) - 1}, set(range(len(inputs)))]:
        args = [
            torch.stack([x, x.flip(0), x.roll(1)], -1) if n in mapped else x
            for n, x in enumerate(inputs)
        ]
        dims = tuple(-1 if n in mapped else None for n in range(len(args)))
        actual = several(torch.vmap(bound(case), dims)(*args))
        samples = [
            [x[..., s] if d else x for x, d in zip(args, dims, strict=True)] for s in range(3)
        ]
        loop = zip(*(several(case.reference(*sample)) for sample in samples), strict=True)
        expected = tuple(map(torch.stack, loop))
        assert_close(actual, expected)
        if moving := [x for x in inputs if x.requires_grad]:
            incoming = leaf(*actual[0].shape)
            pull = partial(
                torch.autograd.grad, inputs=moving, grad_outputs=incoming, retain_graph=True
            )
            assert_close(pull(actual[0]), pull(expected[0]))


@pytest.mark.parametrize(
    ("function", "reference", "shape", "calls"),
    [
        (ops.mish, F.mish, (5,), 1),
        (ops.softmax, partial(F.softmax, dim=-1), (5, 5), 1),
        (partial(ops.softmax, axis=0), partial(F.softmax, dim=0), (5, 5, 5), 1),
        (partial(ops.softmax, axis=0), partial(F.softmax, dim=0), (5, 5), 5),
        (ops.reduce_sum, torch.sum, (5, 5), 5),
        (ops.mish, F.mish, (0, 5), 0),
    ],
)
def test_vmap_is_one_call_where_a_dimension_is_free(function, reference, shape, calls):
    x = leaf(*shape)
    with Recorder() as recorder:
        actual = torch.vmap(function)(x)
    assert len(recorder.calls) == calls
    assert_close(actual, torch.vmap(reference)(x))


def test_vmap_keeps_the_rank_that_a_formula_reads(ours):
    x = leaf(3, 4)
    assert_close(torch.vmap(ours.ramp)(x), x * torch.arange(4) / 4 + 1)


def test_gradients_of_each_sample():
    def per_sample(fc):
        loss = torch.func.grad(lambda w, x: fc(x[None], w).square().sum())
        return torch.vmap(loss, (None, 0))(leaf(4, 3), leaf(5, 4))

    assert_close(per_sample(ops.fc), per_sample(torch.matmul))


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (ops.mish, [(2, 3)]),
        (partial(ops.rrelu, fix_seed=True, seed=3), [(2, 3)]),
        (ops.elementwise_mul, [(2, 3), (3,)]),
        (partial(ops.fc, activation_type="relu"), [(2, 3), (3, 4), (4,)]),
        (ops.smooth_l1_loss, [(2, 3), (2, 3)]),
        (ops.softmax, [(2, 3)]),
        (ops.layer_norm, [(2, 3), (3,)]),
    ],
)
def test_gradcheck_and_double_backward(function, shapes):
    inputs = [leaf(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    assert gradcheck(function, inputs, check_batched_grad=True)
    assert gradgradcheck(function, inputs)


def test_hessian_by_nested_transforms():
    def hessian(mish):
        return torch.func.jacrev(torch.func.jacrev(lambda x: mish(x).prod()))(leaf(4))

    assert_close(hessian(ops.mish), hessian(lambda x: x * F.softplus(x).tanh()))


def test_an_order_that_was_not_generated_raises():
    x = leaf(2, 3)
    (first,) = torch.autograd.grad(ops.cumsum(x).square().sum(), x, create_graph=True)
    with pytest.raises(ValueError, match=r"cumsum_grad: no gradient .*order=2"):
        first.sum().backward()
    grad = torch.func.grad
    with pytest.raises(ValueError, match="no further than the second"):
        grad(grad(grad(ops.mish)))(leaf())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: torch.ones(3, device="meta"),
            "x must be on the CPU or an NVIDIA GPU, but is on meta",
        ),
        (lambda: torch.ones(3).to_sparse(), "x must be a dense tensor"),
        (lambda: torch.ones(3, dtype=torch.complex64), "x must hold real numbers"),
        (lambda: torch.ones(3, dtype=torch.complex64).conj(), "x must hold real numbers"),
        (lambda: torch.ones(3).to(torch.float8_e4m3fn), "x must hold real numbers"),
        (lambda: np.ones(3), "x must be a tensor, but is a ndarray"),
        (lambda: None, "x is required"),
    ],
)
def test_what_is_no_dense_real_cpu_tensor_is_refused(make, message):
    with pytest.raises(TypeError, match=f"mish: {message}"):
        ops.mish(make())


def test_bad_calls_raise_as_in_numpy():
    with pytest.raises(ValueError, match="fc: w has 5 rows, but input flattens to 3 columns"):
        ops.fc(leaf(2, 3), leaf(5, 4))
    with pytest.raises(TypeError, match="softmax: axis must be an integer"):
        ops.softmax(leaf(2, 3), axis=1.0)
    with pytest.raises(IndexError, match=r"embedding: .* 3"):
        ops.embedding(torch.tensor([3]), leaf(3, 2))


def test_contiguous_tensors_are_not_copied(monkeypatch):
    x, incoming = leaf(2**17), leaf(2**17, seed=1).detach()
    torch.autograd.grad(ops.mish(x), x, incoming)
    # NumPy's allocations are traced, and PyTorch's are profiled.
    tracemalloc.start()
    with torch.profiler.profile(profile_memory=True) as profile:
        before = tracemalloc.get_traced_memory()[0]
        tracemalloc.reset_peak()
        y = ops.mish(x)
        torch.autograd.grad(y, x, incoming)
        peak = tracemalloc.get_traced_memory()[1] - before
    tracemalloc.stop()
    assert 2 * x.nbytes <= peak < 2.5 * x.nbytes
    assert max(event.cpu_memory_usage for event in profile.events()) < x.nbytes / 2


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_a_dtype_is_kept_beside_a_python_number(dtype):
    x = leaf(3, 5).detach().to(dtype).requires_grad_()
    y = ops.multiply(x, 1.5)
    y.sum().backward()
    assert_close((y, x.grad), (x * 1.5, torch.full_like(x, 1.5)))


@pytest.mark.parametrize(
    "view",
    [
        torch.t,
        lambda x: x[::2],
        lambda x: x[0, 0],
        lambda x: x[:0],
        lambda x: x[0].expand(2, 5),
        torch._neg_view,
    ],
)
def test_views(view):
    x = leaf(3, 5)
    actual, expected = ops.mish(view(x)), F.mish(view(x))
    assert_close(actual, expected)
    assert_close(torch.autograd.grad(actual.sum(), x), torch.autograd.grad(expected.sum(), x))


def test_out():
    x, buffer = leaf(3), torch.zeros(6, dtype=torch.float64)
    with pytest.raises(ValueError, match="while an input requires a gradient"):
        ops.mish(x, out=buffer[::2])
    with torch.no_grad():
        with pytest.raises(ValueError, match=r"out must have the shape \(3,\)"):
            ops.mish(x, out=buffer)
        with pytest.raises(TypeError, match="out must have the dtype"):
            ops.mish(x, out=torch.zeros(3))
        assert not buffer.any()
        destination = buffer[::2]
        assert ops.mish(x, out=destination) is destination
        assert_close(buffer, torch.stack([F.mish(x), 0 * x], 1).flatten())


def test_an_input_changed_before_the_backward_pass_is_noticed():
    x = leaf(3) * 1
    y = ops.mish(x)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.parametrize(
    "wrap",
    [lambda f: f, lambda f: partial(checkpoint, f, use_reentrant=False)],
    ids=["plain", "checkpointed"],
)
def test_a_result_may_be_changed_in_place(wrap):
    x, w = leaf(2, 3), leaf(3, 4)
    actual = wrap(lambda x, w: ops.softmax(ops.fc(x, w).relu_()).mul_(3).square())(x, w)
    expected = (3 * (x @ w).relu().softmax(-1)).square()
    pull = partial(torch.autograd.grad, inputs=(x, w), grad_outputs=leaf(2, 4))
    assert_close(pull(actual), pull(expected))


def test_a_result_may_be_changed_between_two_backward_passes():
    def second(softmax, change):
        y = softmax(x := leaf(2, 3))
        (first,) = torch.autograd.grad(y, x, leaf(2, 3, seed=1), create_graph=True)
        change(y.detach())
        return torch.autograd.grad(first.square().sum(), x)

    assert_close(second(ops.softmax, torch.zero_), second(partial(F.softmax, dim=-1), id))


def test_a_trace_records_the_custom_op():
    traced, x = torch.jit.trace(lambda x: ops.mish(x), leaf(3)), leaf(5)
    assert "generated::mish" in str(traced.graph)
    assert_close(traced(x), F.mish(x))


def test_a_random_row_operator_compiles_for_any_shape(ours):
    y = compiled(ours.lottery, dynamic=True)(leaf(3, 4))
    assert_close(y.sum(1), torch.ones(3, dtype=y.dtype))


def test_a_grad_op_is_a_function_too():
    x, w, incoming = leaf(2, 3), leaf(3, 4), leaf(2, 4)
    for fc_grad in [ops.fc_grad, compiled(ops.fc_grad)]:
        with torch.no_grad():
            result = fc_grad(x, w, None, incoming, wrt=("w", "bias"))
        assert (result.input_grad, result.bias_grad) == (None, None)
        assert_close(result.w_grad, x.T @ incoming)


@pytest.mark.parametrize("wrap", [lambda f: f, compiled], ids=["eager", "compiled"])
def test_manual_seed_governs_draws(wrap):
    twice = wrap(lambda x: torch.stack([ops.rrelu(x), ops.rrelu(x)]))

    def draws(seed):
        torch.manual_seed(seed)
        return torch.cat([twice(-torch.ones(40)) for _ in range(2)])

    assert torch.equal(draws(1), draws(1))
    assert len(torch.cat([draws(1), draws(2)]).unique(dim=0)) == 8


def test_a_call_that_does_not_draw_leaves_the_generator_alone():
    x, state = leaf(5), torch.get_rng_state()
    ops.rrelu(x, is_test=True), ops.rrelu(x, fix_seed=True)
    assert torch.equal(state, torch.get_rng_state())


def test_vmap_follows_its_randomness_flag():
    x = -torch.ones(3, 40)
    assert len(torch.vmap(ops.rrelu, randomness="different")(x).unique(dim=0)) == 3
    assert len(torch.vmap(ops.rrelu, randomness="same")(x).unique(dim=0)) == 1
    with pytest.raises(RuntimeError, match="randomness"):
        torch.vmap(ops.rrelu)(x)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda f: f,
        partial(compiled, dynamic=True),
        lambda f: partial(checkpoint, f, use_reentrant=False),
        partial(torch.vmap, randomness="different"),
    ],
    ids=["eager", "compiled", "checkpointed", "mapped"],
)
def test_the_backward_pass_replays_draws(ours, wrap):
    x = leaf(3, 3, 5)
    y = wrap(lambda x: ours.jitter(x, torch.ones_like(x[0])))(x)
    y.sum().backward()
    assert_close(x.grad, y / x)
    assert len(x.grad.unique()) == x.numel()


def test_compiled_code_follows_attrs_and_sizes():
    function = compiled(
        lambda x, slope, axis: ops.softmax(ops.leaky_relu(x, negative_slope=slope), axis=axis)
    )
    for rows, slope, axis in [(3, 0.5, 0), (4, 0.25, 1), (5, 0.125, 0), (6, 2.0, 1)]:
        x = leaf(rows, 7)
        assert_close(function(x, slope, axis), F.leaky_relu(x, slope).softmax(axis))


def test_a_compiled_training_step_may_run_an_eager_backward_pass():
    x = leaf(3)
    torch.compiler.reset()
    torch.compile(lambda y: y.backward(torch.ones_like(y)), backend="eager")(ops.mish(x))
    assert_close(x.grad, torch.autograd.grad(F.mish(x).sum(), x)[0])


def test_a_number_beyond_a_narrow_type_is_infinite():
    x = torch.ones(3, 5, dtype=torch.float16)
    assert_close(ops.multiply(x, 1e6), x * 1e6)


def test_a_tensor_that_outlived_its_transform():
    kept = []
    torch.func.grad(lambda x: kept.append(2 * x) or x.sum())(leaf(3))
    assert_close(ops.mish(kept[0]), F.mish(kept[0]))


def test_one_graph_serves_every_batch_size():
    w, graphs = leaf(4, 3), []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    function = compiled(lambda x: ops.mish(ops.fc(x, w)), backend=backend, dynamic=True)
    for rows in (5, 6, 7):
        x = leaf(rows, 4)
        assert_close(function(x), F.mish(x @ w))
    assert len(graphs) == 1


def test_the_default_compiler_with_three_packages(ours):
    theirs = user_module("vendor.ops.torch")
    x, alpha = leaf(5, 3), leaf(5)
    function = compiled(lambda: theirs.snake(ours.snake(ops.mish(x.T), alpha)), backend="inductor")
    actual, expected = function(), 3 * snake(F.mish(x.T), alpha)
    pull = partial(torch.autograd.grad, inputs=(x, alpha), grad_outputs=leaf(3, 5))
    assert_close((actual, pull(actual)), (expected, pull(expected)))


def test_export():
    class Model(torch.nn.Module):
        def forward(self, x):
            return ops.mish(x)

    exported = torch.export.export(Model(), (leaf(3).detach(),))
    x = leaf(3, seed=1)
    y = copy.deepcopy(exported.module())(x)
    assert_close(torch.autograd.grad(y.sum(), x), torch.autograd.grad(F.mish(x).sum(), x))


def test_a_users_operator(ours):
    inputs = leaf(3, 5), leaf(5)
    assert_close(ours.snake(*inputs), snake(*inputs))
    assert gradcheck(ours.snake, inputs)
    assert gradgradcheck(ours.snake, inputs)
    assert opcheck(ours.snake, *inputs) == ["ours::snake", "ours::snake_grad"]
    assert opcheck(user_module("vendor.ops.torch").snake, leaf(3))[0] == "vendor__ops::snake"


@pytest.mark.parametrize(
    "wrap", [lambda f: f, compiled, torch.vmap], ids=["eager", "compiled", "mapped"]
)
def test_several_outputs_of_which_one_is_used(ours, wrap):
    x = leaf(3, 5)
    result = wrap(lambda x: ours.moments(x, shift=0.5))(x)
    assert_close(result.count, (x > 0.5).sum(1))
    result.second.sum().backward()
    assert_close(x.grad, 2 * (x - 0.5))


def test_names_that_mean_something_to_pytorch(ours):
    x = leaf(2, 3)
    assert_close(torch.vmap(partial(ours.name, inf=2.0))(x), 4 * x)


@pytest.mark.parametrize("order", [(0, 2, 3, 1), (3, 2, 1, 0), (0, 1, 3, 2)])
def test_a_map_keeps_the_layout_of_its_input(order):
    back = sorted(range(4), key=order.__getitem__)
    x = torch.tensor(normal(2, 3, 4, 5)).permute(order).contiguous().permute(back).requires_grad_()
    bias = leaf(3, 1, 1)
    ours, theirs = ops.mish(ops.add(x, bias)), F.mish(x + bias)
    assert ours.stride() == x.stride()
    assert_close(ours, theirs)
    assert_close(*(torch.autograd.grad(each, (x, bias), x.detach()) for each in (ours, theirs)))
    assert_close(ops.softmax(x), x.softmax(-1))
