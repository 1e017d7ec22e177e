import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture
def job(tmp_path):
    """Runs `oarlock run ARGUMENTS`. A job that hangs is ended, and fails its test."""

    def run(*arguments, check=True, through=(), **variables):
        command = [*through, sys.executable, "-m", "oarlock", "run", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        process = subprocess.Popen(command, cwd=tmp_path, env=os.environ | variables, text=True, **pipes)
        try:
            out, errors = process.communicate(timeout=400)
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGTERM)
            pytest.fail(f"the job hangs: {process.communicate()[1][-3000:]}")
        assert not check or process.returncode == 0, errors[-5000:]
        return subprocess.CompletedProcess(command, process.returncode, out, errors)

    return run


@pytest.fixture
def on_ranks(job):
    """Runs a program of `programs/` on that many ranks, each of which must reach its end."""

    def run(count, name, *arguments, **variables):
        done = job("-n", count, PROGRAMS / f"{name}.py", *arguments, **variables)
        assert done.stdout.count("finished") == count, done.stdout + done.stderr
        return done

    return run
