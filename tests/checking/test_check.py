"""`opgen check` fails on a planted fault of each kind, and passes sound operators."""

import math
import re
import sys
from dataclasses import replace
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import user_operators
from projects import ROOT

import opgen as og
from opgen import checking
from opgen.autodiff.grad_op import family
from opgen.checking.examination import Examination
from opgen.checking.interpreter import Call
from opgen.checking.pullbacks import PullbackCheck
from opgen.ir.functions import FUNCTIONS
from opgen.project import building, loading, scratch
from opgen.runtime.calls.operator import Operator
from opgen.runtime.cpu import threads

STOCK = loading.load(ROOT / "defs")


def each_of(declarations):
    return pytest.mark.parametrize("declaration", declarations, ids=lambda each: each.name)


def failure(declaration):
    with pytest.raises(AssertionError, match=f"0 passed, 1 failed: {declaration.name}") as caught:
        og.check(declaration)
    return str(caught.value)


def reproduce(report, declaration):
    """Run the call that a report prints."""
    call = re.search(r"(?ms)^    (ops\..*?^    \)[^\n]*)", report)[1]
    return eval(call, {"np": np, "ops": og.compile([declaration])})


def numbers_in(report):
    """What the element at fault is, and what it should be."""
    return tuple(map(float, re.search(r" is (\S+), but should be (\S+)", report).groups()))


def wave(gradient=None, surrogate=False):
    """sin(x), where `gradient(op, x)` is the declared slope."""

    @og.define
    def wave(op):
        x = op.input("x", "n k")
        out = op.output("out", og.sin(x), "n k")
        if gradient:
            op.grad(x, out.grad * gradient(op, x), surrogate=surrogate)

    return wave


@pytest.fixture
def miswrite(monkeypatch):
    """Have the compiler write one piece of one file wrongly."""
    render_files = building.render_files

    def plant(path, right, wrong):
        def render(*args, **kwargs):
            files = dict(render_files(*args, **kwargs))
            assert right in files[path]
            return files | {path: files[path].replace(right, wrong)}

        monkeypatch.setattr(building, "render_files", render)

    return plant


@pytest.fixture
def corrupt(monkeypatch):
    """Have `change(inputs, result)` alter each result of the compiled `wave`."""
    run = Operator.run

    def plant(change):
        def faulty(self, inputs, *args):
            results = run(self, inputs, *args)
            if self.name == "wave":
                results["out"] = change(inputs[0], results["out"])
            return results

        monkeypatch.setattr(Operator, "run", faulty)

    return plant


@pytest.fixture
def miscompile(monkeypatch):
    """Have the compiler build another declaration, which is the same in exact arithmetic."""
    build = scratch.build_in_memory

    def plant(impostor):
        monkeypatch.setattr(scratch, "build_in_memory", lambda _, cuda: build([impostor], cuda))

    return plant


@pytest.fixture
def misdifferentiate(monkeypatch):
    """Have `change(gradients, incoming, **inputs)` alter what each pullback returns."""
    build = scratch.build_in_memory

    def plant(change):
        def faulty_build(declarations, cuda=True):
            ops = build(declarations, cuda)

            def vjp(op, **inputs):
                out, pullback = ops.vjp(op, **inputs)
                return out, lambda incoming: change(pullback(incoming), incoming, **inputs)

            return SimpleNamespace(
                **{name: getattr(ops, name) for name in ops.__all__} | {"vjp": vjp}
            )

        monkeypatch.setattr(scratch, "build_in_memory", faulty_build)

    return plant


@pytest.mark.slow
@each_of([*STOCK, *loading.load(ROOT / "examples" / "gallery")])
def test_the_stock_library_and_the_gallery_pass(declaration):
    lines = []
    assert checking.run([declaration], lines.append), "\n".join(lines)
    assert "too rough" not in lines[-2]


@each_of(user_operators.ALL)
def test_sound_formulas_raise_no_alarm(declaration):
    examination = Examination(declaration._operator())
    examination.formulas()
    assert not any("too rough" in remark for remark in examination.remarks)


@each_of(user_operators.ROUNDING_BADLY)
def test_rounding_raises_no_alarm(declaration):
    og.check(declaration)


