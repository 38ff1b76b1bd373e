"""Try random formulas: `python tests/helpers/fuzz.py FIRST LAST [--tier TIER]`.

Each tier includes those before it:

  derived   The formulas and their gradients, interpreted, against PyTorch.
  lowered   The same after lowering's rewrites, which form the matrix products.
  compiled  `vjp` in one float type, with lengths on both sides of the planner's thresholds.
  cuda      The same on the emulator, or on a GPU if there is one, in place of the CPU.
"""

import argparse
import gc
import sys
import traceback
from dataclasses import replace

import ml_dtypes
import numpy as np
import torch
import torch_language
from random_operators import RandomOperator

import opgen as og
from opgen.autodiff.grad_op import family
from opgen.checking import devices
from opgen.checking.examination import DRIFT
from opgen.checking.findings import Mismatch
from opgen.checking.interpreter import Call, interpret
from opgen.checking.pullbacks import PullbackCheck
from opgen.checking.rounding import first_difference
from opgen.checking.samples import grad_call, with_one
from opgen.ir import build
from opgen.ir.functions import apply, where
from opgen.rewrite.contractions import is_contraction, mark_of
from opgen.rewrite.simplify import simplify

TIERS = ("derived", "lowered", "compiled", "cuda")
DTYPES = (np.float32, np.float16, np.float32, np.float64, ml_dtypes.bfloat16)


def pytorch_results(eager):
    """Random incoming gradients, and the outputs and gradients."""
    outputs = {name: value.detach().numpy() for name, value in eager.outputs.items()}
    incoming = {name: np.asarray(eager.rng.normal(size=x.shape)) for name, x in outputs.items()}
    loss = sum((eager.outputs[name] * torch.tensor(g)).sum() for name, g in incoming.items())
    (loss + sum(0 * leaf.sum() for leaf in eager.leaves.values())).backward()
    return incoming, outputs | {f"{n}_grad": leaf.grad.numpy() for n, leaf in eager.leaves.items()}


def without_marked_terms(_, node):
    """A matrix product leaves out each term in which a marked operand is -0.0."""
    if not is_contraction(node):
        return node
    term = product = node.args[0]
    for operand in filter(mark_of, product.args):
        term = where(apply("eq", operand, 0) & (1 / operand < 0), 0.0, term)
    return build.reduce("sum", term, node.bound)


def lowered(operator):
    simple = simplify(operator.formulas.values(), {})
    plain = build.rewrite(simple.values(), without_marked_terms, {})
    return replace(operator, formulas={n: plain[simple[f]] for n, f in operator.formulas.items()})


def interpreted(members, call, incoming):
    """For each member: its call and its results."""
    results = interpret(members[0], call)
    backward = grad_call(members[0], call, results, incoming)
    return [(call, results), (backward, interpret(members[1], backward))]


def assert_match(members, runs, expected, how):
    """Rounding excuses a difference only at a tie, or where terms cancel."""
    for member, (call, results) in zip(members, runs, strict=True):
        for name in sorted(results.keys() & expected.keys()):
            got, right = results[name], expected[name]
            assert got.shape == right.shape, f"{how}: the shape of {name}"
            far = ~np.isclose(got, right, 1e-8, 1e-10, equal_nan=True)
            at = (
                first_difference(got, right, name, [member], call, among=far) if far.any() else None
            )
            assert at is None, f"{how}: {name}{list(at)} is {got[at]}, but should be {right[at]}"


def compare(formula, tier):
    declaration = formula.declaration()
    members = family(declaration._operator())
    eager = torch_language.run(formula, formula.lengths() if tier in TIERS[2:] else {})
    incoming, expected = pytorch_results(eager)
    assert expected.keys() <= {output.name for member in members for output in member.outputs}

    # PyTorch's own gradients leak NaN, so it had finite numbers in the places that are hidden.
    rng, call = eager.rng, Call(eager.arrays, eager.attrs, formula.seed)
    for name, unseen in eager.hidden.items():
        junk = rng.choice([np.nan, np.inf, -np.inf], unseen.shape)
        call = call.with_inputs({name: np.where(unseen, junk, call.inputs[name])})
    assert_match(members, interpreted(members, call, incoming), expected, "derived")
    if tier == "derived":
        return

    # A NaN that only some results can see must reach just those.
    victims = list(eager.hidden) or [rng.choice(sorted(eager.leaves))]
    exposed = Call(eager.arrays, eager.attrs, formula.seed)
    exposed = exposed.with_inputs(with_one(np.nan, {n: eager.arrays[n] for n in victims}, rng))
    (_, outputs), (_, gradients) = interpreted(members, exposed, incoming)
    simple = list(map(lowered, members))
    assert_match(members, interpreted(simple, call, incoming), expected, "lowered")
    runs = interpreted(simple, exposed, incoming)
    assert_match(members, runs, outputs | gradients, "lowered, with a NaN that is seen")
    if tier == "lowered":
        return

    # All calls have the same shapes and type, so each kernel is compiled once.
    package = og.compile([declaration])
    package = devices.on_cuda(package) if tier == "cuda" else package
    check, dtype = PullbackCheck(members, package), DTYPES[formula.seed % 5]
    for each in (call, exposed):
        check(each, dtype, drift=0 if dtype is np.float64 else DRIFT)


def try_seed(seed, tier):
    """Raises AssertionError with the declaration."""
    formula = RandomOperator(seed)
    try:
        with np.errstate(all="ignore"):
            compare(formula, tier)
    except Mismatch as fault:
        raise AssertionError("\n".join([*fault.lines(), formula.source])) from fault
    except Exception as error:
        raise AssertionError(f"{error!r}\n{formula.source}") from error


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("last", type=int, help="the last seed, which is tried too")
    parser.add_argument("--tier", choices=TIERS, default="lowered")
    options = parser.parse_args()
    torch.set_num_threads(1)
    gc.freeze()  # or each full collection goes over all of PyTorch
    seeds, failed = range(options.first, options.last + 1), []
    for seed in seeds:
        try:
            try_seed(seed, options.tier)
        except AssertionError as failure:
            failed.append(seed)
            print(f"seed {seed}: {failure}", flush=True)
            if not isinstance(failure.__cause__, AssertionError | Mismatch):
                traceback.print_exception(failure.__cause__, limit=-4, file=sys.stdout)
    print(f"{len(seeds) - len(failed)} passed, {len(failed)} failed", *failed)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
