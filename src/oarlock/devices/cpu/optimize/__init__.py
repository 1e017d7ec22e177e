"""Passes over kernels: fusion, loop transformations and the plan of memory."""
