"""Loops around a `DistModel`."""

from __future__ import annotations

import collections
import itertools
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from oarlock.distributed import job
from oarlock.paddle import distributed
from oarlock.paddle._core.nests import leaves, listed
from oarlock.paddle.distributed.auto_parallel._dist_model import DistModel, meshes_of
from oarlock.paddle.distributed.auto_parallel.strategy import Strategy
from oarlock.paddle.hapi._callback import Callback, Logs
from oarlock.paddle.hapi._stepping import eagerly
from oarlock.paddle.hapi.callbacks import LRScheduler
from oarlock.paddle.hapi.model import _Callbacks, _length, _require_positive, _Run, _with_defaults
from oarlock.paddle.io import DataLoader
from oarlock.paddle.nn.layer.layers import Layer


class History(Callback):
    """`history["loss"]` has the loss of every step, and `epoch` the numbers of the epochs."""

    def __init__(self) -> None:
        super().__init__()
        self.history: dict[str, list[Any]] = collections.defaultdict(list)
        self.epoch: list[int] = []

    def on_train_batch_end(self, step: int, logs: Logs | None = None) -> None:
        self.history["loss"].append((logs or {})["loss"])

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self.epoch.append(epoch)


class Engine:
    """Trains and tests a sharded model. One that is not sharded is replicated on all ranks.

    A batch size is that of the whole batch, which is cut along the mesh's axis `dp`. The first `sample_split`
    fields of a sample are the inputs, and by default all but the last.
    """

    def __init__(
        self,
        model: Layer | None = None,
        loss: Callable[..., Any] | None = None,
        optimizer: Any = None,
        metrics: Any = None,
        cluster: None = None,
        strategy: Strategy | None = None,
    ) -> None:
        if not isinstance(model, Layer):
            raise TypeError(f"Engine: the model must be a Layer, not {type(model).__name__}")
        if cluster is not None:
            raise NotImplementedError("Engine: it does not search for a layout, so it takes no cluster")
        if optimizer is not None and not optimizer._parameter_list:  # as is allowed in static mode
            optimizer._groups[0]["params"] = optimizer._parameter_list = model.parameters()
        with eagerly():
            if not meshes_of(model):
                distributed.shard_layer(model, distributed.ProcessMesh(job.ranks(), ["dp"]))
            self._model = DistModel(model, None, loss, optimizer, strategy, metrics)
        self._optimizer, self.stop_training = self._model._optimizer, False

    @property
    def optimizer(self) -> Any:
        return self._optimizer

    def _metrics_name(self) -> list[str]:
        return ["loss", *(x for metric in self._model._metrics for x in listed(metric.name()))]

    def _loader(self, data: Any, size: int | None, collate_fn: Any, drop_last: bool) -> Any:
        mesh = self._model._meshes[0] if self._model._meshes else distributed.ProcessMesh([job.rank()])
        loader = DataLoader(data, batch_size=size, collate_fn=collate_fn, drop_last=drop_last)
        return distributed.shard_dataloader(loader, mesh, shard_dims="dp" if "dp" in mesh.dim_names else None)

    def _steps(
        self, mode: str, run: _Run, batches: Any, split: int | None, limit: int | None, logs: Logs
    ) -> Iterator[Any]:
        """What the model gives for each batch, between the callbacks' events for it."""
        self._model._set_mode(mode)
        for step, batch in enumerate(itertools.islice(batches, limit)):
            fields = leaves(list(batch.values()) if isinstance(batch, dict) else batch)
            count = max(len(fields) - 1, 1) if split is None else split
            run.tell(f"{mode}_batch_begin", step, logs)
            result = self._model(fields[:count], *[fields[count:]] * (mode != "predict"))
            logs.update(step=step, batch_size=fields[0].shape[0])
            logs |= {} if mode == "predict" else {"loss": float(np.mean(np.asarray(result)))}
            yield result
            run.tell(f"{mode}_batch_end", step, logs)

    @eagerly()
    def fit(
        self,
        train_data: Any,
        train_sample_split: int | None = None,
        batch_size: int | None = 1,
        epochs: int = 1,
        steps_per_epoch: int | None = None,
        log_freq: int = 10,
        save_dir: str | None = None,
        save_freq: int = 1,
        valid_data: Any = None,
        valid_sample_split: int | None = None,
        valid_freq: int = 1,
        valid_steps: int | None = None,
        collate_fn: Callable[[Any], Any] | None = None,
        callbacks: _Callbacks = None,
        verbose: int = 2,
        nvprof_range: Any = (-1, -1),
    ) -> History:
        """Goes through the data in its order, without a last batch that is short.

        It saves to `save_dir/epochN` after every `save_freq` epochs, and to `save_dir/final`.
        """
        _require_positive("fit", save_freq=save_freq, valid_freq=valid_freq, steps_per_epoch=steps_per_epoch)
        batches = self._loader(train_data, batch_size, collate_fn, drop_last=batch_size is not None)
        members = [*_with_defaults(callbacks, LRScheduler()), history := History()]
        run = _Run(self, members, log_freq, verbose, epochs, _length(batches, steps_per_epoch))  # type: ignore[arg-type]
        self.stop_training = False
        logs: Logs = {}
        run.tell("train_begin", None)
        for epoch in range(epochs):
            run.tell("epoch_begin", epoch, None)
            collections.deque(
                self._steps("train", run, batches, train_sample_split, steps_per_epoch, logs), 0
            )
            run.tell("epoch_end", epoch, logs)
            if save_dir and (epoch + 1) % save_freq == 0:
                self.save(os.path.join(save_dir, f"epoch{epoch}"))
            if valid_data is not None and (epoch + 1) % valid_freq == 0:
                tests = self._loader(valid_data, batch_size, collate_fn, drop_last=False)
                for name, score in self._evaluate(run, tests, valid_sample_split, valid_steps).items():
                    history.history[f"val_{name}"].append(score)
            if self.stop_training:
                break
        if save_dir:
            self.save(os.path.join(save_dir, "final"))
        run.tell("train_end", logs)
        return history

    def _evaluate(self, run: _Run, batches: Any, split: int | None, limit: int | None) -> Logs:
        metrics, names = self._model._metrics, self._metrics_name()
        for metric in metrics:
            metric.reset()
        logs: Logs = {}
        run.tell("eval_begin", {"steps": _length(batches, limit), "metrics": names})
        for _ in self._steps("eval", run, batches, split, limit, logs):
            logs.update(zip(names[1:], (x for metric in metrics for x in listed(metric.accumulate()))))
        run.tell("eval_end", logs)
        return {name: logs[name] for name in names if name in logs}

    @eagerly()
    def evaluate(
        self,
        valid_data: Any,
        valid_sample_split: int | None = None,
        batch_size: int | None = 1,
        steps: int | None = None,
        log_freq: int = 10,
        collate_fn: Callable[[Any], Any] | None = None,
        callbacks: _Callbacks = None,
        verbose: int = 2,
    ) -> dict[str, Any]:
        """Each metric over all the data, and under "loss" that of the last batch."""
        batches = self._loader(valid_data, batch_size, collate_fn, drop_last=False)
        run = _Run(self, listed(callbacks), log_freq, verbose)  # type: ignore[arg-type]
        return self._evaluate(run, batches, valid_sample_split, steps)

    @eagerly()
    def predict(
        self,
        test_data: Any,
        test_sample_split: int | None = None,
        batch_size: int | None = 1,
        steps: int | None = None,
        collate_fn: Callable[[Any], Any] | None = None,
        callbacks: _Callbacks = None,
        verbose: int = 2,
    ) -> list[list[Any]]:
        """For each batch, the list of the model's outputs."""
        batches = self._loader(test_data, batch_size, collate_fn, drop_last=False)
        run = _Run(self, listed(callbacks), 2, verbose)  # type: ignore[arg-type]
        logs: Logs = {}
        run.tell("predict_begin", {"steps": _length(batches, steps)})
        found = [[*x.values()] for x in self._steps("predict", run, batches, test_sample_split, steps, logs)]
        run.tell("predict_end", logs)
        return found

    def _state(self, with_optimizer: bool) -> dict[str, Any]:
        saved = {"model": self._model.state_dict("param")}
        if with_optimizer and self._optimizer is not None:
            saved |= {"optimizer": self._model.state_dict("opt"), "scaler": self._model._scaler.state_dict()}
        return saved

    @eagerly()
    def save(self, path: str, training: bool = True) -> None:
        """Writes a checkpoint into the folder `path`, which loads under any layout. All ranks call it."""
        if not training:
            raise NotImplementedError(
                "save: to export, load the checkpoint into a plain model, and use jit.save"
            )
        distributed.save_state_dict(self._state(True), path)

    @eagerly()
    def load(self, path: str, strict: bool = True, load_optimizer: bool = True) -> None:
        """Reads what `save` wrote. The checkpoint must have all of the model's tensors."""
        if not strict:
            raise NotImplementedError(
                "load: to load a part of the model, use paddle.distributed.load_state_dict"
            )
        distributed.load_state_dict(state := self._state(load_optimizer), path)
        if "optimizer" in state:
            self._optimizer.set_state_dict(state["optimizer"])
            self._model._scaler.load_state_dict(state["scaler"])
