"""Sizes that change share padded executables, and give the results of exact ones."""

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.conformance import judging, trials
from oarlock.conformance.samples import RECORDS
from oarlock.devices.built import HeldBuffer
from oarlock.devices.reference import Interpreter
from oarlock.devices.xla import buckets, lowering, padding
from oarlock.graph import SizeScope, dtypes
from oarlock.graph.evaluation import evaluate
from oarlock.paddle import nn
from oarlock.paddle.nn import functional as F
from oarlock.passes.decomposition import can_run, decompose
from oarlock.passes.resizing import retype, split_sizes
from oarlock.runtime.tensor.dispatch import value_of

rng = np.random.default_rng(0)
on_the_card = pytest.mark.usefixtures("card", "always_compile")  # the latter forgets earlier plans


def drawn(*shape):
    return rng.uniform(-1, 1, shape).astype("float32")


def with_garbage(array, shape):
    dtype = dtypes.of(array)
    whole = np.full(shape, np.nan if dtype.differentiable else 77).astype(array.dtype)
    whole[tuple(map(slice, array.shape))] = array
    return whole


def padded_results(trial):
    """On the reference, with a symbol for each size but those of filters and heads."""
    scope, sizes = SizeScope(), split_sizes(trial.graph, ())[1]
    steady = {
        n
        for x in trial.graph.inputs
        if x.ndim == 4
        for n in x.shape[1::2]
        if trial.graph.nodes[0].op.name.startswith(("conv", "flash"))
    }
    steady |= {n for x in trial.graph.inputs[1:2] if "conv" in trial.graph.nodes[0].op.name for n in x.shape}
    symbols = {n: n if n in steady else scope.symbol(n) for n in dict.fromkeys(sizes)}
    graph = decompose(retype(trial.graph, [symbols[n] for n in sizes]), lowering.claims)
    values = dict(zip(scope.symbols, scope.examples))
    try:
        padded = padding.pad(graph, lambda n: evaluate(n, values), lambda n: buckets.bucket(n.example))
    except padding.UnpaddableError:
        return None
    arrays = [with_garbage(x, value.shape) for x, value in zip(trial.arrays, padded.graph.inputs)]
    found = Interpreter(padded.graph)(*arrays, *(np.asarray(n.example) for n in padded.sizes))
    return [y[tuple(slice(evaluate(n, values)) for n in x.shape)] for y, x in zip(found, graph.outputs)]


def test_padding_changes_no_result_or_gradient_of_any_operator():
    unpadded, count = set(), 0
    for name, record in RECORDS.items():
        for case in () if record.op.effect or name == "nonzero" else record.cases:  # NumPy cannot pad that
            trial = trials.full_trial(record, case, record.main_dtype)
            if all(can_run(node, lowering.claims) for node in trial.graph.nodes):
                with np.errstate(all="ignore"):
                    found, wanted = padded_results(trial), Interpreter(trial.graph)(*trial.arrays)
                for label, y, exact in zip(trial.labels, found or (), wanted):
                    judging.assert_agree(f"{name}'s {label}", np.asarray(y), exact, 2 * record.slack)
                unpadded |= {name} if found is None else set()
                count += found is not None
    assert count > 500
    assert unpadded == {"fft", "rfft", "irfft", "roi_align", "roi_argmax", "spread_regions"}


def on_both(card, program):
    """The card's results are checked against the reference's. Gives how many executables were made."""
    with paddle.device.device_guard("reference"):
        paddle.seed(0)
        wanted = [x.numpy() for x in program()]
    paddle.seed(0)
    with oarlock.observe() as seen:
        found = [x.numpy() for x in program()]
    for y, exact in zip(found, wanted, strict=True):
        np.testing.assert_allclose(y, exact, atol=2e-3)  # convolutions may be in TF32
    return sum(x.reason.startswith("for ") for x in seen.compilations)


