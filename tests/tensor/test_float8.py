"""The two float8 dtypes, which are cast, moved and stored, and have no arithmetic."""

import copy
import io
import pickle

import numpy as np
import pytest

from oarlock import paddle
from oarlock.graph import dtypes

E4, E5 = paddle.float8_e4m3fn, paddle.float8_e5m2
both = pytest.mark.parametrize("dtype", [E4, E5], ids=str)


def magnitudes(dtype):
    """The finite values from 0 up, by the format's definition. The position of each is its bits."""
    fraction, bias, count = (3, 7, 127) if dtype is E4 else (2, 15, 124)
    exponent, digits = np.divmod(np.arange(count), 1 << fraction)
    return ((exponent > 0) + digits / (1 << fraction)) * 2.0 ** (np.maximum(exponent, 1) - bias)


def bits(x):
    return x.numpy().view(np.uint8).tolist()


@pytest.fixture(params=["never", "always", "reference", "xla"])
def place(request, set_tiers):
    if request.param == "xla":
        pytest.importorskip("jax")
        request.getfixturevalue("no_fallback")
    if request.param in ("reference", "xla"):
        return request.param
    set_tiers(request.param)
    return "cpu"


@both
def test_casts_round_to_even_and_saturate(dtype, place):
    exact = magnitudes(dtype).astype("float32")
    codes, middle = np.arange(len(exact)), (exact[:-1] + exact[1:]) / 2
    beyond = np.array([exact[-1] * 1.04, exact[-1] * 1.08, 1e30, np.inf], "float32")
    given = np.concatenate([exact, np.nextafter(middle, -1), middle, np.nextafter(middle, 1e9), beyond])
    wanted = np.concatenate([codes, codes[:-1], codes[:-1] + codes[:-1] % 2, codes[1:], [codes[-1]] * 4])
    x = paddle.to_tensor(np.concatenate([given, -given, [np.nan]]), "float32", place)
    assert bits(x.astype(dtype))[:-1] == [*wanted, *wanted + 128]
    again = x.astype(dtype).astype("float32").numpy()
    assert again[:-1].tobytes() == np.concatenate([exact[wanted], -exact[wanted]]).tobytes()
    assert np.isnan(again[-1])
    assert bits(paddle.to_tensor(given, dtype)) == wanted.tolist()


@both
def test_every_value_widens_exactly_and_survives_moves(dtype, place):
    special = [np.nan] if dtype is E4 else [np.inf, np.nan, np.nan, np.nan]
    wanted = np.concatenate([magnitudes(dtype), special])
    wanted = np.stack([wanted, -wanted])
    x = paddle.to_tensor(np.arange(256, dtype="uint8").reshape(2, 128), place=place).view(dtype)
    for wide in "float16", "bfloat16", "float64":
        np.testing.assert_array_equal(x.astype(wide).tolist(), wanted)
    moved = paddle.concat([x.T[::-1], paddle.full([1, 2], 1e6, dtype, device=place)]).cast(dtype)
    moved[5] = 3
    expected = np.concatenate([wanted.T[::-1], [[magnitudes(dtype)[-1]] * 2]])
    expected[5] = 3
    np.testing.assert_array_equal(moved.tolist(), expected)


def test_the_gradient_of_a_cast_is_rounded_too(each_tier):
    x = paddle.to_tensor([1.0], stop_gradient=False)
    (x.astype(E4).astype("float32") * 1.3).sum().backward()
    assert x.grad.tolist() == [1.25]


def test_how_it_looks_from_python():
    x = paddle.to_tensor([1, -3, 0.3]).astype("float8_e4m3fn")
    assert (x.numpy().dtype, x.numpy().tolist(), x[2].item()) == (np.int8, [56, -60, 42], 0.3125)
    assert "dtype=float8_e4m3fn" in str(x) and "0.31250000" in str(x)
    assert (x.element_size(), x.is_floating_point(), int(E4), int(E5)) == (1, False, 17, 18)
    limits = [(info.max, info.eps, info.tiny, info.bits) for info in map(paddle.finfo, (E4, E5))]
    assert limits == [(448, 0.125, 2**-6, 8), (57344, 0.25, 2**-14, 8)]
    for twin in copy.deepcopy(x), pickle.loads(pickle.dumps(x)):
        assert (twin.dtype, bits(twin)) == (E4, bits(x))


