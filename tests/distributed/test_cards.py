"""Collectives that a plug-in runs itself."""


def test_a_card_reduces_over_its_own_links(abacus, on_ranks):
    on_ranks(2, "linked_cards", OARLOCK_DEVICE="abacus")
