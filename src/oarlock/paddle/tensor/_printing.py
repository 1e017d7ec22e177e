"""Printing from inside a graph."""

from __future__ import annotations

import itertools

from oarlock.ops.control import print_
from oarlock.paddle._core.arguments import choice, shape_of
from oarlock.paddle._core.call import call_many
from oarlock.paddle._tensor import Tensor
from oarlock.runtime.tensor import state


def Print(
    input: Tensor,
    first_n: int = -1,
    message: str | None = None,
    summarize: int = 20,
    print_tensor_name: bool = True,
    print_tensor_type: bool = True,
    print_tensor_shape: bool = True,
    print_tensor_layout: bool = True,
    print_tensor_lod: bool = True,
    print_phase: str = "both",
) -> Tensor:
    """A copy of `input`, which is printed in the first `first_n` runs, or in all. So is its gradient."""
    choice("Print", "print_phase", phase := print_phase.lower(), ("forward", "backward", "both"))
    shape = shape_of("Print", input)
    notes = [message, print_tensor_name and input.name, print_tensor_type and input.dtype.name]
    title = " ".join(filter(None, [*notes, print_tensor_shape and str(list(shape))]))  # type: ignore[list-item]

    def show(x: Tensor, label: str) -> None:
        turns = itertools.repeat(True, first_n) if first_n > 0 else None
        call_many(print_, x, message=label, limit=summarize, turns=turns)
        state.synchronize()

    result: Tensor = input.clone()
    if phase != "backward":
        show(result, title)
    if phase != "forward" and not result.stop_gradient:
        result.register_hook(lambda gradient: show(gradient, f"gradient of {title}"))
    return result
