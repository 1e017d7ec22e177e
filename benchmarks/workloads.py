"""What every engine is given: the same weights, inputs and learning rates, made with NumPy alone."""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MODES = ("infer", "train", "train-read")
# An engine is a library and a way of using it. Each runs these modes.
ENGINES = {
    "oarlock": MODES,
    "oarlock-predictor": ("infer",),
    "oarlock-bfloat16": MODES,
    "paddle": MODES,
    "paddle-predictor": ("infer",),
    "torch": MODES,
    "torch-channels-last": MODES,
    "torch-compile": MODES,
    "torch-bfloat16": ("train",),
    "onnxruntime": ("infer",),
    "openvino": ("infer",),
}
WEIGHT_DECAY = 0.01
# Rounding differences grow with each update, so only the first few losses can be compared.
CHECKED_LOSSES = 4

# Takes the step's number and does one whole call, from a NumPy input to a value on the host.
Step = Callable[[int], NDArray[np.float32] | float]


class Workload(NamedTuple):
    infer_shape: tuple[int, ...]
    train_shape: tuple[int, ...]
    classes: int
    labels: int = 0  # axes after the first that the labels share with the input


WORKLOADS = {
    "mlp": Workload((1, 784), (64, 784), 10),
    "resnet18": Workload((1, 3, 224, 224), (8, 3, 112, 112), 1000),
    "mobilenetv2": Workload((1, 3, 224, 224), (8, 3, 112, 112), 1000),
    "transformer": Workload((1, 128, 256), (8, 128, 256), 10),
    "lstm": Workload((1, 64, 128), (16, 64, 128), 10),
    # Other families, with channel counts and sizes that fit no vector or tile.
    "unet": Workload((1, 3, 180, 244), (2, 3, 92, 124), 7, labels=2),
    "convnext": Workload((1, 3, 204, 236), (4, 3, 108, 140), 100),
    "decoder": Workload((1, 203, 312), (3, 139, 312), 1003),
    "gru": Workload((1, 75, 83), (11, 45, 83), 29),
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
# Channels in, channels, stride and blocks of each stage.
CONVNEXT_STAGES = ((3, 44, 4, 2), (44, 88, 2, 2), (88, 180, 2, 4), (180, 356, 2, 2))


class Case(NamedTuple):
    engine: str
    model: str
    mode: str
    scale: int = 1  # times the workload's batch

    @property
    def library(self) -> str:
        return self.engine.partition("-")[0]

    @property
    def manner(self) -> str:
        return self.engine.partition("-")[2]

    @property
    def shape(self) -> tuple[int, ...]:
        workload = WORKLOADS[self.model]
        batch, *rest = workload.infer_shape if self.mode == "infer" else workload.train_shape
        return batch * self.scale, *rest

    def __str__(self) -> str:
        return " ".join(map(str, self))


class Batches:
    """Inputs and labels made ahead of time, handed out in rotation."""

    def __init__(self, case: Case) -> None:
        workload, shape = WORKLOADS[case.model], case.shape
        rng = np.random.default_rng(0)
        self._inputs = [rng.standard_normal(shape, dtype=np.float32) for _ in range(8)]
        # Labels have another period, so that a long run cannot memorise them and time vanishing gradients.
        labels = (shape[0], *shape[len(shape) - workload.labels :])
        self._labels = [rng.integers(workload.classes, size=labels) for _ in range(251)]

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


def weights(state: Mapping[str, Any]) -> dict[str, NDArray[np.float32]]:
    """Values for a Paddle model's state. A recurrent weight has two names; PyTorch knows the first."""
    names: dict[int, str] = {}
    return {name: weight(names.setdefault(id(x), name), x.shape) for name, x in state.items()}


def learning_rate(step: int) -> float:
    """A rate that is different at every step."""
    return 1e-4 * (1 + 0.5 * math.sin(step))
