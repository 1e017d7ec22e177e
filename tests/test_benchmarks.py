"""The benchmarks' arithmetic and their workers. Nothing here depends on how long anything takes."""

import importlib
import inspect
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import oarlock
from oarlock import paddle

ORACLE = os.environ.get("OARLOCK_TEST_PADDLE")
needs_paddle = pytest.mark.skipif(
    not ORACLE, reason="set OARLOCK_TEST_PADDLE to the real Paddle's interpreter"
)


@pytest.fixture
def load(monkeypatch, forget):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    yield lambda name: importlib.import_module(f"benchmarks.{name}")
    forget("benchmarks")  # other tests run these modules as programs


def test_a_table_is_markdown_with_three_digits(load):
    text = load("markdown").table(["Name", "ms", "MiB"], [["a", 0.012345, 1234.5], ["b", 0]])
    assert text.splitlines() == [
        "| Name | ms | MiB |",
        "|---|--:|--:|",
        "| a | 0.0123 | 1,234 |",
        "| b | 0 |  |",
    ]


def test_programs_are_summed_up_by_geometric_means(load):
    times = {"a": ([6, 1, 1, 0.5, 1.5], [4] * 5), "b": ([1] * 5, [4, 4, 16, 8, 8])}
    *_, first, _, means = load("idioms").table(times).splitlines()
    assert first == "| `a` | 10.0 | 20.0 | 2.00 | 1,000 | 4,000 | 4.00 |"
    assert means == "| Geometric mean |  |  | 4.00 |  |  | 5.66 |"


def test_prompts_and_early_tokens_are_no_stalls(load):
    seconds = [[9, *[1] * 8, 7, 2], [8, *[1] * 9, 3]]
    assert load("decoding").figures(seconds) == [1e3, 3e3, 9, 8e3, 46]


def test_no_two_steps_of_decoding_see_one_length(load):
    requests = list(load("language_model").requests(3, 20))
    lengths = np.concatenate([np.cumsum([ids.size for ids in request]) for request in requests])
    assert len(set(lengths)) == len(lengths) == 60


def test_one_fast_step_is_not_yet_the_steady_speed(load):
    durations = np.array([50, 3, 1, *[3] * 20, 9, *[1.05] * 10, *[1] * 10])
    found = load("startup_worker").summary(durations, warm_from=34)
    assert found == {"first": 50, "first_steps": 105, "until_steady": 123, "slowest": 9, "steady": 1}


@pytest.mark.parametrize(("actual", "status"), [([1, 2.001], 0), ([1, 2.1], 1), ([1, np.nan], 1), ([1], 1)])
def test_results_that_differ_fail_the_run(actual, status, load):
    agreement = load("agreement")
    comparison = agreement.Comparison("peer", agreement.relative_error(actual, [1, 2]), 1e-3)
    assert agreement.exit_status([], {"program": comparison}) == status


def is_warm(load, side):
    paddle.device.synchronize()  # slight calls are recorded if earlier work is pending
    x = paddle.to_tensor(np.ones((side, side), np.float32))
    with oarlock.observe() as seen:
        (x * 3 - x).sin().numpy()
    return load("warming").is_warm(seen)


@pytest.mark.parametrize(("side", "warm"), [(4, True), (301, False)])
def test_direct_work_is_warm_only_if_it_is_too_slight_to_compile(side, warm, load):
    assert is_warm(load, side) == warm


def test_compiled_work_is_warm_from_its_second_run(load, always_compile):
    assert [is_warm(load, 303), is_warm(load, 303)] == [False, True]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_memory_counts_a_helper_process(load):
    helper = "held = b'x' * (200 << 20); print(flush=True); input()"
    command = [
        sys.executable,
        "-c",
        f"import subprocess, sys; subprocess.run([sys.executable, '-c', {helper!r}])",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        found = load("cold").resident_mib(process.pid)
        process.communicate(b"\n")
    assert 200 < found < 300


def test_a_worker_that_fails_shows_why(load):
    cold = load("cold")
    with pytest.raises(cold.WorkerError, match=r"(?s)status 1.*no_such_program"):
        cold.run(sys.executable, "idioms_worker", "oarlock", "no_such_program", 2)


def test_every_program_is_timed(load, as_paddle):
    programs = inspect.getmembers(load("paddle_programs"), inspect.isgeneratorfunction)
    assert [name for name, _ in programs] == sorted(load("idioms").PROGRAMS)


@needs_paddle
@pytest.mark.slow
@pytest.mark.parametrize(
    ("module", "options", "rows"),
    [("idioms", "--programs tree_network --rounds 2", 4), ("startup", "--models mlp", 10)],
)
def test_a_benchmark_agrees_with_paddle(module, options, rows, load, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [module, *options.split(), "--paddle-python", ORACLE])
    assert load(module).main() == 0
    assert sum(line.startswith("|") for line in capsys.readouterr().out.splitlines()) == rows
