"""Running and writing Paddle's model files."""
