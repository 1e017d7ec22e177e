"""What `--force` keeps, and what a failure or a kill in the middle of it leaves."""

import contextlib
import errno
import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from oarlock import paddle
from oarlock.formats.checkpoints import streaming
from oarlock.formats.checkpoints.opening import open_checkpoint
from oarlock.formats.checkpoints.output import Output
from oarlock.formats.files import mode_of

each_output = pytest.mark.parametrize(
    "output",
    [
        ["out.safetensors"],
        ["out.pdparams"],
        ["out"],
        ["out", "--format", "paddle"],
        ["out", "--format", "oarlock"],
    ],
    ids=" ".join,
)
posix = pytest.mark.skipif(os.name != "posix", reason="it needs POSIX's permissions and links")


@pytest.fixture(autouse=True)
def sources(ckpt):
    for name, value in ("old", 1), ("new", 2):
        paddle.distributed.save_state_dict({"w": np.full(3, value), "b": np.zeros(3)}, name)


def held_by(path):
    return paddle.distributed.load_merged_state_dict(path)["w"][0].item()


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@posix
@each_output
def test_permissions_stay(ckpt, output):
    def modes():
        return {(path.is_dir(), mode_of(path)) for path in [out, *out.glob("*")]}

    ckpt("merge", "old", *output)
    for path in [out := Path(output[0]), *out.glob("*")]:
        path.chmod(0o710 if path.is_dir() else 0o440)
    before = modes()
    ckpt("merge", "new", *output, "--force")
    assert modes() == before and held_by(out) == 2


@posix
@each_output
def test_a_link_stays_and_its_target_is_replaced(ckpt, output):
    ckpt("merge", "old", *output)
    (link := Path(f"to_{output[0]}")).symlink_to(output[0])
    ckpt("merge", "new", link, *output[1:], "--force")
    assert link.is_symlink() and held_by(output[0]) == 2


@each_output
def test_a_full_disk_changes_nothing(ckpt, monkeypatch, output):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left")

    ckpt("merge", "old", *output)
    before = everything()
    monkeypatch.setattr(streaming, "_write_part", full_disk)
    assert "No space left" in ckpt("merge", "new", *output, "--force", status=1)
    assert everything() == before


@pytest.mark.parametrize("first", ["huggingface", "paddle", "oarlock"])
@pytest.mark.parametrize("second", ["huggingface", "paddle", "oarlock"])
def test_only_the_old_checkpoint_leaves_a_folder(ckpt, first, second):
    ckpt("merge", "old", "out", "--format", first)
    Path("out/logs").mkdir()
    Path("out/logs/run.txt").write_text("kept")
    for folder in "out", "fresh":
        ckpt("merge", "new", folder, "--format", second, "--force")
    assert held_by("out") == 2 and Path("out/logs/run.txt").read_text() == "kept"
    assert len(os.listdir("out")) == len(os.listdir("fresh")) + 1


def test_a_file_and_a_folder_never_replace_each_other(ckpt):
    Path("file").write_text("kept")
    before = everything()
    assert "is not a folder" in ckpt("merge", "new", "file", "--force", status=1)
    assert "is not a file" in ckpt("merge", "new", "old", "--format", "pdparams", "--force", status=1)
    assert everything() == before


class Died(BaseException):
    pass


def stopped_at(monkeypatch, step):
    """From that change to the file system on, none takes effect, as after a kill. Gives their list."""
    steps = []

    def stopping(function):
        def call(*arguments, **keywords):
            steps.append(function)
            if len(steps) > step:
                raise Died
            return function(*arguments, **keywords)

        return call

    for name in "rename", "replace", "link", "unlink", "rmdir", "mkdir":
        monkeypatch.setattr(os, name, stopping(getattr(os, name)))
    return steps


@pytest.mark.parametrize(
    ("first", "second"),
    [("huggingface", "huggingface"), ("oarlock", "paddle"), ("paddle", "huggingface"), ("paddle", "oarlock")],
)
def test_a_stop_at_any_step_leaves_the_old_checkpoint_or_the_new(monkeypatch, first, second):
    def write(source, format):
        Output.of(open_checkpoint(source), format, 1).write(Path("out"))

    monkeypatch.setattr(os, "fsync", lambda _: None)  # the disk's waits would take most of the time
    seen = []
    for step in itertools.count():
        shutil.rmtree("out", ignore_errors=True)
        write("old", first)
        Path("out/config.txt").write_text("kept")
        with monkeypatch.context() as patch, contextlib.suppress(Died):
            steps = stopped_at(patch, step)
            write("new", second)
        seen.append(held_by("out"))
        paddle.distributed.save_state_dict({"w": np.full(3, 3)}, "out")
        assert held_by("out") == 3 and Path("out/config.txt").read_text() == "kept"
        assert not list(Path("out").glob(".*"))
        if len(steps) <= step:
            break
    assert seen == sorted(seen) and {*seen} == {1, 2}


KILLED_AT_A_RENAME = """
import itertools, os, sys
from oarlock.cli.ckpt import app

renames = itertools.count(1)
sys.addaudithook(lambda event, _: event == "os.rename" and next(renames) == int(sys.argv[1]) and os._exit(9))
app("merge new out --force".split())
"""


@pytest.mark.parametrize(("rename", "held"), [(2, 1), (3, 2)])
def test_a_kill_loses_nothing(ckpt, rename, held):
    ckpt("merge", "old", "out")
    Path("out/config.txt").write_text("kept")
    assert subprocess.run([sys.executable, "-c", KILLED_AT_A_RENAME, str(rename)]).returncode == 9
    assert held_by("out") == held
    ckpt("merge", "out", "out", "--force")
    assert held_by("out") == held and sorted(os.listdir("out")) == ["config.txt", "model.safetensors"]


@pytest.mark.parametrize("format", ["huggingface", "paddle", "oarlock"])
def test_the_working_folder_stays_the_same_folder(ckpt, monkeypatch, format):
    Path("disk/lost+found").mkdir(parents=True)
    monkeypatch.chdir("disk")
    before = os.stat(".")
    ckpt("merge", "../old", ".", "--format", format)
    ckpt("merge", "../new", ".", "--format", format, "--force")
    assert held_by(".") == 2 and os.path.samestat(before, os.stat("../disk"))


def test_a_file_system_without_hard_links(ckpt, monkeypatch):
    def refused(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    ckpt("merge", "old", "out")
    monkeypatch.setattr(os, "link", refused)
    ckpt("merge", "new", "out", "--force")
    assert held_by("out") == 2 and os.listdir("out") == ["model.safetensors"]


def test_a_damaged_checkpoint_does_not_hide_the_one_that_replaces_it(ckpt):
    Path("old/manifest.json").write_text("{")
    ckpt("merge", "new", "old", "--force")
    assert held_by("old") == 2


def test_a_folder_with_several_of_paddles_saves_is_left_alone(ckpt):
    ckpt("merge", "old", "out", "--format", "paddle")
    shutil.copy("out/0.metadata", "out/1.metadata")
    before = everything()
    assert "holds 2 saves" in ckpt("merge", "new", "out", "--force", status=1)
    assert everything() == before


@posix
def test_a_private_checkpoint_stays_private_when_it_is_saved_again():
    for path in Path("old").iterdir():
        path.chmod(0o600)
    paddle.distributed.save_state_dict({"w": np.ones(2)}, "old")
    assert {mode_of(path) for path in Path("old").iterdir()} == {0o600}
