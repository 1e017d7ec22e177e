"""XLA's own collectives, between ranks on its host platform."""

import os
from pathlib import Path

import pytest

pytest.importorskip("jax")


def test_two_ranks_keep_their_data_on_the_cards(on_ranks):
    checks = """values gradients training changing_sizes a_program another_device disagreement
    a_card_that_fails opposite_orders"""
    on_ranks(2, "xla_collectives", *checks.split(), OARLOCK_DEVICE="xla")


def test_groups_of_three_ranks_share_one_link_and_outlive_its_host(on_ranks):
    on_ranks(3, "xla_collectives", "groups", "the_first_rank_ends", OARLOCK_DEVICE="xla")


@pytest.mark.slow
@pytest.mark.skipif(os.environ.get("OARLOCK_TEST_STRESS") != "full", reason="it compiles for a minute")
@pytest.mark.parametrize("count", [2, 3])
def test_every_dtype_and_kind_gives_what_mpi_does(count, on_ranks):
    on_ranks(count, "xla_collectives", "every_dtype_and_kind", OARLOCK_DEVICE="xla")


def test_cards_without_a_link_use_mpi_and_a_linked_job_keeps_its_status(job):
    program = Path(__file__).with_name("programs") / "unlinked_cards.py"
    done = job("-n", 2, program, check=False, OARLOCK_DEVICE="cpu")
    assert done.returncode == 3, done.stderr
    assert "rank 0 has failed with status 3, but rank 1 needs it in all_reduce" in done.stderr
