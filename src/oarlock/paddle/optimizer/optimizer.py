"""What all optimizers share: groups, rates, penalties, clipping and state."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from oarlock.graph import DType, dtypes
from oarlock.ops.elementwise import cast
from oarlock.paddle._core.call import Scalar, call
from oarlock.paddle._core.saved import SavedByStateDict
from oarlock.paddle._tensor import Tensor, tensor_from_array
from oarlock.paddle.optimizer._state import State
from oarlock.paddle.optimizer._state_keeper import StateKeeper
from oarlock.paddle.optimizer._types import Clip, Decay, Group, Pairs, Parameters, Program, Rule
from oarlock.paddle.optimizer.lr import LRScheduler
from oarlock.paddle.regularizer import L1Decay, L2Decay
from oarlock.runtime.lazy import late_errors
from oarlock.runtime.lazy.values import shared_scalar
from oarlock.runtime.tensor import placement, state as runtime, views
from oarlock.runtime.tensor.base import ParameterSharding

_T = TypeVar("_T")

_hooks_of = operator.attrgetter(
    "_append_optimize_op", "_create_accumulators", "_create_param_lr", "_finish_update"
)


class Optimizer(StateKeeper, SavedByStateDict):
    """The base of the optimizers. Call `loss.backward()`, `step()` and `clear_grad()` for each batch.

    - `learning_rate` is a number or an `LRScheduler`, whose own `step()` the program calls.
    - `parameters` holds tensors, or groups: dicts with `params` and any settings that differ. A group's
      `learning_rate` multiplies the optimizer's, and each group's gradients are clipped on their own.
    - `weight_decay` is `L1Decay`, `L2Decay`, or a number, which means `L2Decay`. A parameter's own
      `regularizer` takes its place.
    - `grad_clip`, such as `nn.ClipGradByGlobalNorm`, acts before the decay is added.
    - `multi_precision`, where there is one, updates float32 copies of half-precision parameters.

    >>> p = paddle.to_tensor([1.0], stop_gradient=False)
    >>> optimizer = paddle.optimizer.SGD(0.25, parameters=[p])
    >>> (p * p).sum().backward()
    >>> optimizer.step()
    >>> optimizer.clear_grad()
    >>> p.tolist()
    [0.5]

    Oarlock's own optimizers define `_rule`. A program's subclass may do as in Paddle: define `step`, or else
    `_create_accumulators`, `_append_optimize_op` and `_finish_update`, whose `block` is always None.
    """

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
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
        self._states, self._already_create_accumulator = {}, set()
        given: list[Any] = [] if parameters is None else list(parameters)
        if given and isinstance(given[0], dict):
            self._groups = self._param_groups = [self._read_group(group) for group in given]
            self._parameter_list = self._members(self._groups)
        else:  # one list, since programs add parameters to it
            self._parameter_list = self._param_groups = self._tensors(given)
            self._groups = [{"params": given}]

    def _members(self, groups: list[Group]) -> list[Tensor]:
        found = [x for group in groups for x in group["params"]]
        if sum(len(set(group["params"])) for group in groups) != len(set(found)):
            raise ValueError(f"{type(self).__name__}: a parameter is in more than one group")
        return found

    def _add_param_group(self, param_group: Group) -> None:
        groups = [*self._groups, self._read_group(param_group)]
        self._parameter_list = self._members(groups)
        self._groups = self._param_groups = groups

    def _tensors(self, given: list[Any]) -> list[Tensor]:
        for x in given:
            if not isinstance(x, Tensor):
                raise TypeError(
                    f"{type(self).__name__}: a parameter must be a Tensor, not {type(x).__name__}"
                )
            x._has_optimizer = True
        return given

    def _read_group(self, group: Group) -> Group:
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

    def _penalty_of(self, group: Group) -> L1Decay | L2Decay | None:
        return self._regularizer(group.get("weight_decay")) or self.regularization

    def _regularizer(self, decay: Any) -> L1Decay | L2Decay | None:
        if decay is None or isinstance(decay, L1Decay | L2Decay):
            return decay
        if not isinstance(decay, numbers.Real | Tensor):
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

    def backward(
        self,
        loss: Tensor,
        startup_program: Any = None,
        parameters: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
        callbacks: None = None,
    ) -> Pairs:
        """Each parameter with the gradient that `loss.backward()` left it.

        In static mode, it adds the gradients to the loss's program.
        """
        if not isinstance(loss, Tensor):
            raise TypeError(f"minimize: loss must be a Tensor, not {type(loss).__name__}")
        if callbacks:
            raise NotImplementedError("backward: callbacks are not supported; use Tensor.register_hook")
        if runtime.current_trace() is not None:
            with _main_program()._switched_to_owner_of("append_backward", loss) as program:
                return program._add_backward(loss, parameters or self._parameter_list or None, no_grad_set)
        left_out = {x if isinstance(x, str) else x.name for x in no_grad_set or ()}
        chosen = self._parameter_list if parameters is None else self._tensors(list(parameters))
        return _with_gradients([x for x in chosen if not left_out or x.name not in left_out])

    def minimize(
        self,
        loss: Tensor,
        startup_program: Any = None,
        parameters: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
    ) -> tuple[list[Any], Pairs]:
        """`step`, for all parameters or for those given. Call `loss.backward()` first.

        In static mode, it adds the gradients and the step to the loss's program.
        """
        pairs = self.backward(loss, startup_program, parameters, no_grad_set)
        self._apply_optimize(loss, startup_program, pairs)
        return [], pairs

    def _apply_optimize(
        self, loss: Tensor | None, startup_program: Any, params_grads: Any, param_group_idx: int = 0
    ) -> None:
        pairs = params_grads["params"] if isinstance(params_grads, dict) else params_grads
        if loss is None or runtime.current_trace() is None:
            return self.apply_gradients(pairs)
        with _main_program()._switched_to_owner_of("minimize", loss):
            self.apply_gradients(pairs)

    def apply_gradients(self, params_grads: Iterable[tuple[Tensor, Tensor | None]]) -> None:
        """`step` with these (parameter, gradient) pairs."""
        if runtime.current_trace() is not None:
            return _main_program()._add_step(self, list(params_grads))
        positions = {x: n for n, group in enumerate(self._groups) for x in group["params"]}
        work: list[tuple[Group, Pairs]] = [(group, []) for group in self._groups]
        for parameter, gradient in params_grads:
            if gradient is not None:
                work[positions.get(parameter, 0)][1].append((parameter, gradient))
        self._apply(work)

    def _apply(self, work: Sequence[tuple[Group, Pairs]]) -> None:
        with runtime.grad_mode(False):
            stepped = [(group, self._record(group, pairs)) for group, pairs in work]
        updated = [parameter._cell.value for _, pairs in work for parameter, _ in pairs]
        with late_errors.postponed():
            runtime.launch()
        # A failure puts the old values back. One that did not reach the weights leaves the step as it is.
        if not late_errors.waiting or all(value.buffer is not None for value in updated):
            for group, states in stepped:
                self._count_step(group, states)
        late_errors.raise_due()

    def _clipped(self, group: Group, pairs: Pairs) -> Pairs:
        clip = group.get("grad_clip", self._grad_clip)
        return pairs if clip is None else clip(pairs)

    def _record(self, group: Group, pairs: Pairs) -> list[State]:
        pairs = self._clipped(group, [(x, _as_stepped(x, by)) for x, by in pairs])
        if _hooks_of(type(self)) != _hooks_of(Optimizer):
            self._call_hooks(group, pairs)
            return []
        rule, rate, decay = self._rule(group), self.get_lr(), self.regularization

        def update(some: Pairs) -> list[State]:
            return [
                self._update(group, rule, x, by, rate * self._rate_factor(x), _penalty(x, decay))
                for x, by in some
            ]

        return self._in_turns(pairs, update)

    def _in_turns(self, pairs: Pairs, update: Callable[[Pairs], list[_T]]) -> list[_T]:
        """Sharded parameters are updated a bucket at a time, each while this rank holds only its portions."""
        plain, sharded = [], dict[ParameterSharding, dict[Any, Pairs]]()
        for pair in pairs:
            if (x := pair[0])._sharding is None:
                plain.append(pair)
            else:
                sharded.setdefault(x._sharding, {}).setdefault(x, []).append(pair)
        results = update(plain)
        for sharding, members in sharded.items():
            for bucket in sharding.buckets([*members]):
                for x in bucket:
                    if x in self._states:  # which may be older than the sharding
                        self._shard_state(x, self._states[x])
                with sharding.stepping(bucket):
                    results += update([pair for x in bucket for pair in members[x]])
        return results

    def _update(
        self, group: Group, rule: Rule, parameter: Tensor, gradient: Tensor, rate: float, penalty: Any
    ) -> State:
        state = self._state_of(parameter, group)
        if runtime.several_devices:
            gradient = _gathered(parameter, state, gradient)
        dtype = dtypes.accumulator(parameter._cell.value.type.dtype)
        l1, l2 = (None, None) if penalty is None else self._coefficients(penalty, dtype)
        target = parameter if state.master is None else state.master
        results = rule(parameter, state, (target, gradient, shared_scalar(float(rate), dtype), l1, l2))
        for tensor, result in zip(state.tensors.values(), results[1:]):
            tensor._cell.write(result._cell.value)
        if target is not parameter:
            target._cell.write(results[0]._cell.value)
            results[0] = call(cast, target, dtype=parameter.dtype)
        if parameter._view is None:
            parameter._cell.write(results[0]._cell.value)
        else:
            views.write(parameter, results[0], "step")
        return state

    def _call_hooks(self, group: Group, pairs: Pairs) -> None:
        def update(some: Pairs) -> Pairs:
            for pair in (penalized := self.append_regularization_ops(some, self.regularization)):
                self._append_optimize_op(None, self._as_given(group, pair))
            return list(penalized)

        self._create_accumulators(None, self._as_given(group, [x for x, _ in pairs]))
        self._finish_update(None, self._as_given(group, self._in_turns(pairs, update)))

    def _append_optimize_op(self, block: None, param_and_grad: Any) -> None:
        """Updates one parameter, from a gradient that is already clipped and penalized."""
        group = param_and_grad if isinstance(param_and_grad, dict) else {"params": param_and_grad}
        pair = parameter, gradient = group["params"]
        rate = float(self._create_param_lr(pair))
        self._count_step(group, [self._update(group, self._rule(group), parameter, gradient, rate, None)])

    def _finish_update(self, block: None, parameters_and_grads: Any) -> None:
        """Called after a group's parameters have been updated."""

    def _update_param_group(self, parameters: Group) -> Any:
        return parameters["params"]

    def _global_learning_rate(self) -> Tensor:
        rate = tensor_from_array(np.array(self.get_lr(), np.float32))
        vars(rate)["_latest"] = self._global_learning_rate  # what a program that fetches it gets
        return rate

    def _create_param_lr(self, param_and_grad: Sequence[Tensor]) -> Tensor:
        parameter = param_and_grad[0]
        rate = self.get_lr() * self._rate_factor(parameter)
        return tensor_from_array(np.array(rate, dtypes.accumulator(parameter.dtype).numpy))

    def append_regularization_ops(self, parameters_and_grads: Pairs, regularization: Decay = None) -> Pairs:
        """The pairs, with the gradient of each parameter's own penalty added, or else that of this one."""

        def penalized(parameter: Tensor, gradient: Tensor) -> Tensor:
            penalty = self._regularizer(_penalty(parameter, regularization))
            return gradient if penalty is None else penalty(parameter, gradient)

        return [(x, penalized(x, gradient)) for x, gradient in parameters_and_grads]

    def _coefficients(self, penalty: Any, dtype: DType) -> tuple[Scalar | None, Scalar | None]:
        checked = self._regularizer(penalty)
        if checked is None or checked._coeff == 0:
            return None, None
        coefficient = shared_scalar(float(checked._coeff), dtype)
        return (coefficient, None) if isinstance(checked, L1Decay) else (None, coefficient)

    def _rate_factor(self, parameter: Tensor) -> float:
        attributes = getattr(parameter, "optimize_attr", None)
        return attributes.get("learning_rate", 1.0) if attributes else 1.0

    def _numbers(self, group: Group, *keys: str) -> dict[str, float]:
        """Settings that are never negative: the group's, or else the attributes with a leading underscore."""
        found = {}
        for key in keys:
            given = group.get(key, getattr(self, f"_{key}"))
            value = given.item() if isinstance(given, Tensor) else given
            below = 1 if key.startswith("beta") else math.inf
            if not (isinstance(value, (float, numbers.Real)) and 0 <= float(value) < below):
                raise ValueError(f"{type(self).__name__}: {key} must be in [0, {below}), not {value}")
            found[key] = float(value)
        return found

    def _check_settings(self) -> None:
        for group in self._groups:
            self._rule(group)

    def _rule(self, group: Group) -> Rule:
        raise NotImplementedError(f"{type(self).__name__} must define step or _append_optimize_op")

    def _count_step(self, group: Group, states: list[State]) -> None:
        """Advances the states' `numbers`."""


def _penalty(parameter: Tensor, default: Decay) -> Decay:
    return getattr(parameter, "regularizer", None) or default


def _as_stepped(parameter: Tensor, gradient: Tensor) -> Any:
    return gradient if parameter._sharding is None else parameter._sharding.for_step(parameter, gradient)


def _gathered(parameter: Tensor, state: State, gradient: Tensor) -> Tensor:
    """The gradient on the parameter's device, to which the state moves too."""
    device = placement.device_of(parameter)
    for tensor in (*state.tensors.values(), state.master):
        if tensor is not None:
            placement.settle(tensor, device)
    return placement.moved(gradient, device)


def _with_gradients(parameters: Iterable[Tensor]) -> Pairs:
    return [(x, gradient) for x in parameters if x._tracked and (gradient := x.grad) is not None]


def _main_program() -> Program:
    if (trace := runtime.current_program()) is None:
        raise NotImplementedError("an optimizer cannot step inside a model that is being saved")
    return trace.owner  # type: ignore[return-value]
