import json
import runpy
from pathlib import Path

TOOL = runpy.run_path(Path(__file__).parents[1] / "tools" / "suites_page.py")


def test_the_page_is_current():
    assert TOOL["PAGE"].read_text() == TOOL["page"](), "run tools/suites_page.py"


def test_what_paddle_passes_is_counted_even_if_it_never_ran_here(tmp_path):
    def run(name, **files):
        records = [
            {"file": file, "cases": [{"case": n, "status": x} for n, x in enumerate(statuses.split())]}
            for file, statuses in files.items()
        ]
        (tmp_path / name).write_text("\n".join(map(json.dumps, records)))
        return tmp_path / name

    ours = run("ours", a="pass fail", b="pass skip")
    paddles = run("paddles", a="pass fail", b="pass pass", c="pass")
    summary = TOOL["summarized"](ours, paddles, {"Skipped": "^skip"})
    assert (summary["cases"], summary["files"], summary["failures"]["Skipped"]) == ([2, 4], [1, 3], 1)
    assert TOOL["summarized"](ours, None, {})["cases"] == [2, 3]
