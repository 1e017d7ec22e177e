"""The random numbers that samples are made from. Each lies on the device of the tensor that is given."""

from __future__ import annotations

import math

from oarlock.ops import random
from oarlock.paddle._core.arguments import Ints
from oarlock.paddle._core.call import call, converted, expanded, reshaped, widened
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional.activation import softmax
from oarlock.paddle.tensor.math import clip, log
from oarlock.paddle.tensor.random import draw, multinomial
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.placement import follows_inputs


@follows_inputs
def shares(like: Tensor, shape: Ints, seed: int = 0) -> Tensor:
    """Uniform between 0 and 1, and never either."""
    drawn = draw(random.uniform, shape, like.dtype, seed)
    return clip(drawn, float(like.dtype.limits.eps) / 4)


@follows_inputs
def normals(like: Tensor, shape: Ints, seed: int = 0) -> Tensor:
    return draw(random.gaussian, shape, like.dtype, seed)


def gammas(concentration: Tensor, shape: Ints) -> Tensor:
    """`standard_gamma`, with a gradient."""
    return call(random.standard_gamma, expanded(concentration, shape), *state.random_key())


def proportions(concentration: Tensor, shape: Ints) -> Tensor:
    """Dirichlet draws along the last axis, in logarithms, since gamma draws of a small shape underflow."""
    wide = widened(concentration)
    drawn = softmax(log(gammas(wide + 1, shape)) + log(shares(wide, shape)) / wide)
    limits = concentration.dtype.limits
    return clip(converted(drawn, concentration.dtype), float(limits.tiny), 1 - float(limits.eps) / 2)


def categories(weights: Tensor, shape: Ints) -> Tensor:
    """Positions in the last axis of `weights`, in the shape `[*shape, *other axes]`."""
    *batch, count = weights._shape
    drawn = multinomial(reshaped(weights, math.prod(batch), count), math.prod(shape), True)
    return reshaped(drawn.T, *shape, *batch)
