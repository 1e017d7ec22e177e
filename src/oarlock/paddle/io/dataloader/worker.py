"""A loader's worker process, from the inside."""

from __future__ import annotations

import contextlib
import multiprocessing
import multiprocessing.connection
import pickle
import queue
import random
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from oarlock import devices
from oarlock.paddle.io.dataloader._fetching import Fetcher, with_arrays
from oarlock.runtime import generator, state


@dataclass(frozen=True)
class WorkerInfo:
    """Which worker this is, its copy of the dataset, and the seed that its generators started from."""

    id: int
    num_workers: int
    dataset: Any
    seed: int


_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """Describes this process if it is a loader's worker, and is None otherwise."""
    return _info


def _serve(
    connection: Connection, fetcher: Fetcher, info: WorkerInfo, init: Callable[[int], Any] | None
) -> None:
    """Answers each request with ("batch", batch), ("end", None) or ("error", (pickled error, traceback))."""
    global _info
    _info = info
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the training process, which then stops us
    random.seed(info.seed)
    np.random.seed(info.seed)
    generator.default.state = (info.seed, 0)
    state.set_device(devices.find("cpu"))  # an accelerator's driver does not survive a fork
    # A thread does the sending, so that the next batch is made while this one waits to be read.
    replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_send_all, args=(replies, connection), daemon=True).start()
    stream: Iterator[Any] | None = None
    for kind, argument in _requests(connection):
        try:
            if init is not None:
                init(info.id)
                init = None
            if kind == "fetch":
                reply = "batch", with_arrays(fetcher.fetch(argument))
            else:
                if kind == "start" or stream is None:
                    stream = fetcher.stream(*argument)
                reply = next((("batch", with_arrays(batch)) for batch in stream), ("end", None))
            replies.put(pickle.dumps(reply, pickle.HIGHEST_PROTOCOL))
        except Exception as error:
            replies.put(pickle.dumps(("error", (_pickled(error), traceback.format_exc()))))


def _requests(connection: Connection) -> Iterator[tuple[str, Any]]:
    """Ends when asked to, or when the training process has died."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    with contextlib.suppress(EOFError, ConnectionError):
        while parent.sentinel not in multiprocessing.connection.wait([connection, parent.sentinel]):
            if (request := connection.recv()) is None:
                return
            yield request


def _send_all(replies: queue.SimpleQueue[bytes], connection: Connection) -> None:
    with contextlib.suppress(OSError):
        while True:
            connection.send_bytes(replies.get())


def _pickled(error: Exception) -> bytes:
    """The error if it survives pickling, and otherwise one that describes it."""
    try:
        data = pickle.dumps(error)
        pickle.loads(data)
    except Exception:
        return pickle.dumps(RuntimeError(f"{type(error).__name__}: {error}"))
    return data
