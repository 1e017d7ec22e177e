"""`oarlock test`, and the harnesses that Paddle-style tests are written on."""

import unittest

import numpy as np
import pytest

from oarlock import paddle
from oarlock.conformance.harness import get_test_cover_info as coverage, op_test, op_test_ipu, op_test_xpu
from oarlock.paddle.base import core

X = np.random.default_rng(0).uniform(0.1, 1, (50, 41)).astype("float32")


@pytest.fixture(autouse=True)
def _record_here(tmp_path, monkeypatch):
    monkeypatch.setenv("XPU_OP_LIST_DIR", str(tmp_path))


def outcome(case):
    unittest.defaultTestLoader.loadTestsFromTestCase(case).run(result := unittest.TestResult())
    assert result.testsRun == 1 and not result.errors, result.errors[0][1]
    return "failed" if result.failures else "skipped" if result.skipped else "passed"


def described(base, check, op_type, inputs, outputs, **attrs):
    members = {"op_type": op_type, "inputs": inputs, "outputs": outputs, "attrs": attrs, "test": check}
    return outcome(type("Case", (base,), members))


def test_outputs_are_compared_by_slot_name_and_shape():
    def check(outputs, **options):
        inputs = {"X": [("a", X[0]), ("b", X[1, :3])]}
        return described(op_test.OpTest, lambda t: t.check_output(**options), "meshgrid", inputs, outputs)

    first, second = np.meshgrid(X[0], X[1, :3], indexing="ij")
    assert check({"Out": [("p", first), ("q", second)]}, check_pir=True) == "passed"
    assert check({"Out": [("p", first), ("q", second + 1e-3)]}) == "failed"
    assert check({"Out": [("p", first), ("q", second + 1e-3)]}, no_check_set=["q"]) == "passed"
    assert check({"Out": [("p", first), ("q", second[:1])]}) == "failed"
    assert check({"Out": [("p", first), ("q", second)], "Other": X}) == "skipped"


def test_bfloat16_travels_as_truncated_bits():
    bits = op_test.convert_float_to_uint16([1.5, 1 + 2**-7 - 2**-20])
    assert bits.tolist() == [16320, 16256] and op_test.convert_uint16_to_float(bits).tolist() == [1.5, 1]
    for dtype in int(core.VarDesc.VarType.FP64), int(paddle.float64), paddle.float64:
        case = "cast", {"X": bits}, {"Out": np.array([1.5, 1])}
        assert described(op_test.OpTest, lambda t: t.check_output(), *case, out_dtype=dtype) == "passed"


@pytest.mark.parametrize("op_type", ["tanh", "softmax"])
@pytest.mark.parametrize(("device", "wanted"), [("abacus", "passed"), ("faulty", "failed")])
def test_a_wrong_gradient_fails_even_where_a_mean_would_hide_it(faulty, op_type, device, wanted):
    def check(test):
        test.check_grad_with_place(paddle.CustomPlace(device, 0), ["X"], "Out")

    assert described(op_test.OpTest, check, op_type, {"X": X}, {"Out": X}) == wanted


@pytest.mark.parametrize(("factor", "wanted"), [(2, "passed"), (0, "failed"), (2.1, "failed")])
def test_a_tests_own_gradients_are_those_of_the_mean(factor, wanted):
    def check(test):
        test.check_grad(["X"], "Out", user_defined_grads=[factor * X / X.size])

    assert described(op_test.OpTest, check, "square", {"X": X}, {"Out": X}) == wanted


def report(capsys):
    coverage.get_test_cover_info()
    return int(capsys.readouterr().out.split()[2].partition("/")[0])


def test_a_pair_is_covered_only_by_a_check_that_ran_on_the_card_and_passed(tmp_path, capsys, monkeypatch):
    def classes(dtype, check, offset=0.0, **options):
        class Holder(coverage.XPUOpTestWrapper):
            op_name = "relu"

            class Case(op_test_xpu.XPUOpTest):
                def test(self):
                    x = X.astype(self.in_type)
                    self.op_type, self.inputs, self.outputs = "relu", {"X": x}, {"Out": x + offset}
                    self.check_output() if check == "output" else self.check_grad(["X"], "Out")

        coverage.create_test_class(made := {}, Holder, dtype, **options)
        return made[f"Case_{dtype}"]

    unrun = classes("float32", "output")
    assert outcome(classes("float32", "output", 0.01)) == "failed"
    assert (
        outcome(classes("float32", "grad", test_grad=False))
        == outcome(classes("float64", "grad"))
        == "skipped"
    )
    with pytest.warns(RuntimeWarning, match="CPU runs it"):
        monkeypatch.setattr("oarlock.runtime.execute.fallback._warned", set())
        assert outcome(classes("float64", "output")) == "skipped"
    assert report(capsys) == 0
    assert outcome(unrun) == outcome(classes("float16", "grad")) == "passed"
    assert (tmp_path / "xpu_op_test").read_text() == "relu_float32\nrelu_grad_float16\n" and report(
        capsys
    ) == 2
    monkeypatch.setattr(core, "get_xpu_device_version", lambda _: core.XPUVersion.XPU2)
    assert report(capsys) == 0


