"""`oarlock compile`, and the processes that are given its folder."""

import os
import stat

import numpy as np
import pytest
from typer.testing import CliRunner

from oarlock import paddle
from oarlock.cli.app import app

SERVER = """
    import sys
    import numpy as np
    import oarlock
    from oarlock.devices.cpu.native import jit

    made, object_code = [], jit.object_code
    jit.object_code = lambda *arguments: made.append(1) or object_code(*arguments)
    from paddle import inference

    predictor = inference.create_predictor(inference.Config("model.json", "model.pdiparams"))
    with oarlock.observe() as seen:
        for batch in sys.argv[1:]:
            predictor.get_input_handle("x").copy_from_cpu(np.full((int(batch), 4), 0.5, "float32"))
            predictor.run()
    scores = predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()
    tiers = {tier for tier, _ in seen.tiers}
    print(len(made), "oarlock.devices.cpu.compiler" in sys.modules, scores[0, 0], *tiers)
"""


@pytest.fixture
def score(tmp_path, monkeypatch):
    """Saves a model, and gives what the server should find."""
    monkeypatch.chdir(tmp_path)
    paddle.seed(0)
    nn = paddle.nn
    model = nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.Linear(8, 3), nn.Softmax())
    paddle.jit.save(model, "model", [paddle.static.InputSpec([None, 4], name="x")])
    return model(paddle.full([1, 4], 0.5))[0, 0].item()


def test_a_server_starts_on_compiled_code(score, oarlock_command, tmp_path):
    def serve(folder, *batches):
        settings = {"OARLOCK_CACHE_DIR": folder, "OARLOCK_NUM_THREADS": "3", "OARLOCK_COMPILE": "auto"}
        served = oarlock_command("run", "server.py", *batches, files={"server.py": SERVER}, **settings)
        kernels, planned, found, *tiers = served.stdout.split()
        np.testing.assert_allclose(float(found), score, rtol=1e-4)
        return int(kernels), planned, tiers

    done = oarlock_command("compile", "model", "--cache-dir", "image/cache", "--threads", 3)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[:2] == [f"model.json, sizes {n}x4, threads 3: compiled" for n in (1, 4)]
    folder = tmp_path / "image" / "cache" / "kernels"
    if os.name == "posix":
        assert {stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()} == {0o644}
        assert stat.S_IMODE(folder.stat().st_mode) == 0o755
    folder.chmod(0o555)
    assert serve("image/cache", 4, 1) == (0, "False", ["compiled"])
    folder.chmod(0o755)
    assert serve("empty", 1) == (0, "False", ["direct"])


def test_sizes_that_the_model_cannot_run_on_fail(score, oarlock_command):
    done = oarlock_command("compile", "model.json", "--cache-dir", "cache", "--shape", "2x5")
    assert done.returncode == 1
    assert "not compiled" in done.stdout and "float32[2, 5]" in done.stdout and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "problem"),
    [
        (["model", "--shape", "1x-4"], 2, "is not like"),
        (["model", "--shape", "1x4,1x4"], 2, "does not fit"),
        (["model", "--threads", "0"], 2, "--threads"),
        (["model", "absent"], 1, "absent"),
        (["model", "--cache-dir", "model.json"], 1, "cannot write"),
    ],
)
def test_bad_input_is_refused_before_any_work(score, tmp_path, arguments, status, problem):
    result = CliRunner().invoke(app, ["compile", "--cache-dir", "cache", *arguments], env={"COLUMNS": "200"})
    assert result.exit_code == status and problem in result.output
    assert not (tmp_path / "cache").exists()


@pytest.mark.skipif(os.name != "posix", reason="Windows' permissions are not checked")
def test_a_folder_that_others_can_write_to_is_refused(score, tmp_path):
    (tmp_path / "open").mkdir()
    (tmp_path / "open").chmod(0o777)
    result = CliRunner().invoke(app, ["compile", "model", "--cache-dir", "open"])
    assert result.exit_code == 1 and "another user can write" in result.output
