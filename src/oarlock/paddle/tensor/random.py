"""Random tensors. One seed gives the same numbers on every device, but not Paddle's numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from oarlock.graph import DType, Op, dtypes
from oarlock.ops import random
from oarlock.paddle._core.arguments import Name, ShapeLike, integer, shape_of
from oarlock.paddle._core.call import Scalar, call, converted, expanded, written
from oarlock.paddle._core.checks import unless
from oarlock.paddle._core.dtypes import DTypeLike, as_dtype, dtype_or_default
from oarlock.paddle._core.generator_state import GeneratorState
from oarlock.paddle._core.promotion import dtype_of_kind, floating, operand_in
from oarlock.paddle._core.publish import api, method, public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.creation import new_shape, widest_float
from oarlock.paddle.tensor.math import add, exp, log, log1p, multiply, tan
from oarlock.paddle.tensor.search import searchsorted
from oarlock.runtime.tensor import generator, state
from oarlock.runtime.tensor.generator import Generator


@api("manual_seed", method=False)
def seed(seed: int) -> Generator:
    """Starts the random numbers again from this seed."""
    return generator.default.manual_seed(integer("seed", "seed", seed))


@api(method=False)
def get_rng_state(device: Any = None) -> list[GeneratorState]:
    """The state of the one generator that all devices share."""
    return [GeneratorState(*generator.default.state)]


@api(method=False)
def set_rng_state(state_list: Sequence[tuple[int, int]], device: Any = None) -> None:
    """Goes back to a state from `get_rng_state`."""
    (only,) = state_list
    generator.default.set_state(only)


def _key_for(seed: int | Generator) -> tuple[Any, Any]:
    """A seed other than 0 gives the same key each time, and the generator stays put."""
    if isinstance(seed, Generator):
        return seed.next_key() if state.current_trace() is None else state.random_key()
    return Generator(seed).next_key() if seed else state.random_key()


def draw(op: Op, shape: ShapeLike, dtype: DType, seed: int = 0) -> Tensor:
    size = new_shape(op.name, shape)
    if dtype.kind != "complex":
        return call(op, *_key_for(seed), shape=size, dtype=dtype)
    real, imaginary = converted(draw(op, (2, *size), dtypes.real_of(dtype), seed), dtype).unbind()
    return multiply(real + imaginary * 1j, math.sqrt(0.5) if op is random.gaussian else 1)


def _fill(x: Tensor, drawn: Tensor, name: str) -> Tensor:
    return written(x, converted(drawn.detach(), x.dtype), name)


def _shares(x: Tensor) -> Tensor:
    """Uniform numbers in the shape of `x`, fine enough to be worked into another distribution."""
    return rand(x._shape, dtypes.accumulator(floating(x).dtype))


def _waits(x: Tensor) -> Tensor:
    """Exponential numbers of rate 1 in the shape of `x`. None is 0."""
    shares = _shares(x)
    return float(shares.dtype.limits.tiny) - log(1 - shares)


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
    shares = draw(random.uniform, shape, dtype_or_default(dtype), seed)
    return add(multiply(shares, max - min), min * (1 + 1j) if shares.dtype.kind == "complex" else min)


def uniform_random_batch_size_like(
    input: Tensor, shape: Sequence[int], dtype: DTypeLike = "float32", input_dim_idx: int = 0,
    output_dim_idx: int = 0, min: float = -1.0, max: float = 1.0, seed: int = 0,
) -> Tensor:  # fmt: skip
    """`uniform`, with one of its sizes taken from `input`."""
    size = list(shape)
    size[output_dim_idx] = input._shape[input_dim_idx]
    return uniform(size, dtype, min, max, seed)


@public
def gaussian(
    shape: ShapeLike, mean: Any = 0.0, std: Any = 1.0, seed: int = 0, dtype: DTypeLike = None,
    name: Name = None,
) -> Tensor:  # fmt: skip
    """Normally distributed. A nonzero `seed` gives the same numbers at each call."""
    if dtype is None and isinstance(mean, complex):
        dtype = dtype_of_kind("complex")
    return add(multiply(draw(random.gaussian, shape, dtype_or_default(dtype), seed), std), mean)


def gaussian_(x: Tensor, mean: Any = 0.0, std: float = 1.0, seed: int = 0, name: Name = None) -> Tensor:
    """Fills `x` from `gaussian`."""
    return written(x, gaussian(x._shape, mean, std, seed, x.dtype), "gaussian_")


@api(method=False)
def normal(mean: Any = 0.0, std: Any = 1.0, shape: ShapeLike | None = None, name: Name = None) -> Tensor:
    """Normally distributed. If `mean` or `std` is a tensor, it gives the shape."""
    like = mean if isinstance(mean, Tensor) else std
    if isinstance(like, Tensor):
        both = isinstance(std, Tensor) and std.size == like.size
        return add(multiply(randn_like(like), std.reshape(like.shape) if both else std), mean)
    return gaussian(() if shape is None else shape, mean, std)


@api(method=False)
def log_normal(mean: Any = 1.0, std: Any = 2.0, shape: ShapeLike | None = None, name: Name = None) -> Tensor:
    """e to the power of `normal(mean, std, shape)`."""
    return exp(normal(mean, std, shape))


@method
def uniform_(x: Tensor, min: float = 0.0, max: float = 1.0, seed: int = 0, name: Name = None) -> Tensor:
    """Fills `x` from `uniform`."""
    return written(x, uniform(x._shape, x.dtype, min, max, seed), "uniform_")


@api()
def normal_(x: Tensor, mean: float = 0.0, std: float = 1.0, name: Name = None) -> Tensor:
    """Fills `x` from `normal`."""
    return written(x, gaussian(x._shape, mean, std, dtype=x.dtype), "normal_")


@api()
def log_normal_(x: Tensor, mean: float = 1.0, std: float = 2.0, name: Name = None) -> Tensor:
    """Fills `x` from `log_normal`."""
    return written(x, exp(gaussian(x._shape, mean, std, dtype=x.dtype)), "log_normal_")


@method
def exponential_(x: Tensor, lam: float = 1.0, name: Name = None) -> Tensor:
    """Fills `x` with waiting times at the rate `lam`."""
    with state.grad_mode(state.thread.grad_enabled and not x.is_leaf):  # Paddle lets this one fill a leaf
        return _fill(x, _waits(x) / lam, "exponential_")


@api()
def geometric_(x: Tensor, probs: Any, name: Name = None) -> Tensor:
    """Fills `x` with times whose whole parts count the failures before a success. They are not rounded."""
    waits = _waits(x)
    rate = -log1p(-expanded(operand_in("geometric_", probs, waits.dtype), x._shape))
    return _fill(x, waits / rate, "geometric_")


@api()
def cauchy_(x: Tensor, loc: Any = 0, scale: Any = 1, name: Name = None) -> Tensor:
    """Fills `x` from the Cauchy distribution."""
    return _fill(x, tan((_shares(x) - 0.5) * math.pi) * scale + loc, "cauchy_")


@api(method=False)
def randint(
    low: int = 0, high: Any = None, shape: ShapeLike = (1,), dtype: DTypeLike = None, name: Name = None
) -> Tensor:
    """Integers from `low` up to, but not including, `high`. With one bound, they start at 0."""
    if isinstance(high, list | tuple):  # PyTorch's order
        high, shape = None, high
    low, high = (integer("randint", "a bound", n) for n in ((0, low) if high is None else (low, high)))
    return draw_integers(low, high, shape, as_dtype(dtype or dtypes.int64))


@api(method=False)
def randint_like(
    x: Tensor, low: int = 0, high: Any = None, dtype: DTypeLike = None, name: Name = None
) -> Tensor:
    """`randint` in the shape of `x`, and by default its dtype."""
    return randint(low, high, shape_of("randint_like", x), dtype or x.dtype)


@method
def random_(
    x: Tensor, from_: int = 0, to: int | None = None, *, generator: Generator | None = None
) -> Tensor:
    """Fills `x` from `randint`. With no bounds, it draws from 0 up to the most that `x` counts exactly."""
    if to is None:
        most = 2 ** (x.dtype.limits.nmant + 1) if x.dtype.differentiable else int(x.dtype.bounds[1]) + 1
        from_, to = 0, from_ or min(most, 2**63 - 1)
    low, high = (integer("random_", "a bound", n) for n in (from_, to))
    return written(x, draw_integers(low, high, x._shape, x.dtype, generator or 0), "random_")


def draw_integers(low: int, high: int, shape: ShapeLike, dtype: DType, seed: int | Generator = 0) -> Tensor:
    if low >= high:
        raise ValueError(f"randint: there is no integer from {low} up to {high}")
    least, greatest = (dtype if dtype.kind == "int" else dtypes.int64).bounds
    if low < least or high - 1 > greatest or high - low >= 2**63:
        raise ValueError(f"randint: the range from {low} up to {high} is too wide for {dtype.name}")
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
    if isinstance(p, int | float) and not 0 <= p <= 1:
        raise ValueError(f"bernoulli: p must be from 0 to 1, not {p}")
    chances = floating(x) if p is None else p
    drawn = converted(_shares(x) < chances, x.dtype)
    if not isinstance(chances, Tensor):
        return drawn
    return unless(
        ~((chances >= 0) & (chances <= 1)).all(), drawn, "bernoulli: a probability is outside [0, 1]"
    )


@api()
def bernoulli_(x: Tensor, p: Any = 0.5, name: Name = None) -> Tensor:
    """Fills `x` with 1 at probability `p`, and otherwise with 0."""
    return written(x, bernoulli(x, p), "bernoulli_")


@api(method=False)
def binomial(count: Tensor, prob: Tensor, name: Name = None) -> Tensor:
    """How many of `count` tries succeed, each with probability `prob`. The result is int64."""
    return call(random.binomial, floating(prob).detach(), converted(count, dtypes.int64), *state.random_key())


@api(method=False)
def poisson(x: Tensor, name: Name = None) -> Tensor:
    """Counts of events that happen `x` times on average."""
    return call(random.poisson, x, *state.random_key())


@api(method=False)
def standard_gamma(x: Tensor, name: Name = None) -> Tensor:
    """Draws from the gamma distributions of shape `x` and rate 1."""
    return call(random.standard_gamma, x.detach(), *state.random_key())


@api()
def multinomial(x: Tensor, num_samples: int = 1, replacement: bool = False, name: Name = None) -> Any:
    """Draws categories from each row of weights."""
    *batch, _ = shape_of("multinomial", x, 1, 2)
    weights = converted(x.detach(), widest_float())
    num_samples = integer("multinomial", "num_samples", num_samples)
    if replacement:
        totals, shares = weights.cumsum(-1), rand([*batch, num_samples], weights.dtype)
        drawn = searchsorted(totals, shares * totals[..., -1:], right=True)
    else:
        # Each category waits an exponential time at its own rate, and the first to arrive are drawn.
        drawn = (weights / _waits(weights)).topk(num_samples).indices
    needed = 1 if replacement else num_samples
    valid = ((weights >= 0) & (weights < math.inf)).all() & ((weights > 0).sum(-1) >= needed).all()
    problem = f"multinomial: each row needs {needed} positive weights, and only finite ones from 0 up"
    return unless(~valid, drawn, problem)
