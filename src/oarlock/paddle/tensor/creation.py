"""Making tensors."""

from __future__ import annotations

import builtins
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from oarlock.graph import Dim, DType, Size, TensorType, dtypes, sizes
from oarlock.ops import creation, elementwise, movement
from oarlock.paddle._core.arguments import (
    Ints,
    Name,
    ShapeLike,
    choice,
    integer,
    integers,
    shape_of,
    tensors_of,
)
from oarlock.paddle._core.call import Scalar, as_constant, call, converted, expanded, reshaped
from oarlock.paddle._core.dtypes import DTypeLike, as_dtype, dtype_or_default
from oarlock.paddle._core.host_arrays import shareable, tensor_of_array
from oarlock.paddle._core.promotion import common, dtype_of_kind, operand_in
from oarlock.paddle._core.publish import api, method, overwrite
from oarlock.paddle._place import at, device_at
from oarlock.paddle._tensor import BadTypeError, Tensor, tensor_from_array
from oarlock.runtime.tensor import data_sizes, host_constants, placement, sharing, state, views
from oarlock.runtime.tensor.base import wrap
from oarlock.runtime.tensor.dispatch import copy_of, value_of
from oarlock.runtime.tensor.tracing import Traced


def known_tensor(elements: Any, dtype: DType) -> Tensor:
    """A small tensor of integers or sizes that the host keeps track of."""
    return wrap(host_constants.HostConstant(elements, dtype))  # type: ignore[return-value]


def _leaves(data: Any) -> Iterator[Any]:
    """One item of each type at the bottom of nested lists."""
    if isinstance(data, list | tuple):
        for item in (
            data
            if any(isinstance(x, list | tuple) for x in data[:1])
            else {type(x): x for x in data}.values()
        ):
            yield from _leaves(item)
    else:
        yield data


def _stacked(data: Any, dtype: DType) -> Tensor:
    if not isinstance(data, list | tuple):
        return to_tensor(data, dtype)
    rows = [_stacked(item, dtype) for item in data]
    return call(movement.concat, *(reshaped(row, 1, *row._shape) for row in rows), axis=0)


def _from_python(data: Any, dtype: DType | None) -> Tensor:
    leaves = list(_leaves(data))
    if any(isinstance(leaf, Tensor | Dim) for leaf in leaves):
        if isinstance(data, Dim):
            return converted(known_tensor(data, dtypes.int64), dtype or dtypes.int64)
        found = [to_tensor(leaf).dtype for leaf in leaves]
        for other in found:
            found[0] = common(found[0], other)
        return _stacked(data, dtype or found[0])
    try:
        array = np.array(data)
    except ValueError:
        raise ValueError("to_tensor: the nested lists have different lengths") from None
    if dtype is None and array.dtype in (np.float64, np.complex128):
        dtype = dtype_of_kind("float" if array.dtype == np.float64 else "complex")
    return _from_array(array, dtype)


def _from_array(array: Any, dtype: DType | None) -> Tensor:
    if dtype is None or array.dtype == np.uint16 or array.dtype.kind not in "biufc":
        tensor = tensor_of_array("to_tensor", array)
        return converted(tensor, dtype or tensor.dtype)
    return tensor_from_array(creation.number_array(array, dtype))


@api(method=False)
def to_tensor(data: Any, dtype: DTypeLike = None, place: Any = None, stop_gradient: bool = True) -> Tensor:
    """A copy of a number, nested lists, an array or a tensor.

    Without `dtype`, Python floats get the default dtype and integers int64, and an array keeps its own:
    NumPy's float64 stays float64. `stop_gradient=False` asks for the tensor's gradient.

    >>> x = paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    >>> (x * x).sum().backward()
    >>> x.grad.tolist()
    [2.0, 4.0]
    """
    if place is not None:
        with at(place):
            result: Tensor = placement.moved(to_tensor(data, dtype), state.current_device())
        result._tracked = not stop_gradient
        return result
    wanted = None if dtype is None else as_dtype(dtype)
    if data.__class__ is np.ndarray and (own := dtypes.find(data.dtype)) and (wanted or own) is own:
        result = tensor_from_array(data)
    elif isinstance(data, Tensor):
        copy: Any = copy_of(data)
        result = converted(copy, wanted or data.dtype)
    elif hasattr(data, "__array__"):
        result = _from_array(np.asarray(data), wanted)
    else:
        result = _from_python(data, wanted)
    if not stop_gradient:
        result._tracked = True
    return result


