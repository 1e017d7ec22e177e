"""What native code needs: the JIT, its disk cache and the memory pool."""
