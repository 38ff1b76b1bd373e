"""Settings for all tests. They are in place before NumPy or a framework is imported."""

import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

# Kernels are keyed by content, so every package and process of the tests can share one cache.
os.environ.setdefault("NUMBA_CACHE_DIR", str(Path(__file__).parents[1] / "build" / "kernels"))
os.environ.setdefault("JAX_PLATFORMS", "cpu")
# Test processes already fill the cores, and idle BLAS and OpenMP threads spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Kernels would obey that too, but they are to be tested on several threads.
os.environ.setdefault("NUMBA_NUM_THREADS", str(min(max(os.cpu_count() or 1, 2), 8)))

settings.register_profile("repeatable", derandomize=True, database=None, deadline=None)
settings.load_profile("repeatable")


@pytest.fixture
def project(tmp_path):
    from projects import Project  # imports NumPy, so only after the settings above

    return Project(tmp_path / "my project")


@pytest.fixture
def any_threads():
    """The test may set the thread count."""
    from generated._runtime.cpu import threads

    before = threads.state[threads.Word.LIMIT]
    yield
    threads.set_num_threads(before)


def pytest_collection_finish():
    """The compiler makes many objects, and each full collection would go over the frameworks'."""
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)


def pytest_addoption(parser):
    parser.addoption(
        "--slow", action="store_true", help="also run the long tests, and those that install"
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("run with --slow")
