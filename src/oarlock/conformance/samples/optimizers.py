"""Samples of the optimizers' steps."""

from typing import Any

import numpy as np

from oarlock.conformance.operands import POSITIVE, between, scalar, tensor
from oarlock.conformance.records import case, record
from oarlock.graph.dtypes import float32, float64
from oarlock.ops import optimizers as ops

_WIDE = (float32, float64)  # numbers arrive in the parameter's own dtype only for these
_X, _SQUARES = tensor(3, 37), tensor(3, 37, domain=POSITIVE)
_PLAIN, _PENALIZED = (_X, _X, scalar(0.1), None, None), (_X, _X, scalar(0.1), scalar(0.2), scalar(0.3))
_MISFIT = (_X, tensor(37), scalar(0.1), None, None)
_MOMENTS = (scalar(0.81), scalar(0.98), _X, _SQUARES)
_BETAS = {"beta1": 0.9, "beta2": 0.99, "epsilon": 1e-3}
_RHO = {"rho": 0.9, "epsilon": 1e-3}


def _total(x: Any, grad: Any, l1: Any, l2: Any) -> Any:
    return grad + (l1 or 0) * np.sign(x) + (l2 or 0) * x


def _momentum(x: Any, grad: Any, rate: Any, *rest: Any, use_nesterov: bool) -> list[Any]:
    l1, l2, mu, rescale, velocity = rest
    grad = _total(x, grad * (rescale or 1), l1, l2)
    velocity = mu * velocity + grad
    return [x - rate * (grad + mu * velocity if use_nesterov else velocity), velocity]


def _adamw(x: Any, grad: Any, rate: Any, *rest: Any, beta1: float, beta2: float, epsilon: float) -> list[Any]:
    l1, l2, decay, power1, power2, first, second, peak = rest
    grad = _total(x, grad, l1, l2)
    moments = [first + (1 - beta1) * (grad - first), second + (1 - beta2) * (grad**2 - second)]
    moments += [] if peak is None else [np.maximum(peak, moments[1])]
    step = moments[0] / (1 - power1) / (np.sqrt(moments[-1] / (1 - power2)) + epsilon)
    return [x - rate * (step + (decay or 0) * x), *moments]


def _adamax(
    x: Any, grad: Any, rate: Any, *rest: Any, beta1: float, beta2: float, epsilon: float
) -> list[Any]:
    l1, l2, power, mean, peak = rest
    grad = _total(x, grad, l1, l2)
    mean, peak = mean + (1 - beta1) * (grad - mean), np.maximum(np.abs(grad), beta2 * peak + epsilon)
    return [x - rate * mean / (1 - power) / peak, mean, peak]


def _adagrad(x: Any, grad: Any, rate: Any, l1: Any, l2: Any, total: Any, epsilon: float) -> list[Any]:
    grad = _total(x, grad, l1, l2)
    return [x - rate * grad / (np.hypot(total**0.5, grad) + epsilon), total + grad**2]


def _rmsprop(x: Any, grad: Any, rate: Any, *rest: Any, rho: float, epsilon: float) -> list[Any]:
    l1, l2, mu, velocity, power, mean = rest
    grad = _total(x, grad, l1, l2)
    power, means = (
        power + (1 - rho) * (grad**2 - power),
        [] if mean is None else [mean + (1 - rho) * (grad - mean)],
    )
    velocity = mu * velocity + rate * grad * (power - sum(means) ** 2 + epsilon) ** -0.5
    return [x - velocity, velocity, power, *means]


def _adadelta(x: Any, grad: Any, rate: Any, *rest: Any, rho: float, epsilon: float) -> list[Any]:
    l1, l2, grads, updates = rest
    grad = _total(x, grad, l1, l2)
    grads = grads + (1 - rho) * (grad**2 - grads)
    update = grad * np.sqrt(updates + epsilon) / np.sqrt(grads + epsilon)
    return [x - rate * update, grads, updates + (1 - rho) * (update**2 - updates)]


def _lamb(x: Any, grad: Any, rate: Any, *rest: Any, adapt: bool, **betas: float) -> list[Any]:
    moved, *moments = _adamw(x, grad, 1, *rest, None, **betas)
    trust = np.linalg.norm(x) / np.linalg.norm(x - moved) if adapt else 1
    return [x - rate * trust * (x - moved), *moments]


def _nadam(x: Any, grad: Any, rate: Any, l1: Any, l2: Any, *rest: Any, **betas: float) -> list[Any]:
    of_grad, of_moment, power2, *moments = rest
    _, first, second = _adamw(x, grad, rate, l1, l2, None, 0, 0, *moments, None, **betas)
    mixed = of_grad * _total(x, grad, l1, l2) + of_moment * first
    return [x - rate * mixed / ((second / (1 - power2)) ** 0.5 + betas["epsilon"]), first, second]


def _radam(x: Any, grad: Any, rate: Any, l1: Any, l2: Any, *rest: Any, **betas: float) -> list[Any]:
    plain, scaled, *moments = rest
    moved, first, second = _adamw(x, grad, rate * scaled, l1, l2, None, 0, 0, *moments, None, **betas)
    return [moved - rate * plain * first, first, second]


