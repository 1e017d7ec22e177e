"""One optimizer step for one parameter. The results are the new parameter and then the new state.

`l1` and `l2` are optional penalties whose gradients are added first. Numbers are 0-d operands in the type
that the parameter's arithmetic is carried out in, and are combined with each other before they meet an
element.
"""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.graph import Value
from oarlock.graph.dtypes import FLOATS, accumulator
from oarlock.ops.creation import constant
from oarlock.ops.define import composite, require_shape
from oarlock.ops.elementwise import abs_, maximum, minimum, sign, sqrt, to, where, widened
from oarlock.ops.reduction import sum_


def _penalized(wide: Value, grad: Value, l1: Value | None, l2: Value | None) -> Value:
    require_shape("grad", grad, wide.shape)
    grad = to(grad, wide.dtype)
    if l1 is not None:
        grad = grad + l1 * sign(wide)
    return grad if l2 is None else grad + l2 * wide


@composite(FLOATS)
def sgd(param: Value, grad: Value, rate: Value, l1: Value | None, l2: Value | None) -> Value:
    """`param - rate * grad`."""
    wide = widened(param)
    return to(wide - rate * _penalized(wide, grad, l1, l2), param.dtype)


@composite(FLOATS)
def momentum(
    param: Value,
    grad: Value,
    rate: Value,
    l1: Value | None,
    l2: Value | None,
    mu: Value,
    rescale: Value | None,
    velocity: Value,
    *,
    use_nesterov: bool,
) -> tuple[Value, Value]:
    """The velocity becomes `mu * velocity + rescale * grad`, and the parameter moves against it."""
    require_shape("velocity", velocity, param.shape)
    wide = widened(param)
    grad = _penalized(wide, grad if rescale is None else to(grad, wide.dtype) * rescale, l1, l2)
    moved = mu * to(velocity, wide.dtype) + grad
    direction = grad + mu * moved if use_nesterov else moved
    return to(wide - rate * direction, param.dtype), to(moved, velocity.dtype)


@composite(FLOATS)
def adamw(
    param: Value,
    grad: Value,
    rate: Value,
    l1: Value | None,
    l2: Value | None,
    decay: Value | None,
    beta1_pow: Value,
    beta2_pow: Value,
    moment1: Value,
    moment2: Value,
    moment2_max: Value | None,
    *,
    beta1: float,
    beta2: float,
    epsilon: float,
) -> tuple[Value, ...]:
    """Adam, after the parameter has shrunk by `rate * decay`. With `moment2_max` it is AMSGrad.

    The powers are the betas raised to this step's number.
    """
    for name, moment in (("moment1", moment1), ("moment2", moment2), ("moment2_max", moment2_max)):
        require_shape(name, moment, param.shape)
    wide = widened(param)
    grad = _penalized(wide, grad, l1, l2)
    # The betas are rounded as their powers were, so that the first correction cancels exactly.
    keep1, keep2 = (constant(value=beta, dtype=wide.dtype) for beta in (beta1, beta2))
    moments = [
        keep1 * to(moment1, wide.dtype) + (1 - keep1) * grad,
        keep2 * to(moment2, wide.dtype) + (1 - keep2) * (grad * grad),
    ]
    if moment2_max is not None:
        moments.append(maximum(to(moment2_max, wide.dtype), moments[1]))
    root = sqrt(1 - beta2_pow)
    change = (rate * root / (1 - beta1_pow)) * (moments[0] / (sqrt(moments[-1]) + epsilon * root))
    kept = wide if decay is None else (1 - rate * decay) * wide
    return to(kept - change, param.dtype), *(to(moment, moment1.dtype) for moment in moments)


@composite(FLOATS)
def adam(
    param: Value,
    grad: Value,
    rate: Value,
    l1: Value | None,
    l2: Value | None,
    beta1_pow: Value,
    beta2_pow: Value,
    moment1: Value,
    moment2: Value,
    moment2_max: Value | None,
    *,
    beta1: float,
    beta2: float,
    epsilon: float,
) -> tuple[Value, ...]:
    """`adamw` without its decay."""
    state = (beta1_pow, beta2_pow, moment1, moment2, moment2_max)
    return tuple(
        adamw.results(param, grad, rate, l1, l2, None, *state, beta1=beta1, beta2=beta2, epsilon=epsilon)
    )


