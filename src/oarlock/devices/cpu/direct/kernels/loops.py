"""The loop of a `scan`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from oarlock.graph import Array


def scan(
    step: Callable[..., Sequence[Array]], operands: list[Array], carried: int, sliced: int, reverse: bool
) -> list[Array]:
    states: Sequence[Array] = operands[:carried]
    sequences, shared = operands[carried : carried + sliced], operands[carried + sliced :]
    length = len(sequences[0])
    stacks: list[Array] = []
    for n in range(length)[:: -1 if reverse else 1]:
        rows = step(*states, *[x[n] for x in sequences], *shared)
        stacks = stacks or [np.empty((length, *row.shape), row.dtype) for row in rows]
        for stack, row in zip(stacks, rows):
            stack[n] = row
        states = rows[:carried]
    return stacks
