"""Each file of `cases/` gives here what it gave on the real Paddle, which is kept in `recorded/`.

After changing a file, record it again: set OARLOCK_TEST_PADDLE and OARLOCK_TEST_RECORD=1, and run its test.
To see a case's values in full, set PARITY_SHOW to a part of its text and pass `-s`.
"""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

HERE = Path(__file__).parent
OURS = [sys.executable, "-m", "oarlock", "run"]


def printed(command, family, folder):
    path = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    command, variables = [*command, HERE / "cases" / f"{family}.py"], os.environ | {"PYTHONPATH": path}
    return subprocess.run(
        command, cwd=folder, env=variables, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def cases_in(lines):
    return {text: (tolerance, digest) for text, tolerance, digest in map(json.loads, lines.splitlines())}


def differences(found, wanted, tolerance, where=""):
    if isinstance(found, dict) and isinstance(wanted, dict) and list(found) == list(wanted):
        if "numbers" not in wanted:
            for key in wanted:
                yield from differences(found[key], wanted[key], tolerance, f"{where}/{key}")
            return
        exact = not any(kind in wanted["type"] for kind in ("float", "complex"))
        slack = (1e-6 if exact else tolerance) * max([1e-2, *map(abs, wanted["numbers"])])
        if found["type"] == wanted["type"] and np.allclose(found["numbers"], wanted["numbers"], 0, slack):
            return
    elif isinstance(found, list) and isinstance(wanted, list) and len(found) == len(wanted):
        for n, (ours, theirs) in enumerate(zip(found, wanted)):
            yield from differences(ours, theirs, tolerance, f"{where}/{n}")
        return
    if found != wanted:
        yield f"    {where}: {found}, but Paddle gives {wanted}"


def record(family, folder):
    lines = printed([os.environ["OARLOCK_TEST_PADDLE"]], family, folder)
    failed = [
        f"{text}\n{digest['error']}" for text, (_, digest) in cases_in(lines).items() if "error" in digest
    ]
    if failed:
        pytest.fail("\n".join(["Paddle cannot run these:", *failed]), pytrace=False)
    if "PARITY_SHOW" not in os.environ:
        (HERE / "recorded" / f"{family}.jsonl").write_text(lines)
    return lines


@pytest.mark.parametrize("family", sorted(path.stem for path in (HERE / "cases").glob("*.py")))
def test_agrees_with_paddle(family, tmp_path):
    if family.startswith("paddleseg") and not importlib.util.find_spec("paddleseg"):
        pytest.skip("needs PaddleSeg: see CONTRIBUTING.md")
    recording = os.environ.get("OARLOCK_TEST_RECORD") == "1"
    wanted = cases_in(
        record(family, tmp_path) if recording else (HERE / "recorded" / f"{family}.jsonl").read_text()
    )
    found = cases_in(printed(OURS, family, tmp_path))
    assert found, "the file has no cases"
    assert found.keys() == wanted.keys() or "PARITY_SHOW" in os.environ, (
        "the cases changed: record them again"
    )
    report = []
    for text, (tolerance, digest) in found.items():
        problems = (
            [digest["error"]] if "error" in digest else list(differences(digest, wanted[text][1], tolerance))
        )
        report += [text, *problems] * bool(problems)
    if report:
        pytest.fail("\n".join(report), pytrace=False)


@pytest.mark.parametrize(
    "found",
    [
        {"type": "float32[2]", "numbers": [1.0, 2.001]},
        {"type": "float64[2]", "numbers": [1.0, 2.0]},
        [{"type": "float32[2]", "numbers": [1.0, 2.0]}],
        None,
    ],
)
def test_a_difference_is_seen(found):
    assert list(differences(found, {"type": "float32[2]", "numbers": [1.0, 2.0]}, 1e-4))
