"""PaddleFormers, on tiny seeded models, gives what it does on the real Paddle."""

import functools
import importlib.util
import json
import subprocess
import sys

import numpy as np
import pytest

from .harness import HERE, assert_alike, recorded

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not importlib.util.find_spec("paddleformers"), reason='needs the "formers" extra'),
]

COMPARED = [
    "greedy",
    "beams",
    "sampling",
    "saved_and_loaded",
    "training",
    "recomputing",
    "lora",
    "lora_saved_and_loaded",
    "resuming",
]


# For a number of ranks, each run of `layouts.py`, and the run of one process that it must repeat.
LAYOUTS = {
    2: {
        "data": "training",
        "tensor": "training",
        "tensor_and_sequence": "training",
        "tensor_recomputing": "training",
        "tensor_lora": "lora",
        "tensor_bfloat16": "bfloat16",
        "tensor_saved_and_loaded": "saved_and_loaded",
        "tensor_greedy": "greedy",
        "pipeline": "training",
        "pipeline_interleaved": "training",
        "pipeline_untied": "untied",
        "pipeline_bfloat16": "bfloat16",
        "resuming_under_each_layout": "training",
        "stage1": "training",
        "stage2_resumed": "training",
        "stage3": "training",
        "stage3_recomputing_bfloat16": "bfloat16",
        "default_bfloat16_resumed": "bfloat16",
        "auto_tensor": "shuffled",
        "auto_data": "shuffled",
    },
    4: {
        "tensor_and_pipeline": "training",
        "pipeline_and_sharding": "training",
        "tensor_sequence_and_stage1": "training",
        "tensor_and_stage2": "training",
    },
}


def results(folder, command, *runs, program="runs.py"):
    command = [*command, HERE / "formers_kit" / program, "out.json", *runs]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr[-5000:]
    return json.loads((folder / "out.json").read_text())


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    others = "bfloat16", "untied", "shuffled", "resuming_bfloat16", "experts"
    return results(
        tmp_path_factory.mktemp("ours"), [sys.executable, "-m", "oarlock", "run"], *COMPARED, *others
    )


@pytest.fixture(scope="module")
def paddles(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paddles")
    return recorded("formers", lambda python: results(folder, [python], "--paddle", *COMPARED))


@pytest.mark.parametrize("run", COMPARED)
def test_a_run_gives_paddles_results(ours, paddles, run):
    assert_alike(ours[run], paddles[run])


@pytest.fixture(scope="module")
def on_ranks(tmp_path_factory):
    """One job runs all the layouts of its size, since starting takes the longest."""

    @functools.cache
    def run(count):
        command = [sys.executable, "-m", "oarlock", "run", "-n", str(count)]
        return results(tmp_path_factory.mktemp("ranks"), command, *LAYOUTS[count], program="layouts.py")

    return run


@pytest.mark.parametrize(("count", "layout"), [(n, layout) for n in LAYOUTS for layout in LAYOUTS[n]])
def test_a_layout_gives_the_results_of_one_process(ours, on_ranks, count, layout):
    run = LAYOUTS[count][layout]
    found, wanted = np.array(on_ranks(count)[layout]), np.array(ours[run])
    assert found == pytest.approx(wanted, abs=0.05 if run == "bfloat16" else 1e-4)


def test_bfloat16_follows_float32(ours):
    assert ours["bfloat16"] == pytest.approx(ours["training"], abs=0.05)


@pytest.mark.parametrize("run", ["resuming", "resuming_bfloat16"])
def test_a_resumed_run_repeats_the_unbroken_one(ours, run):
    unbroken, resumed = ours[run]
    assert len(resumed) == 2 and resumed == pytest.approx(unbroken, rel=1e-5)


def test_gradients_pass_through_the_experts(ours):
    gradients, differences = zip(*ours["experts"]["slopes"])
    assert min(gradients) > 0.01 and gradients == pytest.approx(differences, rel=0.02)


def test_experts_train_alike_in_bfloat16(ours):
    single, half = ours["experts"]["losses"]
    assert len(half) == 4 and half == pytest.approx(single, abs=0.1)
