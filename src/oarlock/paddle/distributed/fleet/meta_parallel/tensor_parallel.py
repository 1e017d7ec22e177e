"""The wrapper of a model under `mp_degree`."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed.fleet.meta_parallel.meta_parallel_base import MetaParallelBase
from oarlock.paddle.distributed.fleet.utils.hybrid_parallel_util import broadcast_input_data


class TensorParallel(MetaParallelBase):
    """The ranks that share the layers all get the first one's inputs, unless `need_broadcast_data` is off."""

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self._strategy.hybrid_configs["mp_configs"].need_broadcast_data:
            broadcast_input_data(self._hcg, *inputs, **kwargs)
        return self._layers(*inputs, **kwargs)


__getattr__ = attribute_reader(__name__)
