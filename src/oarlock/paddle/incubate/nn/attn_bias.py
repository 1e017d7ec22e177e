"""Descriptions of attention masks, for `memory_efficient_attention`. `materialize` gives one as a tensor."""

from __future__ import annotations

import abc
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from oarlock.paddle._core.dtypes import DTypeLike
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._pieces import concat
from oarlock.paddle.tensor.creation import full, to_tensor, triu

_HIDDEN = float("-inf")


class AttentionBias(abc.ABC):
    """Something to add to the scores."""

    @abc.abstractmethod
    def materialize(self, shape: Sequence[int], dtype: DTypeLike = "float32") -> Any:
        """A tensor of that shape, whose last axes are the queries and the keys."""


class LowerTriangularMask(AttentionBias):
    """Query `i` sees the keys from 0 to `i`."""

    def materialize(self, shape: Sequence[int], dtype: DTypeLike = "float32") -> Any:
        return triu(full(shape, _HIDDEN, dtype), 1)

    def add_bias(self, bias: Tensor) -> LowerTriangularMaskWithTensorBias:
        """This mask, with a tensor added."""
        return LowerTriangularMaskWithTensorBias(bias)


class LowerTriangularMaskWithTensorBias(LowerTriangularMask):
    """`LowerTriangularMask`, with a tensor added."""

    def __init__(self, bias: Tensor) -> None:
        self._bias = bias

    def materialize(self, shape: Sequence[int], dtype: DTypeLike = "float32") -> Any:
        return super().materialize(shape, dtype) + self._bias


