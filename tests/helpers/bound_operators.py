"""What the tests of the bindings share: two packages of a user's, and stock calls with answers."""

import atexit
import importlib
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
import torch_cases
from arrays import normal64
from projects import Project

OURS = """
    import opgen as og


    @og.define(order=2)
    def snake(op):
        x, alpha = op.input("x"), op.input("alpha")
        op.output("out", x + og.sin(alpha * x) ** 2 / alpha)


    @og.define
    def moments(op):
        x = op.input("x", "*b k")
        shift = op.attr("shift", None, type=float)
        z = x - og.where(shift.given, shift, 0)
        op.output("first", og.sum(z, "k"), "*b")
        op.output("second", og.sum(z * z, "k"), "*b")
        op.output("count", og.sum(og.cast(z > 0, int), "k"), "*b")


    @og.define
    def jitter(op):
        # It keeps no noise, so its grad op has to draw the same again.
        x, key = op.input("x", "n *rest"), op.input("key", "*rest")
        seed = op.attr("seed", None, type=int)
        op.output("out", x * key * (1 + op.uniform(like=x, seed=seed)), "n *rest")


    @og.define
    def lottery(op):
        x = op.input("x", "*b k")
        e = og.exp(x + op.uniform(like=x))
        op.output("out", e / og.sum(e, "k"), "*b k")


    @og.define
    def ramp(op):
        x = op.input("x", "*b t")
        op.output("out", x * op.axis("t") / op.size("t") + x.rank, "*b t")


    @og.define
    def patches(op):
        # Overlapping windows along h, and a dimension that is split and joined anew.
        x = op.input("x", "n h (w p)")
        op.axis("p", size=2)
        i = op.axis("i", size=(op.size("h") - 3) // 2 + 1)
        op.output("out", og.sum(x.at(h=2 * i + op.axis("r", size=3)), "r"), "n (i p) w")


    @og.define
    def name(op):
        größe, inf = op.input("größe"), op.attr("inf", 1.0)
        op.output("out", größe * inf * op.attr("Dict", 2))
"""
THEIRS = """
    import opgen as og


    @og.define
    def snake(op):
        op.output("out", op.input("x") * 3)
"""


@cache
def user_folder():
    """A folder on the path with the packages `ours` and `vendor.ops`, which both have a `snake`."""
    project = Project(Path(tempfile.mkdtemp()))
    atexit.register(shutil.rmtree, project.root)
    project.write("vendor/__init__.py", "")
    for package, text in {"ours": OURS, "vendor/ops": THEIRS}.items():
        project.write("defs/all.py", text)
        project.build("--out", package)
    sys.path.append(str(project.root))
    return project.root


def user_module(name):
    user_folder()
    return importlib.import_module(name)


def several(result):
    return tuple(result) if isinstance(result, tuple) else (result,)


def stock(*names):
    """The first case of each of these operators, or of every operator."""
    first = {case.operator: case for case in reversed(torch_cases.ALL)}
    cases = [first[name] for name in names or sorted(first)]
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.operator)


def differentiable(case):
    """The positions of the inputs that get a gradient."""
    import generated

    schema = generated.schema(getattr(generated, case.operator))
    given = schema.inputs[: len(case.inputs)]
    return [n for n, spec in enumerate(given) if spec.grad and any(o.grad for o in schema.outputs)]


def tensors_of(case):
    moving = differentiable(case)
    return [torch.tensor(x, requires_grad=n in moving) for n, x in enumerate(case.inputs)]


def in_torch(function, case):
    """The outputs, and the gradients under `normal` as that of the first output."""
    inputs = tensors_of(case)
    outputs, moving = several(function(*inputs)), [x for x in inputs if x.requires_grad]
    incoming = torch.tensor(normal64(*outputs[0].shape))
    gradients = torch.autograd.grad(outputs[0], moving, incoming) if moving else ()
    return [each.detach().numpy() for each in (*outputs, *gradients)]


def assert_all_close(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(np.asarray(ours), theirs, rtol=1e-7, atol=1e-8, strict=True)
