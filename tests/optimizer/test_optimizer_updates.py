import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oarlock
from oarlock import paddle
from oarlock.paddle.nn import ClipGradByGlobalNorm, ClipGradByNorm, ClipGradByValue
from oarlock.paddle.optimizer import SGD, Adadelta, Adagrad, Adam, Adamax, AdamW, Lamb, Momentum, RMSProp, lr
from oarlock.paddle.regularizer import L1Decay, L2Decay

START = np.array([1.0, -2.0, 0.5])
GRADIENTS = np.array([[3.0, -1.0, 0.25], [0.1, 2.0, -4.0], [0.2, 0.1, 1.0]])


def parameter(values=START, dtype="float32", **attributes):
    made = paddle.create_parameter([len(values)], dtype, attr=paddle.ParamAttr(**attributes))
    made.set_value(paddle.to_tensor(np.asarray(values)).astype(dtype))
    return made


def give(x, gradient):
    (x * paddle.to_tensor(np.asarray(gradient)).astype(x.dtype)).sum().backward()


def train(optimizer, x, gradients=GRADIENTS):
    for gradient in gradients:
        give(x, gradient)
        optimizer.step()
        optimizer.clear_grad()
    return x.astype("float64").numpy()


def textbook_momentum(mu=0.0, nesterov=False, penalty=lambda x: 0, rescale=1):
    x, velocity = START, 0
    for gradient in GRADIENTS:
        gradient = gradient * rescale + penalty(x)
        velocity = mu * velocity + gradient
        x = x - 0.1 * (gradient + mu * velocity if nesterov else velocity)
    return x


def textbook_adam(rate=0.1, b1=0.9, b2=0.999, epsilon=1e-8, l2=0, decay=0, amsgrad=False):
    x, m, v, most = START, 0, 0, 0
    for t, gradient in enumerate(GRADIENTS, 1):
        gradient = gradient + l2 * x
        m, v = b1 * m + (1 - b1) * gradient, b2 * v + (1 - b2) * gradient**2
        most = np.maximum(most, v) if amsgrad else v
        x = x * (1 - rate * decay) - rate * m / (1 - b1**t) / (np.sqrt(most / (1 - b2**t)) + epsilon)
    return x


def textbook_adamax(b1=0.9, l2=0):
    x, m, most = START, 0, 0
    for t, gradient in enumerate(GRADIENTS, 1):
        gradient = gradient + l2 * x
        m, most = b1 * m + (1 - b1) * gradient, np.maximum(0.999 * most + 1e-8, abs(gradient))
        x = x - 0.1 / (1 - b1**t) * m / most
    return x


def textbook_adagrad(start=0):
    return START - 0.1 * (GRADIENTS / (np.sqrt(start + np.cumsum(GRADIENTS**2, 0)) + 1e-6)).sum(0)


def textbook_rmsprop(rho=0.95, mu=0, centered=False):
    x, m, v, velocity = START, 0, 0, 0
    for gradient in GRADIENTS:
        m, v = rho * m + (1 - rho) * gradient, rho * v + (1 - rho) * gradient**2
        velocity = mu * velocity + 0.1 * gradient / np.sqrt(v - centered * m**2 + 1e-6)
        x = x - velocity
    return x


def textbook_adadelta(rho=0.95, epsilon=1e-6):
    x, v, u = START, 0, 0
    for gradient in GRADIENTS:
        v = rho * v + (1 - rho) * gradient**2
        change = gradient * np.sqrt((u + epsilon) / (v + epsilon))
        x, u = x - 0.1 * change, rho * u + (1 - rho) * change**2
    return x


def textbook_lamb(decay=0.01):
    x, m, v = START, 0, 0
    for t, gradient in enumerate(GRADIENTS, 1):
        m, v = 0.9 * m + 0.1 * gradient, 0.999 * v + 0.001 * gradient**2
        direction = m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-6) + decay * x
        x = x - 0.1 * direction * np.linalg.norm(x) / np.linalg.norm(direction)
    return x


