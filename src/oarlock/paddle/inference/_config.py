"""Where a predictor's model is, and where it runs."""

from __future__ import annotations

import copy
import enum
import operator
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from oarlock.devices import AbsentError, Device
from oarlock.formats import model_files
from oarlock.graph.dtypes import bfloat16
from oarlock.paddle._opset.tuning import Tuning
from oarlock.paddle._place import card_at, device_at
from oarlock.paddle.inference import _notices as notices
from oarlock.paddle.inference._switches import PrecisionType, Switches
from oarlock.runtime.tensor import state

_Path = str | os.PathLike[str]


class PlaceType(enum.Enum):
    """The kinds of device."""

    UNK = -1
    CPU = 0
    GPU = 1
    XPU = 2
    CUSTOM = 4


@dataclass(slots=True)
class XpuConfig:
    """For `Config.set_xpu_config`. `device_id` chooses the card, and the rest would tune a real one."""

    device_id: int = 0
    context: Any = None
    context_gm_size: int = -1
    conv_autotune_file: str = ""
    conv_autotune_file_writeback: bool = False
    conv_autotune_level: int = 0
    fc_autotune_file: str = ""
    fc_autotune_file_writeback: bool = False
    fc_autotune_level: int = 0
    gemm_compute_precision: int = 1
    l3_autotune_size: int = 0
    l3_ptr: Any = None
    l3_size: int = 0
    quant_post_dynamic_activation_method: int = 0
    quant_post_dynamic_op_types: list[str] = field(default_factory=list)
    quant_post_dynamic_weight_precision: int = 1
    quant_post_static_gelu_out_threshold: float = 10.0
    stream: Any = None
    transformer_encoder_adaptive_seqlen: bool = True
    transformer_softmax_optimize_level: int = 0


