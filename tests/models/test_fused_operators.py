"""The fused operators and blocks of Paddle's cards, against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import erf, softmax

from oarlock import devices, paddle
from oarlock.conformance.harness import _calls
from oarlock.paddle import static
from oarlock.paddle.incubate.nn import functional as fused
from oarlock.paddle.static._program import static_mode

T = paddle.to_tensor


def drawn(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) for shape in shapes]


def normalized(x, scale, bias):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * scale + bias


@pytest.mark.parametrize("first", [False, True])
def test_feedforward(first):
    x, w1, w2, b1, b2, *norms = arrays = drawn((2, 3, 4), (4, 5), (5, 4), 5, 4, 4, 4, 4, 4)
    hidden = (normalized(x, *norms[:2]) if first else x) @ w1 + b1
    y = x + 0.5 * ((0.75 * hidden * (1 + erf(hidden / 2**0.5)) / 2) @ w2 + b2)
    found = fused.fused_feedforward(
        *map(T, arrays), 0.25, 0.5, "gelu", pre_layer_norm=first, training=False, mode="downscale_in_infer"
    )
    assert_allclose(found.numpy(), y if first else normalized(y, *norms[2:]), 1e-6)
    with pytest.raises(NotImplementedError, match="ring_id"):
        fused.fused_feedforward(*map(T, arrays), ring_id=0)


@pytest.mark.parametrize(("first", "transposed"), [(False, False), (True, True)])
def test_attention_block(first, transposed):
    x, w, out, b, scale, bias, cache, mask = drawn(
        (2, 3, 4), (3, 2, 5, 4), (10, 4), (3, 2, 5), 4, 4, (2, 2, 2, 1, 5), (2, 1, 3, 4)
    )
    q, *kv = np.einsum("ble,thde->tbhld", normalized(x, scale, bias) if first else x, w) + b[:, None, :, None]
    k, v = longer = np.concatenate([cache, kv], 3)
    heads = softmax(q @ k.swapaxes(2, 3) / 5**0.5 + mask, -1) @ v
    y = x + heads.swapaxes(1, 2).reshape(2, 3, 10) @ out
    w, b = (w.reshape(30, 4).T, b.ravel()) if transposed else (w, b)
    found, stored = fused.fused_multi_head_attention(
        T(x), T(w), T(out), first, *map(T, [scale, bias] * 2), qkv_bias=T(b), cache_kv=T(cache),
        attn_mask=T(mask), training=False, num_heads=2, transpose_qkv_wb=transposed,
    )  # fmt: skip
    assert_allclose(found.numpy(), y if first else normalized(y, scale, bias), 1e-6)
    assert_allclose(stored.numpy(), longer, 1e-6)


@pytest.mark.parametrize(("masked", "causal"), [(False, True), (True, False)])
def test_attention_over_padded_sequences(masked, causal):
    q, k, v, mask = drawn((3, 2, 4, 3), (3, 1, 5, 3), (3, 1, 5, 3), (3, 1, 4, 5))
    lengths, wanted = [(2, 3), (4, 5), (1, 0)], np.zeros_like(q)
    for n, (rows, keys) in enumerate(lengths[:2]):
        scores = q[n, :, :rows] @ k[n, 0, :keys].T * 0.3 + masked * mask[n, :, :rows, :keys]
        scores = np.where(np.tri(rows, keys, dtype=bool) | (not causal), scores, -np.inf)
        wanted[n, :, :rows] = softmax(scores, -1) @ v[n, 0, :keys]
    found = fused.variable_length_memory_efficient_attention(
        T(q), T(k), T(v), *T(lengths, "int32").unbind(1), T(mask) if masked else None, 0.3, causal
    )
    assert_allclose(found.numpy(), wanted, 1e-6)


def called(kind, inputs, outputs, **attrs):
    return _calls.TestCall.of(kind, inputs, attrs, outputs).eager(devices.find("cpu"))


@pytest.mark.parametrize("turned", [False, True])
def test_the_gradients_of_a_product(turned):
    g, x, y = drawn((3, 5), (3, 4), (4, 5))
    turn = np.transpose if turned else np.asarray
    wanted = {"DX": turn(g @ y.T), "DY": turn(x.T @ g), "DBias": g.sum(0)}
    inputs = {"DOut": g, "X": turn(x), "Y": turn(y)}
    found = called("fused_gemm_epilogue_grad", inputs, wanted, trans_x=turned, trans_y=turned)
    for name, array in wanted.items():
        assert_allclose(found[name], array, 1e-6)


def test_a_layers_gradients_are_added_in_place():
    x, g, total = (a.astype("float16") for a in drawn((2, 3, 4), (2, 3, 5), (4, 5)))
    kept = T(total, "float32")
    _, bias = paddle._C_ops.fused_linear_param_grad_add(T(x), T(g), kept, None, True, True)
    assert_allclose(kept.numpy(), total + np.einsum("bli,blo->io", x, g, dtype="float32"), 1e-5)
    assert_allclose(bias.numpy(), g.sum((0, 1), "float32"), 1e-5)


def test_tensors_are_packed_at_aligned_places():
    named = [("a", np.ones(3, "float32")), ("b", np.full((1, 2), 2, "float32"))]
    given = "coalesce_tensor", {"Input": named}, {"Output": named, "FusedOutput": 0}
    found = called(*given, copy_data=True, align_size=8)
    assert found["FusedOutput"].tolist() == [1, 1, 1, 0, 2, 2] and found["b"].tolist() == [[2, 2]]
    assert (
        called(*given, set_constant=True, constant=0.5, use_align=False)["FusedOutput"].tolist() == [0.5] * 5
    )


@pytest.mark.parametrize(("element", "wanted"), [(8, [2, 8, 0]), (np.inf, [0, 2, 0])])
def test_a_program_scales_its_loss_by_hand(element, wanted):
    from oarlock.paddle.static.amp import amp_nn

    with static_mode(True), static.program_guard(main := static.Program()):
        x, scale = (static.data(name, [1], "float32") for name in ("x", "scale"))
        good, bad = (paddle.zeros([1], "int32") for _ in range(2))
        _, found = amp_nn.check_finite_and_unscale([x], scale)
        amp_nn.update_loss_scaling([x], found, scale, good, bad, 1, 1, 2.0, 0.5)
        feed = {"x": np.float32([element]), "scale": np.float32([4])}
        assert [y.item() for y in static.Executor("cpu").run(main, feed, [x, scale, good])] == wanted


def test_gradients_are_unscaled_into_the_tensors_that_are_given():
    x, found = T([8.0, np.inf]), T([False])
    paddle._legacy_C_ops.check_finite_and_unscale([x], T([4.0]), [x], found)
    assert x.tolist() == [2, np.inf] and found.tolist() == [True]
