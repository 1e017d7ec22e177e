"""Operators that draw random numbers."""

from __future__ import annotations

import functools
from typing import Any

from oarlock import paddle
from oarlock.graph import dtypes
from oarlock.ops import random
from oarlock.paddle._core.arguments import integers
from oarlock.paddle._opset.schema import (
    ANYWHERE,
    Legacy,
    dtype,
    f32,
    i32,
    i32s,
    legacy_only,
    number,
    operator,
    place,
)
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn.functional.common import dropout_under
from oarlock.paddle.nn.initializer import TruncatedNormal
from oarlock.paddle.tensor.creation import widest_float
from oarlock.paddle.tensor.random import draw, draw_integers, draw_order
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.generator import Generator


@operator()
def uniform(
    shape: Any, low: Any, high: Any, *, dtype: dtype = dtypes.float32, seed: i32 = 0, diag_num: Legacy = 0,
    diag_step: Legacy = 0, diag_val: Legacy = 1.0,
) -> Any:  # fmt: skip
    """`diag_num` elements, with `diag_step` others between them, are `diag_val`."""
    y = paddle.uniform(shape, dtype, number(low), number(high), seed)
    if diag_num > 0:
        return (
            y.flatten().index_fill(paddle.arange(diag_num) * (diag_step + 1), 0, diag_val).reshape(y._shape)
        )
    return y


@legacy_only
def uniform_like(
    x: Tensor,
    low: Any,
    high: Any,
    *,
    seed: i32 = 0,
    diag_num: i32 = 0,
    diag_step: i32 = 0,
    diag_val: f32 = 1.0,
) -> Any:
    diagonal = {"diag_num": diag_num, "diag_step": diag_step, "diag_val": diag_val}
    return uniform(x._shape, low, high, dtype=x.dtype, seed=seed, **diagonal)


@operator()
def gaussian(
    shape: Any, *, mean: f32 = 0.0, std: f32 = 1.0, seed: i32 = 0, dtype: dtype = dtypes.float32
) -> Any:
    return paddle.tensor.random.gaussian(shape, mean, std, seed, dtype)


@operator()
def truncated_gaussian_random(
    *, shape: i32s, mean: f32 = 0.0, std: f32 = 1.0, seed: i32 = 0, a: f32 = -2.0, b: f32 = 2.0,
    dtype: dtype = dtypes.float32,
) -> Any:  # fmt: skip
    shares = draw(random.uniform, shape, widest_float(), seed)
    return TruncatedNormal(mean, std, a, b)._quantiles(shares).astype(dtype)


@operator()
def randperm(*, n: i32, dtype: dtype = dtypes.int64, seed: Legacy = 0) -> Any:
    return draw_order(n, dtype, seed)


@operator()
def bernoulli(x: Tensor) -> Any:
    return paddle.bernoulli(x)


@operator()
def exponential(x: Tensor, *, lam: f32 = 1.0) -> Any:
    return paddle.empty_like(x).exponential_(lam)


@operator()
def dirichlet(alpha: Tensor) -> Any:
    return paddle.distribution.Dirichlet(alpha).sample()


operator("poisson", named=False)(paddle.poisson)
operator("standard_gamma", named=False)(paddle.standard_gamma)
operator("binomial", named=False)(paddle.binomial)


@operator()
def multinomial(x: Tensor, count: Any, *, replacement: bool = False) -> Any:
    return paddle.multinomial(x, int(number(count)), replacement)


@operator()
def randint(
    shape: Any, *, low: i32, high: i32, dtype: dtype = dtypes.int64, place: place = ANYWHERE, seed: Legacy = 0
) -> Any:
    return draw_integers(low, high, shape, dtype, seed)


@operator()
def dropout(
    x: Tensor, given_seed: Any, rate: Any, *, is_test: bool = True, mode: str = "downgrade_in_infer",
    seed: i32 = 0, fix_seed: bool = False,
) -> Any:  # fmt: skip
    @functools.cache
    def key() -> Any:
        if given_seed is not None:
            return Generator(*integers("dropout", "the seed", given_seed)).next_key()
        return Generator(seed).next_key() if fix_seed else state.random_key()

    def dropped(x: Tensor) -> Tensor:
        return dropout_under(key, x, number(rate), None, not is_test, mode.replace("downgrade", "downscale"))

    return dropped(x), lambda: None if is_test else (dropped(paddle.ones_like(x)) != 0).astype(dtypes.uint8)


@operator()
def rrelu(x: Tensor, *, lower: f32 = 1 / 8, upper: f32 = 1 / 3, is_test: bool = False) -> Any:
    """The second result is what each element was multiplied by."""
    slopes = -F.rrelu(paddle.full_like(x, -1), lower, upper, not is_test)
    factors = paddle.where(x < 0, slopes, 1)
    return x * factors, factors


@operator()
def gumbel_softmax(x: Tensor, *, temperature: f32 = 1.0, hard: bool = False, axis: i32 = -1) -> Any:
    return F.gumbel_softmax(x, temperature, hard, axis)


@legacy_only
def given_or_drawn_seed(*, seed: i32 = 0) -> Any:
    return paddle.full([1], seed, dtypes.int32) if seed else draw_integers(1, 2**31 - 1, [1], dtypes.int32, 0)


@legacy_only
def shuffle_batch(x: Tensor, given: Tensor | None, *, startup_seed: i32 = 0) -> Any:
    """The rows in a random order, where each went, and the seed for the next batch."""
    (seed,) = integers(
        "shuffle_batch", "the seed", given if given is not None and given.size else startup_seed
    )
    rows = x.reshape([-1, x._shape[-1]])
    places = draw_order(rows._shape[0], dtypes.int64, seed)
    following = draw_integers(1, 2**31 - 1, [1], dtypes.int64, seed)
    return rows[places.argsort()].reshape(x._shape), places, following
