"""Each check of the Paddle-style harnesses fails on a planted fault, and passes without it."""

import unittest

import numpy as np
import pytest

from oarlock import paddle
from oarlock.conformance.harness import get_test_cover_info as coverage, op_test, op_test_ipu, op_test_xpu
from oarlock.conformance.harness._differences import FiniteDifferences
from oarlock.paddle._opset import schema
from oarlock.paddle.autograd import PyLayer

from .test_harnesses import X, _record_here, described, outcome  # noqa: F401

SMALL = X[:3, :4]


@pytest.fixture
def plant(monkeypatch):
    """Gives a legacy operator another gradient, on every device and on the reference alike."""

    def planted(kind, forward, slope):
        class Faulty(PyLayer):
            @staticmethod
            def forward(context, x):
                context.x = x.detach()
                return forward(x)

            @staticmethod
            def backward(context, g):
                return g * slope(context.x)

        monkeypatch.setitem(schema.LEGACY, kind, schema.LEGACY[kind]._replace(function=Faulty.apply))

    return planted


def tanh_slope(x):
    return 1 - x.tanh() * x.tanh()


def gradient(kind, inputs, base=op_test.OpTest, names=("X",), attrs=None, **options):
    def check(test):
        test.check_grad(list(names), "Out", **options)

    inputs = inputs if isinstance(inputs, dict) else {"X": inputs}
    return described(base, check, kind, inputs, {"Out": 0}, **(attrs or {}))


def output(kind, x, wanted, base=op_test.OpTest, attrs=None, **options):
    outputs = wanted if isinstance(wanted, dict) else {"Out": wanted}
    return described(base, lambda t: t.check_output(**options), kind, {"X": x}, outputs, **(attrs or {}))


def unrun(kind, inputs, outputs):
    test = op_test.OpTest()
    test.op_type, test.inputs, test.outputs = kind, inputs, outputs
    return test


@pytest.mark.parametrize("base", [op_test.OpTest, op_test_xpu.XPUOpTest])
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize(("slope", "wanted"), [(tanh_slope, "passed"), (lambda x: 7 * x.tanh(), "failed")])
def test_a_wrong_gradient_rule_fails(plant, base, dtype, slope, wanted):
    plant("tanh", paddle.tanh, slope)
    assert gradient("tanh", SMALL.astype(dtype), base) == wanted


def test_one_wrong_element_of_a_large_gradient_fails(plant):
    marked = X.copy()
    marked[31, 7] = 1.25
    plant("tanh", paddle.tanh, lambda x: tanh_slope(x) * (1 + 0.05 * (x == 1.25).astype(x.dtype)))
    assert (gradient("tanh", X), gradient("tanh", marked)) == ("passed", "failed")


def test_a_gradient_is_held_to_the_error_that_the_test_allows(plant):
    plant("tanh", paddle.tanh, lambda x: 1.03 * tanh_slope(x))
    assert (gradient("tanh", X), gradient("tanh", X, max_relative_error=0.05)) == ("failed", "passed")
    plant("tanh", paddle.tanh, lambda x: 1.0001 * tanh_slope(x))
    assert (gradient("tanh", SMALL), gradient("tanh", SMALL, max_relative_error=1e-5)) == ("passed", "failed")


def test_the_step_is_the_one_that_the_test_gives(plant):
    plant("floor", paddle.floor, paddle.ones_like)
    assert (gradient("floor", SMALL), gradient("floor", SMALL, numeric_grad_delta=1)) == ("failed", "passed")


def test_a_gradient_that_is_nan_on_both_sides_fails(plant):
    plant("tanh", paddle.tanh, lambda x: x * np.nan)
    assert gradient("tanh", SMALL) == "failed"


def test_a_complex_gradient_must_be_the_conjugate(plant):
    z = SMALL + 1j * SMALL[::-1]
    assert gradient("square", z) == "passed"
    plant("square", paddle.square, lambda z: 2 * z)
    assert gradient("square", z) == "failed"


