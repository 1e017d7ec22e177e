import runpy
from pathlib import Path

from oarlock.graph import OPS
from oarlock.ops.collectives import COLLECTIVES

TOOL = runpy.run_path(Path(__file__).parents[1] / "tools" / "operators_page.py")


def test_the_page_is_current():
    assert TOOL["PAGE"].read_text() == TOOL["page"](), "run tools/operators_page.py"


def test_every_operator_says_what_it_means():
    assert not [name for name, op in (OPS | COLLECTIVES).items() if not TOOL["meaning"](op)]
