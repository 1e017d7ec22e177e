"""`OpTest`: a test that describes one call of an operator as data, under the operator's legacy name."""

from __future__ import annotations

import contextlib
import random
import unittest
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from oarlock import devices
from oarlock.conformance.harness._calls import Arrays, Call, named
from oarlock.conformance.harness._comparing import assert_close, assert_gradient
from oarlock.graph import Array, dtypes
from oarlock.graph.sizes import UnknownSizeError
from oarlock.paddle._place import CPUPlace, Place, device_at, is_custom, place_of
from oarlock.paddle.static._program import static_mode
from oarlock.runtime import generator, state
from oarlock.runtime.tracing import UntraceableError

T = TypeVar("T")
_Names = str | Sequence[str]

_PRECEDENCE = "float64 float32 float16 int64 int32 bfloat16 int16 int8 uint8 bool"
_BOOKKEEPING = ("XShape", "ReserveSpace")  # outputs that hold no values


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


class OpTest(unittest.TestCase):
    """A test sets `op_type`, `inputs`, `attrs`, and in `outputs` what it expects.

    Keywords that choose among Paddle's own executors, such as `check_pir`, are accepted and have no effect.
    """

    op_type: str
    inputs: dict[str, Any]
    outputs: dict[str, Any]
    dtype: Any = None
    use_mkldnn = use_onednn = use_cudnn = False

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

    def _call(self) -> Call:
        attrs = getattr(self, "attrs", None) or {}
        return Call.of(self.op_type, getattr(self, "inputs", {}), attrs, getattr(self, "outputs", {}))

    def _dtype_name(self) -> str:
        """The first in Paddle's order among the inputs, or else the outputs."""
        slots = getattr(self, "inputs", None) or getattr(self, "outputs", {})
        found = {x.dtype.name for arrays in named(slots).values() for x in arrays.values()}
        return next((name for name in (*_PRECEDENCE.split(), *found) if name in found), "float32")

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

    def check_output_with_place(
        self,
        place: Place,
        atol: float = 1e-5,
        rtol: float = 1e-5,
        no_check_set: Sequence[str] | None = None,
        equal_nan: bool = False,
        **executors: Any,
    ) -> None:
        """Compares each output with `outputs`, in eager mode and in a program."""
        left_out = {*_BOOKKEEPING, *(no_check_set or ())}
        slots = [arrays for slot, arrays in named(self.outputs).items() if slot not in left_out]
        wanted = {name: x for arrays in slots for name, x in arrays.items() if name not in left_out}
        lacking = set()
        for how, found in self._runs(place):
            lacking |= wanted.keys() - found.keys()
            for name in wanted.keys() & found.keys():
                assert_close(
                    f"{self.op_type}'s {name} {how}", found[name], wanted[name], atol, rtol, equal_nan
                )
        if lacking:
            self.skipTest(f"Oarlock does not compute {self.op_type}'s {', '.join(sorted(lacking))}")

    def check_output(self, *args: Any, **keywords: Any) -> None:
        """`check_output_with_place`, on each of `_get_places`."""
        for place in self._get_places():
            self.check_output_with_place(place, *args, **keywords)

    def calc_output(self, place: Place) -> list[Array]:
        """The outputs, in the order of `outputs`."""
        found = self._call().eager(device_at(place))
        return [
            dtypes.to_bits(found[x]) for arrays in named(self.outputs).values() for x in arrays if x in found
        ]

    def check_output_with_place_customized(
        self, checker: Callable[[Any], Any], place: Place, **_: Any
    ) -> None:
        """Hands the outputs to the test's own function, smallest first."""
        checker(sorted(self.calc_output(place), key=lambda x: len(x) if x.ndim else 0))

    def check_output_customized(
        self, checker: Callable[[Any], Any], custom_place: Any = None, **_: Any
    ) -> None:
        """The same on each of `_get_places`."""
        for place in [*self._get_places(), *filter(None, [custom_place])]:
            self.check_output_with_place_customized(checker, place)

    def check_grad_with_place(
        self,
        place: Place,
        inputs_to_check: _Names,
        output_names: _Names,
        no_grad_set: Any = None,
        numeric_grad_delta: float = 0.005,
        in_place: bool = False,
        max_relative_error: float = 0.005,
        user_defined_grads: Sequence[Any] | None = None,
        user_defined_grad_outputs: Any = None,
        **executors: Any,
    ) -> None:
        """Compares gradients with the test's own, or else with those of the references in float64.

        The test's own are those of the outputs' mean, unless it also gives the outputs' gradients.
        """
        call, device, reference = self._call(), device_at(place), devices.find("reference")
        inputs = call.names(inputs_to_check, inputs=True)
        if exact := [name for name in inputs if not dtypes.of(call.inputs[name]).differentiable]:
            self.skipTest(f"{exact[0]} is {call.inputs[exact[0]].dtype}, which has no gradient")
        shapes = {name: x.shape for name, x in call.eager(reference).items()}
        shapes = {name: shapes[name] for name in call.names(output_names, inputs=False) if name in shapes}
        seeds = _seeds(shapes, user_defined_grad_outputs, of_mean=user_defined_grads is not None)
        if user_defined_grads is None:
            wanted, noise = call.in_double().gradients(reference, inputs, seeds), 1e-12
        else:
            given = [dtypes.from_bits(np.asarray(x)) for x in user_defined_grads]
            wanted = {k: x.reshape(call.inputs[k].shape) if x.size == 1 else x for k, x in zip(inputs, given)}
            noise = 1e-6
        size = max((float(np.abs(seed).max(initial=0)) for seed in seeds.values()), default=0)
        for name, found in call.gradients(device, inputs, seeds).items():
            label = f"the gradient of {self.op_type}'s {name} on {device}"
            assert_gradient(label, found, wanted[name], max_relative_error, size, noise)

    def check_grad(self, *args: Any, **keywords: Any) -> None:
        """`check_grad_with_place`, on each of `_get_places`."""
        for place in self._get_places():
            self.check_grad_with_place(place, *args, **keywords)


def _seeds(shapes: dict[str, Any], given: Any, of_mean: bool) -> Arrays:
    """Where the test leaves it open they are random, since a mean hides the whole gradient of a softmax."""
    if given is not None:
        arrays = [dtypes.from_bits(np.asarray(x)) for x in (given if isinstance(given, list) else [given])]
        return {
            k: np.broadcast_to(x.reshape(()) if x.size == 1 else x, shape)
            for (k, shape), x in zip(shapes.items(), arrays)
        }
    if of_mean:
        return {
            name: np.full(shape, 1 / (max(np.prod(shape), 1) * len(shapes))) for name, shape in shapes.items()
        }
    rng = np.random.default_rng(0)
    return {
        name: rng.integers(16, 64, shape) / 64 * rng.choice([-1, 1], shape) for name, shape in shapes.items()
    }