@dataclass
class SeqLenInfo:
    """Where each of some sequences starts when they lie end to end, and where the last ends."""

    seqstart: Tensor
    max_seqlen: int
    seqstart_py: list[int]

    def intervals(self) -> Iterator[tuple[int, int]]:
        """Each sequence's start and end."""
        return itertools.pairwise(self.seqstart_py)

    @classmethod
    def from_seqlens(cls, seqlens: Sequence[int]) -> Self:
        """For sequences of those lengths."""
        starts = [0, *itertools.accumulate(map(int, seqlens))]
        return cls(to_tensor(starts, "int32"), int(max(seqlens)), starts)

    def split(self, x: Any, batch_sizes: Sequence[int] | None = None) -> list[Tensor]:
        """Cuts `[1, total, ...]` into batches of sequences that have one length. By default, each has one."""
        if list(x.shape[:2]) != [1, self.seqstart_py[-1]]:
            raise ValueError(f"split: shape {list(x.shape)} does not begin with 1, {self.seqstart_py[-1]}")
        counts = [1] * (len(self.seqstart_py) - 1) if batch_sizes is None else batch_sizes
        edges = [self.seqstart_py[n] for n in (0, *itertools.accumulate(counts))]
        return [
            x[0, start:end].reshape([count, (end - start) // count, *x.shape[2:]])
            for count, (start, end) in zip(counts, itertools.pairwise(edges))
        ]


@dataclass
class PaddedSeqLenInfo(SeqLenInfo):
    """The same for sequences that are each padded to one length."""

    seqlen: Tensor
    seqlen_py: Sequence[int]

    def intervals(self) -> Iterator[tuple[int, int]]:
        return ((start, start + length) for start, length in zip(self.seqstart_py, self.seqlen_py))

    @classmethod
    def from_seqlens(cls, seqlens: Sequence[int]) -> Self:
        raise NotImplementedError("PaddedSeqLenInfo needs the padded length: call from_seqlens_padded")

    @classmethod
    def from_seqlens_padded(cls, seqlens: Sequence[int], padding: int) -> Self:
        """For sequences of those lengths, which each take up `padding` places."""
        if max(seqlens) > padding:
            raise ValueError(f"from_seqlens_padded: a sequence of {max(seqlens)} does not fit in {padding}")
        starts = [n * padding for n in range(len(seqlens) + 1)]
        return cls(to_tensor(starts, "int32"), max(seqlens), starts, to_tensor(seqlens, "int32"), seqlens)

    def split(self, x: Any, batch_sizes: Sequence[int] | None = None) -> list[Tensor]:
        raise NotImplementedError("split: padded sequences cannot be split")


def _blocks(
    queries: SeqLenInfo, keys: SeqLenInfo, ahead: Sequence[int] | None, shape: Sequence[int], dtype: DTypeLike
) -> Any:
    """Each sequence sees its own keys: all of them, or only that many `ahead` of each query."""
    totals = [queries.seqstart_py[-1], keys.seqstart_py[-1]]
    if list(shape[-2:]) != totals:
        raise ValueError(f"materialize: shape {list(shape)} does not end with the total lengths, {totals}")
    seen = np.zeros(totals, bool)
    for n, (rows, columns) in enumerate(zip(queries.intervals(), keys.intervals(), strict=True)):
        block = seen[slice(*rows), slice(*columns)]
        block[:] = True if ahead is None else np.tril(~block, ahead[n])
    hidden: Any = full(totals, _HIDDEN, dtype)
    return hidden.masked_fill(to_tensor(seen), 0).expand(shape)


def _lengths(tensors: Sequence[Tensor]) -> list[int]:
    return [int(x.shape[1]) for x in tensors for _ in range(x.shape[0])]


def _end_to_end(tensors: Sequence[Any]) -> Tensor:
    return concat([x.flatten(0, 1) for x in tensors])[None]


@dataclass
class BlockDiagonalMask(AttentionBias):
    """Sequences lie end to end, and each sees only itself."""

    q_seqinfo: SeqLenInfo
    k_seqinfo: SeqLenInfo
    _batch_sizes: Sequence[int] | None = None

    def materialize(self, shape: Sequence[int], dtype: DTypeLike = "float32") -> Any:
        return _blocks(self.q_seqinfo, self.k_seqinfo, None, shape, dtype)

    @classmethod
    def from_seqlens(cls, q_seqlen: Sequence[int], kv_seqlen: Sequence[int] | None = None) -> Self:
        """For those numbers of queries and of keys. By default they are the same."""
        if kv_seqlen is not None and len(kv_seqlen) != len(q_seqlen):
            raise ValueError(f"from_seqlens: {len(q_seqlen)} sequences have queries, {len(kv_seqlen)} keys")
        queries = SeqLenInfo.from_seqlens(q_seqlen)
        return cls(queries, queries if kv_seqlen is None else SeqLenInfo.from_seqlens(kv_seqlen))

    @classmethod
    def from_tensor_list(cls, tensors: Sequence[Tensor]) -> tuple[Self, Tensor]:
        """The mask for batches of `[count, length, ...]`, and those laid end to end as `[1, total, ...]`."""
        return cls.from_tensor_lists_qkv(tensors, tensors)[:2]

    @classmethod
    def from_tensor_lists_qkv(
        cls, tensors_q: Sequence[Tensor], tensors_k: Sequence[Tensor],
        tensors_v: Sequence[Tensor] | None = None,
    ) -> tuple[Self, Tensor, Tensor, Tensor | None]:  # fmt: skip
        """`from_tensor_list`, of queries, keys and values."""
        mask = cls.from_seqlens(_lengths(tensors_q), _lengths(tensors_k))
        mask._batch_sizes = [int(x.shape[0]) for x in tensors_q]
        values = None if tensors_v is None else _end_to_end(tensors_v)
        return mask, _end_to_end(tensors_q), _end_to_end(tensors_k), values

    def split_queries(self, tensor: Tensor) -> list[Tensor]:
        """Takes apart what has a row for each query."""
        return self.q_seqinfo.split(tensor, self._batch_sizes)

    split = split_queries

    def split_kv(self, tensor: Tensor) -> list[Tensor]:
        """Takes apart what has a row for each key."""
        return self.k_seqinfo.split(tensor, self._batch_sizes)

    def make_causal(self) -> BlockDiagonalCausalMask:
        """The causal mask of the same sequences."""
        return BlockDiagonalCausalMask(self.q_seqinfo, self.k_seqinfo, self._batch_sizes)


class BlockDiagonalCausalMask(BlockDiagonalMask):
    """Within each sequence, query `i` sees the keys from 0 to `i`."""

    def materialize(self, shape: Sequence[int], dtype: DTypeLike = "float32") -> Any:
        return _blocks(self.q_seqinfo, self.k_seqinfo, [0] * len(self.q_seqinfo.seqstart_py), shape, dtype)


@dataclass
class BlockDiagonalCausalWithOffsetPaddedKeysMask(AttentionBias):
    """For padded keys. In sequence `n`, query `i` sees the keys from 0 to `i + causal_diagonal[n]`."""

    q_seqinfo: SeqLenInfo
    k_seqinfo: PaddedSeqLenInfo
    causal_diagonal: Tensor | None = None

    def materialize(self, shape: Sequence[int], dtype: DTypeLike = "float32") -> Any:
        given = self.causal_diagonal
        ahead = [0] * len(self.k_seqinfo.seqlen_py) if given is None else given.tolist()
        return _blocks(self.q_seqinfo, self.k_seqinfo, ahead, shape, dtype)

    @classmethod
    def from_seqlens(
        cls, q_seqlen: Sequence[int], kv_padding: int, kv_seqlen: Sequence[int],
        causal_diagonal: Tensor | None = None,
    ) -> Self:  # fmt: skip
        """For those numbers of queries and of keys."""
        keys = PaddedSeqLenInfo.from_seqlens_padded(kv_seqlen, kv_padding)
        return cls(SeqLenInfo.from_seqlens(q_seqlen), keys, causal_diagonal)
