"""`paddle.save` and `paddle.load`, with the private helpers that projects' own loaders borrow."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np

from oarlock.formats import parameter_records, saved_objects
from oarlock.formats.files import MissingFileError, about, replacing
from oarlock.formats.nests import KEEP, ItemError, transform
from oarlock.formats.saved_objects import NamedArray
from oarlock.graph import Array
from oarlock.graph.dtypes import from_bits, to_bits
from oarlock.paddle._core.host_arrays import tensor_of_array
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._core.saved import SavedByStateDict
from oarlock.paddle._parameter import Parameter as EagerParamBase
from oarlock.paddle._tensor import Tensor, tensor_from_array
from oarlock.paddle.framework import _saved_types
from oarlock.paddle.tensor._dense import DenseTensor
from oarlock.runtime.tensor.dispatch import value_of

__all__ = ["EagerParamBase", "load", "save"]

_Place = str | os.PathLike[str] | BinaryIO
_FILE_NAMES = ("model_filename", "params_filename")


def save(obj: Any, path: _Place, protocol: int = 4, **configs: Any) -> None:
    """Writes tensors, arrays and whatever else can be pickled, nested in any way, in Paddle's format.

    `path` is a file's name or an open binary file. A file is replaced only once the new one is whole.
    `safetensors=True` writes a flat dict in that format, and `use_binary_format=True` one tensor in
    Paddle 1's.

    Save a layer's or an optimizer's `state_dict()`, not the object. `jit.save` writes a model that runs
    without its Python.

    >>> paddle.save(nn.Linear(2, 3).state_dict(), "linear.pdparams")
    >>> state = paddle.load("linear.pdparams")
    >>> list(state)
    ['weight', 'bias']
    >>> missing, unexpected = nn.Linear(2, 3).set_state_dict(state)
    """
    _check_call("save", path, configs, ("safetensors", "use_binary_format", "pickle_protocol"))
    protocol = configs.get("pickle_protocol") or protocol
    if protocol not in (2, 3, 4):
        raise ValueError(f"save: protocol must be 2, 3 or 4, not {protocol!r}")
    if configs.get("use_binary_format"):
        return _save_record(obj, path)
    try:
        transform(obj, _require_state)
        data = _flat_arrays(obj) if configs.get("safetensors") else _saved_types.taken_apart(obj)
        with _opened_for_writing(path) as file:
            if configs.get("safetensors"):
                from oarlock.formats import flat_safetensors

                flat_safetensors.write(data, file)
            else:
                saved_objects.write(data, obj, file, protocol)
    except ValueError as error:
        raise ValueError(f"save: {error}") from None


def _opened_for_writing(path: _Place) -> contextlib.AbstractContextManager[Any]:
    return replacing(path) if isinstance(path, str | os.PathLike) else contextlib.nullcontext(path)


def _save_record(obj: Any, path: _Place) -> None:
    if not isinstance(obj, Tensor | DenseTensor):
        raise NotImplementedError(f"save: use_binary_format holds one tensor, not a {type(obj).__name__}")
    array = value_of(obj if isinstance(obj, Tensor) else obj._tensor).to_numpy()
    with _opened_for_writing(path) as file:
        parameter_records.write(file, {"": array})


def load(path: _Place, **configs: Any) -> Any:
    """Reads what `save` wrote, here or in Paddle. No file can make it run code.

    So an object of a class that holds more than data comes back with its attributes, but not its methods.
    `return_numpy=True` gives arrays in place of tensors. `safetensors=True` reads that format.

    A model's folder or prefix gives its parameters. `model_filename` and `params_filename` name the files
    in such a folder. A file that holds one tensor in Paddle 1's format gives that tensor.
    """
    _check_call("load", path, configs, ("return_numpy", "keep_name_table", "safetensors", *_FILE_NAMES))
    if isinstance(path, str | os.PathLike) and (not os.path.exists(path) or os.path.isdir(path)):
        named = _model_parameters(path, *map(configs.get, _FILE_NAMES))
        return _saved_types.made(named, bool(configs.get("return_numpy")))
    with contextlib.ExitStack() as stack:
        if isinstance(path, str | os.PathLike):
            title, file = repr(os.fspath(path)), cast(BinaryIO, stack.enter_context(open(path, "rb")))
        else:
            title, file = f"the {type(path).__name__}", path
        with about(f"load: cannot read {title}"):
            data: Any
            if configs.get("safetensors"):
                from oarlock.formats import flat_safetensors

                return flat_safetensors.read(
                    file, to_bits if configs.get("return_numpy") else tensor_from_array
                )
            if _is_graph(path, file):
                raise ValueError("it is a model's graph, which paddle.jit.load opens by its folder or prefix")
            elif (pieces := _pieces_of_a_rank(path)) is not None:
                data = {key: NamedArray(None, x) for key, x in pieces.items()}
            elif parameter_records.is_next(file):
                data = NamedArray(None, parameter_records.read_alone(file))
            else:
                data = saved_objects.read(file, bool(configs.get("keep_name_table")))
            return _saved_types.made(data, bool(configs.get("return_numpy")))


def _pieces_of_a_rank(path: _Place) -> dict[str, Array] | None:
    """In a folder that `save_state_dict` wrote, a `.distcp` file only points to them."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path).endswith(".distcp"):
        return None
    from oarlock.formats.checkpoints import native

    return native.pointed_to(Path(path)) if native.is_pointer(Path(path)) else None


