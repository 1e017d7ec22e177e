"""Random chains of layers, large enough for tile fusion, unroll-and-jam and loops, forward and backward.

Each runs at three sizes, so the later ones are symbolic.
"""

import os

import numpy as np
import pytest

import oarlock
from oarlock import paddle

pytestmark = pytest.mark.usefixtures("always_compile")
F, nn = paddle.nn.functional, paddle.nn
SEEDS = range(int(os.environ.get("OARLOCK_TEST_PROGRAMS", 24)) // 12)


def images(pick):
    narrow, wide, taps = pick([5, 16, 24]), pick([33, 48, 70]), pick([3, 5, 7])
    grow, shrink = nn.Conv2D(narrow, wide, 1), nn.Conv2D(2 * wide, narrow, 1)
    spread = nn.Conv2D(wide, wide, taps, pick([1, 2]), taps // 2, groups=wide)
    mix = nn.Conv2D(wide, wide, 3, padding=1)

    def network(x):
        y = F.silu(spread(grow(x).tanh()))
        y = paddle.concat([(mix(y) + y).tanh(), F.avg_pool2d(y, 3, 1, 1)], axis=1)
        return F.interpolate(shrink(y), scale_factor=2, mode="bilinear").transpose([0, 3, 1, 2]).flatten(1)

    return (
        network,
        [grow, spread, mix, shrink],
        lambda: (pick([1, 3]), narrow, pick([14, 23]), pick([18, 37])),
    )


def normalised(pick):
    width = pick([6, 16, 40])
    conv, norm = nn.Conv2D(5, width, pick([1, 3]), pick([1, 2])), nn.BatchNorm2D(width)
    return (
        lambda x: F.avg_pool2d(norm(conv(x)).tanh(), 3, 2, 1),
        [conv, norm],
        lambda: (pick([2, 7]), 5, pick([13, 47]), pick([19, 59])),
    )


def tokens(pick):
    heads, width = pick([1, 3]), pick([8, 21])
    layer = nn.TransformerEncoderLayer(heads * width, heads, pick([40, 131]), 0.0, "gelu")
    return layer, [layer], lambda: (pick([1, 2, 5]), pick([7, 50, 129]), heads * width)


def sequences(pick):
    kind, width = pick([nn.LSTM, nn.GRU, nn.SimpleRNN]), pick([5, 32])
    layer = kind(width, pick([7, 48]), direction=pick(["forward", "bidirect"]))
    return lambda x: layer(x)[0], [layer], lambda: (pick([1, 2, 9]), pick([1, 3, 20]), width)


def results(kind, seed, device):
    random = np.random.default_rng(seed)
    paddle.seed(seed)
    with paddle.device_guard(device):
        network, layers, shape = kind(lambda options: options[random.integers(len(options))])
        for _ in range(3):
            x = paddle.to_tensor(random.normal(size=shape()).astype("float32"), stop_gradient=False)
            with paddle.no_grad():
                yield network(x).numpy()
            wanted = [x, *(layer.parameters()[0] for layer in layers)]
            yield from [found.numpy() for found in paddle.grad(network(x).sin().sum(), wanted)]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", [images, normalised, tokens, sequences])
def test_agrees_with_the_reference(kind, seed, thresholds):
    for found, expected in zip(*(list(results(kind, seed, x)) for x in ("cpu", "reference")), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4 * max(abs(expected).max(), 1))


def listing(function, *shape):
    x = paddle.to_tensor(np.ones(shape, "float32"))
    with paddle.no_grad(), oarlock.observe() as seen:
        function(x).numpy()
    return seen.compilations[-1].kernels, list(seen.kernels)


def test_attention_keeps_its_scores_in_a_cache_tile():
    _, kernels = listing(lambda x: F.softmax(x @ x.mT) @ x, 8, 200, 32)
    assert any(name.count("matmul") >= 2 and "exp" in name and "cache tiles" in name for name in kernels)


def test_what_follows_winograd_joins_its_last_transform():
    conv = nn.Conv2D(64, 64, 3, padding=1)
    text, _ = listing(lambda x: F.relu(conv(x)), 1, 64, 30, 30)
    names = [line for line in text.splitlines() if not line.startswith(" ")]
    assert names[-2].startswith("points for conv2d") and names[-1].startswith("conv2d + ")


def test_neighbouring_windows_share_their_loads():
    conv = nn.Conv2D(32, 32, 3, padding=1, groups=32, bias_attr=False)
    kernel = listing(conv, 1, 32, 24, 24)[0].rpartition("conv2d")[2]
    stores = kernel.count("] = ")
    assert stores > 1 and kernel.count("load(") < 9 + 9 * stores


def test_a_recurrent_layer_has_as_many_kernels_at_any_length():
    short, long = (listing(lambda x: nn.GRU(6, 10 + n)(x)[0], 2, n, 6)[0] for n in (5, 90))  # noqa: B023
    assert "in each of 90 iterations" in long and short.count("  for [") == long.count("  for [")


@pytest.mark.parametrize("rows", [6272, 6271, 100_003])
def test_a_split_reduction_ends_where_its_last_chunk_does(rows):
    """Neighbouring chunks differ in length, so they may share neither a vector nor their loads."""
    array = np.random.default_rng(rows).random((rows + 500, 64), "float32")
    whole, wanted = paddle.to_tensor(array), array[:rows].astype("float64")
    np.testing.assert_allclose((whole[:rows] - whole[0]).sum(0), (wanted - wanted[0]).sum(0), 1e-4, 1e-2)
    np.testing.assert_allclose(whole[:rows, ::2].sum(), wanted[:, ::2].sum(), 1e-5)


def test_a_scatter_to_one_place_is_never_shared_among_threads():
    index = paddle.arange(64).reshape([1, 64]).expand([40_000, 64]) % 2
    sums = paddle.put_along_axis(paddle.zeros([2, 64]), index, 1.0, 0, "add", broadcast=False)
    assert sums.sum(0).tolist() == [40_000] * 64
