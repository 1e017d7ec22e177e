"""A network with its loss, optimizer and metrics, one batch at a time."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from oarlock.distributed import job
from oarlock.paddle import amp
from oarlock.paddle._core.arguments import choice
from oarlock.paddle._core.nests import listed
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed import parallel
from oarlock.paddle.framework.io import load, save
from oarlock.paddle.jit import _saving, _tracing
from oarlock.paddle.metric import Metric
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.static.input import InputSpec
from oarlock.paddle.tensor.creation import to_tensor
from oarlock.runtime.tensor import state

_CASTING = ("custom_white_list", "custom_black_list")
_SCALING = (
    "init_loss_scaling", "incr_ratio", "decr_ratio", "incr_every_n_steps", "decr_every_n_nan_or_inf",
    "use_dynamic_loss_scaling",
)  # fmt: skip


@contextlib.contextmanager
def eagerly() -> Iterator[None]:
    """In static mode too, a `Model` runs its network, and adds nothing to the program."""
    with contextlib.nullcontext() if state.current_trace() is None else state.isolated():
        yield


class Stepper:
    """The half of `Model` that has no loops."""

    def __init__(self, network: Layer, inputs: Any = None, labels: Any = None) -> None:
        if not isinstance(network, Layer):
            raise TypeError(f"Model: network must be a Layer, not {type(network).__name__}")
        if isinstance(inputs, Mapping):
            inputs = [inputs[name] for name in _tracing._argument_names(network.forward, len(inputs))]
        self._inputs, self._labels = listed(inputs), listed(labels)
        if not all(isinstance(x, InputSpec) for x in (*self._inputs, *self._labels)):
            raise TypeError("Model: inputs and labels are described by InputSpecs")
        self.network, self.mode, self.stop_training = network, "train", False
        self._seen_inputs: list[InputSpec] = []
        self._gather: Callable[[Tensor], Tensor] = _same  # joins the ranks' shares of a batch
        Stepper.prepare(self)

    def prepare(
        self,
        optimizer: Any = None,
        loss: Callable[..., Any] | None = None,
        metrics: Metric | list[Metric] | None = None,
        amp_configs: str | dict[str, Any] | None = None,
    ) -> None:
        """Sets what trains and scores the network. `loss` is called with the outputs and then the labels.

        `amp_configs` is a level of mixed precision, or a dict with `level` and the settings of `auto_cast`'s
        lists and of `GradScaler`.
        """
        if loss is not None and not callable(loss):
            raise TypeError(f"prepare: loss must be callable, not {type(loss).__name__}")
        if not all(isinstance(metric, Metric) for metric in listed(metrics)):
            raise TypeError("prepare: each of the metrics must be a paddle.metric.Metric")
        if optimizer is not None and not optimizer._parameter_list:  # as is allowed in static mode
            optimizer._groups[0]["params"] = optimizer._parameter_list = self.network.parameters()
        self._optimizer, self._loss, self._metrics = optimizer, loss, listed(metrics)
        self._prepare_precision({"level": amp_configs} if isinstance(amp_configs, str) else amp_configs)
        self._replica: Any = None
        if optimizer is not None and job.size() > 1:
            self._replica = parallel.DataParallel(self.network)

    def _prepare_precision(self, configs: dict[str, Any] | None) -> None:
        configs = {"level": "O1"} | ({"level": "O0"} if configs is None else configs)
        choice("prepare", "the level", level := configs.pop("level"), ("O0", "O1", "O2"))
        for key in configs:
            choice("prepare", "a key of amp_configs", key, (*_CASTING, *_SCALING))
        self._scaler: Any = None
        self._casting: Callable[[], Any] = contextlib.nullcontext
        if level != "O0":
            lists = {key: configs.pop(key) for key in _CASTING if key in configs}
            self._casting = functools.partial(amp.auto_cast, level=level, **lists)
            self._scaler = amp.GradScaler(**configs)
            amp.decorate(self.network, self._optimizer, level=level)

    def _forward(self, mode: str, inputs: Any) -> list[Tensor]:
        self.mode = mode
        tensors = _tensors(inputs)
        self._seen_inputs = [InputSpec(x.shape, x.dtype) for x in tensors]
        self.network.train() if mode == "train" else self.network.eval()
        if mode == "train" and self._replica is not None:
            return listed(self._replica(*tensors))
        return [self._gather(x) for x in listed(self.network(*tensors))]

    def _scores(self, mode: str, inputs: Any, labels: Any) -> tuple[list[Tensor], list[Any]]:
        """The losses, and what each metric computes."""
        with self._casting():
            both = *self._forward(mode, inputs), *map(self._gather, _tensors(labels))
            losses = [] if self._loss is None else listed(self._loss(*both))
        with state.grad_mode(False):
            return losses, [metric.compute(*both) for metric in self._metrics]

    def _results(self, losses: list[Tensor], computed: list[Any]) -> Any:
        scores = [metric.update(*_arrays(listed(own))) for metric, own in zip(self._metrics, computed)]
        return (_arrays(losses), scores) if losses and scores else scores or _arrays(losses)

    @eagerly()
    def train_batch(self, inputs: Any, labels: Any = None, update: bool = True) -> Any:
        """Gives the list of losses, paired with that of the metrics if there are any.

        Without `update`, the gradients are kept and add up.
        """
        if self._optimizer is None or self._loss is None:
            raise RuntimeError("train_batch: first call prepare with an optimizer and a loss")
        with contextlib.nullcontext() if update or self._replica is None else self._replica.no_sync():
            losses, computed = self._scores("train", inputs, labels)
            total = sum(losses[1:], losses[0])
            (total if self._scaler is None else self._scaler.scale(total)).backward()
        if update:
            self._optimizer.step() if self._scaler is None else self._scaler.minimize(self._optimizer, total)
            self.network.clear_gradients()
        return self._results(losses, computed)

    @eagerly()
    @state.grad_mode(False)
    def eval_batch(self, inputs: Any, labels: Any = None) -> Any:
        """Gives the list of losses or that of the metrics, or if there are both, the pair."""
        return self._results(*self._scores("eval", inputs, labels))

    @eagerly()
    @state.grad_mode(False)
    def predict_batch(self, inputs: Any) -> list[Any]:
        """The list of the network's outputs, as arrays."""
        with self._casting():
            return _arrays(self._forward("test", inputs))

    def parameters(self, *args: Any, **kwargs: Any) -> list[Any]:
        """The network's."""
        return self.network.parameters(*args, **kwargs)

    @eagerly()
    def save(self, path: str, training: bool = True) -> None:
        """On the first rank, writes `path.pdparams` and `path.pdopt`, or else an inference model."""
        if not os.path.basename(path):
            raise ValueError(f"save: the path must end in the files' name, but is {path!r}")
        if job.rank() != 0:
            return
        if not training:
            seen = [InputSpec([None, *x.shape[1:]][: len(x.shape)], x.dtype) for x in self._seen_inputs]
            if not (specs := self._inputs or seen):
                raise RuntimeError("save: to export, give the Model its inputs, or run a batch first")
            return _saving.save(self.network, path, specs)
        save(self.network.state_dict(), f"{path}.pdparams")
        for suffix, part in self._training_parts().items():
            save(part.state_dict(), f"{path}{suffix}")

    def _training_parts(self) -> dict[str, Any]:
        parts = {".pdopt": self._optimizer, ".pdscaler": self._scaler}
        return {suffix: part for suffix, part in parts.items() if part is not None}

    @eagerly()
    def load(self, path: str, skip_mismatch: bool = False, reset_optimizer: bool = False) -> None:
        """Reads what `save` wrote for training. Absent or misshapen weights raise, or are skipped."""
        stem, suffix = os.path.splitext(path)
        path = stem if suffix in (".pdparams", ".pdopt", ".pdmodel") else path
        weights = load(f"{path}.pdparams")
        for key, own in () if skip_mismatch else self.network.state_dict().items():
            if key not in weights:
                raise ValueError(f"load: {path}.pdparams has no {key}")
            if weights[key].shape != own.shape:
                raise ValueError(f"load: {key} has shape {list(weights[key].shape)}, not {list(own.shape)}")
        self.network.set_state_dict(weights)
        for suffix, part in () if reset_optimizer else self._training_parts().items():
            if os.path.exists(file := f"{path}{suffix}"):
                part.load_state_dict(load(file, return_numpy=True))


def _same(x: Tensor) -> Tensor:
    return x


def _tensors(nest: Any) -> list[Tensor]:
    return [x if isinstance(x, Tensor) else to_tensor(x) for x in listed(nest)]


def _arrays(values: list[Any]) -> list[Any]:
    return [x.numpy() if isinstance(x, Tensor) else x for x in values]
