"""Where older programs look for groups, and for the moves of tensor parallelism."""

from oarlock.paddle._core.missing import attribute_reader

__getattr__ = attribute_reader(
    __name__,
    **dict.fromkeys(["Group", "_get_global_group", "new_group"], "distributed.communication.group"),
    **dict.fromkeys(
        ["_c_concat", "_c_identity", "_c_softmax_with_cross_entropy", "_c_split", "_mp_allreduce"],
        "distributed.fleet.layers.mpu.mp_ops",
    ),
)