@pytest.mark.parametrize(
    ("kind", "entry", "left"),
    [
        ("OP", "abs, relu", []),
        ("TYPE", "float16", ["bfloat16", "float32"]),
        ("OP_TYPE", "relu_float32", ["float16", "bfloat16"]),
        ("DEVICE_OP", "xpu3_relu", []),
        ("DEVICE_OP_TYPE", "xpu2_relu_float32, xpu3_relu_float16", ["bfloat16", "float32"]),
    ],
)
def test_a_white_list_lasts_as_long_as_its_variable(monkeypatch, kind, entry, left):
    with monkeypatch.context() as during:
        during.setenv(f"XPU_TEST_{kind}_WHITE_LIST", entry)
        assert coverage.get_xpu_op_support_types("relu") == left
        assert "float32" in coverage.get_xpu_op_support_types("relu_grad")
    assert len(coverage.get_xpu_op_support_types("relu")) == 3


def test_the_matmul_guard_nests_and_restores():
    def product():
        return (paddle.to_tensor([[32767.0, 0.25]], place="xpu") @ paddle.eye(2)).tolist()[0]

    with pytest.raises(KeyError), coverage.xpu_matmul_quant_type_guard("float"):
        with coverage.xpu_matmul_quant_type_guard("int16"):
            assert product() == [32767, 0]
        assert product() == [32767, 0.25]
        raise KeyError
    assert product() == [32768, 0.25]


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(("offset", "wanted"), [(0, "passed"), (4096, "failed")])
def test_the_ipu_harness_compares_all_three_modes(training, offset, wanted):
    class Case(op_test_ipu.IPUOpTest):
        feed_list, feed_fp32, feed_fp16 = ["x"], {"x": X[:2]}, {"x": X[:2].astype("float16")}

        @op_test_ipu.IPUOpTest.static_graph
        def build(self):
            y = paddle.nn.Linear(41, 3)(paddle.static.data("x", [2, 41])).sigmoid()
            paddle.optimizer.SGD(0.1).minimize(y.mean())
            self.fetch_list = [((y + offset) - offset).name]

        def test(self):
            self.is_training, self.epoch, self.atol = training, 3, 1e-3
            for mode in self.ExecutionMode:
                self.build(), self.run_op_test(mode)
            assert [np.array(x).dtype.itemsize for x in self.output_dict.values()] == [4, 4, 2]
            assert not training or self.output_dict[2][2][0].sum() < self.output_dict[2][0][0].sum()
            self.check(check_shape=True)

    assert outcome(Case) == wanted and paddle.in_dynamic_mode()


SUITE = {
    "test_a.py": """
        import unittest, paddle
        from op_test import get_device_place, is_custom_device
        from utils import dygraph_guard
        paddle.enable_static()
        class Case(unittest.TestCase):
            def test_place(self):
                with dygraph_guard():
                    assert is_custom_device() and paddle.ones([1]).place == get_device_place()
                assert not paddle.in_dynamic_mode()
        if __name__ == "__main__":
            unittest.main()
    """,
    "test_b.py": """
        import unittest, paddle, get_test_cover_info
        class Case(unittest.TestCase):
            def test_alone(self):
                assert paddle.in_dynamic_mode() and get_test_cover_info.OWN
    """,
    "get_test_cover_info.py": "OWN = True",
    "op_test.py": "import paddle.base.op",
    "empty.py": "",
}


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("--device abacus .", 0),
        (".", 1),
        (". -k alone", 0),
        (". -k nothing", 1),
        ("empty.py", 1),
        ("no.py", 2),
    ],
)
def test_the_command_runs_each_file_apart(abacus, oarlock_command, arguments, status):
    assert oarlock_command("test", *arguments.split(), files=SUITE).returncode == status
