"""A loader's tensor work stays out of the training step's plan, and is compiled only if that pays."""

import random

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.paddle.vision import transforms as T
from oarlock.runtime.execute import plans
from oarlock.runtime.execute.bounded import BoundedCache
from oarlock.runtime.lazy import recording

IMAGES = np.random.default_rng(0).integers(0, 256, (24, 8, 8, 3), "uint8")


@pytest.fixture(autouse=True)
def default_compile(always_compile, monkeypatch):
    monkeypatch.setattr(plans, "always_compile", False)
    monkeypatch.setattr(recording, "_patient_plans", BoundedCache(256))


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
def test_random_transforms_compile_nothing_and_leave_the_step_one_plan(kind, transform):
    prepare, layer, batches = T.Compose([T.ToTensor(), transform]), paddle.nn.Linear(8, 2), []
    layer.weight.numpy(), layer.bias.numpy()
    seed()
    with oarlock.observe() as seen:
        for x in paddle.io.DataLoader(kind(prepare), batch_size=4):
            layer(x).mean().item()
            batches.append(x.numpy())
    assert len(seen.compilations) == 1
    seed()
    expected = [prepare(image).numpy() for image in IMAGES]
    np.testing.assert_allclose(np.concatenate(batches), expected, atol=1e-5)


def test_a_transform_that_keeps_coming_is_compiled_once(monkeypatch):
    monkeypatch.setattr(plans, "_COMPILATION", 0)
    loader = paddle.io.DataLoader(Indexed(lambda image: paddle.to_tensor(image[0, 0] / 2) + 1), batch_size=8)
    with oarlock.observe() as seen:
        found = [x.numpy() for x in loader]
    assert len(seen.compilations) == 1
    np.testing.assert_array_equal(np.concatenate(found), IMAGES[:, 0, 0] / 2 + 1)


def test_fetching_does_not_run_the_work_of_the_step():
    x = paddle.to_tensor([1.0, 2.0]).exp()
    with oarlock.observe() as seen:
        next(iter(paddle.io.DataLoader(Indexed(T.ToTensor()), batch_size=2)))
    assert seen.kernels and not any("exp" in name.split(": ")[1].split(", ") for name in seen.kernels)
    np.testing.assert_allclose(x.numpy(), np.exp([1, 2]), rtol=1e-6)
