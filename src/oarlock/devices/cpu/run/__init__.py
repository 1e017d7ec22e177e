"""Binds a compiled graph to sizes, and runs its kernels on threads."""
