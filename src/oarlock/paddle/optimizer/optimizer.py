"""What all optimizers share: groups, rates, penalties, clipping and state."""

from __future__ import annotations

import math
import numbers
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from oarlock.graph import DType, dtypes
from oarlock.ops.elementwise import cast
from oarlock.paddle._dispatch import Scalar, call, converted
from oarlock.paddle._tensor import Tensor, tensor_from_array
from oarlock.paddle.optimizer._state import State, attach, by_owner, full_like, key_of, live_number
from oarlock.paddle.optimizer.lr import LRScheduler
from oarlock.paddle.regularizer import L1Decay, L2Decay
from oarlock.runtime import placement, state as runtime, views

_Group = dict[str, Any]
_Pairs = list[tuple[Tensor, Tensor]]
_Parameters = Iterable[Tensor] | Iterable[_Group] | None
_Decay = float | L1Decay | L2Decay | None
_Clip = Callable[[_Pairs], _Pairs] | None
# Called with the parameter, its state and the leading operands that all updates share: the value to update,
# the gradient, the rate, and the L1 and L2 coefficients. Gives the new value and then the new state tensors.
_Rule = Callable[[Tensor, State, tuple[Any, ...]], list[Tensor]]


class Optimizer:
    """The base of the optimizers.

    `parameters` holds tensors, or groups: dicts with `params` and any settings that differ. A group's
    `learning_rate` multiplies the optimizer's, and each group's gradients are clipped on their own.
    """

    _tensor_slots: tuple[str, ...] = ()
    _multi_precision = False
    _place_state: Callable[[str, Tensor, Tensor], Tensor] | None = None  # set by `shard_optimizer`

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        parameters: _Parameters = None,
        weight_decay: _Decay = None,
        grad_clip: _Clip = None,
        name: str | None = None,
    ) -> None:
        title = type(self).__name__
        if parameters is None and runtime.current_program() is None:
            raise AttributeError(f"{title}: parameters must be given, except in static mode")
        if isinstance(parameters, Tensor | dict):
            raise TypeError(f"{title}: parameters must be a list of tensors or of dicts, not one of them")
        if not isinstance(learning_rate, numbers.Real | LRScheduler):
            raise TypeError(
                f"{title}: learning_rate must be a number or an LRScheduler, not {learning_rate!r}"
            )
        if grad_clip is not None and not callable(grad_clip):
            raise TypeError(f"{title}: grad_clip must be like ClipGradByGlobalNorm, not {grad_clip!r}")
        self._learning_rate, self._grad_clip, self._name = learning_rate, grad_clip, name
        self.regularization = self._regularizer(weight_decay)
        self._states: dict[Tensor, State] = {}
        given: list[Any] = [] if parameters is None else list(parameters)
        if given and isinstance(given[0], dict):
            self._groups = self._param_groups = [self._read_group(group) for group in given]
        else:
            self._groups, self._param_groups = [{"params": self._tensors(given)}], given
        self._parameter_list: list[Tensor] = [x for group in self._groups for x in group["params"]]
        if sum(len(set(group["params"])) for group in self._groups) != len(set(self._parameter_list)):
            raise ValueError(f"{title}: a parameter is in more than one group")

    def _tensors(self, given: list[Any]) -> list[Tensor]:
        for x in given:
            if not isinstance(x, Tensor):
                raise TypeError(
                    f"{type(self).__name__}: a parameter must be a Tensor, not {type(x).__name__}"
                )
        return given

    def _read_group(self, group: _Group) -> _Group:
        if "params" not in group or isinstance(group["params"], set):
            raise TypeError(f"{type(self).__name__}: each group needs an ordered list under 'params'")
        members = group["params"]
        group = group | {"params": self._tensors([members] if isinstance(members, Tensor) else list(members))}
        penalty = self._penalty_of(group)
        # As in Paddle, a group's settings take the place of those that its parameters were made with.
        for parameter in group["params"]:
            parameter.optimize_attr = {"learning_rate": float(group.get("learning_rate", 1.0))}
            if penalty is not None:
                parameter.regularizer = penalty
        return group

    def _penalty_of(self, group: _Group) -> L1Decay | L2Decay | None:
        return self._regularizer(group.get("weight_decay")) or self.regularization

    def _regularizer(self, decay: Any) -> L1Decay | L2Decay | None:
        if decay is None or isinstance(decay, L1Decay | L2Decay):
            return decay
        if not isinstance(decay, numbers.Real):
            raise TypeError(
                f"{type(self).__name__}: weight_decay must be a number, L1Decay or L2Decay, not {decay!r}"
            )
        return L2Decay(float(decay))

    def get_lr(self) -> float:
        """The current learning rate."""
        rate = self._learning_rate
        return float(rate() if isinstance(rate, LRScheduler) else rate)

    def set_lr(self, value: float) -> None:
        """Sets the learning rate of an optimizer that has no scheduler."""
        if not isinstance(value, numbers.Real):
            raise TypeError(f"set_lr: the rate must be a number, not {type(value).__name__}")
        if isinstance(self._learning_rate, LRScheduler):
            raise RuntimeError(f"set_lr: the rate is set by a {type(self._learning_rate).__name__}")
        self._learning_rate = float(value)

    def set_lr_scheduler(self, scheduler: LRScheduler) -> None:
        """Takes the learning rate from this scheduler from now on."""
        if not isinstance(scheduler, LRScheduler):
            raise TypeError(f"set_lr_scheduler: expected an LRScheduler, not {type(scheduler).__name__}")
        self._learning_rate = scheduler

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Sets the parameters' gradients to zeros, or else to None."""
        for parameter in self._parameter_list:
            parameter.clear_grad(set_to_zero)

    clear_gradients = clear_grad

    def zero_grad(self, set_to_none: bool = True) -> None:
        """`clear_grad` with the opposite default."""
        self.clear_grad(not set_to_none)

    def step(self) -> None:
        """Updates each trainable parameter that has a gradient."""
        if runtime.current_trace() is not None:
            raise RuntimeError("step: in static mode, call minimize(loss) and then run the program")
        self._apply([(group, _with_gradients(group["params"])) for group in self._groups])

    def minimize(
        self,
        loss: Tensor,
        startup_program: Any = None,
        parameters: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
    ) -> tuple[list[Any], _Pairs]:
        """`step`, for all parameters or for those given. Call `loss.backward()` first.

        In static mode, it adds the gradients and the step to the loss's program.
        """
        if not isinstance(loss, Tensor):
            raise TypeError(f"minimize: loss must be a Tensor, not {type(loss).__name__}")
        if runtime.current_trace() is not None:
            from oarlock.paddle.static import _backward, _program

            with _program.inside_program_of("minimize", loss):
                pairs = _backward.append_backward(
                    loss, parameters or self._parameter_list or None, no_grad_set
                )
                self.apply_gradients(pairs)
            return [], pairs
        left_out = {x if isinstance(x, str) else x.name for x in no_grad_set or ()}
        chosen = self._parameter_list if parameters is None else self._tensors(list(parameters))
        pairs = _with_gradients([x for x in chosen if not left_out or x.name not in left_out])
        self.apply_gradients(pairs)
        return [], pairs

    def apply_gradients(self, params_grads: Iterable[tuple[Tensor, Tensor | None]]) -> None:
        """`step` with these (parameter, gradient) pairs."""
        if runtime.current_trace() is not None:
            from oarlock.paddle.static._backward import add_step

            return add_step(self, list(params_grads))
        positions = {x: n for n, group in enumerate(self._groups) for x in group["params"]}
        work: list[tuple[_Group, _Pairs]] = [(group, []) for group in self._groups]
        for parameter, gradient in params_grads:
            if gradient is not None:
                work[positions.get(parameter, 0)][1].append((parameter, gradient))
        self._apply(work)

    def _apply(self, work: Sequence[tuple[_Group, _Pairs]]) -> None:
        with runtime.grad_mode(False):
            stepped = [(group, self._record(group, pairs)) for group, pairs in work]
        runtime.synchronize()  # a failure puts the old values back, so nothing is counted before this
        for group, states in stepped:
            self._count_step(group, states)

    def _record(self, group: _Group, pairs: _Pairs) -> list[State]:
        clip = group.get("grad_clip", self._grad_clip)
        rule, rate, states = self._rule(group), self.get_lr(), []
        for parameter, gradient in pairs if clip is None else clip(pairs):
            state = self._states.get(parameter)
            if state is None:
                state = self._states[parameter] = self._new_state(parameter, group)
            if runtime.several_devices:
                gradient = _gathered(parameter, state, gradient)
            dtype = dtypes.accumulator(parameter.dtype)
            penalty = getattr(parameter, "regularizer", None) or self.regularization
            l1 = l2 = None
            if penalty is not None:
                l1, l2 = self._coefficients(penalty, dtype)
            own_rate = Scalar(rate * self._rate_factor(parameter), dtype)
            target = parameter if state.master is None else state.master
            results = rule(parameter, state, (target, gradient, own_rate, l1, l2))
            for tensor, result in zip(state.tensors.values(), results[1:]):
                tensor._cell.write(result._cell.value)
            if target is not parameter:
                target._cell.write(results[0]._cell.value)
                results[0] = call(cast, target, dtype=parameter.dtype)
            if parameter._view is None:
                parameter._cell.write(results[0]._cell.value)
            else:
                views.write(parameter, results[0], "step")
            states.append(state)
        return states

    def _coefficients(self, penalty: Any, dtype: DType) -> tuple[Scalar | None, Scalar | None]:
        checked = self._regularizer(penalty)
        if checked is None or checked._coeff == 0:
            return None, None
        coefficient = Scalar(checked._coeff, dtype)
        return (coefficient, None) if isinstance(checked, L1Decay) else (None, coefficient)

    def _rate_factor(self, parameter: Tensor) -> float:
        attributes = getattr(parameter, "optimize_attr", None)
        return attributes.get("learning_rate", 1.0) if attributes else 1.0

    def _numbers(self, group: _Group, *keys: str) -> dict[str, float]:
        """Settings that are never negative: the group's, or else the attributes with a leading underscore."""
        found = {}
        for key in keys:
            given = group.get(key, getattr(self, f"_{key}"))
            value = given.item() if isinstance(given, Tensor) else given
            below = 1 if key.startswith("beta") else math.inf
            if not (isinstance(value, numbers.Real) and 0 <= float(value) < below):
                raise ValueError(f"{type(self).__name__}: {key} must be in [0, {below}), not {value}")
            found[key] = float(value)
        return found

    def _check_settings(self) -> None:
        for group in self._groups:
            self._rule(group)

    def _rule(self, group: _Group) -> _Rule:
        raise NotImplementedError(f"{type(self).__name__} must define step")

    def _count_step(self, group: _Group, states: list[State]) -> None:
        """Advances the states' `numbers`."""

    def _first_numbers(self, group: _Group, dtype: DType) -> dict[str, float]:
        return {}

    def _first_element(self, group: _Group) -> float:
        return 0.0

    def _state_dtype(self, parameter: Tensor) -> DType:
        return dtypes.accumulator(parameter.dtype)

    def _has_master(self, parameter: Tensor) -> bool:
        return self._multi_precision and parameter.dtype in dtypes.HALVES

    @placement.follows_inputs
    def _new_state(self, parameter: Tensor, group: _Group) -> State:
        # Nothing here joins the pending work, so the first step has the same graph as later ones.
        first, dtype = self._first_element(group), self._state_dtype(parameter)
        state = State({slot: full_like(parameter, first, dtype) for slot in self._tensor_slots})
        if self._place_state is not None:
            state.tensors = {slot: self._place_state(slot, parameter, x) for slot, x in state.tensors.items()}
        state.numbers = self._first_numbers(group, dtypes.accumulator(parameter.dtype))
        if self._has_master(parameter):
            with runtime.set_aside(), runtime.grad_mode(False):
                state.master = call(cast, parameter, dtype=dtypes.float32)
        return state

    def state_dict(self) -> dict[str, Any]:
        """The state, under Paddle's keys, which begin with each parameter's `name`."""
        saved: dict[str, Any] = {}
        masters: dict[str, Tensor] = {}
        for parameter, state in self._all_states().items():
            counts = {
                slot: live_number(state, slot, dtypes.accumulator(parameter.dtype)) for slot in state.numbers
            }
            for slot, tensor in (state.tensors | counts).items():
                tensor.name = key_of(parameter.name, state.master is not None, self._name, slot)
                if saved.setdefault(tensor.name, tensor) is not tensor:
                    raise ValueError(f"state_dict: two parameters are named {parameter.name}")
            if state.master is not None:
                state.master.name = f"{parameter.name}_fp32_master_0"
                masters[parameter.name] = state.master
        if masters:
            saved["master_weights"] = masters
        if isinstance(self._learning_rate, LRScheduler):
            saved["LR_Scheduler"] = self._learning_rate.state_dict()
        return saved

    def _all_states(self) -> dict[Tensor, State]:
        """With blank states for parameters yet to get a gradient: gaps would keep `attach` from pairing."""
        sharded = self._place_state is not None  # then a checkpoint is loaded into the state, in place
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
        slots = [*self._tensor_slots, *self._first_numbers({}, dtypes.float32)]
        saved = by_owner(entries, self._name, slots)
        for name, master in masters.items():
            saved.setdefault(name, {})["master"] = master
        shaped = (*self._tensor_slots, "master")[0]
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
        self._states = states

    def _restored(self, parameter: Tensor, name: str, saved: dict[str, Any]) -> State:
        def read(slot: str, dtype: DType, shape: tuple[int, ...]) -> Tensor:
            given = saved[slot]
            if not isinstance(given, Tensor):
                given = tensor_from_array(dtypes.from_bits(np.asarray(given)).astype(dtype.numpy))
            if given._shape != shape:
                raise ValueError(
                    f"set_state_dict: {slot} of {name} has shape {list(given.shape)}, not {list(shape)}"
                )
            return converted(given, dtype)

        def restore(slot: str, blank: Tensor) -> None:
            with runtime.set_aside(), runtime.grad_mode(False):
                views.write(blank, read(slot, blank.dtype, parameter._shape), "set_state_dict")

        state = self._new_state(parameter, {})
        for slot, blank in state.tensors.items():
            restore(slot, blank)
        state.numbers = {slot: read(slot, dtypes.float64, (1,)).item() for slot in state.numbers}
        if "master" in saved:
            if state.master is None:
                raise ValueError(
                    f"set_state_dict: {name} has a master weight, which takes a half-precision parameter"
                    " and multi_precision=True"
                )
            restore("master", state.master)
        return state


def _gathered(parameter: Tensor, state: State, gradient: Tensor) -> Tensor:
    """The gradient on the parameter's device, to which the state moves too."""
    device = placement.device_of(parameter)
    for tensor in (*state.tensors.values(), state.master):
        if tensor is not None:
            placement.settle(tensor, device)
    return placement.moved(gradient, device)


def _with_gradients(parameters: Iterable[Tensor]) -> _Pairs:
    return [(x, gradient) for x in parameters if x._tracked and (gradient := x.grad) is not None]
