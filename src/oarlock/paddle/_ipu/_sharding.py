"""Labels for the device and the pipeline stage of each call. They never change a result."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from oarlock.paddle.nn.layer.layers import Layer
from oarlock.runtime.tensor import state


@contextlib.contextmanager
def ipu_shard_guard(index: int = -1, stage: int = -1) -> Iterator[None]:
    """Labels the calls that the block records with `ipu_index` and `ipu_stage`, each unless negative."""
    with state.labelled(ipu_index=index if index >= 0 else None, ipu_stage=stage if stage >= 0 else None):
        yield


def set_ipu_shard(call_func: Callable[..., Any], index: int = -1, stage: int = -1) -> Any:
    """Puts `ipu_shard_guard` around each call. A layer is changed in place, and a function is wrapped."""
    if not callable(call_func):
        raise TypeError(f"set_ipu_shard: needs a Layer or a function, not {type(call_func).__name__}")
    if not isinstance(call_func, Layer):
        return ipu_shard_guard(index, stage)(call_func)
    # A subclass, unlike a wrapped `forward`, survives a deep copy of the layer.
    base = type(call_func)
    call_func.__class__ = type(
        base.__name__, (base,), {"__call__": ipu_shard_guard(index, stage)(base.__call__)}
    )
    return call_func
