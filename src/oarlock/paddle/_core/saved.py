"""How classes of higher packages tell `paddle.save` what to do with them."""

import abc


class SavedByStateDict:
    """It is refused: it would load without its methods, which are all that it is for."""


class SavedAsArray(abc.ABC):  # noqa: B024
    """It is saved as a nameless tensor, with the elements that `numpy.asarray` finds in it."""
