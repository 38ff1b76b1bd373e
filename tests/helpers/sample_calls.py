"""Calls that reach all parts of the kernel compiler, for comparing one machine with another.

Run as a script, this saves their results in a folder, and with `--gallery` those of some recipes
too. It needs opgen's dependencies only.
"""

import sys
from pathlib import Path

import numpy as np

import generated as ops
import opgen as og
from opgen.project import loading

_rng = np.random.default_rng(0)
_x, _y = _rng.standard_normal((2, 515, 1031), np.float32)

# One for each way to divide work: maps, draws, rows, columns, totals, scatters, windows, scans,
# products and their tiles.
STOCK = {
    "mish": ((_x,), {}),
    "rrelu": ((_x,), {"fix_seed": True, "seed": 5}),
    "multiply": ((_x, _y[0]), {}),
    "reduce_sum": ((_x.astype(np.float64),), {}),
    "softmax": ((_x,), {}),
    "log_softmax": ((_x[:513].reshape(-1, 3),), {}),
    "logsumexp": ((_x,), {"axis": 0}),
    "embedding": ((_rng.integers(50, size=2000), _x[:50]), {}),
    "max_pool2d": ((_x[:512].reshape(2, 4, 64, -1),), {"size": 3, "stride": 2}),
    "linear_scan": ((np.tanh(_x), _y), {}),
    "matmul": ((_x[:200], _y[:300].T / 32), {}),
    "conv2d": (
        (_x[:256].reshape(4, 16, 4, -1), _y[:32, :144].reshape(32, 16, 3, 3)),
        {"padding": 1},
    ),
    "tanh": ((_x.astype(np.float16),), {}),
}

# Bands, wrapped positions, packed pairs in a series, ragged rows, computed lookups and sorts.
GALLERY = {
    "advantage": ((_x[:96], _y[:96], np.tanh(_y[96:192]) ** 2), {}),
    "periodic_stencil": ((_x[:256].reshape(16, 16, -1),), {}),
    "kernel_sum": ((_x[:4].reshape(-1, 4), _y[:4].reshape(-1, 4), _x[5]), {}),
    "csr_product": ((_x[0], _rng.integers(99, size=1031), np.arange(0, 1031, 7), _y[0, :99]), {}),
    "grid_sample": ((_x[:36].reshape(2, 3, 6, -1), np.sin(_y[:8].reshape(2, 2, -1, 2))), {}),
    "topk_routing": ((_x[:, :40].copy(),), {}),
}


@og.define
def rarer_functions(op):
    """Among them those that LLVM leaves to the C library on an old CPU."""
    x = op.input("x")
    whole = og.cast(x * 9, int)
    steps = og.floor(x) + og.ceil(x * 3) + og.round(x * 5) + whole // 4 + whole % 3
    smooth = og.sin(x * 64) + og.cos(x) + og.erf(x) + og.rsqrt(abs(x) + 1) + (abs(x) + 1) ** -abs(x)
    op.output("out", steps + smooth)


def results_of(function, inputs, attrs):
    result, pullback = ops.vjp(function, *inputs, **attrs)
    result = result[0] if isinstance(result, tuple) else result
    incoming = np.random.default_rng(1).standard_normal(result.shape).astype(result.dtype)
    return [result, *(each for each in pullback(incoming) if each is not None)]


def calls(with_gallery):
    for name, call in STOCK.items():
        yield name, getattr(ops, name), *call
    yield "rarer_functions", og.compile(rarer_functions), (_x[0],), {}
    recipes = loading.load(Path(__file__).parents[2] / "examples/gallery") if with_gallery else []
    for recipe in (each for each in recipes if each.name in GALLERY):
        yield recipe.name, og.compile(recipe), *GALLERY[recipe.name]


def assert_ours_agree_with(folder, with_gallery=False):
    """Other tests hold this machine's results against PyTorch."""
    for name, *call in calls(with_gallery):
        with np.load(folder / f"{name}.npz") as saved:
            for theirs, ours in zip(saved.values(), results_of(*call), strict=True):
                ulp = np.finfo(ours.dtype).eps * np.abs(ours).max()
                # Each CPU adds the thousands of terms of a product in blocks of its own size.
                ulps = 32 if name in ("matmul", "conv2d", "kernel_sum") else 4
                np.testing.assert_allclose(theirs, ours, rtol=0, atol=ulps * ulp, err_msg=name)


if __name__ == "__main__":
    from generated._runtime.cpu.machine import host

    for each, *arguments in calls("--gallery" in sys.argv):
        np.savez(Path(sys.argv[1], each), *results_of(*arguments))
    print((host().name, host().features))
