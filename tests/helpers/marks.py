"""Parameters that only `--slow` runs."""

import pytest


def slow(values):
    return [pytest.param(each, marks=pytest.mark.slow) for each in values]
