"""The checker, on sound devices and on one with planted faults."""

import contextlib
import json
import math
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from oarlock import devices, paddle, testing
from oarlock.conformance import checking, oracle, shrinking
from oarlock.conformance.experiments import Experiment
from oarlock.conformance.gaps import Gap, read_gaps
from oarlock.conformance.isolation import Identity
from oarlock.conformance.operands import tensor
from oarlock.conformance.records import Record, case
from oarlock.conformance.samples import RECORDS
from oarlock.conformance.trials import trial_on
from oarlock.conformance.variations import samples_of
from oarlock.devices.cpu.direct import routines, table
from oarlock.graph import OPS, Primitive, TensorType, build, dtypes
from oarlock.runtime.execute import calls


def cells_of(device, *chosen, timeout=60):
    report = checking.check_device(device, chosen, timeout=timeout)
    return {(cell.operator, cell.dtype): cell for cell in report.cells}


@pytest.mark.slow
def test_every_planted_fault_is_found_blamed_shrunk_and_reproduced(faulty):
    planted = faulty.PLANTED
    quick = [(name.removesuffix("_grad"), dtype) for name, (dtype, _) in planted.items() if name != "round"]
    cells = cells_of("faulty", *quick) | cells_of("faulty", ("round", "float32"), timeout=3)
    found = {
        name: (cells[name, dtype].status, cells[name, dtype].blame) for name, (dtype, _) in planted.items()
    }
    assert len(planted) >= 20 and found == {name: (status, name) for name, (_, status) in planted.items()}
    assert (cells["tanh", "float32"].status, cells["softmax", "float32"].status) == ("native", "native")
    for name, word in {
        "floor": "dtype", "ceil": "shape", "trunc": "overwritten", "erf": "Segmentation",
        "round": "no answer", "gather": "not refused", "log1p": "2 of 65538",
    }.items():  # fmt: skip
        assert word in cells[name, "float32"].problem
    assert "(1, 1)" in cells["sin", "float32"].reproduction
    for name, (dtype, status) in planted.items():
        if status == "wrong":
            lines = cells[name, dtype].reproduction
            assert len(lines) < 1500
            with pytest.raises(AssertionError, match="is wrong"):
                exec(lines, {})
    assert subprocess.run([sys.executable, "-c", cells["erf", "float32"].reproduction]).returncode < 0


def test_a_composite_blames_its_part_and_a_bad_copy_blames_the_upload(faulty):
    cells = cells_of("faulty", ("gelu", "float32"), ("gelu", "float64")) | cells_of(
        "careless", ("neg", "int32")
    )
    assert {key: (cell.status, cell.blame) for key, cell in cells.items() if "grad" not in key[0]} == {
        ("gelu", "float32"): ("crashed", "erf"),
        ("gelu", "float64"): ("decomposed", ""),
        ("neg", "int32"): ("wrong", "upload"),
    }


@pytest.mark.parametrize(
    ("device", "operator", "dtype", "status", "precision"),
    [
        ("cpu", "softmax", "float32", "native", ""),
        ("cpu", "argsort", "float32", "fallback", ""),
        ("xla", "relu", "int8", "decomposed", ""),
        ("xpu", "matmul", "float32", "native", "float16"),
        ("xpu", "matmul", "float64", "fallback", ""),
        ("ipu", "add", "float64", "unsupported", ""),
    ],
)
def test_a_cell_says_how_it_ran(device, operator, dtype, status, precision):
    cell = cells_of(device, (operator, dtype))[operator, dtype]
    assert (cell.status, cell.precision, cell.trials > 0) == (
        status,
        precision,
        status in ("native", "decomposed"),
    )


def test_the_oracle_does_not_round_between_steps():
    graph = build(lambda x: (x + 1e8) - 1e8, [TensorType(dtypes.float32, ())])
    np.testing.assert_array_equal(
        oracle.exact_results(graph, [np.float32(1)[...]])[0], np.float32(1), strict=True
    )


