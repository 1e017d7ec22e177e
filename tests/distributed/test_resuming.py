import re
from pathlib import Path

import pytest

PROGRAM = Path(__file__).with_name("programs") / "resuming.py"


def test_a_killed_job_resumes_under_each_other_layout(job):
    steps, losses = [], []
    for layout, ranks in ("tensor", 2), ("pipeline", 2), ("sharding", 2), ("alone", 1):
        done = job("-n", ranks, "-Werror::UserWarning", PROGRAM, layout, check=ranks == 1)
        assert (done.returncode != 0) == (ranks > 1)
        for step, loss in re.findall(r"^(\d) (\S+)$", done.stdout, re.MULTILINE):
            steps.append(int(step))
            losses.append(float(loss))
        assert steps[-1:] == [7 if ranks == 1 else 2 * len(steps) // 3], done.stderr[-3000:]
    assert steps == [0, 1, 2, 2, 3, 4, 4, 5, 6, 6, 7]
    unbroken = [float(x) for x in done.stdout.partition("unbroken")[2].split()]
    assert losses == pytest.approx([unbroken[step] for step in steps], abs=1e-4)
