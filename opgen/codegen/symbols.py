"""Names, numbers and strings in LaTeX, in the subset that MathJax and KaTeX share."""

from __future__ import annotations

import math
import re

from opgen.ir.nodes import LARGEST_INT, base_axis

_GREEK = frozenset({
    "alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "kappa", "mu", "nu",
    "xi", "pi", "rho", "sigma", "tau", "phi", "chi", "psi", "omega",
})  # fmt: skip
# These are set in math mode, because renderers disagree on escapes within \text.
_SPECIAL = {
    "\\": r"\backslash ", "{": r"\lbrace ", "}": r"\rbrace ", "<": r"\lt ", ">": r"\gt ",
    "^": r"\hat{}", "~": r"\tilde{}", "`": r"\grave{}",
    "#": r"\#", "$": r"\$", "%": r"\%", "&": r"\&", "_": r"\_",
}  # fmt: skip
_ANY_SPECIAL = re.compile(f"([{re.escape(''.join(_SPECIAL))}])")


def _text(words: str) -> str:
    parts = filter(None, _ANY_SPECIAL.split(words))
    return "".join(_SPECIAL.get(part) or rf"\text{{{part}}}" for part in parts)


def symbol(name: str) -> str:
    """The name of a variable or an axis, with its primes."""
    base = base_axis(name)
    primes = name[len(base) :]
    if base in _GREEK:
        return f"\\{name}"
    if base.isdecimal():  # the axis of a fixed size, which must not read as a position
        return rf"{{\iota_{{{base}}}}}{primes}"
    if not base.isascii():
        return _text(base) + primes
    if len(base) == 1 and base != "_":
        return name
    return rf"\mathrm{{{base}}}".replace("_", r"\_") + primes


def constant(value: float | str) -> str:
    if isinstance(value, str):
        return _text(repr(value))  # repr spells out line breaks
    if isinstance(value, bool) or math.isnan(value):
        return rf"\mathrm{{{value}}}"
    if abs(value) in (math.inf, LARGEST_INT):
        return r"\infty" if value > 0 else r"-\infty"
    digits, _, exponent = (str(value) if isinstance(value, int) else f"{value:.7g}").partition("e")
    if not exponent:
        return digits
    return rf"{digits} \cdot 10^{{{int(exponent)}}}".removeprefix(r"1 \cdot ")
