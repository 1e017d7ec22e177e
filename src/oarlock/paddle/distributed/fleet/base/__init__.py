"""What `fleet` is built of."""

from oarlock.paddle._core.missing import attribute_reader

__getattr__ = attribute_reader(__name__)
