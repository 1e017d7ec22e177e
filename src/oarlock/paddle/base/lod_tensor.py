"""Rows of sequences that lie end to end, with their lengths."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.tensor._dense import DenseTensor

__all__ = ["create_lod_tensor", "create_random_int_lodtensor"]

_Lengths = Sequence[Sequence[int]]


def create_lod_tensor(data: Any, recursive_seq_lens: _Lengths, place: Any) -> DenseTensor:
    """`data` holds the rows, or is a list of sequences of numbers. Operators see only the rows."""
    if isinstance(data, list):
        if [list(map(len, data))] != [list(level) for level in recursive_seq_lens]:
            raise ValueError(f"create_lod_tensor: the sequences do not have the lengths {recursive_seq_lens}")
        data = np.concatenate(data)[:, None]
    elif not isinstance(data, np.ndarray | DenseTensor):
        raise TypeError(f"create_lod_tensor: needs an array or a list, not {type(data).__name__}")
    result = DenseTensor()
    result.set(data, place)
    result.set_recursive_sequence_lengths(recursive_seq_lens)
    return result


def create_random_int_lodtensor(
    recursive_seq_lens: _Lengths, base_shape: Sequence[int], place: Any, low: int, high: int
) -> DenseTensor:
    """Rows of `base_shape` with integers from `low` to `high`, both included."""
    rows = np.random.randint(low, high + 1, [sum(recursive_seq_lens[-1]), *base_shape], np.int64)
    return create_lod_tensor(rows, recursive_seq_lens, place)


__getattr__ = attribute_reader(__name__)
