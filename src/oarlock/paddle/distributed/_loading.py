"""`load_state_dict`. Each rank reads its own bytes, and needs no other rank."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable, Collection, Mapping, MutableMapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from oarlock.distributed.moving import value_from
from oarlock.distributed.sharded import Sharded
from oarlock.formats.checkpoints import statements
from oarlock.formats.checkpoints.contents import Checkpoint, Entry, Keys, is_random_state, key_of
from oarlock.formats.checkpoints.opening import open_checkpoint
from oarlock.formats.files import about
from oarlock.graph import Array, dtypes
from oarlock.paddle._tensor import Tensor, tensor_from_array
from oarlock.paddle.distributed._holdings import Holding, leaves_of
from oarlock.paddle.distributed._saving import finish_saving
from oarlock.paddle.framework import _saved_types
from oarlock.runtime.tensor import views
from oarlock.runtime.tensor.base import wrap
from oarlock.runtime.tensor.dispatch import value_of
from oarlock.runtime.tensor.placement import device_of
from oarlock.sharding.boxes import Box

Write = Callable[[], None]


def _opened(
    path: str | os.PathLike[str], unique_id: int | None, aoa_config: Any, wanted: Collection[str] = ()
) -> Checkpoint:
    finish_saving()
    chosen = Path(path, f"{unique_id}.metadata")
    checkpoint = open_checkpoint(chosen if unique_id or chosen.exists() else path)
    checkpoint.require_whole()
    with about(checkpoint.title):
        checkpoint.values = _saved_types.made(checkpoint.values)
    return statements.applied(checkpoint, aoa_config["aoa_statements"], wanted) if aoa_config else checkpoint


def _part(entry: Entry, held: Holding) -> Array | None:
    if entry.shape != held.shape:
        raise ValueError(f"{entry.key!r} is saved with shape {list(entry.shape)}, not {list(held.shape)}")
    floats = all("float" in x.name for x in (entry.type, held.dtype))
    if not floats and not np.can_cast(entry.type.numpy, held.dtype):
        raise ValueError(f"{entry.key!r} is saved as {entry.type.name}, which {held.dtype.name} cannot hold")
    if held.box is None:
        return None
    if entry.fusion is not None:
        # Only a program that splits a weight by hand sees each rank's share as a fused weight of its own.
        axis, share = entry.fusion.axis, held.box.shape if held.span else held.tensor.shape
        entry = entry.for_degree(entry.shape[axis] // max(share[axis], 1) if held.by_hand else 1)
    if held.span is None:
        return entry.array(held.box).astype(held.dtype, copy=False)
    runs = [entry.array(box).reshape(-1) for box in held.box.stretch(*held.span)]
    return np.concatenate([np.empty(0, entry.type.numpy), *runs]).astype(held.dtype, copy=False)


def write_of(entry: Entry, held: Holding) -> Write:
    array, tensor = _part(entry, held), held.tensor
    if not isinstance(tensor, Tensor):
        return lambda: np.copyto(tensor, array)  # type: ignore[arg-type]
    new: Any = None if array is None else value_from(array, device_of(tensor))
    if isinstance(old := value_of(tensor), Sharded):
        new = Sharded(old.type, old.device, old.layout, new)
    return lambda: views.reset(tensor, wrap(new), "load_state_dict")


def _whole(entry: Entry) -> Any:
    """An array, if no tensor has its dtype."""
    array = entry.for_degree(1).array(Box.whole(entry.shape))
    return tensor_from_array(array) if dtypes.find(array.dtype) else array


def _renamer(holdings: Mapping[Keys, Holding], checkpoint: Checkpoint) -> Callable[[Keys], str]:
    """An optimizer's keys begin with generated names, which differ in a model that was built again."""
    pairs = ((x.name, checkpoint.entries.get(key_of(keys))) for keys, x in holdings.items())
    former = {name: entry.name for name, entry in pairs if name and entry and entry.name}

    def saved_key(keys: Keys) -> str:
        last = str(keys[-1])
        ends = [len(last), *reversed([match.start() for match in re.finditer("_", last)])]
        end = next((end for end in ends if last[:end] in former), None)
        renamed = key_of(keys if end is None else (*keys[:-1], former[last[:end]] + last[end:]))
        return renamed if renamed in checkpoint.entries and holdings[keys].name is None else key_of(keys)

    return saved_key


