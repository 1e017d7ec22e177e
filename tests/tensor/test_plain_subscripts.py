"""NumPy serves the subscripts of small tensors. It must agree with the operators, which serve the rest."""

import contextlib
from unittest import mock

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.runtime.execute import calls
from oarlock.runtime.tensor import at_hand

BOUNDS = [None, None, 0, 1, 2, -1, -3, 9, -(2**70)]
VALUES = [2, -1.5, 300, (), (1,), (1, 1, 1, 1), (4,), (3, 1), (1, 3, 4), (0,)]  # numbers and shapes


def random_index(rng):
    def item():
        start, stop, step = (BOUNDS[n] for n in rng.integers([9, 9, 7]))
        return [int(rng.integers(-3, 4)), slice(start, stop, step), slice(start, stop), None, ...][
            rng.integers(5)
        ]

    items = tuple(item() for _ in range(rng.integers(4)))
    return items[0] if len(items) == 1 else items


def tensor(shape, dtype):
    made = paddle.to_tensor(np.arange(np.prod(shape)).reshape(shape) % 7).astype(dtype)
    paddle.device.synchronize()
    return made


def by_operators():
    return mock.patch.object(at_hand, "value_of", return_value=None)


def history(dtype, index, value):
    """What a program sees of a view and its base, as each is written to."""
    x, seen = tensor((2, 3, 4), dtype), []
    value = tensor(value, dtype) if isinstance(value, tuple) else value
    try:
        part = x[index]
        seen += [part.shape, part.dtype, part.tolist(), part.strides, part.is_contiguous()]
        x[index] = value
        seen += [x.tolist(), part.tolist()]
        part[None][0] = 1
        seen += [x.tolist(), x[tensor((2, 3)[: part.ndim % 3], "bool")].tolist(), x.nonzero().tolist()]
    except (IndexError, ValueError) as error:
        seen.append(repr(error))
    return seen


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "uint8", "bool"])
def test_numpy_and_the_operators_agree(dtype):
    rng, whole = np.random.default_rng(0), 0
    for _ in range(150):
        case = dtype, random_index(rng), VALUES[rng.integers(len(VALUES))]
        with by_operators():
            expected = history(*case)
        assert history(*case) == expected, case
        whole += len(expected) == 10
    assert whole > 50


@pytest.mark.parametrize("setting", [contextlib.nullcontext, oarlock.observe, by_operators])
def test_subscripts_that_numpy_serves_make_no_calls(setting, monkeypatch, set_tiers):
    set_tiers("auto")
    x, mask = tensor((5, 3), "float32"), tensor((5,), "bool")
    monkeypatch.setattr(calls, "known", {})
    with setting():
        x[1:, 0] = x[4, 2]
        assert x[mask][:, 0].tolist() == [0, 0, 0, 0]
    assert bool(calls.known) == (setting is by_operators)


def test_a_gradient_passes_a_subscript_on_either_side():
    x, y = tensor((3,), "float32"), tensor((3,), "float32")
    x.stop_gradient = False
    y[:2] = x[1:]
    (y * y).sum().backward()
    assert x.grad.tolist() == [0, 2, 4]
