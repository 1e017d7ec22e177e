"""The schedules of a pipeline, run by a simulator with no ranks."""

import itertools

import pytest

from oarlock.distributed import schedules
from oarlock.distributed.schedules import Action

SIZES = [
    (stages, chunks, micro_batches)
    for stages, chunks in [(1, 1), *itertools.product([2, 3, 4, 6], [1, 2, 3])]
    for micro_batches in range(1, 3 * stages + 2)
]


def simulated(schedule, stages, chunks, micro_batches):
    """When each action ends, if a forward pass takes 1 and a backward pass 2. None if the stages deadlock."""
    queues = [schedule(stage, stages, chunks, micro_batches)[::-1] for stage in range(stages)]
    ends, free = {}, [0] * stages
    while any(queues):
        before = len(ends)
        for stage, queue in enumerate(queues):
            while queue:
                action = queue[-1]
                needs = [action.following(-1), action._replace(forward=True)]
                needs = [x for x in needs if x != action and x.segment in range(stages * chunks)]
                if not all(x in ends for x in needs):
                    break
                assert action.segment % stages == stage and action not in ends
                start = max([free[stage], *(ends[x] for x in needs)])
                ends[queue.pop()] = free[stage] = start + (1 if action.forward else 2)
        if len(ends) == before:
            return None
    return ends


def most_kept(actions):
    return max(itertools.accumulate(1 if action.forward else -1 for action in actions))


@pytest.mark.parametrize(
    "schedule", [schedules.one_forward_one_backward, schedules.forward_then_backward, schedules.forward_only]
)
def test_every_pass_is_made_once_and_no_stage_waits_for_ever(schedule):
    kinds = [True] if schedule is schedules.forward_only else [True, False]
    for stages, chunks, micro_batches in SIZES:
        wanted = set(itertools.product(kinds, range(stages * chunks), range(micro_batches)))
        assert set(simulated(schedule, stages, chunks, micro_batches)) == wanted


def test_the_simulator_finds_a_deadlock():
    def crossed(stage, *sizes):
        order = [0, 1] if stage == 0 else [1, 0]
        return [Action(forward, stage, n) for n in order for forward in (True, False)]

    assert simulated(crossed, 2, 1, 2) is None


def test_stages_idle_only_while_the_pipeline_fills_and_drains():
    for stages, chunks, micro_batches in SIZES:
        if chunks == 1 or micro_batches >= stages:
            ends = simulated(schedules.one_forward_one_backward, stages, chunks, micro_batches)
            assert max(ends.values()) == 3 * (micro_batches * chunks + stages - 1)


def test_the_activations_that_are_kept_do_not_grow_with_the_batch():
    for stages, chunks, micro_batches in [*SIZES, (4, 1, 100), (4, 2, 100), (4, 2, 103)]:
        wave = stages if micro_batches % stages == 0 else 2 * stages - 1
        for stage in range(stages):
            kept = most_kept(schedules.one_forward_one_backward(stage, stages, chunks, micro_batches))
            assert kept <= stages - stage + (chunks - 1) * wave
    assert most_kept(schedules.forward_then_backward(0, 4, 2, 100)) == 200
