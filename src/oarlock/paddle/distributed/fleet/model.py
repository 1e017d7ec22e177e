"""Another home of what `distributed_model` makes."""

from oarlock.paddle._core.missing import attribute_reader

__getattr__ = attribute_reader(__name__, PipelineParallel="distributed.fleet.meta_parallel")
