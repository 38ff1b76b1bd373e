"""`generated.jax`, against PyTorch's results and JAX's own operators."""

import importlib
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from arrays import normal64 as normal
from bound_operators import assert_all_close, differentiable, in_torch, several, stock, user_module
from jax.test_util import check_grads
from projects import Project

import generated.jax as ops

KINDS = ("mish", "fc", "batch_norm", "embedding", "max_pool2d", "reduce_sum", "argmax", "soft_dtw")
# Under `jit`, JAX passes a callback's error on as one of the last two.
REFUSALS = OverflowError, jax.errors.JaxRuntimeError, ValueError
WRAPPERS = pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])


@pytest.fixture(autouse=True)
def _wide_types():
    with jax.enable_x64():
        yield


@pytest.fixture
def ours():
    return user_module("ours.jax")


@pytest.fixture(scope="module")
def squared_id(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("ids"))
    declaration = """
        import opgen as og

        @og.define
        def squared_id(op):
            ids = op.input("ids", dtype=int)
            op.output("out", ids * ids)
    """
    project.write("defs/ids.py", declaration)
    project.build("--out", "with_ids")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(project.root)
        yield importlib.import_module("with_ids.jax").squared_id


def with_gradients(case):
    """A function that gives what `in_torch` does."""
    function, moving = partial(getattr(ops, case.operator), **case.attrs), differentiable(case)

    def run(*inputs):
        def first(*changed):
            given = dict(enumerate(inputs)) | dict(zip(moving, changed, strict=True))
            outputs = several(function(*given.values()))
            return outputs[0], outputs

        if not moving:
            return first()[1]
        out, pullback, outputs = jax.vjp(first, *(inputs[n] for n in moving), has_aux=True)
        return (*outputs, *pullback(normal(*out.shape)))

    return run


@stock(*KINDS, "add", "smooth_l1_loss", "softmax", "segment_sum", "linear_scan")
def test_values_and_gradients_under_jit_match_pytorch(case):
    assert_all_close(jax.jit(with_gradients(case))(*case.inputs), in_torch(case.reference, case))


@stock("mish", "fc", "batch_norm", "argmax")
def test_values_and_gradients_without_jit(case):
    assert_all_close(with_gradients(case)(*case.inputs), in_torch(case.reference, case))


@stock("fc", "embedding", "reduce_sum", "soft_dtw", "softmax", "add")
def test_vmap_of_values_and_gradients_matches_a_loop(case):
    function, count = with_gradients(case), len(case.inputs)
    once = jax.jit(function)
    for mapped in {(0,), (count - 1,), tuple(range(count))}:
        samples = [
            [np.roll(x, shift) if n in mapped else x for n, x in enumerate(case.inputs)]
            for shift in range(3)
        ]
        axes = tuple(-1 if n in mapped else None for n in range(count))
        columns = zip(*samples, strict=True)
        inputs = [np.stack(x, -1) if a else x[0] for x, a in zip(columns, axes, strict=True)]
        loop = zip(*(once(*sample) for sample in samples), strict=True)
        assert_all_close(jax.jit(jax.vmap(function, axes))(*inputs), map(np.stack, loop))


def test_nested_vmaps_of_a_slope_are_one_call():
    x, slopes = normal(3, 4), lambda mish: jax.jit(jax.vmap(jax.vmap(jax.grad(mish))))
    assert_all_close([slopes(ops.mish)(x)], [slopes(jax.nn.mish)(x)])
    assert "scan" not in str(jax.make_jaxpr(slopes(ops.mish))(x))
    assert "scan" in str(jax.make_jaxpr(jax.vmap(ops.reduce_sum))(x))


def test_grad_of_vmap_inside_scan_and_checkpoint():
    def loss(softmax, x):
        step = jax.checkpoint(lambda h, _: (jax.vmap(softmax)(3 * h), None))
        return jax.lax.scan(step, x, length=2)[0][:, 0].sum()

    gradient, x = jax.jit(jax.grad(loss, 1), static_argnums=0), normal(3, 4)
    assert_all_close([gradient(ops.softmax, x)], [gradient(jax.nn.softmax, x)])


@pytest.mark.parametrize(
    ("function", "shapes"),
    [(ops.mish, [(2, 3)]), (ops.smooth_l1_loss, [(2, 3), (2, 3)]), (ops.softmax, [(2, 3)])],
)
def test_second_derivatives(function, shapes):
    inputs = [normal(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    check_grads(jax.jit(function), inputs, order=2, modes=["rev"])


def test_what_was_not_generated_raises():
    x = normal(3)
    with pytest.raises(ValueError, match=r"cumsum_grad: no gradient .*order=2"):
        jax.jacrev(jax.grad(lambda x: ops.cumsum(x).prod()))(x)
    with pytest.raises(TypeError, match="forward-mode"):
        jax.jvp(ops.cumsum, (x,), (x,))


@WRAPPERS
def test_without_64_bit_types(wrap):
    x = normal(3, 5).astype(np.float32)
    with jax.enable_x64(False):
        places = wrap(ops.argmax)(x)
        rows = wrap(ops.embedding)(places % 3, x)
        halves = wrap(ops.multiply)(places, 0.5)
    np.testing.assert_array_equal(places, x.argmax(1).astype(np.int32), strict=True)
    np.testing.assert_array_equal(rows, x[x.argmax(1) % 3], strict=True)
    np.testing.assert_array_equal(halves, np.float32(x.argmax(1) / 2), strict=True)


@WRAPPERS
@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float32])
def test_a_dtype_is_kept_beside_a_python_number(wrap, dtype):
    x = jnp.arange(15, dtype=dtype).reshape(3, 5)
    np.testing.assert_array_equal(wrap(ops.multiply)(x, 1.5), x * 1.5, strict=True)


