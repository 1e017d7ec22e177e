"""Branches and loops that a graph can hold. In eager mode they are plain Python."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from oarlock.graph.dtypes import bool_
from oarlock.ops.control import assert_
from oarlock.paddle._core.arguments import Name
from oarlock.paddle._core.call import call_sizing
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._core.nests import leaves, map_leaves, refilled
from oarlock.paddle._tensor import BadTypeError, Tensor
from oarlock.paddle.tensor._printing import Print
from oarlock.paddle.tensor.creation import to_tensor
from oarlock.runtime.capture import control_flow
from oarlock.runtime.capture.lists import TensorList

_Branch = Callable[[], Any]


def _tensor(value: Any) -> Any:
    return value if isinstance(value, Tensor | TensorList) else to_tensor(value)


def _tensors(nest: Any) -> list[Any]:
    return [_tensor(leaf) for leaf in leaves(nest) if leaf is not None]


def _outline(nest: Any) -> Any:
    return repr(map_leaves(lambda leaf: leaf if leaf is None else "tensor", nest)).replace(
        "'tensor'", "tensor"
    )


def cond(
    pred: Any, true_fn: _Branch | None = None, false_fn: _Branch | None = None, name: Name = None,
    return_names: Any = None,
) -> Any:  # fmt: skip
    """The result of the function that `pred` picks. In a graph, both must give the same dtypes and ranks."""
    outlines: list[Any] = []

    def flat(function: _Branch | None) -> list[Any]:
        result = None if function is None else function()
        outlines.append(result)
        if [x is None for x in leaves(outlines[0])] != [x is None for x in leaves(result)]:
            raise ValueError(
                f"cond: one branch gives {_outline(outlines[0])}, and the other {_outline(result)}"
            )
        return _tensors(result)

    results = control_flow.branch(_tensor(pred), lambda: flat(true_fn), lambda: flat(false_fn))
    return refilled(outlines[0], results)


def case(
    pred_fn_pairs: Sequence[tuple[Any, _Branch]], default: _Branch | None = None, name: Name = None
) -> Any:
    """The result of the first function whose condition holds, or else of `default`, or else of the last."""
    if not pred_fn_pairs:
        if default is None:
            raise ValueError("case: there are no branches")
        return default()
    (pred, function), *rest = pred_fn_pairs
    return cond(pred, function, lambda: case(rest, default)) if rest or default else function()


def switch_case(
    branch_index: Tensor, branch_fns: Any, default: _Branch | None = None, name: Name = None
) -> Any:
    """The result of the function with that number, or else of `default`, or else of the highest."""
    items = branch_fns.items() if isinstance(branch_fns, Mapping) else branch_fns
    pairs = sorted(((n, x) if callable(x) else x for n, x in enumerate(items)), key=lambda pair: pair[0])
    if len({number for number, _ in pairs}) < len(pairs):
        raise ValueError("switch_case: two branches have the same number")
    return case([(branch_index == number, function) for number, function in pairs], default)


def while_loop(
    cond: Callable[..., Tensor], body: Callable[..., Any], loop_vars: Sequence[Any], is_test: bool = False,
    name: Name = None,
) -> Any:  # fmt: skip
    """Replaces `loop_vars` by what `body` makes of them for as long as `cond` holds.

    In a graph, they must keep their dtypes and ranks.
    """
    if not isinstance(loop_vars, list | tuple) or not loop_vars:
        raise BadTypeError("while_loop: loop_vars must be a list or a tuple that is not empty")
    first = _tensors(loop_vars)

    def turn(*state: Tensor) -> list[Any]:
        moved = _tensors(body(*refilled(loop_vars, state)))
        if len(moved) != len(first):
            raise ValueError(f"while_loop: there are {len(first)} loop tensors, but body gives {len(moved)}")
        return moved

    # Copies, so that a body which writes in place leaves the caller's tensors alone in every mode.
    last = control_flow.loop(
        lambda *state: _tensor(cond(*refilled(loop_vars, state))),
        turn,
        [x.copy() if isinstance(x, TensorList) else x.clone() for x in first],
    )
    return refilled(loop_vars, last)


def Assert(
    cond: Tensor, data: Sequence[Tensor] | None = None, summarize: int = 20, name: Name = None
) -> None:
    """Raises `ValueError` as the program runs, unless `cond` holds. It first prints the tensors of `data`."""
    flag = _tensor(cond)
    if flag.dtype is not bool_ or flag._type.size != 1:
        raise BadTypeError(f"Assert: needs one bool, not {flag._type}")

    def show() -> list[Any]:
        for x in data or ():
            Print(x, summarize=summarize, print_phase="forward")
        return []

    if data:
        control_flow.branch(flag, list, show)
    call_sizing(assert_, flag.reshape([]), message=name or "Assert: the condition is false")


__getattr__ = attribute_reader(__name__)
