"""Makes XPU test classes for each dtype, and reports which pairs of the table have a check that passed."""

from __future__ import annotations

import contextlib
import inspect
import os
import unittest
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from oarlock.graph import dtypes
from oarlock.paddle._core.dtypes import as_dtype, var_type_of
from oarlock.paddle.base import core

# Pairs that are exempt on every card: they have no API of their own, or their tests need several processes.
_EXEMPT = """grad_add_float32 lamb_float16 lars_momentum_float32 c_embedding_float32
c_sync_comm_stream_float32 c_sync_calc_stream_float32 reshape2_bool reshape2_grad_bool"""

type_dict_str_to_numpy: dict[str, Any] = {
    x.name: np.uint16 if x is dtypes.bfloat16 else np.dtype(x.name).type for x in dtypes.ALL
}
str_to_vartype = {dtype.name: var_type_of(dtype) for dtype in dtypes.ALL}
type_dict_paddle_to_str = {kind: as_dtype(kind).name for kind in (*str_to_vartype.values(), *dtypes.ALL)}
type_dict_paddle_to_numpy = {
    kind: type_dict_str_to_numpy[name] for kind, name in type_dict_paddle_to_str.items()
}


class XPUOpTestWrapper:
    """The base of a holder whose instance has `op_name`, and whose nested classes are the tests."""


def get_version_str(xpu_version: Any) -> str:
    """`xpu1`, `xpu2` or `xpu3`."""
    if xpu_version not in list(core.XPUVersion):
        raise ValueError(f"unknown xpu version {xpu_version!r}")
    return core.XPUVersion(xpu_version).name.lower()


def _white_list(kind: str) -> set[str]:
    return set(os.environ.get(f"XPU_TEST_{kind}_WHITE_LIST", "").replace(",", " ").split())


def _tested_types(op: str, version: Any) -> list[str]:
    card = get_version_str(version)
    if op in {"resnet_unit", "resnet_unit_grad", *_white_list("OP")} or f"{card}_{op}" in _white_list(
        "DEVICE_OP"
    ):
        return []
    types = _white_list("TYPE") | ({"float64"} if card == "xpu1" else set())
    pairs, own_pairs = {*_EXEMPT.split(), *_white_list("OP_TYPE")}, _white_list("DEVICE_OP_TYPE")
    listed = [as_dtype(kind).name for kind in core.get_xpu_device_op_support_types(op, version)]
    return [
        x
        for x in listed
        if x not in types and f"{op}_{x}" not in pairs and f"{card}_{op}_{x}" not in own_pairs
    ]


def make_xpu_op_list(xpu_version: Any) -> list[str]:
    """Each `<op>_<dtype>` of the generation's table that no white list exempts."""
    ops = core.get_xpu_device_op_list(xpu_version)
    return [f"{op}_{dtype}" for op in ops for dtype in _tested_types(op, xpu_version)]


def get_xpu_op_support_types(op_name: str, dev_id: int = 0) -> list[str]:
    """The operator's dtypes on that card that no white list exempts."""
    found = _tested_types(op_name, core.get_xpu_device_version(dev_id))
    if not found:
        print("WARNING: support_types is EMPTY for op", op_name)
    return found


def is_empty_grad_op_type(xpu_version: Any, op: str, test_type: str) -> bool:
    """Whether the table lacks the gradient in that dtype."""
    return str_to_vartype[test_type] not in core.get_xpu_device_op_support_types(f"{op}_grad", xpu_version)


def _files() -> tuple[Path, Path]:
    """The record, in Paddle's form, and beside it the generation that each line came from."""
    record = Path(os.environ.get("XPU_OP_LIST_DIR", ""), "xpu_op_test")
    return record, record.with_suffix(".cards")


def record_op_test(op_name: str, test_type: str) -> None:
    """Notes that a check passed. A short append needs no lock."""
    record, cards = _files()
    card = get_version_str(core.get_xpu_device_version(0))
    with cards.open("a" if record.exists() else "w", encoding="utf-8") as file:
        file.write(f"{card}_{op_name}_{test_type}\n")
    with record.open("a", encoding="utf-8") as file:
        file.write(f"{op_name}_{test_type}\n")


def create_test_class(
    func_globals: dict[str, Any],
    test_class: type,
    test_type: str,
    test_grad: bool = True,
    ignore_device_version: Sequence[Any] = (),
    test_device_version: Sequence[Any] = (),
) -> None:
    """Adds a subclass `<name>_<dtype>` of each of the holder's tests. Only a pass is recorded."""
    version = core.get_xpu_device_version(0)
    if version in ignore_device_version or (test_device_version and version not in test_device_version):
        return
    holder = test_class()
    found: list[tuple[str, Any, Any]] = [
        (name, x, {}) for name, x in inspect.getmembers(holder, inspect.isclass) if name != "__class__"
    ]
    if getattr(holder, "use_dynamic_create_class", False):
        base, variants = holder.dynamic_create_class()
        found += [(name, base, attrs) for name, attrs in variants]
    shared: dict[str, Any] = {"in_type": type_dict_str_to_numpy[test_type], "in_type_str": test_type}
    shared |= {"op_type_need_check_grad": True, "_checks_gradients": test_grad}
    for name, base, attrs in found:
        members = {**attrs, **shared, "__module__": base.__module__}
        func_globals[f"{name}_{test_type}"] = type(f"{name}_{test_type}", (base,), members)


def check_run_big_shape_test() -> Callable[[Any], Any]:
    """Skips a class unless `FLAGS_xpu_big_shape_test` is `true`."""
    wanted = os.environ.get("FLAGS_xpu_big_shape_test") == "true"  # noqa: SIM112
    return unittest.skipUnless(wanted, "large shapes run with FLAGS_xpu_big_shape_test=true")


@contextlib.contextmanager
def xpu_matmul_quant_type_guard(dtype: str) -> Iterator[None]:
    """Puts matrix products in mode "float" or "int16", whatever mode was set before."""
    if dtype not in ("float", "int16"):
        raise AssertionError(f"the mode must be 'float' or 'int16', not {dtype!r}")
    with mock.patch.dict(os.environ):
        for name in [name for name in os.environ if name.startswith("XPU_PADDLE_FC_")]:
            del os.environ[name]
        os.environ[f"XPU_PADDLE_FC_{dtype.upper()}"] = "1"
        yield


def get_test_cover_info() -> None:
    """Prints how many pairs are covered on this generation, and those that are not."""
    version = core.get_xpu_device_version(0)
    card, pairs = get_version_str(version), set(make_xpu_op_list(version))
    recorded, cards = (set(x.read_text("utf-8-sig").split()) if x.is_file() else set() for x in _files())
    elsewhere = {line.partition("_")[2] for line in cards}
    covered = {pair for pair in pairs & recorded if f"{card}_{pair}" in cards or pair not in elsewhere}
    print(f"{card} test: {len(covered)}/{len(pairs)}")
    if pairs - covered:
        print(f"These ops need to be tested on {card}! ops:{','.join(sorted(pairs - covered))}")


if __name__ == "__main__":
    get_test_cover_info()
