"""The profiler, and the schedules that say which steps it records."""

from __future__ import annotations

import contextlib
import datetime
import enum
import os
import platform
from collections.abc import Callable, Iterable, Sequence
from typing import Self

from oarlock.paddle._core.arguments import choice
from oarlock.paddle.device import synchronize
from oarlock.paddle.io.dataloader.dataloader_iter import _DataLoaderIterBase
from oarlock.paddle.profiler import utils
from oarlock.paddle.profiler._results import ProfilerResult
from oarlock.paddle.profiler._summary import MICROSECONDS, SortedKeys, Summary, SummaryView
from oarlock.paddle.profiler._timeline import Timeline, timed
from oarlock.paddle.profiler._timer import Timer


class ProfilerState(enum.Enum):
    """What a schedule asks of one step."""

    CLOSED, READY, RECORD, RECORD_AND_RETURN = range(4)


class ProfilerTarget(enum.Enum):
    """The kinds of device."""

    CPU, GPU, XPU, CUSTOM_DEVICE = range(4)


_RECORDING = (ProfilerState.RECORD, ProfilerState.RECORD_AND_RETURN)


def make_scheduler(
    *, closed: int, ready: int, record: int, repeat: int = 0, skip_first: int = 0
) -> Callable[[int], ProfilerState]:
    """After `skip_first` steps come cycles of the three states: `repeat` of them, or endless."""
    if min(closed, ready, record - 1, repeat, skip_first) < 0:
        raise ValueError("make_scheduler: record must be positive, and no count may be negative")

    def state_at(step: int) -> ProfilerState:
        cycle, place = divmod(step - skip_first, closed + ready + record)
        if cycle < 0 or 0 < repeat <= cycle or place < closed:
            return ProfilerState.CLOSED
        if place < closed + ready:
            return ProfilerState.READY
        return _RECORDING[place == closed + ready + record - 1]

    return state_at


def _exporter(folder: str, worker: str | None, format: str) -> Callable[[Profiler], None]:
    def export(profiler: Profiler) -> None:
        name = worker or f"host_{platform.node()}pid_{os.getpid()}"
        name += f"_time_{datetime.datetime.now():%Y_%m_%d_%H_%M_%S_%f}.paddle_trace.{format}"
        profiler.export(os.path.join(folder, name), format)

    return export


def export_chrome_tracing(dir_name: str, worker_name: str | None = None) -> Callable[[Profiler], None]:
    """An `on_trace_ready` that writes each recording into the folder, for Perfetto or chrome://tracing."""
    return _exporter(dir_name, worker_name, "json")


def export_protobuf(dir_name: str, worker_name: str | None = None) -> Callable[[Profiler], None]:
    """An `on_trace_ready` that writes each recording into the folder, for `load_profiler_result`."""
    return _exporter(dir_name, worker_name, "pb")


