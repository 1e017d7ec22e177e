"""What runs native code: the JIT and its disk cache, the thread pool and the memory pool."""