@api(method=False)
def as_tensor(
    data: Any,
    dtype: DTypeLike = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """`to_tensor`, under PyTorch's name."""
    return to_tensor(data, dtype, device, not requires_grad)


@api(method=False)
def asarray(obj: Any, *, dtype: DTypeLike = None, device: Any = None, copy: bool | None = None) -> Tensor:
    """`to_tensor`, under NumPy's name. With `copy=False`, it shares the memory of `obj` or raises."""
    if copy is None or copy:
        return to_tensor(obj, dtype, device)
    wanted, home = None if dtype is None else as_dtype(dtype), None if device is None else device_at(device)
    if not isinstance(obj, Tensor):
        return sharing.adopt(shareable("asarray", obj, wanted, home))  # type: ignore[return-value]
    if wanted not in (None, obj.dtype) or home not in (None, placement.device_of(obj)):
        raise ValueError(f"asarray: a {obj._type} tensor needs a copy to change its dtype or its device")
    return views.detach(obj)  # type: ignore[return-value]


def new_shape(name: str, shape: ShapeLike) -> Ints:
    found = integers(name, "shape", shape)
    if any(sizes.surely_less(size, 0) for size in found):
        raise BadTypeError(f"{name}: shape {list(found)} has a negative size")
    return found


def _filled(name: str, shape: ShapeLike, value: Any, dtype: DType) -> Tensor:
    type = TensorType(dtype, found := new_shape(name, shape))
    fill = operand_in(name, float(value) if isinstance(value, str) else value, dtype)
    if isinstance(fill, Tensor):
        return call(movement.expand, reshaped(as_constant(fill)), shape=found)
    if host_constants.holds(type) and (isinstance(fill.number, Dim) or abs(fill.number) < 2**31):
        return known_tensor(np.full(found, fill.number, object), dtype)
    return expanded(fill, found)


@api(method=False)
def full(shape: ShapeLike, fill_value: Any, dtype: DTypeLike = None, name: Name = None) -> Tensor:
    """A tensor with one value throughout. Even an integer value gets the default dtype."""
    if dtype is None and isinstance(fill_value, bool | complex):
        dtype = dtype_of_kind(type(fill_value).__name__)
    return _filled("full", shape, fill_value, dtype_or_default(dtype))


def fill_constant(
    shape: ShapeLike, dtype: DTypeLike, value: Any, force_cpu: bool = False, out: Tensor | None = None,
    place: Any = None, name: Name = None,
) -> Tensor:  # fmt: skip
    """`full` with its older arguments. Only `paddle.tensor` has this name."""
    keywords: Any = {"out": out, "device": "cpu" if force_cpu else place}
    return full(shape, value, dtype, **keywords)


@api("empty", method=False, variadic=True)
def zeros(shape: ShapeLike, dtype: DTypeLike = None, name: Name = None) -> Tensor:
    """A tensor of zeros."""
    return _filled("zeros", shape, 0, dtype_or_default(dtype))


@api(method=False, variadic=True)
def ones(shape: ShapeLike, dtype: DTypeLike = None, name: Name = None) -> Tensor:
    """A tensor of ones."""
    return _filled("ones", shape, 1, dtype_or_default(dtype))


@api(method=False)
def full_like(x: Tensor, fill_value: Any, dtype: DTypeLike = None, name: Name = None) -> Tensor:
    """One value throughout, in the shape of `x` and by default its dtype."""
    return _filled("full_like", x._shape, fill_value, x.dtype if dtype is None else as_dtype(dtype))


@api("empty_like", method=False)
def zeros_like(x: Tensor, dtype: DTypeLike = None, name: Name = None) -> Tensor:
    """Zeros in the shape of `x`."""
    return full_like(x, 0, dtype)


@api(method=False)
def ones_like(x: Tensor, dtype: DTypeLike = None, name: Name = None) -> Tensor:
    """Ones in the shape of `x`."""
    return full_like(x, 1, dtype)


@method
def new_full(x: Tensor, shape: ShapeLike, fill_value: Any, *, dtype: DTypeLike = None) -> Tensor:
    """`full`, by default in this tensor's dtype."""
    return full(shape, fill_value, dtype or x.dtype)


@api("new_empty", function=False, variadic=True)
def new_zeros(x: Tensor, shape: ShapeLike, *, dtype: DTypeLike = None) -> Tensor:
    """`zeros`, by default in this tensor's dtype."""
    return full(shape, 0, dtype or x.dtype)


@api(function=False, variadic=True)
def new_ones(x: Tensor, shape: ShapeLike, *, dtype: DTypeLike = None) -> Tensor:
    """`ones`, by default in this tensor's dtype."""
    return full(shape, 1, dtype or x.dtype)


def _number(value: Any) -> Any:
    """In a trace, an integer may be a `Dim`, and a float stays a tensor."""
    if isinstance(value, Tensor):
        if value.dtype.differentiable and isinstance(value_of(value), Traced):
            return converted(reshaped(as_constant(value)), widest_float())
        return data_sizes.elements_of(value).item()
    return value.item() if isinstance(value, np.generic | np.ndarray) else value


def _whole(number: Any) -> Any:
    if isinstance(number, Tensor):
        return _number(converted(number, dtypes.int64))
    return int(number) if isinstance(number, float) and math.isfinite(number) else number


def _steps_between(start: Any, end: Any, step: Any, through: bool = False) -> Any:
    """How many numbers lie from `start` up to `end`, or `through` it."""
    numbers = start, end, step
    if any(isinstance(x, float) and not math.isfinite(x) for x in numbers):
        raise ValueError(f"arange: {start} to {end} by {step} is not finite")
    if any(isinstance(x, Tensor) or (isinstance(x, float) and not x.is_integer()) for x in numbers):
        if not any(isinstance(x, Tensor | Dim) for x in numbers):
            return max(
                math.floor((end - start) / step) + 1 if through else math.ceil((end - start) / step), 0
            )
        start, end, step = (x if isinstance(x, Tensor) else full([], x, widest_float()) for x in numbers)
        share = (end - start) / step
        # No XPU has `ceil`.
        count = converted(share.floor() + 1 if through else -(-share).floor(), dtypes.int64)
        return data_sizes.count_of(count.clip(0))
    start, end, step = map(_whole, numbers)
    return sizes.at_least((end - start) // step + 1 if through else -((start - end) // step), 0)


def widest_float() -> DType:
    """For working that the program never sees, which must not fail on a device without float64."""
    return dtypes.float64 if _has_float64(state.current_device()) else dtypes.float32


_has_float64 = functools.cache(lambda device: device.computes_in(dtypes.float64))


def positions(*shape: Size) -> Tensor:
    """Each element's int64 position in row-major order."""
    return call(creation.iota, shape=shape, dtype=dtypes.int64)


@api(method=False)
def arange(
    start: Any = 0, end: Any = None, step: Any = 1, dtype: DTypeLike = None, name: Name = None
) -> Tensor:
    """The numbers from `start` up to, but not including, `end`. An integer dtype truncates all three."""
    start, end, step = map(_number, (0, start, step) if end is None else (start, end, step))
    if dtype is not None and as_dtype(dtype).kind == "int":
        start, end, step = map(_whole, (start, end, step))
    if isinstance(step, int | float) and step == 0:
        raise ValueError("arange: step is 0")
    steps = positions(_steps_between(start, end, step))
    if any(isinstance(number, float | Tensor) for number in (start, end, step)):
        return converted(converted(steps, widest_float()) * step + start, dtype_or_default(dtype))
    if not (step.__class__ is start.__class__ is int and step == 1 and start == 0):
        steps = steps * step + start
    return converted(steps, as_dtype(dtype or dtypes.int64))


@api(method=False)
def range(
    start: Any = 0, end: Any = None, step: Any = 1, dtype: DTypeLike = None, *, name: Name = None
) -> Tensor:
    """The numbers from `start` through `end`. Even integers get the default dtype."""
    start, end, step = map(_number, (0, start, step) if end is None else (start, end, step))
    if isinstance(step, int | float) and step == 0:
        raise ValueError("range: step is 0")
    steps = converted(positions(_steps_between(start, end, step, through=True)), widest_float())
    return converted(steps * step + start, dtype_or_default(dtype))


@api(method=False)
def linspace(start: Any, stop: Any, num: Any, dtype: DTypeLike = None, name: Name = None) -> Tensor:
    """`num` evenly spaced numbers, with both ends."""
    (count,), start, stop = new_shape("linspace", [_whole(_number(num))]), _number(start), _number(stop)
    share = converted(positions(count), widest_float()) / sizes.at_least(count - 1, 1)
    values = call(
        elementwise.where, share < 0.5, share * (stop - start) + start, (share - 1) * (stop - start) + stop
    )
    return converted(values, dtype_or_default(dtype))


@api(method=False)
def logspace(
    start: Any, stop: Any, num: Any, base: Any = 10.0, dtype: DTypeLike = None, name: Name = None
) -> Tensor:
    """`base` to the powers that `linspace` gives."""
    return converted(_number(base) ** linspace(start, stop, num, widest_float()), dtype_or_default(dtype))


def _offsets(rows: int, columns: int) -> Tensor:
    """Which diagonal each cell of a matrix is on."""
    return positions(columns) - positions(rows, 1)


@api(method=False)
def eye(num_rows: Any, num_columns: Any = None, dtype: DTypeLike = None, name: Name = None) -> Tensor:
    """A matrix with ones on its diagonal."""
    rows, columns = new_shape("eye", [num_rows, num_rows if num_columns is None else num_columns])
    return converted(_offsets(rows, columns) == 0, dtype_or_default(dtype))


def _diagonals(name: str, x: Tensor) -> Tensor:
    if x.ndim < 2:
        raise ValueError(f"{name}: needs at least two axes, but x is {x._type}")
    return _offsets(*x._shape[-2:])


@api(in_place=True)
def tril(x: Tensor, diagonal: int = 0, name: Name = None) -> Tensor:
    """Zeroes each matrix above a diagonal: it keeps `x[..., i, j]` where `j <= i + diagonal`."""
    return call(elementwise.where, _diagonals("tril", x) <= diagonal, x, Scalar(0, x.dtype))


@api(in_place=True)
def triu(x: Tensor, diagonal: int = 0, name: Name = None) -> Tensor:
    """Zeroes each matrix below a diagonal: it keeps `x[..., i, j]` where `j >= i + diagonal`."""
    return call(elementwise.where, _diagonals("triu", x) >= diagonal, x, Scalar(0, x.dtype))


def on_diagonal(x: Tensor, offset: int, background: float) -> Tensor:
    """Square matrices with the last axis of `x` on one diagonal."""
    size, fill = x._shape[-1] + abs(offset), Scalar(background, x.dtype)
    sides = *[(0, 0)] * x.ndim, (max(offset, 0), max(-offset, 0))
    row = call(movement.pad, x.unsqueeze(-2), fill, paddings=sides)
    return call(elementwise.where, _offsets(size, size) == offset, row, fill)


@api()
def diag(x: Tensor, offset: int = 0, padding_value: float = 0, name: Name = None) -> Tensor:
    """A matrix with a vector on one diagonal, or that diagonal of a matrix."""
    shape, offset = shape_of("diag", x, 1, 2), integer("diag", "offset", offset)
    if isinstance(padding_value, list | tuple | str):
        raise TypeError(f"diag: padding_value must be a number, not {padding_value!r}")
    return clone(x.diagonal(offset)) if len(shape) == 2 else on_diagonal(x, offset, padding_value)


@api(method=False)
def meshgrid(*args: Any, indexing: str = "ij", name: Name = None) -> list[Tensor]:
    """For each vector, a grid that varies along that vector's axis. "xy" swaps the first two axes."""
    choice("meshgrid", "indexing", indexing, ("ij", "xy"))
    vectors = tensors_of(
        "meshgrid", args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args
    )
    lengths = [(*shape_of("meshgrid", x, 0, 1), 1)[0] for x in vectors]
    if len({x.dtype for x in vectors}) > 1:
        raise ValueError(f"meshgrid: dtypes differ: {', '.join(str(x._type) for x in vectors)}")
    axes = list(builtins.range(len(vectors)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    shape = tuple(lengths[axis] for axis in axes)
    return [
        call(movement.expand, reshaped(x, length, *[1] * (len(axes) - axis - 1)), shape=shape)
        for x, length, axis in zip(vectors, lengths, axes)
    ]


@api()
def clone(x: Tensor, name: Name = None) -> Tensor:
    """A copy that gradients flow back through."""
    if x._tracked and state.thread.grad_enabled:
        return call(movement.reshape, x, shape=x._shape)
    return copy_of(x)  # type: ignore[return-value]


@api(method=False)
def assign(x: Any, output: Tensor | None = None) -> Tensor:
    """A copy of a tensor, array, list or number, written into `output` if that is given.

    A number becomes a vector, and Python floats become float64.
    """
    x = [x] if np.isscalar(x) else x
    if isinstance(x, list | tuple) and not any(isinstance(leaf, Tensor | Dim) for leaf in _leaves(x)):
        x = np.array(x)
    copy = clone(x) if isinstance(x, Tensor) else to_tensor(x)
    return copy if output is None else overwrite(output, copy, "assign")
