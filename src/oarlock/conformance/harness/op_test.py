"""`OpTest`: a test that describes one call of an operator as data, under the operator's legacy name."""

from __future__ import annotations

import contextlib
import random
import unittest
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from oarlock import devices, settings
from oarlock.conformance.harness._calls import Arrays, TestCall, fallen_since, named
from oarlock.conformance.harness._comparing import Tolerance, assert_close, assert_dtype, gradient_limits
from oarlock.conformance.harness._gradients import GradientCheck, given_seeds, random_seeds, seeds_of_mean
from oarlock.conformance.harness.op import ScopeCall
from oarlock.graph import Array, dtypes
from oarlock.graph.sizes import UnknownSizeError
from oarlock.paddle._core.dtypes import as_dtype
from oarlock.paddle._core.flags import set_flags
from oarlock.paddle._place import CPUPlace, Place, device_at, is_custom, place_of
from oarlock.paddle.static._program import Program, data, program_guard, static_mode
from oarlock.runtime.execute import fallback
from oarlock.runtime.tensor import generator, state
from oarlock.runtime.tensor.tracing import UntraceableError

T = TypeVar("T")
_Names = str | Sequence[str]

_PRECEDENCE = "float64 float32 float16 int64 int32 bfloat16 int16 int8 uint8 bool"
_BOOKKEEPING = ("XShape", "ReserveSpace")  # outputs that hold no values
# Keywords that choose among Paddle's own executors, or say where and how it takes its differences.
_EXECUTORS = {
    "check_dygraph", "check_eager", "check_pir", "check_new_ir", "check_pir_onednn", "check_prim",
    "check_prim_pir", "only_check_prim", "check_cinn", "check_auto_parallel", "check_symbol_infer",
    "inplace_atol", "numeric_place",
}  # fmt: skip


def is_custom_device() -> bool:
    """Whether the start-up device is `xla` or a plug-in."""
    return is_custom(state.start_up_device.name)


def get_device_place(device_id: int | None = None) -> Place:
    """The start-up device, or another of its cards."""
    device = state.start_up_device
    return place_of(device if device_id is None else devices.find(device.name, device_id))


def get_device(with_device_id: bool = False) -> str:
    """A string for the start-up device."""
    return str(state.start_up_device) if with_device_id else state.start_up_device.name


def get_places() -> list[Place]:
    """The CPU, and the start-up device if that is another."""
    return list(dict.fromkeys([CPUPlace(), get_device_place()]))


def get_devices() -> list[str]:
    """Strings for `get_places`."""
    return list(dict.fromkeys(["cpu", get_device()]))


def convert_float_to_uint16(float_list: Any, data_format: str = "NCHW") -> Array:
    """The bits of bfloat16, by cutting off the rest."""
    return np.asarray(np.asarray(float_list, np.float32).view(np.uint32) >> 16, np.uint16)


def convert_uint16_to_float(in_list: Any) -> Array:
    """The values that the bits of bfloat16 stand for."""
    return np.asarray(np.asarray(in_list).astype(np.uint32) << 16).view(np.float32)


def copy_bits_from_float_to_uint16(f: float) -> int:
    """`convert_float_to_uint16`, of one number."""
    return int(convert_float_to_uint16(f))


def randomize_probability(batch_size: int, class_num: int, dtype: Any = "float32") -> Array:
    """Random rows that add up to 1, with no element near 0."""
    weights = np.random.uniform(0.1, 1, (batch_size, class_num))
    return np.asarray(weights / weights.sum(1, keepdims=True), dtype)


def check_out_dtype(
    api_fn: Callable[..., Any], in_specs: Sequence[Sequence[Any]], expect_dtypes: Sequence[Any],
    target_index: int = 0, **configs: Any,
) -> None:  # fmt: skip
    """In a program, the result must have the dtype of the input at `target_index`.

    A spec is a shape, and then a dtype unless that is float32.
    """
    for dtype in map(as_dtype, expect_dtypes):
        with static_mode(True), program_guard(Program(), Program()):
            inputs = [
                data(f"input{n}", shape, dtype if n == target_index else next(iter(own), "float32"))
                for n, (shape, *own) in enumerate(in_specs)
            ]
            if (found := api_fn(*inputs, **configs).dtype) is not dtype:
                raise ValueError(f"{api_fn.__name__} gives {found.name} for {dtype.name}")


