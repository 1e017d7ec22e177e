"""A layer's state as whole tensors, one at a time, in the names and shapes that statements give them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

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
    """A piece that the rank `holder` gives to all, or with None one that each rank has."""

    tensor: Tensor | None
    holder: int | None

    def read(self, box: Box, out: Array) -> None:
        from oarlock.distributed import communicator, job

        part: Any = None if self.tensor is None else value_of(unsharded(self.tensor)).read()[box.region]
        if self.holder is not None:
            part = communicator.among(job.ranks()).broadcast_object(part, self.holder, "a weight of full")
        out[...] = part.view(out.dtype)


def _entries(weights: Mapping[str, ShardedWeight], spans_ranks: bool) -> list[Entry]:
    from oarlock.distributed import communicator, job

    boxes = {key: Box.of(x.global_offset, x.local_shape) for key, x in weights.items()}
    own = [(key, x.local_tensor.dtype.numpy.name, x.global_shape, boxes[key]) for key, x in weights.items()]
    held = communicator.among(job.ranks()).gathered_objects(own, "full") if spans_ranks else [own]
    entries: dict[str, Entry] = {}
    for rank, pieces in enumerate(held):
        for key, dtype, shape, box in pieces:
            entry = entries.setdefault(key, Entry((key,), type_named(dtype), tuple(shape)))
            if all(piece.box != box for piece in entry.pieces):
                tensor = weights[key].local_tensor if boxes.get(key) == box else None
                entry.pieces.append(Piece(box, _InTensor(tensor, rank if spans_ranks else None)))
    return list(entries.values())


def whole_tensors(
    weights: Mapping[str, ShardedWeight], aoa_config: Mapping[str, Sequence[str]] | None, is_stage: bool
) -> Iterator[tuple[str, Tensor]]:
    if flat := [key for key, weight in weights.items() if weight.is_flattened]:
        raise NotImplementedError(f"full: {flat[0]!r} is flattened; use save_state_dict")
    spans_ranks = is_stage or not all(weight._is_whole for weight in weights.values())
    if not (aoa_config or spans_ranks):
        return ((key, unsharded(weight.local_tensor)) for key, weight in weights.items())
    state = Checkpoint("Oarlock")
    for entry in _entries(weights, spans_ranks):
        entry.require_whole()
        state.add(entry)
    if aoa_config:
        state = statements.applied(state, aoa_config["aoa_statements"])
    return ((key, tensor_from_array(x.array(Box.whole(x.shape)))) for key, x in state.entries.items())