def _widened_state(param: Value, **state: Value) -> list[Value]:
    for name, tensor in state.items():
        require_shape(name, tensor, param.shape)
    return [to(tensor, accumulator(param.dtype)) for tensor in state.values()]


def _narrowed(new: Sequence[Value], *old: Value) -> tuple[Value, ...]:
    return tuple(to(value, before.dtype) for value, before in zip(new, old, strict=True))


def _averaged(old: Value, new: Value, beta: float) -> Value:
    keep = constant(value=beta, dtype=old.dtype)  # rounded as in `adamw`
    return keep * old + (1 - keep) * new


@composite(FLOATS)
def adamax(
    param: Value, grad: Value, rate: Value, l1: Value | None, l2: Value | None, beta1_pow: Value,
    moment: Value, inf_norm: Value, *, beta1: float, beta2: float, epsilon: float,
) -> tuple[Value, ...]:  # fmt: skip
    """Adam, with a decaying maximum of the gradient's size in place of the second moment's root."""
    wide, (mean, peak) = widened(param), _widened_state(param, moment=moment, inf_norm=inf_norm)
    grad = _penalized(wide, grad, l1, l2)
    mean, peak = _averaged(mean, grad, beta1), maximum(abs_(grad), beta2 * peak + epsilon)
    return _narrowed([wide - (rate / (1 - beta1_pow)) * (mean / peak), mean, peak], param, moment, inf_norm)


@composite(FLOATS)
def adagrad(
    param: Value, grad: Value, rate: Value, l1: Value | None, l2: Value | None, moment: Value, *,
    epsilon: float,
) -> tuple[Value, ...]:  # fmt: skip
    """The step is divided by the root of `moment`, which sums the squared gradients."""
    wide, (total,) = widened(param), _widened_state(param, moment=moment)
    grad = _penalized(wide, grad, l1, l2)
    total = total + grad * grad
    return _narrowed([wide - rate * grad / (sqrt(total) + epsilon), total], param, moment)


@composite(FLOATS)
def rmsprop(
    param: Value, grad: Value, rate: Value, l1: Value | None, l2: Value | None, mu: Value, velocity: Value,
    mean_square: Value, mean_grad: Value | None, *, rho: float, epsilon: float,
) -> tuple[Value, ...]:  # fmt: skip
    """With `mean_grad` it is centred: the gradient's variance takes the place of its mean square."""
    state = {"velocity": velocity, "mean_square": mean_square}
    state |= {} if mean_grad is None else {"mean_grad": mean_grad}
    wide, (moved, power, *means) = widened(param), _widened_state(param, **state)
    grad = _penalized(wide, grad, l1, l2)
    power, means = _averaged(power, grad * grad, rho), [_averaged(mean, grad, rho) for mean in means]
    # Rounding must not make a variance negative.
    spread = power - minimum(means[0] * means[0], power) if means else power
    moved = mu * moved + rate * grad / sqrt(spread + epsilon)
    return _narrowed([wide - moved, moved, power, *means], param, *state.values())


@composite(FLOATS)
def adadelta(
    param: Value, grad: Value, rate: Value, l1: Value | None, l2: Value | None, squared_grad: Value,
    squared_update: Value, *, rho: float, epsilon: float,
) -> tuple[Value, ...]:  # fmt: skip
    """The step is scaled by the root of the averaged squared updates over the averaged squared gradients."""
    grads, updates = _widened_state(param, squared_grad=squared_grad, squared_update=squared_update)
    wide = widened(param)
    grad = _penalized(wide, grad, l1, l2)
    grads = _averaged(grads, grad * grad, rho)
    update = sqrt((updates + epsilon) / (grads + epsilon)) * grad
    new = [wide - rate * update, grads, _averaged(updates, update * update, rho)]
    return _narrowed(new, param, squared_grad, squared_update)


