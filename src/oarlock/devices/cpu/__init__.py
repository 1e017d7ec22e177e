"""The CPU compiler: graphs to fused loop nests and tiled contractions, and those to native code."""
