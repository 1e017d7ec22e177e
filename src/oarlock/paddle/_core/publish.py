"""Makes functions public: as names in `paddle`, as methods, and in their in-place forms."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from oarlock.graph import Dim, sizes
from oarlock.paddle._core.aliasing import call_public, leaves_operand
from oarlock.paddle._core.call import reshaped, written
from oarlock.paddle._place import at
from oarlock.paddle._tensor import BadTypeError, BadValueError, Tensor
from oarlock.runtime.tensor import placement, state, views

F = TypeVar("F", bound=Callable[..., Any])

FUNCTIONS: dict[str, Callable[..., Any]] = {}

# Paddle also takes PyTorch's keywords. Each stands for the first of these that the function has.
_SPELLINGS = {
    "target": ("label",), "input": ("x", "arr", "values"),
    "tensor": ("x",), "tensors": ("x", "inputs"), "x": ("input",), "other": ("y",),
    "mat2": ("y",), "exponent": ("y",), "dim": ("axis", "axes"), "dims": ("axis", "perm", "repeat_times"),
    "axis": ("dim",), "size": ("shape", "shape_or_dtype"), "keepdims": ("keepdim",), "device": ("place",),
    "start_dim": ("start_axis",), "end_dim": ("stop_axis",), "index": ("indices",), "ord": ("p",),
    "n": ("num_rows",), "m": ("num_columns",), "steps": ("num",), "end": ("stop",),
    "eps": ("epsilon",), "return_indices": ("return_mask",), "x1": ("x",), "x2": ("y",),
    "A": ("x",), "B": ("y",),
    "output_size": ("output_sizes",), "kernel_size": ("kernel_sizes",), "stride": ("strides",),
    "padding": ("paddings",), "dilation": ("dilations",),
    "src": ("values", "updates"), "value": ("src", "source"), "source": ("value",), "sizes": ("shape",),
    "dtype": ("shape_or_dtype",), "dim1": ("axis1",), "dim2": ("axis2",), "dimension": ("axis",),
    "boundaries": ("sorted_sequence",), "elements": ("x",), "test_elements": ("test_x",),
    **dict.fromkeys(["indices", "sections", "indices_or_sections"], ("num_or_indices",)),
    "from": ("min", "from_"), "to": ("max",), "lambd": ("lam",),
    "recurse": ("include_sublayers",), "module": ("sublayer",), "sequential": ("sublayers",),
}  # fmt: skip

# Paddle's programs write with the first of these, and do not have the others.
_WRITE_IN_PROGRAMS = {"index_put_", "fill_diagonal_", "fill_diagonal_tensor_"}
_REFUSALS: dict[type, type[Exception]] = {TypeError: BadTypeError, ValueError: BadValueError}


def named(function: F, name: str, doc: str) -> F:
    """For a function that another makes."""
    function.__name__, function.__qualname__, function.__doc__ = name, name, doc
    return function


def overwrite(target: Tensor, value: Tensor, name: str) -> Tensor:
    """Writes into an output argument, which takes on another shape or dtype if it must."""
    if target._type is value._type:
        return written(target, value, name)
    if (trace := state.current_trace()) and trace.parent and target._view is None:
        views.write(target, value, name)  # so that the branch or the loop carries it out
    else:
        views.become(target, value)
    return target


def _respelled(function: Callable[..., Any], names: tuple[str, ...], args: Any, given: dict[str, Any]) -> Any:
    """Calls with the keywords that Paddle accepts beyond the function's own."""
    title = function.__name__
    keywords = {}
    for key, value in given.items():
        own = next((name for name in (key, *_SPELLINGS.get(key, ())) if name in names), key)
        if own in keywords:
            raise TypeError(f"{title}: {own} is given under two names")
        keywords[own] = value
    out, tracked, device, _ = (
        None if key in names else keywords.pop(key, None)
        for key in ("out", "requires_grad", "device", "pin_memory")
    )
    if device is None:
        result = function(*args, **keywords)
    else:
        with at(device):
            result = placement.moved(function(*args, **keywords), state.current_device())
    if tracked:
        result.stop_gradient = False
    if out is None:
        return result
    for target, value in zip(out, result) if isinstance(result, tuple) else [(out, result)]:
        if not isinstance(target, Tensor):
            raise TypeError(f"{title}: out must be a Tensor, not {type(target).__name__}")
        overwrite(target, value, title)
    return out


def _is_integer(value: Any) -> bool:
    return isinstance(value, (int, Dim, np.integer, Tensor))


