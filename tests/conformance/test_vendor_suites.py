"""What the suites of hardware vendors need of `oarlock test`."""

import contextlib

import numpy as np
import pytest

from oarlock import paddle
from oarlock.conformance.harness import get_test_cover_info, op_test, op_test_xpu
from oarlock.paddle.static._program import static_mode

CASE = """
    import numpy as np, op_test
    from {package}.op_test import OpTest
    from {package}.utils import static_guard
    assert OpTest is op_test.OpTest and hasattr(static_guard, "own") == {own}
    class Case(OpTest):
        def test(self):
            x = np.array([-1.0, 2.0])
            self.op_type, self.inputs, self.outputs = "abs", {{"X": x}}, {{"Out": np.abs(x)}}
            self.check_output()
"""


@pytest.mark.parametrize(("package", "own"), [("tests", False), ("acme", True)])
def test_the_harness_is_found_inside_a_suites_package(oarlock_command, tmp_path, package, own):
    (tmp_path / "acme").mkdir()
    files = {
        "test_abs.py": CASE.format(package=package, own=own),
        "acme/op_test.py": "raise ImportError('needs the internals of Paddle')",
        "acme/utils.py": "def static_guard(): ...\nstatic_guard.own = True",
    }
    done = oarlock_command("test", "test_abs.py", files=files)
    assert done.returncode == 0 and "1 passed" in done.stderr, done.stderr


def test_a_test_may_compare_two_places_gradients_itself(faulty):
    x = np.linspace(0.1, 1, 12, dtype="float32").reshape(3, 4)
    test = op_test.OpTest()
    test.op_type, test.inputs, test.outputs = "tanh", {"X": x}, {"Out": x}
    places = paddle.CPUPlace(), paddle.CustomPlace("abacus", 0), paddle.CustomPlace("faulty", 0)
    wanted, right, wrong = (test._get_gradient(["X"], place, "Out", set()) for place in places)
    np.testing.assert_allclose(wanted[0], (1 - np.tanh(x) ** 2) / 12, 1e-5)
    test._assert_is_close(wanted, right, ["X"], 0.005, "between places")
    with pytest.raises(AssertionError, match="between places: X"):
        test._assert_is_close(wanted, wrong, ["X"], 0.005, "between places")


def test_places_follow_the_selected_cards(monkeypatch):
    assert paddle.static.xpu_places(1) == [paddle.XPUPlace(1)] and len(paddle.static.xpu_places()) == 2
    monkeypatch.setenv("FLAGS_selected_xpus", "1")
    assert paddle.static.xpu_places() == [paddle.XPUPlace(1)]


def test_an_xpu_test_checks_the_inputs_that_it_does_not_freeze():
    x = np.linspace(0.1, 1, 12, dtype="float32").reshape(3, 4)
    test = op_test_xpu.XPUOpTest()
    test.op_type, test.inputs, test.outputs = "elementwise_mul", {"X": x, "Y": x + 1}, {"Out": x}
    test.check_grad(["X", "Y"], "Out", {"Y"}, user_defined_grads=[(x + 1) / 12])
    with pytest.raises(AssertionError, match="elementwise_mul's X"):
        test.check_grad(["X", "Y"], "Out", {"Y"}, user_defined_grads=[x / 12])


@pytest.mark.parametrize("row", ["unique", "inverse", "fused_attention_grad"])
def test_a_row_that_runs_is_reported_so_that_its_tests_are_made(row):
    assert "float32" in get_test_cover_info.get_xpu_op_support_types(row)


@pytest.mark.parametrize(
    ("declared", "fed", "wanted"),
    [([-1, 4], [4], (1, 4)), ([-1, 1], [6], (6, 1)), ([-1], [3, 1], (3,)), ([2, 3], [6], None),
     ([-1, 2], [4], None), ([-1, -1], [4], None)],
)  # fmt: skip
def test_a_feed_may_lack_or_add_axes_of_size_one(declared, fed, wanted):
    with static_mode(True), paddle.static.program_guard(main := paddle.static.Program()):
        y = paddle.static.data("x", declared, "float32") + 1
        with pytest.raises(ValueError, match="'x' must be") if wanted is None else contextlib.nullcontext():
            assert paddle.static.Executor().run(main, {"x": np.ones(fed, "float32")}, [y])[0].shape == wanted


def test_the_batch_of_sequences_is_their_number():
    test = op_test.OpTest()
    test.op_type, test.attrs = "fill_constant_batch_size_like", {"shape": [-1, 2], "value": 7.0}
    test.inputs = {"Input": (np.ones((6, 1), "float32"), [[1, 2, 3]])}
    test.outputs = {"Out": np.full((3, 2), 7, "float32")}
    test.check_output()
