"""One optimizer step for one parameter. The results are the new parameter and then the new state.

`l1` and `l2` are optional penalties whose gradients are added first. Numbers are 0-d operands in the type
that the parameter's arithmetic is carried out in, and are combined with each other before they meet an
element.
"""

from __future__ import annotations

from oarlock.graph import Value
from oarlock.graph.dtypes import FLOATS
from oarlock.ops.creation import constant
from oarlock.ops.define import composite, require_shape
from oarlock.ops.elementwise import maximum, sign, sqrt, to, widened


def _penalized(wide: Value, grad: Value, l1: Value | None, l2: Value | None) -> Value:
    require_shape("grad", grad, wide.shape)
    grad = to(grad, wide.dtype)
    if l1 is not None:
        grad = grad + l1 * sign(wide)
    return grad if l2 is None else grad + l2 * wide


@composite(FLOATS)
def sgd(param: Value, grad: Value, rate: Value, l1: Value | None, l2: Value | None) -> Value:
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
    """The powers are the betas raised to this step's number. With `moment2_max` it is AMSGrad."""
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
    state = (beta1_pow, beta2_pow, moment1, moment2, moment2_max)
    return tuple(
        adamw.results(param, grad, rate, l1, l2, None, *state, beta1=beta1, beta2=beta2, epsilon=epsilon)
    )
