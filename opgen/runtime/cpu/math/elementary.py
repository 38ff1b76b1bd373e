"""Elementary functions on `Value`, in either float type. docs/accuracy.md has their bounds."""

from .exponential import (
    exp,
    exp_nonpositive,
    exp_of_gap,
    expm1,
    sigmoid,
    sigmoid_from,
    sigmoid_slope,
    tanh,
    tanh_slope,
)
from .gaussian import erf, erfc
from .logarithmic import log, log1p, logaddexp, softplus, softplus_from
from .powers import power
from .trigonometric import cos, sin

__all__ = [
    "cos",
    "erf",
    "erfc",
    "exp",
    "exp_nonpositive",
    "exp_of_gap",
    "expm1",
    "log",
    "log1p",
    "logaddexp",
    "power",
    "sigmoid",
    "sigmoid_from",
    "sigmoid_slope",
    "sin",
    "softplus",
    "softplus_from",
    "tanh",
    "tanh_slope",
]
