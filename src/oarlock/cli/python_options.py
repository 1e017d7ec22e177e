"""Reads the command line that Python itself would take, so that `oarlock run` can stand in for it."""

from __future__ import annotations

import os
import shutil
import sysconfig
import zipfile
from collections.abc import Mapping, Sequence
from typing import NamedTuple

_PLAIN_FLAGS = "bBdEiIOPqRsSuvVx"
_VALUED_FLAGS = "WX"
_PROGRAM_FLAGS = {"c": "the code to run", "m": "the name of a module"}


class CommandLine(NamedTuple):
    own: list[str]  # the launcher's options
    flags: list[str]  # Python's, one word each
    program: list[str]  # a script, `-`, `-c CODE` or `-m MODULE`, and then its arguments


def split(words: Sequence[str], own_options: Mapping[str, bool]) -> CommandLine:
    """`own_options` says of each whether it takes a value. Wrong usage raises `ValueError`."""
    own: list[str] = []
    flags: list[str] = []
    rest = list(words)
    while rest and rest[0].startswith("-") and rest[0] != "-":
        word = rest.pop(0)
        if word == "--":
            if rest and rest[0].startswith("-") and rest[0] != "-":
                rest[0] = os.path.join(os.curdir, rest[0])  # a script, whatever it looks like
            break
        name = word.partition("=")[0] if word.startswith("--") else word[:2]
        if name in own_options:
            own.append(word)
            if own_options[name] and word == name and rest:
                own.append(rest.pop(0))
            continue
        for position, letter in enumerate(word[1:], 2):
            if letter in _PLAIN_FLAGS:
                flags.append(f"-{letter}")
                continue
            if letter not in _VALUED_FLAGS and letter not in _PROGRAM_FLAGS:
                raise ValueError(f"there is no option {word}")
            if not word[position:] and not rest:
                raise ValueError(f"-{letter} needs {_PROGRAM_FLAGS.get(letter, 'a value')}")
            value = word[position:] or rest.pop(0)
            if letter in _PROGRAM_FLAGS:
                return CommandLine(own, flags, [f"-{letter}", value, *rest])
            flags.append(f"-{letter}{value}")
            break
    return CommandLine(own, flags, rest)


def find_script(name: str) -> str:
    """A file, or else a console script of this environment or of PATH, or else a folder."""
    if os.path.exists(name) and (os.path.dirname(name) or not os.path.isdir(name)):
        return name
    places = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    command = shutil.which(name, path=places)
    if command is not None and _is_python(command):
        return command
    if os.path.isdir(name):
        return name
    raise ValueError(
        f"there is no script {name!r}" if command is None else f"{command} is not a Python script"
    )


def _is_python(command: str) -> bool:
    """Installers name the interpreter on the first line or, if its path is long, on the second."""
    with open(command, "rb") as file:
        first, second = file.readline(4096), file.readline(4096)
    if first.startswith(b"#!"):
        return b"python" in first or second.startswith(b"'''exec'")
    return zipfile.is_zipfile(command)  # as on Windows