@pytest.mark.parametrize(
    ("kind", "x", "attrs"),
    [
        ("relu", np.float32([0, 1e-4, -1e-4, 1]), {}),
        ("abs", (X - 0.5).round(1).astype("float16"), {}),
        ("reduce_max", np.float32([[1, 1, 0], [2, 2.001, 0]]), {"dim": [1]}),
        ("log", np.float32([1e-3, 1e-6, 1e12]), {}),
        ("cast", SMALL, {"out_dtype": paddle.float16}),
        ("log", np.float32([-1, 2]), {}),
        ("sqrt", np.float32([-1, 0, 2]), {}),
        ("softmax", np.float32([[0, 1, -np.inf]]), {}),
    ],
    ids=[
        "kink",
        "many-kinks-in-halves",
        "ties",
        "near-a-pole",
        "rounding",
        "partly-nan",
        "on-an-edge",
        "infinite",
    ],
)
def test_a_right_gradient_passes_where_differences_are_delicate(kind, x, attrs):
    assert gradient(kind, x, attrs=attrs) == "passed"


def test_a_gradient_at_a_kink_must_lie_between_the_slopes(plant):
    plant("abs", paddle.abs, lambda x: x.sign() + 2 * (x == 0).astype(x.dtype))
    assert gradient("abs", np.float32([-1, 0, 1])) == "failed"


def test_a_large_input_takes_few_evaluations():
    x, calls = np.random.default_rng(0).normal(size=200_000), []
    differences = FiniteDifferences(lambda x: calls.append(0) or np.sin(x), x, np.ones_like(x))
    slopes = np.cos(x)
    assert differences.mismatch(slopes, 0.005, 0.005, 0.003) is None and len(calls) < 20
    slopes[123_456] += 0.05
    assert differences.mismatch(slopes, 0.005, 0.005, 0.003).position == 123_456 and len(calls) < 100


def test_the_outputs_given_gradients_are_used(plant):
    plant("tanh", paddle.tanh, lambda x: tanh_slope(x) + (x > 0).astype(x.dtype))
    x = np.float32([-1, 1])
    assert gradient("tanh", x, user_defined_grad_outputs=[np.float32([1, 0])]) == "passed"
    assert gradient("tanh", x, user_defined_grad_outputs=[np.float32([0, 1])]) == "failed"
    assert gradient("square", SMALL, user_defined_grad_outputs=[SMALL[0]]) == "failed"


def test_only_the_inputs_in_no_grad_set_go_without_a_gradient(monkeypatch):
    stopped, spelling = set(), schema.LEGACY["elementwise_mul"]

    def product(x, y):
        if not x.stop_gradient:
            stopped.add(y.stop_gradient)
        return x * y

    monkeypatch.setitem(schema.LEGACY, "elementwise_mul", spelling._replace(function=product))
    for frozen in None, {"Y"}:
        stopped.clear()
        assert gradient("elementwise_mul", {"X": X[0, :2], "Y": X[1, :2]}, no_grad_set=frozen) == "passed"
        assert stopped == {frozen is not None}


def test_a_check_that_would_compare_nothing_is_no_pass():
    assert gradient("tanh", {"X": SMALL, "Bias": SMALL}, names=["Bias"]) == "skipped"
    assert gradient("arg_max", SMALL) == gradient("log", -SMALL) == "skipped"
    assert output("tanh", SMALL, SMALL, no_check_set=["Out"]) == "skipped"
    with pytest.raises(unittest.SkipTest, match="Other"):
        unrun("tanh", {"X": SMALL}, {"Out": SMALL, "Other": SMALL}).check_grad(["X"], "Other")


