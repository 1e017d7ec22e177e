"""The optimizers' steps, which operator tests and devices' tables name."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from oarlock import paddle
from oarlock.graph import Op, dtypes
from oarlock.ops import optimizers
from oarlock.paddle._core.call import Scalar, call_many, converted, widened
from oarlock.paddle._opset.schema import Legacy, f32, f32s, legacy_only, number, operator, serving, strs
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.random import gaussian


def _step(function: Callable[..., Any]) -> Callable[..., Any]:
    """Declares a step whose first operand and result are the parameter. Its master copy is handled here."""

    @legacy_only
    @functools.wraps(function)
    def with_master(param: Tensor, *operands: Any, **attrs: Any) -> Any:
        *others, master = operands
        moved, *state = function(param if master is None else master, *others, **attrs)
        return converted(moved, param.dtype), None if master is None else moved, *state

    return function


def _beside(param: Tensor, *numbers: Any) -> list[Any]:
    """Operands of an optimizer's step, in the dtype of its arithmetic."""
    wide = dtypes.accumulator(param.dtype)
    return [converted(x.reshape([]), wide) if isinstance(x, Tensor) else Scalar(x, wide) for x in numbers]


def _run(op: Op, param: Tensor, grad: Tensor, rate: Tensor, *rest: Any, **attrs: Any) -> list[Tensor]:
    return call_many(op, param, grad, *_beside(param, rate), None, None, *rest, **attrs)


def _unless(skip: Tensor | None, old: Sequence[Any], new: Sequence[Any]) -> list[Any]:
    return [y if skip is None else paddle.where(skip.reshape([]), x, y) for x, y in zip(old, new)]


@_step
def sgd(param: Tensor, grad: Tensor, rate: Tensor) -> Any:
    return _run(optimizers.sgd, param, grad, rate)


@_step
def momentum(
    param: Tensor, grad: Tensor, velocity: Tensor, rate: Tensor, *, mu: Legacy, use_nesterov: Legacy = False,
    regularization_method: Legacy = "", regularization_coeff: Legacy = 0.0, rescale_grad: Legacy = 1.0,
) -> Any:  # fmt: skip
    decay = regularization_coeff if regularization_method == "l2_decay" else 0
    rate, *factors = _beside(param, rate, decay, mu, rescale_grad)
    return call_many(
        optimizers.momentum, param, grad, rate, None, *factors, velocity, use_nesterov=use_nesterov
    )


@_step
def adam(
    param: Tensor, grad: Tensor, rate: Tensor, *state: Any, coeff: Legacy = 0.01, with_decay: Legacy = False,
    lr_ratio: Legacy = 1.0, amsgrad: Legacy = False, use_global_beta_pow: Legacy = False,
) -> Any:  # fmt: skip
    moments, powers, (peak, skip, *given) = state[:2], state[2:4], state[4:]
    if amsgrad and peak is None:
        raise ValueError("adam: amsgrad needs Moment2Max")
    settings = {key: float(number(x)) for key, x in zip(("beta1", "beta2", "epsilon"), given)}
    op, decay = (optimizers.adamw, [coeff]) if with_decay else (optimizers.adam, [])
    operands = *_beside(param, *decay, *powers), *moments, peak if amsgrad else None
    new = _run(op, param, grad, rate * lr_ratio, *operands, **settings)
    new[3:3] = powers[0] * settings["beta1"], powers[1] * settings["beta2"]
    new = _unless(skip, (param, *state), new)
    if use_global_beta_pow:  # another operator advances the powers
        new[3:5] = (paddle.zeros([0], power.dtype) for power in powers)
    return new


@_step
def lamb(
    param: Tensor, grad: Tensor, rate: Tensor, *state: Any, weight_decay: Legacy, beta1: Legacy = 0.9,
    beta2: Legacy = 0.999, epsilon: Legacy = 1e-6, always_adapt: Legacy = False,
) -> Any:  # fmt: skip
    moments, powers, skip = state[:2], state[2:4], state[4]
    settings = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon, "adapt": weight_decay > 0 or always_adapt}
    new = _run(
        optimizers.lamb, param, grad, rate, *_beside(param, weight_decay, *powers), *moments, **settings
    )
    return _unless(skip, (param, *state), [*new, powers[0] * beta1, powers[1] * beta2])


@_step
def adamax(
    param: Tensor, grad: Tensor, rate: Tensor, moment: Tensor, peak: Tensor, power: Tensor, *,
    beta1: Legacy = 0.9, beta2: Legacy = 0.999, epsilon: Legacy = 1e-8,
) -> Any:  # fmt: skip
    state = *_beside(param, power), moment, peak
    return _run(optimizers.adamax, param, grad, rate, *state, beta1=beta1, beta2=beta2, epsilon=epsilon)


