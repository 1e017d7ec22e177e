"""On four ranks, a Llama trains as in one process under tensor parallelism with each other kind."""

import llama

wanted = llama.one_process()
llama.arrange(mp=2)
llama.assert_same(llama.under_fleet(llama.Llama("sequence")), wanted)
llama.arrange(mp=4)
llama.assert_same(llama.under_fleet(llama.Llama("tensor")), wanted)
print("finished")