@pytest.mark.parametrize(
    ("kind", "options", "expected"),
    [
        (SGD, {}, textbook_momentum()),
        (SGD, {"weight_decay": 0.3}, textbook_momentum(penalty=lambda x: 0.3 * x)),
        (SGD, {"weight_decay": L1Decay(0.3)}, textbook_momentum(penalty=lambda x: 0.3 * np.sign(x))),
        (Momentum, {}, textbook_momentum(0.9)),
        (Momentum, {"momentum": 0.5, "use_nesterov": True}, textbook_momentum(0.5, True)),
        (
            Momentum,
            {"rescale_grad": 0.25, "weight_decay": 1},
            textbook_momentum(0.9, False, lambda x: x, 0.25),
        ),
        (Adam, {}, textbook_adam()),
        (Adam, {"beta2": 0.5, "amsgrad": True}, textbook_adam(b2=0.5, amsgrad=True)),
        (
            Adam,
            {"beta1": 0, "epsilon": 0.5, "weight_decay": L2Decay(2)},
            textbook_adam(b1=0, epsilon=0.5, l2=2),
        ),
        (AdamW, {}, textbook_adam(decay=0.01)),
        (AdamW, {"weight_decay": 0.5, "lr_ratio": lambda x: 0.5}, textbook_adam(0.05, decay=0.5)),
        (AdamW, {"apply_decay_param_fun": lambda name: False}, textbook_adam()),
        (Adamax, {}, textbook_adamax()),
        (Adamax, {"beta1": 0.5, "weight_decay": 2}, textbook_adamax(0.5, 2)),
        (Adagrad, {}, textbook_adagrad()),
        (Adagrad, {"initial_accumulator_value": 3}, textbook_adagrad(3)),
        (RMSProp, {}, textbook_rmsprop()),
        (RMSProp, {"rho": 0.5, "momentum": 0.7, "centered": True}, textbook_rmsprop(0.5, 0.7, True)),
        (Adadelta, {}, textbook_adadelta()),
        (Adadelta, {"rho": 0.5, "epsilon": 0.1}, textbook_adadelta(0.5, 0.1)),
        (Lamb, {}, textbook_lamb()),
        (Lamb, {"lamb_weight_decay": 0, "always_adapt": True}, textbook_lamb(0)),
        (Lamb, {"exclude_from_weight_decay_fn": lambda x: x.ndim == 1}, textbook_adam(epsilon=1e-6)),
    ],
)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-12)])
def test_updates_follow_the_textbook(kind, options, expected, dtype, tolerance):
    x = parameter(dtype=dtype)
    assert_allclose(train(kind(0.1, parameters=[x], **options), x), expected, atol=tolerance, rtol=0)


def test_lamb_moves_a_parameter_of_zeros():
    x = parameter([0.0, 0.0])
    assert_allclose(train(Lamb(0.1, parameters=[x]), x, [[2.0, -3.0]]), [-0.1, 0.1], 1e-5)


def test_a_parameters_own_rate_multiplies_and_its_regularizer_replaces():
    x = parameter(learning_rate=0.5, regularizer=L2Decay(0.3))
    assert_allclose(
        train(SGD(0.2, [x], weight_decay=9), x), textbook_momentum(penalty=lambda x: 0.3 * x), 1e-5
    )


def test_groups_have_their_own_settings():
    x, y = parameter(), parameter()
    groups = [{"params": [x], "learning_rate": 0.5, "beta1": 0.5, "weight_decay": 0.0}, {"params": [y]}]
    optimizer = AdamW(0.1, parameters=groups, weight_decay=0.2)
    for gradient in GRADIENTS:
        give(x + y, gradient)
        optimizer.step()
        optimizer.clear_grad()
    assert_allclose(x.numpy(), textbook_adam(0.05, b1=0.5), 1e-5)
    assert_allclose(y.numpy(), textbook_adam(decay=0.2), 1e-5)


@pytest.mark.parametrize(
    ("clip", "expected"),
    [
        (ClipGradByValue(3.5, -1), [3, -1, 3.5]),
        (ClipGradByNorm(10), [3, -4, 10]),
        (ClipGradByGlobalNorm(6.5), [1.5, -2, 6]),
        (ClipGradByGlobalNorm(float("inf")), [3, -4, 12]),
    ],
)
def test_clipping(clip, expected):
    parameters = [parameter([0.0, 0.0]), parameter([0.0]), parameter([0.0], need_clip=False)]
    give(paddle.concat(parameters), [3.0, -4.0, 12.0, 100.0])
    SGD(1.0, parameters, grad_clip=clip).step()
    assert_allclose(-paddle.concat(parameters).numpy(), [*expected, 100], 1e-6)


