"""`opgen check --target cuda` fails on faults that a GPU might let pass."""

from functools import cache

import numpy as np
import pytest

import opgen as og
from opgen import checking
from opgen.checking import devices, emulator
from opgen.project import building


@pytest.fixture(autouse=True)
def _emulated(monkeypatch):
    monkeypatch.setattr(devices, "driver", cache(emulator.Emulator))


@og.define
def spreading(op):
    x, t, k = op.input("x", "t k"), op.axis("t"), op.axis("k")
    op.output("out", og.recur("t k", lambda h: og.sin(h.at(t=t - 1, k=k + 1, fill=0)) + x), "t k")


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("t_loop_.finish_step();", "", "races with another"),
        (
            "x_.load_pack(pack, t_,",
            "x_.load_pack(pack, Position{t_.at + 1},",
            "reads out of bounds",
        ),
        ("out_pack_, pack, t_,", "out_pack_, pack, Position{t_.at - 1},", "writes out of bounds"),
        ("t_loop_.finish_step();", "if (thread.number) __syncthreads();", "only some threads"),
    ],
)
def test_a_planted_fault(monkeypatch, right, wrong, cause):
    def render(*args, original=building.render_files, **kwargs):
        files, path = original(*args, **kwargs), "_cuda/spreading.cu"
        assert right in files[path]
        return files | {path: files[path].replace(right, wrong)}

    monkeypatch.setattr(building, "render_files", render)
    lines = []
    assert not checking.run([spreading], lines.append, "cuda")
    assert lines[0] == "Checking on the emulator"
    assert cause in "\n".join(lines)


def test_half_precision_is_converted_as_numpy_does():
    @og.define
    def scaled(op):
        op.output("out", op.input("x") * 1.37)

    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        expected = (x.astype(np.float32) * np.float32(1.37)).astype(np.float16)
    np.testing.assert_array_equal(devices.on_cuda(og.compile([scaled])).scaled(x), expected)