@_step
def adagrad(*operands: Tensor, epsilon: Legacy = 1e-6) -> Any:
    return _run(optimizers.adagrad, *operands, epsilon=epsilon)


@_step
def adadelta(*operands: Tensor, rho: Legacy = 0.95, epsilon: Legacy = 1e-6) -> Any:
    return _run(optimizers.adadelta, *operands, rho=rho, epsilon=epsilon)


@_step
def rmsprop(
    param: Tensor, grad: Tensor, rate: Tensor, velocity: Tensor, power: Tensor, mean: Tensor | None, *,
    epsilon: Legacy = 1e-10, decay: Legacy = 0.9, momentum: Legacy = 0.0, centered: Legacy = False,
) -> Any:  # fmt: skip
    if centered and mean is None:
        raise ValueError("rmsprop: centered needs MeanGrad")
    state = *_beside(param, momentum), velocity, power, mean if centered else None
    new = _run(optimizers.rmsprop, param, grad, rate, *state, rho=decay, epsilon=epsilon)
    return new if centered else [*new, mean]


@_step
def asgd(param: Tensor, grad: Tensor, rate: Tensor, total: Tensor, oldest: Tensor, count: Tensor) -> Any:
    return _run(optimizers.asgd, param, grad, rate, *_beside(param, count), total, oldest)


@_step
def rprop(param: Tensor, grad: Tensor, previous: Tensor, rates: Tensor, limits: Tensor, etas: Tensor) -> Any:
    settings = {"etas": tuple(etas.tolist()), "limits": tuple(limits.tolist())}
    return call_many(optimizers.rprop, param, grad, None, None, previous, rates, **settings)


@_step
def nadam(
    param: Tensor, grad: Tensor, rate: Tensor, decayed: Tensor, power: Tensor, product: Tensor,
    *moments: Tensor, beta1: Legacy = 0.9, beta2: Legacy = 0.999, epsilon: Legacy = 1e-8,
    momentum_decay: Legacy = 0.004,
) -> Any:  # fmt: skip
    now, ahead = (beta1 * (1 - (widened(decayed) * 0.96**n) ** momentum_decay / 2) for n in (1, 2))
    product, power = widened(product) * now, widened(power) * beta2
    weights = (1 - now) / (1 - product), ahead / (1 - product * ahead), power
    settings = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon}
    new = _run(optimizers.nadam, param, grad, rate, *weights, *moments, **settings)
    return *new, *(converted(x, decayed.dtype) for x in (decayed * 0.96, power, product))


@_step
def radam(
    param: Tensor, grad: Tensor, rate: Tensor, power1: Tensor, power2: Tensor, rho: Tensor, *moments: Tensor,
    beta1: Legacy = 0.9, beta2: Legacy = 0.999, epsilon: Legacy = 1e-8,
) -> Any:  # fmt: skip
    power1, power2, limit = widened(power1) * beta1, widened(power2) * beta2, 2 / (1 - beta2) - 1
    moved = (widened(rho) * (beta2 - power2) + power2) / (1 - power2)
    span = limit - 2 * moved
    trust = ((span - 4) * (span - 2) * limit / ((limit - 4) * (limit - 2) * span) * (1 - power2)).sqrt()
    weights = (x / (1 - power1) for x in ((span <= 5).astype(span.dtype), paddle.where(span > 5, trust, 0)))
    settings = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon}
    new = _run(optimizers.radam, param, grad, rate, *weights, *moments, **settings)
    return *new, *(converted(x, rho.dtype) for x in (power1, power2, moved))


@legacy_only
def sparse_momentum(
    param: Tensor, rows: Tensor, index: Tensor, axis: Any, *operands: Any, mu: Legacy,
    use_nesterov: Legacy = False, regularization_method: Legacy = "", regularization_coeff: Legacy = 0.0,
    rescale_grad: Legacy = 1.0,
) -> Any:  # fmt: skip
    """The gradient is `rows` at `index`, and zero elsewhere."""
    grad = paddle.zeros_like(widened(param)).index_add(index.flatten(), int(axis), widened(rows))
    return serving("momentum").function(
        param, grad, *operands, mu=mu, use_nesterov=use_nesterov, regularization_method=regularization_method,
        regularization_coeff=regularization_coeff, rescale_grad=rescale_grad,
    )  # fmt: skip


