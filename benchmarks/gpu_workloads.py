"""What each engine does on a GPU."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .language_model import VOCABULARY
from .workloads import WORKLOADS as ON_CPU

LEARNING_RATE = 1e-4
TRAINED_LAYERS = 12
PROMPT, LONGEST = 130, 250  # tokens: a request starts with the first, and ends with the second

# Takes the step's number, starts its work on the card, and gives a tensor that is not yet read.
Step = Callable[[int], Any]


class Workload(NamedTuple):
    model: str
    mode: str  # "train", "infer" or "decode"
    shapes: tuple[tuple[int, ...], ...]  # of the inputs, which take turns
    bfloat16: bool = False

    def batches(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Inputs and labels."""
        rng, shapes = np.random.default_rng(0), self.shapes * (2 if len(self.shapes) == 1 else 1)
        if self.model == "llama":
            return [tuple(rng.integers(VOCABULARY, size=(2, *shape))) for shape in shapes]
        classes = ON_CPU[self.model].classes
        return [(rng.standard_normal(x, np.float32), rng.integers(classes, size=x[0])) for x in shapes]

    def tokens(self, step: int) -> np.ndarray:
        """A prompt, or else one further token."""
        rng = np.random.default_rng(step)
        return rng.integers(VOCABULARY, size=(1, 1 if step % (LONGEST - PROMPT) else PROMPT))


_IMAGES, _LINES = ((64, 3, 224, 224),), tuple((6, 3, 48, width) for width in range(390, 512, 3))
WORKLOADS = {
    "resnet18": Workload("resnet18", "train", _IMAGES),
    "resnet18-bfloat16": Workload("resnet18", "train", _IMAGES, True),
    "mobilenetv2-bfloat16": Workload("mobilenetv2", "train", _IMAGES, True),
    "transformer": Workload("transformer", "train", ((64, 128, 256),)),
    "lstm": Workload("lstm", "train", ((64, 64, 128),)),
    "llama-bfloat16": Workload("llama", "train", ((4, 1024),), True),
    "widths": Workload("resnet18", "infer", _LINES),
    "decoding-bfloat16": Workload("llama", "decode", (), True),
}
