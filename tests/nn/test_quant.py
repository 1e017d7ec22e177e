"""`paddle.nn.quant`. Its codes are compared with Paddle's in `tests/parity/`."""

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle.nn import quant

_rng = np.random.default_rng(0)
WEIGHT, X, BIAS = (_rng.normal(size=shape).astype("float32") for shape in ((192, 32), (2, 3, 192), 32))
KINDS = [("weight_only_int8", -1), ("weight_only_int8", 128), ("weight_only_int4", 64), ("llm.int8", -1)]


def quantized(algo="weight_only_int8", group=-1, arch=None):
    return quant.weight_quantize(paddle.to_tensor(WEIGHT), algo, arch, group)


@pytest.mark.parametrize(("algo", "group"), KINDS)
def test_each_weight_comes_back_within_half_a_step(algo, group):
    codes, scale = quantized(algo, group)
    back = quant.weight_dequantize(codes, scale, algo, "float32", group).numpy()
    step = scale.numpy() if group < 0 else scale.numpy().repeat(group, 0)[: len(WEIGHT)]
    assert (abs(back - WEIGHT) <= step * 0.5001).all()
    assert quant.weight_dequantize(codes, scale, algo, group_size=group).dtype == paddle.float16


@pytest.mark.parametrize("arch", [None, 70])
@pytest.mark.parametrize(("algo", "group"), KINDS[:3])
def test_a_product_and_its_gradients(algo, group, arch):
    matrix = quant.weight_dequantize(*quantized(algo, group), algo, "float32", group).numpy()
    x, bias = (paddle.to_tensor(array, stop_gradient=False) for array in (X, BIAS))
    codes, scale = quantized(algo, group, arch)
    y = quant.weight_only_linear(x, codes, bias, scale, algo[-4:], arch, group)
    y.sum().backward()
    np.testing.assert_allclose(y.numpy(), X @ matrix + BIAS, atol=1e-4)
    np.testing.assert_allclose(x.grad.numpy(), np.broadcast_to(matrix.sum(1), X.shape), atol=1e-4)
    assert bias.grad.tolist() == [6] * 32


def test_an_outlier_does_not_coarsen_the_rest_of_its_row():
    (codes, scale), x = quantized("llm.int8"), X.copy()
    x[..., 5] = 300
    exact = x @ (codes.numpy().T * scale.numpy())
    kept, rounded = (
        abs(quant.llm_int8_linear(paddle.to_tensor(x), codes, None, scale, limit).numpy() - exact).max()
        for limit in (6.0, 1000.0)
    )
    assert 0 < kept < 0.5 < 10 < rounded


def test_channels_are_scaled_in_the_dtype_of_x():
    y = quant.apply_per_channel_scale(paddle.ones([2, 3], "float16"), paddle.to_tensor([1.0, 2.0, 0.5]))
    assert (y.dtype, y.tolist()) == (paddle.float16, [[1, 2, 0.5]] * 2)


def test_a_saved_model_keeps_its_codes(tmp_path):
    class Narrow(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            for name, tensor in zip(("codes", "scale"), quantized("weight_only_int4", 64)):
                self.register_buffer(name, tensor)

        def forward(self, x):
            return quant.weight_only_linear(x, self.codes, None, self.scale, "int4", group_size=64)

    layer, x = Narrow(), paddle.to_tensor(X)
    paddle.jit.save(layer, str(tmp_path / "model"), [paddle.static.InputSpec([None, None, 192])])
    np.testing.assert_allclose(
        paddle.jit.load(str(tmp_path / "model"))(x).numpy(), layer(x).numpy(), atol=1e-4
    )
    assert (tmp_path / "model.pdiparams").stat().st_size < WEIGHT.size


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x, codes, scale: quantized("w4a8"), NotImplementedError, "w4a8"),
        (lambda x, codes, scale: quantized("llm.int8", 64), ValueError, "group_size"),
        (lambda x, codes, scale: quant.weight_quantize(paddle.ones([96, 16])), ValueError, "multiple of 64"),
        (lambda x, codes, scale: quant.weight_only_linear(x, codes), ValueError, "weight_scale"),
        (
            lambda x, codes, scale: quant.weight_only_linear(x, codes, None, scale, "int4"),
            ValueError,
            "scales",
        ),
        (lambda x, codes, scale: quant.weight_only_linear(x, codes * 1.0, None, scale), ValueError, "int8"),
    ],
)
def test_what_does_not_fit_is_refused(call, error, words):
    with pytest.raises(error, match=words):
        call(paddle.to_tensor(X), *quantized())
