"""The optimizers' steps, which operator tests and devices' tables name."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from oarlock import paddle
from oarlock.graph import Op, dtypes
from oarlock.ops import optimizers
from oarlock.paddle._core.call import Scalar, call_many, converted
from oarlock.paddle._opset.schema import Legacy, legacy_only, number
from oarlock.paddle._tensor import Tensor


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
