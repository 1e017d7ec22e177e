"""Writes docs/suites.md, the counts of other people's test suites, from the summaries in tools/suites/.

A summary's `title`, `method` and `rank` on the page are written by hand. It may have `causes` of its own,
which come before those below, and `counts`, each a part and a whole. `record` adds the rest from a run.

A run has a line of JSON for each test file: its `file`, its `cases`, and `import` if it could not be loaded.
A case has a `case` name and a `status`. A failure has an `error` class and a `message`.
"""

from __future__ import annotations

import argparse
import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SUMMARIES = Path(__file__).with_name("suites")
PAGE = Path(__file__).parents[1] / "docs" / "suites.md"

_HEAD = """# Paddle's own test suites

These are counts of other people's tests, run unmodified under
[Oarlock's harness](conformance.md#paddle-style-tests). The tests are not part of this project,
so the gate does not run them. `python tools/suites_page.py` writes this page from `tools/suites/`."""

# A failure has the first cause whose pattern is in "STATUS ERROR: MESSAGE".
_CAUSES = {
    "It ran out of time, or came after a case that did": r"^(timeout|not-run)",
    "The test expects another dtype than the operator gives. Paddle's harness does not compare dtypes.": (
        r"has dtype \w+, not"
    ),
    "Oarlock lacks the operator type": r"does not have the operator",
    "The harness cannot make the check, and skips": r"^skip",
    "The test expects an error, and Oarlock accepts the call, or raises only when the result is read": (
        r"not raised"
    ),
    "The test uses Paddle's C++ classes, its passes, or the operations in a program's listing": (
        r"core' has no attribute|from '[\w.]*core'|'Program' object has no|'(desc|get_dense_tensor_array)'"
        r"|_pir_ops|pd_op\.|Cell object"
    ),
    "Oarlock lacks a name, most often a private one": r"has no attribute|No module named|cannot import name",
    "Values differ": r"Not equal to tolerance|Arrays are not|finite differences give",
    "Oarlock refuses the call, or raises another class of error than the test expects": r"^error",
    "Another assertion fails, such as one on the wording of a message or the size of a program": "",
}


def _files(run: Path) -> dict[str, dict[str, Any]]:
    """A later line for a file replaces an earlier one."""
    return {record["file"]: record for record in map(json.loads, run.read_text().splitlines())}


def _counted_cases(ours: dict[str, Any], paddles: dict[str, Any] | None) -> list[dict[str, Any]]:
    """Our outcome of each case that Paddle passes, or without its run of each that is not skipped."""
    lost = {"status": "error", **ours["import"]} if "import" in ours else {"status": "not-run"}
    if paddles is None:
        return [x for x in ours["cases"] if x["status"] != "skip"] or [lost] * ("import" in ours)
    own = {case["case"]: case for case in ours["cases"]}
    return [own.get(case["case"], lost) for case in paddles["cases"] if case["status"] == "pass"]


def summarized(run: Path, paddles_run: Path | None, own_causes: dict[str, str]) -> dict[str, Any]:
    """The passes among the files and the cases, and the failures by cause."""
    ours, paddles = _files(run), _files(paddles_run) if paddles_run else {}
    # A file that only Paddle ran counts against us.
    files = [_counted_cases(ours.get(name, {"cases": []}), paddles.get(name)) for name in paddles or ours]
    files = [cases for cases in files if cases]
    failures = [case for cases in files for case in cases if case["status"] != "pass"]
    texts = (f"{x['status']} {x.get('error', '')}: {x.get('message', '')}" for x in failures)
    patterns = [*own_causes.items(), *_CAUSES.items()]
    causes = Counter(next(cause for cause, sign in patterns if re.search(sign, text)) for text in texts)
    total = sum(map(len, files))
    return {
        "cases": [total - len(failures), total],
        "files": [sum(all(case["status"] == "pass" for case in cases) for cases in files), len(files)],
        "failures": dict(causes.most_common()),
    }


def _share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({part / whole:.1%})"


def _section(summary: dict[str, Any]) -> Iterator[str]:
    yield f"\n## {summary['title']}\n\n{summary['method']}"
    if counts := summary.get("counts"):
        yield "\n| What | Count |\n|---|--:|"
        yield from (f"| {label} | {_share(*pair)} |" for label, pair in counts.items())
    if failures := summary.get("failures"):
        yield "\n| Why a case fails | Cases |\n|---|--:|"
        yield from (f"| {cause} | {count} |" for cause, count in failures.items())


def page() -> str:
    summaries = [json.loads(path.read_text()) for path in sorted(SUMMARIES.glob("*.json"))]
    summaries.sort(key=lambda summary: summary.get("rank", 9))
    rows = [
        f"| {x['title']} | {_share(*x['cases'])} | {_share(*x['files'])} |" for x in summaries if "cases" in x
    ]
    table = "\n| Suite | Cases that pass | Files in which all do |\n|---|--:|--:|"
    return "\n".join([_HEAD, table, *rows, *(line for x in summaries for line in _section(x)), ""])


def record(name: str, run: Path, paddles_run: Path | None) -> None:
    path = SUMMARIES / f"{name}.json"
    summary = json.loads(path.read_text())
    summary |= summarized(run, paddles_run, summary.get("causes", {}))
    path.write_text(json.dumps(summary, indent=2) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.epilog = "The exit status is 0, or 2 for wrong usage."
    commands = parser.add_subparsers(dest="command", help="without one, it only writes the page")
    recording = commands.add_parser("record", help="first renew a summary")
    recording.add_argument("name", help="of a summary that has its title and method")
    recording.add_argument("run", type=Path, help="the file of a run")
    recording.add_argument("paddles_run", type=Path, nargs="?", help="count only the cases that pass there")
    if (options := parser.parse_args()).command:
        record(options.name, options.run, options.paddles_run)
    PAGE.write_text(page())
