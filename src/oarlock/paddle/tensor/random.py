"""Random tensors. One seed gives the same numbers on every device, but not Paddle's numbers."""

from __future__ import annotations

import math
from typing import Any

from oarlock.graph import DType, Op, dtypes
from oarlock.ops import random
from oarlock.paddle._arguments import Name, ShapeLike, integer, shape_of
from oarlock.paddle._dispatch import Scalar, call, converted, written
from oarlock.paddle._dtypes import DTypeLike, as_dtype, dtype_or_default
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._registry import api
from oarlock.paddle.tensor.creation import new_shape, widest_float
from oarlock.paddle.tensor.math import add, multiply
from oarlock.runtime import generator, state
from oarlock.runtime.generator import Generator


@api("manual_seed", method=False)
def seed(seed: int) -> Generator:
    """Starts the random numbers again from this seed."""
    generator.default.state = (integer("seed", "seed", seed), 0)
    return generator.default


@api(method=False)
def get_rng_state(device: Any = None) -> list[tuple[int, int]]:
    """The state of the one generator that all devices share."""
    return [generator.default.state]


@api(method=False)
def set_rng_state(state_list: list[tuple[int, int]], device: Any = None) -> None:
    """Goes back to a state from `get_rng_state`."""
    ((seed, count),) = state_list
    generator.default.state = (int(seed), int(count))


def _key_for(seed: int) -> tuple[Any, Any]:
    """A seed other than 0 gives the same key each time, and the generator stays put."""
    return Generator(seed).next_key() if seed else state.random_key()


def draw(op: Op, shape: ShapeLike, dtype: DType, seed: int = 0) -> Tensor:
    return call(op, *_key_for(seed), shape=new_shape(op.name, shape), dtype=dtype)


@api(method=False, variadic=True)
def rand(shape: ShapeLike, dtype: DTypeLike = None, name: Name = None) -> Tensor:
    """Uniform on [0, 1)."""
    return draw(random.uniform, shape, dtype_or_default(dtype))


@api("standard_normal", method=False, variadic=True)
def randn(shape: ShapeLike, dtype: DTypeLike = None, name: Name = None) -> Tensor:
    """Normally distributed, with mean 0 and deviation 1."""
    return draw(random.gaussian, shape, dtype_or_default(dtype))


@api(method=False)
def rand_like(input: Tensor, name: Name = None, *, dtype: DTypeLike = None) -> Tensor:
    """`rand` in the shape of `input`."""
    return rand(input._shape, dtype or input.dtype)


@api(method=False)
def randn_like(x: Tensor, dtype: DTypeLike = None, name: Name = None) -> Tensor:
    """`randn` in the shape of `x`."""
    return randn(x._shape, dtype or x.dtype)


@api(method=False)
def uniform(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    min: Any = 0.0,
    max: Any = 1.0,
    seed: int = 0,
    name: Name = None,
) -> Tensor:
    """Uniform from `min` to `max`. A nonzero `seed` gives the same numbers at each call."""
    return add(multiply(draw(random.uniform, shape, dtype_or_default(dtype), seed), max - min), min)


@api(method=False)
def normal(mean: Any = 0.0, std: Any = 1.0, shape: ShapeLike | None = None, name: Name = None) -> Tensor:
    """Normally distributed. If `mean` or `std` is a tensor, it gives the shape."""
    like = mean if isinstance(mean, Tensor) else std
    if isinstance(like, Tensor):
        both = isinstance(std, Tensor) and std.size == like.size
        return add(multiply(randn_like(like), std.reshape(like.shape) if both else std), mean)
    return add(multiply(randn(() if shape is None else shape), std), mean)


@api(function=False)
def uniform_(x: Tensor, min: float = 0.0, max: float = 1.0, seed: int = 0, name: Name = None) -> Tensor:
    """Fills `x` from `uniform`."""
    return written(x, uniform(x._shape, x.dtype, min, max, seed), "uniform_")


@api()
def normal_(x: Tensor, mean: float = 0.0, std: float = 1.0, name: Name = None) -> Tensor:
    """Fills `x` from `normal`."""
    return written(x, randn_like(x) * std + mean, "normal_")


@api(method=False)
def randint(
    low: int = 0, high: Any = None, shape: ShapeLike = (1,), dtype: DTypeLike = None, name: Name = None
) -> Tensor:
    """Integers from `low` up to, but not including, `high`. With one bound, they start at 0."""
    if isinstance(high, list | tuple):  # PyTorch's order
        high, shape = None, high
    low, high = (integer("randint", "a bound", n) for n in ((0, low) if high is None else (low, high)))
    return draw_integers(low, high, shape, as_dtype(dtype or dtypes.int64))


def draw_integers(low: int, high: int, shape: ShapeLike, dtype: DType, seed: int = 0) -> Tensor:
    if low >= high:
        raise ValueError(f"randint: there is no integer from {low} up to {high}")
    count, size = Scalar(high - low, dtypes.int64), new_shape("randint", shape)
    return converted(call(random.randint, *_key_for(seed), count, shape=size) + low, dtype)


@api(method=False)
def randperm(n: int, dtype: DTypeLike = "int64", name: Name = None) -> Tensor:
    """The numbers below `n`, shuffled."""
    return draw_order(n, as_dtype(dtype))


def draw_order(n: int, dtype: DType, seed: int = 0) -> Tensor:
    return converted(draw_integers(0, 2**62, [n], dtypes.int64, seed).argsort(), dtype)


@api()
def bernoulli(x: Tensor, p: float | None = None, name: Name = None) -> Tensor:
    """1 with the probability in `x`, or `p`, and otherwise 0."""
    wide = dtypes.accumulator(x.dtype)
    return converted(rand(x._shape, wide) < (converted(x, wide) if p is None else p), x.dtype)


@api()
def multinomial(x: Tensor, num_samples: int = 1, replacement: bool = False, name: Name = None) -> Any:
    """Draws categories from each row of weights."""
    *batch, _ = shape_of("multinomial", x, 1, 2)
    weights = converted(x.detach(), widest_float())
    needed = 1 if replacement else num_samples
    if not ((weights >= 0) & (weights < math.inf)).all() or ((weights > 0).sum(-1) < needed).any():
        raise ValueError(
            f"multinomial: each row needs {needed} positive weights, and only finite ones from 0 up"
        )
    if not replacement:
        # Each category waits an exponential time at its own rate, and the first to arrive are drawn.
        return (weights / -(1 - rand_like(weights)).log()).topk(num_samples).indices
    totals = weights.cumsum(-1).unsqueeze(-2)
    return (totals <= rand([*batch, num_samples, 1], weights.dtype) * totals[..., -1:]).sum(-1)
