import os
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture
def start_program(tmp_path):
    """Starts one of `programs/` in a process of its own, which must end with status 0 and in silence."""
    started = []

    def start(name, *arguments, **variables):
        command = [sys.executable, "-X", "faulthandler", PROGRAMS / f"{name}.py", *map(str, arguments)]
        variables = {"OARLOCK_COMPILE": "always"} | variables  # or few would run long enough to be compiled
        environment = os.environ | {name: str(value) for name, value in variables.items()}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(process := subprocess.Popen(command, cwd=tmp_path, env=environment, **pipes))

        def output():
            printed, errors = process.communicate(timeout=1200)  # only against a hang
            assert (process.returncode, errors) == (0, "")
            return printed

        return output

    yield start
    for process in started:
        process.kill()


@pytest.fixture
def run_program(start_program):
    return lambda *arguments, **variables: start_program(*arguments, **variables)()


@pytest.fixture
def full():
    """Whether to run at the sizes that take minutes, or many gigabytes."""
    return os.environ.get("OARLOCK_TEST_STRESS") == "full"
