"""Arm's speed cannot be timed here, so its assembly is read, for Linux and for macOS."""

import re
import sys

import pytest
from machines import NEON, schedule_of
from projects import ROOT, environment, output_of, start

import generated as ops
from generated._runtime.cpu.access.scattered import ROUTINES
from generated._runtime.cpu.routines.cpython import functions

CPUS = {"aarch64-unknown-linux-gnu": "neoverse-n1", "arm64-apple-darwin": "apple-m1"}
VECTOR_FMA = r"\tfml[as](\.[42][sd]\t|\tv\d+\.[42][sd])"
CALL = r"\tblr?\t"


def hottest_block(assembly):
    blocks = re.split(r"(?m)^\.?LBB\w+:", assembly)
    return max(blocks, key=lambda block: len(re.findall(VECTOR_FMA, block)))


@pytest.mark.slow
@pytest.mark.parametrize("triple", CPUS)
def test_hot_loops_are_vector_code_with_fused_steps_and_no_calls(triple, tmp_path):
    command = (
        sys.executable,
        ROOT / "tests/helpers/cross_compile.py",
        tmp_path,
        triple,
        CPUS[triple],
    )
    output_of(start(*command, env=environment(ROOT)))

    def code(pattern):
        (first, *_) = sorted(tmp_path.glob(f"{pattern} *.s"))
        return first.read_text()

    for name in ("mish", "mish_grad", "softmax", "tanh", "linear_scan", "kernel_sum", "advantage"):
        assembly = code(f"{name} kernel")
        assert len(re.findall(VECTOR_FMA, hottest_block(assembly))) >= 4, name
        assert not re.search(CALL, assembly), name
    assert "fcvtl" in code("tanh kernel"), "float16 is converted by hand"
    tile = hottest_block(code("matmul routine"))
    assert len(re.findall(VECTOR_FMA, tile)) >= 6 * 4
    assert not re.search(rf"{CALL}|\tst[rp]\tq", tile), "the tile does not stay in registers"
    assert re.search(r"\t(zip|trn)1", code("log_softmax routine"))
    # The loader must find each of these in the process.
    text = "".join(file.read_text() for file in tmp_path.glob("*.s"))
    named = re.findall(r"(?:\tbl\t|@GOTPAGE\b|:abs_g0_nc:)_?(\w*)|\b_(\w+)@GOTPAGE\b", text)
    outside = {a or b for a, b in named} - {*functions(), *ROUTINES, "worker", "start", ""}
    assert outside <= {"memset", "bzero", "memcpy", "sin", "cos", "pow", "powf"}


def test_arm_takes_our_products_and_packs_short_rows():
    assert "our routine" in str(schedule_of(ops.matmul, (256, 512), (512, 384), machine=NEON))
    plan = str(schedule_of(ops.softmax, (100_000, 3), machine=NEON))
    assert "transpose x" in plan
    assert "16 lanes along pre" in plan
