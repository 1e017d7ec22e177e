"""What XLA is given for a card: read from the lowered program, and run where there is one."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from oarlock import paddle, settings
from oarlock.devices import disk_cache
from oarlock.devices.xla import attention, client, compiling, cudnn, modes
from oarlock.paddle.nn import functional as F
from oarlock.runtime.tensor import state

rng = np.random.default_rng(0)
pytestmark = pytest.mark.usefixtures("card", "always_compile")  # the latter forgets earlier plans


def drawn(*shape):
    return rng.uniform(-1, 1, shape).astype("float32")


@pytest.fixture
def able(card, monkeypatch):
    """Even the host is given the programs of a recent GPU, though without cuDNN."""
    monkeypatch.setattr(card, "abilities", card.abilities._replace(accelerator=True, tf32=True))
    monkeypatch.setattr(settings, "flags", {**settings.flags})


@pytest.fixture
def programs(monkeypatch):
    """The text of each program that is compiled."""
    texts, lower = [], compiling.lower

    def noted(*arguments):
        texts.append((lowered := lower(*arguments)).as_text())
        return lowered

    monkeypatch.setattr(compiling, "lower", noted)
    monkeypatch.setattr(disk_cache, "read", lambda name: None)
    return texts


def lines(programs, operation):
    return [line for text in programs for line in text.splitlines() if f"stablehlo.{operation}" in line]


@pytest.mark.parametrize(("dtype", "spelling"), [("float16", "xf16>"), ("bfloat16", "xbf16>")])
def test_half_precision_convolutions_and_their_gradients_are_not_widened(dtype, spelling, able, programs):
    x, weight = (paddle.ones(shape, dtype) for shape in ([2, 8, 6, 6], [8, 8, 3, 3]))
    x.stop_gradient = weight.stop_gradient = False
    y = F.conv2d(x, weight)
    y.backward()
    assert (y.max().item(), x.grad.max().item(), weight.grad.max().item()) == (72, 72, 32)
    assert [line.count(spelling) for line in lines(programs, "convolution")] == [3, 3, 3]


def test_long_sums_of_halves_are_added_up_in_float32():
    x = paddle.ones([16, 8192], "float16")
    assert (x @ x.T == 8192).all()
    assert F.conv2d(x.reshape([1, 2048, 8, 8]) / 16, paddle.ones([8, 2048, 8, 8], "float16")).min() == 8192


def test_tf32_follows_paddles_flags_and_is_declared(card, able, programs, monkeypatch):
    def rounded():
        x = paddle.ones([1, 1, 2, 2])
        (F.conv2d(x, x) + x @ x).numpy()
        found = ["HIGHEST" not in lines(programs, name)[-1] for name in ("convolution", "dot_general")]
        assert found == [card.precision(name, "float32") == "float16" for name in ("conv2d", "matmul")]
        return found

    assert rounded() == [True, False]
    paddle.set_flags({"FLAGS_cublas_allow_tf32": True})
    assert rounded() == [True, True]
    paddle.base.core.set_cudnn_switch(False)
    assert rounded() == [False, True]
    assert paddle.get_flags("FLAGS_cudnn_allow_tf32") == {"FLAGS_cudnn_allow_tf32": False}
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    assert rounded() == [False, False]


@pytest.mark.parametrize("flag", modes.DETERMINISTIC)
def test_a_deterministic_flag_reaches_the_compiler_and_sums_repeat(flag, card, able, programs):
    rows, index = paddle.to_tensor(drawn(20_000, 8)), paddle.to_tensor(rng.integers(3, size=20_000))

    def total():
        return paddle.zeros([3, 8]).index_add(index, 0, rows).numpy().tobytes()

    total(), total()
    count = len(programs)
    paddle.set_flags({flag: 1})
    assert len({total() for _ in range(5)}) == 1 and len(programs) > count
    assert compiling.options(modes.current(card.abilities))["xla_gpu_deterministic_ops"]


def test_an_executable_is_found_on_disk_unless_it_is_damaged(set_tiers, tmp_path, monkeypatch):
    def result(terms):
        set_tiers("always")
        return sum(paddle.arange(3.0) * n for n in range(terms)).tolist()

    compiled, original = [], compiling._compiled
    monkeypatch.setenv("OARLOCK_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiling, "_compiled", lambda *given: compiled.append(1) or original(*given))
    assert result(12) == result(12) == [0, 66, 132] and len(compiled) == 1
    assert result(13) == [0, 78, 156] and len(compiled) == 2
    for path in disk_cache.folder().iterdir():
        path.write_bytes(path.read_bytes()[:-9])
    assert result(12) == [0, 66, 132] and len(compiled) == 3


def test_a_step_waits_once_for_its_checks_and_not_for_its_work(card, programs, monkeypatch):
    model = paddle.nn.Sequential(paddle.nn.Embedding(5, 8), paddle.nn.Linear(8, 5))
    optimizer = paddle.optimizer.AdamW(parameters=model.parameters())
    model.set_state_dict({name: drawn(*x.shape) for name, x in model.state_dict().items()})
    waits, download = [], card.download
    monkeypatch.setattr(card, "download", lambda memory: waits.append(memory) or download(memory))
    ids = paddle.to_tensor([1, 2, 3])
    F.cross_entropy(model(ids), ids + 1).backward()
    optimizer.step()
    assert [x.shape for x in waits] == [()] and not any(waits[0] is x for x in card._latest)
    assert "dot_general" in programs[-2] and "f32" not in programs[-1]


def attended(device, dtype, arrays, mask=None, function=F.scaled_dot_product_attention, cut=False, **options):
    """The result, and the gradients of the query, the key and the value."""
    with paddle.device.device_guard(device):
        paddle.seed(0)
        *operands, by = (paddle.to_tensor(x, dtype, stop_gradient=False) for x in arrays)
        y = function(*operands, *([] if mask is None else [paddle.to_tensor(mask)]), **options)
        if cut:
            state.synchronize()
        return [x.astype("float32").numpy() for x in (y, *paddle.grad(y, operands, by))]


def heads(queries, keys, width=8, shared=2):
    return [drawn(2, n, h, width) for n, h in ((queries, 4), (keys, shared), (keys, shared), (queries, 4))]


@pytest.mark.parametrize(
    ("mask", "options"),
    [(None, {"is_causal": True, "dropout_p": 0.3}), (drawn(2, 1, 21, 23), {}), (drawn(23) > 0, {})],
    ids=["causal with dropout", "added mask", "padding"],
)
def test_long_attention_never_holds_all_its_scores(mask, options, card, programs, monkeypatch):
    monkeypatch.setattr(attention, "_MOST_SCORES", 2 * 4 * 8 * 23)
    arrays = heads(21, 23)
    for found, wanted in zip(
        *(attended(x, "float32", arrays, mask, **options) for x in (str(card), "reference"))
    ):
        np.testing.assert_allclose(found, wanted, atol=1e-5)
    assert set(re.findall(r"<2x4x(\d+)x23x", " ".join(programs))) == {"8"}


def _formula(query, key, value, mask, scale, causal):
    """Stands in for cuDNN on the host."""
    key, value = (jnp.repeat(x, query.shape[1] // x.shape[1], 1) for x in (key, value))
    scores = (query @ key.mT).astype("float32") * scale
    if mask is not None:
        scores += jnp.where(mask, 0, -3e4) if mask.dtype == bool else mask
    scores = jnp.where(jnp.tri(*scores.shape[2:], dtype=bool) | (not causal), scores, -np.inf)
    return jax.nn.softmax(scores).astype(value.dtype) @ value, jax.nn.logsumexp(scores, 3, keepdims=True)


_LEFT_PADDED = np.where(np.arange(32) < np.reshape([0, 9], (2, 1, 1, 1)), -1e4, 0).astype("float32")
_DOCUMENTS = np.tile(np.repeat([10, 32], [10, 22]).astype("int32")[:, None], (2, 1, 1, 1))
_FUSED = {
    "causal": ("bfloat16", heads(33, 33, 64), None, {"is_causal": True}),
    "fewer queries": ("float16", heads(17, 50, 40, 4), None, {"is_causal": True, "cut": True}),
    "whole rows penalized": ("bfloat16", heads(32, 32), _LEFT_PADDED, {"is_causal": True}),
    "bias": ("float16", heads(16, 48, 128), drawn(4, 16, 48), {}),
    "documents": ("bfloat16", heads(32, 32), _DOCUMENTS, {"function": F.flashmask_attention, "causal": True}),
    "blind queries": ("float16", heads(32, 16), None, {"function": F.flashmask_attention, "causal": True}),
}


@pytest.mark.filterwarnings("error:Oarlock")
@pytest.mark.parametrize(("dtype", "arrays", "mask", "options"), _FUSED.values(), ids=_FUSED)
def test_half_precision_attention_goes_to_cudnn(dtype, arrays, mask, options, card, programs, monkeypatch):
    calls, attend = [], cudnn.attend if card.abilities.fused_attention else _formula
    monkeypatch.setattr(card, "abilities", card.abilities._replace(fused_attention=True))
    monkeypatch.setattr(cudnn, "attend", lambda *given, **how: calls.append(1) or attend(*given, **how))
    wanted = attended("reference", "float64", arrays, mask, **options)
    for found, exact in zip(attended(str(card), dtype, arrays, mask, **options), wanted):
        np.testing.assert_allclose(
            found, exact, atol=abs(exact).max() * (2e-2 if dtype == "bfloat16" else 3e-3)
        )
    assert len(calls) == 2


@pytest.mark.parametrize("masked", [False, True])
def test_the_program_for_an_nvidia_card_calls_cudnn_both_ways(masked, monkeypatch):
    def both(x, mask):
        call = attention._Call(x, x, x, mask, *[None] * 5, scale=0.5, causal=True, blind_zeros=False)
        return attention._by_cudnn(call, None), attention._by_cudnn(call, x)

    monkeypatch.setattr(cudnn._attention(), "check_cudnn_version", lambda: 91000)
    with client.in_jax():
        arguments = np.ones((2, 4, 48, 8), "float16"), np.ones((48, 48), bool) if masked else None
        text = jax.jit(both).trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()
    assert re.search(r"__cudnn.fmha\w*Softmax\b", text) and re.search(r"__cudnn.fmha\w*Backward", text)
    assert "2x4x48x48x" not in text


def test_attention_that_cudnn_refuses_still_runs(card, programs, monkeypatch):
    def refuse(*_, **__):
        raise NotImplementedError("not on this card")

    monkeypatch.setattr(card, "abilities", card.abilities._replace(fused_attention=True))
    monkeypatch.setattr(cudnn, "attend", refuse)
    x = paddle.ones([1, 16, 1, 8], "float16")
    with pytest.warns(UserWarning, match="without cuDNN.*not on this card"):
        assert (F.scaled_dot_product_attention(x, x, x) == 1).all()
