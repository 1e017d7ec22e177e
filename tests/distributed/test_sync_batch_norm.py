def test_statistics_and_gradients_span_the_ranks(on_ranks):
    on_ranks(2, "sync_batch_norm", OARLOCK_DEVICE="reference")
