import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import pytest

from oarlock.paddle import version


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


COMPANION = Path(__file__).parents[2] / "companion"


def test_the_companion_gives_oarlock_with_no_call(output_of):
    source = f"""
        sys.path.insert(0, {str(COMPANION)!r})
        import paddle.nn.functional as F, paddle
        from paddle.vision import transforms
        oarlock.install()
        print(paddle is oarlock.paddle, F is paddle.nn.functional, transforms.__name__)
    """
    assert output_of(source) == "True True oarlock.paddle.vision.transforms"


@pytest.mark.parametrize("way_in", ["oarlock.install()", f"sys.path.insert(0, {str(COMPANION)!r})"])
def test_threads_may_import_at_once(output_of, way_in):
    source = f"""
        {way_in}
        from concurrent.futures import ThreadPoolExecutor

        def use(_):
            import paddle
            return paddle.Tensor

        print(set(ThreadPoolExecutor(4).map(use, range(4))) == {{oarlock.paddle.Tensor}})
    """
    assert output_of(source) == "True"


def test_the_companion_needs_this_oarlock_which_no_public_index_can_offer():
    ours, companion = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (COMPANION.parent, COMPANION)
    )
    assert companion["dependencies"] == [f"oarlock=={ours['version']}"] and "+" in ours["version"]
    assert companion["version"] == f"{version.full_version}+oarlock"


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
