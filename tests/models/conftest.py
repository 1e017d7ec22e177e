import os
import pickle
import subprocess
from pathlib import Path

import pytest

from oarlock import paddle
from oarlock.formats import model_files

ORACLE = os.environ.get("OARLOCK_TEST_PADDLE")


@pytest.fixture(scope="session")
def real_paddle(tmp_path_factory):
    """Calls a function of `on_real_paddle.py` in an interpreter that has the real Paddle."""
    if not ORACLE:
        pytest.skip("set OARLOCK_TEST_PADDLE to an interpreter that has the real Paddle")

    def call(name, *arguments):
        folder = tmp_path_factory.mktemp("oracle")
        (folder / "call").write_bytes(pickle.dumps((name, arguments)))
        print(folder, file=server.stdin, flush=True)
        status = server.stdout.readline()
        assert status, "the real Paddle did not start"
        assert status == "0\n", (folder / "log").read_text(errors="replace")[-3000:]
        return pickle.loads((folder / "result").read_bytes())

    command = [ORACLE, Path(__file__).with_name("on_real_paddle.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        yield call
        print(file=server.stdin, flush=True)


@pytest.fixture
def predict():
    """Runs the model with that prefix on arrays, through a predictor."""

    def run(prefix, *arrays):
        predictor = paddle.inference.create_predictor(paddle.inference.Config(*model_files.paths_of(prefix)))
        return [y.numpy() for y in predictor.run([paddle.to_tensor(x) for x in arrays])]

    return run
