"""Keeps a device in a process of its own, so that a crash or a hang costs one call and not the run."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable
from typing import IO, Any, NamedTuple

from oarlock.devices import AbsentError, Device, registry

_START_SECONDS = 120

_answers: IO[bytes] | None = None  # only in the worker


class Identity(NamedTuple):
    name: str
    description: str
    simulated: bool
    shareable: bool  # whether several processes can use it at once


class LostError(Exception):
    """The worker died or stopped answering. `doing` is what it last announced."""

    def __init__(self, problem: str, doing: str | None, hung: bool) -> None:
        super().__init__(problem)
        self.doing, self.hung = doing, hung


def _listen(stream: IO[bytes], messages: queue.SimpleQueue[tuple[str, Any]]) -> None:
    with contextlib.suppress(Exception), stream:  # whatever ends the stream, the worker is gone
        while True:
            messages.put(pickle.load(stream))
    messages.put(("gone", None))


class Worker:
    """Calls `function(device, ...)` in the other process, which starts again after it is lost."""

    def __init__(self, device: str, timeout: float) -> None:
        self._device, self.timeout = device, timeout
        self._process: Any = None
        self._closed = False

    def _start(self) -> None:
        if self._closed:
            raise KeyboardInterrupt
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        environment = os.environ | {"OARLOCK_DEVICE": "cpu", "PYTHONPATH": os.pathsep.join(sys.path)}
        command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()", self._device]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, stderr=self._log)
        self._messages: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        threading.Thread(target=_listen, args=(self._process.stdout, self._messages), daemon=True).start()
        try:
            self._identity: Identity = self._answer(max(self.timeout, _START_SECONDS))
        except LostError as error:
            raise AbsentError(f"the device {self._device!r} failed to start: {error}") from None

    def identity(self) -> Identity:
        if self._process is None:
            self._start()
        return self._identity

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self.identity()
        with contextlib.suppress(OSError):  # its death is then the answer
            pickle.dump((function, arguments), self._process.stdin)
            self._process.stdin.flush()
        return self._answer(self.timeout)

    def _answer(self, seconds: float) -> Any:
        kind, doing = "doing", None
        content: Any = None
        while kind == "doing":
            doing = content
            try:
                kind, content = self._messages.get(timeout=seconds)
            except queue.Empty:
                self._stop()
                raise LostError(f"it gave no answer in {seconds:g} seconds", doing, True) from None
        if kind == "gone":
            raise LostError(self._cause_of_death(), doing, False)
        if kind == "error":
            raise content
        return content

    def _cause_of_death(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        status = self._process.returncode or 0
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 4000, 0))
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        place = [line.strip() for line in lines if line.startswith("  File ")][:1] or lines[-1:]
        self._stop()
        how = f"died: {signal.strsignal(-status)}" if status < 0 else f"ended with status {status}"
        return f"its process {how}{''.join(f' ({line})' for line in place)}"

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            process.wait()
            with contextlib.suppress(OSError):
                process.stdin.close()
            self._log.close()

    def close(self) -> None:
        self._closed = True
        self._stop()


def _send(kind: str, content: Any) -> None:
    if _answers is not None:
        _answers.write(pickle.dumps((kind, content)))
        _answers.flush()


def announce(doing: str) -> None:
    """Says what the worker is about to do, in case that is the last thing. It restarts the clock."""
    _send("doing", doing)


def _identify(device: Device) -> Identity:
    return Identity(str(device), device.description, device.simulated, device.host or device.simulated)


def serve() -> None:
    global _answers
    _answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a kernel prints goes to the log
    faulthandler.enable(all_threads=False)
    warnings.simplefilter("ignore")
    try:
        device = registry.find(*registry.parse(sys.argv[1]))
    except ValueError as error:
        return _send("error", AbsentError(str(error)))
    _send("answer", _identify(device))
    requests: Any = sys.stdin.buffer
    while requests.peek(1):
        function, arguments = pickle.load(requests)
        try:
            _send("answer", function(device, *arguments))
        except (ValueError, OSError) as error:  # a file or an input that was refused
            _send("error", ValueError(str(error)))
