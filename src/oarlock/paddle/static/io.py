"""Saving and loading programs' parameters, and inference models."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from oarlock.formats import model_files
from oarlock.graph import prune
from oarlock.paddle._core.call import converted
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.framework import io as saving
from oarlock.paddle.static._loaded import LoadedProgram
from oarlock.paddle.static._program import Program, program_of
from oarlock.paddle.static._scope import global_scope
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.base import wrap

_Path = str | os.PathLike[str]


def _stem(path: _Path) -> str:
    stem, suffix = os.path.splitext(path)
    return stem if suffix in (".pdparams", ".pdopt", ".pdmodel", ".json") else os.fspath(path)


def save(program: Program, model_path: _Path, protocol: int = 4) -> None:
    """Writes the scope's values for the program: the parameters to `.pdparams`, and the rest to `.pdopt`."""
    if not isinstance(protocol, int):
        raise ValueError(f"save: protocol must be an integer, not {protocol!r}")
    if not os.path.basename(model_path):
        raise ValueError(
            f"save: {os.fspath(model_path)!r} names a folder, not a prefix such as 'folder/model'"
        )
    for mode, suffix in ("param", "pdparams"), ("opt", "pdopt"):
        arrays = {
            name: x.numpy() if isinstance(x, Tensor) else x for name, x in program.state_dict(mode).items()
        }
        saving.save(arrays, f"{os.fspath(model_path)}.{suffix}", protocol)


def load_program_state(model_path: _Path, var_list: Sequence[Tensor] | None = None) -> dict[str, Any]:
    """The arrays that `save` wrote, or those in a folder of Paddle 1: all by name, or those in `var_list`."""
    stem = _stem(model_path)
    old = os.path.isdir(stem) and not os.path.isfile(f"{stem}.pdparams")
    found: dict[str, Any] = saving.load(stem if old else f"{stem}.pdparams", return_numpy=True)
    if os.path.isfile(f"{stem}.pdopt"):
        found |= saving.load(f"{stem}.pdopt", return_numpy=True)
    return found if var_list is None else {x.name: found[x.name] for x in var_list if x.name in found}


def set_program_state(program: Program, state_dict: Mapping[str, Any]) -> None:
    """Puts those of the values that the program has into the global scope."""
    program.set_state_dict(state_dict)


def load(
    program: Program, model_path: _Path, executor: Any = None, var_list: Sequence[Tensor] | None = None
) -> None:
    """Reads what `save` wrote into the global scope. It must hold every parameter, or `var_list`."""
    found = load_program_state(model_path, var_list)
    wanted = program._state() if var_list is None else [x.name for x in var_list]
    if missing := [name for name in wanted if name not in found]:
        raise ValueError(f"load: {_stem(model_path)}.pdparams lacks {', '.join(missing)}")
    program.set_state_dict(found)


def _listed(name: str, tensors: Any) -> list[Tensor]:
    found = list(tensors) if isinstance(tensors, list | tuple) else [tensors]
    if not all(isinstance(x, Tensor) for x in found):
        raise ValueError(f"save_inference_model: {name} must be a tensor or a list of tensors")
    return found


def save_inference_model(
    path_prefix: _Path, feed_vars: Any, fetch_vars: Any, executor: Any, *, program: Program | None = None,
    clip_extra: bool = True,
) -> None:  # fmt: skip
    """Writes the part of the program between these tensors, cloned for testing, with the scope's values."""
    from oarlock.paddle._opset import writing

    feeds, fetches = _listed("feed_vars", feed_vars), _listed("fetch_vars", fetch_vars)
    if not fetches:
        raise ValueError("save_inference_model: fetch_vars is empty")
    tested = (program or program_of(fetches[0])).clone(for_test=True)
    for x in feeds:
        tested._make_input(x)
    graph = tested._needed_for([tested._value_of(x) for x in fetches])
    # Of the effects, only those that the outputs need stay, and what is printed on the way.
    graph = prune(graph, keeps=lambda node: not node.op.communicates and node.has_effect)
    on_the_way = prune(replace(graph, nodes=[node for node in graph.nodes if node.outputs])).used()
    graph = prune(
        replace(graph, nodes=[x for x in graph.nodes if x.outputs or on_the_way.issuperset(x.operands)])
    )
    names, used = [x.name for x in feeds], graph.used()
    if strays := [name for name in names if name not in tested._feeds]:
        raise ValueError(f"save_inference_model: {strays[0]!r} was not made by static.data in this program")
    if missing := [name for name, value in tested._feeds.items() if value in used and name not in names]:
        raise ValueError(
            f"save_inference_model: fetch_vars depend on {missing[0]!r}, which is not in feed_vars"
        )
    trace, declared = tested._trace, {x._cell: x for x in tested._state().values()}
    global_scope()._catch_up()
    with state.isolated():
        stored: Any = {
            value: converted(global_scope()._current(declared[x._cell]), value.dtype)
            if x._cell in declared
            else wrap(trace.contents[value])
            for value, x in trace.captured.items()
            if value in used
        }
    writing.write(path_prefix, graph, {name: tested._feeds[name] for name in names}, stored, trace.keys)


def load_inference_model(
    path_prefix: _Path,
    executor: Any,
    *,
    model_filename: str | None = None,
    params_filename: str | None = None,
) -> list[Any]:
    """The program, its inputs' names and its outputs. The parameters go into the global scope."""
    program = LoadedProgram(*model_files.paths_of(path_prefix, model_filename, params_filename))
    for parameter in program._state().values():
        global_scope()._initialize(parameter)
    return [
        program,
        [x.name for x in program._model.inputs],
        [program.var(x.name) for x in program._model.outputs],
    ]


__getattr__ = attribute_reader(__name__)
