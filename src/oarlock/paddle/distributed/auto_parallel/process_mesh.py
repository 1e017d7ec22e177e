"""Ranks, arranged along named axes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oarlock.distributed import job
from oarlock.graph import Array
from oarlock.paddle.distributed.communication.group import Group, new_group
from oarlock.sharding.layouts import Mesh

_groups: dict[tuple[int, ...], Group] = {}
_default: ProcessMesh | None = None


class BareMesh:
    """What Paddle's core has of a mesh, and gives in a `DistAttr`. It makes no other meshes."""

    def __init__(self, mesh: Mesh) -> None:
        self._mesh = mesh

    @property
    def shape(self) -> list[int]:
        return list(self._mesh.shape)

    @property
    def process_ids(self) -> list[int]:
        return list(self._mesh.ranks)

    @property
    def dim_names(self) -> list[str]:
        return list(self._mesh.names)

    @property
    def ndim(self) -> int:
        return len(self._mesh.shape)

    @property
    def size(self) -> int:
        return len(self._mesh.ranks)

    @property
    def mesh(self) -> Array:
        return np.reshape(self._mesh.ranks, self._mesh.shape)

    def _axis(self, dim: str | int | None) -> int:
        if dim is None and self.ndim == 1:
            return 0
        if dim not in (*self._mesh.names, *range(-self.ndim, self.ndim)):
            raise ValueError(f"ProcessMesh: there is no axis {dim!r} among {self.dim_names}")
        return self._mesh.names.index(dim) if isinstance(dim, str) else int(dim or 0) % self.ndim

    def get_dim_size(self, dim: str | int | None) -> int:
        """The number of ranks along that axis, by name or by position."""
        return self._mesh.shape[self._axis(0 if dim is None else dim)]

    dim_size = get_dim_size

    def contains(self, rank: int) -> bool:
        """Whether the rank is in the mesh."""
        return rank in self._mesh.ranks

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BareMesh) and other._mesh == self._mesh

    def __hash__(self) -> int:
        return hash(self._mesh)

    def __repr__(self) -> str:
        return f"shape {self.shape}, process_ids {self.process_ids}, dim_names {self.dim_names}"


class ProcessMesh(BareMesh):
    """From nested lists or an array of ranks, or else from a `shape` and `process_ids`."""

    def __init__(
        self,
        mesh: Any = None,
        dim_names: Sequence[str] | None = None,
        shape: Sequence[int] | None = None,
        process_ids: Sequence[int] | None = None,
    ) -> None:
        if mesh is not None:
            shape, process_ids = np.shape(mesh), np.ravel(mesh).tolist()
        if shape is None or process_ids is None:
            raise ValueError("ProcessMesh: needs a mesh, or a shape and process_ids")
        names = tuple(dim_names or (f"d{axis}" for axis in range(len(shape))))
        if not len(set(names)) == len(names) == len(shape):
            raise ValueError(f"ProcessMesh: {list(names)} are not distinct names for {len(shape)} axes")
        super().__init__(replace(Mesh.of(shape, process_ids), names=names))

    def get_rank_by_dim_and_process_id(self, dim: str | int | None, process_id: int) -> int:
        """That rank's position along that axis, or -1 outside the mesh."""
        return self._mesh.coordinates(process_id)[self._axis(dim)] if self.contains(process_id) else -1

    def get_mesh_with_dim(self, dim_name: str, index: int | None = None) -> ProcessMesh:
        """The mesh with that axis first, or its part at one `index` of that axis."""
        names = self.dim_names
        names.insert(0, names.pop(axis := self._axis(dim_name)))
        turned = ProcessMesh(np.moveaxis(self.mesh, axis, 0), names)
        return turned if index is None else turned[index]

    def get_submesh_with_dim(self, dim_name: str) -> ProcessMesh | None:
        """The line along that axis which this rank is on."""
        inside = self.contains(job.rank())
        return ProcessMesh(self._mesh.line(job.rank(), self._axis(dim_name)), [dim_name]) if inside else None

    def get_group(self, dim_name: str | None = None) -> Group:
        """That line as a group, for collectives."""
        axis = self._axis(dim_name)
        for line in sorted({self._mesh.line(rank, axis) for rank in self._mesh.ranks} - _groups.keys()):
            _groups[line] = new_group(line)
        return _groups[self._mesh.line(job.rank(), axis)]

    def __getitem__(self, index: Any) -> ProcessMesh:
        if isinstance(index, str):
            return self.get_submesh_with_dim(index)  # type: ignore[return-value]
        indices = (*(index if isinstance(index, tuple) else [index]), *[slice(None)] * self.ndim)
        names = [name for name, part in zip(self._mesh.names, indices) if isinstance(part, slice)]
        return ProcessMesh(np.atleast_1d(self.mesh[index]), names)


def set_mesh(mesh: ProcessMesh) -> None:
    """Keeps a mesh for `get_mesh`."""
    global _default
    _default = mesh


def get_mesh() -> ProcessMesh | None:
    """The mesh that `set_mesh` was last given."""
    return _default
