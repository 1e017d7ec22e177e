"""Attributes of a `.json` file's operators that Paddle's own functions seldom set."""

import numpy as np
import pytest

from oarlock import paddle
from oarlock.formats.model import Operation
from oarlock.paddle._opset import interpreter


def run(kind, *operands, **attrs):
    values = {str(n): paddle.to_tensor(x) for n, x in enumerate(operands) if x is not None}
    inputs = {n: [str(n)] * (x is not None) for n, x in enumerate(operands)}
    interpreter.run_operation(Operation(kind, inputs, attrs, {0: ["y"]}), values, False, legacy=False)
    return values["y"].numpy()


def test_mish_reads_its_threshold():
    x = np.float32([0.5, 2])
    wanted = x * np.tanh([np.log1p(np.exp(0.5)), 2])
    np.testing.assert_allclose(run("mish", x, **{"lambda": 1.0}), wanted, 1e-6)


@pytest.mark.parametrize("data_format", ["NCHW", "NHWC"])
def test_lp_pooling_may_be_global_but_not_adaptive(data_format):
    x = np.arange(36, dtype="float32").reshape(1, 3, 4, 3)
    attrs = {"kernel_size": [2, 2], "paddings": [1, 1], "norm_type": 2.0, "data_format": data_format}
    wanted = np.sqrt((x**2).sum((2, 3) if data_format == "NCHW" else (1, 2), keepdims=True))
    np.testing.assert_allclose(run("lp_pool2d", x, global_pooling=True, **attrs), wanted, 1e-6)
    with pytest.raises(NotImplementedError, match="adaptive"):
        run("lp_pool2d", x, adaptive=True, **attrs)


def test_resizing_takes_its_size_from_one_and_its_step_from_the_other():
    ramp = np.arange(10, dtype="float32").reshape(1, 1, 10)
    attrs = {"scale": [0.8], "interp_method": "linear", "align_corners": False}
    found = run("linear_interp", ramp, np.int32([4]), None, None, **attrs)
    np.testing.assert_allclose(found.ravel(), [0, 1.25, 2.5, 3.75], 1e-6)


def test_clipping_to_one_number_has_no_slope():
    x = paddle.to_tensor([0.25, 0.5, 0.75], stop_gradient=False)
    x.clip(0.5, 0.5).sum().backward()
    assert x.grad.tolist() == [0, 0, 0]


def test_an_export_keeps_both_the_size_and_the_scale(tmp_path, predict):
    def resized(x):
        size, placing = paddle.full([2], 3, "int32"), ([0.4, 0.4], "bilinear", False, 1)
        return paddle._C_ops.bilinear_interp(x, size, None, None, "NCHW", -1, -1, -1, *placing)

    image = np.tile(np.arange(10, dtype="float32"), (1, 1, 10, 1))
    spec = [paddle.static.InputSpec(image.shape)]
    paddle.jit.save(paddle.jit.to_static(resized, spec), str(tmp_path / "model"))
    np.testing.assert_allclose(predict(tmp_path / "model", image)[0][0, 0], [[0, 2.5, 5]] * 3, 1e-6)
