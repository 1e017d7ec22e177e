import pytest
from typer.testing import CliRunner

from oarlock.cli.app import app


@pytest.fixture
def ckpt(tmp_path, monkeypatch):
    """Runs `oarlock ckpt` in the test's folder, and gives all that it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # so that the command's own setting is undone

    def run(*arguments, status=0):
        result = CliRunner().invoke(app, ["ckpt", *map(str, arguments)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return run
