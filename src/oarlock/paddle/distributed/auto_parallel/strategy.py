"""The switches of `to_static` and `Engine`."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from typing import Any

from oarlock.paddle._core.missing import attribute_reader

_HONOURED: dict[str, Any] = {
    "seed": None,
    "return_numpy": True,
    "sharding": {"enable": False, "stage": 1, "degree": 8},
    "gradient_merge": {"enable": False, "k_steps": 1, "avg": True},
    "pipeline": {
        "enable": False, "schedule_mode": "1F1B", "pp_degree": 1, "micro_batch_size": 1,
        "accumulate_steps": 1,
    },
    "amp": {
        "enable": False, "dtype": "float16", "level": "o1", "init_loss_scaling": 32768.0,
        "incr_every_n_steps": 1000, "decr_every_n_nan_or_inf": 2, "incr_ratio": 2.0, "decr_ratio": 0.8,
        "use_dynamic_loss_scaling": True, "custom_white_list": [], "custom_black_list": [],
        "use_master_grad": False, "use_promote": True,
    },
    "recompute": {"enable": False},
}  # fmt: skip
# These only tune how Paddle gets the same numbers.
_TUNING: dict[str, Any] = {
    "full_graph": True, "use_cache": True, "all_ranks": False, "gradient_scale_using_allreduce_avg": False,
    "sharding": {
        "enable_overlap": False, "param_comm_stream_num": 1, "grad_comm_stream_num": 1,
        "param_bucket_size_numel": 1, "grad_bucket_size_numel": 1, "enable_hierarchical_comm": False,
        "partition_algor": "greedy_even", "release_gradients": False, "comm_buffer_size_MB": 256,
        "enable_tensor_fusion": False, "save_unbalanced_param": True,
    },
    "pipeline": {
        "enable_send_recv_overlap": False, "split_backward": False, "auto_parallel_sync_shared_params": False,
    },
    "fused_passes": {"enable": False, "gemm_epilogue": False, "dropout_add": False, "fused_passes_list": []},
    "fused_linear_promotion": {"enable": False},
    "dp_optimization": {
        "enable": False, "fuse_all_reduce_ops": True, "fuse_grad_size_in_MB": 32, "overlap_comm_cacl": True,
        "gradient_sync_after_accumulate": False,
    },
    "mp_optimization": {
        "allreduce_matmul_grad_overlapping": False, "replace_with_c_embedding": False,
        "replace_with_parallel_cross_entropy": False,
    },
    "sp_optimization": {"enable": True},
}  # fmt: skip
_REFUSED: dict[str, Any] = {
    "auto_mode": "semi", "gradient_scale": True, "split_data": True, "reinit": False,
    "sharding": {"enable_tuning": False, "tuning_range": []},
    "pipeline": {
        "vpp_degree": 1, "vpp_seg_method": "", "generation_batch_size": 1, "job_schedule_profiler_start": -1,
        "job_schedule_profiler_stop": -1, "memory_limit_times": -1,
    },
    "amp": {"custom_black_varnames": [], "use_fp16_guard": False, "use_bf16_guard": False},
    "recompute": {
        "checkpoints": [], "no_recompute_segments": [], "sr": 0, "refined_ops_patterns": [],
        "enable_tuning": False,
    },
    "qat": {"enable": False}, "tuning": {"enable": False}, "dataset": {"enable": False, "num_shards": 1},
}  # fmt: skip


class _Switches:
    def from_dict(self, config_dict: Mapping[str, Any]) -> None:
        """Sets the switches that it names."""
        for name, given in config_dict.items():
            if isinstance(given, Mapping):
                vars(self).setdefault(name, _Switches()).from_dict(given)
            else:
                setattr(self, name, copy.copy(given))

    def to_dict(self) -> dict[str, Any]:
        """All switches, with a dict for each section."""
        return {name: x.to_dict() if isinstance(x, _Switches) else x for name, x in vars(self).items()}

    def get(self, k: str, d: Any = None) -> Any:
        """That switch, or else `d`."""
        return vars(self).get(k, d)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"a Strategy has no switch {name!r} there")

    def __repr__(self) -> str:
        return repr(self.to_dict())


def _unheeded(
    given: Mapping[str, Any], heeded: Mapping[str, Any], defaults: Mapping[str, Any]
) -> Iterator[str]:
    for name, x in given.items():
        if not isinstance(x, dict):
            yield from [name] if name not in heeded and (name not in defaults or x != defaults[name]) else []
        elif x.get("enable", True):
            own = _HONOURED.get(name, {}) | _TUNING.get(name, {})
            yield from (f"{name}.{inner}" for inner in _unheeded(x, own, _REFUSED.get(name, {})))


class Strategy(_Switches):
    """Sections such as `sharding`, `amp`, `pipeline` and `gradient_merge`, each with a switch `enable`.

    >>> strategy = paddle.distributed.Strategy({"gradient_merge": {"enable": True, "k_steps": 4}})
    >>> strategy.sharding.enable = True
    >>> strategy.gradient_merge.k_steps, strategy.sharding.stage
    (4, 1)
    """

    def __init__(self, config: Mapping[str, Any] | None = None) -> None:
        if not isinstance(config, Mapping | None):
            raise ValueError(f"Strategy: the config must be a dict, not {type(config).__name__}")
        for switches in _HONOURED, _TUNING, _REFUSED, config or {}:
            self.from_dict(switches)

    def _require_honoured(self) -> None:
        if names := list(_unheeded(self.to_dict(), _HONOURED | _TUNING, _REFUSED)):
            raise NotImplementedError(f"Strategy: Oarlock does not have {', '.join(names)}")


__getattr__ = attribute_reader(__name__)