def _asgd(x: Any, grad: Any, rate: Any, l1: Any, l2: Any, count: Any, total: Any, oldest: Any) -> list[Any]:
    grad = _total(x, grad, l1, l2)
    return [x - rate * (total + grad - oldest) / count, total + grad - oldest, grad]


def _rprop(x: Any, grad: Any, l1: Any, l2: Any, before: Any, rates: Any, etas: Any, limits: Any) -> list[Any]:
    grad = _total(x, grad, l1, l2)
    rates = np.clip(rates * np.select([grad * before < 0, grad * before > 0], etas, 1), *limits)
    grad = grad * (grad * before >= 0)
    return [x - np.sign(grad) * rates, grad, rates]


record(
    ops.sgd,
    case(*_PENALIZED),
    case(*_PLAIN),
    expected=lambda x, grad, rate, l1, l2: x - rate * _total(x, grad, l1, l2),
    invalid=[case(*_MISFIT)],
    dtypes=_WIDE,
)
record(
    ops.momentum,
    case(*_PENALIZED, scalar(0.9), scalar(0.5), _X, use_nesterov=True),
    case(*_PLAIN, scalar(0.9), None, _X, use_nesterov=False),
    expected=_momentum,
    invalid=[case(*_PLAIN, scalar(0.9), None, tensor(37), use_nesterov=False)],
    dtypes=_WIDE,
)
record(
    ops.adamw,
    case(*_PLAIN, scalar(0.01), *_MOMENTS, None, **_BETAS),
    case(*_PENALIZED, None, *_MOMENTS, _SQUARES, **_BETAS),
    expected=_adamw,
    invalid=[case(*_MISFIT, None, *_MOMENTS, None, **_BETAS)],
    dtypes=_WIDE,
)
record(
    ops.adam,
    case(*_PENALIZED, *_MOMENTS, None, **_BETAS),
    expected=lambda *operands, **attrs: _adamw(*operands[:5], None, *operands[5:], **attrs),
    invalid=[case(*_PLAIN, *_MOMENTS, tensor(37), **_BETAS)],
    dtypes=_WIDE,
)
record(
    ops.adamax,
    case(*_PENALIZED, scalar(0.81), _X, _SQUARES, **_BETAS),
    expected=_adamax,
    invalid=[case(*_PLAIN, scalar(0.81), _X, tensor(37), **_BETAS)],
    dtypes=_WIDE,
)
record(
    ops.adagrad,
    case(*_PENALIZED, _SQUARES, epsilon=1e-3),
    expected=_adagrad,
    invalid=[case(*_MISFIT, _SQUARES, epsilon=1e-3)],
    dtypes=_WIDE,
)
record(
    ops.rmsprop,
    case(*_PENALIZED, scalar(0.9), _X, _SQUARES, tensor(3, 37, domain=between(-0.3, 0.3)), **_RHO),
    case(*_PLAIN, scalar(0.9), _X, _SQUARES, None, **_RHO),
    expected=_rmsprop,
    invalid=[case(*_PLAIN, scalar(0.9), _X, _SQUARES, tensor(37), **_RHO)],
    dtypes=_WIDE,
)
record(
    ops.adadelta,
    case(*_PENALIZED, _SQUARES, _SQUARES, **_RHO),
    expected=_adadelta,
    invalid=[case(*_PLAIN, _SQUARES, tensor(37), **_RHO)],
    dtypes=_WIDE,
)
record(
    ops.lamb,
    case(*_PLAIN, scalar(0.01), *_MOMENTS, adapt=True, **_BETAS),
    case(*_PENALIZED, scalar(0.01), *_MOMENTS, adapt=False, **_BETAS),
    expected=_lamb,
    invalid=[case(*_MISFIT, scalar(0.01), *_MOMENTS, adapt=True, **_BETAS)],
    dtypes=_WIDE,
)
record(
    ops.nadam,
    case(*_PENALIZED, scalar(0.7), scalar(0.5), scalar(0.98), _X, _SQUARES, **_BETAS),
    expected=_nadam,
    invalid=[case(*_MISFIT, scalar(0.7), scalar(0.5), scalar(0.98), _X, _SQUARES, **_BETAS)],
    dtypes=_WIDE,
)
record(
    ops.radam,
    case(*_PENALIZED, scalar(0.7), scalar(0.5), _X, _SQUARES, **_BETAS),
    expected=_radam,
    invalid=[case(*_MISFIT, scalar(0.7), scalar(0.5), _X, _SQUARES, **_BETAS)],
    dtypes=_WIDE,
)
record(
    ops.asgd,
    case(*_PENALIZED, scalar(3.0), _X, _X),
    expected=_asgd,
    invalid=[case(*_PLAIN, scalar(3.0), _X, tensor(37))],
    dtypes=_WIDE,
)
record(
    ops.rprop,
    case(_X, _X, None, scalar(0.3), _X, _SQUARES, etas=(0.5, 1.2), limits=(0.3, 1.5)),
    expected=_rprop,
    invalid=[case(_X, _X, None, None, _X, tensor(37), etas=(0.5, 1.2), limits=(0.3, 1.5))],
    dtypes=_WIDE,
)
