"""`generated.torch` among PyTorch's compilers, tracers, sharding and threads."""

import re

import numpy as np
import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from arrays import normal64 as normal
from bound_operators import user_module
from projects import ROOT
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import generated.torch as ops
from generated._runtime.calls.operator import Operator
from generated._runtime.cpu import threads
from generated._runtime.frameworks.torch_binding import _registered


def leaf(*shape, seed=0):
    return torch.tensor(normal(*shape, seed=seed), requires_grad=True)


class Applying(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize(
    ("backend", "budget", "checkpointed"),
    [
        ("aot_eager_decomp_partition", 0.5, False),
        ("aot_eager_decomp_partition", 0.0, False),
        ("aot_eager_decomp_partition", 1.0, True),
        ("inductor", 0.0, False),
    ],
)
def test_recomputation_keeps_the_mask(backend, budget, checkpointed):
    def thinned(x):
        return ops.dropout(ops.dropout(x))

    torch.compiler.reset()
    function = torch.compile(
        (lambda x: checkpoint(thinned, x, use_reentrant=False)) if checkpointed else thinned,
        fullgraph=True,
        backend=backend,
    )
    x = leaf(1000)
    with torch._functorch.config.patch(activation_memory_budget=budget):
        results = function(x), function(x)
        for y in results:
            assert_close(torch.autograd.grad(y.sum(), x)[0], y / x)
            assert 150 < y.count_nonzero() < 350
    assert not torch.equal(*results)


def test_recomputation_keeps_the_mask_of_data_that_needs_no_gradient():
    torch.compiler.reset()
    function = torch.compile(
        lambda x, w: ops.dropout(x) * w, fullgraph=True, backend="aot_eager_decomp_partition"
    )
    x, w = leaf(1000).detach(), leaf(1000, seed=1)
    with torch._functorch.config.patch(activation_memory_budget=0.0):
        y = function(x, w)
        assert_close(torch.autograd.grad(y.sum(), w)[0], y / w)
        assert 400 < function(x, w.detach()).count_nonzero() < 600


@pytest.mark.parametrize("pre_dispatch", [False, True])
@pytest.mark.parametrize("mode", ["real", "symbolic"])
def test_make_fx_records_the_custom_op(mode, pre_dispatch):
    trace = make_fx(lambda x: ops.mish(x), tracing_mode=mode, pre_dispatch=pre_dispatch)
    graph, x = trace(leaf(3)), leaf(3, seed=1)
    assert "generated.mish" in graph.code
    assert_close(graph(x), F.mish(x))


def test_a_function_mode_sees_the_custom_op():
    seen = []

    class Watcher(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append(str(func))
            return func(*args, **kwargs or {})

    x = leaf(3)
    with Watcher():
        ops.mish(x)
    assert "generated.mish.default" in seen


def test_a_trace_draws_afresh():
    traced = torch.jit.trace(lambda x: ops.dropout(x), x := leaf(1000), check_trace=False)
    assert not torch.equal(traced(x), traced(x))


def patches(x):
    sums = x.unfold(1, 3, 2).sum(-1).unflatten(2, (-1, 2))
    return sums.transpose(2, 3).flatten(1, 2)


def test_export_with_dynamic_height_and_width():
    w = leaf(2, 2, 3, 3).detach()

    def network(f):
        def forward(x):
            y = f.conv2d(f.conv2d(x, w, padding=1) + x, w, stride=2)
            return f.avg_pool2d(f.max_pool2d(y, *size, **named), *size, **named)

        size, named = ((), {"size": 2}) if f is ops else ((2,), {})
        return Applying(forward)

    sizes = {0: Dim("n"), 2: Dim("h", min=24, max=999), 3: Dim("w", min=24, max=999)}
    exported = torch.export.export(network(ops), (leaf(3, 2, 30, 40),), dynamic_shapes=[sizes])
    x = leaf(2, 2, 37, 25)
    for program in (exported, exported.run_decompositions()):
        assert_close(program.module()(x), network(F)(x))


def test_a_users_window_compiles_once_for_all_sizes():
    ours, graphs = user_module("ours.torch"), []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    def zeros_added(x):  # the sizes that were inferred make a tensor
        y = ours.patches(x)
        return y + torch.zeros(y.shape)

    torch.compiler.reset()
    function = torch.compile(zeros_added, fullgraph=True, dynamic=True, backend=backend)
    for shape in [(3, 9, 8), (4, 12, 10)]:
        x = leaf(*shape)
        assert_close(function(x), patches(x))
    assert len(graphs) == 1


def test_a_window_that_does_not_fit_is_refused_while_tracing():
    model, sizes = Applying(lambda x: ops.max_pool2d(x, size=9)), {1: Dim.AUTO, 2: Dim.AUTO}
    with pytest.raises(ValueError, match="a window must fit inside the padded image"):
        torch.export.export(model, (leaf(2, 5, 6),), dynamic_shapes=[sizes], strict=False)


def test_custom_ops_keep_the_schemas_that_saved_programs_call():
    for line in (ROOT / "tests" / "data" / "torch-schemas.txt").read_text().splitlines():
        name = re.match(r"generated::(\w+)", line)[1]
        _registered("generated", name)
        assert str(getattr(torch.ops.generated, name).default._schema) == line


def test_an_inputs_storage_can_be_freed_and_filled_again():
    x = leaf(3)
    values, y, storage = x.detach().clone(), ops.mish(x), x.untyped_storage()
    storage.resize_(0)
    with pytest.raises(RuntimeError, match="storage has been freed"):
        ops.mish(x)
    storage.resize_(values.nbytes)
    x.data.copy_(values)
    assert_close(torch.autograd.grad(y.sum(), x), torch.autograd.grad(F.mish(x).sum(), x))


@pytest.mark.skipif(torch.__version__ < "2.7", reason="its fully_shard needs a GPU")
def test_fully_shard_trains():
    from torch.distributed.fsdp import fully_shard

    class Layer(torch.nn.Module):
        def __init__(self, fc):
            super().__init__()
            self.fc, self.w = fc, torch.nn.Parameter(leaf(4, 3).detach())

        def forward(self, x):
            return self.fc(x, self.w)

    def trained(model):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for step in range(3):
            optimizer.zero_grad()
            model(leaf(5, 4, seed=step)).square().sum().backward()
            optimizer.step()
        return model.w

    from torch.testing._internal.distributed.fake_pg import FakeStore

    dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    try:
        mesh = dist.device_mesh.init_device_mesh("cpu", (1,))
        actual = trained(fully_shard(Layer(ops.fc), mesh=mesh, reshard_after_forward=True))
        assert_close(actual.to_local(), trained(Layer(torch.matmul)))
    finally:
        dist.destroy_process_group()


@pytest.mark.parametrize("has_own_limit", [False, True])
def test_pytorchs_thread_count_is_obeyed_unless_ours_is_set(monkeypatch, has_own_limit):
    limits, run, before = [], Operator.run, threads.state[threads.Word.LIMIT]

    def recording(*args):
        limits.append(threads.state[threads.Word.LIMIT])
        return run(*args)

    monkeypatch.setattr(Operator, "run", recording)
    monkeypatch.setattr(threads, "_has_own_limit", has_own_limit)
    count = torch.get_num_threads()
    torch.set_num_threads(1)
    threads.state[threads.Word.LIMIT] = 3
    try:
        ops.mish(leaf(3)).sum().backward()
    finally:
        torch.set_num_threads(count)
        threads.state[threads.Word.LIMIT] = before
    assert limits == [3 if has_own_limit else 1] * 2


def test_an_attr_changed_before_the_backward_pass_keeps_its_value():
    x, slope, axes = -leaf(2, 2).detach().abs(), np.array(0.1), [0]
    y = ops.reduce_sum(ops.leaky_relu(x.requires_grad_(), negative_slope=slope), axis=axes)
    slope *= 5
    axes[0] = 1
    y.backward(torch.tensor([1.0, 2.0], dtype=x.dtype))
    assert_close(x.grad, torch.tensor([[0.1, 0.2]] * 2, dtype=x.dtype))
