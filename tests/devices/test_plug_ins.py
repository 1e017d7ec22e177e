"""Finding plug-ins, the two bases that they build on, and falling back."""

import gc
import re
import warnings
from pathlib import Path

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.plugin import Kernels

ROOT = Path(__file__).parents[2]
BROKEN = {
    "raises": ("raise OSError('no [bold]driver')", "OSError: no [bold]driver"),
    "exits": ("raise SystemExit(3)", "SystemExit"),
    "crashes": ("import os; os.abort()", "ended its process"),
    "wrong": ("Card = 3", "not a subclass of Device"),
}


def test_broken_plug_ins_are_reported_and_harm_nothing_else(install, abacus, oarlock_command):
    entries = {name: f"{name}:Card" for name in BROKEN} | {"cpu": "crashes:Card"}
    install(entries, **{name: text for name, (text, _) in BROKEN.items()})
    listed = oarlock_command("devices")
    rows = [line.split(maxsplit=2) for line in listed.stdout.splitlines()]
    for name, (_, problem) in (BROKEN | {"cpu": ("", "is ignored")}).items():
        assert any(row[:2] == [name, "broken"] and problem in row[2] for row in rows)
    assert {("cpu", "ready"), ("abacus", "simulator"), ("ipu", "simulator")} <= {tuple(x[:2]) for x in rows}
    script = {"a.py": "import paddle; print(paddle.ones([1], device='cuda:1').place)"}
    assert oarlock_command("run", "--device", "abacus", "a.py", files=script).stdout == "Place(abacus:1)\n"
    assert oarlock_command("run", "--device", "crashes", "a.py").returncode == 2


def test_a_plug_in_that_fails_to_start_is_not_listed_as_available(install):
    install({"raises": "raises:Card"}, raises=BROKEN["raises"][0])
    assert "raises" not in paddle.device.get_all_custom_device_type()
    with pytest.raises(ValueError, match="'raises' failed to start: OSError"):
        paddle.CustomPlace("raises", 0)


def test_a_kernel_for_no_operator_or_dtype_is_refused():
    with pytest.raises(ValueError, match="no operator named 'sofmax'"):
        Kernels().add("sofmax", ["float32"])
    with pytest.raises(ValueError, match="no dtype named 'fp32'"):
        Kernels().add("softmax_grad", ["fp32"])


def test_the_whole_graph_device_of_the_manual_runs_a_graph_at_a_time(install):
    text = (ROOT / "docs" / "writing-a-device.md").read_text()
    install(
        {"adder": "adder:Adder"}, adder=re.search(r"```python\n(import[^`]*class Adder[^`]*)```", text)[1]
    )
    x = paddle.to_tensor([1.0, 2.0], place="adder")
    with oarlock.observe() as seen:
        assert ((x + x) * 3 + x.square()).tolist() == [7, 16]
    assert len(seen.compilations) == 1 and not seen.fallbacks


def test_a_fallback_is_counted_each_time_and_warned_of_once(abacus):
    x = paddle.to_tensor([3.0, 1.0, 2.0], place="abacus")
    with oarlock.observe() as seen, warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        for _ in range(3):
            totals = (x * 2).copysign(-x) + 1
            assert (totals.tolist(), totals.place) == ([-5, -1, -3], x.place)
    assert seen.fallbacks == {("abacus", "copysign", "float32"): 3} and "3  copysign in float32" in str(seen)
    assert [(str(x.message), x.filename) for x in said] == [
        ("abacus has no copysign for float32, so the CPU runs it", __file__)
    ]


def test_with_the_flag_off_a_fallback_is_an_error_at_its_call(abacus, no_fallback):
    x = paddle.ones([2], device="abacus") * 2
    with pytest.raises(RuntimeError, match=r"copysign for float32 is not registered.*api_kernel_fallback"):
        x.copysign(x)
    assert x.tolist() == [2, 2]
    paddle.set_flags({"FLAGS_enable_api_kernel_fallback": 1})
    with pytest.warns(RuntimeWarning):
        assert x.copysign(-x).tolist() == [-2, -2]


@pytest.mark.parametrize("device", ["abacus", "xla", "ipu"])
def test_a_bad_index_names_its_line(abacus, device):
    taken = paddle.gather(paddle.ones([2], device=device), paddle.to_tensor([5]))
    with pytest.raises(IndexError, match=rf"index 5 is out of range.*{Path(__file__).name}"):
        taken.numpy()


def test_memory_goes_back_to_the_card(abacus):
    gc.collect()
    before = paddle.device.memory_allocated("abacus:0")
    x = (paddle.to_tensor(np.ones(1000, "float32"), place="abacus:0") * 2).exp()
    assert 4000 <= paddle.device.memory_allocated("abacus:0") - before < 4100
    del x
    assert paddle.device.memory_allocated("abacus:0") - before < 100


@pytest.mark.slow
@pytest.mark.parametrize("device", ["abacus", "xla", "xpu"])
def test_the_digits_example_trains_without_falling_back(abacus, oarlock_command, device):
    script = ROOT / "examples" / "digits.py"
    printed = oarlock_command("run", "--device", device, script, FLAGS_enable_api_kernel_fallback="0").stdout
    assert float(re.search(r"accuracy: ([\d.]+)%", printed)[1]) > 97.5


def test_the_example_is_short():
    lengths = [len(x.read_text().splitlines()) for x in (ROOT / "examples" / "plugin").glob("*/*.py")]
    assert max(lengths) < 150 and sum(lengths) < 500
