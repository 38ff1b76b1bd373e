"""Arm under qemu and Windows under Wine, which `scripts/platform` sets up."""

import pytest
import sample_calls
from projects import ROOT, environment, output_of, platform_python, start

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]


def on_windows(path):
    return f"Z:{path}".replace("/", "\\")


def test_arm_agrees_with_this_machine(tmp_path):
    env = environment(ROOT, NUMBA_CPU_NAME="neoverse-n1", NUMBA_CPU_FEATURES="")
    command = platform_python("arm"), sample_calls.__file__, tmp_path, "--gallery"
    assert output_of(start(*command, env=env), patience=1100) == "('neoverse-n1', '')"
    sample_calls.assert_ours_agree_with(tmp_path, with_gallery=True)


def test_windows_does_the_whole_job(project, tmp_path):
    python, paths = platform_python("windows"), ";".join(map(on_windows, [project.root, ROOT]))
    env = environment(paths, NUMBA_CACHE_DIR=None, PYTHONPYCACHEPREFIX=on_windows(tmp_path))

    def run(*arguments):
        return output_of(start(python, *arguments, cwd=project.root, env=env), patience=600)

    assert "Created defs" in run("-m", "opgen", "init")
    run("-m", "opgen", "add", *sample_calls.STOCK)
    assert "written" in run("-m", "opgen", "build")
    assert project.opgen("build", "--check").status == 0, "it generates other files than Linux"
    assert "1 passed" in run("-m", "opgen", "check", "example")
    run(on_windows(sample_calls.__file__), on_windows(tmp_path), "--gallery")
    sample_calls.assert_ours_agree_with(tmp_path, with_gallery=True)
