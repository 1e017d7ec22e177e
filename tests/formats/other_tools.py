"""Writes small files in the formats that Oarlock only reads."""

import json
import pickle
from typing import NamedTuple

import numpy as np
import safetensors.numpy

from oarlock.formats import messages, parameter_records
from oarlock.graph import dtypes

from .mutations import archive_of

WHOLE = np.arange(24, dtype="float32").reshape(4, 6)


class Code(bytes):
    """Opcodes that put something on a pickle's stack."""


def code(value):
    if isinstance(value, dict):
        return Code(b"}(%bu" % b"".join(code(x) for pair in value.items() for x in pair))
    if isinstance(value, tuple):
        return Code(b"(%bt" % b"".join(map(code, value)))
    return value if isinstance(value, Code) else Code(pickle.dumps(value, 3)[2:-1])


def torch(name, *arguments, **state):
    made = b"ctorch\n%b\n%bR" % (name.encode(), code(arguments))
    return Code(made + code(state) + b"b" if state else made)


def torch_distributed(folder):
    def archive(value, **members):
        members = {f"archive/data/{name}": x for name, x in members.items()}
        return archive_of({"archive/data.pkl": code(value) + b".", "archive/padding": bytes(300)} | members)

    storage = Code(code(("storage", Code(b"ctorch\nFloatStorage\n"), "a", "cpu", 12)) + b"Q")
    tensor = torch("_rebuild_tensor_v2", storage, 0, (2, 6), (6, 1))
    pieces = [("w", (2 * n, 0), archive(tensor, a=x.tobytes())) for n, x in enumerate(np.split(WHOLE, 2))]
    places = {}
    for rank, (key, offset, data) in enumerate([*pieces, ("epoch", (), archive([3, "a"]))]):
        (folder / (name := f"__{rank}_0.distcp")).write_bytes(data)
        index = torch("MetadataIndex", fqn=key, offset=torch("Size", offset))
        places[index] = torch("_StorageInfo", relative_path=name, offset=0, length=len(data))
    properties = torch("TensorProperties", dtype=Code(b"ctorch\nfloat32\n"))
    described = {
        "w": torch("TensorStorageMetadata", properties=properties, size=torch("Size", (4, 6))),
        "epoch": torch("BytesStorageMetadata"),
    }
    nesting = {"w": ("model", "w"), "epoch": ("epoch",)}
    metadata = torch("Metadata", state_dict_metadata=described, planner_data=nesting, storage_data=places)
    (folder / ".metadata").write_bytes(metadata + b".")


def torch_safetensors(folder):
    for rank, piece in enumerate(np.split(WHOLE, 2)):
        metadata = {"DCP_SHARDING_INFO": json.dumps({"w": {"saved_offsets": [2 * rank, 0]}})}
        path = folder / f"shard-{rank + 1:05}-model-00001-of-00001.safetensors"
        safetensors.numpy.save_file({"w": piece}, path, metadata)


def paddle_static(folder):
    layouts = {"w": {"process_shape": [2], "process_group": [0, 1], "dims_mapping": [0, -1]}}
    for rank, piece in enumerate(np.split(WHOLE, 2)):
        (folder / f"model_dist{rank}.pdattr").write_bytes(pickle.dumps(layouts))
        (folder / f"model_dist{rank}.pdparams").write_bytes(pickle.dumps({"w": piece}))


class Body(NamedTuple):
    """The attribute `sub_block`."""

    operations: list


# For each kind of attribute, its field and its code: alone, and in a list.
_FIELDS = {bool: ("flag", 6, 7), int: ("int", 0, 3), float: ("float", 1, 4), str: ("text", 2, 5)}
_KINDS = {"feed": 9, "fetch": 10, "scope": 11}


def _set_unread(message, number, value):
    """Paddle needs some fields that Oarlock's messages leave out. Each holds a small integer or -1."""
    message.MergeFromString(bytes([number << 3, *([255] * 9 + [1] if value < 0 else [value])]))


def _add_attribute(operation, name, value):
    attribute = operation.attributes.add(name=name)
    items = value if isinstance(value, list) else [value]
    field, *codes = _FIELDS[type((items or [0])[0])]
    if field == "int" and any(abs(n) >= 2**31 for n in items):
        field, codes = "long", (9, 11)
    attribute.MergeFrom(type(attribute)(**{field + "s" * (items is value): value}))
    _set_unread(attribute, 2, codes[items is value])


def _add_block(program, operations, parent=-1):
    number, block = len(program.blocks), program.blocks.add()
    _set_unread(block, 1, number)
    _set_unread(block, 2, parent)
    for kind, operands, results, attrs in operations:
        operation = block.operations.add(kind=kind)
        for side, slots in (operation.inputs, operands), (operation.outputs, results):
            for slot, names in slots.items():
                side.add(name=slot, values=names.split())
        for name, value in attrs.items():
            if isinstance(value, Body):
                inner = _add_block(program, value.operations, number)
                _set_unread(operation.attributes.add(name=name, block=inner), 2, 8)
            else:
                _add_attribute(operation, name, value)
    return number


def legacy_graph(inputs, operations, parameters, outputs, others=()):
    """`inputs`, `outputs` and `others` give dtypes and shapes, or the number of another kind of variable.

    An operation is a kind, two sides and attributes. A variable that is not described holds floats.
    """
    program = messages.Program()
    feeds = [("feed", {"X": "feed"}, {"Out": name}, {"col": n}) for n, name in enumerate(inputs)]
    fetches = [("fetch", {"X": name}, {"Out": "fetch"}, {"col": n}) for n, name in enumerate(outputs)]
    _add_block(program, [*feeds, *operations, *fetches])
    slots = [slot for block in program.blocks for x in block.operations for slot in x.outputs]
    types = {name: ("float32", [-1]) for slot in slots for name in slot.values}
    types |= {name: (x.dtype, x.shape) for name, x in parameters.items()}
    for name, type in (types | outputs | inputs | dict(others) | _KINDS).items():
        persistable = name in (*parameters, "feed", "fetch")
        variable = program.blocks[0].variables.add(name=name, persistable=persistable)
        variable.type.kind = type if isinstance(type, int) else 7
        if type == 13:  # a list of float32 tensors
            variable.type.MergeFromString(bytes([34, 4, 10, 2, 8, 5]))
        elif not isinstance(type, int):
            variable.type.dense.tensor.dtype = messages.DTYPE_CODES[dtypes.find(np.dtype(type[0]))]
            variable.type.dense.tensor.shape.extend(type[1])
    return program.SerializeToString()


def legacy_model(prefix, inputs, operations, parameters, outputs, others=()):
    prefix.with_suffix(".pdmodel").write_bytes(legacy_graph(inputs, operations, parameters, outputs, others))
    with open(prefix.with_suffix(".pdiparams"), "wb") as file:
        parameter_records.write(file, parameters)
