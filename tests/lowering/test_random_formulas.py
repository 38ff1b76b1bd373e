"""Random formulas against PyTorch, in values and in gradients. `fuzz.py` runs any other seeds."""

import pytest
from fuzz import try_seed
from marks import slow
from random_operators import RandomOperator

from opgen.checking.examination import Examination


@pytest.mark.parametrize("first", range(0, 400, 50))
def test_derived_and_lowered_formulas(first):
    for seed in range(first, first + 50):
        try_seed(seed, "lowered")


@pytest.mark.parametrize("seed", [*range(400, 412), 1071])
def test_compiled_kernels(seed):
    try_seed(seed, "compiled")


@pytest.mark.parametrize("seed", [*range(500, 504), *slow(range(504, 540))])
def test_cuda_kernels(seed):
    try_seed(seed, "cuda")


def test_second_derivatives_pass_finite_differences():
    for seed in range(10, 20):
        Examination(RandomOperator(seed).declaration(order=2)._operator()).formulas()
