"""How classes of higher packages tell `paddle.save` what to do with them."""


class SavedByStateDict:
    """It is refused: it would load without its methods, which are all that it is for."""


class SavedAsArray:
    """It is saved as a nameless tensor, with the elements that `numpy.asarray` finds in it."""
