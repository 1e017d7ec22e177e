"""Writes Paddle's pickles opcode by opcode, so that the arrays' elements can be streamed into them."""

from __future__ import annotations

import pickle
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oarlock.formats import plain_pickle, saved_objects
from oarlock.formats.array_recipes import stored_dtype
from oarlock.formats.checkpoints import contents
from oarlock.formats.checkpoints.contents import Checkpoint, Entry, Keys, Piece
from oarlock.formats.checkpoints.storage import InMemory, type_named
from oarlock.formats.checkpoints.streaming import File, Part
from oarlock.formats.files import FormatError
from oarlock.sharding.boxes import Box

_MODULE = b"paddle.distributed.flex_checkpoint.dcp.metadata"


def _opcodes(value: Any) -> bytes:
    """Those that put a plain value on the stack."""
    return pickle.dumps(value, 3)[2:-1]


def _array(part: Part) -> list[bytes | Part]:
    """NumPy 1 and 2 both read this spelling."""
    if part.entry.type.name == "uint16":  # which stands for bfloat16 there
        raise FormatError(f"{part.entry.key!r}: Paddle's pickles cannot hold uint16")
    head = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\n"
        + _opcodes((0,))
        + _opcodes(b"b")
        + b"\x87R("
    )
    state = b"".join(map(_opcodes, (1, part.box.shape, stored_dtype(part.entry.type.numpy), False)))
    return [head + state + pickle.BINBYTES8 + part.nbytes.to_bytes(8, "little"), part, b"tb"]


def saved_file(name: str, parts: Sequence[Part], values: Mapping[Keys, Any]) -> File:
    """A flat dict, as `paddle.save` writes a state dict."""
    segments: list[bytes | Part] = [b"\x80\x04}"]
    for part in parts:
        segments += [_opcodes(part.entry.key), *_array(part), pickle.SETITEM]
    names = {part.entry.key: part.entry.name or part.entry.key for part in parts}
    plain = {contents.key_of(keys): value for keys, value in values.items()} | {
        saved_objects.NAME_TABLE: names
    }
    segments += [_opcodes(key) + plain_pickle.dumps(x, 3)[2:-1] + pickle.SETITEM for key, x in plain.items()]
    return File(name, [*segments, pickle.STOP])


def _instance(kind: str, **fields: bytes) -> bytes:
    return b"c%b\n%b\n)\x81%bb" % (_MODULE, kind.encode(), _dict({_opcodes(k): x for k, x in fields.items()}))


def _dict(items: Mapping[bytes, bytes]) -> bytes:
    return b"}(%bu" % b"".join(key + value for key, value in items.items())


def _piece_record(kind: str, part: Part, **fields: Any) -> bytes:
    fields |= {"global_offset": part.box.offset, "local_shape": part.box.shape}
    fields |= {"is_flattened": False, "flattened_range": None}
    return _instance(kind, **{name: _opcodes(value) for name, value in fields.items()})


def with_numbers_as_tensors(checkpoint: Checkpoint) -> Checkpoint:
    """The distributed format holds only tensors. Any other value stays in `values`, and cannot be written."""
    result = replace(checkpoint, entries=dict(checkpoint.entries), values={})
    for keys, value in checkpoint.values.items():
        if isinstance(value, int | float) and (array := np.array(value)).dtype.kind in "bif":
            piece = Piece(Box((), ()), InMemory(array))
            result.add(Entry(keys, type_named(array.dtype.name), (), [piece]))
        else:
            result.values[keys] = value
    return result


def distributed_files(shares: Mapping[int, Sequence[Part]]) -> list[File]:
    """From each rank's parts."""
    described: dict[str, list[bytes]] = {}
    homes, nesting = {}, {}
    for rank, parts in shares.items():
        for part in parts:
            key, entry = part.entry.key, part.entry
            record = _piece_record(
                "LocalTensorMetadata", part, dtype=entry.type.name, global_shape=entry.shape
            )
            described.setdefault(key, []).append(record)
            homes[_piece_record("LocalTensorIndex", part, tensor_key=key, replica_id=None)] = _opcodes(
                f"{rank}_0.distcp"
            )
            nesting[key] = entry.keys
    tensors = _dict({_opcodes(key): b"](%be" % b"".join(records) for key, records in described.items()})
    metadata = _instance(
        "Metadata", state_dict_metadata=tensors, storage_metadata=_dict(homes), flat_mapping=_opcodes(nesting)
    )
    files = [saved_file(f"{rank}_0.distcp", parts, {}) for rank, parts in shares.items()]
    return [*files, File("0.metadata", [b"\x80\x04" + metadata + pickle.STOP])]
