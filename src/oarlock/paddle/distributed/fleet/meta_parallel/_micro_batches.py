"""Cuts a batch into the micro-batches of a pipeline."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any


class PipelineDatasetPreprocessor:
    """Stands for the batch that the function gives."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self.function = function

    def __call__(self) -> Any:
        return self.function()


def _part(data: Any, step: int, count: int, size: int) -> Any:
    if isinstance(data, tuple):
        return tuple(_part(x, step, count, size) for x in data)
    if isinstance(data, dict):
        return {name: _part(x, step, count, size) for name, x in data.items()}
    if data is None:
        return None
    if len(data) != (count if isinstance(data, list) else size * count):
        raise ValueError(
            f"a batch of {len(data)} is not accumulate_steps={count} times micro_batch_size={size}"
        )
    return data[step] if isinstance(data, list) else data[step * size : (step + 1) * size]


def micro_batches(data: Any, count: int, size: int, needed: tuple[bool, bool]) -> list[list[Any]]:
    """The inputs of each, and the labels of each. What is not `needed` is not looked at."""
    if isinstance(data, PipelineDatasetPreprocessor):
        data = data()
    if not any(needed):
        return [[], []]
    if isinstance(data, list | tuple):
        if len(data) != 2:
            raise ValueError(f"a batch is [inputs, labels], but this has {len(data)} items")
        return [
            [_part(x, step, count, size) for step in range(count * need)] for x, need in zip(data, needed)
        ]
    if len(pairs := list(itertools.islice(data, count))) < count:
        raise ValueError(f"the data ended after {len(pairs)} of accumulate_steps={count} micro-batches")
    return [[inputs for inputs, _ in pairs], [labels for _, labels in pairs]]
