"""Every `--help` is complete, and the options that the pages name are real."""

import argparse
import re
import runpy
import shlex
import sys
from pathlib import Path
from unittest import mock

import pytest
import typer.main

from oarlock.cli.app import app

ROOT = Path(__file__).parents[2]
LAUNCH = "paddle.distributed.launch"
OTHERS = {"--no-deps"}  # pip's


def commands(command, name="oarlock"):
    yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")


COMMANDS = dict(commands(typer.main.get_command(app)))
# The benchmarks' workers are started only by their drivers.
MODULES = [
    f"benchmarks.{path.stem}".removesuffix(".__main__")
    for path in sorted((ROOT / "benchmarks").glob("*.py"))
    if '"__main__"' in path.read_text("utf-8") and not path.stem.endswith("worker")
]
SCRIPTS = [
    f"{folder}/{x.name}" for folder in ("examples", "tools") for x in sorted((ROOT / folder).glob("*.py"))
]


class Parsing(Exception):
    pass


@pytest.fixture(scope="module")
def parsers(forget):
    """Each program runs until it reads its command line, which needs neither Paddle nor a model hub."""

    def stop(parser):
        raise Parsing(parser)

    found = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT)
        patch.setattr(argparse.ArgumentParser, "parse_args", stop)
        absent = "paddle paddle.io paddle.nn paddle.nn.functional paddleformers.transformers huggingface_hub"
        for name in absent.split():
            patch.setitem(sys.modules, name, mock.MagicMock(Dataset=object))
        for name in (*SCRIPTS, *MODULES, LAUNCH):
            with pytest.raises(Parsing) as stopped:
                if name in SCRIPTS:
                    runpy.run_path(str(ROOT / name), run_name="__main__")
                else:
                    runpy.run_module(f"oarlock.{name}" if name == LAUNCH else name, run_name="__main__")
            found[name] = stopped.value.args[0]
    forget("benchmarks")  # they have imported the mocks
    return found


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_describes_itself(name):
    command = COMMANDS[name]
    assert "exit status" in " ".join(f"{command.help} {command.epilog}".lower().split())
    assert not [x.name for x in command.params if not x.help or x.hidden]


@pytest.mark.parametrize("name", [*SCRIPTS, *MODULES, LAUNCH])
def test_a_script_describes_itself(name, parsers):
    parser = parsers[name]
    assert parser.description and "exit status" in " ".join(parser.format_help().lower().split())
    assert not [action.dest for action in parser._actions if not action.help]


@pytest.fixture(scope="module")
def options(parsers):
    found = {
        name: {"--help", *(o for x in command.params for o in x.opts)} for name, command in COMMANDS.items()
    }
    found["oarlock run"] |= {"-c", "-m", "-u"}  # Python's own
    return found | {name: set(parser._option_string_actions) for name, parser in parsers.items()}


def unknown_words(line, options):
    """A word that names a program sets whose options follow. Those of other programs are not judged."""
    program = None
    for word in shlex.split(re.sub(r"[][|]", " ", line), comments=True):
        word = word.rpartition("bin/")[2]
        if f"{program} {word}" in options:
            program = f"{program} {word}"
        elif word in options and program in (None, "oarlock run"):
            program = word
        elif word.startswith("-"):
            if program and word.partition("=")[0] not in options[program]:
                yield word
            program = None if word == "-m" else program
        elif hasattr(COMMANDS.get(program), "commands") and word != "...":
            yield word
        elif word == "&&" or (program == "oarlock run" and word.endswith(".py")):
            program = None


def test_the_options_that_a_page_names_are_real(page, options):
    spans = [token.content for token in page.inline("code_inline")]
    lines = [x for token in page.tokens if token.info == "sh" for x in token.content.splitlines()]
    for line in [*lines, *(span for span in spans if span.startswith(("oarlock ", "python ")))]:
        assert not list(unknown_words(line, options)), line
    for span in spans:
        if span.startswith("--"):
            assert span.split()[0] in OTHERS.union(*options.values())


@pytest.mark.parametrize(
    ("line", "wrong"),
    [
        (".venv/bin/oarlock check --devise xpu && pip install -e .", ["--devise"]),
        ("oarlock ckpt split", ["split"]),
        ("oarlock ckpt merge a b --mesh 2", ["--mesh"]),
        ("mpiexec -n 2 oarlock run -j 2 mine.py --own", ["-j"]),
        ("oarlock run examples/digits.py --epochs 3", ["--epochs"]),
        ("python -m benchmarks.ocr --pages 3 --plot x", ["--plot"]),
    ],
)
def test_a_wrong_option_is_noticed(line, wrong, options):
    assert list(unknown_words(line, options)) == wrong
