def test_a_model_shares_its_data_among_the_ranks(on_ranks):
    on_ranks(2, "model")
