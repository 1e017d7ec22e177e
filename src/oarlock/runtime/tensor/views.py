"""Views and writes. A view is a base tensor and a chain of steps; a write gives the base a new value."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from oarlock.graph import Array, Attrs, Op, Shape, sizes
from oarlock.ops import movement
from oarlock.runtime.lazy.values import Scalar
from oarlock.runtime.tensor import state, strides
from oarlock.runtime.tensor.base import TensorBase, edge_of, wrap
from oarlock.runtime.tensor.dispatch import apply, copy_of, value_of
from oarlock.runtime.tensor.overwriting import replacing
from oarlock.runtime.tensor.placement import device_of, moved


class Link(Protocol):
    """One step of a view: a `Step`, or one of those in `overlays`."""

    def read(self, x: TensorBase) -> TensorBase: ...

    def put_back(self, x: TensorBase, part: TensorBase) -> TensorBase:
        """`x` as it would be if this step read `part` from it."""

    def of_array(self, array: Array) -> Array:
        """The same view in NumPy, or a copy if there is none."""

    def move(self) -> strides.Move: ...


class Step(NamedTuple):
    """A `reshape`, `transpose` or `strided_slice`."""

    op: Op
    starts: Sequence[Scalar]
    attrs: Attrs

    def read(self, x: TensorBase) -> TensorBase:
        op, starts, attrs = self
        return apply(op, (x, *starts) if starts else (x,), attrs)[0]

    def put_back(self, x: TensorBase, part: TensorBase) -> TensorBase:
        if self.op is movement.reshape:
            return apply(self.op, (part,), {"shape": x._cell.value.type.shape})[0]
        if self.op is movement.transpose:
            return apply(self.op, (part,), {"perm": movement.inverse(self.attrs["perm"])})[0]
        region = {"axes": self.attrs["axes"], "steps": self.attrs["steps"]}
        return apply(movement.set_value, (x, part, *self.starts), region)[0]

    def of_array(self, array: Array) -> Array:
        if self.op is movement.strided_slice:
            return array[movement.region_of(array, [start.number for start in self.starts], **self.attrs)]  # type: ignore[no-any-return]
        return self.op.reference(array, **self.attrs)  # type: ignore[attr-defined, no-any-return]

    def move(self) -> strides.Move:
        attrs = self.attrs
        if self.op is movement.reshape:
            return strides.reshaped, attrs["shape"]
        if self.op is movement.transpose:
            return strides.transposed, attrs["perm"]
        return strides.sliced, attrs["axes"], attrs["shape"], attrs["steps"]


class View:
    __slots__ = ("_base", "_version", "cell", "steps")

    def __init__(self, base: TensorBase, steps: tuple[Link, ...]) -> None:
        self._base, self.steps = base, steps
        self.cell = cell = base._cell
        self._version = cell.version

    @property
    def base(self) -> TensorBase:
        if self._base._cell is not self.cell or self._base._view is not None:
            self.cut_from_tape()  # the base has since become another tensor, as by `reshape_`
        return self._base

    def cut_from_tape(self) -> None:
        self._base = object.__new__(TensorBase._result_class)
        self._base._cell = self.cell

    def refresh(self, view: TensorBase) -> None:
        """Reads the view again if its base was written to."""
        version = self.cell.version
        if version != self._version:
            fresh = self.base
            with state.grad_mode(True), state.autocast(None):
                for step in self.steps:
                    fresh = step.read(fresh)
            view._cell.value = fresh._cell.value
            if state.current_trace() is None:  # a traced value must not outlive its trace
                self._version = version
            if fresh._tracked:
                view._edge, view._tracked = fresh._edge, True


def view(x: TensorBase, step: Link, result: TensorBase | None = None) -> TensorBase:
    """`result` is what the step reads, if that is known already."""
    if result is None:
        result = step.read(x)
    outer = x._view
    base, steps = (x, (step,)) if outer is None else (outer.base, (*outer.steps, step))
    result._view = View(base, steps)
    if base._tracked and not result._tracked:
        result._view.cut_from_tape()
    return result


def detach(x: TensorBase) -> TensorBase:
    """A tensor that shares the memory of `x` but not its history."""
    result = wrap(value_of(x))
    if x._view is None:
        result._cell = x._cell
    else:
        result._view = View(detach(x._view.base), x._view.steps)
    if state.static_mode:
        result._cut = True
    return result


def set_tracked(x: TensorBase, tracked: bool) -> None:
    value_of(x)
    if x._view is not None and tracked != x._tracked:
        x._view.cut_from_tape()
    if (program := state.current_program()) is not None:
        x._cut = not tracked
        if tracked and not x._tracked:
            x._tracked_from = len(program.graph.nodes)
    x._tracked = tracked


def base_of(x: TensorBase) -> TensorBase:
    return x if x._view is None else x._view.base


def _layout_of(x: TensorBase) -> strides.Layout:
    if x._view is None:
        return strides.after(x._cell.value.type)
    return strides.after(x._view.cell.value.type, *[step.move() for step in x._view.steps])


def strides_of(x: TensorBase) -> tuple[int, ...]:
    """How many elements apart the neighbours along each axis of `x` lie, in the memory that it shares."""
    return _layout_of(x).strides


def is_contiguous(x: TensorBase) -> bool:
    """Whether the elements of `x` lie in row-major order in the memory that it shares."""
    return x._view is None or _layout_of(x).is_row_major


def can_reshape(x: TensorBase, shape: Shape) -> bool:
    """Whether strides can describe the elements of `x` in that shape."""
    return x._view is None or strides.regrouped(_layout_of(x), shape) is not None


def unshare(x: TensorBase) -> None:
    """Gives `x` memory of its own. Its history stays."""
    x._cell, x._view = copy_of(x)._cell, None


def refuse_leaf(x: TensorBase, name: str) -> None:
    if x._tracked and x._edge is None:
        raise ValueError(
            f"{name}: a leaf tensor that needs a gradient cannot be changed in place; use no_grad()"
        )


def write(target: TensorBase, source: TensorBase, name: str) -> None:
    """Makes the memory of `target` hold `source`. Only a trace may change its type. `name` is for errors."""
    assert value_of(source).type is value_of(target).type or target._view is None
    if state.several_devices:
        source = moved(source, device_of(target))
    recording = state.thread.grad_enabled
    if target._view is None and not recording and state.thread.dispatch.trace is None:
        return target._cell.write(source._cell.value if source._view is None else value_of(source))
    base, steps = (target, ()) if target._view is None else (target._view.base, target._view.steps)
    if recording:
        refuse_leaf(target, name)
        refuse_leaf(base, name)
    whole, parents = source, [base]
    for step in steps[:-1]:
        parents.append(step.read(parents[-1]))
    for step, parent in zip(steps[::-1], parents[::-1]):
        whole = step.put_back(parent, whole)
    if recording and target is not base and target._tracked and not base._tracked:
        target._edge = edge_of(replacing(target, source))  # its history does not come from its base
    if recording and base._tracked and (not whole._tracked or (steps and _covers(target, base))):
        whole = replacing(base, whole)
    if (trace := state.current_trace()) is not None:
        trace.note_write(base)
    base._cell.write(value_of(whole))
    if recording and (whole._tracked or base._tracked):
        base._edge, base._tracked = (edge_of(whole), True) if whole._tracked else (None, False)


def _covers(view: TensorBase, base: TensorBase) -> bool:
    """It may err towards True, which costs only a gradient of zeros."""
    return sizes.example(view._cell.value.type.size) == sizes.example(base._cell.value.type.size)


def reset(target: TensorBase, source: TensorBase, name: str) -> None:
    """A write with no gradient. To a program's parameter, it happens now and not in each run."""
    now = target.persistable and state.current_trace() is state.current_program() is not None
    with state.isolated() if now else contextlib.nullcontext(), state.grad_mode(False):
        write(target, source, name)


def alias(x: TensorBase) -> TensorBase:
    """Another tensor object with the memory and history of `x`."""
    other = object.__new__(TensorBase._result_class)
    become(other, x)
    return other


def become(target: TensorBase, source: TensorBase) -> None:
    """Makes the object `target` stand for `source`. Tensors that shared its memory keep that memory."""
    value_of(source)
    target._cell, target._view = source._cell, source._view
    if source._view is not None:
        target._cell = wrap(source._cell.value)._cell
        target._view = View(source._view.base, source._view.steps)
    if state.thread.grad_enabled or not target._tracked:
        target._edge, target._tracked = (edge_of(source), True) if source._tracked else (None, False)
