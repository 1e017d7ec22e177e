"""What a checkpoint holds besides tensors, as JSON. What JSON has no form for is a pickle within it."""

from __future__ import annotations

import base64
import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from oarlock.formats import limits, nests, plain_pickle
from oarlock.formats.checkpoints.contents import Keys, key_of, require_keys
from oarlock.formats.files import about


def _fits_json(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return all(map(_fits_json, value.items() if isinstance(value, dict) else value))
    return isinstance(
        value.item() if isinstance(value, np.generic) else value, bool | int | float | str | None
    )


def _tagged(value: Any) -> Any:
    """JSON has no tuples, infinities or integer keys, so those are tagged."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, list | tuple):
        return [*map(_tagged, value)] if isinstance(value, list) else {"tuple": [*map(_tagged, value)]}
    if isinstance(value, Mapping):
        return {"dict": [[_tagged(key), _tagged(item)] for key, item in value.items()]}
    return {"float": str(value)} if isinstance(value, float) and not np.isfinite(value) else value


def _untagged(value: Any) -> Any:
    if not isinstance(value, dict):
        return [*map(_untagged, value)] if isinstance(value, list) else value
    ((tag, content),) = value.items()
    return {"tuple": tuple, "dict": dict, "float": float}[tag](_untagged(content))


def to_json(values: Mapping[Keys, Any]) -> list[Any]:
    found = []
    for keys, value in values.items():
        with about(repr(key_of(keys))):
            nests.require_shallow(value)
            if _fits_json(value):
                found.append({"keys": list(keys), "value": _tagged(value)})
            else:
                plain_pickle.dump(value, file := io.BytesIO(), 4)
                found.append({"keys": list(keys), "pickle": base64.b64encode(file.getvalue()).decode()})
    return found


def from_json(listed: Any) -> dict[Keys, Any]:
    values, unpacked, stored = {}, 0, 0
    for item in listed:
        require_keys(keys := tuple(item["keys"]))
        if "pickle" in item:
            values[keys] = plain_pickle.load_recipes(io.BytesIO(pickled := base64.b64decode(item["pickle"])))
            unpacked, stored = unpacked + nests.unpacked_size(values[keys]), stored + len(pickled)
            limits.require_proportion(unpacked, stored)
        else:
            values[keys] = _untagged(item["value"])
            nests.require_shallow(values[keys])
    return values
