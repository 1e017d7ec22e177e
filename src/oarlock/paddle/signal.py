"""Short-time Fourier transforms."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.tensor._spectrograms import frame, istft, overlap_add, stft

__all__ = ["frame", "istft", "overlap_add", "stft"]

__getattr__ = attribute_reader(__name__)