@on_the_card
def test_decoding_compiles_once_a_bucket_and_its_cache_stays_on_the_card(card, monkeypatch):
    def decode():
        project, cache = nn.Linear(8, 8), paddle.ones([1, 20, 2, 4])
        for step in range(30):
            token = project(paddle.full([1, 1, 8], step / 9)).reshape([1, 1, 2, 4])
            cache = paddle.concat([cache, token], 1)
            yield F.scaled_dot_product_attention(token, cache, cache)
        yield cache

    uploads, upload = [], card.upload
    monkeypatch.setattr(card, "upload", lambda array: uploads.append(array.shape) or upload(array))
    assert on_both(card, paddle.no_grad()(lambda: (yield from decode()))) == 2
    assert [shape[1] for shape in uploads if len(shape) == 4] == [32, 64]


@on_the_card
def test_training_on_images_of_many_sizes(card):
    def train():
        model = nn.Sequential(nn.Conv2D(2, 3, 3, 2, 1), nn.BatchNorm2D(3), nn.Dropout(), nn.MaxPool2D(2))
        optimizer = paddle.optimizer.SGD(0.1, model.parameters())
        for x in images:
            logits = model(paddle.to_tensor(x)).mean([2, 3])
            F.cross_entropy(logits, paddle.to_tensor([1] * len(x))).backward()
            optimizer.step()
            optimizer.clear_grad(False)
            yield logits
        yield from model.parameters()

    images = [
        drawn(n, 2, h, w) for n, h, w in [(4, 20, 50), (5, 23, 41), (7, 27, 57), (6, 18, 44), (5, 29, 60)]
    ]
    assert on_both(card, train) <= 2


@on_the_card
def test_a_recurrent_layer_ignores_the_padding_in_both_directions(card):
    def run():
        layer = nn.GRU(3, 4, direction="bidirect")
        for x in sequences:
            yield paddle.concat([y.flatten() for y in layer(paddle.to_tensor(x))]).detach()

    sequences = [drawn(2, length, 3) for length in (10, 13, 15, 11)]
    assert on_both(card, run) == 2  # one makes the weights


@on_the_card
def test_only_a_real_index_fails_a_check():
    table = paddle.arange(4.0)
    for count in (3, 5, 6):
        assert table.gather(paddle.to_tensor([9] * count) - 8).tolist() == [1] * count
    with pytest.raises(IndexError, match="index 4"):
        table.gather(paddle.to_tensor([9, 9, 9, 12]) - 8).numpy()


@on_the_card
def test_a_mask_picks_any_number_of_elements():
    x = paddle.arange(10.0)
    with oarlock.observe() as seen:
        assert [x[x < n].tolist() for n in (3, 4, 6, 5)] == [[*range(n)] for n in (3, 4, 6, 5)]
    assert sum(x.reason.startswith("for ") for x in seen.compilations) == 1


@on_the_card
def test_large_weights_are_made_without_padding(card):
    for columns in 2, 2049:
        assert type(value_of(paddle.ones([1025, columns])).computed()) is HeldBuffer


@on_the_card
def test_steady_sizes_get_an_executable_of_their_own(monkeypatch):
    monkeypatch.setattr(buckets, "_STEADY_RUNS", 2)
    with oarlock.observe() as seen:
        for length in (3, 4, 5, 6, 6, 5, 5, 5, 4, 5):
            assert (paddle.to_tensor([1.0] * length) * 2).sum().item() == 2 * length
    assert [x.reason for x in seen.compilations[2:]] == ["for sizes up to [8]", "for exactly {'s0': 5}"]


@on_the_card
@pytest.mark.parametrize("patience", [0, 1 << 30], ids=["on the card", "through the host"])
def test_padded_results_serve_exact_graphs_and_can_be_written(patience, monkeypatch):
    monkeypatch.setattr(buckets, "_COMPILING_BYTES", patience)
    for array in drawn(3, 2), drawn(5, 2):
        x = paddle.to_tensor(array) + 1
        x.numpy()
        np.testing.assert_allclose(
            paddle.fft.fft(x, axis=0).numpy(), np.fft.fft(array + 1, axis=0), atol=1e-5
        )
        x[0] = 7
        assert x.tolist() == [[7, 7], *(array[1:] + 1).tolist()]