# Their sizes are fixed by their attributes or their elements.
FIXED = {"constant", "if", "while", "nonzero"}


@pytest.mark.parametrize("name", sorted(set(checking.OPERATORS) - FIXED))
def test_every_operator_has_large_samples_and_ones_around_vector_edges(name):
    record = RECORDS[name]
    samples = list(samples_of(record, record.main_dtype))
    values = [x for sample in samples for x in (*sample.trial.graph.inputs, *sample.trial.graph.outputs)]
    assert max(math.prod(x.shape) for x in values) > 2**16
    assert sum(sample.kind == "edge" for sample in samples) >= 3


@pytest.mark.parametrize(
    "shapes", [[(7, 19), (19, 37)], [(7, 7), (7, 7)], [(40, 7), (7, 7)], [(7, 7, 7), (7, 7)]], ids=str
)
def test_a_large_sample_is_just_large_however_many_of_its_sizes_are_equal(shapes):
    product = case(*(tensor(*shape) for shape in shapes), transpose_x=False, transpose_y=False)
    record = Record(RECORDS["matmul"].op, (product,), None, (), (dtypes.float32,), True, 1)
    (graph,) = [x.trial.graph for x in samples_of(record, dtypes.float32) if x.kind == "large"]
    assert 2**16 < max(math.prod(x.shape) for x in (*graph.inputs, *graph.outputs)) < 2**17


@pytest.mark.parametrize("error", [IndexError, ValueError, ZeroDivisionError])
def test_shrinking_keeps_to_calls_that_the_reference_takes(error):
    def reference(x):
        if x.size < 5:
            raise error
        return x

    trial = trial_on(Primitive("picky", lambda x: x, reference), [np.ones(40, "float32")], {})
    assert shrinking.shrunk(Experiment("picky", trial), lambda _: True).trial.arrays[0].shape == (5,)


def test_gaps_are_read_as_people_save_them(tmp_path):
    path = tmp_path / "gaps.txt"
    path.write_bytes("\ufeff# ours\r\n\r\nSin  float32, int*  # à venir\r\nconv*\r\n".encode())
    assert read_gaps(path, checking.ROWS) == [
        Gap("sin", ("float32", "int*"), "à venir"),
        Gap("conv*", ("*",), "a known gap"),
    ]
    path.write_text("sin\nsin fp32")
    with pytest.raises(ValueError, match="line 2: no dtype matches 'fp32'"):
        read_gaps(path, checking.ROWS)


def test_the_command_writes_every_form_and_keeps_messages_as_text(faulty, oarlock_command, tmp_path):
    options = "--ops sign,sin neg argmin --dtypes float32 --html a.html --json a.json --junit a.xml --gaps g"
    gaps = {"g": "min  # <i>soon</i>\nminimum\nneg  # mended"}
    result = oarlock_command("check", "--device", "faulty", *options.split(), files=gaps)
    assert result.returncode == 1 and "\x1b" not in result.stdout
    assert "sin is to blame" in result.stdout and "Unexpected pass: neg in float32" in result.stdout
    report = json.loads((tmp_path / "a.json").read_text())
    statuses = {cell["operator"]: cell["status"] for cell in report["cells"]}
    assert [statuses[x] for x in ("argmin", "neg", "sign", "sin")] == ["exempt", "native", "crashed", "wrong"]
    suite = ElementTree.parse(tmp_path / "a.xml").find("testsuite")
    for attribute, tag, status in ("failures", "failure", "wrong"), ("errors", "error", "crashed"):
        assert int(suite.get(attribute)) == len(suite.findall(f"*/{tag}")) == report["counts"][status]
    page = (tmp_path / "a.html").read_text()
    assert page.count("<script>") == 1 and "&lt;script&gt;alert" in page and "&lt;b&gt;planted" in page
    assert "<i>" not in page and "http" not in page


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("--device moon", 2, "moon"),
        ("--ops sofmax", 2, "sofmax"),
        ("--ops exp --dtypes bool", 2, "none of those"),
        ("--shape x=1", 2, "needs --model"),
        ("--model absent.json", 1, "absent.json"),
        ("--model absent.json --inputs empty.npz", 1, "empty.npz is not a .npz file"),
        ("--device reference --ops neg", 0, ""),
    ],
)
def test_the_exit_status(oarlock_command, arguments, status, cause):
    result = oarlock_command("check", *arguments.split(), files={"empty.npz": ""})
    assert result.returncode == status and cause in result.stderr and "Traceback" not in result.stderr


