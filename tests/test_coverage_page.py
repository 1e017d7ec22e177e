import inspect
import runpy
from pathlib import Path

TOOL = runpy.run_path(Path(__file__).parents[1] / "tools" / "coverage_page.py")


def test_the_page_is_current():
    assert TOOL["PAGE"].read_text() == TOOL["page"](), "run tools/coverage_page.py"


def test_public_functions_and_classes_have_docstrings():
    bare = [
        f"{path}.{name}"
        for path, members in TOOL["members"]().items()
        for name, member in members.items()
        if (inspect.isfunction(member) or inspect.isclass(member)) and not member.__doc__
    ]
    assert not bare, " ".join(bare)
