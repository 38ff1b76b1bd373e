"""Results on other machines: any number of threads, and CPUs with narrower vectors."""

import sys

import pytest
import sample_calls
from projects import ROOT, environment, output_of, start

import generated as ops
from generated._runtime.cpu.machine import host


@pytest.mark.parametrize("name", sample_calls.STOCK)
def test_the_bits_do_not_depend_on_the_thread_count(name, any_threads):
    outcomes = []
    for count in (1, 2, 3, 8):
        ops.set_num_threads(count)
        results = sample_calls.results_of(getattr(ops, name), *sample_calls.STOCK[name])
        outcomes.append([each.tobytes() for each in results])
    assert all(outcome == outcomes[0] for outcome in outcomes)


def assert_cpu_agrees(folder, name, **settings):
    env = environment(ROOT, NUMBA_CPU_NAME=name, **settings)
    compiled_for = output_of(start(sys.executable, sample_calls.__file__, folder, env=env))
    assert compiled_for == f"('{name}', '')"
    sample_calls.assert_ours_agree_with(folder)


def test_a_generic_cpu_agrees_with_this_one(tmp_path):
    assert_cpu_agrees(tmp_path, "generic")


@pytest.mark.skipif(not host().has_masks, reason="all other tests run on AVX2 or less")
def test_an_avx2_cpu_agrees_with_this_one(tmp_path):
    assert_cpu_agrees(tmp_path, "x86-64-v3", NUMBA_CPU_FEATURES="")
