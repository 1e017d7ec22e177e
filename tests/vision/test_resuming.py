import hashlib
import io
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from oarlock.paddle.utils import download

BODY, OTHER = (np.random.default_rng(seed).bytes(1000) for seed in (0, 1))
MD5 = hashlib.md5(BODY).hexdigest()
TAG, DATE = {"ETag": '"1"'}, {"Last-Modified": "Mon, 01 Jan 2024 00:00:00 GMT"}


@pytest.fixture
def fetch(server):
    """Gives the contents, once they are all that the folder holds."""
    server.files["w.bin"] = BODY

    def fetch(md5sum=None):
        path = Path(download.get_weights_path_from_url(server.url + "w.bin", md5sum))
        assert os.listdir(path.parent) == ["w.bin"]
        return path.read_bytes()

    return fetch


@pytest.fixture
def interrupt(server, fetch):
    """Leaves 400 bytes of a download, after which the server has refused."""

    def interrupt(headers, md5sum=None):
        server.headers, server.failures, server.cut, server.sent = headers, 1, 400, server.files.clear
        with pytest.raises(RuntimeError, match=r"404.* The 400 bytes so far are kept"):
            fetch(md5sum)
        server.files["w.bin"], server.sent = BODY, lambda: None
        server.starts.clear()

    return interrupt


@pytest.mark.parametrize(("headers", "md5sum"), [(TAG, None), (DATE, None), ({}, MD5)])
def test_a_later_call_resumes(headers, md5sum, server, fetch, interrupt):
    interrupt(headers, md5sum)
    assert (fetch(md5sum), server.starts) == (BODY, [399])


def test_attempts_go_on_while_they_get_further(server, fetch):
    server.headers, server.failures, server.cut = TAG, 99, 101
    assert (fetch(), server.starts) == (BODY, list(range(0, 1000, 100)))


@pytest.mark.parametrize(
    ("before", "after", "body"),
    [
        (TAG, {"ETag": '"2"'}, OTHER),
        (DATE, {"Last-Modified": "Tue, 02 Jan 2024 00:00:00 GMT"}, OTHER),
        (TAG, {}, OTHER),
        (DATE, DATE, OTHER + OTHER),
        (DATE, DATE, OTHER[:100]),
    ],
    ids=["tag", "date", "no tag", "longer", "shorter"],
)
def test_a_file_that_has_changed_starts_again(before, after, body, server, fetch, interrupt):
    interrupt(before)
    server.files["w.bin"], server.headers = body, after
    assert (fetch(), server.starts) == (body, [399, 0])


def test_the_sum_finds_a_damaged_start(server, fetch, interrupt):
    interrupt(TAG, MD5)
    (part,) = Path(download.WEIGHTS_HOME).iterdir()
    part.write_bytes(OTHER[:400])
    assert (fetch(MD5), server.starts) == (BODY, [399, 0])


def test_a_server_without_ranges_sends_it_all(server, fetch, interrupt):
    interrupt(TAG)
    server.ranges = False
    assert (fetch(), server.starts) == (BODY, [0])


def test_a_server_without_ranges_that_always_hangs_up_is_given_up(server, fetch):
    server.headers, server.ranges, server.failures = TAG, False, 99
    with pytest.raises(RuntimeError, match="1 bytes to go"):
        fetch()
    assert len(server.requests) == 1 + download.DOWNLOAD_RETRY_LIMIT


@pytest.mark.parametrize("headers", [{}, {"ETag": 'W/"1"'}])
def test_nothing_is_joined_without_evidence_that_the_file_is_the_same(headers, server, fetch):
    server.headers, server.failures, server.cut = headers, 1, 400
    server.sent = lambda: server.files.update({"w.bin": OTHER})
    assert (fetch(), server.starts) == (OTHER, [0, 0])


def test_a_file_of_unknown_length(server, fetch):
    server.headers = TAG | {"Content-Length": None}
    assert fetch() == BODY


def test_a_killed_process_is_resumed_by_one_of_two_others(server, tmp_path):
    server.files["w.bin"], server.headers, server.failures, server.cut = BODY, TAG, 1, 400
    folder, killed = tmp_path / "cache", threading.Event()
    server.sent = lambda: killed.wait(60)
    code = "import sys, oarlock.paddle.utils.download as d; d.get_path_from_url(*sys.argv[1:])"
    command = [sys.executable, "-c", code, server.url + "w.bin", folder]
    with subprocess.Popen(command) as first:
        while first.poll() is None and [x.stat().st_size for x in folder.glob("*.download")] != [400]:
            time.sleep(0.02)
        others = [subprocess.Popen(command) for _ in range(2)]
        first.kill()
    killed.set()
    assert [process.wait(60) for process in others] == [0, 0]
    assert (server.starts, os.listdir(folder)) == ([0, 399], ["w.bin"])
    assert (folder / "w.bin").read_bytes() == BODY


@pytest.mark.parametrize("terminal", [True, False])
def test_only_a_terminal_gets_a_bar(terminal, fetch, interrupt, monkeypatch):
    class Stream(io.StringIO):
        def isatty(self):
            return terminal

    interrupt(TAG)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream := Stream())
    fetch()
    first, _, rest = stream.getvalue().partition("\n")
    assert first.startswith("Downloading http")
    assert ("0.4/1.0 kB" in rest and "1.0/1.0 kB" in rest) if terminal else rest == ""
