"""Adds gradients to a program."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.nests import listed
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.static._program import Named, Program
from oarlock.runtime.tensor.base import TapeNode, edge_of


def gradients(
    targets: Any, inputs: Any, target_gradients: Any = None, no_grad_set: Named = None
) -> list[Any]:
    """The gradient of the targets for each input, or None where there is no path. Each is named `x@GRAD`."""
    first = targets[0] if isinstance(targets, list | tuple) else targets
    with Program._switched_to_owner_of("gradients", first) as program:
        return program._add_gradients(targets, listed(inputs), target_gradients, no_grad_set)


def append_backward(
    loss: Tensor, parameter_list: Named = None, no_grad_set: Named = None
) -> list[tuple[Tensor, Any]]:
    """Each tensor of `parameter_list`, with its gradient or None.

    By default, each parameter and then each other persistable leaf that gets a gradient from the loss.
    """
    with Program._switched_to_owner_of("append_backward", loss) as program:
        if parameter_list is None:
            return program._add_backward(
                loss, program.all_parameters() + _persistable_leaves(loss), no_grad_set
            )
        chosen = program._tensors(parameter_list)
        found = dict(program._add_backward(loss, chosen, no_grad_set))
        return [(x, found.get(x)) for x in chosen]


def _persistable_leaves(loss: Tensor) -> list[Tensor]:
    """Those that the loss's gradient reaches, but for parameters, in the order of their first uses."""
    nodes: set[TapeNode] = set()
    waiting = [edge_of(loss)]
    while waiting:
        if isinstance(edge := waiting.pop(), tuple) and edge[0] not in nodes:
            nodes.add(edge[0])
            waiting += [further for further in edge[0].edges if further is not None]
    ends = (edge for node in sorted(nodes, key=lambda node: node.serial) for edge in node.edges)
    return list(
        dict.fromkeys(x for x in ends if isinstance(x, Tensor) and x.persistable and not x._is_parameter)
    )
