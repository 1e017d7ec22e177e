"""Pages of text whose sizes all differ, even after a detector has rounded them."""

import itertools
import random
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFont

LINES = 6
_WORDS = """amount balance carrier deliver engine freight garden harbour invoice journal kitchen lantern
market number order parcel quarter receipt station ticket update vessel weight yellow 2048 365 19.50"""


def _as_detected(width: int, height: int) -> tuple[int, int]:
    """The detector grows the shorter side to 736, and rounds both to multiples of 32."""
    scale = max(736 / min(width, height), 1)
    return round(int(width * scale) / 32), round(int(height * scale) / 32)


def _draw(width: int, height: int, rng: random.Random) -> np.ndarray:
    page = Image.new("RGB", (width, height), "white")
    for line in range(LINES):
        text = " ".join(rng.choices(_WORDS.split(), k=rng.randint(2, 4)))
        font = ImageFont.load_default(rng.randint(24, 34))
        ImageDraw.Draw(page).text(
            (rng.randint(20, 60), 30 + line * (height - 60) // LINES), text, "black", font
        )
    return np.asarray(page)


def pages(distinct: int) -> Iterator[np.ndarray]:
    """The same endless series each time. The first `distinct` pages all differ in rounded size."""
    rng, seen = random.Random(0), set()
    for number in itertools.count():
        while True:
            size = rng.randint(640, 1100), rng.randint(500, 900)
            if number >= distinct or _as_detected(*size) not in seen:
                break
        seen.add(_as_detected(*size))
        yield _draw(*size, rng)
