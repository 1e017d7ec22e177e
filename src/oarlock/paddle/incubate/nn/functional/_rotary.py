"""Rotary position embeddings (Su et al., 2021)."""

from __future__ import annotations

from typing import Any

from oarlock.graph import DType, dtypes, sizes
from oarlock.paddle._core.arguments import shape_of
from oarlock.paddle._core.call import as_constant, converted, reshaped, widened
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional.input import embedding
from oarlock.paddle.tensor._pieces import concat, stack
from oarlock.paddle.tensor.creation import arange
from oarlock.runtime.tensor.placement import follows_inputs

_NAME = "fused_rotary_position_embedding"


def _angles(positions: Tensor, width: int, base: float, adjacent: bool, dtype: DType) -> Any:
    """`[batch, length, width]`, in which both members of a pair have its angle."""
    angles = converted(positions, dtype)[..., None] * base ** (arange(0, width, 2, dtype=dtype) / -width)
    return stack([angles, angles], -1 if adjacent else -2).flatten(-2)


def _looked_up(table: Tensor, position_ids: Tensor | None, length: int, width: int) -> Any:
    """`[batch, length, width]`, where the batch may be 1."""
    shape = shape_of(_NAME, table, 2, 4)
    batch, rows, heads = (1, shape[0], 1) if len(shape) == 2 else shape[:3]
    fits = sizes.maybe_equal(rows, length) if position_ids is None else sizes.maybe_equal(batch, 1)
    if not (fits and sizes.maybe_equal(heads, 1) and sizes.maybe_equal(shape[-1], width)):
        raise ValueError(f"{_NAME}: sin and cos of shape {table.shape} do not fit {length} heads of {width}")
    if position_ids is None:
        return reshaped(as_constant(table), batch, rows, width)
    return embedding(position_ids, reshaped(as_constant(table), rows, width))


def _quarter_turn(x: Tensor, adjacent: bool) -> Any:
    """`(-b, a)` for each pair `(a, b)` of the last axis."""
    if adjacent:
        return stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)
    first, second = x.chunk(2, -1)
    return concat([-second, first], -1)


@follows_inputs
def fused_rotary_position_embedding(
    q: Tensor, k: Tensor | None = None, v: Tensor | None = None, sin: Tensor | None = None,
    cos: Tensor | None = None, position_ids: Tensor | None = None, use_neox_rotary_style: bool = True,
    time_major: bool = False, rotary_emb_base: float = 10000.0,
) -> tuple[Tensor | None, ...]:  # fmt: skip
    """`q`, `k` and `v`, with each pair of a head's elements turned by an angle that grows with the position.

    - They are `[batch, length, heads, width]`, or have the length first with `time_major`. None stays None.
    - With `use_neox_rotary_style`, neighbours make a pair. Without, element `i` pairs with `i + width / 2`.
    - `sin` and `cos` are `[length, width]` or `[1, length, 1, width]`, and get no gradient. Without them,
      pair `i` turns by `position * rotary_emb_base ** (-2 * i / width)`.
    - `position_ids` is `[batch, length]`, and picks rows of `sin` and `cos`.
    """
    shape = shape_of(_NAME, q, 4)
    length, width, adjacent = shape[0 if time_major else 1], shape[3], bool(use_neox_rotary_style)
    if not sizes.maybe_equal(width % 2, 0):
        raise ValueError(f"{_NAME}: a head of {width} elements does not divide into pairs")
    if position_ids is not None and not sizes.maybe_equal(shape_of(_NAME, position_ids, 2)[1], length):
        raise ValueError(
            f"{_NAME}: position_ids of shape {position_ids.shape} do not fit a length of {length}"
        )
    if sin is not None and cos is not None:
        tables = [_looked_up(table, position_ids, length, width) for table in (sin, cos)]
    elif sin is None and cos is None:
        positions = arange(length)[None] if position_ids is None else position_ids
        angles = _angles(positions, width, float(rotary_emb_base), adjacent, dtypes.accumulator(q.dtype))
        tables = [angles.sin(), angles.cos()]
    else:
        raise ValueError(f"{_NAME}: needs both sin and cos, or neither")
    tables = [(table.transpose([1, 0, 2]) if time_major else table).unsqueeze(2) for table in tables]

    def turned(x: Tensor) -> Tensor:
        shape_of(_NAME, x, 4)
        wide = widened(x)
        sines, cosines = (converted(table, wide.dtype) for table in tables)
        return converted(wide * cosines + _quarter_turn(wide, adjacent) * sines, x.dtype)

    return tuple(None if x is None else turned(x) for x in (q, k, v))
