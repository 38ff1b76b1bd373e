"""Step a simulation inside an `@njit` function, which calls an operator and its grad op.

python -m examples.simulation_numba
"""

import time

import numba
import numpy as np

import opgen as og


@og.define
def allen_cahn(op: og.Op) -> None:
    """One explicit step of the Allen-Cahn equation on a torus, in which two phases separate."""
    u, dt = op.input("u", "y x"), op.attr("dt", 0.1, check=og.gt(0))
    around = sum(u.at(**{a: (op.axis(a) + side) % op.size(a)}) for a in "yx" for side in (-1, 1))
    op.output("out", u + dt * (around - 4 * u + u - u**3), "y x")


ops = og.compile([allen_cahn])  # a package that `opgen build` wrote works the same


@numba.njit
def simulate(start, steps):
    """The last state, and the slope of its mean with respect to the first."""
    states = np.empty((steps + 1, *start.shape), start.dtype)
    states[0] = start
    for step in range(steps):
        ops.allen_cahn(states[step], dt=0.05, out=states[step + 1])
    slope = np.full_like(start, 1 / start.size)
    for step in range(steps - 1, -1, -1):
        slope = ops.allen_cahn_grad(states[step], slope, dt=0.05).u_grad
    return states[-1], slope


def main() -> None:
    rng, steps = np.random.default_rng(0), 200
    start, change = rng.normal(0, 0.1, (2, 64, 64))
    simulate(start, 1)
    began = time.perf_counter()
    last, slope = simulate(start, steps)
    print(f"{steps} steps and their gradient took {1e3 * (time.perf_counter() - began):.1f} ms")
    print(f"{(abs(last) > 0.5).mean():.0%} of the cells have settled on a phase")
    above, below = (simulate(start + side * 1e-6 * change, steps)[0].mean() for side in (1, -1))
    print(f"slope {np.vdot(slope, change):.6f}, by finite differences {(above - below) / 2e-6:.6f}")


if __name__ == "__main__":
    main()
