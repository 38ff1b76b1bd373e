"""Derive the constants of the elementary functions.

python scripts/fit_polynomials.py > opgen/runtime/simd/coefficients.py
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeAlias

import mpmath as mp

Real: TypeAlias = Any
PRECISION = {"float32": 24, "float64": 53}
GRID_POINTS = 400
mp.mp.dps = 100
DIGAMMA_ZERO = mp.findroot(mp.digamma, 1.46)


@dataclass(frozen=True)
class Fit:
    """A polynomial P for `target` that minimises the largest |weight * (P - target)|.

    The weight turns an error in P into the relative error of the function that uses it.
    """

    name: str
    meaning: str
    target: Callable[[Real], Real]
    weight: Callable[[Real], Real]
    low: Real
    high: Real
    terms: dict[str, int]


def rounded(number: Real, bits: int) -> Real:
    with mp.workprec(bits):
        return +number


def remez(points: list[Real], targets: list[Real], weights: list[Real], terms: int) -> list[Real]:
    """The exchange algorithm on a grid."""
    reference = [(2 * i + 1) * len(points) // (2 * terms + 2) for i in range(terms + 1)]
    for _ in range(40):
        rows = [
            [*(points[at] ** power for power in range(terms)), (-1) ** row / weights[at]]
            for row, at in enumerate(reference)
        ]
        *solution, _ = mp.lu_solve(rows, [targets[at] for at in reference])
        errors = residuals(points, targets, weights, solution)
        runs = groupby(range(len(points)), key=lambda at: errors[at] > 0)
        peaks = [max(run, key=lambda at: abs(errors[at])) for _, run in runs]
        while len(peaks) > terms + 1:
            peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
        if peaks == reference:
            return list(solution)
        reference = peaks
    raise ArithmeticError("the exchange did not settle")


def residuals(
    points: list[Real], targets: list[Real], weights: list[Real], solution: list[Real]
) -> list[Real]:
    return [
        weight * (mp.fsum(term * point**power for power, term in enumerate(solution)) - target)
        for point, target, weight in zip(points, targets, weights, strict=True)
    ]


def solve(fit: Fit, dtype: str) -> tuple[list[Real], Real]:
    """Coefficients in the float type, and the relative error that they leave."""
    angles = (mp.pi * (i + 0.5) / GRID_POINTS for i in range(GRID_POINTS))
    points = [fit.low + (fit.high - fit.low) * (1 - mp.cos(angle)) / 2 for angle in angles]
    targets, weights = [fit.target(x) for x in points], [abs(fit.weight(x)) for x in points]
    solution = [
        rounded(c, PRECISION[dtype]) for c in remez(points, targets, weights, fit.terms[dtype])
    ]
    return solution, max(map(abs, residuals(points, targets, weights, solution)))


def of_root(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    """For polynomials in the square of the argument."""
    return lambda square: function(mp.sqrt(square))


def both(single: int, double: int) -> dict[str, int]:
    return {"float32": single, "float64": double}


def erfc_quotient(reach: float, degree: int) -> tuple[list[Real], list[Real], Real]:
    """N and D, which start with 1, for exp(x^2) erfc(x) = N(x) / D(x), and their relative error.

    Least squares on N - D * target, weighted again and again towards the smallest largest error.
    """
    angles = (mp.pi * (i + 0.5) / 120 for i in range(120))
    top = reach / (reach + 2.5)
    points = [2.5 * q / (1 - q) for q in (top * (1 - mp.cos(angle)) / 2 for angle in angles)]
    targets = [mp.exp(x * x) * mp.erfc(x) for x in points]
    emphasis, divisors = [mp.mpf(1)] * len(points), [(1 + x) ** degree for x in points]
    for turn in range(12):
        weights = [
            mp.sqrt(e) / (t * d) for e, t, d in zip(emphasis, targets, divisors, strict=True)
        ]
        rows = [
            [w * x**n for n in range(1, degree)] + [-w * t * x**n for n in range(1, degree + 1)]
            for x, t, w in zip(points, targets, weights, strict=True)
        ]
        found = list(
            mp.lu_solve(rows, [w * (t - 1) for t, w in zip(targets, weights, strict=True)])
        )
        above, below = [1, *found[: degree - 1]], [1, *found[degree - 1 :]]
        divisors = [mp.fsum(c * x**n for n, c in enumerate(below)) for x in points]
        errors = residuals(
            points,
            [t * d for t, d in zip(targets, divisors, strict=True)],
            [1 / (t * d) for t, d in zip(targets, divisors, strict=True)],
            above,
        )
        worst = max(map(abs, errors))
        if turn > 2:
            emphasis = [e * abs(error) / worst for e, error in zip(emphasis, errors, strict=True)]
    return above, below, worst


def fits() -> Iterator[Fit]:
    # A little over ln(2) / 2, since the nearest multiple is found in working precision.
    r = mp.mpf("0.3467")
    s = 3 - 2 * mp.sqrt(2)
    yield Fit(
        "EXP",
        "exp(r) = 1 + r P(r)",
        lambda r: mp.expm1(r) / r,
        lambda r: r / mp.exp(r),
        -r,
        r,
        {"float32": 5},
    )
    yield Fit(
        "EXPM1",
        "expm1(r) = r + r^2 P(r)",
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.expm1(r),
        -r,
        r,
        both(5, 10),
    )
    yield Fit(
        "TANH",
        "tanh(r) = r + r^3 P(r^2)",
        of_root(lambda r: (mp.tanh(r) - r) / r**3),
        of_root(lambda r: r**3 / mp.tanh(r)),
        0,
        r**2 / 4,
        both(2, 6),
    )
    yield Fit(
        "COTH",
        "r coth(r / 2) = 2 + r^2 P(r^2)",
        of_root(lambda r: (r * mp.coth(r / 2) - 2) / r**2),
        of_root(lambda r: r**3 / 2),
        0,
        r**2,
        both(2, 5),
    )
    for name, high, terms in ("LOG", s**2, both(3, 7)), ("LOG_TO_TWO", 1 / mp.mpf(9), both(4, 10)):
        yield Fit(
            name,
            f"2 atanh(s) = 2 s + s^3 P(s^2), s^2 < {float(high):.3f}",
            of_root(lambda s: 2 * (mp.atanh(s) - s) / s**3),
            lambda square: square / 2,
            0,
            high,
            terms,
        )
    yield Fit(
        "LOG_TAIL",
        "2 atanh(s) = 2 s + 2 s^3 / 3 + s^5 P(s^2)",
        of_root(lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5),
        lambda square: square**2 / 2,
        0,
        s**2,
        {"float64": 7},
    )
    yield Fit(
        "WIDE_LOG2",
        "2 atanh(s) / ln(2) = s P(s^2), for float32 results",
        of_root(lambda s: 2 * mp.atanh(s) / s / mp.ln2),
        lambda _: mp.ln2 / 2,
        0,
        s**2,
        {"float64": 5},
    )
    yield Fit(
        "WIDE_EXP2",
        "2^r = 1 + r P(r), for float32 results",
        lambda r: (2**r - 1) / r,
        lambda r: r / 2**r,
        -0.5,
        0.5,
        {"float64": 6},
    )
    yield Fit(
        "SIN",
        "sin(r) = r + r^3 P(r^2)",
        of_root(lambda r: (mp.sin(r) - r) / r**3),
        of_root(lambda r: r**3 / mp.sin(r)),
        0,
        1.571**2,
        both(4, 8),
    )
    for dtype, reach, count in ("float32", 3.9, 9), ("float64", 5.9, 28):
        yield Fit(
            "ERF",
            "erf(x) = y / sqrt(1 + y^2), y = x + x P(x^2)",
            of_root(lambda x: mp.erf(x) / mp.sqrt(1 - mp.erf(x) ** 2) / x - 1),
            of_root(lambda x: x * (1 - mp.erf(x) ** 2) ** 1.5 / mp.erf(x)),
            0,
            reach**2,
            {dtype: count},
        )
    yield Fit(
        "ATAN",
        "atan(t) = t + t^3 P(t^2)",
        of_root(lambda t: (mp.atan(t) - t) / t**3),
        of_root(lambda t: t**3 / mp.atan(t)),
        0,
        1,
        both(8, 20),
    )
    yield from gamma_fits()


def gamma_fits() -> Iterator[Fit]:
    def central(name: str, form: str, factor: Callable[[Real], Real], terms: dict[str, int]) -> Fit:
        def target(u: Real) -> Real:
            return factor(1.5 * (1 + u) / (1 - u))

        meaning = f"{form} P((x - 1.5) / (x + 1.5)), 0.5 < x < 4.5"
        return Fit(name, meaning, target, lambda u: 1 / target(u), -0.5, 0.5, terms)

    def far(name: str, form: str, factor: Callable[[Real], Real], terms: dict[str, int]) -> Fit:
        target = of_root(lambda t: factor(1 / t))
        meaning = f"{form} P(t^2), t = 1 / x < 1 / 3.5"
        return Fit(name, meaning, target, lambda square: square, 0, 3.5**-2, terms)

    yield central(
        "LGAMMA",
        "lgamma(x) = (x - 1) (x - 2)",
        lambda x: mp.loggamma(x) / (x - 1) / (x - 2),
        both(11, 26),
    )
    yield central(
        "DIGAMMA",
        "digamma(x) = (x - zero)",
        lambda x: mp.digamma(x) / (x - DIGAMMA_ZERO),
        both(14, 29),
    )
    yield far(
        "LGAMMA_FAR",
        "lgamma(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + t",
        lambda x: x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2),
        both(2, 8),
    )
    yield far(
        "DIGAMMA_FAR",
        "digamma(x) = log(x) - t / 2 - t^2",
        lambda x: x**2 * (mp.log(x) - mp.digamma(x)) - x / 2,
        both(3, 9),
    )
    yield far(
        "TRIGAMMA_FAR",
        "trigamma(x) = t + t^2 / 2 + t^3",
        lambda x: x**3 * mp.psi(1, x) - x**2 - x / 2,
        both(3, 10),
    )
    yield far(
        "TETRAGAMMA_FAR",
        "-tetragamma(x) = t^2 + t^3 + t^4",
        lambda x: -(x**4) * mp.psi(2, x) - x**2 - x,
        both(4, 11),
    )


def parts(number: Real, bits: list[int]) -> list[Real]:
    """Numbers of so many significant bits, which add up to `number`."""
    found: list[Real] = []
    for count in bits:
        found.append(rounded(number - sum(found), count))
    return found


def print_table(name: str, meaning: str, rows: dict[str, tuple[list[Real], str]]) -> None:
    print(f"\n# {meaning}\n{name} = {{")
    for dtype, (numbers, note) in rows.items():
        print(
            f'    "{dtype}": ({note}',
            *(f"        {float(each)!r}," for each in numbers),
            "    ),",
            sep="\n",
        )
    print("}")


def main() -> None:
    print('"""Written by scripts/fit_polynomials.py. Polynomials start with the constant term."""')
    for name, number, widths in (
        ("LN2_PARTS", mp.ln2, ([15, 24], [41, 53])),
        ("PI_PARTS", mp.pi, ([12, 12, 12, 24], [29, 29, 29, 53])),
        ("DIGAMMA_ZERO_PARTS", DIGAMMA_ZERO, ([23, 24], [52, 53])),
    ):
        rows = {
            dtype: (parts(number, bits), "") for dtype, bits in zip(PRECISION, widths, strict=True)
        }
        print_table(
            name, "All parts but the last are short, so that their multiples are exact.", rows
        )
    for (name, meaning), group in groupby(fits(), key=lambda fit: (fit.name, fit.meaning)):
        solved = {dtype: solve(fit, dtype) for fit in group for dtype in fit.terms}
        rows = {
            dtype: (terms, f"  # relative error {float(error):.1e}")
            for dtype, (terms, error) in solved.items()
        }
        print_table(name, meaning, rows)
    quotients = {"float32": erfc_quotient(10.1, 5), "float64": erfc_quotient(27.3, 10)}
    for part, name in enumerate(["ERFC_ABOVE", "ERFC_BELOW"]):
        rows = {
            dtype: (
                [rounded(term, PRECISION[dtype]) for term in found[:2][part]],
                f"  # relative error {float(found[2]):.1e} before rounding",
            )
            for dtype, found in quotients.items()
        }
        print_table(name, "exp(x^2) erfc(x) = ABOVE(x) / BELOW(x)", rows)


if __name__ == "__main__":
    main()
