"""Turning a program, or parts of it, into float16."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import Any

from oarlock.graph import Node, Value
from oarlock.graph.dtypes import float16, float32
from oarlock.ops.autodiff import forward_of
from oarlock.ops.creation import constant
from oarlock.ops.elementwise import add, divide, multiply, subtract
from oarlock.ops.legacy import all_names
from oarlock.ops.normalization import batch_norm, batch_norm_training, group_norm, layer_norm, running_average
from oarlock.paddle._core.dtypes import as_dtype
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._place import device_at
from oarlock.paddle.nn.layer._state import convert
from oarlock.paddle.static._program import Program
from oarlock.paddle.static._scope import Scope, global_scope
from oarlock.passes.precision import Halving
from oarlock.runtime.execute.bounded import BoundedCache
from oarlock.runtime.tensor import state

__all__ = [
    "AutoMixedPrecisionLists", "CustomOpLists", "cast_model_to_fp16", "cast_parameters_to_fp16", "fp16_guard",
]  # fmt: skip

_wide_norms = {batch_norm, batch_norm_training, layer_norm, group_norm, running_average}
_SCALING = (add, subtract, multiply, divide)


def _require_float16(name: str, dtype: Any) -> None:
    if as_dtype(dtype) is not float16:
        raise NotImplementedError(f"{name}: Oarlock casts programs to float16 only, not to {dtype}")


class AutoMixedPrecisionLists:
    """Operators in `black_list` or `unsupported_list` stay float32, as do calls on `black_varnames`."""

    def __init__(
        self,
        custom_white_list: Iterable[str] | None = None,
        custom_black_list: Iterable[str] | None = None,
        custom_black_varnames: Iterable[str] | None = None,
        dtype: str = "float16",
    ) -> None:
        _require_float16("CustomOpLists", dtype)
        self.white_list, self.black_list = set(custom_white_list or ()), set(custom_black_list or ())
        if both := self.white_list & self.black_list:
            raise ValueError(f"CustomOpLists: {min(both)!r} is in both the white and the black list")
        self.unsupported_list: Any = set()
        self.black_varnames = set(custom_black_varnames or ())


CustomOpLists = AutoMixedPrecisionLists


def fp16_guard() -> contextlib.AbstractContextManager[None]:
    """Marks the calls that the block records for `cast_model_to_fp16`."""
    return state.labelled(use_fp16=True)


def _keep_layer_norm_scale_bias_to_fp32(*wanted: bool) -> bool:
    """Whether those stay float32 in a program that is cast. An argument sets that for later casts."""
    former = layer_norm in _wide_norms
    for keeps in wanted:
        (_wide_norms.add if keeps else _wide_norms.discard)(layer_norm)
    return former


def _names_of(node: Node, numbers: set[Value]) -> set[str]:
    """A gradient goes by the name of its operator too. Arithmetic with a number is Paddle's `scale`."""
    scales = forward_of(node.op) in _SCALING and not numbers.isdisjoint(node.operands)
    return {"scale"} if scales else all_names(forward_of(node.op))


def cast_model_to_fp16(
    program: Program,
    amp_lists: AutoMixedPrecisionLists | None = None,
    use_fp16_guard: bool = True,
    dest_type: Any = "float16",
    level: str = "O2",
) -> set[str]:
    """Makes the calls under `fp16_guard`, or else all, run in float16. Gives the names of what they take."""
    _require_float16("cast_model_to_fp16", dest_type)
    if level != "O2":
        raise NotImplementedError(f"cast_model_to_fp16: Oarlock has level 'O2' only, not {level!r}")
    lists, trace = amp_lists or CustomOpLists(), program._trace
    banned = {*lists.unsupported_list, *lists.black_list, "running_average"}
    spared = {program._value_of(program.var(name)) for name in lists.black_varnames if program.has_var(name)}
    numbers = {node.outputs[0] for node in trace.graph.nodes if node.op is constant}
    chosen = [
        node
        for node in trace.graph.nodes
        if node.outputs
        and node.op is not constant
        and (not use_fp16_guard or "use_fp16" in trace.labels.get(node.outputs[0], ()))
        and banned.isdisjoint(_names_of(node, numbers))
        and spared.isdisjoint((*node.operands, *node.outputs))
    ]
    stored = {value: x for value, x in trace.captured.items() if x.persistable}
    norms = [node for node in trace.graph.nodes if forward_of(node.op) in _wide_norms]
    exact = frozenset(x for node in norms for x in node.operands if x in stored)
    taken = {x for node in chosen for x in node.operands if x.dtype is float32} - exact
    former: Any = program._halving
    results = frozenset({*former.results, *(node.outputs[0] for node in chosen)})
    program._halving = Halving(results, former.inputs | taken.intersection(trace.graph.inputs), exact)
    program._functions = BoundedCache(64)
    names = {x.name for value, x in stored.items() if value in taken}  # type: ignore[attr-defined]
    return names | {name for name, value in trace.names.items() if value in taken or value in results}


def cast_parameters_to_fp16(
    place: Any,
    program: Program,
    scope: Scope | None = None,
    to_fp16_var_names: Iterable[str] | None = None,
    dest_type: Any = "float16",
) -> None:
    """Casts the scope's values of the parameters with those names. Run the start-up program first."""
    _require_float16("cast_parameters_to_fp16", dest_type)
    device_at(place)
    names = set(to_fp16_var_names or ())
    for declared in program.all_parameters():
        if declared.name in names and declared.dtype is float32:
            (scope := scope or global_scope())._prepare_to_change()
            convert(scope._current(declared), float16)


__getattr__ = attribute_reader(__name__)
