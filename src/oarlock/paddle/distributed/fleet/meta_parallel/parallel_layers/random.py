"""Another home of the random numbers of tensor parallelism."""

from oarlock.paddle._core.missing import attribute_reader

__getattr__ = attribute_reader(
    __name__,
    get_rng_state_tracker="distributed.fleet.layers.mpu.random",
    model_parallel_random_seed="distributed.fleet.layers.mpu.random",
    RNGStatesTracker="distributed.fleet.layers.mpu.random",
)
