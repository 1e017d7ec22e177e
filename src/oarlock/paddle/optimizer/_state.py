"""What an optimizer keeps for each parameter, and how a saved copy finds its parameter again."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oarlock.graph import Array, DType, TensorType
from oarlock.paddle._tensor import Tensor, tensor_from_array
from oarlock.runtime.lazy.values import DistributedValue, Lazy
from oarlock.runtime.tensor.base import wrap
from oarlock.runtime.tensor.dispatch import value_of
from oarlock.runtime.tensor.sharing import SharedCell
from oarlock.runtime.tensor.state import current_device

Shape = tuple[int, ...]


@dataclass(slots=True)
class State:
    tensors: dict[str, Tensor]  # the first has the parameter's shape
    numbers: dict[str, float] = field(default_factory=dict)  # on the host, and saved as tensors
    master: Tensor | None = None  # a half-precision parameter's float32 copy
    added: dict[str, Tensor] = field(default_factory=dict)  # by a subclass's `_add_accumulator`


def full_like(parameter: Tensor, number: float, dtype: DType) -> Tensor:
    """It is not recorded, and is sharded as the parameter is."""

    def full(value: Lazy) -> Lazy:
        return value_of(tensor_from_array(np.full(value.type.shape, number, dtype.numpy)))

    own = value_of(parameter)
    return wrap(own.with_piece(full, dtype, own.device) if isinstance(own, DistributedValue) else full(own))  # type: ignore[return-value]


class _NumberCell(SharedCell):
    __slots__ = ("saved_as", "slot", "state")
    saved_as: TensorType
    slot: str
    state: State

    @property
    def array(self) -> Array:  # type: ignore[override]
        return np.full(self.saved_as.shape, self.state.numbers[self.slot], self.saved_as.dtype.numpy)

    def write(self, value: Lazy) -> None:
        self.state.numbers[self.slot] = value.to_numpy().item(0)


def live_number(state: State, slot: str, saved_as: TensorType) -> Tensor:
    """Like the state's other tensors, it follows the steps, and a write to it changes the state."""
    tensor, cell = object.__new__(Tensor), _NumberCell()
    cell.state, cell.slot, cell.saved_as, cell.place = state, slot, saved_as, current_device()
    tensor._cell = cell
    return tensor


def key_of(parameter: str, master: bool, optimizer: str | None, slot: str) -> str:
    return "_".join(filter(None, [parameter, master and "fp32_master_0", optimizer, slot, "0"]))  # type: ignore[list-item]


def by_owner(
    entries: Mapping[str, Any], optimizer: str | None, slots: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """Sorts saved entries by the name that their parameter had, and then by slot."""
    label = f"(?:_{re.escape(optimizer)})?" if optimizer else ""
    pattern = re.compile(rf"(.+?)(?:_fp32_master_\d+)?{label}_({'|'.join(slots)})_\d+")
    owners: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in entries.items():
        match = pattern.fullmatch(str(key)) if slots else None
        if match is None:
            kept = ", ".join(slots) or "nothing"
            raise ValueError(f"set_state_dict: {key!r} does not belong to this optimizer, which keeps {kept}")
        owners[match[1]][match[2]] = value
    for owner, found in owners.items():
        if missing := [slot for slot in slots if slot not in found]:
            raise ValueError(f"set_state_dict: the state of {owner} lacks {', '.join(missing)}")
    return dict(owners)


def attach(saved: Mapping[str, Shape], parameters: Sequence[Tensor]) -> dict[str, Tensor]:
    """The parameter for each saved name.

    Generated names hold process-wide counters, so a model that is built again has other names. They are
    given out in the same order, though: alike parameters are paired by the order of their counters.
    """
    named = {parameter.name: parameter for parameter in parameters}
    if saved.keys() <= named.keys():
        return {name: named[name] for name in saved}
    alike: dict[tuple[str, Shape], list[str]] = defaultdict(list)
    for name in sorted(saved, key=_counters):
        alike[_stem(name), saved[name]].append(name)
    present: dict[tuple[str, Shape], list[Tensor]] = defaultdict(list)
    for name in sorted(named, key=_counters):
        present[_stem(name), named[name]._shape].append(named[name])
    found: dict[str, Tensor] = {}
    for kind, names in alike.items():
        candidates = present[kind]
        if len(candidates) != len(names):
            candidates = [parameter for parameter in candidates if not parameter.stop_gradient]
        if len(candidates) != len(names):
            raise ValueError(
                f"set_state_dict: there is state for {len(names)} parameters like {names[0]}, of shape"
                f" {list(kind[1])}, but this optimizer trains {len(candidates)}, and the names do not match"
            )
        found.update(zip(names, candidates))
    return found


def _counters(name: str) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", name)]


def _stem(name: str) -> str:
    return re.sub(r"_deepcopy_\d+|\d+", "", name)
