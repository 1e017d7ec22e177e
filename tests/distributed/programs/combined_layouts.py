"""On four ranks, a Llama trains as in one process under tensor parallelism with each other kind."""

import llama

wanted = llama.one_process()
llama.arrange(mp=2)
llama.assert_same(llama.under_fleet(llama.Llama("sequence")), wanted)
llama.arrange(mp=4)
llama.assert_same(llama.under_fleet(llama.Llama("tensor")), wanted)
llama.arrange(dp=4)
weights = {key: x.tolist() for key, x in llama.pipeline().state_dict().items()}
llama.arrange(mp=2, pp=2, accumulate_steps=4, micro_batch_size=2)
assert {key: x.tolist() for key, x in llama.pipeline("tensor").full()} == weights
for cut in "tensor", "sequence":
    llama.assert_same(llama.under_fleet(llama.pipeline(cut)), wanted)
llama.arrange(mp=2, sharding=2)
for cut in "tensor", "sequence":
    llama.assert_same(llama.under_fleet(llama.Llama(cut)), wanted)
print("finished")
