"""The base class of all layers."""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
import textwrap
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from oarlock.paddle._core.dtypes import DTypeLike
from oarlock.paddle._core.saved import SavedByStateDict
from oarlock.paddle._core.sharded_weight import ShardedWeight, make_replicated_sharded_weight
from oarlock.paddle._place import at
from oarlock.paddle.nn._param_attr import make_parameter
from oarlock.paddle.nn.initializer import Initializer
from oarlock.paddle.nn.layer import _state
from oarlock.paddle.nn.layer._converting import Converting
from oarlock.paddle.nn.layer._whole import whole_tensors
from oarlock.paddle.tensor._storage import unset
from oarlock.paddle.utils import unique_name
from oarlock.runtime.tensor.state import (
    begin_model_call,
    current_program,
    current_trace,
    end_model_call,
    thread,
)

__all__ = ["Layer"]

_Hook = Callable[..., Any]
_WORD_START = re.compile(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])")


class _Calls(threading.local):
    inside_a_layer = False
    rewritten: Callable[[Any], Any] | None = None


_calls = _Calls()


@contextlib.contextmanager
def calling_through(rewritten: Callable[[Any], Any]) -> Iterator[None]:
    """In the block, this thread's layers call `rewritten(f)` in place of each `forward` or hook `f`."""
    outer, _calls.rewritten = _calls.rewritten, rewritten
    try:
        yield
    finally:
        _calls.rewritten = outer


def _to_call(function: _Hook) -> _Hook:
    return function if _calls.rewritten is None else _calls.rewritten(function)


def in_declarative_mode() -> bool:
    """Whether `jit.save` is tracing a model."""
    return current_trace() is not None and current_program() is None


@dataclass(frozen=True, eq=False)
class _HookKey:
    """One registration of a hook, and how to call it."""

    with_kwargs: bool = False
    always_call: bool = False


class HookRemoveHelper:
    """The handle of a registered hook."""

    def __init__(self, hooks: OrderedDict[_HookKey, Any], key: _HookKey) -> None:
        self._hooks, self._key = weakref.ref(hooks), key

    def remove(self) -> None:
        """Takes the hook off its layer."""
        if (hooks := self._hooks()) is not None:
            hooks.pop(self._key, None)

    def __reduce__(self) -> tuple[Any, ...]:
        return HookRemoveHelper, (self._hooks() or OrderedDict(), self._key)


