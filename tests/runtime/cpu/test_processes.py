"""Threads, forks, spawns and signals, and the cache of kernels that processes share."""

import os
import pickle
import shutil
import signal
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from projects import ROOT, Project, environment, finish, output_of, start

import generated as ops
from generated._runtime.cpu import cores

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """The stock package without its cache, so that each test decides what is compiled."""
    copy = Project(tmp_path_factory.mktemp("library"))
    shutil.copytree(ROOT / "generated", copy.package, ignore=shutil.ignore_patterns("*.kernel"))
    return copy


def begin(library, *arguments, **variables):
    script = ROOT / "tests" / "helpers" / "scenarios.py"
    return start(sys.executable, script, *arguments, env=environment(library.root, **variables))


def run(library, *arguments, **variables):
    return output_of(begin(library, *arguments, **variables))


@pytest.fixture(scope="module")
def filled_cache(library, tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    assert run(library, "one_call", NUMBA_CACHE_DIR=cache) == "compiled"
    return cache


@pytest.fixture
def cache(filled_cache, tmp_path):
    return shutil.copytree(filled_cache, tmp_path / "cache")


def test_many_threads_call_at_once(library, cache):
    run(library, "many_threads", NUMBA_CACHE_DIR=cache)


@needs_proc
def test_the_pool_follows_the_limit_and_restarts_after_a_fork(library):
    run(library, "thread_counts", NUMBA_NUM_THREADS=1)


CORES = cores.count()
needs_two_cores = pytest.mark.skipif(sys.platform != "linux" or CORES < 2, reason="has one core")
NO_LIMIT = {"NUMBA_NUM_THREADS": None, "OMP_NUM_THREADS": None}


@needs_two_cores
@pytest.mark.parametrize(
    ("openmp", "own", "expected"), [("1", None, 1), ("2,1", None, 2), ("1,4", None, 1), ("1", 3, 3)]
)
def test_the_limit_of_openmp_holds_unless_we_have_our_own(library, openmp, own, expected):
    printed = run(library, "threads_at_work", OMP_NUM_THREADS=openmp, NUMBA_NUM_THREADS=own)
    assert printed.split()[0] == str(expected)


def test_a_frameworks_count_holds_for_its_call_unless_we_have_our_own(library):
    assert run(library, "following", **NO_LIMIT) == f"1 {CORES} {CORES}"
    assert run(library, "following", **NO_LIMIT | {"OMP_NUM_THREADS": 1}) == f"1 1 {CORES}"


@needs_two_cores
@pytest.mark.parametrize(("count", "first"), [(2, "torch"), (2, "opgen"), (1, "torch")])
def test_workers_use_the_cores_that_the_process_had_before_openmp_pinned_it(library, count, first):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        printed = run(library, "threads_at_work", first, "torch", OMP_PROC_BIND="close", **NO_LIMIT)
    finally:
        os.sched_setaffinity(0, allowed)
    assert printed == {1: "1", 2: "2 2"}[count]


V1 = {"cpu.cfs_quota_us": "150000", "cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("group", "root", "files", "expected"),
    [
        ("0::/a/b", "/", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, [3]),
        ("0::/", "/", {"cpu.max": "5000 100000"}, [1]),
        ("0::/a", "/", {"a/cpu.max": "max 100000", "b/cpu.max": "1000 1000"}, []),
        ("4:cpu,cpuacct:/a\n3:cpuset:/b", "/", {f"a/{name}": V1[name] for name in V1}, [2]),
        ("4:cpu:/docker/a", "/docker/a", V1, [2]),
        ("4:cpu:/", "/", V1 | {"cpu.cfs_quota_us": "-1"}, []),
    ],
)
def test_cpu_quotas_are_found(project, group, root, files, expected):
    kind, mount = "cgroup2" if group.startswith("0") else "cgroup", project.root.parent / "groups"
    project.write("cgroup", group)
    project.write("mountinfo", f"37 36 0:33 {root} {mount} rw shared:9 - {kind} cgroup rw\n")
    for name, text in files.items():
        (mount / name).parent.mkdir(parents=True, exist_ok=True)
        (mount / name).write_text(text)
    assert list(cores.quotas(project.root)) == expected


def test_kernels_keep_subnormal_numbers_in_any_mode_of_the_caller(library):
    run(library, "flushing")


def test_jax_on_several_devices(library):
    run(library, "jax_on_several_devices")


@pytest.mark.skipif(version("dask") < "2025", reason="its arrays have no query planning yet")
def test_dask_with_query_planning(library):
    run(library, "dask_with_query_planning", DASK_ARRAY__QUERY_PLANNING=True)


def test_a_bad_thread_count_is_refused(library):
    for count, error in [(0, ValueError), (1.5, TypeError), (True, TypeError)]:
        with pytest.raises(error, match=f"count must be .*, but is {count}"):
            ops.set_num_threads(count)
    status, _, err = finish(begin(library, "one_call", NUMBA_NUM_THREADS="all"))
    assert status == 1 and "NUMBA_NUM_THREADS must be an integer of at least 1" in err


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_started_after_use_compute_and_draw_differently(library, method):
    run(library, "workers", method)


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_children_that_run_the_main_modules_seed_again_still_draw_differently(library, method):
    first, second = (
        run(library, "draws_of_children", method, SCENARIO_SEED=3).split() for _ in range(2)
    )
    assert first == second and len(set(first)) == 3


def test_a_seed_determines_the_draws_of_forked_children(library):
    run(library, "seeded_forks")


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_data_loader_workers_compute_and_draw_differently(library, method):
    run(library, "data_loader", method)


def test_a_fork_while_another_thread_compiles(library, tmp_path):
    run(library, "fork_while_compiling", NUMBA_CACHE_DIR=tmp_path)


def test_a_fork_while_another_thread_is_in_llvm(library):
    run(library, "fork_while_another_thread_is_in_llvm")


def test_a_fork_while_another_thread_waits_for_a_grad_op(library):
    run(library, "fork_while_another_thread_waits_to_import")


def test_a_fork_and_the_exit_while_another_thread_is_in_a_kernel(library):
    run(library, "fork_and_exit_while_calling")


@pytest.mark.skipif(sys.platform != "linux", reason="relies on where Linux puts mappings")
def test_a_kernel_loads_in_a_process_that_has_grown_by_gigabytes(library, cache):
    # Compiling frees memory, which leaves new holes. The second run only loads.
    for _ in range(2):
        run(library, "kernels_far_apart", NUMBA_CACHE_DIR=cache)


def test_operators_pickle(library, tmp_path):
    for function in (ops.mish, ops.fc_grad, ops.vjp):
        assert pickle.loads(pickle.dumps(function)) is function
    (tmp_path / "pickled").write_bytes(pickle.dumps(ops.mish))
    run(library, "unpickle_first", tmp_path / "pickled")


def test_ctrl_c_stops_a_long_call_and_the_next_call_works(library):
    assert run(library, "interrupted_call") == "interrupted"


def test_ctrl_c_while_compiling_leaves_the_compiler_working(library, tmp_path):
    assert run(library, "interrupted_compiler", NUMBA_CACHE_DIR=tmp_path) == "interrupted"


def test_several_processes_compile_at_once(library, tmp_path):
    orders = [("float32", "float64"), ("float64", "float32"), ("float32",)]
    racers = [begin(library, "calls_on_cue", *each, NUMBA_CACHE_DIR=tmp_path) for each in orders]
    assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 3
    for racer in racers:
        print(file=racer.stdin, flush=True)
    for racer in racers:
        output_of(racer)
    for dtype in orders[0]:
        assert run(library, "one_call", dtype, NUMBA_CACHE_DIR=tmp_path) == "loaded"


def test_a_process_killed_while_it_writes_the_cache(library, tmp_path):
    killed = finish(begin(library, "killed_while_storing", NUMBA_CACHE_DIR=tmp_path))
    assert killed.status == -signal.SIGKILL
    assert run(library, "one_call", NUMBA_CACHE_DIR=tmp_path) == "compiled"
    assert run(library, "one_call", NUMBA_CACHE_DIR=tmp_path) == "loaded"


DAMAGE = {
    "emptied or cut": lambda a, b: (b"", b[: len(b) // 2]),
    "one bit flipped": lambda *each: (x[:-99] + bytes([x[-99] ^ 1]) + x[-98:] for x in each),
    "swapped": lambda a, b: (b, a),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_mended(library, cache, damage):
    files = sorted(cache.rglob("*.kernel"))  # the thread pool's code, and one kernel
    for file, content in zip(files, DAMAGE[damage](*map(Path.read_bytes, files)), strict=True):
        file.write_bytes(content)
    assert run(library, "one_call", NUMBA_CACHE_DIR=cache) == "compiled"
    assert run(library, "one_call", NUMBA_CACHE_DIR=cache) == "loaded"


def test_a_change_to_a_helper_of_the_kernels_is_never_served_from_the_cache(
    library, cache, project
):
    shutil.copytree(library.package, project.package)
    assert run(project, "one_call", NUMBA_CACHE_DIR=cache) == "loaded"
    with (project.package / "_runtime/cpu/math/exponential.py").open("a") as helper:
        helper.write("# changed\n")
    assert run(project, "one_call", NUMBA_CACHE_DIR=cache) == "compiled"


def test_a_read_only_install_caches_in_the_home_or_else_nowhere(library, project, tmp_path):
    shutil.copytree(library.package, project.package)
    if os.geteuid() == 0:  # modes do not stop root, but a file in the folder's place does
        shutil.rmtree(project.package / "__pycache__", ignore_errors=True)
        project.write("generated/__pycache__", "")
    for path in [project.package, *project.package.rglob("*")]:
        path.chmod(0o555)
    places = {"NUMBA_CACHE_DIR": None, "XDG_CACHE_HOME": None}
    assert run(project, "one_call", HOME=os.devnull, **places) == "compiled"
    assert run(project, "one_call", HOME=tmp_path, **places) == "compiled"
    assert run(project, "one_call", HOME=tmp_path, **places) == "loaded"
    assert not list(project.package.rglob("*.kernel"))
