"""Predictors that multiply in bfloat16 because they are asked to, or in int8 because the model says so."""

import warnings

import ml_dtypes
import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.devices.cpu.device import Cpu
from oarlock.devices.cpu.ir import target
from oarlock.devices.reference import Interpreter
from oarlock.graph import TensorType, build
from oarlock.graph.dtypes import float32, int8
from oarlock.ops.attention import flash_attention
from oarlock.paddle import inference, nn
from oarlock.paddle.inference import _notices
from oarlock.paddle.static import InputSpec
from oarlock.passes.bfloat16_products import with_bfloat16_products

from .legacy_models import Case, op

F = nn.functional
rng = np.random.default_rng(0)


def predicted(config, x):
    with oarlock.observe() as seen:
        results = [y.numpy() for y in inference.create_predictor(config).run([paddle.to_tensor(x)])]
    return results, "\n".join(compilation.kernels for compilation in seen.compilations)


def exactly(function, *arrays, **options):
    return function(*(paddle.to_tensor(np.float64(x)) for x in arrays), **options).numpy()


def rounded(x):
    return np.float32(x).astype(ml_dtypes.bfloat16).astype("float32")


@pytest.fixture
def in_bfloat16(monkeypatch, tmp_path):
    """Without the instructions, the same graph runs on float32 ones."""
    monkeypatch.setattr(Cpu, "gains_from", lambda self, half: True)

    def config_for(layer, shape, names=()):
        paddle.jit.save(layer, tmp_path / "model", [InputSpec(shape)])
        config = inference.Config(tmp_path)
        config.enable_mkldnn_bfloat16()
        config.set_bfloat16_op(names)
        assert config.mkldnn_bfloat16_enabled()
        return config

    return config_for


def test_only_the_operands_of_a_product_are_rounded(in_bfloat16, each_tier):
    paddle.seed(0)
    layer, x = nn.Conv2D(10, 24, 3, stride=2), rng.standard_normal((2, 10, 9, 12), "float32")
    (found,), _ = predicted(in_bfloat16(layer, [None, 10, None, None]), x)
    wanted = exactly(F.conv2d, rounded(x), rounded(layer.weight.numpy()), layer.bias.numpy(), stride=2)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, wanted, atol=1e-5)


class Pyramid(nn.Layer):
    def __init__(self):
        super().__init__()
        self.stem, self.depthwise = nn.Conv2D(3, 16, 3, padding=1), nn.Conv2D(16, 16, 3, padding=1, groups=16)
        self.pointwise, self.head = nn.Conv2D(16, 16, 1), nn.Conv2D(32, 20, 1)

    def forward(self, x):
        fine = F.hardswish(self.stem(x))
        coarse = F.relu(self.pointwise(self.depthwise(F.max_pool2d(fine, 2))))
        scores = self.head(paddle.concat([fine, F.interpolate(coarse, scale_factor=2)], 1))
        return F.interpolate(scores, scale_factor=2, mode="bilinear")


def test_images_stay_narrow_between_convolutions_and_results_keep_their_digits(in_bfloat16, always_compile):
    paddle.seed(0)
    layer, x = Pyramid(), rng.standard_normal((2, 3, 12, 16), "float32")
    (found,), kernels = predicted(in_bfloat16(layer, [None, 3, None, None]), x)
    wanted = layer(paddle.to_tensor(x)).numpy()
    assert 1e-4 < np.linalg.norm(found - wanted) / np.linalg.norm(wanted) < 1e-2
    assert (rounded(found) != found).mean() > 0.9
    if target.select().multiplies_pairs:
        assert kernels.count(", vdpbf16ps)") == 2
        stem_to_head = kernels[kernels.index("= product(") : kernels.rindex("= product(")]
        images = [
            line for line in stem_to_head.splitlines() if " = load(" in line and "d" in line.split("[")[1]
        ]
        assert images and all("bfloat16" in line for line in images)


class Integral(nn.Layer):
    """Like a detector's boxes, which are expected values over a few bins."""

    def __init__(self):
        super().__init__()
        self.wide, self.narrow = nn.Linear(32, 32), nn.Linear(32, 4)

    def forward(self, x):
        return self.wide(x), self.narrow(x)


@pytest.mark.parametrize("names", [(), {"matmul_v2"}, {"conv2d"}])
def test_small_products_and_those_not_named_stay_in_float32(in_bfloat16, names):
    paddle.seed(0)
    layer, x = Integral(), rng.standard_normal((5, 32), "float32")
    found, _ = predicted(in_bfloat16(layer, [None, 32], names), x)
    errors = [abs(y - wanted.numpy()).max() for y, wanted in zip(found, layer(paddle.to_tensor(x)))]
    assert (errors[0] > 1e-4) == ("conv2d" not in names) and errors[1] < 1e-5


def test_products_in_a_loop_are_rounded_too(in_bfloat16):
    class Repeated(nn.Linear):
        def forward(self, x):
            while x.abs().max() > 1:
                x = x @ self.weight
            return x

    layer, x = Repeated(16, 16), np.full((2, 16), 5.003, "float32")
    layer.weight.set_value(np.eye(16, dtype="float32") / 2)
    (found,), _ = predicted(in_bfloat16(layer, [None, 16]), x)
    np.testing.assert_array_equal(found, np.full((2, 16), 5 / 8))


def test_attention_takes_narrow_operands():
    def attend(x):
        return flash_attention.results(x, x, x, *[None] * 6, scale=0.25, causal=True, blind_zeros=False)[0]

    graph, x = (
        build(attend, [TensorType(float32, (1, 2, 9, 16))]),
        rng.standard_normal((1, 2, 9, 16), "float32"),
    )
    narrow = with_bfloat16_products(graph)
    assert [node.operands[0].dtype.name for node in narrow.nodes if node.op is flash_attention] == [
        "bfloat16"
    ]
    np.testing.assert_allclose(Interpreter(narrow)(x)[0], Interpreter(graph)(x)[0], atol=5e-2)


