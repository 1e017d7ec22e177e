"""The parts of Paddle's protocol-buffer messages that we read and write."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from oarlock.formats.files import FormatError
from oarlock.graph import DType, dtypes

# Each field is `number name type`, and `*` marks a repeated one.
_MESSAGES = {
    "Program": "1 blocks Block*",
    "Block": "3 variables Variable*, 4 operations Operation*",
    "Variable": "1 name string, 2 type VariableType, 3 persistable bool, 6 stop_gradient bool",
    "VariableType": "1 kind int32, 3 dense Dense",
    "Dense": "1 tensor Tensor",
    "Tensor": "1 dtype int32, 2 shape int64*",
    "Operation": "1 inputs Slot*, 2 outputs Slot*, 3 kind string, 4 attributes Attribute*",
    "Slot": "1 name string, 2 values string*",
    "Attribute": "1 name string, 3 int int32, 4 float float, 5 text string, 6 ints int32*, 7 floats float*,"
    " 8 texts string*, 10 flag bool, 11 flags bool*, 12 block int32, 13 long int64, 15 longs int64*,"
    " 16 doubles double*, 19 double double, 20 scalar Scalar, 21 scalars Scalar*",
    "Scalar": "2 flag bool, 3 long int64, 4 double double",
}

DTYPE_CODES = {
    dtypes.bool_: 0, dtypes.int16: 1, dtypes.int32: 2, dtypes.int64: 3, dtypes.float16: 4, dtypes.float32: 5,
    dtypes.float64: 6, dtypes.uint8: 20, dtypes.int8: 21, dtypes.bfloat16: 22, dtypes.complex64: 23,
    dtypes.complex128: 24, dtypes.float8_e4m3fn: 32, dtypes.float8_e5m2: 33,
}  # fmt: skip


def dtype_of(code: int) -> DType:
    for dtype, own in DTYPE_CODES.items():
        if own == code:
            return dtype
    raise FormatError(f"it has elements of type number {code}, which Oarlock does not have")


def message_pool(messages: Mapping[str, str], enums: Mapping[str, str] = {}) -> Any:
    """A name with a dot is nested in an earlier message. Each member of an enum is `NAME=number`."""
    file: Any = descriptor_pb2.FileDescriptorProto(name="model.proto", syntax="proto2")
    made = {"": file}
    for title, fields in messages.items():
        outer, _, own = title.rpartition(".")
        message = made[title] = (made[outer].nested_type if outer else file.message_type).add(name=own)
        for number, name, kind in map(str.split, fields.split(",")):
            field = message.field.add(name=name, number=int(number))
            field.label = field.LABEL_REPEATED if kind.endswith("*") else field.LABEL_OPTIONAL
            if (kind := kind.rstrip("*")) in messages or kind in enums:
                field.type, field.type_name = (
                    field.TYPE_ENUM if kind in enums else field.TYPE_MESSAGE,
                    f".{kind}",
                )
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    for title, members in enums.items():
        outer, _, own = title.rpartition(".")
        values = made[outer].enum_type.add(name=own).value
        for name, _, number in (member.partition("=") for member in members.split()):
            values.add(name=name, number=int(number))
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


def message_class(pool: Any, name: str) -> Any:
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


_pool = message_pool(_MESSAGES)
Program, Tensor = message_class(_pool, "Program"), message_class(_pool, "Tensor")