@composite(FLOATS)
def lamb(
    param: Value, grad: Value, rate: Value, l1: Value | None, l2: Value | None, decay: Value,
    beta1_pow: Value, beta2_pow: Value, moment1: Value, moment2: Value, *, beta1: float, beta2: float,
    epsilon: float, adapt: bool,
) -> tuple[Value, ...]:  # fmt: skip
    """With `adapt`, the direction is scaled to the parameter's length, unless either is all zeros."""
    wide, (first, second) = widened(param), _widened_state(param, moment1=moment1, moment2=moment2)
    grad = _penalized(wide, grad, l1, l2)
    first, second = _averaged(first, grad, beta1), _averaged(second, grad * grad, beta2)
    direction = first / (1 - beta1_pow) / (sqrt(second / (1 - beta2_pow)) + epsilon) + decay * wide
    if adapt:
        own, other = (sqrt(sum_(x * x, axis=tuple(range(x.ndim)), keepdim=False)) for x in (wide, direction))
        rate = rate * where((own > 0) & (other > 0), own / other, 1)
    return _narrowed([wide - rate * direction, first, second], param, moment1, moment2)


@composite(FLOATS)
def nadam(
    param: Value, grad: Value, rate: Value, l1: Value | None, l2: Value | None, grad_weight: Value,
    moment_weight: Value, beta2_pow: Value, moment1: Value, moment2: Value, *, beta1: float, beta2: float,
    epsilon: float,
) -> tuple[Value, ...]:  # fmt: skip
    """Adam, with a mixture of the gradient and the first moment in place of that moment."""
    wide, (first, second) = widened(param), _widened_state(param, moment1=moment1, moment2=moment2)
    grad = _penalized(wide, grad, l1, l2)
    first, second = _averaged(first, grad, beta1), _averaged(second, grad * grad, beta2)
    direction = (grad_weight * grad + moment_weight * first) / (sqrt(second / (1 - beta2_pow)) + epsilon)
    return _narrowed([wide - rate * direction, first, second], param, moment1, moment2)


@composite(FLOATS)
def radam(
    param: Value, grad: Value, rate: Value, l1: Value | None, l2: Value | None, plain_weight: Value,
    scaled_weight: Value, moment1: Value, moment2: Value, *, beta1: float, beta2: float, epsilon: float,
) -> tuple[Value, ...]:  # fmt: skip
    """The weights mix the first moment with its quotient by the root of the second."""
    wide, (first, second) = widened(param), _widened_state(param, moment1=moment1, moment2=moment2)
    grad = _penalized(wide, grad, l1, l2)
    first, second = _averaged(first, grad, beta1), _averaged(second, grad * grad, beta2)
    scale = plain_weight + where(scaled_weight > 0, scaled_weight / (sqrt(second) + epsilon), 0)
    return _narrowed([wide - rate * scale * first, first, second], param, moment1, moment2)


@composite(FLOATS)
def asgd(
    param: Value, grad: Value, rate: Value, l1: Value | None, l2: Value | None, count: Value, total: Value,
    oldest: Value,
) -> tuple[Value, ...]:  # fmt: skip
    """The gradient replaces `oldest` in the `total` of `count` gradients."""
    wide, (summed, dropped) = widened(param), _widened_state(param, total=total, oldest=oldest)
    grad = _penalized(wide, grad, l1, l2)
    summed = summed - dropped + grad
    return _narrowed([wide - (rate / count) * summed, summed, grad], param, total, oldest)


@composite(FLOATS)
def rprop(
    param: Value, grad: Value, l1: Value | None, l2: Value | None, previous: Value, rates: Value, *,
    etas: tuple[float, float], limits: tuple[float, float],
) -> tuple[Value, ...]:  # fmt: skip
    """An element whose gradient has turned stays where it is, and that gradient is forgotten."""
    wide, (before, lengths) = widened(param), _widened_state(param, previous=previous, rates=rates)
    grad = _penalized(wide, grad, l1, l2)
    turn = sign(grad) * sign(before)
    lengths = where(turn < 0, lengths * etas[0], where(turn > 0, lengths * etas[1], lengths))
    lengths, grad = minimum(maximum(lengths, limits[0]), limits[1]), where(turn < 0, 0, grad)
    return _narrowed([wide - sign(grad) * lengths, grad, lengths], param, previous, rates)
