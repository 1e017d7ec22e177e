import pytest


def test_sharded_operators_send_no_more_than_they_must(on_ranks):
    on_ranks(2, "sharding_rules")


@pytest.mark.parametrize("count", [2, 4])
def test_a_planned_llama_has_the_losses_of_one_process(on_ranks, count):
    on_ranks(count, "auto_parallel")
