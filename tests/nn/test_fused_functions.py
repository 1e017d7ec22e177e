"""The fused functions that Paddle runs only on a GPU, against their formulas."""

import numpy as np
import pytest
import scipy.special

from oarlock import paddle
from oarlock.paddle.incubate.nn import functional as fused
from oarlock.paddle.incubate.tensor import manipulation

rope = fused.fused_rotary_position_embedding


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).uniform(-2, 2, shape)


def check(function, formula, *arrays):
    """The result, and the gradient of each operand against a central difference of the formula."""
    tensors = [paddle.to_tensor(array, stop_gradient=False) for array in arrays]
    result = function(*tensors)
    np.testing.assert_allclose(result.numpy(), formula(*arrays), atol=1e-9)
    weights = numbers(*result.shape, seed=98)
    (result * paddle.to_tensor(weights)).sum().backward()
    for position, tensor in enumerate(tensors):
        step = numbers(*tensor.shape, seed=99) * 1e-6
        ahead, behind = (
            [a + sign * step if n == position else a for n, a in enumerate(arrays)] for sign in (1, -1)
        )
        slope = ((formula(*ahead) - formula(*behind)) * weights).sum() / 2
        np.testing.assert_allclose((tensor.grad.numpy() * step).sum(), slope, rtol=1e-5)


def turned(x, positions, adjacent, base=10000.0):
    """Each pair as a complex number, times `exp(i * angle)`."""
    half = x.shape[-1] // 2
    real, imaginary = (slice(0, None, 2), slice(1, None, 2)) if adjacent else (slice(half), slice(half, None))
    angles = positions[..., None, None] * base ** (-np.arange(half) / half)
    pairs, y = (x[..., real] + 1j * x[..., imaginary]) * np.exp(1j * angles), np.empty_like(x)
    y[..., real], y[..., imaginary] = pairs.real, pairs.imag
    return y


def tables(rows, width, adjacent):
    angles = np.arange(rows)[:, None] * 10000.0 ** (-np.arange(0, width, 2) / width)
    angles = np.repeat(angles, 2, 1) if adjacent else np.tile(angles, 2)
    return {"sin": paddle.to_tensor(np.sin(angles)), "cos": paddle.to_tensor(np.cos(angles))}


@pytest.mark.parametrize("adjacent", [True, False])
@pytest.mark.parametrize("given", ["nothing", "tables", "ids", "tables and ids"])
@pytest.mark.parametrize("time_major", [False, True])
def test_rotary_embedding_turns_each_pair(adjacent, given, time_major):
    positions, options = np.arange(3)[None], {"use_neox_rotary_style": adjacent, "time_major": time_major}
    if "ids" in given:
        positions = np.array([[4, 0, 2], [1, 1, 6]])
        options["position_ids"] = paddle.to_tensor(positions)
    if given == "tables":
        options |= tables(3, 8, adjacent)
    elif "tables" in given:
        options |= {name: table[None, :, None] for name, table in tables(7, 8, adjacent).items()}
    positions = positions.T if time_major else positions
    q, k = (numbers(*((3, 2) if time_major else (2, 3)), heads, 8, seed=heads) for heads in (4, 2))
    check(
        lambda q, k: paddle.concat(rope(q, k, **options)[:2], 2),
        lambda q, k: turned(np.concatenate([q, k], 2), positions, adjacent),
        q,
        k,
    )


def test_rotary_embedding_takes_a_base_and_keeps_none_and_the_dtype():
    v = paddle.to_tensor(numbers(1, 300, 1, 8)).astype("bfloat16")
    q, k, found = rope(v, None, v, rotary_emb_base=50)
    assert k is None and q.dtype == found.dtype == paddle.bfloat16
    wanted = turned(v.astype("float64").numpy(), np.arange(300)[None], True, 50)
    np.testing.assert_allclose(found.astype("float64").numpy(), wanted, rtol=2**-8, atol=1e-4)


def test_rotary_embedding_refuses_what_does_not_fit():
    q = paddle.ones([1, 3, 2, 8], "float64")
    for options, problem in [
        (tables(4, 8, True), "do not fit"),
        (tables(3, 4, True), "do not fit"),
        ({"sin": tables(3, 8, True)["sin"]}, "both sin and cos"),
        ({"position_ids": paddle.zeros([1, 2], "int64")}, "position_ids"),
    ]:
        with pytest.raises(ValueError, match=problem):
            rope(q, **options)
    with pytest.raises(ValueError, match="pairs"):
        rope(q[..., :7])


def inverse_rms(x):
    return 1 / np.sqrt((x * x).mean(-1, keepdims=True) + 0.1)


def test_norms_and_their_gradients():
    x, residual, weight, shift, bias = numbers(2, 3, 4), numbers(2, 3, 4, seed=1), *numbers(3, 4, seed=2)
    check(lambda x, w: fused.fused_rms_norm_ext(x, w, 0.1)[0], lambda x, w: x * inverse_rms(x) * w, x, weight)
    check(
        lambda x, w, s, b, r: fused.fused_rms_norm(x, w, s, 0.1, 2, b, r)[0],
        lambda x, w, s, b, r: (x + b + r) * inverse_rms(x + b + r) * w + s,
        *(x, weight, shift, bias, residual),
    )
    check(
        lambda x, w, s: fused.fused_layer_norm(x, w, s, 0.1, begin_norm_axis=2)[0],
        lambda x, w, s: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 0.1) * w + s,
        *(x, weight, shift),
    )


