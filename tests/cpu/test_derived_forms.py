"""What is computed from parameters alone exists once, and no longer than they do."""

import weakref

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.devices.cpu.run import derived

pytestmark = pytest.mark.usefixtures("always_compile")


@pytest.fixture(autouse=True)
def inference():
    with paddle.no_grad():
        yield


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("float32")


def parameter(values):
    made = paddle.create_parameter(values.shape, "float32")
    made.set_value(values)
    made.numpy()
    return made


def packings(seen):
    return sum(time.calls for name, time in seen.kernels.items() if name.startswith("pack"))


def test_graphs_share_a_packed_weight():
    x, weight = normal(7, 20), normal(20, 30)
    held = parameter(weight)
    with oarlock.observe() as seen:
        for name in "tanh", "abs", "sin":
            found = getattr(paddle.to_tensor(x) @ held, name)().numpy()
            np.testing.assert_allclose(found, getattr(np, name)(x @ weight), atol=1e-4)
    assert (len(seen.compilations), packings(seen)) == (3, 1)


def test_only_the_weight_that_changed_is_packed_again():
    x, a, b = normal(7, 20), normal(20, 30), normal(30, 9)
    first, second = parameter(a), parameter(b)
    (paddle.to_tensor(x) @ first @ second).numpy()
    second.set_value(2 * b)
    second.numpy()
    with oarlock.observe() as seen:
        found = (paddle.to_tensor(x) @ first @ second).numpy()
    np.testing.assert_allclose(found, x @ a @ b * 2, atol=1e-3)
    assert packings(seen) == 1


def test_forms_of_the_same_parameters_are_told_apart(guarded):
    x, a = normal(7, 20), normal(20, 20)
    arrays = a, a[::-1] * 2
    held = [*map(parameter, arrays)]
    forms = [
        lambda p, q: p, lambda p, q: q, lambda p, q: p.T, lambda p, q: p - q, lambda p, q: q - p,
        lambda p, q: p - q.T, lambda p, q: p - p.T, lambda p, q: (p @ q) @ p, lambda p, q: (p @ q) @ q,
    ]  # fmt: skip
    for form in forms * 2:
        found = (paddle.to_tensor(x) @ form(*held)).numpy()
        np.testing.assert_allclose(found, x @ form(*arrays), rtol=1e-3, atol=1e-2)


def test_a_form_goes_with_any_of_its_parameters(monkeypatch):
    blocks, make = weakref.WeakSet(), derived.Block

    def noted(size):
        blocks.add(block := make(size))
        return block

    monkeypatch.setattr(derived, "Block", noted)
    first, second = parameter(normal(20, 30)), parameter(normal(20, 30))
    (paddle.to_tensor(normal(7, 20)) @ (first + second)).numpy()
    assert len(blocks) == 1
    del second
    assert not blocks
