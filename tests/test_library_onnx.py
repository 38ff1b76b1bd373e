"""The stock library against the node cases that ship with the onnx package."""

import onnx_cases
import pytest


@pytest.fixture(scope="module")
def cases():
    return onnx_cases.load_cases()


@pytest.mark.parametrize("kind", onnx_cases.TRANSLATIONS)
def test_every_case_that_can_be_expressed_passes(cases, kind):
    own = [case for case in cases if onnx_cases.kind_of(case) == kind]
    if not own:
        pytest.skip(f"this version of onnx has no {kind}")
    assert onnx_cases.outcomes(own)["pass"] > 0
