"""The operators that come from PaddlePaddle, against results recorded from it.

data/record_paddle_cases.py made the recording, and describes its layout.
"""

import json

import numpy as np
import pytest
from projects import ROOT

import generated as ops

with np.load(ROOT / "tests" / "data" / "paddle-cases.npz") as archive:
    RECORDED = dict(archive)
CASES = json.loads(str(RECORDED["index"]))


def recorded(number, kind):
    prefix = f"{number}/{kind}/"
    return {
        key.removeprefix(prefix): array for key, array in RECORDED.items() if key.startswith(prefix)
    }


def assert_matches(actual, expected):
    tolerance = 1e-5 if expected.dtype == np.float32 else 1e-12
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize(
    "number", range(len(CASES)), ids=[f"{n}-{case['op']}" for n, case in enumerate(CASES)]
)
def test_outputs_and_gradients_match_paddle(number):
    operator = getattr(ops, CASES[number]["op"])
    arguments = recorded(number, "in") | CASES[number]["attrs"]
    outputs, gradients = recorded(number, "out"), recorded(number, "grad")

    assert_matches(operator(**arguments), outputs["out"])
    everything = ops.forward(operator, **arguments)
    assert set(everything._fields) == set(outputs)
    for name, expected in outputs.items():
        assert_matches(getattr(everything, name), expected)

    _, pullback = ops.vjp(operator, **arguments)
    computed = pullback(RECORDED[f"{number}/out_grad"])._asdict()
    assert {name for name in computed if computed[name] is not None} == {
        f"{name}_grad" for name in gradients
    }
    for name, expected in gradients.items():
        assert_matches(computed[f"{name}_grad"], expected)
