"""The attention kernel against the reference device, in both tiers, between guard pages; and its memory."""

import functools
import os
import tracemalloc

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.devices.cpu.direct import blocks, fixed
from oarlock.devices.cpu.ir import target
from oarlock.devices.cpu.native import memory
from oarlock.paddle import nn
from oarlock.paddle.nn.functional import flash_attention as flash

from .test_fixed_kernels import between_guards

sdpa = flash.scaled_dot_product_attention


def draw(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype("float32")


def masked(array, **options):
    return lambda *operands: sdpa(*operands, paddle.to_tensor(array), **options)


def windowed(*operands):
    bounds = paddle.to_tensor(np.arange(operands[1].shape[1]) % 7 * 40, "int32")[None, None, :, None]
    return flash.flashmask_attention(*operands, bounds, causal=True, window_size=70, dropout=0.25)


# The batch, the heads of queries and of keys, their lengths, the widths of keys and of values; and the call.
CALLS = {
    "causal": ((1, 2, 1, 301, 301, 52, 19), functools.partial(sdpa, is_causal=True)),
    "padded": ((2, 3, 3, 33, 103, 17, 64), masked(np.arange(103) < np.reshape([9, 101], (2, 1, 1, 1)))),
    "biased": ((2, 2, 2, 37, 117, 1, 33), masked(draw(2, 37, 117), dropout_p=0.5)),
    "banded": (
        (1, 2, 2, 200, 300, 8, 8),
        masked(np.float32(-1e9) * (abs(np.subtract(*np.ogrid[:200, :300]) + 90) > 9)),
    ),
    "blind": ((1, 4, 2, 75, 40, 16, 16), lambda *operands: flash.flash_attention(*operands, causal=True)[0]),
    "windowed": ((1, 1, 1, 290, 310, 8, 8), windowed),
    "grouped": ((2, 6, 2, 32, 3, 40, 40), sdpa),
}


def outcome(call, sizes, dtype, device):
    batch, heads, shared, queries, keys, width, value_width = sizes
    shapes = (queries, heads, width), (keys, shared, width), (keys, shared, value_width)
    paddle.seed(0)
    with paddle.device_guard(device):
        operands = [paddle.to_tensor(draw(batch, *x, seed=n)).astype(dtype) for n, x in enumerate(shapes)]
        seed = paddle.to_tensor(draw(batch, queries, heads, value_width)).astype(dtype)
        if device == "reference":  # from the same numbers, with no rounding on the way
            *operands, seed = (x.astype("float64") for x in (*operands, seed))
        for x in operands:
            x.stop_gradient = False
        y = call(*operands)
        return [x.astype("float64").numpy() for x in [y, *paddle.grad(y, operands, seed)]]


def assert_like_reference(call, sizes, dtype="float32"):
    tolerance = {"float32": 1e-5, "float16": 2e-3, "bfloat16": 2e-2}[dtype]
    for found, wanted in zip(*(outcome(call, sizes, dtype, device) for device in ("cpu", "reference"))):
        assert np.isfinite(wanted).all()
        np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * np.abs(wanted).max())


def is_dense(x):
    return x.transpose(np.argsort(x.strides)).flags.f_contiguous


@pytest.fixture(params=["direct", "compiled"])
def kernels_run(request, monkeypatch, set_tiers):
    """A function that counts the kernel's runs. Even small calls use it, and each array ends at a guard."""
    call, runs = fixed.Fixed.__call__, []

    def guarded(kernel, variant, arrays, *more):
        runs.append(kernel)
        copies = [between_guards(x, "end") if is_dense(x) and os.name == "posix" else x for x in arrays]
        call(kernel, variant, copies, *more)
        for array, copy in zip(arrays[-3:], copies[-3:]):
            array[...] = copy

    if request.param == "compiled":
        request.getfixturevalue("guarded")
    else:
        set_tiers("never")
        monkeypatch.setattr(blocks, "BLOCK", 4)
        monkeypatch.setattr(fixed.Fixed, "__call__", guarded)
        monkeypatch.setattr(fixed, "_loaded", functools.cache(fixed._loaded.__wrapped__))
    with oarlock.observe() as seen:
        yield lambda: len(runs) + sum(x.kernels.count("= fixed(") for x in seen.compilations)


@pytest.mark.parametrize("name", CALLS)
def test_results_and_gradients(name, kernels_run):
    assert_like_reference(*CALLS[name][::-1])
    assert kernels_run() == 2


