"""What a checkpoint's `.metadata` file says: the tensors' pieces, and the files that hold them."""

from __future__ import annotations

from dataclasses import dataclass

from oarlock.paddle._core.missing import attribute_reader

__all__ = ["LocalTensorIndex", "LocalTensorMetadata", "Metadata"]


@dataclass
class LocalTensorMetadata:
    """One piece of a tensor."""

    global_offset: tuple[int, ...]
    local_shape: tuple[int, ...]
    dtype: str
    global_shape: tuple[int, ...] | None = None
    is_flattened: bool = False
    flattened_range: tuple[int, int] | None = None


@dataclass(frozen=True)
class LocalTensorIndex:
    """Names one piece among those of all tensors."""

    tensor_key: str
    global_offset: tuple[int, ...]
    is_flattened: bool = False
    flattened_range: tuple[int, int] | None = None
    replica_id: int | None = None
    local_shape: tuple[int, ...] | None = None


@dataclass
class Metadata:
    """Each key's pieces, each piece's file, and each key's way through the nested state."""

    state_dict_metadata: dict[str, list[LocalTensorMetadata]] | None = None
    storage_metadata: dict[LocalTensorIndex, str] | None = None
    flat_mapping: dict[str, tuple[str, ...]] | None = None


__getattr__ = attribute_reader(__name__)
