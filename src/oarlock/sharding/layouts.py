"""Meshes of ranks, and which box of a tensor each rank holds."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oarlock.sharding.boxes import Box, Ints


@dataclass(frozen=True)
class Mesh:
    shape: Ints
    ranks: Ints  # in row-major order
    names: tuple[str, ...] = field(default=(), compare=False)  # of its axes

    @staticmethod
    def of(shape: Sequence[Any], ranks: Sequence[Any] | None = None) -> Mesh:
        sizes = tuple(map(operator.index, shape))
        if not sizes or min(sizes) < 1:
            raise ValueError(f"a mesh needs positive sizes, not {list(sizes)}")
        members = tuple(range(math.prod(sizes)) if ranks is None else map(operator.index, ranks))
        if not len(set(members)) == len(members) == math.prod(sizes) or min(members) < 0:
            raise ValueError(
                f"a mesh of shape {list(sizes)} needs {math.prod(sizes)} distinct ranks, not {list(members)}"
            )
        return Mesh(sizes, members)

    def __str__(self) -> str:
        return "x".join(map(str, self.shape))

    @functools.cached_property
    def _positions(self) -> dict[int, int]:
        return {rank: position for position, rank in enumerate(self.ranks)}

    def coordinates(self, rank: int) -> Ints:
        if rank not in self._positions:
            raise ValueError(f"rank {rank} is not among the mesh's ranks {list(self.ranks)}")
        return tuple(map(int, np.unravel_index(self._positions[rank], self.shape)))

    def line(self, rank: int, axis: int) -> Ints:
        """The ranks that differ from this one along that axis alone."""
        index: list[Any] = list(self.coordinates(rank))
        index[axis] = slice(None)
        return tuple(np.reshape(self.ranks, self.shape)[tuple(index)].tolist())


@dataclass(frozen=True)
class Layout:
    mesh: Mesh
    splits: tuple[int | None, ...]  # for each axis of the mesh, the axis of the tensor that it cuts

    @staticmethod
    def of_mapping(mesh: Mesh, dims_mapping: Sequence[Any]) -> Layout:
        """For each axis of the tensor: -1, the axis of the mesh that cuts it, or a list of those."""
        splits: list[int | None] = [None] * len(mesh.shape)
        for axis, entry in enumerate(dims_mapping):
            cutting = list(entry) if isinstance(entry, list | tuple) else [] if entry == -1 else [entry]
            for by in cutting:
                if by not in range(len(splits)) or splits[by] is not None or cutting != sorted(cutting):
                    raise ValueError(
                        f"the mapping {list(dims_mapping)} needs distinct axes of the mesh {mesh}, or -1"
                    )
                splits[by] = axis
        return Layout(mesh, tuple(splits))

    def ways(self, axis: int) -> int:
        """Into how many pieces that axis of the tensor is cut."""
        return math.prod(size for size, split in zip(self.mesh.shape, self.splits) if split == axis)

    def carried_to(self, mesh: Mesh) -> Layout:
        """On another mesh, whose axes cut what those of the same names cut here."""
        if mesh == self.mesh:
            return Layout(mesh, self.splits)
        by_name = dict(zip(self.mesh.names, self.splits))
        return Layout(mesh, tuple(map(by_name.get, mesh.names or [""] * len(mesh.shape))))

    def across(self, fixed: Sequence[bool], rank: int) -> Layout:
        """Among the ranks that lie where this one does along the `fixed` axes, which cut nothing."""
        index = [
            slice(at, at + 1) if flag else slice(None) for flag, at in zip(fixed, self.mesh.coordinates(rank))
        ]
        ranks = np.reshape(self.mesh.ranks, self.mesh.shape)[tuple(index)]
        return Layout(Mesh.of(ranks.shape, ranks.ravel().tolist()), self.splits)

    def box(self, shape: Sequence[int], rank: int) -> Box:
        """Sizes are rounded up, so the last pieces may be short or empty: 10 over 4 is 3, 3, 3, 1."""
        box = Box.whole(shape)
        for axis, count, position in zip(self.splits, self.mesh.shape, self.mesh.coordinates(rank)):
            if axis is not None:
                width = -(-box.shape[axis] // count)
                start = min(position * width, box.shape[axis])
                box = box.along(axis, box.offset[axis] + start, min(width, box.shape[axis] - start))
        return box

    def boxes(self, shape: Sequence[int]) -> dict[int, Box]:
        return {rank: self.box(shape, rank) for rank in self.mesh.ranks}

    def boxes_of_pieces(self, shapes: Sequence[Sequence[int]]) -> tuple[Ints, list[Box]]:
        """The whole shape and each piece's box, from the shapes that the ranks hold, however uneven."""
        if len(shapes) != len(self.mesh.ranks):
            raise ValueError(f"there are {len(shapes)} pieces for {len(self.mesh.ranks)} ranks")
        if len({len(shape) for shape in shapes}) > 1:
            raise ValueError("its pieces have different numbers of axes")
        places = [self.mesh.coordinates(rank) for rank in self.mesh.ranks]
        whole, offsets = [], []
        for axis in range(len(shapes[0])):
            slots = [tuple(at for at, split in zip(place, self.splits) if split == axis) for place in places]
            widths = dict(sorted(zip(slots, (shape[axis] for shape in shapes))))
            if any(shape[axis] != widths[slot] for slot, shape in zip(slots, shapes)):
                raise ValueError(f"its pieces do not line up on axis {axis}: {[list(x) for x in shapes]}")
            starts = dict(zip(widths, np.cumsum([0, *widths.values()]).tolist()))
            whole.append(sum(widths.values()))
            offsets.append([starts[slot] for slot in slots])
        return tuple(whole), [Box.of([x[n] for x in offsets], shape) for n, shape in enumerate(shapes)]
