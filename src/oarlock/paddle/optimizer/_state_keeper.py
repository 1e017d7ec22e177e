"""How optimizers make, save and restore their state."""

from __future__ import annotations

import copy
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from oarlock.graph import DType, TensorType, dtypes
from oarlock.ops.elementwise import cast
from oarlock.paddle._core.call import call, converted
from oarlock.paddle._core.sharded_weight import (
    ShardedWeight,
    create_sharded_weight_with_new_local,
    make_replicated_sharded_weight,
)
from oarlock.paddle._tensor import Tensor, tensor_from_array
from oarlock.paddle.optimizer._state import State, attach, by_owner, full_like, key_of, live_number
from oarlock.paddle.optimizer._types import Group
from oarlock.paddle.optimizer.lr import LRScheduler
from oarlock.paddle.tensor.creation import full
from oarlock.runtime.tensor import placement, state as runtime, views
from oarlock.runtime.tensor.dispatch import value_of


class StateKeeper:
    """The half of `Optimizer` that holds a `State` for each parameter. Its slots are the accumulators."""

    _tensor_slots: tuple[str, ...] = ()
    _multi_precision = False
    _place_state: Callable[[str, Tensor, Tensor], Tensor] | None = None  # set by `shard_optimizer`
    _already_create_accumulator: set[str]  # for subclasses to fill
    _groups: list[Group]
    _learning_rate: float | LRScheduler
    _name: str | None
    _param_groups: list[Any]
    _parameter_list: list[Tensor]
    _states: dict[Tensor, State]

    def _first_numbers(self, group: Group, dtype: DType) -> dict[str, float]:
        return {}

    def _number_type(self, slot: str, parameter: Tensor) -> TensorType:
        """How one of the `numbers` is saved."""
        return TensorType(dtypes.accumulator(parameter.dtype), (1,))

    def _first_tensor(self, slot: str, parameter: Tensor, group: Group) -> Tensor:
        return full_like(parameter, 0.0, self._state_dtype(parameter))

    def _state_dtype(self, parameter: Tensor) -> DType:
        return dtypes.accumulator(parameter.dtype)

    def _has_master(self, parameter: Tensor) -> bool:
        return self._multi_precision and parameter.dtype in dtypes.HALVES

    @placement.follows_inputs
    def _new_state(self, parameter: Tensor, group: Group) -> State:
        # Nothing here joins the pending work, so the first step has the same graph as later ones.
        state = State({slot: self._first_tensor(slot, parameter, group) for slot in self._tensor_slots})
        if self._place_state is not None:
            state.tensors = {slot: self._place_state(slot, parameter, x) for slot, x in state.tensors.items()}
        state.numbers = self._first_numbers(group, dtypes.accumulator(parameter.dtype))
        if self._has_master(parameter):
            with runtime.isolated(), runtime.grad_mode(False):
                state.master = call(cast, parameter, dtype=dtypes.float32)
        self._shard_state(parameter, state)
        return state

    def _shard_state(self, parameter: Tensor, state: State) -> None:
        if parameter._sharding is not None:
            masters = [] if state.master is None else [state.master]
            parameter._sharding.place_state(
                parameter, [*state.tensors.values(), *state.added.values(), *masters]
            )

    def _state_of(self, parameter: Tensor, group: Group | None = None) -> State:
        state = self._states.get(parameter)
        if state is None:
            state = self._states[parameter] = self._new_state(parameter, group or self._group_of(parameter))
        return state

    def _group_of(self, parameter: Tensor) -> Group:
        return next((group for group in self._groups if any(x is parameter for x in group["params"])), {})

    def _slots(self, parameter: Tensor, state: State) -> dict[str, Tensor]:
        counts = {x: live_number(state, x, self._number_type(x, parameter)) for x in state.numbers}
        return state.tensors | counts | state.added

    def _as_given(self, group: Group, members: Any) -> Any:
        """Paddle's hooks get a dict if the optimizer was given groups."""
        grouped = self._param_groups and isinstance(self._param_groups[0], dict)
        return group | {"params": members} if grouped else members

    def _create_accumulators(self, block: None, parameters: Any) -> None:
        """Makes the parameters' states now, not at their first step. A subclass calls `_add_accumulator`."""
        for parameter in parameters["params"] if isinstance(parameters, dict) else parameters:
            self._state_of(parameter)

    def _create_all_accumulators(self) -> None:
        """Those that a subclass adds, which are known in no other way."""
        if type(self)._create_accumulators is StateKeeper._create_accumulators:
            return
        for group in self._groups:
            self._create_accumulators(None, self._as_given(group, [x for x in group["params"] if x._tracked]))

    @placement.follows_inputs
    def _add_accumulator(
        self,
        name: str,
        param: Tensor,
        dtype: Any = None,
        fill_value: float = 0.0,
        shape: Sequence[int] | None = None,
        type: Any = None,
        device: Any = None,
    ) -> Tensor:
        """A tensor that is kept and saved for the parameter, on its device. A second call finds it again."""
        state = self._state_of(param)
        if name not in self._slots(param, state):
            with runtime.isolated():
                state.added[name] = full(
                    param.shape if shape is None else shape, fill_value, dtype or param.dtype
                )
            self._shard_state(param, state)
        return self._get_accumulator(name, param)

    def _get_accumulator(self, name: str, param: Tensor) -> Tensor:
        slots = self._slots(param, self._state_of(param))
        if name not in slots:
            raise KeyError(f"_get_accumulator: {param.name} has {list(slots)}, but no {name!r}")
        return slots[name]

    _get_accumulator_master = _get_accumulator

    @property
    def _accumulators(self) -> dict[str, dict[str, Tensor]]:
        """The state's tensors, by slot and then by their parameter's name."""
        found: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for parameter, state in self._states.items():
            for slot, tensor in self._slots(parameter, state).items():
                found[slot][parameter.name] = tensor
        return found

    def _masters(self, states: Mapping[Tensor, State]) -> dict[str, Tensor]:
        return {x.name: state.master for x, state in states.items() if state.master is not None}

    @property
    def _master_weights(self) -> dict[str, Tensor]:
        own: dict[str, Tensor] | None = vars(self).get("_master_weights")
        return self._masters(self._states) if own is None else own

    @_master_weights.setter
    def _master_weights(self, own: dict[str, Tensor]) -> None:
        vars(self)["_master_weights"] = own  # a subclass keeps them itself

    def get_opti_var_name_list(self) -> list[str]:
        """The names of the state's tensors."""
        return [key for key, x in self.state_dict().items() if isinstance(x, Tensor)]

    def state_dict(self) -> dict[str, Any]:
        """The state, under Paddle's keys, which begin with each parameter's `name`."""
        saved: dict[str, Any] = {}
        states = self._all_states()
        for parameter, state in states.items():
            for slot, tensor in self._slots(parameter, state).items():
                tensor.name = key_of(parameter.name, state.master is not None, self._name, slot)
                if saved.setdefault(tensor.name, tensor) is not tensor:
                    raise ValueError(f"state_dict: two parameters are named {parameter.name}")
        if masters := self._masters(states):
            for name, master in masters.items():
                master.name = f"{name}_fp32_master_0"
            saved["master_weights"] = masters
        if isinstance(self._learning_rate, LRScheduler):
            saved["LR_Scheduler"] = self._learning_rate.state_dict()
        return saved

    def sharded_state_dict(
        self, model_sharded_state_dict: Mapping[str, ShardedWeight]
    ) -> dict[str, ShardedWeight]:
        """The state's own tensors by the model's keys, as `KEY.moment1_0`. A master weight is `KEY.w_0`.

        A new optimizer makes its state now, so that a checkpoint can be loaded into it.
        """
        # A weight that layers share goes by the first of its keys.
        keys = {x.local_tensor.name: key for key, x in sorted(model_sharded_state_dict.items(), reverse=True)}
        is_new, found = not self._states, {}
        for x in self._parameter_list:
            # Trainers look for a copy's state under its own key, and make none when they do not find it.
            if x._tracked and x.name in keys and (is_new or hasattr(x, "_own_and_first_key")):
                self._state_of(x)
        for parameter, state in self._all_states().items():
            if parameter.name not in keys:
                if parameter in self._states:
                    raise ValueError(f"sharded_state_dict: the model has no parameter {parameter.name}")
                continue
            weight = model_sharded_state_dict[stem := keys[parameter.name]]
            own, first = getattr(parameter, "_own_and_first_key", ("", ""))  # if a pipeline's stages share it
            stem = stem.removesuffix(own) + first if stem.endswith(own) else stem
            master = {} if state.master is None else {"w": state.master}
            for slot, x in (self._slots(parameter, state) | master).items():
                key = f"{stem}.{slot}_0"
                if x._shape == parameter._shape and slot not in state.numbers:
                    found[key] = create_sharded_weight_with_new_local(key, x, weight)
                else:
                    found[key] = make_replicated_sharded_weight(key, x)
        return found

    def _all_states(self) -> dict[Tensor, State]:
        """With blank states for parameters yet to get a gradient: gaps would keep `attach` from pairing."""
        if self._states:
            self._create_all_accumulators()
        # A checkpoint is loaded into a sharded state in place.
        sharded = self._place_state is not None or any(x._sharding is not None for x in self._parameter_list)
        blank = {
            parameter: self._new_state(parameter, group)
            for group in self._groups
            for parameter in group["params"]
            if (self._states or sharded) and parameter._tracked and parameter not in self._states
        }
        if sharded:
            self._states |= blank
        return self._states | blank

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restores a `state_dict`, even into a model that was built again under new generated names.

        A state that does not fit raises `ValueError` and changes nothing.
        """
        entries = dict(state_dict)
        entries.pop("StructuredToParameterName@@", None)
        schedule, masters = entries.pop("LR_Scheduler", None), entries.pop("master_weights", {})
        self._create_all_accumulators()
        added = {x: state for x, state in self._states.items() if state.added}
        tensors = [*self._tensor_slots, *dict.fromkeys(x for state in added.values() for x in state.added)]
        slots = [*tensors, *self._first_numbers({}, dtypes.float32)]
        saved = by_owner(entries, self._name, slots)
        for name, master in masters.items():
            saved.setdefault(name, {})["master"] = master
        shaped = (*tensors, "master")[0]
        shapes = {name: tuple(found[shaped].shape) for name, found in saved.items() if shaped in found}
        if stray := saved.keys() - shapes.keys():
            raise ValueError(f"set_state_dict: {min(stray)} has a master weight but no other state")
        owners = attach(shapes, list(dict.fromkeys([*self._parameter_list, *self._states])))
        states = {
            parameter: self._restored(parameter, name, saved[name]) for name, parameter in owners.items()
        }
        if isinstance(self._learning_rate, LRScheduler) and schedule is not None:
            self._learning_rate.set_state_dict(schedule)
        elif isinstance(self._learning_rate, LRScheduler) or schedule is not None:
            lacking = "the saved state" if schedule is None else "this optimizer"
            warnings.warn(
                f"set_state_dict: {lacking} has no scheduler, so the rate is unchanged", stacklevel=2
            )
        self._states = added | states

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """PyTorch's name for `set_state_dict`."""
        self.set_state_dict(state_dict)

    def _restored(self, parameter: Tensor, name: str, saved: dict[str, Any]) -> State:
        def read(slot: str, shape: tuple[Any, ...]) -> Any:
            given = saved[slot]
            given = given if isinstance(given, Tensor) else dtypes.from_bits(np.asarray(given))
            if tuple(given.shape) != shape:
                raise ValueError(
                    f"set_state_dict: {slot} of {name} has shape {list(given.shape)}, not {list(shape)}"
                )
            return given

        def restore(slot: str, blank: Tensor) -> None:
            with runtime.isolated(), runtime.grad_mode(False):
                if not isinstance(given := read(slot, blank._shape), Tensor):
                    given = tensor_from_array(given.astype(blank.dtype.numpy))
                views.write(blank, converted(given, blank.dtype), "set_state_dict")

        state = self._new_state(parameter, self._group_of(parameter))
        if parameter in self._states:
            state.added = copy.deepcopy(self._states[parameter].added)
        for slot, blank in (state.tensors | state.added).items():
            restore(slot, blank)
        for slot in state.numbers:
            given = read(slot, self._number_type(slot, parameter).shape)  # on the host, which has float64
            elements = value_of(given).to_numpy() if isinstance(given, Tensor) else given
            state.numbers[slot] = float(elements.item(0)) if elements.size else state.numbers[slot]
        if "master" in saved:
            if state.master is None:
                raise ValueError(
                    f"set_state_dict: {name} has a master weight, which takes a half-precision parameter"
                    " and multi_precision=True"
                )
            restore("master", state.master)
        return state