def test_without_the_instructions_a_model_stays_in_float32_and_says_so_once(monkeypatch, tmp_path):
    monkeypatch.setattr(target.Target, "multiplies_pairs", False)
    monkeypatch.setattr(_notices, "_told", set())
    layer, x = nn.Linear(32, 32), rng.standard_normal((5, 32), "float32")
    paddle.jit.save(layer, tmp_path / "model", [InputSpec([None, 32])])
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        for config in inference.Config(tmp_path), inference.Config(tmp_path):
            config.enable_onednn_bfloat16()
    (warning,) = told
    assert "stays in float32" in str(warning.message) and warning.filename == __file__
    assert not config.onednn_bfloat16_enabled()
    np.testing.assert_allclose(predicted(config, x)[0][0], layer(paddle.to_tensor(x)).numpy(), atol=1e-5)


SLIDING = {"strides": [1, 1], "paddings": [1, 1], "dilations": [1, 1], "groups": 1}
# Each one's attributes, slots and operands' shapes, the axis of its weights' scales, and its function.
PRODUCTS = {
    "conv2d": (
        SLIDING,
        "Input Filter Output",
        (2, 34, 14, 15),
        (40, 34, 3, 3),
        0,
        lambda x, w: F.conv2d(x, w, padding=1),
    ),
    "conv2d_transpose": (
        SLIDING,
        "Input Filter Output",
        (2, 9, 4, 5),
        (9, 6, 3, 3),
        1,
        lambda x, w: F.conv2d_transpose(x, w, padding=1),
    ),
    "matmul_v2": ({"trans_y": True}, "X Y Out", (2, 9, 70), (20, 70), 0, lambda x, w: x @ w.T),
    "mul": ({}, "X Y Out", (11, 5, 6), (30, 7), 1, lambda x, w: x.flatten(1) @ w),
}


def quantisers(form, codes, scales, axis):
    """The weights as they are stored, and the operations that make `a` from `x`, and `b` from those."""
    if form.startswith("linear"):
        given = {"ZeroPoint": "zero"}
        return codes.astype(form.split()[-1]), [
            op("quantize_linear", {"Y": "q"}, {"quant_axis": -1}, X="x", Scale="s", **given),
            op("dequantize_linear", {"Y": "a"}, {"quant_axis": -1}, X="q", Scale="s", **given),
            op("dequantize_linear", {"Y": "b"}, {"quant_axis": axis}, X="w", Scale="ws", **given),
        ]
    return np.float32(codes * scales / 127), [
        op(
            "fake_quantize_dequantize_moving_average_abs_max",
            {"Out": "a", "OutScale": "o"},
            {"is_test": True},
            X="x",
            InScale="s",
        ),
        op(
            "fake_channel_wise_quantize_dequantize_abs_max",
            {"Out": "b", "OutScale": "p"},
            {"quant_axis": axis},
            X="w",
        ),
    ]


@pytest.mark.parametrize("form", ["linear in int8", "linear in float32", "fake"])
@pytest.mark.parametrize("kind", PRODUCTS)
def test_a_quantised_product_sums_whole_numbers(kind, form, each_tier, tmp_path):
    attrs, slots, shape, weight_shape, axis, function = PRODUCTS[kind]
    x = np.float32(rng.integers(-300, 300, shape) / 2)  # with halves, and some beyond the range
    codes = rng.integers(-127, 128, weight_shape)
    np.moveaxis(codes, axis, -1)[(0,) * (codes.ndim - 1)] = 127
    scales = np.expand_dims(
        rng.uniform(0.1, 2, weight_shape[axis]), [n for n in range(codes.ndim) if n != axis]
    )
    weight, operations = quantisers(form, codes, scales, axis)
    first, second, result = slots.split()
    operations.append(op(kind, {result: "y"}, attrs, **{first: "a", second: "b"}))
    away = (np.sign(x) * np.floor(abs(x) + 0.5)).clip(-127, 127)
    wanted = exactly(function, away if form == "fake" else np.rint(x).clip(-128, 127), codes * scales / 127)
    stored = {"w": weight, "s": np.float32([127])} | (
        {} if form == "fake" else {"ws": np.float32(scales.ravel()), "zero": np.int32([0])}
    )
    Case(operations, [({"x": x}, {"y": np.float32(wanted)})], stored, {}, False).write(tmp_path / "model")
    (found,), kernels = predicted(inference.Config(tmp_path), x)
    np.testing.assert_allclose(found, wanted, rtol=5e-7, atol=1e-9)  # which floats miss where they cancel
    if kernels and (dot := target.select().dot(int8)):
        assert f", {dot})" in kernels


@pytest.mark.parametrize("weight", [0.5, 200])
def test_weights_that_are_not_bytes_stay_as_they_are(weight, tmp_path, always_compile):
    x, stored = (
        np.ones((9, 16), "float32"),
        {"s": np.float32([127]), "ws": np.float32([127]), "zero": np.int32([0])},
    )
    stored["w"], operations = quantisers("linear in float32", np.full((16, 16), weight), None, -1)
    operations.append(op("matmul_v2", "y", X="a", Y="b"))
    Case(operations, [({"x": x}, {"y": x})], stored, {}, False).write(tmp_path / "model")
    np.testing.assert_array_equal(predicted(inference.Config(tmp_path), x)[0][0], x * 16 * weight)