@legacy_only
def lars_momentum(
    params: list[Tensor], grads: list[Tensor], velocities: list[Tensor], rates: list[Tensor], masters: Any, *,
    mu: Legacy, lars_coeff: Legacy = 0.001, lars_weight_decay: Legacy = (0.0005,), epsilon: Legacy = 0.0,
    rescale_grad: Legacy = 1.0,
) -> Any:  # fmt: skip
    """Each parameter's rate is scaled by its norm over its gradient's (You, Gitman and Ginsburg, 2017)."""
    moved, speeds, decays = [], [], np.broadcast_to(lars_weight_decay, len(params)).tolist()
    for param, grad, velocity, rate, decay in zip(masters or params, grads, velocities, rates, decays):
        grad = converted(grad, param.dtype) * rescale_grad
        own, other = param.norm(), grad.norm()
        trust = lars_coeff * own / (other + decay * own + epsilon)
        trust = paddle.where((own > 0) & (other > 0) & (decay > 0), trust, 1)
        speeds.append(mu * velocity + converted(rate, param.dtype) * trust * (grad + decay * param))
        moved.append(param - speeds[-1])
    return [converted(x, y.dtype) for x, y in zip(moved, params)], moved if masters else [], speeds


@legacy_only
def decayed_adagrad(
    param: Tensor, grad: Tensor, rate: Tensor, moment: Tensor, *, decay: Legacy = 0.95, epsilon: Legacy = 1e-6
) -> Any:
    moment = decay * moment + (1 - decay) * grad.square()
    return param - rate * grad / (moment.sqrt() + epsilon), moment


@legacy_only
def dpsgd(
    param: Tensor, grad: Tensor, rate: Tensor, *, clip: Legacy = 10.0, batch_size: Legacy = 16.0,
    sigma: Legacy = 1.0, seed: Legacy = 0,
) -> Any:  # fmt: skip
    """A step by the clipped gradient and noise, for differential privacy (Abadi and others, 2016)."""
    noise = gaussian(param._shape, 0, 1, seed, param.dtype) * (sigma / batch_size)
    return param - rate * (grad / (grad.norm() / clip).clip(1) + noise)


@legacy_only
def ftrl(
    param: Tensor, grad: Tensor, rate: Tensor, squares: Tensor, linear: Tensor, *, l1: Legacy = 0.0,
    l2: Legacy = 0.0, lr_power: Legacy = -0.5,
) -> Any:  # fmt: skip
    """Follows the regularised leader (McMahan and others, 2013)."""
    grown = squares + grad.square()
    before, after = (x**-lr_power / rate for x in (squares, grown))
    linear = linear + grad - (after - before) * param
    return paddle.where(linear.abs() > l1, (l1 * linear.sign() - linear) / (after + 2 * l2), 0), grown, linear


def _each(kind: str, calls: Iterable[tuple[Sequence[Any], dict[str, Any]]]) -> list[list[Any]]:
    """For each result of that step: its list over the parameters, which is empty if none has it."""
    results = [serving(kind).function(*operands, **attrs) for operands, attrs in calls]
    return [[x for x in column if x is not None] for column in zip(*results)]


def _by_parameter(*lists: Any) -> Any:
    """A list may be absent, or have one item for all."""
    count = len(lists[0])
    return zip(
        *(items if items and len(items) > 1 else [*(items or [None])] * count for items in lists), strict=True
    )


@operator()
def merged_adam(
    params: list[Tensor], grads: Any, rates: Any, firsts: Any, seconds: Any, peaks: Any, powers1: Any,
    powers2: Any, masters: Any, *, beta1: f32 = 0.9, beta2: f32 = 0.999, epsilon: f32 = 1e-8,
    multi_precision: bool = False, use_global_beta_pow: bool = False, amsgrad: bool = False,
) -> Any:  # fmt: skip
    lists = (
        params,
        grads,
        rates,
        firsts,
        seconds,
        powers1,
        powers2,
        peaks,
        masters if multi_precision else None,
    )
    attrs = {"amsgrad": amsgrad, "use_global_beta_pow": use_global_beta_pow}
    calls = (((*own, None, beta1, beta2, epsilon, master), attrs) for *own, master in _by_parameter(*lists))
    params, masters, firsts, seconds, powers1, powers2, *new_peaks = _each("adam", calls)
    return params, firsts, seconds, new_peaks[0] if new_peaks else peaks or [], powers1, powers2, masters


@operator()
def merged_momentum(
    params: list[Tensor], grads: Any, velocities: Any, rates: Any, masters: Any, *, mu: f32,
    use_nesterov: bool = False, regularization_method: strs = (), regularization_coeff: f32s = (),
    multi_precision: bool = False, rescale_grad: f32 = 1.0,
) -> Any:  # fmt: skip
    lists = params, grads, velocities, rates, masters if multi_precision else None
    attrs = {"mu": mu, "use_nesterov": use_nesterov, "rescale_grad": rescale_grad}
    calls = (
        (own, attrs | {"regularization_method": method, "regularization_coeff": coeff})
        for *own, method, coeff in _by_parameter(*lists, regularization_method, regularization_coeff)
    )
    params, masters, velocities = _each("momentum", calls)
    return params, velocities, masters
