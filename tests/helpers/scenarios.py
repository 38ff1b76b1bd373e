"""Programs that tests run in processes of their own, as `python scenarios.py NAME`.

Each asserts as it goes. A hang or a crash then fails one test, not the whole run.
"""

import faulthandler
import itertools
import mmap
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np

import generated as ops

LARGE = 2**19  # elements; enough to be divided among threads
if "SCENARIO_SEED" in os.environ:  # as at the top of a user's script
    ops.seed(int(os.environ["SCENARIO_SEED"]))


def check_mish(dtype=np.float32, size=LARGE, seed=0, function=None):
    x = np.random.default_rng(seed).standard_normal(size, dtype)
    np.testing.assert_allclose((function or ops.mish)(x), x * np.tanh(np.log1p(np.exp(x))), 1e-5)


def draw(_=None):
    """Check a threaded call, and return a fresh random result."""
    check_mish()
    return ops.rrelu(-np.ones(8, np.float32)).tobytes()


def in_a_fork(function):
    if (child := os.fork()) == 0:
        signal.alarm(200)
        try:
            function()
            os._exit(0)
        finally:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def one_call(dtype="float32"):
    check_mish(np.dtype(dtype).type)
    print("compiled" if "numba" in sys.modules else "loaded")


def calls_on_cue(*dtypes):
    print("ready", flush=True)
    sys.stdin.readline()
    for dtype in dtypes:
        check_mish(np.dtype(dtype).type)


