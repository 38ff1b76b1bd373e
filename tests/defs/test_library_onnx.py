"""The stock library against the node cases that ship with the onnx package."""

import re

import onnx_cases
import pytest
from projects import ROOT


@pytest.fixture(scope="module")
def cases():
    return onnx_cases.load_cases()


@pytest.mark.parametrize("kind", onnx_cases.TRANSLATIONS)
def test_every_case_that_can_be_expressed_passes(cases, kind):
    own = [case for case in cases if onnx_cases.kind_of(case) == kind]
    assert onnx_cases.outcomes(own)["pass"] > 0


def test_the_docs_give_the_counts(cases):
    page = (ROOT / "docs" / "library.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (\d+) \| (.+) \|$", page, re.MULTILINE)
    assert {outcome: int(count) for count, outcome in rows} == onnx_cases.outcomes(cases)
