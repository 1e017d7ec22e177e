"""The direct tier: runs calls one by one on NumPy, at once, with nothing to compile."""
