"""The parts of `paddle.io`, under the module names that programs import them from."""