def get_numeric_gradient(
    place: Place, scope: Any, op: ScopeCall, inputs: Mapping[str, Any], input_to_check: str,
    output_names: Sequence[str], delta: float = 0.005, in_place: bool = False,
) -> Array:  # fmt: skip
    """The gradient of the outputs' mean, by central differences of the reference in float64."""
    outputs = {slot: [(name, 0) for name in names] for slot, names in op.operation.outputs.items()}
    call = TestCall.of(op.operation.kind, inputs, op.operation.attrs, outputs)
    exact, names = call.in_double(), call.names(output_names, inputs=False)
    x = exact.inputs[input_to_check]

    def mean(position: int, step: float) -> float:
        moved = x.copy()
        moved.flat[position] += step
        found = exact._replace(inputs=exact.inputs | {input_to_check: moved}).eager(devices.find("reference"))
        return float(np.mean([found[name].mean() for name in names]))

    slopes = [(mean(n, delta) - mean(n, -delta)) / (2 * delta) for n in range(x.size)]
    return np.reshape(slopes, x.shape).astype(
        dtypes.accumulator(dtypes.of(call.inputs[input_to_check])).numpy
    )


def _set_use_system_allocator(value: bool | None = None) -> bool:
    """Sets the flag, which has no effect here, and returns what it was."""
    former = settings.flag("FLAGS_use_system_allocator", False)
    if value is not None:
        set_flags({"FLAGS_use_system_allocator": value})
    return former


def skip_check_inplace_ci(reason: str | None = None) -> Callable[[T], T]:
    """Has nothing to leave out: no check here runs an operator in place."""
    if not isinstance(reason, str):
        raise AssertionError("skip_check_inplace_ci needs a reason")
    return lambda cls: cls


def skip_check_grad_ci(reason: str | None = None) -> Callable[[T], T]:
    """Marks a class as needing no gradient check. One that it makes even so still runs."""
    if not isinstance(reason, str):
        raise AssertionError("skip_check_grad_ci needs a reason")

    def mark(cls: T) -> T:
        cls.no_need_check_grad = True  # type: ignore[attr-defined]
        return cls

    return mark


def paddle_static_guard() -> contextlib.AbstractContextManager[None]:
    """Static mode inside the block."""
    return static_mode(True)


class OpTestTool:
    """Reasons to skip a test."""

    skip_if = staticmethod(unittest.skipIf)

    @staticmethod
    def skip_if_not_cpu() -> Callable[[Any], Any]:
        """Skips unless the CPU is the current device, where bfloat16 always works."""
        return unittest.skipIf(state.current_device().name != "cpu", "the test is for the CPU")

    skip_if_not_cpu_bf16 = skip_if_not_cpu


