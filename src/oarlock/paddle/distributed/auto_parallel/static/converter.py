"""Takes tensors that were saved under one parallel layout to a rank's pieces under another."""

from __future__ import annotations

import itertools
import logging
import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from oarlock.distributed import job
from oarlock.graph import Array
from oarlock.sharding.boxes import Box, Ints, plan
from oarlock.sharding.layouts import Layout, Mesh

_Array = Array
_Attributes = Mapping[str, Any]  # process_shape, process_group and dims_mapping
_Block = list[list[int]]  # a start and a stop for each axis


def _layout(attributes: _Attributes, ndim: int) -> Layout:
    try:
        mesh = Mesh.of(attributes["process_shape"], attributes["process_group"])
        mapping = attributes["dims_mapping"]
        if len(mapping) not in (0, ndim) and (ndim or set(mapping) != {-1}):
            raise ValueError(f"dims_mapping {list(mapping)} does not fit a tensor with {ndim} axes")
        return Layout.of_mapping(mesh, mapping)
    except (KeyError, TypeError):
        raise ValueError(
            f"a layout needs the lists process_shape, process_group and dims_mapping, not {attributes!r}"
        ) from None


class _Pieces:
    """A tensor as the ranks of one layout hold it."""

    def __init__(self, arrays: Any, attributes: _Attributes) -> None:
        if (
            not isinstance(arrays, list | tuple)
            or not arrays
            or not all(hasattr(x, "__array__") for x in arrays)
        ):
            raise ValueError("its pieces must be a list of arrays, one for each rank")
        self.arrays = [np.asarray(x) for x in arrays]
        self.layout = _layout(attributes, self.arrays[0].ndim)
        if len(arrays) == 1 and all(self.layout.ways(n) == 1 for n in range(self.arrays[0].ndim)):
            self.arrays *= len(self.layout.mesh.ranks)
        if len(dtypes := {x.dtype.name for x in self.arrays}) > 1:
            raise ValueError(f"its pieces have different dtypes: {', '.join(sorted(dtypes))}")
        self.shape, self.boxes = self.layout.boxes_of_pieces([x.shape for x in self.arrays])
        firsts: dict[Box, _Array] = {}
        for rank, box, array in zip(self.layout.mesh.ranks, self.boxes, self.arrays):
            if (first := firsts.setdefault(box, array)) is not array and first.tobytes() != array.tobytes():
                raise ValueError(f"rank {rank}'s replica of its piece {box} differs from an earlier rank's")

    def part(self, box: Box) -> _Array:
        out = np.empty(box.shape, self.arrays[0].dtype)
        for move in plan(box, self.boxes):
            out[move.put.region] = self.arrays[move.source][move.taken.region]
        return out


def _box(shape: Ints, attributes: _Attributes, rank: int | None) -> Box:
    layout = _layout(attributes, len(shape))
    if all(axis is None for axis in layout.splits):
        return Box.whole(shape)
    return layout.box(shape, job.rank() if rank is None else rank)


def _closeness(new: str, old: str) -> int:
    """2 if `old` begins with all but the last word of `new`, 1 if only a layer's counter differs."""
    layers = [re.fullmatch(r"(.+?)_\d+(\..+)", name) for name in (new, old)]
    if layers[0] and layers[1] and layers[0].groups() == layers[1].groups():
        return 1
    stem = new.rpartition("_")[0]
    return 2 * bool(stem.strip("_") and re.match(re.escape(stem) + r"($|[_.@])", old))


def _checked(name: str, given: Any, required: bool = True) -> dict[str, Any]:
    if given is None or (isinstance(given, Collection) and not len(given)):
        if required:
            raise ValueError(f"'{name}' is None or empty, so there is nothing to convert")
        warnings.warn(f"'{name}' is None or empty, so no tensor is converted", stacklevel=3)
    if not isinstance(given, dict):
        raise TypeError(f"The type of '{name}' should be 'dict', not {type(given).__name__!r}")
    return given