def test_arguments_that_cannot_be_honoured_are_refused():
    test = unrun("tanh", {"X": SMALL}, {"Out": np.tanh(SMALL)})
    with pytest.raises(TypeError, match="atoll"):
        test.check_output(atoll=1e-9)
    for message, options in {
        "no_grad_set": {"no_grad_set": {"X"}},
        "numeric_grad_delta": {"numeric_grad_delta": 0},
        "user_defined_grads": {"user_defined_grads": []},
        "user_defined_grad_outputs": {"user_defined_grad_outputs": [SMALL, SMALL]},
    }.items():
        with pytest.raises(ValueError, match=message):
            test.check_grad(["X"], "Out", **options)


@pytest.mark.parametrize("base", [op_test.OpTest, op_test_xpu.XPUOpTest])
def test_an_output_must_have_the_dtype_and_shape_that_are_expected(base):
    assert output("relu", SMALL, SMALL, base) == "passed"
    assert output("relu", SMALL, SMALL.astype("float64"), base) == "failed"
    assert output("arg_max", SMALL, SMALL.argmax(0).astype("int32"), base) == "failed"
    assert output("mean", SMALL, SMALL.mean().reshape(1), base) == "failed"


def test_float32_stands_for_bfloat16_unless_the_test_asks_for_float32(monkeypatch):
    x = np.float32([0.5, 3])
    bits, to_float = op_test.convert_float_to_uint16(x), {"out_dtype": paddle.float32}
    assert output("relu", bits, x) == output("cast", bits, x, attrs=to_float) == "passed"
    lazy = schema.LEGACY["cast"]._replace(function=lambda x, dtype: x)
    monkeypatch.setitem(schema.LEGACY, "cast", lazy)
    assert output("cast", bits, x, attrs=to_float) == "failed"


@pytest.mark.parametrize("base", [op_test.OpTest, op_test_xpu.XPUOpTest])
def test_an_output_is_held_to_the_tolerance_that_the_test_gives(base):
    x = np.float16([0.5, 0.25])
    near = x + np.float16(2**-11)
    assert output("relu", x, near, base) == output("relu", x, x + 0.5, base, atol=1) == "passed"
    assert output("relu", x, near, base, atol=1e-6, rtol=0) == output("relu", x, x + 0.05, base) == "failed"


def test_integers_are_equal_unless_the_test_gives_a_tolerance():
    x = np.array([3, 2**60])
    assert output("assign", x, x + np.array([0, 1])) == output("assign", x[:1], x[:1] + 1) == "failed"
    assert output("assign", x[:1], x[:1] + 1, atol=1) == "passed"


@pytest.mark.parametrize(("count", "wanted"), [(2, "failed"), (3, "passed"), (4, "failed")])
def test_a_list_of_outputs_must_have_the_length_that_is_expected(count, wanted):
    assert output("unbind", SMALL, [(f"y{n}", X[n, :4]) for n in range(count)]) == wanted


def test_a_skip_on_the_cpu_does_not_hide_a_wrong_device(faulty):
    class Both(op_test.OpTest):
        def _get_places(self):
            return [paddle.CPUPlace(), paddle.CustomPlace("faulty", 0)]

    assert output("sin", SMALL, {"Out": np.sin(SMALL), "Other": SMALL}, Both) == "failed"


def test_the_record_holds_only_what_a_case_that_passed_has_run(tmp_path):
    def case(dtype, afterwards):
        class Holder(coverage.XPUOpTestWrapper):
            op_name = "relu"

            class Case(op_test_xpu.XPUOpTest):
                def test(self):
                    self.op_type, self.inputs, self.outputs = "relu", {"X": SMALL}, {"Out": SMALL}
                    self.check_output()
                    assert afterwards

        coverage.create_test_class(made := {}, Holder, dtype)
        return outcome(made[f"Case_{dtype}"])

    assert case("float32", False) == "failed" and not (tmp_path / "xpu_op_test").exists()
    assert case("float16", True) == "passed" and (tmp_path / "xpu_op_test").read_text() == "relu_float32\n"