def _under(prefix: Keys, checkpoint: Checkpoint) -> dict[Keys, Any]:
    """All that is saved below those keys. A flat format has lost the nesting, but not the dots."""
    start, found = f"{key_of(prefix)}." if prefix else "", {}
    for keys, item in (*((x.keys, x) for x in checkpoint.entries.values()), *checkpoint.values.items()):
        if key_of(keys).startswith(start):
            nested = keys if keys[: len(prefix)] == prefix else (*prefix, key_of(keys).removeprefix(start))
            found[nested] = _whole(item) if isinstance(item, Entry) else item
    return found


def _put(nest: Any, keys: Keys, item: Any) -> Any:
    """The nest with the item in it: the same one, unless it is a tuple."""
    key, *rest = keys
    if rest:
        inner = nest.setdefault(key, {}) if isinstance(nest, MutableMapping) else nest[key]
        if (item := _put(inner, tuple(rest), item)) is inner:
            return nest
    if isinstance(nest, tuple):
        return tuple.__new__(type(nest), [item if n == key else old for n, old in enumerate(nest)])
    nest[key] = item
    return nest


def load_state_dict(
    state_dict: MutableMapping[str, Any],
    path: str | os.PathLike[str],
    process_group: Any = None,
    coordinator_rank: int = 0,
    unique_id: int | None = None,
    offload: bool = False,
    mw_name_compatibility: bool = True,
    aoa_config: Mapping[str, list[str]] | None = None,
    safetensors: bool = False,
    worker_groups: Any = None,
    comm_method: str = "broadcast",
) -> None:
    """Fills the state in place from a checkpoint of any format and layout. If it raises, nothing has changed.

    A dict with no tensors in it, such as a new optimizer's, gets all that is saved under its key.
    """
    leaves = dict(leaves_of("load_state_dict", state_dict))
    checkpoint = _opened(path, unique_id, aoa_config, set(map(key_of, leaves)))
    holdings = {keys: leaf for keys, leaf in leaves.items() if isinstance(leaf, Holding)}
    saved_key, values = _renamer(holdings, checkpoint), {key_of(k): x for k, x in checkpoint.values.items()}
    with_tensors = {keys[:depth] for keys in holdings for depth in range(len(keys))}
    writes, items, missing = [], {}, []
    for keys, leaf in leaves.items():
        key = saved_key(keys) if keys in holdings else key_of(keys)
        if keys in holdings and key in checkpoint.entries:
            writes.append(write_of(checkpoint.entries[key], leaf))
        elif keys not in holdings and key in values:
            items[keys] = values[key]
        elif keys not in holdings and key in checkpoint.entries and not isinstance(leaf, Mapping):
            whole = _whole(checkpoint.entries[key])  # Paddle's format holds a number as a tensor
            items[keys] = whole.item() if isinstance(leaf, int | float) else whole
        elif is_random_state(leaf) and f"{key}.0" in values:  # it may have been saved part by part
            parts = sorted(_under(keys, checkpoint).items(), key=lambda pair: key_of(pair[0]))
            items[keys] = tuple(part for _, part in parts)
        elif leaf is None and (below := _under(keys, checkpoint)):
            items |= {keys: {}} | below
        elif not (isinstance(leaf, Mapping) and not leaf) and key not in checkpoint.spared:
            missing.append(key)
    # For each leaf, the outermost dict around it that has no tensors, or else the leaf itself.
    outermost = {next(k[:n] for n in range(len(k) + 1) if k[:n] not in with_tensors) for k in leaves}
    for prefix in outermost or [()]:
        if prefix not in leaves or (isinstance(leaves[prefix], Mapping) and not leaves[prefix]):
            items = _under(prefix, checkpoint) | items
    if missing and not writes and not items:
        raise ValueError(f"load_state_dict: {path} has none of the state's keys, such as {missing[0]!r}")
    if missing:
        warnings.warn(f"load_state_dict: {path} lacks {', '.join(missing)}, left unchanged", stacklevel=2)
    for write in writes:
        write()
    for keys, item in items.items():
        _put(state_dict, keys, item)


def load_merged_state_dict(
    path: str | os.PathLike[str],
    prefix: str | None = None,
    unique_id: int | None = None,
    offload: bool = False,
    aoa_config: Mapping[str, list[str]] | None = None,
    safetensors: bool = False,
) -> dict[str, Any]:
    """The whole tensors, nested as they were saved. With a `prefix`, only those whose keys begin with it."""
    checkpoint = _opened(path, unique_id, aoa_config)
    entries = {key: x for key, x in checkpoint.entries.items() if key.startswith(prefix or "")}
    values = {keys: x for keys, x in checkpoint.values.items() if key_of(keys).startswith(prefix or "")}
    merged: dict[str, Any] = {}
    for keys, item in _under((), replace(checkpoint, entries=entries, values=values)).items():
        _put(merged, keys, item)
    return merged