@pytest.mark.parametrize(
    ("name", "dtype"), [("causal", "bfloat16"), ("padded", "bfloat16"), ("blind", "float16")]
)
def test_half_precision(name, dtype, kernels_run):
    assert_like_reference(*CALLS[name][::-1], dtype)
    assert kernels_run() == 2


@pytest.mark.parametrize("isa", ["avx2", "sse"])
@pytest.mark.parametrize(("name", "dtype"), [("biased", "float32"), ("causal", "bfloat16")])
def test_narrower_vectors(isa, name, dtype, kernels_run, monkeypatch):
    if isa not in target.available():
        pytest.skip(f"this processor has no {isa}")
    monkeypatch.setenv("OARLOCK_CPU_ISA", isa)
    assert_like_reference(*CALLS[name][::-1], dtype)
    assert kernels_run() == 2


def test_one_query_reads_repeated_keys_where_they_lie(guarded):
    def decode(query, *shared):
        return sdpa(query, *(x.repeat_interleave(3, 2) for x in shared))

    assert_like_reference(decode, (2, 6, 2, 1, 99, 40, 40))
    operands = [paddle.to_tensor(draw(1, *shape, 40)) for shape in ((1, 6), (99, 2), (99, 2))]
    with oarlock.observe() as seen:
        decode(*operands).numpy()
    assert sum(kernel.bytes for kernel in seen.kernels.values()) < 2 * 6 * 99 * 40 * 4


def test_one_compilation_serves_changing_lengths(always_compile):
    with oarlock.observe() as seen:
        for queries, keys in (50, 70), (61, 75), (300, 333), (18, 97):
            assert_like_reference(CALLS["blind"][1], (2, 4, 2, queries, keys, 16, 16))
    assert sum("= fixed(" in x.kernels for x in seen.compilations) <= 4


@pytest.mark.parametrize("penalty", [-1e9, np.finfo("float32").min])
def test_a_row_of_large_penalties_weighs_all_keys_alike(penalty, kernels_run):
    query, key, value = (paddle.to_tensor(draw(1, 35, 1, 4, seed=n), stop_gradient=False) for n in range(3))
    y = sdpa(query, key, value, paddle.full([35, 1], float(penalty)))
    np.testing.assert_allclose(y.numpy()[0, 3], value.numpy()[0].mean(0), atol=1e-6)
    np.testing.assert_allclose(paddle.grad(y, value)[0].numpy(), 1, atol=1e-6)
    assert kernels_run() == 2


def test_a_row_that_a_mask_hides_is_nan(kernels_run):
    x = paddle.to_tensor(draw(1, 35, 1, 4))
    y = sdpa(x, x, x, paddle.arange(35)[:, None] != 3).numpy()
    assert np.isnan(y[0, 3]).all() and np.isnan(y).sum() == 4 and kernels_run() == 1


def test_second_gradients_and_those_of_masks(kernels_run):
    def slopes(query, key, value):
        mask = paddle.to_tensor(draw(33, 23), query.dtype, stop_gradient=False)
        y = sdpa(query, key, value, mask).square()
        by_query, by_mask = (paddle.grad(y, x, create_graph=True)[0] for x in (query, mask))
        return by_query * by_mask[:, 0, None, None]

    assert_like_reference(slopes, (1, 2, 1, 33, 23, 4, 4))


def test_dropout_is_the_same_whether_or_not_the_weights_are_returned(kernels_run):
    layer, x, results = nn.MultiHeadAttention(8, 2, 0.5), paddle.to_tensor(draw(2, 35, 8)), []
    for layer.need_weights in False, True:
        paddle.seed(1)
        results.append(layer(x)[0].numpy() if layer.need_weights else layer(x).numpy())
    np.testing.assert_allclose(*results, atol=1e-5)
    assert kernels_run() == 1


@pytest.mark.parametrize("call", [CALLS["blind"][1], masked(np.arange(1536) > 9, dropout_p=0.1)])
def test_memory_is_less_than_a_byte_for_each_score(call, each_tier, monkeypatch):
    def step(length):
        operands = [paddle.to_tensor(draw(1, n, heads, 8), stop_gradient=False) for n, heads in length]
        return [x.numpy() for x in paddle.grad(call(*operands), operands)]

    step([(40, 4), (1536, 2), (1536, 2)])  # the compiler's own memory does not count
    monkeypatch.setattr(memory, "_pool", memory._Pool())  # or spare memory would hide what is used
    memory._arenas.clear()
    tracemalloc.start()
    try:
        step([(1536, 4), (1536, 2), (1536, 2)])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        memory._arenas.clear()
    assert 1536 * 4 * 8 * 4 < peak < 4 * 1536 * 1536
