import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle import io


@pytest.fixture(autouse=True)
def unseeded_numpy():
    outer = np.random.get_bit_generator()
    np.random.set_bit_generator(np.random.MT19937())
    yield
    np.random.set_bit_generator(outer)


class Letters(io.IterableDataset):
    def __iter__(self):
        return iter("ab")


def test_combining_datasets():
    joined = io.ConcatDataset([[0, 1], [], [2]])
    assert (list(joined), joined[-1], list(io.Subset(joined, [2, 0]))) == ([0, 1, 2], 2, [2, 0])
    assert list(io.ComposeDataset([[(1, 2)], [3]])) == [(1, 2, 3)]
    assert list(io.ChainDataset([Letters(), Letters()])) == list("abab")
    with pytest.raises(ValueError, match=r"\[2, 3\]"):
        io.TensorDataset([paddle.ones([2]), paddle.ones([3])])


def test_random_split():
    parts = io.random_split(range(10), [0.33, 0.33, 0.34])
    assert [len(part) for part in parts] == [4, 3, 3]
    assert sorted(x for part in parts for x in part) == list(range(10))
    with pytest.raises(ValueError, match="10 samples"):
        io.random_split(range(10), [5, 6])


def test_a_seeded_numpy_sets_the_order():
    np.random.seed(1)
    assert list(io.RandomSampler(range(10))) == np.random.RandomState(1).permutation(10).tolist()


@pytest.mark.parametrize(
    "draw",
    [
        lambda: list(io.RandomSampler(range(30))),
        lambda: list(io.SubsetRandomSampler(range(30))),
        lambda: list(io.WeightedRandomSampler([1, 2, 3], 30)),
        lambda: io.random_split(range(30), [20, 10])[0].indices,
    ],
)
def test_otherwise_paddle_seed_does(draw):
    paddle.seed(3)
    first, second = draw(), draw()
    paddle.seed(3)
    assert draw() == first != second


def test_weights():
    paddle.seed(0)
    counts = np.bincount(list(io.WeightedRandomSampler(paddle.to_tensor([1.0, 0.0, 9.0]), 1000)))
    assert counts[1] == 0 and 850 < counts[2] < 950
    with pytest.raises(ValueError, match="2 of 1 samples without replacement"):
        io.WeightedRandomSampler([1, 0], 2, replacement=False)


@pytest.mark.parametrize(("drop_last", "expected"), [(False, [[0, 1], [2]]), (True, [[0, 1]])])
def test_batch_sampler(drop_last, expected):
    sampler = io.BatchSampler(range(3), batch_size=2, drop_last=drop_last)
    assert (list(sampler), len(sampler)) == (expected, len(expected))


def test_ranks_get_equal_shares():
    shares = [list(io.DistributedBatchSampler(range(7), 3, 2, rank)) for rank in (0, 1)]
    assert shares == [[[0, 1, 2], [6]], [[3, 4, 5], [0]]]
    sampler = io.DistributedBatchSampler(range(20), 3, 2, 0, shuffle=True)
    first, second = list(sampler), list(sampler)
    sampler.set_epoch(0)
    assert list(sampler) == first != second
