"""One attempt at a download, which goes on from where an earlier one stopped.

The bytes so far lie in a hidden file beside the target. Its name holds a digest of all that identifies the
server's file, so bytes of two versions are never joined.
"""

from __future__ import annotations

import contextlib
import hashlib
import http.client
import os
import re
import sys
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from http import HTTPStatus
from pathlib import Path

from oarlock.formats.files import sync_folder
from oarlock.formats.placing import put_in_place
from oarlock.formats.scratch import remove

_SECONDS_OF_SILENCE = 60
_CHUNK_BYTES = 1 << 18


def md5_of(path: str | os.PathLike[str]) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _digest(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


@contextlib.contextmanager
def _progress_bar(name: str, done: int, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each further count of bytes. A log gets no bar."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda count: None
        return
    from rich import console, progress

    with progress.Progress(
        progress.TextColumn("{task.description:.30}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=console.Console(file=sys.stderr),
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task(name, total=total, completed=done)
        yield lambda count: bar.advance(task, count)


class Transfer:
    """Of a URL's file to `target`. Others are kept out by holding the `lock`."""

    def __init__(self, url: str, target: Path, md5sum: str | None) -> None:
        self.url, self._target, self._md5sum = url, Path(os.path.realpath(target)), md5sum
        self._stem = f".{_digest(self._target.name)}"
        self.lock = self._target.with_name(f"{self._stem}.lock")

    def _parts(self) -> list[Path]:
        return list(self._target.parent.glob(f"{self._stem}-*.download"))

    def bytes_kept(self) -> int:
        return sum(part.stat().st_size for part in self._parts())

    def discard(self) -> None:
        for part in self._parts():
            remove(part)

    def _identity(self, response: http.client.HTTPResponse, total: int | None) -> str | None:
        """None if a later answer could not be told from one for another file."""
        tag, date = response.headers.get("ETag", ""), response.headers.get("Last-Modified")
        evidence = None if tag.startswith("W/") else tag, date, self._md5sum
        return _digest(self.url, total, tag, *evidence) if total and any(evidence) else None

    def _part(self, identity: str | None) -> Path:
        return self._target.with_name(f"{self._stem}-{identity or os.getpid()}.download")

    def _ask(self, start: int) -> http.client.HTTPResponse:
        request = urllib.request.Request(self.url, headers={"Range": f"bytes={start}-"} if start else {})
        response: http.client.HTTPResponse = urllib.request.urlopen(request, timeout=_SECONDS_OF_SILENCE)
        return response

    def _start(self) -> tuple[http.client.HTTPResponse, int, int | None]:
        """An answer, the offset of its first byte in the file, and the file's size if that is known."""
        # The last byte is asked for again, since a whole file would have no range left.
        if (start := self.bytes_kept() - 1) > 0:
            try:
                response = self._ask(start)
            except urllib.error.HTTPError as error:
                if error.code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                    raise
                error.close()
            else:
                if response.status != HTTPStatus.PARTIAL_CONTENT:
                    return response, 0, response.length
                found = re.fullmatch(rf"bytes {start}-\d+/(\d+)", response.headers.get("Content-Range", ""))
                identity = found and self._identity(response, int(found[1]))
                if found and identity and self._parts() == [self._part(identity)]:
                    return response, start, int(found[1])
                response.close()
        response = self._ask(0)
        if response.status == HTTPStatus.PARTIAL_CONTENT:
            response.close()
            raise OSError("the server sent a part of the file, though it was asked for all")
        return response, 0, response.length

    def attempt(self) -> None:
        """Puts the whole file in place, or raises."""
        response, start, total = self._start()
        with response:
            if not start:
                self.discard()
            part = self._part(identity := self._identity(response, total))
            try:
                self._receive(response, part, start, total)
            except BaseException:
                if identity is None:
                    remove(part)
                raise
        if self._md5sum is not None and (found := md5_of(part)) != self._md5sum:
            remove(part)
            raise OSError(f"its MD5 sum is {found}, not {self._md5sum}")
        put_in_place(part, self._target)
        sync_folder(self._target.parent)

    def _receive(self, response: http.client.HTTPResponse, part: Path, start: int, total: int | None) -> None:
        with (
            open(part, "r+b" if start else "xb") as file,
            _progress_bar(self._target.name, start, total) as advance,
        ):
            file.seek(start)
            while chunk := response.read1(_CHUNK_BYTES):
                file.write(chunk)
                file.flush()
                advance(len(chunk))
            if total is not None and file.tell() != total:
                raise OSError(f"the server hung up with {total - file.tell()} bytes to go")
            os.fsync(file.fileno())
