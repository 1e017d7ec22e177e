"""A call's operator, attributes and types, checked once and then found by lookup.

Checking a composite means tracing its body. So when a call comes with other sizes, it is traced once more,
with symbols for those, and further sizes only have to be put in.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from oarlock.devices.cpu.direct.routines import Routine, SizeBoundError, has_symbols, routine_maker
from oarlock.graph import Attrs, Graph, ListType, Node, Op, SizeScope, Sizing, TensorType, Value, build
from oarlock.ops.autodiff import Backward, Flags, Types, backward_call, backward_of
from oarlock.ops.control import hides_control
from oarlock.passes.checks import can_fail
from oarlock.passes.resizing import putting_sizes, taking_sizes
from oarlock.runtime.execute.patterns import SizePattern, Sizes

_CAPACITY = 1 << 14
_CASES = 8  # of one form
SLIGHT_RESULTS, _SLIGHT_WORK = 1 << 13, 1 << 15

known: dict[Hashable, CallInfo] = {}
_numbers = itertools.count()


class _Case:
    """A call as it was traced. It serves all sizes that follow its pattern and pass its guards."""

    def __init__(self, op: Op, inputs: Types, attrs: Attrs, scope: SizeScope | None = None) -> None:
        self.op, self.inputs, self.attrs, self._scope = op, inputs, attrs, scope
        self.outputs = op.infer(inputs, attrs)
        # Only a call that can fail while it runs pays for finding the user's line.
        self.fallible = can_fail(
            node := Node(op, tuple([None if x is None else Value(x) for x in inputs]), attrs, ())
        )
        self.controls = bool(node.regions) or hides_control(node) or isinstance(op, Sizing)
        self._answers: dict[Hashable, tuple[Any, Callable[..., object] | None]] = {}
        self._sizes = scope.evaluator(size for y in self.outputs for size in y.shape) if scope else None

    def outputs_for(self, values: list[int]) -> tuple[TensorType, ...] | None:
        if self._sizes is None:
            return self.outputs
        if (sizes := self._sizes(*values)) is None:
            return None
        if len(self.outputs) == 1:
            return (TensorType(self.outputs[0].dtype, (*sizes,)),)
        supply = iter(sizes)
        return tuple([TensorType(y.dtype, (*itertools.islice(supply, len(y.shape)),)) for y in self.outputs])

    def _answer(self, question: Hashable, find: Callable[[], Any], values: list[int]) -> Any:
        """What `find` gives, or None if the guards that it has added do not hold for those values."""
        if question not in self._answers:
            found = find()
            self._answers[question] = found, self._scope.evaluator(()) if self._scope else None
        found, admits = self._answers[question]
        return found if admits is None or admits(*values) is not None else None

    def backward(self, wanted: Flags, given: Flags, values: list[int]) -> Backward | None:
        find = functools.partial(backward_of, self.op, self.attrs, self.inputs, self.outputs, wanted, given)
        found: Backward | None = self._answer((wanted, given), find, values)
        return found

    def routine(self, values: list[int]) -> Routine | None:
        def find() -> Callable[..., Routine] | None:
            symbols = tuple(self._scope.symbols) if self._scope else ()
            with contextlib.suppress(SizeBoundError):
                return routine_maker(self.op, self.inputs, (*self.attrs.items(),), symbols)
            return None

        make = self._answer(None, find, values)
        return None if make is None else make(*values)


class Form:
    """What calls have in common if they differ only in sizes above 1."""

    __slots__ = ("cases", "number")

    def __init__(self) -> None:
        self.cases: list[tuple[SizePattern, _Case]] = []  # the newest first
        self.number = next(_numbers)


_forms: dict[Hashable, Form] = {}


@functools.lru_cache(maxsize=4096)
def split_type(type: TensorType) -> tuple[Hashable, Sizes]:
    """The type without its sizes above 1, and those."""
    shape: Any = type.shape
    return (type.dtype, *[None if n > 1 else n for n in shape]), (*[n for n in shape if n > 1],)


def _has_lists(op: Op, inputs: Types) -> bool:
    return isinstance(op, Sizing) or any(isinstance(x, ListType) for x in inputs)


class CallInfo:
    __slots__ = (
        "_backwards", "_case", "_differentiable", "_gradients", "_routine", "_unsaved", "_values",
        "attr_sizes", "attrs", "controls", "differentiable", "differentiable_inputs", "fallible", "form",
        "form_number", "inputs", "op", "outputs", "present", "slight",
    )  # fmt: skip
    outputs: tuple[TensorType, ...]

    def __init__(self, op: Op, inputs: Types, attrs: Attrs, traced: bool) -> None:
        """Only a `traced` call may have symbols among its sizes."""
        self.op, self.inputs, self.attrs = op, inputs, attrs
        self._values: list[int] = []
        self.attr_sizes: list[int] = []
        if traced and (
            _has_lists(op, inputs) or has_symbols((*(x.shape for x in inputs if x), *attrs.values()))
        ):
            self.form, self._case = Form(), _Case(op, inputs, attrs)
            self.outputs = self._case.outputs
        else:
            self._find_case()
        self.form_number = self.form.number
        self.fallible, self.controls = self._case.fallible, self._case.controls
        self._differentiable = tuple([type.dtype.differentiable for type in self.outputs])
        self.differentiable = True in self._differentiable
        self.differentiable_inputs = [type is not None and type.dtype.differentiable for type in inputs]
        self._backwards: dict[Any, Backward] = {}
        self._gradients: dict[Any, CallInfo] = {}
        self._unsaved: dict[int, tuple[int, ...]] = {}
        self.present = sum([1 << n for n, type in enumerate(inputs) if type])  # a bit for each operand
        self._routine: Routine | None = None
        self.slight: bool | None = None  # until someone asks

    def _find_case(self) -> None:
        op, attrs = self.op, self.attrs
        key: list[Hashable] = [op]
        sizes: Sizes = ()
        for type in self.inputs:
            structure, own = (None, ()) if type is None else split_type(type)
            key.append(structure)
            sizes += own
        key += op.map_sizes(attrs.items(), taking_sizes(self.attr_sizes)) if op.size_attrs else attrs.items()
        sizes += (*self.attr_sizes,)
        self.form = form = _forms.get(found := (*key,)) or _forms.setdefault(found, Form())
        for pattern, case in form.cases:
            if (values := pattern.values(sizes)) is not None and (
                outputs := case.outputs_for(values)
            ) is not None:
                self._case, self._values, self.outputs = case, values, outputs
                return
        if form.cases and self._traced_with_symbols(form.cases[0][0].widened(sizes)):
            return
        self._case = _Case(op, self.inputs, attrs)
        self.outputs = self._case.outputs
        self._keep(SizePattern(sizes))

    def _traced_with_symbols(self, pattern: SizePattern) -> bool:
        scope = SizeScope()
        shape_of = putting_sizes(pattern.general(scope))
        try:
            inputs = tuple([x and TensorType(x.dtype, shape_of(x.shape)) for x in self.inputs])
            self._case = _Case(self.op, inputs, dict(self.op.map_sizes(self.attrs.items(), shape_of)), scope)
        except Exception:  # a trace with the real sizes says what is wrong in the user's terms
            return False
        self._values = pattern.values(pattern.sizes) or []
        outputs = self._case.outputs_for(self._values)
        assert outputs is not None, "guards hold for the sizes that they came from"
        self.outputs = outputs
        self._keep(pattern)
        return True

    def _keep(self, pattern: SizePattern) -> None:
        self.form.cases = [(pattern, self._case), *self.form.cases[: _CASES - 1]]

    def graph(self) -> Graph:
        return build(lambda *operands: self.op.results(*operands, **self.attrs), self.inputs)

    def routine(self) -> Routine:
        """What runs the call in the direct tier."""
        if self._routine is None:
            general = self._case.routine(self._values)
            self._routine = general or routine_maker(self.op, self.inputs, (*self.attrs.items(),), ())()
        return self._routine

    def is_slight(self) -> bool:
        """Whether NumPy does it in about the time that recording it would take."""
        if self.slight is None:
            small = sum([int(y.size) for y in self.outputs]) <= SLIGHT_RESULTS
            plain = not (self.controls or self.op.communicates)
            self.slight = small and plain and self.routine().work <= _SLIGHT_WORK
        return self.slight

    def backward(self, wanted: Flags, given: Flags) -> Backward:
        found = self._backwards.get((wanted, given))
        if found is None:
            found = self._case.backward(wanted, given, self._values)
            if found is None:
                found = backward_of(self.op, self.attrs, self.inputs, self.outputs, wanted, given)
            elif self._values:
                found = backward_call(self.op, (*self.attrs.items(),), self.inputs + self.outputs, *found[2:])
            self._backwards[wanted, given] = found
        return found

    def gradient(self, wanted: Flags, given: Flags) -> CallInfo:
        """The call of `backward`'s operator, on what was saved and then on the results' gradients."""
        found = self._gradients.get((wanted, given))
        if found is None:
            op, attrs, saves, _ = self.backward(wanted, given)
            types = (*self.inputs, *self.outputs, *self.outputs)
            inputs = tuple([type if present else None for type, present in zip(types, saves + given)])
            key = (op, *inputs, *attrs.items())
            found = self._gradients[wanted, given] = known.get(key) or learn(key, op, inputs, attrs)
        return found

    def unsaved(self, wanted: int) -> Sequence[int]:
        """The operands and results that the tape need not keep, whichever results turn out to have gradients.

        Bit n of `wanted` says that operand n needs one.
        """
        found = (
            () if self.controls else self._unsaved.get(wanted)
        )  # asking would trace a whole loop's gradient
        if found is None:
            flags = tuple([bool(wanted >> n & 1) for n in range(len(self.inputs))])
            try:
                found = tuple(
                    [n for n, x in enumerate(self.backward(flags, self._differentiable).saves) if not x]
                )
            except NotImplementedError:  # reported by the backward pass, if there ever is one
                found = tuple(range(len(self.inputs) + len(self.outputs)))
            self._unsaved[wanted] = found
        return found


def learn(key: Hashable, op: Op, inputs: Types, attrs: Attrs, traced: bool = False) -> CallInfo:
    if len(known) >= _CAPACITY:
        known.clear()
        if len(_forms) >= _CAPACITY:
            _forms.clear()
    return known.setdefault(key, CallInfo(op, inputs, attrs, traced))
