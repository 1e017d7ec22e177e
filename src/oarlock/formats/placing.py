"""Puts a finished file in the place of another."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
from pathlib import Path

from oarlock.formats.scratch import holding

# A mount point, and another user's file in a shared folder.
_NOT_RENAMED_OVER = (errno.EBUSY, errno.EXDEV, errno.EPERM, errno.EACCES)
_HEAD_BYTES = 16


def put_in_place(draft: Path, target: Path) -> None:
    """The target keeps its permissions, and its owner and attributes as far as we may set them."""
    if target.is_file():
        _copy_access(target, draft)
    try:
        draft.replace(target)
    except OSError as error:
        if error.errno not in _NOT_RENAMED_OVER or not target.is_file():
            raise
        spare = draft.with_name(f".{target.name}.oarlock-new")
        with holding(Path(f"{spare}.lock")):
            _overwrite(target, draft, spare)


def _copy_access(old: Path, new: Path) -> None:
    status, written = old.stat(), new.stat()
    with contextlib.suppress(OSError):
        shutil.copystat(old, new)  # with the access control list
        os.utime(new, ns=(written.st_atime_ns, written.st_mtime_ns))
    if (status.st_uid, status.st_gid) != (written.st_uid, written.st_gid):
        with contextlib.suppress(OSError):
            os.chown(new, -1, status.st_gid)
            os.chown(new, status.st_uid, -1)


def _overwrite(target: Path, draft: Path, spare: Path) -> None:
    """For a file that no rename can replace. Meanwhile, the new contents are whole in `spare`."""
    with open(target, "r+b", buffering=0) as file:
        old_size = file.seek(0, os.SEEK_END)
        try:
            _copy(draft, target, old_size)  # so that a full disk shows before anything is overwritten
            draft.replace(spare)
        except BaseException:
            file.truncate(old_size)
            raise
        try:
            # Until the head is written, no reader takes the file, which could pass for whole in all else.
            file.seek(0)
            file.write(bytes(_HEAD_BYTES))
            os.fsync(file.fileno())
            _copy(spare, target, _HEAD_BYTES)
            file.truncate(spare.stat().st_size)
            file.seek(0)
            with open(spare, "rb") as whole:
                file.write(whole.read(_HEAD_BYTES))
            os.fsync(file.fileno())
        except BaseException as error:
            error.add_note(f"{target} is written in part; its new contents are whole in {spare}")
            raise
    spare.unlink(missing_ok=True)


def _copy(source: Path, target: Path, start: int) -> None:
    with open(source, "rb") as given, open(target, "r+b") as file:
        given.seek(start)
        file.seek(start)
        shutil.copyfileobj(given, file)
        file.flush()
        os.fsync(file.fileno())