class OpTest(unittest.TestCase):
    """A test sets `op_type`, `inputs`, `attrs`, and in `outputs` what it expects.

    Keywords that choose among Paddle's own executors, such as `check_pir`, are accepted and have no effect.
    """

    op_type: str
    inputs: dict[str, Any]
    outputs: dict[str, Any]
    dtype: Any = None
    use_mkldnn = use_onednn = use_cudnn = False
    check_prim = check_prim_pir = check_pir_onednn = False

    @classmethod
    def setUpClass(cls) -> None:
        np.random.seed(123)
        random.seed(124)
        generator.default.state = (123, 0)

    @staticmethod
    def np_dtype_to_base_dtype(input: T) -> T:
        """The array itself."""
        return input

    np_dtype_to_fluid_dtype = np_dtype_to_base_dtype

    def _get_places(self) -> list[Place]:
        return get_places()

    def _call(self) -> TestCall:
        attrs = getattr(self, "attrs", None) or {}
        return TestCall.of(self.op_type, getattr(self, "inputs", {}), attrs, getattr(self, "outputs", {}))

    def _dtype_name(self) -> str:
        """The first in Paddle's order among the inputs, or else the outputs."""
        slots = getattr(self, "inputs", None) or getattr(self, "outputs", {})
        found = {x.dtype.name for arrays in named(slots).values() for x in arrays.values()}
        return next((name for name in (*_PRECEDENCE.split(), *found) if name in found), "float32")

    def _check_grad_helper(self) -> None:
        """Tests call it to have `dtype` set."""
        self.dtype = self.dtype or np.dtype(self._dtype_name().replace("bfloat16", "uint16"))

    def is_bfloat16_op(self) -> bool:
        """Whether the test is in bfloat16, which travels as uint16."""
        return self.dtype == np.uint16 or self._dtype_name() == "bfloat16"

    def is_float16_op(self) -> bool:
        """Whether the test is in float16."""
        return self.dtype == np.float16 or self._dtype_name() == "float16"

    def _runs(self, place: Place) -> Iterator[tuple[str, Arrays]]:
        call, device = self._call(), device_at(place)
        yield f"on {device} in eager mode", call.eager(device)
        with contextlib.suppress(UntraceableError, UnknownSizeError):  # a size depends on the elements
            yield f"on {device} in a program", call.as_program(device)

    def _default_atol(self, dtype: str) -> float | None:
        return None

    def _dtypes_expected_wider(self) -> set[str]:
        """Those of results that the test computes in a wider dtype. NumPy has no bfloat16."""
        return {"bfloat16"}

    def _is_written_wider(self, found: Array, wanted: Array) -> bool:
        """Whether `wanted` stands for a result in `found`'s dtype, which no attribute contradicts."""
        wider = {"float": ("float32", "float64"), "complex": ()}.get(
            dtypes.of(found).kind, ("int64", "float64")
        )
        return (
            found.dtype.name in self._dtypes_expected_wider()
            and wanted.dtype.name in wider
            and wanted.itemsize >= found.itemsize
            and dtypes.of(wanted) not in self._call().named_dtypes().values()
        )

    def _on_each(self, places: Sequence[Place], check: Callable[[Place], None]) -> None:
        """A check that is skipped in one place may still fail in the next."""
        skips = []
        for place in places:
            try:
                check(place)
            except unittest.SkipTest as skip:
                skips.append(skip)
        if skips:
            raise skips[-1]

    @contextlib.contextmanager
    def _checking(self, executors: Mapping[str, Any]) -> Iterator[None]:
        """A check in which anything fell back to the CPU says nothing about the device."""
        if strays := sorted(executors.keys() - _EXECUTORS):
            raise TypeError(f"a check has no argument {strays[0]!r}")
        earlier = fallback.counts.copy()
        yield
        if fallen := fallen_since(earlier):
            self.skipTest(f"{', '.join(fallen)} fell back to the CPU")

    def check_output_with_place(
        self,
        place: Place,
        atol: float | None = None,
        rtol: float | None = None,
        no_check_set: Sequence[str] | None = None,
        equal_nan: bool = False,
        check_dygraph: bool = True,
        **executors: Any,
    ) -> None:
        """Compares each output's dtype, shape and values with `outputs`, in eager mode and in a program."""
        left_out = {*_BOOKKEEPING, *(no_check_set or ())}
        slots = {slot: arrays for slot, arrays in named(self.outputs).items() if slot not in left_out}
        wanted = {name: x for arrays in slots.values() for name, x in arrays.items() if name not in left_out}
        untyped = {slot for slot in slots if isinstance(self.outputs[slot], int | float | complex | list)}
        lacking = set()
        with self._checking(executors):
            for how, found in self._runs(place):
                lacking |= wanted.keys() - found.keys()
                for name in filter(found.__contains__, wanted):
                    label, y = f"{self.op_type}'s {name} {how}", found[name]
                    limits = Tolerance(self._default_atol(y.dtype.name) if atol is None else atol, rtol)
                    assert_close(label, y, wanted[name], limits, equal_nan)
                    if name not in untyped and not self._is_written_wider(y, wanted[name]):
                        assert_dtype(label, y, wanted[name])
        if lacking:
            self.skipTest(f"Oarlock does not compute {self.op_type}'s {', '.join(sorted(lacking))}")
        if not wanted:
            self.skipTest("the test leaves no output to compare")

    def check_output(self, *args: Any, **keywords: Any) -> None:
        """`check_output_with_place`, on each of `_get_places`."""
        self._on_each(self._get_places(), lambda x: self.check_output_with_place(x, *args, **keywords))

    def calc_output(self, place: Place) -> list[Array]:
        """The outputs, in the order of `outputs`."""
        found = self._call().eager(device_at(place))
        return [
            dtypes.to_bits(found[x]) for arrays in named(self.outputs).values() for x in arrays if x in found
        ]

    def check_output_with_place_customized(
        self, checker: Callable[[Any], Any], place: Place, **executors: Any
    ) -> None:
        """Hands the outputs to the test's own function, smallest first."""
        with self._checking(executors):
            if not (outputs := self.calc_output(place)):
                self.skipTest(f"Oarlock computes none of these outputs of {self.op_type}")
            checker(sorted(outputs, key=lambda x: len(x) if x.ndim else 0))

    def check_output_customized(
        self, checker: Callable[[Any], Any], custom_place: Any = None, **executors: Any
    ) -> None:
        """The same on each of `_get_places`."""
        places = [*self._get_places(), *filter(None, [custom_place])]
        self._on_each(places, lambda x: self.check_output_with_place_customized(checker, x, **executors))

    def check_grad_with_place(
        self,
        place: Place,
        inputs_to_check: _Names,
        output_names: _Names,
        no_grad_set: Collection[str] | None = None,
        numeric_grad_delta: float = 0.005,
        in_place: bool = False,
        max_relative_error: float | None = None,
        user_defined_grads: Sequence[Any] | None = None,
        user_defined_grad_outputs: Any = None,
        check_dygraph: bool = True,
        *,
        atol: float | None = None,
        **executors: Any,
    ) -> None:
        """Compares gradients with the test's own, or else with finite differences in float64.

        The test's own are those of the outputs' mean, unless it also gives the outputs' gradients.
        `numeric_grad_delta` is the longest step. Inputs in `no_grad_set` get no gradient.
        """
        if not numeric_grad_delta > 0:
            raise ValueError(f"numeric_grad_delta must be positive, not {numeric_grad_delta}")
        call = self._call()
        inputs, sources = self._differentiated(call, inputs_to_check, no_grad_set or ())
        outputs = self._seeded(call, output_names)
        if user_defined_grad_outputs is not None:
            seeds = given_seeds(outputs, user_defined_grad_outputs)
        else:
            seeds = (random_seeds if user_defined_grads is None else seeds_of_mean)(outputs)
        check = GradientCheck(call, inputs, sources, seeds, Tolerance(atol, max_relative_error))
        with self._checking(executors):
            if user_defined_grads is None:
                check.against_differences(device_at(place), numeric_grad_delta)
            else:
                check.against_given(device_at(place), user_defined_grads)

    def _differentiated(
        self, call: TestCall, wanted: _Names, frozen: Collection[str]
    ) -> tuple[list[str], list[str]]:
        """The inputs whose gradients are compared, and those whose gradients are computed."""
        if not (inputs := call.names(wanted, inputs=True)):
            raise ValueError("inputs_to_check is empty")
        frozen = {frozen} if isinstance(frozen, str) else set(frozen)
        frozen |= {name for slot in frozen for name in call.operation.inputs.get(slot, ())}
        sources = [name for name in call.operands() if dtypes.of(call.inputs[name]).differentiable]
        for name in inputs:
            if name in frozen:
                raise ValueError(f"{name} is in both inputs_to_check and no_grad_set")
            if not dtypes.of(call.inputs[name]).differentiable:
                self.skipTest(f"{name} is {call.inputs[name].dtype}, which has no gradient")
            if name not in sources:
                self.skipTest(f"Oarlock does not read {self.op_type}'s {name}")
        return inputs, [name for name in sources if name not in frozen]

    def _seeded(self, call: TestCall, wanted: _Names) -> Arrays:
        """The outputs that the gradients start from."""
        names, found = call.names(wanted, inputs=False), call.eager(devices.find("reference"))
        if lacking := [name for name in names if name not in (*found, *_BOOKKEEPING)]:
            self.skipTest(f"Oarlock does not compute {self.op_type}'s {', '.join(lacking)}")
        outputs = {x: found[x] for x in names if x in found and dtypes.of(found[x]).differentiable}
        if not outputs:
            self.skipTest(f"none of these outputs of {self.op_type} has a gradient")
        return outputs

    def _get_gradient(
        self, input_to_check: _Names, place: Place, output_names: _Names, no_grad_set: Collection[str] | None,
        user_defined_grad_outputs: Any = None, **executors: Any,
    ) -> list[Array]:  # fmt: skip
        """The gradients of the outputs' mean in that place, for a test that compares them itself."""
        call = self._call()
        inputs, sources = self._differentiated(call, input_to_check, no_grad_set or ())
        outputs, given = self._seeded(call, output_names), user_defined_grad_outputs
        seeds = seeds_of_mean(outputs) if given is None else given_seeds(outputs, given)
        with self._checking(executors):
            found = call.gradients(device_at(place), sources, seeds)
        return [dtypes.to_bits(found[name]) for name in inputs]

    def _assert_is_close(
        self, numeric_grads: Sequence[Any], analytic_grads: Sequence[Any], names: Sequence[str],
        max_relative_error: float, msg_prefix: str, atol: float | None = None,
    ) -> None:  # fmt: skip
        """Compares two lists of gradients, by the rule of `check_grad`."""
        for first, second, name in zip(numeric_grads, analytic_grads, names, strict=True):
            wanted, found = (dtypes.from_bits(np.asarray(x)) for x in (first, second))
            limits = gradient_limits(Tolerance(atol, max_relative_error), found.dtype.name, wanted, 0, 0)
            assert_close(f"{msg_prefix}: {name}", found, wanted, Tolerance(*limits[::-1]), False)

    def check_grad(self, *args: Any, **keywords: Any) -> None:
        """`check_grad_with_place`, on each of `_get_places`."""
        self._on_each(self._get_places(), lambda x: self.check_grad_with_place(x, *args, **keywords))
