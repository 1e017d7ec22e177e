def test_ranks_that_split_the_classes_get_the_loss_of_them_all(on_ranks):
    on_ranks(2, "split_classes", OARLOCK_DEVICE="reference")
