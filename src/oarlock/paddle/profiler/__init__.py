"""Where a program's time goes.

Calls are recorded, and run later as plans. So the span of a layer, of `backward` or of a `RecordEvent` is the
time spent in Python, and the arithmetic shows under "Plan" wherever a value is first needed: in training,
usually inside the optimizer's step.
"""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.profiler._results import TracerEventType, load_profiler_result
from oarlock.paddle.profiler._summary import SortedKeys, SummaryView
from oarlock.paddle.profiler.profiler import (
    Profiler,
    ProfilerState,
    ProfilerTarget,
    export_chrome_tracing,
    export_protobuf,
    make_scheduler,
)
from oarlock.paddle.profiler.utils import RecordEvent

__all__ = [
    "Profiler", "ProfilerState", "ProfilerTarget", "RecordEvent", "SortedKeys", "SummaryView",
    "TracerEventType", "export_chrome_tracing", "export_protobuf", "load_profiler_result", "make_scheduler",
]  # fmt: skip

__getattr__ = attribute_reader(__name__)