@pytest.mark.parametrize(("multi_precision", "expected"), [(False, 1), (True, 1 - 2**-8)])
def test_master_weights_keep_small_steps(multi_precision, expected):
    x = parameter([1.0], "bfloat16")
    assert train(SGD(2**-11, [x], multi_precision=multi_precision), x, [[1.0]] * 8) == expected


def test_a_cleared_gradient_is_zero_and_an_absent_one_is_skipped():
    x = parameter([0.0])
    optimizer = Momentum(1.0, 0.5, [x])
    train(optimizer, x, [[1.0]])
    optimizer.step()
    optimizer.clear_grad(set_to_zero=False)
    optimizer.step()
    assert x.item() == -1.5


def test_minimize_and_rates():
    x, y = parameter([0.0]), parameter([0.0])
    optimizer = SGD(1.0, [x, y])
    optimizer.set_lr(0.25)
    loss = (x + y).sum()
    loss.backward()
    optimizer.minimize(loss, no_grad_set={y.name})
    assert (x.item(), y.item(), optimizer.get_lr()) == (-0.25, 0, 0.25)
    optimizer.set_lr_scheduler(lr.StepDecay(0.5, 1))
    assert optimizer.get_lr() == 0.5
    with pytest.raises(RuntimeError, match="StepDecay"):
        optimizer.set_lr(0.1)


def test_a_leaf_that_is_a_view_is_updated():
    x = paddle.zeros([4]).reshape([2, 2])
    x.stop_gradient = False
    assert_array_equal(train(SGD(1.0, [x]), x, [np.eye(2)] * 2), -2 * np.eye(2))


def test_later_steps_compile_nothing_and_keep_no_old_values(each_tier):
    x, schedule = parameter(np.ones(29)), lr.ExponentialDecay(0.1, 0.9)
    optimizer = AdamW(schedule, parameters=[x], grad_clip=ClipGradByGlobalNorm(1.0))
    train(optimizer, x, np.ones((2, 29)))
    old = [weakref.ref(held._cell.value) for held in (x, *optimizer._states[x].tensors.values())]
    with oarlock.observe() as seen:
        for _ in range(3):
            schedule.step()
            give(x, np.ones(29))
            optimizer.step()
            optimizer.clear_grad()
    assert seen.kernels and not seen.compilations
    assert [reference() for reference in old] == [None] * 3


def test_a_failed_step_changes_nothing():
    x = parameter()
    optimizer = Adam(0.1, parameters=[x])
    train(optimizer, x, GRADIENTS[:1])
    with pytest.raises((ValueError, IndexError)):
        paddle.nn.functional.cross_entropy(x.reshape([1, 3]), paddle.to_tensor([7])).backward()
        optimizer.step()
    optimizer.clear_grad()
    assert_allclose(train(optimizer, x, GRADIENTS[1:]), textbook_adam(), 1e-5)


@pytest.mark.parametrize(
    ("make", "error", "cause"),
    [
        (lambda x: SGD(0.1), AttributeError, "parameters"),
        (lambda x: SGD(0.1, x), TypeError, "list"),
        (lambda x: SGD([x], [x]), TypeError, "learning_rate"),
        (lambda x: SGD(0.1, [{"params": [x]}, {"params": [x]}]), ValueError, "more than one group"),
        (lambda x: Adam(beta2=1, parameters=[x]), ValueError, "beta2"),
        (lambda x: Adamax(beta1=1, parameters=[x]), ValueError, "beta1"),
        (lambda x: RMSProp(0.1, momentum=-1, parameters=[x]), ValueError, "momentum"),
        (lambda x: Adadelta(parameters=[{"params": [x], "rho": None}]), ValueError, "rho"),
        (lambda x: AdamW(parameters=[x], weight_decay=L2Decay(1)), TypeError, "weight_decay"),
    ],
)
def test_wrong_arguments(make, error, cause):
    with pytest.raises(error, match=cause):
        make(parameter())


def test_centred_rmsprop_stays_finite_when_the_gradient_stops_varying():
    x = paddle.create_parameter([64], "float32")
    optimizer = RMSProp(1e-6, rho=0.3, centered=True, parameters=[x])
    for _ in range(30):
        (x * paddle.linspace(10, 1000, 64)).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
    assert np.isfinite(x.numpy()).all()
