"""Loops that train, evaluate and predict."""

from __future__ import annotations

import contextlib
import inspect
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from oarlock.distributed import job
from oarlock.paddle import distributed
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._core.nests import leaves, listed
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.hapi._callback import Callback, Logs
from oarlock.paddle.hapi._stepping import Stepper, _same, eagerly
from oarlock.paddle.hapi.callbacks import EarlyStopping, LRScheduler, ModelCheckpoint, ProgBarLogger
from oarlock.paddle.hapi.model_summary import summary
from oarlock.paddle.io import DataLoader, Dataset, DistributedBatchSampler, IterableDataset
from oarlock.paddle.tensor._pieces import concat

_Callbacks = Sequence[Callback] | Callback | None


class Model(Stepper):
    """Trains and tests a network. In a job of several ranks, each takes its share of a dataset.

    A batch holds the inputs and then the labels. There are as many inputs as `inputs` describes, or else as
    the network's `forward` has arguments.
    """

    @eagerly()
    def fit(
        self,
        train_data: Any = None,
        eval_data: Any = None,
        batch_size: int | list[int] = 1,
        epochs: int = 1,
        eval_freq: int = 1,
        log_freq: int = 10,
        save_dir: str | None = None,
        save_freq: int = 1,
        verbose: int = 2,
        drop_last: bool = False,
        shuffle: bool = True,
        num_workers: int = 0,
        callbacks: _Callbacks = None,
        accumulate_grad_batches: int = 1,
        num_iters: int | None = None,
    ) -> None:
        """Trains for `epochs`, or else for `num_iters` batches. Data is a dataset, or gives batches.

        `batch_size` may be a pair, for training and for evaluation.
        """
        if train_data is None:
            raise ValueError("fit: there is no train_data")
        _require_positive(
            "fit",
            eval_freq=None if eval_data is None else eval_freq,
            save_freq=save_freq if save_dir else None,
            accumulate_grad_batches=accumulate_grad_batches,
            num_iters=num_iters,
        )
        sizes = listed(batch_size)
        batches = _batches(train_data, sizes[0], num_workers, shuffle, drop_last)
        tests = _batches(eval_data, sizes[-1], num_workers)
        if num_iters is not None and (steps := _length(batches)):
            epochs = -(-num_iters // steps)
        members = _with_defaults(callbacks, ModelCheckpoint(save_freq, save_dir), LRScheduler())
        for member in members:
            if isinstance(member, EarlyStopping):
                member.save_dir = save_dir
        run = _Run(self, members, log_freq, verbose, epochs, _length(batches, num_iters))
        self.stop_training, logs = False, {}
        run.tell("train_begin", None)
        for epoch in range(epochs):
            run.tell("epoch_begin", epoch, None)
            logs = self._train_epoch(run, batches, num_iters, accumulate_grad_batches)
            run.tell("epoch_end", epoch, logs)
            if tests is not None and epoch % eval_freq == 0:
                self._evaluate(run, tests, None)
            if num_iters is not None:
                num_iters -= logs.get("step", -1) + 1
            if self.stop_training or num_iters == 0:
                break
        run.tell("train_end", logs)

    @eagerly()
    def evaluate(
        self,
        eval_data: Any,
        batch_size: int = 1,
        log_freq: int = 10,
        verbose: int = 2,
        num_workers: int = 0,
        callbacks: _Callbacks = None,
        num_iters: int | None = None,
    ) -> dict[str, Any]:
        """Each metric over all the data, and under "loss" the losses of the last batch."""
        _require_positive("evaluate", num_iters=num_iters)
        run = _Run(self, listed(callbacks), log_freq, verbose)
        logs = self._evaluate(run, _batches(eval_data, batch_size, num_workers), num_iters)
        return {name: logs[name] for name in self._metrics_name() if name in logs}

    @eagerly()
    def predict(
        self,
        test_data: Any,
        batch_size: int = 1,
        num_workers: int = 0,
        stack_outputs: bool = False,
        verbose: int = 1,
        callbacks: _Callbacks = None,
    ) -> list[Any]:
        """For each of the network's outputs, a tuple of an array for each batch, or else those joined."""
        batches, run = _batches(test_data, batch_size, num_workers), _Run(self, listed(callbacks), 2, verbose)
        logs: Logs = {}
        run.tell("predict_begin", {"steps": _length(batches)})
        outputs = [self.predict_batch(x) for _, x, _ in self._steps("predict", run, batches, None, logs)]
        run.tell("predict_end", logs)
        return [np.concatenate(parts) if stack_outputs else parts for parts in zip(*outputs)]

    def summary(self, input_size: Any = None, dtype: Any = None) -> dict[str, int]:
        """`paddle.summary` of the network, by default for the inputs that were described or last seen."""
        if input_size is None and not (input_size := self._inputs or self._seen_inputs):
            raise ValueError(
                "summary: give an input_size, or give the Model its inputs, or run a batch first"
            )
        return summary(self.network, input_size, dtype)

    def _metrics_name(self) -> list[str]:
        return ["loss"] * (self._loss is not None) + [x for one in self._metrics for x in listed(one.name())]

    def _train_epoch(self, run: _Run, batches: Any, limit: int | None, period: int) -> Logs:
        logs: Logs = {}
        count = _length(batches)
        for step, inputs, labels in self._steps("train", run, batches, limit, logs):
            update = (step + 1) % period == 0 or step + 1 == count
            logs |= self._logged(self.train_batch(inputs, labels, update))
        return logs

    def _evaluate(self, run: _Run, batches: Any, limit: int | None) -> Logs:
        logs: Logs = {}
        run.tell("eval_begin", {"steps": _length(batches, limit), "metrics": self._metrics_name()})
        for _, inputs, labels in self._steps("eval", run, batches, limit, logs):
            logs |= self._logged(self.eval_batch(inputs, labels))
        run.tell("eval_end", logs)
        return logs

    def _logged(self, results: Any) -> Logs:
        values = [x for metric in self._metrics for x in listed(metric.accumulate())]
        if self._loss is not None:
            values.insert(0, [float(np.mean(x)) for x in (results[0] if self._metrics else results)])
        return dict(zip(self._metrics_name(), values, strict=True))

    def _steps(
        self, mode: str, run: _Run, batches: Any, limit: int | None, logs: Logs
    ) -> Iterator[tuple[int, list[Any], list[Any]]]:
        """Each batch's number, inputs and labels, between the callbacks' events for it."""
        for metric in self._metrics:
            metric.reset()
        sampler = getattr(batches, "batch_sampler", None)
        shared = isinstance(sampler, DistributedBatchSampler) and sampler.nranks == job.size() > 1
        left = len(batches.dataset) if shared else 0
        for step, batch in enumerate(itertools.islice(batches, limit)):
            fields = leaves(batch)
            size = fields[0].shape[0] if getattr(fields[0], "shape", ()) else 1
            if shared:
                size = min(left, size * job.size())
                left -= size
            count = self._input_count(len(fields))
            run.tell(f"{mode}_batch_begin", step, logs)
            with self._gathering(size) if shared and mode != "train" else contextlib.nullcontext():
                yield step, fields[:count], fields[count:]
            logs.update(step=step, batch_size=size)
            run.tell(f"{mode}_batch_end", step, logs)

    @contextlib.contextmanager
    def _gathering(self, size: int) -> Iterator[None]:
        """All ranks score the whole batch, less the samples that were repeated to make the shares equal."""

        def gather(share: Tensor) -> Tensor:
            shares: list[Tensor] = []
            distributed.all_gather(shares, share)
            return concat(shares)[:size]

        self._gather = gather
        try:
            yield
        finally:
            self._gather = _same

    def _input_count(self, fields: int) -> int:
        if self._inputs:
            return len(self._inputs)
        kinds = [x.kind for x in inspect.signature(self.network.forward).parameters.values()]
        named = sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds)
        return named or max(1, fields - (len(self._labels) or 1))


