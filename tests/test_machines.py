"""Results on other machines: any number of threads, and a CPU without vector extensions.

Run as a script, this saves the results for the CPU that the environment names.
"""

import os
import sys

import numpy as np
import pytest
from projects import ROOT, environment, output_of, start

import generated as ops


def _calls():
    """One for each way to divide work: maps, draws, rows, columns, totals, scatters and scans."""
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((2, 515, 1031), np.float32)
    return {
        "mish": ((x,), {}),
        "rrelu": ((x,), {"fix_seed": True, "seed": 5}),
        "multiply": ((x, y[0]), {}),
        "reduce_sum": ((x.astype(np.float64),), {}),
        "softmax": ((x,), {}),
        "embedding": ((rng.integers(50, size=2000), x[:50]), {}),
        "linear_scan": ((np.tanh(x), y), {}),
        "tanh": ((x.astype(np.float16),), {}),
    }


CALLS = _calls()


def results_of(name):
    inputs, attrs = CALLS[name]
    result, pullback = ops.vjp(getattr(ops, name), *inputs, **attrs)
    incoming = np.random.default_rng(1).standard_normal(result.shape).astype(result.dtype)
    return [result, *(each for each in pullback(incoming) if each is not None)]


@pytest.mark.parametrize("name", CALLS)
def test_the_bits_do_not_depend_on_the_thread_count(name):
    outcomes = []
    try:
        for count in (1, 2, 3, 8):
            ops.set_num_threads(count)
            outcomes.append([each.tobytes() for each in results_of(name)])
    finally:
        ops.set_num_threads(os.cpu_count())
    assert all(outcome == outcomes[0] for outcome in outcomes)


def test_a_generic_cpu_agrees_with_this_one(tmp_path):
    """Other tests hold this CPU's results against PyTorch."""
    env = environment(ROOT, NUMBA_CPU_NAME="generic")
    assert output_of(start(sys.executable, __file__, tmp_path, env=env)) == "('generic', '')"
    for name in CALLS:
        with np.load(tmp_path / f"{name}.npz") as generic:
            for theirs, ours in zip(generic.values(), results_of(name), strict=True):
                ulp = np.finfo(ours.dtype).eps * np.abs(ours).max()
                np.testing.assert_allclose(theirs, ours, rtol=0, atol=4 * ulp, err_msg=name)


if __name__ == "__main__":
    from generated._runtime.native import cache

    for each in CALLS:
        np.savez(os.path.join(sys.argv[1], each), *results_of(each))
    print(cache.cpu())
