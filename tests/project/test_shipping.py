"""A generated package on its own: moved, renamed, zipped, beside another, and type-checked."""

import shutil
import sys

import pytest
from projects import Project, environment, finish, scaling, start

WITHOUT_THE_COMPILER = """
import sys
sys.modules.update(dict.fromkeys(["opgen", "jinja2", "black", "filelock", "scipy", "torch", "jax"]))
"""


def build_with_factor(folder, factor):
    source = Project(folder)
    source.write("defs/scale.py", scaling("scale", factor))
    source.opgen("add", "rrelu")
    source.build()
    return source.package


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    return build_with_factor(tmp_path_factory.mktemp("source"), 2)


def test_it_works_moved_and_renamed_beside_a_second_one(package, project, tmp_path):
    shutil.copytree(package, project.root / "vendor/deep/doubling")
    shutil.move(build_with_factor(tmp_path / "other", 3), project.root / "tripling")
    script = """
import pickle
import numpy as np
import tripling
from vendor.deep import doubling

x = np.arange(2.0**20)
for _ in range(2):
    assert np.array_equal(doubling.scale(x), 2 * x) and np.array_equal(tripling.scale(x), 3 * x)
assert np.array_equal(doubling.vjp(tripling.scale, x)[1](x).x_grad, 3 * x)
assert pickle.loads(pickle.dumps(doubling.scale)) is doubling.scale

negative = -np.ones(8, np.float32)
doubling.seed(1), tripling.seed(1)
assert np.array_equal(doubling.rrelu(negative), tripling.rrelu(negative))
"""
    project.python(WITHOUT_THE_COMPILER + script)


def test_two_of_them_compile_between_the_users_own_numba_functions(package, project, tmp_path):
    """Each teaches Numba its own types, for operators that other code uses too."""
    for name in ("first", "second"):
        shutil.copytree(package, project.root / name)
    script = """
        import numba, numpy as np, first, second

        def own(values):
            values[0] = sum([-2 * each for each in values if each > 0])
            return values[0]

        for ops, dtype in [(first, np.float32), (second, np.float64), (first, np.float16)]:
            assert numba.njit(own)(np.arange(4)) == -12
            assert ops.scale(np.ones(1, dtype)) == 2
    """
    project.python(script, NUMBA_CACHE_DIR=tmp_path)


def test_it_works_from_a_zip_file(package, project):
    archive = shutil.make_archive(project.root / "app", "zip", package.parent, package.name)
    assert (
        project.python("import generated; print(generated.scale(4.0))", PYTHONPATH=archive) == "8.0"
    )


def test_importing_it_loads_no_operator_and_no_compiler(package):
    loaded = Project(package.parent).python("import sys, generated; print(*sys.modules)").split()
    assert not {"numba", "llvmlite", "torch", "jax", "dask", "generated._ops.scale"} & {*loaded}


def test_mypy_sees_the_signatures(package, project):
    shutil.copytree(package, project.root / "myops")
    uses = """\
        import numpy as np
        import myops
        from myops import scale
        x = np.ones(3)
        print(myops.rrelu(x, lower=0.1).shape, scale(x) + 1, myops.vjp(scale, x))
        myops.rrelu(x, lower="small")
        scale(x, lowr=0.1)
        myops.scael(x)
    """
    project.write("uses.py", uses)
    # The frameworks take long to analyse, and none is used here.
    project.write("mypy.ini", "[mypy-torch.*,jax.*,dask.*,numba.*]\nfollow_imports = skip\n[mypy]")
    command = (sys.executable, "-m", "mypy", "--strict", "uses.py")
    _, out, _ = finish(start(*command, cwd=project.root, env=environment()))
    errors = [line.split(": error")[0] for line in out.splitlines() if ": error" in line]
    assert errors == ["uses.py:6", "uses.py:7", "uses.py:8"], out
