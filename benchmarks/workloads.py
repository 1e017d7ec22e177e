"""What every engine is given: the same weights, inputs and learning rates, made with NumPy alone."""

import math
import os
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

ENGINES = ("oarlock", "paddle", "torch", "onnxruntime")
MODES = ("infer", "train", "train-read")
WEIGHT_DECAY = 0.01
# Rounding differences grow with each update, so only the first few losses can be compared.
CHECKED_LOSSES = 4

# Takes the step's number and does one whole call, from a NumPy input to a value on the host.
Step = Callable[[int], NDArray[np.float32] | float]


class Workload(NamedTuple):
    infer_shape: tuple[int, ...]
    train_shape: tuple[int, ...]
    classes: int


WORKLOADS = {
    "mlp": Workload((1, 784), (64, 784), 10),
    "resnet18": Workload((1, 3, 224, 224), (8, 3, 112, 112), 1000),
    "mobilenetv2": Workload((1, 3, 224, 224), (8, 3, 112, 112), 1000),
    "transformer": Workload((1, 128, 256), (8, 128, 256), 10),
}

# Expansion, channels, blocks and first stride of each stage (Sandler et al. 2018, table 2).
MOBILENET_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


class Case(NamedTuple):
    engine: str
    model: str
    mode: str


class Batches:
    """Inputs and labels made ahead of time, handed out in rotation."""

    def __init__(self, case: Case) -> None:
        workload = WORKLOADS[case.model]
        shape = workload.infer_shape if case.mode == "infer" else workload.train_shape
        rng = np.random.default_rng(0)
        self._inputs = [rng.standard_normal(shape, dtype=np.float32) for _ in range(8)]
        # Labels have another period, so that a long run cannot memorise them and time vanishing gradients.
        self._labels = [rng.integers(workload.classes, size=shape[0]) for _ in range(251)]

    def inputs(self, step: int) -> NDArray[np.float32]:
        return self._pick(self._inputs, step)

    def labels(self, step: int) -> NDArray[np.int64]:
        return self._pick(self._labels, step)

    @staticmethod
    def _pick(arrays: list[NDArray], step: int) -> NDArray:
        # The checked steps alternate between two batches: a wrong update barely shows on an unseen one.
        return arrays[step % (2 if step < CHECKED_LOSSES else len(arrays))]


def weight(name: str, shape: Sequence[int]) -> NDArray[np.float32]:
    """The value of a parameter or running statistic, given its name and shape in Paddle."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    if len(shape) > 1:
        fan_in = shape[0] if len(shape) == 2 else math.prod(shape[1:])
        values = rng.normal(0, fan_in**-0.5, shape)
    elif name.endswith(("weight", "_variance")):
        values = rng.uniform(0.8, 1.2, shape)
    else:
        values = rng.normal(0, 0.01, shape)
    return values.astype(np.float32)


def learning_rate(step: int) -> float:
    """A rate that is different at every step."""
    return 1e-4 * (1 + 0.5 * math.sin(step))


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
