"""The translator's cache."""

from oarlock.paddle._core.missing import attribute_reader


class OpcodeExecutorCache:
    """It is always empty."""

    def clear(self) -> None:
        """Has nothing to forget: a marked function runs its own Python in every call."""


__getattr__ = attribute_reader(__name__)