class Converter:
    """`tensors_dict` has each tensor's pieces in the order of its old `process_group`.

    The results are those of `rank`, which is by default this process's. Where a length does not divide
    evenly it is rounded up, so 10 over 4 ranks is 3, 3, 3, 1.
    """

    def __init__(
        self,
        tensors_dict: dict[str, list[_Array]],
        pre_strategy: dict[str, _Attributes],
        cur_strategy: dict[str, _Attributes],
        rank: int | None = None,
    ) -> None:
        self._tensors_dict = _checked("tensors_dict", tensors_dict)
        self._pre_strategy = _checked("pre_strategy", pre_strategy)
        self._cur_strategy = _checked("cur_strategy", cur_strategy, required=False)
        self._rank = rank

    def _converted(self, new: str, old: str) -> _Array:
        try:
            layouts = self._pre_strategy[old], self._cur_strategy[new]
            return self.merge_and_slice(self._tensors_dict[old], *layouts, rank=self._rank)
        except ValueError as error:
            source = "" if new == old else f" by '{old}'"
            raise ValueError(f"Fail to convert tensor '{new}'{source}. {error}") from None

    def convert(self, strict: bool = True) -> dict[str, _Array]:
        """One array for each name. Without `strict`, names that are on one side only are paired by prefix."""
        shared = [name for name in self._cur_strategy if name in self._pre_strategy]
        found = {name: self._converted(name, name) for name in shared if name in self._tensors_dict}
        only_new = [name for name in self._cur_strategy if name not in self._pre_strategy]
        only_old = [name for name in self._pre_strategy if name not in self._cur_strategy]
        new: list[str] = []
        old: list[str] = []
        if not strict:
            found, new, old = self.convert_with_prefix_match(found, only_new, only_old)
        for names, problem in (
            ([x for x in only_new if x not in new], "are not found in last training strategy"),
            ([x for x in only_old if x not in old], "are not found in current training strategy"),
            (
                [x for x in shared if x not in found],
                "are found in pre_strategy, but are not found in tensors_dict",
            ),
        ):
            if names:
                warnings.warn(f"tensors {names} {problem}, and are left out", stacklevel=2)
        return found

    def convert_with_prefix_match(
        self,
        tensors_dict: dict[str, _Array],
        tensor_not_in_pre: Sequence[str],
        tensor_not_in_cur: Sequence[str],
    ) -> tuple[dict[str, _Array], list[str], list[str]]:
        """Adds the renamed tensors to the dict, and gives it with their new names and their old ones."""
        sources: dict[str, str] = {}
        for new in tensor_not_in_pre:
            scores = {old: _closeness(new, old) for old in tensor_not_in_cur if old in self._tensors_dict}
            best = [old for old, score in scores.items() if 0 < score == max(scores.values())]
            if len(best) > 1:
                raise ValueError(f"Fail to convert tensor '{new}'. It could come from any of {best}")
            if best and sources.setdefault(best[0], new) != new:
                raise ValueError(
                    f"Fail to convert tensor '{new}' by '{best[0]}'. That also matches '{sources[best[0]]}'"
                )
        for old, new in sources.items():
            tensors_dict[new] = self._converted(new, old)
            logging.getLogger(__name__).info("tensor %s is converted from %s", new, old)
        return tensors_dict, list(sources.values()), list(sources)

    @staticmethod
    def merge_and_slice(
        tensor_list: list[_Array],
        pre_dist_attr: _Attributes,
        cur_dist_attr: _Attributes,
        rank: int | None = None,
    ) -> _Array:
        """The rank's new piece. The whole tensor is never built for it."""
        pieces = _Pieces(tensor_list, pre_dist_attr)
        rank, ranks = job.rank() if rank is None else rank, pieces.layout.mesh.ranks
        if _layout(cur_dist_attr, len(pieces.shape)) == pieces.layout and rank in ranks:
            return pieces.arrays[ranks.index(rank)]
        return pieces.part(_box(pieces.shape, cur_dist_attr, rank))

    @staticmethod
    def merge_with_dist_attr(tensor_list: list[_Array], dist_attr: _Attributes) -> _Array:
        """The whole tensor."""
        try:
            pieces = _Pieces(tensor_list, dist_attr)
        except ValueError as error:
            raise ValueError(f"Fail to merge tensor with dist_attr {dist_attr}: {error}") from None
        return pieces.part(Box.whole(pieces.shape))

    @staticmethod
    def slice_with_dist_attr(tensor: _Array, dist_attr: _Attributes, rank: int | None = None) -> _Array:
        """The rank's piece of a whole tensor, as a view."""
        try:
            return np.asarray(tensor)[_box(np.shape(tensor), dist_attr, rank).region]  # type: ignore[no-any-return]
        except ValueError as error:
            raise ValueError(f"Fail to slice tensor with dist_attr {dist_attr}: {error}") from None

    @staticmethod
    def merge(
        partition_tensor_list: list[tuple[_Array, _Block]],
        tensor: _Array,
        partition_index: _Block,
        complete_shape: Any,
    ) -> None:
        """Adds a piece to a list of (array, block), and joins all neighbours that then line up."""
        held, block = partition_tensor_list, [list(span) for span in partition_index]
        if any(all(a <= c and d <= b for (a, b), (c, d) in zip(other, block)) for _, other in held):
            return
        for position, (array, other) in enumerate(held):
            apart = [axis for axis, span in enumerate(block) if span != list(other[axis])]
            if len(apart) == 1:
                (first, before), (second, after) = sorted(
                    [(array, other), (tensor, block)], key=lambda x: x[1][apart[0]][0]
                )
                if before[axis := apart[0]][1] == after[axis][0]:
                    del held[position]
                    block[axis] = [before[axis][0], after[axis][1]]
                    return Converter.merge(held, np.concatenate([first, second], axis), block, complete_shape)
        held.append((tensor, block))

    @staticmethod
    def split(
        complete_tensor: _Array, partition_index_list: Sequence[Sequence[int]], length: int
    ) -> list[_Array]:
        """The pieces, in row-major order, from cutting the last `length` axes at those points."""
        pieces = [complete_tensor]
        for axis in range(complete_tensor.ndim - length, complete_tensor.ndim):
            pieces = [part for piece in pieces for part in np.split(piece, partition_index_list[axis], axis)]
        return pieces

    @staticmethod
    def _get_split_indices(
        complete_shape: Ints, dims_mapping: Ints, process_shape: Ints, process_group: Ints
    ) -> list[list[int]]:
        """An empty piece keeps its place, as a repeated point."""
        layout = Layout.of_mapping(Mesh.of(process_shape, process_group), dims_mapping)
        spans = [
            {(x.offset[n], x.ends[n]) for x in layout.boxes(complete_shape).values()}
            for n in range(len(complete_shape))
        ]
        starts = [sorted(start for start, _ in own) for own in spans]
        return [
            list(itertools.islice(itertools.chain(own[1:], itertools.repeat(size)), layout.ways(axis) - 1))
            for axis, (own, size) in enumerate(zip(starts, complete_shape))
        ]

    @staticmethod
    def _get_sliced_index(
        rank_id: int, complete_shape: Ints, dims_mapping: Ints, process_shape: Ints, process_group: Ints
    ) -> int:
        at, position = Mesh.of(process_shape, process_group).coordinates(rank_id), 0
        for by in dims_mapping:
            position = position if by == -1 else position * process_shape[by] + at[by]
        return position