def test_norms_give_their_statistics():
    x, weight = paddle.to_tensor(numbers(2, 3, 4)).astype("bfloat16"), paddle.ones([4])
    exact = x.astype("float64").numpy()
    y, inverse = fused.fused_rms_norm_ext(x, weight, 0.1)
    assert y.dtype == inverse.dtype == paddle.float32
    np.testing.assert_allclose(inverse.numpy(), inverse_rms(exact)[..., 0], rtol=1e-5)
    y, _, mean, variance = fused.fused_layer_norm(x, weight, None, 0.1, begin_norm_axis=2)
    assert y.dtype == paddle.bfloat16
    np.testing.assert_allclose(
        [mean.numpy(), variance.numpy()], [exact.mean(-1).ravel(), exact.var(-1).ravel()], 1e-5
    )
    with pytest.raises(NotImplementedError, match="quant_scale"):
        fused.fused_rms_norm(x, weight, None, 0.1, 2, quant_scale=0.5)


def test_products():
    x, weight, bias = numbers(2, 3, 4), numbers(4, 5, seed=1), numbers(5, seed=2)
    check(fused.fused_linear, lambda x, w, b: x @ w + b, x, weight, bias)
    check(lambda *xs: fused.fused_linear(*xs, True), lambda x, w, b: x @ w.T + b, x, weight.T, bias)


@pytest.mark.parametrize(
    "name, formula",
    [
        ("relu", lambda z: np.maximum(z, 0)),
        ("gelu", lambda z: z / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (z + 0.044715 * z**3)))),
    ],
)
def test_a_product_with_its_activation(name, formula):
    check(
        lambda *xs: fused.fused_linear_activation(*xs, True, False, name),
        lambda x, w, b: formula(x.T @ w + b),
        *(numbers(4, 3), numbers(4, 5, seed=1), numbers(5, seed=2)),
    )


def test_fused_layers():
    paddle.seed(0)
    layer, x = paddle.incubate.nn.FusedLinear(4, 5, transpose_weight=True), paddle.rand([3, 4])
    layer.bias.set_value(paddle.rand([5]))
    np.testing.assert_allclose(layer(x).numpy(), (x @ layer.weight.T + layer.bias).numpy(), atol=1e-6)
    adding, ones = paddle.incubate.nn.FusedDropoutAdd(0.5), paddle.ones([50])
    assert set(adding(ones, ones * 10).tolist()) == {10, 12}
    assert set(adding.eval()(ones, ones * 10).tolist()) == {11}


def test_causal_softmax():
    check(
        paddle.incubate.softmax_mask_fuse_upper_triangle,
        lambda x: scipy.special.softmax(np.where(np.tri(4), x, -np.inf), -1),
        numbers(2, 3, 4, 4),
    )


def test_load_balancing_loss():
    gates = scipy.special.softmax(numbers(6, 4), -1)
    sent = paddle.to_tensor(np.eye(4, dtype="int64")[[0, 0, 1, 3, 3, 3]])
    counts, tokens = np.array([2, 1, 0, 3]), paddle.to_tensor([1.0, 1, 1, 1, 1, 0])

    def balance(count):
        return lambda gates: 4 * (gates.sum(0) * counts).sum() / count**2

    check(lambda g: fused.cal_aux_loss(g, sent, None, None, 4, False, 2, 1e-6)[0], balance(6), gates)
    check(
        lambda g: fused.cal_aux_loss(g, sent.sum(0), tokens, None, 4, True, 2, 1e-6)[0] * 2, balance(5), gates
    )
    check(lambda g: fused.cal_aux_loss(g, sent, tokens * 0, None, 4, False, 2, 0.5)[0], balance(0.5), gates)

    given = paddle.to_tensor(gates, stop_gradient=False)
    loss, count, share = fused.cal_aux_loss(given, sent, tokens, paddle.ones([10], "bool"), 4, False, 2, 1e-6)
    loss.backward()
    np.testing.assert_allclose(
        [loss.item(), count.item(), *share.tolist()], [2 * balance(10)(gates), 10, *counts / 10]
    )
    np.testing.assert_allclose(given.grad.numpy()[0], 4 * counts / 100)


def test_a_tensor_goes_to_the_host_and_back():
    before, loader = paddle.get_device(), manipulation.create_async_load()
    paddle.set_device("xpu")
    try:
        x = paddle.arange(4.0)
        away, task = manipulation.async_offload(x, loader)
        task.cpu_wait()
        x.zero_()
        back, task = manipulation.async_reload(away, loader)
        assert task.is_completed() and away.place.is_cpu_place() and back.place.is_xpu_place()
        assert back.tolist() == [0, 1, 2, 3]
    finally:
        paddle.set_device(before)


@pytest.mark.parametrize("before", [False, True])
def test_the_fused_encoder_layer_is_the_ordinary_one(before):
    paddle.seed(0)
    kinds = paddle.incubate.nn.FusedTransformerEncoderLayer, paddle.nn.TransformerEncoderLayer
    ours, plain = (kind(8, 2, 16, 0.0, normalize_before=before) for kind in kinds)
    for parameter in plain.parameters():
        parameter.set_value(paddle.randn(parameter.shape))
    attention = plain.self_attn
    projections = attention.q_proj, attention.k_proj, attention.v_proj
    packed = [paddle.stack([x.weight.t() for x in projections]), paddle.stack([x.bias for x in projections])]
    rest = attention.out_proj, plain.norm1, plain.linear1, plain.linear2, plain.norm2
    values = [*packed, *(x for layer in rest for x in layer.parameters())]
    for parameter, value in zip(ours.parameters(), values, strict=True):
        parameter.set_value(value.reshape(parameter.shape))
    x, mask = paddle.randn([2, 3, 8]), paddle.randn([2, 2, 3, 3])
    np.testing.assert_allclose(ours(x, mask).numpy(), plain(x, mask).numpy(), rtol=1e-4, atol=1e-4)
