"""A model's two files, the graph and the parameters, taken together."""

from __future__ import annotations

import codecs
import contextlib
import io
import os
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

from numpy.typing import NDArray

from oarlock.formats import json_model, legacy_model, parameter_records
from oarlock.formats.files import FormatError, MissingFileError, replacing
from oarlock.formats.model import Model, check_uses

# A path, or the file's contents.
Source = str | os.PathLike[str] | bytes


def paths_of(prefix: str | os.PathLike[str]) -> tuple[str, str]:
    """The graph and the parameters that share this prefix. The newer format is preferred."""
    stem = os.fspath(prefix)
    legacy = not os.path.isfile(f"{stem}.json") and os.path.isfile(f"{stem}.pdmodel")
    return f"{stem}.pdmodel" if legacy else f"{stem}.json", f"{stem}.pdiparams"


def title_of(source: Source) -> str:
    return "the buffer" if isinstance(source, bytes) else repr(os.fspath(source))


@contextlib.contextmanager
def _reading(source: Source, role: str) -> Iterator[BinaryIO]:
    if not isinstance(source, bytes) and not os.path.isfile(source):
        raise MissingFileError(f"there is no {role} file {title_of(source)}")
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
            yield file
    except FormatError as error:
        raise FormatError(f"cannot read the {role} in {title_of(source)}: {error}") from None


def read_graph(source: Source) -> Model:
    with _reading(source, "model") as file:
        data = file.read()
        try:
            # A legacy model starts with a newline, and then a length that could be any byte.
            first = data.removeprefix(codecs.BOM_UTF8).lstrip(b" \t\r")[:1]
            is_json = first == b"{" or (not isinstance(source, bytes) and os.fspath(source).endswith(".json"))
            model = json_model.read(data) if is_json else legacy_model.read(data)
            check_uses(model.block)
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            if isinstance(error, FormatError):
                raise
            raise FormatError(f"it is damaged, or is not laid out as a Paddle model ({error!r})") from None
        if not model.outputs:
            raise FormatError("it has no outputs, so it is not an inference model")
        return model


def read_parameters(source: Source, model: Model) -> dict[str, NDArray[Any]]:
    if not model.parameters and not isinstance(source, bytes) and not os.path.isfile(source):
        return {}
    with _reading(source, "parameters") as file:
        return parameter_records.read(file, model.parameters)


def write(prefix: str | os.PathLike[str], graph: bytes, arrays: Mapping[str, NDArray[Any]]) -> None:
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
