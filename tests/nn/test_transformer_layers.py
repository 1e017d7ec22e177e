import numpy as np
import pytest
from scipy.special import softmax

from oarlock import paddle
from oarlock.paddle import nn
from oarlock.paddle.nn import functional as F


@pytest.fixture(autouse=True)
def seeded():
    paddle.seed(0)


def close(tensor, expected):
    np.testing.assert_allclose(tensor.numpy(), expected, rtol=1e-4, atol=1e-5)


def attention(q, k, v, allowed):
    scores = np.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(q.shape[-1])
    return np.einsum("bhqk,bkhd->bqhd", softmax(np.where(allowed, scores, -np.inf), -1), v)


def test_causal_attention_with_shared_key_heads():
    q, k, v = paddle.randn([2, 3, 4, 5]), paddle.randn([2, 3, 2, 5]), paddle.randn([2, 3, 2, 5])
    expected = attention(q.numpy(), k.numpy().repeat(2, 2), v.numpy().repeat(2, 2), np.tri(3))
    close(F.scaled_dot_product_attention(q, k, v, is_causal=True), expected)


def test_multi_head_attention_with_an_integer_mask():
    layer, x, mask = nn.MultiHeadAttention(6, 2), paddle.randn([2, 3, 6]), np.array([1, 0, 1])
    q, k, v = (part(x).numpy().reshape(2, 3, 2, 3) for part in (layer.q_proj, layer.k_proj, layer.v_proj))
    expected = attention(q, k, v, mask).reshape(2, 3, 6) @ layer.out_proj.weight.numpy()
    close(layer(x, attn_mask=paddle.to_tensor(mask)), expected)


def test_attention_drops_weights_only_in_training():
    layer, x = nn.MultiHeadAttention(4, 2, 0.5, need_weights=True), paddle.randn([1, 6, 4])
    dropped, whole = layer(x)[1].numpy(), layer.eval()(x)[1]
    assert 0 < (dropped == 0).mean() < 1
    close(2 * whole * paddle.to_tensor(dropped != 0).astype("float32"), dropped)


@pytest.mark.parametrize("before", [False, True])
def test_the_place_of_the_norms(before):
    layer = nn.TransformerEncoderLayer(4, 2, 8, activation="gelu", normalize_before=before).eval()
    x = expected = paddle.randn([2, 3, 4])
    feed_forward = nn.Sequential(layer.linear1, nn.GELU(), layer.linear2)
    for part, norm in (layer.self_attn, layer.norm1), (feed_forward, layer.norm2):
        expected = expected + part(norm(expected)) if before else norm(expected + part(expected))
    close(layer(x), expected.numpy())


def test_cached_decoding_agrees_with_masked_decoding():
    model = nn.Transformer(4, 2, 1, 2, 8, normalize_before=True).eval()
    source, target = paddle.randn([2, 5, 4]), paddle.randn([2, 3, 4])
    whole = model(source, target, tgt_mask=model.generate_square_subsequent_mask(3)).numpy()
    memory = model.encoder(source)
    cache = model.decoder.gen_cache(memory)
    for step in range(3):
        y, cache = model.decoder(target[:, step : step + 1], memory, cache=cache)
        close(y[:, 0], whole[:, step])


def test_stacked_layers_start_from_their_own_weights():
    first, second = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8), 2).layers
    assert not np.array_equal(first.linear1.weight.numpy(), second.linear1.weight.numpy())
