"""Fused weights, whose order along one axis depends on how many ranks share it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from oarlock.sharding.boxes import Box, Ints


@dataclass(frozen=True)
class Fusion:
    """Each of `degree` ranks holds its share of the first part, then of the second, and so on."""

    axis: int
    parts: Ints  # in units that cannot be cut, such as heads
    degree: int = 1

    def require_fit(self, shape: Ints) -> None:
        if self.axis not in range(len(shape)) or min(self.parts) < 1 or shape[self.axis] % sum(self.parts):
            raise ValueError(
                f"axis {self.axis} of shape {list(shape)} is not made of {list(self.parts)} equal units"
            )
        if self.degree < 1 or any(part % self.degree for part in self.parts):
            raise ValueError(
                f"its fused parts of {list(self.parts)} units do not divide among {self.degree} ranks"
            )

    def _starts(self, length: int, slices: int) -> Iterator[tuple[int, int]]:
        """Where each of that many equal slices of each part starts, and its width."""
        unit, before = length // sum(self.parts), 0
        for part in self.parts:
            width = part * unit // slices
            for number in range(slices):
                rank, position = divmod(number, slices // self.degree)
                yield rank * length // self.degree + before + position * width, width
            before += part * unit // self.degree

    def sources_in(self, other: Fusion, shape: Ints) -> tuple[list[Box], list[Box]]:
        """Matching boxes: of the tensor in this order, and of the same elements in the other's."""
        slices, whole = math.lcm(self.degree, other.degree), Box.whole(shape)
        own, theirs = (
            [whole.along(self.axis, *span) for span in order._starts(shape[self.axis], slices)]
            for order in (self, other)
        )
        return own, theirs


def parts_of(kind: str, length: int, heads: int | None = None, kv_heads: int | None = None) -> Ints:
    """For `qkv`, for `qkv_grouped` (each group's queries, key and value in turn) or for `gate_up`."""
    if kind == "gate_up":
        return (length // 2, length // 2)
    if kind not in ("qkv", "qkv_grouped"):
        raise ValueError(f"a fused weight is 'qkv', 'qkv_grouped' or 'gate_up', not {kind!r}")
    groups = heads if kv_heads is None else kv_heads
    if heads is None or groups is None or min(heads, groups) < 1 or heads % groups:
        raise ValueError(f"{kind} needs the number of heads, which the key and value heads must divide")
    if length % (heads + 2 * groups):
        raise ValueError(f"{length} elements are not {heads} query heads and twice {groups} others")
    return (heads, groups, groups) if kind == "qkv" else (groups,)