@pytest.mark.parametrize(
    "work",
    [lambda x: x + x, lambda x: x * 2, lambda x: x @ x, lambda x: x == x, paddle.sum, paddle.exp, paddle.abs,
     lambda x: paddle.ones([2, 2]) * x],
)  # fmt: skip
def test_arithmetic_is_refused(work):
    with pytest.raises(TypeError, match=r"float8.*cast"):
        work(paddle.ones([2, 2], E4))


def test_the_simulators_hold_it_or_refuse_it():
    x = paddle.to_tensor([1.5, -2], E5)
    assert x.to("xpu").cpu().tolist() == [1.5, -2]
    with pytest.raises(RuntimeError, match="the ipu has no float8_e5m2"):
        x.to("ipu")


def test_a_layer_keeps_it_unless_told_a_dtype():
    layer = paddle.nn.Layer()
    layer.register_buffer("codes", paddle.ones([2], E4))
    assert layer.bfloat16().codes.dtype is E4
    assert layer.to(dtype="bfloat16").codes.dtype is paddle.bfloat16


@both
@pytest.mark.parametrize("options", [{}, {"protocol": 2}, {"safetensors": True}], ids=str)
def test_it_is_saved_and_loaded(dtype, options):
    x = paddle.to_tensor(np.arange(256, dtype="uint8")).view(dtype)
    paddle.save({"w": x, "plain": x.view("int8")}, file := io.BytesIO(), **options)
    found = paddle.load(io.BytesIO(file.getvalue()), safetensors="safetensors" in options)
    assert (found["w"].dtype, found["plain"].dtype) == (dtype, dtypes.int8)
    assert bits(found["w"]) == bits(x)


class Quantised(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.register_buffer("codes", paddle.to_tensor([[1.5, 0.3], [-2, 4]], E4))

    def forward(self, x):
        return (x @ self.codes.T.astype("float32")).astype(E5)[:, ::-1].astype("float32")


def test_a_model_file_holds_it(tmp_path):
    paddle.jit.save(Quantised(), str(tmp_path / "a"), input_spec=[paddle.static.InputSpec([None, 2])])
    assert paddle.jit.load(str(tmp_path / "a"))(paddle.to_tensor([[1.0, 3.25]])).tolist() == [[12, 2.5]]


def test_an_onnx_file_refuses_it(tmp_path):
    pytest.importorskip("onnx")
    with pytest.raises(NotImplementedError, match="cannot express these operators: cast"):
        paddle.onnx.export(Quantised(), str(tmp_path / "a"), input_spec=[paddle.static.InputSpec([None, 2])])
    with pytest.raises(NotImplementedError, match="does not write float8_e5m2"):
        spec = paddle.static.InputSpec([2], E5)
        paddle.onnx.export(paddle.nn.Identity(), str(tmp_path / "b"), input_spec=[spec])


@pytest.mark.parametrize("wide", ["float32", "bfloat16"])
@pytest.mark.parametrize("rows", [1, 40])
def test_weights_are_widened_within_a_product(each_tier, wide, rows):
    rng = np.random.default_rng(0)
    weights, x = rng.integers(-4, 5, (64, 80)) / 2, rng.integers(-1, 2, (rows, 64))
    codes = paddle.create_parameter([64, 80], E4, default_initializer=paddle.nn.initializer.Constant(0))
    codes.set_value(paddle.to_tensor(weights, E4))
    with paddle.no_grad():
        assert (paddle.to_tensor(x, wide) @ codes.astype(wide)).tolist() == (x @ weights).tolist()
