"""Pooling regions in JAX: a loop over a bin's samples or pixels, for all bins at once."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from oarlock.ops.regions import SPARE_SAMPLES

Taps = Callable[[Any], list[tuple[Array, Array]]]


def _owners(counts: Array, regions: int) -> Array:
    """`[regions, 1, 1]`."""
    return (jnp.arange(regions)[:, None] >= jnp.maximum(counts, 0).cumsum()[:-1]).sum(1)[:, None, None]


def _axis(start: Array, end: Array, bins: int, size: int, ratio: int, aligned: bool) -> tuple[Any, Taps]:
    """How many samples to try, and for each, two pixels and their weights as `[regions, bins]`."""
    start, end = (edge[:, None] - 0.5 * aligned for edge in (start, end))
    step = (end - start if aligned else jnp.maximum(end - start, 1)) / bins
    count = jnp.full_like(step, ratio) if ratio > 0 else jnp.ceil(step)
    starts = start + jnp.arange(bins, dtype=step.dtype) * step
    skipped = 0 if ratio > 0 else jnp.fmax(jnp.floor((-1 - starts) / (step / count)) - 1, 0)

    def taps(sample: Any) -> list[tuple[Array, Array]]:
        turn = skipped + jnp.asarray(sample).astype(step.dtype)
        place = starts + (turn + 0.5) * step / count
        inside = (turn < count) & (place >= -1) & (place <= size)
        place = jnp.where(inside, jnp.clip(place, 0, size - 1), 0)
        pixel, beyond = place.astype(jnp.int32), place - jnp.floor(place)
        sides = (pixel, 1 - beyond), (jnp.minimum(pixel + 1, size - 1), beyond)
        return [(at, jnp.where(inside, share / count, 0)) for at, share in sides]

    most = jnp.fmin(jnp.fmax(count, 0).max(), 2 * size + SPARE_SAMPLES).astype(jnp.int32)
    return ratio if ratio > 0 else most, taps


def _folded(
    add: Callable[[Array, Any, Array], Array], first: Array, shape: tuple[int, ...], bins: tuple[int, ...],
    boxes: Array, counts: Array, *, spatial_scale: float, sampling_ratio: int, aligned: bool,
) -> Array:  # fmt: skip
    """`add` gets the total, a pixel of channels-last images for each bin, and its weight."""
    if first.size and len(boxes) and all(shape):
        left, top, right, bottom = (boxes.astype(first.dtype) * spatial_scale).T
        down, rows = _axis(top, bottom, bins[0], shape[2], sampling_ratio, aligned)
        across, columns = _axis(left, right, bins[1], shape[3], sampling_ratio, aligned)
        images = _owners(counts, len(boxes))

        def sample(n: Any, total: Array) -> Array:
            for (y, high), (x, wide) in itertools.product(rows(n // across), columns(n % across)):
                pixel = images, y[:, :, None], x[:, None]
                total = add(total, pixel, (high[:, :, None] * wide[:, None])[..., None])
            return total

        first = lax.fori_loop(0, down * across, sample, first)
    return first.transpose(0, 3, 1, 2)


def roi_align(x: Array, boxes: Array, counts: Array, *, bins: tuple[int, int], **how: Any) -> Array:
    def add(total: Array, pixel: Any, weight: Array) -> Array:
        return total + jnp.where(weight == 0, 0, images[pixel] * weight)

    images, first = x.transpose(0, 2, 3, 1), jnp.zeros((len(boxes), *bins, x.shape[1]), x.dtype)
    return _folded(add, first, x.shape, bins, boxes, counts, **how)


def spread_regions(
    pooled: Array, boxes: Array, counts: Array, *, shape: tuple[int, ...], **how: Any
) -> Array:
    def add(total: Array, pixel: Any, weight: Array) -> Array:
        return total.at[pixel].add(jnp.where(weight == 0, 0, cells * weight))

    cells, first = pooled.transpose(0, 2, 3, 1), jnp.zeros((shape[0], *shape[2:], shape[1]), pooled.dtype)
    return _folded(add, first, shape, pooled.shape[2:], boxes, counts, **how)


def _edges(start: Array, end: Array, bins: int, size: int) -> list[Array]:
    # XLA would multiply by a constant's reciprocal, and that rounding can move an edge.
    count = lax.optimization_barrier(jnp.full_like(start, bins))  # type: ignore[no-untyped-call]
    reach = jnp.arange(bins + 1, dtype=start.dtype) * (jnp.maximum(end - start + 1, 1) / count)[:, None]
    edges = jnp.floor(reach[:, :-1]), jnp.ceil(reach[:, 1:])
    return [jnp.fmin(jnp.fmax(start[:, None] + x, 0), size).astype(jnp.int32) for x in edges]


def greatest(x: Array, boxes: Array, counts: Array, *, bins: tuple[int, int], spatial_scale: float) -> Any:
    """The results of `roi_pool` and of `roi_argmax`."""
    shape = len(boxes), *bins, x.shape[1]
    found = jnp.zeros(shape, x.dtype), jnp.full(shape, -1, jnp.int64)
    if x.size and len(boxes):
        corners = boxes.astype(x.dtype) * spatial_scale
        left, top, right, bottom = (jnp.sign(corners) * jnp.floor(abs(corners) + 0.5)).T
        (top, bottom), (left, right) = map(_edges, (top, left), (bottom, right), bins, x.shape[2:])
        across, images, own = (right - left).max(), x.transpose(0, 2, 3, 1), _owners(counts, len(boxes))

        def look(n: Any, found: tuple[Array, Array]) -> tuple[Array, Array]:
            (best, place), row, column = found, (top + n // across)[:, :, None], (left + n % across)[:, None]
            value, inside = images[own, row, column], (row < bottom[:, :, None]) & (column < right[:, None])
            wins = inside[..., None] & ((place < 0) | (~(value <= best) & (best == best)))
            return jnp.where(wins, value, best), jnp.where(
                wins, (row * x.shape[3] + column)[..., None], place
            )

        found = lax.fori_loop(0, (bottom - top).max().clip(0) * across, look, found)
    return [y.transpose(0, 3, 1, 2) for y in found]
