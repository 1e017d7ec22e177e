"""A loader's worker process, from the inside."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import pickle
import random
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import ForkingPickler
from queue import SimpleQueue
from typing import Any

import numpy as np

from oarlock import devices
from oarlock.paddle._core.dtypes import get_default_dtype, set_default_dtype
from oarlock.paddle._core.image_backend import get_image_backend, set_image_backend
from oarlock.paddle.io.dataloader import worker
from oarlock.paddle.io.dataloader._fetching import Fetcher, with_arrays
from oarlock.runtime.tensor import generator, state


@dataclass
class Assignment:
    """What a worker is to do, with the settings that a spawned process would not inherit."""

    fetcher: Fetcher
    info: worker.WorkerInfo
    init: Callable[[int], Any] | None
    dtype: str = field(default_factory=get_default_dtype)
    image_backend: str = field(default_factory=get_image_backend)


class Parcel:
    """A forked worker inherits the assignment. A spawned one gets an empty parcel, and must be sent `packed`.

    `Process.start` would wait for ever to hand a large dataset to a process that has died on the way up.
    It still does the pickling, since locks and shared values allow that at no other time.
    """

    packed: Any = None

    def __init__(self, assignment: Assignment | None) -> None:
        self.assignment = assignment

    def __reduce__(self) -> tuple[Any, ...]:
        self.packed = ForkingPickler.dumps(self.assignment, pickle.HIGHEST_PROTOCOL)
        return Parcel, (None,)


def serve(connection: Connection, stop: Connection, parcel: Parcel) -> None:
    """Answers each request with ("batch", batch), ("end", None) or ("error", (pickled error, traceback))."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the training process, which then stops us
    if parcel.assignment is None:
        connection.send(("ready", None))
    assignment: Assignment = parcel.assignment or connection.recv()
    _settle_in(assignment)

    # Threads attend to the pipe, so that neither process waits on it while a batch is being made.
    requests: SimpleQueue[bytes | None] = SimpleQueue()
    replies: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_receive_all, args=(requests, connection, stop), daemon=True).start()
    threading.Thread(target=_send_all, args=(replies, connection), daemon=True).start()

    fetcher, init = assignment.fetcher, assignment.init
    stream: Iterator[Any] | None = None
    while (request := requests.get()) is not None:
        try:
            if init is not None:
                init(assignment.info.id)
                init = None
            kind, argument = pickle.loads(request)
            if kind == "fetch":
                reply = "batch", with_arrays(fetcher.fetch(argument))
            else:
                if kind == "start" or stream is None:
                    stream = fetcher.stream(*argument)
                reply = next((("batch", with_arrays(batch)) for batch in stream), ("end", None))
            replies.put(pickle.dumps(reply, pickle.HIGHEST_PROTOCOL))
        except Exception as error:
            replies.put(pickle.dumps(("error", (_pickled(error), traceback.format_exc()))))


def _settle_in(assignment: Assignment) -> None:
    info = worker._info = assignment.info
    random.seed(info.seed)
    np.random.seed(info.seed)
    generator.default.state = (info.seed, 0)
    set_default_dtype(assignment.dtype)
    set_image_backend(assignment.image_backend)
    state.set_device(devices.find("cpu"))  # an accelerator's driver does not survive a fork


def _receive_all(requests: SimpleQueue[bytes | None], connection: Connection, stop: Connection) -> None:
    """Ends the requests when told to stop, and this process, however busy, when its parent has died."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    with contextlib.suppress(EOFError, OSError):
        while wait([connection, stop, parent.sentinel]) == [connection]:
            requests.put(connection.recv_bytes())
    requests.put(None)
    parent.join()
    os._exit(1)


def _send_all(replies: SimpleQueue[bytes], connection: Connection) -> None:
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
