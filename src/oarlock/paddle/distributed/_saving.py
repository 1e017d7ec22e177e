"""`save_state_dict`."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64_digest

from oarlock.distributed import communicator, job
from oarlock.distributed.saving import Holdings, Save
from oarlock.distributed.sharded import Sharded
from oarlock.formats.checkpoints.contents import Entry, Keys, Piece, key_of
from oarlock.formats.checkpoints.paddle_files import flattened_pieces
from oarlock.formats.checkpoints.storage import InMemory, type_named
from oarlock.formats.files import about
from oarlock.formats.nests import KEEP, ItemError, transform
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed._holdings import Holding, leaves_of
from oarlock.paddle.distributed.communication.group import Group, _get_global_group
from oarlock.paddle.framework import _saved_types
from oarlock.runtime.tensor.dispatch import value_of


class SaveTask:
    """A save that goes on in the background."""

    def __init__(self, save: Save, folder: Path) -> None:
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._write, args=(save, folder), name="oarlock save")
        self._thread.start()

    def _write(self, save: Save, folder: Path) -> None:
        try:
            save.write(folder)
        except BaseException as error:
            error.add_note(f"while saving to {folder} in the background")
            self._error = error

    def is_completed(self) -> bool:
        """Whether `wait` would return at once."""
        return not self._thread.is_alive()

    def wait(self) -> None:
        """Returns once the checkpoint is on the disk, or raises what kept it off."""
        self._thread.join()
        error, self._error = self._error, None
        if error is not None:
            raise error


_background: list[SaveTask] = []


def finish_saving() -> None:
    while _background:
        _background.pop().wait()


def _finish_at_exit() -> None:
    """Python would print an error from here, and still exit with status 0."""
    try:
        finish_saving()
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(1)


def _entry(keys: Keys, held: Holding, digests: dict[str, bytes] | None) -> Entry:
    """Values never change, so holding one is a snapshot that costs no copy."""
    entry = Entry(keys, type_named(held.dtype.name), held.shape, name=held.name)
    value: Any = value_of(held.tensor) if isinstance(held.tensor, Tensor) else None
    if isinstance(value, Sharded):
        entry.layout, value = value.layout if value.is_visible else None, value.combined().piece
    if held.box is not None:
        array = held.tensor.astype(held.dtype.newbyteorder("=")) if value is None else value.read()
        source = InMemory(array, value)
        if held.span is None:
            entry.pieces.append(Piece(held.box, source, job.rank()))
        else:
            entry.pieces += flattened_pieces(held.box, *held.span, source, job.rank())
        if digests is not None and held.name is not None:
            digests[entry.key] = xxh3_64_digest(np.ascontiguousarray(array).view(np.uint8))  # type: ignore[arg-type]
    return entry


def _require_value(item: Any) -> Any:
    """A load could only put a copy in the state, and would leave the program's own as it is."""
    if hasattr(type(item), "state_dict"):
        raise ItemError(f"is a {type(item).__name__}; save its state_dict() instead")
    return KEEP


def _snapshot(leaf: Any, keys: Keys) -> Any:
    """Of a value that is not a tensor, which the program may change while it is being written."""
    with about(repr(key_of(keys))):
        transform(leaf, _require_value)
        parts = _saved_types.taken_apart(leaf)
        return transform(
            parts, lambda x: x.copy() if isinstance(x, np.ndarray) else KEEP, within_objects=True
        )


def save_state_dict(
    state_dict: Mapping[str, Any],
    path: str | os.PathLike[str],
    process_group: Group | None = None,
    coordinator_rank: int = 0,
    unique_id: int | None = None,
    async_save: bool = False,
    safetensors: bool = False,
    save_replicas: bool = False,
) -> SaveTask | None:
    """Saves nested tensors and other values to a folder that all ranks see. All ranks call it.

    The folder holds its former checkpoint until this one is whole. With `async_save`, the state as it is
    now is written in the background, and the task is returned. Shards are always safetensors files.
    """
    group = process_group or _get_global_group()
    if unique_id or save_replicas:
        raise NotImplementedError("save_state_dict: a folder holds one checkpoint, with each piece once")
    if not group.is_member():
        return None
    finish_saving()
    own = Holdings()

    def describe() -> Holdings:
        for keys, leaf in leaves_of("save_state_dict", state_dict):
            if isinstance(leaf, Holding):
                with about(repr(key_of(keys))):
                    own.entries.append(_entry(keys, leaf, own.digests if group.nranks > 1 else None))
            else:
                own.values[keys] = _snapshot(leaf, keys)
        return own.described()

    group._peers.require_agreement("save_state_dict")
    peers = communicator.among(group.ranks, "saving")
    coordinator = coordinator_rank if coordinator_rank in group.ranks else group.ranks[0]
    save, folder = Save(own, peers.together(describe), peers, coordinator), Path(path).absolute()
    if not async_save:
        return save.write(folder)  # type: ignore[func-returns-value]
    atexit.unregister(_finish_at_exit)
    atexit.register(_finish_at_exit)
    _background.append(SaveTask(save, folder))
    return _background[-1]