def test_a_vendor_imports_the_suite(faulty, tmp_path):
    (tmp_path / "gaps").write_text("floor float32")
    (tmp_path / "test_card.py").write_text(
        "from oarlock.testing import suite\n"
        "test_card = suite('faulty', gaps='gaps', ops=['erf', 'floor'], dtypes=['float*'])"
    )
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "1 failed, 2 passed, 2 skipped, 1 xfailed" in result.stdout and "erf is to blame" in result.stdout


def test_a_call_that_would_fall_back_does_not_pass(abacus):
    with pytest.raises(AssertionError, match="does not take"):
        testing.compare("abacus", "erf", [np.ones(2, "float16")])
    with pytest.raises(AssertionError, match="does not take"):
        testing.verify("abacus", "erf", "float16")
    testing.verify("abacus", "erf", "float64")


def test_an_unknown_name_is_refused(abacus):
    with pytest.raises(ValueError, match="no operator named 'sofmax'"):
        testing.compare("abacus", "sofmax", [])
    with pytest.raises(ValueError, match="no operator matches 'sofmax'"):
        testing.verify("abacus", "sofmax", "float32")
    with pytest.raises(ValueError, match="no dtype named 'fp32'"):
        testing.operand([1], [1], "fp32")


@pytest.mark.parametrize(
    ("device", "last", "status", "printed"),
    [
        ("abacus", paddle.sin, 0, "Would fall back to the CPU: lgamma (1)\n3 of 4 operators"),
        ("faulty", paddle.sin, 1, "The first to fail is sin (number"),
        ("faulty", lambda x: x.long() ^ 1, 1, "crashed: its process ended"),
    ],
)
def test_a_model_is_checked_operator_by_operator(
    faulty, oarlock_command, tmp_path, device, last, status, printed
):
    spec = paddle.static.InputSpec([None, 5], name="x")
    paddle.jit.save(paddle.jit.to_static(lambda x: last(x.exp().lgamma()), [spec]), tmp_path / "m")
    result = oarlock_command("check", "--model", "m.json", "--device", device, "--shape", "x=3,5")
    assert result.returncode == status and printed in result.stdout, result.stdout + result.stderr


@contextlib.contextmanager
def forgotten_routines():
    def forget():
        calls.known.clear()
        calls._forms.clear()
        routines.routine_maker.cache_clear()

    forget()
    try:
        yield
    finally:
        forget()


def test_a_fault_in_one_tier_of_the_cpu_is_named_and_reproduced(monkeypatch):
    class InProcess:
        def identity(self):
            return Identity("cpu:0", "", False, True)

        def call(self, function, *arguments):
            return function(devices.find("cpu"), *arguments)

    wrong = table.Kernel(lambda x: np.ceil(x) + 1, pointwise=True)
    monkeypatch.setitem(table._kernels, OPS["ceil"], [wrong])
    with forgotten_routines():
        cell = checking.check_pair(InProcess(), "ceil", "float64")[0]
        assert (cell.failure, cell.blame) == ("wrong in the direct tier", "ceil")
        with pytest.raises(AssertionError, match="is wrong in the direct tier"):
            exec(cell.reproduction, {})
        exec(cell.reproduction.replace("tier='direct'", "tier='compiled'"), {})
