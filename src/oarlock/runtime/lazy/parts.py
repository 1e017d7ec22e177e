"""Whether a round of a model is cut into parts, each of which runs while the next is recorded.

A cut changes what is fused, and so how results round. So it is decided by estimates, and never by a clock.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence
from typing import Any, Protocol

from oarlock.devices import Buffer
from oarlock.process import cores
from oarlock.runtime.execute.calls import CallInfo
from oarlock.runtime.execute.tiers import Ledger
from oarlock.runtime.lazy.recording import FIRST_INPUT, Context, Record

# A part ends at the first seam after so many calls. The first is short, so that the workers begin early.
FIRST_CALLS, LATER_CALLS = 48, 96
LAST_CALLS = 12  # where a forward or a backward pass ends

# What compiled code takes on one core, in seconds: for an element, a parameter's, and a multiply-add.
_ELEMENT, _WEIGHT, _MULTIPLY_ADD = 0.05e-9, 0.08e-9, 0.011e-9
# The seconds for each call between which overlap gains. Below, a part is over before its cut is paid for.
# Above, for each worker, recording is too small a share to make up for the fusion that cuts lose.
# That loss is greater in training, where all that the tape saves and every gradient must then be stored.
_LEAST, _MOST, _MOST_IN_TRAINING = 2e-6, 400e-6, 200e-6


class Model(Protocol):
    @property
    def _parameter_bytes(self) -> int: ...


def _seconds(call: CallInfo, record: Record, traits: Sequence[Any]) -> float:
    read = () if call.fallible else call.inputs  # a look-up reads little of its table
    elements: list[Any] = [type.size for type in (*read, *call.outputs) if type]
    seconds: float = _ELEMENT * sum(elements)
    for reference in record[3:] if read else ():
        if reference is not None and reference <= FIRST_INPUT:
            parameter = traits[2 * (FIRST_INPUT - reference) + 1]
            if parameter is not None and parameter.ndim > 1:
                # In a product of matrices, each of the three lengths is in two of the three sizes.
                multiply_adds = math.sqrt(elements[0] * parameter.size * elements[-1])
                seconds += _WEIGHT * parameter.size + _MULTIPLY_ADD * multiply_adds
    return seconds


class Round:
    """From the call of a model to the optimizer's step, or to the next round."""

    def __init__(self, training: bool) -> None:
        self.training = training
        self.is_cut = False  # until its first part has been judged
        self.ledger = Ledger()
        self.models: dict[int, weakref.ref[Model]] = {}  # by identity, since a layer may define equality
        self.trained: set[Buffer | None] = set()  # the parameters that an optimizer is about to replace

    def gains(self, calls: Sequence[CallInfo], records: Sequence[Record], traits: Sequence[Any]) -> bool:
        """Its first calls stand for all of it."""
        each = sum([_seconds(call, record, traits) for call, record in zip(calls, records)]) / len(calls)
        return _LEAST <= each <= (_MOST_IN_TRAINING if self.training else _MOST) * (cores.allowed() - 1)

    def context(self, inputs: Sequence[Buffer]) -> Context:
        total = 0
        for reference in self.models.values():
            if (model := reference()) is not None:
                total += model._parameter_bytes
        # Rounded down to a power of two, so that few plans differ by it.
        return Context(
            1 << total.bit_length() >> 1, (*map(self.trained.__contains__, inputs),) if self.trained else ()
        )
