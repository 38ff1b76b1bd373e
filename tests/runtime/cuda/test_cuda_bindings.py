"""The bindings' GPU paths without a GPU: the host's arrays stand in, and the emulator runs them.

`test_hardware.py` has what only a real one can show.
"""

import importlib
import sys
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace

import jax
import numpy as np
import pytest
import torch
from arrays import normal64 as normal
from bound_operators import assert_all_close, in_torch, stock
from torch._subclasses.fake_tensor import FakeTensorMode

import generated
from generated._runtime.cuda import backend
from generated._runtime.frameworks import jax_binding, torch_devices
from opgen.checking.emulator import Emulator

STREAM = 77


@pytest.fixture
def streams(monkeypatch):
    """The stream of each launch so far."""
    emulator, seen = Emulator(), []

    def launch(program, grid, stream, *rest, run=emulator.launch):
        seen.append(stream)
        run(program, grid, stream, *rest)

    emulator.launch = launch
    monkeypatch.setattr(backend, "gpu", lambda number: emulator)
    return seen


@pytest.fixture
def with_torch(monkeypatch, streams):
    monkeypatch.setattr(torch_devices, "gpu_of", lambda *_: torch.device("cpu"))
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: SimpleNamespace(cuda_stream=STREAM))
    yield generated.torch
    assert set(streams) == {STREAM}


@stock("mish", "fc", "embedding", "batch_norm")
def test_torch_values_and_gradients(with_torch, case):
    function = partial(getattr(with_torch, case.operator), **case.attrs)
    assert_all_close(in_torch(function, case), in_torch(case.reference, case))


def test_torch_compiles_and_draws(with_torch):
    x = torch.ones(40, 50).T.requires_grad_()
    for function in with_torch.dropout, torch.compile(with_torch.dropout, backend="aot_eager"):
        first, second = function(x), function(x)
        assert first.mean().item() == pytest.approx(1, abs=0.1) and not first.equal(second)
        assert torch.autograd.grad(first.sum(), x)[0].equal(first)


def test_a_bad_index_spoils_its_results_and_the_next_call_raises(with_torch):
    assert with_torch.embedding(torch.tensor([0, 3]), torch.ones(3, 2)).isnan().all()
    with pytest.raises(IndexError, match=r"embedding: ids has 3, .*earlier call"):
        with_torch.relu(torch.ones(2))
    assert with_torch.relu(torch.ones(2)).sum() == 2


def test_results_are_traced_onto_the_inputs_device():
    with FakeTensorMode():
        x = torch.empty(3, 4, device="cuda")
        assert generated.torch.multiply(2.0, x).device == x.device
        with pytest.raises(TypeError, match="fc: w is on cpu, but input is on cuda:0"):
            generated.torch.fc(x, torch.empty(4, 2))


def test_jax_under_jit_and_grad(monkeypatch, streams):
    def as_if_on_a_gpu(buffer):
        interface = {"data": (np.asarray(buffer).ctypes.data, False)}
        facts = {"__cuda_array_interface__": interface, "__dlpack_device__": lambda: (2, 0)}
        return SimpleNamespace(shape=buffer.shape, dtype=buffer.dtype, **facts)

    def callback(self, _, *buffers, original=jax_binding._Call.__call__):
        original(self, SimpleNamespace(stream=STREAM), *jax.tree.map(as_if_on_a_gpu, buffers))

    def loss(x):
        values, places = generated.jax.topk(generated.jax.rrelu(x, key=jax.random.key(1)), k=3)
        return (values * places).sum()

    x = normal(5, 9).astype(np.float32) - 1
    expected = jax.block_until_ready(jax.jit(jax.value_and_grad(loss))(x))
    monkeypatch.setattr(jax_binding._Call, "__call__", callback)
    found = jax.block_until_ready(jax.jit(jax.value_and_grad(loss))(x))
    assert set(streams) == {STREAM}
    for pair in zip(found, expected, strict=True):
        np.testing.assert_allclose(*pair, 1e-6)


class Device(nullcontext):
    id = 0


class CupyArray(np.ndarray):
    device = Device()
    data = property(lambda self: SimpleNamespace(ptr=self.ctypes.data))


@pytest.fixture
def with_cupy(monkeypatch, streams):
    cupy = SimpleNamespace(ndarray=CupyArray, empty=CupyArray)
    cupy.cuda = SimpleNamespace(get_current_stream=lambda: SimpleNamespace(ptr=STREAM))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    yield importlib.import_module("generated.cuda")
    del sys.modules["generated.cuda"], sys.modules["generated._runtime.frameworks.cuda_binding"]
    del generated.cuda


def test_cupy_vjp_is_that_of_the_call(with_cupy, streams):
    x, g = normal(4, 6), normal(4, 6, seed=1)
    out, pullback = generated.vjp(generated.power, abs(x), 1.5)
    changing = abs(x).view(CupyArray)
    found, on_gpu = with_cupy.vjp(with_cupy.power, changing, 1.5)
    changing[:] = found[0, 0] * 0
    assert_all_close([found, *on_gpu(g.view(CupyArray))], [out, *pullback(g)])
    assert set(streams) == {STREAM}


def test_cupy_destinations_and_refusals(with_cupy):
    x = normal(3).view(CupyArray)
    other = normal(3).view(CupyArray)
    assert with_cupy.relu(x, out=other) is other and other.min() == 0
    with pytest.raises(TypeError, match="add: y must be a CuPy array or a number"):
        with_cupy.add(x, normal(3))
    other.device = SimpleNamespace(id=1)
    with pytest.raises(TypeError, match="add: y is on GPU 1, but x is on GPU 0"):
        with_cupy.add(x, other)


def test_a_package_for_the_cpu_alone(project):
    project.write("pyproject.toml", '[tool.opgen]\ntargets = ["cpu"]\n')
    assert project.opgen("init").status == 0
    assert [path for path in project.files() if path.endswith((".cu", ".cuh", "/cuda.py"))] == []
    assert project.value("example(0.0)") == 1
    assert "leaves CUDA out" in project.opgen("compile", "--target", "cuda").err


def test_missing_libraries_are_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    with pytest.raises(ImportError, match=r"pip install 'opgen\[cuda\]'"):
        backend.gpu(5)
