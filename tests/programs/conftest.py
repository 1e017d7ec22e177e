import itertools

import pytest


@pytest.fixture(params=["direct", "compiled", "changing"])
def next_tier(request, set_tiers):
    """A function to call between a program's lines. If the tier is changing, it goes over to the other."""
    set_tiers("always" if request.param == "compiled" else "never")
    modes = itertools.cycle(["always", "never"])

    def change():
        if request.param == "changing":
            set_tiers(next(modes))

    return change
