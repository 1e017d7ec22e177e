"""A model's two files, the graph and the parameters, taken together."""

from __future__ import annotations

import codecs
import contextlib
import io
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from oarlock.formats import json_model, legacy_model, limits, parameter_records
from oarlock.formats.files import FormatError, MissingFileError, about, replacing
from oarlock.formats.model import Model, check_uses
from oarlock.graph import Array

_Path = str | os.PathLike[str]
# A path, or the file's contents.
Source = _Path | bytes


def paths_of(prefix: _Path, graph: str | None = None, parameters: str | None = None) -> tuple[str, str]:
    """The two files that share a prefix, in the newer format if any. Names make the prefix a folder."""
    stem = os.fspath(prefix)
    if graph is not None:
        parameters = parameters or f"{os.path.splitext(graph)[0]}.pdiparams"
        return os.path.join(stem, graph), os.path.join(stem, parameters)
    legacy = not os.path.isfile(f"{stem}.json") and os.path.isfile(f"{stem}.pdmodel")
    suffix = "pdmodel" if legacy else "json"
    return f"{stem}.{suffix}", os.path.join(stem, parameters) if parameters else f"{stem}.pdiparams"


def paths_in(folder: _Path, stem: _Path | None) -> tuple[str, str]:
    """The files of the folder's model of that name, or of its only one."""
    if stem is None:
        stems = sorted(path.stem for path in Path(folder).glob("*.pdiparams"))
        if len(stems) != 1:
            raise FormatError(
                f"the folder {title_of(folder)} must hold one .pdiparams file, but it has {len(stems)}"
            )
        stem = stems[0]
    return paths_of(os.path.join(folder, stem))


def paths_named(path: _Path) -> tuple[str, str]:
    """The files of a model that is given by its folder, its prefix or either file."""
    stem, suffix = os.path.splitext(path)
    if suffix in (".json", ".pdmodel"):
        return os.fspath(path), f"{stem}.pdiparams"
    return paths_in(path, None) if os.path.isdir(path) else paths_of(stem if suffix == ".pdiparams" else path)


def title_of(source: Source) -> str:
    return "the buffer" if isinstance(source, bytes) else repr(os.fspath(source))


@contextlib.contextmanager
def _reading(source: Source, role: str) -> Iterator[BinaryIO]:
    if not isinstance(source, bytes) and not os.path.isfile(source):
        raise MissingFileError(f"there is no {role} file {title_of(source)}")
    with (
        io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file,
        about(f"cannot read the {role} in {title_of(source)}"),
    ):
        yield file


def read_graph(source: Source) -> Model:
    with _reading(source, "model") as file:
        limits.require_size(file.seek(0, os.SEEK_END), limits.DESCRIPTION_BYTES)
        file.seek(0)
        data = file.read()
        # A legacy model starts with a newline, and then a length that could be any byte.
        first = data.removeprefix(codecs.BOM_UTF8).lstrip(b" \t\r")[:1]
        is_json = first == b"{" or (not isinstance(source, bytes) and os.fspath(source).endswith(".json"))
        model = json_model.read(data) if is_json else legacy_model.read(data)
        check_uses(model.block)
        if not model.outputs:
            raise FormatError("it has no outputs, so it is not an inference model")
        if len({x.name for x in model.inputs}) < len(model.inputs):
            raise FormatError("two of its inputs have the same name")
        return model


def read_parameters(source: Source, model: Model) -> dict[str, Array]:
    if not model.parameters and not isinstance(source, bytes) and not os.path.isfile(source):
        return {}
    with _reading(source, "parameters") as file:
        return parameter_records.read(file, model.parameters)


def write(prefix: _Path, graph: bytes, arrays: Mapping[str, Array]) -> None:
    """Neither file replaces an old one until both are whole."""
    stem = os.fspath(prefix)
    if not os.path.basename(stem):
        raise ValueError(
            f"{stem!r} names a folder; a model needs a prefix for its files, such as 'folder/model'"
        )
    with replacing(f"{stem}.json") as graph_file, replacing(f"{stem}.pdiparams") as parameter_file:
        graph_file.write(graph)
        graph_file.flush()
        parameter_records.write(parameter_file, arrays)
