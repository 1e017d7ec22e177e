import os
import pickle
import subprocess
from pathlib import Path

import pytest

from oarlock import paddle

ORACLE = os.environ.get("OARLOCK_TEST_PADDLE")


@pytest.fixture(scope="session")
def real_paddle(tmp_path_factory):
    """Calls a function of `on_real_paddle.py` in an interpreter that has the real Paddle."""
    if not ORACLE:
        pytest.skip("set OARLOCK_TEST_PADDLE to an interpreter that has the real Paddle")

    def call(name, *arguments):
        exchange = tmp_path_factory.mktemp("oracle") / "exchange"
        exchange.write_bytes(pickle.dumps(arguments))
        script = Path(__file__).with_name("on_real_paddle.py")
        done = subprocess.run(
            [ORACLE, script, name, exchange], capture_output=True, text=True, errors="replace"
        )
        assert done.returncode == 0, done.stderr[-3000:]
        return pickle.loads(exchange.read_bytes())

    return call


@pytest.fixture
def predict():
    """Runs the model with that prefix on arrays, through a predictor."""

    def run(prefix, *arrays):
        predictor = paddle.inference.create_predictor(
            paddle.inference.Config(f"{prefix}.json", f"{prefix}.pdiparams")
        )
        return [y.numpy() for y in predictor.run([paddle.to_tensor(x) for x in arrays])]

    return run
