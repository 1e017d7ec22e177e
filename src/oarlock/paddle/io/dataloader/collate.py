"""Makes a batch of a list of samples."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._pieces import stack


def default_convert_fn(batch: Any) -> Any:
    """What a loader that makes no batches does to a sample: its tuples become lists."""
    if isinstance(batch, Mapping):
        return {key: default_convert_fn(field) for key, field in batch.items()}
    return [default_convert_fn(field) for field in batch] if isinstance(batch, list | tuple) else batch


def default_collate_fn(batch: Sequence[Any]) -> Any:
    """Stacks arrays, numbers and tensors along a new first axis, field by field. Strings stay as a list."""
    first = batch[0]
    if isinstance(first, str | bytes):
        return list(batch)
    if isinstance(first, np.ndarray | Tensor):
        shapes = dict.fromkeys(tuple(sample.shape) if hasattr(sample, "shape") else () for sample in batch)
        if len(shapes) > 1:
            listed = " and ".join(str(list(shape)) for shape in list(shapes)[:2])
            raise ValueError(f"default_collate_fn: samples of shapes {listed} cannot be stacked")
        return stack(list(batch)) if isinstance(first, Tensor) else np.stack(batch)
    if isinstance(first, numbers.Number | np.bool_):
        return np.array(batch)
    if isinstance(first, Mapping):
        if any(sample.keys() != first.keys() for sample in batch):
            raise ValueError(f"default_collate_fn: not all samples have the keys {list(first)}")
        return {key: default_collate_fn([sample[key] for sample in batch]) for key in first}
    if isinstance(first, Sequence):
        if len(lengths := {len(sample) for sample in batch}) > 1:
            raise RuntimeError(f"default_collate_fn: samples have {sorted(lengths)} fields")
        return [default_collate_fn(field) for field in zip(*batch)]
    raise TypeError(
        f"default_collate_fn: cannot batch a {type(first).__name__}; samples hold tensors, arrays, numbers,"
        " strings, lists and dicts"
    )
