"""The `gpu`, `tpu` and `xla` devices: XLA, through JAX."""
