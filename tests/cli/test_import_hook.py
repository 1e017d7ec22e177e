import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def output_of(tmp_path):
    """Runs code in a new process, where another `paddle` is installed."""
    (tmp_path / "paddle").mkdir()
    (tmp_path / "paddle" / "__init__.py").write_text("")
    (tmp_path / "paddle" / "only_theirs.py").write_text("")

    def output_of(source):
        command = [sys.executable, "-c", f"import sys, oarlock\n{textwrap.dedent(source)}"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        return result.stdout.strip() or result.stderr.splitlines()[-1]

    return output_of


def test_nothing_is_imported_until_asked(output_of):
    source = """
        import importlib.util
        oarlock.install()
        spec = importlib.util.find_spec("paddle")
        heavy = {"numpy", "paddle", "oarlock.paddle", "oarlock.runtime"}
        print("oarlock" in spec.origin, heavy & set(sys.modules))
    """
    assert output_of(source) == "True set()"


def test_both_names_give_the_same_modules(output_of):
    source = """
        oarlock.install()
        import paddle.optimizer.lr, pickle
        from paddle.io import Dataset
        oarlock.install()
        print(
            paddle is oarlock.paddle,
            sys.modules["paddle.optimizer.lr"] is sys.modules["oarlock.paddle.optimizer.lr"],
            paddle.io.__spec__.name == "oarlock.paddle.io",
            pickle.loads(b"cpaddle.io\\nDataset\\n.") is Dataset,
            type(pickle.loads(pickle.dumps(Dataset()))) is Dataset,
        )
    """
    assert output_of(source) == "True True True True True"


def test_a_module_of_paddle_runs_as_main(output_of, tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more" / "tool.py").write_text("print(__name__, __package__)")
    source = """
        oarlock.install()
        import paddle, runpy
        paddle.__path__.append("more")
        runpy.run_module("paddle.tool", run_name="__main__")
    """
    assert output_of(source) == "__main__ paddle"


def test_a_missing_module(output_of):
    assert output_of("oarlock.install(); import paddle.only_theirs") == (
        "ModuleNotFoundError: No module named 'paddle.only_theirs': Oarlock does not have it"
    )
    probe = "oarlock.install(); import importlib.util; print(importlib.util.find_spec('paddle.only_theirs'))"
    assert output_of(probe) == "None"


def test_installing_too_late_is_an_error(output_of):
    assert output_of("import paddle; oarlock.install()").startswith("RuntimeError: install: another paddle")


def test_observe_is_exported():
    import oarlock
    from oarlock.devices.observation import observe

    assert oarlock.observe is observe
