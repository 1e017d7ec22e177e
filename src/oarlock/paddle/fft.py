"""Discrete Fourier transforms.

`n` or `s` first crops the signal, or pads it with zeros. `norm` says which direction divides by the number of
points: "backward", "forward", or "ortho" for its root in both.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from oarlock.graph import dtypes, sizes
from oarlock.ops import fourier
from oarlock.ops.define import replaced
from oarlock.paddle._core.arguments import (
    Axes,
    Ints,
    Name,
    axes_of,
    axis_of,
    choice,
    integer,
    integers,
    shape_of,
)
from oarlock.paddle._core.call import call, converted
from oarlock.paddle._core.dtypes import DTypeLike, dtype_or_default
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._core.publish import named, public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._pieces import concat
from oarlock.paddle.tensor.creation import positions, zeros

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "hfft2", "hfftn", "ifft", "ifft2", "ifftn",
    "ifftshift", "ihfft", "ihfft2", "ihfftn", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq",
    "rfftn",
]  # fmt: skip


class _Kind(NamedTuple):
    inverse: bool
    real: str | None = None  # the "input" or the "output"; the other side is then half a spectrum


def _resized(x: Tensor, axis: int, length: Any) -> Any:
    own = x._shape[axis]
    if sizes.surely_equal(own, length):
        return x
    kept = sizes.minimum(own, length)
    x, lacking = x.narrow(axis, 0, kept), replaced(x._shape, axis, length - kept)
    return x if sizes.surely_equal(kept, length) else concat([x, zeros(lacking, x.dtype)], axis)


def _axes_and_lengths(name: str, kind: _Kind, x: Tensor, s: Any, axes: Axes) -> tuple[Ints, Ints]:
    rank, lengths = len(shape_of(name, x)), None if s is None else integers(name, "the length", s)
    every = range(-(rank if lengths is None else len(lengths)), 0)
    found = tuple(axis_of(name, x, n) for n in (every if axes is None else integers(name, "axes", axes)))
    if not found or len(set(found)) < len(found):
        raise ValueError(f"{name}: needs distinct axes, but got {list(found)} of {x._type}")
    if lengths is None:
        *others, last = (x._shape[axis] for axis in found)
        lengths = (*others, 2 * (last - 1) if kind.real == "output" else last)
    if len(lengths) != len(found) or not sizes.all_at_least(lengths, 1):
        raise ValueError(f"{name}: needs a positive length for each of axes {list(found)}: {list(lengths)}")
    return found, lengths


def _transformed(name: str, kind: _Kind, x: Tensor, s: Any, axes: Axes, norm: str) -> Any:
    choice(name, "norm", norm, ("backward", "forward", "ortho"))
    axes, lengths = _axes_and_lengths(name, kind, x, s, axes)
    *others, last = axes
    for axis, length in zip(axes, lengths):
        x = _resized(x, axis, length // 2 + 1 if kind.real == "output" and axis == last else length)
    dtype = dtypes.complex_of(x.dtype)

    def along(x: Tensor, some: Any) -> Tensor:
        return call(fourier.fft, x, axes=tuple(some), inverse=kind.inverse) if some else x

    # The real transforms go one way each, and the other way is the conjugate.
    if kind.real == "input":
        if x.is_complex():
            raise TypeError(f"{name}: needs real numbers, but x is {x._type}")
        half = call(fourier.rfft, converted(x, dtypes.real_of(dtype)), axis=last)
        x = along(half.conj() if kind.inverse else half, others)
    elif kind.real == "output":
        half, shape = along(converted(x, dtype), others), replaced(x._shape, last, lengths[-1])
        x = call(fourier.irfft, half if kind.inverse else half.conj(), axis=last, shape=shape)
    else:
        x = along(converted(x, dtype), axes)
    points = sizes.product(lengths)
    return x / points**0.5 if norm == "ortho" else x / points if kind.inverse == (norm == "backward") else x


def _family(stem: str, kind: _Kind, what: str) -> list[Callable[..., Tensor]]:
    """The transform along one axis, along two, and along any number."""

    def one(x: Tensor, n: Any = None, axis: int = -1, norm: str = "backward", name: Name = None) -> Any:
        return _transformed(stem, kind, x, n, integer(stem, "axis", axis), norm)

    def two(
        x: Tensor, s: Any = None, axes: Axes = (-2, -1), norm: str = "backward", name: Name = None
    ) -> Any:
        if any(given is not None and len(integers(f"{stem}2", "s", given)) != 2 for given in (s, axes)):
            raise ValueError(f"{stem}2: s and axes must be pairs, not {s} and {axes}")
        return _transformed(f"{stem}2", kind, x, s, axes, norm)

    def many(x: Tensor, s: Any = None, axes: Axes = None, norm: str = "backward", name: Name = None) -> Any:
        return _transformed(f"{stem}n", kind, x, s, axes, norm)

    family = (one, "", "one axis"), (two, "2", "two axes"), (many, "n", "several axes")
    return [public(named(f, stem + suffix, f"{what}, along {where}.")) for f, suffix, where in family]


fft, fft2, fftn = _family("fft", _Kind(False), "The Fourier transform")
ifft, ifft2, ifftn = _family("ifft", _Kind(True), "The inverse Fourier transform")
rfft, rfft2, rfftn = _family("rfft", _Kind(False, "input"), "Half the spectrum of a real signal")
irfft, irfft2, irfftn = _family("irfft", _Kind(True, "output"), "A real signal from half its spectrum")
hfft, hfft2, hfftn = _family("hfft", _Kind(False, "output"), "The real spectrum of half a Hermitian signal")
ihfft, ihfft2, ihfftn = _family("ihfft", _Kind(True, "input"), "Half the signal that has a real spectrum")


def _frequencies(name: str, cycles: Tensor, n: int, d: float, dtype: DTypeLike) -> Tensor:
    if d == 0 or not sizes.maybe_at_most(1, n):
        raise ValueError(f"{name}: n must be positive and d not 0, but they are {n} and {d}")
    return converted(cycles, dtype_or_default(dtype)) / n / d


@public
def fftfreq(n: int, d: float = 1.0, dtype: DTypeLike = None, name: Name = None) -> Tensor:
    """The frequency of each result of `fft`, for `n` samples that are `d` apart."""
    n = integer("fftfreq", "n", n)
    return _frequencies("fftfreq", (positions(n) + n // 2) % n - n // 2, n, d, dtype)


@public
def rfftfreq(n: int, d: float = 1.0, dtype: DTypeLike = None, name: Name = None) -> Tensor:
    """The frequency of each result of `rfft`, for `n` samples that are `d` apart."""
    n = integer("rfftfreq", "n", n)
    return _frequencies("rfftfreq", positions(n // 2 + 1), n, d, dtype)


def _shifted(name: str, x: Tensor, axes: Axes, direction: int) -> Any:
    found = axes_of(name, x, axes)
    return x.roll([direction * (x._shape[axis] // 2) for axis in found], found) if found else x.clone()


@public
def fftshift(x: Tensor, axes: Axes = None, name: Name = None) -> Any:
    """Moves frequency 0 to the middle of the axes, by default all of them."""
    return _shifted("fftshift", x, axes, 1)


@public
def ifftshift(x: Tensor, axes: Axes = None, name: Name = None) -> Any:
    """Undoes `fftshift`."""
    return _shifted("ifftshift", x, axes, -1)


__getattr__ = attribute_reader(__name__)