class Config(Switches):
    """Takes a model's two files, or its folder and their shared name, or its folder alone.

    A switch that asks for what Oarlock does not do warns once. `summary` says what became of each.
    """

    Precision = PrecisionType
    Float32, Int8, Half, Bfloat16 = PrecisionType

    def __init__(self, model: _Path | Config | None = None, params: _Path | None = None) -> None:
        super().__init__()
        self._graph: model_files.Source = ""
        self._parameters: model_files.Source = ""
        self._folder = ""
        self._device: Device | None = None  # None is the current one
        self._xpu = XpuConfig()
        if isinstance(model, Config):
            vars(self).update(vars(model), _settings=dict(model._settings), _remarks=dict(model._remarks))
        elif model is not None:
            self.set_model(model, params)

    def set_model(self, model: _Path, params: _Path | None = None) -> None:
        """Takes what the constructor does."""
        if os.path.isdir(model):
            self._folder = os.fspath(model)
            self._graph, self._parameters = model_files.paths_in(model, params)
        else:
            self._graph = os.fspath(model)
            self._parameters = os.fspath(params or model_files.parameters_beside(model))

    def set_prog_file(self, path: _Path) -> None:
        """Names the graph's file."""
        self._graph = os.fspath(path)

    def set_params_file(self, path: _Path) -> None:
        """Names the parameters' file."""
        self._parameters = os.fspath(path)

    def set_model_buffer(
        self, prog_buffer: bytes, prog_size: int, params_buffer: bytes, params_size: int
    ) -> None:
        """Takes the two files' contents."""
        self._graph, self._parameters = bytes(prog_buffer[:prog_size]), bytes(params_buffer[:params_size])

    def model_dir(self) -> str:
        """The folder, if one was given."""
        return self._folder

    def prog_file(self) -> Any:
        """The graph's file."""
        return self._graph

    def params_file(self) -> Any:
        """The parameters' file."""
        return self._parameters

    def model_from_memory(self) -> bool:
        """Whether the model was given as contents."""
        return isinstance(self._graph, bytes)

    def _run_on(self, kind: str, device: Device) -> None:
        self._device, self._settings["device"] = device, kind

    def enable_use_gpu(
        self, memory_pool_init_size_mb: int = 100, device_id: int = 0,
        precision_mode: PrecisionType = PrecisionType.Float32,
    ) -> None:  # fmt: skip
        """Runs the model on that GPU. Without one, this only warns, as Paddle does."""
        self._settings |= {"memory_pool_init_size_mb": memory_pool_init_size_mb, "gpu_device_id": device_id}
        try:
            self._run_on("gpu", card_at("gpu", device_id))
        except AbsentError as error:
            self._decline("enable_use_gpu", str(error))
        else:
            if precision_mode is not PrecisionType.Float32:
                self._decline("enable_use_gpu's precision_mode", notices.OWN_DTYPES)

    def disable_gpu(self) -> None:
        """Keeps the model off the GPU."""
        if self.use_gpu():
            self._device = None
            del self._settings["device"]
        if self._device is None and state.current_device().name == "gpu":
            self._run_on("cpu", device_at("cpu"))

    def use_gpu(self) -> bool:
        """Whether `enable_use_gpu` has found its card."""
        return self._settings.get("device") == "gpu"

    def gpu_device_id(self) -> int:
        """The card that `enable_use_gpu` was given."""
        return int(self._settings.get("gpu_device_id", 0))

    def memory_pool_init_size_mb(self) -> int:
        """What `enable_use_gpu` was given. The device's own allocator decides what is reserved."""
        return int(self._settings.get("memory_pool_init_size_mb", 100))

    def enable_xpu(self, *tuning: Any, **more_tuning: Any) -> None:
        """Runs the model on the XPU simulator."""
        self._run_on("xpu", card_at("xpu", self._settings.get("xpu_device_id")))
        if tuning or more_tuning:
            self._decline("enable_xpu's tuning", notices.SIMULATOR)

    def use_xpu(self) -> bool:
        """Whether the model runs on the XPU simulator."""
        return self._settings.get("device") == "xpu"

    def set_xpu_device_id(self, device_id: int = 0) -> None:
        """Chooses the card for `enable_xpu`, before or after it."""
        if self.use_xpu():
            self._device = card_at("xpu", device_id)
        self._settings["xpu_device_id"] = device_id

    def xpu_device_id(self) -> int:
        """The card that was chosen."""
        return int(self._settings.get("xpu_device_id", 0))

    def set_xpu_config(self, config: XpuConfig) -> None:
        """Chooses the card, and says that any tuning has no effect."""
        self.set_xpu_device_id(config.device_id)
        self._xpu = copy.copy(config)
        if config != XpuConfig(config.device_id):
            self._decline("set_xpu_config's tuning", notices.SIMULATOR)

    def xpu_config(self) -> XpuConfig:
        """A copy of what was set."""
        return replace(self._xpu, device_id=self.xpu_device_id())

    def enable_ipu(
        self, ipu_device_num: int = 1, ipu_micro_batch_size: int = 1, ipu_enable_pipelining: bool = False,
        ipu_batches_per_step: int = 1,
    ) -> None:  # fmt: skip
        """Runs the model on the IPU simulator, each request as one batch."""
        self._run_on("ipu", card_at("ipu", None))
        if ipu_enable_pipelining or {ipu_device_num, ipu_micro_batch_size, ipu_batches_per_step} != {1}:
            self._decline("enable_ipu's tuning", notices.SIMULATOR)

    def enable_custom_device(
        self, device_type: str, device_id: int = 0, precision: PrecisionType = PrecisionType.Float32
    ) -> None:
        """Runs the model on that plug-in."""
        self._run_on(f"{device_type}:{device_id}", card_at(device_type, device_id))
        if precision is not PrecisionType.Float32:
            self._decline("enable_custom_device's precision", notices.OWN_DTYPES)

    def collect_shape_range_info(self, path: _Path) -> None:
        """Keeps in that file the least, greatest and commonest sizes of each input and output."""
        self._settings["shape_range_info_path"] = os.fspath(path)

    def shape_range_info_collected(self) -> bool:
        """Whether `collect_shape_range_info` was called."""
        return bool(self.shape_range_info_path())

    def shape_range_info_path(self) -> str:
        """The file of `collect_shape_range_info`."""
        return str(self._settings.get("shape_range_info_path", ""))

    def set_cpu_math_library_num_threads(self, cpu_math_library_num_threads: int) -> None:
        """The most threads that one run may use. Until this is called, it uses all of the process's."""
        self._settings["cpu_math_library_num_threads"] = operator.index(cpu_math_library_num_threads)

    def cpu_math_library_num_threads(self) -> int:
        """What was set or, as in Paddle, 1."""
        return int(self._settings.get("cpu_math_library_num_threads", 1))

    def _thread_limit(self) -> int | None:
        asked: int | None = self._settings.get("cpu_math_library_num_threads")
        return None if asked is None else max(asked, 1)

    def enable_onednn_bfloat16(self) -> None:
        """Multiplies in bfloat16, and sums in float32. A processor without such instructions only warns."""
        if device_at("cpu").gains_from(bfloat16):
            self._settings["onednn_bfloat16_enabled"] = True
        else:
            self._decline("enable_mkldnn_bfloat16", notices.NO_BFLOAT16)

    def onednn_bfloat16_enabled(self) -> bool:
        """Whether `enable_onednn_bfloat16` has found its instructions."""
        return "onednn_bfloat16_enabled" in self._settings

    enable_mkldnn_bfloat16, mkldnn_bfloat16_enabled = enable_onednn_bfloat16, onednn_bfloat16_enabled

    def set_bfloat16_op(self, names: Iterable[str]) -> None:
        """Limits bfloat16 to the products of these names, such as `conv2d` and `matmul_v2`."""
        self._settings["bfloat16_op"] = sorted(names)

    def _tuning(self) -> Tuning:
        return Tuning(self.onednn_bfloat16_enabled(), self._settings.get("bfloat16_op", ()))

    def summary(self) -> str:
        """The files, the settings, and why each other switch that was called changes nothing."""
        files = {
            "model": model_files.title_of(self._graph),
            "parameters": model_files.title_of(self._parameters),
        }
        return "\n".join(
            f"{name}: {value}" for name, value in (files | self._settings | self._remarks).items()
        )
