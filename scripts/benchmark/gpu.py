"""Time the operators on a GPU, against the faster of PyTorch eager and `torch.compile`."""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch

from .agreement import check_agreement
from .case import Case, Job
from .cases import LIBRARY, pick
from .cases.gallery import GALLERY
from .results import BOTH, FORWARD, Row
from .sides import Call, first, library, package_of
from .timing import race

_LACKING = ("linear_scan", "soft_dtw", "selective_scan", "spiking_neuron", "biquad")
_QUEUED = 10  # calls between two waits for the device


def _waited(call: Call, device: str) -> Callable[[], None]:
    def queued() -> None:
        for _ in range(_QUEUED):
            call()
        torch.get_device_module(device).synchronize()

    return queued


def _side(function: Callable[..., Any], job: Job, mode: str, device: str) -> Call:
    tensors = [torch.tensor(each, device=device) for each in job.arrays]
    forward = partial(function, *tensors, **job.case.attrs)
    if mode == FORWARD:
        return lambda: [first(forward())]
    leaves = [tensors[n].requires_grad_() for n in job.differentiated]
    out = first(forward())
    incoming = torch.linspace(-1, 2, out.numel(), device=device).reshape(out.shape)
    return lambda: [out := first(forward()), *torch.autograd.grad(out, leaves, incoming)]


def against_pytorch(cases: Sequence[Case], elements: int, device: str) -> Iterator[Row]:
    for case in cases:
        job = Job.of(case, elements)
        torch.compiler.reset()
        sides = {"opgen": getattr(package_of(case).torch, case.operator), "torch": case.torch}
        if case.compiles:
            sides["compile"] = case.compiled or torch.compile(case.torch, dynamic=False)
        for mode in (FORWARD, BOTH)[: 1 + case.differentiable]:
            calls = {name: _side(each, job, mode, device) for name, each in sides.items()}
            results = {name: [x.detach().cpu() for x in call()] for name, call in calls.items()}
            check_agreement(results, case.random)
            times = race({name: _waited(call, device) for name, call in calls.items()}, 3)
            yield Row("gpu", case.name, mode, 1, times, job.shape, case.blas)


def bandwidth(cases: Sequence[Case], elements: int, device: str) -> Iterator[tuple[str, float]]:
    """Each operator's share of the bytes a second that a copy moves."""
    source = torch.ones(elements, device=device)
    for case in cases:
        job = Job.of(case, elements)
        call = _side(getattr(library("torch"), case.operator), job, FORWARD, device)
        moved = sum(each.nbytes for each in [*job.arrays, *call()])
        copy = _waited(lambda: [source.clone()], device)
        times = race({"opgen": _waited(call, device), "copy": copy}, 3)
        yield case.name, moved / times["opgen"] / (2 * source.nbytes / times["copy"])


def host_seconds(device: str, count: int = 1000) -> float:
    x, mish = torch.ones(16, device=device), library("torch").mish
    mish(x)
    start = time.perf_counter()
    for _ in range(count):
        mish(x)
    return (time.perf_counter() - start) / count


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.benchmark.gpu", description=__doc__)
    parser.add_argument("operators", nargs="*", help="default: all")
    parser.add_argument("--device", default="cuda", help="cpu tries this script out")
    parser.add_argument("--bits", type=int, default=26, help="2**BITS elements for bandwidth")
    given = parser.parse_args(arguments)
    torch.backends.cudnn.allow_tf32 = False

    def chosen(cases: Sequence[Case]) -> list[Case]:
        return [each for each in cases if each.operator in (given.operators or [each.operator])]

    print(f"A repeated small call: {host_seconds(given.device) * 1e6:.1f} µs (target: 15)")
    streaming = pick("relu add mish gelu softmax layer_norm rms_norm reduce_sum")
    for name, share in bandwidth(chosen(streaming), 2**given.bits, given.device):
        print(f"{name}: {share:.0%} of a copy's bandwidth (target: 85%)", flush=True)
    lacking = [case for case in [*LIBRARY, *GALLERY] if case.operator in _LACKING]
    others = [case for case in LIBRARY if not case.blas and case not in lacking]
    for title, cases, bits in [
        ("Not bound by products (target: 1.2)", others, given.bits - 2),
        ("Recurrences that PyTorch lacks (target: 5)", lacking, given.bits - 6),
        ("Products", [case for case in LIBRARY if case.blas], given.bits - 6),
    ]:
        speedups = []
        for row in against_pytorch(chosen(cases), 2**bits, given.device):
            speedups.append(row.speedup)
            print(f"{row.name}, {row.mode}: {row.speedup:.2f}x of {row.rival}", flush=True)
        if speedups:
            print(f"{title}: {statistics.geometric_mean(speedups):.2f}x on the geometric mean")


if __name__ == "__main__":
    main()
