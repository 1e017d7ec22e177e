"""Image files as tensors."""

from __future__ import annotations

import io
import os

import numpy as np

from oarlock.graph import dtypes
from oarlock.paddle._core.arguments import Name, choice, shape_of
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.creation import to_tensor


def read_file(filename: str | os.PathLike[str], name: Name = None) -> Tensor:
    """The file's bytes, as a uint8 vector."""
    return to_tensor(np.fromfile(filename, np.uint8))


@public
def decode_jpeg(x: Tensor, mode: str = "unchanged", name: Name = None) -> Tensor:
    """The `[channels, height, width]` uint8 image in the bytes of a JPEG file, as it is, "gray" or "rgb"."""
    from PIL import Image

    choice("decode_jpeg", "mode", mode, ("unchanged", "gray", "rgb"))
    if len(shape_of("decode_jpeg", x)) != 1 or x.dtype is not dtypes.uint8:
        raise ValueError(f"decode_jpeg: needs a uint8 vector, not {x._type}")
    try:
        with Image.open(io.BytesIO(x.numpy().tobytes()), formats=["JPEG"]) as image:
            gray = mode == "gray" or (mode == "unchanged" and image.mode == "L")
            pixels = np.atleast_3d(np.asarray(image.convert("L" if gray else "RGB")))
    except OSError as error:
        raise ValueError(f"decode_jpeg: the bytes are not a whole JPEG image: {error}") from None
    return to_tensor(pixels.transpose(2, 0, 1))
