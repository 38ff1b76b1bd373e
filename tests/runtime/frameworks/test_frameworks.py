"""What the three bindings have in common, their page of the manual, and their example."""

import importlib
import inspect
import re
import sys
import tomllib

import pytest
from bound_operators import user_module
from projects import ROOT, environment, finish, output_of, start

import generated
from examples import soft_dtw_torch

FRAMEWORKS = ("torch", "jax", "dask")


def parameters(function):
    return [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("package", ["generated", "ours"])
def test_names_and_signatures_are_those_of_the_numpy_functions(package, framework):
    plain = generated if package == "generated" else user_module(package)
    bound = importlib.import_module(f"{package}.{framework}")
    names = {name for name in plain.__all__ if hasattr(getattr(plain, name), "_operator")}
    assert set(bound.__all__) - {"forward", "vjp"} == names
    for name in names:
        function, actual = getattr(plain, name), parameters(getattr(bound, name))
        if framework == "jax" and function._operator.random:
            assert actual.pop()[0] in ("key", "key_")
        assert actual == parameters(function)


@pytest.mark.parametrize("chosen", [None, "jax", "dask"])
def test_only_the_framework_that_is_asked_for_is_loaded(chosen):
    code = f"import sys, generated; generated.{chosen or 'mish(1.0)'}; print(*sys.modules)"
    loaded = output_of(start(sys.executable, "-c", code, env=environment(ROOT))).split()
    assert set(loaded) & set(FRAMEWORKS) == {chosen} - {None}


def test_the_code_in_the_manual_runs():
    page = (ROOT / "docs" / "frameworks.md").read_text("utf-8")
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(blocks) == len([*FRAMEWORKS, "numba"])
    for block in blocks:
        exec(block, {"__name__": "manual"})


def test_soft_dtw_trains_a_model_that_keeps_the_peaks():
    shares = soft_dtw_torch.main([])
    assert shares["squared error"] < 0.6
    assert 0.8 < shares["soft-DTW"] < 1.2


@pytest.mark.parametrize(
    ("name", "old"), [("torch", "2.5.1+cpu"), ("jax", "0.4.9"), ("dask", "2024.7.1")]
)
def test_an_old_framework_is_told_which_version_is_needed(name, old, project):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    oldest = extras[name][-1].partition(">=")[2]
    project.write(f"{name}.py", f"__version__ = {old!r}")
    failure = finish(project.start_python(f"import generated.{name}", PYTHONPATH=ROOT)).err
    assert failure.strip().endswith(f"need {name} {oldest} or later, but {old} is installed")
