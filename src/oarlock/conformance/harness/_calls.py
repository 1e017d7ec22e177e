"""Runs the operator that a test describes as data, on a device."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from oarlock.conformance import calling
from oarlock.conformance.harness._comparing import wide
from oarlock.devices import Device
from oarlock.formats.model import Operation
from oarlock.graph import Array, DType, dtypes
from oarlock.ops.creation import number_array
from oarlock.paddle._opset import interpreter, ragged, schema
from oarlock.paddle._tensor import Tensor, tensor_from_array
from oarlock.runtime.execute import fallback
from oarlock.runtime.tensor import generator
from oarlock.runtime.tensor.dispatch import value_of

Arrays = dict[str, Array]


def named(slots: Mapping[str, Any]) -> dict[str, Arrays]:
    """Each slot's arrays by name. A slot holds an array, an array and its sequence lengths, or named ones."""

    def array(given: Any) -> Array:
        return dtypes.from_bits(np.asarray(given[0] if isinstance(given, tuple) else given))

    def is_list(given: Any) -> bool:
        return isinstance(given, list) and all(isinstance(x, tuple) and isinstance(x[0], str) for x in given)

    return {
        slot: {name: array(x) for name, x in given} if is_list(given) else {slot: array(given)}
        for slot, given in slots.items()
        if given is not None
    }


def sequence_lengths(slots: Mapping[str, Any]) -> dict[str, list[int]]:
    """Those of the innermost level, for each array that comes with some."""
    pairs = [pair for given in slots.values() if isinstance(given, list) for pair in given]
    pairs = [
        pair for pair in (*slots.items(), *pairs) if isinstance(pair, tuple) and isinstance(pair[1], tuple)
    ]
    return {name: [*map(int, given[1][-1])] for name, given in pairs if len(given) == 2 and len(given[1])}


class TestCall(NamedTuple):
    operation: Operation
    inputs: Arrays
    keys: tuple[int, int]  # the generator's state, so that every run draws the same numbers
    lengths: dict[str, list[int]]

    @staticmethod
    def of(
        kind: str, inputs: Mapping[str, Any], attrs: Mapping[str, Any], outputs: Mapping[str, Any]
    ) -> TestCall:
        given = named(inputs)
        slots = [{slot: list(arrays) for slot, arrays in side.items()} for side in (given, named(outputs))]
        # An output may have the name of an input, so it gets a mark of its own.
        results = {slot: [f">{name}" for name in names] for slot, names in slots[1].items()}
        operation = Operation(kind, slots[0], interpreter.legacy_attributes(attrs), results)
        arrays = {k: x for slot in given.values() for k, x in slot.items()}
        return TestCall(operation, arrays, generator.default.state, sequence_lengths(inputs))

    def names(self, wanted: str | Sequence[str], inputs: bool) -> list[str]:
        """The names of the arrays that these slots or names stand for."""
        slots = self.operation.inputs if inputs else self.operation.outputs
        known = {name.removeprefix(">"): [name] for names in slots.values() for name in names} | slots
        words = [wanted] if isinstance(wanted, str) else list(wanted)
        if strays := [word for word in words if word not in known]:
            raise ValueError(f"the test has no {'input' if inputs else 'output'} named {strays[0]!r}")
        return [name.removeprefix(">") for word in words for name in known[word]]

    def in_double(self) -> TestCall:
        """The same call, with no input or conversion in less than double precision."""
        inputs = {k: wide(x) if dtypes.of(x).differentiable else x for k, x in self.inputs.items()}
        doubles = {"float": "float64", "complex": "complex128"}
        attrs = {name: doubles.get(x.kind, x.name) for name, x in self.named_dtypes().items()}
        operation = replace(self.operation, attrs=self.operation.attrs | attrs)
        return self._replace(operation=operation, inputs=inputs)

    def named_dtypes(self) -> dict[str, DType]:
        """The attributes that name a result's dtype."""
        declared = self._schema()
        taken = declared.attributes(self.operation.attrs)
        return {declared.renamed.get(name, name): x for name, x in taken.items() if isinstance(x, DType)}

    def _schema(self) -> schema.Schema:
        if (declared := schema.find(self.operation.kind, legacy=True)) is None:
            raise NotImplementedError(f"Oarlock does not have the operator {self.operation.kind}")
        return declared

    def operands(self) -> list[str]:
        """The names of the inputs that the operator reads."""
        slots = {slot.rstrip("*") for text in self._schema().operands for slot in text.split("|")}
        return [name for slot, names in self.operation.inputs.items() if slot in slots for name in names]

    def _outputs(self, tensors: Mapping[str, Any]) -> dict[str, Tensor]:
        values, expected = dict(tensors), self.operation.outputs
        for name, lengths in self.lengths.items():
            ragged.counted(values[name], tensor_from_array(np.array(lengths, np.int32)))
        # One name more in each slot catches a list of results that is longer than the test's.
        operation = replace(self.operation, outputs={k: [*names, f"+{k}"] for k, names in expected.items()})
        interpreter.run_operation(operation, values, training=not operation.attrs.get("is_test", False))
        for slot, names in expected.items():
            if f"+{slot}" in values or 0 < sum(name in values for name in names) < len(names):
                raise AssertionError(f"{operation.kind}'s {slot} does not hold {len(names)} tensors")
        return {name[1:]: x for name, x in values.items() if name.startswith(">") and isinstance(x, Tensor)}

    @contextlib.contextmanager
    def _tensors_on(self, device: Device) -> Iterator[dict[str, Tensor]]:
        generator.default.state = self.keys
        with calling.running_on(device):
            yield {name: tensor_from_array(array) for name, array in self.inputs.items()}

    def eager(self, device: Device) -> Arrays:
        with self._tensors_on(device) as tensors:
            return _arrays(self._outputs(tensors))

    def as_program(self, device: Device) -> Arrays:
        """Integer inputs may be sizes, which a program has to know, so they are constants of it."""
        names: list[str] = []

        def outputs(stand_ins: dict[str, Any]) -> list[Any]:
            found = self._outputs(tensors | stand_ins)
            names.extend(found)
            return list(found.values())

        with self._tensors_on(device) as tensors:
            found = calling.as_program(outputs, {k: x for k, x in tensors.items() if x.dtype.kind != "int"})
            return _arrays(dict(zip(names, found)))

    def gradients(self, device: Device, inputs: Sequence[str], seeds: Arrays) -> Arrays:
        """`seeds` are the gradients of outputs."""
        with self._tensors_on(device) as tensors:
            for name in inputs:
                tensors[name].stop_gradient = False
            outputs = self._outputs(tensors)
            given = [
                tensor_from_array(number_array(seed, outputs[name].dtype)) for name, seed in seeds.items()
            ]
            found = calling.gradients([outputs[x] for x in seeds], given, [tensors[x] for x in inputs])
            return _arrays(dict(zip(inputs, found)))


def _arrays(tensors: Mapping[str, Any]) -> Arrays:
    return {name: value_of(tensor).to_numpy() for name, tensor in tensors.items()}


def fallen_since(earlier: Counter[tuple[str, str]]) -> list[str]:
    """The operators that have fallen back to the CPU since that copy of `fallback.counts` was taken."""
    return [f"{operator} in {dtype}" for operator, dtype in fallback.counts - earlier]