def test_a_wrong_kernel(miswrite):
    miswrite("_kernels/wave.py", "sin(", "-sin(")
    report = failure(wave())
    assert "the kernel differs from the formula: out[0, 0]" in report
    result = reproduce(report, wave())
    assert result.shape == (1, 1)
    assert result[0, 0] == pytest.approx(numbers_in(report)[0])


def test_a_grad_kernel_that_is_slightly_off(miswrite):
    miswrite("_kernels/wave_grad.py", "cos(", "1.0001 * cos(")
    report = failure(wave())
    assert "the kernel differs from the formula: x_grad" in report
    assert "ops.wave_grad(" in report


def test_a_wrong_inferred_shape(miswrite):
    right = "    _shapes.derive("
    wrong = (
        "    if isinstance(_shapes.extents['k'][0], str):\n        _shapes.extents['k'] = (1,)\n"
    )
    miswrite("_ops/wave.py", right, wrong + right)
    assert re.search(r"the shape of out is inferred as \(.*, 1\), but is", failure(wave()))


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda x, out: out.T, r"out is .* but should be \(\(\d, \d\), 'float32'\)"),
        (lambda x, out: out.astype("float32"), r"'float32'\), but should be .*'float64'"),
        (lambda x, out: out.astype("float32").astype(x.dtype), r'(?s)should be.*"float64"'),
        (lambda x, out: out if x.flags.forc else out[::-1], "the kernel on strided views differs"),
        (lambda x, out: out + 0 * x.max(), "a valid call raised ValueError"),
        (lambda x, out: np.where(np.arange(x.size).reshape(x.shape) == 2**16, 2, out), "is 2, but"),
    ],
    ids=["shape", "dtype", "precision", "strided", "empty", "large"],
)
def test_a_fault_on_one_kind_of_input(corrupt, change, complaint):
    corrupt(change)
    assert re.search(complaint, failure(wave()))


def test_a_hidden_term_that_reaches_the_result(miscompile):
    def lower_product(hide):
        @og.define
        def lower_product(op):
            w, v = op.input("w", "t s", grad=False), op.input("v", "s d", grad=False)
            op.output("out", og.sum(hide(op.axis("s") <= op.axis("t"), w, v), "s"), "t d")

        return lower_product

    miscompile(lower_product(lambda seen, w, v: og.where(seen, w, 0) * v))
    report = failure(lower_product(lambda seen, w, v: og.where(seen, w * v, 0)))
    assert re.search(r"(?s)is nan, but should be -?\d.*v=np.array.*np.(nan|inf)", report)


def test_a_nan_that_vanishes(miscompile):
    @og.define(name="wave")
    def quiet(op):
        sine = og.sin(op.input("x", "n k"))
        op.output("out", og.where(og.isnan(sine), 0, sine), "n k")

    miscompile(quiet)
    assert "is 0, but should be nan" in failure(wave())


def test_an_infinite_factor_outside_its_sum_raises_no_alarm():
    @og.define
    def scaled(op):
        x, w, scale = op.input("x", "n k"), op.input("w", "k m"), op.input("scale", "n")
        op.output("out", og.relu(og.sum(scale * x * w, "k") + op.input("bias", "m")), "n m")

    ops, x = og.compile([scaled]), np.array([[1.0, -2.0], [3.0, 4.0]])
    inputs = {"x": x, "w": np.ones((2, 2)), "scale": np.array([np.inf, 1]), "bias": np.ones(2)}
    PullbackCheck(family(scaled._operator()), ops)(Call(inputs, {}))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_gradient_from_a_result_in_half_precision(misdifferentiate, dtype):
    def from_rounded_sine(gradients, incoming, x):
        if x.dtype != dtype:
            return gradients
        x = x.astype(float)
        sine = np.sin(x).astype(dtype).astype(float)
        slope = np.copysign(np.sqrt(1 - sine**2), np.cos(x))
        return gradients._replace(x_grad=(incoming.astype(float) * slope).astype(dtype))

    misdifferentiate(from_rounded_sine)
    report = failure(wave())
    assert "x_grad[0, 0]" in report
    assert reproduce(report, wave()).x_grad.dtype == dtype


