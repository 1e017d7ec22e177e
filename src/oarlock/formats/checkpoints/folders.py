"""Replaces the checkpoint in a folder, for formats that reuse their files' names.

The folder itself is never renamed, since it may be a mount point or a program's working folder. The new
checkpoint is written whole into a folder within it, and one rename makes that the pending checkpoint, which
readers prefer. Its files are then linked into place. If that is cut short, the next writer does it again.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from oarlock.formats import limits
from oarlock.formats.files import FormatError, about, replacing, sync_folder
from oarlock.formats.placing import put_in_place
from oarlock.formats.scratch import locked, scratch_in, sweep

PENDING = ".oarlock-new"
_OUTDATED = ".outdated"  # within that: the names of the old checkpoint's files


@contextlib.contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    """Writers of one folder take turns, and each first finishes or clears away what a dead one has left."""
    new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with locked(folder):
            sweep(folder)
            _finish(folder)
            yield
    except BaseException:
        with contextlib.suppress(OSError):
            if new:
                folder.rmdir()
        raise
    sync_folder(folder.parent)


def commit(folder: Path, draft: Path, outdated: Iterable[Path]) -> None:
    """Makes the files of `draft`, which lies in the folder, take the place of the outdated ones."""
    with replacing(draft / _OUTDATED) as file:
        file.write(json.dumps([path.name for path in outdated if path.parent == folder]).encode())
    draft.rename(folder / PENDING)
    sync_folder(folder)
    _finish(folder)


def _is_index(name: str) -> bool:
    return name.endswith((".json", ".metadata"))


def _finish(folder: Path) -> None:
    """The old index goes first and the new one comes last, so that no other tool reads a mix of the two."""
    if not (pending := folder / PENDING).is_dir():
        return
    with about(pending):
        if pending.is_symlink():
            raise FormatError("it is a link")
        outdated = set(json.loads(limits.bytes_of(pending / _OUTDATED, limits.DESCRIPTION_BYTES)))
    names = set(os.listdir(pending)) - {_OUTDATED}
    for name in sorted(outdated.intersection(os.listdir(folder)), key=_is_index, reverse=True):
        if name not in names:
            (folder / name).unlink()
        elif _is_index(name):
            with contextlib.suppress(OSError):  # it may be a mount point
                (folder / name).unlink()
    sync_folder(folder)
    with scratch_in(folder) as scratch:
        scratch.mkdir()
        for name in sorted(names, key=_is_index):
            _duplicate(pending / name, scratch / name)
            put_in_place(scratch / name, folder / name)
        sync_folder(folder)
        pending.rename(scratch / PENDING)
        sync_folder(folder)


def _duplicate(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # the file system has no hard links
        shutil.copyfile(source, target)
        with open(target, "r+b") as file:
            os.fsync(file.fileno())
        shutil.copymode(source, target)
