def test_each_stage_trains_as_one_process(on_ranks):
    training = "llama optimizers unused_parameters gradients_that_come_late master_weights overflow"
    on_ranks(2, "sharding_stages", *training.split(), "checkpoints", "errors")


def test_stages_combine_with_other_layouts(on_ranks):
    on_ranks(4, "sharding_stages", "with_other_layouts", "meshes")
