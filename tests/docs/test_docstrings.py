"""The examples in docstrings give what they show. They may use `paddle`, `nn` and `F` without imports."""

import ast
import doctest
from pathlib import Path

import pytest

from oarlock import paddle

SOURCE = Path(__file__).parents[2] / "src"


def examples():
    for path in sorted(SOURCE.rglob("*.py")):
        if ">>> " in (text := path.read_text("utf-8")):
            for node in ast.walk(ast.parse(text)):
                if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                    docstring = ast.get_docstring(node) or ""
                    if ">>> " in docstring:
                        yield f"{path.stem}.{getattr(node, 'name', '__doc__')}", docstring


EXAMPLES = list(examples())


def failures(docstring):
    names = {"paddle": paddle, "nn": paddle.nn, "F": paddle.nn.functional}
    test, report = doctest.DocTestParser().get_doctest(docstring, names, "docstring", None, 0), []
    paddle.seed(0)
    doctest.DocTestRunner(verbose=False).run(test, out=report.append)
    return "".join(report)


@pytest.mark.parametrize("docstring", [pytest.param(text, id=name) for name, text in EXAMPLES])
def test_an_example_gives_what_it_shows(docstring, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert failures(docstring) == ""


def test_a_wrong_example_is_noticed():
    docstring = dict(EXAMPLES)["conv.Conv2D"]
    assert "Expected" in failures(docstring.replace("stride=2", "stride=1"))
