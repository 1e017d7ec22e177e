"""Lets an export capture Python's control flow.

While a model is traced, each of the user's functions is compiled again from its source, with calls in place
of `if`, `while`, `for`, `and`, `or` and comparisons. Given Python values, those calls do what Python does.
Given values that only the running graph knows, they record a branch or a loop.

| Modules | Job |
|---|---|
| `ownership`, `functions`, `sources` | Which functions are rewritten, and their source |
| `scopes`, `jumps`, `liveness`, `syntax` | The rewrite |
| `calls`, `operators`, `iterables`, `builtins`, `numbers` | What rewritten code calls |
| `regions`, `heap`, `forms`, `unusable`, `aliases` | Branches and loops, and what Python changes there |
"""