class Profiler:
    """Times each step, and unless `timer_only`, records the steps that `scheduler` chooses.

    `scheduler` may be the pair of the first step and the one after the last. Each finished recording goes to
    `on_trace_ready`, by default into the folder `profiler_log`. Work is timed from the host on every device,
    so `targets` and `custom_device_types` have nothing to switch on.
    """

    _running: Profiler | None = None

    def __init__(
        self,
        *,
        targets: Iterable[ProfilerTarget] | None = None,
        scheduler: Callable[[int], ProfilerState] | Sequence[int] | None = None,
        on_trace_ready: Callable[[Profiler], None] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        timer_only: bool = False,
        emit_nvtx: bool = False,
        custom_device_types: Sequence[str] = (),
        with_flops: bool = False,
    ) -> None:
        if emit_nvtx or with_flops:
            raise NotImplementedError("Profiler: Oarlock has neither emit_nvtx nor with_flops")
        if isinstance(scheduler, Sequence):
            if len(scheduler) != 2 or not max(scheduler[0], 0) < scheduler[1]:
                raise ValueError(f"Profiler: scheduler must be a range of steps, not {scheduler}")
            first, ready = max(scheduler[0], 0), int(scheduler[0] > 0)
            scheduler = make_scheduler(
                closed=first - ready, ready=ready, record=scheduler[1] - first, repeat=1
            )
        self.scheduler = scheduler or (lambda step: ProfilerState.RECORD)
        self.on_trace_ready = on_trace_ready or export_chrome_tracing("profiler_log")
        self.targets = set(targets or ProfilerTarget)
        self.record_shapes, self.profile_memory, self.timer_only = record_shapes, profile_memory, timer_only
        self.step_num, self.current_state = 0, self.scheduler(0)
        self.profiler_result: ProfilerResult | None = None
        self._timeline: Timeline | None = None
        self._timer, self._timing, self._recording = Timer(), contextlib.ExitStack(), contextlib.ExitStack()

    def start(self) -> None:
        """Begins the first step."""
        if Profiler._running is not None:
            raise RuntimeError("Profiler.start: a profiler is already running")
        synchronize()
        Profiler._running, utils._is_profiler_used, self._timer = self, not self.timer_only, Timer()
        self._timing.enter_context(timed(_DataLoaderIterBase, "__next__", self._timer.note_read))
        self._begin_step()

    def step(self, num_samples: int | None = None) -> None:
        """Runs the work that is pending, so that it counts for this step, and begins the next step."""
        if Profiler._running is not self:
            return
        self._end_step()
        self._timer.end_step(num_samples)
        self.step_num += 1
        before, self.current_state = self.current_state, self.scheduler(self.step_num)
        if before is ProfilerState.RECORD_AND_RETURN or self.current_state not in _RECORDING:
            self._end_recording()
        self._begin_step()

    def stop(self) -> None:
        """Ends any recording, and prints the costs of the steps after the first ten."""
        if Profiler._running is not self:
            return
        Profiler._running, utils._is_profiler_used = None, False
        with self._timing, self._recording:  # whatever fails, the timed functions are put back
            self._end_step()
            self._end_recording()
        self._timer.report()

    def _begin_step(self) -> None:
        if self._timeline is None and self.current_state in _RECORDING and not self.timer_only:
            self._timeline = Timeline(self.record_shapes, self.profile_memory)
            self._recording.enter_context(self._timeline.recording())
        self._timer.restart()

    def _end_step(self) -> None:
        synchronize()
        if self._timeline is not None:
            self._timeline.span("ProfileStep", f"ProfileStep#{self.step_num}", self._timer.started)

    def _end_recording(self) -> None:
        if self._timeline is not None:
            self._recording.close()
            self.profiler_result, self._timeline = ProfilerResult(self._timeline.events), None
            self.on_trace_ready(self)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    def step_info(self, unit: str | None = None) -> str:
        """The average costs and throughput of the steps since the last call. `unit` names the samples."""
        return self._timer.since_last_asked(unit)

    def export(self, path: str = "", format: str = "json") -> None:
        """Writes the last finished recording, if there is one."""
        if self.profiler_result is not None:
            self.profiler_result.save(path, format)

    def summary(
        self,
        sorted_by: SortedKeys = SortedKeys.CPUTotal,
        op_detail: bool = True,
        thread_sep: bool = False,
        time_unit: str = "ms",
        views: SummaryView | list[SummaryView] | None = None,
    ) -> None:
        """Prints the last finished recording, less any empty views. `op_detail` keeps shapes apart."""
        choice("summary", "time_unit", time_unit, list(MICROSECONDS))
        if self.profiler_result is not None:
            summary = Summary(self.profiler_result, sorted_by, op_detail, thread_sep, time_unit)
            for view in [views] if isinstance(views, SummaryView) else views or SummaryView:
                if (table := summary.table(view)).data:
                    print(view.name, table, sep="\n")
