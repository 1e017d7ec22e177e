"""Writes Paddle's pickles opcode by opcode, so that the arrays' elements can be streamed into them."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Mapping, Sequence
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

METADATA = "0.metadata"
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


def _piece_record(kind: str, box: Box, **fields: Any) -> bytes:
    fields |= {"global_offset": box.offset, "local_shape": box.shape}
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


def metadata_of(pieces: Iterable[tuple[Entry, Box, str]]) -> bytes:
    """The contents of a `.metadata` file, from each piece's tensor, box and file."""
    described: dict[str, list[bytes]] = {}
    homes, nesting = {}, {}
    for entry, box, file in pieces:
        record = _piece_record("LocalTensorMetadata", box, dtype=entry.type.name, global_shape=entry.shape)
        described.setdefault(entry.key, []).append(record)
        homes[_piece_record("LocalTensorIndex", box, tensor_key=entry.key, replica_id=None)] = _opcodes(file)
        nesting[entry.key] = entry.keys
    tensors = _dict({_opcodes(key): b"](%be" % b"".join(records) for key, records in described.items()})
    metadata = _instance(
        "Metadata", state_dict_metadata=tensors, storage_metadata=_dict(homes), flat_mapping=_opcodes(nesting)
    )
    return b"\x80\x04" + metadata + pickle.STOP


def distributed_files(shares: Mapping[int, Sequence[Part]]) -> list[File]:
    """From each rank's parts."""
    homes = {f"{rank}_0.distcp": parts for rank, parts in shares.items()}
    metadata = metadata_of((x.entry, x.box, name) for name, parts in homes.items() for x in parts)
    return [*(saved_file(name, parts, {}) for name, parts in homes.items()), File(METADATA, [metadata])]