def _lenient(function: F, variadic: bool) -> F:
    """The function, taking PyTorch's keywords and working on its arguments' device."""
    code = function.__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    accepted = frozenset(names)
    first = int(variadic and names[0] in ("x", "input"))  # of a list that may be written out as integers

    def respelled(*args: Any, **keywords: Any) -> Any:
        return _respelled(function, names, args, keywords)

    @functools.wraps(function)
    def wrapped(*args: Any, **keywords: Any) -> Any:
        if variadic and len(args) > first + 1 and _is_integer(args[first]) and _is_integer(args[first + 1]):
            args = (*args[:first], args[first:])
        try:
            form = function if not keywords or accepted.issuperset(keywords) else respelled
            if state.several_devices or state.static_mode:
                return call_public(form, args, keywords)
            return form(*args, **keywords) if keywords else form(*args)
        except (AttributeError, KeyError):
            # Looking only now keeps good calls cheap.
            for name, value in (*zip(names, args), *keywords.items()):
                if function.__annotations__.get(name) == "Tensor" and not isinstance(value, Tensor):
                    problem = f"{name} must be a Tensor, not {type(value).__name__}"
                    raise BadTypeError(f"{function.__name__}: {problem}") from None
            raise
        except (TypeError, ValueError) as error:
            if type(error) not in _REFUSALS:
                raise
            refusal = _REFUSALS[type(error)](*error.args)
            vars(refusal).update(vars(error))  # its notes, above all
            raise refusal.with_traceback(error.__traceback__) from error.__cause__

    return wrapped  # type: ignore[return-value]


def _either(own: F, dim_first: Callable[..., Any]) -> F:
    @functools.wraps(own)
    def either(*args: Any, **keywords: Any) -> Any:
        reordered = isinstance(args[1], int | np.integer) if len(args) > 1 else "dim" in keywords
        return (dim_first if reordered else own)(*args, **keywords)

    return either  # type: ignore[return-value]


def _in_place(function: Callable[..., Tensor], name: str, retypes: bool) -> Callable[..., Tensor]:
    @functools.wraps(function)
    def in_place(x: Tensor, *args: Any, **keywords: Any) -> Tensor:
        if state.thread.dispatch.autocast is not None:  # the result must keep the dtype of `x`
            with state.autocast(None):
                return in_place(x, *args, **keywords)
        if state.static_mode and name not in _WRITE_IN_PROGRAMS and leaves_operand(name):
            return function(x, *args, **keywords)
        if not retypes:
            return written(x, function(x, *args, **keywords), name)
        if state.thread.grad_enabled:
            views.refuse_leaf(x, name)
        result = function(views.alias(x), *args, **keywords)
        if result._view is None and result._type is x._type:
            return written(x, result, name)
        flattened = result.dtype is x.dtype and sizes.surely_equal(result._type.size, x._type.size)
        if result._view is None and flattened and views.is_contiguous(x):
            former: Any = views.alias(x)
            result = written(former, reshaped(result, *x._shape), name).reshape(result._shape)
        views.become(x, result)
        return x

    return named(in_place, name, f"`{name[:-1]}`, in place.")


def api(
    *aliases: str,
    method: bool = True,
    function: bool = True,
    in_place: bool = False,
    retypes: bool = False,
    variadic: bool = False,
    dim_first: Callable[..., Any] | None = None,
) -> Callable[[F], F]:
    """Publishes a function under its own name and the `aliases`.

    `in_place` adds `name_`, which overwrites the first argument. `retypes` adds one that may change its shape
    or dtype; a new dtype leaves the old memory alone. With `variadic`, `f(2, 3)` means `f([2, 3])`.
    `dim_first` takes the calls that are in PyTorch's order, `f(x, dim, ...)`.
    """

    def publish(defined: F) -> F:
        wrapped = _lenient(defined, variadic)
        if dim_first is not None:
            wrapped = _either(wrapped, _lenient(dim_first, variadic))
        for name in (defined.__name__, *aliases):
            forms: dict[str, Callable[..., Any]] = {name: wrapped}
            if in_place or retypes:
                forms[f"{name}_"] = _in_place(wrapped, f"{name}_", retypes)
            for title, form in forms.items():
                if function:
                    FUNCTIONS[title] = form
                if method:
                    setattr(Tensor, title, form)
        return wrapped

    return publish


method = api(function=False)  # for one that is not a name in `paddle` itself
public = api(function=False, method=False)  # for one that is not a method either


def as_defined(function: F) -> F:
    """Publishes a function and a method with no wrapper, so that it sees which mode it is called in."""
    FUNCTIONS[function.__name__] = function
    setattr(Tensor, function.__name__, function)
    return function


def attribute(getter: Callable[[Tensor], object]) -> None:
    """Makes it a property of every tensor."""
    setattr(Tensor, getter.__name__, property(getter))
