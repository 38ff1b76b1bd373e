"""What users stored with an earlier release opens with this one."""

import io
import subprocess
import sys
import tarfile

import pytest
from projects import ROOT, environment, output_of, start

RELEASES = ["af9374c"]
MODEL = """
    import pickle

    import torch

    import generated as ops
    from generated.torch import fc, mish, sigmoid, softmax

    class Model(torch.nn.Module):
        def forward(self, x, w):
            return sigmoid(softmax(mish(fc(x, w))))

    torch.manual_seed(0)
    x, w = torch.randn(4, 3), torch.randn(3, 5)
"""
STORE = """
    torch.export.save(torch.export.export(Model(), (x, w)), "model.pt2")
    with open("operators.pickle", "wb") as file:
        pickle.dump([ops.mish, ops.sigmoid_grad, mish], file)
"""
LOAD = """
    with open("operators.pickle", "rb") as file:
        assert pickle.load(file) == [ops.mish, ops.sigmoid_grad, mish]
    Model()(x, w.requires_grad_())  # registers the custom ops
    ours = torch.export.load("model.pt2").module()(x, w)
    theirs = torch.nn.functional.mish(x @ w).softmax(-1).sigmoid()
    torch.testing.assert_close(ours, theirs)
    gradients = (torch.autograd.grad(each[0, 0], w) for each in (ours, theirs))
    torch.testing.assert_close(*gradients)
"""


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_a_package_its_pickles_and_its_exports_outlive_an_upgrade(release, project, tmp_path):
    archive = subprocess.run(
        ["git", "archive", release, "opgen", "defs"], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"this checkout lacks the commit {release}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(old := tmp_path / "release", filter="data")
    (project.root / "defs").mkdir()
    for words in (["add", "fc", "mish", "sigmoid", "softmax"], ["build"]):
        command = sys.executable, "-m", "opgen", *words
        output_of(start(*command, cwd=project.root, env=environment(old)))
    project.python(MODEL + STORE)
    assert project.opgen("build", "--check").status == 1

    project.build()
    project.python(MODEL + LOAD)
    project.build("--out", "fresh")
    assert project.files().keys() == project.files("fresh").keys()