def _is_graph(path: _Place, file: Any) -> bool:
    """A legacy one begins with a newline, as no pickle does."""
    named = isinstance(path, str | os.PathLike) and os.fspath(path).endswith(("__model__", ".pdmodel"))
    return named and file.peek(1).startswith(b"\n")


def _model_parameters(path: Any, graph: str | None, stored: str | None) -> dict[str, NamedArray]:
    """By their keys in the layer's state, if the model has a note of those, and otherwise by their names."""
    from oarlock.formats import model_files

    graph_file, parameters = model_files.paths_of(path, graph, stored)
    if graph or os.path.isfile(graph_file):
        arrays = model_files.read_parameters(parameters, model_files.read_graph(graph_file))
    elif not os.path.isdir(path) or not (arrays := model_files.read_loose_parameters(path)):
        raise MissingFileError(f"load: there is no file {os.fspath(path)!r}")
    notes = load(f"{parameters}.info") if os.path.isfile(f"{parameters}.info") else {}
    with about(f"load: cannot read {parameters + '.info'!r}"):
        return {
            notes.get(name, {}).get("structured_name") or name: NamedArray(name, x)
            for name, x in arrays.items()
        }


def _check_call(name: str, path: Any, configs: Mapping[str, Any], known: tuple[str, ...]) -> None:
    if not isinstance(path, str | os.PathLike) and not hasattr(path, "write" if name == "save" else "read"):
        raise ValueError(f"{name}: path must be a path or a binary file, not {type(path).__name__}")
    if unknown := configs.keys() - known:
        raise ValueError(f"{name}: there is no option {min(unknown)}; the options are {', '.join(known)}")


def _require_state(item: Any) -> Any:
    if isinstance(item, SavedByStateDict):
        raise ItemError(f"is a {type(item).__name__}; save its state_dict() instead")
    return KEEP


def _flat_arrays(obj: Any) -> dict[str, Any]:
    if not isinstance(obj, Mapping):
        raise ValueError(f"safetensors holds a dict of tensors, not a {type(obj).__name__}")
    for key, item in obj.items():
        if not isinstance(key, str) or not isinstance(item, Tensor | np.ndarray):
            raise ValueError(
                f"safetensors holds tensors by name, but obj[{key!r}] is a {type(item).__name__}"
            )
    arrays = {key: value_of(x).to_numpy() if isinstance(x, Tensor) else x for key, x in obj.items()}
    return {key: from_bits(x) for key, x in arrays.items()}


def _parse_every_object(
    obj: Any, condition_func: Callable[[Any], bool], convert_func: Callable[[Any], Any]
) -> Any:
    """The nest with each part that meets the condition converted. A part may itself be a container."""
    if condition_func(obj):
        return convert_func(obj)
    if isinstance(obj, dict):
        return type(obj)(
            (key, _parse_every_object(x, condition_func, convert_func)) for key, x in obj.items()
        )
    if type(obj) in (list, tuple, set):
        return type(obj)(_parse_every_object(x, condition_func, convert_func) for x in obj)
    return obj


def _transformed_from_lodtensor(obj: Any) -> bool:
    """Whether this part of a saved object was a tensor without a name."""
    return isinstance(obj, np.ndarray)


def _to_LodTensor(ndarray: Array) -> DenseTensor:
    return DenseTensor(tensor_of_array("_to_LodTensor", ndarray))


__getattr__ = attribute_reader(__name__)
