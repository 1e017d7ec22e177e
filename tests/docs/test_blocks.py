"""Runs each page's fenced blocks in order, in a copy of the repository. CONTRIBUTING.md gives the rules."""

import doctest
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from typing import NamedTuple

import pytest
from markdown_it import MarkdownIt

COPIED = ["benchmarks", "docs", "examples", "src", "tests", "tools"]


class Block(NamedTuple):
    line: int
    language: str
    text: str
    marks: dict
    shown: str | None = None


def blocks_of(tokens):
    blocks = []
    for before, token in zip([None, *tokens], tokens):
        assert token.type != "code_block", f"line {token.map[0] + 1}: an indented block must be fenced"
        if token.type == "fence":
            comment = before.content if before and before.type == "html_block" else ""
            marks = dict(re.findall(r"<!-- (not run|needs): (.+?) -->", comment))
            if token.info == "text" and before and before.type == "fence":
                blocks[-1] = blocks[-1]._replace(shown=token.content)
            else:
                blocks.append(Block(token.map[0] + 1, token.info, token.content, marks))
    return blocks


def write(path, block, body):
    if block.language == "diff":
        lines = body.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
        assert path.read_text("utf-8").count(old) == 1, f"line {block.line}: it does not fit {path.name}"
        path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
    else:
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"{path.read_text('utf-8')}\n\n{body}" if path.exists() else body, "utf-8")


def run(block, folder):
    command = ["bash", "-e", "-o", "pipefail", "-c", block.text]
    if block.language == "python":
        (folder / "block.py").write_text(block.text, "utf-8")
        command = [sys.executable, "-m", "oarlock", "run", "block.py"]
    else:
        assert block.language == "sh", f"line {block.line}: it is neither run nor marked"
    firsts = {"PATH": sysconfig.get_path("scripts"), "PYTHONPATH": str(folder / "src")}
    paths = {name: os.pathsep.join(filter(None, [x, os.environ.get(name)])) for name, x in firsts.items()}
    result = subprocess.run(
        command, cwd=folder, env=os.environ | paths, capture_output=True, encoding="utf-8", timeout=300
    )
    report = f"line {block.line}:\n{block.text}\n{result.stdout}{result.stderr}"
    assert result.returncode == 0, f"status {result.returncode} at {report}"
    loosely = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    agrees = doctest.OutputChecker().check_output(block.shown or "...", result.stdout, loosely)
    assert agrees, f"other output than is shown at {report}"


def follow(blocks, folder, install):
    unchecked = set()  # files that no command has come after
    for block in blocks:
        if "not run" in block.marks:
            # pip would change the environment, so a local plug-in is only made visible.
            for name in re.findall(r"^pip install (\./\S+)$", block.text, re.MULTILINE):
                project = tomllib.loads((folder / name / "pyproject.toml").read_text())["project"]
                install(project["entry-points"]["oarlock.devices"], folder / name)
        elif "needs" in block.marks and not importlib.util.find_spec(block.marks["needs"]):
            pytest.skip(f"the rest, from line {block.line}, needs {block.marks['needs']}")
        elif named := re.match(r"# ([\w/.-]+\.\w+)\n", block.text):
            write(folder / named[1], block, block.text[named.end() :])
            unchecked.add(named[1])
        else:
            run(block, folder)
            unchecked.clear()
    assert not unchecked, f"nothing is run after {unchecked}"


@pytest.mark.slow
def test_the_blocks_of_a_page_run(page, root, tmp_path, install):
    blocks, folder = blocks_of(page.tokens), tmp_path / "clone"
    if any("not run" not in block.marks for block in blocks):
        for name in COPIED:
            shutil.copytree(root / name, folder / name)
        shutil.copy(root / "pyproject.toml", folder)
    follow(blocks, folder, install)


@pytest.mark.parametrize(
    ("markdown", "complaint"),
    [
        ("```sh\nfalse\ntrue\n```", "status 1"),
        ("```python\nraise SystemExit(3)\n```", "status 3"),
        ("```sh\necho 12\n```\n\n```text\n13\n```", "other output"),
        ("```toml\na = 1\n```", "neither run nor marked"),
        ("<!-- not run: -->\n```sh\nfalse\n```", "status 1"),
        ("```python\n# a.py\nraise\n```", "nothing is run after"),
        ("```python\n# a.py\nx = 1\n```\n```diff\n# a.py\n-x = 2\n+x = 3\n```", "does not fit"),
        ("    false", "must be fenced"),
    ],
)
def test_a_faulty_page_fails(markdown, complaint, tmp_path):
    with pytest.raises(AssertionError, match=complaint):
        follow(blocks_of(MarkdownIt().parse(markdown)), tmp_path, None)
