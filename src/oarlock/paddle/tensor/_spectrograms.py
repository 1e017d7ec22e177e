"""Cutting a signal into frames, transforming each, and back."""

from __future__ import annotations

from typing import Any

from oarlock.graph import dtypes, sizes
from oarlock.ops import indexing
from oarlock.paddle._core.arguments import Name, choice, integer, shape_of
from oarlock.paddle._core.call import call, reshaped
from oarlock.paddle._core.checks import unless
from oarlock.paddle._core.publish import method, public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._pieces import concat
from oarlock.paddle.tensor.creation import ones, positions, zeros

_LEAST_OVERLAP = 1e-11


def _covered(name: str, count: Any, length: Any, hop_length: int, axis: int) -> Tensor:
    """Where in the signal each cell of the frames is. For axis 0 a frame is a row, and for -1 a column."""
    choice(name, "axis", axis, (0, -1))
    if integer(name, "hop_length", hop_length) < 1:
        raise ValueError(f"{name}: hop_length must be positive, not {hop_length}")
    if axis == 0:
        return positions(count, 1) * hop_length + positions(length)
    return positions(count) * hop_length + positions(length, 1)


def _framed(name: str, x: Tensor, length: int, hop_length: int, axis: int) -> Tensor:
    if not shape_of(name, x) or length < 1 or not sizes.maybe_at_most(length, x._shape[axis and -1]):
        raise ValueError(f"{name}: a frame of length {length} does not fit in {x._type}")
    count = (x._shape[axis and -1] - length) // max(hop_length, 1) + 1
    return call(indexing.take_rows, x, _covered(name, count, length, hop_length, axis), axis=axis % x.ndim)


@public
def frame(x: Tensor, frame_length: int, hop_length: int, axis: int = -1, name: Name = None) -> Tensor:
    """Slices that start `hop_length` apart: `[..., frame_length, count]`, or `[count, frame_length, ...]`."""
    return _framed("frame", x, frame_length, hop_length, axis)


@public
def overlap_add(x: Tensor, hop_length: int, axis: int = -1, name: Name = None) -> Tensor:
    """Adds frames back into the places that `frame` took them from."""
    if len(shape := shape_of("overlap_add", x)) < 2:
        raise ValueError(f"overlap_add: needs at least two axes, but x is {x._type}")
    count, length = shape[:2] if axis == 0 else shape[:-3:-1]
    before, after = ((), shape[2:]) if axis == 0 else (shape[:-2], ())
    cells = reshaped(_covered("overlap_add", count, length, hop_length, axis), count * length)
    blank = zeros([*before, (count - 1) * hop_length + length, *after], x.dtype)
    values = reshaped(x, *before, count * length, *after)
    return call(indexing.index_put, blank, values, cells, axis=len(before), accumulate=True)


def _window_column(name: str, x: Tensor, n_fft: int, win_length: int | None, window: Tensor | None) -> Any:
    """The window, in the middle of a column of `n_fft`."""
    length = n_fft if win_length is None else win_length
    if not 0 < length <= n_fft:
        raise ValueError(f"{name}: win_length must be from 1 to n_fft, which is {n_fft}, not {length}")
    window = ones([length], dtypes.real_of(x.dtype)) if window is None else window
    if not sizes.shapes_agree(shape_of(name, window), [length]):
        raise ValueError(f"{name}: the window must have shape [{length}], but it is {window._type}")
    before, after = (zeros([(n_fft - length + odd) // 2], window.dtype) for odd in (0, 1))
    return (window if length == n_fft else concat([before, window, after])).unsqueeze(-1)


@method
def stft(
    x: Tensor, n_fft: int, hop_length: int | None = None, win_length: int | None = None,
    window: Tensor | None = None, center: bool = True, pad_mode: str = "reflect", normalized: bool = False,
    onesided: bool | None = None, name: Name = None,
) -> Any:  # fmt: skip
    """The spectrum of each windowed frame, as `[..., frequencies, frames]`.

    `center` first pads both ends by half a frame. `onesided`, the default for real numbers, leaves out the
    negative frequencies.
    """
    from oarlock.paddle import fft
    from oarlock.paddle.nn import functional

    *batch, length = shape_of("stft", x, 1, 2)
    column = _window_column("stft", x, n_fft, win_length, window)
    if center:
        rows = reshaped(x, *(batch or [1]), 1, length)
        rows = functional.pad(rows, [n_fft // 2] * 2, pad_mode, data_format="NCL")
        x = reshaped(rows, *batch, rows._shape[-1])
    frames = _framed("stft", x, n_fft, n_fft // 4 if hop_length is None else hop_length, -1) * column
    if onesided and frames.is_complex():
        raise ValueError("stft: the spectrum of complex numbers cannot be onesided")
    halved = not frames.is_complex() if onesided is None else onesided
    return (fft.rfft if halved else fft.fft)(frames, None, -2, "ortho" if normalized else "backward")


@method
def istft(
    x: Tensor, n_fft: int, hop_length: int | None = None, win_length: int | None = None,
    window: Tensor | None = None, center: bool = True, normalized: bool = False, onesided: bool = True,
    length: int | None = None, return_complex: bool = False, name: Name = None,
) -> Any:  # fmt: skip
    """The signal whose `stft` is nearest to `x`, cut off at `length`. The windows must cover all of it."""
    from oarlock.paddle import fft

    frequencies, count = shape_of("istft", x, 2, 3)[-2:]
    if not x.is_complex() or not sizes.maybe_equal(frequencies, n_fft // 2 + 1 if onesided else n_fft):
        raise ValueError(f"istft: {x._type} is not a complex spectrogram for an n_fft of {n_fft}")
    column = _window_column("istft", x, n_fft, win_length, window)
    if onesided if return_complex else column.is_complex():
        raise ValueError("istft: return_complex rules out onesided, and a complex window needs it")
    inverse = fft.ifft if return_complex else fft.irfft
    frames = inverse(x, n_fft, -2, "ortho" if normalized else "backward")
    hop_length, margin = n_fft // 4 if hop_length is None else hop_length, n_fft // 2 if center else 0
    kept = slice(margin, (-margin or None) if length is None else margin + length)
    signal = overlap_add(frames * column, hop_length)[..., kept]
    weights = overlap_add(column.square().expand([n_fft, count]), hop_length)[kept].unsqueeze(0)
    problem = "istft: the windows add up to zero somewhere, so the signal is lost there"
    weights = unless((weights.abs() < _LEAST_OVERLAP).any(), weights, problem)
    return signal / weights[0]
