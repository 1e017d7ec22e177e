import importlib
from pathlib import Path

import pytest


def test_each_stage_trains_as_one_process(on_ranks):
    training = "llama optimizers unused_parameters gradients_that_come_late master_weights overflow"
    on_ranks(2, "sharding_stages", *training.split(), "first_values", "checkpoints", "errors")


def test_stages_combine_with_other_layouts(on_ranks):
    on_ranks(4, "sharding_stages", "with_other_layouts", "meshes")


def test_ranks_hold_and_send_what_the_theory_says(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    layouts = importlib.import_module("benchmarks.layouts")
    found = layouts.measure(2, ["stage1", "stage2", "stage3"], width=256, blocks=5, steps=2)
    for stage, figures in found.items():
        wanted = layouts.theory(stage, 2)
        assert {name: figures[name] for name in wanted} == pytest.approx(wanted, abs=0.02)
        # All the gathered weights, or all the whole gradients, would add 1.
        holds_all = figures["passes"] - figures["weights"] - figures["state"] >= 1
        assert holds_all == (stage == "stage1")
    assert found["stage3"]["building"] < 1
