"""What the scheduler decides, for each kind of machine."""

import dataclasses

import numpy as np
import pytest
from machines import ALL, AVX2, AVX512, GENERIC, NEON, schedule_of

import generated as ops
from generated._runtime.cpu.machine import describe
from generated._runtime.cpu.schedule.copies import Copy
from generated._runtime.cpu.schedule.products import ProductSchedule

every_machine = pytest.mark.parametrize("machine", ALL.values(), ids=ALL)
wide_machines = pytest.mark.parametrize("machine", [AVX2, AVX512], ids=["AVX2", "AVX-512"])


def steps_of(schedule, kind):
    return [step for _, steps in schedule.groups for step in steps if isinstance(step, kind)]


def tiled(schedule):
    return [group for group, _ in schedule.groups if group.tile]


def test_a_machine_follows_from_its_features_or_its_level():
    assert (AVX2.vector_bytes, AVX512.vector_bytes, NEON.vector_bytes) == (32, 64, 16)
    assert AVX512.has_masks and AVX512.stalls_on_subnormals and not AVX2.stalls_on_subnormals
    assert NEON.has_fma and not GENERIC.has_fma
    assert describe("x86_64", "x86-64-v3", "").holds_tiles


@pytest.mark.parametrize(("machine", "lanes"), [(AVX2, 32), (AVX512, 64), (NEON, 16), (GENERIC, 8)])
def test_a_map_fills_several_registers(machine, lanes):
    schedule = schedule_of(ops.mish, (1021, 1031), machine=machine)
    (kernel,) = schedule.kernels
    assert kernel.vectors == ({"dims": 0}, lanes)
    assert f"{lanes} lanes along dims; 32 tasks of dims=" in str(schedule)
    assert str(schedule) == str(schedule_of(ops.mish, (1021, 1031), machine=machine))
    with pytest.raises(dataclasses.FrozenInstanceError):
        kernel.cycles = 0


@every_machine
def test_a_small_call_is_one_task_of_the_general_kernel(machine):
    (kernel,) = schedule_of(ops.softmax, (5, 11), machine=machine).kernels
    assert not kernel.division.chunks and kernel.constants is None


@every_machine
def test_one_long_row_is_a_split_reduction(machine):
    (kernel,) = schedule_of(ops.reduce_sum, (1, 2**22 + 1), machine=machine).kernels
    assert kernel.totals["out"].combiner == "sum" and kernel.totals["out"].copies > 1


def test_only_hardware_that_loses_a_stream_is_helped_to_fetch_it():
    leads = [
        schedule_of(ops.relu, (2**20 + 64,), machine=each).kernels[0].hints["x"].lead
        for each in (AVX2, AVX512)
    ]
    assert leads[0] == 0 < leads[1]


@every_machine
@pytest.mark.parametrize(("size", "bypass"), [(2**20 + 64, False), (2**23 + 64, True)])
def test_a_result_beyond_the_caches_bypasses_them_and_a_smaller_is_autotuned(machine, size, bypass):
    (kernel,) = schedule_of(ops.relu, (size,), machine=machine).kernels
    assert kernel.hints["out"].bypass == bypass and not kernel.hints["x"].bypass
    assert kernel.hints["out"].is_tuned != bypass and not kernel.hints["x"].is_tuned


@wide_machines
def test_short_rows_are_packed_into_columns(machine):
    schedule = schedule_of(ops.softmax, (100_019, 11), machine=machine)
    (group,), copies = tiled(schedule), steps_of(schedule, Copy)
    assert group.tasks > 1 and [copy.transposes for copy in copies] == [True, True]
    assert schedule.kernels[0].vectors.along == {"pre": 0}


@wide_machines
def test_a_broadcast_over_short_rows_runs_as_one_row(machine):
    schedule = schedule_of(ops.add, (300_007, 3), (3,), machine=machine)
    assert schedule.kernels[0].layout.sizes("dims") == (1, 900_021)


def test_a_generic_cpu_packs_no_rows_and_leaves_products_to_blas():
    assert not tiled(schedule_of(ops.softmax, (100_019, 11), machine=GENERIC))
    (product,) = steps_of(
        schedule_of(ops.matmul, (99, 99), (99, 99), machine=GENERIC), ProductSchedule
    )
    assert not product.is_own


@every_machine
def test_a_recurrence_has_its_lanes_across_the_batch(machine):
    schedule = schedule_of(ops.soft_dtw, (515, 40, 4), (515, 40, 4), machine=machine)
    (serial,) = (each for each in schedule.kernels if each.step.kernel.is_serial)
    assert serial.vectors.along == {"b": 0} and serial.layout.buffers["table"].strides["b"] == (1,)
    assert bool(tiled(schedule)) == machine.holds_tiles


@wide_machines
@pytest.mark.parametrize(
    ("m", "k", "n", "is_own", "is_compensated"),
    [(99, 99, 99, True, False), (1, 999, 999, False, False), (99, 99_999, 99, True, True)],
)
def test_products(machine, m, k, n, is_own, is_compensated):
    (product,) = steps_of(schedule_of(ops.matmul, (m, k), (k, n), machine=machine), ProductSchedule)
    assert (product.is_own, bool(product.remainder)) == (is_own, is_compensated)


@every_machine
def test_the_scores_of_attention_are_tiled_and_stop_at_the_diagonal(machine):
    shape = (9, 1024, 64)
    (group,) = tiled(
        schedule_of(ops.attention, shape, shape, shape, is_causal=True, machine=machine)
    )
    assert group.triangle and bool(group.tasks) == machine.holds_tiles
    assert max(group.layout.buffers[name].size for name in group.local) <= machine.shared_elements


@every_machine
def test_the_planned_tiles_do_not_multiply_with_the_data(machine):
    small, large = (
        tiled(schedule_of(ops.conv2d, (1, 64, rows, 1000), (64, 64, 3, 3), machine=machine))[0]
        for rows in (502, 5002)
    )
    assert len(large.corners) == len(small.corners) < 20 < small.count(small.tile)


@every_machine
def test_windows_are_not_copied_for_few_filters_or_for_one_tap(machine):
    depthwise = schedule_of(ops.conv2d, (3, 32, 57, 57), (32, 1, 3, 3), groups=32, machine=machine)
    assert not steps_of(depthwise, ProductSchedule)
    assert depthwise.kernels[0].constants.unrolled.items() >= {"r": 3, "s": 3}.items()
    pointwise = schedule_of(ops.conv2d, (3, 32, 57, 57), (64, 32, 1, 1), machine=machine)
    (product,) = steps_of(pointwise, ProductSchedule)
    assert "x" in [each.array for each in product.tiles[0][0].buffers]


@every_machine
def test_a_scatter_of_long_rows_is_shared_by_destination(machine):
    ids = np.zeros(8191, int)
    schedule = schedule_of(ops.segment_sum, (8191, 128), ids, num_segments=5000, machine=machine)
    assert schedule.kernels[-1].partition.pays and schedule.kernels[-1].totals["out"].copies == 1
