"""Files that no other user can have written. Root counts as ourselves. Windows' access lists are not read."""

from __future__ import annotations

import contextlib
import functools
import os
import stat
import sys
from pathlib import Path


class ExposedError(Exception):
    pass


def private_folder(folder: Path) -> Path:
    """Its real path, once it exists. Whoever can write to a folder on the way could replace it."""
    given, real = folder.absolute(), Path(os.path.realpath(folder))
    for path in dict.fromkeys([*reversed(given.parents), given, *reversed(real.parents), real]):
        if not os.path.lexists(path):
            with contextlib.suppress(FileExistsError):
                path.mkdir(0o700)
        _require_private(path, path.lstat(), on_the_way=path != real)
    return real


def read_private(path: Path) -> bytes:
    with path.open("rb") as file:
        _require_private(path, os.fstat(file.fileno()), on_the_way=False)
        return file.read()


def _require_private(path: Path, status: os.stat_result, on_the_way: bool) -> None:
    if sys.platform == "win32":
        return
    writers = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    if on_the_way and (stat.S_ISLNK(status.st_mode) or status.st_mode & stat.S_ISVTX):
        writers = (
            0  # a link's mode means nothing, and in a folder like /tmp only an entry's owner replaces it
        )
    elif on_the_way and writers == stat.S_IWGRP and _is_personal_group(status.st_gid):
        writers = 0
    if writers or status.st_uid not in (0, os.geteuid()):
        raise ExposedError(f"another user can write to {path}")


@functools.cache
def _is_personal_group(number: int) -> bool:
    """Many systems give each user a group of their own, and let it write. Containers share root's."""
    import grp
    import pwd

    try:
        user, group = pwd.getpwuid(os.geteuid()), grp.getgrgid(number)
    except KeyError:
        return False
    return number == user.pw_gid != 0 and {group.gr_name, *group.gr_mem} == {user.pw_name}
