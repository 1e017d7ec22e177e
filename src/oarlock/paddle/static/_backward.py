"""Adds gradients to a program."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from oarlock.paddle._core.nests import listed
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.autograd import grad
from oarlock.paddle.static._program import Program, default_main_program, inside_program_of
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.base import TapeNode, edge_of
from oarlock.runtime.tensor.dispatch import filled
from oarlock.runtime.tensor.tracing import traced

_Named = Iterable[Tensor | str] | None


def _tensors(program: Program, items: _Named) -> list[Tensor]:
    return [program.var(item) if isinstance(item, str) else item for item in items or ()]


def gradients(
    targets: Any, inputs: Any, target_gradients: Any = None, no_grad_set: _Named = None
) -> list[Any]:
    """The gradient of the targets for each input, or None where there is no path. Each is named `x@GRAD`."""
    sources = listed(inputs)
    with inside_program_of(
        "gradients", targets[0] if isinstance(targets, list | tuple) else targets
    ) as program:
        blocked = _tensors(program, no_grad_set)
        found = grad(
            targets, sources, target_gradients, create_graph=True, allow_unused=True, no_grad_vars=blocked
        )
        for source, gradient in zip(sources, found):
            if gradient is not None:
                name = f"{source.name}@GRAD"
                gradient.name = name if name not in program._trace.names else f"{name}@{gradient.name}"
    return found


def append_backward(
    loss: Tensor, parameter_list: _Named = None, no_grad_set: _Named = None
) -> list[tuple[Tensor, Tensor]]:
    """Each parameter, and then each other persistable leaf, that gets a gradient from the loss, with that."""
    return add_backward(loss, parameter_list, no_grad_set, with_leaves=True)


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


def add_backward(
    loss: Tensor, parameter_list: _Named, no_grad_set: _Named, with_leaves: bool = False
) -> list[tuple[Tensor, Tensor]]:
    """The gradients for the listed tensors, or else for the parameters and perhaps the persistable leaves."""
    with inside_program_of("append_backward", loss) as program:
        if parameter_list is not None:
            chosen = _tensors(program, parameter_list)
        else:
            chosen = program.all_parameters() + (_persistable_leaves(loss) if with_leaves else [])
        trainable = [x for x in chosen if not x.stop_gradient]
        seed = filled(1, loss._type)
        found = gradients(loss, trainable, seed, no_grad_set) if trainable else []
        pairs = [
            (parameter, gradient) for parameter, gradient in zip(trainable, found) if gradient is not None
        ]
        program._backwards.append((traced(seed), [program._value_of(gradient) for _, gradient in pairs]))
    return pairs


def add_step(optimizer: Any, pairs: Sequence[tuple[Tensor, Tensor | None]]) -> None:
    """Makes the optimizer update these parameters at the end of each run."""
    program = default_main_program()
    if state.current_trace() is not program._trace:
        raise NotImplementedError(
            "an optimizer cannot step inside a branch, a loop or a model that is being saved"
        )
    program._steps.append((optimizer, [(x, program._value_of(by)) for x, by in pairs if by is not None]))
    if callable(optimizer._learning_rate):
        program.lr_scheduler = optimizer._learning_rate
