"""Runs PaddleOCR and PaddleX in a process of their own, and compares with what the real Paddle gave.

To record `recorded/` again, set OARLOCK_TEST_RECORD=1, and set OARLOCK_TEST_PADDLE to an interpreter that has
the real Paddle and the same packages.
"""

import importlib.metadata
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
KIT = HERE / "paddlex_kit"


def has_companion():
    return any(
        found.version.endswith("+oarlock") for found in importlib.metadata.distributions(name="paddlepaddle")
    )


NEEDS_PADDLEX = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (importlib.util.find_spec("paddleocr") and has_companion()),
        reason='needs the "packages" extra and the companion: see CONTRIBUTING.md',
    ),
]


def run(home, folder, command, python=sys.executable):
    """Runs a command of that interpreter's environment, such as `python` or `paddleocr`."""
    path = [KIT / "offline", os.environ.get("PYTHONPATH") if python == sys.executable else None]
    variables = os.environ | {
        "PADDLE_PDX_CACHE_HOME": str(home),
        "PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK": "True",
        "PADDLE_PDX_LOCAL_FONT_FILE_PATH": str(home / "font.ttf"),
        "PYTHONPATH": os.pathsep.join(str(entry) for entry in path if entry),
    }
    if python != sys.executable:  # Paddle 3.3.1 cannot run every model with oneDNN.
        variables["PADDLE_PDX_ENABLE_MKLDNN_BYDEFAULT"] = "False"
    folder.mkdir(exist_ok=True)
    command = [Path(python).with_name(command[0]), *command[1:]]
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def recorded(name, results_on):
    """`results_on` takes the real Paddle's interpreter."""
    path = HERE / "recorded" / f"{name}.json"
    if os.environ.get("OARLOCK_TEST_RECORD") == "1":
        results = results_on(os.environ["OARLOCK_TEST_PADDLE"])
        rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.6g}"))
        path.write_text(json.dumps(rounded) + "\n")
    return json.loads(path.read_text())


def leaves(tree, path=""):
    if not tree or not isinstance(tree, dict | list):
        return {path: tree}
    branches = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return {name: leaf for key, branch in branches for name, leaf in leaves(branch, f"{path}/{key}").items()}


def assert_alike(found, wanted):
    """Texts, labels and whole pixels must be equal."""
    rough = {
        path: pytest.approx(leaf, rel=1e-3, abs=1e-5) if isinstance(leaf, float) else leaf
        for path, leaf in leaves(wanted).items()
    }
    assert leaves(found) == rough


def saved_results(folder):
    def without_paths(fields):
        return {key: value for key, value in fields.items() if key != "input_path"}

    return json.loads((folder / "out" / "page_res.json").read_text(), object_hook=without_paths)
