import pytest


@pytest.mark.parametrize("ranks", [2, 4])
def test_a_pipeline_trains_as_one_process_does(on_ranks, ranks):
    on_ranks(ranks, "pipeline")
