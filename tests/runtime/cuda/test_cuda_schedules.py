"""How loops are shared among threads, and what NVRTC makes of them."""

import re

import numpy as np
import pytest
from emulated import launches
from gallery_cases import DECLARATIONS

import opgen as og
from opgen import precompiling
from opgen.checking import devices
from opgen.runtime.cuda import nvrtc


def blank(*shape, dtype=np.float32):
    return np.empty(shape, dtype)


def lanes_of(launch):
    pairs = zip(launch.schedule.kernel.loops, launch.schedule.loops, strict=True)
    return {loop.axis: (own.shift, own.lanes) for loop, own in pairs if own.lanes > 1}


def test_a_warp_takes_a_row():
    (launch,) = launches("softmax", blank(8192, 1024))
    assert lanes_of(launch) == {"k": (0, 32), "pre": (5, 8)}


def test_a_warp_goes_across_columns():
    (launch,) = launches("softmax", blank(512, 4096), axis=0)
    assert lanes_of(launch) == {"post": (0, 32), "k": (5, 8)}


@pytest.mark.parametrize("name", ["softmax", "reduce_sum", "cumsum"])
def test_many_blocks_share_one_long_row(name):
    assert launches(name, blank(1, 2**24))[0].schedule.parts >= 512


def test_a_recurrence_over_two_axes_runs_by_anti_diagonals():
    every = launches("soft_dtw", blank(8, 300, 4), blank(8, 300, 4))
    (sweep,) = (each for each in every if any(loop.skew for loop in each.schedule.kernel.loops))
    assert lanes_of(sweep) == {"n": (0, 256)}


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_contiguous_map_moves_16_bytes_at_a_time(dtype):
    (launch,) = launches("mish", blank(2**20, dtype=dtype))
    ptx = nvrtc.compile_program(launch.program, "sm_90").ptx
    for access in ("ld", "st"):
        assert re.search(rf"\b{access}(\.global)?(\.nc)?\.(v4\.[bfu]32|v2\.[bfu]64)", ptx)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name not in ("layer_norm", "matmul")))
        for name in [*dir(og.stock), *DECLARATIONS]
    ],
)
def test_it_compiles_for_sm_90_without_spills(name):
    declaration = DECLARATIONS.get(name) or getattr(og.stock, name)
    package = devices.on_cuda(og.compile([declaration]))
    programs = precompiling.cuda_programs(package, declaration._operator(), ["float32"])
    kernels = [nvrtc.compile_program(each, "sm_90") for each in programs]
    assert kernels and all(each.registers for each in kernels)
    # A small LSTM's backward recurrence is one kernel over 19 tensors, whose strides fill the
    # registers. A large one runs as a sweep instead.
    assert sum(each.spilled_bytes for each in kernels) <= (256 if name == "lstm" else 0)
