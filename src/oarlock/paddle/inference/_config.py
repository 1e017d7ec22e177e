"""Where a predictor's model is, and Paddle's tuning switches."""

from __future__ import annotations

import enum
import operator
import os
import warnings
from collections.abc import Callable
from typing import Any

from oarlock.devices import AbsentError, Device
from oarlock.formats import model_files
from oarlock.paddle._place import card_at, device_at
from oarlock.runtime.tensor import state

_Path = str | os.PathLike[str]


class PrecisionType(enum.Enum):
    """What Paddle may lower a model's arithmetic to. Here a model runs in its own dtypes."""

    Float32 = 0
    Int8 = 1
    Half = 2
    Bfloat16 = 3


class Config:
    """Takes a model's two files, or its folder and their shared name, or its folder alone."""

    Precision = PrecisionType

    def __init__(self, model: _Path | Config | None = None, params: _Path | None = None) -> None:
        self._graph: model_files.Source = ""
        self._parameters: model_files.Source = ""
        self._folder = ""
        self._device: Device | None = None  # None is the current one
        self._settings: dict[str, Any] = {}
        if isinstance(model, Config):
            vars(self).update(vars(model), _settings=dict(model._settings))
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

    def enable_use_gpu(
        self, memory_pool_init_size_mb: int = 0, device_id: int = 0, precision_mode: Any = None
    ) -> None:
        """Runs the model on that GPU. Without one, this only warns, as Paddle does."""
        try:
            self._device, self._settings["use_gpu"] = card_at("gpu", device_id), True
        except AbsentError as error:
            warnings.warn(f"enable_use_gpu has no effect: {error}", stacklevel=2)

    def disable_gpu(self) -> None:
        """Keeps the model off the GPU."""
        if self._settings.pop("use_gpu", False) or state.current_device().name == "gpu":
            self._device = device_at("cpu") if state.current_device().name == "gpu" else None

    def enable_xpu(self, *tuning: Any, **more_tuning: Any) -> None:
        """Runs the model on the XPU simulator."""
        self._device, self._settings["use_xpu"] = card_at("xpu", None), True

    def set_xpu_device_id(self, device_id: int = 0) -> None:
        """Chooses the card, after `enable_xpu`."""
        if self._settings.get("use_xpu"):
            self._device = card_at("xpu", device_id)

    def enable_custom_device(self, device_type: str, device_id: int = 0, precision: Any = None) -> None:
        """Runs the model on that plug-in."""
        self._device = card_at(device_type, device_id)

    def set_cpu_math_library_num_threads(self, cpu_math_library_num_threads: int) -> None:
        """The most threads that one run may use. Until this is called, it uses all of the process's."""
        self._settings["cpu_math_library_num_threads"] = operator.index(cpu_math_library_num_threads)

    def cpu_math_library_num_threads(self) -> int:
        """What was set or, as in Paddle, 1."""
        return int(self._settings.get("cpu_math_library_num_threads", 1))

    def _thread_limit(self) -> int | None:
        asked: int | None = self._settings.get("cpu_math_library_num_threads")
        return None if asked is None else max(asked, 1)

    def summary(self) -> str:
        """The files, and the switches that were set."""
        files = {
            "model": model_files.title_of(self._graph),
            "parameters": model_files.title_of(self._parameters),
        }
        return "\n".join(f"{name}: {value}" for name, value in (files | self._settings).items())


# Each question that Paddle answers about its tuning: the first answer, and the switches that change it.
# A switch sets the value beside it, unless that is None: then its argument does, which is True by default.
_QUESTIONS: dict[str, tuple[Any, dict[str, Any]]] = {
    "mkldnn_enabled": (
        False,
        {"enable_mkldnn": True, "disable_mkldnn": False, "enable_onednn": True, "disable_onednn": False},
    ),
    "onnxruntime_enabled": (False, {"enable_onnxruntime": True, "disable_onnxruntime": False}),
    "glog_info_disabled": (False, {"disable_glog_info": True}),
    "ir_optim": (True, {"switch_ir_optim": None}),
    "new_ir_enabled": (False, {"enable_new_ir": None}),
    "use_feed_fetch_ops_enabled": (False, {"switch_use_feed_fetch_ops": None}),
    "use_gpu": (False, {}),
    "use_xpu": (False, {}),
    "tensorrt_engine_enabled": (False, {}),
}  # fmt: skip
_OTHER_SWITCHES = """delete_pass enable_cinn enable_custom_passes enable_low_precision_io enable_memory_optim
enable_mkldnn_bfloat16 enable_mkldnn_int8 enable_new_executor enable_onednn_bfloat16 enable_onednn_int8
enable_ort_optimization enable_profile enable_save_optim_model enable_tensorrt_engine
enable_tensorrt_memory_optim enable_tuned_tensorrt_dynamic_shape exp_disable_mixed_precision_ops
exp_disable_tensorrt_ops exp_enable_mixed_precision_ops set_bfloat16_op set_mkldnn_cache_capacity
set_mkldnn_op set_onednn_cache_capacity set_onednn_op set_optim_cache_dir set_optimization_level
set_trt_dynamic_shape_info switch_ir_debug switch_specify_input_names use_optimized_model"""


def _switch(setting: str, fixed: Any) -> Callable[..., None]:
    def switch(self: Config, *arguments: Any, **keywords: Any) -> None:
        """Is noted, and has no effect: it tunes Paddle's own engines."""
        self._settings[setting] = (*arguments, *keywords.values(), True)[0] if fixed is None else fixed

    return switch


def _question(setting: str, first: Any) -> Callable[[Config], Any]:
    def question(self: Config) -> Any:
        """What the switches have set."""
        return self._settings.get(setting, first)

    return question


for _setting, (_first, _switches) in _QUESTIONS.items():
    setattr(Config, _setting, _question(_setting, _first))
    for _name, _fixed in _switches.items():
        setattr(Config, _name, _switch(_setting, _fixed))
for _name in _OTHER_SWITCHES.split():
    setattr(Config, _name, _switch(_name, None))
setattr(Config, "onednn_enabled", _question("mkldnn_enabled", False))  # noqa: B010
