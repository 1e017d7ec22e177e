"""The layer classes, by family. `paddle.nn` exports them."""