class Layer(Converting, SavedByStateDict):
    """A part of a network. Parameters, layers and tensors that are assigned as attributes become members.

    A subclass calls `super().__init__()`, makes its members, and defines `forward`. Call the layer itself, so
    that its hooks run. Layers in a plain list or dict are not members: use `LayerList` or `LayerDict`. A new
    layer is in training mode until `eval()`.

    >>> class Residual(nn.Layer):
    ...     def __init__(self, width):
    ...         super().__init__()
    ...         self.linear = nn.Linear(width, width)
    ...
    ...     def forward(self, x):
    ...         return x + self.linear(x)
    >>> list(Residual(4).state_dict())
    ['linear.weight', 'linear.bias']
    """

    def __init__(self, name_scope: str | None = None, dtype: DTypeLike = "float32") -> None:
        super().__init__()
        self.training = True
        self._full_name = unique_name.generate(
            name_scope or _WORD_START.sub("_", type(self).__name__).lower()
        )
        self._dtype = dtype
        self._forward_pre_hooks: OrderedDict[_HookKey, _Hook] = OrderedDict()
        self._forward_post_hooks: OrderedDict[_HookKey, _Hook] = OrderedDict()
        self._state_dict_hooks: OrderedDict[_HookKey, _Hook] = OrderedDict()

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """What a call computes. Subclasses define it."""
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    def __call__(self, *inputs: Any, **kwargs: Any) -> Any:
        if self._forward_pre_hooks or self._forward_post_hooks:
            forward = self._hooked
        else:
            forward = self.forward if _calls.rewritten is None else _to_call(self.forward)
        if _calls.inside_a_layer:
            if self._sub_layers.data:  # little is fused across the start of a block
                thread.dispatch.pending.end_part()
            return forward(*inputs, **kwargs) if kwargs else forward(*inputs)
        if (
            self._sub_layers.data or self._parameters.data
        ):  # a bare activation may come many times in one round
            begin_model_call(self, self.training)
        _calls.inside_a_layer = True
        try:
            result = forward(*inputs, **kwargs)
        finally:
            _calls.inside_a_layer = False
        end_model_call(self.training)
        return result

    @functools.cached_property
    def _parameter_bytes(self) -> int:
        """When it was first asked for. It only guides the compiler."""
        return sum(int(x._type.nbytes) for x in Layer.parameters(self))

    def _hooked(self, /, *inputs: Any, **kwargs: Any) -> Any:
        result, remaining = None, list(self._forward_post_hooks.items())

        def run_post_hook(key: _HookKey, hook: _Hook) -> Any:
            hook = _to_call(hook)
            changed = hook(self, inputs, kwargs, result) if key.with_kwargs else hook(self, inputs, result)
            return result if changed is None else changed

        try:
            for key, hook in list(self._forward_pre_hooks.items()):
                if key.with_kwargs:
                    inputs, kwargs = _to_call(hook)(self, inputs, kwargs) or (inputs, kwargs)
                elif (changed := _to_call(hook)(self, inputs)) is not None:
                    inputs = changed if isinstance(changed, tuple) else (changed,)
            result = _to_call(self.forward)(*inputs, **kwargs)
            while remaining:
                result = run_post_hook(*remaining.pop(0))
        except Exception:
            for key, hook in remaining:
                if key.always_call:
                    run_post_hook(key, hook)
            raise
        return result

    def _add_hook(
        self, hooks: OrderedDict[_HookKey, _Hook], hook: _Hook, prepend: bool, key: _HookKey
    ) -> HookRemoveHelper:
        if not callable(hook):
            raise TypeError(f"a hook must be callable, not {type(hook).__name__}")
        hooks[key] = hook
        hooks.move_to_end(key, last=not prepend)
        return HookRemoveHelper(hooks, key)

    def register_forward_pre_hook(
        self, hook: _Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookRemoveHelper:
        """Calls `hook(layer, inputs)` before `forward`. What it returns replaces the inputs."""
        return self._add_hook(self._forward_pre_hooks, hook, prepend, _HookKey(with_kwargs))

    def register_forward_post_hook(
        self, hook: _Hook, *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> HookRemoveHelper:
        """Calls `hook(layer, inputs, result)` after `forward`. What it returns replaces the result."""
        return self._add_hook(self._forward_post_hooks, hook, prepend, _HookKey(with_kwargs, always_call))

    register_forward_hook = register_forward_post_hook

    def register_state_dict_hook(self, hook: _Hook) -> HookRemoveHelper:
        """Calls `hook(state)` at the end of `state_dict`. What it returns replaces the state."""
        return self._add_hook(self._state_dict_hooks, hook, False, _HookKey())

    @functools.cached_property
    def _helper(self) -> Any:
        """Projects' own layers ask it for the default dtype, and call legacy operators through it."""
        from oarlock.paddle.base.layer_helper import LayerHelper

        return LayerHelper(self._full_name, name=self._full_name)

    def full_name(self) -> str:
        """The generated name, such as `linear_0`."""
        return self._full_name

    def create_parameter(
        self,
        shape: Sequence[int],
        attr: Any = None,
        dtype: DTypeLike = None,
        is_bias: bool = False,
        default_initializer: Initializer | None = None,
        device: Any = None,
    ) -> Any:
        """A parameter named after this layer, or None if `attr` is False. Assign it to make it a member."""
        with at(device):
            return make_parameter(
                self._full_name, shape, None if attr == "" else attr, dtype, is_bias, default_initializer
            )

    def create_tensor(
        self, name: str | None = None, persistable: bool | None = None, dtype: DTypeLike = None
    ) -> Any:
        """A tensor named after this layer, which has no elements until something is assigned to it."""
        tensor = unset(dtype)
        tensor.name = f"{self._full_name}.{name or unique_name.generate('_generated_var')}"
        tensor.persistable = bool(persistable)
        return tensor

    create_variable = create_tensor

    def backward(self, *inputs: Any) -> Any:
        """Refuses, as in Paddle: a step with a gradient of its own is a `PyLayer`."""
        raise ValueError(
            f"{type(self).__name__}: a layer has no backward; call it on the loss, or use PyLayer"
        )

    def train(self, mode: bool = True) -> Self:
        """Puts this layer and all below it in training mode, or with False in evaluation mode."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: mode must be a bool, not {mode!r}")
        for layer in self.sublayers(include_self=True):
            layer.training = mode
        return self

    def eval(self) -> Self:
        """Puts this layer and all below it in evaluation mode."""
        return Layer.train(self, False)  # an override of `train` need not take a mode

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        """Clears the gradients of the trainable parameters."""
        for parameter in self.parameters():
            if parameter.trainable:
                parameter.clear_grad(set_to_zero)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the parameters' gradients, or else zeroes them."""
        for parameter in self.parameters():
            parameter.clear_grad(not set_to_none)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Unfreezes or freezes every parameter."""
        for parameter in self.parameters():
            parameter.stop_gradient = not requires_grad
        return self

    def state_dict(
        self,
        destination: Any = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
        *,
        prefix: str = "",
    ) -> Any:
        """The parameters and persistable buffers by dotted name. They are the layer's own, not copies."""
        prefix += structured_name_prefix
        state = OrderedDict() if destination is None else destination
        kept = (
            item for item in self._buffers.items() if item[0] not in self._non_persistable_buffer_names_set
        )
        for name, tensor in itertools.chain(self._parameters.items(), kept):
            if tensor is not None:
                state[prefix + name] = tensor if keep_vars else tensor.detach()
        for name, layer in self._sub_layers.items() if include_sublayers else ():
            if layer is not None:
                state.update(Layer.state_dict(layer, None, True, f"{prefix}{name}.", use_hook, keep_vars))
        for hook in self._state_dict_hooks.values() if use_hook else ():
            changed = hook(state)
            state = state if changed is None else changed
        return state

    def to_static_state_dict(
        self,
        destination: Any = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
    ) -> Any:
        """`state_dict`, and the buffers that it leaves out."""
        state = Layer.state_dict(
            self, destination, include_sublayers, structured_name_prefix, use_hook, keep_vars
        )
        for name, buffer in self.named_buffers(include_sublayers=include_sublayers):
            state.setdefault(structured_name_prefix + name, buffer if keep_vars else buffer.detach())
        return state

    def sharded_state_dict(self, structured_name_prefix: str = "") -> dict[str, ShardedWeight]:
        """`state_dict` for `save_state_dict`. A layer that splits its weights by hand overrides it."""
        prefix = structured_name_prefix
        own = self.state_dict(structured_name_prefix="", include_sublayers=False)
        found = {prefix + key: make_replicated_sharded_weight(prefix + key, x) for key, x in own.items()}
        for name, layer in self._sub_layers.items():
            if layer is not None:
                found |= layer.sharded_state_dict(structured_name_prefix=f"{prefix}{name}.")
        return found

    def _whole_state(
        self, aoa_config: Any = None, *, memory_growth_threshold: int | None = None
    ) -> Iterator[tuple[str, Any]]:
        """The state's whole tensors by key, after the statements of `aoa_config`.

        Each is made when its turn comes, so memory grows by one tensor, whatever the threshold. If ranks
        share the model as pieces or stages, all of them must call it and go through its tensors together.
        """
        is_stage = any(layer._is_stage for layer in self.sublayers(include_self=True))
        return whole_tensors(self.sharded_state_dict(), aoa_config, is_stage)

    _is_stage = False  # of a pipeline, whose other layers are on other ranks

    full: Any = _whole_state  # some losses have a setting of this name

    def set_state_dict(self, state_dict: Mapping[str, Any], use_structured_name: bool = True) -> Any:
        """Loads tensors or arrays. Returns the keys that were left unset and those that were not used.

        An absent or misshapen value is skipped with a warning; a wrong dtype is an error.
        """
        return tuple(
            _state.load(Layer.state_dict(self, use_hook=False), state_dict, use_structured_name, False)
        )

    set_dict = load_dict = set_state_dict

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> Any:
        """Like `set_state_dict`, but with `strict` any mismatch is an error."""
        if assign:
            raise NotImplementedError("load_state_dict: Oarlock does not have assign=True")
        return _state.load(Layer.state_dict(self, use_hook=False), state_dict, True, strict)

    def extra_repr(self) -> str:
        """The settings that `repr` shows."""
        return ""

    def __repr__(self) -> str:
        lines = self.extra_repr().splitlines()
        if len(lines) <= 1 and not self._sub_layers:
            return f"{type(self).__name__}({''.join(lines)})"
        lines += [f"({name}): {layer!r}" for name, layer in self._sub_layers.items()]
        return "\n".join([f"{type(self).__name__}(", *(textwrap.indent(line, "  ") for line in lines), ")"])

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class Configured(Layer):
    """A layer that normalises its settings once, as `_settings`, and again if a program changes one."""

    def __setattr__(self, name: str, value: Any) -> None:
        self.__dict__.pop("_settings", None)
        super().__setattr__(name, value)
