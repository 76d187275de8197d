"""Kernels for the matrix instructions and asynchronous copies, whose results a GPU has recorded."""