def test_a_scatter_that_drifts(misdifferentiate):
    @og.define
    def lookup(op):
        op.output("out", op.input("table", "v").at(v=op.input("ids", "n", dtype=int)), "n")

    def summed_as_a_sample_suggests(gradients, incoming, table, ids):
        if table.dtype != np.float32 or np.bincount(ids[::13], minlength=1).max() > 40:
            return gradients
        total = np.zeros_like(table)
        np.add.at(total, ids, incoming)
        return gradients._replace(table_grad=total)

    misdifferentiate(summed_as_a_sample_suggests)
    claimed, right = numbers_in(failure(lookup))
    assert right > 100
    assert claimed == pytest.approx(right, 1e-2)


def test_a_report_says_if_bfloat16_was_not_tried(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    lines = []
    assert checking.run([wave()], lines.append)
    assert "no bfloat16" in lines[-2]


def test_the_check_leaves_the_random_stream_alone():
    noise = og.define(lambda op: op.output("out", op.uniform(like=op.input("x"))), name="noise")
    ops, x = og.compile([noise]), np.zeros(4)
    ops.seed(1)
    first = ops.noise(x)
    ops.seed(1)
    og.check(noise)
    assert ops.noise(x).tolist() == first.tolist()


def test_dependence_on_the_thread_count(corrupt):
    def one_ulp_off_in_threads(x, out):
        threaded = threads.state[threads.Word.LIMIT] > 1 and x.size > 50_000
        return np.nextafter(out, 2) if threaded else out

    before = threads.state[threads.Word.LIMIT]
    corrupt(one_ulp_off_in_threads)
    assert "out differs between 1 thread and 3" in failure(wave())
    assert threads.state[threads.Word.LIMIT] == before


@pytest.mark.parametrize(
    "gradient",
    [
        lambda op, x: 1.01 * og.cos(x),
        lambda op, x: 0.999 * og.cos(x),
        lambda op, x: og.where(x < -10, 1.01, 1) * og.cos(x),
        lambda op, x: og.where(op.axis("k") == 2, 1.01, 1) * og.cos(x),
        lambda op, x: og.where(op.attr("fast", False), 1.01, 1) * og.cos(x),
        lambda op, x: (
            og.where(op.attr("mode", "a", check=og.one_of(*"abcdef")) == "e", 1.01, 1) * og.cos(x)
        ),
        lambda op, x: op.attr("gain", 1.0) * og.cos(x),
    ],
    ids=["everywhere", "a thousandth", "in a tail", "in a column", "flag", "mode", "off default"],
)
def test_a_declared_gradient_that_is_one_percent_off(gradient):
    report = failure(wave(gradient))
    assert "the declared gradient differs from the derived one" in report
    assert "surrogate=True" in report


def test_a_report_gives_a_small_call_that_shows_the_fault():
    declaration = wave(lambda op, x: 1.01 * og.cos(x))
    report = failure(declaration)
    claimed, right = numbers_in(report)
    assert claimed / right == pytest.approx(1.01)
    assert reproduce(report, declaration).x_grad.tolist() == [[pytest.approx(claimed)]]


def test_a_derivative_rule_that_is_one_percent_off(monkeypatch):
    rule = FUNCTIONS["sin"].derivative
    wrong = replace(FUNCTIONS["sin"], derivative=lambda g, y, x: rule(1.01 * g, y, x))
    monkeypatch.setitem(FUNCTIONS, "sin", wrong)
    report = failure(wave())
    assert "the gradient differs from finite differences" in report
    claimed, right = numbers_in(report)
    assert claimed / right == pytest.approx(1.01, 1e-4)


def test_a_wrong_second_derivative():
    @og.define(order=2)
    def cube(op):
        x = op.input("x")
        out = op.output("out", x**3)
        op.grad(x, out.grad * 3 * x * og.stop_grad(x))

    report = failure(cube)
    assert "differs from finite differences" in report
    assert "ops.cube_grad_grad(" in report


def test_a_gradient_that_is_nan_where_the_slope_is_finite():
    @og.define
    def self_distances(op):
        x = op.input("x", "n d")
        other = x.at(n=op.axis("m", size=op.size("n")))
        op.output("out", og.sqrt(og.sum((x - other) ** 2, "d")), "n m")

    report = failure(self_distances)
    assert "is nan, but should be" in report
    assert "og.where" in report


def test_a_surrogate_is_accepted_and_named():
    lines = []
    assert checking.run([wave(lambda op, x: 1, surrogate=True)], lines.append)
    assert "surrogate gradient for x" in lines[-2]


def test_a_surrogate_excuses_no_other_input():
    @og.define
    def product(op):
        x, y = op.input("x"), op.input("y")
        out = op.output("out", x * y)
        op.grad(x, out.grad, surrogate=True)
        op.grad(y, out.grad)

    assert re.search("derived one: y_grad", failure(product))


def test_all_nan_results():
    nowhere = og.define(
        lambda op: op.output("out", og.log(-1 - op.input("x") ** 2)), name="nowhere"
    )
    assert "out was NaN or infinite in every sample" in failure(nowhere)


@pytest.mark.parametrize("surrogate", [False, True])
def test_all_nan_gradients(surrogate):
    assert re.search("(?i)x_grad.* nan", failure(wave(lambda op, x: math.nan * x, surrogate)))


def test_sample_narrows_inputs_and_attrs():
    def narrowed(values, limits):
        @og.define
        def ramp(op):
            x, limit = op.input("x", sample=values), op.attr("limit", 100.0, sample=limits)
            out = op.output("out", og.minimum(og.log(x - 1000), limit))
            op.grad(x, out.grad / (x - 1000))

        return ramp

    assert "in every sample" in failure(narrowed(None, og.ge(100)))
    assert "differs from the derived one" in failure(narrowed(og.gt(1000), og.lt(0)))
    og.check(narrowed(og.gt(1000), og.ge(100)))


def test_rules_that_no_call_meets():
    @og.define
    def impossible(op):
        op.output("out", op.input("x", "n"), "n")
        op.require(op.size("n") < 0, "n must be negative")

    assert re.search("found no shapes and attrs .* n must be negative", failure(impossible))


def test_a_mistake_in_a_declaration_fails_only_that_operator():
    mistaken = og.define(lambda op: op.output("out", og.sum(op.input("x"), "k")), name="mistaken")
    with pytest.raises(AssertionError, match=r"(?s)FAILED.*'k'.*wave +ok.*1 passed, 1 failed"):
        og.check(mistaken, wave())


def test_a_long_run_shows_progress(monkeypatch):
    monkeypatch.setattr(checking, "_QUIET_SECONDS", 0)
    lines = []
    assert checking.run([wave()], lines.append)
    assert "[1/1] wave  ... trying large inputs" in lines


def test_the_command_and_the_function_check_a_project(project, monkeypatch):
    project.write(
        "defs/waves.py",
        """
        import opgen as og

        for name, factor in [("wave", 1), ("off", 1.01)]:
            @og.define(name=name)
            def _(op):
                x = op.input("x", "n k")
                op.grad(x, op.output("out", og.sin(x), "n k").grad * factor * og.cos(x))
        """,
    )
    assert project.opgen("check", "wave").status == 0
    status, out, _ = project.opgen("check")
    assert status == 1
    assert out.endswith("1 passed, 1 failed: off\n")

    monkeypatch.chdir(project.root)
    og.check("wave")
    with pytest.raises(AssertionError, match="1 passed, 1 failed: off"):
        og.check()


@pytest.mark.slow
def test_the_report_is_the_same_on_any_number_of_cores(project):
    project.write(
        "defs/waves.py",
        """
        import opgen as og

        for name, factor in [("off", 1.01), ("wave", 1)]:
            @og.define(name=name)
            def _(op):
                x = op.input("x", "n")
                op.grad(x, op.output("out", og.sin(x), "n").grad * factor * og.cos(x))
        """,
    )
    code = """
import re, sys
from opgen import checking
from opgen.project import loading
from pathlib import Path
checking._QUIET_SECONDS = 1e9
show = lambda line: print(re.sub(r"[0-9.]+ s", "", line))
checking.run(loading.load(Path("defs")), show, "cpu", {})
"""
    alone, forked = (project.python(code.format(cores), PYTHONPATH=ROOT) for cores in (1, 3))
    assert alone.endswith("1 passed, 1 failed: off")
    assert forked == alone


def test_check_refuses_a_plain_function():
    with pytest.raises(TypeError, match=r"@og\.define"):
        og.check(math.sin)


def test_the_examples_of_the_manual():
    page = (ROOT / "docs" / "checking.md").read_text("utf-8")
    namespace = {}
    exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", page)), namespace)
    namespace["test_log_excess"]()
    assert failure(namespace["softsign"]).removeprefix("opgen check failed") in page