class _Run:
    """The callbacks of one call."""

    def __init__(
        self,
        model: Model,
        members: list[Callback],
        log_freq: int,
        verbose: int,
        epochs: int | None = None,
        steps: int | None = None,
    ) -> None:
        needs_logger = verbose and not any(isinstance(x, ProgBarLogger) for x in members)
        self._members = [ProgBarLogger(log_freq, verbose), *members] if needs_logger else members
        params = {"batch_size": None, "epochs": epochs, "steps": steps, "verbose": verbose}
        for member in self._members:
            member.set_model(model)
            member.set_params(params | {"metrics": model._metrics_name()})

    def tell(self, event: str, *arguments: Any) -> None:
        for member in self._members:
            getattr(member, f"on_{event}")(*arguments)


def _with_defaults(callbacks: _Callbacks, *defaults: Callback) -> list[Callback]:
    given = listed(callbacks)
    return given + [x for x in defaults if not any(isinstance(own, type(x)) for own in given)]


def _batches(data: Any, size: int, workers: int, shuffle: bool = False, drop_last: bool = False) -> Any:
    if isinstance(data, IterableDataset):
        return DataLoader(data, batch_size=size, drop_last=drop_last, num_workers=workers)
    if not isinstance(data, Dataset):
        return data
    sampler = DistributedBatchSampler(data, size, shuffle=shuffle, drop_last=drop_last)
    return DataLoader(data, batch_sampler=sampler, num_workers=workers)


def _length(batches: Any, limit: int | None = None) -> int | None:
    try:
        return len(batches) if limit is None else min(len(batches), limit)
    except TypeError:
        return None


def _require_positive(name: str, **counts: int | None) -> None:
    for argument, count in counts.items():
        if count is not None and count < 1:
            raise ValueError(f"{name}: {argument} must be positive, not {count}")


__getattr__ = attribute_reader(__name__)
