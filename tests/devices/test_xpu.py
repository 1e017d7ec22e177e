"""The XPU simulator's tables, fallback and matmul modes."""

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.conformance.harness import get_test_cover_info as coverage
from oarlock.devices.xpu.device import Xpu
from oarlock.devices.xpu.table import published
from oarlock.ops import legacy
from oarlock.paddle.base import _xpu_rows, core
from oarlock.runtime.tensor import state

VarType = core.VarDesc.VarType


def card(generation):
    made = Xpu(0, generation)
    made.name = "xpu"
    return state.on(made)


def test_the_published_tables_are_whole():
    assert [(len(x), sum(map(len, x.values()))) for x in map(published, (1, 2, 3))] == [
        (148, 259), (363, 901), (387, 1314),
    ]  # fmt: skip


def test_the_two_enums_of_dtypes_stay_apart():
    assert len({*VarType, core.DataType.FLOAT32, core.DataType.INT16}) == len(VarType) + 2
    assert (int(VarType.FP32), core.DataType.INT16.value) == (5, 5) and core.DataType.BOOL is paddle.bool
    assert paddle.ones([1]).astype(VarType.BF16).dtype is paddle.bfloat16


@pytest.mark.parametrize("version", core.XPUVersion)
def test_the_reported_table_is_the_part_of_the_published_one_that_runs(version):
    paddle.seed(3)
    reported, listed = core.get_xpu_device_op_list(version), published(version + 1)
    assert paddle.get_rng_state() == [(3, 0)]
    for row, kinds in reported.items():
        assert kinds and {paddle.ones([], kind).dtype.name for kind in kinds} <= set(listed[row])
    assert {"matmul_v2", "conv2d_grad", "softmax", "reshape2", "adam"} <= reported.keys()
    assert "c_allreduce_sum" not in reported and core.get_xpu_device_op_support_types("none", version) == []
    assert (VarType.FP16 in reported["relu"]) == (version >= core.XPUVersion.XPU2)


@pytest.mark.parametrize(("generation", "least"), [(1, 169), (2, 676), (3, 992)])
def test_no_reported_pair_is_lost(generation, least):
    assert len(coverage.make_xpu_op_list(core.XPUVersion(generation - 1))) >= least


def test_every_trial_call_runs_on_the_cpu(monkeypatch):
    """Or a mistake in one would silently drop its row."""
    monkeypatch.setattr(_xpu_rows, "UnsupportedError", KeyError)
    kinds, rows = (paddle.float32, paddle.int64), [row.name for row in legacy.table() if row.sample]
    assert [row for row in rows if not any(_xpu_rows._runs(row, x) for x in kinds)] == []


@pytest.mark.parametrize(("generation", "falls"), [(1, ["float16", "bfloat16"]), (2, ["bfloat16"]), (3, [])])
@pytest.mark.filterwarnings("ignore:xpu has no")
def test_a_dtype_outside_the_row_falls_back_whole(generation, falls):
    for dtype in "float32", "float16", "bfloat16":
        elements = np.zeros(4, getattr(paddle, dtype).numpy)
        with card(generation), oarlock.observe() as seen:
            assert paddle.nn.functional.softmax(paddle.to_tensor(elements)).tolist() == [0.25] * 4
        assert seen.fallbacks == ({("xpu", "softmax", dtype): 1} if dtype in falls else {})


def test_the_environment_chooses_the_generation_and_the_black_list(oarlock_command):
    script = """
        import oarlock, paddle
        with oarlock.observe() as seen:
            x = paddle.ones([2, 2])
            (paddle.nn.functional.relu(x) @ x - x).numpy()
        place, core = paddle.XPUPlace(1), paddle.base.core
        print(core.get_xpu_device_version(1).name, core.is_float16_supported(place),
              core.is_bfloat16_supported(place))
        print(*sorted(op for _, op, _ in seen.fallbacks))
    """
    variables = {"OARLOCK_XPU_VERSION": "2", "XPU_BLACK_LIST": "relu, matmul_v2"}
    result = oarlock_command("run", "--device", "xpu", "a.py", files={"a.py": script}, **variables)
    assert result.stdout == "XPU2 True False\nmatmul relu\n"
    refused = oarlock_command("run", "--device", "xpu", "a.py", OARLOCK_XPU_VERSION="4")
    assert refused.returncode == 2 and "OARLOCK_XPU_VERSION" in refused.stderr


X, Y = (
    np.random.default_rng(n).uniform(-1, 1, shape).astype("float32")
    for n, shape in enumerate([(64, 256), (256, 64)])
)


@pytest.mark.parametrize(
    ("generation", "variables", "least", "most"),
    [
        (3, [], 1e-3, 1e-2),
        (2, [], 1e-4, 1e-3),
        (2, ["TF32", "INT16"], 1e-3, 1e-2),
        (3, ["INT16", "INT32"], 1e-4, 1e-3),
        (3, ["FLOAT", "INT16"], 0, 3e-5),
        (1, ["LOCAL_INT16"], 0, 3e-5),
    ],
)
def test_a_product_has_the_error_of_the_mode_at_its_call(monkeypatch, generation, variables, least, most):
    with card(generation), monkeypatch.context() as during:
        for name in variables:
            during.setenv(f"XPU_PADDLE_FC_{name}", "0")
        x = paddle.to_tensor(X, stop_gradient=False)
        product = paddle.nn.functional.linear(x, paddle.to_tensor(Y))
        product.backward(product_gradient := paddle.to_tensor(X[:, :64]))
    assert least <= np.abs(product.numpy() - X.astype("float64") @ Y).max() < most
    assert least / 3 <= np.abs(x.grad.numpy() - product_gradient.numpy().astype("float64") @ Y.T).max() < most


def test_the_modes_round_exactly_as_described():
    def product(generation, row):
        with card(generation):
            return (paddle.to_tensor([row]) @ paddle.eye(len(row))).tolist()[0]

    assert product(3, [1 + 2**-10, 1 + 2**-11, 1 + 3 * 2**-11]) == [1 + 2**-10, 1, 1 + 2**-9]
    assert product(2, [32767.0, 0.5, 1.5, 2.4]) == [32767, 0, 2, 2]
    assert product(2, [0.0, 0.0]) == [0, 0]


def test_an_integer_names_a_stream_of_the_current_kind_of_card():
    with paddle.device.device_guard("xpu:0"):
        assert paddle.device.current_stream(1).device == paddle.XPUPlace(1)
