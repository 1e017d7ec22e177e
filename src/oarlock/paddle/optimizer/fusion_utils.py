"""Lending a GPU's memory to a process that saves it. Trainers import these, and a call is refused."""

from __future__ import annotations

from typing import Any, NoReturn

from oarlock.paddle._core.missing import attribute_reader

_REFUSAL = "Oarlock does not lend a device's memory to other processes; use save_state_dict with async_save"


def _share_tensor_ipc_meta(tensor: Any) -> NoReturn:
    raise NotImplementedError(f"_share_tensor_ipc_meta: {_REFUSAL}")


class FusionStorageHelper:
    """Would read an optimizer's state in another process's GPU memory."""

    def __init__(self, *descriptions: Any) -> None:
        raise NotImplementedError(f"FusionStorageHelper: {_REFUSAL}")


__getattr__ = attribute_reader(__name__)
