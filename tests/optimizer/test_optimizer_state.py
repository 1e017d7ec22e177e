import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from oarlock import paddle
from oarlock.paddle.optimizer import SGD, Adadelta, Adagrad, Adam, Adamax, AdamW, Lamb, Momentum, RMSProp, lr


def build(kind, depth=12, width=2, dtype="float32", **options):
    layers = paddle.nn.LayerList([paddle.nn.Linear(width, width) for _ in range(depth)])
    layers.to(dtype=dtype)
    return layers, kind(lr.StepDecay(0.1, 1, 0.9), parameters=layers.parameters(), **options)


def train(layers, optimizer, steps):
    used = layers.parameters()[2:]  # the first layer never gets a gradient
    for _ in range(steps):
        sum(((x.astype("float32") - n) ** 2).sum() for n, x in enumerate(used)).backward()
        optimizer.step()
        optimizer.clear_grad()
        optimizer._learning_rate.step()
    return np.concatenate([x.numpy().ravel() for x in used])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (Momentum, {}),
        *((kind, {"depth": 3}) for kind in (Adamax, Adagrad, Adadelta, Lamb)),
        *((kind, {"depth": 2}) for kind in (paddle.optimizer.NAdam, paddle.optimizer.RAdam)),
        (paddle.optimizer.ASGD, {"batch_num": 3, "depth": 2}),
        (RMSProp, {"centered": True, "momentum": 0.5, "depth": 3}),
        (Adam, {"amsgrad": True, "name": "mine"}),
        (AdamW, {"dtype": "bfloat16", "multi_precision": True, "use_lowprecision_moment": True, "depth": 3}),
        (SGD, {"dtype": "float16", "multi_precision": True, "depth": 3}),
    ],
)
def test_a_rebuilt_model_resumes_exactly(kind, options):
    layers, optimizer = build(kind, **options)
    train(layers, optimizer, 2)
    file = io.BytesIO()
    paddle.save({"model": layers.state_dict(), "optimizer": optimizer.state_dict()}, file)
    saved = paddle.load(io.BytesIO(file.getvalue()))
    again, resumed = build(kind, **options)
    again.set_state_dict(saved["model"])
    resumed.set_state_dict(dict(sorted(saved["optimizer"].items())))
    assert_array_equal(train(again, resumed, 2), train(layers, optimizer, 2))


@pytest.mark.parametrize(
    ("kind", "slots"),
    [
        (Adamax, "moment inf_norm beta1_pow_acc"),
        (Adagrad, "moment"),
        (RMSProp, "momentum mean_square mean_grad"),
        (Adadelta, "_avg_squared_grad _avg_squared_update"),
        (Lamb, "moment1 moment2 beta1_pow_acc beta2_pow_acc"),
    ],
)
def test_slots_are_paddles(kind, slots):
    x = paddle.create_parameter([1], "float32")
    optimizer = kind(0.1, parameters=[x])
    x.sum().backward()
    optimizer.step()
    assert list(optimizer.state_dict()) == [f"{x.name}_{slot}_0" for slot in slots.split()]


def test_keys_are_paddles():
    x = paddle.create_parameter([1], "float32", name="w")
    optimizer = AdamW(lr.StepDecay(0.5, 1), parameters=[x])
    (2 * x).sum().backward()
    optimizer.step()
    state = optimizer.state_dict()
    assert state.pop("LR_Scheduler") == {"last_epoch": 0, "last_lr": 0.5}
    assert list(state) == ["w_moment1_0", "w_moment2_0", "w_beta1_pow_acc_0", "w_beta2_pow_acc_0"]
    assert_allclose([value.numpy() for value in state.values()], [[0.2], [0.004], [0.81], [0.998001]], 1e-4)


@pytest.mark.parametrize(
    ("kind", "options", "cause"),
    [
        (Momentum, {"depth": 2}, "does not belong"),
        (SGD, {"depth": 2}, "keeps nothing"),
        (Adam, {"depth": 2, "amsgrad": True}, "lacks moment2_max"),
        (Adam, {"depth": 3}, "trains 3"),
        (Adam, {"depth": 2, "width": 3}, r"shape \[2"),
    ],
)
def test_a_state_that_does_not_fit_is_refused_whole(kind, options, cause):
    layers, optimizer = build(Adam, depth=2)
    train(layers, optimizer, 1)
    _, other = build(kind, **options)
    with pytest.raises(ValueError, match=cause):
        other.set_state_dict(optimizer.state_dict())
    assert other.state_dict() == {"LR_Scheduler": {"last_epoch": 0, "last_lr": 0.1}}


def test_an_unused_schedule_is_reported():
    layers, optimizer = build(SGD, depth=1)
    with pytest.warns(UserWarning, match="no scheduler"):
        SGD(0.1, layers.parameters()).set_state_dict(optimizer.state_dict())


def test_arrays_are_restored_on_a_card_without_float64():
    with paddle.device.device_guard("ipu"):
        layers, optimizer = build(Adam, depth=2)
        train(layers, optimizer, 2)
        saved = {name: x.numpy() if paddle.is_tensor(x) else x for name, x in optimizer.state_dict().items()}
        resumed = Adam(lr.StepDecay(0.1, 1, 0.9), parameters=layers.parameters())
        resumed.set_state_dict(saved)
        powers = [resumed.state_dict()[f"{x.weight.name}_beta1_pow_acc_0"].item() for x in layers]
    assert powers == pytest.approx([0.9, 0.9**3])