def killed_while_storing():
    write_bytes = Path.write_bytes

    def half(file, content):
        write_bytes(file, content[: len(content) // 2])
        os.kill(os.getpid(), signal.SIGKILL)

    Path.write_bytes = half
    check_mish()


def many_threads():
    """First use, imports included, and then calls that compete for the pool."""
    sys.setswitchinterval(1e-5)
    together = threading.Barrier(8)

    def work(number):
        together.wait()
        check_mish([np.float32, np.float64][number % 2], seed=number)
        x = np.random.default_rng(number).standard_normal(LARGE // 4 + number, np.float32)
        expected, draws = ops.mish(x), []
        for turn in range(100):
            ops.set_num_threads(1 + (turn + number) % 5)
            assert np.array_equal(ops.mish(x), expected)
            draws.append(ops.rrelu(-np.ones(8, np.float32)).tobytes())
        return draws

    with ThreadPoolExecutor(8) as pool:
        assert len({*itertools.chain(*pool.map(work, range(8)))}) == 800


def thread_counts():
    """Workers start on need, up to the limit, and again in a forked child."""

    def workers_started_by_a_call():
        before = len(os.listdir("/proc/self/task"))
        ops.mish(np.ones(LARGE, np.float32))
        return len(os.listdir("/proc/self/task")) - before

    def in_the_child():
        assert workers_started_by_a_call() == 3

    assert workers_started_by_a_call() == int(os.environ["NUMBA_NUM_THREADS"]) - 1 == 0
    ops.set_num_threads(4)
    assert [workers_started_by_a_call(), workers_started_by_a_call()] == [3, 0]
    in_a_fork(in_the_child)


def threads_at_work(*imports):
    """Print how many threads a call uses, and on how many cores the workers may run."""
    mish = ops.mish if imports[:1] == ("opgen",) else None
    if "torch" in imports:
        import torch  # noqa: F401
    before = {*os.listdir("/proc/self/task")}
    (mish or ops.mish)(np.ones(8 * LARGE, np.float32))
    started = {*os.listdir("/proc/self/task")} - before
    time.sleep(0.2)  # a worker chooses its cores when it first runs
    print(1 + len(started), *{len(os.sched_getaffinity(int(each))) for each in started})


def following():
    from generated._runtime.cpu import threads

    def limit_after(count):
        threads.follow(count)
        return threads.state[threads.Word.LIMIT]

    print(*map(limit_after, (1, None, 10**6)))
    ops.set_num_threads(3)
    assert [limit_after(1), limit_after(None)] == [3, 3]


def flushing():
    """Workers start while the caller flushes subnormal numbers, and are used again after."""
    import torch

    ops.set_num_threads(3)
    tiny = [np.full(size, 1e-40, np.float32) for size in (4, 8 * LARGE)]
    for flushes in (True, False, True):
        assert torch.set_flush_denormal(flushes)
        for x in tiny * 3:
            assert np.array_equal(ops.add(x, x).view(np.int32), 2 * x.view(np.int32))
        assert ((x[:1] + x[:1]).view(np.int32) == 0) == flushes


def jax_on_several_devices():
    """Gradients under `shard_map` and `pmap` are those of JAX's own operators."""
    import jax
    import jax.numpy as jnp
    from jax.sharding import Mesh
    from jax.sharding import PartitionSpec as P

    import generated.jax as ours

    jax.config.update("jax_num_cpu_devices", 4)
    mesh = Mesh(np.reshape(jax.devices(), (2, 2)), ("i", "j"))
    x, w = np.float32([[1], [10]]), np.float32([[2, 3]])

    def gradients(product, rows, columns, wrap=jax.jit):
        def local(x, w):
            total, axes = jnp.square(product(x, w)).sum(), tuple(filter(None, (rows, columns)))
            return jax.lax.psum(total, axes) if axes else total

        specs = P(rows), P(None, columns)
        outside = jax.grad(jax.shard_map(local, mesh=mesh, in_specs=specs, out_specs=P()), (0, 1))
        inside = jax.shard_map(jax.grad(local, (0, 1)), mesh=mesh, in_specs=specs, out_specs=specs)
        second = jax.grad(lambda x, w: outside(x, w)[1].sum(), (0, 1))
        batched = jax.vmap(outside, (0, None))
        found = [wrap(outside)(x, w), wrap(inside)(x, w)]
        if wrap is jax.jit:
            found += jax.jit(second)(x, w)
        if wrap is jax.jit and jax.__version_info__ >= (0, 9):  # 0.8 cannot batch its own psum
            found += jax.jit(batched)(jnp.stack([x, -x]), w)
        return jax.tree.map(np.asarray, found)

    def agree(ours, *placement):
        np.testing.assert_equal(gradients(ours, *placement), gradients(jnp.matmul, *placement))

    agree(ours.fc, "i", None, lambda function: function)
    for placement in itertools.product(("i", None), ("j", None)):
        agree(ours.fc, *placement)
    agree(jax.vmap(lambda row, w: ours.fc(row[None], w)[0], (0, None)), "i", "j")

    slope = jax.grad(lambda w, x: ours.fc(x, w).sum())
    summed = jax.pmap(lambda w, x: jax.lax.psum(slope(w, x), "i"), "i", in_axes=(None, 0))
    assert (summed(w, x[:, None]) == 11).all()
    assert (
        jax.grad(lambda w: jax.pmap(ours.fc, in_axes=(0, None))(x[:, None], w).sum())(w) == 11
    ).all()

    def drawn(x):
        key = jax.random.fold_in(jax.random.key(0), jax.lax.axis_index("i"))
        return ours.rrelu(x, key=key)[None]

    ones = -jnp.ones(8)
    each = jax.jit(jax.shard_map(drawn, mesh=mesh, in_specs=P(), out_specs=P("i")))
    assert len(np.unique(each(ones))) == 16
    np.testing.assert_allclose(jax.grad(lambda x: each(x).sum())(ones), -each(ones).sum(0), 1e-6)


def dask_with_query_planning():
    import dask.array as da

    import generated.dask as ours

    assert da.array_expr_enabled()
    x, w = np.arange(24.0).reshape(6, 4), np.ones((4, 2))
    y, pullback = ours.vjp(ours.fc, da.from_array(x, (2, 2)), w)
    w *= 3
    gradients = pullback(np.ones((6, 2)))
    assert np.array_equal(y.compute(), x @ w / 3)
    assert (gradients[0].compute() == 2).all()
    assert np.array_equal(gradients.w_grad.compute(), x.T @ np.ones((6, 2)))
    drawn = ours.rrelu(da.from_array(-x, (2, 4)), fix_seed=True)
    assert np.array_equal(drawn.compute(), ops.rrelu(-x, fix_seed=True))


def workers(method):
    ops.set_num_threads(3)
    ops.seed(0)
    draws = [draw()]
    context = multiprocessing.get_context(method)
    with ProcessPoolExecutor(1, context) as first, ProcessPoolExecutor(1, context) as second:
        draws += [pool.submit(draw).result() for pool in (first, second)]
        first.submit(check_mish, function=ops.mish).result()
    assert len({*draws, draw()}) == 4


def draws_of_children(method):
    with multiprocessing.get_context(method).Pool(1, maxtasksperchild=1) as pool:
        print(*(each.hex() for each in (draw(), pool.apply(draw), pool.apply(draw))))


def seeded_forks():
    def children_draw():
        ops.seed(7)
        with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            return pool.apply(draw)

    assert children_draw() == children_draw()


class Draws:
    def __len__(self):
        return 4

    __getitem__ = staticmethod(draw)


def data_loader(method):
    from torch.utils.data import DataLoader

    ops.seed(0)
    loader = DataLoader(Draws(), None, num_workers=2, multiprocessing_context=method)
    epochs = 2 if method == "fork" else 1
    draws = [draw(), *(each for _ in range(epochs) for each in loader)]
    assert len(set(draws)) == 1 + 4 * epochs


def fork_while_compiling():
    """The cache is empty, so the other thread imports Numba and compiles."""
    thread = threading.Thread(target=check_mish)
    thread.start()
    while "numba" not in sys.modules:
        time.sleep(0.001)
    in_a_fork(lambda: check_mish(np.float64))
    thread.join()


def fork_while_another_thread_is_in_llvm():
    from llvmlite import binding

    check_mish()
    inside = threading.Event()

    def linger():
        if threading.current_thread() is thread:
            inside.set()
            time.sleep(0.3)

    thread = threading.Thread(target=binding.get_process_triple)
    binding.ffi.register_lock_callback(linger, lambda: None)
    thread.start()
    inside.wait()
    in_a_fork(lambda: check_mish(np.float64))
    thread.join()


def fork_while_another_thread_waits_to_import():
    from generated._runtime.locking import compiling

    x, (mish, relu) = np.ones(4), (ops.mish, ops.relu)
    vjp = ops.vjp
    with compiling():
        thread = threading.Thread(target=vjp, args=(mish, x))
        thread.start()
        time.sleep(0.2)
        in_a_fork(lambda: np.testing.assert_equal(ops.vjp(relu, x)[1](x).x_grad, x))
    thread.join()


def fork_and_exit_while_calling():
    ops.set_num_threads(3)
    check_mish()
    x = np.ones(LARGE, np.float32)

    def call_for_ever():
        while True:
            ops.mish(x)

    threading.Thread(target=call_for_ever, daemon=True).start()
    for _ in range(10):
        in_a_fork(check_mish)


def unpickle_first(file):
    check_mish(function=pickle.loads(Path(file).read_bytes()))


def interrupted_call():
    """Ctrl-C comes once the pool is at work, and the call has most of its work still to do."""
    from generated._runtime.cpu import threads

    ops.set_num_threads(2)
    rows, out = np.ones((2**12, 2**13), np.float32), np.full((2**12, 2**12), -1, np.float32)

    def press_keys():
        while not threads.state[threads.Word.BUSY]:
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=press_keys, daemon=True).start()
    try:
        ops.pairwise_distance(rows, rows, out=out)
    except KeyboardInterrupt:
        assert np.mean(out == -1) > 0.5
        check_mish()
        print("interrupted")


def interrupted_compiler():
    def press_keys():
        while "numba" not in sys.modules:
            time.sleep(0.001)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=press_keys, daemon=True).start()
    try:
        check_mish()
    except KeyboardInterrupt:
        check_mish()
        check_mish(np.float64)
        print("interrupted")


def kernels_far_apart():
    """Load a kernel that calls shared routines, from further away than 32 bits can reach."""

    def reserve(size):
        space = mmap.mmap(-1, size, mmap.MAP_PRIVATE, mmap.PROT_READ)
        reserved.append(np.frombuffer(space, np.uint8))
        return reserved[-1].ctypes.data

    x, index = np.arange(200.0).reshape(2, 100), np.arange(200).reshape(2, 100) * 7 % 100
    reserved = []
    check_mish(size=8)
    near = reserve(2**26)
    reserve(2**33)
    # Fill every hole on the near side, where the kernel could land otherwise.
    for size in (2**20, mmap.PAGESIZE):
        while abs(reserve(size) - near) < 2**32:
            pass
    assert np.array_equal(ops.gather(x, index, axis=1), np.take_along_axis(x, index, 1))
    assert np.array_equal(ops.relu(x[:, ::3]), x[:, ::3])


if __name__ == "__main__":
    faulthandler.enable()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    globals()[sys.argv[1]](*sys.argv[2:])
