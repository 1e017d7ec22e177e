"""A data loader whose batches are sharded tensors."""

from __future__ import annotations

import collections
import copy
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from oarlock.distributed import communicator, job
from oarlock.paddle._core.nests import listed
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.auto_parallel.api import dtensor_from_local, shard_tensor
from oarlock.paddle.distributed.auto_parallel.placement_type import Replicate, Shard
from oarlock.paddle.distributed.auto_parallel.process_mesh import ProcessMesh

_AGREED_AT_ONCE = 256  # batches


class ShardDataloader:
    """What `shard_dataloader` gives. Iterate over it, or over what calling it gives."""

    def __init__(
        self,
        dataloader: Any,
        meshes: ProcessMesh | Sequence[ProcessMesh],
        input_keys: Sequence[str] | None = None,
        shard_dims: Sequence[str | int | None] | str | int | None = None,
        is_dataset_splitted: bool = False,
        dense_tensor_idx: Sequence[Sequence[int]] | None = None,
    ) -> None:
        self._meshes, dims = listed(meshes), listed(shard_dims) or [None]
        if not self._meshes or not all(isinstance(x, ProcessMesh) for x in self._meshes):
            raise ValueError("shard_dataloader: needs a ProcessMesh, or one for each field of a batch")
        if len(dims) not in (1, len(self._meshes)):
            raise ValueError(
                f"shard_dataloader: there are {len(self._meshes)} meshes, but {len(dims)} shard_dims"
            )
        if is_dataset_splitted and None in dims:
            raise ValueError(
                "shard_dataloader: is_dataset_splitted needs the shard_dims that the shares lie along"
            )
        self._axes = [
            None if x is None else mesh._axis(x) for mesh, x in zip(self._meshes, itertools.cycle(dims))
        ]
        self._dataloader, self._keys, self._plain = dataloader, input_keys, dense_tensor_idx or ()
        self._is_split, self._iterator = is_dataset_splitted, None
        self._ranks = sorted({rank for mesh in self._meshes for rank in mesh.process_ids})
        self._share, self._shares = self._own_share()
        size = getattr(dataloader.batch_sampler, "batch_size", None) or dataloader.batch_size
        if size and size % self._shares and not is_dataset_splitted:
            raise ValueError(f"shard_dataloader: {self._shares} ranks cannot share batches of {size} equally")
        self.batch_size = size and (size if is_dataset_splitted else size // self._shares)

    def _own_share(self) -> tuple[int, int]:
        """Which of how many shares serves all of this rank's fields. Otherwise it loads whole batches."""
        pairs = list(zip(self._meshes, self._axes))
        counts = {1 if axis is None else mesh.shape[axis] for mesh, axis in pairs}
        places = {
            rank: {mesh.get_rank_by_dim_and_process_id(axis or 0, rank) for mesh, axis in pairs} - {-1}
            for rank in self._ranks
        }
        if len(counts) > 1 or counts == {1} or any(len(own) > 1 for own in places.values()):
            return 0, 1
        return min(places.get(job.rank(), {0})), counts.pop()

    def _sampler(self) -> Any:
        """One that gives whole batches, where the loader's own gives each rank a share."""
        sampler = self._dataloader.batch_sampler
        if getattr(sampler, "nranks", 1) > 1 and not self._is_split:
            sampler = copy.copy(sampler)
            sampler.nranks, sampler.local_rank = 1, 0
            sampler.num_samples = sampler.total_size = len(self._dataloader.dataset)
        return sampler

    def _agreed(self) -> Iterator[list[Any]]:
        """The first rank's batches of indices, since each rank would shuffle in its own way."""
        batches = iter(sampler := self._sampler())
        while True:
            ahead = [[*batch] for batch in itertools.islice(batches, _AGREED_AT_ONCE)]
            if job.rank() in self._ranks:
                ahead = communicator.among(self._ranks).broadcast_object(ahead, self._ranks[0])
            if hasattr(sampler, "epoch"):
                self._dataloader.batch_sampler.epoch = sampler.epoch
            yield from ahead
            if len(ahead) < _AGREED_AT_ONCE:
                return

    def __len__(self) -> int:
        return len(self._dataloader if (sampler := self._sampler()) is None else sampler)

    def __iter__(self) -> Iterator[Any]:
        if self._is_split or self._dataloader.batch_sampler is None:
            yield from (self._sharded(batch, self._is_split) for batch in self._dataloader)
            return
        are_shares: collections.deque[bool] = collections.deque()

        def indices() -> Iterator[list[Any]]:
            for batch in self._agreed():
                size, left = divmod(len(batch), self._shares)
                are_shares.append(self._shares > 1 and not left)
                yield batch if left else batch[self._share * size : (self._share + 1) * size]

        loader = copy.copy(self._dataloader)
        loader.batch_sampler = indices()
        yield from (self._sharded(batch, are_shares.popleft()) for batch in loader)

    def __call__(self) -> Iterator[Any]:
        return iter(self)

    def __next__(self) -> Any:
        self._iterator = self._iterator or iter(self)  # type: ignore[assignment]
        return next(self._iterator)  # type: ignore[call-overload]

    def _sharded(self, batch: Any, is_share: bool) -> Any:
        if isinstance(batch, Mapping):
            keys = self._keys or list(batch)
            return dict(zip(keys, self._sharded([batch[key] for key in keys], is_share)))
        if not isinstance(batch, list | tuple):
            return self._sharded([batch], is_share)[0]
        if len(self._meshes) not in (1, len(batch)):
            raise ValueError(
                f"shard_dataloader: there are {len(self._meshes)} meshes for {len(batch)} fields"
            )
        return [self._field(number, field, is_share) for number, field in enumerate(batch)]

    def _field(self, number: int, field: Any, is_share: bool) -> Any:
        mesh, axis = self._meshes[own := number % len(self._meshes)], self._axes[own]
        placements = [Shard(0) if by == axis else Replicate() for by in range(mesh.ndim)]
        plain = self._plain[number] if number < len(self._plain) else ()

        def placed(x: Any, stays_plain: bool) -> Any:
            if stays_plain or not isinstance(x, Tensor):
                return x
            return (dtensor_from_local if is_share else shard_tensor)(x, mesh, placements)

        if isinstance(field, list | tuple):
            return [placed(x, position in plain) for position, x in enumerate(field)]
        return placed(field, bool(plain))


def shard_dataloader(
    dataloader: Any,
    meshes: ProcessMesh | Sequence[ProcessMesh],
    input_keys: Sequence[str] | None = None,
    shard_dims: Sequence[str | int | None] | str | int | None = None,
    is_dataset_splitted: bool = False,
    dense_tensor_idx: Sequence[Sequence[int]] | None = None,
) -> ShardDataloader:
    """Puts each field of a `DataLoader`'s batches on its mesh, cut along that mesh's axis in `shard_dims`.

    The loader's batch size is that of the whole batch, of which a rank loads only its share. With
    `is_dataset_splitted`, the loader gives that share already. `input_keys` picks and orders the fields of
    a dict. `dense_tensor_idx` lists, for each field, the members that stay plain tensors.
    """
    return ShardDataloader(dataloader, meshes, input_keys, shard_dims, is_dataset_splitted, dense_tensor_idx)