@WRAPPERS
@pytest.mark.parametrize("wide", [False, True])
def test_a_python_number_is_not_rounded_to_half_precision(wrap, wide):
    x = np.float16([32768, 16384])
    with jax.enable_x64(wide):
        quotient = wrap(ops.divide)(x, 65536.0)
        mapped = wrap(jax.vmap(ops.divide, (0, None)))(x, 65536)
        slopes = wrap(jax.grad(lambda x, y: ops.divide(x, y).sum(), (0, 1)))(x, 65536.0)
    np.testing.assert_array_equal([quotient, mapped], np.float16([[0.5, 0.25]] * 2), strict=True)
    np.testing.assert_array_equal(slopes[0], np.float16([2**-16] * 2), strict=True)
    assert slopes[1] == -0.75 * 2**-16


@WRAPPERS
def test_an_integer_is_never_rounded_or_wrapped(wrap):
    odd, first = np.int32([2**24 + 1, 2**24 + 2]), np.int32([0])
    assert wrap(ops.gather)(odd, first).item() == 2**24 + 1
    with jax.enable_x64(False):
        assert wrap(ops.gather)(odd, first + 1).item() == 2**24 + 2
        assert wrap(ops.argmax)(odd - 1) == 1
        for function, inputs in [
            (ops.gather, (odd, first)),
            (ops.gather, (jnp.full(2, 2**24 + 1), first)),
            (ops.maximum, (odd, 0.5)),
            (ops.maximum, (first, 2**24 + 1)),
        ]:
            with pytest.raises(REFUSALS, match="16777217"):
                wrap(function)(*inputs).block_until_ready()
        with pytest.raises(OverflowError, match=r"index holds the integer 4294967296, .* int32"):
            wrap(lambda x: ops.gather(x, np.int64([2**32])))(odd)


@WRAPPERS
def test_an_integer_result_that_does_not_fit_is_refused(wrap, squared_id):
    assert wrap(squared_id)(np.int32([2**16])).item() == 2**32
    with jax.enable_x64(False), pytest.raises(REFUSALS, match="out holds the integer 4294967296"):
        wrap(squared_id)(np.int32([2**16])).block_until_ready()


@WRAPPERS
@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_numbers_and_empty_arrays(wrap, shape):
    def run(mish):
        return wrap(jax.value_and_grad(lambda x: mish(x).sum()))(normal(*shape))

    assert_all_close(run(ops.mish), run(jax.nn.mish))


@WRAPPERS
def test_the_key_governs_draws(wrap):
    draw, x = wrap(lambda x, key: ops.rrelu(x, key=key)), -np.ones(40)
    first, again, other = (draw(x, jax.random.key(seed)) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    np.testing.assert_array_equal(first, ops.rrelu(x, key=jax.random.PRNGKey(1)))
    assert (first != other).all()
    assert len(np.unique(first)) == 40


@WRAPPERS
def test_a_call_that_draws_needs_a_key(wrap):
    x = -np.ones(4)
    with pytest.raises(TypeError, match=r"rrelu: .* needs a key"):
        wrap(ops.rrelu)(x)
    assert_all_close([wrap(partial(ops.rrelu, is_test=True))(x)], [x * (1 / 8 + 1 / 3) / 2])


def test_each_key_of_a_vmap_draws_its_own_and_the_gradient_replays_it(ours):
    def run(x, key):
        y, pullback = jax.vjp(lambda x: ours.jitter(x, jnp.ones(5), key_=key), x)
        return y, pullback(jnp.ones_like(y))[0]

    x, keys = normal(3, 5), jax.random.split(jax.random.key(0), 4)
    y, gradient = jax.jit(jax.vmap(run, (None, 0)))(x, keys)
    assert_all_close([gradient, y[2]], [y / x, run(x, keys[2])[0]])
    assert len(np.unique(gradient)) == gradient.size


def test_subnormals_survive_under_jit():
    x = np.arange(1, 16, dtype=np.int32).view(np.float32)
    doubled = np.asarray(jax.jit(ops.add)(x, x))
    np.testing.assert_array_equal(doubled.view(np.int32), 2 * np.arange(1, 16))


def test_bad_calls():
    x = normal(3, 2)
    with pytest.raises(ValueError, match="fc: w has 3 rows, but input flattens to 2 columns"):
        jax.jit(ops.fc).lower(x, x)
    with pytest.raises(TypeError, match="the attr threshold is traced"):
        jax.jit(ops.mish)(x, threshold=1.0)
    with pytest.raises(TypeError, match="mish: x must hold real numbers"):
        jax.jit(ops.mish)(x * 1j)
    with pytest.raises(TypeError, match="mish: out must be None"):
        ops.mish(x, out=x)
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"embedding: .* 3"):
        jax.jit(ops.embedding)(np.array([3]), x).block_until_ready()


def test_users_operators_of_two_packages(ours):
    theirs, inputs = user_module("vendor.ops.jax"), (normal(3, 5), normal(5))

    def run(snake):
        gradient = jax.value_and_grad(lambda *inputs: snake(*inputs).prod(), (0, 1))
        return jax.tree.leaves(jax.jit(jax.vmap(gradient, (0, None)))(*inputs))

    expected = run(lambda x, alpha: 3 * (x + jnp.sin(alpha * x) ** 2 / alpha))
    assert_all_close(run(lambda *inputs: theirs.snake(ours.snake(*inputs))), expected)


def test_several_outputs_of_which_one_is_used(ours):
    def loss(x):
        result = ours.moments(x, shift=0.5)
        return result.second.sum(), result.count

    x = normal(3, 5)
    assert_all_close(jax.jit(jax.grad(loss, has_aux=True))(x), [2 * (x - 0.5), (x > 0.5).sum(1)])