@pytest.mark.parametrize(
    ("cpu", "ipu", "wanted"),
    [
        (np.array([7]), np.int32([7]), "passed"),
        (np.array([7]), np.float32([7]), "failed"),
        (np.array([2**30]), np.int32([2**30 + 1]), "failed"),
        (np.float32([np.nan]), np.float32([np.nan]), "failed"),
        (SMALL, SMALL[None], "passed"),
        (np.ones((2, 3)), np.ones((3, 2)), "failed"),
        ([], [], "skipped"),
    ],
)
def test_the_ipu_harness_rejects_what_only_looks_equal(cpu, ipu, wanted):
    class Case(op_test_ipu.IPUOpTest):
        def test(self):
            self.check(output_dict=dict(zip(self.ExecutionMode, (cpu, ipu))))

    assert outcome(Case) == wanted


BARE_CARD = """
from oarlock.plugin import Kernels
from oarlock_abacus import Abacus
class Bare(Abacus):
    kernels = Kernels()
"""
ON_THE_CARD = """
    import unittest, numpy as np, paddle
    from op_test import OpTest
    class Described(OpTest):
        def test(self):
            x = np.ones(3, "float32")
            self.op_type, self.inputs, self.outputs = "tanh", {"X": x}, {"Out": np.tanh(x)}
            self.check_output()
    class Fixture(unittest.TestCase):
        @classmethod
        def setUpClass(cls):
            cls.found = paddle.to_tensor([0.0]).cos().item()
        def test(self):
            assert self.found == 1
    class Plain(unittest.TestCase):
        def test_kernel(self):
            assert paddle.to_tensor([0.0]).exp().item() == 1
        def test_no_kernel(self):
            assert paddle.to_tensor([0.0]).shape == [1]
"""
SKIPS = """
    import unittest
    class Case(unittest.TestCase):
        def test(self):
            self.skipTest("no card")
"""


def test_a_card_without_kernels_does_not_pass(abacus, install, oarlock_command):
    install({"bare": "bare_card:Bare"}, bare_card=BARE_CARD)
    done = oarlock_command("test", "--device", "bare", "test_a.py", files={"test_a.py": ON_THE_CARD})
    assert done.returncode == 1 and "1 passed, 3 fell back to the CPU" in done.stderr
    assert "the CPU ran tanh in float32" in done.stderr and "OK" not in done.stderr


def test_a_file_that_skips_or_quits_has_not_passed(oarlock_command):
    done = oarlock_command("test", "test_a.py", files={"test_a.py": SKIPS})
    assert done.returncode == 0 and "only skipped: test_a.py" in done.stderr
    done = oarlock_command("test", ".", files={"test_b.py": "import os; os._exit(0)"})
    assert done.returncode == 1 and "0 of 2 files passed" in done.stderr


OWN_COVERAGE = """
    def record_op_test(op, dtype):
        with open("xpu_op_test", "a") as file:
            print(f"{op}_{dtype}", file=file)
    def announce(op):
        record_op_test(op, "float32")
"""
ONE_RIGHT_ONE_WRONG = """
    import numpy as np, get_test_cover_info
    from op_test_xpu import XPUOpTest
    class Relu(XPUOpTest):
        get_test_cover_info.announce(op_type := "relu")
        inputs, outputs = {"X": np.ones(2, "float32")}, {"Out": np.ones(2, "float32")}
        def test(self):
            self.check_output()
    class Exp(Relu):
        get_test_cover_info.announce(op_type := "exp")
"""


def test_a_suites_own_coverage_module_records_only_passes(oarlock_command, tmp_path):
    files = {"get_test_cover_info.py": OWN_COVERAGE, "test_a.py": ONE_RIGHT_ONE_WRONG}
    assert oarlock_command("test", "test_a.py", files=files).returncode == 1
    assert (tmp_path / "xpu_op_test").read_text() == "relu_float32\n"
