"""A page for the stand-in networks. Each region has a tint of its own, and black bars stand for its text."""

import numpy as np

HEIGHT, WIDTH = 768, 768
# Each is a label, a colour in RGB, and a box: left, top, right, bottom.
REGIONS = [
    ("doc_title", (255, 255, 200), (48, 24, 720, 96)),
    ("text", (200, 255, 200), (48, 120, 720, 240)),
    ("table", (255, 200, 200), (48, 264, 360, 480)),
    ("table", (200, 200, 255), (408, 264, 720, 480)),
    ("formula", (200, 255, 255), (48, 528, 360, 600)),
    ("seal", (255, 200, 255), (480, 516, 720, 744)),
]
CELL_TINTS = [(230, 230, 180), (230, 180, 230), (180, 230, 230), (230, 230, 230)]


def draw():
    image, rng = np.full((HEIGHT, WIDTH, 3), 255, "uint8"), np.random.default_rng(0)

    def write(left, top, right):
        image[top : top + 18, left:right] = rng.integers(0, 90, (1, right - left, 1))

    for label, tint, (left, top, right, bottom) in REGIONS:
        image[top:bottom, left:right] = tint
        if label == "table":
            for index, cell in enumerate(CELL_TINTS):
                x, y = left + 24 + index % 2 * 132, top + 24 + index // 2 * 84
                image[y : y + 84, x : x + 132] = cell
                write(x + 24, y + 33, x + 108)
        else:
            for y in range(top + 27, bottom - 30, 96 if label == "seal" else 48):
                write(left + 36, y, right - 36)
    return image
