"""An error whose value is never read makes the process fail."""

import os

import pytest

PROGRAM = """\
import multiprocessing, os, sys, threading
import paddle

def fault():
    paddle.ones([3]).gather(paddle.to_tensor([5]))

log = open("log.txt", "w")
log.write("kept")
"""
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
CHILD = "child = multiprocessing.get_context('fork').Process(target=fault)"


@pytest.mark.parametrize(
    "ending",
    [
        "fault()",
        "threading.Thread(target=fault).start()",
        pytest.param("fault(); os.wait() if os.fork() else sys.exit()", marks=needs_fork),
        pytest.param(f"{CHILD}; child.start(); child.join(); sys.exit(child.exitcode)", marks=needs_fork),
    ],
    ids=["main", "thread", "before-a-fork", "child"],
)
def test_it_is_printed_once_and_open_files_are_still_written(ending, oarlock_command, tmp_path):
    done = oarlock_command("run", "job.py", files={"job.py": PROGRAM + ending})
    assert done.returncode != 0
    assert done.stderr.count("index 5 is out of range") == 1 and "job.py:5" in done.stderr
    assert (tmp_path / "log.txt").read_text().startswith("kept")


def test_an_unread_call_that_is_sound_ends_quietly(oarlock_command):
    done = oarlock_command("run", "job.py", files={"job.py": PROGRAM.replace("[5]", "[2]") + "fault()"})
    assert (done.returncode, done.stderr) == (0, "")
