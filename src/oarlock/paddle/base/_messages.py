"""The messages of a `.pdmodel` file under Paddle's names, for tools that read or write one themselves."""

from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

from oarlock.formats.messages import message_class, message_pool
from oarlock.paddle._core.dtypes import VarType as _Dtypes

_MESSAGES = {
    "ProgramDesc": "1 blocks BlockDesc*, 4 version Version",
    "Version": "1 version int64",
    "BlockDesc": "1 idx int32, 2 parent_idx int32, 3 vars VarDesc*, 4 ops OpDesc*",
    "VarDesc": "1 name string, 2 type VarType, 3 persistable bool, 4 need_check_feed bool,"
    " 5 is_parameter bool, 6 stop_gradient bool",
    "VarType": "1 type VarType.Type, 2 selected_rows VarType.TensorDesc,"
    " 3 dense_tensor VarType.DenseTensorDesc, 4 tensor_array VarType.DenseTensorDesc",
    "VarType.TensorDesc": "1 data_type VarType.Type, 2 dims int64*",
    "VarType.DenseTensorDesc": "1 tensor VarType.TensorDesc, 2 legacy_lod_level int32",
    "OpDesc": "1 inputs OpDesc.Var*, 2 outputs OpDesc.Var*, 3 type string, 4 attrs OpDesc.Attr*,"
    " 5 is_target bool",
    "OpDesc.Var": "1 parameter string, 2 arguments string*",
    "OpDesc.Attr": "1 name string, 2 type AttrType, 3 i int32, 4 f float, 5 s string, 6 ints int32*,"
    " 7 floats float*, 8 strings string*, 10 b bool, 11 bools bool*, 12 block_idx int32, 13 l int64,"
    " 14 blocks_idx int32*, 15 longs int64*, 16 float64s double*, 17 var_name string, 18 vars_name string*,"
    " 19 float64 double, 20 scalar Scalar, 21 scalars Scalar*",
    "Scalar": "1 type Scalar.Type, 2 b bool, 3 i int64, 4 r double, 5 c Complex",
    "Complex": "1 r double, 2 i double",
}
_ATTRIBUTE_TYPES = [
    "INT", "FLOAT", "STRING", "INTS", "FLOATS", "STRINGS", "BOOLEAN", "BOOLEANS", "BLOCK", "LONG", "BLOCKS",
    "LONGS", "FLOAT64S", "VAR", "VARS", "FLOAT64", "SCALAR", "SCALARS",
]  # fmt: skip
_ENUMS = {
    "AttrType": " ".join(f"{name}={number}" for number, name in enumerate(_ATTRIBUTE_TYPES)),
    "Scalar.Type": "BOOLEAN=1 LONG=2 FLOAT64=3 COMPLEX128=4",
    "VarType.Type": " ".join(f"{kind.name}={kind.value}" for kind in _Dtypes)
    + " DENSE_TENSOR=7 SELECTED_ROWS=8 FEED_MINIBATCH=9 FETCH_LIST=10 STEP_SCOPES=11 DENSE_TENSOR_ARRAY=13"
    " READER=15 RAW=17",
}

_pool = message_pool(_MESSAGES, _ENUMS)
AttrType = EnumTypeWrapper(_pool.FindEnumTypeByName("AttrType"))
_classes = {name: message_class(_pool, name) for name in _MESSAGES if "." not in name}
globals().update(_classes, **dict(AttrType.items()))
__all__ = ["AttrType", *_classes, *_ATTRIBUTE_TYPES]
