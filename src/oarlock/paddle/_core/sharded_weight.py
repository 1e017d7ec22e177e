"""A plain tensor that is one box of a larger one, for programs that split their weights by hand."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.paddle._tensor import Tensor
from oarlock.sharding.boxes import Box


class ShardedWeight:
    """With `is_flattened`, the tensor is a vector of the `flattened_range` of the box's elements."""

    def __init__(
        self,
        key: str,
        local_tensor: Tensor,
        local_shape: Sequence[int],
        global_shape: Sequence[int],
        global_offset: Sequence[int],
        is_flattened: bool = False,
        flattened_range: slice | Sequence[int] | None = None,
    ) -> None:
        self.key, self.local_tensor = key, local_tensor
        self.local_shape, self.global_shape = tuple(local_shape), tuple(global_shape)
        self.global_offset = tuple(global_offset)
        self.is_flattened, self.flattened_range = is_flattened, flattened_range

    def __repr__(self) -> str:
        place = f"{list(self.local_shape)} at {list(self.global_offset)} of {list(self.global_shape)}"
        return f"ShardedWeight({self.key!r}, {place})"

    @property
    def _is_whole(self) -> bool:
        return self.local_shape == self.global_shape and not self.is_flattened

    def _box(self) -> tuple[Box, tuple[int, int] | None]:
        """The box, and the range of its elements if they are flattened."""
        box = Box.of(self.global_offset, self.local_shape)
        whole = Box.whole(self.global_shape)
        given = self.flattened_range
        if len(box.shape) != len(whole.shape) or any(end > size for end, size in zip(box.ends, whole.shape)):
            raise ValueError(f"its piece {box} lies outside its shape {list(whole.shape)}")
        span: Any = None
        if self.is_flattened:
            span = given.indices(box.size)[:2] if isinstance(given, slice) else tuple(given or (0, box.size))
            if not 0 <= span[0] <= span[1] <= box.size:
                raise ValueError(f"the range {span[0]}:{span[1]} is not inside its piece {box}")
        wanted = box.shape if span is None else (span[1] - span[0],)
        if not isinstance(self.local_tensor, Tensor) or self.local_tensor.is_dist():
            raise ValueError("its local_tensor must be a plain Tensor")
        if self.local_tensor._shape != wanted:
            raise ValueError(
                f"its local_tensor has shape {list(self.local_tensor.shape)}, not {list(wanted)}"
            )
        return box, span


def make_replicated_sharded_weight(key: str, tensor: Tensor) -> ShardedWeight:
    """For a tensor that is the whole weight."""
    return ShardedWeight(key, tensor, tensor.shape, tensor.shape, [0] * tensor.ndim)


def create_sharded_weight_with_new_local(
    new_key: str, new_local_tensor: Tensor, reference_tensor: ShardedWeight
) -> ShardedWeight:
    """For a tensor that is split as the reference is, such as a weight's moment."""
    like = reference_tensor
    return ShardedWeight(
        new_key, new_local_tensor, like.local_shape, like.global_shape, like.global_offset, like.is_flattened,
        like.flattened_range,
    )  # fmt: skip
