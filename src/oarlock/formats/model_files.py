"""A model's two files, the graph and the parameters, taken together.

Paddle 1 wrote a folder: the graph in `__model__`, and the parameters in one file or in a file each. In the
last case, the folder stands for the parameters' file.
"""

from __future__ import annotations

import codecs
import contextlib
import io
import os
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import BinaryIO

from oarlock.formats import json_model, legacy_model, limits, parameter_records
from oarlock.formats.files import FormatError, MissingFileError, about, replacing
from oarlock.formats.model import Model, names_in
from oarlock.graph import Array

_Path = str | os.PathLike[str]
# A path, or the file's contents.
Source = _Path | bytes

_OLD_GRAPH, _OLD_PARAMETERS = "__model__", ("__params__", "__variables__")


def parameters_beside(graph: _Path) -> str:
    """Where the parameters of that graph are, if nobody says."""
    stem, _, suffix = os.fspath(graph).rpartition(".")  # to `splitext`, "..json" has no suffix
    if suffix in ("json", "pdmodel"):
        return f"{stem}.pdiparams"
    if os.path.isfile(beside := f"{os.path.splitext(graph)[0]}.pdiparams"):
        return beside
    folder = os.path.dirname(graph) or os.curdir
    return next(filter(os.path.isfile, (os.path.join(folder, name) for name in _OLD_PARAMETERS)), folder)


def paths_of(prefix: _Path, graph: str | None = None, parameters: str | None = None) -> tuple[str, str]:
    """The two files that share a prefix, in the newer format if any. Names make the prefix a folder."""
    stem = os.fspath(prefix)
    if graph is not None:
        found = [os.path.join(stem, graph + suffix) for suffix in ("", ".json", ".pdmodel")]
    else:
        found = [f"{stem}.json", f"{stem}.pdmodel", os.path.join(stem, _OLD_GRAPH)]
    path = next(filter(os.path.isfile, found), found[0])
    return path, os.path.join(stem, parameters) if parameters else parameters_beside(path)


def paths_in(folder: _Path, stem: _Path | None) -> tuple[str, str]:
    """The files of the folder's model of that name, or of its only one."""
    if stem is None:
        stems = sorted(path.stem for path in Path(folder).glob("*.pdiparams"))
        if not stems and os.path.isfile(os.path.join(folder, _OLD_GRAPH)):
            return paths_of(folder, _OLD_GRAPH)
        if len(stems) != 1:
            raise FormatError(
                f"the folder {title_of(folder)} must hold one .pdiparams file, but it has {len(stems)}"
                + f", and no {_OLD_GRAPH}" * (not stems)
            )
        stem = stems[0]
    return paths_of(os.path.join(folder, stem))


def paths_named(path: _Path) -> tuple[str, str]:
    """The files of a model that is given by its folder, its prefix or either file."""
    stem, suffix = os.path.splitext(path)
    if suffix in (".json", ".pdmodel") or os.path.basename(path) == _OLD_GRAPH:
        return os.fspath(path), parameters_beside(path)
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
        if not model.block.results:
            raise FormatError("it has no outputs, so it is not an inference model")
        if len({x.name for x in model.inputs}) < len(model.inputs):
            raise FormatError("two of its inputs have the same name")
        return model


def read_parameters(source: Source, model: Model) -> dict[str, Array]:
    if model.lacking:
        raise FormatError(f"the model holds what Oarlock cannot: {', '.join(model.lacking)}")
    if not model.parameters and not isinstance(source, bytes) and not os.path.isfile(source):
        return {}
    # Quantising replaces weights by integers, and scales by vectors, but leaves their declarations.
    quantizers = [x for x in model.block.walk() if model.legacy and "quantize" in x.kind]
    loose = {name for x in quantizers for name in (*names_in(x.inputs), *names_in(x.outputs))}
    if isinstance(source, bytes) or not os.path.isdir(source):
        with _reading(source, "parameters") as file:
            return parameter_records.read(file, model.parameters, loose)
    arrays: dict[str, Array] = {}
    for parameter in model.parameters:
        with _reading(_file_of(source, parameter.name), "parameter") as file:
            arrays |= parameter_records.read(file, [parameter], loose)
    return arrays


def _file_of(folder: _Path, name: str) -> str:
    if PurePath(name).anchor or os.pardir in PurePath(name).parts:
        raise FormatError(f"the parameter {name!r:.200} names a file outside the folder {title_of(folder)}")
    return os.path.join(folder, name)


def read_loose_parameters(folder: _Path) -> dict[str, Array]:
    """Each tensor that has a file of its own in the folder, by that file's name."""
    arrays = {}
    for path in sorted(filter(Path.is_file, Path(folder).iterdir())):
        with _reading(path, "parameter") as file:
            if parameter_records.is_next(file):
                arrays[path.name] = parameter_records.read_alone(file)
    return arrays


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
