"""The operands of a collective as one array on their card, and its results out of another.

So the collective's program depends only on a length, and the operands' memory is free while it travels.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from oarlock.devices.built import HeldBuffer
from oarlock.devices.protocol import Buffer
from oarlock.devices.xla import client
from oarlock.devices.xla.buckets import PaddedBuffer
from oarlock.graph import Array, Attrs, TensorType
from oarlock.ops import collectives
from oarlock.ops.collectives import Collective

Shapes = tuple[tuple[int, ...], ...]


def _cut(packed: Any, shapes: Shapes) -> list[Any]:
    """Each has a run of the columns."""
    ends = itertools.accumulate((math.prod(shape) // len(packed) for shape in shapes), initial=0)
    return [packed[:, a:b].reshape(shape) for (a, b), shape in zip(itertools.pairwise(ends), shapes)]


@functools.partial(jax.jit, static_argnums=(1, 2))
def _packed(xs: Sequence[jax.Array], shapes: Shapes, rows: int) -> jax.Array:
    real = [x[tuple(map(slice, shape))] for x, shape in zip(xs, shapes)]
    return jnp.concatenate([x.reshape(rows, x.size // rows) for x in real], 1)


@functools.partial(jax.jit, static_argnums=(1, 2))
def _unpacked(packed: jax.Array, shapes: Shapes, extents: Shapes) -> list[jax.Array]:
    return [*map(client.refitted, _cut(packed, shapes), extents)]


class Parcel:
    """Results get the padding of their operands, which suits the work that follows."""

    def __init__(self, op: Collective, operands: Sequence[Any], attrs: Attrs) -> None:
        self._device, self._types = operands[0].device, op.infer([x.type for x in operands], attrs)
        self._shapes: Shapes = (*(x.type.shape for x in operands),)
        stored = [x.stored if isinstance(x, PaddedBuffer) else x.memory for x in operands]
        count, extents = len(attrs["ranks"]), [x.shape for x in stored]
        if op is collectives.all_gather:
            extents = [(count, *extent) for extent in extents]
        elif op is collectives.reduce_scatter:
            extents = [extent[1:] for extent in extents]
        elif op is collectives.all_to_all:
            extents = [y.shape for y in self._types]
        self._extents = (*extents,)
        with client.tracing():
            self.packed = _packed(stored, self._shapes, count if op is collectives.reduce_scatter else 1)

    def operands(self) -> list[Array]:
        """On the host."""
        return _cut(client.download(self.packed), self._shapes)

    def results(self, packed: jax.Array) -> list[Buffer]:
        """It waits for them, since the link does not know of this card's work and may reuse `packed`."""

        def buffer(memory: jax.Array, type: TensorType) -> Buffer:
            return (HeldBuffer if memory.shape == type.shape else PaddedBuffer)(self._device, memory, type)

        with client.tracing():
            memories = _unpacked(packed, (*(y.shape for y in self._types),), self._extents)
            jax.block_until_ready(memories)  # type: ignore[no-untyped-call]
        return [*map(buffer, memories, self._types)]
