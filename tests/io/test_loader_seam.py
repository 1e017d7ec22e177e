"""A loader's tensor work stays out of the training step's plan."""

import random

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.paddle.vision import transforms as T

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 8, 8, 3), "uint8")


@pytest.fixture(autouse=True)
def default_compile(set_tiers):
    set_tiers("auto")


class Indexed(paddle.io.Dataset):
    def __init__(self, prepare):
        self.prepare = prepare

    def __len__(self):
        return len(IMAGES)

    def __getitem__(self, n):
        return self.prepare(IMAGES[n])


class Streamed(paddle.io.IterableDataset):
    def __init__(self, prepare):
        self.prepare = prepare

    def __iter__(self):
        return map(self.prepare, IMAGES)


def seed():
    random.seed(0)
    np.random.seed(0)
    paddle.seed(0)


@pytest.mark.parametrize("kind", [Indexed, Streamed])
@pytest.mark.parametrize("transform", [T.RandomHorizontalFlip(), T.RandomErasing(), T.RandomResizedCrop(8)])
def test_random_transforms_leave_the_step_one_plan(kind, transform, set_tiers):
    set_tiers("always")
    prepare, layer, batches = T.Compose([T.ToTensor(), transform]), paddle.nn.Linear(8, 2), []
    layer.weight.numpy(), layer.bias.numpy()
    seed()
    with oarlock.observe() as seen:
        for x in paddle.io.DataLoader(kind(prepare), batch_size=4):
            layer(x).mean().item()
            batches.append(x.numpy())
    assert sum("= linear(" in x.recorded for x in seen.compilations) == 1
    seed()
    expected = [prepare(image).numpy() for image in IMAGES]
    np.testing.assert_allclose(np.concatenate(batches), expected, atol=1e-5)


def test_fetching_does_not_run_the_work_of_the_step():
    x = paddle.to_tensor(np.ones(1 << 16, "float32")).exp()
    with oarlock.observe() as seen:
        next(iter(paddle.io.DataLoader(Indexed(T.ToTensor()), batch_size=2)))
    assert seen.kernels and "exp (direct)" not in seen.kernels
    with oarlock.observe() as seen:
        np.testing.assert_allclose(x.numpy(), np.e, rtol=1e-6)
    assert "exp (direct)" in seen.kernels
