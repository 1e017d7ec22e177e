"""The high-level API: a training loop with callbacks, and reports on a network's size and cost."""

from oarlock.paddle._core.missing import attribute_reader

__getattr__ = attribute_reader(
    __name__, Model="hapi.model", flops="hapi.dynamic_flops", summary="hapi.model_summary"
)
