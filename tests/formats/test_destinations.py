"""Where a file can be saved to, and what a writer that dies leaves behind."""

import errno
import io
import os
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock
import numpy as np
import pytest
from typer.testing import CliRunner

from oarlock import paddle
from oarlock.cli.app import app
from oarlock.formats import placing, scratch
from oarlock.formats.files import mode_of, replacing

posix = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX's pipes and permissions")
STATE = {"w": np.arange(50_000, dtype="float32")}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # so that the command's own setting is undone


def merge(*arguments):
    assert CliRunner().invoke(app, ["ckpt", "merge", *arguments], catch_exceptions=False).exit_code == 0


def export(prefix):
    paddle.jit.save(paddle.nn.Linear(2, 1), prefix, [paddle.static.InputSpec([None, 2])])


@posix
def test_the_null_device_takes_anything(monkeypatch):
    paddle.save(STATE, "source.pdparams")
    rename = os.replace

    def replace(source, target):
        assert Path(target).parent != Path(os.devnull).parent  # as root, this would do harm
        rename(source, target)

    monkeypatch.setattr(os, "replace", replace)
    paddle.save(STATE, os.devnull)
    paddle.save(STATE, os.devnull, safetensors=True)
    paddle.static.save_to_file(os.devnull, b"bytes")
    paddle.distributed.save_state_dict(STATE, os.devnull)
    export(os.devnull)
    merge("source.pdparams", os.devnull)
    assert stat.S_ISCHR(os.stat(os.devnull).st_mode) and not list(Path("/dev").glob("null.*"))


@posix
@pytest.mark.parametrize(
    "save",
    [lambda: paddle.save(STATE, "pipe"), lambda: merge("source.pdparams", "pipe", "--format", "pdparams")],
    ids=["save", "merge"],
)
def test_a_pipe_carries_a_file_to_a_loader(save):
    paddle.save(STATE, "source.pdparams")
    os.mkfifo("pipe")
    found = {}
    reader = threading.Thread(target=lambda: found.update(paddle.load("pipe")), daemon=True)
    reader.start()
    save()
    reader.join(60)
    assert np.array_equal(found["w"], STATE["w"]) and Path("pipe").is_fifo()


@posix
def test_a_descriptor_goes_on_naming_its_file():
    with open("file", "w+b") as file:
        paddle.save([1], f"/dev/fd/{file.fileno()}")
        assert paddle.load(io.BytesIO(file.read())) == [1]


@posix
def test_a_link_and_its_targets_permissions_stay():
    Path("link").symlink_to("new/file")
    paddle.save(1, "link")
    os.chmod("link", 0o640)
    paddle.save(2, "link")
    assert Path("link").is_symlink() and (paddle.load("new/file"), mode_of("new/file")) == (2, 0o640)


def test_the_working_folder_as_a_prefix():
    export(".")
    assert paddle.jit.load(".")(paddle.ones([3, 2])).shape == [3, 1]


@pytest.fixture
def mounted(monkeypatch):
    """A saved file that no rename can replace, like one that is mounted into a container."""
    paddle.save({"w": np.zeros(100, "float32")}, path := Path("mounted").absolute())
    rename = os.replace

    def replace(source, target):
        if Path(target) == path:
            raise OSError(errno.EBUSY, "Device or resource busy")
        rename(source, target)

    monkeypatch.setattr(os, "replace", replace)
    return path


def test_a_mounted_file_is_overwritten(mounted):
    before = mounted.stat()
    for state in STATE, {"w": np.ones(1, "float32")}:
        paddle.save(state, mounted)
        paddle.save(state, file := io.BytesIO())
        assert mounted.read_bytes() == file.getvalue()
    assert os.path.samestat(before, mounted.stat()) and os.listdir() == ["mounted"]


def test_a_mounted_file_in_a_read_only_folder(mounted, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, _: Path(path) != mounted.parent)
    with replacing(mounted) as file:
        assert os.listdir() == ["mounted"]
        file.write(b"new")
    assert mounted.read_bytes() == b"new"


def failing_copy(monkeypatch, number):
    copy, calls = placing._copy, []

    def fail(source, target, start):
        copy(source, target, start)
        calls.append(start)
        if len(calls) == number:
            raise OSError(errno.ENOSPC, "No space left")

    monkeypatch.setattr(placing, "_copy", fail)


def test_a_full_disk_leaves_a_mounted_file_as_it_was(mounted, monkeypatch):
    before = mounted.read_bytes()
    failing_copy(monkeypatch, 1)
    with pytest.raises(OSError, match="No space"):
        paddle.save(STATE, mounted)
    assert mounted.read_bytes() == before and os.listdir() == ["mounted"]


def test_a_mounted_file_that_is_written_in_part_is_refused_and_has_a_whole_copy(mounted, monkeypatch):
    failing_copy(monkeypatch, 2)
    with pytest.raises(OSError, match=r"whole in .*\.mounted\.oarlock-new"):
        paddle.save(STATE, mounted)
    with pytest.raises(ValueError, match="damaged"):
        paddle.load(mounted)
    assert np.array_equal(paddle.load(".mounted.oarlock-new")["w"], STATE["w"])


WAITS_WHILE_WRITING = """
from oarlock.formats.files import replacing

with replacing("slow") as file:
    print(file.name, flush=True)
    input()
"""


def test_a_draft_stays_while_its_writer_lives_and_no_longer():
    command = [sys.executable, "-c", WAITS_WHILE_WRITING]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as writer:
        draft = Path(writer.stdout.readline().strip())
        os.utime(draft, (0, 0))
        paddle.save(1, "other")
        paddle.distributed.save_state_dict({"a": 1}, ".")
        assert draft.exists()
        writer.kill()
    paddle.save(1, "other")
    assert sorted(os.listdir()) == ["0.metadata", "manifest.json", "other"]


def test_a_save_within_a_save_leaves_the_outer_draft():
    with replacing("outer") as file:
        paddle.save(1, "inner")
        file.write(b"whole")
    assert Path("outer").read_bytes() == b"whole"


def test_another_hosts_draft_goes_once_it_is_idle():
    drafts = [Path(f".{'a' * 16}-{'0' * 8}.partial"), Path(f".{'b' * 16}.partial")]
    for path in *drafts, (own := Path("video.partial")):
        path.touch()
    paddle.save(1, "file")
    assert all(path.exists() for path in drafts)
    for path in *drafts, own:
        os.utime(path, (0, 0))
    paddle.save(1, "file")
    assert sorted(os.listdir()) == ["file", "video.partial"]


def test_a_large_folder_is_not_listed_at_each_save(monkeypatch):
    listings = []
    monkeypatch.setattr(os, "listdir", lambda folder: listings.append(folder) or ["name"] * 1000)
    for _ in range(12):
        paddle.save(1, "file")
    assert len(listings) == 2


def test_a_file_system_without_locks(monkeypatch):
    def refused(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(filelock.FileLock, "acquire", refused)
    paddle.distributed.save_state_dict({"a": 1}, ".")
    assert sorted(os.listdir()) == ["0.metadata", "manifest.json"]


def test_a_folders_lock_has_one_holder_at_a_time(tmp_path):
    def enter(_):
        with scratch.locked(tmp_path):
            os.mkdir("inside")  # which fails for a second holder
            threading.Event().wait(0.002)
            os.rmdir("inside")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(enter, range(40)))
    assert os.listdir() == []
