"""A layer's state as whole tensors, one at a time, in the names and shapes that statements give them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from oarlock.formats.checkpoints import statements
from oarlock.formats.checkpoints.contents import Checkpoint, Entry, Piece
from oarlock.formats.checkpoints.storage import type_named
from oarlock.graph import Array
from oarlock.paddle._core.sharded_weight import ShardedWeight
from oarlock.paddle._tensor import Tensor, tensor_from_array
from oarlock.paddle.nn.layer._state import unsharded
from oarlock.runtime.tensor.dispatch import value_of
from oarlock.sharding.boxes import Box


class _InTensor(NamedTuple):
    tensor: Tensor

    def read(self, box: Box, out: Array) -> None:
        value = value_of(unsharded(self.tensor))
        out[...] = value.read()[box.region].view(out.dtype)


def whole_tensors(
    weights: Mapping[str, ShardedWeight], aoa_config: Mapping[str, Sequence[str]] | None
) -> Iterator[tuple[str, Tensor]]:
    if parts := [key for key, weight in weights.items() if not weight._is_whole]:
        raise NotImplementedError(f"full: {parts[0]!r} is split by hand; use save_state_dict")
    tensors = {key: weight.local_tensor for key, weight in weights.items()}
    if not aoa_config:
        return ((key, unsharded(x)) for key, x in tensors.items())
    state = Checkpoint("Oarlock")
    for key, x in tensors.items():
        piece = Piece(Box.whole(x.shape), _InTensor(x))
        state.add(Entry((key,), type_named(x.dtype.numpy.name), piece.box.shape, [piece]))
    entries = statements.applied(state, aoa_config["aoa_statements"]).entries
    return ((key, tensor_from_array(x.array(Box.whole(x.shape)))) for key, x in entries.items())
