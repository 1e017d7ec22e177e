"""Saves whose writing goes on behind the program."""

from __future__ import annotations

import atexit
import io
import os
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from oarlock.formats.files import replacing
from oarlock.paddle.framework.io import save

_writer = ThreadPoolExecutor(1, "oarlock-save")  # one, so that saves to a path keep their order
_writes: deque[Future[None]] = deque()


def _write(path: str, content: io.BytesIO) -> None:
    with replacing(path) as file:
        file.write(content.getbuffer())


def async_save(obj: Any, path: Any, protocol: int = 4, sync_other_task: bool = False, **configs: Any) -> None:
    """`save` of a dict as it is now, which returns before the file is written.

    `sync_other_task` first waits for the earlier ones. If a write fails, a later call raises its error.
    """
    if not isinstance(obj, dict):
        raise TypeError(f"async_save: needs a dict, such as a state_dict(), not a {type(obj).__name__}")
    while _writes and (sync_other_task or _writes[0].done()):
        _writes.popleft().result()
    if not isinstance(path, str | os.PathLike):
        return save(obj, path, protocol, **configs)
    save(obj, content := io.BytesIO(), protocol, **configs)
    _writes.append(_writer.submit(_write, os.path.abspath(path), content))


@atexit.register
def clear_async_save_task_queue() -> None:
    """Waits until every `async_save` has written its file."""
    while _writes:
        _writes.popleft().result()
